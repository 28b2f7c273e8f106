"""Networks of degree 1 equal their functions, in the plain pass and with random nodal values."""

import re

import numpy as np
import pytest
import shapes
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles import barycentric, cell_gradients, depth_in_cells, scipy_pass
from shapes import HARD, PUBLIC, sample

import fem2relu as f2r
from fem2relu.compiler.constructions import CHOICES, CONSTRUCTIONS
from fem2relu.errors import ToleranceError


def compiled(points, cells, seed=0, **options):
    values = np.random.default_rng(seed).uniform(-1, 1, len(points))
    return f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), values), **options), values


def plain_error(net, points, cells, values, count=1500, among=None):
    x, chosen, weights = sample(points, cells, count, np.random.default_rng(1), among)
    return abs(net.forward(x) - (weights * values[cells[chosen]]).sum(1)).max()


def around(points, cells, count, rng):
    """Points in, on and outside the mesh, at all distances from it."""
    x = sample(points, cells, count, rng)[0]
    return np.vstack([x, x + rng.normal(size=x.shape) * np.ptp(points, axis=0) * 10 ** rng.uniform(-6, 0, (count, 1))])


def suits(name, construction):
    """Whether a construction must take one of the hard meshes."""
    mesh = f2r.Mesh(*HARD[name]())
    if construction == "min-tree":
        return mesh.convexity().locally_convex
    return mesh.dim <= CONSTRUCTIONS[construction].max_dim


CASES = [(name, how) for name in HARD for how in CHOICES if how == "auto" or suits(name, how)]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request):
    name, construction = request.param
    points, cells = HARD[name]()
    return points, cells, *compiled(points, cells, construction=construction)


def test_plain_pass_equals_the_function(case):
    points, cells, net, values = case
    assert plain_error(net, points, cells, values) <= min(1e-10, net.error_bound)


def test_layers_alone_give_the_function(case):
    points, _, net, values = case
    assert [layer.activation for layer in net.layers] == ["relu"] * (net.num_layers - 1) + ["identity"]
    assert abs(scipy_pass(net.layers, points)[:, 0] - values).max() < 1e-10


def test_live_pass_equals_plain_pass_everywhere(case):
    points, cells, net, _ = case
    x = around(points, cells, 1500, np.random.default_rng(2))
    assert abs(net(x) - net.forward(x)).max() <= net.error_bound


def test_zero_away_from_the_mesh(case):
    points, _, net, _ = case
    rng = np.random.default_rng(3)
    directions = rng.normal(size=(600, points.shape[1]))
    distances = 10 ** rng.uniform(0.5, 6, (600, 1))
    x = points.mean(0) + np.ptp(points, axis=0).max() * distances * directions / abs(directions).max(1, keepdims=True)
    # One hidden layer reaches zero by cancellation, so its rounding grows with the distance.
    slack = net.error_bound * distances[:, 0] if net.num_layers == 2 else 0
    assert (abs(net.forward(x)) <= slack).all()


def test_gradient_is_that_of_an_adjacent_cell(case):
    points, cells, net, values = case
    x = np.vstack([points[:60], sample(points, cells, 100, np.random.default_rng(4))[0]])
    exact = cell_gradients(points, cells, values)
    gaps = abs(net.gradient(x)[:, None] - exact).max(2)
    assert np.where(depth_in_cells(points, cells, x) > -1e-9, gaps, np.inf).min(1).max() < 1e-9 * abs(exact).max()


def in_map_coordinates(points, cells):
    return 10 * points + [5.1e5, 5.4e6], cells


ILL_CONDITIONED = {
    "Delaunay 2D": lambda: shapes.delaunay(3000),
    "Delaunay 3D": lambda: shapes.delaunay(400, 3),
    "random 1D": lambda: shapes.delaunay(10_000, 1),
    "boundary layer": shapes.boundary_layer,
    "bent sheet": shapes.bent_sheet,
    "map coordinates": lambda: in_map_coordinates(*shapes.lshape(12)),
    "grid in map coordinates": lambda: in_map_coordinates(*shapes.grid(12)),
}


@pytest.mark.parametrize("name", ILL_CONDITIONED)
def test_estimate_is_above_the_error_and_within_1000_times(name):
    points, cells = ILL_CONDITIONED[name]()
    net, values = compiled(points, cells)
    thinnest = np.argsort(-np.linalg.norm(np.linalg.inv(points[cells[:, 1:]] - points[cells[:, :1]]), axis=(1, 2)))[:20]
    error = max(plain_error(net, points, cells, values), plain_error(net, points, cells, values, among=thinnest))
    assert net.error_bound / 1000 < error <= net.error_bound


@pytest.mark.parametrize("centre", [(0.0, 0.0), (0.5, -0.25)])
def test_graded_mesh_keeps_full_accuracy(centre):
    points, cells = shapes.graded(1500, 1e-10)
    points += centre
    net, values = compiled(points, cells)
    rng = np.random.default_rng(0)
    chosen = rng.integers(len(cells), size=2000)
    x = np.einsum("nk,nkd->nd", rng.dirichlet([4, 4, 4], 2000), points[cells[chosen]])
    exact = (barycentric(points, cells[chosen], x) * values[cells[chosen]]).sum(1)
    assert abs(net.forward(x) - exact).max() <= net.error_bound < 1e-12
    assert net.num_layers == 5


