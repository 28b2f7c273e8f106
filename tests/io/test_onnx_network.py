"""Dense ONNX files of other programs are read as onnxruntime runs them."""

from contextlib import suppress

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import fem2relu as f2r
from fem2relu.errors import FileError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 2))


def numbers(*shape):
    return RNG.normal(size=shape)


def write_chain(path, *steps, shape=("batch", 2)):
    """Each step is a kind, its operands with None for the values so far, and its attributes."""
    nodes, constants = [], []
    for number, (kind, operands, attributes) in enumerate(steps):
        names = [f"v{number}" if array is None else f"c{number}_{k}" for k, array in enumerate(operands)]
        pairs = zip(operands, names, strict=True)
        constants += [numpy_helper.from_array(np.asarray(array), name) for array, name in pairs if array is not None]
        nodes.append(helper.make_node(kind, names, [f"v{number + 1}"], **attributes))
    source = helper.make_tensor_value_info("v0", TensorProto.DOUBLE, shape)
    result = helper.make_tensor_value_info(f"v{len(steps)}", TensorProto.DOUBLE, None)
    graph = helper.make_graph(nodes, "chain", [source], [result], constants)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


RELU = ("Relu", [None], {})
CHAINS = {
    "Gemm": [
        ("Gemm", [None, numbers(5, 2), numbers(5)], {"transB": 1, "alpha": 0.5, "beta": 3.0}),
        RELU,
        ("Gemm", [None, numbers(5, 3)], {}),
    ],
    "MatMul and Add": [("MatMul", [None, numbers(2, 4)], {}), ("Add", [numbers(1, 4), None], {}), RELU],
    "scaled inputs": [
        ("Sub", [None, numbers(2)], {}),
        ("Div", [None, numbers(2)], {}),
        ("Flatten", [None], {}),
        RELU,
        ("Mul", [numbers(), None], {}),
        ("Sub", [numbers(2), None], {}),
        ("Add", [None, numbers(2)], {}),
    ],
    "one output": [RELU, ("Reshape", [None, [-1, 2]], {}), ("MatMul", [None, numbers(2)], {})],
}


@pytest.mark.parametrize("name", CHAINS)
def test_the_values_are_those_of_onnxruntime(name, tmp_path):
    path = write_chain(tmp_path / "a.onnx", *CHAINS[name])
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"v0": X})
    assert f2r.read_onnx(path)(X).ravel() == pytest.approx(expected.ravel(), abs=1e-12)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([("LeakyRelu", [None], {})], "type LeakyRelu"),
        ([("Mul", [None, None], {})], "type Mul"),
        ([("Div", [numbers(2), None], {})], "type Div"),
        ([("Div", [None, [0.0, 1.0]], {})], "finite"),
        ([("Add", [None, numbers(50, 2)], {})], "type Add"),
        ([("MatMul", [numbers(2, 50), None], {})], "type MatMul"),
        ([("MatMul", [None, numbers(3, 3)], {})], "for 2 values"),
        ([("Cast", [None], {"to": TensorProto.INT32}), RELU], "type Cast"),
        ([("Reshape", [None, [2, -1]], {}), ("MatMul", [None, numbers(2, 2)], {})], "type Reshape"),
    ],
)
def test_what_is_no_chain_of_layers_is_refused(steps, message, tmp_path):
    path = write_chain(tmp_path / "a.onnx", *steps)
    with pytest.raises(FileError, match=message):
        f2r.read_onnx(path)


def test_a_damaged_file_is_read_or_refused(tmp_path):
    path = write_chain(tmp_path / "a.onnx", *CHAINS["Gemm"], *CHAINS["scaled inputs"][3:5])
    whole = path.read_bytes()
    rng = np.random.default_rng(1)
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        with suppress(FileError):
            f2r.read_onnx(path)
