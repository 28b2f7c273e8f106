"""The new nodes that cutting cells adds, each a weighted mean of nodes that were there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints, runs
from fem2relu.support.ragged import Ragged


class Centres(NamedTuple):
    """New nodes as weighted means. A field takes the same means as the coordinates, so a linear one stays exact."""

    #: The nodes around each. No list is empty.
    around: Ragged
    #: (items of `around`,)
    weights: Floats

    @classmethod
    def means(cls, around: Ragged) -> "Centres":
        """The plain means."""
        return cls(around, 1 / around.sizes.repeat(around.sizes))

    @classmethod
    def stacked(cls, parts: Sequence["Centres"]) -> "Centres":
        """All of the first part, then those of the next."""
        return cls(Ragged.stacked([part.around for part in parts]), np.concatenate([part.weights for part in parts]))

    def take(self, rows: Ints) -> "Centres":
        """Those with these numbers, in this order."""
        around = self.around.take(rows)
        return Centres(around, self.weights[runs(self.around.starts[rows], around.sizes)])

    def of(self, values: Floats) -> Floats:
        """(centres, k): the means of `values`, (nodes, k)."""
        return self.of_items(values[self.around.items])

    def after(self, values: Floats) -> Floats:
        """`values`, with a row for each node, and after them their means."""
        if not self.around.length:
            return values
        means = self.of(values.reshape(len(values), -1).astype(float, copy=False))
        return np.concatenate([values, means.reshape(-1, *values.shape[1:])])

    def of_items(self, values: Floats) -> Floats:
        """(centres, k): the means of `values`, which have a row for each item of `around`."""
        starts = self.around.starts[:-1]
        # Measured from the first, a value that all nodes share stays the same to the last bit.
        first = values[starts]
        return first + np.add.reduceat(self.weights[:, None] * (values - first[self.around.owners]), starts)


NO_CENTRES = Centres.means(Ragged.empty(0))
