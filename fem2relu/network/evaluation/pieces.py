"""The affine piece of a network of degree 1 in each cell, derived from its weights.

A row of the table of pieces has d + k · (d + 1) numbers: an *anchor* a, and then for each of the k outputs its value v
at the anchor and its d slopes g. In the cell, that output is v + g · (x − a).

The slopes come from the live rows, run with tangents at the cell's centre. The anchor is the corner at which those rows
give the smallest outputs. So small values keep their digits, and a zero on a node or along a wall stays clean.

The rows' values at the other corners check the piece. If it misses them by more than rounding, as after an overflow or
in a network whose weights were changed by hand, the cell has no piece. Its row is then NaN.
"""

from threading import Lock

import numpy as np

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.basis import NodalBasis
from fem2relu.network.chart import Chart
from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.index import Index
from fem2relu.network.layers import PackedLayers
from fem2relu.network.offset import OFFSET_ROUNDING
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import inlined, kernel
from fem2relu.support.ragged import Ragged

# The corners and outputs of this many cells stay in the processor's cache.
_CELLS_AT_ONCE = 1 << 11
# Deriving a few cells costs as much as deriving this many more.
_CELLS_PER_REQUEST = 512
# All cells are derived once the requests for single ones have cost this share of that.
_SHARE_ON_REQUEST = 1 / 4
_NO_LISTS = Ragged.empty(1)


def has_pieces(hidden: PackedLayers, last: PackedLayers, index: Index, basis: NodalBasis | None) -> bool:
    """Whether the outputs are sums of the hats of one mesh, and their pieces take no more memory than the layers."""
    if basis is None or len(index.charts) != 1:
        return False
    (chart,) = index.charts
    if not isinstance(chart, Chart) or chart.tents is not None or chart.embedding is not None:
        return False
    of_layers = sum(array.nbytes for array in (*hidden.rows, *last.rows))
    return chart.num_cells * _row_length(hidden.inputs, last.num_neurons) * np.dtype(float).itemsize <= of_layers


def _row_length(dim: int, num_outputs: int) -> int:
    """The numbers in one cell's row of the table of pieces."""
    return dim + num_outputs * (dim + 1)


class PieceTable:
    """The pieces of a network that `has_pieces`, in the cells of its mesh and then in those of its margin.

    A row is derived when it is first needed, so the first call of a large network is quick. It is the same whenever
    that is. Safe to use from several threads.
    """

    def __init__(self, live: LiveEvaluator, chart: Chart, last: PackedLayers) -> None:
        self._live = live
        self._chart = chart
        self._largest_weights = abs(last.layers[0].weight).max(axis=1).toarray().ravel()
        self._rows = np.empty((chart.num_cells, _row_length(chart.mesh.dim, last.num_neurons)))
        self._is_derived = np.zeros(chart.num_cells, bool)
        self._is_complete = False
        self._cells_left_on_request = int(_SHARE_ON_REQUEST * chart.num_cells)
        self._lock = Lock()

    def complete(self) -> Floats:
        """(cells, d + k · (d + 1)): the whole table."""
        with self._lock:
            self._derive_the_rest()
        return self._rows

    def with_rows(self, cells: Ints) -> Floats:
        """The table, in which at least the rows of `cells` are valid. Negative numbers among those are ignored."""
        with self._lock:
            if self._is_complete:
                return self._rows
            missing = cells[(cells >= 0) & ~self._is_derived.take(cells, mode="clip")]
            if len(missing):
                self._cells_left_on_request -= len(missing) + _CELLS_PER_REQUEST
                if self._cells_left_on_request > 0:
                    self._derive(np.unique(missing))
                else:
                    self._derive_the_rest()
        return self._rows

    def _derive_the_rest(self) -> None:
        self._derive(np.flatnonzero(~self._is_derived).astype(np.int32))
        self._is_complete = True

    def _derive(self, cells: Ints) -> None:
        """Fill in the rows of these rising cells."""
        chart = self._chart
        first_of_margin = len(chart.mesh.cells)
        in_mesh, in_margin = np.split(cells, [np.searchsorted(cells, first_of_margin)])
        self._derive_in(chart.mesh, chart.clearances, 0, in_mesh)
        if chart.margin is not None:
            self._derive_in(chart.margin.mesh, chart.margin.clearances, first_of_margin, in_margin)
        self._is_derived[cells] = True

    def _derive_in(self, mesh: SortedMesh, clearances: Floats, first: int, cells: Ints) -> None:
        """Fill in the rows of `cells`, which belong to a mesh whose cell 0 has the row `first`."""
        dim = mesh.dim
        for start in range(0, len(cells), _CELLS_AT_ONCE):
            keys = cells[start : start + _CELLS_AT_ONCE]
            corners = np.empty((len(keys), dim + 1, dim))
            centres = np.empty((len(keys), dim))
            rounding = np.empty(len(keys))
            _describe_cells(mesh.points, mesh.cells, clearances, keys - first, corners, centres, rounding)
            values = self._live.run(corners.reshape(-1, dim), keys.repeat(dim + 1)[:, None], _NO_LISTS)
            slopes = self._live.run(centres, keys[:, None], _NO_LISTS, tangents=dim)
            values = values.reshape(len(keys), dim + 1, -1)
            _fill_rows(corners, values, slopes, rounding, self._largest_weights, keys, self._rows)


