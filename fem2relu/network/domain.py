"""Where a network is meant to be used, and points there at which to try it out."""

import numpy as np

from fem2relu.geometry.boxes import Box
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sampling import random_points
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, right_inverse

#: A combination of networks is meant for the common part of its meshes, if that holds more than this share of their
#: points. Meshes that only touch have a few points in common too.
OVERLAP = 0.05
# The bounds of a combination come from this many points. More would find its sides more exactly, and take longer.
_POINTS_FOR_BOUNDS = 20_000
# With this concentration most points lie near a face or a node, where neurons have their kinks.
_NEAR_FACES = 0.3
# In float32 the band beside a jump may take up this share of a cell.
_OFF_SIDES = 1 / 64


def domain(net: Network) -> Box:
    """The network's own box, or else one around its meshes, or the unit cube."""
    charts = net.charts
    if net.info.box or not charts:
        return _own_box(net)
    if len(charts) == 1 and charts[0].embedding is None:
        return Box(*charts[0].mesh.bounds)
    if _share_out_inputs(charts):
        corners = sum(_inputs_at(chart, np.array(chart.mesh.bounds)) for chart in charts)
        return Box(np.min(corners, axis=0), np.max(corners, axis=0))
    points = sample_points(net, _POINTS_FOR_BOUNDS)
    in_all_meshes = net.contains(points)
    if in_all_meshes.mean() > OVERLAP:
        points = points[in_all_meshes]
    return Box(points.min(axis=0), points.max(axis=0))


def sample_points(net: Network, count: int, box: Box | None = None) -> Floats:
    """(count, d): seeded random points in `box`, or else in the network's own box, its meshes or the unit cube."""
    rng = np.random.default_rng(0)
    charts = net.charts
    if box is None and charts and not net.info.box:
        if _share_out_inputs(charts):
            return np.sum([_inputs_at(chart, _points_in_mesh(chart, count, rng)) for chart in charts], axis=0)
        # The meshes take turns, so that the first few points already visit them all.
        points = np.stack([_points_in_chart(chart, count, rng) for chart in charts], axis=1)
        return points.reshape(-1, net.num_inputs)[:count]
    low, high = box or _own_box(net)
    return rng.uniform(low, high, (count, net.num_inputs))


def is_of_parameters(net: Network, chart: AnyChart) -> bool:
    """Whether a chart of the network is a mesh of its parameters, and reads no coordinate."""
    coordinates = net.num_inputs - len(net.parameter_names)
    return bool(net.parameter_names) and chart.embedding is not None and not chart.embedding[0][:, :coordinates].any()


def _own_box(net: Network) -> Box:
    """The box that the network records, or the unit cube."""
    low, high = np.transpose(net.info.box or [(0.0, 1.0)] * net.num_inputs)
    return Box(low, high)


def _share_out_inputs(charts: tuple[AnyChart, ...]) -> bool:
    """Whether each input is, up to a factor and a shift, one coordinate of one mesh, as in a surrogate."""
    matrices = [chart.embedding[0] for chart in charts if chart.embedding is not None]
    if len(matrices) < len(charts):
        return False
    is_read = np.vstack(matrices) != 0
    return bool((is_read.sum(axis=0) == 1).all() and (is_read.sum(axis=1) == 1).all())


def _inputs_at(chart: AnyChart, points: Floats) -> Floats:
    """(n, d): the least inputs that lie at these points of the mesh of an embedded chart."""
    assert chart.embedding is not None
    matrix, offset = chart.embedding
    return (points - offset) @ right_inverse(matrix).T


def _points_in_chart(chart: AnyChart, count: int, rng: np.random.Generator) -> Floats:
    """(count, d): inputs that lie in the chart's mesh."""
    points = _points_in_mesh(chart, count, rng)
    if chart.embedding is None:
        return points
    # Start from random inputs in [0, 1], and change only what the mesh sees of them.
    matrix, _ = chart.embedding
    inputs = rng.random((count, matrix.shape[1]))
    return inputs + _inputs_at(chart, points - inputs @ matrix.T)


def _points_in_mesh(chart: AnyChart, count: int, rng: np.random.Generator) -> Floats:
    """(count, m): points of the chart's mesh. Every other one favours thin cells, where rounding is worst."""
    mesh = chart.mesh
    cells = rng.integers(len(mesh.cells), size=count)
    if isinstance(mesh, MappedCells):
        # These stay off the sides, where the field may jump.
        points = mesh.positions(mesh.from_box(cells, rng.uniform(_OFF_SIDES, 1 - _OFF_SIDES, (count, mesh.cell_dim))))
    else:
        # The logarithm of the rank is uniform, so the 10 thinnest cells get as many points as the next 90.
        ranks = (len(mesh.cells) ** rng.random(len(cells[::2]))).astype(int) - 1
        cells[::2] = np.argsort(-mesh.steepness)[ranks]
        points = random_points(mesh, cells, rng, concentration=_NEAR_FACES).x
    return points
