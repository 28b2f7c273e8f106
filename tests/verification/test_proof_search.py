"""The bounds of the search hold in each simplex and on each side, where no larger error elsewhere can hide a fault."""

import numpy as np
import pytest
import shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from spikes import with_changed_weight

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.verification.proof.cells import Aim
from fem2relu.verification.proof.search import search
from fem2relu.verification.proof.target import CoveredField


def random_network(dim, rng):
    """Sums, maxima and minima of small networks, whose whole weights make kinks coincide."""

    def part(depth):
        if depth:
            return rng.choice([calculus.add, calculus.maximum, calculus.minimum])(part(depth - 1), part(depth - 1))
        sizes = [(3, dim), (3, 3), (1, 3)]
        digits = rng.choice([0, 16])
        return f2r.Network(
            [(rng.normal(size=size).round(digits), rng.normal(size=size[0]).round(digits)) for size in sizes]
        )

    return part(rng.integers(4))


def check_each_simplex(net, u, rng, work):
    field = CoveredField.of(u, 0.0)
    target = field.component(0)
    for number, corners in enumerate(target.corners):
        one = target._replace(corners=corners[None].copy(), coefficients=target.coefficients[[number]])
        progress = search(net, one, Aim(1e-9, 1e-4, is_joint=False), time_limit=None, work=work)
        barycentric = rng.random((2000, len(corners))) ** rng.choice([1, 4, 30], (2000, 1))
        x = barycentric / barycentric.sum(axis=1, keepdims=True) @ corners
        differences = net.forward(x) - u(x)
        assert (np.array([differences.max(), -differences.min()]) <= progress.bounds[0] + 1e-9).all()


@settings(max_examples=25)
@given(st.integers(1, 3), st.integers(1, 3), st.sampled_from([100, 10**4, 10**5]), st.integers(0, 10**6))
def test_any_network_against_any_degree(dim, degree, work, seed):
    rng = np.random.default_rng(seed)
    mesh = f2r.Mesh(rng.normal(size=(dim + 1, dim)), [range(dim + 1)])
    u = f2r.interpolate(mesh, lambda x: rng.uniform(-1, 1, len(x)), degree)
    check_each_simplex(random_network(dim, rng), u, rng, work)


@pytest.mark.parametrize(("dim", "construction"), [(2, "mlp"), (2, "tent"), (3, "mlp")])
def test_a_changed_network_of_tents(dim, construction):
    rng = np.random.default_rng(0)
    u = f2r.FEFunction(f2r.Mesh(*shapes.grid(1, dim)), rng.uniform(-1, 1, 2**dim))
    net = f2r.compile(u, construction=construction)
    for _ in range(3):
        check_each_simplex(with_changed_weight(net, rng), u, rng, 10**4)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_table_behind_gates_of_which_few_open(dim):
    """The gates are small pyramids or nothing, and two equal neurons that cancel hide that from their bounds."""
    rng = np.random.default_rng(dim)
    u = f2r.interpolate(f2r.Mesh(np.vstack([np.eye(dim), -np.ones(dim)]), [range(dim + 1)]), 0)
    axes = np.vstack([np.eye(dim), -np.eye(dim), np.ones((2, dim))])
    gates = np.hstack([-rng.uniform(1, 2, (200, 2 * dim)), np.tile([9, -9], (200, 1))])
    heights = np.append(rng.uniform(-0.3, -0.1, 198), [0.2, 0.3])
    table = rng.uniform(0, 1, (300, 200))
    net = f2r.Network([(axes, 0), (gates, heights), (table, 0), (np.ones((1, 300)), 0)])
    check_each_simplex(net, u, rng, 10**7)
    assert f2r.prove(net, u).error == pytest.approx(net(np.zeros(dim)))
