"""Approximation above three dimensions, against the functions at random points."""

import numpy as np
import pytest
from scipy.interpolate import NdBSpline

import fem2relu as f2r
from fem2relu import approximate
from fem2relu.approximate.splines import Spline
from fem2relu.geometry.boxes import Box


def cube(dim):
    return [(0, 1)] * dim


def wave(x):
    return np.exp(x[:, 0]) * np.sin(2 * x.sum(1) / np.sqrt(x.shape[1]) + 1)


@pytest.mark.parametrize(
    ("dim", "order", "tol", "activation"),
    [(4, 4, 1e-2, "relu"), (5, 3, 0.1, "relu"), (8, 2, 1.0, "relu"), (4, 5, 1e-5, "sigmoidal2"), (7, 3, 0.1, "relu2")],
)
def test_smooth(dim, order, tol, activation):
    net = approximate.smooth(wave, cube(dim), order, tol, activation=activation)
    x = np.random.default_rng(1).uniform(-0.3, 1.3, (500, dim)).clip(0, 1)
    assert abs(net(x) - wave(x)).max() <= net.error_bound <= tol * np.e


@pytest.mark.parametrize(("dim", "formula"), [(4, "x * w - y"), (9, "x0 * x8 - x1")])
def test_formulas_take_the_names_of_the_inputs(dim, formula, tmp_path):
    f2r.save(approximate.smooth(formula, cube(dim), 2, 1e-5), tmp_path / "net.safetensors")
    net = f2r.load(tmp_path / "net.safetensors")
    x = np.random.default_rng(1).random((200, dim))
    assert abs(net(x) - (x[:, 0] * x[:, -1] - x[:, 1])).max() <= net.error_bound <= 1e-5
    assert np.allclose(net(3 * x - 1), net.forward(3 * x - 1), rtol=0, atol=1e-12)


def test_the_error_of_many_axes_is_found():
    """On one cell of order 2, the fit of t² is t − 1/12, so each axis adds up to 1/6 in its middle."""
    net = approximate.smooth(lambda x: (x**2).sum(1), cube(9), 2, cells=1)
    (fit,) = (term for term in net.error_budget.terms if term.name == "spline fit")
    assert 9 / 6 <= fit.sizes[0] <= 1.11 * 9 / 6


@pytest.mark.parametrize(("dim", "steepness"), [(4, 300), (5, 300), (7, 1e8)])
def test_a_narrow_peak_of_a_formula_is_found(dim, steepness):
    names = "xyzw" if dim == 4 else [f"x{axis}" for axis in range(dim)]
    formula = f"5 * {names[1]} + exp(-{steepness} * ({' + '.join(f'({name} - 0.37)^2' for name in names)}))"
    net = approximate.smooth(formula, cube(dim), 2, cells=1)
    assert 0.9 < abs(net(np.full((1, dim), 0.37))[0] - 5 * 0.37 - 1) <= net.error_bound < 1.2


@pytest.mark.parametrize(("dim", "shallow"), [(4, False), (5, True)])
def test_horizon(dim, shallow):
    names = ["y", "z", "w"] if dim == 4 else ["x1", "x2", "x3", "x4"]
    net = approximate.horizon(f"0.5 + 0.3 * sin(3 * ({' + '.join(names)}))", cube(dim), 3, 0.15, shallow=shallow)
    x = np.random.default_rng(1).random((10_000, dim))
    error = np.sqrt(np.mean((net(x) - (x[:, 0] <= 0.5 + 0.3 * np.sin(3 * x[:, 1:].sum(1)))) ** 2))
    # The term of the ramp counts all of it as wrong, so only that of the fit is near the error.
    fit, _ = net.error_budget.terms
    assert fit.sizes[0] / 2 <= error <= net.error_bound <= 0.15


@pytest.mark.parametrize(("dim", "cells"), [(4, 6), (7, 1)])
def test_piecewise(dim, cells):
    def level_set(x):
        return ((x - 0.5) ** 2).sum(1) - dim / 14

    net = approximate.piecewise(lambda x: x[:, -1], 2, level_set, cube(dim), 2, cells=cells)
    x = np.random.default_rng(1).random((10_000, dim))
    error = np.sqrt(np.mean((net(x) - x[:, -1] - 2 * (level_set(x) < 0)) ** 2))
    assert net.error_bound / 2 <= error <= net.error_bound


def test_only_splines_near_the_surface_cost_weights():
    coarse, fine = (approximate.piecewise(0, 1, "x + y + z + w - 0.5", cube(4), 2, cells=n) for n in (12, 24))
    assert fine.num_weights < 2**3 * coarse.num_weights


@pytest.mark.parametrize(
    ("dim", "options", "message", "most_points"),
    [
        (8, {}, "65,536 products.*lower order", 0),
        (12, {"order": 4, "activation": "relu3"}, "samples.*lower order", 0),
        (5, {"cells": 20}, "samples.*less accuracy", 0),
        (4, {"order": 7}, "limit of 6", 0),
        (4, {"order": 2, "tol": 1e-8}, "samples.*less accuracy", 10**6),
    ],
)
def test_jobs_past_the_limits_are_refused_early(dim, options, message, most_points):
    sampled = []

    def counted(x):
        sampled.append(len(x))
        return wave(x)

    with pytest.raises(f2r.Fem2ReluError, match=message):
        approximate.smooth(counted, cube(dim), **options)
    assert sum(sampled) <= most_points


@pytest.mark.parametrize(("order", "cells"), [(2, [3]), (5, [4, 1]), (3, [2, 1, 3, 1, 2, 4])])
def test_a_spline_has_the_values_of_scipys(order, cells):
    rng = np.random.default_rng(0)
    cells = np.array(cells)
    spline = Spline(Box.of(cube(len(cells)), len(cells)), order, cells, rng.random(cells + order - 1))
    x = rng.uniform(-0.2, 1.2, (50, len(cells))).clip(0, 1)
    knots = tuple(np.arange(1 - order, n + order) / n for n in cells)
    assert np.allclose(spline.at(x), NdBSpline(knots, spline.coefficients, order - 1)(x), rtol=0, atol=1e-14)
