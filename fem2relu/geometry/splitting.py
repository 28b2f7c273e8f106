"""Cutting any cell into straight simplices through all of its nodes, so that neighbours conform.

The Delaunay cells of the reference nodes are convex subcells, and they meet a face in that face's own Delaunay cells.
Each polygon is then cut from its lowest-numbered node, and each solid subcell is the cone from its lowest-numbered
node. Both rules see only the numbers of the nodes, so the cells on both sides of a face cut it alike.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.reference_cells import SIMPLICES, in_reference_order, reference_corners, reference_nodes
from fem2relu.support.arrays import Bools, Floats, Ints

# Two ways to cut a polygon count as equally good if their smallest triangles differ by less than this share.
_TIE = 0.1
# A cone with a tetrahedron of less than this share of its volume is nearly folded, and is cut from its centre instead.
_LEAST_VOLUME_SHARE = 1e-3
# Reference cells have unit edges, so their nodes lie far below this height on the paraboloid.
_ABOVE_PARABOLOID = 100
# On a reference cell, lengths and angles are either equal up to rounding or differ in an earlier decimal than this.
_DECIMALS = 9


class SplitCells(NamedTuple):
    """Simplices, and the new nodes that they need."""

    #: Each simplex has the id of the cell that it was cut from.
    cell_blocks: list[CellBlock]
    #: Tables (new nodes, nodes around each). A new node is the mean of its row, and is numbered on from the last point.
    centres: list[Ints]


class _Subcell(NamedTuple):
    """A convex part of a reference cell, by the cell's local node numbers."""

    #: In cyclic order, if the subcell is a polygon.
    nodes: Ints
    #: If it is a solid, the nodes around each face, anticlockwise from outside.
    faces: list[Ints]


def with_centres(values: Floats, centres: Sequence[Ints]) -> Floats:
    """`values`, with a row for each point, and after them their mean around each new node of `SplitCells.centres`."""
    if not centres:
        return values
    return np.concatenate([values, *(values[around].mean(axis=1) for around in centres)])


def split_cells(points: Floats, cell_blocks: Sequence[CellBlock]) -> SplitCells:
    """The cells as straight simplices, in one block for each dimension."""
    simplices: list[CellBlock] = []
    centres: list[Ints] = []
    next_node = len(points)
    for cell_block in cell_blocks:
        nodes = in_reference_order(points, cell_block.shape, cell_block.nodes)
        for subcell in _subcells(cell_block.shape, cell_block.size):
            subcell_nodes = nodes[:, subcell.nodes]
            if len(subcell.nodes) == cell_block.dim + 1:
                simplices.append(CellBlock(SIMPLICES[cell_block.dim], subcell_nodes, cell_block.ids))
            elif cell_block.dim == 2:
                simplices += [
                    CellBlock("triangle", table, cell_block.ids) for table in _triangles(points, subcell_nodes)
                ]
            else:
                surface = [triangles for face in subcell.faces for triangles in _fan_from_lowest(nodes[:, face])]
                apexes = subcell_nodes.min(axis=1)
                warped = np.flatnonzero(_cone_is_folded(points, apexes, surface))
                if len(warped):
                    centres.append(subcell_nodes[warped])
                    apexes[warped] = next_node + np.arange(len(warped))
                    next_node += len(warped)
                simplices += _cone(apexes, surface, cell_block.ids)
    # A collapsed cell, such as a triangle stored as a quad, gives some simplices with a repeated node.
    proper = [cell_block.select(_nodes_differ(cell_block.nodes)) for cell_block in merged_blocks(simplices)]
    return SplitCells(proper, centres)


def _nodes_differ(cells: Ints) -> Bools:
    """(cells,): marks the rows in which no node occurs twice."""
    differ = np.ones(len(cells), bool)
    for one, other in combinations(cells.T, 2):
        differ &= one != other
    return differ


def _triangles(points: Floats, polygons: Ints) -> list[Ints]:
    """Tables (polygons, 3) that together cut each of `polygons` (polygons, size) into triangles."""
    # In the plane no neighbour cares which diagonal is taken. In space the polygon may be a face of a solid.
    if points.shape[1] == 2:
        return _fan(polygons, _best_fan_corner(points, polygons))
    return _fan_from_lowest(polygons)


def _fan_from_lowest(polygons: Ints) -> list[Ints]:
    return _fan(polygons, polygons.argmin(axis=1))


def _fan(polygons: Ints, corners: Ints) -> list[Ints]:
    """size − 2 tables (polygons, 3): the triangles that fan out from one given corner of each polygon."""
    size = polygons.shape[1]
    from_corner = np.take_along_axis(polygons, (corners[:, None] + np.arange(size)) % size, axis=1)
    return [from_corner[:, [0, i, i + 1]] for i in range(1, size - 1)]


