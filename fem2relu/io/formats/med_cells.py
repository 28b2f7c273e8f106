"""The points and cells of a MED mesh: those that it lists by their types, and those of a structured grid."""

from collections.abc import Sequence
from typing import NamedTuple

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.raw_mesh import Polyhedra, Stored
from fem2relu.io.formats.med_arrays import array, children, table
from fem2relu.io.formats.vtk_cells import grid_block, grid_points, polygon_blocks
from fem2relu.io.formats.vtk_polyhedra import lists_with_ends, prisms
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints

_TYPES_BY_SHAPE = {
    "vertex": "PO1",
    "line": "SE2 SE3 SE4",
    "triangle": "TR3 TR6 TR7",
    "quad": "QU4 QU8 QU9",
    "tetra": "TE4 T10",
    "pyramid": "PY5 P13",
    "wedge": "PE6 P15 P18",
    "hexahedron": "HE8 H20 H27",
}
#: The shape of the cells of each type. Its name ends in their number of nodes.
_SHAPES = {name: shape for shape, names in _TYPES_BY_SHAPE.items() for name in names.split()}
#: The type of the cells of a grid of each dimension.
_GRID_TYPES = ("PO1", "SE2", "QU4", "HE8")
#: Cells, and the faces and edges that a file may list apart from them.
_ENTITIES = ("MAI", "FAC", "ARE")


class MedCells(NamedTuple):
    """The cells of one type."""

    #: The type, such as TR3, or FAC.TR3 for faces that are listed apart.
    name: str
    #: What holds their numbers and families.
    group: h5py.Group
    ids: Ints
    #: One block, or for polygons one for each size.
    cell_blocks: Sequence[CellBlock] = ()
    polyhedra: Polyhedra | None = None


def listed_cells(tables: h5py.Group, space_dim: int) -> tuple[Stored, list[MedCells]]:
    """The points and the cells of an unstructured mesh."""
    check_size(points=tables["NOE/COO"].size // space_dim)
    points = table(tables["NOE/COO"], space_dim)
    cells: list[MedCells] = []
    for entity in _ENTITIES:
        for type_name, group in children(tables, entity).items():
            own = _cells(type_name, group, first_id=sum(len(earlier.ids) for earlier in cells))
            cells.append(own if entity == "MAI" else own._replace(name=f"{entity}.{type_name}"))
    return points, cells


def _cells(type_name: str, group: h5py.Group, first_id: int) -> MedCells:
    if type_name not in (*_SHAPES, "POG", "POE", "O12"):
        kind = "quadratic polygons" if type_name == "PO2" else f"cells of type {type_name}"
        raise FileError(f"{kind} are not supported. In Salome, split them into triangles or tetrahedra.")
    if "NOD" not in group:
        raise FileError("the cells are given by their faces, which is not supported. Export nodal connectivity.")
    if type_name in ("POG", "POE"):
        # INN tells where the nodes of each polygon or face start, and IFN where the faces of each polyhedron do.
        polygons = lists_with_ends(array(group["NOD"]) - 1, array(group["INN"])[1:] - 1)
        if type_name == "POG":
            ids = first_id + np.arange(polygons.length)
            return MedCells(type_name, group, ids, polygon_blocks(polygons, ids))
        faces = lists_with_ends(np.arange(polygons.length), array(group["IFN"])[1:] - 1)
        ids = first_id + np.arange(faces.length)
        return MedCells(type_name, group, ids, polyhedra=Polyhedra(ids, faces, polygons))
    # TE4 has 4 nodes, and T10 has 10.
    size = int(type_name[1:] if type_name[1].isdigit() else type_name[2:])
    check_size(cells=first_id + group["NOD"].size // size)
    nodes = table(group["NOD"], size).astype(np.int64, copy=False) - 1
    ids = first_id + np.arange(len(nodes))
    if type_name == "O12":
        return MedCells(type_name, group, ids, polyhedra=prisms(nodes, ids))
    return MedCells(type_name, group, ids, [CellBlock(_SHAPES[type_name], nodes, ids)])


def grid_cells_of(tables: h5py.Group, space_dim: int) -> tuple[Stored, list[MedCells]]:
    """The points and the cells of a grid. IN1 to IN3 have its coordinates along each axis, or else their numbers."""
    nodes = tables["NOE"]
    axes = [array(nodes[name]) for name in ("IN1", "IN2", "IN3") if name in nodes]
    cell_block = grid_block([int(axis[0]) if "COO" in nodes else len(axis) for axis in axes])
    points = table(nodes["COO"], space_dim) if "COO" in nodes else grid_points(*axes)
    name = _GRID_TYPES[cell_block.dim]
    # A grid without families may have no group for its cells.
    return points, [MedCells(name, tables.get(f"MAI/{name}", tables), cell_block.ids, [cell_block])]
