"""Checking any network against a formula, a Python function or a field, on the set where the network is meant."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fem2relu.calculus.conditions import conditions_of
from fem2relu.calculus.input_set import InputSet
from fem2relu.calculus.output_ranges import input_box
from fem2relu.errors import InputError
from fem2relu.fem.expression import ExpressionLike
from fem2relu.fem.formula import Formula
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.parsed_data import ParsedData, sample
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.evaluation.dense import DenseEvaluator
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.text import place
from fem2relu.verification import check_points
from fem2relu.verification.report import Findings, LargestError, Verification

# A formula of a few operations is itself off by about this share of its size.
_FORMULA_ROUNDING = 8 * EPS
# A point within this many bands of a side may be on the ramp of a jump.
_BANDS = 2


class FormulaChecks:
    """Compares `net` with `reference`, each of whose components may be `allowed`, (k,), away."""

    def __init__(self, net: Network, reference: ExpressionLike, allowed: Floats) -> None:
        self._net = net
        self._allowed = allowed
        self._rng = np.random.default_rng(0)
        self._charts = net.charts
        self._conditions = conditions_of(net)
        self._field = reference if isinstance(reference, FEFunction | CellFunction) else None
        self._data = _parsed(reference, net.input_names)
        self._meshes = [chart.mesh for chart in self._charts if chart.embedding is None]
        if self._field is not None:
            field = self._field
            self._meshes.append(field.mesh.sorted if isinstance(field, FEFunction) else field.mesh.mapped)
        if not (self._meshes or np.isfinite(input_box(net).sides).all()):
            raise InputError(
                "This network has inputs that no mesh or box confines, so there are no points to try. Give it a "
                "domain: net.with_info(box=((low, high), ...))."
            )
        #: (k,): the largest size of the reference so far.
        self._sizes = np.zeros(net.num_outputs)

    def report(self, plain_points: int, most_cells: int | None, thorough: bool) -> Verification:
        """The verdict on the plain pass at about `plain_points` points, and on `net(x)` in up to `most_cells` cells."""
        net = self._net
        plain = live = disagreement = in_own_type = LargestError()
        for x in self._batches(self._scattered(plain_points, thorough)):
            values = net.forward(x).reshape(len(x), -1)
            plain = self._including(plain, x, values)
            differences = values - net(x).reshape(values.shape)
            disagreement = disagreement.including(x, self._off_bands(x, differences))
            if net.info.dtype != "float64":
                for rounded in self._batches([x.astype(net.info.dtype).astype(float)]):
                    in_type = DenseEvaluator(net.layers, net.info.dtype).values(rounded)
                    in_own_type = self._including(in_own_type, rounded, in_type)
        # Without an index, `net(x)` is the plain pass.
        for x in self._batches(self._in_cells(most_cells) if net.index else ()):
            live = self._including(live, x, net(x).reshape(len(x), -1))
        if not plain.num_points + live.num_points:
            raise InputError("The meshes of the network and of the function have no part in common to compare them on.")

        allowed = self._allowed + _FORMULA_ROUNDING * self._sizes
        return Findings(plain, live, in_own_type, disagreement).verification(net, allowed)

    def _scattered(self, count: int, thorough: bool) -> Iterator[Floats]:
        """Points (n, d) for the plain pass. On simplices they lie at all distances from faces and nodes."""
        share = 1 + count // (1 + len(self._meshes))
        for mesh in self._meshes:
            if isinstance(mesh, SortedMesh):
                yield check_points.scattered(mesh, share, self._rng).x
            else:
                yield self._inside(mesh, self._rng.integers(len(mesh.cells), size=share))
        if self._charts or not self._meshes:
            yield from InputSet(self._net, self._conditions).random(1 + share // max(len(self._charts), 1))
        if thorough:
            yield from (self._inside(mesh, np.arange(len(mesh.cells))) for mesh in self._meshes)

    def _in_cells(self, most_cells: int | None) -> Iterator[Floats]:
        """Points (n, d) in each cell of each mesh, or in `most_cells` of them."""
        for mesh in self._meshes:
            cells = np.arange(len(mesh.cells))
            if most_cells is not None and most_cells < len(cells):
                cells = np.sort(self._rng.choice(cells, most_cells, replace=False))
            yield self._inside(mesh, cells.repeat(check_points.points_per_cell(len(cells))))
        embedded = [len(chart.mesh.cells) for chart in self._charts if chart.embedding is not None]
        if embedded:
            count = min(max(embedded), most_cells or max(embedded))
            yield from InputSet(self._net, self._conditions).random(max(count, check_points.CHEAP_POINTS))

    def _inside(self, mesh: SortedMesh | MappedCells, cells: Ints) -> Floats:
        """(n, d): a random point in each of these cells."""
        if isinstance(mesh, SortedMesh):
            return check_points.in_cells(mesh, cells, self._rng).x
        return mesh.positions(mesh.from_box(cells, self._rng.random((len(cells), mesh.cell_dim))))

    def _batches(self, point_sets: Iterable[Floats]) -> Iterator[Floats]:
        """Those of the points that lie in all meshes and meet all conditions, in batches that are not empty."""
        size = 1 + check_points.VALUES_AT_ONCE // self._net.num_outputs
        for points in point_sets:
            for start in range(0, len(points), size):
                x = points[start : start + size]
                x = x[self._net.contains(x)]
                for condition in self._conditions:
                    x = x[condition.holds(x)] if len(x) else x
                if self._field is not None:
                    x = x[np.isfinite(self._field(x).reshape(len(x), self._field.components)).all(axis=1)]
                if len(x):
                    yield x

    def _including(self, largest: LargestError, x: Floats, values: Floats) -> LargestError:
        """`largest` after the further `values`, (n, k), at the points x."""
        expected = sample(self._data, x, "The function").reshape(len(x), -1)
        if not (is_finite := np.isfinite(expected).all(axis=1)).all():
            raise InputError(
                f"The function is not finite at {place(x[is_finite.argmin()])}. Give one that is finite on the mesh."
            )
        if expected.shape[1] != self._net.num_outputs:
            raise InputError(
                f"The network has {self._net.num_outputs} outputs, but the function has {expected.shape[1]} "
                "components. Give one for each, or pick outputs as in net[0]."
            )
        self._sizes = np.maximum(self._sizes, abs(expected).max(axis=0))
        return largest.including(x, self._off_bands(x, values - expected))

    def _off_bands(self, x: Floats, differences: Floats) -> Floats:
        """The differences, (n, k), with those set to zero that are too large but may lie on the ramp of a jump."""
        doubtful = np.flatnonzero((abs(differences) > self._allowed).any(axis=1))
        if self._net.info.band and len(doubtful):
            differences[doubtful[self._near_sides(x[doubtful], _BANDS * self._net.info.band)]] = 0.0
        return differences

    def _near_sides(self, x: Floats, share: float) -> Bools:
        """(n,): whether each point lies within this share of a cell from a side, in a mesh whose field may jump."""
        is_near = np.zeros(len(x), bool)
        for chart in self._charts:
            if chart.tents is None:
                continue
            at = chart.embedded(x)
            if isinstance(chart.mesh, SortedMesh):
                cells = chart.mesh.locate(at)
                is_near |= coordinates(chart.mesh.maps, cells.clip(min=0), at).min(axis=1) < share
            else:
                rows = [met.rows for met in chart.mesh.encounters(at, slack=share)]
                is_near |= np.bincount(np.concatenate([np.zeros(0, int), *rows]), minlength=len(x)) > 1
        return is_near


def _parsed(reference: object, axes: Sequence[str]) -> ParsedData:
    """`reference` with each text as a `Formula` of these axes, and numbers as arrays."""
    if isinstance(reference, str):
        return Formula(reference, axes)
    if isinstance(reference, list | tuple) and reference:
        return [_parsed(entry, axes) for entry in reference]
    if callable(reference):
        return reference
    if reference is None or not (numbers := as_floats(reference, "The function")).size:  # type: ignore[arg-type]
        raise InputError("verify takes a Network and then what it should equal: a field, a formula or a function.")
    return numbers
