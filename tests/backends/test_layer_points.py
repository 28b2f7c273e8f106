"""The finite-element layer with nodes that move."""

import numpy as np
import pytest
import shapes
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.func import functional_call, jacfwd, jacrev, vmap

import fem2relu as f2r
from fem2relu.errors import InputError, MeshError

RNG = np.random.default_rng


def moving(u, **options):
    return f2r.to_torch(f2r.compile(u), trainable=("values", "points"), **options)


def freedom(layer):
    """(nodes,): in how many directions each node moves."""
    shift = RNG(0).normal(size=(5, *layer.points.shape))
    start = layer.points.detach().clone()
    moves = []
    for each in shift:
        layer.points.data = start + torch.tensor(each)
        moves.append((layer.nodal_points()[: len(start)] - start).numpy())
    layer.points.data = start
    return np.linalg.matrix_rank(np.stack(moves, 1), tol=1e-9)


@pytest.mark.parametrize(("dim", "size", "degree"), [(1, 60, 2), (2, 14, 1), (2, 6, 3), (3, 3, 2)])
def test_points_are_found_however_far_the_nodes_have_moved(dim, size, degree, random_function):
    """Each axis is squeezed toward the notch, which takes the nodes across most of the mesh."""
    points, cells = shapes.voxels((np.indices((2 * size,) * dim) < size).any(axis=0))
    points = 2 * (points - points.min(axis=0)) / np.ptp(points, axis=0) - 1
    u = random_function((points, cells), degree)
    layer = moving(u)
    layer.points.data = layer.points.data**5
    expected = f2r.FEFunction.from_coefficients(type(u.space)(f2r.Mesh(points**5, cells), degree), u.coefficients)
    x, held, weights = shapes.sample(points**5, cells, 500, RNG(0))
    assert_allclose(layer(torch.tensor(x)).detach(), expected.evaluate(held, weights), rtol=0, atol=1e-7)
    assert_allclose(layer.volumes().detach(), expected.mesh.volumes, rtol=1e-7)
    assert_allclose(layer.to_function().coefficients, u.coefficients, atol=1e-10)
    assert_allclose(layer.to_function().mesh.points, points**5, atol=1e-15)


def test_the_moved_network_and_the_margin():
    points, cells = shapes.grid(4)
    mesh = f2r.Mesh(points, cells).with_boundaries({"left": lambda x: x[:, 0] == 0})
    net = f2r.compile(f2r.interpolate(mesh, 0, 2, names=["T"]), activation="relu2")
    layer = f2r.to_torch(net, trainable="points")
    assert [name for name, _ in layer.named_parameters()] == ["points"]
    layer.points.data = layer.points.data**2
    layer.values.copy_(layer.nodal_points().prod(dim=1))
    x = RNG(0).uniform(-0.1, 1.1, (500, 2))
    assert_allclose(layer(torch.tensor(x)).detach(), net.covers(x) * x.prod(axis=1), atol=1e-12)
    assert_array_equal(layer.contains(torch.tensor(x)), net.contains(x))

    moved, inside = layer.to_network(), x[net.contains(x)]
    assert_allclose(moved.forward(inside), inside.prod(axis=1), rtol=0, atol=1e-13)
    assert_allclose(moved.nodal_points()[:25], points**2, atol=1e-15)
    assert moved.names == ("T",)
    assert_array_equal(layer.to_function(mesh).mesh.boundary("left"), mesh.boundary("left"))


