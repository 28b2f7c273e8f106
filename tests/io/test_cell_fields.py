"""Fields on cells of every shape and in every location, against VTK's shape functions and closed forms."""

import meshio
import numpy as np
import pytest
from cell_shapes import VTK_CELLS, cell_arrays, vtk_weights
from hypothesis import given
from hypothesis import strategies as st
from shapes import grid
from vtk_fields import assert_is_field, vtk_field

import fem2relu as f2r
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.geometry.reference_cells import in_reference_order, reference_corners, reference_nodes
from fem2relu.io.contents.fields import FieldSeries, FileContents
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh
from fem2relu.io.meshes import meshfile

TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]


def in_space(points):
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


@pytest.fixture(scope="module")
def file_of():
    """Makes a file of points, blocks and fields. Each field is a location and values, and maybe names of components."""

    def make(points, blocks, mesh=None, **fields):
        raw = RawMesh(points, numbered_blocks(blocks), **mesh or {})
        series = {
            name: FieldSeries.steady(raw, name, values, location)._replace(component_names=tuple(labels))
            for name, (location, values, *labels) in fields.items()
        }
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(meshfile, "read_contents", lambda _: FileContents(raw, series))
            return f2r.MeshFile("a.msh")

    return make


def vtk_points_and_values(shape, points, cells, cell_values, count=40):
    """Random points (n, 3) of the cells, and the values there, given those (cells, size) at each cell's nodes."""
    rng = np.random.default_rng(1)
    weights = vtk_weights(shape, cells.shape[1], count, rng)
    rows = rng.integers(len(cells), size=count)
    return in_space(np.einsum("ns,nsd->nd", weights, points[cells[rows]])), (weights * cell_values[rows]).sum(axis=1)


@pytest.mark.parametrize(("shape", "size"), VTK_CELLS)
@pytest.mark.parametrize("bend", [0, 0.01])
def test_every_cell_keeps_its_shape_functions_in_every_location(shape, size, bend, file_of):
    rng = np.random.default_rng(0)
    points, cells = cell_arrays(shape, size, 2, jitter=0.1, bend=bend)
    nodal, own, constant = rng.random(len(points)), rng.random(cells.shape), rng.random(len(cells))
    # Formats disagree about the order of the nodes that are no corners.
    corners = reference_nodes(shape, size).shape[1]
    order = np.r_[:corners, rng.permutation(np.arange(corners, size))]
    file = file_of(
        points,
        [(shape, cells[:, order])],
        nodal=("nodes", nodal),
        own=("cell nodes", own[:, order, None]),
        shared=("cell nodes", nodal[cells[:, order], None]),
        constant=("cells", constant),
    )
    by_cells = {"nodal": nodal[cells], "own": own, "shared": nodal[cells], "constant": constant[:, None]}
    samples = {name: vtk_points_and_values(shape, points, cells, values) for name, values in by_cells.items()}
    is_simplex = (shape, size) in {
        ("line", 2),
        ("line", 3),
        ("triangle", 3),
        ("triangle", 6),
        ("tetra", 4),
        ("tetra", 10),
    }
    is_straight_simplex = is_simplex and (size == corners or not bend)
    for name, (x, expected) in samples.items():
        u = file.function(name)
        assert_is_field(u, x, expected)
        assert isinstance(u.mesh, f2r.Mesh) == is_straight_simplex
        assert isinstance(u, f2r.FEFunction) == (is_straight_simplex and name in ("nodal", "shared"))
    assert file.function("constant").degree == 0
    assert_is_field(file.function(list(by_cells)), x, np.column_stack([values for _, values in samples.values()]))
    assert [(field.nodal, field.location) for field in file.fields[1::2]] == [(True, "cell nodes"), (False, "cells")]


@pytest.mark.parametrize(("shape", "size"), [("line", 3), ("triangle", 3), ("triangle", 6), ("quad", 4), ("quad", 8)])
@pytest.mark.parametrize("split", [False, True])
def test_surfaces_and_lines_take_the_coordinates_of_space(shape, size, split, file_of):
    points, cells = cell_arrays(shape, size, 3, jitter=0.1)
    points = in_space(points) @ TURN + [5, 0, -2]
    values = points @ [1, 2, 3] if split else np.random.default_rng(0).random(len(points))
    u = file_of(points, [(shape, cells)], u=("nodes", values)).function(split=split)
    assert u.mesh.dim == 3
    assert_is_field(u, *vtk_points_and_values(shape, points, cells, values[cells]), compiled=size < 6)


