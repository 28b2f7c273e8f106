"""Salome's and code_aster's MED, which is an HDF5 file.

Each cell and node has the number of one family, and a family lists the groups that its members are in. The names in
the file are French: ENS_MAA for the meshes, NOE for nodes, MAI for cells, FAS for families, GRO for groups and CHA for
fields.
"""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.raw_mesh import NO_INDICES, PhysicalGroup, RawMesh
from fem2relu.io.formats.file_numbers import rows_of_each
from fem2relu.io.formats.med_arrays import array, children, opened, optional_integers, table, text
from fem2relu.io.formats.med_fields import read_fields
from fem2relu.io.formats.node_sets import with_node_sets_apart
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints
from fem2relu.support.text import listed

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
_OTHER_TYPES = {"POG": "polygons", "PO2": "quadratic polygons", "POE": "polyhedra", "O12": "hexagonal prisms"}
#: Cells, and the faces and edges that a file may list apart from them.
_ENTITIES = ("MAI", "FAC", "ARE")
_GROUP_NAME_BYTES = 80


def read(path: Path) -> FileContents:
    """The mesh with its groups, and its fields. The steps of nodal ones are read when they are asked for."""
    with opened(path) as file:
        name, notes = _chosen_mesh(file)
        mesh, cell_blocks = _mesh(file, name)
        mesh = with_node_sets_apart(mesh.with_notes(*notes))
        return FileContents(mesh, read_fields(path, file, mesh, cell_blocks))


def _chosen_mesh(file: h5py.File) -> tuple[str, list[str]]:
    """The name of the only mesh, or else of the one that all fields are on, with a note."""
    names = list(children(file, "ENS_MAA"))
    if not names:
        raise FileError("there is no MED mesh in this file. Write the fields together with their mesh.")
    if len(names) == 1:
        return names[0], []
    with_fields = {text(field.attrs.get("MAI", "")) for field in children(file, "CHA").values()}
    if len(with_fields) != 1 or not with_fields <= set(names):
        raise FileError(f"there are several meshes: {listed(names)}. Export one at a time.")
    (name,) = with_fields
    return name, [f"Took the mesh {name!r}, which the fields are on, of {listed(names)}."]


def _mesh(file: h5py.File, name: str) -> tuple[RawMesh, dict[str, CellBlock]]:
    """The mesh of this name, and its blocks of cells by their types, such as TR3."""
    root = children(file, "ENS_MAA")[name]
    tables = _tables(root)
    nodes = tables["NOE"]
    types = [(entity, *item) for entity in _ENTITIES for item in children(tables, entity).items()]
    counts = [_cell_count(type_name, cells) for _, type_name, cells in types]
    space_dim = int(root.attrs.get("ESP", root.attrs["DIM"]))
    check_size(points=nodes["COO"].size // space_dim, cells=sum(counts))
    points = table(nodes["COO"], space_dim)

    cell_blocks = {}
    cell_numbers: list[Ints] = [NO_INDICES]
    cell_families: list[Ints] = [NO_INDICES]
    for (entity, type_name, cells), count in zip(types, counts, strict=True):
        ids = sum(map(len, cell_numbers)) + np.arange(count)
        cell_nodes = table(cells["NOD"], _size(type_name)).astype(np.int64, copy=False) - 1
        cell_blocks[type_name if entity == "MAI" else f"{entity}.{type_name}"] = CellBlock(
            _SHAPES[type_name], cell_nodes, ids
        )
        cell_numbers.append(optional_integers(cells, "NUM", ids + 1))
        cell_families.append(optional_integers(cells, "FAM", np.zeros_like(ids)))
    node_numbers = optional_integers(nodes, "NUM", np.arange(len(points)) + 1)

    # Before version 3, the families are within their mesh.
    families = root["FAS"] if "FAS" in root else children(file, "FAS").get(name, root)
    groups = _cell_groups(np.concatenate(cell_families), _group_names(families, "ELEME"))
    node_families = optional_integers(nodes, "FAM", np.zeros_like(node_numbers))
    groups += [PhysicalGroup(own, nodes=rows) for own, rows in _members(node_families, _group_names(families, "NOEUD"))]
    return RawMesh(points, list(cell_blocks.values()), groups, node_numbers, np.concatenate(cell_numbers)), cell_blocks


def _tables(root: h5py.Group) -> h5py.Group:
    """The group with the nodes and cells of a mesh: from version 3 its only step, and before that the mesh itself."""
    if root.attrs.get("TYP", 0):
        raise FileError("the mesh is a structured grid, which is not supported. Export it as an unstructured mesh.")
    if root.attrs.get("REP", 0):
        raise FileError("the mesh has cylindrical or spherical coordinates. Export it in Cartesian ones.")
    steps = [root] if "NOE" in root else list(children(root).values())
    if len(steps) > 1:
        raise FileError("the mesh changes from step to step, which is not supported. Export one step at a time.")
    if not steps or "NOE/COO" not in steps[0]:
        raise FileError("the mesh has no nodes. Compute it, and export it again.")
    return steps[0]


def _size(type_name: str) -> int:
    """The number of nodes of the cells of a type: 4 for TE4, and 10 for T10."""
    return int(type_name[1:] if type_name[1].isdigit() else type_name[2:])


def _cell_count(type_name: str, cells: h5py.Group) -> int:
    """The number of cells of one type, once that is known to be supported."""
    if type_name not in _SHAPES:
        kind = _OTHER_TYPES.get(type_name, f"cells of type {type_name}")
        raise FileError(f"{kind} are not supported. In Salome, split them into triangles or tetrahedra.")
    if "NOD" not in cells:
        raise FileError("the cells are given by their faces, which is not supported. Export nodal connectivity.")
    return cells["NOD"].size // _size(type_name)


def _group_names(families: h5py.Group, kind: str) -> dict[int, list[str]]:
    """The groups of each family of cells (ELEME) or nodes (NOEUD) that has any, by the family's number."""
    names = {}
    for family in children(families, kind).values():
        if "GRO" in family:
            data = array(family["GRO/NOM"]).tobytes()
            starts = range(0, len(data), _GROUP_NAME_BYTES)
            own = [text(data[start : start + _GROUP_NAME_BYTES]) for start in starts]
            names[int(family.attrs["NUM"])] = list(filter(None, own))
    return names


def _members(family_of_each: Ints, names: dict[int, list[str]]) -> Iterator[tuple[str, Ints]]:
    """For each group of each family, its name and the positions of the family's members."""
    rows = dict(rows_of_each(family_of_each)) if names else {}
    return ((name, rows[family]) for family in names if family in rows for name in names[family])


def _cell_groups(family_of_cell: Ints, names: dict[int, list[str]]) -> list[PhysicalGroup]:
    """The named groups of cells. If the file names none, a numbered group for each positive family."""
    if not names:
        return [PhysicalGroup("", family, ids) for family, ids in rows_of_each(family_of_cell) if family > 0]
    return [PhysicalGroup(name, cells=ids) for name, ids in _members(family_of_cell, names)]
