"""The XML of legacy DOLFIN: a mesh, the markers within it, and those in files such as mesh_facet_region.xml."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from xml.parsers import expat

import numpy as np

from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.io.contents.fields import FileContents, Snapshot
from fem2relu.io.contents.markers import CellSides, positions_by_value, with_markers, with_sides
from fem2relu.io.contents.partial_values import scattered
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh, Stored
from fem2relu.io.formats.declared import check_count
from fem2relu.io.formats.text_numbers import as_integers, reals
from fem2relu.io.reading import check_file, check_size, explained
from fem2relu.support.arrays import Floats, Ints

#: The shape of each type of cell, and its corners in cyclic order. DOLFIN lists those of quads and hexahedra by rows.
_CELLS = {
    "interval": ("line", [0, 1]),
    "triangle": ("triangle", [0, 1, 2]),
    "quadrilateral": ("quad", [0, 1, 3, 2]),
    "tetrahedron": ("tetra", [0, 1, 2, 3]),
    "hexahedron": ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6]),
}
#: The attributes of the elements that are the rows of a table. Those of a vertex depend on the dimension.
_COLUMNS = {
    "entity": ("index", "value"),
    "value": ("cell_index", "local_entity", "value"),
    **{name: ("index", *(f"v{corner}" for corner in corners)) for name, (_, corners) in _CELLS.items()},
}
_TABLES = ("vertices", "cells", "mesh_function", "mesh_value_collection")
# Enough of a file's start to hold the tag of a function on the mesh.
_HEADER_BYTES = 1000


@dataclass
class _DolfinTable:
    """An element such as <cells>, and the elements within it."""

    tag: str
    attributes: dict[str, str]
    #: The tag of the rows, and the numbers of each as text.
    row_tag: str = ""
    rows: list[str] = field(default_factory=list)

    def numbers(self) -> Floats:
        """(rows, columns), in the order of the file."""
        check_count(f"rows in <{self.tag}>", int(self.attributes.get("size", len(self.rows))), len(self.rows))
        return reals(" ".join(self.rows).encode()).reshape(len(self.rows), -1)

    def by_index(self) -> Floats:
        """(rows, columns − 1), in the order of the first column, which must count the rows from 0."""
        numbers = self.numbers()
        order = np.argsort(numbers[:, 0], kind="stable")
        if not np.array_equal(numbers[order, 0], np.arange(len(order))):
            raise FileError(f"the indices in <{self.tag}> do not count its rows from 0. Correct them.")
        return numbers[order, 1:]


def read(path: Path) -> FileContents:
    """The mesh, with its markers as numbered groups, and the other functions on its cells as cell data."""
    tables = _tables(path)
    vertices, cells = ([table for table in tables if table.tag == tag] for tag in ("vertices", "cells"))
    if len(vertices) != 1 or len(cells) != 1:
        raise FileError("this is not one mesh in DOLFIN's XML. Give the file that has its <vertices> and <cells>.")
    points = vertices[0].by_index()
    nodes = as_integers(cells[0].by_index())
    mesh = RawMesh(points, numbered_blocks([(_CELLS[cells[0].row_tag][0], nodes)]))

    cell_data: dict[str, Stored] = {}
    sides: list[CellSides] = []
    others = _function_files(path)
    for name, file in [("domains", path), *others.items()]:
        try:
            with explained(file):
                for table in tables if file == path else _tables(file):
                    if table.tag.startswith("mesh_"):
                        _read_function(mesh, name, table, cell_data, sides)
        except Fem2ReluError as error:
            mesh = mesh.with_notes(f"Left out the markers in {error}")
    mesh = with_sides(with_markers(replace(mesh, cell_data=cell_data)), sides)
    # The marked facets are cells too, on which the functions have no value.
    cell_data = {
        name: scattered(values[:, None], np.arange(len(values)), mesh.cell_count) for name, values in cell_data.items()
    }
    return FileContents.of_snapshot(Snapshot(replace(mesh, cell_data=cell_data), {}), others.values())


def _function_files(path: Path) -> dict[str, Path]:
    """The files of functions on the mesh, by the rest of their names. mesh_2_cells.xml belongs to mesh_2.xml."""
    files = sorted(filter(Path.is_file, path.parent.glob(f"{glob.escape(path.stem)}_*.xml")))
    other_meshes = tuple(f"{file.stem}_" for file in files if not _is_function(file))
    return {
        file.stem.removeprefix(f"{path.stem}_"): file
        for file in files
        if _is_function(file) and not file.stem.startswith(other_meshes)
    }


def _is_function(path: Path) -> bool:
    """Whether a file holds a function on a mesh, and not another mesh or a solution."""
    with path.open("rb") as stream:
        start = stream.read(_HEADER_BYTES)
    return b"<vertices" not in start and (b"<mesh_function" in start or b"<mesh_value_collection" in start)


def _tables(path: Path) -> list[_DolfinTable]:
    """The tables of a file that have rows, or declare some."""
    check_file(path)
    tables: list[_DolfinTable] = []
    getters = {tag: itemgetter(*columns) for tag, columns in _COLUMNS.items()}

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag in getters and tables:
            tables[-1].row_tag = tag
            tables[-1].rows.append(" ".join(getters[tag](attributes)))
        elif tag in _TABLES:
            check_size(**{"points" if tag == "vertices" else "cells": int(attributes.get("size", 0))})
            tables.append(_DolfinTable(tag, attributes))
        elif tag == "mesh":
            getters["vertex"] = itemgetter("index", *"xyz"[: int(attributes["dim"])])

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with path.open("rb") as stream:
        parser.ParseFile(stream)
    return [table for table in tables if table.rows or int(table.attributes.get("size", 0))]


def _read_function(
    mesh: RawMesh, name: str, table: _DolfinTable, cell_data: dict[str, Stored], sides: list[CellSides]
) -> None:
    """Add a function on the cells to `cell_data`, or markers on the facets to `sides`."""
    (cell_block,) = mesh.cell_blocks
    dim = int(table.attributes["dim"])
    if table.row_tag == "value" and dim == cell_block.dim - 1 and cell_block.size == cell_block.dim + 1:
        # The numbers of a second function would run together with those of the first.
        sides += list(_marked_sides(mesh, as_integers(table.numbers()), prefix=f"{name}." if sides else ""))
    elif table.row_tag == "value" and dim == cell_block.dim:
        cells, _, given = table.numbers().T
        values = np.zeros(len(cell_block.ids))
        values[_checked_cells(cells, len(values))] = given
        cell_data[name] = _typed(values, table)
    elif dim >= cell_block.dim and len(table.rows) == len(cell_block.ids):
        cell_data[name] = _typed(table.by_index().ravel(), table)
    else:
        raise FileError(
            "only those of cells, and those of facets that are given by their cells, can be placed. "
            "Convert the original mesh to XDMF, or give it directly."
        )


def _typed(values: Floats, table: _DolfinTable) -> Stored:
    return values if table.attributes.get("type") in ("double", "float") else as_integers(values)


def _checked_cells(cells: Stored, count: int) -> Stored:
    if not ((cells >= 0) & (cells < count)).all():
        raise FileError("they refer to cells that the mesh does not have. Write them again, for this mesh.")
    return as_integers(cells)


def _marked_sides(mesh: RawMesh, rows: Ints, prefix: str) -> Iterator[CellSides]:
    """The facets in rows of a cell, a local facet and a marker. Facet i lies opposite the i-th lowest vertex.

    With a `prefix`, the groups have names that start with it, and no numbers.
    """
    (cell_block,) = mesh.cell_blocks
    cells, facets, markers = rows.T
    _checked_cells(cells, len(cell_block.ids))
    ordered = cell_block._replace(nodes=np.sort(cell_block.nodes, axis=1))
    for marker, own in positions_by_value(markers).items():
        group = PhysicalGroup(f"{prefix}{marker}") if prefix else PhysicalGroup("", marker)
        for facet in range(cell_block.size):
            # The facets of an interval are its vertices, in their own order.
            corners = [facet] if cell_block.dim == 1 else np.delete(np.arange(cell_block.size), facet).tolist()
            yield CellSides(group, ordered, cells[own[facets[own] == facet]], corners)
