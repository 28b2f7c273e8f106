"""The UGRID conventions for netCDF, as xugrid writes them and as the conventions allow."""

from pathlib import Path

import netCDF4
import numpy as np
import pytest
from mutations import check_mutants

import fem2relu as f2r

HERE = Path(__file__).parent
POINTS = np.array([(0, 0), (1, 0), (1, 1), (0.5, 1.5), (0, 1), (2, 0), (2, 1), (3, 0.5)])
FACES = np.array([[0, 1, 2, 3, 4], [1, 5, 6, 2, -1], [5, 7, 6, -1, -1]])
#: A point in each face.
INSIDE = np.array([(0.4, 1.2), (1.3, 0.8), (2.2, 0.4)])
DEPTH = 1 + POINTS @ [2, 3]


def ugrid(path, file_format="NETCDF3_CLASSIC", topology=None, **changes):
    """A pentagon, a quad and a triangle. Each variable is given as its dimensions, its values and its attributes."""
    roles = {"cf_role": "mesh_topology", "node_coordinates": "x y", "face_node_connectivity": "faces"}
    variables = {
        "mesh": ("", np.int32(0), roles | (topology or {})),
        "x": ("node", POINTS[:, 0], {}),
        "y": ("node", POINTS[:, 1], {}),
        "faces": ("face corner", FACES.astype("i4"), {"_FillValue": -1}),
        "depth": ("node", DEPTH, {"mesh": "mesh", "location": "node"}),
    }
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        for name, (dimensions, values, attributes) in (variables | changes).items():
            for dimension, size in zip(dimensions.split(), np.shape(values), strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, size)
            attributes = dict(attributes)
            fill_value = attributes.pop("_FillValue", None)
            variable = file.createVariable(name, np.asarray(values).dtype, dimensions.split(), fill_value=fill_value)
            variable[...] = values
            variable.setncatts(attributes)
    return path


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"file_format": "NETCDF4"},
        {
            "faces": (
                "face corner",
                np.where(FACES < 0, 999, FACES + 1).astype("i2"),
                {"_FillValue": 999, "start_index": 1},
            )
        },
        {"faces": ("face corner", (FACES + 1).astype("i4"), {"start_index": "1"})},
        {"faces": ("face corner", np.where(FACES < 0, np.nan, FACES), {})},
        {"faces": ("face corner", np.where(FACES < 0, [[0], [1], [6]], FACES).astype("i4"), {})},
        {"faces": ("corner face", FACES.T.astype("i4"), {}), "topology": {"face_dimension": "face"}},
        {"topology": {"node_coordinates": "lat lon y x"}, "lon": ("node", DEPTH, {}), "lat": ("node", DEPTH, {})},
        {"depth": ("node", (2 * DEPTH).astype("i2"), {"scale_factor": 0.5})},
    ],
    ids=range(9),
)
def test_ways_to_write_one_field(changes, tmp_path):
    u = f2r.read_function(ugrid(tmp_path / "a.nc", **changes))
    assert u(INSIDE) == pytest.approx(1 + INSIDE @ [2, 3])


def test_steps_layers_dry_faces_and_edges(tmp_path):
    salt = np.arange(12.0).reshape(2, 3, 2)
    salt[:, 2] = -999
    path = ugrid(
        tmp_path / "a.nc",
        t=("t", [60.0, 120], {"units": "seconds since 2020-01-01"}),
        salt=("layer face t", salt.T, {"_FillValue": -999}),
        flow=("edge", np.ones(10), {"mesh": "mesh", "location": "edge"}),
    )
    file = f2r.MeshFile(path)
    u = file.function("salt", step=60.0)
    assert (file.times, u(INSIDE[:2]).tolist()) == ((60, 120), salt[0, :2].tolist())
    assert u.mesh.points[:, 0].max() == 2
    with pytest.raises(f2r.Fem2ReluError, match="location 'edge'"):
        file.function("flow")
    check_mutants(lambda path: f2r.read_function(path, ["depth", "salt"]), path.read_bytes(), path)


def test_each_field_is_on_its_own_mesh(tmp_path):
    river = {"cf_role": "mesh_topology", "node_coordinates": "s", "edge_node_connectivity": "reaches"}
    path = ugrid(
        tmp_path / "a.nc",
        river=("", np.int32(0), river),
        network=("", np.int32(0), river | {"coordinate_space": "branches"}),
        s=("station", [0.0, 1, 3], {}),
        reaches=("reach end", np.array([[0, 1], [1, 2]], "i4"), {}),
        level=("station", [5.0, 7, 8], {"mesh": "river"}),
        weir=("station", [5.0, 7, 8], {"mesh": "network"}),
    )
    file = f2r.MeshFile(path)
    assert (file.mesh().dim, file.function("level")([[2.0]]).tolist()) == (2, [7.5])
    assert "Took the mesh 'mesh'" in file.mesh().notes[0]
    with pytest.raises(f2r.Fem2ReluError, match="branches of a network"):
        file.function("weir")


def test_what_xugrid_writes():
    file = f2r.MeshFile(HERE / "written" / "fields" / "xugrid.nc")
    assert [field.name for field in file.fields] == ["depth", "level"]
    assert np.allclose(file.function(["depth", "level"])([[0.5, 0.3], [1.2, 0.4]]), [[2.9, 3], [4.6, 4]])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"topology": {"cf_role": "none"}}, "does not follow UGRID"),
        ({"topology": {"node_coordinates": "x north"}}, "needs the variable 'north'"),
        ({"faces": ("face corner", FACES.astype("i4"), {"start_index": 6})}, "start_index"),
    ],
)
def test_refusals_name_the_cause(changes, cause, tmp_path):
    with pytest.raises(f2r.Fem2ReluError, match=cause) as refusal:
        f2r.read_mesh(ugrid(tmp_path / "a.nc", **changes))
    assert "damaged" not in str(refusal.value)


def test_an_exodus_file_under_the_suffix_nc(tmp_path):
    (tmp_path / "a.nc").write_bytes((HERE / "awkward" / "steps.e").read_bytes())
    assert f2r.MeshFile(tmp_path / "a.nc").fields == f2r.MeshFile(HERE / "awkward" / "steps.e").fields
