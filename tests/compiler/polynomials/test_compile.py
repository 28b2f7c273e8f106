"""Degree p against polynomials written out cell by cell, through the plain pass."""

import re
from itertools import product

import numpy as np
import pytest
import shapes
import skfem
from cell_polynomials import CellPolynomials
from hypothesis import given, settings
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu.errors import ToleranceError
from fem2relu.fem.space import Space


def random_function(arrays, degree, components=(), seed=0):
    space = Space(f2r.Mesh(*arrays), degree)
    values = np.random.default_rng(seed).uniform(-1, 1, (space.size, *components))
    return f2r.FEFunction.from_coefficients(space, values)


def holed(n, d, seed=0):
    points, cells = shapes.delaunay(n, d, seed)
    return shapes.without(points, cells, np.linalg.norm(points[cells].mean(1) - 0.5, axis=1) < 0.2)


def samples(u, n=1500):
    """Points in cells, on faces and at nodes, and the values of u there."""
    x, cells, _ = shapes.sample(u.mesh.points, u.mesh.cells, n, np.random.default_rng(1))
    return x, CellPolynomials(u).values(cells, x)


def in_every_cell(mesh, per_cell):
    cells = np.arange(len(mesh.cells)).repeat(per_cell)
    weights = np.random.default_rng(2).dirichlet(np.ones(mesh.dim + 1), len(cells))
    return cells, np.einsum("nk,nkd->nd", weights, mesh.points[mesh.cells[cells]])


def h1_norms(net, u, per_cell=40):
    """Of the error and of u, from random points in each cell."""
    cells, x = in_every_cell(u.mesh, per_cell)
    polynomials = CellPolynomials(u)
    exact = np.column_stack([polynomials.values(cells, x), polynomials.gradients(cells, x).reshape(len(x), -1)])
    found = np.column_stack([net(x), net.gradient(x).reshape(len(x), -1)])
    return [np.sqrt(u.mesh.volumes[cells] @ (f**2).sum(1) / per_cell) for f in (found - exact, exact)]


def near_boundary(mesh, n=1500):
    rng = np.random.default_rng(3)
    x = shapes.sample(mesh.points, mesh.boundary_facets, n, rng)[0]
    return x + rng.normal(size=x.shape) * np.ptp(mesh.points) * 10 ** rng.uniform(-6, -0.5, (n, 1))


def scheme(net):
    return net.info.reason.split()[-1]


@pytest.mark.parametrize(("dim", "degree"), [(1, 2), *((2, p) for p in range(2, 7)), (3, 2), (3, 3), (3, 4)])
def test_the_bound_holds_and_is_sharp(dim, degree):
    u = random_function(shapes.lshape({1: 9, 2: 4, 3: 1}[dim], dim), degree)
    x, exact = samples(u)
    for tol in 1e-3, 1e-6, 1e-10:
        net = f2r.compile(u, tol=tol)
        error = abs(net.forward(x) - exact).max()
        assert net.error_bound / 100 <= error <= net.error_bound <= 1.1 * tol * abs(exact).max()
        assert abs(net.forward(u.mesh.points) - u.values).max() < 1e-12
        assert (net.info.degree, net.info.tol, net.info.norm) == (degree, tol, "max")


@pytest.mark.parametrize(
    ("dim", "nodes", "degree", "way"),
    [(2, 40, 5, "face"), (2, 1500, 4, "mode"), (3, 60, 2, "mode"), (3, 20, 4, "face")],
)
def test_both_schemes_on_unstructured_meshes(dim, nodes, degree, way):
    u = random_function(holed(nodes, dim), degree)
    x, exact = samples(u, 600)
    net = f2r.compile(u, tol=1e-6)
    assert scheme(net) == way
    assert net.error_bound / 100 <= abs(net.forward(x) - exact).max() <= net.error_bound
    x = np.vstack([x, near_boundary(u.mesh, 600)])
    np.testing.assert_allclose(net(x), net.forward(x), rtol=0, atol=1e-9)
    assert not net.forward(np.full((1, dim), 9.0)).any()

    net = f2r.compile(u, tol=1e-4, norm="h1")
    error, size = h1_norms(net, u, 20)
    assert net.error_bound / 100 <= error <= net.error_bound <= 1.2e-4 * size


@pytest.mark.parametrize(("dim", "degree"), [(1, 16), (2, 10)])
@pytest.mark.parametrize("kind", ["random", "Chebyshev"])
def test_high_degrees(dim, degree, kind):
    """Chebyshev's polynomial has the largest Bernstein coefficients for its size."""

    def chebyshev(x):
        return np.cos(degree * np.arccos(np.clip(2 * x[:, 0] - 1, -1, 1)))

    if kind == "random":
        u = random_function(shapes.lshape(2, dim), degree)
        x, exact = samples(u)
    else:
        u = f2r.interpolate(f2r.Mesh(*shapes.grid(1, dim)), chebyshev, degree)
        x = samples(u)[0]
        exact = chebyshev(x)
    net = f2r.compile(u, tol=1e-8)
    assert net.error_bound / 100 <= abs(net.forward(x) - exact).max() <= net.error_bound < 1.5e-8


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_polynomial_in_closed_form(dim):
    powers = np.array([a for a in product(range(5), repeat=dim) if sum(a) <= 4])
    weights = np.random.default_rng(0).normal(size=len(powers))

    def polynomial(x):
        return (x[:, None] ** powers).prod(2) @ weights

    u = f2r.interpolate(f2r.Mesh(*shapes.lshape(1, dim)), polynomial, 4)
    x, _ = samples(u)
    net = f2r.compile(u)
    assert abs(net.forward(x) - polynomial(x)).max() <= net.error_bound < 1e-8 * abs(weights).sum()


