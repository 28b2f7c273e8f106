"""Derivatives of every form of module where neurons sit at their kinks: at nodes, on faces and on lattices."""

import numpy as np
import pytest
import shapes
import torch
from numpy.testing import assert_allclose
from torch.autograd import forward_ad
from torch.func import hessian, jacfwd, jacrev, vmap

import fem2relu as f2r
from fem2relu.network.chart import Chart


def gradient(module, points):
    x = torch.tensor(points, requires_grad=True)
    return torch.autograd.grad(module(x).sum(), x)[0].numpy()


def lattice(n, dim=2):
    return shapes.grid(n, dim)[0]


def slightly_inside(net, point):
    """The point, and for each cell of the network's meshes that holds it, one a little nearer to that cell's centre."""
    moved = point[None]
    for chart in net.index.charts if net.index else ():
        if not isinstance(chart, Chart):
            continue
        matrix = np.eye(len(point)) if chart.embedding is None else chart.embedding[0]
        meshes = [chart.mesh, *([chart.margin.mesh] if chart.margin else [])]
        corners = np.vstack([mesh.points[mesh.cells] for mesh in meshes]) - chart.embedded(point[None])
        weights = np.linalg.solve((corners[:, 1:] - corners[:, :1]).mT, -corners[:, 0, :, None])[..., 0]
        holds = (weights.min(axis=1) > -1e-9) & (weights.sum(axis=1) < 1 + 1e-9)
        steps = 1e-7 * corners[holds].mean(axis=1) @ np.linalg.pinv(matrix).T
        moved = np.vstack([moved, (moved[:, None] + steps).reshape(-1, len(point))])
    return moved


def test_jacobians_under_vmap_are_the_networks(case, general_form):
    points = case.points[::4] if general_form else case.points
    expected = case.net.gradient(points)
    found = vmap(jacrev(f2r.to_torch(case.net, **general_form)))(torch.tensor(points)).detach().numpy()
    found = found.reshape(expected.shape)
    is_same = np.isclose(found, expected, rtol=1e-9, atol=1e-9).reshape(len(points), -1).all(axis=1)
    # On a face, or on a kink of a product, a module may take another side than `net.gradient`, which is as right.
    tol = {2: 2e-3, 3: 1e-5}.get(case.net.info.degree, 1e-9)
    for point, slopes in zip(points[~is_same], found[~is_same], strict=True):
        sides = case.net.gradient(slightly_inside(case.net, point))
        assert any(np.allclose(slopes, side, rtol=tol, atol=tol) for side in sides), (point, slopes, sides)


@pytest.mark.parametrize("name", ["grid", "unstructured L", "3D grid", "interval", "bow tie"])
def test_the_gradient_at_nodes_and_midpoints_is_that_of_an_adjacent_cell(name, random_function, form):
    u = random_function(shapes.HARD[name]())
    corners = u.mesh.points[u.mesh.cells]
    inverses = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    slopes = np.einsum("cdk,ck->cd", inverses, u.values[u.mesh.cells[:, 1:]] - u.values[u.mesh.cells[:, :1]])
    points = np.vstack([u.mesh.points, corners[:, :2].mean(axis=1)])
    weights = np.einsum("ncd,cdk->nck", points[:, None] - corners[:, 0], inverses)
    adjacent = (weights.min(axis=2) > -1e-9) & (weights.sum(axis=2) < 1 + 1e-9)
    gaps = abs(gradient(f2r.to_torch(f2r.compile(u), **form), points)[:, None] - slopes).max(axis=2)
    assert np.where(adjacent, gaps, np.inf).min(axis=1).max() < 1e-8