def _best_fan_corner(points: Floats, polygons: Ints) -> Ints:
    """(polygons,): the corner whose fan has the largest smallest triangle. A tie goes to the first corner.

    That cuts a quad that is not convex at its inner corner, and all quads of a grid along the same diagonal.
    """
    size = polygons.shape[1]
    x = points[:, 0][polygons.T]
    y = points[:, 1][polygons.T]
    # Opposite corners of a quad have the same fan.
    distinct_fans = 2 if size == 4 else size
    smallest_areas = []
    for corner in range(distinct_fans):
        dx = np.roll(x, -corner, axis=0)[1:] - x[corner]
        dy = np.roll(y, -corner, axis=0)[1:] - y[corner]
        areas = dx[:-1] * dy[1:] - dy[:-1] * dx[1:]
        orientation = np.sign(areas.sum(axis=0))
        smallest_areas.append((areas * orientation).min(axis=0))
    best = np.max(smallest_areas, axis=0)
    return (smallest_areas >= best - _TIE * abs(best)).argmax(axis=0)


def _cone(apexes: Ints, surface: Sequence[Ints], ids: Ints) -> list[CellBlock]:
    """The tetrahedra from each solid's apex to those of its triangles, tables (solids, 3), that do not touch it."""
    cone = [CellBlock("tetra", np.column_stack([apexes, triangles]), ids) for triangles in surface]
    return [tetrahedra.select(_nodes_differ(tetrahedra.nodes)) for tetrahedra in cone]


def _cone_is_folded(points: Floats, apexes: Ints, surface: Sequence[Ints]) -> Bools:
    """(solids,): marks those whose `_cone` has a tetrahedron that is inverted or nearly flat."""
    # NaN stands for a triangle that touches the apex, and so gives no tetrahedron.
    volumes = np.full((len(surface), len(apexes)), np.nan)
    for i, triangles in enumerate(surface):
        solids = np.flatnonzero(_nodes_differ(np.column_stack([apexes, triangles])))
        a, b, c = points[triangles[solids].T] - points[apexes[solids]]
        volumes[i, solids] = np.einsum("nd,nd->n", np.cross(a, b), c)
    total = np.nansum(volumes, axis=0)
    return (volumes * np.sign(total) < _LEAST_VOLUME_SHARE * abs(total)).any(axis=0)


@cache
def _subcells(shape: str, size: int) -> list[_Subcell]:
    """The Delaunay cells of the nodes of a reference cell. Nodes on a common sphere stay in one subcell."""
    points = reference_nodes(shape, size) @ reference_corners(shape, size)
    dim = points.shape[1]
    if size == dim + 1:
        return [_Subcell(np.arange(size), [])]
    # They are the lower faces of the hull of the nodes on a paraboloid. One point above gives that hull a volume.
    lifted = np.column_stack([points, (points**2).sum(axis=1)])
    top = [*points.mean(axis=0), _ABOVE_PARABOLOID]
    faces = _hull_faces(np.vstack([lifted, top]))
    delaunay_cells = [nodes for nodes, normal in faces if size not in nodes and normal[-1] < -(10.0**-_DECIMALS)]
    if dim == 3:
        return [_Subcell(nodes, _oriented_faces(points, nodes)) for nodes in delaunay_cells]
    in_space = np.pad(points, ((0, 0), (0, 3 - dim)))
    upward = np.array([0.0, 0.0, 1.0])
    return [_Subcell(_anticlockwise(in_space, nodes, upward), []) for nodes in delaunay_cells]


def _oriented_faces(points: Floats, nodes: Ints) -> list[Ints]:
    """The nodes around each face of the convex solid that has the corners `nodes`, anticlockwise from outside."""
    return [_anticlockwise(points, nodes[on_face], normal) for on_face, normal in _hull_faces(points[nodes])]


def _hull_faces(points: Floats) -> list[tuple[Ints, Floats]]:
    """For each face of the convex hull: the rows of `points` that lie on it, and its outer normal."""
    from scipy.spatial import ConvexHull

    planes = ConvexHull(points).equations
    normals = planes[:, :-1]
    on_plane = abs(normals @ points.T + planes[:, -1:]) < 10.0**-_DECIMALS
    # The hull comes cut into simplices. Those in one plane are one face.
    on_face, first_planes = np.unique(on_plane, axis=0, return_index=True)
    return [(np.flatnonzero(row), normal) for row, normal in zip(on_face, normals[first_planes], strict=True)]


def _anticlockwise(points: Floats, nodes: Ints, normal: Floats) -> Ints:
    """The corners `nodes` of a convex polygon in space, sorted by their angle about `normal` from the first."""
    rays = points[nodes] - points[nodes].mean(axis=0)
    angles = np.arctan2(rays @ np.cross(normal, rays[0]), rays @ rays[0])
    # Rounded, so that the first corner's own angle is 0 and not just short of a full turn.
    return nodes[np.argsort(angles.round(_DECIMALS) % (2 * np.pi))]
