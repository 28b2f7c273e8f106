"""The finite-element layer with nodes that stay: any degree, batches of values, and fixed values."""

import copy
import pickle

import numpy as np
import pytest
import shapes
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.func import hessian, jacrev, vmap

import fem2relu as f2r
from fem2relu.errors import InputError

RNG = np.random.default_rng


def close(found, expected, tol=1e-11):
    assert found.shape == expected.shape
    assert_allclose(found.detach(), expected, rtol=0, atol=tol)


def layer_of(u, **options):
    return f2r.to_torch(f2r.compile(u), trainable="values", **options)


def near_walls(mesh, count, largest=0.3):
    on_walls = shapes.sample(mesh.points, mesh.boundary_facets, count, RNG(0))[0]
    return on_walls + RNG(1).normal(size=on_walls.shape) * largest * 10 ** RNG(2).uniform(-3, 0, (count, 1))


@pytest.mark.parametrize("name", ["two intervals", "thin slot", "bow tie", "crossed bricks", "node with 200 cells"])
@pytest.mark.parametrize(("offset", "margin"), [(0, 0), (1000, None)])
def test_at_degree_1_other_values_give_their_network_everywhere(name, offset, margin, random_function):
    u = random_function(shapes.HARD[name]())
    net = f2r.compile(f2r.FEFunction(u.mesh, u.values + offset), margin=margin)
    values = RNG(3).permutation(u.values) + offset
    x = near_walls(u.mesh, 400)
    expected = net.with_values(values).forward(x)
    assert (expected[~net.covers(x)] != 0).any()
    close(f2r.to_torch(net, trainable="values")(torch.tensor(x), values=torch.tensor(values)), expected, 1e-8)


@pytest.mark.parametrize(("dim", "degree"), [(1, 12), (2, 2), (2, 6), (3, 3)])
def test_it_is_the_polynomial_in_each_cell(dim, degree, random_function):
    u = random_function(shapes.lshape(2 if dim < 3 else 1, dim), degree, (2,))
    layer = layer_of(u)
    close(layer.values, u(layer.nodal_points().numpy()))
    x, cells, weights = shapes.sample(u.mesh.points, u.mesh.cells, 200, RNG(0))
    close(layer(torch.tensor(x)), u.evaluate(cells, weights))
    inner = x[weights.min(axis=1) > 0]
    close(vmap(jacrev(layer))(torch.tensor(inner)), u.gradient(inner), 1e-9)
    assert_allclose(layer.to_function().coefficients, u.coefficients, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["unstructured L", "thin slot", "crossed bricks"])
def test_a_polynomial_goes_on_through_the_margin_and_is_zero_beyond(name):
    mesh = f2r.Mesh(*shapes.HARD[name]())
    net = f2r.compile(f2r.interpolate(mesh, "1 + x*x - 3*x*y", 2))
    x = near_walls(mesh, 600)
    assert (net.covers(x) & ~net.contains(x)).any() and not net.covers(x).all()
    expected = np.where(net.covers(x), 1 + x[:, 0] ** 2 - 3 * x[:, 0] * x[:, 1], 0)
    close(f2r.to_torch(net, trainable="values")(torch.tensor(x)), expected)


def test_the_margin_follows_its_own_side_of_a_slot(random_function):
    u = random_function(shapes.thin_slot(), 3)
    x = near_walls(u.mesh, 2000, 1e-5)
    net = f2r.compile(u)
    x = x[net.covers(x)]
    close(f2r.to_torch(net, trainable="values")(torch.tensor(x)), net(x), 0.02)


def test_rough_values_stay_bounded_beside_slivers(random_function):
    u = random_function(shapes.boundary_layer(1e-5, 12, 5), 4)
    net = f2r.compile(u, tol=1e-3)
    assert f2r.to_torch(net, trainable="values")(torch.tensor(near_walls(u.mesh, 1000, 0.01))).abs().max() < 1e5


