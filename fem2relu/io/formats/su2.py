"""SU2 meshes. meshio would replace the names of the markers with numbers, which may clash."""

import re
from dataclasses import replace
from itertools import count
from pathlib import Path

import meshio

from fem2relu.errors import FileError
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.meshes.contents import Contents
from fem2relu.io.meshes.markers import with_markers
from fem2relu.io.reading import as_file, check_last_number, check_size, text_of, truncated


def read(path: Path) -> Contents:
    text = re.sub(r"[ \t]+=", "=", text_of(path))

    def declared(keyword: str) -> list[int]:
        return [int(number) for number in re.findall(rf"{keyword}=\s*(\d+)", text)]

    if len(declared("NPOIN")) > 1:
        raise FileError("there are several zones. Write each to a file of its own.")
    points, cells = sum(declared("NPOIN")), sum(declared("NELEM") + declared("MARKER_ELEMS"))
    check_size(points=points, cells=cells)
    check_last_number(text, points - 1)
    marker, numbers = re.compile(r"^[ \t]*MARKER_TAG=(.*)", re.MULTILINE), count(1)
    names = [name.strip() for name in marker.findall(text)]
    if not points or not sum(declared("NMARK")) == len(names) == len(declared("MARKER_ELEMS")):
        raise truncated("its points or some of its markers are missing")
    with as_file(marker.sub(lambda _: f"MARKER_TAG={next(numbers)}", text), ".su2") as name:
        mesh = with_markers(snapshot_of(meshio.su2.read(name)).mesh)
    if mesh.cell_count != cells:
        raise truncated("some of its cells are missing")
    parts = [part._replace(name=names[part.number - 1]) for part in mesh.parts if part.number]
    return Contents(replace(mesh, parts=parts), {}, {})
