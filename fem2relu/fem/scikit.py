"""To and from scikit-fem, for problems that users assemble themselves."""

from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np
import skfem
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, MeshError
from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction, fitted
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import Space
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.checks import as_floats

_MESHES = {1: skfem.MeshLine1, 2: skfem.MeshTri1, 3: skfem.MeshTet1}
_LAGRANGE = (
    skfem.ElementLineP1, skfem.ElementLineP2, skfem.ElementLinePp,
    skfem.ElementTriP1, skfem.ElementTriP2, skfem.ElementTriP3, skfem.ElementTriP4,
    skfem.ElementTetP1, skfem.ElementTetP2,
)  # fmt: skip
#: Lagrange elements that scikit-fem builds on each cell, with their twins on the reference cell.
_TWINS = {skfem.ElementTriP1G: skfem.ElementTriP1, skfem.ElementTriP2G: skfem.ElementTriP2}


class ElementBernstein(skfem.element.ElementH1):
    """Hats and Bernstein bubbles of any degree. The corners of each cell must be in rising order."""

    def __init__(self, dim: int, degree: int) -> None:
        self.refdom, self.maxdeg = _MESHES[dim].elem.refdom, degree
        faces = [*self.refdom.edges, *self.refdom.facets] if dim == 3 else self.refdom.facets if dim == 2 else []
        eye = np.eye(dim + 1, dtype=np.int64)
        bubbles = [
            bernstein.bubble_exponents(len(face), degree) @ eye[sorted(face)] for face in [*faces, range(dim + 1)]
        ]
        self._exponents = np.vstack([eye, *bubbles])
        self.nodal_dofs, self.interior_dofs = 1, comb(degree - 1, dim)
        self.edge_dofs, self.facet_dofs = (degree - 1) * (dim == 3), comb(degree - 1, dim - 1) * (dim > 1)
        self.dofnames = ["u"] * (1 + self.edge_dofs + self.facet_dofs + self.interior_dofs)
        self.doflocs = self._exponents[:, 1:] / self._exponents.sum(axis=1, keepdims=True)

    def lbasis(self, X: Floats, i: int) -> tuple[Floats, Floats]:
        points = X.reshape(len(X), -1)
        barycentric, exponents = np.column_stack([1 - points.sum(axis=0), points.T]), self._exponents[i : i + 1]
        values, slopes = bernstein.basis(exponents, barycentric), bernstein.slopes(exponents, barycentric)
        return values.reshape(X.shape[1:]), slopes.reshape(X.shape)


def skfem_basis(mesh: Mesh, degree: int = 1, *, components: int | None = None) -> skfem.CellBasis:
    """A scikit-fem basis of any degree on `mesh`, with its named parts and a quadrature rule of high enough order.

    Above degree 1 only the nodal unknowns are point values, so set boundary values other than zero by `project`.
    """
    faces, dim = Space(mesh, degree).faces, mesh.dim
    if dim > 3 or np.ndim(degree):
        raise InputError("scikit-fem takes one degree for all cells, in up to three dimensions.")
    theirs = _MESHES[dim](np.array(mesh.points.T, order="C"), np.array(faces.corners.T, order="C"))
    if mesh.boundaries:
        number = np.argsort(faces.find(theirs.facets.T))
        theirs = theirs.with_boundaries({name: number[faces.find(part)] for name, part in mesh.boundaries.items()})
    theirs = theirs.with_subdomains(dict(mesh.regions))
    element, (points, weights) = ElementBernstein(dim, degree), rule(dim, 2 * degree + 2)
    quadrature = (points[:, 1:].T.copy(), weights / np.prod(np.arange(1, dim + 1)))
    return skfem.Basis(
        theirs, skfem.ElementVector(element, components) if components else element, quadrature=quadrature
    )


