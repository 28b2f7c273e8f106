from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import delaunay, grid, lshape, sample

import fem2relu as f2r
from fem2relu.errors import InputError, LimitError
from fem2relu.fem import bernstein
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import Space


def ridge(degree, dim):
    """A polynomial of exactly this degree, and its gradient."""
    slope = np.array([0.5, -0.3, 0.2, 0.1])[:dim]
    return (lambda x: (0.4 + x @ slope) ** degree), (
        lambda x: degree * (0.4 + x @ slope)[:, None] ** (degree - 1) * slope
    )


@pytest.mark.parametrize(("dim", "degree"), [(1, 1), (1, 16), (1, 24), (2, 1), (2, 3), (2, 10), (3, 2), (3, 6), (4, 3)])
def test_interpolation_reproduces_polynomials(dim, degree):
    points, cells = delaunay(20, dim)
    f, gradient = ridge(degree, dim)
    u = f2r.interpolate(f2r.Mesh(points, cells), f, degree)
    x, held, weights = sample(points, cells, 300, np.random.default_rng(0))
    assert u.degree == degree
    np.testing.assert_allclose(u.evaluate(held, weights), f(x), rtol=0, atol=1e-13)
    np.testing.assert_allclose(u(x), f(x), rtol=0, atol=1e-12)
    np.testing.assert_allclose(u.gradient(x), gradient(x), rtol=0, atol=1e-9)


@given(st.integers(1, 3), st.integers(0, 1000))
def test_a_degree_for_each_cell_is_continuous_and_holds_the_least_degree(dim, seed):
    rng = np.random.default_rng(seed)
    points, cells = delaunay(12, dim, seed)
    mesh, degrees = f2r.Mesh(points, cells), rng.integers(2, 6, len(cells))
    space = Space(mesh, degrees)
    u = f2r.FEFunction.from_coefficients(space, rng.uniform(-1, 1, space.size))
    here, corner = np.nonzero(mesh.neighbours >= 0)
    there = mesh.neighbours[here, corner]
    weights = rng.random((len(here), dim + 1)) * (np.arange(dim + 1) != corner[:, None])
    weights /= weights.sum(1, keepdims=True)
    across = ((cells[there][:, :, None] == cells[here][:, None]) * weights[:, None]).sum(2)
    np.testing.assert_allclose(u.evaluate(here, weights), u.evaluate(there, across), rtol=0, atol=1e-13)
    f, _ = ridge(degrees.min(), dim)
    x, held, weights = sample(points, cells, 100, rng)
    np.testing.assert_allclose(f2r.interpolate(mesh, f, degrees).evaluate(held, weights), f(x), rtol=0, atol=1e-13)


def test_bubbles_add_up_to_the_function():
    rng = np.random.default_rng(0)
    points, cells = lshape(2)
    space = Space(f2r.Mesh(points, cells), rng.integers(1, 6, len(cells)))
    u = f2r.FEFunction.from_coefficients(space, rng.uniform(-1, 1, space.size))
    _, held, weights = sample(points, cells, 50, rng)
    hats = np.zeros((50, len(points)))
    np.put_along_axis(hats, cells[held], weights, axis=1)
    total = hats @ u.values
    for _, nodes, exponents, coefficients in u.bubbles():
        terms = (hats[:, nodes][:, :, None] ** exponents).prod(3) * bernstein.multinomials(exponents)
        total += np.einsum("nfm,fm->n", terms, coefficients[:, :, 0])
    np.testing.assert_allclose(u.evaluate(held, weights), total, rtol=0, atol=1e-14)


def test_elevation_keeps_the_polynomial():
    exponents, points = np.array([[1, 0, 0], [1, 1, 0], [1, 2, 1]]), rule(2, 5).points
    raised = bernstein.basis(bernstein.all_exponents(3, 5), points).T @ bernstein.elevation(exponents, 5)
    np.testing.assert_allclose(raised, bernstein.basis(exponents, points).T, atol=1e-15)


