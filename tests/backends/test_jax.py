"""JAX fields, against the plain pass and closed forms. Each new shape of points compiles for seconds."""

import copy
import pickle
import sys
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapes
from numpy.testing import assert_allclose, assert_array_equal

import fem2relu as f2r
from fem2relu.errors import InputError, LimitError, MissingExtraError


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def quick_compilation(request):
    """Programs compile in half the time without LLVM's optimisations. The slow tests keep them."""
    jax.config.update("jax_disable_most_optimizations", request.node.get_closest_marker("slow") is None)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@jax.jit
def values_of(field, x):
    return field(x)


def at_each_point(function, x):
    return np.asarray(jax.jit(jax.vmap(function))(x))


@cache
def plane(shift=0.0, **options):
    """1 + 2x − 3y on the unit square, moved by `shift` along both axes."""
    points, cells = shapes.grid(3)
    return f2r.compile(f2r.FEFunction(f2r.Mesh(points + shift, cells), 1 + points @ [2, -3]), **options)


@pytest.mark.parametrize(
    "case", ["fans", "fans in 3D", "min trees", "degree 2", "tents on hats", "embedded", "by hand"], indirect=True
)
def test_it_equals_the_plain_pass_inside_and_outside(case, x64):
    assert_equals_plain_pass(*case)


@pytest.mark.slow
def test_every_kind_of_network_equals_the_plain_pass(case, x64):
    assert_equals_plain_pass(*case)


def assert_equals_plain_pass(net, points):
    field = f2r.to_jax(net)
    x = np.vstack([points, points[:3]])
    x[-3:, -1] = np.nan, np.inf, -np.inf
    expected = net.forward(x)
    assert np.isnan(expected[-3:]).all()
    assert_allclose(values_of(field, x), expected, rtol=0, atol=1e-10, strict=True)
    assert jax.eval_shape(field, x[:0]).shape == expected[:0].shape


@pytest.mark.parametrize("case", ["fans", "two meshes", "curved quads", "by hand"], indirect=True)
def test_contains_is_that_of_the_network(case, x64):
    net, points = case
    x = np.vstack([points, [[np.nan, 0], [0, np.inf]]])
    assert_array_equal(f2r.to_jax(net).contains(x), np.append(net.contains(points), [False, False]), strict=True)


@pytest.mark.parametrize(
    "case",
    ["three components", pytest.param("tents of four colours", marks=pytest.mark.slow), "by hand"],
    indirect=True,
)
def test_derivatives_are_differences_of_the_plain_pass(case, x64):
    net, x = case
    step = 1e-7
    ahead, behind = (
        np.stack([(net.forward(x + sign * step * axis) - net.forward(x)) / (sign * step) for axis in np.eye(2)], -1)
        for sign in (1, -1)
    )
    is_smooth = abs(ahead - behind).reshape(len(x), -1).max(axis=1) < 1e-4
    assert is_smooth.mean() > 0.3
    found = at_each_point(jax.jacrev(f2r.to_jax(net)), np.vstack([x, [[np.nan, 0], [0, np.inf]]]))
    assert_allclose(found[:-2][is_smooth], ahead[is_smooth], rtol=1e-5, atol=1e-3)
    assert np.isnan(found[-2:]).all()


def test_a_quadratic_has_its_gradient_and_hessian_also_at_nodes(x64):
    mesh = f2r.Mesh(*shapes.lshape(2))
    field = f2r.to_jax(f2r.compile(f2r.interpolate(mesh, "x - y + 3*x*y - 2*y^2", degree=2), activation="relu2"))
    x = np.vstack([mesh.points, shapes.sample(mesh.points, mesh.cells, 50, np.random.default_rng(0))[0]])
    hessian = np.array([[0.0, 3.0], [3.0, -4.0]])
    assert_allclose(at_each_point(jax.grad(field), x), [1, -1] + x @ hessian, rtol=0, atol=1e-6)
    assert_allclose(at_each_point(jax.hessian(field), x), [hessian] * len(x), rtol=0, atol=1e-9)