@kernel
def _describe_cells(
    points: Floats, nodes: Ints, clearances: Floats, cells: Ints, corners: Floats, centres: Floats, rounding: Floats
) -> None:
    """For n cells with these `nodes`, fill in the corners (n, d + 1, d), the centres, and the largest clearances."""
    dim = points.shape[1]
    for n in range(len(cells)):
        rounding[n] = 0.0
        for corner in range(dim + 1):
            no_unroll()
            rounding[n] = max(rounding[n], clearances[nodes[cells[n], corner]])
        for j in range(dim):
            # A sum of edges is rounded less than a sum of corners.
            edges = 0.0
            for corner in range(dim + 1):
                no_unroll()
                corners[n, corner, j] = points[nodes[cells[n], corner], j]
                edges += corners[n, corner, j] - corners[n, 0, j]
            centres[n, j] = corners[n, 0, j] + edges / (dim + 1)


@kernel
def _fill_rows(
    corners: Floats, values: Floats, slopes: Floats, rounding: Floats, sizes: Floats, cells: Ints, rows: Floats
) -> None:
    """Write n cells' rows, from their corners (n, d + 1, d), the outputs there (n, d + 1, k) and slopes (n, k, d).

    At a corner, a piece may miss an output by the cell's `rounding`, (n,), times the output's size, (k,).
    """
    _, num_outputs, dim = slopes.shape
    for n in range(len(cells)):
        row = rows[cells[n]]
        anchor = _anchor(values[n])
        fits = True
        for output in range(num_outputs):
            at_anchor = values[n, anchor, output]
            allowed = rounding[n] * sizes[output] + 2 * OFFSET_ROUNDING * abs(at_anchor)
            row[dim + output * (dim + 1)] = at_anchor
            for corner in range(dim + 1):
                miss = at_anchor - values[n, corner, output]
                for j in range(dim):
                    no_unroll()
                    miss += slopes[n, output, j] * (corners[n, corner, j] - corners[n, anchor, j])
                fits &= abs(miss) <= allowed
            for j in range(dim):
                no_unroll()
                row[j] = corners[n, anchor, j]
                row[dim + output * (dim + 1) + 1 + j] = slopes[n, output, j]
        if not fits:
            for column in range(len(row)):
                no_unroll()
                row[column] = np.nan


@inlined
def _anchor(values: Floats) -> int:
    """Of the corners with these outputs, (d + 1, k), one with the fewest that are not zero, and then the smallest."""
    anchor = 0
    fewest = values.shape[1]
    smallest = np.inf
    for corner in range(len(values)):
        count = 0
        size = 0.0
        for output in range(values.shape[1]):
            no_unroll()
            count += values[corner, output] != 0
            size += abs(values[corner, output])
        if count < fewest or (count == fewest and size < smallest):
            anchor = corner
            fewest = count
            smallest = size
    return anchor
