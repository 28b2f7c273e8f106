"""VTK's formats, against VTK's own writers and against files that its specification allows."""

import base64
import zlib
from itertools import product

import numpy as np
import pytest
from mutations import capped, check_mutants
from shapes import lshape
from vtk_data import named, vtk_points, written
from vtkmodules import vtkCommonCore as core
from vtkmodules import vtkCommonDataModel as model
from vtkmodules import vtkIOLegacy, vtkIOXML

import fem2relu as f2r

RANDOM = np.random.default_rng(0).uniform(-1, 1, (100, 9))
#: Each kind of data set, with the suffix of its XML.
KINDS = {"unstructured": "vtu", "polydata": "vtp", "image": "vti", "rectilinear": "vtr", "structured": "vts"}
LEGACY = [{"file_type": file_type, "file_version": version} for file_type, version in product((1, 2), (42, 51))]
XML = [
    {"data_mode": 0},
    {"data_mode": 1, "compressor_type": 0, "byte_order": 0},
    {"data_mode": 1, "compressor_type": 3, "header_type": 64, "block_size": 64},
    {"data_mode": 2, "compressor_type": 1, "encode_appended_data": 0, "byte_order": 0, "block_size": 48},
    {"data_mode": 2, "compressor_type": 0, "encode_appended_data": 1, "header_type": 64},
    {"data_mode": 2, "compressor_type": 2, "encode_appended_data": 0, "block_size": 64},
]


def data_set(kind):
    """A data set without fields. The grids have 4 by 3 by 2 points, and the rest lie in a plane."""
    if kind == "image":
        data = model.vtkImageData(extent=(2, 5, -1, 1, 0, 1), origin=(1, 2, 3), spacing=(0.5, 0.25, 2))
    elif kind == "rectilinear":
        data = model.vtkRectilinearGrid()
        data.SetDimensions(4, 3, 2)
        for axis, coordinates in zip("XYZ", ([0, 1, 3, 7.0], [1, 2, 2.5], [-1, 1.0]), strict=True):
            getattr(data, f"Set{axis}Coordinates")(named(axis, coordinates))
    elif kind == "structured":
        data = model.vtkStructuredGrid()
        data.SetDimensions(4, 3, 2)
        data.SetPoints(vtk_points(np.array(list(product(range(2), range(3), range(4))))[:, ::-1] + RANDOM[:24, :3] / 9))
    else:
        points, cells = lshape(2)
        data = model.vtkUnstructuredGrid() if kind == "unstructured" else model.vtkPolyData()
        data.SetPoints(vtk_points(points))
        data.AllocateEstimate(len(cells), 3)
        data.InsertNextCell(model.VTK_VERTEX, 1, [0])
        data.InsertNextCell(model.VTK_POLY_LINE, 3, cells[0].tolist())
        for cell in cells[:-1].tolist():
            data.InsertNextCell(model.VTK_TRIANGLE, 3, cell)
        data.InsertNextCell(model.VTK_TRIANGLE_STRIP, 3, cells[-1].tolist())
    return data


def with_every_kind_of_array(data):
    """The data set with arrays in every role and of every type. Returns the numbers at the points, by name."""
    count = data.GetNumberOfPoints()
    fields = data.GetPointData()
    expected = {}
    roles = {"Scalars": 2, "Vectors": 3, "Normals": 3, "Tensors": 9, "TCoords": 2}
    for role, width in roles.items():
        expected[f"the {role}"] = RANDOM[:count, :width] + len(expected)
        getattr(fields, f"Set{role}")(named(f"the {role}", expected[f"the {role}"]))
    fields.GetVectors().SetComponentName(2, "last one")
    fields.GetVectors().GetRange(-1)
    text, bits = core.vtkStringArray(name="label"), core.vtkBitArray(name="bits")
    for i in range(count):
        text.InsertNextValue("1 POINTS\n" * i)
        bits.InsertNextValue(i % 3 == 0)
    fields.AddArray(text)
    fields.AddArray(bits)
    expected["bits"] = np.arange(count) % 3 == 0
    for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4"):
        expected[f"{code} µ%"] = (abs(RANDOM[:count, 0]) * 100).round().astype(code)
        fields.AddArray(named(f"{code} µ%", expected[f"{code} µ%"]))
    data.GetCellData().SetScalars(named("MaterialIDs", np.full(data.GetNumberOfCells(), 7, np.uint8)))
    data.GetFieldData().AddArray(named("TIME", [0.5]))
    return expected


