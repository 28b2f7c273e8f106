"""Norms count the features of a formula that no sample of a cell meets. The references are closed forms."""

from math import pi, sqrt

import numpy as np
import pytest

import fem2relu as f2r

SQUARE = [(0, 1), (0, 1)]


@pytest.mark.parametrize("centre", [(0.3123, 0.6171), (0.5, 0.5)])
@pytest.mark.parametrize("width", [1e-4, 1e-7])
@pytest.mark.parametrize("norm", ["max", "l2", "h1-semi"])
def test_a_peak(centre, width, norm):
    peak = f"exp(-((x-{centre[0]})^2 + (y-{centre[1]})^2) / {width}^2)"
    expected = {"max": 1, "l2": width * sqrt(pi / 2), "h1-semi": sqrt(pi)}[norm]
    assert f2r.distance("x", f"x + {peak}", SQUARE, norm) == pytest.approx(expected, rel=1e-3)


def test_the_error_of_an_interpolant_that_misses_a_peak():
    mesh = f2r.Mesh(np.array([[0, 0], [1, 0], [0, 1], [1, 1.0]]), np.array([[0, 1, 2], [1, 3, 2]]))
    formula = "[y, x + (hypot(x-0.3123, y-0.6171) < 1e-5)]"
    u = f2r.interpolate(mesh, formula, degree=2)
    assert u.error(formula, "max") == pytest.approx(1)
    assert u.error(formula, "l2") == pytest.approx(1e-5 * sqrt(pi), rel=1e-2)


def test_a_ridge_that_takes_too_many_pieces_is_estimated_from_some():
    ridge = "exp(-((x - 0.3123 - y/5) / 1e-6)^2)"
    assert f2r.distance(0, ridge, SQUARE) == pytest.approx(sqrt(1e-6 * sqrt(pi / 2)), rel=0.03)


def test_the_slope_of_a_thin_layer():
    assert f2r.distance(0, "tanh((x - 0.3123) / 1e-5)", SQUARE, "h1-semi") == pytest.approx(sqrt(4e5 / 3), rel=0.03)


def test_a_peak_beside_a_higher_jump():
    formula = "where(x < 0.3125, -exp(-((x-0.3123)^2 + (y-0.6171)^2) / 1e-5^2), -1) + (x >= 0.3125)"
    assert f2r.distance(0, formula, SQUARE, "max") == pytest.approx(1, rel=1e-3)


def test_a_peak_in_three_dimensions():
    peak = "exp(-((x-0.3123)^2 + (y-0.6171)^2 + (z-0.2)^2) / 1e-4^2)"
    assert f2r.distance(0, peak, [(0, 1)] * 3) == pytest.approx((1e-8 * pi / 2) ** 0.75, rel=1e-2)
