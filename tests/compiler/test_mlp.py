"""The dense network of linear size. Its layers are run here by numpy alone."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cell_shapes import cell_arrays, cell_mesh, random_field, vtk_samples
from hypothesis import given
from hypothesis import strategies as st
from oracles import barycentric, cell_gradients
from shapes import delaunay, grid, lshape, sample, without

import fem2relu as f2r
from fem2relu.compiler.mlp import driver
from fem2relu.errors import InputError, LimitError, ToleranceError


def mlp(u, **options):
    return f2r.compile(u, construction="mlp", **options)


def run(net, x, dtype="float64"):
    """The layers as full matrices, in this type."""
    x = np.asarray(x, dtype)
    for weight, bias, activation in net.layers:
        x = x @ weight.toarray().astype(dtype).T + bias.astype(dtype)
        x = x if activation == "identity" else x.clip(min=0) ** (1 + (activation == "relu2"))
    return x.squeeze(axis=1) if x.shape[1] == 1 else x


@cache
def with_holes(nodes, d):
    """Random values on a Delaunay mesh of random points, less two balls."""
    points, cells = delaunay(int(1.1 * nodes), d)
    centres = points[cells].mean(axis=1)
    radius = 0.11 if d < 3 else 0.2
    in_holes = np.minimum(*(np.linalg.norm(centres - at, axis=1) for at in (0.3, 0.7))) < radius
    points, cells = without(points, cells, in_holes)
    return f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, len(points)))


def error_of(net, u, count=1500):
    x, cells, weights = sample(u.mesh.points, u.mesh.cells, count, np.random.default_rng(1))
    return abs(run(net, x) - np.einsum("ni,ni...->n...", weights, u.values[u.mesh.cells[cells]])).max(axis=0)


@pytest.mark.parametrize(
    ("nodes", "d", "max_layers", "per_cell", "layers"),
    [(10_000, 2, None, 21, 45), (10_000, 2, 20, 40, 20), (8000, 3, None, 52, 110), (10_000, 1, None, 12, 45)],
)
def test_the_size_is_linear_and_the_error_is_rounding(nodes, d, max_layers, per_cell, layers):
    u = with_holes(nodes, d)
    net = mlp(u, max_layers=max_layers)
    assert net.num_parameters == sum(weight.toarray().size + bias.size for weight, bias, _ in net.layers)
    assert net.num_parameters <= per_cell * len(u.mesh.cells) and net.num_layers <= layers
    assert error_of(net, u) <= net.error_bound < 1e-6 and error_of(net, u) < 1e-8


def test_degree_2_is_linear_too():
    space = f2r.interpolate(with_holes(10_000, 2).mesh, "x", degree=2).space
    u = f2r.FEFunction.from_coefficients(space, np.random.default_rng(0).uniform(-1, 1, space.size))
    net = mlp(u, tol=1e-6)
    x = sample(u.mesh.points, u.mesh.cells, 1000, np.random.default_rng(1))[0]
    assert net.num_parameters <= 80 * len(u.mesh.cells)
    assert abs(run(net, x) - u(x)).max() <= net.error_bound <= 1e-6 * abs(u(x)).max()


@pytest.mark.parametrize(("nodes", "d"), [(3000, 1), (3000, 2), (400, 3)])
@pytest.mark.parametrize("location", ["nodes", "cells"])
def test_no_tent_shows_through_a_fading_gate(nodes, d, location, monkeypatch):
    """The gaps are a thousandth of a cell wide, so the points are aimed at them."""
    passes = []
    assemble = driver.assemble
    monkeypatch.setattr(driver, "assemble", lambda *given: passes.extend(given[1]) or assemble(*given))
    u = with_holes(nodes, d)
    u = u if location == "nodes" else f2r.FEFunction.from_cells(u.mesh, u.values[u.mesh.cells].mean(axis=1))
    net = mlp(u)

    rng = np.random.default_rng(0)
    inner, outer = (np.vstack([getattr(each.placement.packed, name) for each in passes]) for name in ("inner", "outer"))
    boxes = rng.choice(np.flatnonzero(np.isfinite(inner[:, 0])), 20_000)
    x = rng.uniform(*np.hsplit(inner[boxes], 2))
    ends = rng.integers(2 * d, size=len(x))
    into_gap = 10 ** rng.uniform(-5, 0.3, len(x)) * (outer[boxes, ends] - inner[boxes, ends])
    x[np.arange(len(x)), ends % d] = inner[boxes, ends] + into_gap
    x = x[net.contains(x)]
    assert any(each.placement.packed.outer_levels for each in passes)
    assert abs(net(x) - u(x)).max() <= net.error_bound


@pytest.mark.parametrize("mesh", [grid(60), lshape(30), grid(9, 3), grid(2000, 1)], ids=["grid", "lshape", "3D", "1D"])
@pytest.mark.parametrize("margin", [None, 0])
def test_float32_keeps_six_digits_of_a_smooth_field(mesh, margin):
    points, cells = mesh
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.sin(3 * points.sum(axis=1)))
    net = mlp(u, dtype=np.float32, margin=margin)
    assert all((weight.data.astype("f4") == weight.data).all() for weight, _, _ in net.layers)
    x, chosen, _ = sample(points, cells, 4000, np.random.default_rng(0))
    x = x.astype("f4")
    expected = (barycentric(points, cells[chosen], x.astype(float)) * u.values[cells[chosen]]).sum(axis=1)
    assert abs(run(net, x, "float32") - expected).max() <= min(2e-6, net.error_bound)
    assert net.info.dtype == "float32" and f2r.verify(net, u)


def test_verify_runs_a_float32_network_in_float32():
    u = with_holes(300, 2)
    net = mlp(u)
    mislabelled = f2r.Network.assemble(net.hidden, net.last, net.index, replace(net.info, dtype="float32"), None)
    report = f2r.verify(mislabelled, u)
    assert [failure.startswith("In float32") for failure in report.failures] == [True]


@pytest.mark.parametrize(("mesh", "d"), [(grid(8), 2), (delaunay(300), 2), (grid(3, 3), 3), (grid(50, 1), 1)])
@pytest.mark.parametrize("margin", [None, 0])
def test_differentiation_gives_the_gradient_of_an_adjacent_cell(mesh, d, margin):
    torch = pytest.importorskip("torch")
    points, cells = mesh
    points = points - points[len(points) // 2]
    values = np.random.default_rng(0).normal(size=len(points))
    net = mlp(f2r.FEFunction(f2r.Mesh(points, cells), values), margin=margin)
    x = np.vstack([points, points[cells[:, 1:]].mean(axis=1), points[cells[:, :2]].mean(axis=1)])

    inputs = signal = torch.tensor(x, requires_grad=True)
    for weight, bias, activation in net.layers:
        signal = signal @ torch.tensor(weight.toarray()).T + torch.tensor(bias)
        signal = signal if activation == "identity" else signal.relu()
    (by_torch,) = torch.autograd.grad(signal.sum(), inputs)

    of_cells = cell_gradients(points, cells, values)
    for point, *found in zip(x, by_torch.numpy(), net.gradient(x), strict=True):
        adjacent = of_cells[barycentric(points, cells, np.tile(point, (len(cells), 1))).min(axis=1) > -1e-9]
        assert all(abs(adjacent - each).max(axis=1).min() < 1e-8 * abs(adjacent).max() for each in found)


def test_each_component_keeps_its_own_digits():
    mesh = with_holes(500, 2).mesh
    values = np.random.default_rng(0).normal(size=(len(mesh.points), 5)) * [1, 1e-9, 1e9, 1, 0] + [0, 0, 0, 1e6, 0]
    u = f2r.FEFunction(mesh, values)
    net = mlp(u)
    assert (error_of(net, u) <= np.array([1e-10, 1e-19, 0.1, 1e-9, 0])).all()
    assert not run(net, [[0.3, 0.3], [5, -7], [-1e9, 1e9]]).any()
    assert f2r.verify(net, u)


def test_the_margin_continues_a_plane():
    mesh = f2r.Mesh(*grid(6))
    net = mlp(f2r.interpolate(mesh, "2*x - y"))
    x = np.array([[-0.01, 0.4], [0.5, 1.01], [1.01, -0.01]])
    assert net.covers(x).all() and not net.contains(x).any()
    np.testing.assert_allclose(run(net, x), 2 * x[:, 0] - x[:, 1], atol=1e-13)


def test_a_depth_out_of_reach_is_refused_with_the_least_one():
    u = with_holes(2000, 2)
    with pytest.raises(LimitError, match=r"least for this field is max_layers=\d+") as refusal:
        mlp(u, max_layers=5)
    least = int(re.findall(r"\d+", str(refusal.value))[-1])
    with pytest.raises(LimitError):
        mlp(u, max_layers=least - 1)
    nets = [mlp(u, max_layers=layers) for layers in (least, least + 4, least + 16)]
    assert nets[0].num_layers == least
    assert nets[0].num_parameters > nets[1].num_parameters > nets[2].num_parameters
    assert all(error_of(net, u) < 1e-10 for net in nets)


FIELDS = {
    "cell data": lambda: f2r.FEFunction.from_cells(
        with_holes(300, 2).mesh, np.arange(len(with_holes(300, 2).mesh.cells))
    ),
    "jumps": lambda: random_field(
        cell_mesh("tetra", *cell_arrays("tetra", 4, 3, jitter=0.1)), jumps=True, components=(2,)
    ),
    "quads": lambda: random_field(cell_mesh("quad", *cell_arrays("quad", 4, 8, jitter=0.1))),
    "curved": lambda: random_field(cell_mesh("triangle", *cell_arrays("triangle", 6, 4, bend=0.01))),
    "bricks": lambda: random_field(cell_mesh("hexahedron", *cell_arrays("hexahedron", 8, 3))),
    "shell": lambda: random_field(in_space("triangle", 3, 8)),
    "beam": lambda: random_field(in_space("line", 3, 20)),
}


def in_space(shape, size, boxes):
    points, cells = cell_arrays(shape, size, boxes)
    return cell_mesh(
        shape, np.column_stack([points[:, 0], points[:, -1] ** 2 + points[:, -1], np.sin(points.sum(axis=1))]), cells
    )


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize(
    "options", [{}, {"activation": "relu2"}, {"dtype": "float32"}], ids=["relu", "relu2", "float32"]
)
def test_any_field_on_cells_has_an_mlp(name, options):
    u = FIELDS[name]()
    net = mlp(u, **options)
    x, expected = vtk_samples(u, 400, on_sides=0.0 if u.jumps.any() else 0.3)
    assert abs(run(net, x).reshape(expected.shape) - expected).max() <= net.error_bound <= 1e-3 * abs(expected).max()
    assert not run(net, x + 3).any()
    assert f2r.verify(net, u)


@pytest.mark.parametrize("name", ["cell data", "quads"])
def test_max_layers_holds_for_fitted_tents(name):
    u = FIELDS[name]()
    usual = mlp(u).num_layers
    with pytest.raises(LimitError) as refusal:
        mlp(u, max_layers=3)
    least = int(re.findall(r"\d+", str(refusal.value))[-1])
    for layers in (least, (least + usual) // 2):
        net = mlp(u, max_layers=layers)
        assert net.num_layers <= layers <= usual and f2r.verify(net, u)


@pytest.mark.parametrize(("degree", "activation"), [(2, "relu2"), (3, "relu"), (5, "relu2")])
def test_polynomials_are_right_on_slivers_too(degree, activation):
    u = f2r.interpolate(f2r.Mesh(*delaunay(60)), "sin(9*x) * cos(7*y)", degree=degree)
    net = mlp(u, activation=activation)
    x = sample(u.mesh.points, u.mesh.cells, 600, np.random.default_rng(0))[0]
    assert abs(run(net, x) - u(x)).max() <= net.error_bound < 1e-6
    inside = u.mesh.points[u.mesh.cells].mean(axis=1)
    np.testing.assert_allclose(net.gradient(inside), u.gradient(inside), atol=1e-2 if activation == "relu" else 1e-5)


def test_it_saves_and_loads(tmp_path):
    u = with_holes(300, 2)
    net = mlp(u, dtype="float32")
    f2r.save(net, tmp_path / "u.safetensors")
    loaded = f2r.load(tmp_path / "u.safetensors")
    x = np.random.default_rng(0).uniform(-0.1, 1.1, (500, 2))
    assert loaded.info == net.info and "parameters" in repr(loaded)
    assert np.array_equal(loaded(x), net(x)) and np.array_equal(loaded.contains(x), net.contains(x))
    assert np.isnan(loaded([[np.nan, 0.5], [np.inf, 0.5]])).all() and loaded(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dtype": "float32"}, InputError, 'options of construction "mlp"'),
        ({"max_layers": 20}, InputError, 'options of construction "mlp"'),
        ({"construction": "mlp", "dtype": "float16"}, InputError, "dtype must be"),
        ({"construction": "mlp", "max_layers": 2.5}, InputError, "max_layers"),
        ({"construction": "mlp", "norm": "h1"}, InputError, "bounds values alone"),
        ({"construction": "mlp", "dtype": "float32", "tol": 1e-9}, ToleranceError, "best reachable"),
    ],
)
def test_what_cannot_be_had_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        f2r.compile(with_holes(300, 2), **options)


def test_sizes_past_float32_are_refused():
    u = with_holes(300, 2)
    with pytest.raises(ToleranceError, match="other units"):
        mlp(f2r.FEFunction(u.mesh, 1e-40 * u.values), dtype="float32")


@given(
    d=st.integers(1, 3),
    nodes=st.integers(5, 150),
    seed=st.integers(0, 1000),
    stretch=st.sampled_from([1, 1e-3]),
    offset=st.sampled_from([0, -0.5, 100]),
    dtype=st.sampled_from(["float64", "float32"]),
    margin=st.sampled_from([None, 0]),
)
def test_any_mesh_verifies(d, nodes, seed, stretch, offset, dtype, margin):
    rng = np.random.default_rng(seed)
    points, cells = delaunay(nodes, d, seed)
    points, cells = without(points, cells, np.append(False, rng.random(len(cells) - 1) < 0.2))
    points = (points + offset) * np.append(stretch, np.ones(d - 1))
    u = f2r.FEFunction(f2r.Mesh(points, cells), rng.normal(size=len(points)))
    assert f2r.verify(mlp(u, dtype=dtype, margin=margin), u)


def test_sheets_that_float32_cannot_tell_apart_are_refused_or_bounded():
    # Two triangles share an edge, and open by a few roundings of their height.
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 1e-5]]) + 50.0
    u = f2r.FEFunction.from_cells(cell_mesh("triangle", points, np.array([[0, 1, 2], [0, 1, 3]])), [1.0, 2.0])
    with pytest.raises(ToleranceError, match='dtype="float64"') as refusal:
        mlp(u, dtype="float32")
    net = mlp(u, dtype="float32", tol=float(re.search(r"reachable is tol=(\S+)\.", str(refusal.value))[1]))
    x = np.random.default_rng(0).dirichlet(np.ones(3), 5000) @ points[:3]
    assert 1e-3 < abs(run(net, x, "float32") - 1).max() <= net.error_bound


def test_an_info_that_could_not_be_loaded_again_is_refused():
    u = with_holes(100, 2)
    single = mlp(u, dtype="float32")
    scaled = [(1.1 * weight, bias) for weight, bias, _ in single.layers]
    for make, reason in [
        (lambda: f2r.Network(scaled, info=single.info), "its weights are not"),
        (lambda: mlp(u).with_info(dtype="float32"), "its weights are not"),
        (lambda: single.with_info(dtype="float16"), "not float64 or float32"),
        (lambda: single.with_info(dense=False), "only a dense network"),
        (lambda: f2r.compile(u).with_info(dense=True), "index of a sparse network"),
    ]:
        with pytest.raises(InputError, match=reason):
            make()
