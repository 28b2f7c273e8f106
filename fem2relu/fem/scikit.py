"""To and from scikit-fem, for problems that users assemble themselves.

scikit-fem's arrays are the transposes of ours: its points `p` are (d, nodes), and its cells `t` are (d + 1, cells).
"""

from copy import copy
from math import comb, factorial
from typing import Any

import numpy as np
import skfem
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, MeshError
from fem2relu.fem import bernstein
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.interpolation import CellSampler, fit_coefficients
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import Space
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import EPS, Floats, Ints, batches
from fem2relu.support.checks import as_floats, whole_number

#: scikit-fem stores every component of every shape function, so its memory grows with the square of their number.
MAX_COMPONENTS = 256

_MESH_TYPES = {1: skfem.MeshLine1, 2: skfem.MeshTri1, 3: skfem.MeshTet1}
_LAGRANGE_ELEMENTS = (
    skfem.ElementLineP1, skfem.ElementLineP2, skfem.ElementLinePp,
    skfem.ElementTriP1, skfem.ElementTriP2, skfem.ElementTriP3, skfem.ElementTriP4,
    skfem.ElementTetP1, skfem.ElementTetP2,
)  # fmt: skip
# The Lagrange elements that scikit-fem builds on each cell, and the same elements on the reference cell.
_ON_REFERENCE_CELL = {skfem.ElementTriP1G: skfem.ElementTriP1, skfem.ElementTriP2G: skfem.ElementTriP2}

# A continuous function is reproduced to far less than this share of its variation, plus this share of its size.
_CONTINUITY = 1e-9
_VALUE_ROUNDING = 64 * EPS
# A node of a straight cell may be off its place by this share of the cell's size, and this share of its coordinates.
_STRAIGHTNESS = 1e-9
_NODE_ROUNDING = 8 * EPS


class ElementBernstein(skfem.element.ElementH1):
    """Hats and Bernstein bubbles of any degree. The corners of each cell must be in rising order."""

    def __init__(self, dim: int, degree: int) -> None:
        self.refdom = _MESH_TYPES[dim].elem.refdom
        self.maxdeg = degree
        # scikit-fem orders the unknowns by nodes, edges, facets and interior. It has edges only in 3D.
        self.nodal_dofs = 1
        faces = []
        if dim == 3:
            self.edge_dofs = degree - 1
            faces += self.refdom.edges
        if dim > 1:
            self.facet_dofs = comb(degree - 1, dim - 1)
            faces += self.refdom.facets
        self.interior_dofs = comb(degree - 1, dim)
        faces.append(range(dim + 1))

        hats = np.eye(dim + 1, dtype=np.int64)
        bubbles = [bernstein.bubble_exponents(len(face), degree) @ hats[sorted(face)] for face in faces]
        self._exponents = np.vstack([hats, *bubbles])
        self.dofnames = ["u"] * (self.nodal_dofs + self.edge_dofs + self.facet_dofs + self.interior_dofs)
        self.doflocs = self._exponents[:, 1:] / self._exponents.sum(axis=1, keepdims=True)

    def lbasis(self, X: Floats, i: int) -> tuple[Floats, Floats]:
        """The values (...) and gradients (d, ...) of shape function i at points X (d, ...) of the reference cell."""
        barycentric = bernstein.from_reference(X.reshape(len(X), -1).T)
        exponents = self._exponents[i : i + 1]
        values = bernstein.basis(exponents, barycentric)
        gradients = bernstein.slopes(exponents, barycentric)
        return values.reshape(X.shape[1:]), gradients.reshape(X.shape)


class _BasisOfAnyVector(skfem.CellBasis):
    """A basis that keeps all unknowns of a vector element, also in the bases that are derived from it.

    scikit-fem takes the number of a vector's components for the dimension. Where the two differ, it can leave out the
    unknowns on edges or facets.
    """

    def __init__(self, mesh: skfem.Mesh, element: skfem.Element, *arguments: Any, **options: Any) -> None:
        if type(element) is skfem.ElementVector and "dofs" not in options:
            # The scalar element has the right dimension, and the vector element the right counts.
            for_counting = copy(element.elem)
            for counts in "nodal_dofs", "edge_dofs", "facet_dofs", "interior_dofs":
                setattr(for_counting, counts, getattr(element, counts))
            options["dofs"] = skfem.assembly.Dofs(mesh, for_counting)
            options["dofs"].element = element
        super().__init__(mesh, element, *arguments, **options)

    def boundary(self, facets: Any = None, intorder: int | None = None, quadrature: Any = None) -> skfem.FacetBasis:
        """The basis on facets, with the same unknowns."""
        if self.tind is not None:
            return super().boundary(facets, intorder, quadrature)
        return skfem.FacetBasis(self.mesh, self.elem, self.mapping, intorder, quadrature, facets, dofs=self.dofs)


