"""A mesh as a file gives it: points, cells of any shape and dimension, and physical groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha1
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.support.arrays import Ints, offsets
from fem2relu.support.ragged import Ragged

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

    @property
    def label(self) -> str:
        """What the clean mesh calls it: its name, or else its number."""
        return self.name or str(self.number)


class Polyhedra(NamedTuple):
    """Cells that are given by their faces. A face may belong to two cells, and its nodes may run either way round."""

    #: (cells,): the position of each among all cells of the file, from 0.
    ids: Ints
    faces_of_cells: Ragged
    #: Rows of the mesh's points, in cyclic order.
    nodes_of_faces: Ragged

    @classmethod
    def using(cls, ids: Ints, faces_of_cells: Ragged, nodes_of_faces: Ragged) -> "Polyhedra":
        """These cells, with only those of the faces that they use."""
        used, faces = np.unique(faces_of_cells.items, return_inverse=True)
        return cls(ids, Ragged.of(faces_of_cells.sizes, faces), nodes_of_faces.take(used))

    @classmethod
    def joined(cls, parts: Sequence["Polyhedra"]) -> "Polyhedra | None":
        """The cells of all parts, which are on the same points, or None if there are no parts."""
        if not parts:
            return None
        first_faces = offsets([part.nodes_of_faces.length for part in parts])
        return cls(
            np.concatenate([part.ids for part in parts]),
            Ragged.stacked([part.faces_of_cells.shifted(first_faces[i]) for i, part in enumerate(parts)]),
            Ragged.stacked([part.nodes_of_faces for part in parts]),
        )

    def refers_within(self, point_count: int) -> bool:
        """Whether every node is one of `point_count` points."""
        nodes = self.nodes_of_faces.items
        return not nodes.size or bool(0 <= nodes.min() <= nodes.max() < point_count)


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
    #: Arrays with a row for each cell id, which may mark groups of cells. Those that are fields are listed as such too.
    cell_data: Mapping[str, Stored] = field(default_factory=dict)
    #: What the reader had to leave out, one sentence each.
    notes: tuple[str, ...] = ()
    #: The error of the coordinates, as a share of the largest, if the reader knows more of it than their digits show.
    precision: float | None = None
    polyhedra: Polyhedra | None = None

    @property
    def has_cells(self) -> bool:
        return bool(self.cell_blocks) or self.polyhedra is not None

    @property
    def dim(self) -> int:
        """The highest dimension of the cells."""
        return max((cell_block.dim for cell_block in self.cell_blocks), default=0) if self.polyhedra is None else 3

    @property
    def cell_count(self) -> int:
        """The number of cell ids in use, including those of cells that the reader left out."""
        with_data = [len(array) for array in self.cell_data.values()]
        tables = [*self.cell_blocks, self.polyhedra]
        in_tables = [table.ids.max(initial=-1) + 1 for table in tables if table is not None]
        return max(with_data + in_tables, default=0)

    def with_notes(self, *sentences: str) -> "RawMesh":
        """The same mesh with further notes. None is repeated."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *sentences))))

    def fingerprint(self) -> bytes:
        """A digest of the points and cells, to find the meshes of the same geometry among many."""
        return fingerprint(self.points.astype(float), *(nodes.astype(np.int64) for nodes in self._connectivity()))

    def same_geometry(self, other: "RawMesh") -> bool:
        """Whether both have the same points and the same cells, in the same order."""
        if self is other:
            return True
        mine, theirs = ([mesh.points, *mesh._connectivity()] for mesh in (self, other))
        return len(mine) == len(theirs) and all(map(np.array_equal, mine, theirs))

    def _connectivity(self) -> list[Ints]:
        """The arrays that tell the nodes of all cells."""
        faces = () if self.polyhedra is None else (*self.polyhedra.faces_of_cells, *self.polyhedra.nodes_of_faces)
        return [*(cell_block.nodes for cell_block in self.cell_blocks), *faces]


def fingerprint(*arrays: Stored) -> bytes:
    """A digest of the arrays' bytes, by which equal ones are found among many."""
    digest = sha1(usedforsecurity=False)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
