"""Fields that are given cell by cell, as the data of a problem."""

import numpy as np
import pytest
import skfem
from cell_shapes import cell_arrays, cell_mesh
from shapes import grid, lshape
from skfem.helpers import dot, grad, mul

import fem2relu as f2r


@pytest.mark.parametrize("d", [2, 3])
def test_a_matrix_and_a_source_for_each_cell_give_the_solution_of_scikit_fem(d):
    rng = np.random.default_rng(0)
    mesh = f2r.Mesh(*lshape(2, d))
    roots = rng.normal(size=(len(mesh.cells), d, d))
    matrices = roots @ roots.swapaxes(1, 2) + np.eye(d)
    sources = rng.normal(size=(len(mesh.cells), d + 1))
    u = f2r.solve(
        mesh,
        diffusion=f2r.FEFunction.from_cells(mesh, matrices),
        source=f2r.CellFunction(mesh, [sources]),
        dirichlet=0,
        degree=2,
    )

    basis = f2r.skfem_basis(mesh, 2)
    x = np.moveaxis(basis.global_coordinates(), 0, -1)
    corners = np.concatenate([mesh.points[mesh.cells], np.ones((len(x), d + 1, 1))], axis=2)
    planes = np.linalg.solve(corners, sources[..., None])
    source = (x @ planes[:, :d] + planes[:, d:])[..., 0]
    stiffness = skfem.BilinearForm(lambda u, v, _: dot(mul(matrices.T[..., None], grad(u)), grad(v))).assemble(basis)
    load = skfem.LinearForm(lambda v, _: source * v).assemble(basis)
    expected = f2r.FEFunction.from_skfem(basis, skfem.solve(*skfem.condense(stiffness, load, D=basis.get_dofs())))
    np.testing.assert_allclose(u.coefficients, expected.coefficients, atol=1e-9)


@pytest.mark.parametrize("home", ["the same cells", "coarser cells", "quads"])
def test_layers_are_seen_from_the_right_side_of_each_facet(home):
    coarse = f2r.Mesh(*grid(4)).with_boundaries({"left": lambda x: x[:, 0] == 0, "right": lambda x: x[:, 0] == 1})
    own = cell_mesh("quad", *cell_arrays("quad", 4, 4, notch=False)) if home == "quads" else coarse
    conductivities = np.array([1, 1e3, 1e-2, 7])
    layers = f2r.FEFunction.from_cells(own, conductivities[(4 * own.points[own.cells, 0].mean(axis=1)).astype(int)])
    mesh = coarse.refined() if home == "coarser cells" else coarse
    u = f2r.solve(mesh, diffusion=layers, dirichlet={"left": 0}, neumann={"right": 1})
    expected = np.interp(mesh.points[:, 0], np.arange(5) / 4, np.cumsum([0, *1 / conductivities]) / 4)
    np.testing.assert_allclose(u.values, expected, rtol=1e-9)
    # The flux has no jump, so there is no error to estimate.
    assert u.estimated_error() < 1e-7


def test_a_field_of_another_dimension_is_refused():
    cube = f2r.Mesh(*grid(1, 3))
    with pytest.raises(f2r.Fem2ReluError, match="source is a field in 3D, but the mesh is 2D"):
        f2r.solve(f2r.Mesh(*grid(2)), source=f2r.FEFunction.from_cells(cube, cube.volumes), dirichlet=0)


@pytest.mark.parametrize(("d", "degree"), [(2, 1), (3, 3)])
def test_dirichlet_values_come_from_the_cells_of_the_facets_and_not_from_those_that_touch_them(d, degree):
    mesh = f2r.Mesh(*grid(2, d))
    has_boundary_facet = (mesh.neighbours < 0).any(axis=1)
    assert not has_boundary_facet.all()
    u = f2r.solve(mesh, dirichlet=f2r.FEFunction.from_cells(mesh, np.where(has_boundary_facet, 1, 7)), degree=degree)
    assert u.error(1, "max") < 1e-10


def test_a_continuous_field_may_give_a_whole_matrix():
    mesh = f2r.Mesh(*grid(3))
    diffusion = f2r.interpolate(mesh, "[[2, 0], [y, 1 + x]]")
    u = f2r.solve(mesh, diffusion=diffusion, source=-1, dirichlet="x")
    assert u.error("x", "max") < 1e-12
