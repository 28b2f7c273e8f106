"""ParaView's series .pvd: a list of files, each with a time and the number of a part.

Solvers add an entry whenever they are asked to write. So one time may have several: the mesh alone, one for each field,
or one for each step if no time was given.
"""

import html
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import product
from math import isfinite
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np

from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.io.contents.field_names import ON_CELLS
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.pieces import joined_parts
from fem2relu.io.contents.series import SeriesEntry, series_contents
from fem2relu.io.formats.vtk_xml import piece_files, read_listed
from fem2relu.io.formats.vtk_xml_document import VtkXmlDocument
from fem2relu.io.reading import beside, mapped

_PARALLEL_SUFFIXES = (".pvtu", ".pvtp", ".pvts", ".pvtr", ".pvti")
#: The files whose arrays are known only once they are read: legacy files, and sets of blocks.
_WITHOUT_OUTLINE = (".vtk", ".vtm", ".vtpd", ".vtpc")
#: The tags that open and close point data and cell data, those of arrays, and that after which no tags follow.
_TAG = re.compile(rb"<(/?)P?(PointData|CellData|DataArray|Array|AppendedData)\b([^>]*)>")
#: What follows the names of the arrays in each of those sections.
_SUFFIXES = {b"PointData": "", b"CellData": ON_CELLS}
_NAME = re.compile(rb"""\bName\s*=\s*(["'])(.*?)\1""")
# Searching more bytes than this for the names of arrays takes longer than reading a typical step.
_MOST_SEARCHED = 1 << 27
# Two meshes of one domain reach equally far in every direction, within this share of its size.
_SAME_EXTENT = 0.1
# Across a flat mesh, which has no size there, this share of its greatest size allows for rounding.
_ROUNDING = 1e-9


class _ListedFile(NamedTuple):
    """One DataSet element."""

    path: Path
    time: float
    #: What tells it from the other parts of the mesh at its time.
    part: tuple[str | None, ...]


def read(path: Path) -> FileContents:
    """The last step of each field is read now, and the others when they are asked for."""
    listed_files = []
    for element in VtkXmlDocument(path).root.iter("DataSet"):
        time = float(element.get("timestep") or 0)
        if not isfinite(time):
            raise ValueError(f"a time is {time}")
        part = tuple(element.get(name) for name in ("part", "group", "name"))
        # ParaView lists a part that is empty without a file.
        if element.get("file"):
            listed_files.append(_ListedFile(beside(path, element.attrib["file"]), time, part))
    if not listed_files:
        raise FileError("this series lists no files. Let the solver write at least one step.")
    listed_files.sort(key=lambda file: file.time)
    writes = _writes(listed_files)
    if len(writes) > len({file.time for file in listed_files}) and _repeats_are_pieces(writes):
        writes = _writes([file._replace(part=(str(file.path),)) for file in listed_files])

    @lru_cache(1)
    def load(position: int) -> FileContents:
        return joined_parts([read_listed(file.path) for file in writes[position]])

    def read_entry(position: int, _name: str | None) -> FileContents:
        return load(position)

    paths = list(dict.fromkeys(file.path for file in listed_files))
    outlines = _outlines(paths, is_plain=len(writes) == len({file.time for file in listed_files}))
    last_names = outlines[paths[-1]].names or frozenset()
    entries = []
    for position, files in enumerate(writes):
        names = [outlines[file.path].names for file in files]
        all_names = frozenset().union(*(last_names if known is None else known for known in names))
        entries.append(SeriesEntry(files[0].time, all_names, partial(read_entry, position)))
    return series_contents(entries, [*paths, *(piece for outline in outlines.values() for piece in outline.pieces)])


