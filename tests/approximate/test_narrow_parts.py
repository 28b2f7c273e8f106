"""A feature of a formula is met or refused, however narrow. The references are closed forms."""

import numpy as np
import pytest

import fem2relu as f2r
from fem2relu import approximate
from fem2relu.errors import LimitError

SQUARE = [(0, 1), (0, 1)]
PEAK = "exp(-((x-0.3123)^2+(y-0.6171)^2)/1e-4^2)"


@pytest.mark.parametrize(
    "feature",
    [
        PEAK,
        f"-1e-3*{PEAK}",
        "exp(-((x-0.3123)*(x-0.3123)+(y-0.6171)*(y-0.6171))/1e-5^2)",
        "(hypot(x-0.3123, y-0.6171) < 1e-7)",
        "max(0, 1 - 1e5*hypot(x-0.3123, y-0.6171))",
    ],
)
def test_a_peak_that_takes_too_many_cells_is_refused_with_its_place(feature, monkeypatch):
    monkeypatch.setattr(approximate.accuracy, "MAX_CELLS_PER_AXIS", 256)
    with pytest.raises(LimitError, match=r"hardest to follow at \(0\.312\d*, 0\.617\d*\).*smaller box"):
        approximate.smooth(f"x + {feature}", SQUARE)


@pytest.mark.parametrize("background", ["x", "sin(300*x)", "abs(x - y)", "where(x < 0.3, 0, 0.5)"])
def test_the_bound_on_given_cells_counts_a_peak(background):
    net = approximate.smooth(f"{background} + 3*{PEAK}", SQUARE, cells=(400, 8))
    exact = f2r.fem.formula.Formula(f"{background} + 3")(np.array([[0.3123, 0.6171]]))
    assert 2.5 < abs(net([[0.3123, 0.6171]]) - exact)[0] <= net.error_bound


def test_a_ridge_between_the_samples_is_met():
    net = approximate.smooth("y + exp(-((x-0.3123)/2e-4)^2)", SQUARE, tol=1e-2)
    x = 0.3123 + np.linspace(-1e-3, 1e-3, 201)
    exact = 0.5 + np.exp(-(((x - 0.3123) / 2e-4) ** 2))
    assert abs(net(np.column_stack([x, np.full(201, 0.5)])) - exact).max() <= net.error_bound <= 2e-2


def test_a_spike_of_a_horizon_counts_with_its_area():
    net = approximate.horizon("0.5 + 0.4*exp(-((y-0.6171)/1e-7)^2)", SQUARE, cells=4)
    assert net.error_bound == pytest.approx((0.4e-7 * np.pi**0.5) ** 0.5, rel=0.3)


@pytest.mark.parametrize("radius", [1e-3, 1e-5])
def test_a_speck_between_the_samples_is_met(radius):
    level_set = f"(x-0.3123)^2 + (y-0.6171)^2 - {radius}^2"
    net = approximate.piecewise(0, 1, level_set, SQUARE, tol=0.1)
    offsets = np.random.default_rng(0).uniform(-2 * radius, 2 * radius, (4000, 2))
    errors = net(np.array([0.3123, 0.6171]) + offsets) - (np.hypot(*offsets.T) < radius)
    assert 4 * radius * np.mean(errors**2) ** 0.5 <= net.error_bound <= 0.12 * np.pi**0.5 * radius


def test_a_thin_strip_that_the_spline_misses_counts_with_its_area():
    net = approximate.piecewise(0, 1, "abs(x - 0.3123 - y/5) - 1e-6", SQUARE, cells=8)
    assert net.error_bound >= 2e-6**0.5


def test_a_narrow_peak_of_the_jump_is_switched_off_outside_the_set():
    net = approximate.piecewise(0, "1 + 50*exp(-((x-0.7123)/1e-4)^2)", "x - 0.5", [(0, 1)], tol=0.1)
    assert abs(net([[0.7123]])[0]) < 1e-9


def test_the_fit_of_a_python_function_is_marked_as_an_estimate():
    net = approximate.smooth(lambda x: np.sin(x[:, 0]), [(0, 1)], tol=1e-3)
    assert not {term.name: term.proved for term in net.error_budget.terms}["spline fit"]
    assert not net.info.guaranteed