@pytest.mark.parametrize("dim", [1, 2, 3, 4])
def test_quadrature_is_exact_to_its_order(dim):
    for order in range(22 if dim < 3 else 11):
        points, weights = rule(dim, order)
        assert points.min() > 0 and weights.min() > 0
        np.testing.assert_allclose(weights @ points**order, 1 / comb(order + dim, dim), rtol=1e-12)


@pytest.mark.parametrize("degree", [1, 3])
def test_shapes_follow_scipy_and_outside_is_nan(degree):
    mesh, x = f2r.Mesh(*grid(2)), [[0.3, 0.4], [2, 2]]
    scalar, vector = f2r.interpolate(mesh, "x", degree), f2r.interpolate(mesh, "[x, 2*y, 1]", degree)
    np.testing.assert_allclose(scalar(x), [0.3, np.nan])
    np.testing.assert_allclose(vector(x), [[0.3, 0.8, 1], [np.nan] * 3])
    np.testing.assert_allclose(scalar.gradient(x), [[1, 0], [np.nan] * 2], atol=1e-14)
    np.testing.assert_allclose(vector.gradient(x)[0], [[1, 0], [0, 2], [0, 0]], atol=1e-14)
    assert vector(np.empty((0, 2))).shape == (0, 3)
    assert f2r.FEFunction(mesh, np.ones((9, 1)))(x).shape == (2, 1)
    assert f2r.FEFunction(mesh, np.ones((9, 2, 2)))(x).shape == (2, 4)


@pytest.mark.parametrize(
    "f",
    [
        "[x, y]", "x, y", ["x", "y"], lambda x: x, lambda x: x.T, lambda x: (x[:, 0], x[:, 1]),
        [lambda x: x[:, 0], "y"], lambda x: [list(point) for point in x],
    ],
)  # fmt: skip
def test_every_way_to_give_a_vector(f):
    u = f2r.interpolate(f2r.Mesh([[0, 0], [1, 0], [0.2, 1]], [[0, 1, 2]]), f, 2)
    np.testing.assert_allclose(u([[0.3, 0.4]]), [[0.3, 0.4]])


def test_a_function_of_one_variable_may_ignore_the_column():
    u = f2r.interpolate(f2r.Mesh(*grid(2, 1)), lambda x: x**2, 2)
    np.testing.assert_allclose(u([0.1, 0.7]), [0.01, 0.49])


def test_a_function_keeps_its_own_copy_of_the_values():
    values = np.ones(9)
    u = f2r.FEFunction(f2r.Mesh(*grid(2)), values)
    values[:] = 2
    assert u([[0.3, 0.3]]) == pytest.approx(1)
    assert not u.values.flags.writeable


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: f2r.FEFunction(m, np.ones(8)), "values on cells"),
        (lambda m: f2r.FEFunction(m, [np.nan] + [0] * 8), r"node 0 at \(0, 0\) is nan"),
        (lambda m: f2r.FEFunction(m, np.ones(9, complex)), "real numbers"),
        (lambda m: f2r.FEFunction(m, "x"), "use interpolate"),
        (lambda m: f2r.FEFunction(m, np.ones(9), names=["a", "b"]), "2 names for 1"),
        (lambda m: f2r.interpolate(m, "1/x"), r"inf at \(0, 0\)"),
        (lambda m: f2r.interpolate(m, lambda x, y: x), r"one array of points"),
        (lambda m: f2r.interpolate(m, lambda x: x[0] + x[1]), r"x\[:, 0\]"),
        (lambda m: f2r.interpolate(m, np.ones(9)), "FEFunction"),
        (lambda m: f2r.interpolate(m, 1, 0), "whole number from 1"),
        (lambda m: f2r.interpolate(m, 1, 2.5), "whole number from 1"),
        (lambda m: f2r.interpolate(m.points, 1), "Expected a Mesh"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make(f2r.Mesh(*grid(2)))


def test_the_degree_has_a_limit():
    with pytest.raises(LimitError, match="limit of 24"):
        f2r.interpolate(f2r.Mesh(*grid(2)), 1, 10**6)


def test_by_cells_is_refused_beyond_3d():
    with pytest.raises(InputError, match="this mesh is 4D"):
        f2r.interpolate(f2r.Mesh(*grid(1, 4)), "x").by_cells()