def skfem_basis(mesh: Mesh, degree: int = 1, *, components: int | None = None) -> skfem.CellBasis:
    """A scikit-fem basis of any degree on `mesh`, with its named parts and a quadrature rule of high enough order.

    Above degree 1 only the nodal unknowns are point values, so set boundary values other than zero by `project`.
    """
    space = Space(mesh, degree)
    if mesh.dim > 3 or np.ndim(degree):
        raise InputError("scikit-fem takes one degree for all cells, in up to three dimensions.")
    element = ElementBernstein(mesh.dim, degree)
    if components is not None:
        element = skfem.ElementVector(element, whole_number(components, "components", 1, MAX_COMPONENTS))
    # The rule is exact for two shape functions times a quadratic. Its weights must sum to the reference cell's volume.
    barycentric, weights = rule(mesh.dim, 2 * degree + 2)
    quadrature = (barycentric[:, 1:].T.copy(), weights / factorial(mesh.dim))
    kind = skfem.CellBasis if components in (None, mesh.dim) else _BasisOfAnyVector
    return kind(_to_skfem_mesh(mesh, space.faces), element, quadrature=quadrature)


def _to_skfem_mesh(mesh: Mesh, faces: Faces) -> skfem.Mesh:
    """`mesh` with its named parts, and with the corners of each cell in rising order."""
    skfem_mesh = _MESH_TYPES[mesh.dim](np.array(mesh.points.T, order="C"), np.array(faces.corners.T, order="C"))
    if mesh.boundaries:
        skfem_number_of_facet = np.argsort(faces.find(skfem_mesh.facets.T))
        boundaries = {name: skfem_number_of_facet[faces.find(facets)] for name, facets in mesh.boundaries.items()}
        skfem_mesh = skfem_mesh.with_boundaries(boundaries)
    return skfem_mesh.with_subdomains(dict(mesh.regions))


def expansion_from_skfem(basis: skfem.CellBasis, dofs: ArrayLike) -> BasisExpansion:
    """The function that `dofs` (basis.N, ...) stand for in `basis`, in a `Space` of the same degree."""
    if not isinstance(basis, skfem.CellBasis):
        raise InputError(f"from_skfem needs a skfem.Basis on cells, not {type(basis).__name__}.")
    is_vector = type(basis.elem) is skfem.ElementVector
    element = _reference_element(basis.elem.elem if is_vector else basis.elem)
    given = as_floats(dofs, "The dofs")
    if given.shape[:1] != (basis.N,) or not given.size or not np.isfinite(given).all():
        raise InputError(f"The dofs must be {basis.N:,} finite numbers, one for each unknown of the basis.")
    mesh = _from_skfem_mesh(basis)

    num_shapes = basis.Nbfun // basis.elem.dim if is_vector else basis.Nbfun
    if num_shapes != comb(element.maxdeg + mesh.dim, mesh.dim):
        raise InputError(
            f"scikit-fem has left out unknowns of this ElementVector, as its {basis.elem.dim} components are not the "
            f"{mesh.dim} of the dimension. Solve again in skfem_basis(mesh, degree, components={basis.elem.dim})."
        )
    # (cells, shape functions, components), as a vector element numbers its components fastest.
    cell_dofs = given[basis.element_dofs.T].reshape(len(mesh.cells), num_shapes, -1)

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        shapes = [element.lbasis(barycentric[:, 1:].T, i)[0] for i in range(num_shapes)]
        return np.einsum("mn,nmk->nk", shapes, cell_dofs[cells])

    nodal_values = np.empty((len(mesh.points), cell_dofs.shape[2]))
    nodal_values[mesh.cells] = cell_dofs[:, : mesh.dim + 1]
    is_scalar = not is_vector and given.ndim == 1
    space = Space(mesh, element.maxdeg)
    u = BasisExpansion(space, fit_coefficients(space, nodal_values[:, 0] if is_scalar else nodal_values, sample))
    if not _is_continuous(u, sample):
        raise InputError(
            f"{type(element).__name__} is discontinuous on this mesh, whose cells have unsorted corners. "
            "Build the scikit-fem mesh with sort_t=True, and solve again."
        )
    return u


