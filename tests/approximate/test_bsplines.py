import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import fem2relu as f2r
from fem2relu import approximate


def cardinal(order, z):
    return np.nan_to_num(BSpline.basis_element(np.arange(order + 1), extrapolate=False)(z))


def around(order):
    return np.r_[np.linspace(-2, order + 2, 4001), np.arange(2 * order + 1) / 2, np.linspace(-500, 500, 301) * 0.97]


@pytest.mark.parametrize("order", [2, 3, 4, 5, 8, 13, 32])
@pytest.mark.parametrize("tol", [1e-2, 1e-11])
def test_relu_bspline(order, tol):
    net, z = approximate.bspline(order, tol=tol), around(order)
    assert abs(net(z) - cardinal(order, z)).max() <= net.error_bound <= tol
    assert not net(z[(z <= 0) | (z >= order)]).any()
    assert [term.name for term in net.error_budget.terms if not term.proved] == ["rounding"]


def test_relu_bspline_grows_linearly_in_the_digits():
    small, middle, large = (approximate.bspline(4, tol=4.0**-n).num_weights for n in (5, 10, 15))
    assert large - middle == middle - small


@pytest.mark.parametrize("activation", ["sigmoidal2", "sigmoidal3", "relu2", "relu4", "sigmoidal6"])
@pytest.mark.parametrize("order", [2, 3, 4, 5, 6, 7, 10])
def test_sigmoidal_bspline_keeps_its_size_down_to_rounding(activation, order):
    with pytest.raises(f2r.Fem2ReluError, match="at best") as refusal:
        approximate.bspline(order, tol=1e-16, activation=activation)
    best = float(re.search(r"tol=(\S+)", str(refusal.value))[1])
    z = around(order) / (8 if activation == "sigmoidal6" else 1)
    nets = [approximate.bspline(order, tol=tol, activation=activation) for tol in (0.05, best)]
    for net in nets:
        assert abs(net(z) - cardinal(order, z)).max() <= net.error_bound
        assert {layer.activation for layer in net.layers[:-1]} == {activation}
    assert nets[0].num_layers == nets[1].num_layers <= np.ceil(np.log2(order)) + 4
    assert abs(nets[0].num_weights - nets[1].num_weights) <= order
    assert best < 1e-6 or order <= int(activation[-1])


@given(st.integers(2, 5), st.integers(-2, 6), st.integers(1, 4), st.sampled_from(["relu", "sigmoidal2"]))
def test_shifted_and_scaled_tensor_products(order, level, dim, activation):
    rng = np.random.default_rng(order + dim)
    shift, z = rng.uniform(-3, 3, dim), rng.uniform(-1, order + 1, (2000, dim))
    net = approximate.bspline(order, level, shift, 1e-5, activation=activation)
    assert abs(net(shift + z / 2.0**level) - cardinal(order, z).prod(1)).max() <= net.error_bound <= 1e-5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order": 1}, "jumps"),
        ({"order": 2.5}, "whole number"),
        ({"order": 99}, "limit"),
        ({"order": 3, "shift": [np.nan]}, "shift"),
        ({"order": 3, "tol": 0}, "positive"),
        ({"order": 3, "activation": "tanh"}, "order 2 to"),
        ({"order": 3, "activation": "sigmoidal1"}, "order 2 to"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        approximate.bspline(**arguments)
