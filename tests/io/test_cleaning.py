"""Clean-up, seams and splitting, on meshes whose right results are known by construction."""

from itertools import product

import meshio
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from shapes import boundary_layer, delaunay, graded, grid, lshape, sample

import fem2relu as f2r

KINDS = {2: "line", 3: "triangle", 4: "tetra"}


def saved(folder, points, cells, **fields):
    blocks = cells if isinstance(cells, list) else [(KINDS[cells.shape[1]], cells)]
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    meshio.vtu.write(folder / "mesh.vtu", meshio.Mesh(points, blocks, fields))
    return folder / "mesh.vtu"


def slit(n, d, depth=0.5):
    """The unit cube, with the nodes on x = 1/2 doubled where the last coordinate is below `depth`."""
    points, cells = grid(n, d)
    doubled = np.flatnonzero((points[:, 0] == 0.5) & ((points[:, -1] < depth) | (d == 1)))
    twin = np.arange(len(points))
    twin[doubled] = len(points) + np.arange(len(doubled))
    right = points[cells, 0].mean(axis=1) > 0.5
    return np.vstack([points, points[doubled]]), np.where(right[:, None], twin[cells], cells)


@given(st.integers(1, 3), st.integers(0, 99), st.sampled_from([1e-9, 1, 1e7]), st.sampled_from([0, 1e-13]))
def test_points_stored_cell_by_cell_are_joined_at_any_scale(d, seed, scale, noise):
    points, cells = lshape(3, d, seed)
    x = points[cells].reshape(-1, d)
    x = scale * (x + noise * np.random.default_rng(seed).uniform(-1, 1, x.shape))
    mesh = f2r.clean_mesh(x, np.arange(cells.size).reshape(cells.shape))
    assert len(mesh.points) == len(points)
    assert np.allclose(mesh.points[mesh.cells] / scale, points[cells], rtol=0, atol=1e-12)


