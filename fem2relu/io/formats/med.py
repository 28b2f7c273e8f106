"""Salome's and code_aster's MED. Families become the groups that they stand for."""

import io
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import h5py
import meshio
import numpy as np

from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.meshes.contents import Contents, Part, RawMesh, Series, Snapshot, Stored
from fem2relu.io.meshes.markers import grouped
from fem2relu.io.reading import check_size

# meshio lacks only the names of these.
meshio.med._med.med_to_meshio_type.update(TR7="triangle7", QU9="quad9", P18="wedge18", H27="hexahedron27")


def read(path: Path) -> Contents:
    buffer = io.BytesIO(path.read_bytes())
    with h5py.File(buffer, "r+") as file:
        names: list[str] = []
        file.visit(names.append)
        check_size(points=sum(int(file[name].attrs["NBR"]) for name in names if name.endswith("/NOE/COO")))
        numbers = {
            kind: [file[name][()] for name in names if re.fullmatch(rf"ENS_MAA/.*/{kind}(/\w+)?/NUM", name)]
            for kind in ("NOE", "MAI")
        }
        by_cell = _prune(file, names)
    mesh = meshio.med.read(buffer)
    point_marks, cell_marks = mesh.point_data.pop("point_tags", np.empty(0)), mesh.cell_data.pop("cell_tags", [[]])
    raw, values = snapshot_of(mesh, first_number=1)
    families = grouped(np.concatenate(cell_marks))
    parts = [Part(name, cells=families[n]) for n, groups in mesh.cell_tags.items() if n in families for name in groups]
    parts += [Part("", n, ids) for n, ids in families.items() if n > 0 and not mesh.cell_tags]
    families = grouped(point_marks)
    parts += [
        Part(name, nodes=families[n]) for n, groups in mesh.point_tags.items() if n in families for name in groups
    ]
    raw = replace(raw, parts=parts, node_numbers=numbers["NOE"][0] if numbers["NOE"] else raw.node_numbers)
    if len(numbers["MAI"]) == len(raw.blocks) > 0:
        raw = replace(raw, cell_numbers=np.concatenate(numbers["MAI"]))
    return Contents(raw, _series(raw, dict(values)), by_cell)


def _prune(file: h5py.File, names: list[str]) -> dict[str, int]:
    """Delete what meshio fails on: families without a group, and values on cells. Returns the fields of these."""
    by_cell = {}
    for name in names:
        if re.fullmatch(r"FAS/[^/]+/(ELEME|NOEUD)/[^/]+", name) and "GRO" not in file[name]:
            del file[name]
        elif found := re.fullmatch(r"CHA/([^/]+)/[^/]+/\w+\.\w+", name):
            by_cell[found[1]] = int(file["CHA"][found[1]].attrs.get("NCO", 1))
            del file[name]
    return by_cell


def _series(mesh: RawMesh, arrays: dict[str, Stored]) -> dict[str, Series]:
    """meshio calls step 3 of u, at time 0.5, "u[3] - 0.5"."""
    steps: dict[str, list[tuple[str | None, Stored]]] = defaultdict(list)
    for label, values in arrays.items():
        name, time = found.groups() if (found := re.fullmatch(r"(.*)\[\d+\] - (\S+)", label)) else (label, None)
        steps[name].append((time, values))

    def series(name: str) -> Series:
        times = [float(time) for time, _ in steps[name] if time]
        return Series.like(steps[name][-1][1], times, lambda step: Snapshot(mesh, {name: steps[name][step][1]}))

    return {name: series(name) for name in steps}
