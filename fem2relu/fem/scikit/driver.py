"""From a scikit-fem basis and its unknowns to a field: check them, and choose the way."""

import numpy as np
import skfem
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.continuity import jumping_cells
from fem2relu.fem.conversion import on_simplices, subdivision
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.scikit.lagrange import lagrange_element, lagrange_expansion
from fem2relu.fem.scikit.meshes import mesh_of
from fem2relu.fem.scikit.sampling import sampled_expansion
from fem2relu.support.checks import as_floats


def field_from_skfem(basis: skfem.CellBasis, dofs: ArrayLike) -> tuple[BasisExpansion | CellExpansion, list[str]]:
    """The field that `dofs` (basis.N, ...) stand for in `basis`, and notes on it.

    It is given cell by cell, unless it is continuous and its cells are straight simplices.
    """
    if not isinstance(basis, skfem.CellBasis):
        raise InputError(f"from_skfem needs a skfem.Basis on cells, not {type(basis).__name__}.")
    given = as_floats(dofs, "The dofs")
    if given.shape[:1] != (basis.N,) or not given.size or not np.isfinite(given).all():
        raise InputError(f"The dofs must be {basis.N:,} finite numbers, one for each unknown of the basis.")
    mesh = mesh_of(basis)
    is_vector = type(basis.elem) is skfem.ElementVector
    if is_vector:
        _refuse_lost_unknowns(basis, mesh.dim)

    element = lagrange_element(basis)
    if isinstance(mesh, Mesh) and element is not None:
        # A vector element numbers its components fastest.
        cell_dofs = given[basis.element_dofs.T].reshape(len(mesh.cells), len(element.doflocs), -1)
        return lagrange_expansion(mesh, element, cell_dofs, not is_vector and given.ndim == 1), []

    u, notes = sampled_expansion(mesh, basis, given)
    is_continuous = isinstance(mesh, Mesh) and u.degree > 0 and not jumping_cells(u).any()
    simplices = subdivision(u) if is_continuous else None
    return (u if simplices is None else on_simplices(u, simplices)), notes


def _refuse_lost_unknowns(basis: skfem.CellBasis, dim: int) -> None:
    """scikit-fem takes the number of a vector's components for the dimension, and may then count too few unknowns."""
    vector = basis.elem
    if basis.Nbfun != len(getattr(vector, "doflocs", range(basis.Nbfun))):
        raise InputError(
            f"scikit-fem has left out unknowns of this ElementVector, as its {vector.dim} components are not the "
            f"{dim} of the dimension. Solve again in skfem_basis(mesh, degree, components={vector.dim})."
        )