@pytest.mark.parametrize("make", [lambda: graded(2000, 1e-12), boundary_layer, lambda: delaunay(2000, 3)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fine_features_are_left_alone(make, dtype):
    points, cells = make()
    try:
        f2r.Mesh(points.astype(dtype), cells)
    except f2r.Fem2ReluError:
        dtype = np.float64
    mesh = f2r.clean_mesh(points.astype(dtype), cells)
    assert np.array_equal(mesh.cells, cells)
    assert not mesh.notes


def test_each_thing_done_is_reported_once_and_the_rows_that_stay_are_known():
    points, cells = grid(2)
    x = np.pad(np.vstack([[9, 9], points]), ((0, 0), (1, 0)), constant_values=4)
    table = np.vstack([cells, cells[:2, ::-1], [0, 1, 2], [3, 3, 4]]) + 1
    mesh = f2r.clean_mesh(x, table)
    assert mesh.notes == (
        "Dropped 1 unused point (node 0 at (4, 9, 9)).",
        "The mesh lies in x = 4, so its inputs are y and z.",
        "Dropped 2 cells without volume (the first is cell 10).",
        "Dropped 2 repeated cells (the first is cell 8).",
    )
    assert np.array_equal(x[mesh.origin.node_numbers, 1:], mesh.points)
    assert np.array_equal(mesh.cells, cells)


@pytest.mark.parametrize("angle", [0.3, 1.1, 2.0])
def test_a_cell_that_is_flat_only_within_single_precision_is_dropped(angle):
    points, cells = grid(2)
    turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    mesh = f2r.clean_mesh((3 + points @ turn).astype(np.float32), np.vstack([cells, [0, 1, 2]]))
    assert np.array_equal(mesh.cells, cells)


def test_a_slight_relief_far_from_the_origin_is_not_flat():
    points, cells = grid(3)
    x = np.column_stack([points * 1000 + 5e6, 100 + 0.01 * points.prod(axis=1)])
    with pytest.raises(f2r.Fem2ReluError, match="surface in 3D"):
        f2r.clean_mesh(x, cells)


@pytest.mark.parametrize(("d", "depth"), [(1, 1), (2, 0.5), (2, 2), (3, 0.5)])
def test_a_seam_is_joined_or_opened_as_asked(d, depth, tmp_path):
    points, cells = slit(4, d, depth)
    path = saved(tmp_path, points, cells)
    with pytest.raises(f2r.Fem2ReluError, match=r"seam of .* at \(0.5.*--seams join.*--seams crack"):
        f2r.read_mesh(path)
    joined, cracked = (f2r.read_mesh(path, seams=seams) for seams in ("join", "crack"))
    assert len(joined.points) == 5**d
    assert np.array_equal(cracked.cells, cells)
    assert np.array_equal(cracked.points, points)
    # With u = 0 on the whole boundary, the crack holds the solution down.
    on_seam = (points[:, 0] == 0.5) & (points[:, -1] == 0.25 + 0.25 * (d == 1)) & (points[:, d // 2] % 1 > 0)
    assert (f2r.solve(cracked, source=1, dirichlet=0).values[on_seam] == 0).all()
    assert (f2r.solve(joined, source=1, dirichlet=0)(points[on_seam]) > 0.01).all()


def test_the_sides_of_a_seam_keep_their_values_unless_they_are_joined(tmp_path):
    points, cells = slit(4, 2)
    step = 1e-6 * (np.arange(len(points)) == len(points) - 1)
    path = saved(tmp_path, points, cells, smooth=300 + points[:, 1], broken=300 + points[:, 1] + step)
    assert len(f2r.read_function(path, "smooth").values) == 25
    beside = [[0.5 - 1e-9, 0.25], [0.5 + 1e-9, 0.25]]
    for seams, steps in {None: [0, 1], "crack": [0, 1], "join": [0.5, 0.5]}.items():
        u = f2r.read_function(path, ["smooth", "broken"], seams=seams)
        assert np.diff(u(beside)).ravel() / 1e-6 == pytest.approx(steps, abs=1e-6)
        assert isinstance(u, f2r.FEFunction) == (seams == "join")
        assert ("mean of the two sides" if seams == "join" else "'broken' jumps at 1 node") in u.notes[0]


@given(st.integers(2, 3), st.integers(0, 99))
def test_any_jagged_crack_opens_and_compiles(d, seed):
    rng = np.random.default_rng(seed)
    points, cells = lshape(2, d, seed)
    centres = points[cells].mean(axis=1)
    side = centres @ rng.normal(size=d) > 0.1 if d == 2 else centres[:, 0] + 0.5 * (centres[:, 1] > 0.5) > 0
    cells = cells + len(points) * side[:, None]
    mesh = f2r.clean_mesh(np.vstack([points, points]), cells, seams="crack")
    values = rng.uniform(-1, 1, len(mesh.points))
    _, held, weights = sample(mesh.points, mesh.cells, 200, rng)
    # On the crack itself the field has two values.
    weights = 0.999 * weights + 0.001 / (d + 1)
    x = np.einsum("nk,nkd->nd", weights, mesh.points[mesh.cells[held]])
    exact = np.einsum("nk,nk->n", weights, values[mesh.cells[held]])
    assert abs(f2r.compile(f2r.FEFunction(mesh, values)).forward(x) - exact).max() < 1e-7


def bricks(n):
    """Hexahedra that fill the unit cube."""
    index = np.arange((n + 1) ** 3).reshape((n + 1,) * 3)
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    cells = np.column_stack([index[i : n + i, j : n + j, k : n + k].ravel() for k in (0, 1) for i, j in corners])
    return np.array(list(product(np.linspace(0, 1, n + 1), repeat=3))), cells


def fills_the_unit_cube(mesh):
    facets = mesh.points[mesh.boundary_facets]
    on_a_side = (np.isclose(facets, 0).all(axis=1) | np.isclose(facets, 1).all(axis=1)).any(axis=1)
    return on_a_side.all() and mesh.volumes.sum() == pytest.approx(1)


@given(st.integers(0, 999), st.sampled_from([0, 0.2, 0.25]))
@example(seed=11, warp=0.33)
def test_mixed_solids_split_into_tetrahedra_that_conform(tmp_path_factory, seed, warp):
    rng = np.random.default_rng(seed)
    points, cells = bricks(3)
    points += warp / 3 * rng.uniform(-1, 1, points.shape) * (points % 1 > 0)
    hexahedra, column, around = cells[6:], cells[:3], cells[3:6]
    sides = [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]
    pyramids = np.vstack([np.column_stack([around[:, side], len(points) + np.arange(3)]) for side in sides])
    points = np.vstack([points, points[around].mean(axis=1)])
    blocks = {"hexahedron": hexahedra, "pyramid": pyramids, "wedge": column[:, [0, 1, 2, 4, 5, 6]]}
    # The other wedges are stored as collapsed hexahedra.
    blocks = [*blocks.items(), ("hexahedron", column[:, [0, 2, 3, 3, 4, 6, 7, 7]])]
    order, values = rng.permutation(len(points)), rng.uniform(-1, 1, len(points))
    blocks = [(kind, np.argsort(order)[nodes]) for kind, nodes in blocks]
    path = saved(tmp_path_factory.mktemp("solids"), points[order], blocks, u=values[order])
    u = f2r.read_function(path, split=True)
    assert "24 hexahedron cells and 18 pyramid cells and 3 wedge" in u.mesh.notes[0]
    assert warp < 0.3 or "centres of warped cells" in u.mesh.notes[0]
    assert np.array_equal(f2r.read_mesh(path).cells, u.mesh.cells)
    assert fills_the_unit_cube(u.mesh)
    assert np.allclose(u(points), values, rtol=0, atol=1e-12)


@pytest.mark.parametrize("turn", range(4))
def test_a_quad_that_is_not_convex_is_cut_at_its_inner_corner(turn, tmp_path):
    points = np.array([[0, 0], [1, 0], [0.2, 0.2], [0, 1.0]])
    mesh = f2r.read_mesh(saved(tmp_path, points, [("quad", np.roll([[0, 1, 2, 3]], turn))]), split=True)
    assert mesh.volumes == pytest.approx([0.1, 0.1])


@pytest.mark.parametrize(
    ("vtk_type", "order", "degree"),
    [(9, 1, 1), (21, 2, 2), (22, 2, 2), (24, 2, 2), (68, 5, 5), (69, 4, 4), (71, 3, 3)]
    + [(kind, 2, 1) for kind in (23, 25, 26, 27, 28, 29, 73)]
    + [(70, 3, 1), (72, 3, 1)],
)
def test_cells_of_higher_order_keep_every_nodal_value(vtk_type, order, degree, tmp_path):
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkFiltersSources import vtkCellTypeSource
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

    source = vtkCellTypeSource(cell_type=vtk_type, cell_order=order, blocks_dimensions=(2, 2, 2), output_precision=1)
    source.Update()
    x = vtk_to_numpy(source.GetOutput().GetPoints().GetData())
    x /= 2
    values = numpy_to_vtk((1 + x @ [2, -3, 0.5]) ** order, deep=True)
    values.SetName("u")
    source.GetOutput().GetPointData().AddArray(values)
    vtkXMLUnstructuredGridWriter(file_name=str(tmp_path / "cells.vtu"), input_data=source.GetOutput()).Write()

    u = f2r.read_function(tmp_path / "cells.vtu", "u", split=degree == 1)
    x = (np.random.default_rng(0).random((50, 3)) if degree > 1 else x)[:, : u.mesh.dim]
    assert u.degree == degree
    assert fills_the_unit_cube(u.mesh)
    assert np.allclose(u(x), (1 + x @ [2, -3, 0.5][: u.mesh.dim]) ** order, rtol=0, atol=1e-10)


def test_a_repeated_mesh_is_reused_and_another_is_not(tmp_path):
    points, cells = grid(2)
    first = f2r.read_mesh(saved(tmp_path, points, cells))
    same = f2r.MeshFile(saved(tmp_path, points, cells, u=points[:, 0])).function(reuse=first)
    moved = f2r.MeshFile(saved(tmp_path, 2 * points, cells, u=points[:, 0])).function(reuse=first)
    assert same.mesh is first
    assert np.array_equal(same.values, points[:, 0])
    assert np.array_equal(moved.mesh.points, 2 * points)


def test_a_quadratic_field_may_jump_across_a_declared_crack(tmp_path):
    points, cells = slit(2, 2, depth=2)
    ends, edges = np.unique(np.sort(cells[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0, return_inverse=True)
    cells = np.column_stack([cells, len(points) + edges.reshape(-1, 3)])
    points = np.vstack([points, points[ends].mean(axis=1)])
    right = np.isin(np.arange(len(points)), cells[points[cells, 0].mean(axis=1) > 0.5])
    u = f2r.read_function(saved(tmp_path, points, [("triangle6", cells)], u=points[:, 1] ** 2 + right), seams="crack")
    assert u([[0.499, 0.3], [0.501, 0.3]]) == pytest.approx([0.09, 1.09])
