"""The shapes of cells: their corners, their sides, and the places and order of their other nodes.

Every format lists the corners of a cell first, in the same cyclic order. Formats disagree about the other nodes, and
writers get them wrong, so a file's order is found from the coordinates and then changed to the one defined here.
For simplices that is VTK's order, in which they are also written.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import comb

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.support.arrays import Floats, Ints

#: Past this degree the Bernstein basis loses more to rounding than the degree gains.
MAX_DEGREE = 24
#: The shape of the simplex of each dimension.
SIMPLICES = ("vertex", "line", "triangle", "tetra")

_TRIANGLE = [(0, 0), (1, 0), (0.5, 0.75**0.5)]
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
# All edges have length 1, so a face looks the same from the cells on both sides of it.
_CORNERS: dict[str, Sequence[tuple[float, ...]]] = {
    "vertex": [()],
    "line": [(0,), (1,)],
    "triangle": _TRIANGLE,
    "quad": _SQUARE,
    "tetra": [*((x, y, 0) for x, y in _TRIANGLE), (0.5, 12**-0.5, (2 / 3) ** 0.5)],
    "pyramid": [*((x, y, 0) for x, y in _SQUARE), (0.5, 0.5, 0.5**0.5)],
    "wedge": [(x, y, z) for z in (0, 1) for x, y in _TRIANGLE],
    "hexahedron": [(x, y, z) for z in (0, 1) for x, y in _SQUARE],
}

#: The corners of each side, in the order in which Exodus numbers the sides.
SIDES: dict[str, Sequence[Sequence[int]]] = {
    "line": [(0,), (1,)],
    "triangle": [(0, 1), (1, 2), (2, 0)],
    "quad": [(0, 1), (1, 2), (2, 3), (3, 0)],
    "tetra": [(0, 1, 3), (1, 2, 3), (0, 3, 2), (0, 2, 1)],
    "pyramid": [(0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4), (0, 3, 2, 1)],
    "wedge": [(0, 1, 4, 3), (1, 2, 5, 4), (0, 3, 5, 2), (0, 2, 1), (3, 4, 5)],
    "hexahedron": [(0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (0, 4, 7, 3), (0, 3, 2, 1), (4, 5, 6, 7)],
}
#: The shape of a side, by its number of corners.
SIDE_SHAPES = {1: "vertex", 2: "line", 3: "triangle", 4: "quad"}

#: By number of corners: the edges and then the triangles on the boundary of a simplex, in VTK's order.
_SIMPLEX_FACES: dict[int, list[tuple[int, ...]]] = {
    2: [],
    3: [(0, 1), (1, 2), (2, 0)],
    4: [(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3), (0, 1, 3), (2, 3, 1), (0, 3, 2), (0, 2, 1)],
}

_LAGRANGE_SIZES: dict[str, Callable[[int], int]] = {
    "vertex": lambda _: 1,
    "line": lambda degree: degree + 1,
    "triangle": lambda degree: comb(degree + 2, 2),
    "quad": lambda degree: (degree + 1) ** 2,
    "tetra": lambda degree: comb(degree + 3, 3),
    "pyramid": lambda degree: comb(2 * degree + 4, 3) // 4,
    "wedge": lambda degree: (degree + 1) * comb(degree + 2, 2),
    "hexahedron": lambda degree: (degree + 1) ** 3,
}

# All cells of a block share one order of nodes. This many of them outvote a few that are badly distorted.
_SAMPLED_CELLS = 256
# A direction in which a cell is thinner than this share of its size counts less: it may be only the warp of a face.
_THINNEST_DIRECTION = 1e-3


def dimension(shape: str) -> int:
    """The dimension of cells of this shape."""
    return {"polygon": 2, "polyhedron": 3}.get(shape) or len(_CORNERS[shape][0])


def reference_corners(shape: str, size: int) -> Floats:
    """(corners, dim): the corners of the reference cell. Only a polygon's depend on its number of nodes, `size`."""
    if shape != "polygon":
        return np.array(_CORNERS[shape], float)
    angles = 2 * np.pi * np.arange(size) / size
    return np.column_stack([np.cos(angles), np.sin(angles)])


def lagrange_size(shape: str, degree: int) -> int:
    """The number of nodes of the Lagrange cell of this degree."""
    return _LAGRANGE_SIZES[shape](degree)


def simplex_degree(shape: str, size: int) -> int | None:
    """The degree of the Lagrange simplex with `size` nodes, or None if this is no such cell."""
    if shape not in SIMPLICES:
        return None
    dim = dimension(shape)
    return next((degree for degree in range(1, MAX_DEGREE + 1) if comb(dim + degree, dim) == size), None)


def simplex_nodes(corner_count: int, degree: int) -> Ints:
    """(nodes, corners): the barycentric coordinates of the nodes of a Lagrange simplex, times its degree.

    The order is VTK's: the corners, the nodes inside each edge, those inside each triangle, and the interior ones.
    A quadratic triangle gives 200, 020, 002, 110, 011, 101.
    """
    if degree < 0:
        return np.empty((0, corner_count), np.int64)
    if degree == 0:
        return np.zeros((1, corner_count), np.int64)
    corners = np.eye(corner_count, dtype=np.int64)
    faces = [*_SIMPLEX_FACES[corner_count], tuple(range(corner_count))]
    inside_faces = [_interior_nodes(len(face), degree) @ corners[list(face)] for face in faces]
    return np.vstack([degree * corners, *inside_faces])


