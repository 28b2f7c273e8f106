"""What a file holds, in one form for every format and before any clean-up."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fem2relu.io.meshes.cells import dimension
from fem2relu.support.arrays import Ints, offsets

#: Numbers in the type that the file gives them, which tells their precision.
Stored = NDArray[Any]

NOTHING = np.empty(0, np.int64)


class CellBlock(NamedTuple):
    """Cells of one shape and size, corners first. `ids` count through all cells of the file."""

    shape: str
    nodes: Ints
    ids: Ints

    @property
    def dim(self) -> int:
        return dimension(self.shape)


class Part(NamedTuple):
    """A physical group, set or marker: ids of cells of any dimension, or points. Its name may be empty."""

    name: str
    number: int | None = None
    cells: Ints = NOTHING
    nodes: Ints = NOTHING


@dataclass(frozen=True, eq=False)
class RawMesh:
    points: Stored
    blocks: Sequence[CellBlock]
    parts: Sequence[Part] = ()
    #: The file's own number for each point and each cell id. None means counting from 0.
    node_numbers: Ints | None = None
    cell_numbers: Ints | None = None
    #: The piece that each point was written with.
    pieces: Ints | None = None
    #: Arrays with a row for each cell id.
    cell_data: Mapping[str, Stored] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def cell_count(self) -> int:
        """How many ids are taken."""
        return max([0, *map(len, self.cell_data.values()), *(block.ids.max(initial=-1) + 1 for block in self.blocks)])

    def same_geometry(self, other: "RawMesh") -> bool:
        mine, theirs = ([mesh.points, *(block.nodes for block in mesh.blocks)] for mesh in (self, other))
        return self is other or (len(mine) == len(theirs) and all(map(np.array_equal, mine, theirs)))


class Snapshot(NamedTuple):
    """A mesh and arrays with a row for each of its points. Masked entries are missing from the file."""

    mesh: RawMesh
    values: Mapping[str, Stored]


class Series(NamedTuple):
    """A nodal field. Each step is read when asked for, and may have a mesh of its own. No times means one step."""

    components: int
    whole_numbers: bool
    times: tuple[float, ...]
    load: Callable[[int], Snapshot]

    @classmethod
    def like(cls, values: Stored, times: Iterable[float], load: Callable[[int], Snapshot]) -> "Series":
        return cls(components(values), values.dtype.kind in "biu", tuple(map(float, times)), load)


class Contents(NamedTuple):
    mesh: RawMesh
    fields: Mapping[str, Series]
    #: The number of components of each field that is given cell by cell.
    cell_fields: Mapping[str, int]
    #: The other files that this one refers to.
    sources: tuple[Path, ...] = ()

    @classmethod
    def of(
        cls, last: Snapshot, times: Sequence[float] = (), load: Callable[[int], Snapshot] | None = None
    ) -> "Contents":
        """A file that has the same fields at every step."""
        fields = {name: Series.like(array, times, load or (lambda _: last)) for name, array in last.values.items()}
        return cls(last.mesh, fields, {name: components(array) for name, array in last.mesh.cell_data.items()})


def components(values: Stored) -> int:
    return int(np.prod(values.shape[1:]))


def numbered(cells: Sequence[tuple[str, Ints]]) -> list[CellBlock]:
    """Blocks whose ids count through `cells` in order."""
    starts = offsets([len(nodes) for _, nodes in cells])
    return [CellBlock(shape, nodes, np.arange(starts[i], starts[i + 1])) for i, (shape, nodes) in enumerate(cells)]


def merged(blocks: Iterable[CellBlock]) -> list[CellBlock]:
    """One block of int64 for each shape and size."""

    def kind(block: CellBlock) -> tuple[str, int]:
        return block.shape, block.nodes.shape[1]

    def joined(arrays: Sequence[Ints]) -> Ints:
        return np.ascontiguousarray(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), np.int64)

    groups = [list(group) for _, group in groupby(sorted((b for b in blocks if b.nodes.size), key=kind), kind)]
    return [CellBlock(some[0].shape, joined([b.nodes for b in some]), joined([b.ids for b in some])) for some in groups]


def positions(numbers: Ints, wanted: Ints, what: str) -> Ints:
    """Where each of `wanted` stands among a file's own `numbers`."""
    order = np.argsort(numbers, kind="stable")
    found = order[np.searchsorted(numbers, wanted, sorter=order).clip(max=len(order) - 1)]
    if (lost := numbers[found] != wanted).any():
        raise LookupError(f"{what} {wanted[lost][0]} is used but not defined")
    return found


def assembled(pieces: Sequence[Snapshot]) -> Snapshot:
    """Pieces side by side in one mesh, with the arrays that all of them have. Their common points stay doubled."""
    pieces = [piece for piece in pieces if len(piece.mesh.points)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    meshes = [piece.mesh for piece in pieces]
    sizes = [len(mesh.points) for mesh in meshes]
    shifts = list(zip(meshes, offsets(sizes), offsets([mesh.cell_count for mesh in meshes]), strict=False))
    whole = RawMesh(
        np.concatenate([mesh.points for mesh in meshes]),
        [CellBlock(b.shape, _shifted(b.nodes, n, len(m.points)), b.ids + c) for m, n, c in shifts for b in m.blocks],
        [p._replace(cells=p.cells + c, nodes=p.nodes + n) for m, n, c in shifts for p in m.parts],
        pieces=np.repeat(np.arange(len(meshes)), sizes),
        cell_data=_common([mesh.cell_data for mesh in meshes]),
    )
    return Snapshot(whole, _common([piece.values for piece in pieces]))


def _shifted(nodes: Ints, by: int, count: int) -> Ints:
    if nodes.size and not 0 <= nodes.min() <= nodes.max() < count:
        raise LookupError(f"a piece of {count} points refers to points {nodes.min()} to {nodes.max()}")
    return nodes.astype(np.int64) + by


def _common(tables: Sequence[Mapping[str, Stored]]) -> dict[str, Stored]:
    return {name: np.concatenate([t[name] for t in tables]) for name in tables[0] if all(name in t for t in tables)}
