"""An evaluation plan for runtimes that have no float64."""

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.network.plan.location import Locator
from fem2relu.network.plan.tables import EvaluationPlan, NeuronGroup
from fem2relu.support.arrays import Floats

_FLOAT32 = np.finfo(np.float32)
# A point's bucket and its place in a cell are off by at most this many roundings of the locator's `far`.
_ROUNDINGS = 2
# Buckets are numbered in floats, which hold all whole numbers up to this.
_MOST_BUCKETS = 2**24


def for_float32(plan: EvaluationPlan) -> EvaluationPlan:
    """The plan, ready to be rounded to float32: that leaves no gap between cells, and shifts no affine piece."""
    if (in_cells := plan.in_cells) is not None:
        in_cells = in_cells._replace(groups=_with_anchored_pieces(in_cells.groups, plan.inputs))
    return plan._replace(
        charts=tuple(chart._replace(locator=_widened(chart.locator)) for chart in plan.charts),
        groups=_with_anchored_pieces(plan.groups, plan.inputs),
        in_cells=in_cells,
        pieces=_anchored(plan.pieces, plan.inputs),
    )


def _with_anchored_pieces(groups: tuple[NeuronGroup, ...], dim: int) -> tuple[NeuronGroup, ...]:
    return tuple(group._replace(pieces=_anchored(group.pieces, dim)) for group in groups)


def _anchored(pieces: Floats | None, dim: int) -> Floats | None:
    """The same affine functions, each from the point of float32 that is nearest to its own."""
    if pieces is None:
        return None
    points = pieces[:, :dim].astype(np.float32)
    functions = pieces[:, dim:].reshape(len(pieces), -1, dim + 1).copy()
    functions[:, :, 0] += np.einsum("ckd,cd->ck", functions[:, :, 1:], points - pieces[:, :dim])
    return np.hstack([points, functions.reshape(len(pieces), -1)])


def _widened(locator: Locator) -> Locator:
    """A walk still ends only in a cell that holds its point. The lists, which take the nearest, allow more."""
    if (embedding := locator.embedding) is not None:
        largest = embedding.largest / np.finfo(float).max * float(_FLOAT32.max)
        locator = locator._replace(embedding=embedding._replace(largest=largest))
    if (cells := locator.cells) is None:
        return locator
    if cells.guesses.grid.size > _MOST_BUCKETS:
        raise LimitError(f'float32 cannot tell {locator.num_cells:,} cells apart. Give input_dtype="float64".')
    dim = locator.dim
    slopes = abs(cells.walk.maps[:, : (dim + 1) * dim]).reshape(-1, dim + 1, dim).sum(axis=2)
    allowances = cells.allowances + _ROUNDINGS * float(_FLOAT32.eps) * locator.far * slopes
    return locator._replace(cells=cells._replace(allowances=allowances))