def test_lines_in_a_coordinate_plane_take_its_two_coordinates():
    points = np.array([[0, 7, 0], [1, 7, 1], [2, 7, 0.0]])
    u = f2r.read_function(meshio.Mesh(points, [("line", [[0, 1], [1, 2]])], {"u": [0.0, 4, 2]}))
    assert (u.mesh.origin.axes, u.mesh.notes) == ("xz", ("The mesh lies in y = 7, so its inputs are x and z.",))
    assert u([[0.5, 0.5], [1.5, 0.5]]) == pytest.approx([2, 3])


@pytest.mark.parametrize(("shape", "size"), [("quad", 4), ("quad", 9), ("hexahedron", 8), ("wedge", 6)])
def test_splitting_keeps_each_cells_own_values_and_counts_the_change(shape, size, file_of):
    points, cells = cell_arrays(shape, size, 2, jitter=0.1 * (shape == "quad"))
    rng = np.random.default_rng(0)
    nodal, own = rng.random(len(points)), rng.random(cells.shape)
    file = file_of(points, [(shape, cells)], nodal=("nodes", nodal), own=("cell nodes", own[..., None]))
    continuous, jumping = (file.function(name, split=True) for name in ("nodal", "own"))
    assert (type(continuous), continuous.degree, jumping.degree) == (f2r.FEFunction, 1, 1)
    assert np.array_equal(continuous.values, nodal)
    beside_nodes = points[cells] + 1e-9 * (points[cells].mean(axis=1, keepdims=True) - points[cells])
    assert jumping(beside_nodes.reshape(-1, points.shape[1])) == pytest.approx(own.ravel(), abs=1e-7)

    x, expected = vtk_points_and_values(shape, points, cells, nodal[cells])
    assert_is_field(continuous.split_from, x, expected)
    net = f2r.compile(continuous)
    assert 1e-3 < abs(net.forward(x[:, : points.shape[1]]) - expected).max() <= net.error_bound


@pytest.mark.parametrize("name", ["nodal", "own"])
def test_the_change_by_splitting_is_allowed_only_against_the_files_own_field(name, file_of):
    points, cells = cell_arrays("quad", 4, 2, jitter=0.1)
    rng = np.random.default_rng(0)
    nodal, own = rng.random(len(points)), rng.random((*cells.shape, 1))
    file = file_of(points, [("quad", cells)], nodal=("nodes", nodal), own=("cell nodes", own))
    u = file.function(name, split=True)
    net = f2r.compile(u)
    against_split, against_own = f2r.verify(net, u), f2r.verify(net, file.function(name))
    assert against_split.ok and against_split.allowed < (1e-12 if name == "nodal" else 1e-6)
    assert against_own.ok and 1e-3 < against_own.error <= against_own.allowed == net.error_bound


def test_a_quad_that_is_not_convex_is_refused_with_its_number_unless_it_is_split(file_of):
    points = np.array([[0, 0], [1, 0], [0.2, 0.2], [0, 1.0], [-1, 1], [-1, 0]])
    blocks = [("quad", np.array([[5, 0, 3, 4], [0, 1, 2, 3]]))]
    file = file_of(points, blocks, {"cell_numbers": np.array([40, 70])}, u=("nodes", points[:, 0]))
    with pytest.raises(f2r.Fem2ReluError, match=r"a\.msh: cell 70 is twisted or inverted near \(0.2, 0.2\)"):
        file.function()
    u = file.function(split=True)
    assert u.split_from is None
    assert "not measured" in u.notes[0]


@pytest.mark.parametrize(("shape", "size"), [("quad", 4), ("hexahedron", 8)])
def test_a_twisted_cell_is_refused_as_such_whatever_is_asked(shape, size, file_of):
    points, cells = cell_arrays(shape, size, 2, notch=False)
    cells[3, :2] = cells[3, 1::-1]
    file = file_of(points, [(shape, cells)], {"cell_numbers": 100 + np.arange(len(cells))}, u=("nodes", points[:, 0]))
    for read in (file.function, lambda: file.function(split=True), file.mesh):
        with pytest.raises(f2r.Fem2ReluError, match=r"cell 103 is twisted or inverted near \("):
            read()


