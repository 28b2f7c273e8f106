"""Networks of fields that are given cell by cell, by the plain pass against VTK's shape functions."""

import numpy as np
import pytest
from cell_shapes import VTK_CELLS, cell_arrays, cell_mesh, random_field, vtk_samples
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu.errors import MeshError, ToleranceError
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.geometry.reference_cells import dimension


def mesh_of(shape, size, boxes, **distortion):
    return cell_mesh(shape, *cell_arrays(shape, size, boxes, **distortion))


def plain(net, x):
    return net.forward(x).reshape(len(x), -1)


def assert_within_bound(net, u, count=300):
    x, expected = vtk_samples(u, count, on_sides=0.0 if u.jumps.any() else 0.3)
    values = plain(net, x)
    # VTK's value belongs to the point before it was rounded, which far from the origin is visibly another.
    of_points = (abs(u.gradient(x)).reshape(*values.shape, -1) * np.spacing(abs(x))[:, None]).sum(axis=2).max(axis=0)
    assert (abs(values - expected).max(axis=0) <= net.error_budget.by_output + of_points).all()
    np.testing.assert_allclose(net(x).reshape(values.shape), values, rtol=0, atol=net.error_bound)
    assert net.contains(x).all() and net.covers(x).all()
    assert f2r.verify(net, u)


@pytest.mark.filterwarnings("error")
def test_points_that_are_not_finite_lie_in_no_cell():
    u = random_field(mesh_of("quad", 4, 3, jitter=0.1))
    x = np.array([[np.inf, 0.5], [0.5, -np.inf], [np.nan, 0.5], [np.finfo(float).max, 0.5], [0.2, 0.2]])
    assert f2r.compile(u).contains(x).tolist() == np.isfinite(u(x)).tolist() == [False] * 4 + [True]


def in_space(points):
    """A folded sheet or a curve, from points in the plane or on a line."""
    return np.column_stack([points[:, 0], points[:, -1] ** 2 + points[:, -1], np.sin(2 * points.sum(axis=1))])


@pytest.mark.parametrize(("shape", "size"), VTK_CELLS)
def test_random_values_on_distorted_cells_meet_a_tolerance(shape, size):
    boxes = 1 if shape == "pyramid" else {1: 5, 2: 4, 3: 2}[dimension(shape)]
    u = random_field(mesh_of(shape, size, boxes, jitter=0.08, bend=0.005))
    tol = 1e-5 if dimension(shape) < 3 else 2e-3
    net = f2r.compile(u, tol=tol)
    assert net.error_bound <= tol * abs(u.values).max()
    assert_within_bound(net, u)


@pytest.mark.parametrize(("shape", "size"), [("quad", 4), ("quad", 9), ("wedge", 6), ("hexahedron", 8)])
@pytest.mark.parametrize("construction", ["fan", "tent"])
def test_affine_cells_are_as_exact_as_simplices(shape, size, construction):
    points, cells = cell_arrays(shape, size, 3)
    u = random_field(cell_mesh(shape, points @ (np.eye(points.shape[1]) + 0.3), cells), components=(2,))
    net = f2r.compile(u, construction=construction)
    assert net.error_bound <= 1.5e-8
    assert_within_bound(net, u)
    exact = f2r.compile(u, construction=construction, activation="relu2")
    assert exact.error_bound < 1e-10
    assert_within_bound(exact, u)


@pytest.mark.parametrize(
    ("shape", "boxes", "jitter", "most"),
    [("quad", 20, 0, 40), ("quad", 24, 0.2, 100), ("hexahedron", 6, 0, 170), ("hexahedron", 8, 0.08, 500)],
)
def test_weights_a_cell(shape, boxes, jitter, most):
    points, cells = cell_arrays(shape, 2 ** dimension(shape), boxes, jitter=jitter, notch=False)
    values = np.sin(3 * points[:, 0] + 1) * np.cos(4 * points[:, 1]) * np.exp(points[:, -1])
    mesh = cell_mesh(shape, points @ (np.eye(points.shape[1]) + 0.3), cells)
    assert f2r.compile(f2r.CellFunction(mesh, [values[cells]]), margin=0).num_weights <= most * len(cells)


