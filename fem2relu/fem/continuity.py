"""Where a field that is given cell by cell jumps, and the continuous field that averaging makes of it."""

from typing import NamedTuple

import numpy as np

from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.geometry.elements import Element
from fem2relu.geometry.mapped_cells import CellPoints, MappedCells
from fem2relu.geometry.reference_cells import reference_nodes
from fem2relu.geometry.unit_box import box_grid, face_points
from fem2relu.support.arrays import Bools, Floats, Ints, is_among

# Values at one node that differ by less than this share of their size are one value, computed twice.
_SAME_AT_A_NODE = 1e-13
# Across sides that do not match, a point has to be located. There the same holds for this share of the field's size.
_SAME_ACROSS_SIDES = 1e-11
# Such sides are compared at a grid of points that is drawn this far toward their centres.
_OFF_THE_EDGES = 0.1
# Nearly all weights of corners in a node are whole multiples of 1 over this: it has every factor up to 16, and more.
_COMMON_DENOMINATOR = 720720 * 720
# A hanging node may lie on a side whose own corners hang. Adaptive meshes nest them at most this deep.
_MOST_NESTED_HANGING = 16


class SharedNodes(NamedTuple):
    """The nodes of a field in each cell, numbered so that those in one place have one number."""

    #: For each block, the element whose nodes these are. A constant is given nodes at the corners.
    elements: tuple[Element, ...]
    #: (entries,): the number of each node of each cell, cell after cell.
    numbers: Ints
    #: (entries,): the cell.
    cells: Ints
    #: (entries, k): the field there.
    values: Floats

    @classmethod
    def of(cls, u: CellExpansion) -> "SharedNodes":
        """The nodes of u. Each is known by its weights on the corners, summed with a random code for each corner."""
        mapped = u.mapped
        elements = tuple(element if element.size > 1 else element.linear for element in u.elements)
        keys = []
        values = []
        for cell_block, element, nodal in zip(mapped.cell_blocks, elements, u.cell_values, strict=True):
            weights = np.rint(_COMMON_DENOMINATOR * reference_nodes(element.shape, element.size)).astype(np.uint64)
            keys.append((mapped.node_codes[cell_block.nodes[:, : weights.shape[1]]] @ weights.T).ravel())
            values.append(np.broadcast_to(nodal, (len(nodal), element.size, u.components)).reshape(-1, u.components))
        _, numbers = np.unique(np.concatenate(keys), return_inverse=True)
        sizes = np.repeat([element.size for element in elements], np.diff(mapped.starts))
        return cls(elements, numbers, np.repeat(np.arange(mapped.num_cells), sizes), np.concatenate(values))

    def by_block(self, mapped: MappedCells, entries: Floats) -> list[Floats]:
        """`entries`, (entries, ...), as one array (cells, size, ...) for each block."""
        ends = np.cumsum(np.diff(mapped.starts) * [element.size for element in self.elements])
        parts = zip(np.split(entries, ends[:-1]), self.elements, strict=True)
        return [part.reshape(-1, element.size, *entries.shape[1:]) for part, element in parts]

    def places(self, mapped: MappedCells, entries: Ints) -> CellPoints:
        """Where these entries lie."""
        counts = np.diff(mapped.starts)
        tiled = [np.tile(element.nodes, (count, 1)) for element, count in zip(self.elements, counts, strict=True)]
        return CellPoints(self.cells[entries], np.concatenate(tiled)[entries])


def jumping_cells(u: CellExpansion) -> Bools:
    """(cells,): marks the cells that touch a jump of the field, even in a single node."""
    shared = SharedNodes.of(u)
    sizes = abs(np.array(u.rough_range())).max(axis=0)
    one_value = np.empty((shared.numbers.max() + 1, u.components))
    one_value[shared.numbers] = shared.values
    differs = (abs(shared.values - one_value[shared.numbers]) > _SAME_AT_A_NODE * sizes).any(axis=1)
    # Cells of different degrees share their corners, but not the nodes between.
    degrees = np.repeat([element.degree for element in shared.elements], np.diff(u.mapped.starts))[shared.cells]
    one_degree = np.empty(len(one_value), int)
    one_degree[shared.numbers] = degrees
    differs |= degrees != one_degree[shared.numbers]

    is_jump = np.zeros(len(one_value), bool)
    is_jump[shared.numbers[differs]] = True
    jumps = np.zeros(u.mapped.num_cells, bool)
    jumps[shared.cells[is_jump[shared.numbers]]] = True
    _mark_jumps_across_open_sides(u, _SAME_ACROSS_SIDES * sizes, jumps)
    return jumps


