"""The MLP in torch and ONNX, and back from torch. Fields are compared with barycentric sums by numpy."""

import copy
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import shapes
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import cell_gradients
from torch import nn

import fem2relu as f2r
from fem2relu.backends.onnx import model
from fem2relu.errors import InputError, LimitError, ToleranceError

STANDARD = {"aten.linear.default", "aten.relu.default"}


@cache
def field(components=()):
    points, cells = shapes.lshape(6)
    return f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, (len(points), *components)))


@cache
def mlp(dtype="float64", components=()):
    return f2r.compile(field(components), construction="mlp", dtype=dtype)


def samples(u, dtype):
    """Points that are numbers of this type, and (n, k) the field there."""
    x, cells, _ = shapes.sample(u.mesh.points, u.mesh.cells, 300, np.random.default_rng(1))
    corners = u.mesh.points[u.mesh.cells[cells]]
    x = (0.99 * x + 0.01 * corners.mean(axis=1)).astype(dtype)
    matrices = np.concatenate([corners, np.ones((len(x), 3, 1))], axis=2).mT
    weights = np.linalg.solve(matrices, np.column_stack([x, np.ones(len(x))])[:, :, None])[:, :, 0]
    return x, np.einsum("ni,ni...->n...", weights, u.values[u.mesh.cells[cells]]).reshape(len(x), -1)


def error_of(module, dtype):
    x, expected = samples(field(), dtype)
    return abs(module(torch.from_numpy(x)).detach().numpy() - expected).max()


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    return request.param


def test_the_module_is_linear_and_relu_in_the_networks_type(dtype):
    net = mlp(dtype)
    module = f2r.to_torch(net)
    assert isinstance(module, nn.Sequential)
    assert [type(child) for child in module] == [nn.Linear, nn.ReLU] * (net.num_layers - 1) + [nn.Linear]
    assert {parameter.dtype for parameter in module.parameters()} == {getattr(torch, dtype)}
    assert sum(tensor.numel() for tensor in module.state_dict().values()) == net.num_parameters
    assert error_of(module, dtype) <= net.error_bound
    assert error_of(module[:], dtype) <= net.error_bound

    x = torch.from_numpy(samples(field(), dtype)[0])
    assert module.contains(x).all() and not module.contains(x + 5).any()
    assert [module(points).dtype for points in (x.float(), x.double())] == [torch.float32, torch.float64]
    assert module.to("meta")(x.to("meta")).shape == (len(x), 1)
    with pytest.raises(InputError, match=r"shape \(\.\.\., 2\)"):
        module(torch.zeros(4, 3))


def test_no_cast_goes_below_the_type_that_it_was_built_for(dtype):
    module = f2r.to_torch(mlp(dtype))
    assert module.half()[0].weight.dtype == getattr(torch, dtype)
    assert module.double()[0].weight.dtype == torch.float64
    assert module.float()[0].weight.dtype == getattr(torch, dtype)
    assert error_of(module, dtype) <= mlp(dtype).error_bound


def test_autograd_gives_the_gradient_of_a_cell_at_each_node(dtype):
    u = field()
    x = torch.tensor(u.mesh.points.astype(dtype), requires_grad=True)
    f2r.to_torch(mlp(dtype))(x).sum().backward()
    gradients = cell_gradients(u.mesh.points, u.mesh.cells, u.values)
    misses = np.full(len(x), np.inf)
    np.minimum.at(misses, u.mesh.cells, abs(x.grad.numpy()[u.mesh.cells] - gradients[:, None]).max(axis=2))
    assert misses.max() < 1e3 * np.finfo(dtype).eps * abs(gradients).max()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_other_tools_get_standard_operators(dtype, tmp_path):
    net = mlp(dtype)
    module = f2r.to_torch(net)
    x = torch.from_numpy(samples(field(), dtype)[0])
    program = torch.export.export(module, (x,))
    traced = torch.jit.trace(module, x)
    compiled = torch.compile(module, backend="eager", fullgraph=True)
    copies = copy.deepcopy(module), pickle.loads(pickle.dumps(module))
    for form in program.module(), traced, torch.jit.script(module), torch.fx.symbolic_trace(module), compiled, *copies:
        assert error_of(form, dtype) <= net.error_bound
    assert {str(node.target) for node in program.graph.nodes if node.op == "call_function"} == STANDARD
    assert {node.kind() for node in traced.inlined_graph.nodes()} == {"prim::GetAttr", "aten::linear", "aten::relu"}

    torch.onnx.export(module, (x,), tmp_path / "u.onnx", input_names=["x"], dynamo=False)
    assert {node.op_type for node in onnx.load(tmp_path / "u.onnx").graph.node} - {"Identity"} == {"Gemm", "Relu"}
    assert abs(run_file(tmp_path / "u.onnx", x.numpy()) - samples(field(), dtype)[1]).max() <= net.error_bound

    torch.save(module.state_dict(), tmp_path / "u.pt")
    bare = nn.Sequential(*copy.deepcopy(module))
    nn.init.zeros_(bare[0].weight)
    bare.load_state_dict(torch.load(tmp_path / "u.pt"))
    assert error_of(bare, dtype) <= net.error_bound


