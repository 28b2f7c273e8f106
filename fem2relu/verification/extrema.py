"""The exact range over a box of a network that is affine on each cell.

Its extremes lie at the vertices of each cell's part of the box. Such a vertex is where a face of the mesh with j + 1
nodes meets j sides of the box, for some j from 0 to d. Where the field jumps, each cell has its own value there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.calculus.output_ranges import compiled_chart
from fem2relu.errors import InputError
from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network, check_network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.checks import flag, output_number
from fem2relu.verification.affine_pieces import AffinePieces, simplices_of

# A crossing counts if it misses its face, or the box, by up to this share of the cell. That is far above rounding,
# since a vertex too many does no harm: it is moved into the box, and the network is evaluated there.
_SLACK = 1e-6
# Far from the origin a crossing is also off by a few roundings of its coordinates.
_COORDINATE_ROUNDING = 4 * EPS
# The lengths of the steps that look for a gap beyond a facet, as shares of the way to a corner: 1/4 down to 2^−52 = ε.
_STEP_LENGTHS = 0.25 ** np.arange(1, 27)


@dataclass(frozen=True, eq=False)
class Extrema:
    """The least and the greatest value, and a point (d,) of the box at which the network takes each."""

    min: float
    max: float
    argmin: Floats
    argmax: Floats
    #: False if they come from a search, so that the network may pass them elsewhere.
    exact: bool = True


def extrema(net: Network, box: ArrayLike | None = None, *, output: int | str = 0, clip: bool = False) -> Extrema:
    """The range of one output over `box`, a pair (low, high) for each axis, or over the whole mesh. Exact to rounding.

    A box that leaves the mesh is refused, since the network falls to zero there. With `clip`, only its part in the mesh
    counts. The field must be affine on each cell. Both sides of a jump count, each from just outside the band.
    """
    check_network(net, "extrema")
    chart = _chart_of(net)
    mesh = simplices_of(chart)
    scalar = net.output(output_number(output, net.names, net.num_outputs))
    bounds = Box(*mesh.bounds) if box is None else Box.of(box, mesh.dim)
    if not flag(clip, "clip") and box is not None:
        refuse_leaving(chart, mesh, bounds)

    cells = _meeting(mesh.cell_tree, bounds)
    rows, points = vertices_in_box(mesh.points, mesh.cells[cells], bounds)
    in_mesh = mesh.locate(points) >= 0
    if not in_mesh.any():
        pairs = np.transpose(bounds).tolist()
        raise InputError(f"The box {pairs} does not meet the mesh. Check its units and its order of axes.")
    rows, points = rows[in_mesh], points[in_mesh]
    if net.info.construction == "mlp":
        points = _candidates_in_mlp(scalar, chart, mesh, cells, rows, points).clip(bounds.low, bounds.high)
    elif net.basis is None:
        # Only a network that is nothing but a sum of hats needs no check, and has no jump.
        from_inside = AffinePieces.of(scalar, mesh, cells).extremes_from_inside(rows, points)
        points = np.vstack([points, from_inside.clip(bounds.low, bounds.high)])
    values = scalar(points)
    least, greatest = values.argmin(), values.argmax()
    return Extrema(float(values[least]), float(values[greatest]), points[least].copy(), points[greatest].copy())


def _candidates_in_mlp(
    net: Network, chart: AnyChart, mesh: SortedMesh, cells: Ints, rows: Ints, vertices: Floats
) -> Floats:
    """(n, d): points among which an MLP has its extremes. Each costs all parameters, so there are as few as can be.

    Vertex i, of `vertices` (v, d), is one of the part in the box of the simplex cells[rows[i]].
    """
    if isinstance(chart, TentChart):
        on_simplices = all(len(element.nodes) == element.dim + 1 for element in chart.mesh.elements)
        is_affine = on_simplices or net.info.degree == 0
        return AffinePieces.of(net, mesh, cells, check=not is_affine).extremes_from_inside(rows, vertices)
    return np.unique(vertices, axis=0)


def is_affine_on_one_mesh(net: Network) -> bool:
    """Whether the network stands for a field of degree 1 or 0 on the one mesh of its index."""
    return net.info.degree in (0, 1) and compiled_chart(net) is not None


def _chart_of(net: Network) -> AnyChart:
    chart = compiled_chart(net)
    if chart is None or not is_affine_on_one_mesh(net):
        raise InputError("Exact extremes are known only for a network compiled from a function of degree 1, or 0.")
    return chart


def _meeting(tree: BoxTree, box: Box) -> Ints:
    """The numbers of the tree's boxes that meet `box`."""
    return tree.meeting(np.concatenate(box)[None]).items


