"""The evaluation plan in numpy, against the plain pass."""

from math import comb

import numpy as np
import pytest
import shapes
from array_operations import CheckedOperations, OnAllRows
from cell_shapes import cell_arrays, cell_mesh, random_field
from hypothesis import given
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu import approximate, calculus
from fem2relu.fem.space import Space
from fem2relu.network.domain import domain, sample_points
from fem2relu.network.plan.derivation import plan_of
from fem2relu.network.plan.program import evaluate
from fem2relu.network.plan.tables import CELLS, SHARED, with_arrays


def assert_equals_plain_pass(net, x, ops=None, rounding=1e-11, **options):
    expected = net.forward(x).reshape(len(x), -1)
    relabelled = plan_of(net, relabel=True)
    for plan in [plan_of(net)] + [relabelled] * (relabelled.in_cells is not None):
        found = evaluate(ops or CheckedOperations(), plan, x, **options)
        np.testing.assert_allclose(found, expected, rtol=0, atol=rounding * max(1, abs(expected).max()))


def in_and_around(net, count=400):
    low, high = domain(net)
    around = np.random.default_rng(0).uniform(low - 0.4 * (high - low), high + 0.4 * (high - low), (count, len(low)))
    return np.vstack([sample_points(net, count), around])


def random_function(arrays, degree, seed=0, components=()):
    space = Space(f2r.Mesh(*arrays), degree)
    return f2r.FEFunction.from_coefficients(
        space, np.random.default_rng(seed).uniform(-1, 1, (space.size, *components))
    )


@pytest.mark.parametrize("ops", [CheckedOperations(), OnAllRows()], ids=["chosen rows", "all rows"])
@pytest.mark.parametrize("differentiable", [False, True])
def test_it_equals_the_plain_pass(case, ops, differentiable):
    assert_equals_plain_pass(*case, ops, differentiable=differentiable)


@given(
    dim=st.integers(1, 3),
    nodes=st.integers(4, 30),
    degree=st.integers(1, 4),
    components=st.sampled_from([(), (3,)]),
    options=st.sampled_from([{}, {"margin": 0}, {"tol": 1e-2}, {"activation": "relu2"}]),
    seed=st.integers(0, 1000),
)
def test_random_meshes_and_degrees(dim, nodes, degree, components, options, seed):
    arrays = shapes.grid(nodes, 1) if dim == 1 else shapes.delaunay(nodes + dim, dim, seed=seed)
    net = f2r.compile(random_function(arrays, min(degree, 6 - dim), seed, components), **options)
    assert_equals_plain_pass(net, in_and_around(net, 100), rounding=1e-9)


@pytest.mark.parametrize("degree", [2, 3])
def test_a_single_cell_whose_colour_sums_are_not_shared(degree):
    net = f2r.compile(random_function(([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]]), degree), margin=0)
    assert_equals_plain_pass(net, in_and_around(net))


def _plane(formula):
    return f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.lshape(3)), formula))


