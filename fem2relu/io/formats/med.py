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
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.raw_mesh import NO_INDICES, PhysicalGroup, Polyhedra, RawMesh
from fem2relu.io.formats.hdf5_files import opened
from fem2relu.io.formats.med_arrays import array, children, optional_integers, text, texts
from fem2relu.io.formats.med_cells import grid_cells_of, listed_cells
from fem2relu.io.formats.med_fields import MedMesh, read_fields
from fem2relu.io.formats.node_sets import with_node_sets_apart
from fem2relu.support.arrays import Ints
from fem2relu.support.text import listed

_GROUP_NAME_BYTES = 80


def read(path: Path) -> FileContents:
    """The mesh with its groups, and its fields. Their steps are read when they are asked for."""
    with opened(path) as file:
        name, notes = _chosen_mesh(file)
        mesh = _mesh(file, name)
        mesh = mesh._replace(raw=with_node_sets_apart(mesh.raw.with_notes(*notes)))
        return FileContents(mesh.raw, read_fields(path, file, mesh))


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


def _mesh(file: h5py.File, name: str) -> MedMesh:
    """The mesh of this name."""
    root = children(file, "ENS_MAA")[name]
    tables = _tables(root)
    nodes = tables["NOE"]
    space_dim = int(root.attrs.get("ESP", root.attrs["DIM"]))
    points, cells = grid_cells_of(tables, space_dim) if root.attrs.get("TYP", 0) else listed_cells(tables, space_dim)

    cell_numbers: list[Ints] = [NO_INDICES]
    cell_families: list[Ints] = [NO_INDICES]
    for own in cells:
        cell_numbers.append(optional_integers(own.group, "NUM", own.ids + 1))
        cell_families.append(optional_integers(own.group, "FAM", np.zeros_like(own.ids)))
    node_numbers = optional_integers(nodes, "NUM", np.arange(len(points)) + 1)

    # Before version 3, the families are within their mesh.
    families = root["FAS"] if "FAS" in root else children(file, "FAS").get(name, root)
    groups = _cell_groups(np.concatenate(cell_families), _group_names(families, "ELEME"))
    node_families = optional_integers(nodes, "FAM", np.zeros_like(node_numbers))
    groups += [PhysicalGroup(own, nodes=rows) for own, rows in _members(node_families, _group_names(families, "NOEUD"))]
    cell_blocks = [cell_block for own in cells for cell_block in own.cell_blocks]
    polyhedra = Polyhedra.joined([own.polyhedra for own in cells if own.polyhedra is not None])
    raw = RawMesh(points, cell_blocks, groups, node_numbers, np.concatenate(cell_numbers), polyhedra=polyhedra)
    return MedMesh(raw, {own.name: own for own in cells})


def _tables(root: h5py.Group) -> h5py.Group:
    """The group with the nodes and cells of a mesh: from version 3 its only step, and before that the mesh itself."""
    if root.attrs.get("REP", 0):
        raise FileError("the mesh has cylindrical or spherical coordinates. Export it in Cartesian ones.")
    steps = [root] if "NOE" in root else list(children(root).values())
    if len(steps) > 1:
        raise FileError("the mesh changes from step to step, which is not supported. Export one step at a time.")
    if not steps or not ("NOE/COO" in steps[0] or "NOE/IN1" in steps[0]):
        raise FileError("the mesh has no nodes. Compute it, and export it again.")
    return steps[0]


def _group_names(families: h5py.Group, kind: str) -> dict[int, list[str]]:
    """The groups of each family of cells (ELEME) or nodes (NOEUD) that has any, by the family's number."""
    names = {}
    for family in children(families, kind).values():
        if "GRO" in family:
            own = texts(array(family["GRO/NOM"]).tobytes(), _GROUP_NAME_BYTES)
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
