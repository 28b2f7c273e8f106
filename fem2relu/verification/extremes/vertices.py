"""Where a network that is affine on each cell has its extremes over a box.

They lie at the vertices of each cell's part of the box. Such a vertex is where a face of the mesh with j + 1
nodes meets j sides of the box, for some j from 0 to d. Where the field jumps, each cell has its own value there.
"""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from fem2relu.calculus.output_ranges import compiled_chart
from fem2relu.errors import InputError
from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.verification.extremes.affine_pieces import AffinePieces, NotAffineError, simplices_of

# A crossing counts if it misses its face, or the box, by up to this share of the cell. That is far above rounding,
# since a vertex too many does no harm: it is moved into the box, and the network is evaluated there.
_SLACK = 1e-6
# Far from the origin a crossing is also off by a few roundings of its coordinates.
_COORDINATE_ROUNDING = 4 * EPS


def candidates(net: Network, box: Box | None) -> Floats:
    """(n, d): points among which a scalar network has its extremes on the part of its mesh that lies in the box."""
    chart = compiled_chart(net)
    if chart is None or net.info.degree not in (0, 1):
        raise NotAffineError("Exact extremes are known only for a network compiled from a function of degree 1, or 0.")
    mesh = simplices_of(chart)
    box = Box(*mesh.bounds) if box is None else box
    cells = meeting(mesh.cell_tree, box)
    rows, points = vertices_in_box(mesh.points, mesh.cells[cells], box)
    in_mesh = mesh.locate(points) >= 0
    if not in_mesh.any():
        pairs = np.transpose(box).tolist()
        raise InputError(f"The box {pairs} does not meet the mesh. Check its units and its order of axes.")
    rows, points = rows[in_mesh], points[in_mesh]
    if net.info.construction == "mlp":
        return _candidates_in_mlp(net, chart, mesh, cells, rows, points).clip(box.low, box.high)
    if net.basis is not None:
        # Only a network that is nothing but a sum of hats needs no check, and has no jump.
        return points
    from_inside = AffinePieces.of(net, mesh, cells).extremes_from_inside(rows, points)
    return np.vstack([points, from_inside.clip(box.low, box.high)])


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


def meeting(tree: BoxTree, box: Box) -> Ints:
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