@pytest.mark.parametrize("shape", ["triangle", "tetra"])
def test_cell_data_take_few_weights_beyond_the_hats(shape):
    points, cells = cell_arrays(shape, dimension(shape) + 1, 24 if shape == "triangle" else 6)
    mesh = f2r.Mesh(points, cells)
    values = np.random.default_rng(0).random((len(cells), 2))
    hats = f2r.compile(f2r.FEFunction(mesh, points[:, 0] + 1), margin=0).num_weights
    one, two = (f2r.compile(f2r.FEFunction.from_cells(mesh, values[:, :k]), margin=0).num_weights for k in (1, 2))
    assert one - hats <= 10 * len(cells) and two - one <= 5 * len(cells)


def test_affine_cells_have_a_bound_in_h1_and_others_say_why_not():
    u = random_field(mesh_of("quad", 4, 4))
    assert f2r.verify(f2r.compile(u, norm="h1", tol=1e-5), u).norm == "h1"
    with pytest.raises(MeshError, match="needs hats"):
        f2r.compile(random_field(mesh_of("quad", 4, 4, jitter=0.1)), norm="h1")
    with pytest.raises(MeshError, match='"fan" needs a continuous field on affine cells'):
        f2r.compile(random_field(mesh_of("quad", 4, 4, jitter=0.1)), construction="fan")


def test_only_the_cells_that_are_not_affine_are_less_exact():
    points, cells = cell_arrays("quad", 4, 8)
    points[np.isclose(points, 0.25).all(axis=1)] += 0.02
    u = random_field(cell_mesh("quad", points, cells))
    net = f2r.compile(u)
    x, expected = vtk_samples(u, 1000)
    errors = abs(plain(net, x) - expected)[:, 0]
    assert errors[x.max(axis=1) > 0.4].max() < 1e-8 < errors.max() < net.error_bound < 1e-4


def test_cells_of_several_shapes_share_a_mesh():
    points, quads = cell_arrays("quad", 4, 5, jitter=0.15)
    triangles = np.vstack([quads[::2, :3], quads[::2][:, [0, 2, 3]]])
    u = random_field(CellMesh(points, numbered_blocks([("quad", quads[1::2]), ("triangle", triangles)])))
    assert_within_bound(f2r.compile(u), u)


def test_a_collapsed_quad_is_a_triangle():
    points, triangles = cell_arrays("triangle", 3, 4, jitter=0.2)
    u = random_field(cell_mesh("quad", points, triangles[:, [0, 1, 2, 2]]))
    net = f2r.compile(u)
    assert net.error_bound < 1e-11
    assert_within_bound(net, u)


@pytest.mark.parametrize(
    ("shape", "size"), [("line", 3), ("triangle", 3), ("triangle", 6), ("quad", 4), ("tetra", 4), ("hexahedron", 8)]
)
def test_a_field_that_jumps_everywhere_is_right_outside_its_bands(shape, size):
    mesh = mesh_of(shape, size, 2 if dimension(shape) == 3 else 4, jitter=0.08)
    cell_values = f2r.FEFunction.from_cells(mesh, np.random.default_rng(0).normal(size=(len(mesh.cells), 2)))
    for u in (cell_values, random_field(mesh, jumps=True)):
        net = f2r.compile(u)
        assert net.info.band == 1e-6 and "bands of 1e-06" in net.error_budget.terms[0].holds_on
        assert_within_bound(net, u)
    assert f2r.compile(cell_values).error_bound < 1e-11


def two_materials(boxes, degree, construction="auto", **options):
    """The network of 1 + x + y^degree, with 2 added where x > 1/2, and that formula."""
    points, cells = cell_arrays("triangle", 3, boxes, notch=False)
    smooth = f2r.interpolate(f2r.Mesh(points, cells), f"1 + x + y^{degree}", degree)
    step = 2.0 * (points[cells].mean(axis=1)[:, :1] > 0.5)
    u = f2r.CellFunction(smooth.mesh, [smooth.by_cells().cell_values[0][:, :, 0] + step])
    net = f2r.compile(u, construction=construction, **options)
    assert f2r.verify(net, u)
    return net, smooth, lambda x: 1 + x[:, 0] + x[:, 1] ** degree + 2 * (x[:, 0] > 0.5)


