"""MED and Exodus: valid files with rare features, and files that declare more than they hold."""

import shutil
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from mutations import check_mutants

import fem2relu as f2r

HERE = Path(__file__).parent
STEP = "ENS_MAA/plate/-0000000000000000001-0000000000000000001"


@pytest.fixture
def med(tmp_path):
    """Opens a copy of a file that MEDCoupling wrote, after `change` has been made to it."""

    def changed(change):
        shutil.copy(HERE / "written" / "fields.med", tmp_path / "a.med")
        with h5py.File(tmp_path / "a.med", "r+") as file:
            change(file)
        return f2r.MeshFile(tmp_path / "a.med")

    return changed


def declare_many_points(file):
    del file[f"{STEP}/NOE/COO"]
    file.create_dataset(f"{STEP}/NOE/COO", (90_000_000,), float, chunks=True)


def second_mesh_without_fields(file):
    file.copy("ENS_MAA/plate", "ENS_MAA/other")
    del file["CHA"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (second_mesh_without_fields, "several meshes: .*'other'"),
        (lambda file: file.copy(STEP, "ENS_MAA/plate/1"), "changes from step to step"),
        (lambda file: file[f"{STEP}/MAI"].move("TR6", "PO2"), "quadratic polygons are not supported"),
        (lambda file: file["ENS_MAA/plate"].attrs.modify("REP", 1), "cylindrical"),
        (lambda file: file.pop("ENS_MAA"), "no MED mesh"),
        (declare_many_points, "far too small"),
    ],
)
def test_med_refusals_name_the_cause(change, cause, med):
    with pytest.raises(f2r.Fem2ReluError, match=cause) as error:
        med(change)
    assert "damaged" not in str(error.value)


def test_med_fields_choose_among_meshes_and_do_not_block_each_other(med):
    def change(file):
        file.copy("ENS_MAA/plate", "ENS_MAA/other")
        del file["CHA/elno"].attrs["NCO"]
        del file["PROFILS/half0"]

    file = med(change)
    assert "Took the mesh 'plate'" in file.function("u").mesh.notes[0]
    with pytest.raises(f2r.Fem2ReluError, match="description of 'elno'"):
        file.function("elno")


def test_med_of_version_2_has_no_steps_and_its_families_in_the_mesh(med):
    def change(file):
        for name in ("NOE", "MAI"):
            file.move(f"{STEP}/{name}", f"ENS_MAA/plate/{name}")
        file.move("FAS/plate", "ENS_MAA/plate/FAS")
        del file[STEP], file["FAS"]

    mesh = med(change).mesh()
    assert mesh.points[mesh.boundary("left"), 0].tolist() == [[0, 0]]


@pytest.mark.parametrize("name", ["grid.med", "polygons.med", "polyhedra.med"])
def test_med_cell_data_on_grids_polygons_and_polyhedra(name, tmp_path):
    path = HERE / "written" / "fields" / name
    u = f2r.read_function(path)
    assert u(np.array([[0.3, 0.4, 0.6], [1.3, 0.4, 0.6]])[:, : u.mesh.dim]).tolist() == [[1, -1], [2, -2]]
    assert "SIYY" in u.names[1]
    check_mutants(f2r.read_function, path.read_bytes(), tmp_path / name, count=10)


def test_med_values_at_gauss_points():
    file = f2r.MeshFile(HERE / "written" / "fields" / "gauss.med")
    u = file.function("g")
    points = np.random.default_rng(0).random((20, 2)) * [2, 1]
    assert np.allclose(u(points)[:, 0], points.prod(axis=1) + (points[:, 0] > 1))
    assert any("Gauss points" in note for note in u.mesh.notes)
    with pytest.raises(f2r.Fem2ReluError, match="'three' is given at 3 Gauss points of each quad"):
        file.function("three")


