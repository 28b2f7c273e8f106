"""The functions that --formula, --degree and --average make, on simplices and on cells of any shape."""

import numpy as np

from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.continuity import averaged_values
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.function import CellFunction, FEFunction, interpolate
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.elements import Element, element_of
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.reference_cells import MAX_DEGREE
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import whole_number

Function = FEFunction | CellFunction


def of_formula(mesh: Mesh | CellMesh, formula: ExpressionLike, degree: int) -> Function:
    """The continuous interpolant of this degree."""
    if isinstance(mesh, Mesh):
        return interpolate(mesh, formula, degree)
    expression = Expression(formula, mesh, "The function")
    values = []
    for block, element in enumerate(_lagrange_elements(mesh.mapped, degree)):
        first, nodes = mesh.mapped.local_nodes(block, slice(None))
        x = first[:, None] + mesh.mapped.elements[block].values(element.nodes) @ nodes
        at_nodes = expression.at(x.reshape(-1, mesh.dim))
        value_shape = (-1,) if at_nodes.ndim > 1 else ()
        values.append(at_nodes.reshape(*x.shape[:2], *value_shape))
    return CellFunction(mesh, _without_jumps(CellExpansion(mesh, values)))


def at_degree(u: Function, degree: int) -> Function:
    """The interpolant of u in each of its cells. It jumps only if u does."""
    notes = (*u.notes, f"Interpolated from degree {u.degree} to {degree}.")
    result: Function
    if isinstance(u, FEFunction):
        interpolant = interpolate(u.mesh, u, degree)
        result = FEFunction.from_coefficients(interpolant.space, interpolant.coefficients, names=u.names, notes=notes)
    else:
        triples = zip(u.elements, _lagrange_elements(u.mapped, degree), u.cell_values, strict=True)
        values = _shaped([old.values(new.nodes) @ nodal for old, new, nodal in triples], u)
        if not u.jumps.any():
            values = _without_jumps(CellExpansion(u.mesh, values))
        result = CellFunction(u.mesh, values, names=u.names, notes=notes)
    result.split_from = u.split_from
    return result


def averaged(u: Function) -> Function:
    """`u.averaged()`. If u was split, the file's field is averaged too, so the bound still counts the splitting."""
    result = u.averaged()
    if result is not u and u.split_from is not None:
        result.split_from = CellFunction(u.split_from.mesh, _without_jumps(u.split_from))
    return result


def _lagrange_elements(mapped: MappedCells, degree: int) -> list[Element]:
    """The full element of this degree for each block."""
    side = whole_number(degree, "--degree", 1, MAX_DEGREE) + 1
    triangle = side * (side + 1) // 2
    sizes = {
        "line": side,
        "triangle": triangle,
        "quad": side**2,
        "tetra": triangle * (side + 2) // 3,
        "pyramid": triangle * (2 * side + 1) // 3,
        "wedge": triangle * side,
        "hexahedron": side**3,
    }
    return [element_of(element.shape, sizes[element.shape]) for element in mapped.elements]


def _without_jumps(u: CellExpansion) -> list[Floats]:
    """The values of u, with one for each node, and with each hanging node following its side."""
    return _shaped(averaged_values(u)[0], u)


def _shaped(values: list[Floats], like: CellExpansion) -> list[Floats]:
    """Arrays (cells, size, k), without their last axis if `like` is a scalar."""
    return [np.reshape(array, (*array.shape[:2], *like.value_shape)) for array in values]
