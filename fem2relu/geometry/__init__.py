"""Cells as bare arrays: their shapes, maps, faces, neighbours and boxes, splitting, point location and contact."""