def _writes(listed_files: Sequence[_ListedFile]) -> list[list[_ListedFile]]:
    """The files that were written together. A part that comes again at the same time belongs to a later write."""
    repeats: dict[tuple[float, tuple[str | None, ...]], int] = defaultdict(int)
    writes = defaultdict(list)
    for file in listed_files:
        writes[file.time, repeats[file.time, file.part]].append(file)
        repeats[file.time, file.part] += 1
    return [files for _, files in sorted(writes.items())]


def _repeats_are_pieces(writes: Sequence[Sequence[_ListedFile]]) -> bool:
    """Whether files of one time and one part cover different places, as in a list whose parts were not numbered."""
    last = max(i for i in range(1, len(writes)) if writes[i][0].time == writes[i - 1][0].time)
    file = writes[last][0]
    earlier = next(other for other in writes[last - 1] if other.part == file.part)
    if file.path.suffix.lower() in _PARALLEL_SUFFIXES:
        return False
    # How far each of the two meshes reaches in each direction.
    reaches = []
    for points in (read_listed(file.path).mesh.points, read_listed(earlier.path).mesh.points):
        if not len(points):
            return True
        directions = np.array(list(product((-1, 0, 1), repeat=3)))[:, : points.shape[1]]
        reaches.append(np.array([(points @ direction).max() for direction in directions]))
    # The list of directions is its own opposite when it is reversed.
    widths = reaches[0] + reaches[0][::-1]
    return bool((abs(reaches[0] - reaches[1]) > _SAME_EXTENT * widths + _ROUNDING * widths.max()).any())


class _FileOutline(NamedTuple):
    """What a listed file holds, as far as that shows without decoding it."""

    #: The names of its point data and cell data. None if they are taken to be those of the last file.
    names: frozenset[str] | None
    pieces: Sequence[Path] = ()


def _outlines(paths: Sequence[Path], is_plain: bool) -> dict[Path, _FileOutline]:
    """The outline of each file. `is_plain` says that no time has several writes.

    In a long plain series whose first and last files agree, those between are not searched. One that lacks a field is
    then refused when it is read.
    """
    outlines = {path: _outline(path) for path in {paths[0], paths[-1]}}
    is_long = paths[-1].is_file() and paths[-1].stat().st_size * len(paths) > _MOST_SEARCHED
    are_alike = is_plain and is_long and outlines[paths[0]].names == outlines[paths[-1]].names
    for path in paths[1:-1]:
        is_skipped = are_alike and path.suffix.lower() not in _PARALLEL_SUFFIXES
        outlines[path] = _FileOutline(None) if is_skipped else _outline(path)
    return outlines


def _outline(path: Path) -> _FileOutline:
    """A file that is missing or damaged has no names of its own. It is refused only if its step is asked for."""
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            return _FileOutline(None)
        if suffix in _WITHOUT_OUTLINE:
            contents = read_listed(path)
            return _FileOutline(frozenset(contents.fields), contents.sources)
        pieces = piece_files(path, VtkXmlDocument(path).root) if suffix in _PARALLEL_SUFFIXES else []
        return _FileOutline(_array_names(path), pieces)
    except (Fem2ReluError, OSError, ValueError, LookupError, ParseError):
        return _FileOutline(None)


def _array_names(path: Path) -> frozenset[str] | None:
    """The names of the point data and cell data in an XML file, found without parsing the numbers between the tags."""
    names = set()
    # What follows the names in the section that is open, or None outside point data and cell data.
    suffix = None
    with mapped(path) as data:
        if data.rfind(b"</VTKFile") < 0:
            return None
        position = -1
        while (position := data.find(b"<", position + 1)) >= 0:
            if not (tag := _TAG.match(data, position)):
                continue
            closes, kind, attributes = tag.groups()
            if kind == b"AppendedData":
                break
            if kind in _SUFFIXES:
                is_open = not closes and not attributes.endswith(b"/")
                suffix = _SUFFIXES[kind] if is_open else None
            elif suffix is not None and (name := _NAME.search(attributes)):
                names.add(html.unescape(name[2].decode(errors="replace")) + suffix)
    return frozenset(names)
