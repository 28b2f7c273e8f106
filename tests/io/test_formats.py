"""Each format's own layouts, written here as the solvers write them."""

from itertools import combinations
from pathlib import Path

import h5py
import meshio
import netCDF4
import numpy as np
import pytest
import skfem
from shapes import MESHES, grid, lshape

import fem2relu as f2r
from fem2relu.errors import LimitError

AWKWARD = Path(__file__).parent / "awkward"
RANDOM = np.random.default_rng(0).uniform(-1, 1, (1000, 12))


def on(mesh, boundary, axis, level):
    """The number of facets of a boundary, all of which must lie where that coordinate has that level."""
    corners = mesh.points[mesh.boundary(boundary)]
    assert np.allclose(corners[..., axis], level)
    return len(corners)


def sides_at_zero(points, cells, sides):
    """Pairs of a cell and a side, both from 1, that lie in x = 0."""
    return np.argwhere((points[cells[:, sides], 0] == 0).all(axis=2)) + 1


def lines(table, between=" "):
    return "".join(between.join(map(str, row)) + "\n" for row in table)


def in_space(points):
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


GMSH = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
3
1 1 "all"
2 1 "all"
0 5 "a corner"
$EndPhysicalNames
$Nodes
4
40 0 1 0
10 0 0 0
30 1 1 0
20 1 0 0
$EndNodes
$Elements
5
3 15 2 5 1 10
7 1 2 1 1 10 40
8 1 2 9 1 10 20
71 2 2 1 1 10 20 30
52 2 2 2 1 10 30 40
$EndElements
"""


def view(time, step, partition, values):
    return (
        f'$NodeData\n1\n"T"\n1\n{time}\n4\n{step}\n1\n{len(values)}\n{partition}\n{lines(values.items())}$EndNodeData\n'
    )


def test_gmsh_groups_by_name_and_number_and_values_by_tag(tmp_path):
    steps = view(0.5, 1, 1, {20: 2, 10: 1}) + view(0.5, 1, 2, {30: 3, 40: 4, 20: 2})
    (tmp_path / "a.msh").write_text(GMSH + steps + view(0.25, 0, 0, dict.fromkeys((10, 20, 30, 40), 7)))
    u = f2r.read_function(tmp_path / "a.msh", step="all")
    assert u.names == ("T@0.25", "T@0.5")
    assert u([[0, 0], [1, 0], [1, 1], [0, 1]]).tolist() == [[7, 1], [7, 2], [7, 3], [7, 4]]
    assert on(u.mesh, "all", 0, 0) == on(u.mesh, 1, 0, 0) == on(u.mesh, 9, 1, 0) == 1
    assert (u.mesh.region("all").tolist(), u.mesh.region(2).tolist()) == ([0], [1])
    assert u.mesh.notes == ("Left out groups that hold no cell or facet of the mesh: 'a corner'.",)


def test_an_entity_is_in_all_of_its_groups():
    for name in ("groups41.msh", "binary41.msh", "save_all.msh"):
        mesh = f2r.read_mesh(AWKWARD / name)
        assert (on(mesh, "left", 0, 0), len(mesh.boundary("wall")), len(mesh.region(1))) == (2, 8, 14)
    regions = f2r.read_mesh(AWKWARD / "twice22.msh").regions
    assert regions["all"].tolist() == regions["steel"].tolist() == list(range(14))


def test_messages_use_the_numbers_of_the_file(tmp_path):
    (tmp_path / "a.msh").write_text(GMSH.replace("40 0 1 0", "40 1 0.5 0"))
    with pytest.raises(f2r.Fem2ReluError, match="cell 71 and cell 52 overlap"):
        f2r.read_mesh(tmp_path / "a.msh")
    text, binary = (f2r.read_mesh(AWKWARD / name).origin for name in ("groups41.msh", "binary41.msh"))
    assert text.cell_numbers.tolist() == binary.cell_numbers.tolist() == list(range(9, 23))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.msh", GMSH.replace("$Nodes\n4", "$Nodes\n9000000000")),
        ("a.mesh", "MeshVersionFormatted 2\nDimension 2\nVertices\n9000000000\n"),
        ("a.su2", "NDIME= 2\nNPOIN= 9000000000\n"),
        ("a.vtk", "# vtk DataFile Version 2.0\n\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 9000 9000 9000\n"),
        ("a.vti", '<VTKFile type="ImageData"><ImageData WholeExtent="0 9000 0 9000 0 9000"/></VTKFile>'),
        ("a.vtu", (AWKWARD / "two_pieces.vtu").read_text().replace('OfPoints="6', 'OfPoints="6000000000')),
        ("a.xdmf", (AWKWARD / "steady.xdmf").read_text().replace('"9 2"', '"9000000000 2"')),
        ("a.inp", "*Node\n1, 0, 0\n*Nset, nset=a, generate\n1, 9000000000\n"),
        ("a.inp", "*Include, input=a.inp\n"),
    ],
    ids=lambda text: text[:6],
)
def test_sizes_past_the_limits_are_refused_from_the_header(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(LimitError):
        f2r.read_mesh(tmp_path / name)


def test_fields_by_default_by_name_and_together():
    file = f2r.MeshFile(MESHES / "result.vtu")
    assert file.fields == (("T", 1, True, 1, "nodes"), ("flux", 3, True, 1, "nodes"))
    u = file.function(["flux", "T"])
    x, y = u.mesh.points.T
    assert u.names == ("flux[0]", "flux[1]", "flux[2]", "T")
    assert np.allclose(u.values[:, [0, 3]], 80 * (np.exp(-x) * np.sin(np.pi * y))[:, None] + [0, 20])
    for field, step, message in [
        (None, None, "several fields: 'T', 'flux'"),
        ("t", None, "Did you mean 'T'"),
        ("T", 3, "no step 3. It has 1 step"),
        ([], None, "a name or a list"),
    ]:
        with pytest.raises(f2r.Fem2ReluError, match=message):
            file.function(field, step=step)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(suffix, {}) for suffix in ("vtu", "vtk", "xdmf", "e", "med", "dat", "avs", "h5m", "msh")]
    + [("xdmf", {"data_format": "XML"}), ("vtk", {"binary": False}), ("msh", {"file_format": "gmsh22"})],
)
def test_a_field_survives_every_format_that_holds_one(suffix, options, tmp_path):
    points, cells = lshape(2, 3)
    values = RANDOM[: len(points), 0]
    fields = (
        {"u": values} if suffix in ("dat", "msh", "avs", "e") else {"u": values, "node_ids": np.arange(len(points))}
    )
    options = options or {"file_format": "gmsh"} if suffix == "msh" else options
    meshio.write(tmp_path / f"a.{suffix}", meshio.Mesh(points, {"tetra": cells}, fields), **options)
    u = f2r.read_function(tmp_path / f"a.{suffix}")
    assert np.allclose(u.mesh.points[u.mesh.cells], points[cells], rtol=0, atol=1e-13)
    assert np.allclose(u.values, values, rtol=0, atol=1e-13)


@pytest.mark.parametrize("suffix", ["dat", "off", "ply", "mdpa", "dato", "vol", "stl", "meshb", "su2", "xml"])
def test_other_formats_read_whole_and_stop_when_cut(suffix, tmp_path):
    points, cells = grid(3)
    path = tmp_path / f"a.{suffix}"
    meshio.write(path, meshio.Mesh(points if suffix == "su2" else in_space(points), {"triangle": cells.astype("i4")}))
    assert f2r.read_mesh(path).volumes == pytest.approx([1 / 18] * 18)
    data = path.read_bytes()
    for tenths in range(1, 9):
        path.write_bytes(data[: len(data) * tenths // 10])
        with pytest.raises(f2r.Fem2ReluError):
            f2r.read_mesh(path)


@pytest.mark.parametrize("compressor", [0, 1, 3])
@pytest.mark.parametrize(("mode", "encode"), [(0, 0), (1, 0), (2, 0), (2, 1)])
def test_vtu_arrays_keep_their_names_in_every_encoding(compressor, mode, encode, tmp_path):
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader, vtkXMLUnstructuredGridWriter

    # With 16 points, meshio's own pass over raw data swaps the fourth and fifth arrays.
    points, cells = grid(3)
    fields = {f"f {k}": RANDOM[:16, k] for k in range(8)}
    meshio.vtu.write(tmp_path / "a.vtu", meshio.Mesh(in_space(points), {"triangle": cells}, fields))
    reader = vtkXMLUnstructuredGridReader(file_name=str(tmp_path / "a.vtu"))
    options = {"compressor_type": compressor, "data_mode": mode, "encode_appended_data": encode}
    writer = vtkXMLUnstructuredGridWriter(file_name=str(tmp_path / "b.vtu"), **options)
    writer.SetInputConnection(reader.GetOutputPort())
    writer.Write()
    assert np.allclose(f2r.read_function(tmp_path / "b.vtu", list(fields)).values, RANDOM[:16, :8], rtol=0, atol=1e-15)


def test_a_series_of_parallel_pieces_with_ghost_cells_and_a_changing_mesh(tmp_path):
    entries = []
    for time, n in ((10, 4), (2, 2), (0.5, 2)):
        points, cells = grid(n)
        for part in (0, 1):
            ghost = (points[cells, 0].mean(axis=1) > 0.5) == part
            # A solver need not bring the values of its ghosts up to date.
            values = np.where(np.isin(np.arange(len(points)), cells[~ghost]), time * points[:, 1], -99)
            piece = meshio.Mesh(in_space(points), {"triangle": cells}, {"u": values}, {"vtkGhostType": [ghost * 1]})
            meshio.vtu.write(tmp_path / f"{time}_{part}.vtu", piece)
            entries.append(f'<DataSet timestep="{time}" part="{part}" file="{time}_{part}.vtu"/>')
    (tmp_path / "a.pvd").write_text(f"<VTKFile><Collection>{''.join(entries)}</Collection></VTKFile>")
    file = f2r.MeshFile(tmp_path / "a.pvd")
    assert (file.times, len(file.sources)) == ((0.5, 2, 10), 7)
    for step, time, cells in ((None, 10, 32), (0, 0.5, 8), (-2, 2, 8), (2.0, 2, 8)):
        u = file.function(step=step)
        assert (len(u.mesh.cells), u([0.3, 1])[0]) == (cells, pytest.approx(time))
    with pytest.raises(f2r.Fem2ReluError, match="another mesh"):
        file.function(step="all")


def write_exodus(path, points, cells, kind, sides, layout):
    with netCDF4.Dataset(path, "w", format=layout) as file:

        def put(name, array, *dimensions):
            array = np.asarray(array)
            array = array.astype("S33").view("S1").reshape(-1, 33) if array.dtype.kind == "U" else array
            dimensions = [*dimensions, *(f"{name}_{axis}" for axis in range(len(dimensions), array.ndim))]
            for dimension, size in zip(dimensions, array.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, None if dimension == "time_step" else size)
            variable = file.createVariable(name, "i4" if array.dtype.kind == "i" else array.dtype, dimensions)
            variable[:] = array
            return variable

        put("coord", points.T, "num_dim", "num_nodes")
        put("connect1", cells[:5] + 1).elem_type = put("connect2", cells[5:] + 1).elem_type = kind
        put("eb_prop1", [10, 20], "num_el_blk"), put("eb_names", ["core", ""])
        put("ss_prop1", [4], "num_side_sets"), put("ss_names", ["left"])
        put("elem_ss1", sides[:, 0]), put("side_ss1", sides[:, 1])
        put("ns_prop1", [6], "num_node_sets"), put("node_ns1", np.flatnonzero(points[:, 1] == 1) + 1)
        put("time_whole", [0.0, 0.1, 0.2], "time_step"), put("name_nod_var", ["disp_x", "disp_y"], "num_nod_var")
        for k in (0, 1):
            put(f"vals_nod_var{k + 1}", np.outer([0, 1, 2], points[:, k]), "time_step")


TETRA_SIDES = [(0, 1, 3), (1, 2, 3), (0, 3, 2), (0, 2, 1)]


@pytest.mark.parametrize("layout", ["NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize(("kind", "d", "first_side"), [("TRI3", 2, 1), ("TRISHELL3", 2, 3), ("TETRA4", 3, 1)])
def test_exodus_sets_blocks_steps_and_vectors(kind, d, first_side, layout, tmp_path):
    points, cells = grid(2, d)
    cells = np.random.default_rng(0).permuted(cells, axis=1)
    sides = sides_at_zero(points, cells, TETRA_SIDES if d == 3 else [(0, 1), (1, 2), (2, 0)])
    write_exodus(
        path := tmp_path / "out.e-s002", in_space(points), cells, kind, np.add(sides, [0, first_side - 1]), layout
    )
    u = f2r.read_function(path, "disp")
    assert u.names == ("disp_x", "disp_y")
    assert np.array_equal(u.values, 2 * points[:, :2])
    assert on(u.mesh, "left", 0, 0) == on(u.mesh, 4, 0, 0) == on(u.mesh, 6, 1, 1) == len(sides)
    assert (u.mesh.region("core").tolist(), u.mesh.region(20)[0]) == ([0, 1, 2, 3, 4], 5)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(f2r.Fem2ReluError, match="truncated"):
        f2r.read_function(path, "disp")


class Xdmf:
    def __init__(self, folder):
        self.path, self.arrays = folder / "a.xdmf", h5py.File(folder / "a.h5", "w")

    def item(self, array):
        self.arrays[name := f"a{len(self.arrays)}"] = array
        return f'<DataItem Dimensions="{" ".join(map(str, array.shape))}" Format="HDF">a.h5:/{name}</DataItem>'

    def topology(self, kind, cells):
        return f'<Topology TopologyType="{kind}" NodesPerElement="{cells.shape[1]}">{self.item(cells)}</Topology>'

    def geometry(self, points):
        return f'<Geometry GeometryType="{"XYZ"[: points.shape[1]]}">{self.item(points)}</Geometry>'

    def attribute(self, name, center, values):
        return f'<Attribute Name="{name}" Center="{center}">{self.item(values)}</Attribute>'

    def close(self, grids):
        self.arrays.close()
        self.path.write_text(f'<Xdmf xmlns:xi="https://www.w3.org/2001/XInclude"><Domain>{grids}</Domain></Xdmf>')
        return self.path


def test_dolfinx_mesh_with_tags_and_two_series(tmp_path):
    (points, cells), out = grid(2), Xdmf(tmp_path)
    geometry = '<xi:include xpointer="xpointer(/Xdmf/Domain/Grid/Geometry)"/>'
    mesh = """<xi:include xpointer="xpointer(/Xdmf/Domain/Grid[@GridType='Uniform'][1]/*[self::Topology or self::Geometry])"/>"""  # noqa: E501
    grids = f'<Grid Name="mesh" GridType="Uniform">{out.topology("Triangle", cells)}{out.geometry(points)}</Grid>'
    for kind, tagged, tags in (("PolyLine", [[0, 1], [1, 2], [6, 7]], [1, 1, 2]), ("Triangle", cells[[6, 3]], [1, 5])):
        marks = out.attribute("tags", "Cell", np.array(tags)[:, None])
        grids += f'<Grid GridType="Uniform">{geometry}{out.topology(kind, np.array(tagged))}{marks}</Grid>'
    for name, times, columns in (("u", (0, 0.5, 1), slice(3)), ("p", (1,), slice(3, 4))):
        steps = [f'<Time Value="{t}"/>' + out.attribute(name, "Node", t * RANDOM[:9, columns]) for t in times]
        steps = "".join(f"<Grid>{mesh}{step}</Grid>" for step in steps)
        grids += f'<Grid GridType="Collection" CollectionType="Temporal">{steps}</Grid>'
    file = f2r.MeshFile(out.close(grids))
    u = file.function(["u", "p"], step=1)
    assert np.array_equal(u.values, RANDOM[:9, :4] * [0.5, 0.5, 0.5, 1])
    assert (on(u.mesh, 1, 0, 0), on(u.mesh, 2, 0, 1), u.mesh.notes) == (2, 1, ())
    assert (u.mesh.region(1).tolist(), u.mesh.region(5).tolist()) == ([6], [3])
    assert file.sources == (tmp_path / "a.xdmf", tmp_path / "a.h5")


def test_physical_groups_that_meshio_carried_over_from_gmsh(tmp_path):
    points, cells = grid(2)
    marks = {"gmsh:geometrical": [np.arange(8) % 3], "gmsh:physical": [np.arange(8) // 6 + 1]}
    for name in ("a.xdmf", "a.vtu"):
        meshio.write(tmp_path / name, meshio.Mesh(in_space(points), {"triangle": cells}, cell_data=marks))
        regions = f2r.read_mesh(tmp_path / name).regions
        assert {name: ids.tolist() for name, ids in regions.items()} == {"1": [0, 1, 2, 3, 4, 5], "2": [6, 7]}


def test_fenics_checkpoint_of_a_quadratic_vector(tmp_path):
    (points, cells), out = lshape(2, 3), Xdmf(tmp_path)
    cells = np.sort(cells, axis=1)
    ends = np.array([(i, i) for i in range(4)] + [*combinations(range(4), 2)][::-1])
    exact = lambda x: np.stack([x[..., 0] * x[..., 1], x[..., 2] ** 2], axis=-1)  # noqa: E731
    vector, unknowns = np.unique(exact(points[cells[:, ends]].mean(axis=2)).swapaxes(1, 2), return_inverse=True)
    function = '<Attribute ItemType="FiniteElementFunction" ElementFamily="CG" ElementDegree="2" Name="u">'
    function += out.item(unknowns.reshape(-1, 1)) + out.item(vector[:, None]) + "</Attribute>"
    path = out.close(f"<Grid>{out.topology('Tetrahedron', cells)}{out.geometry(points)}{function}</Grid>")
    x = -(RANDOM[:, :3] ** 2)
    assert np.allclose(f2r.read_function(path)(x), exact(x), rtol=0, atol=1e-13)


def test_abaqus_assembly_with_includes_sets_and_surfaces(tmp_path):
    points, cells = grid(1, 3)
    nodes = [(10 * (i + 1), *x, "") for i, x in enumerate(points.tolist())]
    (tmp_path / "nodes.inc").write_text(lines(nodes[:3], ", ") + "** a remark\n" + lines(nodes[3:], ", "))
    faces = sides_at_zero(points, cells, [(0, 1, 2), (0, 3, 1), (1, 3, 2), (2, 3, 0)])
    (tmp_path / "a.inp").write_text(
        "*Heading\n *Part, name=Cube\n*Node, input=nodes.inc\n*Element, type=c3d4h, elset=Solid\n"
        + lines(np.column_stack([np.arange(6) + 1, 10 * (cells + 1)]), ",")
        + "*Elset, elset=Odd, generate\n1, 5, 2\n*Surface, type=ELEMENT, name=Left\n"
        + lines([(cell, f"S{face}") for cell, face in faces], ", ")
        + "*End Part\n*Assembly, name=A\n*Instance, name=One, part=CUBE\n*End Instance\n"
        "*Instance, name=Two, part=Cube\n5., 0., 0.\n5., 0., 0., 5., 0., 1., 90.\n*End Instance\n"
        "*Nset, nset=Top, instance=Two\n20, 40,\n60, 80\n*Elset, elset=_Hidden, internal\nTwo.odd, One.2\n"
        "*Elset, elset=Mixed\n_hidden\n*End Assembly\n*Step\n*Node Output\nU\n*End Step\n"
    )
    mesh = f2r.read_mesh(tmp_path / "a.inp")
    assert np.allclose(mesh.points[8:], points[:, [1, 0, 2]] * [-1, 1, 1] + [5, 0, 0])
    assert on(mesh, "One.Left", 0, 0) == on(mesh, "Two.Left", 1, 0) == on(mesh, "Top", 2, 1) == 2
    assert list(mesh.regions) == ["One.Solid", "One.Odd", "Two.Solid", "Two.Odd", "Mixed"]
    assert mesh.region("Mixed").tolist() == [1, 6, 8, 10]


def test_su2_markers_keep_their_names(tmp_path):
    text = "% a square\nNDIME = 2\nNELEM= 1\n9 0 1 2 3 0\nNPOIN= 4\n0 0 0\n1 0 1\n1 1 2\n0 1 3\nNMARK= 2\n"
    text += "MARKER_TAG= far field\nMARKER_ELEMS= 1\n3 3 0\nMARKER_TAG= 1\nMARKER_ELEMS= 1\n3 1 2"
    (tmp_path / "a.su2").write_text(text)
    mesh = f2r.read_mesh(tmp_path / "a.su2", split=True)
    assert on(mesh, "far field", 0, 0) == on(mesh, "1", 0, 1) == 1


def test_medit_text_keeps_its_digits_and_references(tmp_path):
    text = "\ufeffMeshVersionFormatted 1\nDimension\n2\nVertices 3 # corners\n0 0 1\n0.123456789012 0 1\n0 1 1\n"
    text += "RequiredEdges\n1\n1\nEdges\n1\n1 3 8\nTriangles\n1\n1 2 3 4\nEnd"
    (tmp_path / "a.mesh").write_text(text, encoding="utf-8", newline="\r\n")
    mesh = f2r.read_mesh(tmp_path / "a.mesh")
    assert (mesh.points[1, 0], on(mesh, 8, 0, 0), mesh.region(4).tolist()) == (0.123456789012, 1, [0])


def test_med_families_become_groups(tmp_path):
    points, cells = grid(2)
    marks = [np.array([-1, -2]), np.array([-3] * 8)]
    mesh = meshio.Mesh(points, {"line": [[0, 1], [6, 7]], "triangle": cells}, cell_data={"cell_tags": marks})
    mesh.cell_tags = {-1: ["left", "walls"], -2: ["walls"], -3: ["plate"]}
    meshio.med.write(tmp_path / "a.med", mesh)
    mesh = f2r.read_mesh(tmp_path / "a.med")
    assert (on(mesh, "left", 0, 0), len(mesh.boundary("walls")), len(mesh.region("plate"))) == (1, 2, 8)


@pytest.mark.parametrize("kind", [skfem.MeshTri, skfem.MeshTet, skfem.MeshQuad])
def test_parts_that_scikit_fem_saves(kind, tmp_path):
    mesh = kind().refined(2).with_boundaries({"left": lambda x: x[0] == 0})
    mesh.with_subdomains({"low": lambda x: x[1] < 0.5}).save(tmp_path / "a.vtk")
    read = f2r.read_mesh(tmp_path / "a.vtk", split=True)
    assert on(read, "left", 0, 0) == len(mesh.boundaries["left"])
    assert read.volumes[read.region("low")].sum() == pytest.approx(0.5)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_a_copy_keeps_points_cells_and_fields(suffix, tmp_path):
    file, name = f2r.MeshFile(AWKWARD / "p2_tri.msh"), '<b a="&"> µ'
    new = RANDOM[: len(file.points), :3]
    file.write_copy(
        copy := tmp_path / f"copy{suffix}", {"u": new[:, 0], f"{name}[0]": new[:, 1], f"{name}[1]": new[:, 2]}
    )
    x, y, _ = file.points.T
    assert np.array_equal(meshio.read(copy).points, file.points)
    u = f2r.read_function(copy, ["u_original", "u", name])
    assert np.allclose(u(file.points[:, :2])[:, :4], np.column_stack([x * x + x * y, new]), rtol=0, atol=1e-9)
