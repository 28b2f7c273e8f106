"""From fields of a file to one function: an `FEFunction` if it is continuous on simplices, else a `CellFunction`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.errors import LimitError, MeshError
from fem2relu.fem import bernstein
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.function import CellFunction, FEFunction, fitted
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.reference_cells import simplex_degree
from fem2relu.io.contents.markers import with_markers
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.meshes.cleaning import CleanCells, clean, points_in_use
from fem2relu.io.meshes.cutting import split_into_simplices, with_polytopes_cut
from fem2relu.io.meshes.field_values import FieldValues
from fem2relu.io.meshes.file_cells import POLYTOPES, cell_corners, file_cells, file_origin, highest_cells
from fem2relu.io.meshes.interior_nodes import NO_CELLS_TOUCH, are_all_apart, grown_cells
from fem2relu.io.meshes.node_layout import NodeLayout, at_even_nodes, coefficients_through
from fem2relu.io.meshes.partial_fields import StoredField, cells_with_values
from fem2relu.io.meshes.simplex_mesh import node_layouts, reason_to_split, simplex_mesh
from fem2relu.support.arrays import Floats, Ints

_NO_OWN_FIELD = (
    "The shape functions of the file's cells give no field between the nodes, as some are twisted or of no common "
    "type. So what splitting changed there is not measured."
)


class CleanFields(NamedTuple):
    """The cells on which some fields of a file live, and their values."""

    cells: CleanCells
    values: FieldValues
    notes: list[str]


class FunctionRequest(NamedTuple):
    """What a function gets besides its cells and its values."""

    #: The columns of the values that become its components, and their names.
    columns: list[int]
    names: Sequence[str]
    notes: Sequence[str]
    #: A mesh on which it lives, if that has the same points and cells.
    reuse: Mesh | CellMesh | None
    #: False if any overlap of its cells would be found elsewhere.
    seek_overlaps: bool = True

    def chosen(self, values: Floats) -> Floats:
        """The chosen columns of `values` (..., all columns), without that axis if there is only one."""
        if len(self.columns) == 1:
            return values[..., self.columns[0]]
        return values if len(self.columns) == values.shape[-1] else values[..., self.columns]


def clean_fields(raw: RawMesh, name: str, fields: Sequence[StoredField], *, average_seams: bool) -> CleanFields:
    """The fields of the file `name` on the clean cells that have all their values. Every seam is joined."""
    raw = with_markers(raw)
    origin = file_origin(raw, name)
    all_blocks = file_cells(raw, origin)
    part = cells_with_values(raw, origin, all_blocks, fields)
    file_blocks = highest_cells(part.cell_blocks)
    cells = clean(raw, origin, part.cell_blocks, "join", is_part=part.is_part)
    values = FieldValues(cells, file_blocks, part.fields, average_seams)
    values.refuse_unlike_repeats(cells)
    # What is left of an ordinary mesh may be apart by chance.
    has_own_points = sum(block.nodes.size for block in highest_cells(all_blocks)) == len(raw.points)
    if not are_all_apart(cells) or (part.is_part and not has_own_points):
        return CleanFields(cells, values, [*part.notes, *values.notes])

    grown = grown_cells(cells, values)
    if grown is None:
        cells = cells.noted(f"No two of the {cells.cell_count:,} cells have a node in common. {NO_CELLS_TOUCH}")
        return CleanFields(cells, values, part.notes)
    grown_mesh, field = grown
    note = "The nodes of the cells are interior ones, such as Gauss points. Grew the cells until they meet."
    cells = clean(grown_mesh, origin, part.cell_blocks, "join", is_part=part.is_part).noted(note)
    values = FieldValues(cells, file_blocks, [field._replace(name=fields[0].name)], average_seams=False)
    return CleanFields(cells, values, [*part.notes, *values.notes])


def function_of(fields: CleanFields, request: FunctionRequest, *, split: bool) -> FEFunction | CellFunction:
    """The fields with the shape functions of their own cells. With `split`, linear on simplices through all nodes."""
    cells, values, _ = fields
    layouts = node_layouts(cells)
    cells = cells.noted(*dict.fromkeys(layout.doubt for layout in layouts if layout.doubt))
    reason = reason_to_split(cells, layouts)
    if not (split and reason):
        try:
            return _own_function(cells, layouts, values, request)
        except MeshError as error:
            if are_all_apart(cells) and cells.cell_blocks[0].size > cell_corners(cells.cell_blocks[0]).size:
                raise MeshError(f"{error} No two cells have a node in common. {NO_CELLS_TOUCH}") from error
            raise

    return _split_function(cells, layouts, values, request, reason)


def _split_function(
    cells: CleanCells, layouts: Sequence[NodeLayout], values: FieldValues, request: FunctionRequest, reason: str
) -> FEFunction | CellFunction:
    """The function of degree 1 on simplices through all nodes, which knows the file's own field if there is one."""

    def split_with(notes: Sequence[str]) -> FEFunction | CellFunction:
        pieces = split_into_simplices(cells, reason)
        return _function_on(pieces, node_layouts(pieces), values, request._replace(notes=notes))

    try:
        own = _own_function(cells, layouts, values, request._replace(reuse=None, seek_overlaps=False))
    except (MeshError, LimitError):
        # A quad that is not convex can be split, though its shape functions fold over.
        with suppress(MeshError):
            return split_with((*request.notes, _NO_OWN_FIELD))
        raise
    u = split_with(request.notes)
    u.split_from = own.by_cells() if isinstance(own, FEFunction) else own
    return u


