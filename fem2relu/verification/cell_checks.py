"""The checks of a network against a field that is given cell by cell, by the shape functions of those cells.

The points are made from reference coordinates, so the reference needs no point location. Only where a point seems to
fail are the other cells at it looked up, since on a jump and in the band beside it any value between them is right.
"""

import numpy as np

from fem2relu.fem.function import CellFunction
from fem2relu.geometry.mapped_cells import MOST_SLACK, CellPoints
from fem2relu.network.evaluation.dense import DenseEvaluator
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints, batches
from fem2relu.verification.check_points import DECADES_TOWARD_FACES, points_per_cell
from fem2relu.verification.report import LargestError

# Points for the margin lie up to this share of a cell from the mesh.
_MARGIN_REACH = 0.1
# A point is made from its cell's nodes to within this many spacings of its coordinates.
_POINT_ROUNDINGS = 2
# The middle of the unit box lies at least this far from each side of any reference cell.
_CENTRE_FROM_SIDES = 1 / 8


class CellChecks:
    """Compares `net` with `u`. `allowed`, (k,), are the errors that pass."""

    def __init__(self, net: Network, u: CellFunction, allowed: Floats, rng: np.random.Generator) -> None:
        self._net = net
        self._u = u
        self._allowed = allowed
        self._rng = rng

    def plain_pass(self, count: int, thorough: bool) -> tuple[LargestError, LargestError]:
        """How far the plain pass is from `u`, and how far from `net(x)`, at all distances from sides and corners.

        A third of the points are in cells at the boundary. With `thorough`, every cell gets one more.
        """
        mapped = self._u.mapped
        outer_cells = np.flatnonzero(mapped.is_open.any(axis=1))
        cells = self._rng.integers(mapped.num_cells, size=count)
        if len(outer_cells):
            cells[::3] = self._rng.choice(outer_cells, len(cells[::3]))
        places = self._points(np.append(cells, np.arange(mapped.num_cells if thorough else 0)), share_near_sides=0.5)
        places = self._off_the_walls(places)
        x = mapped.positions(places)
        values = self._net.forward(x).reshape(len(x), -1)
        from_u = LargestError().including(x, self._errors(x, values, places))
        by_call = self._net(x).reshape(values.shape)
        differences = values - by_call
        if self._net.info.dense and self._net.info.band:
            # Matrix products sum in another order, and may so end on another side of a jump.
            differences[self._errors(x, by_call, places) <= self._allowed] = 0.0
        return from_u, LargestError().including(x, differences)

    def in_cells(self, chosen: Ints) -> LargestError:
        """How far `net(x)` is from `u` at points in each of the chosen cells."""
        mapped = self._u.mapped
        largest = LargestError()
        each = points_per_cell(len(chosen))
        for batch in batches(len(chosen), 1 + self._u.components * each // 8):
            cells = chosen[batch].repeat(each)
            places = self._points(cells, share_near_sides=0.0)
            x = mapped.positions(places)
            largest = largest.including(x, self._errors(x, self._net(x).reshape(len(x), -1), places))
        return largest

    def in_own_type(self, count: int) -> LargestError:
        """How far the network is from `u` when it is run in the number type that it was built for."""
        dtype = self._net.info.dtype
        places = self._points(self._rng.integers(self._u.mapped.num_cells, size=count), share_near_sides=0.5)
        x = self._u.mapped.positions(places).astype(dtype).astype(float)
        # Rounding has moved the points, some into other cells and some out of the mesh.
        places = self._u.mapped.find(x)
        inside = np.flatnonzero(places.cells >= 0)
        x = x[inside]
        values = DenseEvaluator(self._net.layers, dtype).values(x)
        return LargestError().including(x, self._errors(x, values, places.take(inside)))

    def margin(self, count: int) -> LargestError:
        """How far `net(x)` is from the plain pass at points in the margin."""
        mapped = self._u.mapped
        outer_cells = np.flatnonzero(mapped.is_open.any(axis=1) | (mapped.cell_dim < mapped.dim))
        cells = self._rng.choice(outer_cells, count)
        steps = _MARGIN_REACH * mapped.sizes[cells, None] * self._rng.uniform(-1, 1, (count, mapped.dim))
        x = mapped.positions(self._points(cells, share_near_sides=0.5)) + steps
        x = x[self._net.covers(x) & ~self._net.contains(x)]
        return LargestError().including(x, self._net.forward(x) - self._net(x))

    def _points(self, cells: Ints, share_near_sides: float) -> CellPoints:
        """A random point in each cell. This share of the coordinates is moved toward a side, by up to all digits."""
        shape = len(cells), self._u.mapped.cell_dim
        box = self._rng.random(shape)
        is_moved = self._rng.random(shape) < share_near_sides
        gaps = 10 ** self._rng.uniform(-DECADES_TOWARD_FACES, 0, is_moved.sum())
        box[is_moved] = np.where(box[is_moved] < 0.5, gaps, 1 - gaps)
        return self._u.mapped.from_box(cells, box)

    def _off_the_walls(self, places: CellPoints) -> CellPoints:
        """The points, with those near the boundary drawn so far in that rounding cannot put them outside."""
        mapped = self._u.mapped
        moves = _POINT_ROUNDINGS * np.spacing(abs(mapped.positions(places)))
        in_reference = np.einsum("ndm,nd->n", abs(np.linalg.pinv(mapped.jacobians(places))), moves)
        near_walls = np.isin(mapped.box_corners[places.cells], mapped.box_corners[mapped.is_open.any(axis=1)])
        shares = (in_reference / _CENTRE_FROM_SIDES).clip(max=0.5) * near_walls.any(axis=1)
        centres = mapped.from_box(places.cells, np.full(places.reference.shape, 0.5)).reference
        return places._replace(reference=places.reference + shares[:, None] * (centres - places.reference))

    def _errors(self, x: Floats, values: Floats, places: CellPoints) -> Floats:
        """(n, k): how far `values` are from the field, or where that fails, from its range over the cells there."""
        expected = self._u.evaluate(places)
        errors = abs(values - expected)
        doubtful = np.flatnonzero((errors > self._allowed).any(axis=1))
        if not len(doubtful):
            return errors
        low, high = expected[doubtful], expected[doubtful]
        for met in self._u.mapped.encounters(x[doubtful], slack=min(self._net.info.band or 0.0, MOST_SLACK)):
            others = self._u.evaluate(met.places)
            np.minimum.at(low, met.rows, others)
            np.maximum.at(high, met.rows, others)
        # Each value belongs to its point before that was rounded, which far from the origin is visibly another.
        moves = _POINT_ROUNDINGS * np.spacing(abs(x[doubtful]))
        changes = np.einsum("nkd,nd->nk", abs(self._u.evaluate_gradient(places.take(doubtful))), moves)
        errors[doubtful] = abs(values[doubtful] - values[doubtful].clip(low - changes, high + changes))
        return errors
