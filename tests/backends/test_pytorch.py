import copy
import io
import pickle

import numpy as np
import pytest
import shapes
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.func import functional_call, grad, jacfwd, vmap

import fem2relu as f2r
from fem2relu.backends.pytorch import plain
from fem2relu.backends.pytorch.operations import TorchOperations
from fem2relu.errors import InputError, LimitError, MissingExtraError

SPARSE = pytest.mark.parametrize("trainable", [None, "values", "all"])


@pytest.fixture
def u(random_function):
    return random_function(shapes.lshape(2))


@pytest.fixture
def x():
    return torch.tensor(np.random.default_rng(2).uniform(-0.95, -0.05, (6, 2)))


def close(found, expected, tol=1e-10):
    found, expected = (np.asarray(v.detach() if torch.is_tensor(v) else v) for v in (found, expected))
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=tol, atol=tol)


def gradient(module, points):
    x = torch.tensor(points, requires_grad=True)
    return torch.autograd.grad(module(x).sum(), x)[0]


def test_every_form_equals_the_plain_pass(case):
    net = case.net
    x = torch.tensor(case.points)
    expected = net.forward(case.points)
    for trainable in [None, "all", *(["values"] if net.basis else [])]:
        close(f2r.to_torch(net, trainable=trainable)(x), expected)
    close(f2r.to_torch(net, dense=True)(x), expected.reshape(len(x), -1))


def test_a_network_that_outgrows_the_workspace_and_the_tables():
    """No neuron is active in the unit square, where the length of the tables is estimated."""
    rng = np.random.default_rng(0)
    net = f2r.Network([(-rng.random((1500, 2)), 0), (-rng.random((3, 1500)), 0, "identity"), (np.ones((1, 3)), 0)])
    points = -rng.random((5, 2))
    close(f2r.to_torch(net)(torch.tensor(points)), net.forward(points))


def test_gradcheck(u, x, form):
    module = f2r.to_torch(f2r.compile(u), **form)
    assert torch.autograd.gradcheck(module, x.requires_grad_(), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(module, x)


def test_gradients_to_the_values_are_the_hats(u, x):
    module = f2r.to_torch(f2r.compile(u), trainable="values")

    def evaluate(values, points):
        return functional_call(module, {"values": values}, points)

    hats = f2r.FEFunction(u.mesh, np.eye(len(u.values)))(x.numpy())
    close(jacfwd(evaluate)(module.values, x), hats)
    close(vmap(grad(evaluate), (None, 0))(module.values, x), hats)
    close(vmap(evaluate, (0, None))(torch.eye(len(u.values), dtype=torch.float64), x), hats.T)
    assert torch.autograd.gradgradcheck(evaluate, (module.values, x.requires_grad_()))


def test_an_ensemble_of_fields_on_one_mesh(u, x):
    net = f2r.compile(u)
    modules = [f2r.to_torch(net.with_values(factor * u.values), trainable="values") for factor in (1, 2)]
    found = vmap(lambda *state: functional_call(modules[0], state, x))(*torch.func.stack_module_state(modules))
    close(found, np.outer([1, 2], u(x.numpy())))


@SPARSE
def test_batches_of_any_shape(random_function, trainable):
    u = random_function(shapes.lshape(2), components=(3,))
    net = f2r.compile(u)
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (24, 2))
    module = f2r.to_torch(net, trainable=trainable)
    x = torch.tensor(points).reshape(2, 3, 4, 2)
    expected = net.forward(points).reshape(2, 3, 4, 3)
    close(module(x), expected)
    close(module(x.transpose(0, 2)), expected.swapaxes(0, 2))
    close(module(x[0, 0, 0]), expected[0, 0, 0])
    close(vmap(vmap(module), 2, 2)(x), expected)
    assert module(x[:, :0]).shape == (2, 0, 4, 3)
    assert vmap(module)(x[:0]).shape == (0, 3, 4, 3)
    with pytest.raises(InputError, match=r"\(\.\.\., 2\)"):
        module(x[..., :1])


