import numpy as np
import pytest
import skfem
from shapes import MESHES, delaunay
from skfem.models import laplace, unit_load

import fem2relu as f2r
from fem2relu.errors import InputError, MeshError


def their_mesh(dim, **options):
    points, cells = delaunay(20, dim)
    return [skfem.MeshLine1, skfem.MeshTri, skfem.MeshTet][dim - 1](points.T.copy(), cells.T.copy(), **options)


def assert_same(u, basis, dofs):
    x, field = np.asarray(basis.global_coordinates()), basis.interpolate(dofs)
    points = x.reshape(len(x), -1).T
    np.testing.assert_allclose(u(points).T.reshape(field.shape), field, atol=1e-8)
    slopes = np.moveaxis(u.gradient(points), 0, -1).reshape(field.grad.shape)
    np.testing.assert_allclose(slopes, field.grad, atol=1e-6 * abs(slopes).max())


ELEMENTS = [
    getattr(skfem, f"Element{name}")()
    for name in ["LineP1", "LineP2", "TriP1", "TriP2", "TriP3", "TriP4", "TetP1", "TetP2"]
]
ELEMENTS += [skfem.ElementLinePp(5), skfem.ElementTriP1G(), skfem.ElementTriP2G()]


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize("element", ELEMENTS, ids=lambda element: type(element).__name__)
def test_every_lagrange_element(element, vector):
    basis = skfem.Basis(their_mesh(element.refdom.dim()), skfem.ElementVector(element) if vector else element)
    dofs = np.random.default_rng(0).uniform(-1, 1, basis.N)
    assert_same(f2r.FEFunction.from_skfem(basis, dofs), basis, dofs)


def test_straight_quadratic_meshes_and_bases_on_a_subdomain():
    mesh = skfem.MeshTri2.from_mesh(skfem.MeshTri().refined(2)).with_defaults()
    basis = skfem.Basis(mesh, skfem.ElementTriP2(), elements=mesh.elements_satisfying(lambda x: x[0] < 0.5))
    dofs = np.random.default_rng(0).uniform(-1, 1, basis.N)
    u = f2r.FEFunction.from_skfem(basis, dofs)
    assert_same(u, basis, dofs)
    assert len(u.mesh.cells) == 16 and len(u.mesh.boundaries["top"]) == 2


@pytest.mark.parametrize("name", ["TriP0", "TriP1DG", "TriCR", "TriMini", "TriRT1", "TriMorley", "Quad1", "Hex1"])
def test_other_elements_are_refused_by_name(name):
    element = getattr(skfem, f"Element{name}")()
    mesh = {"Tri": skfem.MeshTri, "Qua": skfem.MeshQuad, "Hex": skfem.MeshHex}[name[:3]]()
    basis = skfem.Basis(mesh, element)
    with pytest.raises(InputError, match=type(element).__name__):
        f2r.FEFunction.from_skfem(basis, basis.zeros())


def test_curved_periodic_and_discontinuous_functions_are_refused():
    rng = np.random.default_rng(0)
    periodic = skfem.MeshTri1DG.init_tensor(*[np.linspace(0, 1, 4)] * 2, periodic=[0])
    for mesh, error, message in [
        (skfem.MeshTri2.init_circle(1), MeshError, "curved"),
        (periodic, MeshError, "periodic"),
        (their_mesh(2, sort_t=False), InputError, "discontinuous"),
    ]:
        basis = skfem.Basis(mesh, skfem.ElementTriP3())
        with pytest.raises(error, match=message):
            f2r.FEFunction.from_skfem(basis, rng.random(basis.N))


@pytest.mark.parametrize(("name", "part", "degree"), [("interval", "left", 6), ("grid", "top", 5), ("cube", "top", 4)])
def test_scikit_fem_assembles_the_same_solution_with_the_bernstein_element(name, part, degree):
    mesh = f2r.read_mesh(MESHES / f"{name}.msh")
    if name == "cube":
        mesh = f2r.Mesh(*delaunay(12, 3)).with_boundaries({part: lambda x: x[:, 2] > 0.5})
    basis = f2r.skfem_basis(mesh, degree)
    dofs = skfem.solve(*skfem.condense(laplace.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs(part)))
    ours = f2r.solve(mesh, source=1, dirichlet={part: 0}, degree=degree)
    np.testing.assert_allclose(f2r.FEFunction.from_skfem(basis, dofs).coefficients, ours.coefficients, atol=1e-9)


@pytest.mark.parametrize("element", [skfem.ElementTriP3(), skfem.ElementTriP4()], ids=["P3", "P4"])
@pytest.mark.parametrize("fault", ["beside a large component", "on an offset", "beside a large value"])
def test_a_jump_is_held_to_the_variation_of_its_own_component_in_its_own_cell(element, fault):
    basis = skfem.Basis(their_mesh(2, sort_t=False), skfem.ElementVector(element))
    dofs = np.random.default_rng(0).random((basis.N // 2, 2))
    if fault == "beside a large component":
        dofs[:, 0] = 1e9
    elif fault == "on an offset":
        dofs += 1e9
    else:
        dofs[0] = 1e12
    with pytest.raises(InputError, match="discontinuous"):
        f2r.FEFunction.from_skfem(basis, dofs.ravel())
    constant = f2r.FEFunction.from_skfem(basis, np.resize([1e9, 0.1], basis.N))
    np.testing.assert_allclose(constant([0.5, 0.5]), [[1e9, 0.1]], rtol=1e-14)


@pytest.mark.parametrize("components", [1, 2, 3, 4])
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_basis_of_any_number_of_components_holds_every_cubic(dim, components):
    def cubics(x):
        return np.array([(x[0] + k * x[-1]) ** 3 for k in range(components)])

    mesh = f2r.Mesh(*delaunay(7, dim))
    basis = f2r.skfem_basis(mesh, 3, components=components)
    assert basis.N == basis.with_elements([0]).N == basis.boundary().N == components * f2r.skfem_basis(mesh, 3).N
    assert len(basis.get_dofs().all()) == components * len(f2r.skfem_basis(mesh, 3).get_dofs().all())
    u = f2r.FEFunction.from_skfem(basis, basis.project(cubics))
    x = mesh.points[mesh.cells].mean(axis=1)
    np.testing.assert_allclose(u(x), cubics(x.T).T, atol=1e-8)


def test_a_vector_element_that_has_lost_unknowns_is_refused():
    basis = skfem.Basis(their_mesh(3), skfem.ElementVector(skfem.ElementTetP2(), 2))
    with pytest.raises(InputError, match="components=2"):
        f2r.FEFunction.from_skfem(basis, basis.zeros())