def test_an_inverted_triangle_is_refused(file_of):
    points, cells = grid(2)
    points[4] = [0.9, -0.2]
    with pytest.raises(f2r.Fem2ReluError, match=r"cell \d and cell \d overlap at \("):
        file_of(points, [("triangle", cells)], u=("nodes", points[:, 0])).function()


@pytest.mark.parametrize("shape", ["quad", "hexahedron"])
def test_cohesive_cells_of_no_thickness_are_dropped_and_the_field_jumps_across_them(shape, file_of):
    size = 4 if shape == "quad" else 8
    cube, (cell,) = cell_arrays(shape, size, 1)
    cube = cube[cell]
    points = np.vstack([cube, cube + np.eye(cube.shape[1])[-1]])
    lower, upper = np.arange(2 * size).reshape(2, size)
    between = [3, 2, 5, 4] if shape == "quad" else [*lower[4:], *upper[:4]]
    blocks = [(shape, np.array([lower, between, upper]))]
    u = file_of(points, blocks, u=("nodes", np.repeat([1.0, 3], size))).function()
    assert "Dropped 1 cell without volume (cell 1)." in u.mesh.notes
    assert u(points.reshape(2, size, -1).mean(axis=1)) == pytest.approx([1, 3])


def test_a_collapsed_corner_takes_the_mean_of_its_values(file_of):
    points = np.array([[0, 0], [1, 0], [0, 1.0]])
    u = file_of(
        points, [("quad", np.array([[0, 1, 2, 2]]))], u=("cell nodes", np.array([[[0.0], [1], [2], [4]]]))
    ).function()
    assert u([[0.25, 0.5]]) == pytest.approx([0.25 + 0.5 * 3])
    assert "several nodes in one place" in u.notes[-1]


def test_a_repeated_cell_must_repeat_its_values(file_of):
    points, cells = cell_arrays("quad", 4, 2)
    blocks = [("quad", np.vstack([cells, np.roll(cells[1], 1)]))]
    file = file_of(points, blocks, same=("cells", np.array([1.0, 2, 3, 2])), other=("cells", np.arange(4.0)))
    assert file.function("same").values.tolist() == [1, 2, 3]
    with pytest.raises(f2r.Fem2ReluError, match=r"cell 1 and cell 3 are both at \(0.25, 0.75\)"):
        file.function("other")


def test_simplices_of_different_degrees_share_one_mesh(file_of):
    points = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0], [0.5, 0.5], [0, 0.5]])
    blocks = [("triangle", np.array([[0, 1, 2, 4, 5, 6]])), ("triangle", np.array([[1, 3, 2]]))]
    u = file_of(points, blocks, u=("nodes", np.array([0, 0, 0, 1, 1, 0, 0.0]))).function()
    assert isinstance(u.mesh, f2r.Mesh)
    assert u([[0.3, 0.2], [0.9, 0.8]]) == pytest.approx([4 * 0.3 * 0.5, 0.7])
    assert not u.jumps.any()


@given(st.sampled_from(["%.6g", "float32"]), st.integers(0, 99))
def test_only_differences_that_rounding_explains_are_removed(rounding, seed):
    rng = np.random.default_rng(seed)
    points, cells = cell_arrays("quad", 4, 4, jitter=0.2, seed=seed)
    values = (3 + rng.random(len(points)))[cells] * (1 + 2e-7 * rng.uniform(-1, 1, cells.shape))
    values[0] += 1e-3
    stored = values.astype(np.float32) if rounding == "float32" else np.char.mod(rounding, values).astype(float)
    apart = np.arange(cells.size).reshape(cells.shape)
    u = f2r.read_function(meshio.Mesh(points[cells].reshape(-1, 2), [("quad", apart)], {"u": stored.ravel()}))
    assert abs(u.cell_values[0][..., 0] - values).max() < 2e-5
    assert np.array_equal(u.jumps, np.isin(cells, cells[0]).any(axis=1))