def _interior_nodes(corner_count: int, degree: int) -> Ints:
    """The rows of `simplex_nodes` that have no zero. They run along an edge, and else form a smaller simplex."""
    if corner_count == 2:
        return np.column_stack([np.arange(degree - 1, 0, -1), np.arange(1, degree)])
    return simplex_nodes(corner_count, degree - corner_count) + 1


@cache
def reference_nodes(shape: str, size: int) -> Floats:
    """(size, corners): each node of a cell with `size` nodes as a weighted mean of the corners, which come first."""
    if shape in ("vertex", "polygon"):
        return np.eye(size)
    corners = np.eye(len(_CORNERS[shape]))
    for degree in range(1, MAX_DEGREE + 1):
        for others in _node_layouts(shape, degree):
            if len(corners) + len(others) == size:
                return np.vstack([corners, others])
    raise MeshError(f"{shape} cells of {size} nodes are not supported. Export linear or quadratic cells.")


def _node_layouts(shape: str, degree: int) -> Iterator[Floats]:
    """For each kind of cell of this degree, (nodes, corners): the weights of the nodes that are not corners.

    The full Lagrange cell comes first. Up to degree 2 there are also serendipity cells, which have nodes on the edges
    alone, and those cells enriched with nodes at the centres of the cell or its faces.
    """
    lattice = _lattice(shape, degree)
    others = lattice[lattice.max(axis=1) < 1]
    yield others
    if degree > 2 or dimension(shape) == 1:
        return
    corners = np.eye(len(_CORNERS[shape]))
    on_edges = others[np.count_nonzero(others, axis=1) == 2]
    centre = corners.mean(axis=0)
    yield on_edges
    yield np.vstack([on_edges, centre])
    # A wedge of 12 nodes is quadratic in its triangles, and not a linear one with centres.
    if dimension(shape) == 3 and (shape, degree) != ("wedge", 1):
        face_centres = [corners[list(side)].mean(axis=0) for side in SIDES[shape]]
        yield np.vstack([on_edges, *face_centres])
        yield np.vstack([on_edges, *face_centres, centre])


def _lattice(shape: str, degree: int) -> Floats:
    """(nodes, corners): the weights of the evenly spaced nodes of the Lagrange cell of this degree."""
    if shape in SIMPLICES:
        return simplex_nodes(len(_CORNERS[shape]), degree) / degree
    if shape == "pyramid":
        return _pyramid_lattice(degree)
    # The other shapes are a base swept along a line, and their nodes are in lexicographic order.
    line = _lexicographic(2, degree)
    if shape == "quad":
        cyclic_order = [0, 1, 3, 2]
        return np.kron(line, line)[:, cyclic_order].astype(float)
    base = _lexicographic(3, degree) if shape == "wedge" else _lattice("quad", degree)
    return np.kron(line, base).astype(float)


def _lexicographic(corner_count: int, degree: int) -> Floats:
    """(nodes, corners): the weights of the nodes of a Lagrange simplex, in rising lexicographic order."""
    return np.unique(simplex_nodes(corner_count, degree), axis=0) / degree


def _pyramid_lattice(degree: int) -> Floats:
    """(nodes, 5): the apex, and below it ever larger squares of nodes down to the base."""
    squares = [_lattice("quad", layer) * layer / degree for layer in range(1, degree + 1)]
    base_weights = np.vstack([np.zeros(4), *squares])
    # Rounded, so that the nodes of the base give the apex a weight of exactly 0.
    apex_weights = np.round(1 - base_weights.sum(axis=1), 12)
    return np.column_stack([base_weights, apex_weights])


def in_reference_order(points: Floats, shape: str, nodes: Ints) -> Ints:
    """`nodes` (cells, size) with its columns in the order of `reference_nodes`, found from a sample of the cells."""
    weights = reference_nodes(shape, nodes.shape[1])
    size, corner_count = weights.shape
    if size <= corner_count + 1:
        return nodes
    from scipy.optimize import linear_sum_assignment

    sample = points[nodes[:: len(nodes) // _SAMPLED_CELLS + 1]]
    # Measure along each cell's principal axes, so that thin and small cells count as much as others. All nodes set
    # the scale. Against its corners alone, the bulge of a thin curved cell would outweigh its length.
    sample, extents, _ = np.linalg.svd(sample - sample.mean(axis=1, keepdims=True), full_matrices=False)
    least_extents = _THINNEST_DIRECTION * extents[:, :1]
    sample *= np.divide(extents, least_extents, out=np.ones(extents.shape), where=extents < least_extents)[:, None]
    corners = sample[:, :corner_count] - sample[:, :corner_count].mean(axis=1, keepdims=True)
    expected = weights[corner_count:] @ corners
    # The matching with the largest sum of inner products has the least sum of squared distances. Each direction is
    # weighted by the spread of the corners along it, so that one which is mostly bulge only breaks ties.
    inner_products = np.einsum("cid,cjd->ij", expected @ (corners.mT @ corners), sample[:, corner_count:])
    _, columns = linear_sum_assignment(inner_products, maximize=True)
    return nodes[:, np.r_[:corner_count, corner_count + columns]]


def side_cells(points: Floats, shape: str, nodes: Ints, corners: Sequence[int]) -> tuple[str, Ints]:
    """One side of each cell, as cells of their own: their shape, and their nodes (cells, nodes of a side).

    `corners` is a row of `SIDES`.
    """
    weights = reference_nodes(shape, nodes.shape[1])
    on_side = np.flatnonzero(np.isclose(weights[:, list(corners)].sum(axis=1), 1))
    columns = [*corners, *on_side[len(corners) :]]
    return SIDE_SHAPES[len(corners)], in_reference_order(points, shape, nodes)[:, columns]