def read_all(path):
    file = f2r.MeshFile(path)
    file.mesh(split=True)
    for field in file.fields[:3]:
        file.function(field.name, split=True)


@pytest.mark.parametrize("options", LEGACY + XML, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_what_vtk_writes(kind, options, tmp_path, capfd):
    data = data_set(kind)
    expected = with_every_kind_of_array(data)
    file = f2r.MeshFile(written(data, tmp_path / f"a.{'vtk' if options in LEGACY else KINDS[kind]}", **options))
    assert {field.name for field in file.fields} == {*expected, "MaterialIDs"}
    assert np.allclose(file.points, [data.GetPoint(i) for i in range(data.GetNumberOfPoints())], rtol=0, atol=1e-9)
    u = file.function(list(expected), split=True)
    assert np.allclose(u.values, np.column_stack(list(expected.values())), rtol=0, atol=1e-9)
    assert len(u.mesh.region(7)) == len(u.mesh.cells) == (len(lshape(2)[1]) if u.mesh.dim == 2 else 36)
    with pytest.raises(f2r.Fem2ReluError, match="'label' holds text"):
        file.function("label")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("options", [*LEGACY[1:3], *XML[::3], XML[-1]], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_mutants(kind, options, tmp_path, capfd):
    data = data_set(kind)
    with_every_kind_of_array(data)
    path = written(data, tmp_path / f"a.{'vtk' if options in LEGACY else KINDS[kind]}", **options)
    check_mutants(read_all, path.read_bytes(), path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", ["vtk", "vti"])
def test_a_turned_image_in_a_plane(suffix, tmp_path):
    data = model.vtkImageData(extent=(1, 3, 0, 0, 2, 4), spacing=(1, 1, 2))
    data.SetDirectionMatrix(0.6, 0, -0.8, 0, 1, 0, 0.8, 0, 0.6)
    data.GetPointData().SetScalars(named("u", RANDOM[:9, 0]))
    path = written(data, tmp_path / f"a.{suffix}")
    reader = vtkIOLegacy.vtkDataSetReader() if suffix == "vtk" else vtkIOXML.vtkXMLImageDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    x = np.array([reader.GetOutput().GetPoint(i) for i in range(9)])
    u = f2r.read_function(path, split=True)
    assert np.allclose(u.mesh.points, x[:, [0, 2]])
    assert np.allclose(u.values, RANDOM[:9, 0])


@pytest.mark.parametrize("suffix", ["vtk", "vts"])
@pytest.mark.parametrize("blank", ["BlankCell", "BlankPoint"])
def test_hidden_cells_and_the_cells_of_hidden_points_are_left_out(blank, suffix, tmp_path):
    data = data_set("structured")
    data.SetPoints(vtk_points(np.array(list(product(range(2), range(3), range(4))), float)[:, ::-1]))
    getattr(data, blank)(0)
    mesh = f2r.read_mesh(written(data, tmp_path / f"a.{suffix}"), split=True)
    assert mesh.volumes.sum() == pytest.approx(5)
    assert "Left out the cells that the file marks as hidden." in mesh.notes


SQUARE = """# vtk DataFile Version 3.0

ASCII
DATASET UNSTRUCTURED_GRID
POINTS 4 double
0 0 0 1 0 0 1 1 0 0 1 0
CELLS 2 8
3 0 1 2
3 0 2 3
CELL_TYPES 2
5 5
POINT_DATA 4
SCALARS u double
LOOKUP_TABLE default
1 2 3 4.25
"""


@pytest.mark.parametrize(
    "text",
    [
        SQUARE.rstrip(),
        SQUARE.replace("\n", "\r\n"),
        "\ufeff" + SQUARE,
        SQUARE.lower(),
        SQUARE.replace("LOOKUP_TABLE default\n", ""),
        SQUARE.replace("double\n", "double ").replace("default\n", "default "),
        SQUARE.replace("u double", "u double 1").replace(" ", "\t").replace("\t", " ", 2),
        SQUARE.replace("\nCELL", "\n\n# a remark\n  CELL"),
        SQUARE.replace("default", "mine") + "LOOKUP_TABLE mine 1\n0 0 0 1\nCELL_DATA 2\n",
        SQUARE.replace("SCALARS u double\nLOOKUP_TABLE default", "FIELD f 2\nNULL_ARRAY\nu 1 4 double"),
    ],
    ids=range(10),
)
def test_spellings_of_a_legacy_file(text, tmp_path):
    (tmp_path / "a.vtk").write_bytes(text.encode())
    assert f2r.read_function(tmp_path / "a.vtk").values.tolist() == [1, 2, 3, 4.25]


@pytest.mark.parametrize("name", ["vtkGhostType", "vtkGhostLevels", "avtGhostZones"])
def test_ghost_cells_of_a_legacy_file(name, tmp_path):
    (tmp_path / "a.vtk").write_text(f"{SQUARE}CELL_DATA 2\nFIELD f 1\n{name} 1 2 unsigned_char\n0 1\n")
    mesh = f2r.read_mesh(tmp_path / "a.vtk")
    assert (len(mesh.cells), mesh.regions, "ghost cells" in mesh.notes[0]) == (1, {}, True)


def test_two_arrays_of_one_name_are_numbered(tmp_path):
    (tmp_path / "a.vtk").write_text(SQUARE + "SCALARS u double\nLOOKUP_TABLE default\n5 6 7 8\n")
    file = f2r.MeshFile(tmp_path / "a.vtk")
    for name in (None, "u"):
        with pytest.raises(f2r.Fem2ReluError, match="'u#1', 'u#2'"):
            file.function(name)
    assert file.function(["u#2", "u#1"]).values[0].tolist() == [5, 1]


def test_the_choice_between_two_marker_arrays_is_told(tmp_path):
    (tmp_path / "a.vtk").write_text(SQUARE + "CELL_DATA 2\nFIELD f 2\nlabel 1 2 int\n1 1\nregion 1 2 int\n3 4\n")
    mesh = f2r.read_mesh(tmp_path / "a.vtk")
    assert list(mesh.regions) == ["3", "4"]
    assert mesh.notes == ("Took the regions from the cell data 'region', and not from 'label'.",)


def array(name, text, number_type="Float64", more=""):
    return f'<DataArray Name="{name}" type="{number_type}" {more}>{text}</DataArray>'


def piece(point_data="", cell_data="", shift=0, vtk_type=5):
    points = array("", f"{shift} 0 0 {shift + 1} 0 0 {shift} 1 0", more='NumberOfComponents="3"')
    cells = array("connectivity", "0 1 2", "Int32") + array("offsets", 3, "Int32") + array("types", vtk_type, "UInt8")
    return (
        f'<Piece NumberOfPoints="3" NumberOfCells="1"><Points>{points}</Points><Cells>{cells}</Cells>'
        f"<PointData>{point_data}</PointData><CellData>{cell_data}</CellData></Piece>"
    )


def vtu(folder, pieces, more=""):
    text = f'<VTKFile type="UnstructuredGrid" {more}><UnstructuredGrid>{pieces}</UnstructuredGrid></VTKFile>'
    (folder / "a.vtu").write_text(text)
    return folder / "a.vtu"


def test_arrays_that_cannot_be_read_block_no_others(tmp_path):
    others = array("words", "1 two 3") + array("wide", "1 2 3", "Float128") + array("short", "1 2")
    file = f2r.MeshFile(vtu(tmp_path, piece(array("u", "1 2 3") + others, array("k", "1 1"))))
    u = file.function("u")
    assert u.values.tolist() == [1, 2, 3]
    assert u.mesh.notes == ("Left out cell data that cannot be read: 'k'.",)
    for name, cause in {"words": "damaged.*'words'", "wide": "'Float128'", "short": "2 values for 3 points"}.items():
        with pytest.raises(f2r.Fem2ReluError, match=cause):
            file.function(name)


def test_values_at_gauss_points_are_refused_by_name(tmp_path):
    file = f2r.MeshFile(
        vtu(tmp_path, f"<FieldData>{array('sigma_ip', '1 2 3')}</FieldData>{piece(array('u', '1 2 3'))}")
    )
    assert file.function().names == ("u",)
    with pytest.raises(f2r.Fem2ReluError, match="'sigma_ip' is given at Gauss points"):
        file.function("sigma_ip")


def test_a_field_lives_on_the_pieces_that_have_it(tmp_path):
    marker = array("MaterialIDs", 4, "Int32")
    empty = '<Piece NumberOfPoints="0" NumberOfCells="0"/>'
    first = piece(array("u", "1 2 3") + array("v", "4 5 6") + array("w", "1 2 3 4"), marker)
    file = f2r.MeshFile(vtu(tmp_path, empty + first + piece(array("u", "7 8 9") + array("w", "5 6"), marker, shift=2)))
    assert file.function("u").values.tolist() == [1, 2, 3, 7, 8, 9]
    assert file.mesh().region(4).tolist() == [0, 1]
    v = file.function("v")
    assert (v.values.tolist(), v.mesh.notes) == ([4, 5, 6], ("Left out 1 part of the mesh without this field.",))
    with pytest.raises(f2r.Fem2ReluError, match="4 values for 3 points"):
        file.function("w")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.vtu", '<VTKFile type="HyperTreeGrid"><HyperTreeGrid/></VTKFile>', "HyperTreeGrid"),
        ("a.vtu", '<VTKFile type="Collection"><Collection/></VTKFile>', "suffix .pvd"),
        ("a.vtu", SQUARE, "suffix .vtk"),
        ("a.vtk", '<?xml version="1.0"?>\n<VTKFile/>', "XML"),
        ("a.vtk", SQUARE.replace("UNSTRUCTURED_GRID", "MULTIBLOCK"), "MULTIBLOCK"),
        ("a.vtk", SQUARE.replace("5 5", "81 81"), "Bézier pyramid cells"),
        ("a.vtk", SQUARE.replace("5 5", "5 41"), "convex point set cells"),
    ],
    ids=range(7),
)
def test_a_valid_file_is_refused_for_its_true_cause(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(f2r.Fem2ReluError, match=cause) as refusal:
        f2r.read_mesh(tmp_path / name)
    assert "damaged" not in str(refusal.value)


def test_small_files_that_declare_huge_counts_take_no_memory(tmp_path):
    packed = zlib.compress(bytes(24))
    header = np.array([1, 2_000_000_000, 0, len(packed)], "<u4").tobytes()
    huge = array("u", base64.b64encode(header + packed).decode(), more='format="binary"')
    vtu(tmp_path, piece(huge), 'compressor="vtkZLibDataCompressor"')
    image = f'<ImageData><Piece Extent="0 4999 0 4999 0 0"><PointData>{array("u", 1)}</PointData></Piece></ImageData>'
    (tmp_path / "a.vti").write_text(f"<VTKFile>{image}</VTKFile>")
    (tmp_path / "a.vtk").write_text(SQUARE.replace("POINTS 4", "POINTS 49000000"))
    head = SQUARE[: SQUARE.index("UNSTR")] + "STRUCTURED_POINTS\nDIMENSIONS "
    (tmp_path / "b.vtk").write_text(head + "5000 5000 1\n" + SQUARE[SQUARE.index("POINT_DATA") :])
    (tmp_path / "c.vtk").write_text(head + "360 360 360\n")
    for path in tmp_path.iterdir():
        with capped(memory=1 << 26), pytest.raises(f2r.Fem2ReluError) as refusal:
            f2r.read_function(path)
        assert "memory" not in str(refusal.value).removeprefix(str(path))


def test_something_that_is_no_path():
    for read in (f2r.read_function, f2r.read_mesh, f2r.MeshFile):
        with pytest.raises(f2r.Fem2ReluError, match=r"path of a mesh file.* not an object of the type ndarray"):
            read(RANDOM)
