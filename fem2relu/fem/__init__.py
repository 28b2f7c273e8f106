"""Meshes and finite-element functions. Knows no networks."""
