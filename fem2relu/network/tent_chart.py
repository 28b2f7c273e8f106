"""The geometry of the index for a network of tents: its index regions are their supports, which overlap."""

from dataclasses import dataclass

import numpy as np

from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.polytopes import Polytopes
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged

#: Up to this distance from a tent's polytope, the network gives the field: that is the margin.
COVERED = 0.75
#: Beyond this distance, all neurons of the tent that others read are zero.
SUPPORT = 1.14


@dataclass(frozen=True, eq=False)
class TentChart:
    """It serves wherever a `Chart` does. The mesh only says which points are inside."""

    mesh: MappedCells
    tents: Polytopes
    #: The blocks of each tent.
    regions: Ragged
    has_margin: bool
    #: As in `Chart`.
    embedding: tuple[Floats, Floats] | None = None

    @property
    def clearance(self) -> float:
        """Each tent is grown by its own rounding, so no neuron is in doubt on a face."""
        return 0.0

    def embedded(self, x: Floats) -> Floats:
        """(n, m): where the inputs x, (n, d), lie in the mesh."""
        if self.embedding is None:
            return x
        matrix, offset = self.embedding
        return x @ matrix.T + offset

    def find(self, x: Floats) -> tuple[Ints, Ints, Ragged]:
        """As `Chart.find`."""
        found = self.tents.near(self.embedded(x), SUPPORT)
        regions = np.empty(len(x), np.int32)
        several = np.empty(len(x), np.int32)
        count = _single_items(found, regions, several)
        return regions, several[:count], Ragged(found.starts[: count + 1], found.items[: found.starts[count]])

    def contains(self, x: Floats, precision: float = EPS) -> Bools:
        """(n,): whether each input lies in the mesh, or is off it only by its `precision` or by that of the mesh."""
        return self.mesh.locate(self.embedded(x), precision) >= 0

    def covers(self, x: Floats) -> Bools:
        """(n,): whether each input lies in the mesh or in its margin."""
        return self.tents.near(self.embedded(x), COVERED).sizes > 0 if self.has_margin else self.contains(x)

    def moved_inward(self, x: Floats) -> Floats:
        """The inputs as they are. See `clearance`."""
        return x


@kernel
def _single_items(lists: Ragged, singles: Ints, several: Ints) -> int:
    """Set singles[i] to the one item of list i, or to −1. Return how many lists have several items.

    Those move to the front of `lists`, and their numbers go into `several`.
    """
    count = 0
    start = 0
    for i in range(len(singles)):
        stop = lists.starts[i + 1]
        singles[i] = lists.items[start] if stop - start == 1 else -1
        if stop - start > 1:
            end = lists.starts[count]
            for n in range(stop - start):
                no_unroll()
                lists.items[end + n] = lists.items[start + n]
            several[count] = i
            count += 1
            lists.starts[count] = end + stop - start
        start = stop
    return count
