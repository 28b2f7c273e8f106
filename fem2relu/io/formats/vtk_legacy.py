"""Legacy .vtk files up to version 5.1: a data set of one of five kinds, and then its point data and cell data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.raw_mesh import NO_INDICES, Stored
from fem2relu.io.formats.vtk_cells import (
    NO_CELLS,
    POLYDATA_TYPES,
    FlatCells,
    concatenated_cells,
    grid_cell_count,
    grid_cells,
    grid_points,
    image_points,
)
from fem2relu.io.formats.vtk_data_set import VtkArray, data_set_contents, kind_not_read
from fem2relu.io.formats.vtk_legacy_stream import TEXT_TYPES, LegacyStream
from fem2relu.io.reading import check_size, mapped, truncated
from fem2relu.support.arrays import Ints

_GRIDS = ("STRUCTURED_POINTS", "RECTILINEAR_GRID", "STRUCTURED_GRID")
_KINDS = ("UNSTRUCTURED_GRID", "POLYDATA", *_GRIDS)
#: The sections of polydata, in the order of `POLYDATA_TYPES`.
_POLYDATA_SECTIONS = ("VERTICES", "LINES", "POLYGONS", "TRIANGLE_STRIPS")
_AXES = ("X_COORDINATES", "Y_COORDINATES", "Z_COORDINATES")
#: The arrays whose header is "keyword name type", with their numbers of components.
_COMPONENTS = {
    "VECTORS": 3,
    "NORMALS": 3,
    "TENSORS": 9,
    "TENSORS6": 6,
    "GLOBAL_IDS": 1,
    "PEDIGREE_IDS": 1,
    "EDGE_FLAGS": 1,
}
# Colours are bytes, which text gives as shares of this.
_BRIGHTEST = 255


@dataclass
class _LegacySections:
    """What has been read of a file."""

    #: The arrays of the geometry, by their keywords.
    arrays: dict[str, Stored] = field(default_factory=dict)
    #: The connectivity and ends of each list of cells, by its keyword.
    cell_lists: dict[str, tuple[Ints, Ints]] = field(default_factory=dict)
    #: A grid's number of points along x, y and z, and the index of the first.
    shape: tuple[int, ...] = ()
    first_index: tuple[int, ...] = (0, 0, 0)
    #: The arrays of "POINT_DATA" and of "CELL_DATA", and the numbers of rows that those declare.
    data: dict[str, list[VtkArray]] = field(default_factory=dict)
    row_counts: dict[str, int] = field(default_factory=dict)

    def array(self, keyword: str) -> Stored:
        if keyword not in self.arrays:
            raise truncated(f"{keyword} is missing")
        return self.arrays[keyword]


def read(path: Path) -> FileContents:
    with path.open("rb") as file, mapped(path) as data:
        stream = LegacyStream(file, data)
        kind = _read_header(stream)
        sections = _read_sections(stream)
    points, cells = _grid(kind, sections) if kind in _GRIDS else (sections.array("POINTS"), _cells(kind, sections))
    return data_set_contents(points, cells, sections.data.get("POINT_DATA", []), sections.data.get("CELL_DATA", []))


def _read_header(stream: LegacyStream) -> str:
    """Read the version, the title and the encoding. Returns the kind of the data set."""
    first_line = stream.line().removeprefix("\ufeff")
    if first_line.startswith("<"):
        raise FileError("this is XML, not a legacy file. Give it the suffix of its kind, such as .vtu.")
    if not first_line.lower().startswith("# vtk datafile"):
        raise FileError("the first line is not '# vtk DataFile Version'. Remove any text before that.")
    stream.line()
    encoding = stream.keyword()
    if encoding not in ("ASCII", "BINARY"):
        raise ValueError("the third line is neither ASCII nor BINARY")
    stream.is_text = encoding == "ASCII"
    if stream.accept("FIELD"):
        raise FileError("this holds only arrays, and no mesh. Export the mesh too.")
    if not stream.accept("DATASET"):
        raise ValueError("DATASET is missing")
    kind = stream.word().upper()
    if kind not in _KINDS:
        raise kind_not_read(kind)
    return kind


def _read_sections(stream: LegacyStream) -> _LegacySections:
    sections = _LegacySections()
    # Arrays before the point data and cell data belong to the data set as a whole, such as its time.
    arrays: list[VtkArray] = []
    row_count = 0
    while keyword := stream.keyword():
        if keyword in sections.arrays or keyword in sections.cell_lists:
            raise ValueError(f"{keyword} comes twice")
        if keyword in ("POINT_DATA", "CELL_DATA"):
            row_count = sections.row_counts[keyword] = stream.count()
            arrays = sections.data.setdefault(keyword, [])
        elif keyword.startswith("#"):
            stream.line()
        elif not _read_geometry(stream, keyword, sections):
            arrays += _read_data(stream, keyword, row_count)
    return sections


def _read_geometry(stream: LegacyStream, keyword: str, sections: _LegacySections) -> bool:
    """Read the section that `keyword` opens into `sections`. Returns False if it is none of the geometry."""
    if keyword == "POINTS":
        count = stream.count()
        check_size(points=count)
        sections.arrays[keyword] = stream.array(3 * count, stream.word(), 3).reshape(count, 3)
    elif keyword in _AXES:
        sections.arrays[keyword] = stream.array(stream.count(), stream.word())
    elif keyword == "CELL_TYPES":
        count = stream.count()
        check_size(cells=count)
        sections.arrays[keyword] = stream.array(count, "int")
    elif keyword == "CELLS" or keyword in _POLYDATA_SECTIONS:
        sections.cell_lists[keyword] = _read_cell_list(stream)
    elif keyword == "DIMENSIONS":
        sections.shape = tuple(stream.count() for _ in _AXES)
        grid_cell_count(sections.shape)
    elif keyword == "EXTENT":
        limits = [(int(stream.word()), int(stream.word())) for _ in _AXES]
        sections.shape = tuple(last - first + 1 for first, last in limits)
        sections.first_index = tuple(first for first, _ in limits)
    elif keyword in ("ORIGIN", "SPACING", "ASPECT_RATIO", "DIRECTION"):
        numbers = [float(stream.word()) for _ in range(9 if keyword == "DIRECTION" else 3)]
        sections.arrays[keyword.replace("ASPECT_RATIO", "SPACING")] = np.array(numbers)
    else:
        return False
    return True


def _read_cell_list(stream: LegacyStream) -> tuple[Ints, Ints]:
    """The connectivity and the ends of a list of cells. Before version 5, each cell begins with its number of nodes."""
    count = stream.count()
    length = stream.count()
    check_size(cells=count - 1)
    if stream.accept("OFFSETS"):
        starts = stream.array(count, stream.word())
        if not stream.accept("CONNECTIVITY"):
            raise truncated("CONNECTIVITY is missing")
        return stream.array(length, stream.word()), starts[1:]

    numbers = stream.array(length, "int")
    # Most lists have cells of one size, and need no walk from each to the next.
    stride = int(numbers[0]) + 1 if length else 0
    if stride > 0 and count * stride == length and (numbers[::stride] == stride - 1).all():
        starts = np.arange(0, length, stride)
    else:
        starts = np.fromiter(_cell_starts(numbers.tolist()), np.int64)
    if len(starts) != count:
        raise ValueError(f"{count:,} cells are declared, but {len(starts):,} are given")
    return np.delete(numbers, starts), np.cumsum(numbers[starts])


def _cell_starts(numbers: list[int]) -> Iterator[int]:
    start = 0
    while start < len(numbers):
        yield start
        start += 1 + max(numbers[start], 0)


def _read_data(stream: LegacyStream, keyword: str, row_count: int) -> list[VtkArray]:
    """The arrays in the section of point data or cell data that `keyword` opens."""
    if keyword == "FIELD":
        stream.word()
        names = (stream.word() for _ in range(stream.count()))
        return [_read_field_array(stream, name) for name in names if name != "NULL_ARRAY"]
    if keyword not in ("SCALARS", "COLOR_SCALARS", "LOOKUP_TABLE", "TEXTURE_COORDINATES", *_COMPONENTS):
        raise ValueError(f"{keyword[:40]!r} stands where a keyword belongs")
    name = stream.word()
    if keyword == "LOOKUP_TABLE":
        _read_colours(stream, stream.count(), 4)
        return []
    if keyword == "COLOR_SCALARS":
        components = stream.count()
        return [_decoded(name, _read_colours(stream, row_count, components), row_count, components)]
    components = stream.count() if keyword == "TEXTURE_COORDINATES" else _COMPONENTS.get(keyword, 1)
    type_name = stream.word()
    if keyword == "SCALARS":
        components = stream.optional_count(1)
        if stream.accept("LOOKUP_TABLE"):
            stream.word()
    return [_read_array(stream, name, row_count, components, type_name)]


def _read_field_array(stream: LegacyStream, name: str) -> VtkArray:
    components = stream.count()
    return _read_array(stream, name, stream.count(), components, stream.word())


def _read_array(stream: LegacyStream, name: str, row_count: int, components: int, type_name: str) -> VtkArray:
    numbers = stream.array(row_count * components, type_name, components)
    if type_name.lower() in TEXT_TYPES:
        return VtkArray(name, components, "U", lambda: numbers)
    return _decoded(name, numbers, row_count, components)._replace(component_names=stream.component_names)


def _read_colours(stream: LegacyStream, row_count: int, components: int) -> Stored:
    """VTK writes any scalars of one byte as colours, markers too."""
    if stream.is_text:
        return (stream.array(row_count * components, "float", components) * _BRIGHTEST).round().astype(np.uint8)
    return stream.array(row_count * components, "unsigned_char", components)


def _decoded(name: str, numbers: Stored, row_count: int, components: int) -> VtkArray:
    if not components:
        raise ValueError(f"{name!r} has no components")
    return VtkArray.of(name, numbers if components == 1 else numbers.reshape(row_count, components))


def _cells(kind: str, sections: _LegacySections) -> FlatCells:
    """The cells of polydata or of an unstructured grid."""
    if kind == "POLYDATA":
        lists = [sections.cell_lists.get(keyword, (NO_INDICES, NO_INDICES)) for keyword in _POLYDATA_SECTIONS]
        pairs = zip(lists, POLYDATA_TYPES, strict=True)
        return concatenated_cells([FlatCells.of_type(nodes, ends, number) for (nodes, ends), number in pairs])
    if "CELLS" not in sections.cell_lists:
        return NO_CELLS
    return FlatCells(*sections.cell_lists["CELLS"], sections.array("CELL_TYPES"))


def _grid(kind: str, sections: _LegacySections) -> tuple[Stored, FlatCells]:
    """The points and cells of a grid. They are made only once the rest of the file bears out its dimensions."""
    shape = sections.shape
    if not shape:
        raise truncated("DIMENSIONS is missing")
    counts = {"POINT_DATA": prod(shape), "CELL_DATA": grid_cell_count(shape)}
    for keyword, row_count in sections.row_counts.items():
        if row_count != counts[keyword] and sections.data[keyword]:
            raise ValueError(f"{keyword} has {row_count:,} rows, but the grid needs {counts[keyword]:,}")
    if kind == "STRUCTURED_POINTS":
        first_and_count = zip(sections.first_index, shape, strict=True)
        indices = [range(first, first + count) for first, count in first_and_count]
        points = image_points(indices, *map(sections.arrays.get, ("ORIGIN", "SPACING", "DIRECTION")))
    elif kind == "RECTILINEAR_GRID":
        axes = [sections.array(keyword) for keyword in _AXES]
        if tuple(map(len, axes)) != shape:
            raise ValueError("the coordinates do not fit the dimensions")
        points = grid_points(*axes)
    else:
        points = sections.array("POINTS")
        if len(points) != prod(shape):
            raise ValueError("the points do not fit the dimensions")
    return points, grid_cells(shape)
