"""Files with known results: awkward/ has one for each kind of fault, and the public ones come from other projects."""

import csv
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from shapes import MESHES, PUBLIC, WITHOUT_PUBLIC, public_index, sample

import fem2relu as f2r

AWKWARD = Path(__file__).parent / "awkward"
FORMULAS = {
    "1+2*x-3*y": lambda x, y, z: 1 + 2 * x - 3 * y,
    "1+2*x+0.5*z": lambda x, y, z: 1 + 2 * x + 0.5 * z,
    "1+2*x": lambda x, y, z: 1 + 2 * x,
    "1+2*x-3*y+0.5*z": lambda x, y, z: 1 + 2 * x - 3 * y + 0.5 * z,
    "x*x+x*y": lambda x, y, z: x * x + x * y,
}


def rows(table):
    lines = table.read_text(encoding="utf-8").splitlines()
    return [pytest.param(row, id=row["file"]) for row in csv.DictReader(lines, delimiter="\t")]


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("row", rows(AWKWARD / "expected.tsv"))
def test_awkward_file(row):
    path = AWKWARD / row["file"]
    if not row["dim"]:
        with pytest.raises(f2r.Fem2ReluError, match=f"{row['file']}: .*{row['says']}"):
            f2r.read_function(path, "u")
        return
    mesh = f2r.read_mesh(path)
    nodes, notes = len(mesh.points), mesh.notes
    if row["u"]:
        u = f2r.read_function(path, "u")
        x, cells, weights = sample(u.mesh.points, u.mesh.cells, 100, np.random.default_rng(0))
        exact = FORMULAS[row["u"]](**dict.fromkeys("xyz", 0) | dict(zip(mesh.origin.axes or "xyz", x.T, strict=False)))
        tolerance = 1e-6 if row["file"] == "float32.vtu" else 1e-13 * max(1, abs(exact).max())
        assert abs(u.evaluate(cells, weights) - exact).max() < tolerance
        nodes, notes = u.space.size, u.mesh.notes + u.notes
    assert (mesh.dim, nodes, len(mesh.cells)) == tuple(int(row[key]) for key in ("dim", "nodes", "cells"))
    assert [bool(re.search(row["says"], note)) for note in notes] == [True] * bool(row["says"])


@pytest.mark.skipif(PUBLIC is None, reason=WITHOUT_PUBLIC)
@pytest.mark.parametrize("row", [pytest.param(row, id=row["file"]) for row in public_index()])
def test_public_file(row):
    file = f2r.MeshFile(PUBLIC / row["file"])
    if "refuse" in row["note"] and "checkpoint" not in row["note"]:
        with pytest.raises(f2r.Fem2ReluError, match="surface in 3D"):
            file.mesh(split=True)
        return
    if split := "needs split" in row["note"]:
        with pytest.raises(f2r.Fem2ReluError, match="--split"):
            file.mesh()
    mesh = file.mesh(split=split)
    if row["dim"]:
        assert (mesh.dim, len(mesh.points), len(mesh.cells)) == tuple(int(row[k]) for k in ("dim", "nodes", "cells"))
        assert mesh.convexity().locally_convex == (row["locally_convex"] == "yes")
    if nodal := [field for field in file.fields if field.nodal]:
        u = file.function([field.name for field in nodal], step="all", split=split)
        assert u.components == sum(field.components * field.steps for field in nodal)


FIELDS = "steps.msh binary41.msh twice22.msh vtk_raw.vtu vtk_lz4.vtu polydata.vtk vtk_legacy51.vtk big_endian.vtk"
OTHERS = "steps.e steady.xdmf steady.h5 gmsh_export.med gmsh_export.mesh gmsh_export.bdf"


@pytest.mark.parametrize("name", FIELDS.split() + OTHERS.split())
def test_a_file_cut_anywhere_is_refused_or_still_whole(name, tmp_path):
    for needed in (name, "steady.h5", "steady.xdmf"):
        shutil.copy(AWKWARD / needed, tmp_path)

    def read():
        path = tmp_path / name.replace(".h5", ".xdmf")
        if "export" in name:
            return f2r.read_mesh(path).cells
        return f2r.read_function(path, "u", step=1 if "steps" in name else None).values

    data, whole, refused = (tmp_path / name).read_bytes(), read(), 0
    count = 40
    ends = {*range(0, len(data), len(data) // count), *range(len(data) - 70, len(data), 70 // count)}
    for end in ends:
        (tmp_path / name).write_bytes(data[:end])
        try:
            assert np.array_equal(read(), whole), f"cut at {end}"
        except f2r.Fem2ReluError:
            refused += 1
    assert refused > 0.8 * len(ends)


def test_files_on_which_vtk_crashes_or_invents_values(tmp_path):
    text = (AWKWARD / "polydata.vtk").read_text()
    (tmp_path / "a.vtk").write_text(text[: text.index("default")])
    with pytest.raises(f2r.Fem2ReluError, match="truncated"):
        f2r.read_function(tmp_path / "a.vtk")
    with pytest.raises(f2r.Fem2ReluError, match="damaged"):
        f2r.read_function(AWKWARD / "lost_bytes.vtk")


def test_without_vtk_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "vtkmodules", None)
    with pytest.raises(f2r.Fem2ReluError, match=r"fem2relu\[vtk\]"):
        f2r.read_mesh(AWKWARD / "vtk_lz4.vtu")
    for name in ("parallel.pvtu", "polydata.vtk"):
        assert len(f2r.read_mesh(AWKWARD / name).cells) == 8


@pytest.mark.parametrize(
    ("name", "volume", "boundary"),
    [("interval", 1, "left"), ("grid", 1, "top"), ("lshape", 3, "notch"), ("cube", 1, "back"), ("fichera", 7, "notch")],
)
def test_sample_meshes(name, volume, boundary):
    mesh = f2r.read_mesh(MESHES / f"{name}.msh")
    assert mesh.volumes.sum() == pytest.approx(volume)
    assert boundary in mesh.boundaries
    assert sum(map(len, mesh.boundaries.values())) == len(mesh.boundary_facets)
    assert not mesh.notes
