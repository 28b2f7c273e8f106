"""Simplices as bare arrays: their barycentric maps, faces, neighbours and boxes, point location and contact."""
