"""What the tents of a field provide, so that they can be packed into passes and built."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from fem2relu.builders.circuit import Signal
from fem2relu.compiler.mlp.costs import PassCosts
from fem2relu.compiler.mlp.gates import BoxFrames, Coordinates
from fem2relu.compiler.mlp.packing import Footprints, Pass
from fem2relu.compiler.mlp.schedule import PoolShape
from fem2relu.network.index import AnyChart
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints

#: What slots bring to the pool. The first signal has k values for each. A second may have one number for each.
Entrants = tuple[Signal, ...]


class Placement(NamedTuple):
    """Where the n tents of a pass lie in its boxes."""

    packed: Pass
    boxes: BoxFrames
    #: (n,): the row of each tent's box among those.
    rows: Ints
    #: (n, d): the largest numbers from which the coordinates of each tent's box are computed.
    reaches: Floats

    @classmethod
    def of(cls, packed: Pass, dtype: str) -> "Placement":
        boxes = BoxFrames.of(packed, packed.levels, dtype)
        rows = boxes.places(2**packed.levels + packed.leaves)
        return cls(packed, boxes, rows, packed.sizes_above(packed.outer_levels or packed.levels))

    def in_boxes(self, slopes: Floats, constants: Floats, anchors: Floats) -> Floats:
        """(n, r, d + 1): the planes constants + slopes · (x − anchors), (n, r, ...), as weights on X and I."""
        at_corners = constants + np.einsum("nrd,nrd->nr", slopes, self.boxes.corners[self.rows, None] - anchors)
        return np.concatenate([slopes * self.boxes.units[self.rows, None], at_corners[:, :, None]], axis=2)

    def table(self, weights: Floats, of_empty_slot: Floats | float = 0.0) -> Floats:
        """(slots × r, boxes × features): the table with the `weights`, (n, r, features), of each tent in its place."""
        table = np.empty((self.packed.num_slots, weights.shape[1], len(self.boxes.nodes), weights.shape[2]))
        table[:] = np.broadcast_to(of_empty_slot, weights.shape[1:])[:, None]
        table[self.packed.slots, :, self.rows] = weights
        return table.reshape(len(table) * weights.shape[1], -1)


class PassBuilder(Protocol):
    """One pass, ready to be built."""

    placement: Placement

    @property
    def widths(self) -> list[int]:
        """About the neurons of each of its layers."""

    def entrants(self, x: Coordinates, start: int) -> Entrants:
        """Build the layers, from the one after `start` on."""


class Slots(Protocol):
    """The tents of one field, and the neurons that each slot has for them."""

    footprints: Footprints
    pool: PoolShape
    #: The geometry for `net.contains` and pictures. It lists no neurons.
    chart: AnyChart
    #: Whether there are ρ² layers, beside which no other pass can run.
    has_squares: bool

    def groups(self, layer_price: float) -> Iterator[tuple[Ints, PassCosts]]:
        """The tents that may share passes, and what those cost if a layer is worth this many parameters."""

    def builder(self, placement: Placement) -> PassBuilder:
        """The builder of one pass."""

    def round(self, entrants: Entrants) -> Entrants:
        """The better half of the entrants."""

    def output(self, winner: Entrants) -> Signal:
        """(k,): the field in the user's units, from the last entrant."""

    def info(self, net: Network, builders: list[PassBuilder]) -> Info:
        """What the finished network records. One that misses its tolerance is refused."""