def vertices_in_box(nodes: Floats, simplices: Ints, box: Box) -> tuple[Ints, Floats]:
    """The vertices of each simplex's part of the box, some of them repeated: (n,) rows of `simplices`, and (n, d)."""
    node_inside = ((nodes >= box.low) & (nodes <= box.high)).all(axis=1)
    corner_inside = np.take(node_inside, simplices)
    rows = [np.nonzero(corner_inside)[0]]
    vertices = [nodes[simplices[corner_inside]]]
    cut = np.flatnonzero(~corner_inside.all(axis=1))
    for crossed, crossings in _crossings_with_sides(nodes[simplices[cut]], box):
        rows.append(cut[crossed])
        vertices.append(crossings)
    return np.concatenate(rows), np.concatenate(vertices)


def _crossings_with_sides(corners: Floats, box: Box) -> Iterator[tuple[Ints, Floats]]:
    """Where faces of the simplices `corners` (simplices, k, d) cross sides of the box: their rows, and the points."""
    num_corners = corners.shape[1]
    # A side is given by an end, 0 for low and 1 for high, and an axis.
    side_positions = np.array(box)
    spans_side = (corners.min(axis=1)[:, None] <= side_positions) & (side_positions <= corners.max(axis=1)[:, None])
    for num_sides in range(1, num_corners):
        for axes, ends in product(combinations(range(box.dim), num_sides), product((0, 1), repeat=num_sides)):
            candidates = np.flatnonzero(spans_side[:, ends, axes].all(axis=1))
            for face in combinations(range(num_corners), num_sides + 1):
                hits, points = _crossings(corners[candidates][:, face], list(axes), side_positions[ends, axes])
                rows = candidates[hits]
                slack = _SLACK * np.ptp(corners[rows], axis=1) + _COORDINATE_ROUNDING * abs(points)
                in_box = ((points >= box.low - slack) & (points <= box.high + slack)).all(axis=1)
                yield rows[in_box], points[in_box].clip(box.low, box.high)


def _crossings(faces: Floats, axes: list[int], positions: Floats) -> tuple[Ints, Floats]:
    """The rows of `faces` (f, j + 1, d) that meet the j planes x[axes] = positions in one point, and those points."""
    origins = faces[:, 0]
    edges = faces[:, 1:] - faces[:, :1]
    # The point is origin + Σ_i weights[i] · edges[i]. Its coordinates along `axes` give j equations.
    matrices = edges[:, :, axes].mT
    rows = np.flatnonzero(np.linalg.slogdet(matrices).sign)
    right_sides = positions - origins[rows][:, axes]
    weights = np.linalg.solve(matrices[rows], right_sides[:, :, None])[:, :, 0]

    on_face = (weights.min(axis=1) >= -_SLACK) & (weights.sum(axis=1) <= 1 + _SLACK)
    rows = rows[on_face]
    points = origins[rows] + np.einsum("fj,fjd->fd", weights[on_face], edges[rows])
    points[:, axes] = positions
    return rows, points


def refuse_leaving(chart: AnyChart, mesh: SortedMesh, box: Box) -> None:
    """Refuse a box that has a point in no cell, and name one."""
    for points in _points_that_may_be_outside(mesh, box):
        outside = points[mesh.locate(points) < 0]
        if isinstance(chart, TentChart):
            # Cells that do not conform leave gaps of the size of their rounding.
            outside = outside[~chart.contains(outside)]
        if len(outside):
            raise InputError(
                f"The box leaves the mesh, for instance at {tuple(outside[0].tolist())}, and the network falls to zero "
                "out there. Choose a box inside the mesh; extrema with clip=True gives the range over the part inside."
            )


def _points_that_may_be_outside(mesh: SortedMesh, box: Box) -> Iterator[Floats]:
    """Batches (n, d) of points of the box. If it leaves the mesh, one of them is outside.

    They are the corners of the box, and points just beyond each boundary facet, since the box can leave the mesh only
    through one. Those lie on the way from the facet to the corner that is furthest beyond it. The steps get ever
    shorter, as a gap may be thin.
    """
    box_corners = np.array(list(product(*box.pairs)))
    yield box_corners
    facets, centres = _boundary_in_box(mesh, box)
    inward_normals = mesh.gradients[mesh.boundary.cells[facets], mesh.boundary.corners[facets]]
    furthest = (inward_normals @ (box_corners - box.low).T).argmin(axis=1)
    to_corner = box_corners[furthest] - centres
    for length in _STEP_LENGTHS:
        yield (centres + length * to_corner).clip(box.low, box.high)


def _boundary_in_box(mesh: SortedMesh, box: Box) -> tuple[Ints, Floats]:
    """(f,) the boundary facets that meet the box, and (f, d) the mean of the vertices of each one's part in it."""
    candidates = _meeting(mesh.boundary_tree, box)
    rows, vertices = vertices_in_box(mesh.points, mesh.boundary.nodes[candidates], box)
    facets, facet_of_vertex, counts = np.unique(candidates[rows], return_inverse=True, return_counts=True)
    # Offsets from a corner of the box keep their digits far from the origin.
    sums = np.column_stack([np.bincount(facet_of_vertex, offsets, len(facets)) for offsets in (vertices - box.low).T])
    return facets, sums / counts[:, None] + box.low
