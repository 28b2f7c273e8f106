"""The inputs for which a network is meant, and points among them.

They lie in its meshes and meet its conditions. An input that neither of those confines is *loose*. It lies in the
network's own box if there is one, and else anywhere.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fem2relu.calculus.conditions import Condition
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sampling import random_points
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.unit_box import box_grid
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats, Ints

# A loose input with no box takes sizes between these powers of ten, with either sign.
_LOOSE_EXPONENTS = (-6, 3)
# Extremes favour the sides and corners of a box. So random points come from the box enlarged by these factors in turn,
# and are then moved back into it.
_ENLARGEMENTS = (1, 1, 1.5, 1e3)
# Enough points to tell whether meshes have a common part.
_OVERLAP_SAMPLES = 1024
# Where a field may jump, each cell's corners are also visited from this share of it inside, which is past the band.
_PAST_THE_BAND = 1e-5


@dataclass(frozen=True, eq=False)
class _Confinement:
    """The inputs x for which matrix @ x[inputs] + offset lies in a mesh or a box."""

    within: SortedMesh | MappedCells | Box
    inputs: Ints
    #: None for the identity.
    matrix: Floats | None
    offset: Floats | float
    #: Whether the mesh has tents, so that the cells at a node may each have a value of their own there.
    may_jump: bool = False

    @cached_property
    def is_bounded(self) -> bool:
        """Whether it leaves no direction of its inputs free."""
        return self.matrix is None or np.linalg.matrix_rank(self.matrix) == len(self.inputs)

    def random(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, m): points of the mesh or the box."""
        if isinstance(self.within, Box):
            return _random_in_box(self.within, count, rng)
        cells = rng.integers(len(self.within.cells), size=count)
        if isinstance(self.within, SortedMesh):
            return random_points(self.within, cells, rng).x
        return self.within.positions(self.within.from_box(cells, rng.random((count, self.within.cell_dim))))

    def nodes(self, batch_size: int) -> Iterator[Floats]:
        """Batches (n, m) of the nodes of the mesh, and where it may jump, of the corners of each cell from inside."""
        mesh = self.within
        if isinstance(mesh, Box):
            return
        for start in range(0, len(mesh.points), batch_size):
            yield mesh.points[start : start + batch_size]
        for start in range(0, len(mesh.cells) if self.may_jump else 0, batch_size):
            cells = np.arange(start, min(start + batch_size, len(mesh.cells)))
            if isinstance(mesh, SortedMesh):
                corners = mesh.points[mesh.cells[cells].T]
                yield from corners + _PAST_THE_BAND * (corners.mean(axis=0) - corners)
            else:
                for corner in abs(box_grid(2, mesh.cell_dim) - _PAST_THE_BAND):
                    yield mesh.positions(mesh.from_box(cells, np.tile(corner, (len(cells), 1))))

    def place(self, x: Floats, targets: Floats) -> None:
        """Move the inputs x, (n, d), by the shortest way to where the mesh or the box sees them at `targets` (n, m)."""
        if self.matrix is None:
            x[:, self.inputs] = targets
            return
        # Where the old inputs do not matter, starting from zero keeps their rounding out.
        start = x[:, self.inputs] * (not self.is_bounded)
        x[:, self.inputs] = start + (targets - self.offset - start @ self.matrix.T) @ self._inverse.T

    @cached_property
    def _inverse(self) -> Floats:
        assert self.matrix is not None
        return np.linalg.pinv(self.matrix)


