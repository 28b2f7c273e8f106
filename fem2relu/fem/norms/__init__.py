"""Distances between functions on a mesh.

`driver` chooses the `pieces` of cells on which the `difference` of two functions is sampled. `measures` integrates or
maximises it there, and `jumps` looks for the slivers that those would miss.
"""

from fem2relu.fem.norms.driver import distance

__all__ = ["distance"]
