"""A shortened network computes what the plain pass does, with squares in closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.network.activations import EVEN_SQUARE, IDENTITY, SQUARE
from fem2relu.network.evaluation import live
from fem2relu.network.graph import NeuronGraph
from fem2relu.network.index import Index
from fem2relu.network.shortening import shortened

# Below, in and beyond the range of a square.
X = np.random.default_rng(0).uniform(-3, 3, (500, 3))


@pytest.fixture(autouse=True)
def at_any_depth(monkeypatch):
    monkeypatch.setattr(live, "_SHORTEN_FROM", 0)


def indexed(layers):
    return f2r.Network(layers, index=Index.everything(f2r.Network(layers).hidden.num_neurons))


def kinds_of(net):
    return shortened(NeuronGraph.of(net.hidden, net.last), net.index.blocks)[0].hidden.kinds.tolist()


def assert_same_function(net):
    x = X[:, : net.num_inputs]
    np.testing.assert_allclose(net(x), net.forward(x), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(net.gradient(x), f2r.Network(net.layers).gradient(x), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("levels", [2, 3, 13, 26, 40])
def test_a_square_becomes_one_neuron(levels):
    on_unit_interval = indexed(calculus.square(levels).layers)
    even = indexed(calculus.square(levels, bound=2).layers)
    assert kinds_of(on_unit_interval) == [SQUARE] and kinds_of(even) == [EVEN_SQUARE]
    assert_same_function(on_unit_interval)
    assert_same_function(even)


def test_a_product_keeps_its_exact_zeros():
    net = indexed(calculus.product(3, bound=2, tol=1e-9).layers)
    assert kinds_of(net).count(EVEN_SQUARE) == 4 and len(kinds_of(net)) < 10
    assert_same_function(net)
    for axis in range(3):
        assert not net(np.where(np.arange(3) == axis, 0, X)).any()


@given(st.data())
def test_a_chain_with_one_changed_number_is_not_taken_for_a_square(data):
    layers = [[weight.toarray(), bias.copy()] for weight, bias, _ in calculus.square(5, bound=2).layers]
    array = data.draw(st.sampled_from([array for layer in layers for array in layer]))
    array.flat[data.draw(st.integers(0, array.size - 1))] += data.draw(st.sampled_from([-1, 0.25, 2]))
    assert_same_function(indexed(layers))


def test_copies_go_and_pairs_are_joined():
    both_signs = [[1.0, -1.0], [-1.0, 1.0]]
    net = indexed([([[2.0], [-2.0]], [1, -1]), (np.eye(2), 0), (both_signs, 0), ([[3.0, -3.0]], 0)])
    assert kinds_of(net) == [IDENTITY]
    np.testing.assert_allclose(net(X[:, 0]), 6 * X[:, 0] + 3)


def test_a_rectifier_of_an_input_or_of_a_pair_that_is_read_apart_stays():
    net = indexed([([[1.0], [-1.0]], 0), (np.eye(2), 0), ([[1.0, -1.0], [1.0, 0.0]], 0)])
    np.testing.assert_array_equal(net(X[:, 0]), np.column_stack([X[:, 0], X[:, 0].clip(0)]))
