"""Distances between functions on a mesh.

`driver` chooses the `pieces` of cells at whose `points` the `difference` of two functions is sampled. `measures`
integrates or maximises it there, and `jumps` looks for the slivers that those would miss. `narrow_pieces` makes
smaller pieces where a formula hides something between the samples.
"""

from fem2relu.fem.norms.cell_integrals import cell_integral
from fem2relu.fem.norms.driver import distance

__all__ = ["cell_integral", "distance"]
