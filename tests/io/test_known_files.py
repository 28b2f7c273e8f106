"""Files with known results: awkward/ has each kind of fault, fields/ each kind of field, and others are public."""

import csv
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from shapes import MESHES, PUBLIC, WITHOUT_PUBLIC, public_index, sample
from vtk_fields import assert_is_field, vtk_data_sets, vtk_field

import fem2relu as f2r

AWKWARD = Path(__file__).parent / "awkward"
FIELDS = Path(__file__).parent / "fields"
RESULTS = os.environ.get("FEM2RELU_PUBLIC_RESULTS", "")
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
    u = f2r.read_function(path, "u") if row["u"] else None
    mesh = u.mesh if u else f2r.read_mesh(path)
    nodes = len(mesh.points)
    if row["u"] == "as VTK":
        assert_is_field(u, *vtk_field(*vtk_data_sets(path), "u"), compiled=True)
    elif u:
        x, cells, weights = sample(u.mesh.points, u.mesh.cells, 100, np.random.default_rng(0))
        exact = FORMULAS[row["u"]](**dict.fromkeys("xyz", 0) | dict(zip(mesh.origin.axes or "xyz", x.T, strict=False)))
        tolerance = 1e-6 if row["file"] == "float32.vtu" else 1e-13 * max(1, abs(exact).max())
        assert abs(u.evaluate(cells, weights) - exact).max() < tolerance
        nodes = u.space.size
    assert (mesh.dim, nodes, len(mesh.cells)) == tuple(int(row[key]) for key in ("dim", "nodes", "cells"))
    notes = mesh.notes + (u.notes if u else ())
    for says, note in zip(filter(None, row["says"].split(";")), notes, strict=True):
        assert re.search(says, note)


@pytest.mark.parametrize(
    ("name", "says"),
    [("tilted_plane.vtu", "tilted surface"), ("curved_surface.vtu", "curved surface"), ("p2_curved.vtu", "--split")],
)
def test_a_mesh_to_solve_on_is_straight_and_fills_its_space(name, says):
    with pytest.raises(f2r.Fem2ReluError, match=says):
        f2r.read_mesh(AWKWARD / name)


@pytest.mark.parametrize("row", rows(FIELDS / "expected.tsv"))
def test_field_of_a_solver(row):
    if row["file"].endswith(".bp"):
        pytest.importorskip("adios2")
    u = f2r.read_function(FIELDS / row["file"], row["name"] or None, step=float(row["step"]) if row["step"] else None)
    points = np.array([point.split() for point in row["points"].split(";")], float)
    right = np.array([eval(row["right"], dict(zip("xyz", point, strict=False))) for point in points])
    for values in (u(points), f2r.compile(u).forward(points)):
        assert abs(values.reshape(right.shape) - right).max() <= float(row["tol"]) * abs(right).max()


def vtk_samples(data_sets, name):
    """Points and values of a field in all data sets that have it. VTK joins disp_x, disp_y and so on to one array."""
    found = [vtk_field(data, name, 20) for data in data_sets]
    if not any(found):
        vectors = filter(None, (vtk_field(data, name[:-1], 20) for data in data_sets))
        found = [(x, values[:, "xyz".index(name[-1])]) for x, values in vectors]
    return [np.concatenate(parts) for parts in zip(*filter(None, found), strict=True)]


def med_samples(path):
    """The centres of the quads of a MED file, and there the last step of its only field, which is nodal."""
    import h5py

    with h5py.File(path) as file:
        ((mesh,),) = [group.values() for group in file["ENS_MAA"].values()]
        (field,) = file["CHA"].values()
        (values,) = [group["CO"][()] for group in field[max(field)]["NOE"].values()]
        points = mesh["NOE/COO"][()].reshape(3, -1).T
        quads = mesh["MAI/QU4/NOD"][()].reshape(4, -1) - 1
    return points[quads].mean(axis=0), values.reshape(-1, len(points)).T[quads].mean(axis=0)


@pytest.mark.skipif(not RESULTS, reason="FEM2RELU_PUBLIC_RESULTS names no folder of other projects' results")
@pytest.mark.parametrize("row", rows(Path(RESULTS) / "index.tsv") if RESULTS else [])
def test_every_field_of_a_public_result(row):
    path = Path(RESULTS) / row["file"]
    file = f2r.MeshFile(path)
    data_sets = None if path.suffix == ".rmed" else vtk_data_sets(path)
    assert file.fields
    for field in file.fields:
        u = file.function(field.name)
        x, expected = vtk_samples(data_sets, field.name) if data_sets else med_samples(path)
        # VTK reads the points of an Exodus file in single precision.
        assert_is_field(u, x.astype(np.float32), expected, 1e-4, compiled=True)


@pytest.mark.skipif(PUBLIC is None, reason=WITHOUT_PUBLIC)
@pytest.mark.parametrize("row", [pytest.param(row, id=row["file"]) for row in public_index()])
def test_public_file(row):
    file = f2r.MeshFile(PUBLIC / row["file"])
    if "refuse" in row["note"] and "checkpoint" not in row["note"]:
        with pytest.raises(f2r.Fem2ReluError, match="surface in 3D"):
            file.mesh(split=True)
        return
    split = "needs split" in row["note"]
    if split and "curved" in row["note"]:
        with pytest.raises(f2r.Fem2ReluError, match="--split"):
            file.mesh()
    mesh = file.mesh(split=split)
    if row["dim"]:
        assert (mesh.dim, len(mesh.points), len(mesh.cells)) == tuple(int(row[k]) for k in ("dim", "nodes", "cells"))
        assert mesh.convexity().locally_convex == (row["locally_convex"] == "yes")
    if nodal := [field for field in file.fields if field.nodal]:
        u = file.function([field.name for field in nodal], step="all", split=split)
        assert u.components == sum(field.components * field.steps for field in nodal)


WITH_FIELDS = "steps.msh binary41.msh twice22.msh vtk_raw.vtu vtk_lz4.vtu polydata.vtk vtk_legacy51.vtk big_endian.vtk"
OTHERS = "steps.e steady.xdmf steady.h5 gmsh_export.med gmsh_export.mesh gmsh_export.bdf"


@pytest.mark.parametrize("name", WITH_FIELDS.split() + OTHERS.split())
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
