"""Results of the algebra run in every backend as they do in `net(x)`."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from c_library import COMPILER, CLibrary
from shapes import grid, lshape

import fem2relu as f2r
from fem2relu import calculus

X = np.random.default_rng(0).uniform(-1.4, 1.4, (500, 2))


@cache
def compiled(cells, degree=1, **options):
    rng = np.random.default_rng(cells)
    mesh = f2r.Mesh(*(lshape(4) if cells == 4 else grid(cells)))
    return f2r.compile(f2r.interpolate(mesh, lambda x: rng.uniform(-1, 1, (len(x), 2)), degree), **options)


RESULTS = {
    "shifted": lambda: 3 * compiled(4) + [1, -2],
    "shifted at degree 2": lambda: 1 - compiled(4, 2),
    "one mesh": lambda: compiled(4)[0] ** 2 + compiled(4)[1] * calculus.maximum(compiled(4), 0),
    "two meshes": lambda: compiled(4, 2)[0] * (compiled(3) + compiled(4)),
    "a sum on two meshes": lambda: compiled(3) - compiled(4),
    "mlp": lambda: compiled(4, construction="mlp") / 3 + 1,
    "a product of an mlp": lambda: compiled(4, construction="mlp") ** 2,
}


def in_torch(net, _):
    torch = pytest.importorskip("torch")
    return f2r.to_torch(net)(torch.from_numpy(X)).detach().numpy()


def in_onnx(net, folder):
    runtime = pytest.importorskip("onnxruntime")
    f2r.to_onnx(net, folder / "net.onnx", dtype="float64")
    session = runtime.InferenceSession(folder / "net.onnx")
    return session.run(None, {session.get_inputs()[0].name: X})[0]


def in_jax(net, _):
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        return np.asarray(jax.jit(f2r.to_jax(net))(X))


def in_c(net, folder):
    if COMPILER is None:
        pytest.skip("needs a C compiler")
    return CLibrary(net, f2r.to_c(net, folder / "net.c")).evaluate(X)


# JAX takes seconds to compile each.
@pytest.mark.parametrize(("name", "run"), [*product(RESULTS, [in_torch, in_onnx, in_c]), ("one mesh", in_jax)])
def test_an_export_equals_the_plain_pass(name, run, tmp_path):
    net = RESULTS[name]()
    np.testing.assert_allclose(net(X), net.forward(X), rtol=0, atol=1e-10)
    np.testing.assert_allclose(run(net, tmp_path), net.forward(X), rtol=0, atol=1e-10)


def test_the_values_of_a_linear_combination_can_be_trained():
    torch = pytest.importorskip("torch")
    net = 3 * compiled(4)[0] - compiled(4)[1] + 1
    inside = X[net.covers(X)]
    found = f2r.to_torch(net, trainable="values")(torch.from_numpy(inside)).detach().numpy()
    np.testing.assert_allclose(found.ravel(), net(inside), rtol=0, atol=1e-12)