def test_second_derivatives_are_exact():
    mesh = f2r.Mesh(*shapes.lshape(2))
    net = f2r.compile(f2r.interpolate(mesh, "x**3 * y + y**2", 4), activation="relu2")
    points = shapes.sample(mesh.points, mesh.cells, 50, RNG(0))[0]
    x, y = points.T
    expected = np.column_stack([6 * x * y, 3 * x**2, 3 * x**2, 2 + 0 * x]).reshape(-1, 2, 2)
    close(vmap(hessian(f2r.to_torch(net, trainable="values")))(torch.tensor(points)), expected, 1e-9)


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("components", [(), (2,)])
def test_a_batch_of_values(degree, components, random_function):
    net = f2r.compile(random_function(shapes.lshape(1), degree, components))
    layer = f2r.to_torch(net, trainable="values")
    batch = torch.tensor(RNG(0).uniform(-1, 1, (2, 3, *layer.values.shape)), requires_grad=True)
    points = RNG(1).uniform(-1, 0, (4, 5, 2))
    x = torch.tensor(points, requires_grad=True)
    found = layer(x, values=batch)
    assert found.shape == (2, 3, 4, 5, *components)
    expected = net.with_values(batch[1, 2].detach().numpy())(points.reshape(-1, 2))
    close(found[1, 2].flatten(0, 1), expected, 1e-7)
    close(vmap(vmap(lambda values: layer(x, values)))(batch), found.detach())
    assert layer(x.float(), values=batch[:0].float()).shape == (0, 3, 4, 5, *components)
    assert layer(x[:0], values=batch).shape == (2, 3, 0, 5, *components)
    assert torch.autograd.gradcheck(layer, (x[0, :2], batch[0, :2]), fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(layer, (x[0, :2], batch[0, :2]), fast_mode=True)
    for wrong in batch[:, :, 1:], batch.detach().numpy(), 1j * batch, batch.sum():
        with pytest.raises(InputError, match="`values`"):
            layer(x, values=wrong)


OPTIMISERS = {
    "decay": lambda parameters: torch.optim.SGD(parameters, lr=0.1, weight_decay=0.5, momentum=0.9),
    "AdamW": lambda parameters: torch.optim.AdamW(parameters, lr=0.1, weight_decay=0.5),
    "LBFGS": lambda parameters: torch.optim.LBFGS(parameters, max_iter=3),
}


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize("degree", [1, 3])
def test_fixed_values_stay_exactly(name, degree, random_function):
    u = random_function(shapes.grid(3), degree)
    layer = copy.deepcopy(layer_of(u, fixed=lambda x: x[:, 0] == 1))
    before = layer.values.detach().clone()
    is_fixed = layer.nodal_points()[:, 0] > 0.99
    assert is_fixed.sum() == 3 * degree + 1
    optimiser = OPTIMISERS[name](layer.parameters())

    def loss():
        optimiser.zero_grad()
        total = (layer(layer.nodal_points()) - 5).square().mean()
        total.backward()
        return total.detach()

    for _ in range(3):
        optimiser.step(loss)
    assert_array_equal(layer.values == before, is_fixed)
    assert not layer.values.grad[is_fixed].any()

    layer.values.data.zero_()
    wall = np.column_stack([np.ones(20), RNG(0).random(20)])
    close(layer(torch.tensor(wall)), u(wall))
    close(layer(torch.tensor(wall), values=torch.ones(1, len(before))), u(wall)[None])
    assert_allclose(layer.to_function()(wall), u(wall), atol=1e-11)
    assert_allclose(layer.to_network()(wall), u(wall), atol=1e-7)


def test_a_mask_may_fix_single_components(random_function):
    u = random_function(shapes.grid(2), components=(2,))
    mask = RNG(0).random((9, 2)) < 0.5
    for fixed, expected in (torch.tensor(mask), mask), (mask[:, 0].tolist(), mask[:, [0, 0]]):
        layer = layer_of(u, fixed=fixed)
        close(layer(torch.tensor(u.mesh.points), values=0 * layer.values), expected * u.values)


@pytest.mark.parametrize("trainable", ["values", ("values", "points")])
def test_states_and_copies_at_a_higher_degree(trainable, random_function):
    u = random_function(shapes.lshape(1), 2)
    options = {"trainable": trainable, "fixed": lambda x: x[:, 0] == -1}
    layer, other = (f2r.to_torch(f2r.compile(v), **options) for v in (u, f2r.interpolate(u.mesh, 0, 2)))
    assert torch.equal(layer.network, other.network)
    other.load_state_dict(layer.state_dict())
    x = RNG(0).uniform(-1, 0, (9, 2))
    averaged = torch.optim.swa_utils.AveragedModel(layer, use_buffers=True)
    for _ in range(3):
        averaged.update_parameters(layer)
    for same in other, pickle.loads(pickle.dumps(layer)), averaged.module.float():
        close(same(torch.tensor(x)), u(x))
        assert_allclose(same.to_network()(x), u(x), atol=1e-7)
    with pytest.raises(InputError, match="other inputs, outputs or nodes"):
        layer.load_state_dict(f2r.to_torch(f2r.compile(f2r.interpolate(u.mesh, 0, 3)), **options).state_dict())


def test_an_exported_program_takes_any_points_and_any_batch(random_function):
    """Tracing takes time, and least in 1D."""
    u = random_function(shapes.grid(4, 1))
    net = f2r.compile(u, construction="fan")
    x, batch = near_walls(u.mesh, 100, 1.0), RNG(0).random((3, 5))
    examples = torch.tensor(x[:7]), torch.tensor(batch[:2])
    free = {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(f2r.to_torch(net, trainable="values"), examples, dynamic_shapes=(free, free))
    close(program.module()(torch.tensor(x), torch.tensor(batch)), net.with_values(batch.T).forward(x).T)


@pytest.mark.slow
def test_one_compiled_graph_with_nodes_that_move(random_function):
    layer = f2r.to_torch(f2r.compile(random_function(shapes.grid(4, 1), 2)), trainable=("values", "points"))
    layer.points.data = layer.points.data**3

    def energy():
        x, weights = layer.quadrature()
        return (weights * layer(x).square()).sum()

    compiled = torch.compile(energy, fullgraph=True, backend="aot_eager")
    found, expected = (torch.autograd.grad(way(), list(layer.parameters())) for way in (compiled, energy))
    for pair in zip(found, expected, strict=True):
        close(*pair)
    layer.points.data[1] = 0.9
    assert compiled().isnan()


@pytest.mark.parametrize(("degree", "trainable"), [(1, "values"), (3, "values"), (2, "points")])
def test_fixed_shapes_give_the_same_and_never_count(degree, trainable, random_function, monkeypatch):
    u = random_function(shapes.lshape(1), degree)
    layer, fixed = (f2r.to_torch(f2r.compile(u), trainable=trainable, fixed_shapes=each) for each in (False, True))
    x = torch.tensor(near_walls(u.mesh, 100))
    expected = layer(x).detach()
    monkeypatch.setattr(torch.Tensor, "nonzero", None)
    close(fixed(x), expected)
    assert fixed.to("meta")(x.to("meta"), torch.empty(3, len(layer.values), device="meta")).shape == (3, 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trainable": ("values", "all")}, "trainable must be"),
        ({"trainable": ()}, "trainable must be"),
        ({"trainable": [["values"]]}, "trainable must be"),
        ({"trainable": "points", "dense": True}, "dense form"),
        ({"trainable": "all", "fixed": np.ones(4, bool)}, "`fixed` needs"),
        ({"trainable": "values", "fixed": [0, 1]}, r"booleans of shape \(4,\)"),
        ({"trainable": "values", "fixed": np.ones(5, bool)}, r"booleans of shape \(4,\)"),
        ({"trainable": "values", "fixed": "left"}, "booleans"),
        ({"trainable": "values", "fixed": lambda x: x[:, 0]}, "not float64"),
        ({"trainable": "values", "fixed": lambda x: x[:, 2] == 0}, r"numpy array \(4, 2\)"),
        ({"trainable": "values", "fixed": lambda x: x[:, 0] == 0.3}, "at no node"),
    ],
)
def test_wrong_arguments(options, message, random_function):
    with pytest.raises(InputError, match=message):
        f2r.to_torch(f2r.compile(random_function(shapes.grid(1))), **options)