def precisions():
    return torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision


@pytest.fixture
def lowered():
    """The user has allowed TF32 on GPUs and bfloat16 on CPUs."""
    torch.set_float32_matmul_precision("medium")
    yield precisions()
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"


def test_float32_keeps_all_its_bits_and_the_users_settings(lowered):
    net = mlp("float32")
    module = f2r.to_torch(net)
    seen = set()
    module[-1].register_forward_hook(lambda *_: seen.add(precisions()))
    with torch.autocast("cpu"):
        assert error_of(module, "float32") <= net.error_bound < 1e-3
        assert error_of(lambda x: nn.Sequential(*module)(x).float(), "float32") > 1e-3
    seen.clear()
    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(error_of, [module] * 9, ["float32"] * 9)) <= net.error_bound
    assert error_of(torch.compile(module, backend="eager"), "float32") <= net.error_bound
    assert seen == {("ieee", "ieee")}

    module[0].register_forward_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        error_of(module, "float32")
    assert precisions() == lowered and torch.get_float32_matmul_precision() == "medium"


def test_a_setting_that_was_inherited_stays_so():
    with torch.backends.flags(fp32_precision="tf32"):
        assert error_of(f2r.to_torch(mlp("float32")), "float32") <= mlp("float32").error_bound
        assert precisions() == ("tf32", "tf32")
    assert precisions() == ("none", "none")


@pytest.mark.parametrize("options", [{"dense": False}, {"dense": False, "trainable": "all"}])
def test_the_sparse_forms_can_be_asked_for(options):
    module = f2r.to_torch(mlp(), **options)
    assert not isinstance(module, nn.Sequential)
    assert error_of(lambda x: module(x)[:, None], "float64") <= mlp().error_bound


def test_it_has_no_nodal_values_to_change():
    for job in lambda: f2r.to_torch(mlp(), trainable="values"), lambda: mlp().with_values(field().values):
        with pytest.raises(InputError, match=r'An MLP has no hats.*construction "auto"'):
            job()


