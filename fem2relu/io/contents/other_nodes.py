"""Giving cells other nodes: Lagrange nodes in place of control points, or as many as a field of a higher degree needs.

Each new node is a weighted sum of the old nodes of its cell. Cells share a new node where they give it the same sum,
so a mesh that conformed still does, and a crack stays open.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.raw_mesh import NO_INDICES, RawMesh, Stored
from fem2relu.io.contents.rounding import stored_rounding
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Floats, Ints, offsets

# Weights are compared as whole multiples of 1 over this. It is odd, so that products with it lose no bits.
_WEIGHT_SCALE = 10**9 + 7


class NodeChange(NamedTuple):
    """Cells, and the nodes that they are to get."""

    cell_block: CellBlock
    #: (new size, old size): each new node as a sum of the old ones. The corners stay.
    weights: Floats


class OtherNodes:
    """The mesh in which some cells have other nodes, and the way to carry nodal values over to it.

    Points that are still in use keep their rows. New points take the rows that became free, and then further ones.
    """

    def __init__(self, mesh: RawMesh, changes: Sequence[NodeChange]) -> None:
        """`mesh` holds the other cells only."""
        self._changes = changes
        self._old_count = len(mesh.points)
        if not all(cell_block.refers_within(self._old_count) for cell_block, _ in changes):
            raise LookupError("a cell refers to a point that is not there")
        check_size(values=sum(len(cell_block.ids) * len(weights) for cell_block, weights in changes))
        self._new_nodes, self._count = _numbered_nodes(mesh, changes)
        #: The changed cells, in the order of `changes`.
        self.cell_blocks = [
            change.cell_block._replace(nodes=nodes) for change, nodes in zip(changes, self._new_nodes, strict=True)
        ]
        added = np.arange(self._count - self._old_count)
        numbers = mesh.node_numbers
        rounding = stored_rounding(mesh.points)
        self.mesh = replace(
            mesh,
            points=self.carried(mesh.points),
            cell_blocks=[*mesh.cell_blocks, *self.cell_blocks],
            node_numbers=None if numbers is None else np.r_[numbers, numbers.max() + 1 + added],
            # The digits of the new points no longer show it.
            precision=mesh.precision or (rounding.precision if rounding.digits else None),
        )

    def carried(self, values: Stored) -> Stored:
        """The nodal `values` at the points of the new mesh. One that is not finite spoils only the sums it is in."""
        if len(values) != self._old_count:
            raise ValueError(f"an array has {len(values):,} values for {self._old_count:,} points")
        old = values.reshape(len(values), -1)
        new = np.zeros((self._count, old.shape[1]), old.dtype if old.dtype.kind == "f" else float)
        new[: len(old)] = old
        for (cell_block, weights), nodes in zip(self._changes, self._new_nodes, strict=True):
            of_cells = old[cell_block.nodes]
            is_finite = np.isfinite(of_cells)
            sums = weights @ np.where(is_finite, of_cells, 0)
            if not is_finite.all():
                sums[(_whole(weights) != 0) @ ~is_finite] = np.nan
            new[nodes] = sums
        return new.reshape(self._count, *values.shape[1:])


def _whole(weights: Floats) -> Ints:
    return np.rint(weights * _WEIGHT_SCALE).astype(np.int64)


def _numbered_nodes(mesh: RawMesh, changes: Sequence[NodeChange]) -> tuple[list[Ints], int]:
    """For each change the new nodes (cells, new size), as rows of the new points. Also the number of those points."""
    old_count = len(mesh.points)
    # Each sum is known by the same sum of random codes, modulo 2^64. The old points come first, as sums of one term.
    codes = np.random.default_rng(0).integers(-(2**63), 2**63, old_count)
    keys = [codes * _WEIGHT_SCALE, *((codes[cells.nodes] @ _whole(weights).T).ravel() for cells, weights in changes)]
    _, first, inverse = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    first_equal = first[inverse]

    is_free = np.zeros(len(first_equal), bool)
    for cell_block, _ in changes:
        is_free[cell_block.nodes] = True
    is_free[first_equal[old_count:]] = False
    faces = NO_INDICES if mesh.polyhedra is None else mesh.polyhedra.nodes_of_faces.items
    is_free[np.concatenate([faces, *(cell_block.nodes.ravel() for cell_block in mesh.cell_blocks)])] = False
    added = first[first >= old_count]
    rows = np.arange(len(first_equal))
    rows[np.sort(added)] = np.r_[np.flatnonzero(is_free), old_count + np.arange(len(added))][: len(added)]

    nodes = rows[first_equal]
    spans = pairwise(offsets([len(own) for own in keys])[1:])
    tables: list[Ints] = [
        nodes[start:end].reshape(-1, len(change.weights)) for change, (start, end) in zip(changes, spans, strict=True)
    ]
    return tables, int(nodes.max()) + 1
