"""ONNX files, run in onnxruntime beside the plain pass."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fem2relu as f2r
from fem2relu.backends.onnx import model
from fem2relu.errors import InputError, LimitError, MissingExtraError, ToleranceError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "u.onnx"


def run(path, points):
    session = onnxruntime.InferenceSession(path)
    (given,) = session.get_inputs()
    values = session.run(None, {given.name: points.astype("f8" if given.type == "tensor(double)" else "f4")})
    return dict(zip((output.name for output in session.get_outputs()), values, strict=True))


@pytest.mark.parametrize("dense", [False, True])
def test_onnxruntime_equals_the_plain_pass(case, dense, path):
    export = f2r.to_onnx(case.net, path, dense=dense)
    onnx.checker.check_model(path, full_check=True)
    assert isinstance(export, f2r.OnnxExport)
    assert export.size == path.stat().st_size
    session = onnxruntime.InferenceSession(path)
    unusual = case.points[:4].copy()
    unusual[:3, -1] = np.nan, np.inf, -np.inf
    for points in case.points, case.points[:1], case.points[:0], *[unusual] * (not dense):
        expected = case.net.forward(points).reshape(len(points), case.net.num_outputs)
        assert_allclose(session.run(["u"], {"x": points})[0], expected, rtol=0, atol=1e-10, strict=True)


def test_float32_and_inside_follow_the_network(case, path):
    x = np.vstack([case.points, np.full((2, case.net.num_inputs), [[np.nan], [-np.inf]])]).astype(np.float32)
    expected = case.net.forward(x).reshape(len(x), -1)
    f2r.to_onnx(case.net, path, dtype="float32", inside=True)
    found = run(path, x)
    assert_allclose(found["u"], expected.astype(np.float32), rtol=2e-7, atol=1e-10, strict=True)
    assert_array_equal(found["inside"], np.append(case.net.contains(x[:-2]), [False, False]), strict=True)
    assert [output.shape for output in run(path, x[:0]).values()] == [expected[:0].shape, (0,)]


def test_float32_at_degree_2_keeps_its_digits_far_from_the_origin(random_function, path):
    points, cells = shapes.delaunay(40)
    net = f2r.compile(random_function((points + 20.1, cells), 2))
    f2r.to_onnx(net, path, dtype="float32", tol=1.0)
    x = (20.1 + [0.2, 0.3, 0.5] @ points[cells]).astype(np.float32)
    assert np.median(abs(run(path, x)["u"][:, 0] - net.forward(x))) < 1e-6


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_dense_form_has_only_gemm_and_relu(random_function, dtype, path):
    f2r.to_onnx(f2r.compile(random_function(shapes.lshape(2))), path, dense=True, dtype=dtype)
    assert {node.op_type for node in onnx.load(path).graph.node} == {"Gemm", "Relu"}


@pytest.mark.parametrize("order", [2, 3])
def test_a_power_of_relu_adds_only_mul_to_the_dense_form(order, path):
    f2r.to_onnx(f2r.Network([([[1.0], [-1.0]], 0, f"relu{order}"), ([[1.0, 2.0]], 0)]), path, dense=True)
    assert {node.op_type for node in onnx.load(path).graph.node} == {"Gemm", "Relu", "Mul"}
    assert run(path, np.array([[3.0], [-2.0]]))["u"][:, 0].tolist() == [3**order, 2 * 2**order]


def test_without_its_index_a_network_needs_only_opset_13(random_function, path):
    net = f2r.compile(random_function(shapes.lshape(2)))
    f2r.to_onnx(net, path)
    assert [(each.domain, each.version) for each in onnx.load(path).opset_import] == [("", 16)]

    f2r.to_onnx(f2r.Network(net.layers), path, box=[(-1, 1), (-1, 1)])
    written = onnx.load(path)
    assert [(each.domain, each.version) for each in written.opset_import] == [("", 13)]
    assert not re.search("Loop|NonZero|Scatter", onnx.printer.to_text(written))
    x = np.random.default_rng(0).uniform(-1.2, 1.2, (50, 2))
    assert_allclose(run(path, x)["u"][:, 0], net.forward(x), rtol=0, atol=1e-12)


@settings(max_examples=8)
@given(dim=st.integers(2, 3), nodes=st.integers(6, 40), degree=st.integers(1, 3), seed=st.integers(0, 1000))
def test_random_meshes_and_degrees(tmp_path_factory, random_function, dim, nodes, degree, seed):
    net = f2r.compile(random_function(shapes.delaunay(nodes, dim, seed=seed), degree))
    export = f2r.to_onnx(net, tmp_path_factory.mktemp("random") / "u.onnx")
    x = np.random.default_rng(seed).uniform(-0.2, 1.2, (200, dim))
    assert_allclose(run(export.path, x)["u"][:, 0], net.forward(x), rtol=0, atol=1e-9)


def test_the_sparse_form_is_linear_in_the_weights(random_function, path):
    net = f2r.compile(random_function(shapes.delaunay(3000)))
    assert f2r.to_onnx(net, path).size < 16 * net.num_weights


def test_the_limit_counts_the_tables_of_the_file(random_function, path, monkeypatch):
    net = f2r.compile(random_function(shapes.delaunay(1000)))
    size = f2r.to_onnx(net, path).size
    path.unlink()
    monkeypatch.setattr(model, "LARGEST_FILE", size // 2)
    with pytest.raises(LimitError, match=r"would take [\d.]+ kB.*coarser mesh"):
        f2r.to_onnx(net, path)
    assert not path.exists()


@pytest.mark.parametrize("degree", [1, 2])
def test_a_batch_of_several_parts_keeps_its_order(random_function, degree, path):
    net = f2r.compile(random_function(shapes.lshape(3), degree, (2,)))
    # Most of these lie outside the mesh, so that the loops within a part take several turns too.
    points = np.random.default_rng(0).uniform(-1.3, 1.3, (20_011, 2))
    f2r.to_onnx(net, path, inside=True)
    found = run(path, points)
    assert_allclose(found["u"], net(points), rtol=0, atol=1e-10)
    assert_array_equal(found["inside"], net.contains(points))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("shift", [0, 20.1])
@pytest.mark.parametrize("make", [shapes.grid, shapes.lshape])
def test_float32_needs_no_float64_and_leaves_no_gap_between_cells(dim, shift, make, path):
    points, cells = make(6 if dim == 2 else 2, dim)
    u = f2r.interpolate(f2r.Mesh(points / 3 + shift, cells), f"1 + (x - {shift}) * (y - {shift})")
    net = f2r.compile(u)
    f2r.to_onnx(net, path, dtype="float32")
    assert onnx.TensorProto.DOUBLE not in {table.data_type for table in onnx.load(path).graph.initializer}
    rng = np.random.default_rng(0)
    faces = rng.permuted(rng.choice(cells, 20_000), axis=1)[:, 1:]
    x = np.vstack([u.mesh.points, shapes.sample(u.mesh.points, faces, 20_000, rng)[0]]).astype(np.float32)
    assert_allclose(run(path, x)["u"][:, 0], net(x), rtol=0, atol=1e-5)


@pytest.mark.parametrize("options", [{"input_dtype": "float64"}, {"inside": True}])
def test_a_float32_file_that_needs_float64_anyway_computes_in_it(random_function, options, path):
    net = f2r.compile(random_function(shapes.lshape(2), 3))
    x = np.random.default_rng(0).uniform(-1, 1, (100, 2)).astype(np.float32)
    f2r.to_onnx(net, path, dtype="float32", **options)
    assert_allclose(run(path, x)["u"][:, 0], net.forward(x).astype(np.float32), rtol=2e-7, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("names", "outputs"),
    [
        (["T"], {"T": 1}),
        (["T", "flux[0]", "flux[1]"], {"T": 1, "flux": 2}),
        (["DEPL[DX]", "DEPL[DY]", "p[Pa]"], {"DEPL": 2, "p[Pa]": 1}),
        (["x", "p[1]", "x", "Temperatur °C"], {"x": 1, "p[1]": 1, "x_": 1, "Temperatur °C": 1}),
    ],
)
def test_each_field_is_a_named_output(random_function, names, outputs, path):
    u = random_function(shapes.grid(2), components=(len(names),))
    net = f2r.compile(u).with_values(u.values, names)
    points = np.random.default_rng(0).random((5, 2))
    assert f2r.to_onnx(net, path).outputs == tuple(outputs)
    found = run(path, points)
    assert {name: values.shape[1] for name, values in found.items()} == outputs
    assert_allclose(np.hstack(list(found.values())), u(points), atol=1e-12)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("scale", "shift", "input_dtype"), [(1, 0, None), (1e-9, 0, None), (100, 5e6, "float64")])
def test_float32_reports_its_error(random_function, dense, scale, shift, input_dtype, path):
    points, cells = shapes.lshape(3)
    u = random_function((scale * points + shift, cells))
    export = f2r.to_onnx(f2r.compile(u), path, dense=dense, dtype="float32", input_dtype=input_dtype)
    x, chosen, weights = shapes.sample(u.mesh.points, cells, 2000, np.random.default_rng(5))
    found = run(path, x)["u"][:, 0]
    assert found.dtype == np.float32
    assert export.max_error / 4 < abs(found - (weights * u.values[cells[chosen]]).sum(1)).max() < 2 * export.max_error
    assert export.max_error < 2e-5


def test_float32_past_the_tolerance_leaves_the_old_file(random_function, path):
    points, cells = shapes.grid(4)
    path.write_text("old")
    with pytest.raises(ToleranceError, match="input_dtype"):
        f2r.to_onnx(f2r.compile(random_function((100 * points + 5e6, cells))), path, dtype="float32")
    with pytest.raises(ToleranceError, match="float64"):
        f2r.to_onnx(f2r.compile(random_function(shapes.boundary_layer(around=6, layers=4))), path, dtype="float32")
    with pytest.raises(ToleranceError, match="1e-09"):
        f2r.to_onnx(f2r.compile(random_function((points, cells))), path, dtype=np.float32, tol=1e-9)
    with pytest.raises(ToleranceError):
        f2r.to_onnx(f2r.Network([([[1e60]], [0])]), path, dtype="float32")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_refusals(random_function, path):
    net = f2r.compile(random_function(shapes.grid(100)))
    with pytest.raises(LimitError, match=r"would take [\d.]+ GB"):
        f2r.to_onnx(net, path, dense=True)
    for options in {"dtype": "float16"}, {"dtype": "nonsense"}, {"input_dtype": "float32"}, {"tol": 0}, {"box": [0, 1]}:
        with pytest.raises(InputError):
            f2r.to_onnx(net, path, **options)


@pytest.mark.parametrize(("module", "extra"), [("onnx", "onnx"), ("onnxruntime", "onnx"), ("torch", "torch")])
def test_a_missing_extra_names_the_install_command(module, extra, path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    net = f2r.Network([([[1.0]], [0])])
    with pytest.raises(MissingExtraError, match=rf"pip install .*\[{extra}\]"):
        f2r.to_torch(net) if extra == "torch" else f2r.to_onnx(net, path)


def test_the_trial_run_is_silent_without_a_home_folder(path):
    script = f"import fem2relu as f2r; f2r.to_onnx(f2r.Network([([[1.0]], [0])]), {str(path)!r})"
    path.with_name("file").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    environment["HOME"] = str(path.with_name("file"))
    assert not subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True).stderr


def test_heavy_libraries_load_only_when_called_for():
    script = (
        "import sys, fem2relu as f2r; f2r.to_torch, f2r.to_jax, f2r.to_onnx, f2r.to_vnnlib, f2r.plot\n"
        "print(*{'torch', 'jax', 'onnx', 'onnxruntime', 'matplotlib'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", script]).split()
