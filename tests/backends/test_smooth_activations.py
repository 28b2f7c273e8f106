"""Sigmoid, softplus and GELU in every form, against their formulas, far into both tails."""

import numpy as np
import pytest
from c_library import COMPILER, STRICT, CLibrary
from scipy.special import expit, ndtr

import fem2relu as f2r
from fem2relu import calculus

FORMULAS = {
    "sigmoid": (expit, lambda x: expit(x) * expit(-x)),
    "softplus": (lambda x: np.logaddexp(0, x), expit),
    "gelu": (lambda x: x * ndtr(x), lambda x: ndtr(x) + x * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)),
}
X = np.concatenate([np.linspace(-45, 45, 1801), [0, -1e6, -800, 800, 1e6]])

pytestmark = pytest.mark.parametrize("name", FORMULAS)


def neuron(name):
    return f2r.Network([([[1.0]], 0, name), ([[1.0]], 0)])


def assert_follows(name, values, slopes=None, tol=5e-15):
    value, slope = FORMULAS[name]
    np.testing.assert_allclose(np.ravel(values), value(X), rtol=tol, atol=tol)
    if slopes is not None:
        np.testing.assert_allclose(np.ravel(slopes), slope(X), rtol=tol, atol=tol)


def test_both_passes_after_saving(name, tmp_path):
    f2r.save(neuron(name), tmp_path / "net.safetensors")
    net = f2r.load(tmp_path / "net.safetensors")
    assert_follows(name, net(X), net.gradient(X))
    assert_follows(name, net.forward(X))


@pytest.mark.parametrize("options", [{}, {"dense": True}, {"trainable": "all"}])
def test_torch(name, options):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X[:, None], requires_grad=True)
    values = f2r.to_torch(neuron(name), **options)(x)
    values.sum().backward()
    assert_follows(name, values.detach(), x.grad)


def test_jax(name):
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        field = f2r.to_jax(neuron(name))
        assert_follows(name, field(X[:, None]), jax.grad(lambda x: field(x).sum())(X[:, None]))


@pytest.mark.parametrize(("dtype", "tol"), [("float64", 5e-15), ("float32", 3e-6)])
@pytest.mark.parametrize("dense", [False, True])
def test_onnx(name, dtype, tol, dense, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    f2r.to_onnx(neuron(name), tmp_path / "net.onnx", dtype=dtype, dense=dense, box=[(-2, 2)])
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    assert_follows(name, session.run(None, {session.get_inputs()[0].name: X[:, None].astype(dtype)}), tol=tol)


@pytest.mark.skipif(not COMPILER, reason="needs a C compiler")
@pytest.mark.parametrize("dense", [False, True])
def test_c(name, dense, tmp_path):
    net = neuron(name).with_info(dense=dense)
    library = CLibrary(net, f2r.to_c(net, tmp_path / "u.c"), *STRICT)
    assert_follows(name, library.evaluate(X[:, None]), library.gradient(X[:, None]))


def test_a_verifier_is_refused(name, tmp_path):
    with pytest.raises(f2r.Fem2ReluError):
        f2r.to_vnnlib(neuron(name), tmp_path / "u.vnnlib", [(0, 1)])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ends", [(-6, -2), (-2, 0.5), (-0.5, 3)])
def test_ranges_hold_its_values(name, ends):
    low, high, *_ = calculus.ranges(neuron(name).with_info(box=(ends,)))
    values = FORMULAS[name][0](np.linspace(*ends, 100_001))
    assert values.min() - 0.05 <= low[0] <= values.min() and values.max() <= high[0] <= values.max() + 0.05


def test_a_bound_passes_through_it(name):
    line = f2r.Mesh([0, 0.5, 1], [[0, 1], [1, 2]])
    field = f2r.compile(f2r.interpolate(line, "6 * x^2 - 3", 2), tol=1e-3)
    net = calculus.concatenate(neuron(name), field)
    x = np.linspace(0, 1, 2001)
    assert abs(net(x) - FORMULAS[name][0](6 * x**2 - 3)).max() <= net.error_bound <= 1.2 * field.error_bound


def test_a_compiled_field_passes_through_it(name):
    mesh = f2r.Mesh(np.linspace(0, 1, 9), np.arange(8)[:, None] + [0, 1])
    values = 1e4 * np.random.default_rng(0).normal(size=9)
    net = calculus.parallel(f2r.compile(f2r.FEFunction(mesh, values)), neuron(name))
    x = np.linspace(0, 1, 101)
    expected = np.column_stack([np.interp(x, mesh.points[:, 0], values), FORMULAS[name][0](x)])
    for result in net(x), net.forward(x), calculus.prune(net)(x):
        assert (abs(result - expected) <= [1e-6, 1e-10]).all()


def test_the_bound_of_a_field_counts_its_passage(name):
    mesh = f2r.Mesh(np.linspace(0, 1, 9), np.arange(8)[:, None] + [0, 1])
    values = np.random.default_rng(0).normal(size=9)
    field = f2r.compile(f2r.FEFunction(mesh, values))
    net = calculus.parallel(field, calculus.concatenate(neuron(name), field))
    x = np.linspace(0, 1, 1001)
    assert abs(net(x)[:, 0] - np.interp(x, mesh.points[:, 0], values)).max() <= net[0].error_bound < 1e-8


def test_padding_holds_far_from_the_usual_size(name):
    net = calculus.parallel(calculus.affine([[1.0]]), calculus.concatenate([neuron(name)] * 3))
    assert set(net.hidden.activations) == {name}
    x = np.concatenate([np.linspace(-1, 1, 201), np.linspace(-999, 999, 201)])
    assert (abs(net(x)[:, 0] - x) <= 1e-10 + 3e-8 * abs(x)).all()
