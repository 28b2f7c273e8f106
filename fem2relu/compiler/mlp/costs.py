"""What a pass costs in parameters, which are all entries of its matrices. The packing minimises this."""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints

#: The deepest tree of boxes. It has more leaves than a dense layer could hold.
MOST_LEVELS = 20
# Gates in two stages take two more layers, and pay for them from a tree of this depth on.
_NESTED_FROM = 5
# Of a table's entries, about this share belong to a tent. The rest are slots that a box leaves empty.
_FILL = 0.9
# Several passes cost about this many times the gates and slots of one that could take all their tents.
_OVERHEAD_OF_MANY = 2.0
# Each pass takes about half of the tents that wait, and later ones take more.
_PASSES_PER_HALVING = 0.6


class PassCosts(NamedTuple):
    """The sizes from which the parameters of a pass with G boxes and S slots follow."""

    dim: int
    #: The gates of a box: its d coordinates, its indicator, and any monomials.
    features: int
    #: The rows of the table for a slot.
    rows: int
    #: The layers after the table take this many times S² parameters.
    square: float
    #: The parameters of a pass that do not depend on G and S, and what its layers are worth in parameters.
    fixed: float

    def of_pass(self, levels: Ints | int, slots: Floats | Ints) -> Floats:
        """The cost of passes with 2^levels boxes."""
        table = self.features * self.rows * 2.0**levels * slots
        return np.asarray(table + self._gates(levels) + self.square * slots**2.0 + self.fixed)

    def of_waiting(self, tents: Ints | int) -> Floats:
        """About what all later passes cost, if this many tents are left for them."""
        tents = np.asarray(tents)
        levels = np.arange(MOST_LEVELS + 1)
        slots = tents[..., None] / 2.0**levels
        overheads = (self._gates(levels) - self._gates(0) + self.square * slots**2).min(axis=-1)
        passes = (tents > 0) + _PASSES_PER_HALVING * np.log2(1 + tents / 32)
        return np.asarray(
            self.features * self.rows * tents / _FILL + _OVERHEAD_OF_MANY * overheads + self.fixed * passes
        )

    def _gates(self, levels: Ints | int) -> Floats:
        """Each gate reads the walls of its stage, x and any monomials. With monomials, the gates are built twice."""
        outer = 2.0 ** outer_levels(levels)
        inner = 2.0**levels / outer
        corners = self.dim + 1
        gates = self.features * 2.0**levels * (2 * inner + outer + 4 * self.dim + self.features)
        outer_gates = corners * outer * (3 * outer + 2 * inner)
        runs = 1 + corners / self.features if self.features > corners else 1.0
        return np.asarray(gates + outer_gates) * runs


def outer_levels(levels: Ints | int) -> Ints:
    """How many of the levels of a tree the first of two stages of gates takes. With 0 there is one stage."""
    return np.where(np.asarray(levels) >= _NESTED_FROM, (levels + 1) // 2, 0)