def exodus(path, element_type="TRI3", dimensions=None, **arrays):
    """Two triangles on the plate [0, 2] × [0, 1], with further arrays."""
    arrays = {"coord": [[0.0, 2, 2, 0], [0, 0, 1, 1]], "connect1": [[1, 2, 3], [1, 3, 4]], "eb_prop1": [1]} | arrays
    arrays = {name: values for name, values in arrays.items() if values is not None}
    dimensions = {"num_dim": len(arrays["coord"]), "num_nodes": 4, "num_el_blk": 1} | (dimensions or {})
    with netCDF4.Dataset(path, "w") as file:
        for name, size in dimensions.items():
            file.createDimension(name, size)
        for name, values in arrays.items():
            array = np.array(values)
            array = array.astype("S33").view("S1").reshape(-1, 33) if array.dtype.kind == "U" else array
            own = [file.createDimension(f"{name}_{axis}", size) for axis, size in enumerate(array.shape)]
            file.createVariable(name, array.dtype, own)[:] = array
        file["facconn1" if "facconn1" in arrays else "connect1"].elem_type = element_type
    return path


def test_exodus_sets_of_one_number_stay_apart(tmp_path):
    counts = dict.fromkeys(("num_side_sets", "num_node_sets", "num_elem_sets"), 1)
    sets = {"elem_ss1": [1, 1], "side_ss1": [1, 9], "ss_names": ["bottom"], "node_ns1": [3, 4], "elem_els1": [2]}
    mesh = f2r.read_mesh(exodus(tmp_path / "a.e", dimensions=counts, **sets))
    assert [mesh.points[mesh.boundary(key), 1].tolist() for key in (1, "1.nodes")] == [[[0, 0]], [[1, 1]]]
    assert (mesh.region(1).tolist(), mesh.region("set_1").tolist()) == ([0, 1], [1])
    assert "1 member of side sets" in mesh.notes[0]


def test_exodus_shells_have_faces_and_their_shape_follows_from_their_nodes(tmp_path):
    arrays = {"coord": [[0.0, 2, 2, 0], [0, 0, 1, 1], [0, 0, 0, 0]], "elem_ss1": [2, 1], "side_ss1": [2, 3]}
    mesh = f2r.read_mesh(exodus(tmp_path / "a.e", "SHELL", {"num_side_sets": 1}, ss_names=["load"], **arrays))
    assert (mesh.region("load").tolist(), mesh.boundary("load").tolist()) == ([1], [[0, 1]])


@pytest.mark.parametrize("cells", [[[1, 2, 3], [1, 3, 4]], [[1, 3, 2], [1, 3, 4]]])
def test_side_3_of_a_triangle_in_space_as_cubit_and_libmesh_mean_it(cells, tmp_path):
    arrays = {"coord": [[0.0, 2, 2, 0], [0, 0, 1, 1], [0, 0, 0, 0]], "elem_ss1": [1], "side_ss1": [3]}
    mesh = f2r.read_mesh(exodus(tmp_path / "a.e", dimensions={"num_side_sets": 1}, connect1=cells, **arrays))
    assert np.sort(mesh.boundary(1)).tolist() == [[0, 1]]


def test_exodus_variables_of_one_name(tmp_path):
    values = {"vals_nod_var1": [[1.0] * 4], "vals_nod_var2": [[2.0] * 4], "time_whole": [0.0]}
    file = f2r.MeshFile(exodus(tmp_path / "a.e", name_nod_var=["u", "u"], **values))
    assert file.function(["u#1", "u#2"]).values[0].tolist() == [1, 2]
    with pytest.raises(f2r.Fem2ReluError, match="u#2"):
        file.function("u")


