"""The index of a network of hats: the neurons that matter in each cell and in each collar."""

import numpy as np

from fem2relu.builders.input_channel import InputChannel
from fem2relu.compiler.hats.group import HatGroup
from fem2relu.geometry.boxes import bounding_boxes, widened
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import Chart, Index, ancestors
from fem2relu.network.layers import PackedLayers
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.ragged import Ragged


def index_of(
    grid: SortedMesh,
    hidden: PackedLayers,
    families: list[HatGroup],
    starts: list[Ints],
    carriers: list[InputChannel],
    origin: Floats | None,
    rounding: Floats,
) -> Index:
    """Block 0 carries x. Then come a block for each hat that is run whole, and one for each cell of a fan."""
    first, count = hidden.rows.first, len(grid.cells)
    carried = [first[n] + carrier.live for n, carrier in enumerate(carriers)]
    blocks, of_cells, of_collars = [Ragged.rows(np.concatenate(carried)[None])], [], []
    if families[0].cells is None:
        of_cells.append(Ragged.rows(np.zeros((count, 1), np.int32)))
    for family, begun in zip(families, starts, strict=True):
        whole = np.arange(len(family.nodes)) if family.cells is None else family.rim
        numbers = sum(block.length for block in blocks) + np.arange(len(whole), dtype=np.int32)
        blocks.append(ancestors(hidden, begun[-1] - first[-2] + whole, [len(carrier.bias) for carrier in carriers]))
        of_collars.append(numbers[np.searchsorted(whole, family.rim)])
        if family.cells is None:
            of_nodes = np.full(len(grid.points), -1, np.int32)
            of_nodes[family.nodes] = numbers
            corners = Ragged.rows(of_nodes[grid.cells])
            of_cells.append(corners if of_nodes.min() >= 0 else corners.where(corners.items >= 0))
        else:
            of_cells.append(Ragged.rows(sum(block.length for block in blocks) + np.arange(count)[:, None]))
            blocks.append(_fan_blocks(grid, family.cells, begun, carried, origin))
    collars = np.concatenate(of_collars)
    regions = Ragged.stacked([Ragged.joined(of_cells), Ragged.rows(np.column_stack([0 * collars, collars]))])
    boxes = np.concatenate([family.boxes for family in families])
    chart = Chart(grid, widened(boxes, 8 * EPS * abs(boxes).max(axis=1)), regions, 16 * rounding)
    return Index(Ragged.stacked(blocks), (chart,), np.empty(0, np.int32))


def _fan_blocks(
    grid: SortedMesh, cells: list[Ragged], starts: Ints, carried: list[Ints], origin: Floats | None
) -> Ragged:
    """Each cell's live neurons. They include those that carry x, which saves a merge for each cell evaluated."""
    parts, count = [], len(grid.cells)
    reached = None if origin is None else _sides_reached(grid, origin)
    for depth, carriers in enumerate(carried, len(starts) - len(carried)):
        everywhere = Ragged.rows(np.tile(carriers.astype(np.int32), (count, 1)))
        parts.append(everywhere if reached is None or not len(carriers) else everywhere.where(reached.ravel()))
        if depth >= 0:
            parts.append(cells.pop(0).transposed(count).shifted(starts[depth]))
    return Ragged.joined(parts)


def _sides_reached(grid: SortedMesh, origin: Floats) -> Bools:
    """(cells, d, 2): whether ρ(x − origin) and ρ(origin − x) can be non-zero in or on each cell."""
    low, high = np.hsplit(bounding_boxes(grid.points, grid.cells), 2)
    return np.stack([high >= origin, low <= origin], axis=2)
