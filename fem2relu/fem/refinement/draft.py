"""A mesh while it is being refined: bare arrays that remember where each cell and named facet came from."""

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError, LimitError
from fem2relu.fem.mesh import Mesh
from fem2relu.support.arrays import EPS, Floats, Ints

MAX_CELLS = 50_000_000


class Simplices(NamedTuple):
    nodes: Ints
    parents: Ints

    @classmethod
    def of(cls, nodes: Ints) -> "Simplices":
        return cls(nodes.astype(np.int64), np.arange(len(nodes)))


class Edges:
    """A list of distinct edges that can be searched."""

    def __init__(self, ends: Ints) -> None:
        self.ends = ends
        keys = _keys(ends[:, 0], ends[:, 1])
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    @classmethod
    def among(cls, simplices: Ints) -> "Edges":
        return cls(np.column_stack(np.divmod(np.unique(_keys(*_ends(simplices))), 2**32)))

    def within(self, simplices: Ints) -> Ints:
        """The place in the list, or else its length, of each edge of each simplex, in the order of `triu_indices`."""
        keys = _keys(*_ends(simplices))
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[found] == keys, self._order[found], len(self._keys))


class MeshBeingRefined:
    def __init__(self, mesh: Mesh) -> None:
        self.coarse, self.points = mesh, mesh.points
        self.cells = Simplices.of(mesh.cells)
        self.facets = Simplices.of(np.concatenate([np.empty((0, mesh.dim), np.int64), *mesh.boundaries.values()]))

    def add_nodes(self, ends: Ints, ratio: float = 0.5) -> Ints:
        """Put a node on each edge, `ratio` of the way from its first end, and return their numbers."""
        first, second = self.points[ends[:, 0]], self.points[ends[:, 1]]
        self.points = np.concatenate([self.points, first + ratio * (second - first)])
        return np.arange(len(self.points) - len(ends), len(self.points))

    def split(self, ends: Ints, ratio: float = 0.5) -> Ints:
        """Cut every simplex at these edges, in their order, and return the new nodes.

        A face is cut alike from both sides, so the mesh conforms whatever the edges and their order.
        """
        new = self.add_nodes(ends, ratio)
        if len(ends):
            edges = Edges(ends)
            self.cells, self.facets = _cut(self.cells, edges, new), _cut(self.facets, edges, new)
            require_room(len(self.cells.nodes))
        return new

    def lengths(self, ends: Ints) -> Floats:
        return np.linalg.norm(self.points[ends[:, 0]] - self.points[ends[:, 1]], axis=1)

    def finished(self) -> Mesh:
        coarse, cells, facets = self.coarse, self.cells, self.facets
        if len(self.points) == len(coarse.points):
            return coarse
        part_of = np.repeat(list(coarse.boundaries), [len(part) for part in coarse.boundaries.values()])[facets.parents]
        boundaries = {name: facets.nodes[part_of == name] for name in coarse.boundaries}
        regions = {name: np.flatnonzero(np.isin(cells.parents, part)) for name, part in coarse.regions.items()}
        name = coarse.origin.name and coarse.origin.name.removesuffix(" (refined)") + " (refined)"
        origin = replace(coarse.origin, name=name, node_numbers=None, cell_numbers=None, precision=EPS)
        return Mesh(self.points, cells.nodes, boundaries=boundaries, regions=regions, origin=origin)


def require_count(count: int, what: str, most: int) -> None:
    if not isinstance(count, Integral) or count < 0:
        raise InputError(f"{what} must be a whole number from 0, not {count!r}.")
    if count > most:
        raise LimitError(f"{what} is {count:,}, past the limit of {most:,}.")


def require_room(cells: int) -> None:
    if cells > MAX_CELLS:
        raise LimitError(f"The refined mesh would have {cells:,} cells, past the limit of {MAX_CELLS:,}. Refine less.")


def _ends(simplices: Ints) -> tuple[Ints, Ints]:
    first, second = np.triu_indices(simplices.shape[1], 1)
    return simplices[:, first], simplices[:, second]


def _keys(a: Ints, b: Ints) -> Ints:
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


def _cut(simplices: Simplices, edges: Edges, new: Ints) -> Simplices:
    nodes, parents = simplices
    pairs = np.triu_indices(nodes.shape[1], 1)
    done = []
    while len(nodes) and nodes.shape[1] > 1:
        found = edges.within(nodes)
        whole = found.min(axis=1) == len(new)
        done.append((nodes[whole], parents[whole]))
        found, nodes, parents = found[~whole], nodes[~whole], parents[~whole]
        halves, rows, first = np.stack([nodes, nodes]), np.arange(len(nodes)), found.argmin(axis=1)
        for half, corners in zip(halves, pairs, strict=True):
            half[rows, corners[first]] = new[found[rows, first]]
        nodes, parents = np.concatenate(halves), np.tile(parents, 2)
    return Simplices(*map(np.concatenate, zip(*done, (nodes, parents), strict=True)))
