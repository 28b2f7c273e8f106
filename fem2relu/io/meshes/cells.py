"""The shapes of cells, and where their nodes belong.

Every format lists the corners of a cell first, in the same cyclic order. Formats disagree about the other nodes, and
writers get them wrong, so their order is read from the coordinates instead of from a table.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.bernstein import all_exponents
from fem2relu.support.arrays import Floats, Ints

MAX_ORDER = 10
SIMPLICES = ("vertex", "line", "triangle", "tetra")

_TRIANGLE = [(0, 0), (1, 0), (0.5, 0.75**0.5)]
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
# All edges have length 1, so a face looks the same from the cells on both sides of it.
_CORNERS: dict[str, list] = {
    "vertex": [()],
    "line": [(0,), (1,)],
    "triangle": _TRIANGLE,
    "quad": _SQUARE,
    "tetra": [*((*p, 0) for p in _TRIANGLE), (0.5, 12**-0.5, (2 / 3) ** 0.5)],
    "pyramid": [*((*p, 0) for p in _SQUARE), (0.5, 0.5, 0.5**0.5)],
    "wedge": [(*p, z) for z in (0, 1) for p in _TRIANGLE],
    "hexahedron": [(*p, z) for z in (0, 1) for p in _SQUARE],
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


def dimension(shape: str) -> int:
    return 2 if shape == "polygon" else len(_CORNERS[shape][0])


def corners(shape: str, size: int) -> Floats:
    """The corners of the reference cell of `size` nodes."""
    if shape != "polygon":
        return np.array(_CORNERS[shape], float)
    angles = 2 * np.pi * np.arange(size) / size
    return np.column_stack([np.cos(angles), np.sin(angles)])


def order_of(shape: str, size: int) -> int | None:
    """The degree of the Lagrange simplex with `size` nodes, or None if this is no such cell."""
    sizes = {len(_lattice(shape, p)): p for p in range(MAX_ORDER, 0, -1)} if shape in SIMPLICES else {}
    return sizes.get(size)


@cache
def reference_nodes(shape: str, size: int) -> Floats:
    """(size, corners): each node as a mean of the corners, these first."""
    if shape == "polygon":
        return np.eye(size)
    count = len(_CORNERS[shape])
    for order in range(1, MAX_ORDER + 1):
        lattice = _lattice(shape, order)
        inner = lattice[lattice.max(axis=1) < 1]
        choices = [[inner]]
        if order <= 2:
            edges, centre = inner[np.count_nonzero(inner, axis=1) == 2], np.full((1, count), 1 / count)
            faces = np.array([np.eye(count)[list(side)].mean(axis=0) for side in SIDES.get(shape, [(0,)])])
            choices += [[edges], [edges, centre], [edges, faces], [edges, faces, centre]][: 2 * dimension(shape) - 2]
        for choice in choices:
            if count + sum(map(len, choice)) == size:
                return np.vstack([np.eye(count), *choice])
    raise MeshError(f"{shape} cells of {size} nodes are not supported. Export linear or quadratic cells.")


def _lattice(shape: str, order: int) -> Floats:
    if shape in SIMPLICES:
        return all_exponents(len(_CORNERS[shape]), order) / order
    line = _lattice("line", order)
    if shape == "quad":
        return np.kron(line, line)[:, [0, 1, 3, 2]].astype(float)
    if shape != "pyramid":
        return np.kron(line, _lattice("triangle" if shape == "wedge" else "quad", order)).astype(float)
    layers = [np.pad(_lattice("quad", k) * k / order, ((0, 0), (0, 1))) for k in range(1, order + 1)]
    base = np.vstack([np.zeros(5), *layers])
    base[:, 4] = np.round(1 - base.sum(axis=1), 12)
    return base


def in_reference_order(points: Floats, shape: str, nodes: Ints) -> Ints:
    """`nodes` with its columns in the order of `reference_nodes`: the order that fits a sample of the cells best."""
    weights = reference_nodes(shape, nodes.shape[1])
    size, count = weights.shape
    if size <= count + 1:
        return nodes
    from scipy.optimize import linear_sum_assignment

    x = points[nodes[:: len(nodes) // 256 + 1]]
    x = x - x[:, :1]
    # In units of each cell's own axes, so that thin cells have their say.
    x = x @ np.linalg.pinv(x[:, :count], rcond=1e-3)
    expected = weights[count:] @ x[:, :count]
    fit = np.einsum("cid,cjd->ij", expected, x[:, count:].clip(-2, 2))
    return nodes[:, np.r_[:count, count + linear_sum_assignment(fit, maximize=True)[1]]]


def side_of(points: Floats, shape: str, nodes: Ints, ends: Sequence[int]) -> tuple[str, Ints]:
    """The shape and the nodes of the side of each cell that has the corners `ends`."""
    weights = reference_nodes(shape, nodes.shape[1])
    others = np.flatnonzero(np.isclose(weights[:, list(ends)].sum(axis=1), 1))[len(ends) :]
    return (*SIMPLICES[:3], "quad")[len(ends) - 1], in_reference_order(points, shape, nodes)[:, [*ends, *others]]
