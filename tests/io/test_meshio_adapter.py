"""Each private name of meshio that the adapter uses exists and behaves as assumed. Run these on a new meshio."""

import base64
import io
import re
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element

import h5py
import meshio
import numpy as np
import pytest

import fem2relu as f2r
from fem2relu.io.formats import MINOR_FORMATS
from fem2relu.io.formats import meshio_adapter as adapter

AWKWARD = Path(__file__).parent / "awkward"
POINTS = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])


def test_no_other_module_touches_meshio():
    sources = Path(f2r.__file__).parent.rglob("*.py")
    pattern = re.compile(r"^\s*(import|from) meshio\b|\b_meshio\(", re.MULTILINE)
    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == ["meshio_adapter.py"]


@pytest.mark.parametrize("name", MINOR_FORMATS)
def test_each_minor_format_has_the_suffixes_that_meshio_gives_it(name):
    for suffix in MINOR_FORMATS[name].split():
        assert meshio.extension_to_filetypes[suffix][0].startswith(name)
    assert callable(adapter._meshio(name).read)


def test_warnings_are_collected_and_not_printed(tmp_path, capfd):
    def write_points_in_the_plane():
        adapter.write_with_meshio("vtu", tmp_path / "a.vtu", POINTS[:, :2], [("triangle", [[0, 1, 2]])], {}, {})

    with adapter.meshio_complaints() as complaints:
        write_points_in_the_plane()
    write_points_in_the_plane()
    assert len(complaints) == 1 and "3D points" in complaints[0]
    assert capfd.readouterr() == ("", "")
    assert np.array_equal(adapter.read_with_meshio("vtu", tmp_path / "a.vtu").points, POINTS)


def test_tables_of_cell_types():
    assert [adapter.nodes_per_cell(name) for name in ("tetra10", "wedge15", "polygon")] == [10, 15, None]
    assert [adapter.vtk_cell_type(number) for number in (5, 11, 69)] == ["triangle", "voxel", "VTK_LAGRANGE_TRIANGLE"]
    assert [adapter.xdmf_cell_type(name) for name in ("PolyLine", "TRIANGLE_6", "Mixed")] == [
        "line",
        "triangle6",
        "mixed",
    ]
    assert adapter.vtk_cell_type(255) is None and adapter.xdmf_cell_type("3DSMesh") is None
    cells = adapter.xdmf_mixed_cells(np.array([4, 0, 1, 2, 5, 1, 2, 3, 4]))
    assert [(name, nodes.tolist()) for name, nodes in cells] == [("triangle", [[0, 1, 2]]), ("quad", [[1, 2, 3, 4]])]


@pytest.mark.parametrize(
    ("med_type", "cell_type", "size"),
    [
        ("TR7", "triangle7", 7),
        ("QU9", "quad9", 9),
        ("P13", "pyramid13", 13),
        ("P15", "wedge15", 15),
        ("P18", "wedge18", 18),
        ("H27", "hexahedron27", 27),
    ],
)
def test_med_families_and_the_cells_that_meshio_has_no_entry_for(med_type, cell_type, size, tmp_path):
    # A line with too many nodes stands in, since meshio cannot write these cells.
    mesh = meshio.Mesh(np.zeros((size, 3)), [("line", [np.arange(size)])], cell_data={"cell_tags": [[-1]]})
    mesh.cell_tags = {-1: ["steel"]}
    meshio.med.write(tmp_path / "a.med", mesh)
    with h5py.File(tmp_path / "a.med", "r+") as file:
        (step,) = file["ENS_MAA/mesh"].values()
        step["MAI"].move("SE2", med_type)
    mesh, cell_families, node_families = adapter.read_med(io.BytesIO((tmp_path / "a.med").read_bytes()))
    assert [(cells.type, cells.data.tolist()) for cells in mesh.cells] == [(cell_type, [list(range(size))])]
    assert (cell_families, node_families) == ({-1: ["steel"]}, {})


def test_binary_medit_and_its_warning_of_a_missing_end(tmp_path):
    path = tmp_path / "a.meshb"
    meshio.medit.write(path, meshio.Mesh(POINTS, {"triangle": np.array([[0, 1, 2]], "i4")}))
    for data, cut in ((path.read_bytes(), False), (path.read_bytes()[:-12], True)):
        path.write_bytes(data)
        with adapter.meshio_complaints() as complaints, path.open("rb") as stream:
            assert np.array_equal(adapter.read_binary_medit(stream).points, POINTS)
        assert any("End-of-file" in complaint for complaint in complaints) == cut


def test_vtu_arrays_as_text_and_compressed():
    item = Element("DataArray", type="Float32", NumberOfComponents="2")
    item.text = "1 2 3 4"
    from_text = adapter.vtu_array(item, None, "UInt32", None)
    assert (from_text.dtype, from_text.tolist()) == (np.float32, [[1, 2], [3, 4]])
    data = zlib.compress(np.array([1, 2, 3, 4], ">f4").tobytes())
    header = np.array([1, 16, 16, len(data)], ">u8").tobytes()
    item.set("format", "binary")
    item.text = (base64.b64encode(header) + base64.b64encode(data)).decode()
    assert np.array_equal(adapter.vtu_array(item, "vtkZLibDataCompressor", "UInt64", "BigEndian"), from_text)
    assert (adapter.vtu_number_size("UInt32"), adapter.vtu_number_size("UInt64")) == (4, 8)
