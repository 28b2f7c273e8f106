"""The checks of a network against a continuous function on simplices, at points made from barycentric coordinates."""

from collections.abc import Iterator

import numpy as np

from fem2relu.fem.function import FEFunction
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.sampling import MeshPoints
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints
from fem2relu.verification import check_points
from fem2relu.verification.report import LargestError

#: With fewer nodes the plain pass is cheap enough for every node, edge and cell, and for each corner of each cell.
SMALL_MESH = 1000


def check_plain_pass(
    net: Network, u: FEFunction, count: int, thorough: bool, rng: np.random.Generator
) -> tuple[LargestError, LargestError]:
    """How far the plain pass is from `u`, and how far from `net(x)`, at `count` points and those of a small mesh."""
    from_u = LargestError()
    from_live = LargestError()
    for points in _plain_pass_points(u, count, thorough, rng):
        values = net.forward(points.x).reshape(len(points.x), -1)
        from_u = from_u.including(points.x, values - _exact_values(u, points))
        if net.index is not None:
            from_live = from_live.including(points.x, values - net(points.x).reshape(values.shape))
    return from_u, from_live


def check_cells_by_call(
    net: Network, u: FEFunction, chosen: Ints, in_h1: bool, rng: np.random.Generator
) -> tuple[LargestError, Floats]:
    """How far `net(x)` is from `u` in each chosen cell, and if `in_h1` their estimate of each H¹ error, else 0.

    Without an index each point costs a plain pass, so the check then runs only where the H¹ error needs it.
    """
    largest = LargestError()
    h1_squares = np.zeros(u.components)
    if net.index is None and not in_h1:
        return largest, h1_squares
    mesh = u.mesh.sorted
    points_per_cell = 1 if u.degree == 1 else check_points.points_per_cell(len(chosen))
    cells_at_once = 1 + check_points.VALUES_AT_ONCE // (u.components * points_per_cell)
    for start in range(0, len(chosen), cells_at_once):
        cells = chosen[start : start + cells_at_once]
        points = check_points.in_cells(mesh, cells.repeat(points_per_cell), rng)
        differences = net(points.x).reshape(len(points.x), -1) - _exact_values(u, points)
        largest = largest.including(points.x, differences)
        if in_h1:
            squares = differences**2 + (_gradient_differences(net, u, points) ** 2).sum(axis=2)
            h1_squares += mesh.volumes[points.cells] @ squares
    return largest, np.sqrt(h1_squares / points_per_cell)


def _plain_pass_points(u: FEFunction, count: int, thorough: bool, rng: np.random.Generator) -> Iterator[MeshPoints]:
    """The points that take the plain pass, in batches."""
    mesh = u.mesh.sorted
    is_small = len(mesh.points) < SMALL_MESH
    point_sets = [check_points.scattered(mesh, count, rng)]
    if is_small:
        point_sets.append(check_points.at_nodes(mesh))
        point_sets.append(check_points.on_edges(mesh, rng))
        point_sets.append(check_points.near_corners(mesh, rng))
    if is_small or thorough:
        point_sets.append(check_points.in_cells(mesh, np.arange(len(mesh.cells)), rng))

    points_at_once = 1 + check_points.VALUES_AT_ONCE // u.components
    for points in point_sets:
        for start in range(0, len(points.x), points_at_once):
            yield points.part(slice(start, start + points_at_once))


def _exact_values(u: FEFunction, points: MeshPoints) -> Floats:
    """(n, components): `u` at the points, from their cells and coordinates. No point is located."""
    return u.evaluate(u.mesh.sorted.cell_order[points.cells], points.barycentric).reshape(len(points.x), -1)


def _gradient_differences(net: Network, u: FEFunction, points: MeshPoints) -> Floats:
    """(n, components, d): the gradient of the network less that of `u`."""
    mesh = u.mesh.sorted
    # Near a face the network takes its gradient a little further in, and so must the reference.
    moved = points.x if net.index is None else net.index.moved_inward(points.x)
    exact = u.evaluate_gradient(mesh.cell_order[points.cells], coordinates(mesh.maps, points.cells, moved))
    shape = (len(moved), u.components, mesh.dim)
    return net.gradient(points.x).reshape(shape) - exact.reshape(shape)
