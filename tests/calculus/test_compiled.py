"""Combinations of compiled networks are exact, and keep an index that agrees with the plain pass."""

import numpy as np
import pytest
from shapes import delaunay, grid, lshape

import fem2relu as f2r
from fem2relu import calculus

rng = np.random.default_rng(0)
X = rng.uniform(-1.3, 1.3, (3000, 2))
TURN = np.array([[0.6, -0.8], [0.8, 0.6]]), np.array([0.1, -0.2])


def function(arrays, size=1.0):
    return f2r.FEFunction(f2r.Mesh(*arrays), size * rng.uniform(-1, 1, len(arrays[0])))


@pytest.fixture(scope="module")
def parts():
    u, v = function(lshape(5)), function((2 * grid(7)[0] - 1, grid(7)[1]))
    return u, v, f2r.compile(u), f2r.compile(v)


def live_share(net, x):
    """The largest share of the hidden neurons that the index lists for one of the points."""
    index = net.index
    regions = index.find(x)[0]
    regions = regions[(regions >= 0).all(1)][:20]
    blocks = [np.append(index.regions.take(row).items, index.always) for row in regions]
    return max(len(set(index.blocks.take(row).items)) for row in blocks) / net.hidden.num_neurons


def test_the_maximum_of_functions_on_different_meshes(parts):
    u, v, a, b = parts
    net = calculus.maximum(a, b)
    inside = np.isfinite(u(X) + v(X))
    assert a.num_layers != b.num_layers
    assert (net.contains(X) == inside).all()
    np.testing.assert_allclose(net.forward(X[inside]), np.maximum(u(X), v(X))[inside], atol=1e-12)
    expected = np.where((u(X) > v(X))[:, None], u.gradient(X), v.gradient(X))
    np.testing.assert_allclose(net.gradient(X[inside]), expected[inside], atol=1e-10)
    assert abs(net(X) - np.maximum(u(X), v(X)))[inside].max() <= net.error_bound < 1e-11
    assert net.basis is None


CASES = {
    "maximum": lambda a, b: calculus.maximum(a, b, calculus.affine([0, 0], -0.2)),
    "sum": lambda a, b: calculus.add(a, b, calculus.min_of(2), weights=[2, -1, 3]),
    "product": lambda a, b: calculus.concatenate(calculus.product(2, tol=1e-2), calculus.parallel(a, b)),
    "turned": lambda a, b: calculus.concatenate(calculus.minimum(a, b), calculus.affine(*TURN), calculus.affine(*TURN)),
    "sparse": lambda a, b: calculus.sparse_concatenate(calculus.hat(), a, calculus.affine(*TURN)),
    "padded": lambda a, b: calculus.concatenate(calculus.pad(a, 9), calculus.identity(2, 3)),
    "separate": lambda a, b: calculus.concatenate(calculus.full_parallel(a, b), calculus.affine(rng.random((4, 2)))),
    "tanh": lambda a, b: calculus.parallel(calculus.approximate_identity(2, "tanh"), a),
    "pruned": lambda a, b: calculus.prune(calculus.add(a, b, a)),
    "inner": lambda a, b: calculus.concatenate(calculus.max_of(2), calculus.parallel(a, b)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_index_is_kept(parts, case, tmp_path):
    net = CASES[case](*parts[2:])
    x = np.vstack([X, parts[0].mesh.points, 50 * X[:100]])
    np.testing.assert_allclose(net(x), net.forward(x), atol=1e-11)
    assert live_share(net, X) < 0.2
    f2r.save(net, tmp_path / "net.safetensors")
    assert (f2r.load(tmp_path / "net.safetensors")(x) == net(x)).all()


def test_a_mesh_behind_kinks_loses_its_chart(parts):
    *_, a, b = parts
    both = calculus.parallel(a, b)
    net = calculus.concatenate(a, both)
    assert len(net.index.charts) == 2
    np.testing.assert_allclose(net(X), a.forward(both.forward(X)), atol=1e-11)
    assert calculus.concatenate(a, calculus.parallel(calculus.min_of(2), calculus.max_of(2))).index is None


def test_many_small_meshes_take_the_plain_pass():
    net = f2r.compile(function(grid(2)))
    copies = calculus.parallel([net] * 1000)
    assert copies.index is None
    np.testing.assert_allclose(copies(X[:50]).sum(axis=1), 1000 * net(X[:50]), atol=1e-9)
    # A sum shares the one mesh.
    total = calculus.add([net] * 1000)
    assert total.hidden is net.hidden
    np.testing.assert_allclose(total(X[:50]), 1000 * net(X[:50]), atol=1e-9)


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
def test_values_of_any_size_pass_through_squares(size):
    points, cells = delaunay(30)
    u = function((points + 100, cells), size)
    v = f2r.interpolate(u.mesh, lambda x: size * np.sin(x[:, 0]), degree=3)
    x = points[cells].mean(1) + 100
    net = calculus.parallel(f2r.compile(u), f2r.compile(v, activation="relu2"), f2r.compile(v, tol=1e-6))
    for values in net(x), net.forward(x):
        np.testing.assert_allclose(values[:, :2], np.column_stack([u(x), v(x)]), atol=1e-10 * size)


def test_prune_shares_the_hats_of_one_mesh(parts):
    u, _, a, _ = parts
    other = a.with_values(rng.random(len(u.values)))
    net = calculus.prune(calculus.parallel(a, other))
    assert net.hidden.num_neurons <= a.hidden.num_neurons
    np.testing.assert_allclose(net(X), np.column_stack([a(X), other(X)]), atol=1e-12)


def test_names_and_axes_follow(parts):
    a, b = parts[2].with_info(names=("T",), axes="xz"), parts[3].with_info(names=("p",))
    assert (calculus.parallel(a, b).names, calculus.parallel(a, b).info.axes) == (("T", "p"), "xz")
    assert calculus.parallel(a, a).names is None
    assert calculus.full_parallel(a, b).info.axes == ""
