"""Point location in array operations, with a bounded number of steps: which index regions of a chart hold a point.

A point's cell is guessed from a grid, and reached by a few steps from cell to cell. The few points that do not arrive
are tested against a list of all cells near them. Collar boxes and tents are found from such lists too.

- `tables` has the arrays, with their layout;
- `cells` and `overlaps` search them, after `lookup` has led each point to its bucket or list;
- `derivation` makes them from a chart, with `grids`, `guesses`, `facet_tree`, `box_lists` and `cuts`.

The points x are (n, d), in the network's input coordinates, and finite.
"""

from fem2relu.network.plan.location.cells import barycentric, find_cells, moved_inward
from fem2relu.network.plan.location.derivation import locator_of
from fem2relu.network.plan.location.overlaps import overlapping
from fem2relu.network.plan.location.tables import Locator

__all__ = ["Locator", "barycentric", "find_cells", "locator_of", "moved_inward", "overlapping"]
