"""A field of continuous Lagrange elements on straight simplices, in a `Space` of the same degree."""

from copy import copy

import numpy as np
import skfem

from fem2relu.errors import InputError
from fem2relu.fem.bernstein_kernel import lattice
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.interpolation import CellSampler, fit_coefficients
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.scikit.basis import ElementBernstein
from fem2relu.fem.space import Space
from fem2relu.support.arrays import EPS, Floats, Ints, batches

_LAGRANGE_ELEMENTS = (
    skfem.ElementLineP1, skfem.ElementLineP2, skfem.ElementLinePp,
    skfem.ElementTriP1, skfem.ElementTriP2, skfem.ElementTriP3, skfem.ElementTriP4,
    skfem.ElementTetP1, skfem.ElementTetP2, ElementBernstein,
)  # fmt: skip
# The Lagrange elements that scikit-fem builds on each cell, and the same elements on the reference cell.
_ON_REFERENCE_CELL = {skfem.ElementTriP1G: skfem.ElementTriP1, skfem.ElementTriP2G: skfem.ElementTriP2}

# A continuous function is reproduced to far less than this share of its variation, plus this share of its size.
_CONTINUITY = 1e-9
_VALUE_ROUNDING = 64 * EPS


def lagrange_element(basis: skfem.CellBasis) -> skfem.Element | None:
    """The scalar Lagrange element of the basis or of its components, as one of the reference cell. Else None."""
    element = basis.elem.elem if type(basis.elem) is skfem.ElementVector else basis.elem
    if type(element) in _ON_REFERENCE_CELL:
        return _ON_REFERENCE_CELL[type(element)]()
    return element if type(element) in _LAGRANGE_ELEMENTS else None


def lagrange_expansion(mesh: Mesh, element: skfem.Element, cell_dofs: Floats, is_scalar: bool) -> BasisExpansion:
    """The function with the coefficients `cell_dofs`, (cells, shape functions, k), of the shape functions."""

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        own_element = copy(element)
        forget_points(own_element, len(cells))
        shapes = [own_element.lbasis(barycentric[:, 1:].T, i)[0] for i in range(cell_dofs.shape[1])]
        return np.einsum("mn,nmk->nk", shapes, cell_dofs[cells])

    nodal_values = np.empty((len(mesh.points), cell_dofs.shape[2]))
    nodal_values[mesh.cells] = cell_dofs[:, : mesh.dim + 1]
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
    points = lattice(mesh.dim, u.degree)
    for batch in batches(len(mesh.cells), len(points) * u.components):
        cells = np.arange(len(mesh.cells))[batch].repeat(len(points))
        barycentric = np.resize(points, (len(cells), mesh.dim + 1))
        by_cell = (-1, len(points), u.components)
        given = sample(cells, barycentric).reshape(by_cell)
        mismatch = abs(u.evaluate(cells, barycentric).reshape(by_cell) - given).max(axis=1)
        if (mismatch > _CONTINUITY * np.ptp(given, axis=1) + _VALUE_ROUNDING * abs(given).max(axis=1)).any():
            return False
    return True


def forget_points(element: skfem.Element, count: int) -> None:
    """Prepare an element for `count` new points.

    `ElementLinePp` keeps its values for as long as the number of points stays the same. So it is given another number.
    """
    if type(element) is skfem.ElementLinePp:
        other_count = 2 if count == 1 else 1
        element.lbasis(np.zeros((1, other_count)), 0)
