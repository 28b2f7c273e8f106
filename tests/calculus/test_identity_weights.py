"""The approximate identity for activations that a network cannot hold."""

import math
import re

import numpy as np
import pytest

import fem2relu as f2r
from fem2relu.calculus import identity_weights

ACTIVATIONS = {
    "cos(x)": np.cos,
    "exp(-x**2)": lambda x: np.exp(-(x**2)),
    "x**2": np.square,
    "log(x - 5)": lambda x: np.log(x - 5),
    "min(x + 100, 0)": lambda x: np.minimum(x + 100, 0),
    "x + sin(4000 * x) / 1000": lambda x: x + np.sin(4000 * x) / 1000,
}


@pytest.mark.parametrize(("formula", "rho"), ACTIVATIONS.items())
@pytest.mark.parametrize(("bound", "tol"), [(1, 1e-6), (50, 1e-3)])
def test_identity_weights(formula, rho, bound, tol):
    x = np.linspace(-bound, bound, 10_001)
    for given in formula, rho:
        a, b, c, d, error = identity_weights(given, bound, tol)
        assert abs(c * rho(a * x + b) + d - x).max() <= error <= tol


def test_the_tolerance_that_is_offered_is_in_reach():
    with pytest.raises(f2r.Fem2ReluError, match="at best") as refusal:
        identity_weights(np.exp, tol=1e-15)
    tol = float(re.search(r"tol=(\S+)", str(refusal.value))[1])
    assert identity_weights(np.exp, tol=tol).error <= tol < 1e-7


@pytest.mark.parametrize(
    ("given", "message"),
    [(np.sign, "no slope"), ("2", "no slope"), (3, "not int"), (np.sum, "one for each"), (math.erf, "vectorize")],
)
def test_refusals(given, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        identity_weights(given)


@pytest.mark.parametrize("activation", [np.cos, "cos(x)"])
def test_other_activations_are_sent_here(activation):
    with pytest.raises(f2r.Fem2ReluError, match="identity_weights"):
        f2r.calculus.approximate_identity(2, activation)
