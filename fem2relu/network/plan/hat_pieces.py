"""The hats of a compiled network as affine functions in each cell, found by running the cell's neurons once.

A point then pays for d + 1 planes, and not for all the layers that make the hats. Neurons are numbered as units.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.activations import IDENTITY, RELU
from fem2relu.network.chart import Chart
from fem2relu.network.graph import NeuronRows
from fem2relu.network.plan.ownership import listed_neurons
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import StaticDim, kernel
from fem2relu.support.ragged import Ragged

# The planes are tried this share of the way from the middle of a cell to each corner.
_TOWARD_CORNERS = 0.75
# There a hat is off its plane by rounding alone, while a product or a least hat is off by about a tenth.
_OFF_PLANE = 1e-4


class HatPieces(NamedTuple):
    """Which units are the hats, and the planes that stand for them in each cell."""

    #: The units before this one are the hats and their ancestors.
    end: int
    #: (units,): marks the hats.
    is_hat: Bools
    #: As `NeuronGroup.pieces`. Each cell has its hats in rising order.
    pieces: Floats


def hat_pieces(rows: NeuronRows, blocks: Ragged, cells: Ragged, chart: Chart, is_shared: Bools) -> HatPieces | None:
    """The pieces of a network that was compiled on `chart`, whose `cells`, from region 0 on, list these blocks.

    The hats are taken to be the neurons that are read beyond the first shared sum. It is None if those are not affine,
    as on a mesh so small that not even the colour sums are shared.
    """
    units = len(is_shared)
    is_own = ~is_shared & (np.bincount(blocks.take(np.unique(cells.items)).items, minlength=units) > 0)
    reads_own = Ragged(rows.indptr, rows.indices).where(is_own[rows.indices]).sizes > 0
    end = int(np.argmax(is_shared & reads_own))
    is_early = np.arange(units) < end
    if not end or not np.isin(rows.kinds[:end][is_own[:end]], (IDENTITY, RELU)).all():
        return None
    is_hat = is_own & is_early & (np.bincount(rows.indices[rows.indptr[end] :], minlength=units) > 0)

    live = listed_neurons(blocks, cells, is_early)
    width = int(live.where(is_hat[live.items]).sizes.max())
    dim = chart.mesh.dim
    pieces = np.zeros((live.length, dim + width * (dim + 1)))
    meshes = [chart.mesh] if chart.margin is None else [chart.mesh, chart.margin.mesh]
    corners = np.concatenate([np.zeros((1, dim + 1, dim)), *(mesh.points[mesh.cells] for mesh in meshes)])
    # No kink of a regular mesh passes through a point with these barycentric coordinates.
    middle = np.sqrt(np.arange(2, dim + 3) + np.pi)
    pieces[:, :dim] = corners[:, 0] + np.einsum("k,nkd->nd", middle / middle.sum(), corners - corners[:, :1])
    worst = _fill_pieces(rows, live, is_hat, corners, np.zeros((end, 2 * (dim + 1))), pieces, (0,) * dim)
    return HatPieces(end, is_hat, pieces) if width and worst <= _OFF_PLANE else None


@kernel
def _fill_pieces(
    rows: NeuronRows, live: Ragged, is_hat: Bools, corners: Floats, work: Floats, pieces: Floats, static_dim: StaticDim
) -> float:
    """Fill in each cell's hats at the point that its row of `pieces` has. Return how far any is off its plane.

    `work` comes as zeros. It holds each unit's value at that point, its d slopes, and its values toward the corners.
    """
    dim = len(static_dim)
    first_trial = dim + 1
    worst = 0.0
    for cell in range(len(pieces)):
        for axis in range(dim):
            work[axis, 0] = pieces[cell, axis]
            work[axis, 1 + axis] = 1.0
            for k in range(dim + 1):
                toward_corner = corners[cell, k, axis] - pieces[cell, axis]
                work[axis, first_trial + k] = pieces[cell, axis] + _TOWARD_CORNERS * toward_corner
        column = dim
        for item in range(live.starts[cell], live.starts[cell + 1]):
            unit = live.items[item]
            for lane in range(2 * first_trial):
                work[unit, lane] = 0.0 if 0 < lane < first_trial else rows.bias[unit]
            for entry in range(rows.indptr[unit], rows.indptr[unit + 1]):
                no_unroll()
                for lane in range(2 * first_trial):
                    work[unit, lane] += rows.data[entry] * work[rows.indices[entry], lane]
            if rows.codes[unit, 0] == RELU:
                is_on = work[unit, 0] > 0
                for lane in range(first_trial):
                    work[unit, lane] *= is_on
                    work[unit, first_trial + lane] = max(work[unit, first_trial + lane], 0.0)
            if is_hat[unit]:
                for k in range(dim + 1):
                    pieces[cell, column + k] = work[unit, k]
                    on_plane = work[unit, 0]
                    for axis in range(dim):
                        on_plane += work[unit, 1 + axis] * (work[axis, first_trial + k] - work[axis, 0])
                    worst = max(worst, abs(work[unit, first_trial + k] - on_plane))
                column += dim + 1
        for item in range(live.starts[cell], live.starts[cell + 1]):
            for lane in range(2 * first_trial):
                work[live.items[item], lane] = 0.0
    return worst
