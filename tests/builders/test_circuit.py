import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fem2relu.builders import arithmetic
from fem2relu.builders.circuit import Circuit, stack


def run(signal, x):
    values = np.asarray(x, float).T
    for weight, bias, activation in signal.circuit.lowered(signal).layers:
        values = weight @ values + bias[:, None]
        values = values if activation == "identity" else np.maximum(values, 0) ** {"relu": 1, "relu2": 2}[activation]
    return values.T


def weights(signal):
    return sum(a.nnz + np.count_nonzero(b) for a, b, _ in signal.circuit.lowered(signal).layers)


@given(st.integers(0, 10**6))
def test_random_formulas_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (50, 3))
    circuit = Circuit(3)
    known = [(circuit.inputs, x), (circuit.constant([1, -2, 0]), x * 0 + [1, -2, 0])]
    for _ in range(12):
        (a, u), (b, v) = (known[k] for k in rng.integers(len(known), size=2))
        matrix = rng.uniform(-0.5, 0.5, (3, 6))
        mixed, w = stack([a, b]).mapped(matrix) + 0.1, np.hstack([u, v]) @ matrix.T + 0.1
        steps = [
            lambda s, w: (s.relu(), np.maximum(w, 0)),
            lambda s, w: (s.activated("relu2").relu(), np.maximum(w, 0) ** 2),
            lambda s, w: (1 - s.stored()[::-1], 1 - w[:, ::-1]),
        ]
        known.append(steps[rng.integers(3)](mixed, w))
    expected = np.hstack([values for _, values in known])
    np.testing.assert_allclose(run(stack([signal for signal, _ in known]), x), expected, atol=1e-12)


def test_a_neuron_is_carried_once_and_keeps_its_tag():
    circuit = Circuit(2, nonnegative=True, tags=[7, 8])
    deep = circuit.inputs[0].tagged(1).relu().relu().relu()
    (deep - 5).relu()
    layers, tags = circuit.lowered(stack([deep + circuit.inputs[1], deep - circuit.inputs[1]]))
    assert [list(t) for t in tags] == [[1, 8]] * 3
    assert [a.nnz for a, _, _ in layers] == [2, 2, 2, 4]


def test_split_takes_one_weight_a_term():
    rng = np.random.default_rng(0)
    row, x = rng.normal(size=(1, 100)), rng.random((9, 100))
    total = Circuit(100, nonnegative=True).inputs.mapped(row).split()
    np.testing.assert_allclose(run(total, x), x @ row.T)
    assert weights(total) == 102


@pytest.mark.parametrize("signed", [False, True])
def test_each_entry_has_its_own_levels(signed):
    levels = np.array([5, 1, 9, 5, 3])
    x = np.random.default_rng(0).uniform(-signed, 1, (20_000, 2))
    inputs = Circuit(2).inputs
    z = arithmetic.multiply(inputs[[0] * 5], inputs[[1] * 5], levels, signed=signed)
    error = abs(run(z, x) - x.prod(1)[:, None]).max(0) / arithmetic.value_error(levels)
    assert ((error > 0.9) & (error <= 1 + 1e-9)).all()
    assert z.depth == 11


@pytest.mark.parametrize("levels", [1, 2, 20, None])
@pytest.mark.parametrize("signed", [False, True])
def test_a_zero_factor_gives_exactly_zero_even_out_of_range(levels, signed):
    x = np.random.default_rng(0).uniform(-3 * signed, 3, (600, 3))
    x[np.arange(600), np.arange(600) % 3] = 0
    inputs = Circuit(3).inputs / 0.7
    assert not run(arithmetic.product([inputs[0], inputs[1], inputs[2]], levels, signed=signed), x).any()


@pytest.mark.parametrize("factors", [2, 3, 7])
def test_squared_neurons_multiply_exactly(factors):
    x = np.random.default_rng(0).uniform(-2, 2, (200, factors))
    inputs = Circuit(factors).inputs
    z = arithmetic.product([inputs[k] for k in range(factors)], None, signed=True)
    np.testing.assert_allclose(run(z, x)[:, 0], x.prod(1), atol=1e-13)
    assert z.depth == 2 * (factors - 1).bit_length()


@pytest.mark.parametrize(("signed", "cost"), [(False, 13), (True, 14)])
def test_weights_a_level(signed, cost):
    def size(levels):
        inputs = Circuit(2).inputs
        return weights(arithmetic.multiply(inputs[0], inputs[1], levels, signed=signed))

    assert size(21) - size(11) == 10 * cost