def averaged_values(u: CellExpansion) -> tuple[list[Floats], Floats]:
    """For each block the values (cells, size, k) of the averaged field, and (k,): the most that any has changed.

    Each node takes the mean of its cells, weighted by their volumes. A hanging node follows the side that it lies on.
    """
    mapped = u.mapped
    shared = SharedNodes.of(u)
    weights = mapped.heights.prod(axis=1)[shared.cells]
    one_value = np.empty((shared.numbers.max() + 1, u.components))
    one_value[shared.numbers] = shared.values
    # Only the differences are averaged, so that a node without a jump keeps its value to the last bit.
    differences = shared.values - one_value[shared.numbers]
    sums = np.column_stack([np.bincount(shared.numbers, weights * column) for column in differences.T])
    means = one_value + sums / np.bincount(shared.numbers, weights)[:, None]

    # No node of a `Mesh` hangs. Where one lies on another cell, it is across a crack, whose sides stay apart.
    if isinstance(u.mesh, CellMesh):
        hanging, hosts = _hanging_nodes(mapped, shared)
        for _ in range(_MOST_NESTED_HANGING if len(hanging) else 0):
            followed = CellExpansion(u.mesh, shared.by_block(mapped, means[shared.numbers])).evaluate(hosts)
            if np.array_equal(followed, means[hanging]):
                break
            means[hanging] = followed
    values = means[shared.numbers]
    return shared.by_block(mapped, values), abs(values - shared.values).max(axis=0)


def _mark_jumps_across_open_sides(u: CellExpansion, allowed: Floats, jumps: Bools) -> None:
    """Mark in `jumps` the cells that touch without sharing a side, and differ there by more than `allowed`, (k,)."""
    mapped = u.mapped
    dim = mapped.cell_dim
    cells, sides = np.nonzero(mapped.is_open)
    on_sides = box_grid(3, dim)[face_points(3, dim)]
    on_sides += _OFF_THE_EDGES * (on_sides.mean(axis=1, keepdims=True) - on_sides)
    places = mapped.from_box(cells.repeat(on_sides.shape[1]), on_sides[sides].reshape(-1, dim))
    for met in mapped.encounters(mapped.positions(places), besides=places.cells):
        own = places.take(met.rows)
        excess = abs(u.evaluate(met.places) - u.evaluate(own)) - allowed
        is_jump = np.flatnonzero(excess.max(axis=1) > 0)
        jumps[own.cells[is_jump]] = True
        jumps[met.places.cells[is_jump]] = True


def _hanging_nodes(mapped: MappedCells, shared: SharedNodes) -> tuple[Ints, CellPoints]:
    """The numbers of the nodes that lie on a cell without being one of its nodes, and where they lie in it."""
    candidates = np.flatnonzero(mapped.is_open[shared.cells].any(axis=1))
    numbers, first = np.unique(shared.numbers[candidates], return_index=True)
    x = mapped.positions(shared.places(mapped, candidates[first]))
    own_pairs = np.sort(shared.numbers * mapped.num_cells + shared.cells)
    hosts = CellPoints(np.full(len(x), -1), np.zeros((len(x), mapped.cell_dim)))
    for met in mapped.encounters(x):
        is_foreign = ~is_among(numbers[met.rows] * mapped.num_cells + met.places.cells, own_pairs)
        hosts.cells[met.rows[is_foreign]] = met.places.cells[is_foreign]
        hosts.reference[met.rows[is_foreign]] = met.places.reference[is_foreign]
    return numbers[hosts.cells >= 0], hosts.take(hosts.cells >= 0)
