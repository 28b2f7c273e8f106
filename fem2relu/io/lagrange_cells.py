"""A field that is given cell by cell, in VTK's Lagrange cells, whose shape and field have the same nodes."""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.continuity import SharedNodes
from fem2relu.geometry.cell_blocks import CellBlock, numbered_blocks
from fem2relu.geometry.elements import Element, element_of
from fem2relu.geometry.reference_cells import lagrange_size
from fem2relu.io.formats.vtk_high_order import FACTORS, vtk_lattice
from fem2relu.support.arrays import Floats, Ints


class LagrangeCells(NamedTuple):
    """Cells with their nodes in VTK's order, and the field at those nodes."""

    #: (nodes, d)
    points: Floats
    cell_blocks: list[CellBlock]
    #: (nodes,) or (nodes, k)
    values: Floats


def lagrange_cells(u: CellExpansion, shares_nodes: bool) -> LagrangeCells:
    """The cells of the least degree that holds both the shape and the field.

    Without `shares_nodes`, each cell has nodes of its own. Those in one place have the very same coordinates.
    """
    mapped = u.mapped
    elements = [_holding(*pair) for pair in zip(mapped.elements, u.elements, strict=True)]
    positions = [
        _at_nodes(element, own, mapped.points[cell_block.nodes])
        for element, own, cell_block in zip(elements, mapped.elements, mapped.cell_blocks, strict=True)
    ]
    shared = SharedNodes.of(CellExpansion(u.mesh, positions))
    _, first_entries = np.unique(shared.numbers, return_index=True)
    entries = first_entries if shares_nodes else np.arange(len(shared.numbers))
    numbers = shared.numbers if shares_nodes else entries
    nodes = np.split(numbers, np.cumsum([array[..., 0].size for array in positions])[:-1])

    tables = [
        (element.shape, table.reshape(-1, element.size)[:, _vtk_order(element)])
        for element, table in zip(elements, nodes, strict=True)
    ]
    values = [
        _at_nodes(*parts).reshape(-1, *u.value_shape) for parts in zip(elements, u.elements, u.cell_values, strict=True)
    ]
    points = shared.values[first_entries[shared.numbers[entries]]]
    return LagrangeCells(points, numbered_blocks(tables), np.concatenate(values)[entries])


def _holding(geometry: Element, field: Element) -> Element:
    """The Lagrange element of the least degree whose shape functions span those of both."""
    if geometry.shape != "pyramid":
        return element_of(geometry.shape, lagrange_size(geometry.shape, max(geometry.order, field.order)))
    if max(geometry.degree, field.degree) > 1:
        raise InputError("VTK has no Lagrange pyramids, so only linear ones are written. Split them, with split=True.")
    return geometry


def _at_nodes(element: Element, own: Element, values: Floats) -> Floats:
    """(cells, size, k): at the nodes of `element`, the field with `values` (cells, own size, k) at those of `own`."""
    if own is element:
        return values
    return values[:, :1] + own.values(element.nodes) @ (values - values[:, :1])


def _vtk_order(element: Element) -> Ints:
    """(size,): the node of a Lagrange element that stands at each place of VTK's cell."""
    if element.degree == 1:
        return np.arange(element.size)
    # meshio marks its files with an early version, from which VTK expects the old order.
    lattice = vtk_lattice(element.shape, [element.degree] * len(FACTORS[element.shape]), is_old=True)
    return abs(lattice[:, None] - element.degree * element.nodes).sum(axis=2).argmin(axis=1)