def test_a_batch_of_several_parts_keeps_its_order(random_function, x64):
    net = f2r.compile(random_function(shapes.lshape(3), 1, (2,)))
    # Most of these lie outside the mesh, so that the loops within a part take several turns too.
    x = np.random.default_rng(0).uniform(-1.3, 1.3, (7, 5003, 2))
    expected = net(x.reshape(-1, 2)).reshape(x.shape)
    assert_allclose(jax.vmap(f2r.to_jax(net), in_axes=1, out_axes=1)(x), expected, rtol=0, atol=1e-10)


def test_without_x64_only_the_result_is_rounded():
    assert not jax.config.jax_enable_x64
    # In float32, tables so far from the origin would lose four digits.
    field = f2r.to_jax(plane(shift=1000.1))
    x = (1000.1 + np.random.default_rng(0).uniform(0.01, 0.99, (8, 2))).astype(np.float32)
    expected = (1 + (x.astype(float) - 1000.1) @ [2, -3]).astype(np.float32)
    assert_allclose(values_of(field, x), expected, rtol=2e-7, atol=1e-11, strict=True)

    def in_a_loop(field, x):
        return jax.lax.scan(lambda total, point: (total + field(point), None), 0.0, x)[0]

    gradients = jax.jit(jax.grad(in_a_loop, argnums=1))(field, x)
    assert_allclose(gradients, np.tile(np.float32([2, -3]), (8, 1)), rtol=2e-7, strict=True)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("has_x64", [False, True])
def test_an_mlp_keeps_its_bound(random_function, dtype, has_x64):
    u = random_function(shapes.lshape(3))
    mlp = f2r.compile(u, construction="mlp", dtype=dtype)
    x = ([0.2, 0.3, 0.5] @ u.mesh.points[u.mesh.cells]).astype(np.float32)
    with jax.enable_x64(has_x64):
        field = f2r.to_jax(mlp)
        values = field(np.vstack([x, x[:1] + 3, x[:1] * np.nan]))
        gradients = jax.vmap(jax.grad(field))(x)
    assert_allclose(values, [*u(x), *mlp.forward(x[:1] + 3), np.nan], rtol=2e-7, atol=mlp.error_bound)
    assert_allclose(gradients, f2r.compile(u).gradient(x), rtol=0, atol=1e-3)


def test_shapes_and_types_follow_the_points():
    field = f2r.to_jax(plane())
    assert field(np.zeros((0, 2))).shape == field.contains(np.zeros((0, 2))).shape == (0,)
    assert jax.eval_shape(field, jnp.zeros(2)).shape == ()
    assert jax.eval_shape(field, jnp.zeros((4, 3, 2), jnp.bfloat16)) == jax.ShapeDtypeStruct((4, 3), jnp.bfloat16)
    assert jax.eval_shape(field, jnp.zeros((5, 2), int)).dtype == np.float32
    line = f2r.to_jax(f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(3, 1)), "x")))
    assert jax.eval_shape(line, jnp.zeros(5)).shape == jax.eval_shape(line, jnp.zeros((5, 1))).shape == (5,)


def test_copies_keep_float64():
    field = f2r.to_jax(plane(shift=1000.1))
    for other in pickle.loads(pickle.dumps(field)), copy.deepcopy(field):
        for table, own in zip(jax.tree.leaves(other), jax.tree.leaves(field), strict=True):
            assert_array_equal(table, own, strict=True)


def test_refusals(monkeypatch):
    field = f2r.to_jax(plane())
    with pytest.raises(InputError, match=r"shape \(\.\.\., 2\)"):
        field(np.zeros((4, 3)))
    for points in "here", np.zeros(2, complex), [[0, 1], [0]]:
        with pytest.raises(InputError, match="real numbers"):
            field(points)
    with pytest.raises(InputError, match="cast from float64 to float32"):
        values_of(jax.tree.map(np.asarray, field), np.zeros(2))
    with pytest.raises(LimitError, match="max_bytes"):
        f2r.to_jax(plane(construction="mlp"), max_bytes=100)
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(MissingExtraError, match=r"pip install .*\[jax\]"):
        f2r.to_jax(plane())
