"""The fields of an XDMF file, which it calls attributes: arrays at nodes or on cells, and FEniCS checkpoints."""

from functools import partial
from itertools import combinations, product
from math import prod
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError, LimitError
from fem2relu.fem.bernstein import bubble_exponents
from fem2relu.geometry.reference_cells import MAX_DEGREE, SIMPLICES, lagrange_size, reference_corners
from fem2relu.io.contents.cell_polynomials import CellPolynomials, at_cell_nodes, interpolating_basis
from fem2relu.io.contents.field_names import ON_CELLS
from fem2relu.io.contents.fields import FieldSeries, Location, Snapshot
from fem2relu.io.contents.partial_values import scattered
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats.xdmf_arrays import child_arrays, declared_shape
from fem2relu.io.formats.xdmf_document import XdmfDocument, option
from fem2relu.support.arrays import Floats

#: The Lagrange families of FEniCS, on simplices and on quads and hexahedra.
_CONTINUOUS = ("CG", "Q")
_DISCONTINUOUS = ("DG", "DQ")


def name_of(attribute: Element) -> str:
    return attribute.get("Name", "attribute")


def key_of(attribute: Element) -> str:
    """The name, with `ON_CELLS` after that of a field that is not nodal."""
    return name_of(attribute) if location_of(attribute) == "nodes" else name_of(attribute) + ON_CELLS


def location_of(attribute: Element) -> Location:
    """Where the values are. Those on faces and edges count as on the cells, and are refused when they are read."""
    if not _is_checkpoint(attribute):
        return "nodes" if option(attribute, "Center", default="node") == "node" else "cells"
    if attribute.get("ElementFamily") in _CONTINUOUS:
        return "nodes"
    return "cells" if attribute.get("ElementDegree") == "0" else "cell nodes"


def is_cell_array(attribute: Element) -> bool:
    """Whether this is a plain array with a row for each cell, as mesh tags are."""
    return option(attribute, "Center") == "cell" and not _is_checkpoint(attribute)


def _is_checkpoint(attribute: Element) -> bool:
    return attribute.get("ItemType") == "FiniteElementFunction"


def field_of(document: XdmfDocument, attribute: Element, mesh: RawMesh, cell_count: int) -> FieldSeries:
    """The steady field of one attribute of a grid that lists `cell_count` cells.

    If it cannot be read, that is told only to those who ask for it.
    """
    name = name_of(attribute)
    location = location_of(attribute)
    reader = _read_checkpoint if _is_checkpoint(attribute) else _read_array
    read = partial(reader, document, attribute, mesh, cell_count)
    try:
        snapshot = read()
    except (FileError, LimitError, ValueError, LookupError, OSError):
        item = document.child(attribute, "DataItem")
        components = 1 if item is None else prod(declared_shape(item)[1:])
        return FieldSeries(components, False, (), lambda _: read(), location)
    return FieldSeries.steady(snapshot.mesh, name, snapshot.values[name], location)


def in_rows(values: Stored, count: int) -> Stored:
    """An array with a row for each of `count` nodes or cells, if it has a whole number of values for each.

    It may be flat, have axes of length 1 in front, or have an axis for each axis of a grid.
    """
    leading_sizes = np.cumprod(values.shape)
    fits = count in leading_sizes or (count > 0 and values.size in values.shape and values.size % count == 0)
    return values.reshape(count, -1) if fits and len(values) != count and values.size else values


def _read_array(document: XdmfDocument, attribute: Element, mesh: RawMesh, cell_count: int) -> Snapshot:
    name = name_of(attribute)
    center = option(attribute, "Center", default="node")
    if center not in ("node", "cell"):
        raise FileError(
            f"{name!r} has the Center {center!r}, which is not read. Write it at the nodes or on the cells."
        )
    values, *others = child_arrays(document, attribute)
    if others:
        raise FileError(f"{name!r} has several data items, and only one is read. In ParaView, save the data as .vtu.")
    if center == "node":
        return Snapshot(mesh, {name: in_rows(values, len(mesh.points))})
    return Snapshot(mesh, {name: _on_cells(name, in_rows(values, cell_count), mesh, cell_count)})


