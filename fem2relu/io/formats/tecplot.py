"""Tecplot's text format, with zones of finite elements and ordered zones, which are grids."""

import re
from collections import defaultdict
from math import prod
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError, LimitError
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.io.contents.field_names import distinct_names
from fem2relu.io.contents.fields import FileContents, Snapshot
from fem2relu.io.contents.pieces import joined_parts
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.contents.series import SeriesEntry, series_contents
from fem2relu.io.formats.number_streams import NumberColumns, TextStream, take
from fem2relu.io.formats.text_numbers import reals
from fem2relu.io.formats.vtk_cells import grid_block, grid_cell_count
from fem2relu.io.reading import check_size, text_of
from fem2relu.support.arrays import Floats

#: The shape and the number of nodes of each type of element. ZONETYPE has FE before these words, and ET has not.
_CELLS = {
    "LINESEG": ("line", 2),
    "TRIANGLE": ("triangle", 3),
    "QUADRILATERAL": ("quad", 4),
    "TETRAHEDRON": ("tetra", 4),
    "BRICK": ("hexahedron", 8),
}
#: The settings of a zone that leave numbers out, or add some.
_REFUSED = ("VARSHARELIST", "CONNECTIVITYSHAREZONE", "PASSIVEVARLIST", "D", "NV", "FACENEIGHBORCONNECTIONS")

_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
#: A line that starts a record. All lines of data start with a number.
_RECORD = re.compile(
    r"\n[ \t]*(TITLE|FILETYPE|VARIABLES|ZONE|TEXT|GEOMETRY|CUSTOMLABELS|DATASETAUXDATA|VARAUXDATA)\b",
    re.IGNORECASE,
)
#: A setting of a zone: a word, an equals sign, and a text, a list in parentheses or a word.
_SETTING = re.compile(rf"[\s,]*(AUXDATA\s+[\w.]+|\w+)\s*=\s*({_QUOTED}|\([^)]*\)|[^\s,]+)", re.IGNORECASE)
#: A coordinate, as in X, CoordinateX or "x [m]".
_COORDINATE = re.compile(r"(?:coordinate)?([xyz])(?:\s*[\[(].*)?", re.IGNORECASE)
#: 3*1.5 stands for three times 1.5.
_REPETITION = re.compile(r"(?<!\S)(\d{1,18})\*(\S+)")
# Repetitions let a small file stand for any number of values. A constant variable has one for every few in the file.
_MOST_VALUES_PER_BYTE = 100


def read(path: Path) -> FileContents:
    """The zones of one SOLUTIONTIME are the parts of one step. The variables other than the coordinates are fields."""
    names, texts = _variables_and_zones(path)
    zones: dict[float | None, list[FileContents]] = defaultdict(list)
    for text in texts:
        settings = {}
        data_start = 0
        while setting := _SETTING.match(text, data_start):
            settings[setting[1].upper()] = setting[2].upper()
            data_start = setting.end()
        time = float(reals(settings["SOLUTIONTIME"].encode())[0]) if "SOLUTIONTIME" in settings else None
        zones[time].append(_read_zone(names, settings, TextStream(_numbers(text[data_start:]), "the zone")))
    if len(zones) == 1:
        return joined_parts(*zones.values())
    # A zone without a time belongs to every step.
    lasting = zones.pop(None, [])
    steps = {time: joined_parts(zones[time] + lasting) for time in sorted(zones, key=lambda time: time or 0)}
    return series_contents([SeriesEntry.of_contents(time, contents) for time, contents in steps.items()], ())


