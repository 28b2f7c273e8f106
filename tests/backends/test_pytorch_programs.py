"""A user's model that holds a field, compiled, exported, and on a device that holds no data."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import shapes
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.func import jacrev, vmap

import fem2relu as f2r

FREE_BATCH = ({0: torch.export.Dim("batch")},)


class Model(nn.Module):
    """3 · field(2x) where 2x lies in the mesh, and that less 1 elsewhere."""

    def __init__(self, net, **options):
        super().__init__()
        self.field = f2r.to_torch(net, **options)
        self.factor = nn.Parameter(torch.tensor(3.0, dtype=torch.float64))

    def forward(self, x):
        return self.factor * self.field(2 * x).reshape(x.shape[0]) - (~self.field.contains(2 * x)).double()


def expected(net, x):
    return 3 * net.forward(2 * x) - ~net.contains(2 * x)


def gradient(function, points):
    x = torch.tensor(points, requires_grad=True)
    return torch.autograd.grad(function(x).sum(), x)[0]


def batches(dim):
    """With points in the collar, with none, of the sizes that torch treats apart, and far away."""
    x = np.random.default_rng(0).uniform(-0.9, 0.9, (300, dim))
    return [x, abs(x[:50]) / 2, x[:1], x[:0], np.array([[np.nan, 0.1], [1e300, 0.0], [0.1, 0.2]])[:, :dim].copy()]


@pytest.fixture
def square(random_function):
    return f2r.compile(random_function(shapes.grid(2)))


@pytest.fixture
def line(random_function):
    """Tracing takes time, and least in 1D."""
    return f2r.compile(random_function(shapes.grid(4, 1)))


def test_no_number_is_read_on_the_meta_device(case):
    module = f2r.to_torch(case.net).to("meta")
    x = torch.empty(5, case.net.num_inputs, device="meta", requires_grad=True)
    module(x).sum().backward()
    assert (x.grad.device.type, module.contains(x).device.type) == ("meta", "meta")


def test_no_form_reads_a_number_on_the_meta_device(square, form):
    model = Model(square, **form).to("meta")
    x = torch.empty(5, 2, device="meta", requires_grad=True)
    model(x).sum().backward()
    assert {tensor.grad.device.type for tensor in (x, *model.parameters())} == {"meta"}


def test_fixed_shapes_give_the_same_and_never_count(case, monkeypatch):
    module, fixed = (f2r.to_torch(case.net, fixed_shapes=fixed) for fixed in (False, True))
    points = case.points[::3]
    x = torch.tensor(points)
    values, slopes, inside = module(x), gradient(module, points), module.contains(x)
    monkeypatch.setattr(torch.Tensor, "nonzero", None)
    assert_allclose(fixed(x), values, rtol=1e-12, atol=1e-12)
    assert_allclose(gradient(fixed, points), slopes, rtol=1e-12, atol=1e-12)
    assert_array_equal(fixed.contains(x), inside)


def test_one_compiled_graph(line, general_form):
    compiled = torch.compile(
        Model(line, **general_form), backend="eager" if general_form else "aot_eager", fullgraph=True
    )
    for x in batches(1)[0], batches(1)[0] / 10:
        assert_allclose(gradient(compiled, x), 6 * line.gradient(2 * x), rtol=1e-10, atol=1e-10)


def test_one_compiled_graph_of_a_transform(line):
    x = batches(1)[0]
    compiled = torch.compile(vmap(jacrev(f2r.to_torch(line))), backend="eager", fullgraph=True)
    assert_allclose(compiled(torch.tensor(x)), line.gradient(x), rtol=1e-10, atol=1e-10)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_inductor(line):
    x = batches(1)[0]
    compiled = torch.compile(f2r.to_torch(line), fullgraph=True)
    assert_allclose(compiled(torch.tensor(x)), line.forward(x), rtol=0, atol=1e-12)


def test_an_exported_program_has_the_slope_of_a_cell_at_nodes(general_form):
    module = f2r.to_torch(f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(4, 1)), "1 + 2*x")), **general_form)
    nodes = shapes.grid(4, 1)[0]
    assert_allclose(gradient(torch.export.export(module, (torch.tensor(nodes),)).module(), nodes), 2, rtol=1e-12)


def test_an_exported_program_runs_where_fem2relu_is_not(square, tmp_path):
    program = torch.export.export(Model(square), (torch.zeros(4, 2, dtype=torch.float64),), dynamic_shapes=FREE_BATCH)
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save([torch.tensor(x) for x in batches(2)], tmp_path / "x.pt")
    script = (
        "import sys; sys.modules['fem2relu'] = None\n"
        "import torch\n"
        "model = torch.export.load('model.pt2').module()\n"
        "torch.save([model(x).detach() for x in torch.load('x.pt')], 'y.pt')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for x, found in zip(batches(2), torch.load(tmp_path / "y.pt"), strict=True):
        assert_allclose(found, expected(square, x), rtol=0, atol=1e-12)


@pytest.mark.slow
def test_one_compiled_graph_with_many_colours(random_function):
    net = f2r.compile(random_function(shapes.delaunay(25), 2), activation="relu2")
    compiled = torch.compile(Model(net), backend="eager", fullgraph=True)
    x = batches(2)[0]
    assert_allclose(gradient(compiled, x), 6 * net.gradient(2 * x), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("trainable", [None, ("values", "points")], ids=["fixed", "layer"])
def test_a_transform_of_a_whole_model(square, trainable):
    x = 0.01 + 0.48 * np.random.default_rng(0).random((20, 1, 2))
    slopes = vmap(jacrev(Model(square, trainable=trainable)))(torch.tensor(x))
    assert_allclose(slopes.detach().reshape(-1, 2), 6 * square.gradient(2 * x[:, 0]), rtol=1e-10, atol=1e-10)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_onnx_from_a_layer_whose_nodes_have_moved(line, tmp_path):
    layer = f2r.to_torch(line, trainable=("values", "points")).eval()
    layer.points.data = layer.points.data**2
    example = torch.zeros(4, 1, dtype=torch.float64)
    torch.onnx.export(layer, (example,), tmp_path / "layer.onnx", dynamic_shapes=FREE_BATCH, verbose=False)
    x = np.random.default_rng(0).random((50, 1))
    (found,) = onnxruntime.InferenceSession(tmp_path / "layer.onnx").run(None, {"x": x})
    nodes, values = layer.points.detach()[:, 0], layer.values.detach()
    assert_allclose(found, np.interp(x[:, 0], nodes, values), rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_onnx_from_torch(line, tmp_path):
    example = torch.zeros(4, 1, dtype=torch.float64)
    torch.onnx.export(Model(line).eval(), (example,), tmp_path / "model.onnx", dynamic_shapes=FREE_BATCH, verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for x in batches(1):
        assert_allclose(session.run(None, {"x": x})[0], expected(line, x), rtol=0, atol=1e-12)
