"""On random expressions over random fields, no sampled error passes the bound, and no value leaves the ranges."""

import operator
from functools import cache

import numpy as np
import pytest
from cell_shapes import cell_arrays, cell_mesh, random_field
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import grid, lshape

import fem2relu as f2r
from fem2relu import calculus


def rough(arrays, seed, degree=1, size=1.0, offset=0.0):
    rng = np.random.default_rng(seed)
    return f2r.interpolate(f2r.Mesh(*arrays), lambda x: offset + size * rng.uniform(-1, 1, len(x)), degree)


def square_mesh(n):
    points, cells = grid(n)
    return 2 * points - 1, cells


def notched(n):
    """An L-shape that holds the unit square."""
    points, cells = lshape(n)
    return -points, cells


def few_jumps():
    mesh = f2r.Mesh(*square_mesh(8))
    return f2r.FEFunction.from_cells(mesh, np.where(mesh.points[mesh.cells].mean(axis=1).min(axis=1) > 0.75, -7.0, 2.0))


def on_cells(shape, size, **options):
    return random_field(cell_mesh(shape, *cell_arrays(shape, size, 2, jitter=0.05, notch=False)), **options)


#: For each dimension, the fields and their options for `compile`. Those of one dimension overlap.
FIELDS = {
    1: {
        "linear": (lambda: rough(grid(40, 1), 0), {}),
        "large offset": (lambda: rough(grid(40, 1), 1, offset=1e6), {}),
        "other mesh": (lambda: rough(grid(7, 1), 2, size=1e3), {}),
        "degree 6": (lambda: rough(grid(3, 1), 3, 6), {"tol": 1e-4}),
    },
    2: {
        "linear": (lambda: rough(notched(4), 0), {}),
        "same mesh": (lambda: rough(notched(4), 1, size=1e-5), {}),
        "offset": (lambda: rough(notched(4), 2, offset=300), {}),
        "other mesh": (lambda: rough(square_mesh(3), 3, size=40), {"margin": 0.5}),
        "degree 2": (lambda: rough(notched(2), 4, 2), {"tol": 1e-2}),
        "exact degree 3": (lambda: rough(square_mesh(2), 5, 3), {"activation": "relu2"}),
        "mlp": (lambda: rough(notched(3), 6), {"construction": "mlp"}),
        "float32": (lambda: rough(square_mesh(3), 7, offset=5), {"construction": "mlp", "dtype": "float32"}),
        "quads": (lambda: on_cells("quad", 4), {"tol": 1e-3}),
        "jumps": (lambda: on_cells("triangle", 3, jumps=True), {}),
        "mlp with jumps": (lambda: on_cells("triangle", 3, jumps=True, seed=1), {"construction": "mlp"}),
        "few jumps": (few_jumps, {}),
    },
    3: {
        "linear": (lambda: rough(grid(2, 3), 0), {}),
        "degree 2": (lambda: rough(grid(1, 3), 1, 2), {"tol": 1e-5}),
    },
}


@cache
def field(dim, name):
    make, options = FIELDS[dim][name]
    u = make()
    return u, f2r.compile(u, **options)


@cache
def points(dim):
    """Points in and around the meshes."""
    return np.random.default_rng(0).uniform(-1.3 if dim == 2 else -0.2, 1.3, (1500, dim))


#: Each operation on networks, and the same on arrays. The second operand may be a number.
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "from": (lambda a, b: b - a, lambda a, b: b - a),
    "*": (operator.mul, operator.mul),
    "coarse *": (lambda a, b: calculus.multiply(a, b, tol=1e-3 * size(a) * size(b)), operator.mul),
    "exact *": (lambda a, b: calculus.multiply(a, b, activation="relu2"), operator.mul),
    "max": (calculus.maximum, np.maximum),
    "min": (calculus.minimum, np.minimum),
    "square": (lambda a, b: a**2 - b, lambda a, b: a**2 - b),
    "abs": (lambda a, b: abs(a - b), lambda a, b: abs(a - b)),
    "hat": (lambda a, b: calculus.concatenate(calculus.hat(), a + b), lambda a, b: (1 - abs(2 * (a + b) - 1)).clip(0)),
}


def size(operand):
    return 1.0 if isinstance(operand, float) else calculus.ranges(operand).size[0] or 1.0


def expressions(dim):
    numbers = st.sampled_from([0.0, 0.1, -1.0, 2.0, -273.15, 1e-7, 1e7])
    return st.recursive(
        st.sampled_from(list(FIELDS[dim])),
        lambda inner: st.tuples(st.sampled_from(list(OPERATIONS)), inner, inner | numbers),
        max_leaves=4,
    )


def evaluated(expression, dim):
    """The network of an expression, and its values from the fields themselves. Those are NaN outside a mesh."""
    if isinstance(expression, float):
        return expression, expression
    if isinstance(expression, str):
        u, net = field(dim, expression)
        return net, u(points(dim))
    name, *operands = expression
    nets, values = zip(*(evaluated(each, dim) for each in operands), strict=True)
    return OPERATIONS[name][0](*nets), OPERATIONS[name][1](*values)


def assert_claims_hold(net, x, expected):
    inside = np.isfinite(expected)
    assert inside.sum() > 50
    low, high, largest = calculus.ranges(net)
    for values in net(x), net.forward(x):
        assert abs(values - expected)[inside].max() <= net.error_bound
        assert low[0] <= values[inside].min() and values[inside].max() <= high[0]
        assert abs(values[net.covers(x)]).max() <= largest[0] < np.inf


@pytest.mark.parametrize(("dim", "name"), [(dim, name) for dim in FIELDS for name in FIELDS[dim]])
def test_the_ranges_of_a_compiled_field_hold_and_are_near_its_values(dim, name):
    u, net = field(dim, name)
    x = points(dim)
    assert_claims_hold(net, x, u(x))
    low, high, _ = calculus.ranges(net)
    # Bernstein coefficients overshoot rough values by a factor that grows with the degree.
    assert high[0] - low[0] <= 2**u.degree * 1.5 * (np.nanmax(u(x)) - np.nanmin(u(x)))


@pytest.mark.parametrize("dim", FIELDS)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(data=st.data())
def test_no_error_passes_the_bound(dim, data):
    net, expected = evaluated(data.draw(expressions(dim)), dim)
    assert_claims_hold(net, points(dim), expected)


@pytest.mark.parametrize("name", FIELDS[2])
def test_a_product_goes_on_through_the_margin(name):
    _, a = field(2, name)
    x = points(2)[a.covers(points(2))]
    assert not a.contains(x).all()
    square = a * a
    assert abs(square(x) - a(x) ** 2).max() <= square.error_bound


@pytest.mark.parametrize("offset", [0.0, 300.0, -0.5])
def test_the_ranges_of_a_large_mlp_come_from_its_last_layer(offset):
    u = f2r.interpolate(f2r.Mesh(*square_mesh(90)), f"{offset} + sin(3*x) * y")
    net = f2r.compile(u, construction="mlp")
    low, high, largest = calculus.ranges(net)
    assert offset - 1.5 < low[0] <= u.values.min() and u.values.max() <= high[0] < offset + 1.5
    assert abs(net(1.002 * u.mesh.points[::31])).max() <= largest[0]
