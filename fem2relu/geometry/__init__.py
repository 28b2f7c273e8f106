"""Barycentric maps, point location and contact between simplices, on arrays alone."""
