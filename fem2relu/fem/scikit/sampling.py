"""A field of any scikit-fem element, cell by cell, from its values as scikit-fem computes them."""

from copy import deepcopy

import numpy as np
import skfem

from fem2relu.errors import InputError, ToleranceError
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_fitting import CellTabulator, fit_by_cells, generic_values
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.continuity import averaged_values
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.scikit.lagrange import forget_points
from fem2relu.fem.scikit.meshes import cells_of
from fem2relu.support.arrays import Floats, Ints

# The errors below are shares of the size of a component's terms. A polynomial is reproduced to this.
_ROUNDING = 1e-13
# On a cell that is not affine, a Piola map divides by the Jacobian. That field is interpolated to the first of these,
# and refused if no degree reaches the second.
_RATIONAL_ERROR = 1e-10
_MOST_RATIONAL_ERROR = 1e-9
# Values at one node that agree within this many times the error of the fit are those of a continuous field.
_ERRORS_AT_A_NODE = 16


def sampled_expansion(mesh: Mesh | CellMesh, basis: skfem.CellBasis, dofs: Floats) -> tuple[CellExpansion, list[str]]:
    """The field of `dofs`, (basis.N, ...), and a note if that is no polynomial. All components lie side by side."""
    name = type(basis.elem).__name__
    if any("Skeleton" in type(part).__name__ for part in parts_of(basis.elem)):
        raise InputError(f"This {name} has a field on the facets alone. Take the others out with basis.split.")
    mapped = mesh.mapped
    sizes = generic_values(mapped, _tabulator(basis, dofs, sizes=True)).max(axis=0)
    is_affine = np.isfinite(mapped.unevenness).all()
    fit = fit_by_cells(mapped, _tabulator(basis, dofs), (_ROUNDING if is_affine else _RATIONAL_ERROR) * sizes)

    error = (fit.errors / np.where(sizes > 0, sizes, 1)).max()
    if not is_affine and error > _MOST_RATIONAL_ERROR:
        raise ToleranceError(
            f"On these distorted cells the field of {name} is no polynomial, and the best degree, "
            f"{fit.element.degree}, misses it by {error:.1e} of its size. "
            "Project it onto a discontinuous Lagrange element first."
        )
    note = f"Interpolated the field at degree {fit.element.degree}, to {error:.0e} of its size: it is no polynomial."
    values = fit.values
    if fit.element.degree > 0:
        (averaged,), changes = averaged_values(CellExpansion(mesh, [values]))
        values = np.where(changes <= _ERRORS_AT_A_NODE * np.maximum(fit.errors, _ROUNDING * sizes), averaged, values)
    is_scalar = dofs.ndim == 1 and len(basis.basis[0]) == 1 and basis.basis[0][0].ndim == 2
    expansion = CellExpansion(mesh, [values[..., 0] if is_scalar else values])
    return expansion, [] if is_affine or error <= _ROUNDING else [note]


def parts_of(element: skfem.Element) -> list[skfem.Element]:
    """The element, and all those that it is made of."""
    inner = getattr(element, "elems", [element.elem] if hasattr(element, "elem") else [])
    return [element, *(part for one in inner for part in parts_of(one))]


def _tabulator(basis: skfem.CellBasis, dofs: Floats, sizes: bool = False) -> CellTabulator:
    """The field at points of cells. With `sizes`, the sum of the sizes of its terms, which is the scale of rounding."""
    # Elements and mappings remember the points that they were given, and the user's own are left as they are.
    element = deepcopy(basis.elem)
    skfem_cells = cells_of(basis)
    columns = dofs.reshape(basis.N, -1)

    def tabulate(cells: Ints, reference: Floats) -> Floats:
        mapping = basis.mapping
        if type(mapping) is skfem.MappingIsoparametric:
            mapping = skfem.MappingIsoparametric(mapping.mesh, mapping.elem, mapping.bndelem)
        for part in parts_of(element):
            forget_points(part, len(reference))

        def term(i: int) -> Floats:
            fields = element.gbasis(mapping, reference.T.copy(), i, skfem_cells[cells])
            shapes = np.concatenate([np.asarray(field).reshape(-1, *field.shape[-2:]) for field in fields])
            terms = np.einsum("fcq,cj->cqfj", shapes, columns[basis.element_dofs[i, cells]])
            return abs(terms) if sizes else terms

        return np.reshape(sum(map(term, range(basis.Nbfun))), (len(cells), len(reference), -1))

    return tabulate
