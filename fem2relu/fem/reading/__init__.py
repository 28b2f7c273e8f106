"""From the files that meshers and solvers write to valid meshes and functions."""

from fem2relu.fem.reading.meshfile import read_function, read_mesh

__all__ = ["read_function", "read_mesh"]