MISSING = {
    "NaN": lambda values, gone: np.where(gone, np.nan, values),
    "masked": lambda values, gone: np.ma.masked_array(values, gone),
    "netCDF's fill value": lambda values, gone: np.where(gone, 9.96921e36, values).astype(np.float32),
    "the largest float": lambda values, gone: np.where(gone, -np.finfo(float).max, values),
}


@pytest.mark.parametrize("missing", MISSING)
@pytest.mark.parametrize("location", ["nodes", "cells", "cell nodes"])
def test_a_field_lives_on_the_cells_that_have_all_their_values(missing, location, file_of):
    points, cells = cell_arrays("quad", 4, 4, notch=False)
    x = {"nodes": points, "cells": points[cells].mean(axis=1), "cell nodes": points[cells, None]}[location][..., 0]
    file = file_of(points, [("quad", cells)], u=(location, MISSING[missing](x, x > 0.55)), v=("nodes", points[:, 1]))
    u = file.function(["u", "v"])
    assert u([[0.375, 0.3], [0.6, 0.3]]).ravel() == pytest.approx([0.375, 0.3, np.nan, np.nan], nan_ok=True)
    assert u.mesh.notes + u.notes == (
        "Left out 8 cells (the first is cell 8) where a value of 'u' is missing or not a number, and kept 8.",
    )


@pytest.mark.parametrize("location", ["nodes", "cells"])
def test_infinite_values_are_refused_where_they_are_in_use(location, file_of):
    points, cells = grid(2)
    values = np.zeros(len(points) if location == "nodes" else len(cells))
    values[4] = -np.inf
    with pytest.raises(f2r.Fem2ReluError, match=r"'u' is infinite at 1 (node|cell) \(\1 4"):
        file_of(points, [("triangle", cells)], u=(location, values)).function()
    with pytest.raises(f2r.Fem2ReluError, match="no cell has all the values of 'u'"):
        file_of(points, [("triangle", cells)], u=(location, np.nan * values)).function()


def test_a_field_on_the_beams_of_a_plate(file_of):
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 2, 2.0]])
    blocks = [("triangle", np.array([[0, 1, 2]])), ("line", np.array([[0, 3], [3, 1]]))]
    file = file_of(points, blocks, force=("cells", np.array([np.nan, 5, 7])), u=("nodes", points[:, 0]))
    force = file.function("force")
    assert force([[0.5, 1, 1], [1, 1, 1]]).tolist() == [5, 7]
    assert force.notes == ("Kept the 2 1D cells with values of 'force'. No 2D cell has all.",)
    assert "Left out 2 cells of a lower dimension" in file.function("u").mesh.notes[1]


def test_a_pressure_at_the_corners_of_quadratic_cells_has_degree_1(file_of):
    points, cells = cell_arrays("quad", 8, 2, jitter=0.1)
    pressure = np.full(len(points), np.nan)
    pressure[cells[:, :4]] = np.random.default_rng(0).random(len(points))[cells[:, :4]]
    u = file_of(points, [("quad", cells)], p=("nodes", pressure)).function()
    assert_is_field(u, *vtk_points_and_values("quad", points, cells[:, :4], pressure[cells[:, :4]]))


def test_the_default_is_the_only_nodal_field_or_else_the_only_one_on_cells(file_of):
    points, cells = grid(1)
    blocks = [("triangle", cells)]
    on_cells = {"stress": ("cells", np.array([0.5, 2])), "MaterialIDs": ("cells", np.array([1, 2]))}
    assert file_of(points, blocks, T=("nodes", points[:, 0]), **on_cells).function().names == ("T",)
    assert file_of(points, blocks, **on_cells).function().names == ("stress",)
    with pytest.raises(f2r.Fem2ReluError, match="several fields: 'stress', 'strain'"):
        file_of(points, blocks, **on_cells, strain=on_cells["stress"]).function()
    with pytest.raises(f2r.Fem2ReluError, match=r"only a mesh.*name it: 'MaterialIDs'"):
        file_of(points, blocks, MaterialIDs=on_cells["MaterialIDs"]).function()