@pytest.mark.parametrize("element", [skfem.ElementTriP2, skfem.ElementTriP3, skfem.ElementTriP4, skfem.ElementTetP2])
def test_random_lagrange_values_against_scikit_fem(element):
    dim = element().dim
    points, cells = shapes.lshape(4 - dim, dim)
    mesh = (skfem.MeshTri if dim == 2 else skfem.MeshTet)(points.T.copy(), cells.T.copy())
    basis = skfem.Basis(mesh, element())
    dofs = np.random.default_rng(0).uniform(-1, 1, basis.N)
    net = f2r.compile(f2r.FEFunction.from_skfem(basis, dofs), tol=1e-6)
    x = np.asarray(basis.global_coordinates()).reshape(dim, -1).T
    error = abs(net.forward(x) - np.asarray(basis.interpolate(dofs)).ravel()).max()
    assert net.error_bound / 100 <= error <= net.error_bound < 3e-6


@pytest.mark.parametrize("name", shapes.HARD)
@pytest.mark.parametrize(("degree", "activation"), [(2, "relu"), (4, "relu"), (3, "relu2")])
def test_awkward_meshes_inside_and_outside(name, degree, activation):
    u = random_function(shapes.HARD[name](), degree)
    x, exact = samples(u, 300)
    net = f2r.compile(u, activation=activation)
    assert abs(net.forward(x) - exact).max() <= net.error_bound
    x = np.vstack([x, near_boundary(u.mesh, 500)])
    np.testing.assert_allclose(net(x), net.forward(x), rtol=0, atol=1e-10)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([0.5, 1e-2, 1e-6]), st.sampled_from(["max", "h1"]))
def test_a_degree_for_each_cell(seed, dim, tol, norm):
    arrays = shapes.lshape({1: 8, 2: 3, 3: 1}[dim], dim, seed)
    degrees = np.random.default_rng(seed).integers(1, 9 - dim, len(arrays[1]))
    u = random_function(arrays, degrees, (2,), seed)
    x, exact = samples(u, 400)
    net = f2r.compile(u, tol=tol, norm=norm)
    error = h1_norms(net, u)[0] if norm == "h1" else abs(net.forward(x) - exact).max()
    assert error <= net.error_bound
    np.testing.assert_allclose(net(x), net.forward(x), rtol=0, atol=1e-11)


@pytest.mark.parametrize(("nodes", "degree"), [(30, 6), (900, 3)])
def test_zero_boundary_values_hold_at_a_loose_tolerance(nodes, degree):
    u = random_function(holed(nodes, 2), degree)
    facets = u.mesh.boundary_facets
    coefficients = u.coefficients.copy()
    coefficients[facets] = 0
    edges = next(u.space.modes())
    coefficients[edges.unknowns[u.space.faces.find(facets)]] = 0
    net = f2r.compile(f2r.FEFunction.from_coefficients(u.space, coefficients), tol=0.1)
    x = shapes.sample(u.mesh.points, facets, 500, np.random.default_rng(0))[0]
    assert abs(net.forward(x)).max() < 1e-10
    assert abs(net.forward(u.mesh.points) - coefficients[: len(u.mesh.points)]).max() < 1e-10


@pytest.mark.parametrize("nodes", [20, 1200])
def test_each_component_is_accurate_relative_to_its_own_size(nodes):
    u = random_function(holed(nodes, 2), 3, (4,))
    scales = np.array([1e150, 1e-170, 0, 1])
    u = f2r.FEFunction.from_coefficients(u.space, u.coefficients * scales, names=list("abcd"))
    x, exact = samples(u, 400)
    net = f2r.compile(u, tol=1e-6)
    assert (abs(net.forward(x) - exact).max(0) <= 1e-6 * scales).all()
    assert net.names == tuple("abcd")
    assert 1e142 < f2r.compile(u, tol=1e-6, norm="h1").error_bound < 1e148


@pytest.mark.parametrize("true", [0, 1, 2, 3])
@pytest.mark.parametrize("options", [{}, {"norm": "h1"}, {"activation": "relu2"}])
def test_a_lower_degree_costs_what_that_degree_costs(true, options):
    mesh = f2r.Mesh(*shapes.lshape(3))
    formula = f"(2 + x + 0.3 * y) ** {true} + (x - y + 0.1) ** {true}"
    low, high = (f2r.compile(f2r.interpolate(mesh, formula, p), **options) for p in (max(true, 1), 6))
    assert high.num_weights <= 1.05 * low.num_weights
    x, exact = samples(f2r.interpolate(mesh, formula, 6))
    assert abs(high.forward(x) - exact).max() <= high.error_bound


