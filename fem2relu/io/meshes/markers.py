"""Parts that a file gives indirectly: by a number on each cell, or as sides of cells."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.io.meshes.cells import SIDES, side_of
from fem2relu.io.meshes.contents import NOTHING, CellBlock, Part, RawMesh, Stored
from fem2relu.support.arrays import Ints

#: More numbers than this are indices, not names.
MAX_MARKERS = 100_000

# In order of preference: where both are there, physical groups say more than the entities that they are made of.
_MARKERS = (
    r"gmsh:physical|\w+:(ref|tag|index|material)|(sub)?domains?|regions?|(cell_?|facet_?)?(tags|markers?)|name_to_read",
    r"mat(erial)?s?_?(ids?)?|attribute|cellentityids|(object|block|region|subdomain)_?ids?|labels?|boundar(y|ies)",
)
_NO_MARKERS = re.compile("^vtk|:|rank|owner|part|proc|ghost|global|ids?$", re.IGNORECASE)
#: The side that each bit of scikit-fem's boundary arrays stands for.
_SKFEM_SIDES: dict[str, Sequence[Sequence[int]]] = {shape: SIDES[shape] for shape in ("line", "triangle", "quad")}
_SKFEM_SIDES["tetra"] = list(combinations(range(4), 3))


class Sides(NamedTuple):
    """Some of a part: the side with these corners, of these rows of a block."""

    part: Part
    block: CellBlock
    rows: Ints
    corners: Sequence[int]


def with_sides(mesh: RawMesh, sides: Iterable[Sides]) -> RawMesh:
    """The mesh with each side as a cell of its own, in its part."""
    blocks, parts, count = list(mesh.blocks), list(mesh.parts), mesh.cell_count
    for part, block, rows, corners in sides:
        if len(cells := block.nodes[rows]):
            blocks.append(CellBlock(*side_of(mesh.points, block.shape, cells, corners), count + np.arange(len(cells))))
            parts.append(part._replace(cells=blocks[-1].ids))
            count += len(cells)
    return replace(mesh, blocks=blocks, parts=parts)


def with_markers(mesh: RawMesh) -> RawMesh:
    """A mesh without parts gets those that its cell data marks."""
    if mesh.parts:
        return mesh
    marks = {name: array.ravel() for name, array in mesh.cell_data.items() if array.size == len(array)}
    skfem = [(name[6], name[8:], array.astype(int)) for name, array in marks.items() if re.match("skfem:[sb]:", name)]
    if not skfem:
        return replace(mesh, parts=[Part("", number, ids) for number, ids in grouped(_markers(marks)).items()])
    regions = [Part(name, cells=np.flatnonzero(bits)) for kind, name, bits in skfem if kind == "s"]
    sides = (
        Sides(Part(name), block, np.flatnonzero(bits[block.ids] >> bit & 1), corners)
        for kind, name, bits in skfem
        for block in mesh.blocks
        for bit, corners in enumerate(_SKFEM_SIDES.get(block.shape, ()) if kind == "b" else ())
    )
    return with_sides(replace(mesh, parts=regions), sides)


def _markers(arrays: dict[str, Stored]) -> Stored:
    """The first array whose name says that it marks cells, or else the only array of integers."""
    for pattern in _MARKERS:
        for name, marks in arrays.items():
            if re.fullmatch(pattern, name, re.IGNORECASE) and np.array_equal(marks, marks.round()):
                return marks
    others = [marks for name, marks in arrays.items() if marks.dtype.kind in "iu" and not _NO_MARKERS.search(name)]
    return others[0] if len(others) == 1 else NOTHING


def grouped(marks: Stored) -> dict[int, Ints]:
    """The positions of each number."""
    order = np.argsort(marks, kind="stable")
    cuts = np.flatnonzero(np.diff(marks[order])) + 1
    groups = np.split(order, cuts) if len(marks) and len(cuts) < MAX_MARKERS else []
    return {int(marks[ids[0]]): ids for ids in groups}
