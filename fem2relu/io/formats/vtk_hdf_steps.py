"""One step of one data set in a VTKHDF file.

The arrays of all parts and all steps stand end to end. Tables such as NumberOfPoints give the length of each part, and
those in the group Steps tell where each step starts. A grid has one part, and its arrays have an axis for the steps.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.pieces import joined_pieces
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.hdf5_files import opened, read_dataset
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
from fem2relu.io.formats.vtk_data_set import ROLES, VtkArray, data_set_contents
from fem2relu.io.formats.vtk_polyhedra import POLYHEDRON, FaceTables
from fem2relu.io.reading import check_size

GRIDS = ("ImageData", "RectilinearGrid", "StructuredGrid")
#: The groups of polydata, in the order of `POLYDATA_TYPES`.
_POLYDATA_SECTIONS = ("Vertices/", "Lines/", "Polygons/", "Strips/")


class _RowSpan(NamedTuple):
    start: int
    size: int


def kind_of(group: h5py.Group) -> str:
    """The type of a data set. Version 1 leaves it out."""
    return _as_text(group.attrs.get("Type", "ImageData" if "WholeExtent" in group.attrs else "UnstructuredGrid"))


def _as_text(attribute: object) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def times_of(group: h5py.Group) -> list[float]:
    """The time of each step of a data set. A steady one has none."""
    count = int(np.ravel(group["Steps"].attrs.get("NSteps", 0))[0]) if "Steps" in group else 0
    times = _rows(group["Steps/Values"], _RowSpan(0, count)).astype(float) if count else np.empty(0)
    if not np.isfinite(times).all():
        raise ValueError("a time is not finite")
    return times.tolist()


def _rows(dataset: h5py.Dataset, span: _RowSpan) -> Stored:
    """Some rows of an array, which must have them."""
    if not 0 <= span.start <= span.start + span.size <= len(dataset):
        raise ValueError(f"{dataset.name} has {len(dataset):,} rows, and not {span.size:,} from row {span.start:,}")
    return read_dataset(dataset, slice(span.start, span.start + span.size))


def _read_later(path: Path, name: str, span: _RowSpan, components: int) -> Stored:
    with opened(path) as file:
        return _rows(file[name], span).reshape((-1, components) if components > 1 else -1)


class VtkHdfStep:
    """A step, from 0, of the data set in the group `name` of an open file."""

    def __init__(self, path: Path, file: h5py.File, name: str, step: int) -> None:
        self._path = path
        self._name = name
        self._group = file[name]
        self._kind = kind_of(self._group)
        self._step = step

    def contents(self) -> FileContents:
        """The steady contents. The point data is read when it is asked for."""
        if self._kind in GRIDS:
            return self._grid()
        check_size(points=int(self._sizes("NumberOfPoints").sum()))
        return joined_pieces([self._part(part) for part in range(self._parts.size)])

    def _entry(self, table: str, default: int = 0, column: int = 0) -> int:
        """What a table of the group Steps says of this step."""
        if f"Steps/{table}" not in self._group:
            return default
        return int(_rows(self._group[f"Steps/{table}"], _RowSpan(self._step, 1)).ravel()[column])

    def _array(self, data: str, name: str, span: _RowSpan, components: int) -> VtkArray:
        """One array of the group `data`, which is PointData or CellData."""
        dataset = self._group[data][name]
        kind = "U" if dataset.dtype.kind in "SO" else dataset.dtype.kind
        role = _as_text(dataset.attrs.get("Attribute", ""))
        read = partial(_read_later, self._path, f"{self._name}/{data}/{name}", span, components)
        return VtkArray(role if role in ROLES else name, components, kind, read)

    # ---- Unstructured grids and polydata ----

    @cached_property
    def _parts(self) -> _RowSpan:
        """The rows of this step's parts in the tables of lengths."""
        usual_count = len(self._group["NumberOfPoints"]) // max(len(times_of(self._group)), 1)
        return _RowSpan(self._entry("PartOffsets"), self._entry("NumberOfParts", usual_count))

    def _sizes(self, table: str) -> Stored:
        return _rows(self._group[table], self._parts).astype(np.int64)

    def _span(self, part: int, sizes_table: str, steps_table: str, column: int = 0) -> _RowSpan:
        """The rows of one part in an array, from the tables of its lengths and of the starts of its steps."""
        sizes = self._sizes(sizes_table)
        return _RowSpan(self._entry(steps_table, 0, column) + int(sizes[:part].sum()), int(sizes[part]))

    def _face_span(self, part: int, sizes_table: str, steps_table: str) -> _RowSpan:
        """As `_span`, for the arrays of faces. VTK 9.7 fills their tables of steps part by part, which is no use."""
        if self._parts.size == 1:
            return self._span(part, sizes_table, steps_table)
        sizes = _rows(self._group[sizes_table], _RowSpan(0, self._parts.start + part + 1))
        return _RowSpan(int(sizes[:-1].sum()), int(sizes[-1]))

    def _lists(self, part: int, items: str, item_span: _RowSpan, ends: str, span: _RowSpan) -> tuple[Stored, Stored]:
        """The items of one part's lists, and where each list ends. Every part has one offset more than lists."""
        span = span._replace(start=span.start + self._parts.start + part + 1)
        return _rows(self._group[items], item_span), _rows(self._group[ends], span)

    def _part(self, part: int) -> FileContents:
        point_span = self._span(part, "NumberOfPoints", "PointOffsets")
        if not point_span.size:
            return data_set_contents(np.empty((0, 3)), NO_CELLS, [], [])
        prefixes = _POLYDATA_SECTIONS if self._kind == "PolyData" else ("",)
        spans = [self._span(part, f"{own}NumberOfCells", "CellOffsets", i) for i, own in enumerate(prefixes)]
        check_size(cells=sum(span.size for span in spans))
        sections = [self._cells(part, prefixes[column], column, span) for column, span in enumerate(spans)]
        cells = concatenated_cells(sections) if self._kind == "PolyData" else sections[0]
        cell_span = _RowSpan(sum(span.start for span in spans), len(cells.types))
        first_cell = sum(self._entry("CellOffsets", 0, column) for column in range(len(prefixes)))
        return data_set_contents(
            _rows(self._group["Points"], point_span).reshape(point_span.size, -1),
            cells,
            self._listed_arrays("PointData", point_span, self._entry("PointOffsets")),
            self._listed_arrays("CellData", cell_span, first_cell),
        )

    def _cells(self, part: int, prefix: str, column: int, span: _RowSpan) -> FlatCells:
        """The cells of an unstructured grid, or those of the section `prefix` of polydata."""
        if not span.size:
            return NO_CELLS
        node_span = self._span(part, f"{prefix}NumberOfConnectivityIds", "ConnectivityIdOffsets", column)
        nodes = self._lists(part, f"{prefix}Connectivity", node_span, f"{prefix}Offsets", span)
        if prefix:
            return FlatCells.of_type(*nodes, POLYDATA_TYPES[column])
        cells = FlatCells(*nodes, _rows(self._group["Types"], span))
        if POLYHEDRON not in cells.types:
            return cells
        node_span = self._face_span(part, "NumberOfFaceConnectivityIds", "FaceConnectivityOffsets")
        face_span = self._face_span(part, "NumberOfFaces", "FaceOffsetsOffsets")
        use_span = self._face_span(part, "NumberOfPolyhedronToFaceIds", "PolyhedronToFaceIdOffsets")
        nodes_of_faces = self._lists(part, "FaceConnectivity", node_span, "FaceOffsets", face_span)
        faces_of_cells = self._lists(part, "PolyhedronToFaces", use_span, "PolyhedronOffsets", span)
        return cells._replace(faces=FaceTables(*nodes_of_faces, *faces_of_cells))

    def _listed_arrays(self, data: str, span: _RowSpan, step_start: int) -> list[VtkArray]:
        """The data of the points or cells in `span`. Their step starts at `step_start`, and an array's may not."""
        arrays = []
        for name, dataset in self._group.get(data, {}).items():
            start = span.start - step_start + self._entry(f"{data}Offsets/{name}", step_start)
            arrays.append(self._array(data, name, span._replace(start=start), prod(dataset.shape[1:])))
        return arrays

    # ---- Grids ----

    def _grid(self) -> FileContents:
        attributes = self._group.attrs
        if self._kind == "ImageData":
            indices = [range(first, last + 1) for first, last in np.reshape(attributes["WholeExtent"], (3, 2)).tolist()]
            shape = [axis.stop - axis.start for axis in indices]
        else:
            shape = np.ravel(attributes["Dimensions"]).tolist()
        cell_count = grid_cell_count(shape)
        point_arrays = self._grid_arrays("PointData", prod(shape))
        cell_arrays = self._grid_arrays("CellData", cell_count)
        points: Stored
        if self._kind == "ImageData":
            points = image_points(indices, *map(attributes.get, ("Origin", "Spacing", "Direction")))
        elif self._kind == "RectilinearGrid":
            points = grid_points(*map(self._coordinates, "XYZ", shape))
        else:
            dataset = self._group["Points"]
            points = _rows(dataset, self._grid_span(dataset, "PointOffsets")).reshape(prod(shape), -1)
        return data_set_contents(points, grid_cells(shape), point_arrays, cell_arrays)

    def _coordinates(self, axis: str, count: int) -> Stored:
        return _rows(self._group[f"{axis}Coordinates"], _RowSpan(self._entry(f"{axis}CoordinatesOffsets"), count))

    def _grid_span(self, dataset: h5py.Dataset, steps_table: str) -> _RowSpan:
        """The rows of this step in an array of a grid: all if it is steady, and else one."""
        return _RowSpan(self._entry(steps_table, self._step), 1) if self._has_steps else _RowSpan(0, len(dataset))

    @cached_property
    def _has_steps(self) -> bool:
        return bool(times_of(self._group))

    def _grid_arrays(self, data: str, count: int) -> Sequence[VtkArray]:
        """The data of a grid's `count` points or cells. It must bear that count out, before the points are made."""
        arrays = []
        fits = []
        for name, dataset in self._group.get(data, {}).items():
            span = self._grid_span(dataset, f"{data}Offsets/{name}")
            components, rest = divmod(span.size * prod(dataset.shape[1:]), count)
            fits.append(not rest)
            arrays.append(self._array(data, name, span, 1 if rest else components))
        if arrays and not any(fits):
            raise ValueError(f"no array of {data} fits the {count:,} rows of the grid")
        return arrays
