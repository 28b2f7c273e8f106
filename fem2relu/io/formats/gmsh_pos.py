"""gmsh's views under the suffix .pos: in the layout of .msh, or as a script that lists each element with its values.

In a script, ST(x1, y1, z1, ...){v1, v2, v3, ...}; is a scalar on a triangle, with the values of one step after another.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.geometry.reference_cells import lagrange_size
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot, distinct_fields
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.formats import gmsh
from fem2relu.io.formats.text_numbers import number_rows, reals
from fem2relu.io.reading import check_size, truncated
from fem2relu.support.arrays import Floats, offsets

#: The letters of an element: that of its kind of values, and that of its shape. A 2 after them makes it quadratic.
_COMPONENTS = {"S": 1, "V": 3, "T": 9}
_SHAPES = {
    "P": "vertex",
    "L": "line",
    "T": "triangle",
    "Q": "quad",
    "S": "tetra",
    "H": "hexahedron",
    "I": "wedge",
    "Y": "pyramid",
}
#: A text, which is kept, or a comment.
_TEXT_OR_COMMENT = re.compile(rb'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_VIEW = re.compile(rb'\bView\s*"([^"\n]*)"\s*\{')
#: What a view holds: a word, perhaps numbers in parentheses, and numbers or texts in braces.
_ITEM = re.compile(rb'\s*(\w+)\s*(?:\(([^()]*)\))?\s*\{([^{}"]*(?:"[^"]*"[^{}"]*)*)\}\s*;')
_ELEMENT = re.compile(rf"([{''.join(_COMPONENTS)}])([{''.join(_SHAPES)}])(2?)")
_CLOSING = re.compile(rb"\s*\}")
_LABELS = ("T2", "T3")
_LINE_ENDS_AND_COMMAS = bytes.maketrans(b"\r\n,;", b"   \n")

#: The coordinates and the values of each element of a view, as text, by the letters of its kind.
_Items = dict[str, list[tuple[bytes, bytes]]]


def read(path: Path) -> FileContents:
    """Each view is a field on a mesh of its own. The file's mesh is the last of those of the highest dimension."""
    with path.open("rb") as stream:
        start = stream.read(100)
    if b"$MeshFormat" in start:
        return gmsh.read(path)
    if b"$PostFormat" in start:
        raise FileError("the views are in gmsh's old $PostFormat. Open them in gmsh, and save them as .pos or .msh.")
    text = path.read_bytes()
    if b"/" in text:
        text = _TEXT_OR_COMMENT.sub(rb"\1", text)
    named = []
    meshes = []
    for name, items in _views(text):
        times = reals(b" ".join(values for _, values in items.pop("TIME", [])).replace(b",", b" "))
        for letter, components in _COMPONENTS.items():
            if own := {kind: elements for kind, elements in items.items() if kind.startswith(letter)}:
                mesh, values = _mesh_and_values(name, own, components)
                meshes.append(mesh)
                named.append((name, _series(name, mesh, values, times)))
    if not meshes:
        raise FileError('there is no View "name" { ... } with elements. Save the view from gmsh as .pos or .msh.')
    return FileContents(max(reversed(meshes), key=lambda mesh: mesh.dim), distinct_fields(named))


def _views(text: bytes) -> Iterator[tuple[str, _Items]]:
    position = 0
    while view := _VIEW.search(text, position):
        name = view[1].decode(errors="replace") or "view"
        items: _Items = defaultdict(list)
        position = view.end()
        while item := _ITEM.match(text, position):
            items[item[1].decode()].append((item[2] or b"", item[3]))
            position = item.end()
        if not _CLOSING.match(text, position):
            if not re.compile(rb"\}\s*;\s*\}").search(text, position):
                raise truncated(f"it ends inside the view {name!r}")
            raise _not_plain(name, text[position : position + 40].decode(errors="replace").strip())
        if others := [kind for kind in items if kind not in ("TIME", *_LABELS) and not _ELEMENT.fullmatch(kind)]:
            raise _not_plain(name, others[0])
        yield name, {kind: elements for kind, elements in items.items() if kind not in _LABELS}


def _not_plain(name: str, what: str) -> FileError:
    return FileError(
        f"the view {name!r} has {what!r}, and only lists of elements with their nodal values are read. "
        "Open it in gmsh, and save it as .msh."
    )


def _mesh_and_values(name: str, items: _Items, components: int) -> tuple[RawMesh, Floats]:
    """The mesh in which each element has points of its own, and the values (steps, points, components)."""
    sizes = [lagrange_size(_SHAPES[kind[1]], 2 if kind.endswith("2") else 1) for kind in items]
    starts = offsets([size * len(elements) for size, elements in zip(sizes, items.values(), strict=True)])
    check_size(points=starts[-1])
    tables = []
    all_points = []
    all_values = []
    for (kind, elements), size, start in zip(items.items(), sizes, starts, strict=False):
        points, values = (_table(name, kind, texts) for texts in zip(*elements, strict=True))
        if points.shape[1] != 3 * size or values.shape[1] % (size * components):
            raise ValueError(f"the {kind} elements of {name!r} do not have the numbers of {size} nodes")
        tables.append((_SHAPES[kind[1]], start + np.arange(len(points) * size).reshape(-1, size)))
        all_points.append(points.reshape(-1, 3))
        by_step = values.reshape(len(values), -1, size, components).swapaxes(0, 1)
        all_values.append(by_step.reshape(len(by_step), -1, components))
    step_count = min(map(len, all_values))
    if step_count != max(map(len, all_values)):
        raise FileError(f"some elements of the view {name!r} have more steps than others. Give all the same steps.")
    return RawMesh(np.concatenate(all_points), numbered_blocks(tables)), np.concatenate(all_values, axis=1)


def _table(name: str, kind: str, texts: tuple[bytes, ...]) -> Floats:
    """(elements, n): the numbers of each text, between which there are commas."""
    rows = number_rows(b";".join(texts).translate(_LINE_ENDS_AND_COMMAS), whole=False)
    if len(rows.sizes) != len(texts) or np.ptp(rows.sizes):
        raise ValueError(f"the {kind} elements of {name!r} do not all have the same count of numbers")
    return rows.table(rows.sizes[0])


def _series(name: str, mesh: RawMesh, values: Floats, times: Floats) -> FieldSeries:
    """The field with these `values`. A step without a time gets its position. An only step at time 0 is steady."""
    all_times = tuple(float(times[step] if step < len(times) else step) for step in range(len(values)))
    return FieldSeries(
        values.shape[2],
        False,
        () if all_times == (0,) else all_times,
        lambda step: Snapshot(mesh, {name: values[step]}),
    )
