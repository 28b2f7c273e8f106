"""Cutting any cell into straight simplices through all of its nodes, so that neighbours conform.

The Delaunay cells of the reference nodes are convex pieces, and they meet a face in that face's own Delaunay cells.
Each polygon is then cut from its lowest-numbered node, and each solid piece is the cone from its lowest-numbered node.
Both rules see only the numbers of the nodes, so the cells on both sides of a face cut it alike.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fem2relu.io.meshes.cells import SIMPLICES, corners, in_reference_order, reference_nodes
from fem2relu.io.meshes.contents import CellBlock, merged
from fem2relu.support.arrays import Floats, Ints


class Split(NamedTuple):
    #: Simplices, each with the id of the cell that it is a part of.
    blocks: list[CellBlock]
    #: Tables whose rows are the nodes around each new node. New nodes are numbered on from the last point.
    centres: list[Ints]


class _Piece(NamedTuple):
    nodes: Ints
    #: The nodes around each face of a solid, anticlockwise from outside.
    faces: list[Ints]


def with_centres(values: Floats, centres: Sequence[Ints]) -> Floats:
    """`values` and, for each new node, their mean around it."""
    return np.concatenate([values, *(values[rows].mean(axis=1) for rows in centres)]) if centres else values


def split(points: Floats, blocks: Sequence[CellBlock]) -> Split:
    simplices: list[CellBlock] = []
    centres: list[Ints] = []
    for block in blocks:
        shape, nodes = SIMPLICES[block.dim], in_reference_order(points, block.shape, block.nodes)
        for piece in _pieces(block.shape, nodes.shape[1]):
            own = nodes[:, piece.nodes]
            if len(piece.nodes) == block.dim + 1:
                simplices.append(CellBlock(shape, own, block.ids))
            elif block.dim == 2:
                # In the plane no neighbour cares which diagonal is taken.
                start = _best_start(points, own) if points.shape[1] == 2 else own.argmin(axis=1)
                simplices += [CellBlock(shape, triangles, block.ids) for triangles in _fan(own, start)]
            else:
                surface = [t for face in piece.faces for t in _fan(nodes[:, face], nodes[:, face].argmin(axis=1))]
                apex = own.min(axis=1)
                warped = np.flatnonzero(~_sees_all(points, apex, surface))
                apex[warped] = len(points) + sum(len(rows) for rows in centres) + np.arange(len(warped))
                centres.append(own[warped])
                for triangles in surface:
                    tetrahedra = np.column_stack([apex, triangles])
                    keep = _distinct(tetrahedra)
                    simplices.append(CellBlock(shape, tetrahedra[keep], block.ids[keep]))
    # A collapsed cell, such as a triangle stored as a quad, has parts that are nothing.
    whole = [(block, _distinct(block.nodes)) for block in merged(simplices)]
    return Split([CellBlock(b.shape, b.nodes[keep], b.ids[keep]) for b, keep in whole], [c for c in centres if len(c)])


def _distinct(cells: Ints) -> Ints:
    different = np.ones(len(cells), bool)
    for i, j in zip(*np.triu_indices(cells.shape[1], 1), strict=True):
        different &= cells[:, i] != cells[:, j]
    return different


def _fan(polygons: Ints, start: Ints) -> list[Ints]:
    size = polygons.shape[1]
    turned = np.take_along_axis(polygons, (start[:, None] + np.arange(size)) % size, axis=1)
    return [turned[:, [0, i, i + 1]] for i in range(1, size - 1)]


def _best_start(points: Floats, polygons: Ints) -> Ints:
    """The corner whose fan has the largest smallest triangle. Among equals the first, so that grids stay regular."""
    size = polygons.shape[1]
    x, y = points[:, 0][polygons.T], points[:, 1][polygons.T]
    smallest = []
    for start in range(2 if size == 4 else size):
        dx, dy = (np.roll(c, -start, axis=0)[1:] - c[start] for c in (x, y))
        areas = dx[:-1] * dy[1:] - dy[:-1] * dx[1:]
        smallest.append((areas * np.sign(areas.sum(axis=0))).min(axis=0))
    best = np.max(smallest, axis=0)
    return (smallest >= best - 0.1 * abs(best)).argmax(axis=0)


def _sees_all(points: Floats, apex: Ints, surface: Sequence[Ints]) -> Ints:
    """Is the cone from `apex` over the triangles of `surface` free of folded and nearly flat tetrahedra?"""
    volumes = np.full((len(surface), len(apex)), np.nan)
    for volume, triangles in zip(volumes, surface, strict=True):
        rows = np.flatnonzero(_distinct(np.column_stack([apex, triangles])))
        a, b, c = points[triangles[rows].T] - points[apex[rows]]
        volume[rows] = np.einsum("nd,nd->n", np.cross(a, b), c)
    total = np.nansum(volumes, axis=0)
    return ~(volumes * np.sign(total) < 1e-3 * abs(total)).any(axis=0)


@cache
def _pieces(shape: str, size: int) -> list[_Piece]:
    """The Delaunay cells of the reference nodes. A polygon's nodes are in cyclic order."""
    x = reference_nodes(shape, size) @ corners(shape, size)
    dim = x.shape[1]
    if size == dim + 1:
        return [_Piece(np.arange(size), [])]
    # They are the lower faces of the hull of the nodes on a paraboloid. One point above gives that hull a volume.
    lifted = np.vstack([np.column_stack([x, (x**2).sum(axis=1)]), [*x.mean(axis=0), 100]])
    cells = [nodes for nodes, normal in _faces(lifted) if size not in nodes and normal[-1] < -1e-9]
    if dim == 3:
        return [_Piece(n, [n[f[_cyclic(x[n[f]], normal)]] for f, normal in _faces(x[n])]) for n in cells]
    flat = np.pad(x, ((0, 0), (0, 3 - dim)))
    return [_Piece(nodes[_cyclic(flat[nodes], np.array([0, 0, 1]))], []) for nodes in cells]


def _faces(x: Floats) -> list[tuple[Ints, Floats]]:
    """The points on each face of the convex hull, and its outer normal."""
    from scipy.spatial import ConvexHull

    planes = ConvexHull(x).equations
    on, first = np.unique(abs(planes[:, :-1] @ x.T + planes[:, -1:]) < 1e-9, axis=0, return_index=True)
    return [(np.flatnonzero(row), normal) for row, normal in zip(on, planes[first, :-1], strict=True)]


def _cyclic(x: Floats, normal: Floats) -> Ints:
    rays = x - x.mean(axis=0)
    return np.argsort(np.arctan2(rays @ np.cross(normal, rays[0]), rays @ rays[0]).round(9) % (2 * np.pi))