def test_points_of_another_shape_or_kind_are_refused(u, x, form):
    module = f2r.to_torch(f2r.compile(u), **form)
    for wrong in x[:, :1].requires_grad_(), x[0, 0], x.T, 1j * x:
        for method in module, module.contains:
            with pytest.raises(InputError, match=r"\(\.\.\., 2\)|real numbers"):
                method(wrong)


def test_points_in_1d_need_no_last_axis(random_function):
    u = random_function(shapes.grid(5, 1))
    module = f2r.to_torch(f2r.compile(u))
    x = torch.linspace(0, 1, 7, dtype=torch.float64)
    for found in module(x), module(x[:, None]), vmap(module)(x), vmap(module)(x[:, None]):
        close(found, u(x.numpy()))


def test_a_point_that_is_not_finite_spoils_no_other(u, x):
    module = f2r.to_torch(f2r.compile(u), trainable="values")
    values = module(torch.cat([x, torch.tensor([[np.nan, 0], [0, np.inf]])]))
    close(values, np.append(u(x.numpy()), [np.nan, np.nan]))
    values[:-2].sum().backward()
    assert module.values.grad.sum().item() == pytest.approx(len(x))


@SPARSE
def test_copies_and_states(u, x, trainable):
    net = f2r.compile(u)
    module, other = (f2r.to_torch(n, trainable=trainable) for n in (net, net.with_values(np.ones(len(u.values)))))
    file = io.BytesIO()
    torch.save(module.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for same in copy.deepcopy(module), pickle.loads(pickle.dumps(module)), other:
        close(same(x), u(x.numpy()))
        close(same.to_network().forward(x.numpy()), u(x.numpy()))


def test_a_state_loads_whatever_values_were_zero(u, x):
    net = f2r.compile(u)
    module = f2r.to_torch(net.with_values(0 * u.values))
    module.load_state_dict(f2r.to_torch(net).state_dict())
    close(module(x), u(x.numpy()))
    with pytest.raises(InputError, match="other inputs, outputs or nodes"):
        module.load_state_dict(f2r.to_torch(f2r.calculus.identity(2, 2)).state_dict())


def test_the_module_computes_from_its_own_weights(u, x):
    module = f2r.to_torch(f2r.compile(u))
    assert not list(module.parameters())
    module.output_weight *= 2
    close(module(x), 2 * u(x.numpy()))
    close(module.to_network()(x.numpy()), 2 * u(x.numpy()))
    close(functional_call(module, {"output_weight": -module.output_weight}, x), -2 * u(x.numpy()))
    close(module(x), 2 * u(x.numpy()))
    with pytest.raises(InputError, match="has no gradient"):
        functional_call(module, {"output_weight": module.output_weight.clone().requires_grad_()}, x)
    module.weight *= 2
    with pytest.raises(InputError, match='trainable="all"'):
        module(x)


def test_stacked_states_must_be_of_one_network(u, x):
    net = f2r.compile(u)
    module, other = f2r.to_torch(net), f2r.to_torch(net.with_values(2 * u.values))
    run = vmap(lambda *state: functional_call(module, state, x))
    close(run(*torch.func.stack_module_state([other, other])), np.outer([2, 2], u(x.numpy())))
    close(module(x), u(x.numpy()))
    with pytest.raises(InputError, match="one network"):
        run(*torch.func.stack_module_state([module, other]))


@SPARSE
def test_large_batches_run_in_parts(u, trainable, monkeypatch):
    monkeypatch.setattr(plain, "PRODUCTS_AT_ONCE", 60_000)
    monkeypatch.setattr(TorchOperations, "points_at_once", lambda *_: 1000)
    module = f2r.to_torch(f2r.compile(u), trainable=trainable)
    points = np.random.default_rng(0).uniform(-0.99, -0.01, (500 if trainable == "all" else 6000, 2))
    close(gradient(module, points), u.gradient(points))
    close(grad(lambda x: module(x).sum())(torch.tensor(points)), u.gradient(points))


@pytest.mark.parametrize("arrays", [shapes.lshape(2), shapes.delaunay(12, 1)])
def test_trained_values_convert_back(arrays, random_function):
    u = random_function(arrays, components=(2,))
    module = f2r.to_torch(f2r.compile(f2r.FEFunction(u.mesh, u.values, names=["a", "b"])), trainable="values")
    close(module.values, u.values)
    optimiser = torch.optim.SGD(module.parameters(), lr=0.5)
    (module(torch.tensor(u.mesh.points)) - 3).square().sum().backward()
    optimiser.step()
    trained = module.to_function()
    close(trained.values, np.full_like(u.values, 3))
    assert_array_equal(trained.mesh.cells, u.mesh.cells)
    assert trained.names == module.to_network().names == ("a", "b")
    with pytest.raises(InputError, match="not the mesh"):
        module.to_function(f2r.Mesh(*shapes.grid(2)))


def test_every_weight_trains_and_converts_back(u, x):
    module = f2r.to_torch(f2r.compile(u), trainable="all")
    optimiser = torch.optim.Adam(module.parameters(), lr=1e-4)
    before = module(x).square().sum()
    before.backward()
    optimiser.step()
    assert all(parameter.grad.any() for parameter in module.parameters())
    assert module(x).square().sum() < before
    close(module(x), module.to_network()(x.numpy()))
    assert module.to_network().error_bound is None


def test_the_dense_form_is_ordinary_and_limited(u, random_function):
    module = f2r.to_torch(f2r.compile(u), dense=True)
    assert isinstance(module, torch.nn.Sequential)
    assert {type(part) for part in module} == {torch.nn.Linear, torch.nn.ReLU}
    with pytest.raises(LimitError, match=r"would take [\d.]+ GB"):
        f2r.to_torch(f2r.compile(random_function(shapes.grid(100))), dense=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_other_tools_see_only_the_children_of_the_dense_form(u, x):
    module = f2r.to_torch(f2r.compile(u), dense=True)
    expected = u(x.numpy())[:, None]
    traced = torch.jit.trace(module, x)
    with torch.no_grad():
        program = torch.export.export(module, (x,))
    for converted in traced, torch.jit.script(module), torch.fx.symbolic_trace(module), program.module():
        close(converted(x), expected)
    assert {node.kind() for node in traced.inlined_graph.nodes()} == {"prim::GetAttr", "aten::linear", "aten::relu"}
    operators = {str(node.target) for node in program.graph.nodes if node.op == "call_function"}
    assert operators == {"aten.linear.default", "aten.relu.default"}


def test_the_dense_form_can_be_sliced_extended_and_watched(u, x):
    module = f2r.to_torch(f2r.compile(u), dense=True)
    seen = []
    module[1].register_forward_hook(lambda child, inputs, output: seen.append(output))
    close(module[2:](module[:2](x.requires_grad_())), u(x.detach().numpy())[:, None])
    close(seen[0], module[0](x).relu())
    last = torch.nn.Linear(1, 1, bias=False)
    module.extend([torch.nn.Identity(), last]).double()
    close(gradient(module, x.detach().numpy()), last.weight.item() * u.gradient(x.detach().numpy()))


def test_an_old_torch_is_refused(u, monkeypatch):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.8.1+cpu"))
    with pytest.raises(MissingExtraError, match=r"2\.8\.1\+cpu is too old.*pip install"):
        f2r.to_torch(f2r.compile(u))


def test_refusals(u, random_function):
    with pytest.raises(InputError, match="compile"):
        f2r.to_torch(u)
    with pytest.raises(InputError, match="compiled on hats"):
        f2r.to_torch(f2r.calculus.square(2), trainable="values")
    with pytest.raises(InputError, match="trainable must be"):
        f2r.to_torch(f2r.compile(u), trainable=True)
