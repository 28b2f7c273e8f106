"""One data set gives one field, whether it is in memory or in any of VTK's formats. VTK's own cells are the oracle."""

import subprocess
import sys
from itertools import product
from pathlib import Path

import h5py
import meshio
import numpy as np
import pytest
from cell_shapes import cell_arrays
from mutations import check_mutants
from vtk_data import named, vtk_points, written
from vtkmodules import vtkCommonCore as core
from vtkmodules import vtkCommonDataModel as model
from vtkmodules import vtkCommonExecutionModel, vtkIOHDF
from vtkmodules.util.vtkAlgorithm import VTKPythonAlgorithmBase

import fem2relu as f2r

AWKWARD = Path(__file__).parent / "awkward"
RNG = np.random.default_rng(0)
CUBE_FACES = [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]


def linear(x):
    return 1 + x @ [2, 3, 4][: x.shape[1]]


def corners_of(data, cell):
    ids = data.GetCell(cell).GetPointIds()
    return np.array([data.GetPoint(ids.GetId(i)) for i in range(ids.GetNumberOfIds())])


def polyhedra(shift):
    """Hexahedra, of which every other is given by its faces, and a prism over a pentagon beside them."""
    points, cells = cell_arrays("hexahedron", 8, 2)
    pentagon = [(x, y, z) for z in (0, 1) for x, y in [(2, 0), (3, 0), (3, 1), (2.5, 1.5), (2, 1)]]
    data = model.vtkUnstructuredGrid(points=vtk_points(np.vstack([points, pentagon]) + shift))
    for i, cell in enumerate(cells):
        stream = core.vtkIdList()
        for number in [6, *np.insert(cell[CUBE_FACES,], 0, 4, axis=1).ravel()] if i % 2 else cell:
            stream.InsertNextId(number)
        data.InsertNextCell(model.VTK_POLYHEDRON if i % 2 else model.VTK_HEXAHEDRON, stream)
    data.InsertNextCell(model.VTK_PENTAGONAL_PRISM, 10, range(len(points), len(points) + 10))
    return data


def polygons(shift):
    points = np.array([(0, 0), (1, 0), (1, 1), (0.5, 1.5), (0, 1), (2, 0), (2, 1), (3, 0), (3, 1)])
    data = model.vtkPolyData(points=vtk_points(points + shift))
    data.AllocateEstimate(4, 5)
    data.InsertNextCell(model.VTK_POLYGON, 5, range(5))
    data.InsertNextCell(model.VTK_QUAD, 4, [1, 5, 6, 2])
    data.InsertNextCell(model.VTK_TRIANGLE_STRIP, 4, [5, 6, 7, 8])
    return data


def image(shift):
    return model.vtkImageData(extent=(1, 3, 0, 2, 0, 0), origin=(shift, 2, 0), spacing=(0.5, 0.25, 1))


def rectilinear(shift):
    data = model.vtkRectilinearGrid()
    data.SetDimensions(3, 2, 2)
    for axis, coordinates in zip("XYZ", ([0, 1, 3.0], [1, 3.0], [1, 2.0]), strict=True):
        getattr(data, f"Set{axis}Coordinates")(named(axis, np.add(coordinates, shift)))
    return data


def structured(shift):
    data = model.vtkStructuredGrid()
    data.SetDimensions(3, 3, 1)
    data.SetPoints(
        vtk_points(np.array(list(product(range(3), repeat=2)))[:, ::-1] + np.sin(range(9))[:, None] / 9 + shift)
    )
    return data


KINDS = {polyhedra: "vtu", polygons: "vtp", image: "vti", rectilinear: "vtr", structured: "vts"}


def with_fields(data, factor=1):
    """u is linear at the nodes, and also the name of two values on each cell."""
    points = np.array([data.GetPoint(i) for i in range(data.GetNumberOfPoints())])
    data.GetPointData().AddArray(named("u", factor * linear(points)))
    on_cells = named("u", factor * np.sin(np.arange(2.0 * data.GetNumberOfCells())).reshape(-1, 2))
    for i, name in enumerate(["S 11", "S22"]):
        on_cells.SetComponentName(i, name)
    data.GetCellData().AddArray(on_cells)
    return data


