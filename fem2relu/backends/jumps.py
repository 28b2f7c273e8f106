"""Where an export may rightly differ from its network: within its own rounding of a jump, it may take either side."""

import numpy as np

from fem2relu.network.network import Network
from fem2relu.network.tent_chart import COVERED
from fem2relu.support.arrays import Bools, Floats

# An export places a jump to within this many roundings of the coordinates,
_ROUNDINGS = 16
# but a band of more than this share of a tent is an error.
_WIDEST_BAND = 1 / 256
# The values around a point come from this many directions, so that few cells at a node are passed over.
_DIRECTIONS = 64
# Over this many times the distance, a slope gives that many times the spread of values, and a jump hardly more.
_FURTHER = 4


def on_jumps(net: Network, x: Floats, found: Floats, expected: Floats, allowed: Floats, precision: float) -> Bools:
    """(n, k): marks the values `found` at x, (n, d), that miss `expected` only by lying between the sides of a jump.

    `allowed`, (k,), are the errors that pass anyway, and `precision` is that of the export's number type.
    """
    is_excused = np.zeros(expected.shape, bool)
    rows = np.flatnonzero((abs(found - expected) > allowed).any(axis=1))
    radii = _radii(net, x[rows], precision)
    rows, radii = rows[radii > 0], radii[radii > 0]
    near_low, near_high = _range_around(net, x[rows], radii)
    low, high = _range_around(net, x[rows], _FURTHER * radii)
    is_jump = near_high - near_low > (high - low) / 2
    is_excused[rows] = is_jump & (low - allowed <= found[rows]) & (found[rows] <= high + allowed)
    return is_excused


def _radii(net: Network, x: Floats, precision: float) -> Floats:
    """(n,): how far from each point a jump may lie, to be taken for one at the point. Zero away from all tents."""
    radii = np.zeros(len(x))
    for chart in net.index.charts if net.index else ():
        if chart.tents is None:
            continue
        low, high = chart.mesh.bounds
        in_mesh = chart.embedded(x)
        near = chart.tents.near(in_mesh, COVERED)
        sizes = np.ptp(chart.tents.boxes[near.items].reshape(-1, 2, len(low)), axis=1).max(axis=1)
        rounding = _ROUNDINGS * precision * np.maximum(abs(in_mesh), high - low).max(axis=1)
        stretch = 1.0 if chart.embedding is None else np.linalg.norm(chart.embedding[0], 2)
        np.maximum.at(radii, near.owners, np.minimum(rounding[near.owners], _WIDEST_BAND * sizes) / stretch)
    return radii


def _range_around(net: Network, x: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """(n, k) twice: the least and the greatest value at each point and at its radius, where the network has a field."""
    low = net(x).reshape(len(x), net.num_outputs)
    high = low.copy()
    for direction in np.random.default_rng(0).normal(size=(_DIRECTIONS if len(x) else 0, net.num_inputs)):
        around = x + radii[:, None] * direction / np.linalg.norm(direction)
        values = np.where(net.covers(around)[:, None], net(around).reshape(low.shape), low)
        low, high = np.minimum(low, values), np.maximum(high, values)
    return low, high
