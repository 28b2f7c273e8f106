"""The fields of a file and their time steps, and `FileContents`, which every reader returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import CellBlock, RawMesh, Stored


class Snapshot(NamedTuple):
    """A mesh, and nodal fields on it at one time."""

    mesh: RawMesh
    #: Arrays with a row for each point. Masked entries are missing from the file.
    values: Mapping[str, Stored]


class FieldSeries(NamedTuple):
    """One nodal field through time. Each step is read when it is asked for, and may have a mesh of its own."""

    components: int
    whole_numbers: bool
    #: Empty for a steady field, which has the one step 0.
    times: tuple[float, ...]
    #: Reads the step at a position from 0. If it raises, only this field is refused.
    load: Callable[[int], Snapshot]

    @classmethod
    def like(cls, values: Stored, times: Iterable[float], load: Callable[[int], Snapshot]) -> "FieldSeries":
        """The series whose steps have the components and the number type of `values`."""
        return cls(_component_count(values), values.dtype.kind in "biu", tuple(map(float, times)), load)

    @classmethod
    def unusable(cls, reason: str, components: int = 1) -> "FieldSeries":
        """A field that is listed, but refused when it is asked for. `reason` names it, the cause and the way out."""

        def refuse(_step: int) -> NoReturn:
            raise FileError(reason)

        return cls(components, whole_numbers=False, times=(), load=refuse)

    @property
    def step_count(self) -> int:
        return max(len(self.times), 1)


class FileContents(NamedTuple):
    """All that a file holds."""

    #: If the mesh changes with time, that of the last step.
    mesh: RawMesh
    fields: Mapping[str, FieldSeries]
    #: The number of components of each field that is given cell by cell.
    cell_fields: Mapping[str, int]
    #: The other files that this one refers to.
    sources: tuple[Path, ...] = ()

    @classmethod
    def of_series(
        cls, last: Snapshot, times: Sequence[float], load: Callable[[int], Snapshot], sources: Iterable[Path] = ()
    ) -> "FileContents":
        """The contents of a file that has the fields of its `last` step at every step."""
        fields = {name: FieldSeries.like(values, times, load) for name, values in last.values.items()}
        cell_fields = {name: _component_count(values) for name, values in last.mesh.cell_data.items()}
        return cls(last.mesh, fields, cell_fields, tuple(sources))

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot, sources: Iterable[Path] = ()) -> "FileContents":
        """The contents of a file without time steps."""
        return cls.of_series(snapshot, (), lambda _: snapshot, sources)


def _component_count(values: Stored) -> int:
    return prod(values.shape[1:])


def joined_pieces(pieces: Sequence[Snapshot]) -> Snapshot:
    """The pieces as one mesh, with the arrays that all of them have. Points that they share stay doubled."""
    pieces = [piece for piece in pieces if len(piece.mesh.points)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    meshes = [piece.mesh for piece in pieces]
    cell_blocks = []
    groups = []
    first_point = 0
    first_id = 0
    for mesh in meshes:
        cell_blocks += [
            _shifted(cell_block, len(mesh.points), first_point, first_id) for cell_block in mesh.cell_blocks
        ]
        for group in mesh.groups:
            groups.append(group._replace(cells=group.cells + first_id, nodes=group.nodes + first_point))
        first_point += len(mesh.points)
        first_id += mesh.cell_count
    whole = RawMesh(
        np.concatenate([mesh.points for mesh in meshes]),
        cell_blocks,
        groups,
        pieces=np.repeat(np.arange(len(meshes)), [len(mesh.points) for mesh in meshes]),
        cell_data=_common_arrays([mesh.cell_data for mesh in meshes]),
    )
    return Snapshot(whole, _common_arrays([piece.values for piece in pieces]))


def _shifted(cell_block: CellBlock, point_count: int, first_point: int, first_id: int) -> CellBlock:
    """A block of a piece with `point_count` points, in the numbering of the whole mesh."""
    nodes = cell_block.nodes
    # After the shift, a wrong index would pass for a point of another piece.
    if not cell_block.refers_within(point_count):
        raise LookupError(f"a piece of {point_count} points refers to points {nodes.min()} to {nodes.max()}")
    return CellBlock(cell_block.shape, nodes.astype(np.int64) + first_point, cell_block.ids + first_id)


def _common_arrays(tables: Sequence[Mapping[str, Stored]]) -> dict[str, Stored]:
    """For each name that all tables have, their arrays end to end."""
    names = [name for name in tables[0] if all(name in table for table in tables)]
    return {name: np.concatenate([table[name] for table in tables]) for name in names}