def from_skfem(basis: Any, dofs: ArrayLike, names: Sequence[str] | None) -> FEFunction:
    if not isinstance(basis, skfem.CellBasis):
        raise InputError(f"from_skfem needs a skfem.Basis on cells, not {type(basis).__name__}.")
    vector = type(basis.elem) is skfem.ElementVector
    element = _scalar_element(basis.elem.elem if vector else basis.elem)
    given = as_floats(dofs, "The dofs")
    if given.shape[:1] != (basis.N,) or not np.isfinite(given).all():
        raise InputError(f"The dofs must be {basis.N:,} finite numbers, one for each unknown of the basis.")
    mesh = _mesh(basis)
    # (cells, shape functions, components); a vector element numbers its components fastest.
    local = given[basis.element_dofs.T].reshape(len(mesh.cells), basis.Nbfun // (basis.elem.dim if vector else 1), -1)

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        shapes = [element.lbasis(barycentric[:, 1:].T, i)[0] for i in range(local.shape[1])]
        return np.einsum("mn,nmk->nk", shapes, local[cells])

    nodal = np.empty((len(mesh.points), local.shape[2]))
    nodal[mesh.cells] = local[:, : mesh.dim + 1]
    u = fitted(Space(mesh, element.maxdeg), nodal if vector or given.ndim > 1 else nodal[:, 0], sample, names=names)
    if u.degree > 2:
        cells, probe = np.arange(len(local)), np.tile(rule(mesh.dim, 3).points[0], (len(local), 1))
        if abs(u.evaluate(cells, probe).reshape(len(local), -1) - sample(cells, probe)).max() > 1e-7 * abs(given).max():
            raise InputError(
                f"{type(element).__name__} is discontinuous on this mesh, whose cells have unsorted corners. "
                "Build the scikit-fem mesh with sort_t=True, and solve again."
            )
    return u


def _scalar_element(element: Any) -> Any:
    kind = type(element)
    if kind in _TWINS:
        return _TWINS[kind]()
    if kind not in (*_LAGRANGE, ElementBernstein):
        advice = (
            "Take its fields apart with basis.split." if kind is skfem.ElementComposite else "Project onto one first."
        )
        raise InputError(f"{kind.__name__} is not a continuous Lagrange element on simplices. {advice}")
    return element


def _mesh(basis: Any) -> Mesh:
    """The cells of the basis, in their order, with the nodes that they use and the named parts among them."""
    theirs = basis.mesh
    if (
        len(theirs.p) != len(theirs.t) - 1
        or not issubclass(type(theirs.elem()), _LAGRANGE)
        or "DG" in repr(type(theirs))
    ):
        raise MeshError(f"A {type(theirs).__name__} is periodic, or does not fill its space. Use a plain simplex mesh.")
    _require_straight(theirs)
    chosen = np.arange(theirs.nelements) if basis.tind is None else basis.tind
    used = np.bincount(theirs.t[:, chosen].ravel(), minlength=theirs.p.shape[1]) > 0
    number = np.cumsum(used) - 1
    cells = number[theirs.t.T[chosen]]
    boundaries = {name: theirs.facets.T[part] for name, part in (theirs.boundaries or {}).items()}
    boundaries = {name: number[part[used[part].all(axis=1)]] for name, part in boundaries.items()}
    if basis.tind is not None:
        faces = Faces(cells, int(used.sum()))
        boundaries = {name: part[faces.find(part) >= 0] for name, part in boundaries.items()}
    regions = {name: np.flatnonzero(np.isin(chosen, part)) for name, part in (theirs.subdomains or {}).items()}
    return Mesh(theirs.p.T[used], cells, boundaries=boundaries, regions=regions)


def _require_straight(theirs: Any) -> None:
    if theirs.elem.maxdeg == 1:
        return
    nodes, reference = theirs.doflocs.T[theirs.dofs.element_dofs.T], theirs.elem.doflocs
    corners = nodes[:, : len(theirs.t)]
    straight = np.column_stack([1 - reference.sum(axis=1), reference]) @ corners
    slack = 1e-9 * np.ptp(corners, axis=1).max(axis=1) + 8 * EPS * abs(corners).max(axis=(1, 2))
    if (curved := abs(nodes - straight).max(axis=(1, 2)) > slack).any():
        raise MeshError(f"Cell {curved.argmax()} of the {type(theirs).__name__} is curved. Solve on straight cells.")
