"""Files that gmsh, MEDCoupling, Netgen and pyNastran wrote. written/make_files.py says what each holds."""

from pathlib import Path

import numpy as np
import pytest
from mutations import NUM_MUTANTS, check_mutants

import fem2relu as f2r

WRITTEN = Path(__file__).parent / "written"
#: The name or number of each file's boundary in x = 0.
LEFT = dict.fromkeys(sorted(path.name for path in WRITTEN.glob("*.*") if path.suffix != ".py"), "left")
LEFT |= {"solids.bdf": 3, "solids_order2.bdf": 3, "systems.bdf": 3, "order2.mesh": 6}
del LEFT["piece_1.msh"]
POINTS = np.random.default_rng(0).random((50, 2)) * [2, 1]
X, Y = POINTS.T
QUADRATIC = np.column_stack([1 + X * Y, X**2 - 3 * Y])


def read_all(path):
    """Read the mesh, and each field that is not refused."""
    file = f2r.MeshFile(path)
    file.mesh(split=True)
    for field in file.fields:
        if field.nodal and field.name not in ("jump", "half"):
            file.function(field.name, step="all", split=True)


@pytest.mark.parametrize("name", LEFT)
def test_the_box_and_its_left_side(name):
    mesh = f2r.read_mesh(WRITTEN / name, split=True)
    assert mesh.volumes.sum() == pytest.approx(2, rel=1e-6)
    assert np.allclose([mesh.points.min(axis=0), mesh.points.max(axis=0)], [[0], [1]] * np.array([2, 1, 1][: mesh.dim]))
    in_plane = mesh.boundary_facets[(abs(mesh.points[mesh.boundary_facets, 0]) < 1e-6).all(axis=1)]
    assert sorted(map(sorted, mesh.boundary(LEFT[name]).tolist())) == sorted(map(sorted, in_plane.tolist()))


@pytest.mark.parametrize("name", LEFT)
def test_mutants(name, tmp_path):
    check_mutants(read_all, (WRITTEN / name).read_bytes(), tmp_path / name, count=NUM_MUTANTS // 2)


@pytest.mark.parametrize("name", ["element_nodes22.msh", "element_nodes41.msh"])
def test_gmsh_values_at_the_nodes_of_each_element(name):
    u = f2r.read_function(WRITTEN / name, step="all")
    assert u.names[::3] == ("u@0[0]", "u@0.5[0]")
    assert np.allclose(u(POINTS)[:, [0, 1, 3, 4]], np.hstack([QUADRATIC, 2 * QUADRATIC]), rtol=0, atol=1e-10)


def test_a_piece_of_a_gmsh_mesh_says_so_and_has_no_ghost_cells():
    mesh = f2r.read_mesh(WRITTEN / "piece_1.msh")
    assert mesh.volumes.sum() == pytest.approx(1)
    assert len(mesh.region("body")) == len(mesh.cells)
    assert "1 of its 2 parts" in mesh.notes[0]


def test_med_fields_in_every_place():
    file = f2r.MeshFile(WRITTEN / "fields.med")
    assert file.times == (1000000.9, 1000001.0)
    assert np.allclose(file.function("u", step=1000000.9)(POINTS), 9 * QUADRATIC)
    assert np.allclose(file.function(["shuffled", "elno"])(POINTS), np.hstack([QUADRATIC, QUADRATIC]))
    assert file.function("half").mesh.volumes.sum() == pytest.approx(file.mesh().volumes.sum() / 2)
    centres = file.function("elno").mesh.points[file.function("elno").mesh.cells].mean(axis=1)
    assert np.allclose(file.function("per_cell")(centres), np.arange(8).reshape(4, 2))
    # At its centre, a quadratic triangle has 4/9 of the values on its edges, less 1/9 of those at its corners.
    assert np.allclose(file.function("jump")(centres), np.repeat([-1, 4], 3) / 9 @ np.arange(48).reshape(4, 6, 2))


@pytest.mark.parametrize("name", ["plate.vol", "plate_2404.vol"])
def test_a_number_of_netgen_means_less_than_a_name_that_others_share(name):
    mesh = f2r.read_mesh(WRITTEN / name)
    heights = {key: set(mesh.points[mesh.boundary(key), 1].ravel()) for key in ("wall", 1, 3)}
    assert heights == {"wall": {0, 1}, 1: {0}, 3: {1}}
    assert len(mesh.region("body")) == len(mesh.region(1)) == len(mesh.cells)
