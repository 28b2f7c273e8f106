from dataclasses import replace

import numpy as np
import pytest
import skfem
from shapes import MESHES, delaunay
from skfem.models import laplace, unit_load

import fem2relu as f2r
from fem2relu.errors import InputError, MeshError, ToleranceError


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


def distorted(kind, jitter=0.02, boxes=3):
    """A mesh of the unit cube with its nodes moved at random. At degree 2, that curves its cells."""
    line = np.linspace(0, 1, boxes + 1)
    if kind == "Wedge1":
        mesh = skfem.MeshTri.init_tensor(line, line) * skfem.MeshLine(line)
    elif kind == "Line1":
        mesh = skfem.MeshLine(line)
    else:
        mesh = getattr(skfem, f"Mesh{kind[:-1]}").init_tensor(*[line] * (3 if kind[:3] in ("Tet", "Hex") else 2))
        mesh = getattr(skfem, f"Mesh{kind}").from_mesh(mesh) if kind[-1] == "2" else mesh
    moves = np.random.default_rng(0).uniform(-jitter, jitter, mesh.doflocs.shape) / boxes
    return replace(mesh, doflocs=mesh.doflocs + moves)


def converted(basis, tolerance=1e-12):
    """The function of random dofs, after it was compared with scikit-fem's values at the quadrature points."""
    dofs = np.random.default_rng(0).uniform(-1, 1, basis.N)
    u = f2r.FEFunction.from_skfem(basis, dofs)
    x, fields = np.asarray(basis.global_coordinates()), basis.interpolate(dofs)
    points = x.reshape(len(x), -1).T
    fields = fields if isinstance(fields, tuple) else [fields]
    expected = np.vstack([np.reshape(field, (-1, len(points))) for field in fields])
    assert u.components == len(expected)
    assert abs(u(points).T - expected).max() <= tolerance * abs(expected).max()
    return u


def inside(kind):
    """A rule whose points lie inside the cell, where a field that jumps has one value."""
    dim = {"Lin": 1, "Tri": 2, "Qua": 2}.get(kind[:3], 3)
    return np.random.default_rng(1).dirichlet(np.ones(dim + 1), 7)[:, 1:].T, np.ones(7)


CONTINUOUS = ["LineMini", "LineHermite", "TriMini", "TriCCR", "TriHermite", "TriArgyris", "TetMini", "TetCCR"]
JUMPING = ["LineP0", "LineP1DG", "TriP0", "TriP1DG", "TriCR", "TriRT1", "TriRT2", "TriBDM1", "TriN1", "TriN2", "TriN3"]
JUMPING += ["TriMorley", "TriHHJ1", "TetP0", "TetCR", "TetRT1", "TetN1"]


@pytest.mark.parametrize("name", CONTINUOUS + JUMPING)
def test_any_element_on_straight_simplices(name):
    kind = name[: 4 if name.startswith("Line") else 3] + "1"
    basis = skfem.Basis(distorted(kind, 0.2, 2), getattr(skfem, f"Element{name}")(), quadrature=inside(kind))
    u = converted(basis, 1e-9 if name == "TriArgyris" else 1e-12)
    assert type(u) is (f2r.FEFunction if name in CONTINUOUS else f2r.CellFunction)
    assert u.degree <= basis.elem.maxdeg and not u.notes


@pytest.mark.parametrize(
    ("kind", "element", "degree", "jumps"),
    [
        ("Quad1", skfem.ElementQuad0(), 0, True),
        ("Quad1", skfem.ElementQuad1(), 1, False),
        ("Quad1", skfem.ElementQuadS2(), 2, False),
        ("Quad1", skfem.ElementDG(skfem.ElementQuadP(5)), 5, True),
        ("Quad2", skfem.ElementVector(skfem.ElementQuad2()), 2, False),
        ("Quad2", skfem.ElementVector(skfem.ElementQuad2()) * skfem.ElementQuad0(), 2, True),
        ("Hex1", skfem.ElementHex1(), 1, False),
        ("Hex2", skfem.ElementHex2(), 2, False),
        ("Wedge1", skfem.ElementWedge1(), 1, False),
        ("Tri2", skfem.ElementTriP1(), 1, False),
        ("Tri2", skfem.ElementTriP4(), 4, False),
        ("Tet2", skfem.ElementTetP2(), 2, False),
        ("Tri1", skfem.ElementDG(skfem.ElementTriP4()), 4, True),
        ("Line1", skfem.ElementDG(skfem.ElementLinePp(4)), 4, True),
    ],
)
def test_cells_of_any_shape_keep_their_degree(kind, element, degree, jumps):
    u = converted(skfem.Basis(distorted(kind, 0.04, 2), element, quadrature=inside(kind)))
    assert (u.degree, u.jumps.any(), u.notes) == (degree, jumps, ())


