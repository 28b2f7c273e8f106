"""Every form of module under casts, averaging and substitution of its tensors."""

import copy

import numpy as np
import pytest
import shapes
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.func import functional_call, jacrev, vmap
from torch.optim.swa_utils import AveragedModel, get_ema_avg_fn, get_ema_multi_avg_fn

import fem2relu as f2r
from fem2relu.errors import InputError


@pytest.fixture
def u(random_function):
    return random_function(shapes.lshape(2), components=(3,))


@pytest.fixture
def x():
    return torch.tensor(np.random.default_rng(2).uniform(-0.95, -0.05, (20, 2)))


@pytest.fixture
def module(u, form):
    return f2r.to_torch(f2r.compile(u), **form)


def assert_computes(module, u, x, tol=1e-12):
    found = module(x).detach()
    assert found.dtype == x.dtype
    assert_allclose(found.double().ravel(), u(x.double().numpy()).ravel(), rtol=0, atol=tol)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_result_has_the_type_of_the_points(module, u, x, dtype):
    assert_computes(module, u, x.to(dtype), torch.finfo(dtype).eps)
    assert module(torch.zeros(1, 2, dtype=torch.int64)).dtype == torch.float64


def test_it_trains_inside_a_float32_model(module, u, x):
    model = nn.Sequential(module, nn.Linear(3, 1))
    points = x.float().requires_grad_()
    model(points).sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    assert_allclose(points.grad, model[1].weight.detach().numpy()[0] @ u.gradient(points.detach().numpy()), atol=1e-5)
    with torch.autocast("cpu"):
        assert model(x.float()).dtype == torch.bfloat16


CASTS = {
    "float": nn.Module.float,
    "half": nn.Module.half,
    "to": lambda module: module.to("cpu", torch.bfloat16),
    "type float32": lambda module: module.type(torch.FloatTensor),
    "type float64": lambda module: module.type(torch.float64),
    "of a parent": lambda module: nn.Sequential(module).half().float(),
}


@pytest.mark.parametrize("cast", CASTS)
def test_a_cast_costs_no_digits_in_map_coordinates(random_function, form, x, cast):
    points, cells = shapes.lshape(2)
    u = random_function((100 * points + 5e6, cells))
    module = CASTS[cast](f2r.to_torch(f2r.compile(u), **form))
    assert_computes(module, u, 100 * x + 5e6, 1e-9)
    assert_computes(module, u, (100 * x + 5e6).float(), 1e-7)


def test_a_cast_costs_no_digits_in_one_layer(form):
    u = f2r.interpolate(f2r.Mesh(*shapes.grid(1000, 1)), "1 + sin(3*x)")
    module = f2r.to_torch(f2r.compile(u, construction="one-layer"), **form).float()
    assert_computes(module, u, torch.linspace(0, 1, 77)[:, None], 1.3e-7)


def test_a_move_to_another_device_keeps_float64(module, x):
    module.to("meta", torch.float32)
    assert {(tensor.device.type, tensor.dtype) for tensor in module.state_dict().values()} == {("meta", torch.float64)}
    points = x.to("meta").requires_grad_()
    assert (module(points).shape, module.contains(points).shape) == ((20, 3), (20,))


def _warming_up(average, present, count):
    """The decay is a float32 tensor here, so the two shares do not quite add up to 1."""
    decay = (1 + count) / (10 + count)
    return decay * average + (1 - decay) * present


@pytest.mark.parametrize(
    ("options", "tol"),
    [
        ({}, 1e-12),
        ({"multi_avg_fn": get_ema_multi_avg_fn(0.9)}, 1e-12),
        ({"avg_fn": get_ema_avg_fn(0.3)}, 1e-12),
        ({"avg_fn": lambda average, present, _: 0.999 * average + 0.001 * present}, 1e-12),
        ({"avg_fn": _warming_up}, 2e-6),
    ],
)
def test_averaged_models(module, u, x, options, tol):
    averaged = AveragedModel(module, use_buffers=True, **options)
    for _ in range(10):
        averaged.update_parameters(module)
        assert_computes(copy.deepcopy(averaged), u, x, tol)


