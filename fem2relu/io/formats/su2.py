"""SU2 meshes. Their markers become named groups."""

import re
from dataclasses import replace
from itertools import count
from pathlib import Path

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.markers import with_markers
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.formats.meshio_adapter import read_with_meshio
from fem2relu.io.reading import check_last_number, check_size, scratch_file, text_of, truncated

_MARKER_TAG = re.compile(r"^[ \t]*MARKER_TAG=(.*)", re.MULTILINE)


def read(path: Path) -> FileContents:
    """The mesh, with a group for each marker."""
    # meshio allows no space between a keyword and its equals sign.
    text = re.sub(r"[ \t]+=", "=", text_of(path))
    points_by_zone = _declared(text, "NPOIN")
    if len(points_by_zone) > 1:
        raise FileError("there are several zones. Write each to a file of its own.")
    point_count = sum(points_by_zone)
    marker_sizes = _declared(text, "MARKER_ELEMS")
    cell_count = sum(_declared(text, "NELEM")) + sum(marker_sizes)
    check_size(points=point_count, cells=cell_count)
    check_last_number(text, largest=point_count - 1)
    names = [name.strip() for name in _MARKER_TAG.findall(text)]
    if not point_count or not sum(_declared(text, "NMARK")) == len(names) == len(marker_sizes):
        raise truncated("its points or some of its markers are missing")

    # meshio replaces names by numbers that may clash with those of other markers. So all are numbered here, from 1.
    numbers = count(1)
    numbered_text = _MARKER_TAG.sub(lambda _: f"MARKER_TAG={next(numbers)}", text)
    with scratch_file(numbered_text, ".su2") as scratch:
        mesh = with_markers(snapshot_of(read_with_meshio("su2", scratch)).mesh)
    if mesh.cell_count != cell_count:
        raise truncated("some of its cells are missing")
    groups = [group._replace(name=names[group.number - 1]) for group in mesh.groups if group.number]
    return FileContents(replace(mesh, groups=groups), {}, {})


def _declared(text: str, keyword: str) -> list[int]:
    """The count after each occurrence of a keyword, as in NPOIN= 4."""
    return [int(number) for number in re.findall(rf"{keyword}=\s*(\d+)", text)]
