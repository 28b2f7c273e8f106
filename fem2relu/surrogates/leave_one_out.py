"""How far each snapshot lies from what its neighbours predict. That tells whether the snapshots are dense enough."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from fem2relu.support.arrays import Floats, Ints
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.store import SnapshotTable

# The price of missing a sample by the distance of its furthest neighbour. Any prediction that hits it costs at most 1.
_PRICE_OF_MISSING = 1e5
# A sample that its neighbours miss by more than this is a corner of the hull.
_MISSED = 1e-9


class LeftOut(NamedTuple):
    """(n,) each, relative to the size of each component. NaN at a corner of the samples' hull."""

    #: How far each snapshot lies from the interpolant of the others.
    errors: Floats
    #: How far a smooth field would then be from the interpolant of all, in the widest gap beside that sample. With even
    #: spacing that is a quarter, since leaving a sample out doubles the gap.
    in_gaps: Floats


def left_out(table: SnapshotTable, samples: Samples) -> LeftOut:
    """The leave-one-out errors. On a grid, each plane through the sample is left out with it."""
    if samples.grid is None:
        predictions, unevenness = _delaunay_predictions(samples)
    else:
        predictions, unevenness = grid_predictions(samples, range(len(samples.names))), _grid_unevenness(samples)
    errors = prediction_errors(table, predictions)
    return LeftOut(errors, errors * unevenness / 4)


def prediction_errors(table: SnapshotTable, predictions: sparse.csr_array) -> Floats:
    """(n,): the relative distance of each snapshot from the sum that its row of `predictions` gives; NaN if empty."""
    scales = table.ranges.scales
    errors = np.full(len(table), np.nan)
    for number in np.flatnonzero(np.diff(predictions.indptr)).tolist():
        entries = slice(*predictions.indptr[number : number + 2])
        errors[number] = 0.0
        for component in np.flatnonzero(scales).tolist():
            others = np.array([table.vector(other, component) for other in predictions.indices[entries]])
            residual = table.vector(number, component) - predictions.data[entries] @ others
            errors[number] = max(errors[number], table.unknowns.bound(residual) / scales[component])
    return errors


def grid_predictions(samples: Samples, parameters: Sequence[int]) -> sparse.csr_array:
    """(n, n): the weights that give each sample on the grid without its own values of these `parameters`.

    An end of a range is kept. A sample that has only such values gets an empty row.
    """
    grid = samples.grid
    assert grid is not None
    predictions = sparse.lil_array((len(samples), len(samples)))
    for place in np.ndindex(grid.shape):
        shares = {}
        corner = list(place)
        for j in parameters:
            if 0 < place[j] < grid.shape[j] - 1:
                before, own, after = samples.axes[j][place[j] - 1 : place[j] + 2]
                shares[j] = (own - before) / (after - before)
                corner[j] -= 1
        if not shares:
            continue
        # The simplex that holds the sample is the path along the axes in the order of falling shares.
        left = 1.0
        for j in sorted(shares, key=shares.__getitem__, reverse=True):
            predictions[grid[place], grid[tuple(corner)]] = left - shares[j]
            left = shares[j]
            corner[j] += 2
        predictions[grid[place], grid[tuple(corner)]] = left
    return sparse.csr_array(predictions)


def _grid_unevenness(samples: Samples) -> Floats:
    """(n,): the largest ratio of the two intervals beside each sample, along any axis."""
    assert samples.grid is not None
    unevenness = np.ones(len(samples))
    for axis, places in zip(samples.axes, np.indices(samples.grid.shape), strict=True):
        ratios = np.diff(axis)[1:] / np.diff(axis)[:-1]
        at_values = np.pad(np.maximum(ratios, 1 / ratios), 1)
        unevenness[samples.grid] = np.maximum(unevenness[samples.grid], at_values[places])
    return unevenness


def _delaunay_predictions(samples: Samples) -> tuple[sparse.csr_array, Floats]:
    """(n, n): the weights that give each sample in the Delaunay mesh of the others.

    Also (n,): the square of its longest edge, over the mean square distance of the samples that give it.
    """
    cells = samples.mesh.cells
    corners = cells.shape[1]
    pairs = cells.repeat(corners, axis=1).ravel(), np.tile(cells, corners).ravel()
    adjacency = sparse.csr_array((np.ones(len(pairs[0])), pairs))
    predictions = sparse.lil_array(adjacency.shape)
    unevenness = np.ones(len(samples))
    for number in range(len(samples)):
        patch: Ints = adjacency.indices[slice(*adjacency.indptr[number : number + 2])]
        neighbours = patch[patch != number]
        edges = samples.in_unit_box[neighbours] - samples.in_unit_box[number]
        predictions[number, neighbours] = weights = _weights_at_origin(edges)
        if weights.any():
            squares = (edges**2).sum(axis=1)
            unevenness[number] = squares.max() / (weights @ squares)
    return sparse.csr_array(predictions), unevenness


def _weights_at_origin(points: Floats) -> Floats:
    """(p,): the Delaunay interpolant's weights of the points, (p, m), at the origin. All zero if that is outside.

    Of all convex combinations that give the origin, those have the least mean square distance.
    """
    count, dim = points.shape
    scaled = points / np.linalg.norm(points, axis=1).max()
    costs = np.append((scaled**2).sum(axis=1), np.full(2 * dim, _PRICE_OF_MISSING))
    equations = np.block([[scaled.T, np.eye(dim), -np.eye(dim)], [np.ones(count), np.zeros(2 * dim)]])
    solution = linprog(costs, A_eq=equations, b_eq=np.eye(dim + 1)[dim]).x
    return solution[:count] if solution is not None and solution[count:].sum() <= _MISSED else np.zeros(count)
