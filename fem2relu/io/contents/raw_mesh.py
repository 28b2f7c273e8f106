"""A mesh as a file gives it: points, cells of any shape and dimension, and physical groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha1
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.support.arrays import Ints

#: An array in the number type that the file gives it, which tells its precision.
Stored = NDArray[Any]

NO_INDICES = np.empty(0, np.int64)


class PhysicalGroup(NamedTuple):
    """Cells of any dimension, or points, that a file names or numbers. Other formats say set, marker or family."""

    #: Empty if the group has only a number.
    name: str
    number: int | None = None
    #: Cell ids.
    cells: Ints = NO_INDICES
    #: Rows of the mesh's points.
    nodes: Ints = NO_INDICES


@dataclass(frozen=True, eq=False)
class RawMesh:
    """A mesh that has not been checked or cleaned up."""

    #: (points, 1 to 3)
    points: Stored
    cell_blocks: Sequence[CellBlock]
    groups: Sequence[PhysicalGroup] = ()
    #: The file's own number for each point and for each cell id. None means counting from 0.
    node_numbers: Ints | None = None
    cell_numbers: Ints | None = None
    #: (points,): the piece that each point was written with, if the mesh was written in pieces.
    pieces: Ints | None = None
    #: Arrays with a row for each cell id.
    cell_data: Mapping[str, Stored] = field(default_factory=dict)
    #: What the reader had to leave out, one sentence each.
    notes: tuple[str, ...] = ()

    @property
    def cell_count(self) -> int:
        """The number of cell ids in use, including those of cells that the reader left out."""
        with_data = [len(array) for array in self.cell_data.values()]
        in_blocks = [cell_block.ids.max(initial=-1) + 1 for cell_block in self.cell_blocks]
        return max(with_data + in_blocks, default=0)

    def with_notes(self, *sentences: str) -> "RawMesh":
        """The same mesh with further notes. None is repeated."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *sentences))))

    def fingerprint(self) -> bytes:
        """A digest of the points and cells, to find the meshes of the same geometry among many."""
        return fingerprint(self.points.astype(float), *(cells.nodes.astype(np.int64) for cells in self.cell_blocks))

    def same_geometry(self, other: "RawMesh") -> bool:
        """Whether both have the same points and the same cells, in the same order."""
        if self is other:
            return True
        if len(self.cell_blocks) != len(other.cell_blocks) or not np.array_equal(self.points, other.points):
            return False
        pairs = zip(self.cell_blocks, other.cell_blocks, strict=True)
        return all(np.array_equal(mine.nodes, theirs.nodes) for mine, theirs in pairs)


def fingerprint(*arrays: Stored) -> bytes:
    """A digest that only arrays of the same types and values share."""
    digest = sha1(usedforsecurity=False)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def node_positions(node_numbers: Ints, wanted: Ints) -> Ints:
    """Where each of `wanted`, an array of any shape, stands among the file's own `node_numbers`."""
    order = np.argsort(node_numbers, kind="stable")
    ranks = np.searchsorted(node_numbers, wanted, sorter=order)
    positions = order[ranks.clip(max=len(order) - 1)]
    undefined = node_numbers[positions] != wanted
    if undefined.any():
        raise LookupError(f"node {wanted[undefined][0]} is used but not defined")
    return positions