def check_fields(file, blocks, **options):
    """Both fields, at a point inside each cell."""
    cells = [(data, i) for data in blocks for i in range(data.GetNumberOfCells())]
    x = np.array([np.average(corners := corners_of(*cell), 0, np.sqrt(1 + np.arange(len(corners)))) for cell in cells])
    dim = file.function("u", **options).mesh.points.shape[1]
    factor = blocks[0].GetPointData().GetArray("u").GetValue(0) / linear(np.array([blocks[0].GetPoint(0)]))
    assert np.allclose(file.function("u", **options)(x[:, :dim]), factor * linear(x))
    on_cells = [data.GetCellData().GetArray("u").GetTuple(i) for data, i in cells]
    assert np.allclose(file.function("u#cells", **options)(x[:, :dim]), on_cells)


@pytest.mark.parametrize("form", ["memory", "xml", "vtk", "old vtk", "vtkhdf"])
@pytest.mark.parametrize("make", KINDS)
def test_fields_at_the_nodes_and_on_the_cells(make, form, tmp_path):
    data = with_fields(make(0))
    path = tmp_path / f"a.{KINDS[make] if form == 'xml' else form.split()[-1]}"
    options = {"file_version": 42} if form == "old vtk" else {}
    file = f2r.MeshFile(data if form == "memory" else written(data, path, **options))
    check_fields(file, [data])
    if form != "vtkhdf":
        assert "S 11" in file.function("u#cells").names[0]
    if form != "memory" and (make is polyhedra or form == "vtkhdf"):
        check_mutants(lambda path: f2r.read_function(path, ["u", "u#cells"]), path.read_bytes(), path)


@pytest.mark.parametrize("form", ["memory", "vtm", "vtkhdf"])
def test_blocks_are_the_parts_of_one_mesh(form, tmp_path):
    blocks = [with_fields(polyhedra(shift)) for shift in (0, 5)]
    data, inner = model.vtkMultiBlockDataSet(), model.vtkMultiBlockDataSet()
    inner.SetBlock(0, blocks[1])
    data.SetBlock(0, blocks[0])
    data.SetBlock(2, inner)
    check_fields(f2r.MeshFile(data if form == "memory" else written(data, tmp_path / f"a.{form}")), blocks)


class Steps(VTKPythonAlgorithmBase):
    """A source of the data sets `by_time`, for VTK's writers."""

    def __init__(self, by_time):
        super().__init__(nInputPorts=0, outputType=by_time[1].GetClassName())
        self.by_time = by_time
        self.keys = vtkCommonExecutionModel.vtkStreamingDemandDrivenPipeline

    def RequestInformation(self, _request, _inputs, outputs):
        information = outputs.GetInformationObject(0)
        information.Set(self.keys.TIME_STEPS(), list(self.by_time), len(self.by_time))
        information.Set(self.keys.TIME_RANGE(), [min(self.by_time), max(self.by_time)], 2)
        if hasattr(self.by_time[1], "GetExtent"):
            information.Set(self.keys.WHOLE_EXTENT(), self.by_time[1].GetExtent(), 6)
        return 1

    def RequestData(self, _request, _inputs, outputs):
        time = outputs.GetInformationObject(0).Get(self.keys.UPDATE_TIME_STEP())
        model.vtkDataObject.GetData(outputs).DeepCopy(self.by_time[time])
        return 1


@pytest.mark.parametrize("make", [polyhedra, polygons, image, rectilinear])
def test_vtkhdf_with_steps_and_parts(make, tmp_path):
    """The mesh moves, but for that of an image. Meshes that list their cells have two parts."""
    shifts = (0, 5) if make in (polyhedra, polygons) else (0,)
    parts = {
        time: [with_fields(make(shift + time * (make is not image)), time) for shift in shifts] for time in (1, 2, 4)
    }
    by_time = {time: own[0] if len(own) == 1 else model.vtkPartitionedDataSet() for time, own in parts.items()}
    for time, part in product(parts, range(2) if len(shifts) > 1 else ()):
        by_time[time].SetPartition(part, parts[time][part])
    source = Steps(by_time)
    writer = vtkIOHDF.vtkHDFWriter(file_name=str(tmp_path / "a.vtkhdf"), input_connection=source.GetOutputPort())
    assert writer.Write()
    del writer
    file = f2r.MeshFile(tmp_path / "a.vtkhdf")
    assert file.times == (1, 2, 4)
    for time, own in parts.items():
        check_fields(file, own, step=float(time))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file["VTKHDF"].attrs.create("Type", np.bytes_("OverlappingAMR")), "OverlappingAMR"),
        (lambda file: file.move("VTKHDF", "Mesh"), "no group VTKHDF"),
    ],
)
def test_other_hdf5_files_are_refused_by_name(change, cause, tmp_path):
    with h5py.File(written(image(0), tmp_path / "a.vtkhdf"), "r+") as file:
        change(file)
    with pytest.raises(f2r.Fem2ReluError, match=cause):
        f2r.read_mesh(tmp_path / "a.vtkhdf")


