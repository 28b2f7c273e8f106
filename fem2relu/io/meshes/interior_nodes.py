"""Discontinuous elements whose nodes all lie inside their cells, as Gauss points do.

A file can only describe such a cell by its outermost nodes, so its cells are shrunken and do not touch. Grown about
their centres by one factor, they meet again, and each keeps its polynomial.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import Element, element_of
from fem2relu.geometry.inverse_map import preimages
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.meshes.cleaning import CleanCells
from fem2relu.io.meshes.field_values import FieldValues
from fem2relu.io.meshes.file_cells import POLYTOPES
from fem2relu.io.meshes.node_layout import at_even_nodes
from fem2relu.io.meshes.partial_fields import StoredField
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats

# The factor is judged from about this many cells, each with this many of its nearest.
_SAMPLED_CELLS = 50
_NEIGHBOURS = 4
# Grown corners meet if they miss by less than this share of their cell. Rounding to six digits stays well below.
_MEETING = 1e-3
# Those of curved cells miss by up to about this share. For a few separate cells, that may be chance.
_NEARLY_MEETING = 0.1
_FEW_CELLS = 4
# Cells that only have to grow by less than this, or by more than that, were not shrunken by their nodes.
_LEAST_FACTOR = 1.005
_MOST_FACTOR = 5
# Growing a cell amplifies the rounding of its corners by at most about this.
_AMPLIFIED_ROUNDING = 16
# A cell that bends by less than this share of its size changes no value by much more.
_ALWAYS_STRAIGHT = 1e-8

NO_CELLS_TOUCH = (
    "If they are discontinuous elements with interior nodes, such as Gauss points, the gaps are not real: "
    "interpolate the field onto elements with nodes at their corners, and write it again."
)
_CURVED = f"the cells are shrunken, and curved, so that their true extent is not known. {NO_CELLS_TOUCH}"


def are_all_apart(cells: CleanCells) -> bool:
    """Whether there are several cells, and no two have a point in common."""
    node_count = sum(cell_block.nodes.size for cell_block in cells.cell_blocks)
    return cells.cell_count > 1 and cells.coincident is None and node_count == len(cells.points)


def grown_cells(cells: CleanCells, values: FieldValues) -> tuple[RawMesh, StoredField] | None:
    """The file as it would be with evenly spaced nodes in the whole cells, if cells that are all apart meet when grown.

    The one field has the columns of `values`. Cells that only nearly meet are refused.
    """
    cell_block, *others = cells.cell_blocks
    if others or cell_block.shape in (*POLYTOPES, "pyramid"):
        return None
    element = element_of(cell_block.shape, cell_block.size)
    linear = element.linear
    # The new nodes go where the file has its own, the corners first.
    rows = cells.used[cell_block.nodes]
    cell_block = _with_outermost_nodes_first(cells.points, cell_block, linear)
    corners = cells.points[cell_block.nodes[:, : linear.size]]
    factor = _meeting_factor(element, corners, _MEETING)
    if factor is None:
        if cells.cell_count > _FEW_CELLS and _meeting_factor(element, corners, _NEARLY_MEETING):
            raise cells.origin.error(_CURVED)
        return None

    nodes = as_floats(cells.raw.points, "The points")[cells.used[cell_block.nodes]]
    points = np.array(cells.raw.points, float)
    grown = _growing(linear, factor) @ nodes[:, : linear.size]
    points[rows] = linear.values(element.nodes) @ grown
    places = _places_in(linear, grown, nodes)
    if not _are_straight(cells, linear, grown, nodes, places):
        raise cells.origin.error(_CURVED)
    own = values.on(cells, cell_block)
    if own.shape[1] == 1:
        field = StoredField("", "cells", np.zeros((cells.raw.cell_count, own.shape[2])))
        field.values[cell_block.ids] = own[:, 0]
    else:
        field = StoredField("", "nodes", np.zeros((len(points), own.shape[2])))
        field.values[rows] = at_even_nodes(cell_block, places, own, cells.origin)
    return replace(cells.raw, points=points, precision=_AMPLIFIED_ROUNDING * cells.origin.precision), field


def _with_outermost_nodes_first(points: Floats, cell_block: CellBlock, linear: Element) -> CellBlock:
    """The block with the nodes that lie toward the corners first. Writers list interior nodes in any order."""
    if cell_block.size == linear.size:
        return cell_block
    sample = points[cell_block.nodes[:: len(cell_block.ids) // _SAMPLED_CELLS + 1]]
    # In these coordinates a cell is about a regular one, whatever its shape, and its corners are the farthest out.
    round_nodes = np.linalg.svd(sample - sample.mean(axis=1, keepdims=True), full_matrices=False).U[..., : linear.dim]
    farthest_first = np.argsort(-(round_nodes**2).sum(axis=(0, 2)))
    outermost = farthest_first[: linear.size]

    # Any first corner will do. Its neighbours are those from which the other corners follow best.
    rays = round_nodes[:, outermost] - round_nodes[:, outermost[:1]]
    choices = [linear.nodes @ rays[:, neighbours] for neighbours in permutations(range(1, linear.size), linear.dim)]
    distances = [np.linalg.norm(expected[:, :, None] - rays[:, None], axis=3).sum(axis=0) for expected in choices]
    order = min(distances, key=lambda table: table.min(axis=0).sum() + table.min(axis=1).sum()).argmin(axis=1)
    if len(set(order)) < linear.size:
        return cell_block
    return cell_block._replace(nodes=cell_block.nodes[:, np.r_[outermost[order], farthest_first[linear.size :]]])


def _meeting_factor(element: Element, corners: Floats, tolerance: float) -> float | None:
    """The factor at which cells with these corners, (cells, corners, d), meet within this share of their size."""
    factors = _likely_factors(element, corners, tolerance)
    return next((factor for factor in factors if _meet(element.linear, corners, factor, tolerance)), None)


def _likely_factors(element: Element, corners: Floats, tolerance: float) -> list[float]:
    """The factors by which cells with these corners, (cells, corners, d), may have been shrunken."""
    if element.shape not in ("triangle", "tetra"):
        # Separate boxes in a row meet at some factor too, so only those of Gauss's and Chebyshev's points will do.
        count = element.degree + 1
        return [1 / np.polynomial.legendre.leggauss(count)[0][-1], 1 / np.cos(np.pi / (2 * count))]
    from scipy.spatial import KDTree

    # There are many families of points in simplices. So this finds the least factor at which two corners meet.
    centres = corners.mean(axis=1)
    rays = corners - centres[:, None]
    sample = np.arange(0, len(centres), len(centres) // _SAMPLED_CELLS + 1)
    _, neighbours = KDTree(centres).query(centres[sample], list(range(2, min(_NEIGHBOURS + 1, len(centres)) + 1)))
    apart = (centres[neighbours] - centres[sample, None])[:, :, None, None]
    closing = rays[sample, None, :, None] - rays[neighbours][:, :, None]
    with np.errstate(all="ignore"):
        factors = np.vecdot(apart, closing) / np.vecdot(closing, closing)
        misses = np.linalg.norm(apart - factors[..., None] * closing, axis=-1) / np.linalg.norm(apart, axis=-1)
    factor = np.median(np.where((misses < tolerance) & (factors > 0), factors, np.inf).min(axis=(1, 2, 3)))
    return [float(factor)] if _LEAST_FACTOR < factor < _MOST_FACTOR else []


def _growing(linear: Element, factor: float) -> Floats:
    """(corners, corners): the weights of a cell's corners in those of the cell that is `factor` times as large."""
    centre = linear.nodes.mean(axis=0)
    return linear.values(centre + factor * (linear.nodes - centre))