def test_exodus_element_variables_on_some_blocks(tmp_path):
    arrays = {"connect1": [[1, 2, 3]], "connect2": [[1, 3, 4]], "eb_prop1": [1, 2], "time_whole": [0.0, 0.5]}
    arrays |= {"name_nod_var": ["u"], "vals_nod_var1": [[1.0] * 4] * 2, "name_elem_var": ["u", "k"]}
    arrays |= {"vals_elem_var1eb1": [[1.0], [2]], "vals_elem_var1eb2": [[3.0], [4]], "vals_elem_var2eb2": [[5.0], [6]]}
    path = exodus(tmp_path / "a.e", dimensions={"num_el_blk": 2}, **arrays)
    with netCDF4.Dataset(path, "a") as file:
        file["connect2"].elem_type = "TRI3"
    file = f2r.MeshFile(path)
    assert file.function("u#cells", step="all")([[1, 0.1], [1, 0.9]]).tolist() == [[1, 2], [3, 4]]
    k = file.function("k", step=0)
    assert (k([[1, 0.9]]).tolist(), k.mesh.volumes.sum()) == ([5], 1)
    file.write_copy(tmp_path / "copy.vtu", {})
    copy = f2r.MeshFile(tmp_path / "copy.vtu")
    assert (copy.function("u#cells").values.tolist(), copy.function("k").values.tolist()) == ([2, 4], [6])


SIDE_SET = {"elem_ss1": [1], "side_ss1": [2], "name_elem_var": ["k"], "time_whole": [0.0]}


def test_exodus_polygons(tmp_path):
    arrays = {
        "coord": [[0.0, 2, 2, 1, 0, 2], [0, 0, 1, 2, 1, 2]],
        "connect1": [1, 2, 3, 4, 5, 3, 6, 4],
        "ebepecnt1": [5, 3],
    }
    path = exodus(tmp_path / "a.e", "nsided", {"num_side_sets": 1}, vals_elem_var1eb1=[[5.0, 6]], **arrays, **SIDE_SET)
    mesh = f2r.read_mesh(path)
    assert (mesh.volumes.sum(), np.sort(mesh.points[mesh.boundary(1)[0]], axis=0).tolist()) == (3.5, [[2, 0], [2, 1]])
    assert f2r.read_function(path)([[1, 0.7], [1.8, 1.8]]).tolist() == [5, 6]


def test_exodus_polyhedra(tmp_path):
    """A pyramid and a tetrahedron that share a face. The faces are in a block of quads and one of any polygons."""
    arrays = {"coord": [[0.0, 1, 1, 0, 0, -1], [0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 3, 0]], "connect1": None}
    arrays |= {"fbconn1": [[1, 2, 3, 4]], "fbepecnt2": [3] * 7, "ebepecnt1": [5, 4], "vals_elem_var1eb1": [[5.0, 6]]}
    arrays |= {
        "fbconn2": [1, 2, 5, 2, 3, 5, 3, 4, 5, 4, 1, 5, 1, 6, 5, 4, 6, 5, 1, 4, 6],
        "facconn1": [1, 2, 3, 4, 5, 5, 6, 7, 8],
    }
    path = exodus(tmp_path / "a.e", "nfaced", {"num_side_sets": 1, "num_fa_blk": 2}, **arrays, **SIDE_SET)
    mesh = f2r.read_mesh(path)
    assert mesh.volumes.sum() == pytest.approx(1.5)
    assert sorted(mesh.points[mesh.boundary(1)[0]].tolist()) == [[0, 0, 0], [0, 0, 3], [1, 0, 0]]
    assert f2r.read_function(path)([[0.2, 0.3, 0.5], [-0.2, 0.3, 0.5]]).tolist() == [5, 6]


def test_exodus_arrays_that_were_never_written(tmp_path):
    with netCDF4.Dataset(exodus(tmp_path / "a.e"), "a") as file:
        file.createVariable("coordx", float, file.createDimension("many", 45_000_000))
    with pytest.raises(f2r.Fem2ReluError, match="far too small"):
        f2r.read_mesh(tmp_path / "a.e")


@pytest.mark.parametrize("name", ["steps.e", "tetra4.e"])
def test_mutants(name, tmp_path):
    check_mutants(f2r.read_function, (HERE / "awkward" / name).read_bytes(), tmp_path / name)