@pytest.mark.parametrize("construction", ["auto", "tent"])
@pytest.mark.parametrize("degree", [1, 2])
def test_a_jump_is_a_ramp_in_a_thin_band(construction, degree):
    net, _, exact = two_materials(12, degree, construction)
    assert (net.info.construction == "tent") == (construction == "tent")
    y = np.random.default_rng(0).random(200)
    for gap in (1e-6 / 12, 1e-4, 0.07, 0.09, 0.2):
        # Beside the jump, the margin holds the field too.
        y[:2] = (-0.01, 1.01) if gap > 0.01 else (0, 1)
        for side in (-1, 1):
            x = np.column_stack([np.full_like(y, 0.5 + side * gap), y])
            np.testing.assert_allclose(net.forward(x), exact(x), atol=1e-11 if degree == 1 else 1e-6)
            np.testing.assert_allclose(net(x), net.forward(x), atol=1e-11)
    across = np.column_stack([0.5 + np.linspace(-1e-12, 1e-12, 200), y])
    lower = 1.5 + y**degree
    assert (net.forward(across) > lower - 1e-6).all() and (net.forward(across) < lower + 2 + 1e-6).all()
    np.testing.assert_allclose(
        net.gradient([[0.5, 0.25], [0.49, 0.25]]), [[1, degree * 0.25 ** (degree - 1)]] * 2, atol=1e-2
    )


def test_the_gradient_on_a_jump_is_that_of_either_side_and_not_of_the_ramp():
    points, cells = cell_arrays("triangle", 3, 4, jitter=0.2)
    steps = np.random.default_rng(0).random((len(cells), 1))
    net = f2r.compile(f2r.CellFunction(f2r.Mesh(points, cells), [(points @ [2, 3])[cells] + steps]), construction="fan")
    x = np.vstack([points, points[cells[:, :2]].mean(axis=1), points[cells[:, 1:]].mean(axis=1)])
    assert abs(net.gradient(x) - [2, 3]).max() < 1e-8


def test_only_the_facets_that_jump_pay():
    net, smooth, _ = two_materials(80, 1)
    assert net.num_weights < 1.15 * f2r.compile(smooth).num_weights


def test_hanging_nodes_need_no_new_cells():
    fine_points, fine = cell_arrays("quad", 4, 4, notch=False)
    points = np.vstack([fine_points, [[-1, 0], [-1, 1]]])
    lower, upper = (np.flatnonzero((points == corner).all(axis=1))[0] for corner in ([0, 0], [0, 1]))
    cells = np.vstack([fine, [len(points) - 2, lower, upper, len(points) - 1]])
    values = np.random.default_rng(0).random(len(points))
    on_seam = points[:, 0] == 0
    values[on_seam] = np.interp(points[on_seam, 1], [0, 1], values[[lower, upper]])
    u = f2r.CellFunction(cell_mesh("quad", points, cells), [values[cells]])
    net = f2r.compile(u)
    assert net.info.band is None and net.error_bound < 1e-8
    assert_within_bound(net, u)


@pytest.mark.parametrize(("shape", "size"), [("triangle", 3), ("quad", 4), ("triangle", 6), ("line", 2), ("line", 3)])
def test_surfaces_and_lines_in_space_hold_their_field_in_a_margin(shape, size):
    points, cells = cell_arrays(shape, size, 5, jitter=0.1)
    u = random_field(cell_mesh(shape, in_space(points), cells))
    net = f2r.compile(u)
    assert net.num_inputs == 3 and net.error_bound < (1e-11 if size == dimension(shape) + 1 else 1e-4)
    assert_within_bound(net, u)
    x, expected = vtk_samples(u, 300, on_sides=0.3)
    nearby = x + np.random.default_rng(0).uniform(-1e-4, 1e-4, x.shape)
    assert net.covers(nearby).all()
    assert abs(plain(net, nearby) - expected).max() < 0.05
    assert not net.forward(x + np.array([0, 0, 5])).any()


