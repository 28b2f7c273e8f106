import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu import approximate, calculus
from fem2relu.network.evaluation import live

SQUARE = [(0, 1), (0, 1)]


def wave(x):
    return np.exp(x[:, 0]) * np.sin(3 * x.sum(1))


def points_in(box, count=4000):
    """Random points, some of them on faces, edges and corners."""
    rng, (low, high) = np.random.default_rng(1), np.array(box, float).T
    return np.clip(low + (high - low) * rng.uniform(-0.05, 1.05, (count, len(low))), low, high)


def assert_within(net, f, box, tol, x=None):
    x = points_in(box) if x is None else x
    assert abs(net(x) - f(x)).max() <= net.error_bound <= 1.02 * tol * abs(f(x)).max()


@pytest.mark.parametrize("activation", ["relu", "sigmoidal2", "relu3"])
@pytest.mark.parametrize(
    ("dim", "order", "tol"), [(1, 2, 1e-6), (1, 5, 1e-10), (2, 3, 1e-6), (2, 6, 1e-7), (3, 2, 1e-2), (3, 4, 1e-4)]
)
def test_the_tolerance_is_met(dim, order, tol, activation):
    box = [(0, 1), (-1, 0.5), (2, 2.5)][:dim]
    net = approximate.smooth(wave, box, order, tol, activation=activation)
    assert_within(net, wave, box, tol)
    assert {layer.activation for layer in net.layers[:-1]} == {activation}
    assert (net.info.guaranteed, net.info.tol, net.info.box) == (False, tol, tuple(box))
    assert "estimated from samples" in net.info.notes[0]


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(2, 5), st.integers(1, 12), st.integers(0, 99))
def test_polynomials_are_reproduced_on_any_grid(dim, order, cells, seed):
    rng = np.random.default_rng(seed)
    coefficients, counts = rng.normal(size=(dim, order)), rng.integers(1, cells + 1, dim)

    def polynomial(x):
        return np.prod([np.polyval(c, t) for c, t in zip(coefficients, x.T, strict=True)], axis=0)

    box = [(-1, 1)] * dim
    net = approximate.smooth(polynomial, box, order, cells=counts)
    assert_within(net, polynomial, box, 1e-9, points_in(box, 300))


@pytest.mark.parametrize(
    ("f", "box", "cells"),
    [
        (wave, [(0, 1)], 3000),
        (wave, SQUARE, (100, 300)),
        (wave, [(0, 1)] * 3, (40, 30, 50)),
        (lambda x: np.maximum(x[:, 0] - 0.9, 0) ** 3 + x[:, -1] ** 2, SQUARE, (300, 90)),
        (lambda x: np.maximum(0.1 - x[:, 0], 0) ** 3, [(0, 1)], 3000),
    ],
)
def test_the_index_agrees_with_the_plain_pass(f, box, cells, monkeypatch):
    net, rng = approximate.smooth(f, box, 3, cells=cells), np.random.default_rng(0)
    x = np.vstack([points_in(box, 600), rng.uniform(-0.3, 1.3, (600, len(box))), 100 * rng.normal(size=(99, len(box)))])
    assert len(net.index.charts[0].mesh.cells) > 6
    plain = net.forward(x)
    # Squares in closed form round otherwise than their folds. Without them, the bits are the same.
    assert np.allclose(net(x), plain, rtol=0, atol=1e-13)
    monkeypatch.setattr(live, "_SHORTEN_FROM", np.inf)
    assert (net.with_info()(x) == plain).all()
    assert (net.contains(x) == ((x >= 0) & (x <= 1)).all(1)).all()


def test_a_coefficient_costs_one_weight():
    small, large = (approximate.smooth(wave, SQUARE, 2, cells=n).num_weights for n in (200, 400))
    assert (large - small) / (400**2 - 200**2) < 1.1


def test_mhaskar_depth_does_not_grow():
    nets = [approximate.smooth(wave, SQUARE, 3, tol, activation="sigmoidal2") for tol in (1e-2, 1e-6)]
    assert nets[0].num_layers == nets[1].num_layers == 6


