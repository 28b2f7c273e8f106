"""Writing a file's mesh again with more fields, for ParaView."""

import re
from collections import defaultdict
from collections.abc import Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.io.meshes.cells import corners
from fem2relu.io.meshes.contents import CellBlock, RawMesh, Snapshot, Stored, merged
from fem2relu.io.meshes.splitting import split, with_centres
from fem2relu.io.reading import meshio_complaints
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats
from fem2relu.support.files import replacing

# Every format orders the nodes of these alike.
_QUADRATIC = {("line", 3), ("triangle", 6), ("quad", 8), ("quad", 9), ("tetra", 10)}


def with_fields(original: Snapshot, values: Mapping[str, ArrayLike]) -> Snapshot:
    """The mesh in cells that VTK knows, with its points in their order, and with its own fields and `values`.

    An old field that has the name of a new one gets the suffix _original.
    """
    raw, new = original.mesh, _vectors(values, len(original.mesh.points))
    fields = {name + "_original" * (name in new): old for name, old in original.values.items()} | new
    points, blocks = as_floats(raw.points, "The points"), merged(raw.blocks)
    if not all(0 <= block.nodes.min() <= block.nodes.max() < len(points) for block in blocks):
        raise LookupError("a cell refers to a point that is not there")
    cut, centres = split(points, [block for block in blocks if not _vtk_kind(block)])
    mesh = RawMesh(
        np.pad(with_centres(points, centres), ((0, 0), (0, 3 - points.shape[1]))),
        [block for block in blocks if _vtk_kind(block)] + cut,
        cell_data={name: _table(array) for name, array in raw.cell_data.items() if len(array) == raw.cell_count},
    )
    return Snapshot(mesh, {name: with_centres(_table(array), centres) for name, array in fields.items()})


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    import meshio

    if (suffix := path.suffix.lower()) not in (".vtu", ".vtk"):
        raise InputError(f"{path}: a copy of a mesh is written as .vtu or .vtk. Change the suffix.")

    def label(name: str) -> str:
        # meshio writes names as they are.
        name = "".join(letter if letter.isprintable() else " " for letter in name)
        return quote(name, "[]@") if suffix == ".vtk" else escape(name).encode("ascii", "xmlcharrefreplace").decode()

    mesh, values = snapshot
    copy = meshio.Mesh(
        mesh.points,
        [(_vtk_kind(block), block.nodes) for block in mesh.blocks],
        {label(name): array for name, array in values.items()},
        {label(name): [array[b.ids] for b in mesh.blocks] for name, array in mesh.cell_data.items() if mesh.blocks},
    )
    with replacing(path) as scratch, meshio_complaints():
        (meshio.vtu if suffix == ".vtu" else meshio.vtk).write(scratch, copy)


def _table(array: Stored) -> Stored:
    array = as_floats(array, "Values") if np.ma.isMaskedArray(array) or array.dtype.kind == "b" else array
    return array.reshape(len(array), -1) if array.size > len(array) else array.ravel()


def _vtk_kind(block: CellBlock) -> str:
    """meshio's name for the cells, or nothing if they are to be cut into simplices."""
    size = block.nodes.shape[1]
    if size == len(corners(block.shape, size)):
        return block.shape
    return f"{block.shape}{size}" if (block.shape, size) in _QUADRATIC else ""


def _vectors(values: Mapping[str, ArrayLike], count: int) -> dict[str, Floats]:
    """flux[0], flux[1] and so on become one vector again."""
    columns = defaultdict(list)
    for name, given in values.items():
        array = as_floats(given, f"The values of {name!r}")
        if array.shape[:1] != (count,):
            raise InputError(f"{name!r} has shape {array.shape}. Give one row for each of the {count:,} points.")
        columns[re.sub(r"\[\d+\]$", "", name)].append(array.reshape(count, -1))
    return {name: np.hstack(parts) for name, parts in columns.items()}
