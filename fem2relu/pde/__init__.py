"""Elliptic problems and their solvers. Knows no networks."""