def test_components_take_the_files_names_and_are_still_found_by_position(file_of, tmp_path):
    points, cells = grid(1)
    file = file_of(points, [("triangle", cells)], T=("nodes", points[:, 0]), S=("nodes", points * [1, 5], "SXX", "SYY"))
    net = f2r.compile(file.function(["T", "S"]))
    assert net.names == ("T", "S[SXX]", "S[SYY]")
    for key in ("S[SYY]", "S[1]", 2):
        assert f2r.extrema(net, [(0, 1), (0, 1)], output=key).max == pytest.approx(5)
    file.write_copy(tmp_path / "a.vtu", {"S[SXX]": points[:, 0], "S[SYY]": points[:, 1], "p [Pa]": points[:, 0]})
    assert set(meshio.read(tmp_path / "a.vtu").point_data) == {"T", "S", "S_original", "p [Pa]"}


@pytest.mark.parametrize(
    ("plane", "nonzero", "labels", "kept"),
    [
        ("xy", [1, 0, 0], "", "0 1"),
        ("xy", [1, 1, 1], "", "0 1 2"),
        ("xz", [1, 0, 0], "", "0 2"),
        ("xy", [1, 0, 0, 0, 1, 0, 0, 0, 1], "", "0 1 3 4 8"),
        ("xy", [1, 1, 0, 0, 0, 0], "", "0 1 3"),
        ("xy", [1, 1, 0, 0, 0, 0], "S11 S22 S33 S23 S13 S12", "S11 S22 S12"),
        ("xy", [1, 0, 0, 0], "SIXX SIYY SIZZ SIXY", "SIXX SIYY SIXY"),
        ("xy", [1, 0, 0, 0, 0], "", "0 1 2 3 4"),
    ],
)
def test_padding_is_dropped_only_on_request(plane, nonzero, labels, kept, file_of):
    flat, cells = grid(1)
    points = np.insert(flat, 2 if plane == "xy" else 1, 0, axis=1)
    values = np.outer(1 + flat[:, 0], nonzero)
    file = file_of(points, [("triangle", cells)], u=("nodes", values, *labels.split()))
    whole, u = file.function(), file.function(drop_padding=True)
    assert np.array_equal(whole.values, values)
    assert u.names == tuple(f"u[{label}]" for label in kept.split())
    assert np.array_equal(u.values, values[:, [whole.names.index(name) for name in u.names]])


def test_the_padding_of_a_vector_that_is_stored_by_components(file_of):
    points, cells = grid(1)
    fields = {f"disp_{axis}": ("nodes", column) for axis, column in zip("xyz", in_space(points).T, strict=True)}
    file = file_of(points, [("triangle", cells)], **fields)
    assert file.function("disp", drop_padding=True).names == ("disp_x", "disp_y")
    assert file.function("disp_z", drop_padding=True).names == ("disp_z",)


def test_a_structured_grid_of_vtk_in_memory():
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData

    data = vtkImageData(dimensions=(4, 3, 3), spacing=(0.5, 1, 2))
    rng = np.random.default_rng(0)
    for name, arrays, count in [("u", data.GetPointData(), 36), ("c", data.GetCellData(), 12)]:
        array = numpy_to_vtk(rng.random((count, 2)), deep=True)
        array.SetName(name)
        arrays.AddArray(array)
    file = f2r.MeshFile(data)
    assert (str(file.path), file.sources) == ("<ImageData>", ())
    assert f2r.read_mesh(data).volumes.sum() == pytest.approx(12)
    for name in "uc":
        assert_is_field(file.function(name), *vtk_field(data, name), compiled=True)


def test_cells_of_any_shape_are_reused(file_of):
    points, cells = cell_arrays("quad", 4, 2)
    first, same, moved = (file_of(scale * points, [("quad", cells)], u=("nodes", points)) for scale in (1, 1, 2))
    mesh = first.function().mesh
    assert same.function(reuse=mesh).mesh is mesh
    assert moved.function(reuse=mesh).mesh is not mesh
    assert isinstance(same.mesh(reuse=mesh), f2r.Mesh)