@pytest.mark.parametrize("degree", [1, 2])
def test_gradients_to_the_nodes(degree, random_function):
    layer = moving(random_function(shapes.lshape(2), degree))
    x = torch.tensor(RNG(0).uniform(-0.95, -0.05, (4, 2)), requires_grad=True)

    def evaluate(points, values, x):
        return functional_call(layer, {"points": points, "values": values}, x)

    arguments = layer.points, layer.values, x
    assert torch.autograd.gradcheck(evaluate, arguments, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(evaluate, arguments, fast_mode=True)
    expected = torch.autograd.functional.jacobian(evaluate, arguments)
    assert expected[0].any()
    for way in jacrev, jacfwd:
        assert_allclose(way(evaluate)(*arguments).detach(), expected[0], atol=1e-12)
    assert_allclose(vmap(jacrev(layer))(x).detach(), expected[2].sum(dim=1), atol=1e-12)
    meshes = layer.points + torch.tensor(RNG(1).uniform(-0.03, 0.03, (3, *layer.points.shape)))
    one_by_one = torch.stack([evaluate(each, layer.values, x) for each in meshes])
    assert_allclose(vmap(evaluate, (0, None, None))(meshes, layer.values, x).detach(), one_by_one.detach(), atol=1e-12)


def test_the_gradient_of_an_energy_is_that_of_the_moved_function(random_function):
    layer = moving(random_function(shapes.lshape(2), 2))
    x, weights = layer.quadrature()
    u = layer(x)
    (slopes,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    energy = (weights * (slopes.square().sum(dim=-1) + u**2)).sum()
    assert energy.item() == pytest.approx(layer.to_function().norm("h1") ** 2, rel=1e-10)
    energy.backward()

    start, direction = layer.points.detach().clone(), torch.tensor(RNG(0).normal(size=layer.points.shape))
    energies = []
    for step in -1e-6, 1e-6:
        layer.points.data = start + step * direction
        energies.append(layer.to_function().norm("h1") ** 2)
    assert (layer.points.grad * direction).sum().item() == pytest.approx(np.diff(energies)[0] / 2e-6, rel=1e-6)
    with pytest.raises(InputError, match="order"):
        layer.quadrature(-1)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_nodes_slide_on_flat_walls_under_any_optimiser(dim):
    points, cells = shapes.grid(3, dim)
    turn = np.linalg.qr(RNG(0).normal(size=(dim, dim))).Q
    layer = moving(f2r.interpolate(f2r.Mesh(points @ turn + 2, cells), 0))
    on_walls = (points == 0) | (points == 1)
    optimiser = torch.optim.AdamW([layer.points], lr=0.01, weight_decay=0.3)
    for _ in range(3):
        optimiser.zero_grad()
        (layer.volumes() * torch.arange(len(cells))).square().sum().backward()
        optimiser.step()
    moves = (layer.points.detach().numpy() - 2) @ turn.T - points
    assert_array_equal(abs(moves) < 1e-13, on_walls)


def test_nodes_on_curved_walls_stay():
    points, cells = shapes.graded(60, 0.2)
    mesh = f2r.Mesh(points, cells)
    on_wall = np.isin(np.arange(len(points)), mesh.boundary_facets)
    assert_array_equal(freedom(moving(f2r.interpolate(mesh, 0))), np.where(on_wall, 0, 2))


@pytest.mark.parametrize("degree", [1, 2])
def test_what_fixed_values_prescribe_does_not_move(degree):
    """The left wall has one value, the right wall has many, half of the bottom is fixed, and so is a line inside."""
    points, cells = shapes.grid(8)
    u = f2r.interpolate(f2r.Mesh(points, cells), "1 + x*y", degree)

    def fixed(p):
        x, y = p.T
        return (x == 0) | (x == 1) | ((y == 0) & (x <= 0.5)) | ((y == 0.5) & (x <= 0.25))

    x, y = points.T
    expected = 2 - ((points == 0) | (points == 1)).sum(axis=1)
    expected[(x == 1) | ((x == 0.5) & (y == 0)) | ((y == 0.5) & (x <= 0.25))] = 0
    found = freedom(moving(u, fixed=fixed))
    is_beside_line = (x == 0) & (abs(y - 0.5) == 0.125)
    assert_array_equal(found[~is_beside_line], expected[~is_beside_line])


def test_a_fold_is_seen_coming_and_named():
    points, cells = shapes.grid(2)
    layer = moving(f2r.interpolate(f2r.Mesh(points, cells), 0))
    (centre,) = np.flatnonzero((points == 0.5).all(axis=1))
    layer.points.data[centre, 0] = 0.99
    assert 0 < layer.volumes().min() < 0.003 and layer.volumes().sum().item() == pytest.approx(1)
    layer.points.data[centre, 0] = 1.1
    first = int((layer.volumes() <= 0).nonzero()[0])
    assert centre in cells[first]
    x = torch.tensor([[0.1, 0.1]])
    for job in lambda: layer(x), lambda: vmap(layer)(x), layer.to_function, layer.to_network:
        with pytest.raises(MeshError, match=f"Cell {first} at .* has folded.*volumes"):
            job()
