"""Refusing a load whose pole is too strong to integrate.

Bounds say nothing on the pieces around a pole. So two rules are compared there.
"""

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.fem.expression import Expression
from fem2relu.fem.quadrature import rule
from fem2relu.pde.integration.subdivision import CutSimplices
from fem2relu.support.arrays import Bools, Floats, batches
from fem2relu.support.text import place

# The rule that the pieces are integrated with, and one whose points come far nearer to the pole.
_ORDERS = (4, 10)
# The rules may differ by this share of the whole load. They do by more for |x|^-0.75 along a line, or 1/r² at a point.
_MOST_DIFFERENCE = 1e-2


def refuse_strong_poles(cut: CutSimplices, load: Expression, is_fixed: Bools) -> None:
    """Refuse `load` if the rules disagree. Test functions vanish at the nodes that `is_fixed` (nodes,) marks."""
    if load not in cut.poles:
        return
    pieces, total = cut.poles[load]
    simplices = cut.simplices
    is_free = ~is_fixed[simplices.nodes[pieces.owners]]
    test_function = np.einsum("nck,nk->nc", pieces.barycentric, is_free)

    def means(order: int) -> Floats:
        """(pieces,): of the size of the load times the test function."""
        points, weights = rule(simplices.dim, order)
        result = np.empty(len(pieces.owners))
        for rows in batches(len(result), points.size):
            values = load.on(pieces.corners[rows], points, simplices.cells[pieces.owners[rows]])
            sizes = abs(values).reshape(*values.shape[:2], -1).max(axis=2)
            result[rows] = (sizes * (test_function[rows] @ points.T)) @ weights
        return result

    coarse, fine = map(means, _ORDERS)
    differences = (fine - coarse) * pieces.shares * simplices.volumes[pieces.owners]
    if abs(differences.sum()) > _MOST_DIFFERENCE * total:
        worst = pieces.corners[abs(differences).argmax()].mean(axis=0)
        raise LimitError(
            f"{load.what} divides by zero near {place(worst)}, and its integral there is infinite or does not settle. "
            "Add a small number to the divisor."
        )