def test_polyhedra_as_vtk_wrote_them_before_version_9_4(tmp_path):
    points, cells = cell_arrays("hexahedron", 8, 2)
    mesh = meshio.Mesh(points, [("polyhedron8", [list(cell[CUBE_FACES,]) for cell in cells])], {"u": linear(points)})
    mesh.write(tmp_path / "a.vtu")
    x = RNG.random((20, 3)) * [1, 1, 0.5]
    for source in (mesh, tmp_path / "a.vtu"):
        assert np.allclose(f2r.read_function(source)(x), linear(x))


def high_order_cell(kind, shape, degrees):
    """One curved cell with random values, and points in it with VTK's values there."""
    cell = getattr(model, f"vtk{kind}{shape}")()
    p, q, r = np.add(degrees, 1)
    sizes = {"Curve": p, "Quadrilateral": p * q, "Hexahedron": p * q * r, "Wedge": p * (p + 1) // 2 * r}
    size = (sizes | {"Triangle": p * (p + 1) // 2, "Tetra": p * (p + 1) * (p + 2) // 6})[shape]
    cell.GetPointIds().SetNumberOfIds(size)
    cell.GetPoints().SetNumberOfPoints(size)
    if shape in ("Quadrilateral", "Hexahedron", "Wedge"):
        cell.SetOrder(*degrees[: cell.GetCellDimension()], *[size] * (shape == "Wedge"))
    cell.Initialize()
    return with_random_values(cell, size, degrees)


def with_random_values(cell, size, degrees=None):
    dim = max(cell.GetCellDimension(), 2)
    places = np.reshape(cell.GetParametricCoords(), (size, 3))[:, :dim] + RNG.uniform(-0.01, 0.01, (size, dim))
    values = RNG.uniform(-1, 1, size)
    data = model.vtkUnstructuredGrid(points=vtk_points(places))
    data.InsertNextCell(cell.GetCellType(), size, range(size))
    data.GetPointData().AddArray(named("u", values))
    if degrees:
        data.GetCellData().SetHigherOrderDegrees(named("HigherOrderDegrees", [degrees]))
    weights = np.empty((20, size))
    for row in weights:
        data.GetCell(0).InterpolateFunctions(RNG.dirichlet(np.ones(4))[:3], row)
    return data, weights @ places, weights @ values


@pytest.mark.parametrize(
    ("kind", "shape", "degrees"),
    [
        *product(["Bezier"], ["Curve", "Triangle", "Tetra", "Quadrilateral", "Hexahedron", "Wedge"], [(4, 4, 4)]),
        *product(["Bezier", "Lagrange"], ["Quadrilateral", "Hexahedron"], [(3, 1, 2), (2, 4, 3)]),
        *product(["Bezier", "Lagrange"], ["Wedge"], [(4, 4, 2), (1, 1, 3)]),
    ],
    ids=str,
)
def test_bezier_cells_and_cells_with_a_degree_for_each_axis(kind, shape, degrees, tmp_path):
    data, x, values = high_order_cell(kind, shape, degrees)
    assert abs(f2r.read_function(written(data, tmp_path / "a.vtu"))(x) - values).max() < 1e-10


@pytest.mark.parametrize(("shape", "size"), [("Quad", 6), ("Wedge", 12)])
def test_quadratic_linear_cells(shape, size):
    data, x, values = with_random_values(getattr(model, f"vtkQuadraticLinear{shape}")(), size)
    assert abs(f2r.read_function(data)(x) - values).max() < 1e-10


def test_a_hexahedron_in_the_order_of_old_versions():
    data, x, values = high_order_cell("Bezier", "Hexahedron", (2, 2, 2))
    data.GetCells().ReplaceCellAtId(0, 27, [*range(18), 19, 18, *range(20, 27)])
    assert abs(f2r.read_function(data)(x) - values).max() < 1e-10


def test_bezier_cells_still_share_their_nodes_and_rational_ones_are_refused(tmp_path):
    points, cells = cell_arrays("triangle", 10, 2)
    data = model.vtkUnstructuredGrid(points=vtk_points(points))
    for cell in cells:
        data.InsertNextCell(model.VTK_BEZIER_TRIANGLE, 10, cell)
    data.GetPointData().AddArray(named("u", RNG.random(len(points))))
    data.GetPointData().SetRationalWeights(named("w", np.full(len(points), 2.0)))
    u = f2r.read_function(data)
    assert (type(u), u.degree, u.mesh.notes) == (f2r.FEFunction, 3, ())
    data.GetPointData().GetRationalWeights().SetValue(cells[1, -1], 0.7)
    for source in (data, written(data, tmp_path / "a.vtu"), written(data, tmp_path / "a.vtkhdf")):
        with pytest.raises(f2r.Fem2ReluError, match="cell 1 is a rational Bézier cell"):
            f2r.read_function(source, "u")


def test_a_data_set_is_copied_and_others_are_refused():
    data = with_fields(image(0))
    file = f2r.MeshFile(data)
    data.GetPointData().GetArray("u").Fill(0)
    check_fields(file, [with_fields(image(0))])
    for other, cause in ((model.vtkTable(), "vtkTable is not read"), (model.vtkPolyData(), "no points")):
        with pytest.raises(f2r.Fem2ReluError, match=cause):
            f2r.read_mesh(other)


def test_the_data_sets_of_pyvista():
    pyvista = pytest.importorskip("pyvista")
    box = pyvista.ImageData(dimensions=(3, 4, 3), spacing=(0.5, 1, 2))
    box.point_data["u"] = linear(box.points)
    for data in (box, box.clip(normal=(1, 1, 1)), box.slice(normal=(1, 1, 1)), pyvista.MultiBlock([box])):
        x = pyvista.MultiBlock([data]).combine().cell_centers().points
        assert np.allclose(f2r.read_function(data, "u")(x), linear(x), atol=1e-5)


@pytest.mark.parametrize("name", ["groups41.msh", "twice22.msh", "p2_tet.msh", "tri_quad_mixed.vtu", "lagrange_p1.vtu"])
def test_a_mesh_that_meshio_has_read_is_that_of_the_file(name):
    meshes = [f2r.read_mesh(source) for source in (AWKWARD / name, meshio.read(AWKWARD / name))]
    facts = [
        (
            mesh.points[mesh.cells].tolist(),
            {key: len(rows) for key, rows in {**mesh.regions, **mesh.boundaries}.items()},
        )
        for mesh in meshes
    ]
    assert facts[0] == facts[1]


def test_the_arrays_of_a_meshio_mesh():
    points = np.array([(0, 0), (1, 0), (0, 1), (1, 1), (2, 0.5)])
    cells = [("VTK_LAGRANGE_QUADRILATERAL", [[0, 1, 3, 2]]), ("triangle", [[1, 4, 3]])]
    on_cells = {"k": [[1.5], [2.5]], "cell_id": [[0.0], [1.0]], "odd": [[[1.0, 2]], [[3.0]]]}
    file = f2r.MeshFile(meshio.Mesh(points, cells, {"label": np.array(list("abcde"))}, on_cells))
    assert file.function(["k", "cell_id"])([[0.9, 0.9], [1.5, 0.5]]).tolist() == [[1.5, 0], [2.5, 1]]
    for name, cause in {"label": "text", "odd": "more components"}.items():
        with pytest.raises(f2r.Fem2ReluError, match=cause):
            file.function(name)
    with pytest.raises(f2r.Fem2ReluError, match="do not fit together"):
        f2r.read_mesh(meshio.Mesh(points, [("triangle", [[0.5, 1, 2]])]))


def test_a_meshio_mesh_does_not_import_vtk():
    program = "import sys, meshio, fem2relu; fem2relu.MeshFile(meshio.Mesh([[0], [1]], [('line', [[0, 1]])]))"
    subprocess.run([sys.executable, "-c", f"{program}; assert 'vtkmodules' not in sys.modules"], check=True)
