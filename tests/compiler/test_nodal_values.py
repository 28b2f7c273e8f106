"""Other values on the mesh of a network of any degree."""

import numpy as np
import pytest
import shapes
import skfem
from cell_shapes import cell_arrays, cell_mesh, random_field
from numpy.testing import assert_allclose, assert_array_equal

import fem2relu as f2r
from fem2relu.errors import InputError


def in_order(points):
    return np.lexsort(points.round(9).T)


@pytest.mark.parametrize(
    ("dim", "degree", "element"),
    [(1, 2, skfem.ElementLineP2), (2, 2, skfem.ElementTriP2), (2, 3, skfem.ElementTriP3), (3, 2, skfem.ElementTetP2)],
)
def test_the_values_are_those_of_lagrange_elements(dim, degree, element, tmp_path):
    points, cells = shapes.lshape(2 if dim < 3 else 1, dim)
    f2r.save(f2r.compile(f2r.interpolate(f2r.Mesh(points, cells), 0, degree)), tmp_path / "zero.safetensors")
    zero = f2r.load(tmp_path / "zero.safetensors")
    kind = {1: skfem.MeshLine, 2: skfem.MeshTri, 3: skfem.MeshTet}[dim]
    basis = skfem.Basis(kind(points.T.copy(), cells.T.copy()), element())
    ours, theirs = in_order(zero.nodal_points()), in_order(basis.doflocs.T)
    assert_array_equal(zero.nodal_points()[: len(points)], points)
    assert_allclose(zero.nodal_points()[ours], basis.doflocs.T[theirs], atol=1e-14)

    rng = np.random.default_rng(0)
    values, dofs = rng.uniform(-1, 1, basis.N), np.empty(basis.N)
    dofs[theirs] = values[ours]
    net = zero.with_values(values, ["T"])
    x = (rng.dirichlet(np.ones(dim + 1), len(cells))[:, :, None] * points[cells]).sum(axis=1)
    assert abs(net.forward(x) - basis.probes(x.T) @ dofs).max() <= net.error_bound < 1e-7
    assert_allclose(net.nodal_values(), values, rtol=0, atol=1e-12)
    assert (net.names, net.info.degree) == (("T",), degree)


@pytest.mark.parametrize(
    "options", [{}, {"tol": 1e-3, "norm": "h1"}, {"activation": "relu2", "margin": 0}, {"margin": 0.01, "tol": 1e-2}]
)
def test_it_compiles_with_the_same_options(options, tmp_path):
    mesh = f2r.Mesh(*shapes.lshape(2))
    f2r.save(f2r.compile(f2r.interpolate(mesh, "x", 3), **options), tmp_path / "plane.safetensors")
    net = f2r.load(tmp_path / "plane.safetensors")
    u = f2r.interpolate(mesh, ["sin(3*x)*y", "exp(x*y)"], 3)
    found, expected = net.with_values(u(net.nodal_points())), f2r.compile(u, **options)
    assert (found.hidden.activations, found.info.norm) == (expected.hidden.activations, expected.info.norm)
    assert found.error_bound == pytest.approx(expected.error_bound, rel=1e-3)
    x = np.random.default_rng(0).uniform(-1.2, 1.2, (300, 2))
    assert_allclose(found(x), expected(x), rtol=0, atol=1e-10)
    assert abs(found.nodal_values() - u(net.nodal_points())).max() <= found.error_bound


def test_cells_of_lower_degree_have_all_nodes_and_stay_cheap():
    mesh = f2r.Mesh(*shapes.grid(20))
    u = f2r.interpolate(mesh, "sin(3*x)*cos(2*y)", np.where(np.arange(len(mesh.cells)) < 6, 6, 2))
    net = f2r.compile(u)
    assert net.nodal_points().shape == (121**2, 2)
    again = net.with_values(net.nodal_values())
    assert f2r.verify(again, u)
    of_one_degree = f2r.compile(f2r.interpolate(mesh, "sin(3*x)*cos(2*y)", 6))
    assert again.num_weights < (net.num_weights + of_one_degree.num_weights) / 2


def test_quads_are_triangles_of_degree_two():
    points, cells = cell_arrays("quad", 4, 3)
    u = random_field(cell_mesh("quad", points, cells))
    net = f2r.compile(u)
    nodes = net.nodal_points()
    assert (len(cells), nodes.shape) == (8, (45, 2))
    assert_array_equal(nodes[: len(points)], points)
    x = np.random.default_rng(0).uniform(points.min(axis=0), points.max(axis=0), (100, 2))
    x = x[net.contains(x)]
    assert len(x) and abs(net.with_values(2 * u(nodes))(x) - 2 * u(x)).max() < 1e-7
    with pytest.raises(InputError, match=r"Give \(45,\).*nodal_points"):
        net.with_values(u.values)


def test_networks_that_are_not_on_hats_are_refused():
    mesh = f2r.Mesh(*shapes.grid(2))
    net = f2r.compile(f2r.interpolate(mesh, "x*y", 2))
    on_cells = f2r.compile(f2r.FEFunction.from_cells(mesh, np.arange(8.0)))
    for other in on_cells, f2r.calculus.maximum(net, net), f2r.calculus.square(3):
        for job in other.nodal_points, other.nodal_values, lambda other=other: other.with_values(np.zeros(25)):
            with pytest.raises(InputError, match="compiled on hats"):
                job()
    with pytest.raises(InputError, match="node 7 is not finite"):
        net.with_values(np.where(np.arange(25) == 7, np.nan, 0))