def _on_cells(name: str, values: Stored, mesh: RawMesh, cell_count: int) -> Stored:
    """`values` of the grid's own cells, with a row for each cell id. The mesh may have tagged facets after those."""
    if len(values) != cell_count:
        raise FileError(f"{name!r} has {len(values):,} values for {cell_count:,} cells. Write one for each cell.")
    rows = np.arange(min(cell_count, mesh.cell_count))
    return scattered(values.reshape(cell_count, -1)[rows], rows, mesh.cell_count)


def _read_checkpoint(document: XdmfDocument, attribute: Element, mesh: RawMesh, cell_count: int) -> Snapshot:
    """A function from FEniCS's write_checkpoint.

    The attribute's first array lists each cell's unknowns, component by component. Its second has their values.
    """
    name = name_of(attribute)
    family = attribute.get("ElementFamily")
    degree = int(attribute.get("ElementDegree", ""))
    cell_block = mesh.cell_blocks[0]
    shape = cell_block.shape
    has_corners_only = cell_block.size == len(reference_corners(shape, cell_block.size))
    is_known = shape in (*SIMPLICES[1:], "quad", "hexahedron") and has_corners_only and 0 <= degree <= MAX_DEGREE
    if family not in _CONTINUOUS + _DISCONTINUOUS or not is_known:
        raise FileError(
            f"{name!r} is a FEniCS checkpoint of {family}{degree} on {shape} cells of {cell_block.size} nodes. "
            "Interpolate it into DG elements on straight cells, or save it with XDMFFile.write."
        )
    unknowns, coefficients = (array.ravel() for array in child_arrays(document, attribute)[:2])
    if not degree:
        return Snapshot(mesh, {name: _on_cells(name, coefficients[unknowns].reshape(cell_count, -1), mesh, cell_count)})
    values = coefficients[unknowns].reshape(cell_count, -1, lagrange_size(shape, degree)).swapaxes(1, 2)
    basis = interpolating_basis(shape, _fenics_nodes(shape, degree))
    if basis is None:
        raise FileError(f"{name!r} has the degree {degree}, at which its nodes amplify rounding. Lower the degree.")
    snapshot = at_cell_nodes(mesh, name, [CellPolynomials(cell_block, values, basis)])
    if family in _DISCONTINUOUS:
        return snapshot
    cells = next(cells for cells in snapshot.mesh.cell_blocks if cells.dim == cell_block.dim)
    at_nodes = np.ma.getdata(snapshot.values[name])[cells.ids].reshape(cells.nodes.size, -1)
    return Snapshot(snapshot.mesh, {name: scattered(at_nodes, cells.nodes.ravel(), len(snapshot.mesh.points))})


def _fenics_nodes(shape: str, degree: int) -> Floats:
    """(size, m): the reference coordinates of the nodes of a Lagrange cell, in the order of FEniCS's unknowns."""
    if shape not in SIMPLICES:
        along_axis = [0, degree, *range(1, degree)]
        return np.array(list(product(along_axis, repeat=2 if shape == "quad" else 3)))[:, ::-1] / degree
    # The corners come first, then the nodes inside the edges, and so on. A triangle's edges are 12, 02 and 01.
    corners = np.eye(SIMPLICES.index(shape) + 1)
    nodes = [corners]
    for count in range(2, min(len(corners), degree) + 1):
        inside = bubble_exponents(count, degree)
        weights = inside[np.lexsort(inside.T)] / degree
        nodes += [weights @ corners[list(face)] for face in reversed(list(combinations(range(len(corners)), count)))]
    return np.vstack(nodes)[:, 1:]