def _read_zone(names: list[str], settings: dict[str, str], stream: TextStream) -> FileContents:
    for name in _REFUSED:
        if settings.get(name, "0") != "0":
            raise FileError(f"a zone with {name} is not supported. Save the data as .vtu in ParaView.")
    kind = settings.get("ZONETYPE", settings.get("ET", "ORDERED"))
    if kind == "ORDERED":
        grid_shape = [_count({"J": "1", "K": "1"} | settings, axis, f"points along {axis}") for axis in "IJK"]
        point_count, cell_count = prod(grid_shape), grid_cell_count(grid_shape)
    elif kind.removeprefix("FE") in _CELLS:
        point_count, cell_count = _count(settings, "N", "NODES"), _count(settings, "E", "ELEMENTS")
        check_size(points=point_count, cells=cell_count)
    else:
        raise FileError(f"a zone of type {kind} is not supported. Write one of finite elements, such as FETRIANGLE.")

    on_cells = _cell_centred(settings.get("VARLOCATION", ""), len(names))
    packing = settings.get("DATAPACKING", settings.get("F", ""))
    if kind == "ORDERED" and not (packing or any(on_cells)):
        # The default changed from POINT to BLOCK, and no cells are listed that would show a misread.
        raise FileError("an ordered zone does not say how its numbers are packed. Add DATAPACKING=POINT or =BLOCK.")
    if packing.endswith("POINT"):
        columns = list(stream.records(point_count, NumberColumns("f8", len(names)))[0].T)
    else:
        columns = [take(stream, "f8", cell_count if own else point_count) for own in on_cells]
    if kind == "ORDERED":
        cell_blocks = [grid_block(grid_shape)]
    else:
        shape, size = _CELLS[kind.removeprefix("FE")]
        cell_blocks = numbered_blocks([(shape, stream.records(cell_count, NumberColumns("i8", size))[0] - 1)])
    stream.check_end()

    variables = list(zip(names, columns, on_cells, strict=True))
    at_points = {name: column for name, column, own in variables if not own}
    cell_data = {name: column for name, column, own in variables if own}
    points = np.column_stack([at_points.pop(name) for name in _coordinate_names(list(at_points), names)])
    numbers = (np.arange(point_count) + 1, np.arange(cell_count) + 1)
    return FileContents.of_snapshot(
        Snapshot(RawMesh(points, cell_blocks, (), *numbers, cell_data=cell_data), at_points)
    )


def _variables_and_zones(path: Path) -> tuple[list[str], list[str]]:
    """The names of the variables, and the text of each zone."""
    text = text_of(path)
    if text.startswith("#!TDV"):
        raise FileError("this is Tecplot's binary format, which is not read. Write the data file as ASCII.")
    _, *words_and_bodies = _RECORD.split(re.sub(r"\n[ \t]*#.*", "", "\n" + text))
    records = list(zip(map(str.upper, words_and_bodies[::2]), words_and_bodies[1::2], strict=True))
    zones, variables = ([body for word, body in records if word == own] for own in ("ZONE", "VARIABLES"))
    if not (zones and variables):
        raise FileError("there are no VARIABLES and ZONE, so this is no Tecplot mesh. Give a mesh file.")
    words = re.findall(rf'{_QUOTED}|[^\s,="]+', variables[0])
    return distinct_names(word.strip('"').strip() for word in words), zones


def _count(settings: dict[str, str], short: str, long: str) -> int:
    value = settings.get(short, settings.get(long, ""))
    if not value.isdecimal():
        raise FileError(f"the zone does not give its number of {long}. Add it.")
    return int(value)


def _numbers(data: str) -> Floats:
    """The numbers of a zone, with repetitions written out."""
    data = data.replace(",", " ")
    if "*" in data:
        count = sum(int(found[1]) for found in _REPETITION.finditer(data))
        if count > _MOST_VALUES_PER_BYTE * len(data):
            raise LimitError(f"{count:,} repeated values are too many for a file of this size. Write them out.")
        check_size(values=count)
        data = _REPETITION.sub(lambda found: f"{found[2]} " * int(found[1]), data)
    return reals(data.encode())


def _cell_centred(locations: str, count: int) -> list[bool]:
    """Whether each variable is given on the cells: by ([3-5,7]=CELLCENTERED), or by (NODAL,NODAL,CELLCENTERED)."""
    if "[" not in locations:
        words = re.findall(r"\w+", locations)
        return [words[index : index + 1] == ["CELLCENTERED"] for index in range(count)]
    lists = re.findall(r"\[([^]]*)\]\s*=\s*CELLCENTERED", locations)
    ranges = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ",".join(lists))
    return [any(int(first) <= number <= int(last or first) for first, last in ranges) for number in range(1, count + 1)]


def _coordinate_names(nodal_names: list[str], all_names: list[str]) -> list[str]:
    """The variables that are x and perhaps y and z."""
    axes = sorted((found[1].lower(), name) for name in all_names if (found := _COORDINATE.fullmatch(name)))
    letters = "".join(letter for letter, _ in axes)
    if letters not in ("x", "xy", "xz", "xyz") or not all(name in nodal_names for _, name in axes):
        raise FileError("it is not clear which variables are the coordinates of the nodes. Call them X, Y and Z.")
    return [name for _, name in axes]
