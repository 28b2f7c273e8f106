"""The extremes of any result of an operation: exact where it is affine on cells, and otherwise found by a search."""

from collections.abc import Iterator
from itertools import chain, permutations, product

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.calculus.conditions import Condition, conditions_of
from fem2relu.calculus.input_set import InputSet
from fem2relu.calculus.output_ranges import input_box
from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.chart import Chart
from fem2relu.network.network import Network, check_network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import flag, output_number
from fem2relu.support.text import place
from fem2relu.verification.extrema import Extrema, is_affine_on_one_mesh, refuse_leaving, vertices_in_box
from fem2relu.verification.extrema import extrema as exact_extrema
from fem2relu.verification.overlay import edge_crossings

_POINTS_AT_ONCE = 1 << 16
# Random points: this many for each cell, within limits. A network that runs all its weights gets the least.
_POINTS_PER_CELL = 4
_LEAST_POINTS = 1 << 13
_MOST_POINTS = 1 << 20
# So many of the best points climb, each with this many tries a round. A round that gains nothing halves the steps.
_CLIMBERS = 16
_TRIES = 16
_ROUNDS = 96


def extrema(net: Network, box: ArrayLike | None = None, *, output: int | str = 0, clip: bool = False) -> Extrema:
    """The range of one output over `box`, a pair (low, high) for each axis, or over the whole mesh.

    A box that leaves the mesh is refused, since the network falls to zero there. With `clip`, only its part in the mesh
    counts. The result is exact to rounding for a field that is affine on each cell, and for a sum of such fields. Other
    results of operations, such as products, are searched, and `.exact` is then false.
    """
    check_network(net, "extrema")
    if not net.info.derived or is_affine_on_one_mesh(net):
        return exact_extrema(net, box, output=output, clip=clip)
    scalar = net.output(output_number(output, net.names, net.num_outputs))
    bounds = None if box is None else Box.of(box, net.num_inputs)
    if bounds is None and not np.isfinite(input_box(net).sides).all():
        raise InputError("This network has inputs that no mesh or box confines. Give a box.")
    if not flag(clip, "clip") and bounds is not None:
        _refuse_leaving(scalar, bounds)
    in_box = [] if bounds is None else [Condition("box", np.arange(bounds.dim), None, bounds, 0.0)]
    inputs = InputSet(net, [*conditions_of(net), *in_box])

    is_exact = _has_all_vertices(net, bounds)
    batches = _vertices(net, bounds) if is_exact else chain(_vertices(net, bounds), _samples(net, inputs))
    lowest, highest = _best_points(scalar, (x[inputs.contains(x) & net.contains(x)] for x in batches))
    if not is_exact:
        lowest, highest = _climbed(-scalar, inputs, bounds, lowest), _climbed(scalar, inputs, bounds, highest)
    argmin, argmax = lowest[scalar(lowest).argmin()], highest[scalar(highest).argmax()]
    return Extrema(float(scalar(argmin[None])[0]), float(scalar(argmax[None])[0]), argmin, argmax, is_exact)


def _simplex_charts(net: Network) -> list[Chart]:
    charts = net.index.charts if net.index else ()
    return [chart for chart in charts if isinstance(chart, Chart) and chart.embedding is None]


def _refuse_leaving(net: Network, box: Box) -> None:
    """Refuse a box with a point outside the network's set. On other than simplices, only some points are tried."""
    for chart in _simplex_charts(net):
        refuse_leaving(chart, chart.mesh, box)
    x = np.random.default_rng(0).uniform(box.low, box.high, (_LEAST_POINTS, box.dim))
    if 2**box.dim <= _LEAST_POINTS:
        x = np.vstack([list(product(*box.pairs)), x])
    inside = net.contains(x)
    for condition in conditions_of(net):
        inside &= condition.allows(x, 0.0)
    if not inside.all():
        raise InputError(
            f"The box leaves the set on which the network is right, for instance at {place(x[inside.argmin()])}. "
            "Choose a box inside it; extrema with clip=True gives the range over the part inside."
        )


def _has_all_vertices(net: Network, box: Box | None) -> bool:
    """Whether the network is affine on pieces whose vertices `_vertices` lists.

    In 3D, three planes of different meshes or of the box would meet in further ones.
    """
    charts = _simplex_charts(net)
    if net.index is None or net.info.degree != 1 or len(charts) < len(net.index.charts):
        return False
    return net.num_inputs <= 2 or (net.num_inputs == 3 and len(charts) == 2 and box is None)


def _vertices(net: Network, box: Box | None) -> Iterator[Floats]:
    """Batches (n, d) of the vertices of each mesh's part in the box, and at degree 1 of the overlay of each two."""
    meshes = [chart.mesh for chart in _simplex_charts(net)]
    for mesh in meshes:
        yield mesh.points if box is None else np.unique(vertices_in_box(mesh.points, mesh.cells, box)[1], axis=0)
    for mesh, other in permutations(meshes if net.info.degree == 1 else (), 2):
        yield from edge_crossings(mesh, other)


def _samples(net: Network, inputs: InputSet) -> Iterator[Floats]:
    """Batches (n, d) of the nodes of all meshes, and of random points."""
    charts = net.index.charts if net.index and not net.info.dense else ()
    cells = max((len(chart.mesh.cells) for chart in charts), default=0)
    count = int(np.clip(_POINTS_PER_CELL * cells, _LEAST_POINTS, _MOST_POINTS))
    yield from inputs.nodes(_POINTS_AT_ONCE)
    for start in range(0, count, _POINTS_AT_ONCE):
        yield from inputs.random(min(count - start, _POINTS_AT_ONCE))


def _best_points(net: Network, batches: Iterator[Floats]) -> tuple[Floats, Floats]:
    """(n, d) twice: a few points with the least values, and with the greatest. Equal values count once."""
    best = np.empty((0, net.num_inputs))
    for x in batches:
        best = np.vstack([best, x])
        _, rising = np.unique(net(best), return_index=True)
        best = best[np.append(rising[:_CLIMBERS], rising[-_CLIMBERS:])]
    if not len(best):
        raise InputError("The box and the meshes of the network have no point in common. Check their units and axes.")
    lowest, highest = np.split(best, 2)
    return lowest, highest


def _climbed(net: Network, inputs: InputSet, box: Box | None, points: Floats) -> Floats:
    """(n, d): the points, each moved uphill within the set by random steps."""
    rng = np.random.default_rng(0)
    spread = np.vstack([points, *inputs.random(_TRIES * _CLIMBERS)])
    points = points.copy()
    heights = net(points)
    lengths = np.full(len(points), 1 / 16)
    climbers = np.arange(len(points))
    for _ in range(_ROUNDS):
        steps = rng.normal(size=(len(points), _TRIES, net.num_inputs)) * np.ptp(spread, axis=0)
        tries = (points[:, None] + lengths[:, None, None] * steps).reshape(-1, net.num_inputs)
        # Steps that overshoot a side of the box end on it.
        tries = tries if box is None else tries.clip(*box)
        values = np.where(inputs.contains(tries), net(tries), -np.inf).reshape(-1, _TRIES)
        best = values.argmax(axis=1)
        is_higher = values[climbers, best] > heights
        points[is_higher] = tries[_TRIES * climbers + best][is_higher]
        heights[is_higher] = values[climbers, best][is_higher]
        lengths[~is_higher] /= 2
    return points