@pytest.mark.parametrize("margin", [None, 0])
@pytest.mark.parametrize("construction", ["min-tree", "fan"])
@pytest.mark.parametrize(("scale", "shift", "tol"), [(1, 0, 1e-11), (1e-9, 0, 1e-11), (128, 5e6, 1e-8)])
def test_a_plane_on_a_lattice(form, margin, construction, scale, shift, tol):
    points, cells = shapes.grid(8)
    u = f2r.FEFunction(f2r.Mesh(scale * points + shift, cells), 1 + points @ [2, 3])
    module = f2r.to_torch(f2r.compile(u, construction=construction, margin=margin), **form)
    x = scale * lattice(32) + shift
    assert abs(scale * gradient(module, x) - [2, 3]).max() < tol
    values = module(torch.tensor(x, requires_grad=True)).detach().ravel()
    assert_allclose(values, 1 + lattice(32) @ [2, 3], rtol=0, atol=tol)


@pytest.mark.parametrize("margin", [None, 0])
def test_a_plane_on_the_faces_of_a_boundary_layer(form, margin):
    points, cells = shapes.boundary_layer(around=12, layers=6)
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), 1 + points @ [2, 3]), margin=margin)
    x = np.vstack([points, (points[cells] + 2 * points[np.roll(cells, 1, axis=1)]).reshape(-1, 2) / 3])
    assert abs(gradient(f2r.to_torch(net, **form), x) - [2, 3]).max() < 1e-4


def test_the_axes_through_the_origin_of_a_split_input(form):
    points, cells = shapes.graded(600, 1e-20)
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), points @ [2, 3]))
    on_axes = np.kron(0.1 ** np.arange(1, 22)[:, None], [[1, 0], [0, 1], [-1, 0], [0, -1]])
    assert abs(gradient(f2r.to_torch(net, **form), np.vstack([points[::7], on_axes])) - [2, 3]).max() < 1e-9


def test_the_kinks_of_a_product(general_form):
    u = f2r.interpolate(f2r.Mesh(*shapes.grid(2)), "x*y + x**2", degree=2)
    x, y = lattice(24).T
    found = gradient(f2r.to_torch(f2r.compile(u, tol=1e-8, norm="h1"), **general_form), lattice(24))
    assert abs(found - np.column_stack([y + 2 * x, x])).max() < 1e-6


@pytest.mark.parametrize(
    ("smooth", "at", "value", "slope"),
    [("identity", 0, 0, 1), ("tanh", 0, 0, 1), ("relu2", 1, 1, 2), ("sigmoidal2", 50, 2500, 100)],
)
def test_kinks_that_cancel_in_a_network_with_no_mesh(general_form, smooth, at, value, slope):
    """The network is ρ(y) − ρ(−y) with y = smooth(at − x) − value, which is 0 at x = 0."""
    net = f2r.Network([([[-1.0]], [at], smooth), ([[1.0], [-1.0]], [-value, value]), ([[1.0, -1.0]], 0)])
    assert gradient(f2r.to_torch(net, **general_form), np.zeros((1, 1))) == pytest.approx(-slope)


def test_second_derivatives_with_relu2(general_form):
    u = f2r.interpolate(f2r.Mesh(*shapes.grid(2)), "x**2 * y", degree=3)
    module = f2r.to_torch(f2r.compile(u, activation="relu2"), **general_form)
    x, y = lattice(6).T
    found = vmap(hessian(module))(torch.tensor(lattice(6))).detach().reshape(-1, 4)
    assert_allclose(found, np.column_stack([2 * y, 2 * x, 2 * x, 0 * x]), rtol=0, atol=1e-8)
    assert torch.autograd.gradgradcheck(module, torch.tensor([[0.1, 0.27], [0.8, 0.63]], requires_grad=True).double())


def test_every_way_to_differentiate(form):
    module = f2r.to_torch(f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(2)), "1 + 2*x + 3*y")), **form)
    x = torch.tensor(lattice(4))
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(module(forward_ad.make_dual(x, torch.ones_like(x)))).tangent
    assert abs(tangent - 5).max() < 1e-12
    found = [gradient(way, lattice(4)) for way in (vmap(module), torch.compile(module, backend="aot_eager"))]
    found += [gradient(module, lattice(4).astype(np.float32)), vmap(jacfwd(module))(x).detach().reshape(-1, 2)]
    assert abs(np.array(found) - [2, 3]).max() < 1e-12
