"""The depths of the theorems: fixed with ρ, and Mhaskar's at order q."""

import re
from math import ceil, log, log2

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu import approximate
from fem2relu.builders.circuit import Circuit
from fem2relu.builders.shallow_arithmetic import shallow_multiply, shallow_sawtooth, shallow_square

SQUARE = [(0, 1), (0, 1)]


def wave(x):
    return np.exp(x[:, 0]) * np.sin(2 * x.sum(1) + 1)


def curve(y):
    return 0.5 + 0.2 * np.sin(6 * y[:, 0])


def points(dim, count=1500):
    return np.random.default_rng(1).uniform(-0.05, 1.05, (count, dim)).clip(0, 1)


def network(dim, formula):
    circuit = Circuit(dim, nonnegative=True)
    return f2r.Network(circuit.lowered(formula(*(circuit.inputs[n] for n in range(dim)))).layers)


@settings(max_examples=20)
@given(st.integers(1, 12), st.integers(1, 4))
def test_stages_give_the_broken_line_through_the_parabola(levels, stages):
    x, y = points(2, 200).T
    knots = np.linspace(0, 1, 2**levels + 1)
    square = network(1, lambda t: shallow_square(t, levels, stages))
    # A stage sums one term for each ramp.
    rounding = 4e-16 * (4 + 2 ** ceil(levels / stages))
    assert abs(square(x) - np.interp(x, knots, knots**2)).max() < rounding
    product = network(2, lambda a, b: shallow_multiply(a, b, levels, stages))
    assert abs(product(np.c_[x, y]) - x * y).max() <= 0.25 ** (levels + 1) + rounding
    sawtooth = network(1, lambda t: shallow_sawtooth(t, levels, 3.0, stages))
    assert abs(sawtooth(6 * x) - np.interp(6 * x, 3 * knots, np.arange(len(knots)) % 2 * 3)).max() < 1e-10
    assert (square.num_layers, product.num_layers) == (2 * stages + 1, 2 * stages + 4)


@pytest.mark.parametrize(
    ("dim", "order", "tols"), [(1, 4, [1e-2, 1e-6, 1e-12]), (2, 3, [1e-2, 1e-6]), (3, 2, [0.3, 0.01])]
)
def test_smooth_functions_at_a_fixed_depth(dim, order, tols):
    nets = [approximate.smooth(wave, [(0, 1)] * dim, order, tol, shallow=True) for tol in tols]
    assert len({net.num_layers for net in nets}) == 1
    x = points(dim)
    for net, tol in zip(nets, tols, strict=True):
        assert set(net.hidden.activations) == {"relu"}
        assert abs(net(x) - wave(x)).max() <= net.error_bound <= tol * np.e
        around = 3 * x[:100] - 1
        assert np.allclose(net(around), net.forward(around), rtol=0, atol=1e-9)


def sliver_error(net, below, above):
    """The L² distance from a function that jumps at x = curve(y), by lines that are graded toward the jump."""
    y = (np.arange(97) + 0.5) / 97
    distances = np.geomspace(1e-13, 0.3, 80)
    squared = 0.0
    for sign, exact in (-1, below), (1, above):
        x = np.c_[(curve(y[:, None])[:, None] + sign * distances).ravel(), y.repeat(len(distances))]
        squared += np.trapezoid(((net(x) - exact(x)) ** 2).reshape(len(y), -1), distances).mean()
    return np.sqrt(squared)


@pytest.mark.parametrize("kind", ["horizon", "piecewise"])
def test_jumps_keep_their_rate_at_a_fixed_depth(kind):
    tols = [3e-2, 3e-3, 3e-4]
    if kind == "horizon":
        nets = [approximate.horizon(curve, SQUARE, 3, tol, shallow=True) for tol in tols]
        sides = (lambda x: 1), (lambda x: 0)
    else:
        parts = wave, "1 + y", lambda x: x[:, 0] - curve(x[:, 1:])
        nets = [approximate.piecewise(*parts, SQUARE, 3, tol, shallow=True) for tol in tols]
        sides = (lambda x: wave(x) + 1 + x[:, 1]), wave
    assert len({net.num_layers for net in nets}) == 1
    errors = [sliver_error(net, *sides) for net in nets]
    assert all(error <= net.error_bound <= 2 * tol for error, net, tol in zip(errors, nets, tols, strict=True))
    # The theorem's slope is −k / (2 (d − 1)).
    assert log(errors[2] / errors[1]) / log(nets[2].num_weights / nets[1].num_weights) < -1.4


@pytest.mark.parametrize(
    ("activation", "order"), [("sigmoidal2", 3), ("sigmoidal2", 4), ("relu2", 6), ("sigmoidal3", 4), ("relu3", 5)]
)
@pytest.mark.parametrize(("dim", "tol"), [(1, 1e-7), (2, 1e-5), (3, 1e-2), (5, 0.3)])
def test_mhaskar_at_the_depth_of_the_lecture(activation, order, dim, tol):
    net = approximate.smooth(wave, [(0, 1)] * dim, order, tol, activation=activation, shallow=True)
    assert net.num_layers == ceil(log2(dim)) + ceil(log(order - 1, int(activation[-1]))) + 1
    assert set(net.hidden.activations) == {activation}
    x = points(dim, 500)
    assert abs(net(x) - wave(x)).max() <= net.error_bound <= tol * np.e


@pytest.mark.parametrize("order", [3, 5, 7])
def test_the_tolerance_that_is_offered_is_in_reach(order):
    options = {"activation": "sigmoidal2", "shallow": True}
    with pytest.raises(f2r.Fem2ReluError, match="leave out shallow") as refusal:
        approximate.smooth(wave, [(0, 1)], order, 1e-12, **options)
    tol = float(re.search(r"tol=(\S+)", str(refusal.value))[1])
    assert approximate.smooth(wave, [(0, 1)], order, tol, **options).error_bound <= tol * np.e < 1e-6


def test_refusals():
    with pytest.raises(f2r.Fem2ReluError, match="more layers than the theorem"):
        approximate.smooth(wave, [(0, 1)] * 3, 8, activation="relu3", shallow=True)
    with pytest.raises(f2r.Fem2ReluError, match="At a fixed depth"):
        approximate.smooth("x * y * z * w", [(0, 1)] * 4, 6, 1e-11, shallow=True)
    with pytest.raises(f2r.Fem2ReluError, match="shallow"):
        approximate.smooth(wave, SQUARE, shallow="yes")
