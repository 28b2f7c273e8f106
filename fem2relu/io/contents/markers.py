"""Physical groups that a file gives indirectly: by a marker, which is a number on each cell, or as sides of cells."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIDES, side_cells
from fem2relu.io.contents.field_names import MARKER_NAMES
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh, Stored
from fem2relu.support.arrays import Ints
from fem2relu.support.text import listed

#: An array with more distinct values than this numbers the cells, and does not mark groups of them.
MAX_MARKERS = 100_000

#: The names of integer arrays that only keep the books of a format or of a parallel run.
_OTHER_NAMES = re.compile("^vtk|^avt|:|rank|owner|part|proc|ghost|global|ids?$", re.IGNORECASE)

#: The side that each bit of scikit-fem's boundary arrays stands for.
_SKFEM_SIDES: dict[str, Sequence[Sequence[int]]] = {
    "line": SIDES["line"],
    "triangle": SIDES["triangle"],
    "quad": SIDES["quad"],
    "tetra": list(combinations(range(4), 3)),
}


class CellSides(NamedTuple):
    """Members of a group: the same side of several cells of one block."""

    #: The name and number of the group.
    group: PhysicalGroup
    cell_block: CellBlock
    #: The rows of those cells in the block.
    rows: Ints
    #: The corners of the side, as in `SIDES`. None if the block holds the sides themselves, with their cells' ids.
    corners: Sequence[int] | None


def with_sides(mesh: RawMesh, all_sides: Iterable[CellSides]) -> RawMesh:
    """The mesh with each side added as a cell of its own, in the side's group. Messages give it its cell's number."""
    cell_blocks = list(mesh.cell_blocks)
    groups = list(mesh.groups)
    next_id = mesh.cell_count
    host_ids: list[Ints] = [np.arange(next_id)]
    for group, cell_block, rows, corners in all_sides:
        if not len(rows):
            continue
        shape, nodes = cell_block.shape, cell_block.nodes[rows]
        if corners is not None:
            shape, nodes = side_cells(mesh.points, shape, nodes, corners)
        ids = next_id + np.arange(len(nodes))
        cell_blocks.append(CellBlock(shape, nodes, ids))
        groups.append(group._replace(cells=ids))
        host_ids.append(cell_block.ids[rows])
        next_id += len(nodes)
    cell_numbers = None if mesh.cell_numbers is None else mesh.cell_numbers[np.concatenate(host_ids)]
    return replace(mesh, cell_blocks=cell_blocks, groups=groups, cell_numbers=cell_numbers)


def with_markers(mesh: RawMesh) -> RawMesh:
    """The mesh with the groups that its cell data marks, unless it has groups already."""
    if mesh.groups:
        return mesh
    scalars = {name: array.ravel() for name, array in mesh.cell_data.items() if array.size == len(array)}
    subdomains = _with_prefix(scalars, "skfem:s:")
    boundaries = _with_prefix(scalars, "skfem:b:")
    if subdomains or boundaries:
        regions = [PhysicalGroup(name, cells=np.flatnonzero(inside)) for name, inside in subdomains.items()]
        return with_sides(replace(mesh, groups=regions), _skfem_sides(mesh, boundaries))
    names = _marker_names(scalars)
    if not names:
        return mesh
    markers = scalars[names[0]]
    if others := [name for name in names if not np.array_equal(scalars[name], markers)]:
        mesh = mesh.with_notes(f"Took the regions from the cell data {names[0]!r}, and not from {listed(others)}.")
    return replace(mesh, groups=[PhysicalGroup("", marker, ids) for marker, ids in positions_by_value(markers).items()])


def _with_prefix(arrays: Mapping[str, Stored], prefix: str) -> dict[str, Ints]:
    """The arrays whose names start with `prefix`, as integers, by the rest of their names."""
    return {name.removeprefix(prefix): array.astype(int) for name, array in arrays.items() if name.startswith(prefix)}


def _skfem_sides(mesh: RawMesh, boundaries: Mapping[str, Ints]) -> Iterator[CellSides]:
    """scikit-fem saves a boundary as a number on each cell, with a bit for each side of the cell that belongs to it."""
    for name, bits in boundaries.items():
        for cell_block in mesh.cell_blocks:
            for bit, corners in enumerate(_SKFEM_SIDES.get(cell_block.shape, ())):
                rows = np.flatnonzero(bits[cell_block.ids] & (1 << bit))
                yield CellSides(PhysicalGroup(name), cell_block, rows, corners)


def _marker_names(arrays: Mapping[str, Stored]) -> list[str]:
    """The arrays whose names say that they mark cells, the best first, or else the only array of integers."""
    named = [name for pattern in MARKER_NAMES for name in arrays if re.fullmatch(pattern, name, re.IGNORECASE)]
    whole = [name for name in named if np.isfinite(arrays[name]).all() and not (arrays[name] % 1).any()]
    integers = [name for name, array in arrays.items() if array.dtype.kind in "iu" and not _OTHER_NAMES.search(name)]
    return whole or (integers if len(integers) == 1 else [])


def positions_by_value(values: Stored) -> dict[int, Ints]:
    """Where each whole number occurs: [7, 3, 7] gives {3: [1], 7: [0, 2]}. Empty past `MAX_MARKERS` numbers."""
    positions = dict(islice(rows_of_each(values), MAX_MARKERS + 1))
    return positions if len(positions) <= MAX_MARKERS else {}
