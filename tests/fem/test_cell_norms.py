"""Integrals, norms and distances of fields that are given cell by cell."""

import numpy as np
import pytest
import skfem
from cell_shapes import VTK_CELLS, cell_arrays, cell_mesh, random_field
from shapes import grid, lshape
from skfem.helpers import dot, grad

import fem2relu as f2r
from fem2relu.geometry.cell_blocks import numbered_blocks


def of_points(mesh, f):
    return f2r.CellFunction(mesh, [f(mesh.points)[cell_block.nodes] for cell_block in mesh.mapped.cell_blocks])


@pytest.mark.parametrize(("shape", "size"), VTK_CELLS)
def test_a_linear_field_on_curved_cells_that_fill_a_box(shape, size):
    points, cells = cell_arrays(shape, size, 2, notch=False)
    is_inner = ((points > 0) & (points < 1)).all(axis=1, keepdims=True)
    points += is_inner * np.random.default_rng(0).uniform(-0.01, 0.01, points.shape)
    u = of_points(cell_mesh(shape, points, cells), lambda x: 3 * x[:, 0])
    assert u.integral() == pytest.approx(1.5, rel=1e-13)
    assert [u.norm(norm) for norm in ("l2", "h1-semi", "h1", "max")] == pytest.approx([3**0.5, 3, 12**0.5, 3], rel=1e-5)
    assert u.error("3 * x + sin(pi * x)", "h1") == pytest.approx(((1 + np.pi**2) / 2) ** 0.5, rel=1e-4)
    assert f2r.distance(u, "3 * x", [(0, 1)] * u.mesh.dim, "h1") < 1e-9


@pytest.mark.parametrize(
    ("mesh", "element"),
    [
        (skfem.MeshTri2.init_circle(1), skfem.ElementDG(skfem.ElementTriP3())),
        (skfem.MeshTri.init_lshaped().refined(), skfem.ElementTriCR()),
        (skfem.MeshTri.init_lshaped().refined(), skfem.ElementTriP0()),
        (skfem.MeshHex().refined().morphed(lambda x: x[0] + x[1] * x[2] / 2), skfem.ElementHex1DG()),
    ],
)
def test_broken_norms_are_those_of_scikit_fem(mesh, element):
    basis = skfem.Basis(mesh, element, intorder=12)
    dofs = np.random.default_rng(0).uniform(-1, 1, basis.N)
    u = f2r.FEFunction.from_skfem(basis, dofs)

    def integral(integrand):
        return skfem.Functional(integrand).assemble(basis, u=dofs)

    assert u.integral() == pytest.approx(integral(lambda w: w.u), abs=1e-13)
    assert u.error("x * y") ** 2 == pytest.approx(integral(lambda w: (w.u - w.x[0] * w.x[1]) ** 2), rel=1e-5)
    assert u.norm("h1-semi") ** 2 == pytest.approx(integral(lambda w: dot(grad(w.u), grad(w.u))), rel=1e-4)


@pytest.mark.parametrize(("shape", "size"), [("triangle", 10), ("quad", 16)])
def test_on_a_cylinder_the_gradient_is_that_along_it(shape, size):
    flat, cells = cell_arrays(shape, size, 6, notch=False)
    points = np.column_stack([2 * np.cos(flat[:, 0]), 2 * np.sin(flat[:, 0]), flat[:, 1]])
    u = of_points(cell_mesh(shape, points, cells), lambda x: x[:, [0, 2]])
    assert u.integral() == pytest.approx([4 * np.sin(1), 1], rel=1e-6)
    assert u.norm("h1-semi") ** 2 == pytest.approx(1 - np.sin(2) / 2 + 2, rel=1e-6)
    # The two differ only off the cylinder.
    assert u.error(["x + x**2 + y**2 - 4", "z"], "h1") < 1e-3


def test_on_a_helix():
    along, cells = cell_arrays("line", 4, 20)
    helix = np.column_stack([np.cos(4 * along), np.sin(4 * along), 3 * along])
    u = of_points(cell_mesh("line", helix, cells), lambda x: x[:, 2])
    assert (u.integral(), u.norm("h1-semi") ** 2) == pytest.approx((7.5, 5 * 0.6**2), rel=1e-6)


def test_cells_of_several_shapes():
    points = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [3, 0], [3, 1.0]])
    mesh = f2r.CellMesh(
        points, numbered_blocks([("triangle", np.array([[1, 4, 5], [1, 5, 2]])), ("quad", np.array([[0, 1, 2, 3]]))])
    )
    u = f2r.FEFunction.from_cells(mesh, [1, 2, -4])
    assert (u.integral(), u.norm() ** 2, u.norm("max"), u.norm("h1-semi")) == pytest.approx((-1, 21, 4, 0))


def test_distances_between_the_two_forms_and_across_meshes():
    mesh = f2r.Mesh(*lshape(2))
    u = f2r.interpolate(mesh, "sin(3 * x) * y", 3)
    assert f2r.distance(u, u.by_cells(), mesh, "h1") < 1e-12
    assert u.by_cells().integral() == pytest.approx(u.integral())

    quads = cell_mesh("quad", *cell_arrays("quad", 4, 4, notch=False))
    jumping = random_field(quads, jumps=True)
    triangles = f2r.Mesh(*grid(4))
    linear = f2r.interpolate(triangles, "x - y")
    for norm in "l2", "h1":
        expected = jumping.error("x - y", norm)
        assert [jumping.error(linear, norm), linear.error(jumping, norm)] == pytest.approx([expected] * 2)


def test_cell_data_on_an_equal_mesh_are_not_located_on_the_facets():
    values = np.random.default_rng(0).random(18)
    u, v = (f2r.FEFunction.from_cells(f2r.Mesh(*grid(3)), values + shift) for shift in (0, 0.01))
    assert u.error(v, "max") == pytest.approx(0.01)


def test_interpolation_takes_a_field_on_cells():
    quads = cell_mesh("quad", *cell_arrays("quad", 4, 4, notch=False))
    bilinear = random_field(quads, components=(2,))
    u = f2r.interpolate(f2r.Mesh(*grid(4)), bilinear, 2)
    assert bilinear.error(u, "h1") < 1e-12 and not u.notes
    stepped = f2r.interpolate(u.mesh, f2r.FEFunction.from_cells(u.mesh, np.arange(32), names=["n"]))
    assert stepped.names == ("n",) and "one side" in stepped.notes[0]
    assert all(node in u.mesh.cells[int(cell)] for node, cell in enumerate(stepped.values))