def test_three_sheets_may_meet_in_an_edge():
    points = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 0.5], [-0.5, 0.8, 0.5], [-0.5, -0.1, 0.5]], float)
    u = random_field(cell_mesh("triangle", points, np.array([[0, 1, 2], [0, 1, 3], [0, 1, 4]])))
    net = f2r.compile(u)
    assert net.error_bound < 1e-12
    assert_within_bound(net, u)


@pytest.mark.parametrize("thickness", [0.2, 0.002])
def test_the_true_wall_of_a_ring_of_quads_is_in_the_margin(thickness):
    angles, radii = np.meshgrid(np.arange(24) * np.pi / 12, 1 - thickness * np.arange(3), indexing="ij")
    points = np.column_stack([(radii * np.cos(angles)).ravel(), (radii * np.sin(angles)).ravel()])
    first = (3 * np.arange(24)[:, None] + np.arange(2)).ravel()
    cells = (first[:, None] + [0, 3, 4, 1]) % len(points)
    net = f2r.compile(f2r.CellFunction(cell_mesh("quad", points, cells), [(300 + points @ [2, -1])[cells]]))
    turns = np.linspace(0, 2 * np.pi, 500)
    wall = np.column_stack([np.cos(turns), np.sin(turns)])
    assert net.covers(wall).all()
    np.testing.assert_allclose(net.forward(wall), 300 + wall @ [2, -1], rtol=0, atol=1e-9)
    np.testing.assert_allclose(net.gradient(wall), np.tile([2, -1], (500, 1)), atol=1e-7)


@pytest.mark.parametrize(("shape", "size"), [("triangle", 6), ("quad", 9), ("wedge", 18), ("hexahedron", 20)])
@pytest.mark.parametrize("jumps", [False, True])
def test_a_curved_boundary_layer_may_be_thinner_than_its_bulge(shape, size, jumps):
    points, cells = cell_arrays(shape, size, 2)
    radii, angles = 1 + 4e-4 * points[:, 1], 0.2 * points[:, 0]
    points[:, 0], points[:, 1] = radii * np.cos(angles), radii * np.sin(angles)
    mesh = cell_mesh(shape, points, cells)
    u = f2r.CellFunction(mesh, [(radii - 1 + 1e-4 * angles)[cells] + jumps * 1e-4 * np.arange(len(cells))[:, None]])
    x, expected = vtk_samples(u, 300)
    np.testing.assert_allclose(u(x), expected[:, 0], atol=1e-12)
    net = f2r.compile(u)
    assert net.error_bound <= 1e-4 * np.ptp(u.cell_values[0])
    assert_within_bound(net, u)


def test_a_sliver_whose_hull_is_far_larger_than_itself_is_right_or_refused():
    points, cells = cell_arrays("triangle", 66, 1, jitter=0.1, seed=171)
    radii, angles = 1 + 1e-3 * points[:, 1], 1.2 * points[:, 0]
    mesh = cell_mesh("triangle", np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), cells)
    u = f2r.FEFunction.from_cells(mesh, [0.2, 0.9])
    try:
        net = f2r.compile(u, tol=1e-2, margin=0)
    except f2r.Fem2ReluError as error:
        assert "too distorted" in str(error)
    else:
        assert f2r.verify(net, u)


def test_cell_data_on_warped_hexahedra_jump_on_the_true_faces():
    mesh = mesh_of("hexahedron", 8, 10, jitter=0.08, notch=False)
    u = f2r.FEFunction.from_cells(mesh, np.random.default_rng(0).random(1000))
    net = f2r.compile(u, margin=0)
    rng = np.random.default_rng(1)
    cells = rng.integers(1000, size=3000)
    box = np.where(rng.random((3000, 3)) < 0.5, rng.choice([2e-6, 1 - 2e-6], (3000, 3)), rng.random((3000, 3)))
    x = mesh.mapped.positions(mesh.mapped.from_box(cells, box))
    np.testing.assert_allclose(net.forward(x), u.cell_values[0][cells].ravel(), rtol=0, atol=net.error_bound)
    assert net.info.band == 1e-6 and net.num_weights < 260 * 1000


def test_a_rough_field_of_high_degree_is_cut_until_it_rounds_little():
    u = random_field(mesh_of("triangle", 66, 2, jitter=0.1), jumps=True)
    net = f2r.compile(u)
    assert net.error_bound < 1e-7 and f2r.verify(net, u)