def _meet(linear: Element, corners: Floats, factor: float, tolerance: float) -> bool:
    """Whether most cells, grown by `factor`, meet others at as many corners as a side has."""
    from scipy.spatial import KDTree

    grown = _growing(linear, factor) @ corners
    distances, _ = KDTree(grown.reshape(-1, grown.shape[2])).query(grown, [2])
    meetings = (distances[..., 0] < tolerance * np.ptp(grown, axis=1).max(axis=1, keepdims=True)).sum(axis=1)
    return bool(np.median(meetings) >= linear.dim)


def _are_straight(cells: CleanCells, linear: Element, corners: Floats, nodes: Floats, places: Floats) -> bool:
    """Whether the `nodes` lie alike between the `corners` of all cells, and around their centres, within rounding."""
    shared = np.median(places, axis=0)
    shared += linear.nodes.mean(axis=0) - shared.mean(axis=0)
    deviations = abs(nodes - linear.values(shared) @ corners).max(axis=(1, 2))
    slack = _AMPLIFIED_ROUNDING * cells.rounding.error(abs(corners).max())
    return bool((deviations <= slack + _ALWAYS_STRAIGHT * np.ptp(corners, axis=1).max(axis=1)).all())


def _places_in(linear: Element, corners: Floats, nodes: Floats) -> Floats:
    """(cells, size, m): the reference coordinates of `nodes`, (cells, size, d), in the cells with these corners."""
    count, size, dim = nodes.shape
    maps = np.ascontiguousarray(linear.to_primitives @ (corners - corners[:, :1]))
    starts = np.tile(linear.nodes.mean(axis=0), (count * size, 1))
    found = preimages(linear, maps, np.arange(count).repeat(size), (nodes - corners[:, :1]).reshape(-1, dim), starts)
    return found.reference.reshape(count, size, -1)
