"""A scikit-fem basis of any degree on a `Mesh`."""

from copy import copy
from math import comb, factorial
from typing import Any

import numpy as np
import skfem

from fem2relu.errors import InputError
from fem2relu.fem import bernstein
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import Space
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import whole_number

#: scikit-fem stores every component of every shape function, so its memory grows with the square of their number.
MAX_COMPONENTS = 256

_MESH_TYPES = {1: skfem.MeshLine1, 2: skfem.MeshTri1, 3: skfem.MeshTet1}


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