@pytest.mark.parametrize(("seed", "offset"), [(0, 0), (1, 0), (2, -1), (3, -1), (4, -1)])
@pytest.mark.parametrize("make", [lambda: shapes.grid(3, 3), lambda: shapes.delaunay(60, 3)])
def test_squeezed_3d_meshes_with_holes_lose_only_the_digits_of_their_thinness(make, seed, offset):
    points, cells = make()
    points, cells = shapes.without(points, cells, np.random.default_rng(seed).random(len(cells)) < 0.5)
    u = f2r.FEFunction(f2r.Mesh(points * [1e-6, 1, 1] + offset, cells), np.resize([1.0, -1, 0.5], len(points)))
    report = f2r.verify(f2r.compile(u), u)
    assert report.ok and report.max_error < 1e-7


@pytest.mark.parametrize("seed", [68, 98, 114, 120])
def test_voxels_with_noisy_corners(seed):
    """Noise opens some saddle corners by a hair, and a ghost squeezed in there would be nearly flat."""
    rng = np.random.default_rng(seed)
    points, cells = shapes.voxels(rng.random((5, 5, 5)) < 0.6)
    points += rng.normal(size=points.shape) * 10 ** rng.uniform(-13, -2)
    net, values = compiled(points, cells)
    assert plain_error(net, points, cells, values) <= net.error_bound < 1e-10


def test_cells_of_1e_30_in_1d():
    points = np.concatenate([[0], 0.1 ** np.arange(30, -1, -1.0)])
    cells = np.column_stack([np.arange(31), np.arange(1, 32)])
    net, values = compiled(points[:, None], cells)
    x = np.geomspace(1e-32, 1, 500)
    assert abs(net.forward(x) - np.interp(x, points, values)).max() <= net.error_bound < 1e-12


@pytest.mark.parametrize("count", [2, 100, 1000])
def test_one_layer_bound_holds_for_alternating_values(count):
    points, cells = shapes.grid(count, 1)
    values = (-1.0) ** np.arange(count + 1)
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), values))
    x = np.random.default_rng(0).random(20_000)
    assert net.num_layers == 2
    assert abs(net.forward(x) - np.interp(x, points[:, 0], values)).max() <= net.error_bound < 1e-10


def test_min_trees_in_4d():
    points, cells = shapes.grid(2, 4)
    net, values = compiled(points, cells)
    assert plain_error(net, points, cells, values) < 1e-12


@pytest.mark.skipif(PUBLIC is None, reason=shapes.WITHOUT_PUBLIC)
@pytest.mark.parametrize("name", [row["file"] for row in shapes.public_index() if row["nodes"]])
def test_public_meshes(name):
    mesh = f2r.read_mesh(PUBLIC / name)
    net, values = compiled(mesh.points, mesh.cells)
    assert plain_error(net, mesh.points, mesh.cells, values, 1000) < 1e-10


@st.composite
def meshes(draw):
    """Holes, several bodies, slivers, grading, any scale and offset, shuffled numbering."""
    dim, rng = draw(st.integers(1, 3)), np.random.default_rng(draw(st.integers(0, 2**32)))
    if draw(st.booleans()):
        points, cells = shapes.delaunay(draw(st.integers(dim + 2, 60)), dim, rng)
    else:
        points, cells = shapes.grid([0, 12, 5, 3][dim], dim)
        points = points ** draw(st.sampled_from([1, 4, 10]))
    drop = rng.random(len(cells)) < draw(st.sampled_from([0, 0.05, 0.4, 0.8]))
    drop[0] = False
    points, cells = shapes.without(points, cells, drop)
    points[:, 0] *= draw(st.sampled_from([1, 1, 1e-3]))
    if draw(st.booleans()):
        points = points @ np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    points = (points + draw(st.sampled_from([0, 0, -1, 100]))) * 10.0 ** draw(st.integers(-30, 30))
    order = rng.permutation(len(points))
    cells = np.argsort(order)[rng.permuted(rng.permutation(cells), axis=1)]
    heights = np.linalg.svd(points[order][cells[:, 1:]] - points[order][cells[:, :1]], compute_uv=False)
    assume(heights.min() > 1e-12 * abs(points).max())
    return points[order], cells


@settings(max_examples=150)
@given(meshes())
def test_any_valid_mesh_gives_an_exact_network(mesh):
    points, cells = mesh
    try:
        net, values = compiled(points, cells)
    except ToleranceError as refusal:
        # Only cells far thinner than the coordinates may be refused, and the tolerance on offer must hold.
        heights = np.linalg.svd(points[cells[:, 1:]] - points[cells[:, :1]], compute_uv=False)
        assert heights.min() < 1e-6 * abs(points).max()
        net, values = compiled(points, cells, tol=float(re.search(r"is tol=(\S+)\.", str(refusal))[1]))
    rng = np.random.default_rng(0)
    chosen = np.repeat(np.arange(len(cells)), 4)
    x = np.einsum("nk,nkd->nd", rng.dirichlet(np.full(cells.shape[1], 0.7), len(chosen)), points[cells[chosen]])
    weights = barycentric(points, cells[chosen], x)
    errors = abs(net.forward(x) - (weights * values[cells[chosen]]).sum(1))
    assert errors[weights.min(1) >= 0].max() <= net.error_bound
    x = around(points, cells, 200, rng)
    assert abs(net(x) - net.forward(x)).max() <= net.error_bound
    assert f2r.verify(net, f2r.FEFunction(f2r.Mesh(points, cells), values)).failures == ()
