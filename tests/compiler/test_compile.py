"""Sizes, choices and options of the compiler at degree 1."""

import numpy as np
import pytest
import shapes
from scipy.spatial import Delaunay
from shapes import HARD

import fem2relu as f2r


def random_function(points, cells, shape=()):
    return f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, (len(points), *shape)))


@pytest.mark.parametrize(("dim", "nodes", "most"), [(2, 5000, 30), (3, 2000, 250)])
def test_size_of_fans(dim, nodes, most):
    net = f2r.compile(random_function(*shapes.delaunay(nodes, dim)))
    assert (net.info.construction, net.num_layers) == ("fan", dim + 2)
    assert net.num_weights <= most * nodes


@pytest.mark.parametrize(("dim", "boxes", "most"), [(2, 60, 24), (3, 12, 50)])
def test_size_of_min_trees(dim, boxes, most):
    points, cells = shapes.grid(boxes, dim)
    net = f2r.compile(random_function(points, cells), margin=0)
    assert net.info.construction == "min-tree"
    assert net.num_layers <= np.ceil(np.log2(np.bincount(cells.ravel()).max())) + 2
    assert net.num_weights <= most * len(points)


def test_fans_on_a_grid_take_12_weights_a_triangle():
    points, cells = shapes.grid(60)
    assert f2r.compile(random_function(points, cells), construction="fan", margin=0).num_weights <= 12 * len(cells)


def test_1d_takes_one_layer_only_where_rounding_allows():
    assert f2r.compile(random_function(*shapes.delaunay(100, 1))).num_layers == 2
    assert f2r.compile(random_function(*shapes.delaunay(20_000, 1))).num_layers > 2


def test_min_trees_on_a_reentrant_corner_name_its_node():
    points, cells = HARD["structured L"]()
    corner = np.flatnonzero((points == 3).all(1))[0]
    with pytest.raises(f2r.Fem2ReluError, match=rf"not convex at node {corner} at \(3, 3\)"):
        f2r.compile(random_function(points, cells), construction="min-tree")


def test_each_further_component_costs_one_weight_a_node():
    points, cells = shapes.lshape(4)
    one, three = (random_function(points, cells, shape) for shape in [(), (3,)])
    net = f2r.compile(three)
    # The margin has one node for each of the boundary.
    nodes = len(points) + len(np.unique(one.mesh.boundary_facets))
    assert net.num_weights - f2r.compile(one).num_weights == 2 * nodes
    assert abs(net.forward(points) - three.values).max() < 1e-12
    assert net.gradient(points).shape == (len(points), 3, 2)


@pytest.mark.parametrize("name", ["unstructured L", "grid", "interval", "crossed bricks"])
def test_new_values_share_the_hidden_layers(name):
    points, cells = HARD[name]()
    net = f2r.compile(random_function(points, cells))
    values = np.random.default_rng(5).uniform(-100, 100, (len(points), 2))
    other = net.with_values(values)
    assert np.shares_memory(other.layers[0].weight.data, net.layers[0].weight.data)
    assert max(abs(other.forward(points) - values).max(), abs(other(points) - values).max()) <= other.error_bound
    with pytest.raises(f2r.Fem2ReluError, match="a row a node"):
        net.with_values(values[1:])


def test_a_given_tolerance_is_met_or_refused_at_degree_1():
    points, cells = shapes.lshape(6)
    u = random_function(10 * points + [5.1e5, 5.4e6], cells)
    assert f2r.compile(u).error_bound > 1e-9 and f2r.compile(u, tol=1e-11).error_bound <= 1e-11
    with pytest.raises(f2r.Fem2ReluError, match="best reachable"):
        f2r.compile(u, tol=1e-20)


@pytest.mark.parametrize(("margin", "most"), [(0, 1e-12), (None, 1e-11)])
def test_the_bound_follows_the_values_in_the_thin_cells(margin, most):
    points, cells = shapes.boundary_layer()
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.linalg.norm(points, axis=1) - 1)
    report = f2r.verify(f2r.compile(u, margin=margin), u)
    assert report.ok and report.allowed < most


def test_zero_function():
    points, cells = shapes.lshape(2)
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.zeros(len(points)))
    net = f2r.compile(u)
    assert not net(points).any()
    assert f2r.verify(net, u).ok


@pytest.mark.parametrize("name", ["unstructured L", "grid", "interval", "bow tie"])
def test_courant_elements(name):
    points, cells = HARD[name]()
    mesh = f2r.Mesh(points, cells)
    hats, some = f2r.courant(mesh), f2r.courant(mesh, nodes=[3, 0])
    x, chosen, weights = shapes.sample(points, cells, 300, np.random.default_rng(0))
    exact = np.zeros((300, len(points)))
    np.put_along_axis(exact, cells[chosen], weights, axis=1)
    assert max(abs(hats.forward(x) - exact).max(), abs(hats(x) - exact).max()) < 1e-10
    assert max(abs(some.forward(x) - exact[:, [3, 0]]).max(), abs(some(x) - exact[:, [3, 0]]).max()) < 1e-10
    assert some.num_weights < hats.num_weights
    assert f2r.courant(mesh, nodes=[1])(x).shape == (300, 1)


@pytest.mark.parametrize(
    "options", [{"construction": "tree"}, {"tol": 0}, {"tol": "1e-3"}, {"norm": "l2"}, {"activation": "tanh"}]
)
def test_bad_options(options):
    with pytest.raises(f2r.Fem2ReluError, match=next(iter(options))):
        f2r.compile(random_function(*shapes.grid(2)), **options)


@pytest.mark.parametrize("construction", ["auto", "mlp"])
def test_in_4d_a_mesh_need_not_be_locally_convex(construction):
    points = np.random.default_rng(0).random((25, 4))
    u = random_function(points, Delaunay(points).simplices)
    net = f2r.compile(u, construction=construction)
    assert net.info.construction == {"auto": "cell-max", "mlp": "mlp"}[construction]
    assert f2r.verify(net, u)
    around = np.random.default_rng(0).uniform(-1, 2, (500, 4))
    assert np.allclose(net(around), net.forward(around), rtol=0, atol=1e-9)


def test_beyond_4d_a_mesh_must_be_locally_convex():
    mask = np.ones((2, 2, 1, 1, 1))
    mask[0, 0] = 0
    with pytest.raises(f2r.Fem2ReluError, match="Beyond 4D"):
        f2r.compile(random_function(*shapes.voxels(mask)))


@pytest.mark.parametrize(
    ("arrays", "degree", "cause"),
    [
        (shapes.grid(2), 1, "degree 1 in 2D"),
        (shapes.grid(2, 1), 2, "degree 2 in 1D"),
        (shapes.delaunay(5000, 1), 1, "rounding"),
    ],
)
def test_one_layer_is_refused_where_it_does_not_suit(arrays, degree, cause):
    with pytest.raises(f2r.Fem2ReluError, match=cause):
        f2r.compile(f2r.interpolate(f2r.Mesh(*arrays), "x*x", degree), construction="one-layer")


def test_each_component_has_its_own_estimate_of_rounding():
    points, cells = shapes.lshape(3)
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), np.outer(points[:, 0], [1, 1024])))
    (term,) = net.error_budget.terms
    assert (term.name, term.proved, term.holds_on) == ("rounding", False, "the mesh")
    assert term.sizes == (net.error_bound / 1024, net.error_bound)
    assert not net.info.guaranteed