def run_file(path, x):
    (values,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    return values


@pytest.mark.parametrize("components", [(), (3,)])
def test_the_file_is_gemm_and_relu_in_the_networks_type(dtype, components, tmp_path):
    net = mlp(dtype, components)
    export = f2r.to_onnx(net, tmp_path / "u.onnx")
    saved = onnx.load(export.path)
    assert [node.op_type for node in saved.graph.node] == ["Gemm", "Relu"] * (net.num_layers - 1) + ["Gemm"]
    assert (export.dense, export.dtype, export.input_dtype, export.outputs) == (True, dtype, dtype, ("u",))
    x, expected = samples(field(components), dtype)
    assert (abs(run_file(export.path, x) - expected) <= net.error_budget.by_output).all()
    assert export.max_error <= net.error_bound and export.tol < 2 * net.error_bound

    settings = json.loads({entry.key: entry.value for entry in saved.metadata_props}.get("settings", "{}"))
    assert settings == export.settings
    assert ("use_tf32=0" in settings.get("onnxruntime", "")) == (dtype == "float32")


def test_arguments_win_over_the_defaults(tmp_path):
    net, path = mlp("float32"), tmp_path / "u.onnx"
    x, expected = samples(field(), "float32")
    for options in {"dtype": "float64"}, {"input_dtype": "float64"}, {"dense": False}, {"tol": 1e-3}:
        export = f2r.to_onnx(net, path, **options)
        assert {key: getattr(export, key) for key in options} == options
        assert abs(run_file(path, x.astype(export.input_dtype)) - expected).max() <= net.error_bound


def test_a_file_is_held_to_the_bound_of_each_component(tmp_path, monkeypatch):
    u = f2r.FEFunction(field().mesh, field((3,)).values * [1, 1e-9, 1])
    net = f2r.compile(u, construction="mlp")
    weight, bias, _ = net.layers[-1]
    wrong = net.with_output(weight, bias + np.array([0, 1e-16, 0]))
    build = model.build_model
    monkeypatch.setattr(model, "build_model", lambda _, *others, **options: build(wrong, *others, **options))
    with pytest.raises(ToleranceError, match="Nothing was written"):
        f2r.to_onnx(net, tmp_path / "u.onnx")


def test_a_float64_file_may_not_use_up_the_tolerance_of_the_products(tmp_path):
    net = f2r.compile(f2r.interpolate(field().mesh, "x*y", degree=2), construction="mlp", tol=1e-3)
    assert f2r.to_onnx(net, tmp_path / "u.onnx").tol < 1e-8 < 1e-6 < net.error_bound


def test_refusals_name_the_way_out(tmp_path):
    with pytest.raises(ToleranceError, match=r'built for float64\. Compile it with dtype="float32"'):
        f2r.to_onnx(mlp(), tmp_path / "u.onnx", dtype="float32", tol=1e-9)
    for export in f2r.to_torch, lambda net, **options: f2r.to_onnx(net, tmp_path / "u.onnx", **options):
        with pytest.raises(LimitError, match='construction "mlp"'):
            export(f2r.compile(field()), dense=True, max_bytes=1000)
        with pytest.raises(LimitError, match="Raise max_bytes"):
            export(mlp(), max_bytes=1000)


def test_our_module_comes_back_whole_unless_it_was_trained(dtype):
    net = mlp(dtype).with_info(names=("T",))
    module = f2r.to_torch(net)
    back = f2r.Network(module)
    assert back.info == net.info and f2r.verify(back, field())

    with torch.no_grad():
        module[-1].bias += 1
    trained = module.to_network()
    x, expected = samples(field(), dtype)
    assert abs(trained(x) - expected[:, 0] - 1).max() < 1e-4
    assert (trained.error_bound, trained.info.degree, trained.names, trained.info.dtype) == (None, None, ("T",), dtype)
    assert trained.contains(x).all() and not trained.contains(x + 5).any()


def test_the_dense_form_of_a_sparse_network_comes_back(case):
    back = f2r.Network(f2r.to_torch(case.net, dense=True))
    assert np.array_equal(back.forward(case.points).ravel(), case.net.forward(case.points).ravel())


PARTS = [nn.ReLU, nn.ReLU, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.GELU, nn.Identity, nn.Flatten, nn.Dropout]


@given(st.lists(st.sampled_from([*PARTS, 1, 2, 5]), max_size=8), st.booleans(), st.integers(0, 8), st.integers(0, 8))
def test_any_sequential_comes_back(recipe, is_double, first_linear, cut):
    torch.manual_seed(0)
    parts, width = [], 3
    for part in [*recipe[:first_linear], 4, *recipe[first_linear:]]:
        if isinstance(part, int):
            parts.append(nn.Linear(width, part, bias=part != 2))
            width = part
        else:
            parts.append(part())
    dtype = "float64" if is_double else "float32"
    module = nn.Sequential(nn.Sequential(*parts[:cut]), *parts[cut:]).to(getattr(torch, dtype)).eval()
    net = f2r.Network(module)
    assert net.info.dense and net.info.dtype == dtype

    x = torch.randn(20, 3, dtype=torch.float64, requires_grad=True)
    values = module.double()(x)
    values[:, 0].sum().backward()
    points = x.detach().numpy()
    assert np.allclose(net(points).reshape(20, -1), values.detach(), rtol=0, atol=1e-13)
    assert np.allclose(net.gradient(points).reshape(20, -1, 3)[:, 0], x.grad, rtol=0, atol=1e-13)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def hooked():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(lambda _, x, y: 2 * y)
    return layer


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (nn.Sequential(nn.ReLU(), nn.GELU("tanh")), r"module\[1\]\[1\], of the class GELU, is no layer"),
        (nn.Softplus(beta=2), "default settings"),
        (Residual(nn.ReLU()), "Residual, is no layer"),
        (nn.Flatten(0), "keeps the batch"),
        (nn.Dropout(), r"module.eval\(\)"),
        (nn.Linear(3, 1), "takes 3 inputs"),
        (nn.Linear(2, 1, device="meta"), "no real numbers"),
        (nn.LazyLinear(2), "has a hook"),
        (hooked(), "has a hook"),
    ],
)
def test_other_modules_are_refused(part, message):
    with pytest.raises(InputError, match=message):
        f2r.Network(nn.Sequential(nn.Linear(2, 2), part))
    with pytest.raises(InputError, match="no Linear"):
        f2r.Network(nn.Sequential(nn.ReLU()))


def test_a_network_does_not_load_torch():
    code = "import sys, fem2relu; fem2relu.Network([([[1.0]], 0)]); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
