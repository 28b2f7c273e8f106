"""L² errors are measured along lines across the true surface, with points that crowd toward it."""

import numpy as np
import pytest
from scipy.stats import qmc

import fem2relu as f2r
from fem2relu import approximate

SQUARE, CUBE = [(0, 1)] * 2, [(0, 1)] * 3
STEPS = np.geomspace(1e-15, 1, 150)
ACROSS = np.r_[-STEPS[::-1], STEPS]


def error_along_x(net, f, surface, dim):
    """On the unit cube, for a jump at x_1 = surface(the other coordinates)."""
    rest = qmc.Halton(dim - 1, seed=0).random(64) if dim > 1 else np.empty((1, 0))
    first = np.clip(surface(rest)[:, None] + ACROSS, 0, 1)
    x = np.column_stack([first.ravel(), rest.repeat(len(ACROSS), axis=0)])
    return np.sqrt(np.trapezoid((net(x) - f(x)).reshape(first.shape) ** 2, first).mean())


def gamma(y):
    return 0.5 + 0.2 * np.sin(5 * y.sum(1) + 1)


@pytest.mark.parametrize(("dim", "order", "tol"), [(2, 2, 1e-3), (2, 4, 1e-5), (3, 3, 1e-2)])
def test_horizon(dim, order, tol):
    net = approximate.horizon(gamma, CUBE[:dim], order, tol)
    error = error_along_x(net, lambda x: x[:, 0] <= gamma(x[:, 1:]), gamma, dim)
    assert net.error_bound / 2 < error <= net.error_bound <= tol * np.sqrt(0.54)
    assert (net.info.norm, net.info.guaranteed) == ("l2", False)
    x = np.random.default_rng(0).random((2000, dim))
    clear = abs(x[:, 0] - gamma(x[:, 1:])) > 1e-3
    assert (net.forward(x) == (x[:, 0] <= gamma(x[:, 1:])))[clear].all()


def test_horizon_from_formulas_and_numbers():
    x = np.array([[0.2, 0.5], [0.3, 0.5], [0.3, 0.6]])
    assert approximate.horizon("y^2", SQUARE)(x).tolist() == [1, 0, 1]
    assert approximate.horizon(0.25, SQUARE, cells=1)(x).tolist() == [1, 0, 0]
    assert approximate.horizon(-1, SQUARE)(x).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("dim", "options"),
    [(1, {"tol": 1e-5}), (2, {"order": 2, "tol": 1e-2}), (2, {"tol": 1e-4}), (2, {"cells": 30}), (3, {"tol": 2e-2})],
)
def test_piecewise(dim, options):
    def level_set(x):
        return np.expm1(x[:, 0] - gamma(x[:, 1:]))

    def f(x):
        return np.cos(x.sum(1)) + (level_set(x) < 0) * (3 * np.sin(4 * x[:, -1]) - 1)

    parts = lambda x: np.cos(x.sum(1)), lambda x: 3 * np.sin(4 * x[:, -1]) - 1
    net = approximate.piecewise(*parts, level_set, CUBE[:dim], **options)
    x = np.random.default_rng(0).random((2000, dim))
    assert net.error_bound / 4 < error_along_x(net, f, gamma, dim) <= net.error_bound
    assert net.error_bound <= 1.05 * options.get("tol", 1e-2) * np.sqrt(np.mean(f(x) ** 2))
    x = 1.4 * x[:400] - 0.2
    np.testing.assert_allclose(net(x), net.forward(x), atol=1e-12)


@pytest.mark.parametrize(
    "level_set",
    [
        lambda x: ((x - 0.5) ** 2).sum(1) - 0.09,
        lambda x: np.hypot(*(x - 0.5).T) - 0.3,
        lambda x: 1e-12 * (np.sin(9 * x[:, 0]) * np.sin(7 * x[:, 1]) - 0.3),
        lambda x: (x[:, 0] - 0.5) * (x[:, 1] - 0.4),
        lambda x: x[:, 1] - 0.5,
        lambda x: 1 + x[:, 0],
        lambda x: -1 - x[:, 0],
    ],
)
def test_sets_of_any_shape(level_set):
    net, x = approximate.piecewise(1, -3, level_set, SQUARE, 3), np.random.default_rng(0).random((5000, 2))
    np.testing.assert_allclose(net(x), 1 - 3 * (level_set(x) < 0), atol=1e-12)
    assert net.error_bound <= 2.01e-3


def test_only_splines_near_the_curve_cost_weights():
    small, large = (approximate.piecewise(0, 1, "hypot(x-.5, y-.5) - .3", SQUARE, 2, cells=n) for n in (200, 400))
    assert large.num_weights < 2 * small.num_weights


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: approximate.horizon(0.5, [(0, 1)]), "2 to 13 axes"),
        (lambda: approximate.horizon("sin(x)", SQUARE), "gamma"),
        (lambda: approximate.horizon(gamma, SQUARE, tol=1e-10), "Rounding|limit"),
        (lambda: approximate.piecewise(0, 1, "x - 0.3", SQUARE, tol=1e-10), "Rounding"),
        (lambda: approximate.piecewise(0, 1, "sin(3*x) - y", SQUARE, 2, 1e-6), "The level set .* limit"),
        (lambda: approximate.piecewise(0, "1/x", "x - y", SQUARE), "f2 is inf"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        call()
