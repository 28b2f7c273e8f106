"""The linear interpolant of snapshots, computed with no code of the product."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator


def interpolation_weights(samples, at):
    """(points, n): the weight of each of the samples, (n, m), at each point. NaN outside their hull."""
    axes = [np.unique(column) for column in samples.T]
    if np.prod([len(axis) for axis in axes]) != len(samples):
        low, sides = samples.min(axis=0), np.ptp(samples, axis=0)
        return LinearNDInterpolator((samples - low) / sides, np.eye(len(samples)))((at - low) / sides)
    number_of = {tuple(sample): number for number, sample in enumerate(samples)}
    weights = np.zeros((len(at), len(samples)))
    for row, point in zip(weights, at, strict=True):
        box = [min(np.searchsorted(axis, v, "right"), len(axis) - 1) - 1 for axis, v in zip(axes, point, strict=True)]
        shares = np.array([(v - a[i]) / (a[i + 1] - a[i]) for a, i, v in zip(axes, box, point, strict=True)])
        order = np.argsort(-shares)
        for step, weight in enumerate(-np.diff([1, *shares[order], 0])):
            row[number_of[tuple(axis[box[j] + (j in order[:step])] for j, axis in enumerate(axes))]] += weight
    return weights


def parameters_among(samples, count, rng):
    """(count, m): some samples themselves, and random points of their hull."""
    corners = samples[rng.integers(len(samples), size=(count, samples.shape[1] + 1))]
    points = np.einsum("nc,ncm->nm", rng.dirichlet(np.ones(corners.shape[1]), count), corners)
    points[::4] = corners[::4, 0]
    return points.clip(samples.min(axis=0), samples.max(axis=0))


def errors_at(net, x, values, inputs, evaluate=None):
    """(k,): how far the network is from the interpolant of `values`, (n, points, ...), at x and random parameters."""
    samples = np.column_stack(list(inputs.values())).astype(float)
    at = parameters_among(samples, len(x), np.random.default_rng(2))
    values = np.reshape(values, (len(samples), len(x), -1))
    expected = np.einsum("pn,npk->pk", interpolation_weights(samples, at), values)
    known = np.isfinite(expected).all(axis=1)
    assert known.mean() > 0.7
    found = (evaluate or net)(np.hstack([x, at])[known])
    return abs(found.reshape(-1, values.shape[2]) - expected[known]).max(axis=0)
