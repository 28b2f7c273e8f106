"""The points and cells that a mesh_topology variable of UGRID describes: edges, faces of any size, or volumes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from netCDF4 import Dataset, Variable

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.fields import Location
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.formats.declared import check_stored
from fem2relu.io.formats.text_numbers import as_integers
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints

#: UGRID's word for the cells of each dimension, and their shapes by their number of nodes.
_CELLS: dict[str, Mapping[int, str]] = {
    "volume": {4: "tetra", 5: "pyramid", 6: "wedge", 8: "hexahedron"},
    "face": {3: "triangle"},
    "edge": {2: "line"},
}
#: For each axis, what the standard name or else the name of its coordinate looks like. Projected ones come first.
_AXES = (
    (r"projection_x_coordinate|(.*_)?x", r"(.*_)?lon(gitude)?"),
    (r"projection_y_coordinate|(.*_)?y", r"(.*_)?lat(itude)?"),
)


class UgridMesh(NamedTuple):
    raw: RawMesh
    #: The netCDF dimensions of its nodes and of its cells.
    dimensions: Mapping[Location, str]


def attribute(variable: Variable, name: str, default: str = "") -> str:
    """An attribute as text."""
    return str(variable.getncattr(name)).strip() if name in variable.ncattrs() else default


def read_mesh(path: Path, file: Dataset, topology: Variable) -> UgridMesh:
    """The mesh of one topology, with the cells of the highest dimension that it lists."""
    word = next((word for word in _CELLS if attribute(topology, f"{word}_node_connectivity")), None)
    if word is None or attribute(topology, "coordinate_space"):
        raise FileError(
            f"the mesh {topology.name!r} lists no cells, or places its nodes along the branches of a network. "
            "Give it node_coordinates in space, and a face_node_connectivity or an edge_node_connectivity."
        )
    coordinates = _in_order([_named(path, file, name) for name in attribute(topology, "node_coordinates").split()])
    connectivity = _named(path, file, attribute(topology, f"{word}_node_connectivity"))
    cell_dimension = attribute(topology, f"{word}_dimension")
    if cell_dimension not in connectivity.dimensions:
        cell_dimension = connectivity.dimensions[0]
    check_size(points=coordinates[0].size, cells=len(file.dimensions[cell_dimension]))

    # The factor turns whole numbers into reals, which can hold NaN, and leaves single precision as it is.
    points = np.ma.filled(np.ma.column_stack([variable[:] for variable in coordinates]) * np.float32(1), np.nan)
    first = int(float(attribute(connectivity, "start_index", "0")))
    table = np.moveaxis(connectivity[:], connectivity.dimensions.index(cell_dimension), 0)
    nodes = as_integers(np.ma.filled(np.ma.masked_invalid(table.astype(float)) - first, -1))
    numbers = (first + np.arange(len(points)), first + np.arange(len(nodes)))
    raw = RawMesh(points, _cell_blocks(word, nodes, first), (), *numbers)
    if any(attribute(variable, "units").startswith("degree") for variable in coordinates):
        raw = raw.with_notes("Took longitude and latitude, in degrees, as the coordinates of a plane.")
    return UgridMesh(raw, {"nodes": coordinates[0].dimensions[0], "cells": cell_dimension})


def _named(path: Path, file: Dataset, name: str) -> Variable:
    """A variable of a mesh, once the file is known to hold it."""
    if name not in file.variables:
        raise FileError(
            f"the mesh needs the variable {name!r}, which is not in this file. Copy it from the mesh's file."
        )
    check_stored(path, file[name].size * np.dtype(file[name].dtype).itemsize)
    return file[name]


def _in_order(coordinates: list[Variable]) -> list[Variable]:
    """The coordinates as x, y and perhaps z. A file may list them in any order, and both projected and not."""
    if not coordinates or any(variable.ndim != 1 for variable in coordinates):
        raise FileError("a mesh has no node_coordinates of one dimension, which stay in place. Add them.")

    def matching(pattern: str) -> list[Variable]:
        return [own for own in coordinates if re.fullmatch(pattern, attribute(own, "standard_name", own.name), re.I)]

    along_axes = [[variable for pattern in patterns for variable in matching(pattern)] for patterns in _AXES]
    if not all(along_axes):
        return coordinates
    horizontal = {variable.name for along in along_axes for variable in along}
    return [along[0] for along in along_axes] + [own for own in coordinates if own.name not in horizontal]


def _cell_blocks(word: str, nodes: Ints, first: int) -> list[CellBlock]:
    """A block for each size. A row of `nodes` is filled up with negative numbers, or with one of its own nodes."""
    is_node = nodes >= 0
    if word == "face":
        is_node[:, 3:] &= (nodes[:, 3:] != nodes[:, 2:-1]) & (nodes[:, 3:] != nodes[:, :1])
    cell_blocks = []
    for size, ids in rows_of_each(is_node.sum(axis=1)):
        shape = _CELLS[word].get(size, "polygon" if word == "face" and size > 3 else None)
        if shape is None:
            raise FileError(
                f"{word} {first + ids[0]} has {size} nodes from the start_index {first} on, which make no cell. "
                "Check start_index and _FillValue."
            )
        cell_blocks.append(CellBlock(shape, nodes[ids][is_node[ids]].reshape(-1, size), ids))
    return cell_blocks