def test_the_layers_are_right_in_single_precision_too():
    u = random_field(mesh_of("triangle", 3, 8, jitter=0.2))
    x, expected = vtk_samples(u, 2000, on_sides=0.5)
    x = x.astype(np.float32)
    for weight, bias, activation in f2r.compile(u, construction="tent").layers:
        x = x @ weight.astype(np.float32).T + bias.astype(np.float32)
        x = x if activation == "identity" else np.maximum(x, 0)
    assert abs(x - expected).max() < 1e-4


def test_the_gradient_at_nodes_and_on_sides_is_that_of_an_adjacent_cell():
    points, cells = cell_arrays("triangle", 3, 5, jitter=0.2)
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).random(len(points)))
    gradients = u.gradient(points[cells].mean(axis=1))
    net = f2r.compile(u, construction="tent")
    for nodes in [*np.arange(len(points))[:, None], *cells[:, :2]]:
        adjacent = np.isin(cells, nodes).sum(axis=1) == len(nodes)
        assert abs(gradients[adjacent] - net.gradient(points[nodes].mean(axis=0))).max(axis=1).min() < 1e-9


def test_each_component_is_held_to_its_own_range():
    mesh = mesh_of("quad", 4, 4, jitter=0.1)
    values = random_field(mesh, components=(3,)).cell_values[0] * [1e9, 1e-3, 0] + [0, 1e3, 0]
    u = f2r.CellFunction(mesh, [values])
    net = f2r.compile(u)
    assert (net.error_budget.by_output <= [2e5, 2e-7, 1e-13]).all()
    assert_within_bound(net, u)


def test_a_saved_network_is_the_same(tmp_path):
    u = random_field(mesh_of("quad", 8, 3, jitter=0.1, bend=0.01), jumps=True)
    x = np.random.default_rng(0).uniform(-0.2, 1.2, (500, 2))
    for net in (f2r.compile(u, tol=1e-3), two_materials(12, 1)[0]):
        f2r.save(net, tmp_path / "u.safetensors")
        loaded = f2r.load(tmp_path / "u.safetensors")
        assert loaded.info == net.info
        for method in ("__call__", "forward", "contains", "covers", "gradient"):
            np.testing.assert_array_equal(getattr(loaded, method)(x), getattr(net, method)(x))
        np.testing.assert_allclose(net(x), net.forward(x), atol=1e-9)


def test_verify_sees_another_field():
    mesh = mesh_of("quad", 4, 4, jitter=0.1)
    u = random_field(mesh)
    changed = u.values.copy()
    changed[7] += 1e-3
    assert not f2r.verify(f2r.compile(u), f2r.CellFunction(mesh, [changed[mesh.cells]]))


def test_a_tolerance_below_rounding_is_refused_with_the_place():
    with pytest.raises(ToleranceError, match=r"cell \d+ near \(.*best reachable"):
        f2r.compile(random_field(mesh_of("quad", 4, 2, jitter=0.1)), tol=1e-15)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from([("triangle", 3), ("quad", 4), ("quad", 8), ("tetra", 4), ("wedge", 6)]),
    seed=st.integers(0, 1000),
    stretch=st.sampled_from([1, 1e-2, 1e-4]),
    scale=st.sampled_from([1e-6, 1, 1e6]),
    offset=st.sampled_from([0, 100]),
    jumps=st.booleans(),
    margin=st.sampled_from([None, 0]),
)
@example(kind=("tetra", 4), seed=120, stretch=1e-4, scale=1e-6, offset=100, jumps=False, margin=None)
def test_the_bound_holds_at_any_scale_place_and_stretch(kind, seed, stretch, scale, offset, jumps, margin):
    rng = np.random.default_rng(seed)
    points, cells = cell_arrays(*kind, 5 - dimension(kind[0]), jitter=0.06, seed=seed)
    points[:, 0] *= stretch
    rotation, _ = np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))
    u = random_field(cell_mesh(kind[0], scale * (points @ rotation + offset), cells), jumps=jumps, seed=seed)
    net = f2r.compile(u, margin=margin)
    assert net.error_bound < 2e-4
    assert_within_bound(net, u, 100)
