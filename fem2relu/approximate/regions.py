"""The index of a spline's ReLU network.

A neuron that serves one spline along the first or the last axis has that spline's tag, and matters only within a cell
of its support. All others have the tag 0, and are live everywhere.
"""

import numpy as np
from scipy import sparse

from fem2relu.approximate.boxes import Grid, points_at, simplices
from fem2relu.approximate.splines import Heights, Knots
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.evaluation.live_kernel import LONG_ROW
from fem2relu.network.index import Chart, Index
from fem2relu.support.arrays import EPS, Ints
from fem2relu.support.ragged import Ragged

# A stretch of an axis has about this many coefficients, in 1D and above.
WEIGHTS_A_STRETCH = 128, 4096
# In lengths of the box. This far out the sums of all colours are zero.
COLLAR = 1e9


def tags_of(shape: tuple[int, ...], axis: int) -> Ints:
    return 1 + (axis > 0) * shape[0] + np.arange(shape[axis])


def index_of(knots: Knots, heights: Heights, tags: Ints) -> Index:
    """Coarse boxes, each with one block for its stretch of the first axis and one for that of the last."""
    box, shape = knots.box, knots.shape
    axes = [box.dim - 1] if heights.as_steps else sorted({0, box.dim - 1})
    counts = _stretches(knots, heights)
    grid = box.grid(counts)
    around = [np.r_[x[0] - COLLAR * side, x, x[-1] + COLLAR * side] for x, side in zip(grid, box.sides, strict=True)]

    tagged = Ragged.rows(tags[:, None]).transposed(1 + shape[0] + shape[-1])
    blocks = [tagged.take(np.zeros(1, int)), *(_blocks(knots, tagged, around, axis) for axis in axes)]
    points, cells, places = simplices(grid)
    mesh = SortedMesh(points, cells)
    rim = np.argwhere(np.pad(np.zeros(counts, bool), 1, constant_values=True))
    firsts = np.cumsum([part.length for part in blocks[:-1]])
    listed = Ragged.rows(np.vstack([places[mesh.cell_order] + 1, rim])[:, axes] + firsts)
    collars = np.hstack([points_at(around, rim.T), points_at(around, rim.T + 1)])
    clearance = 64 * EPS * float((counts * np.maximum(abs(box.low), abs(box.high)) / box.sides).max())
    return Index(
        Ragged.stacked(blocks),
        (Chart(mesh, collars, listed, np.full(len(mesh.points), clearance)),),
        np.zeros(1, np.int32),
    )


def _stretches(knots: Knots, heights: Heights) -> Ints:
    """How many along each axis. Few regions keep the evaluator's packs of points full, so one axis is cut finely.

    That is the first axis where its rows are long enough to be read from their live inputs, and else the last.
    """
    counts = np.ones(knots.box.dim, int)
    by_columns = not heights.as_steps and knots.shape[0] > LONG_ROW * (knots.order + 1)
    counts[-1] = min(knots.cells[-1], 4) if by_columns else 1
    axis = 0 if by_columns else -1
    counts[axis] = np.clip(heights.matrix.nnz // WEIGHTS_A_STRETCH[knots.box.dim > 1], 1, knots.cells[axis] // 4 + 1)
    return counts


def _blocks(knots: Knots, tagged: Ragged, grid: Grid, axis: int) -> Ragged:
    """For each stretch of an axis, the neurons of the splines that come near it."""
    tags, z = tags_of(knots.shape, axis), (grid[axis] - knots.origin[axis]) / knots.step[axis]
    z = np.maximum(z, 0)
    first, last = (np.clip(end, 0, len(tags) - 1).astype(int) for end in (z[:-1] - knots.order - 1, z[1:] + 2))
    runs = np.column_stack([tagged.starts[tags[first]], tagged.starts[tags[last] + 1]])
    starts, items = Ragged(runs.ravel(), tagged.items).take(2 * np.arange(len(runs)))
    table = sparse.csr_array((np.ones(len(items), bool), items, starts), shape=(len(runs), len(tagged.items)))
    return Ragged(starts, table.sorted_indices().indices.astype(np.int32))
