"""The gates of a pass: for each box, its coordinates t of x and an indicator, or zeros if x is beyond its walls.

A *wall* is a neuron that is 0 on one side of a cut and passes 1 within the gap there. With s a steep sum of its walls,
a box has the gates X = ρ(t − s) and I = ρ(1 − 2s). In a gap they fade. What follows them has no bias, so there it gives
I times its value at the point X / I. A box spans t from 0 to at least ½, so that point lies no further in than t does.
It is outside the box, where all its tents are zero.

G boxes have 2G walls, and a matrix from those to the gates would have 2(d + 1)G² entries. So a large tree has two
stages. The second reads its walls from a table, in the coordinates of the first. Each then has about 2√G walls.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.builders.circuit import Signal, stack
from fem2relu.compiler.mlp.packing import Pass
from fem2relu.support.arrays import Floats, Ints, power_of_two_above

# Once a wall has passed 1, s is this many times the largest t within the walls of the stage. That also outruns t beyond
# them, and any monomial.
_STEEPER = 4


class BoxFrames(NamedTuple):
    """Some nodes of a tree, each with its coordinates t = (x − corners) / units."""

    nodes: Ints
    #: (n, d) each. The corners are numbers of the network's type and the units powers of two, so t is all but exact.
    corners: Floats
    units: Floats
    #: The sides of the boxes.
    sides: Floats

    @classmethod
    def of(cls, packed: Pass, level: int, dtype: str) -> "BoxFrames":
        """Those of one level that have tents."""
        nodes = packed.used_nodes(level)
        low, high = np.hsplit(packed.inner[nodes], 2)
        corners = low.astype(dtype).astype(float)
        return cls(nodes, corners, power_of_two_above(high - corners), high - corners)

    def places(self, nodes: Ints) -> Ints:
        """The row of each of `nodes` here."""
        return np.searchsorted(self.nodes, nodes)


class Coordinates:
    """The input x, as any layer of a circuit can read it."""

    def __init__(self, inputs: Signal, centre: Floats, unit: float, dtype: str) -> None:
        """It is carried as ρ(z) − ρ(−z), with z = (x − centre) / unit. With the centre at 0 that rounds nothing."""
        self._inputs = inputs
        # Any z but 0 rounds this away, and z = 0 gets a derivative.
        off_zero = 2.0 ** (3 * np.finfo(dtype).minexp // 4)
        self._stored = ((inputs - centre) / unit + off_zero).stored() * unit + centre

    def at(self, depth: int) -> Signal:
        """(d + 1,): x and then 1, read from the layer `depth`."""
        circuit = self._inputs.circuit
        return stack([circuit.carried(self._stored, depth) if depth else self._inputs, circuit.constant(1.0)])


def gate_widths(packed: Pass, monomials: int) -> list[int]:
    """About the neurons of each layer that `gates` builds."""
    corners = packed.inner.shape[1] // 2 + 1
    boxes = len(packed.used_nodes(packed.levels))
    outer = len(packed.used_nodes(packed.outer_levels))
    walls = 2 ** (packed.levels - packed.outer_levels + 1)
    if not packed.outer_levels:
        return [min(walls, 2 * boxes) + corners + monomials, (corners + monomials) * boxes]
    second_stage = [walls + outer + 2 * corners + monomials, (corners + monomials) * boxes]
    return [2 * outer + corners + monomials, corners * outer + monomials, *second_stage]


def gates(packed: Pass, x: Coordinates, start: int, dtype: str, monomials: Signal | None = None) -> Signal:
    """(boxes × features,): X and I for each box with tents, and then the `monomials`, which lie in [0, 2], if it is on.

    The first walls read x from the layer `start`.
    """
    dim = packed.inner.shape[1] // 2
    space = BoxFrames(np.ones(1, int), np.zeros((1, dim)), np.ones((1, dim)), np.ones((1, dim)))
    level = packed.outer_levels or packed.levels
    first = _Stage(packed, space, BoxFrames.of(packed, level, dtype), level)
    walls = first.walls(x.at(start))
    if not packed.outer_levels:
        return first.gates(x.at(walls.depth), first.shutters(walls), monomials)

    outer = first.gates(x.at(walls.depth), first.shutters(walls), None)
    second = _Stage(packed, first.boxes, BoxFrames.of(packed, packed.levels, dtype), packed.levels - level)
    count = len(first.boxes.nodes)
    in_outer_box = outer.mapped(np.tile(np.eye(dim + 1), count)).relu()
    # These are zero only for the outer box that is on, and else outgrow its coordinates.
    others = outer.mapped(np.kron(1 - np.eye(count), np.ones(dim + 1))).relu()
    return second.gates(in_outer_box, second.shutters(second.walls(outer)) + others[second.parents], monomials)


class _Stage:
    """Some levels of a tree: from the `roots`, whose coordinates are known, down to the `boxes`.

    Wall j of a stage keeps x out of the other half, for node j + 2 of the subtree of whichever root is on. The last d
    walls are the upper sides of that root. Lower sides need none, as ρ clips t at 0.
    """

    def __init__(self, packed: Pass, roots: BoxFrames, boxes: BoxFrames, levels: int) -> None:
        self._packed = packed
        self._roots = roots
        self.boxes = boxes
        self._levels = levels
        self._dim = roots.corners.shape[1]
        #: (boxes,): the row of each among the roots.
        self.parents = roots.places(boxes.nodes >> levels)

    def walls(self, of_roots: Signal) -> Signal:
        """(walls,): their neurons, from the coordinates and the indicator of each root."""
        axes, places, gaps = self._wall_places()
        slopes = np.sign(gaps) * 2 / power_of_two_above(abs(gaps))
        roots = np.arange(len(axes))[:, None]
        table = np.zeros((axes.shape[1], len(axes), self._dim + 1))
        table[np.arange(axes.shape[1]), roots, axes] = slopes * self._roots.units[roots, axes]
        table[:, :, -1] = (slopes * (self._roots.corners[roots, axes] - places)).T
        return of_roots.mapped(table.reshape(len(table), -1)).relu()

    def shutters(self, walls: Signal) -> Signal:
        """(boxes,): the sum of the walls of each box."""
        in_subtree = 2**self._levels + self.boxes.nodes % 2**self._levels
        on_path = (in_subtree[:, None] >> np.arange(self._levels)) - 2
        upper_sides = np.tile(np.arange(len(walls) - self._dim, len(walls)), (len(on_path), 1))
        columns = np.hstack([on_path[:, ::-1], upper_sides])
        starts = np.arange(0, columns.size + 1, columns.shape[1])
        summing = sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (len(columns), len(walls)))
        return walls.mapped(summing)

    def gates(self, in_root: Signal, shutters: Signal, monomials: Signal | None) -> Signal:
        """(boxes × features,), from the coordinates and the indicator of the root that is on."""
        boxes = self.boxes
        axes = np.arange(self._dim)
        features = in_root if monomials is None else stack([in_root, monomials])
        maps = np.tile(np.eye(len(features)), (len(boxes.nodes), 1, 1))
        maps[:, axes, axes] = self._roots.units[self.parents] / boxes.units
        maps[:, axes, self._dim] = (self._roots.corners[self.parents] - boxes.corners) / boxes.units

        low, high = np.hsplit(self._packed.outer[self._roots.nodes[self.parents]], 2)
        is_second_stage = self._roots.nodes[0] > 1
        reach = np.maximum(high - low, self._roots.units[self.parents]) if is_second_stage else high - low
        steep = shutters * (_STEEPER * power_of_two_above((reach / boxes.units).max(axis=1)))
        ungated = features.mapped(maps.reshape(-1, len(features)))
        # The indicator I falls twice as fast as the other gates.
        rates = np.tile(1 + (np.arange(len(features)) == self._dim), len(steep))
        return (ungated - steep[np.arange(len(steep)).repeat(len(features))] * rates).relu()

    def _wall_places(self) -> tuple[Ints, Floats, Floats]:
        """(roots, walls) each: the axis, the place where the wall starts, and the signed way to where it has reached 1.

        That way is 0 for the wall of a node without tents.
        """
        packed = self._packed
        dim = self._dim
        roots = self._roots.nodes[:, None]
        below = [(roots << level) + np.arange(2**level) for level in range(1, self._levels + 1)]
        nodes = np.hstack([roots[:, :0], *below])
        axes = packed.axes[nodes >> 1]
        ends = axes + dim * (nodes % 2 == 0)
        is_used = np.isfinite(packed.inner[nodes, ends])
        places = np.where(is_used, packed.inner[nodes, ends], 0.0)
        gaps = np.where(is_used, packed.outer[nodes, ends], 0.0) - places

        low, high = np.hsplit(packed.inner[self._roots.nodes], 2)
        all_axes = np.tile(np.arange(dim), (len(roots), 1))
        return np.hstack([axes, all_axes]), np.hstack([places, high]), np.hstack([gaps, high - low])
