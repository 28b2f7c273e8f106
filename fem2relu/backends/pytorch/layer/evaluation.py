"""From points and nodal values to the layer's results.

The values are a *table*, (nodes, columns), with a column for each component of each field of a batch. So the points
are located once for all of them.
"""

from functools import partial

import torch
from torch import Tensor

from fem2relu.backends.pytorch.layer.collar import collar_terms
from fem2relu.backends.pytorch.layer.moving import cell_maps, coordinates_in, may_read, moved_cells, signed_volumes
from fem2relu.backends.pytorch.layer.shapes import rows_of, shape_values, weighted_sum
from fem2relu.backends.pytorch.layer.tables import LayerTables
from fem2relu.backends.pytorch.operations import TorchOperations, in_parts
from fem2relu.backends.pytorch.pointwise import on_any_points
from fem2relu.backends.pytorch.tensors import in_func_transform, is_traced
from fem2relu.network.plan.location import barycentric, find_cells

# Besides its values, each shape function of a point holds about this many numbers.
_NUMBERS_PER_SHAPE = 8


def sum_of_hats(ops: TorchOperations, tables: LayerTables, x: Tensor, table: Tensor, offsets: Tensor | None) -> Tensor:
    """(n, columns): what the network of degree 1 gives with these values, at any finite points x, (n, d).

    With `offsets` c, (columns,), and the sum S of all hats, that is c · min(2S, 1) + Σ (values − c) · hats. See
    `network.offset`.
    """
    if offsets is not None:
        # If the values have moved away from an offset, it would cost them digits. So it follows them.
        offsets = offsets.clamp(table.amin(dim=0), table.amax(dim=0)).where(offsets != 0, 0)
        table = table - offsets
    cells = _cells(ops, tables, x)
    # Usually all points lie in the mesh. That saves a small batch much of its time.
    may_be_outside = not may_read(ops) or in_func_transform() or _has_outsiders(tables, cells)
    if may_be_outside and (margin := tables.margin) is not None:
        terms = margin.weights[:, None] * rows_of(table, margin.sources)
        in_margin = terms.new_zeros(margin.num_nodes, table.shape[1]).index_add(0, margin.targets, terms)
        table = torch.cat([table, in_margin])

    def in_cells(x: Tensor, cells: Tensor) -> Tensor:
        values = weighted_sum(_coordinates(ops, tables, x, cells), table, rows_of(tables.unknowns, cells))
        return values if offsets is None else offsets + values

    values = in_parts(in_cells, [x, cells.clamp(min=0)], _points_at_once(ops, tables, table))
    if not may_be_outside:
        return values
    values = values.where(cells[:, None] >= 0, 0.0)
    if (collar := tables.collar) is None:
        return values

    def in_collar(x: Tensor) -> Tensor:
        hats, nodes = on_any_points(ops, partial(collar_terms, ops, collar, tables.locator), x, collar.cost).unbind(1)
        values = weighted_sum(hats, table, nodes.long())
        return values if offsets is None else offsets * (2 * hats.sum(dim=1, keepdim=True)).clamp(max=1) + values

    # vmap cannot pick points, and the values may be mapped too. But `collar_terms` spends little on the others.
    picker = TorchOperations(x.device, fixed_shapes=True) if in_func_transform() else ops
    return picker.where_needed(cells < 0, in_collar, [x], values, tables.locator.most_overlaps * (table.shape[1] + 4))


def sum_of_polynomials(
    ops: TorchOperations, tables: LayerTables, x: Tensor, table: Tensor, points: Tensor | None
) -> Tensor:
    """(n, columns): the polynomial of each point's cell, or in the margin of a cell at the wall. Further out it is 0.

    `points`, (nodes, d), are where the nodes are now, or None if they do not move.
    """
    cells = _cells(ops, tables, x)
    is_covered = cells[:, None] >= 0
    hosts = rows_of(tables.hosts, cells.clamp(min=0))
    coordinates = _coordinates(ops, tables, x, hosts)
    if points is not None:
        # For a point outside the mesh, one on the wall nearby finds the cell.
        shares = coordinates.detach().clamp(min=0)
        shares = shares / shares.sum(dim=1, keepdim=True)
        on_wall = weighted_sum(shares, tables.points, rows_of(tables.cells.corners, hosts))
        is_inside = is_covered & (cells[:, None] < tables.num_mesh_cells)
        hosts = moved_cells(ops, tables.cells, points, x.where(is_inside, on_wall), hosts)
        coordinates = coordinates_in(cell_maps(tables.cells, points), x.where(is_covered, on_wall), hosts)

    def in_cells(coordinates: Tensor, hosts: Tensor) -> Tensor:
        shapes = coordinates if tables.shapes is None else shape_values(tables.shapes, coordinates)
        return weighted_sum(shapes, table, rows_of(tables.unknowns, hosts))

    values = in_parts(in_cells, [coordinates, hosts], _points_at_once(ops, tables, table)).where(is_covered, 0.0)
    if points is not None and not may_read(ops):
        return values.where((signed_volumes(tables.cells, points) > 0).all(), torch.nan)
    return values


def _cells(ops: TorchOperations, tables: LayerTables, x: Tensor) -> Tensor:
    """(n,): the cell of the chart that holds each point, or −1."""
    return on_any_points(ops, partial(find_cells, ops, tables.locator), x.detach(), tables.locator.cell_cost)


def _has_outsiders(tables: LayerTables, cells: Tensor) -> bool:
    """Whether any of these cells of the chart is −1, or lies in the margin."""
    return bool(((cells < 0) | (cells >= tables.num_mesh_cells)).any())


def _coordinates(ops: TorchOperations, tables: LayerTables, x: Tensor, cells: Tensor) -> Tensor:
    """(n, d + 1): the barycentric coordinates in cells of the chart."""
    return torch.stack(barycentric(ops, tables.locator, x, cells), 1)


def _points_at_once(ops: TorchOperations, tables: LayerTables, table: Tensor) -> int:
    if is_traced():
        return 1  # A traced program takes all at once anyway, and its number of columns may be free.
    return ops.points_at_once(tables.unknowns.shape[1] * (table.shape[1] + _NUMBERS_PER_SHAPE))
