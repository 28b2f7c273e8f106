"""The index of a spline's ReLU network.

A neuron that serves one spline along the first or the last axis has that spline's tag, and matters only within a cell
of its support. All others are live everywhere. The box is cut along those two axes into stretches of many cells, each
with a block of the neurons that matter in it. The chart's mesh splits the resulting coarse boxes into simplices.
"""

import numpy as np

from fem2relu.approximate.sampling import coordinate_sizes, points_at
from fem2relu.approximate.splines import PlateauHeights, SplineSpace
from fem2relu.geometry.grids import grid_simplices, points_of
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.evaluation.live_tables import LONG_ROW
from fem2relu.network.index import Chart, Index, blocks_by_tag
from fem2relu.support.arrays import EPS, Floats, Ints, runs
from fem2relu.support.ragged import Ragged

#: The tag of the neurons that are live everywhere, and the number of their block.
ALWAYS_LIVE = 0
#: With more axes a network gets no index. A box would have d! simplices, and the products are live everywhere anyway.
MAX_INDEXED_DIM = 4

# A stretch has about this many coefficients. Shorter ones run fewer neurons, but fewer points share each SIMD vector.
_COEFFICIENTS_PER_STRETCH = 4096
# In 1D each coefficient has neurons of its own, and costs more.
_COEFFICIENTS_PER_STRETCH_IN_1D = 128
# A block also holds the splines that reach in from its neighbours, so a stretch shorter than this saves little.
_LEAST_CELLS_PER_STRETCH = 4
# The axis that is not cut finely gets at most this many stretches.
_FEW_STRETCHES = 4

# The collar reaches this many lengths of the box outward. That far out, the sums of all colours are zero.
_COLLAR_LENGTHS = 1e9
# A point is clear of a face when it is this many roundings of its coordinates away.
_CLEARANCE_ROUNDINGS = 64


def spline_tags(space: SplineSpace, axis: int) -> Ints:
    """The tags of the splines along the first or the last axis. Those of the first come first, from 1."""
    first_tag = 1 if axis == 0 else 1 + space.shape[0]
    return first_tag + np.arange(space.shape[axis])


def spline_index(space: SplineSpace, heights: PlateauHeights, tags: Ints) -> Index:
    """The index for hidden neurons with these tags. An index region has one block for each axis that has tags."""
    box = space.box
    tagged_axes = [box.dim - 1] if heights.as_changes else sorted({0, box.dim - 1})
    stretches = _stretch_counts(space, heights)
    grid = box.grid(stretches)
    # The collar is one more stretch at both ends of each axis.
    collar_widths = _COLLAR_LENGTHS * box.sides
    outer_grid = [np.r_[x[0] - width, x, x[-1] + width] for x, width in zip(grid, collar_widths, strict=True)]

    by_tag = blocks_by_tag(tags, 1 + space.shape[0] + space.shape[-1])
    blocks = [by_tag.take(np.array([ALWAYS_LIVE]))]
    blocks += [_blocks_along(axis, outer_grid[axis], space, by_tag) for axis in tagged_axes]
    first_block_of_axis = np.cumsum([part.length for part in blocks[:-1]])

    # Positions (n, d) count the boxes of the outer grid.
    cells, box_of_cell = grid_simplices(grid)
    mesh = SortedMesh(points_of(grid), cells)
    cell_positions = box_of_cell[mesh.cell_order] + 1
    collar_positions = np.argwhere(np.pad(np.zeros(stretches, bool), 1, constant_values=True))
    regions = Ragged.rows(np.vstack([cell_positions, collar_positions])[:, tagged_axes] + first_block_of_axis)
    collars = np.hstack([points_at(outer_grid, collar_positions.T), points_at(outer_grid, collar_positions.T + 1)])

    clearance = _CLEARANCE_ROUNDINGS * EPS * float((stretches * coordinate_sizes(box) / box.sides).max())
    chart = Chart(mesh, collars, regions, np.full(len(mesh.points), clearance))
    return Index(Ragged.stacked(blocks), (chart,), np.array([ALWAYS_LIVE], np.int32))


def _stretch_counts(space: SplineSpace, heights: PlateauHeights) -> Ints:
    """(d,): the number of stretches along each axis. Only one axis is cut finely, so that SIMD vectors stay full.

    The evaluator reads a long row from its live inputs alone. Where the sums along the first axis are that long,
    cutting that axis shortens them all. Otherwise the last axis is cut, which leaves out whole sums.
    """
    counts = np.ones(space.box.dim, int)
    has_long_rows = not heights.as_changes and space.shape[0] > LONG_ROW * (space.order + 1)
    if has_long_rows:
        counts[-1] = min(space.cells[-1], _FEW_STRETCHES)
    fine_axis = 0 if has_long_rows else -1
    coefficients_per_stretch = _COEFFICIENTS_PER_STRETCH_IN_1D if space.box.dim == 1 else _COEFFICIENTS_PER_STRETCH
    most = space.cells[fine_axis] // _LEAST_CELLS_PER_STRETCH + 1
    counts[fine_axis] = np.clip(heights.matrix.nnz // coefficients_per_stretch, 1, most)
    return counts


def _blocks_along(axis: int, ends: Floats, space: SplineSpace, by_tag: Ragged) -> Ragged:
    """For each stretch between two of the rising `ends` on an axis, the neurons of the splines that come near it."""
    tags = spline_tags(space, axis)
    z = np.maximum((ends - space.origin[axis]) / space.spacing[axis], 0)
    # Spline i matters from z = i − 1 to i + k + 1. Each end takes in up to one more, against rounding.
    first_splines = np.clip(z[:-1] - space.order - 1, 0, len(tags) - 1).astype(int)
    last_splines = np.clip(z[1:] + 2, 0, len(tags) - 1).astype(int)
    starts = by_tag.starts[tags[first_splines]]
    sizes = by_tag.starts[tags[last_splines] + 1] - starts
    return Ragged.of(sizes, by_tag.items[runs(starts, sizes)]).as_sets(len(by_tag.items))
