"""The operations on random networks, against a dense pass that shares no code with the product."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import fem2relu as f2r
from fem2relu import calculus

seeds, depths, widths = st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 4)
RHO = {
    "identity": lambda t: t,
    "relu": lambda t: np.maximum(t, 0),
    "relu2": lambda t: np.maximum(t, 0) ** 2,
    "relu3": lambda t: np.maximum(t, 0) ** 3,
    "tanh": np.tanh,
    "sigmoidal2": lambda t: t**2 * expit(t),
}


def random_network(rng, inputs, outputs, depth, activations=("relu",), size=1.0):
    sizes = [inputs, *rng.integers(1, 6, depth - 1), outputs]
    names = [*map(str, rng.choice(activations, depth - 1)), "identity"]

    def entries(*shape):
        return size * rng.uniform(-1, 1, shape) * (rng.random(shape) < 0.7)

    return f2r.Network([(entries(m, n), entries(m), name) for n, m, name in zip(sizes, sizes[1:], names, strict=False)])


def realise(net, x):
    for weight, bias, activation in net.layers:
        assert weight.data.all()
        assert all((np.diff(row) > 0).all() for row in np.split(weight.indices, weight.indptr))
        x = RHO[activation](x @ weight.toarray().T + bias)
    return x


def assert_realises(net, x, expected, atol=1e-12):
    np.testing.assert_allclose(realise(net, x), expected, atol=atol, rtol=atol)
    np.testing.assert_allclose(net(x).reshape(expected.shape), expected, atol=atol, rtol=atol)


@given(seeds, depths, depths, widths, widths, widths)
def test_concatenations(seed, l1, l2, inputs, middle, outputs):
    rng = np.random.default_rng(seed)
    outer, inner = random_network(rng, middle, outputs, l1), random_network(rng, inputs, middle, l2)
    x = rng.normal(size=(20, inputs))
    plain, sparse = calculus.concatenate(outer, inner), calculus.sparse_concatenate(outer, inner)
    for net in plain, sparse:
        assert_realises(net, x, realise(outer, realise(inner, x)))
    assert plain.num_layers == l1 + l2 - 1
    assert sparse.num_layers == l1 + l2
    assert sparse.num_weights <= 2 * outer.num_weights + 2 * inner.num_weights


@given(seeds, st.lists(st.sampled_from([1, 1, 2, 3]), min_size=1, max_size=9))
def test_a_row_of_networks_with_runs_of_affine_ones(seed, layers):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, len(layers) + 1)
    nets = [random_network(rng, sizes[n + 1], sizes[n], depth, ("relu", "tanh")) for n, depth in enumerate(layers)]
    x = rng.normal(size=(20, sizes[-1]))
    expected = reduce(lambda y, net: realise(net, y), nets[::-1], x)
    assert_realises(calculus.concatenate(nets), x, expected)
    assert_realises(calculus.sparse_concatenate(*nets), x, expected)
    assert calculus.concatenate(nets).num_layers == sum(layers) - len(layers) + 1
    assert calculus.sparse_concatenate(nets).num_layers == sum(layers)


@given(seeds, depths, widths)
def test_parallelisation_at_equal_depth_adds_the_weights(seed, depth, inputs):
    rng = np.random.default_rng(seed)
    a, b = (random_network(rng, inputs, rng.integers(1, 4), depth) for _ in range(2))
    for net in calculus.parallel(a, b), calculus.full_parallel(a, b):
        assert (net.num_layers, net.num_weights) == (depth, a.num_weights + b.num_weights)


@given(seeds, st.lists(depths, min_size=1, max_size=6), widths)
def test_parallelisation_pads_unequal_depths(seed, layers, inputs):
    rng = np.random.default_rng(seed)
    nets = [random_network(rng, inputs, rng.integers(1, 4), depth) for depth in layers]
    x = rng.normal(size=(20, inputs))
    assert_realises(calculus.parallel(nets), x, np.hstack([realise(net, x) for net in nets]))
    nets = [random_network(rng, rng.integers(1, 4), rng.integers(1, 4), depth) for depth in layers]
    xs = [rng.normal(size=(20, net.num_inputs)) for net in nets]
    joined = calculus.full_parallel(iter(nets))
    assert_realises(joined, np.hstack(xs), np.hstack(list(map(realise, nets, xs))))
    assert joined.num_layers == max(layers)


@given(seeds, st.lists(depths, min_size=2, max_size=4))
def test_parallelisation_of_any_activations(seed, layers):
    rng = np.random.default_rng(seed)
    nets = [random_network(rng, 2, 2, depth, list(RHO), size=0.6) for depth in layers]
    x = rng.uniform(-1, 1, (20, 2))
    assert_realises(calculus.parallel(nets), x, np.hstack([realise(net, x) for net in nets]))


@pytest.mark.parametrize("activation", ["tanh", "relu3", "sigmoidal2"])
def test_padding_keeps_a_single_activation(activation):
    rng = np.random.default_rng(0)
    joined = calculus.add([random_network(rng, 2, 1, depth, [activation]) for depth in (2, 4, 1)])
    assert [layer.activation for layer in joined.layers] == [activation] * 3 + ["identity"]


@given(seeds, st.lists(depths, min_size=1, max_size=7), widths, widths)
def test_sums_multiples_minima_and_maxima(seed, layers, inputs, outputs):
    rng = np.random.default_rng(seed)
    nets = [random_network(rng, inputs, outputs, depth) for depth in layers]
    x, weights = rng.normal(size=(20, inputs)), rng.normal(size=len(nets))
    values = np.array([realise(net, x) for net in nets])
    assert_realises(calculus.add(nets), x, values.sum(0))
    assert_realises(calculus.add(nets, weights=weights), x, np.tensordot(weights, values, 1))
    assert_realises(calculus.scale(nets[0], -2.5), x, -2.5 * values[0])
    assert_realises(calculus.scale(nets[0], 0), x, 0 * values[0])
    assert_realises(calculus.minimum(nets), x, values.min(0))
    assert_realises(calculus.maximum(*nets), x, values.max(0))
    assert calculus.add(nets).num_layers == max(layers)
    assert calculus.add(nets).num_weights <= calculus.parallel(nets).num_weights
    assert calculus.maximum(nets).num_layers == max(layers) + np.ceil(np.log2(len(nets)))


@pytest.mark.parametrize("k", [1, 2, 3, 7, 64, 65, 129, 5000])
def test_minimum_of_the_inputs(k):
    x = np.random.default_rng(k).normal(size=(30, k))
    for net, expected in (calculus.min_of(k), x.min(1)), (calculus.max_of(k), x.max(1)):
        np.testing.assert_allclose(net(x), expected, atol=1e-13)
        assert net.num_layers == np.ceil(np.log2(k)) + 1
        assert net.num_weights <= 14 * k


@given(widths, st.integers(1, 9))
def test_identity(dim, layers):
    net, x = calculus.identity(dim, layers), np.random.default_rng(dim).normal(size=(9, dim)) * 1e100
    assert (realise(net, x) == x).all()
    assert (net.num_layers, net.num_weights) == (layers, 2 * dim * layers if layers > 1 else dim)


@given(seeds, depths, st.integers(0, 4))
def test_pad(seed, depth, extra):
    rng = np.random.default_rng(seed)
    net, x = random_network(rng, 2, 3, depth), rng.normal(size=(20, 2))
    deeper = calculus.pad(net, depth + extra)
    assert deeper.num_layers == depth + extra
    assert (deeper(x) == net(x)).all()


@pytest.mark.parametrize(
    "activation",
    ["tanh", "sigmoid", "softplus", "gelu", "relu", "relu2", "relu3", "sigmoidal1", "sigmoidal2", "sigmoidal7"],
)
@pytest.mark.parametrize(("bound", "tol"), [(1, 1e-6), (50, 1e-3), (1e-3, 1e-2)])
def test_approximate_identity(activation, bound, tol):
    net = calculus.approximate_identity(3, activation, bound, tol)
    x = np.linspace(-bound, bound, 3003).reshape(-1, 3)
    assert abs(net(x) - x).max() <= net.error_bound <= tol
    assert net.num_weights <= 4 * 3
    assert [layer.activation for layer in net.layers] == [activation, "identity"]


def test_affine_and_hat():
    x = np.linspace(-2, 4, 601)
    np.testing.assert_allclose(calculus.hat()(x), np.interp(x, [0, 0.5, 1], [0, 1, 0]), atol=1e-14)
    np.testing.assert_allclose(calculus.hat(-1, 2, 2.5)(x), np.interp(x, [-1, 2, 2.5], [0, 1, 0]), atol=1e-14)
    assert calculus.affine([[1, 2], [0, 3]], [1, 0])([[1, 1]]).tolist() == [[4, 3]]
    assert calculus.affine([1, 2], 5)([[1, 1]]).tolist() == [8]


@pytest.mark.parametrize("n", [1, 2, 5, 9])
def test_the_hat_composed_is_the_sawtooth(n):
    net, x = calculus.concatenate([calculus.hat()] * n), np.arange(-(2**n), 2 ** (n + 1) + 1) / 2**n
    assert (net(x) == np.where((x > 0) & (x < 1), x * 2**n % 2, 0)).all()
    assert (net(x + 0.5 ** (n + 2)) == calculus.sawtooth(n)(x + 0.5 ** (n + 2))).all()
    assert net.num_layers == n + 1
    assert net.num_weights <= 12 * n - 2


@pytest.mark.parametrize("bits", [1, 4, 20, 40])
def test_bit_product(bits):
    rng = np.random.default_rng(bits)
    x = np.vstack([rng.random((3000, 2)), rng.integers(0, 17, (500, 2)) / 16])
    net = calculus.bit_product(bits)
    np.testing.assert_allclose(net(x), np.minimum(x[:, 0] * 2**bits // 1, 2**bits - 1) / 2**bits * x[:, 1], atol=1e-15)
    assert abs(net(x) - x.prod(1)).max() <= net.error_bound < 1.02 * 0.5**bits
    assert net.num_weights <= 20 * bits


def test_bit_product_misses_its_bound_only_in_the_gaps():
    bits, gap = 6, 1e-3
    x = np.column_stack([np.linspace(0, 1, 200_001), np.full(200_001, 0.5)])
    errors = abs(calculus.bit_product(bits, gap)(x) - x.prod(1))
    assert errors[-x[:, 0] % 0.5**bits >= gap].max() <= 0.5**bits
    assert errors.max() > 0.2


@given(seeds, st.integers(2, 5))
def test_prune_removes_duplicates_and_dead_neurons(seed, depth):
    rng = np.random.default_rng(seed)
    a, b = (random_network(rng, 2, 2, depth, ["relu", "relu", "tanh", "relu2"] if seed % 2 else ["relu"]) for _ in "ab")
    b = f2r.Network([(*mine[:2], theirs.activation) for mine, theirs in zip(b.layers, a.layers, strict=True)])
    x = rng.normal(size=(20, 2))
    lean, pruned = calculus.prune(a), calculus.prune(calculus.add(a, b, a, weights=[1, 0, 2]))
    assert_realises(lean, x, realise(a, x))
    assert_realises(pruned, x, 3 * realise(a, x))
    assert pruned.num_layers == depth
    assert pruned.num_neurons == lean.num_neurons <= a.num_neurons
    assert calculus.prune(pruned).num_neurons == pruned.num_neurons


def test_prune_folds_constants_and_cancellations():
    first = [[1], [1], [0], [2], [3]], [0, 0, 5, 0, 0]
    second = [[1, 1, 1, 0, 0], [1, -1, 0, 0, 0], [0, 0, 0, -1, 0]], [0, 0, -1]
    net = calculus.prune(f2r.Network([first, second, ([[1, 1, 1]], 0)]))
    assert [(a.toarray().tolist(), b.tolist()) for a, b, _ in net.layers] == [([[1]], [0]), ([[2]], [5]), ([[1]], [0])]


def test_ten_thousand_networks():
    rng = np.random.default_rng(0)
    kinds = [random_network(rng, 2, 1, 1 + n % 4) for n in range(20)]
    chosen, x = rng.integers(20, size=10_000), rng.normal(size=(5, 2))
    nets, values = [kinds[n] for n in chosen], np.hstack([realise(net, x) for net in kinds])[:, chosen]
    np.testing.assert_allclose(calculus.parallel(nets)(x), values, atol=1e-14)
    np.testing.assert_allclose(calculus.maximum(nets)(x), values.max(1), atol=1e-13)
    shift = f2r.Network([([[1], [-1]], 0), ([[1, -1]], 1)])
    assert calculus.sparse_concatenate([shift] * 10_000)([-7.0]) == 9993
    assert calculus.concatenate([calculus.affine(1, 1)] * 10_000)([-7.0]) == 9993


one, two = calculus.hat(), calculus.identity(2)
column, row = calculus.affine(np.ones((20_000, 1))), calculus.affine(np.ones(20_000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: calculus.concatenate(one, two), "outer network first"),
        (lambda: calculus.concatenate(column, row), "sparse_concatenate"),
        (lambda: calculus.concatenate([calculus.affine(1e200)] * 2), "range of float64"),
        (lambda: calculus.parallel(one, two), "full_parallel"),
        (lambda: calculus.parallel([]), "at least one"),
        (lambda: calculus.parallel(one, 0), "Part 2 .*affine"),
        (lambda: calculus.add(two, calculus.min_of(2)), "2 outputs"),
        (lambda: calculus.add(one, one, weights=[1]), "each of the 2"),
        (lambda: calculus.scale(one, np.nan), "finite"),
        (lambda: calculus.pad(one, 1), "from 2"),
        (lambda: calculus.identity(10**6, 10**4), "limit"),
        (lambda: calculus.hat(0, 0, 1), "left < peak"),
        (lambda: calculus.approximate_identity(1, "relu2", tol=1e-12), "at best"),
        (lambda: calculus.approximate_identity(1, "swish"), "no activation"),
        (lambda: calculus.bit_product(10, gap=0.01), "below 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        call()
