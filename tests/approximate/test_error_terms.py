"""Each construction names the causes of its error, says which are proved and where, and each term has its true size."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from fem2relu import approximate, calculus

BOX = [(0, 2), (0, 2)]
GAPS = "[0, 1]², except where x is less than 0.001 below a multiple of 2^-6"
PROVED, ESTIMATED = True, False


def sizes(net):
    return {term.name: term.sizes[0] for term in net.error_budget.terms}


@pytest.mark.parametrize(
    ("build", "holds_on", "kinds"),
    [
        (lambda: calculus.square(5), "[0, 1]", {"square": PROVED, "rounding": ESTIMATED}),
        (lambda: calculus.square(5, bound=2.5), "[-2.5, 2.5]", {"square": PROVED, "rounding": ESTIMATED}),
        (lambda: calculus.product(3, bound=2), "[-2, 2]^3", {"products": PROVED, "rounding": ESTIMATED}),
        (lambda: calculus.product(2, activation="relu2"), "[-1, 1]^2", {"rounding": ESTIMATED}),
        (lambda: calculus.bit_product(6, 1e-3), GAPS, {"bits left out": PROVED, "rounding": PROVED}),
        (lambda: calculus.approximate_identity(2, "tanh"), "[-1, 1]^2", {"curvature": PROVED, "rounding": ESTIMATED}),
        (lambda: approximate.bspline(4), "all points", {"products": PROVED, "rounding": ESTIMATED}),
        (
            lambda: approximate.bspline(2, activation="relu2"),
            "the points within 2.1e+06 of the support",
            {"difference quotient": PROVED, "rounding": ESTIMATED},
        ),
        (
            lambda: approximate.smooth("sin(x*y)", BOX, tol=1e-2),
            "the box",
            {"products": PROVED, "rounding": ESTIMATED, "spline fit": ESTIMATED},
        ),
        (
            lambda: approximate.smooth("sin(x*y)", BOX, tol=1e-2, activation="sigmoidal2"),
            "the box",
            {"rounding": ESTIMATED, "spline fit": ESTIMATED},
        ),
        (
            lambda: approximate.horizon("1 + sin(y)/2", BOX, 2, 0.1),
            "the box",
            {"surface fit": ESTIMATED, "ramp": ESTIMATED},
        ),
    ],
)
def test_names_kinds_and_sets(build, holds_on, kinds):
    net = build()
    assert {term.name: term.proved for term in net.error_budget.terms} == kinds
    assert {term.holds_on for term in net.error_budget.terms} == {holds_on}
    assert net.error_bound == pytest.approx(sum(sizes(net).values()), rel=1e-14, abs=0)
    assert net.info.guaranteed == all(kinds.values())


def test_the_proved_terms_of_arithmetic_are_the_closed_forms():
    assert sizes(calculus.square(5, bound=3))["square"] == 9 * 4.0**-6
    assert sizes(calculus.product(3, bound=2, tol=16.5 * 4.0**-8))["products"] == 2 * 2**3 * 4.0**-8
    assert sizes(calculus.bit_product(6))["bits left out"] == 2.0**-6


def test_curvature_is_the_error_at_the_ends():
    net = calculus.approximate_identity(1, "tanh", bound=2, tol=1e-2)
    slope = net.layers[0].weight[0, 0]
    assert sizes(net)["curvature"] == pytest.approx(2 - np.tanh(2 * slope) / slope)


@pytest.mark.parametrize(
    ("order", "activation", "cause"), [(4, "relu", "products"), (2, "relu3", "difference quotient")]
)
def test_the_proved_term_of_a_bspline_holds_alone_at_a_loose_tolerance(order, activation, cause):
    net = approximate.bspline(order, tol=1e-2, activation=activation)
    z = np.linspace(0, order, 4001)
    error = abs(net(z) - BSpline.basis_element(np.arange(order + 1))(z)).max()
    assert sizes(net)["rounding"] < 1e-9
    assert sizes(net)[cause] / 10 < error <= sizes(net)[cause]


def test_only_the_products_err_on_a_polynomial():
    net = approximate.smooth("x^3 - x*y", BOX, tol=1e-3)
    x = np.random.default_rng(0).uniform(0, 2, (2000, 2))
    error = abs(net(x) - (x[:, 0] ** 3 - x.prod(1))).max()
    assert sizes(net)["spline fit"] + sizes(net)["rounding"] < 1e-11
    assert 1e-7 < error <= sizes(net)["products"]


def test_a_nearly_constant_function_errs_by_its_variation():
    net = approximate.smooth("1 + 1e-5*x", BOX, 2, tol=1e-3)
    assert net.num_layers == 1
    assert sizes(net)["variation"] == pytest.approx(1e-5)


def test_only_the_ramp_errs_at_a_flat_surface():
    horizon = approximate.horizon("0.5 + y/2", BOX, 2, 1e-2)
    piecewise = approximate.piecewise(0, 1, "x - 0.5 - y/2", BOX, 2, 1e-2)
    for net in horizon, piecewise:
        assert sizes(net)["surface fit"] < 1e-6 < 1e-3 < sizes(net)["ramp"]


def test_the_smooth_parts_of_a_piecewise_function_have_their_terms_in_l2():
    net = approximate.piecewise("sin(3*x)", "cos(2*y)", "x - y", BOX, cells=16)
    for name, formula in ("f1", "sin(3*x)"), ("f2", "cos(2*y)"):
        alone = sizes(approximate.smooth(formula, BOX, cells=12))
        # The box has the area 4.
        assert {cause: sizes(net)[f"{name}: {cause}"] / 2 for cause in alone} == alone