@pytest.mark.parametrize(("shape", "side"), [("quad", "line"), ("hexahedron", "quad")])
def test_hanging_nodes_are_mended_in_a_mesh_and_kept_in_a_field(shape, side, file_of):
    size = 4 if shape == "quad" else 8
    fine, fine_cells = cell_arrays(shape, size, 2, notch=False)
    coarse, (coarse_cell,) = cell_arrays(shape, size, 1)
    dim = fine.shape[1]
    points = np.vstack([fine, coarse + np.eye(dim)[0]])
    cells = np.vstack([fine_cells, len(fine) + coarse_cell])
    groups = [
        PhysicalGroup("coarse", cells=np.array([len(cells) - 1])),
        PhysicalGroup("base", cells=np.array([len(cells)])),
    ]
    values = np.random.default_rng(0).random(len(points))
    blocks = [(shape, cells), (side, cells[-1:, : size // 2])]
    file = file_of(points, blocks, {"groups": groups}, u=("nodes", values))
    assert_is_field(file.function(), *vtk_points_and_values(shape, points, cells, values[cells]), compiled=True)

    mesh = file.mesh(seams="join")
    assert "hanging" in mesh.notes[-1]
    assert (mesh.volumes.sum(), mesh.volumes[mesh.region("coarse")].sum()) == pytest.approx((2, 1))
    edges = np.diff(mesh.points[mesh.boundary("base"), :-1], axis=1)
    assert abs(np.linalg.det(edges)).sum() / (dim - 1) == pytest.approx(1)
    u = f2r.solve(mesh, dirichlet="x + 2 * y")
    assert u.values == pytest.approx(mesh.points[:, :2] @ [1, 2])


def test_a_beam_across_a_plate_is_no_boundary(file_of):
    points, cells = grid(2)
    groups = [PhysicalGroup("beams", cells=np.array([8, 9])), PhysicalGroup("tie", cells=np.array([9]))]
    mesh = file_of(points, [("triangle", cells), ("line", np.array([[0, 1], [0, 8]]))], {"groups": groups}).mesh()
    assert {name: facets.tolist() for name, facets in mesh.boundaries.items()} == {"beams": [[0, 1]]}
    assert mesh.notes[0] == "Left out 2 elements of 'beams', 'tie' that no cell has as a facet."


def test_the_precision_that_a_reader_knows_keeps_cells_straight(file_of):
    points, cells = cell_arrays("triangle", 6, 2, jitter=0.1, bend=1e-5)
    with pytest.raises(f2r.Fem2ReluError, match="curved"):
        file_of(points, [("triangle", cells)]).mesh()
    assert file_of(points, [("triangle", cells)], {"precision": 1e-5}).mesh().origin.precision == 1e-5


@pytest.mark.parametrize("shape", ["quad", "wedge", "hexahedron"])
@pytest.mark.parametrize("seed", range(3))
def test_the_change_by_splitting_is_bounded_on_distorted_cells(shape, seed, file_of):
    """It is largest on the diagonals of a cell, which are curves in the cell's own coordinates."""
    size = {"quad": 4, "wedge": 6, "hexahedron": 8}[shape]
    points, cells = cell_arrays(shape, size, 2, jitter=0.15)
    nodal = np.random.default_rng(seed).random(len(points))
    net = f2r.compile(file_of(points, [(shape, cells)], u=("nodes", nodal)).function("u", split=True))
    x, expected = vtk_points_and_values(shape, points, cells, nodal[cells], count=3000)
    x = x[:, : points.shape[1]]
    error = abs(net(x) - expected)[net.contains(x)].max()
    assert error <= net.error_bound


def ring(shape, size, thickness):
    """The points (size, d) of one cell of a ring of radius 10, in the order of `reference_nodes`."""
    reference = reference_nodes(shape, size) @ reference_corners(shape, 0)
    angle, radius = 0.4 * reference[:, 0], 10 + thickness * reference[:, -1]
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), thickness * reference[:, 1:-1]])


@pytest.mark.parametrize(
    ("shape", "size"), [("quad", 8), ("quad", 9), ("quad", 16), ("wedge", 15), ("hexahedron", 20), ("hexahedron", 27)]
)
@pytest.mark.parametrize("thickness", [0.1, 0.01])
def test_the_order_of_nodes_is_found_in_cells_that_bulge_by_more_than_their_thickness(shape, size, thickness):
    """Such cells lie in boundary layers, and CalculiX makes them of curved beams and shells."""
    corners = reference_nodes(shape, size).shape[1]
    shuffled = np.r_[:corners, np.random.default_rng(0).permutation(np.arange(corners, size))]
    assert in_reference_order(ring(shape, size, thickness), shape, shuffled[None]).tolist() == [list(range(size))]
