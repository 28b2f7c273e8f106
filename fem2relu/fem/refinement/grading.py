"""Geometric refinement: layers of cells that shrink by a fixed ratio toward corners and edges."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, LimitError
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.corners import Singularities, found_corners, given_corners
from fem2relu.fem.refinement.draft import Edges, MeshBeingRefined, require_count
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.text import place

MAX_LEVELS = 400
#: The shortest edge, relative to its distance from the origin, whose ends float64 still tells apart well.
_RESOLUTION = 1e-13
_SHORTEST = 1e-100
_WIDE = np.radians(80)


class Layered(NamedTuple):
    mesh: Mesh
    #: For each cell, how far down its layers it lies: 0 outside them, and 1 at the singularity.
    depths: Floats
    #: The size of the innermost layer over that of the cells that it was cut from.
    shrinking: float


def graded(mesh: Mesh, levels: int = 8, corners: ArrayLike | None = None, ratio: float = 0.5) -> Mesh:
    """`levels` layers toward each of `corners`, or toward the domain's sharpest corners and fewer toward the others."""
    singular = Singularities.at(found_corners(mesh).at_corners) if corners is None else given_corners(mesh, corners)
    if corners is None and np.isinf(singular.at_corners).all():
        raise InputError("The boundary has no corner to grade toward. Give the points as corners=[...].")
    return layered(mesh, singular, levels, ratio).mesh


def layered(mesh: Mesh, singular: Singularities, levels: int, ratio: float, useful: float = 0) -> Layered:
    """The error at a singularity r^λ is about ratio^(λ · layers), so each gets the layers that make these equal.

    The worst gets `levels`, but no more than bring that error down to `useful`.
    """
    require_count(levels, "The number of levels", MAX_LEVELS)
    if not isinstance(ratio, float) or not 0 < ratio < 1:
        raise InputError(f"The ratio of the layers must be a number between 0 and 1, not {ratio!r}.")
    worst = min(singular.at_corners.min(), singular.along_edges.min(initial=np.inf))
    if useful and np.isfinite(worst):
        levels = min(levels, int(np.ceil(np.log(useful) / np.log(ratio) / worst)))
    layers = _Layers(mesh, ratio, levels * worst if np.isfinite(worst) else 0)
    layers.toward_corners(singular.at_corners)
    if len(singular.edges):
        layers.toward_edges(singular.edges, singular.along_edges)
    return Layered(layers.draft.finished(), layers.depths[layers.draft.cells.nodes].min(axis=1), ratio**levels)


class _Layers:
    def __init__(self, mesh: Mesh, ratio: float, reach: float) -> None:
        self.draft, self._ratio, self._reach = MeshBeingRefined(mesh), ratio, reach
        self.depths = np.zeros(len(mesh.points))
        #: For each node, the ends of the coarse edge that it lies on, if it was put on one.
        self._coarse = np.repeat(np.arange(len(mesh.points))[:, None], 2, axis=1)

    def toward_corners(self, exponents: Floats) -> None:
        counts = self._counts(self._reach / exponents)
        joining = self._edges_at(counts > 0, 2)
        self._split(joining, 0.5, np.zeros(len(joining)))
        for _ in range(2):
            wide = self._wide_edges(np.flatnonzero(counts))
            self._split(wide, 0.5, np.zeros(len(wide)))
        self._peel(counts)

    def _wide_edges(self, corners: Ints) -> Ints:
        """The edges that span a wide angle seen from a corner. Every layer would repeat that poor shape."""
        cells = self.draft.cells.nodes
        rows, spots = np.nonzero(np.isin(cells, corners))
        around = cells[rows[:, None], (spots[:, None] + np.arange(cells.shape[1])) % cells.shape[1]]
        rays = self.draft.points[around[:, 1:]] - self.draft.points[around[:, :1]]
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
        held, first, second = np.nonzero(np.triu(rays @ rays.swapaxes(1, 2) < np.cos(_WIDE), 1))
        return Edges.among(np.column_stack([around[held, first + 1], around[held, second + 1]])).ends

    def toward_edges(self, edges: Ints, exponents: Floats) -> None:
        """Cells along an edge shrink only across it. Near a corner they start small, and need fewer layers."""
        coarse, rates = Edges(edges), np.append(exponents, np.inf)
        at_nodes = rates[coarse.within(self._coarse)[:, 0]]
        np.minimum.at(at_nodes, edges, exponents[:, None])
        counts = self._counts(self._reach / at_nodes * (1 - self.depths))
        joining = self._edges_at(counts > 0, 2)
        across = joining[coarse.within(self._spanned(joining))[:, 0] == len(edges)]
        self._split(across, 0.5, self.depths[across].min(axis=1))
        self._peel(counts)

    def _peel(self, counts: Ints) -> None:
        """Cut the edges that leave each singular node, as many times as it has layers."""
        start = self.depths.copy()
        for layer in range(1, counts.max() + 1):
            active = np.zeros(len(self.depths), bool)
            active[: len(counts)] = counts >= layer
            ends = self._edges_at(active, 1)
            ends = np.where(active[ends[:, :1]], ends, ends[:, ::-1])
            self._require_resolved(ends, layer)
            tips = ends[:, 0]
            self._split(ends, self._ratio, start[tips] + (1 - start[tips]) * layer / counts[tips])
        self.depths[np.flatnonzero(counts)] = 1

    def _split(self, ends: Ints, ratio: float, depths: Floats) -> None:
        order = np.argsort(-self.draft.lengths(ends), kind="stable")
        self.draft.split(ends[order], ratio)
        self._coarse = np.vstack([self._coarse, self._spanned(ends[order])])
        self.depths = np.append(self.depths, depths[order])

    def _spanned(self, ends: Ints) -> Ints:
        """The coarse edge that holds each edge, or (−1, −1)."""
        nodes = self._coarse[ends].reshape(-1, 4)
        span = np.column_stack([nodes.min(axis=1), nodes.max(axis=1)])
        return np.where(
            (nodes[:, :, None] == span[:, None]).any(axis=2).all(axis=1)[:, None] & (span[:, :1] >= 0), span, -1
        )

    def _edges_at(self, marked: Bools, count: int) -> Ints:
        """The edges with exactly `count` marked ends."""
        cells = self.draft.cells.nodes
        ends = Edges.among(cells[marked[cells].any(axis=1)]).ends
        return ends[marked[ends].sum(axis=1) == count]

    def _counts(self, layers: Floats) -> Ints:
        return np.ceil(layers - 1e-3).astype(np.int64)

    def _require_resolved(self, ends: Ints, layer: int) -> None:
        tips = self.draft.points[ends[:, 0]]
        lengths = self._ratio * self.draft.lengths(ends)
        if (short := lengths < np.maximum(_RESOLUTION * abs(tips).max(axis=1), _SHORTEST)).any():
            raise LimitError(
                f"Layer {layer} at {place(tips[short.argmax()])} would have cells of {lengths[short.argmax()]:.1e}, "
                "which is too small for float64 there. Use fewer levels, or move that corner to the origin."
            )