class InputSet:
    """The inputs that lie in the meshes and the box of `net`, and meet `conditions`.

    Of several meshes, their common part counts. If they have none, as in a sum over separate bodies, each does.
    """

    def __init__(self, net: Network, conditions: Sequence[Condition]) -> None:
        self.dim = net.num_inputs
        self._rng = np.random.default_rng(0)
        self._charts = net.charts
        self._conditions = [condition for condition in conditions if condition.reader]
        #: The common part of all conditions on the inputs themselves. It is infinite along the other axes.
        self._limits = _common_box([condition for condition in conditions if not condition.reader], self.dim)
        self._confinements = [*self._of_conditions(), *map(self._of_chart, self._charts)]

        #: (d,): whether each input is loose.
        self.is_loose = np.ones(self.dim, bool)
        for confinement in self._confinements:
            self.is_loose[confinement.inputs] &= not confinement.is_bounded
        self.box = Box.of(net.info.box, self.dim) if net.info.box else None
        self._meshes_overlap = True
        if len(self._charts) > 1:
            self._meshes_overlap = any(len(batch) for batch in self.random(_OVERLAP_SAMPLES))

    def contains(self, x: Floats) -> Bools:
        """(n,): whether each of the points x, (n, d), is in the set."""
        inside = self._is_allowed(x)
        if self.box:
            inside &= np.all(((x >= self.box.low) & (x <= self.box.high)) | ~self.is_loose, axis=1)
        return inside

    def nodes(self, batch_size: int) -> Iterator[Floats]:
        """Batches (n, d) of points of the set that together visit each node of its meshes."""
        for confinement in self._confinements:
            for nodes in confinement.nodes(batch_size):
                yield self._points_at(confinement, nodes)

    def nodes_through(self, point: Floats, batch_size: int) -> Iterator[Floats]:
        """Batches (n, d) of points of the set: `point`, moved to each node of each mesh that has only some inputs."""
        for confinement in self._confinements:
            if len(confinement.inputs) < self.dim:
                for nodes in confinement.nodes(batch_size):
                    x = np.tile(point, (len(nodes), 1))
                    confinement.place(x, nodes)
                    yield x[self.contains(x)]

    def random(self, count: int) -> Iterator[Floats]:
        """Batches of up to `count` random points of the set: one from each mesh or box that confines it."""
        for confinement in self._confinements:
            yield self._points_at(confinement, confinement.random(count, self._rng))
        if not self._confinements:
            x = self._start(count)
            yield x[self.contains(x)]

    def without_box(self, count: int, factor: float) -> Floats:
        """Up to `count` random points whose loose inputs ignore the box, and have `factor` times their usual sizes."""
        x = self._confined(factor * self._anywhere(count))
        return x[self._is_allowed(x)]

    def _is_allowed(self, x: Floats) -> Bools:
        """(n,): whether each point lies in the meshes and meets the conditions."""
        allowed = np.all((x >= self._limits.low) & (x <= self._limits.high), axis=1)
        for condition in self._conditions:
            allowed &= condition.holds(x)
        if self._charts:
            in_meshes = np.array([chart.mesh.locate(chart.embedded(x)) >= 0 for chart in self._charts])
            allowed &= in_meshes.all(axis=0) if self._meshes_overlap else in_meshes.any(axis=0)
        return allowed

    def _points_at(self, confinement: _Confinement, targets: Floats) -> Floats:
        """The points of the set that `confinement` sees at `targets`, with their other inputs random."""
        is_enough = len(confinement.inputs) == self.dim and confinement.is_bounded
        x = np.zeros((len(targets), self.dim)) if is_enough else self._confined(self._start(len(targets)))
        confinement.place(x, targets)
        return x[self.contains(x)]

    def _start(self, count: int) -> Floats:
        """(count, d): random values for inputs that are loose."""
        return _random_in_box(self.box, count, self._rng) if self.box else self._anywhere(count)

    def _anywhere(self, count: int) -> Floats:
        shape = count, self.dim
        return self._rng.choice([-1.0, 1.0], shape) * 10 ** self._rng.uniform(*_LOOSE_EXPONENTS, shape)

    def _confined(self, x: Floats) -> Floats:
        """x, moved to a random point of each mesh and box in turn."""
        for confinement in self._confinements:
            confinement.place(x, confinement.random(len(x), self._rng))
        return x

    def _of_conditions(self) -> Iterator[_Confinement]:
        """The conditions that are affine. The others can only reject points."""
        limited = np.flatnonzero(np.isfinite(self._limits.low))
        if len(limited):
            yield _Confinement(Box(self._limits.low[limited], self._limits.high[limited]), limited, None, 0.0)
        for condition in self._conditions:
            if condition.reader and condition.reader.num_layers == 1:
                weight, bias, _ = condition.reader.layers[0]
                yield _Confinement(condition.box, condition.inputs, weight.toarray(), bias)

    def _of_chart(self, chart: AnyChart) -> _Confinement:
        may_jump = chart.tents is not None
        if chart.embedding is None:
            return _Confinement(chart.mesh, np.arange(self.dim), None, 0.0, may_jump)
        matrix, offset = chart.embedding
        inputs = np.flatnonzero(matrix.any(axis=0))
        return _Confinement(chart.mesh, inputs, matrix[:, inputs], offset, may_jump)


def _common_box(conditions: Sequence[Condition], dim: int) -> Box:
    low = np.full(dim, -np.inf)
    high = np.full(dim, np.inf)
    for condition in conditions:
        np.maximum.at(low, condition.inputs, condition.box.low)
        np.minimum.at(high, condition.inputs, condition.box.high)
    return Box(low, high)


def _random_in_box(box: Box, count: int, rng: np.random.Generator) -> Floats:
    """(count, d): random points of the box, of which many lie on its sides."""
    shares = 0.5 + np.resize(_ENLARGEMENTS, count)[:, None] * rng.uniform(-0.5, 0.5, (count, box.dim))
    return np.clip(box.low + shares * box.sides, box.low, box.high)
