"""Fields that a file gives as a polynomial on each cell, in any basis, as their values at the nodes of each cell.

Where a polynomial is of a higher degree than its cell, the cell gets as many nodes as it takes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import MAX_NODES, Element, element_of
from fem2relu.geometry.reference_cells import MAX_DEGREE, in_reference_order, lagrange_size
from fem2relu.io.contents.fields import Snapshot
from fem2relu.io.contents.other_nodes import NodeChange, OtherNodes
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Floats, Ints

#: Gives (n, functions) at n points (n, m) in the reference coordinates of `Element`.
Basis = Callable[[Floats], Floats]

# An element reproduces its own polynomials to about 1e-13. It misses a monomial of degree 10 by 1e-6 or more.
_REPRODUCED = 1e-9
# Polynomials that agree at this many random points are the same.
_TRIAL_POINTS = 8
# Points determine a polynomial if their values are amplified less than this at the nodes. Gauss points give up to 50.
_MOST_AMPLIFIED = 1e6
# The order of a block's nodes is found from this many of its cells.
_SAMPLED_CELLS = 256


class CellPolynomials(NamedTuple):
    """A field on some cells of one block."""

    cell_block: CellBlock
    #: (cells, functions, components)
    coefficients: Stored
    #: None if the coefficients are the values at the block's own nodes, or one value for the whole cell.
    basis: Basis | None = None


def interpolating_basis(shape: str, places: Floats) -> Basis | None:
    """The Lagrange polynomials that are 1 at one of `places` (n, m) and 0 at the others, or None if there are none."""
    degrees = range(1, MAX_DEGREE + 1)
    if shape == "pyramid" or len(places) not in (lagrange_size(shape, degree) for degree in degrees):
        return None
    element = element_of(shape, len(places))
    at_places = element.values(places)
    if not (np.isfinite(at_places).all() and np.linalg.cond(at_places) < _MOST_AMPLIFIED):
        return None
    to_nodes = np.linalg.inv(at_places)
    return lambda reference: element.values(reference) @ to_nodes


def reference_columns(points: Stored, cell_block: CellBlock) -> Ints:
    """(size,): for each node of the block's `Element`, the column of the block that holds it."""
    sample = cell_block.nodes[:: len(cell_block.ids) // _SAMPLED_CELLS + 1]
    own_nodes = np.arange(sample.size).reshape(sample.shape)
    return in_reference_order(points[sample.ravel()].astype(float), cell_block.shape, own_nodes)[0]


def at_cell_nodes(mesh: RawMesh, name: str, parts: Sequence[CellPolynomials]) -> Snapshot:
    """The field of these parts, at the location "cell nodes". Its mesh is `mesh`, if the nodes of that are enough."""
    if not parts:
        raise FileError(f"{name!r} has no values on this mesh. Save it again, with its own mesh.")
    changes = []
    tables = []
    for cell_block, coefficients, basis in parts:
        if basis is None:
            tables.append(np.broadcast_to(coefficients, (*cell_block.nodes.shape, coefficients.shape[2])))
            continue
        own = element_of(cell_block.shape, cell_block.size)
        element = _least_element(name, own, basis)
        to_own_order = np.argsort(reference_columns(mesh.points, cell_block))
        if element is not own:
            changes.append(NodeChange(cell_block, own.values(element.nodes)[:, to_own_order]))
        check_size(values=len(coefficients) * element.size * coefficients.shape[2])
        tables.append(basis(own.nodes[to_own_order] if element is own else element.nodes) @ coefficients)

    shape = (mesh.cell_count, max(table.shape[1] for table in tables), tables[0].shape[2])
    check_size(values=int(np.prod(shape)))
    values = np.ma.masked_array(np.zeros(shape, np.result_type(*tables)), mask=True)
    for part, table in zip(parts, tables, strict=True):
        values[part.cell_block.ids, : table.shape[1]] = table
    return Snapshot(_with_changes(mesh, changes), {name: values})


def _least_element(name: str, own: Element, basis: Basis) -> Element:
    """The cell's `own` element, or else the least Lagrange element, that holds both the basis and the cell's map."""
    trials = own.from_box(np.random.default_rng(0).random((_TRIAL_POINTS, own.dim)))

    def holds(element: Element, functions: Basis) -> bool:
        at_nodes = functions(element.nodes)
        return bool(
            abs(element.values(trials) @ at_nodes - functions(trials)).max() <= _REPRODUCED * abs(at_nodes).max()
        )

    for element in _rising_elements(own):
        if holds(element, basis) and holds(element, own.values):
            return element
    raise FileError(
        f"{name!r} is no polynomial that a {own.shape} of up to {MAX_NODES:,} nodes holds. Lower its degree."
    )


def _rising_elements(own: Element) -> Iterator[Element]:
    yield own
    sizes = (lagrange_size(own.shape, degree) for degree in range(1, MAX_DEGREE + 1))
    yield from (element_of(own.shape, size) for size in sizes if own.size < size <= MAX_NODES)


def _with_changes(mesh: RawMesh, changes: Sequence[NodeChange]) -> RawMesh:
    if not changes:
        return mesh
    changed = np.concatenate([change.cell_block.ids for change in changes])
    others = [cell_block.select(~np.isin(cell_block.ids, changed)) for cell_block in mesh.cell_blocks]
    return OtherNodes(replace(mesh, cell_blocks=[cells for cells in others if len(cells.ids)]), changes).mesh