def test_a_composite_of_continuous_fields_is_continuous_whatever_their_sizes():
    basis = skfem.Basis(their_mesh(2), skfem.ElementVector(skfem.ElementTriP2()) * skfem.ElementTriP1())
    assert type(converted(basis)) is f2r.FEFunction
    dofs = np.random.default_rng(0).uniform(-1, 1, basis.N)
    velocity, pressure = basis.split_indices()
    dofs[pressure] *= 1e15
    u = f2r.FEFunction.from_skfem(basis, dofs, names=["u", "v", "p"])
    part = f2r.FEFunction.from_skfem(basis.split_bases()[0], dofs[velocity])
    np.testing.assert_allclose(u.coefficients[:, :2], part.coefficients, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "name", "jitter"),
    [("Quad1", "QuadRT1", 0.1), ("Quad1", "QuadN1", 0.1), ("Tri2", "TriRT2", 0.03), ("Hex1", "HexRT1", 0.03)],
)
def test_a_piola_map_on_distorted_cells_is_interpolated(kind, name, jitter):
    element = getattr(skfem, f"Element{name}")()
    u = converted(skfem.Basis(distorted(kind, jitter, 2), element, quadrature=inside(kind)), 1e-9)
    assert f"at degree {u.degree}" in u.notes[0]
    straight = converted(skfem.Basis(distorted(kind, 0, 2), element, quadrature=inside(kind)))
    assert straight.degree == element.maxdeg and not straight.notes


def test_what_no_polynomial_holds_is_refused():
    nearly_a_triangle = skfem.MeshQuad(np.array([[0, 1, 0.51, 0], [0, 0, 0.51, 1]]), np.arange(4)[:, None])
    with pytest.raises(ToleranceError, match="ElementQuadRT1 is no polynomial"):
        converted(skfem.Basis(nearly_a_triangle, skfem.ElementQuadRT1()))
    with pytest.raises(InputError, match="on the facets alone"):
        converted(skfem.Basis(skfem.MeshTri(), skfem.ElementTriP1() * skfem.ElementTriSkeletonP0()))


def test_a_field_on_a_few_cells_and_a_basis_on_some():
    mesh = distorted("Quad1", 0.1, 20)
    basis = skfem.Basis(mesh, skfem.ElementQuad2())
    dofs = basis.zeros()
    dofs[basis.interior_dofs[0, 11]] = 1
    assert f2r.FEFunction.from_skfem(basis, dofs)(basis.doflocs.T) == pytest.approx(dofs, abs=1e-12)
    converted(skfem.Basis(distorted("Quad1", 0), skfem.ElementQuadRT1(), elements=np.array([7, 2, 3])))


@pytest.mark.parametrize("count", range(1, 9))
def test_the_element_that_remembers_its_points_is_read_right_and_left_alone(count):
    mesh = skfem.MeshLine(np.array([0.0, 1.0]))
    basis = skfem.Basis(mesh, skfem.ElementLinePp(4), intorder=2 * count - 1)
    converted(basis)
    assert np.array_equal(skfem.Basis(mesh, basis.elem, intorder=2 * count - 1).basis[2][0], basis.basis[2][0])


def test_doubled_nodes_are_a_crack():
    points = np.array([[0, 1, 0, 1, 0, 1], [0, 0, 1, 0, 1, 1.0]])
    u = converted(skfem.Basis(skfem.MeshTri(points, np.array([[0, 1, 2], [3, 4, 5]]).T), skfem.ElementTriP2()))
    assert u.mesh.has_cracks


def test_periodic_and_discontinuous_functions_are_refused():
    rng = np.random.default_rng(0)
    periodic = skfem.MeshTri1DG.init_tensor(*[np.linspace(0, 1, 4)] * 2, periodic=[0])
    for mesh, error, message in [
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
