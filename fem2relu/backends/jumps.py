"""Where an export may rightly differ from its network: within its own rounding of a jump, it may take either side."""

import numpy as np

from fem2relu.network.network import Network
from fem2relu.network.tent_chart import COVERED
from fem2relu.support.arrays import Bools, Floats

# An export places a jump to within this many roundings of the coordinates,
_ROUNDINGS = 64
# but a band of more than this share of a tent is an error.
_WIDEST_BAND = 1 / 128
# The values around a point come from this many directions, so that few cells at a node are passed over.
_DIRECTIONS = 64
# Values jump if they spread this many times as much as their gradient explains.
_STEEPER = 2
# With their directions, so many points fill about one call of the network.
_POINTS_AT_ONCE = 64


def on_jumps(net: Network, x: Floats, found: Floats, expected: Floats, allowed: Floats, precision: float) -> Bools:
    """(n, k): marks the values `found` at x, (n, d), that miss `expected` only by lying between the sides of a jump.

    `allowed`, (k,), are the errors that pass anyway, and `precision` is that of the export's number type.
    """
    is_excused = np.zeros(expected.shape, bool)
    excess = (abs(found - expected) / allowed).max(axis=1)
    worst_first = np.argsort(-excess)[: np.count_nonzero(excess > 1)]
    for start in range(0, len(worst_first), _POINTS_AT_ONCE):
        rows = worst_first[start : start + _POINTS_AT_ONCE]
        radii = _radii(net, x[rows], precision)
        low, high = _range_around(net, x[rows], radii)
        gradients = net.gradient(x[rows]).reshape(*low.shape, -1)
        is_jump = high - low > _STEEPER * 2 * radii[:, None] * np.linalg.norm(gradients, axis=2)
        is_excused[rows] = is_jump & (low - allowed <= found[rows]) & (found[rows] <= high + allowed)
        # One true error fails the export, and those of the other points are smaller.
        if not is_excused[rows].any(axis=1).all():
            break
    return is_excused


def _radii(net: Network, x: Floats, precision: float) -> Floats:
    """(n,): how far from each point a jump may lie, to be taken for one at the point. Zero away from all tents."""
    radii = np.zeros(len(x))
    for chart in net.charts:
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
    """(n, k) twice: the least and the greatest value at its radius from each point, where the network has a field."""
    directions = np.random.default_rng(0).normal(size=(_DIRECTIONS, 1, net.num_inputs))
    around = x + radii[:, None] * directions / np.linalg.norm(directions, axis=2, keepdims=True)
    around = around.reshape(-1, net.num_inputs)
    values = net(around).reshape(_DIRECTIONS, len(x), -1)
    values = np.where(net.covers(around).reshape(_DIRECTIONS, -1, 1), values, net(x).reshape(len(x), -1))
    return values.min(axis=0), values.max(axis=0)