def _is_continuous(u: BasisExpansion, sample: CellSampler) -> bool:
    """Whether the continuous function u equals `sample`. Each component is held to its own variation in each cell."""
    mesh = u.mesh
    # With rising corners, two cells order the unknowns of a face alike. Below degree 3 a face has only one.
    if u.degree < 3 or mesh.dim == 1 or (np.diff(mesh.cells) > 0).all():
        return True
    lattice = bernstein.all_exponents(mesh.dim + 1, u.degree) / u.degree
    for batch in batches(len(mesh.cells), len(lattice) * u.components):
        cells = np.arange(len(mesh.cells))[batch].repeat(len(lattice))
        barycentric = np.resize(lattice, (len(cells), mesh.dim + 1))
        by_cell = (-1, len(lattice), u.components)
        given = sample(cells, barycentric).reshape(by_cell)
        mismatch = abs(u.evaluate(cells, barycentric).reshape(by_cell) - given).max(axis=1)
        if (mismatch > _CONTINUITY * np.ptp(given, axis=1) + _VALUE_ROUNDING * abs(given).max(axis=1)).any():
            return False
    return True


def _reference_element(element: skfem.Element) -> skfem.Element:
    """A scalar Lagrange element as one that is defined on the reference cell. Other elements are refused."""
    kind = type(element)
    if kind in _ON_REFERENCE_CELL:
        return _ON_REFERENCE_CELL[kind]()
    if kind in _LAGRANGE_ELEMENTS or kind is ElementBernstein:
        return element
    advice = "Take its fields apart with basis.split." if kind is skfem.ElementComposite else "Project onto one first."
    raise InputError(f"{kind.__name__} is not a continuous Lagrange element on simplices. {advice}")


def _from_skfem_mesh(basis: skfem.CellBasis) -> Mesh:
    """The cells of the basis, in their order, with the nodes that they use and the named parts among them."""
    skfem_mesh = basis.mesh
    _require_plain_simplices(skfem_mesh)
    _require_straight(skfem_mesh)
    is_on_subdomain = basis.tind is not None
    chosen = basis.tind if is_on_subdomain else np.arange(skfem_mesh.nelements)
    skfem_cells = skfem_mesh.t.T[chosen]
    is_used = np.bincount(skfem_cells.ravel(), minlength=skfem_mesh.p.shape[1]) > 0
    new_number = np.cumsum(is_used) - 1
    points = skfem_mesh.p.T[is_used]
    cells = new_number[skfem_cells]

    faces = Faces(cells, len(points))
    boundaries = {}
    for name, numbers in (skfem_mesh.boundaries or {}).items():
        skfem_facets = skfem_mesh.facets.T[numbers]
        facets = new_number[skfem_facets[is_used[skfem_facets].all(axis=1)]]
        # A facet may have all its nodes in a subdomain, and yet belong to none of its cells.
        boundaries[name] = facets[faces.find(facets) >= 0] if is_on_subdomain else facets
    subdomains = skfem_mesh.subdomains or {}
    regions = {name: np.flatnonzero(np.isin(chosen, members)) for name, members in subdomains.items()}
    return Mesh(points, cells, boundaries=boundaries, regions=regions)


def _require_plain_simplices(skfem_mesh: skfem.Mesh) -> None:
    """Refuse other shapes of cells, surfaces, and periodic meshes, whose classes have DG in their names."""
    kind = type(skfem_mesh)
    has_full_simplices = len(skfem_mesh.t) == len(skfem_mesh.p) + 1
    if not (has_full_simplices and isinstance(skfem_mesh.elem(), _LAGRANGE_ELEMENTS)) or "DG" in repr(kind):
        raise MeshError(f"A {kind.__name__} is periodic, or does not fill its space. Use a plain simplex mesh.")


def _require_straight(skfem_mesh: skfem.Mesh) -> None:
    """Refuse a mesh of higher order in which some node is not where its cell's corners would put it."""
    if skfem_mesh.elem.maxdeg == 1:
        return
    nodes = skfem_mesh.doflocs.T[skfem_mesh.dofs.element_dofs.T]  # (cells, nodes of a cell, d)
    corners = nodes[:, : len(skfem_mesh.t)]
    straight_nodes = bernstein.from_reference(skfem_mesh.elem.doflocs) @ corners
    cell_sizes = np.ptp(corners, axis=1).max(axis=1)
    slack = _STRAIGHTNESS * cell_sizes + _NODE_ROUNDING * abs(corners).max(axis=(1, 2))
    is_curved = abs(nodes - straight_nodes).max(axis=(1, 2)) > slack
    if is_curved.any():
        kind = type(skfem_mesh).__name__
        raise MeshError(f"Cell {is_curved.argmax()} of the {kind} is curved. Solve on straight cells.")
