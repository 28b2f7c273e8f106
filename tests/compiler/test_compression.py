"""Compression: the bound holds, the domain is kept, and the network is small."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu.errors import InputError, LimitError, ToleranceError
from tests.cell_shapes import cell_arrays, cell_mesh, random_field, vtk_samples
from tests.shapes import HARD, delaunay, graded, grid, lshape, sample, voxels, without


def wave(x):
    return np.sin(2 * x[:, 0] + x[:, -1]) + x[:, -1] ** 2


def assert_within_bound(net, u, tol, count=3000):
    """By the plain pass, at points in cells, on faces and at nodes."""
    x, cells, barycentric = sample(u.mesh.points, u.mesh.cells, count, np.random.default_rng(0))
    expected = u.evaluate(cells, barycentric).reshape(count, -1)
    bounds = net.error_budget.by_output
    assert (abs(net.forward(x).reshape(count, -1) - expected) <= bounds).all()
    sizes = abs(np.array(u.rough_range())).max(axis=0)
    assert (bounds <= tol * sizes).all() and net.contains(x).all()
    assert f2r.verify(net, u).failures == ()


def is_compressed(net):
    return any(term.name == "compression" and term.proved for term in net.error_budget.terms)


def ring(around=96, across=10):
    """An annulus of radii 1/4 and 1."""
    points, cells = voxels(np.ones((around, across)))
    angles = 2 * np.pi * (points[:, 0] % around) / around
    points = (0.25 + 0.75 * points[:, 1:] / across) * np.column_stack([np.cos(angles), np.sin(angles)])
    return f2r.clean_mesh(points, cells, seams="join")


@pytest.fixture(scope="module")
def solution():
    return f2r.solve(f2r.Mesh(*lshape(24)), source=1, dirichlet=0)


@pytest.fixture(scope="module")
def small(solution):
    return f2r.compile(solution, tol=1e-2, compress=True)


def test_a_solution_shrinks_within_its_bound(solution, small):
    assert_within_bound(small, solution, 1e-2)
    assert is_compressed(small) and small.num_weights < f2r.compile(solution).num_weights / 15
    assert small.info.tol == 1e-2 and small.gradient_bound is None


def test_the_bound_is_sharp(solution, small):
    x, _, _ = sample(solution.mesh.points, solution.mesh.cells, 200_000, np.random.default_rng(0))
    assert abs(small(x) - solution(x)).max() > 0.8 * small.error_bound


def test_a_straight_boundary_is_kept_and_rounded_points_get_the_field(solution, small):
    t = np.linspace(0.01, 0.99, 50)
    for wall, outward in [(np.column_stack([t, 0 * t]), [0, 1]), (np.column_stack([-1 + 0 * t, t]), [-1, 0])]:
        assert not small.contains(wall + 1e-5 * np.array(outward)).any()
        np.testing.assert_allclose(small(wall + 2e-7 * np.array(outward)), 0, atol=1.001 * small.error_bound)


def test_it_is_the_same_each_time_and_survives_a_file(solution, small, tmp_path):
    f2r.save(small, tmp_path / "a.safetensors")
    f2r.save(f2r.compile(solution, tol=1e-2, compress=True), tmp_path / "b.safetensors")
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()
    assert_within_bound(f2r.load(tmp_path / "a.safetensors"), solution, 1e-2)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_mlp_has_few_parameters(solution, dtype):
    net = f2r.compile(solution, tol=1e-2, compress=True, construction="mlp", dtype=dtype)
    assert_within_bound(net, solution, 1e-2)
    assert net.info.dense and net.num_parameters < f2r.compile(solution, construction="mlp").num_parameters / 4


def test_the_least_error_at_a_size(solution, small):
    net = f2r.compile(solution, max_weights=1000)
    assert 700 < net.num_weights <= 1000 and small.error_bound < net.error_bound < 5 * small.error_bound
    assert_within_bound(net, solution, net.info.tol)
    assert f2r.compile(solution, max_weights=10**6).error_bound < 1e-12


@pytest.mark.parametrize(("dim", "boxes", "tol"), [(1, 400, 1e-3), (3, 8, 3e-2)])
def test_other_dimensions(dim, boxes, tol):
    u = f2r.interpolate(f2r.Mesh(*grid(boxes, dim)), wave)
    net = f2r.compile(u, tol=tol, compress=True)
    assert_within_bound(net, u, tol)
    assert net.num_weights < f2r.compile(u).num_weights / 8


def test_each_component_is_held_to_its_own_range():
    mesh = f2r.Mesh(*grid(24))
    u = f2r.interpolate(mesh, ["1e6 * x * y", "1e-6 * sin(3*x)", "300 + y^2", "0", "7"], names=list("abcde"))
    net = f2r.compile(u, tol=1e-2, compress=True)
    assert_within_bound(net, u, 1e-2)
    assert is_compressed(net) and net.names == tuple("abcde") and net.error_budget.by_output[2] <= 1e-2


@pytest.mark.parametrize("activation", ["relu", "relu2"])
def test_a_field_of_higher_degree(activation):
    u = f2r.interpolate(f2r.Mesh(*grid(10)), wave, 3)
    net = f2r.compile(u, tol=1e-4, compress=True, activation=activation)
    assert_within_bound(net, u, 1e-4)
    assert net.num_weights < f2r.compile(u, tol=1e-4, activation=activation).num_weights / 2


def test_a_hole_stays_and_the_true_wall_is_covered():
    u = f2r.interpolate(ring(), "x + y^2")
    net = f2r.compile(u, tol=2e-2, compress=True)
    assert_within_bound(net, u, 2e-2)
    assert len(net.index.hat_chart.mesh.boundary.cells) < 96
    angles = np.linspace(0, 2 * np.pi, 500)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    assert (
        net.contains(circle).all() and not net.contains(1.02 * circle).any() and not net.contains(0.23 * circle).any()
    )
    np.testing.assert_allclose(net(circle), circle[:, 0] + circle[:, 1] ** 2, atol=1.2 * net.error_bound)


def test_a_slit_keeps_its_two_sides():
    points, cells = grid(32)
    points = 2 * points - 1
    on_slit = np.flatnonzero((points[:, 1] == 0) & (points[:, 0] > 0))
    twins = np.arange(len(points))
    twins[on_slit] = len(points) + np.arange(len(on_slit))
    cells = np.where(points[cells, 1].mean(axis=1, keepdims=True) < 0, twins[cells], cells)
    angles = np.append(np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi), np.full(len(on_slit), 2 * np.pi))
    points = np.vstack([points, points[on_slit]])
    u = f2r.FEFunction(f2r.Mesh(points, cells, cracks=True), np.hypot(*points.T) ** 0.5 * np.cos(angles / 2))
    net = f2r.compile(u, tol=2e-2, compress=True)
    x = np.column_stack([np.tile(np.linspace(0.01, 1, 200), 2), np.repeat([1e-5, -1e-5], 200)])
    np.testing.assert_allclose(net.forward(x), u(x), rtol=0, atol=net.error_bound)
    assert is_compressed(net) and net.num_weights < f2r.compile(u).num_weights / 4 and f2r.verify(net, u)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_jump_between_two_materials_stays(dim):
    mesh = f2r.Mesh(*grid({1: 200, 2: 24, 3: 6}[dim], dim))
    centres = mesh.points[mesh.cells].mean(axis=1)
    u = f2r.FEFunction.from_cells(mesh, (centres < 0.5).all(axis=1) + 0.02 * centres[:, 0])
    net = f2r.compile(u, tol=1e-2, compress=True)
    x = np.vstack([centres, np.full((2, dim), [[0.5 - 1e-5], [0.5 + 1e-5]])])
    np.testing.assert_allclose(net.forward(x), u(x), rtol=0, atol=net.error_bound)
    assert is_compressed(net) and net.num_weights < f2r.compile(u).num_weights / 4 and f2r.verify(net, u)


@pytest.mark.parametrize(
    ("shape", "size", "boxes", "bend"), [("quad", 4, 20, 0), ("quad", 8, 10, 0.05), ("hexahedron", 8, 8, 0)]
)
def test_distorted_and_curved_cells(shape, size, boxes, bend):
    mesh = cell_mesh(shape, *cell_arrays(shape, size, boxes, jitter=0.1, bend=bend))
    u = f2r.CellFunction(mesh, [wave(mesh.points)[mesh.cells]])
    net = f2r.compile(u, tol=4e-2, compress=True)
    x, expected = vtk_samples(u, 2000, on_sides=0.4)
    np.testing.assert_allclose(net.forward(x), expected[:, 0], rtol=0, atol=net.error_bound)
    assert is_compressed(net) and net.contains(x).all() and f2r.verify(net, u)


def test_straight_segments_that_are_given_cell_by_cell():
    points, cells = grid(40, 1)
    u = f2r.CellFunction(cell_mesh("line", points, cells), [points[cells, 0] ** 2])
    net = f2r.compile(u, tol=1e-2, compress=True)
    assert is_compressed(net) and abs(net(points) - points[:, 0] ** 2).max() <= net.error_bound <= 1e-2


def test_a_spike_at_one_node_of_a_graded_mesh_is_kept():
    mesh = f2r.Mesh(*graded(1500, 1e-7))
    values = mesh.points[:, 0].copy()
    values[np.hypot(*mesh.points.T).argmin()] += 1
    u = f2r.FEFunction(mesh, values)
    net = f2r.compile(u, tol=1e-2, compress=True)
    np.testing.assert_allclose(net.forward(mesh.points), values, rtol=0, atol=net.error_bound)
    assert is_compressed(net) and f2r.verify(net, u)


@pytest.mark.parametrize("name", HARD)
def test_hard_meshes_are_never_larger_than_the_exact_network(name):
    u = f2r.interpolate(f2r.Mesh(*HARD[name]()), "x^2 + 1")
    net = f2r.compile(u, tol=0.1, compress=True)
    assert_within_bound(net, u, 0.1, 500)
    assert net.num_weights <= f2r.compile(u).num_weights


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    dim=st.integers(1, 3),
    seed=st.integers(0, 1000),
    noise=st.sampled_from([0, 0.02, 1]),
    tol=st.sampled_from([0.2, 0.03]),
    scale=st.sampled_from([1e-6, 1, 1e6]),
    offset=st.sampled_from([0, 100]),
    margin=st.sampled_from([None, 0]),
)
@example(dim=2, seed=1, noise=0, tol=0.2, scale=1e-6, offset=0, margin=None)  # A wall through a node of the field.
def test_no_sample_passes_the_bound(dim, seed, noise, tol, scale, offset, margin):
    points, cells = delaunay({1: 200, 2: 300, 3: 100}[dim], dim, seed)
    points, cells = without(points, cells, np.linalg.norm(points[cells].mean(axis=1) - 0.5, axis=1) < 0.15)
    values = wave(points) + noise * np.random.default_rng(seed).normal(size=len(points))
    u = f2r.FEFunction(f2r.Mesh(scale * (points + offset), cells), values)
    assert_within_bound(f2r.compile(u, tol=tol, compress=True, margin=margin), u, tol, 1000)


def test_noise_and_surfaces_keep_their_own_mesh():
    points, cells = grid(8)
    noise = f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).random(len(points)))
    net = f2r.compile(noise, tol=1e-4, compress=True)
    assert net.num_weights <= f2r.compile(noise).num_weights
    surface = random_field(cell_mesh("triangle", np.column_stack([points, points[:, 0] ** 2]), cells))
    assert "full dimension" in f2r.compile(surface, tol=1e-2, compress=True).info.notes[-1]


def test_goals_that_are_missing_or_out_of_reach():
    u = f2r.interpolate(f2r.Mesh(*grid(6)), wave)
    with pytest.raises(InputError, match="needs a goal"):
        f2r.compile(u, compress=True)
    with pytest.raises(InputError, match="values alone"):
        f2r.compile(u, tol=1e-2, compress=True, norm="h1")
    with pytest.raises(ToleranceError, match="best reachable"):
        f2r.compile(u, tol=1e-18, compress=True)
    with pytest.raises(ToleranceError, match="passes max_weights=50"):
        f2r.compile(u, tol=1e-3, max_weights=50)
    with pytest.raises(LimitError, match="max_weights=3 is out of reach"):
        f2r.compile(u, max_weights=3)
