"""Removing dead neurons, against a dense pass."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fem2relu.builders.pruning import possibly_nonzero, without_dead_neurons
from fem2relu.network.layers import Layer


def layer(weight, bias, activation="relu"):
    return Layer(sparse.csr_array(np.array(weight, float)), np.array(bias, float), activation)


def run(layers, x):
    for weight, bias, activation in layers:
        x = x @ weight.toarray().T + bias
        x = np.maximum(x, 0) if activation == "relu" else x
    return x


def test_zero_and_unread_neurons_go():
    first = layer([[1], [0], [2], [0]], [0, -1, 0, 3])
    second = layer([[1, 1, 0, 1], [0, 5, 0, 0], [0, 0, 1, 0]], [0, 0, 0])
    layers = [first, second, layer([[1, 1, 0]], [0], "identity")]
    _, read = without_dead_neurons(layers)
    _, alive = without_dead_neurons(layers, possibly_nonzero(layers, ["relu"]))
    assert [np.flatnonzero(kept).tolist() for kept in read] == [[0, 1, 3], [0, 1]]
    assert [np.flatnonzero(kept).tolist() for kept in alive] == [[0, 3], [0]]


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_the_function_stays_and_no_layer_is_empty(seed, depth):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 6, depth + 1)
    layers = []
    for n in range(depth):
        shape = widths[n + 1], widths[n]
        weight = rng.normal(size=shape) * (rng.random(shape) < 0.4)
        layers.append(layer(weight, rng.normal(size=len(weight)), "relu" if n < depth - 1 else "identity"))
    pruned, kept = without_dead_neurons(layers, possibly_nonzero(layers, ["relu"]))
    x = rng.normal(size=(20, widths[0]))
    np.testing.assert_allclose(run(pruned, x), run(layers, x), atol=1e-12)
    assert [len(each.bias) for each in pruned[:-1]] == [max(mask.sum(), 1) for mask in kept]