def _own_function(
    cells: CleanCells, layouts: Sequence[NodeLayout], values: FieldValues, request: FunctionRequest
) -> FEFunction | CellFunction:
    """The file's own field. Polygons and polyhedra have no shape functions, so they are cut."""
    if any(cell_block.shape in POLYTOPES for cell_block in cells.cell_blocks):
        cells = with_polytopes_cut(cells)
        layouts = node_layouts(cells)
    return _function_on(cells, layouts, values, request)


def _function_on(
    cells: CleanCells, layouts: Sequence[NodeLayout], values: FieldValues, request: FunctionRequest
) -> FEFunction | CellFunction:
    """The function on a `Mesh`, if the cells are straight simplices that conform, and else on a `CellMesh`."""
    mesh = None
    are_simplices = all(simplex_degree(cell_block.shape, cell_block.size) for cell_block in cells.cell_blocks)
    if cells.fills_space and are_simplices and not any(layout.curved.any() for layout in layouts):
        # A `CellMesh` takes cells that do not conform, and refuses whatever else is wrong.
        with suppress(MeshError):
            mesh, node_points = simplex_mesh(cells, reuse=request.reuse)
    if mesh is not None and values.is_continuous and len(layouts) == 1:
        u = _continuous_function(mesh, node_points, cells, layouts[0], values.at_points(cells), request)
        if u is not None:
            return u

    arrays = [
        at_even_nodes(cell_block, layout.places, values.on(cells, cell_block), cells.origin)
        for cell_block, layout in zip(cells.cell_blocks, layouts, strict=True)
    ]
    if values.is_continuous and any(layout.places is not None for layout in layouts):
        arrays = _made_equal(cells, arrays)
    if mesh is not None:
        arrays = [_in_one_degree(cells.cell_blocks[0].shape, arrays)]
    on = mesh or _cell_mesh(cells, layouts, request)
    return CellFunction(on, [request.chosen(array) for array in arrays], names=request.names, notes=request.notes)


def _continuous_function(
    mesh: Mesh, node_points: Ints, cells: CleanCells, layout: NodeLayout, at_points: Floats, request: FunctionRequest
) -> FEFunction | None:
    """The function of the cells' degree that takes the values `at_points`. None if neighbours do not share nodes."""
    (simplices,) = cells.cell_blocks
    values = request.chosen(at_points)
    degree = simplex_degree(simplices.shape, simplices.size) or 1
    if degree == 1:
        return FEFunction(mesh, values[node_points], names=request.names, notes=request.notes)
    space = Space(mesh, degree)
    if layout.places is not None and np.count_nonzero(np.bincount(simplices.nodes.ravel())) != space.size:
        return None
    exponents = bernstein.all_exponents(mesh.dim + 1, degree)

    def basis(reference: Floats) -> Floats:
        return bernstein.basis(exponents, bernstein.from_reference(reference)).T

    cell_values = values[simplices.nodes].reshape(*simplices.nodes.shape, -1)
    coefficients = coefficients_through(basis, simplices, layout.places, cell_values, cells.origin)

    def evaluate(rows: Ints, barycentric: Floats) -> Floats:
        """(rows, components): the function at one point in each of these cells."""
        return np.einsum("mn,nmk->nk", bernstein.basis(exponents, barycentric), coefficients[rows])

    return fitted(space, values[node_points], evaluate, names=request.names, notes=request.notes)


def _made_equal(cells: CleanCells, arrays: Sequence[Floats]) -> list[Floats]:
    """`arrays`, (cells, size, k) for each block, with one of the values that the cells have computed for each node."""
    at_points = np.empty((len(cells.points), arrays[0].shape[2]))
    for cell_block, array in zip(cells.cell_blocks, arrays, strict=True):
        at_points[cell_block.nodes] = array
    return [at_points[cell_block.nodes] for cell_block in cells.cell_blocks]


def _in_one_degree(shape: str, arrays: Sequence[Floats]) -> Floats:
    """(cells, size, k): the values in blocks of simplices of rising degree, all at the nodes of the last."""
    nodes = element_of(shape, arrays[-1].shape[1]).nodes
    raised = [element_of(shape, array.shape[1]).values(nodes) @ array for array in arrays[:-1]]
    return np.concatenate([*raised, arrays[-1]])


def _cell_mesh(cells: CleanCells, layouts: Sequence[NodeLayout], request: FunctionRequest) -> CellMesh:
    """The cells with evenly spaced nodes. A block of straight cells needs only its corners."""
    points = cells.points.copy()
    cell_blocks: list[CellBlock] = []
    for cell_block, layout in zip(cells.cell_blocks, layouts, strict=True):
        is_curved = layout.curved.any()
        if is_curved and layout.places is not None:
            nodes = cells.points[cell_block.nodes]
            points[cell_block.nodes] = at_even_nodes(cell_block, layout.places, nodes, cells.origin)
        cell_blocks.append(cell_block if is_curved else cell_corners(cell_block))
    node_points, node_of_point = points_in_use([cell_block.nodes for cell_block in cell_blocks], len(points))
    points = points[node_points]
    cell_blocks = [cell_block._replace(nodes=node_of_point[cell_block.nodes]) for cell_block in cell_blocks]
    reuse = request.reuse
    if isinstance(reuse, CellMesh) and np.array_equal(reuse.points, points):
        mine, theirs = cell_blocks, reuse.mapped.cell_blocks
        if len(mine) == len(theirs) and all(map(_have_same_cells, mine, theirs)):
            return reuse
    origin = replace(cells.origin, node_numbers=cells.node_numbers[node_points])
    return CellMesh(points, cell_blocks, origin, seek_overlaps=request.seek_overlaps)


def _have_same_cells(one: CellBlock, other: CellBlock) -> bool:
    return one.shape == other.shape and np.array_equal(one.nodes, other.nodes)