OTHERS = {
    "hp": lambda: f2r.compile(f2r.solve_hp(f2r.Mesh(*shapes.lshape(1)), 3, source=1, dirichlet=0), tol=1e-4, norm="h1"),
    "hp in 1D": lambda: f2r.compile(f2r.interpolate_hp((0, 1), "x^0.7 - x", 12), tol=1e-6, norm="h1"),
    "a square of a field": lambda: calculus.concatenate(calculus.square(9, bound=4), _plane("x - y")),
    "a sum with itself": lambda: calculus.add(*[f2r.compile(random_function(shapes.lshape(2), 2))] * 2),
    "a product": lambda: calculus.product(3, bound=2, tol=1e-6),
    "splines in 1D": lambda: approximate.smooth("sin(9*x)", [(0, 1)], tol=1e-7),
    "splines in 2D": lambda: approximate.smooth("sin(3*x*y)", [(0, 1), (0, 1)], tol=1e-3),
    "an MLP": lambda: f2r.compile(random_function(shapes.lshape(2), 1), construction="mlp"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_networks_of_other_kinds(name):
    net = OTHERS[name]()
    assert_equals_plain_pass(net, in_and_around(net), rounding=1e-10)


def _on_quads(boxes):
    return random_field(cell_mesh("quad", *cell_arrays("quad", 4, boxes, notch=False)), jumps=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda boxes: random_function(shapes.grid(boxes), 1),
        lambda boxes: random_function(shapes.grid(boxes), 3),
        _on_quads,
    ],
    ids=["degree 1", "degree 3", "tents"],
)
def test_a_point_costs_the_same_on_a_larger_mesh(function):
    small, large = (plan_of(f2r.compile(function(boxes))) for boxes in (12, 48))
    assert large.cost <= 1.5 * small.cost and large.overlap_cost <= 1.5 * small.overlap_cost


@pytest.mark.parametrize(("dim", "nodes"), [(2, 300), (3, 150)])
def test_a_point_in_a_cell_pays_only_for_its_own_colours(dim, nodes):
    net = f2r.compile(random_function(shapes.delaunay(nodes, dim), 3))
    plan = plan_of(net, relabel=True)
    narrow, wide = (sum(g.width for g in groups if g.owner == SHARED) for groups in (plan.in_cells.groups, plan.groups))
    assert narrow < wide / 3 and plan.cost < plan_of(net).cost
    # The hats, and a neuron for each edge and triangle, even if some cells have rare colours.
    assert sum(g.width for g in plan.in_cells.groups if g.owner == CELLS) == sum(comb(dim + 1, k) for k in (1, 2, 3))
    assert len(set(plan.in_cells.palettes)) <= 1 + comb(12, dim + 1)
    assert_equals_plain_pass(net, in_and_around(net, 100), rounding=1e-9)


@pytest.mark.parametrize("jumps", [False, True])
def test_a_point_in_a_tent_pays_only_for_its_own_colour(jumps):
    u = random_field(cell_mesh("hexahedron", *cell_arrays("hexahedron", 8, 4, jitter=0.03)), jumps=jumps)
    net = f2r.compile(u, tol=1e-2)
    assert plan_of(net, relabel=True).cost < plan_of(net).cost / 2
    assert_equals_plain_pass(net, np.vstack([in_and_around(net, 100), u.mesh.points]), rounding=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_palettes_that_lack_some_products(seed):
    """Most coefficients are zero, so each set of colours has other neurons."""
    u = random_function(shapes.delaunay(60, seed=seed), 4, seed, (2,))
    is_kept = np.random.default_rng(seed).random(u.coefficients.shape) < 0.15
    net = f2r.compile(f2r.FEFunction.from_coefficients(u.space, u.coefficients * is_kept))
    assert plan_of(net, relabel=True).in_cells is not None
    assert_equals_plain_pass(net, in_and_around(net), rounding=1e-9)


def test_missing_modes_widen_nothing():
    """On this grid, a field that is linear along z has no bubbles on some edges."""
    sparse = f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(5, 3)), "sin(5*x)*y + cos(7*y)", 3))
    full = f2r.compile(random_function(shapes.delaunay(150, 3), 3))
    assert plan_of(sparse, relabel=True).cost <= 1.5 * plan_of(full, relabel=True).cost
    assert_equals_plain_pass(sparse, in_and_around(sparse, 100), rounding=1e-9)


def test_a_product_costs_the_same_at_any_tolerance():
    u = random_function(shapes.grid(6), 2)
    loose, tight = (plan_of(f2r.compile(u, tol=tol)) for tol in (1e-3, 1e-11))
    assert [group.width for group in loose.groups] == [group.width for group in tight.groups]
    assert [group.width for group in tight.groups if group.owner == CELLS] == [3, 3]


def test_it_follows_the_weights_and_not_the_field():
    net = f2r.compile(random_function(shapes.grid(4), 2))
    layers = [(weight.copy(), bias, activation) for weight, bias, activation in net.layers]
    layers[-1] = 3 * layers[-1][0], layers[-1][1] + 1, "identity"
    changed = f2r.Network(layers, index=net.index, info=net.info)
    x = in_and_around(net)
    for plan in plan_of(changed), plan_of(changed, relabel=True):
        np.testing.assert_allclose(evaluate(CheckedOperations(), plan, x)[:, 0], 3 * net(x) + 1, atol=1e-11)


def test_with_arrays_visits_every_array_and_keeps_the_rest():
    plan = plan_of(f2r.compile(random_function(shapes.grid(3), 2)))
    seen = []
    emptied = with_arrays(plan, seen.append)
    assert emptied.groups[-1].bias is None and emptied.groups[-1].owner == SHARED and emptied.cost == plan.cost
    assert any(array is plan.groups[-1].bias for array in seen)