def test_only_the_axes_that_need_it_are_refined():
    net = approximate.smooth("sin(20*x) + y", SQUARE, tol=1e-6)
    assert net.info.reason.endswith("× 1 cells")


@pytest.mark.parametrize(
    ("f", "box", "tol"),
    [
        (lambda x: np.sqrt(x[:, 0]), [(0, 1)], 1e-3),
        (lambda x: abs(x[:, 0] - 0.3) ** 0.5, [(0, 1)], 1e-2),
        (lambda x: np.hypot(x[:, 0] - 0.3, x[:, 1] - 0.3), SQUARE, 3e-3),
        (lambda x: np.exp(-1e4 * ((x - 0.3) ** 2).sum(1)), SQUARE, 1e-3),
        (lambda x: np.sin(256 * np.pi * x[:, 0]), [(0, 1)], 1e-5),
        (lambda x: 1e9 * np.cos((x[:, 0] - 5e6) / 300 + x[:, 1] * 1e3), [(5e6, 5e6 + 1e3), (0, 1e-3)], 1e-8),
        (lambda x: 300 + 1e-3 * wave(x), SQUARE, 1e-10),
    ],
)
def test_awkward_functions(f, box, tol):
    def inside_only(x):
        assert ((x >= np.array(box).T[0]) & (x <= np.array(box).T[1])).all()
        return f(x)

    x = np.vstack([points_in(box), np.clip(np.full(len(box), 0.3), *np.array(box).T)])
    assert_within(approximate.smooth(inside_only, box, tol=tol), f, box, tol, x)


def test_rounding_is_within_the_bound_at_the_knots():
    net, x = approximate.smooth(wave, (0, 1), cells=20_000), np.linspace(0, 1, 40_001)[:, None]
    assert_within(net, wave, [(0, 1)], 1e-13, x)


@pytest.mark.parametrize("value", [0, -2.5])
def test_a_constant_takes_one_layer(value):
    net = approximate.smooth(value, SQUARE)
    assert net.num_layers == 1
    np.testing.assert_allclose(net(points_in(SQUARE)), value, atol=1e-14)


def test_results_combine_and_keep_their_info(tmp_path):
    a, b = approximate.smooth(wave, SQUARE), approximate.smooth("x*y", SQUARE, activation="sigmoidal2")
    net, x = calculus.maximum(a, b), points_in(SQUARE)
    np.testing.assert_allclose(net(x), np.maximum(wave(x), x.prod(1)), atol=1e-5)
    for saved in a, b, net:
        f2r.save(saved, tmp_path / "net.safetensors")
        loaded = f2r.load(tmp_path / "net.safetensors")
        assert loaded.info == saved.info
        assert loaded.info.box == ((0, 1), (0, 1))
        assert (loaded(x) == saved(x)).all()


@pytest.mark.parametrize(
    ("f", "box", "options", "message"),
    [
        (wave, [(0, 1)] * 13, {}, "1 to 12 axes"),
        (wave, [(1, 0)], {}, "below its high"),
        (wave, [(0, np.inf)], {}, "finite"),
        (wave, SQUARE, {"tol": 1e-3, "cells": 4}, "not both"),
        (wave, SQUARE, {"cells": (4, 4, 4)}, "each of the 2 axes"),
        (wave, SQUARE, {"cells": 10_000}, "limit"),
        (wave, SQUARE, {"order": 1}, "from 2"),
        (wave, [(0, 1)] * 3, {"order": 2, "tol": 1e-9}, "higher order"),
        (wave, [(0, 1)], {"tol": 1e-17}, "Rounding"),
        (lambda x: x[:, 0] > 0.3, SQUARE, {}, "piecewise"),
        (lambda x: np.log(x[:, 0]), SQUARE, {}, r"-inf at \(0, 0\)"),
        (lambda x: x, SQUARE, {}, "must be a number"),
        (lambda x, y: x, SQUARE, {}, "one array of points"),
    ],
)
def test_refusals(f, box, options, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        approximate.smooth(f, box, **options)
