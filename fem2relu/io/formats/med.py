"""Salome's and code_aster's MED, which is an HDF5 file.

Each cell and node has the number of one family, and a family lists the groups that its members are in. The names in
the file are French: NOE for nodes, MAI for cells, FAS for families, GRO for groups and CHA for fields.
"""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot
from fem2relu.io.contents.markers import positions_by_value
from fem2relu.io.contents.raw_mesh import NO_INDICES, PhysicalGroup, RawMesh, Stored
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.formats.meshio_adapter import read_med
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints


def read(path: Path) -> FileContents:
    """The mesh with its groups, and the nodal fields with their steps."""
    # What meshio would fail on is deleted from a copy in memory.
    copy = io.BytesIO(path.read_bytes())
    with h5py.File(copy, "r+") as file:
        entries: list[str] = []
        file.visit(entries.append)
        check_size(points=sum(int(file[entry].attrs["NBR"]) for entry in entries if entry.endswith("/NOE/COO")))
        node_numbers = _own_numbers(file, entries, "NOE")
        cell_numbers = _own_numbers(file, entries, "MAI")
        _delete_families_without_groups(file, entries)
        cell_fields = _delete_cell_fields(file, entries)

    mesh, cell_families, node_families = read_med(copy)
    family_of_node = mesh.point_data.pop("point_tags", NO_INDICES)
    family_of_cell = np.concatenate(mesh.cell_data.pop("cell_tags", [NO_INDICES]))
    raw, values = snapshot_of(mesh, first_number=1)
    groups = _cell_groups(family_of_cell, cell_families) + _node_groups(family_of_node, node_families)
    raw = replace(raw, groups=groups)
    if node_numbers:
        raw = replace(raw, node_numbers=node_numbers[0])
    if cell_numbers and len(cell_numbers) == len(raw.cell_blocks):
        raw = replace(raw, cell_numbers=np.concatenate(cell_numbers))
    return FileContents(raw, _fields(raw, values), cell_fields)


def _own_numbers(file: h5py.File, entries: list[str], kind: str) -> list[Ints]:
    """The file's optional tables of numbers: one for the nodes (NOE), or one for each type of cells (MAI)."""
    return [file[entry][()] for entry in entries if re.fullmatch(rf"ENS_MAA/.*/{kind}(/\w+)?/NUM", entry)]


def _delete_families_without_groups(file: h5py.File, entries: list[str]) -> None:
    for entry in entries:
        if re.fullmatch(r"FAS/[^/]+/(ELEME|NOEUD)/[^/]+", entry) and "GRO" not in file[entry]:
            del file[entry]


def _delete_cell_fields(file: h5py.File, entries: list[str]) -> dict[str, int]:
    """Delete all values on cells, such as CHA/stress/step/MAI.TR3. Returns the number of components of those fields."""
    components = {}
    for entry in entries:
        if found := re.fullmatch(r"CHA/([^/]+)/[^/]+/\w+\.\w+", entry):
            name = found[1]
            components[name] = int(file["CHA"][name].attrs.get("NCO", 1))
            del file[entry]
    return components


def _cell_groups(family_of_cell: Stored, families: Mapping[int, Sequence[str]]) -> list[PhysicalGroup]:
    """The named groups of cells. If the file names none, a numbered group for each positive family."""
    cells = positions_by_value(family_of_cell)
    if not families:
        return [PhysicalGroup("", family, ids) for family, ids in cells.items() if family > 0]
    return [
        PhysicalGroup(name, cells=cells[family]) for family in families if family in cells for name in families[family]
    ]


def _node_groups(family_of_node: Stored, families: Mapping[int, Sequence[str]]) -> list[PhysicalGroup]:
    nodes = positions_by_value(family_of_node)
    return [
        PhysicalGroup(name, nodes=nodes[family]) for family in families if family in nodes for name in families[family]
    ]


def _fields(mesh: RawMesh, arrays: Mapping[str, Stored]) -> dict[str, FieldSeries]:
    """meshio's arrays gathered into series. It calls step 3 of u, at time 0.5, "u[3] - 0.5", and an only step "u"."""
    steps = defaultdict(list)
    times = defaultdict(list)
    for label, values in arrays.items():
        name = label
        if found := re.fullmatch(r"(.*)\[\d+\] - (\S+)", label):
            name = found[1]
            times[name].append(float(found[2]))
        steps[name].append(Snapshot(mesh, {name: values}))
    return {
        name: FieldSeries.like(snapshots[-1].values[name], times[name], load=snapshots.__getitem__)
        for name, snapshots in steps.items()
    }