def test_averages_of_state_dicts(module, u, x):
    state = module.state_dict()
    in_place, loaded = copy.deepcopy(module), copy.deepcopy(module)
    for _ in range(10):
        for name, tensor in in_place.state_dict().items():
            tensor.mul_(0.9).add_(state[name], alpha=0.1)
    loaded.load_state_dict({name: sum([tensor] * 7) / 7 for name, tensor in state.items()})
    assert_computes(in_place, u, x)
    assert_computes(loaded, u, x)


def test_an_average_of_trained_values(u, x):
    module = f2r.to_torch(f2r.compile(u), trainable="values")
    averaged = AveragedModel(module, multi_avg_fn=get_ema_multi_avg_fn(0.9), use_buffers=True)
    averaged.update_parameters(module)
    module.values.data *= 11
    averaged.update_parameters(module)
    assert_computes(averaged, f2r.FEFunction(u.mesh, 2 * u.values), x)


def test_a_network_that_is_averaged_with_another_or_cast_is_refused(u, x):
    module, other = (f2r.to_torch(f2r.compile(u).with_values(factor * u.values)) for factor in (1, 2))
    state = module.state_dict()
    mixed = {name: (tensor + state[name]) / 2 for name, tensor in other.state_dict().items()}
    for spoilt in mixed, state | {"network": state["network"].float()}, state | {"network": state["network"].half()}:
        with pytest.raises(InputError, match="no longer holds a network"):
            module.load_state_dict(spoilt)
    assert_computes(module, u, x)


def test_substituted_tensors_of_another_shape_are_refused(module, x):
    for name, tensor in module.state_dict().items():
        if name.endswith(("rows", "columns")):
            continue
        for wrong in torch.stack([tensor] * len(x)), tensor[:1], tensor.t(), tensor.ravel(), torch.cat([tensor] * 2):
            if wrong.shape != tensor.shape:
                with pytest.raises(InputError, match="has shape"):
                    functional_call(module, {name: wrong}, x)


def test_values_of_another_shape_do_not_load(u, x, random_function):
    module = f2r.to_torch(f2r.compile(u), trainable="values")
    with pytest.raises(RuntimeError, match="size mismatch"):
        module.load_state_dict(module.state_dict() | {"values": module.values.T})
    other = f2r.compile(random_function(shapes.grid(2), components=(3,)))
    for state in f2r.to_torch(other, trainable="values").state_dict(), f2r.to_torch(f2r.compile(u)).state_dict():
        with pytest.raises(InputError, match="other inputs, outputs or nodes"):
            module.load_state_dict(state, strict=False)
    assert_computes(module, u, x)


def _with_offset(u, offsets):
    return f2r.FEFunction(u.mesh, u.values + offsets)


def test_an_offset_costs_the_gradient_no_digits(u, x, form):
    large = _with_offset(u, [1e9, 0, -1e5])
    module = f2r.to_torch(f2r.compile(large), **form)
    assert_computes(module, large, x, 5e-7)
    without_offset = _with_offset(large, [-1e9, 0, 1e5])
    assert_allclose(vmap(jacrev(module))(x).detach(), without_offset.gradient(x.numpy()), rtol=0, atol=1e-12)


def test_an_offset_follows_the_values_and_the_state(u, x):
    large = _with_offset(u, 1e9)
    module, plain = (f2r.to_torch(f2r.compile(field), trainable="values") for field in (large, u))
    assert_computes(lambda x: functional_call(module, {"values": plain.values}, x), u, x)
    assert_computes(lambda x: functional_call(module, {"values": plain.values.float()}, x), u, x, 1e-7)
    module(x).sum().backward()
    assert_allclose(
        module.values.grad[:, 0], f2r.FEFunction(u.mesh, np.eye(len(u.values)))(x.numpy()).sum(0), atol=1e-12
    )

    with_offset, without = copy.deepcopy(module.state_dict()), copy.deepcopy(plain.state_dict())
    everywhere = np.random.default_rng(0).uniform(-1.4, 1.4, (500, 2))
    for loaded, state, field in (plain, with_offset, large), (module, without, u):
        loaded.load_state_dict(state)
        expected = f2r.compile(field).forward(everywhere)
        assert_allclose(loaded(torch.tensor(everywhere)).detach(), expected, rtol=0, atol=1e-12 * field.values.max())
        assert_allclose(loaded.to_network()(everywhere), expected, rtol=0, atol=1e-12 * field.values.max())
