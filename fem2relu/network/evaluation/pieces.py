"""The affine piece of a network of degree 1 in each cell, derived from its weights.

A row of the table of pieces has d + k · (d + 1) numbers: an *anchor* a, and then for each of the k outputs its value v
at the anchor and its d slopes g. In the cell, that output is v + g · (x − a).

The slopes come from the live rows, run with tangents at the cell's centre. The anchor is the corner at which those rows
give the smallest outputs. So small values keep their digits, and a zero on a node or along a wall stays clean.
"""

import numpy as np

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.basis import NodalBasis
from fem2relu.network.chart import Chart
from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.index import Index
from fem2relu.network.layers import PackedLayers
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged

# The corners and outputs of this many cells stay in the processor's cache.
_CELLS_AT_ONCE = 1 << 12
_NO_LISTS = Ragged.empty(1)


def has_pieces(hidden: PackedLayers, last: PackedLayers, index: Index | None, basis: NodalBasis | None) -> bool:
    """Whether the outputs are sums of the hats of one mesh, and their pieces take no more memory than the layers."""
    if index is None or basis is None or len(index.charts) != 1:
        return False
    (chart,) = index.charts
    if not isinstance(chart, Chart) or chart.tents is not None or chart.embedding is not None:
        return False
    of_layers = sum(array.nbytes for array in (*hidden.rows, *last.rows))
    return chart.num_cells * row_length(hidden.inputs, last.num_neurons) * np.dtype(float).itemsize <= of_layers


def row_length(dim: int, num_outputs: int) -> int:
    """The numbers in one cell's row of the table of pieces."""
    return dim + num_outputs * (dim + 1)


def affine_pieces(live: LiveEvaluator, chart: Chart, num_outputs: int) -> Floats:
    """(cells, d + k · (d + 1)): the pieces in the cells of the mesh, followed by those in its margin."""
    table = np.empty((chart.num_cells, row_length(chart.mesh.dim, num_outputs)))
    first = 0
    for mesh in [chart.mesh] if chart.margin is None else [chart.mesh, chart.margin.mesh]:
        for start in range(0, len(mesh.cells), _CELLS_AT_ONCE):
            cells = np.arange(start, min(start + _CELLS_AT_ONCE, len(mesh.cells)), dtype=np.int32)
            table[first + cells] = _pieces_in(live, mesh, cells, first)
        first += len(mesh.cells)
    return table


def _pieces_in(live: LiveEvaluator, mesh: SortedMesh, cells: Ints, first_region: int) -> Floats:
    """The rows of some cells of a mesh, whose cell 0 is the index region `first_region`."""
    dim = mesh.dim
    keys = (first_region + cells)[:, None]
    corners = mesh.points[mesh.cells[cells]]
    centres = corners[:, 0] + (corners - corners[:, :1]).mean(axis=1)
    values = live.run(corners.reshape(-1, dim), keys.repeat(dim + 1, axis=0), _NO_LISTS)
    slopes = live.run(centres, keys, _NO_LISTS, tangents=dim)
    rows = np.empty((len(cells), row_length(dim, slopes.shape[1])))
    _fill_rows(corners, values.reshape(len(cells), dim + 1, -1), slopes, rows)
    return rows


@kernel
def _fill_rows(corners: Floats, values: Floats, slopes: Floats, rows: Floats) -> None:
    """Write each cell's row, from its corners (n, d + 1, d), the outputs there (n, d + 1, k) and slopes (n, k, d).

    The anchor is the corner with the fewest outputs that are not zero, and of those the one with the smallest.
    """
    num_cells, num_outputs, dim = slopes.shape
    for cell in range(num_cells):
        anchor = 0
        fewest, smallest = num_outputs, np.inf
        for corner in range(dim + 1):
            count, size = 0, 0.0
            for output in range(num_outputs):
                count += values[cell, corner, output] != 0
                size += abs(values[cell, corner, output])
            if count < fewest or (count == fewest and size < smallest):
                anchor, fewest, smallest = corner, count, size
        for j in range(dim):
            rows[cell, j] = corners[cell, anchor, j]
        for output in range(num_outputs):
            start = dim + output * (dim + 1)
            rows[cell, start] = values[cell, anchor, output]
            for j in range(dim):
                rows[cell, start + 1 + j] = slopes[cell, output, j]
