import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise

import numba
import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from oracles import scipy_pass
from scipy import sparse

import fem2relu as f2r


def random_layers(widths, rng):
    return [
        (rng.normal(size=(b, a)) * (rng.random((b, a)) < 0.8) / np.sqrt(a), rng.normal(size=b))
        for a, b in pairwise(widths)
    ]


@pytest.fixture(scope="module")
def net():
    points, cells = shapes.lshape(8)
    return f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, len(points))))


def test_counts_and_table():
    net = f2r.Network([([[1, 0], [0, -1], [2, 3]], [0, 1, 0]), (sparse.coo_array([[1, 0, 1]]), [5])])
    assert (net.num_layers, net.num_neurons, net.num_weights) == (2, 6, 8)
    assert repr(net).splitlines()[2].split() == ["1", "2", "3", "5", "relu"]
    assert net([[1, 1]]).tolist() == [11]


def test_the_table_of_a_deep_network_leaves_out_the_middle():
    lines = repr(f2r.Network([([[1]], [0])] * 20)).splitlines()
    assert " ".join(line.split()[0] for line in lines[2:]) == "1 2 3 4 5 6 7 8 ... 14 15 16 17 18 19 20"


@pytest.mark.parametrize("name", ["hidden", "last", "index", "info", "basis"])
def test_the_parts_of_a_network_are_read_only(net, name):
    with pytest.raises(AttributeError):
        setattr(net, name, None)