@pytest.mark.parametrize(("dim", "size", "degree"), [(1, 5, 16), (2, 2, 2), (2, 2, 9), (2, 14, 4), (3, 1, 5)])
@pytest.mark.parametrize(("margin", "most"), [(0, 1e-11), (None, 1e-10)])
def test_squared_neurons_are_exact_at_logarithmic_depth(dim, size, degree, margin, most):
    u = random_function(shapes.lshape(size, dim), degree)
    x, exact = samples(u)
    net = f2r.compile(u, activation="relu2", margin=margin)
    assert abs(net.forward(x) - exact).max() <= net.error_bound < most
    error, size = h1_norms(net, u, 5)
    assert error < 1e-12 * size
    assert {layer.activation for layer in net.layers} == {"relu", "relu2", "identity"}
    assert net.num_layers <= 2 * dim + 9 + 2 * np.ceil(np.log2(degree))


@pytest.mark.parametrize("options", [{}, {"norm": "h1"}, {"activation": "relu2"}])
@pytest.mark.parametrize(("shift", "degree"), [(0, 3), (1e6, 3), (0, 9)])
def test_the_best_reachable_tolerance_is_reachable(shift, degree, options):
    points, cells = shapes.lshape(2)
    u = random_function((points + shift, cells), degree)
    with pytest.raises(ToleranceError, match="best reachable") as caught:
        f2r.compile(u, tol=1e-16, **options)
    best = float(re.search(r"is tol=(\S+)\.", str(caught.value))[1])
    net = f2r.compile(u, tol=best, **options)
    cells, x = in_every_cell(u.mesh, 100)
    exact = CellPolynomials(u).values(cells, x)
    assert (h1_norms(net, u)[0] if net.info.norm == "h1" else abs(net.forward(x) - exact).max()) <= net.error_bound
    with pytest.raises(ToleranceError):
        f2r.compile(u, tol=0.7 * best, **options)


@pytest.mark.parametrize(
    ("dim", "nodes", "degree", "most"),
    [(2, 10_000, 2, 14), (2, 10_000, 3, 9), (2, 10_000, 4, 6), (3, 1000, 2, 45), (3, 1000, 3, 22)],
)
def test_weights_an_unknown(dim, nodes, degree, most):
    u = random_function(shapes.delaunay(nodes, dim), degree)
    x, exact = samples(u)
    net = f2r.compile(u)
    assert net.num_weights <= most * u.space.size
    assert abs(net(x) - exact).max() <= net.error_bound


def test_the_live_neurons_of_a_cell_do_not_grow_with_the_mesh():
    def most_live(n):
        index = f2r.compile(random_function(shapes.lshape(n), 3)).index
        regions = index.charts[0].regions
        return np.bincount(regions.owners, index.blocks.sizes[regions.items]).max()

    assert most_live(60) <= 1.1 * most_live(20)


@pytest.mark.parametrize(("dim", "nodes", "degree"), [(1, 300, 3), (2, 1500, 3), (2, 60, 5), (3, 100, 2)])
def test_a_point_gets_the_same_bits_alone_and_among_others(dim, nodes, degree):
    u = random_function(shapes.delaunay(nodes, dim), degree, (2,))
    net = f2r.compile(u, tol=1e-4)
    x = np.vstack([samples(u, 1200)[0], near_boundary(u.mesh, 50)])
    for function in net, net.gradient:
        alone = np.vstack([function(point[None]) for point in x[::5]])
        np.testing.assert_array_equal(function(x)[::5], alone)
        np.testing.assert_array_equal(function(x[::5]), alone)


@pytest.mark.parametrize(("formula", "degree"), [("x", 1), ("[1e9 + x*y, y*y]", 2), ("x^3 * y^2", 5)])
def test_the_highest_degree_does_not_hide_a_polynomial(formula, degree):
    mesh = f2r.Mesh(*shapes.lshape(1))
    u, lean = (f2r.interpolate(mesh, formula, p) for p in (24, degree))
    x = shapes.sample(mesh.points, mesh.cells, 200, np.random.default_rng(0))[0]
    np.testing.assert_allclose(u(x), lean(x), rtol=1e-14, atol=1e-13)
    assert f2r.compile(u).num_weights <= 1.2 * f2r.compile(lean).num_weights


def test_a_lower_degree_is_taken_only_if_it_fits_everywhere():
    mesh = f2r.Mesh(*shapes.grid(1))
    # Zero on all edges, and tiny beside the linear part.
    u = f2r.interpolate(mesh, "x + 1e-6 * x*y*(1-x)*(1-y)*(x-y) * x^10", 16)
    x, y = 0.8, 0.3
    assert u([x, y])[0] - x == pytest.approx(1e-6 * x * y * (1 - x) * (1 - y) * (x - y) * x**10, rel=1e-4)
