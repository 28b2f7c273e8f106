"""Operations on an MLP are right, and what they claim of its form and its type is true."""

from functools import cache

import numpy as np
import pytest
from oracles import cell_gradients
from shapes import lshape, sample

import fem2relu as f2r
from fem2relu import calculus

POINTS, CELLS = lshape(4)
# With zeros among the values, a layer that carries them has its kinks at nodes.
VALUES = np.random.default_rng(0).integers(-2, 3, (len(POINTS), 2)) * [0.3, 0.7]


@cache
def compiled(column, dtype, construction="mlp"):
    u = f2r.FEFunction(f2r.Mesh(POINTS, CELLS), VALUES if column is None else VALUES[:, column])
    return f2r.compile(u, construction=construction, dtype=dtype)


#: The operation on the MLP of both columns, its weights on the columns, and whether it stays dense.
OPERATIONS = {
    "output": (lambda net: net.output(1), [0, 1], True),
    "prune": (lambda net: calculus.prune(net.output(0)), [1, 0], True),
    "scale": (lambda net: calculus.scale(net.output(0), 0.1), [0.1, 0], True),
    "affine": (lambda net: calculus.concatenate(calculus.affine([[0.1, -0.3]]), net), [0.1, -0.3], True),
    "pad": (lambda net: calculus.pad(net.output(0), net.num_layers + 2), [1, 0], False),
    "add": (lambda net: calculus.add(net.output(0), compiled(1, net.info.dtype)), [1, 1], False),
    "add hats": (lambda net: calculus.add(net.output(0), compiled(1, "float64", "fan")), [1, 1], False),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_is_right_and_true_to_its_info(name, dtype, tmp_path):
    operation, factors, is_dense = OPERATIONS[name]
    net = compiled(None, dtype)
    f2r.save(operation(net), tmp_path / "u.safetensors")
    result = f2r.load(tmp_path / "u.safetensors")
    assert result.info.dense == is_dense
    assert all((weight.data.astype(result.info.dtype) == weight.data).all() for weight, _, _ in result.layers)
    assert name != "output" or result.info.dtype == dtype

    nodal = VALUES @ factors
    x, cells, weights = sample(POINTS, CELLS, 300, np.random.default_rng(1))
    expected = (weights * nodal[CELLS[cells]]).sum(axis=1)
    for values in result(x), result.forward(x):
        assert abs(values.ravel() - expected).max() <= result.error_bound <= 4 * net.error_bound + 1e-11
    assert result.contains(x).all() and not result.contains(x + 5).any()

    inner = POINTS[CELLS].mean(axis=1)
    assert np.allclose(result.gradient(inner).reshape(-1, 2), cell_gradients(POINTS, CELLS, nodal), atol=1e-4)