def test_another_last_layer_shares_the_hidden_ones():
    net = f2r.Network([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    pair = net.with_output([[1, -1], [0, 2]], [0, 5], names=("a", "b"))
    second = pair.output(1)
    assert pair([-3]).tolist() == [[-3, 11]]
    assert (second([-3]).tolist(), second.names) == ([11], ("b",))
    assert second.hidden is net.hidden


def test_layers_are_copied_and_read_only():
    weight = sparse.csr_array(np.eye(2))
    net = f2r.Network([(weight, np.ones(2)), (weight, np.ones(2))])
    weight.data[:] = 7
    assert net([[1, 2]]).tolist() == [[3, 4]]
    for array in net.layers[0].weight.data, net.layers[0].weight.indices, net.layers[1].bias:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@given(st.sampled_from([2, 9]), st.lists(st.sampled_from([1, 3, 100]), min_size=1, max_size=4), st.integers(0, 1000))
def test_values_and_gradients_of_random_networks(inputs, widths, seed):
    rng = np.random.default_rng(seed)
    layers = random_layers([inputs, *widths], rng)
    x = rng.normal(size=(11, inputs))
    net = f2r.Network(layers)
    exact = scipy_pass(layers, x)
    assert net(x).reshape(exact.shape) == pytest.approx(exact, abs=1e-12)
    differences = np.stack([scipy_pass(layers, x + step) - exact for step in 1e-8 * np.eye(inputs)], axis=2)
    assert net.gradient(x).reshape(differences.shape) == pytest.approx(differences / 1e-8, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("relu3", lambda x: np.maximum(x, 0) ** 3),
        ("tanh", np.tanh),
        ("sigmoidal2", lambda x: x**2 / (1 + np.exp(-x))),
        ("identity", lambda x: x),
    ],
)
def test_activations(name, function):
    net = f2r.Network([([[1]], [0], name), ([[1]], [0])])
    x = np.linspace(-3, 3, 20)
    assert net(x) == pytest.approx(function(x))
    assert net.gradient(x)[:, 0] == pytest.approx((function(x + 1e-6) - function(x - 1e-6)) / 2e-6, abs=1e-7)


def test_gradient_at_a_kink_is_one_sided():
    identity = f2r.Network([([[1], [-1]], [0, 0]), ([[1, -1]], [0])])
    assert identity.gradient([0.0]).tolist() == [[1]]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "at least one layer"),
        ([(np.eye(2), np.zeros(3))], "bias of layer 1"),
        ([(np.eye(2), np.zeros(2)), (np.eye(3), np.zeros(3))], "Layer 2 takes 3 inputs"),
        ([([[np.inf]], [0])], "not finite"),
        ([([1, 2], [0])], "Give a matrix"),
        ([([[1j]], [0])], "real numbers"),
        ([([[1]], [0], "swish"), ([[1]], [0])], "no activation 'swish'"),
        ([([[1]], [0], "relu")], "last layer"),
    ],
)
def test_bad_layers(layers, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        f2r.Network(layers)


@pytest.mark.parametrize("method", ["__call__", "forward", "gradient", "contains"])
def test_points_in_any_form(net, method):
    evaluate = getattr(net, method)
    x = np.random.default_rng(0).uniform(-1, 1, (40, 2)).astype(np.float32).astype(float)
    read_only = x.copy()
    read_only.flags.writeable = False
    for form in (
        x.astype(np.float32),
        np.asfortranarray(x),
        np.repeat(x, 2, 0)[::2],
        x.tolist(),
        x.astype(">f8"),
        read_only,
    ):
        assert np.array_equal(evaluate(form), evaluate(x))
    assert np.array_equal(evaluate(np.array([[0, -1]])), evaluate([0.0, -1.0]))
    assert evaluate(np.empty((0, 2))).shape == evaluate([]).shape == (0, *evaluate(x).shape[1:])
    for bad, message in (x.T, "transpose"), (np.ones((4, 3)), r"\(n, 2\)"), (x + 0j, "real"), ([["a", "b"]], "real"):
        with pytest.raises(f2r.Fem2ReluError, match=message):
            evaluate(bad)


@pytest.mark.parametrize("count", [5, 5000])
def test_points_that_are_not_finite_give_nan(net, count):
    x = np.resize([[np.nan, 0], [-np.inf, 0], [np.inf, np.inf], [-0.5, -0.5], [1e300, -1e300]], (count, 2))
    for values in net(x), net.gradient(x)[:, 0]:
        assert np.isnan(values[:5]).tolist() == [True, True, True, False, False]
    assert np.isnan(net.forward(x[:3])).all()
    assert net.contains(x[:5]).tolist() == [False, False, False, True, False]


def test_many_points_around_the_mesh(net):
    x = np.random.default_rng(0).uniform(-1.5, 1.5, (150_000, 2))
    assert abs(net(x) - net.forward(x)).max() <= net.error_bound
    assert np.array_equal(net.contains(x), (abs(x) < 1).all(1) & (x < 0).any(1))


def test_a_large_call_leaves_the_threads_of_torch_alone():
    code = (
        "import numpy as np, torch, fem2relu as f2r; torch.set_num_threads(1); torch.get_num_threads(); "
        "net = f2r.compile(f2r.FEFunction(f2r.Mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]]), [1, 2, 3])); "
        "net(np.zeros((10**6, 2))); print(torch.get_num_threads())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "1\n"


def test_same_bits_from_any_threads_batches_and_processes(net):
    x = np.random.default_rng(0).uniform(-1.1, 1.1, (40_000, 2))
    values = net(x)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(np.concatenate(list(pool.map(net, np.split(x, 100)))), values)
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        assert np.array_equal(net(x), values)
    finally:
        numba.set_num_threads(threads)
    assert not pickle.loads(pickle.dumps(net)).layers[0].bias.flags.writeable
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(pool.submit(net, x).result(), values)


def test_a_box_and_names_may_be_given_in_any_form(tmp_path):
    net = f2r.Network([([[2.0]], 1.0)])
    for box in (0, 1), [[0, 1]], np.array([[0, 1]]):
        f2r.save(net.with_info(box=box, names="Temp", input_names=["t"]), tmp_path / "net.safetensors")
        info = f2r.load(tmp_path / "net.safetensors").info
        assert (info.box, info.names, info.input_names) == (((0, 1),), ("Temp",), ("t",))
    assert (net.with_info(names=["T"], input_names=["t"]) + 1)["T"]([2.0]) == 6
    assert net.with_info(names="T").with_output([[1.0], [2.0]]).names is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"box": (0, 1)}, "for 2 axes"),
        ({"box": ((1, 0), (0, 1))}, "low at or below"),
        ({"box": ((0, 10**400), (0, 1))}, "real numbers"),
        ({"names": ["a", "b"]}, "2 names for 1"),
        ({"input_names": ["t"]}, "1 input names for 2"),
        ({"name": "T"}, "Did you mean 'names'"),
    ],
)
def test_info_that_does_not_suit_the_network_is_refused(changes, message):
    with pytest.raises(f2r.errors.InputError, match=message):
        f2r.Network([([[1.0, 2.0]], 0.0)]).with_info(**changes)


def test_values_whose_differences_overflow_are_refused():
    mesh = f2r.Mesh(*shapes.lshape(4))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(mesh.points))
    with np.errstate(all="ignore"), pytest.raises(f2r.errors.LimitError, match="Scale them down"):
        f2r.compile(f2r.FEFunction(mesh, signs)).with_values(1.7e308 * signs)
