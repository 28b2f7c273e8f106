"""The exact range of a network of degree 1 over a box.

The network is affine on each cell's part of the box, so its extremes lie at the corners of those parts. Such a corner
is where a face of the mesh with j + 1 nodes meets j sides of the box.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.network import Network, check_network
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.checks import output_number

# A crossing may miss its face by this much in barycentric coordinates. One too many does no harm.
SLACK = 1e-6


@dataclass(frozen=True, eq=False)
class Extrema:
    """The least and the greatest value, and a point of the box at which the network takes each."""

    min: float
    max: float
    argmin: Floats
    argmax: Floats


def extrema(net: Network, box: ArrayLike | None = None, *, output: int | str = 0, clip: bool = False) -> Extrema:
    """The range of one output over `box`, a pair (low, high) for each axis, or over the whole mesh. Exact to rounding.

    A box that leaves the mesh is refused, since the network falls to zero there. With `clip`, only its part in the mesh
    counts.
    """
    check_network(net, "extrema")
    grid, column = _grid(net), output_number(output, net.names, net.num_outputs)
    bounds = np.array(grid.bounds) if box is None else np.array(Box.of(box, grid.dim))
    if box is not None and not clip and (point := _point_outside(grid, bounds)) is not None:
        raise InputError(
            f"The box leaves the mesh, for instance at {tuple(point.tolist())}, and the network falls to zero out "
            "there. Choose a box inside the mesh; extrema with clip=True gives the range over the part inside."
        )
    cells = grid.cell_tree.meeting(bounds.reshape(1, -1)).items
    points = np.concatenate([found for _, found in _corners(grid.points, grid.cells[cells], bounds)])
    points = points[grid.locate(points) >= 0]
    if not len(points):
        raise InputError(f"The box {bounds.T.tolist()} does not meet the mesh. Check its units and its order of axes.")
    values = net.output(column)(points)
    least, most = values.argmin(), values.argmax()
    return Extrema(float(values[least]), float(values[most]), points[least].copy(), points[most].copy())


def _grid(net: Network) -> SortedMesh:
    charts = net.index.charts if net.index else ()
    if net.info.degree != 1 or len(charts) != 1 or charts[0].embedding is not None:
        raise InputError("Exact extremes are known only for a network compiled from a function of degree 1.")
    return charts[0].mesh


def _corners(points: Floats, simplices: Ints, bounds: Floats) -> Iterator[tuple[Ints, Floats]]:
    """The corners of each simplex's part of the box, some of them repeated, with the row of their simplex."""
    (low, high), size = bounds, simplices.shape[1]
    inside = ((points >= low) & (points <= high)).all(axis=1)[simplices]
    yield np.nonzero(inside)[0], points[simplices[inside]]
    cut = np.flatnonzero(~inside.all(axis=1))
    corners = points[simplices[cut]]
    meets = (corners.min(axis=1)[:, None] <= bounds) & (bounds <= corners.max(axis=1)[:, None])
    for count in range(1, size):
        for axes, sides in product(combinations(range(len(low)), count), product((0, 1), repeat=count)):
            rows = np.flatnonzero(meets[:, sides, axes].all(axis=1))
            for face in combinations(range(size), count + 1):
                hit, found = _crossings(corners[rows][:, face], list(axes), bounds[sides, axes])
                blur = SLACK * np.ptp(corners[rows[hit]], axis=1) + 4 * EPS * abs(found)
                near = ((found >= low - blur) & (found <= high + blur)).all(axis=1)
                yield cut[rows[hit[near]]], found[near].clip(low, high)


def _crossings(faces: Floats, axes: list[int], levels: Floats) -> tuple[Ints, Floats]:
    """The faces (f, j + 1, d) that meet the j planes x[axes] = levels in one point, and those points."""
    edges = faces[:, 1:] - faces[:, :1]
    rows = np.flatnonzero(np.linalg.slogdet(edges[:, :, axes].mT).sign)
    weights = np.linalg.solve(edges[rows][:, :, axes].mT, (levels - faces[rows, 0][:, axes])[:, :, None])[:, :, 0]
    on_face = (weights.min(axis=1) >= -SLACK) & (weights.sum(axis=1) <= 1 + SLACK)
    rows = rows[on_face]
    found = faces[rows, 0] + np.einsum("fj,fjd->fd", weights[on_face], edges[rows])
    found[:, axes] = levels
    return rows, found


def _point_outside(grid: SortedMesh, bounds: Floats) -> Floats | None:
    """A point of the box that is in no cell, if there is one.

    The box can leave the mesh only through a boundary facet. So go from the middle of each facet's part of the box
    toward the corner that lies furthest beyond it, in ever shorter steps, as a gap may be thin.
    """
    ends = np.array(list(product(*bounds.T)))
    facets = grid.boundary_tree.meeting(bounds.reshape(1, -1)).items
    rows, found = map(np.concatenate, zip(*_corners(grid.points, grid.boundary.nodes[facets], bounds), strict=True))
    met, rows, counts = np.unique(facets[rows], return_inverse=True, return_counts=True)
    middles = np.column_stack([np.bincount(rows, along, len(met)) for along in (found - ends[0]).T])
    middles = middles / counts[:, None] + ends[0]
    inward = grid.gradients[grid.boundary.cells[met], grid.boundary.corners[met]]
    steps = ends[(inward @ (ends - ends[0]).T).argmin(axis=1)] - middles
    for share in 0.25 ** np.arange(27):
        points = ends if share == 1 else (middles + share * steps).clip(*bounds)
        if len(outside := points[grid.locate(points) < 0]):
            return outside[0]
    return None
