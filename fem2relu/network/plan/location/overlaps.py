"""The index regions that overlap each other: collar boxes and tents."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add, and_

from fem2relu.network.plan.location.lookup import by_list_size, dot, in_mesh, leaf_at, leaves_where, listed
from fem2relu.network.plan.location.tables import BoxLists, CollarSearch, Locator, TentSearch
from fem2relu.network.plan.operations import Array, Operations
from fem2relu.network.tent_chart import SUPPORT


def overlapping(ops: Operations, locator: Locator, x: Array, cells: Array) -> Array:
    """(n, most_overlaps): the collar boxes and tents that hold each input, each once, with −1 in the other places.

    They are numbered from 0, boxes first. Boxes count only for the inputs whose entry in `cells`, (n,), is −1.
    """
    x = ops.detached(x)
    parts = []
    if (collars := locator.collars) is not None:
        leaves = leaves_where(ops, locator, collars.lists, x, cells < 0)
        parts.append(_kept(ops, locator, collars.lists, partial(_boxes_at, ops, collars), x, leaves))
    if (tents := locator.tents) is not None:
        leaves = leaf_at(ops, tents.lists, in_mesh(ops, locator, x))
        parts.append(_kept(ops, locator, tents.lists, partial(_tents_at, ops, tents), x, leaves))
    if not parts:
        return ops.full([ops.length(x), 1], -1)
    return parts[0] if len(parts) == 1 else ops.concatenate(parts, 1)


def hull_planes(ops: Operations, hulls: Array, y: list[Array], rows: Array) -> list[Array]:
    """The value of each plane at the points, for some rows of a table that is laid out as `TentSearch.hulls`."""
    dim = len(y)
    columns = ops.take_columns(hulls, rows)
    offsets = [column - anchor for column, anchor in zip(y, columns[:dim], strict=True)]
    return [dot(columns[at : at + dim], offsets) + columns[at + dim] for at in range(dim, len(columns), dim + 1)]


def _kept(
    ops: Operations, locator: Locator, lists: BoxLists, sift: Callable[..., Array], x: Array, leaves: Array
) -> Array:
    """(n, lists.longest): sift(y, items) on the lists of the leaves, filled up with −1."""

    def sifted(width: int, x: Array, leaves: Array) -> Array:
        items, is_listed = listed(ops, lists, leaves, width)
        kept = ops.where(is_listed, sift([column[:, None] for column in in_mesh(ops, locator, x)], items), -1)
        if width == lists.longest:
            return kept
        return ops.concatenate([kept, ops.full([ops.length(x), lists.longest - width], -1)], 1)

    nothing = ops.full([ops.length(x), lists.longest], -1)
    return by_list_size(ops, lists, sifted, x, leaves, nothing, locator.overlap_cost // locator.most_overlaps)


def _boxes_at(ops: Operations, collars: CollarSearch, y: list[Array], boxes: Array) -> Array:
    """The boxes, with −1 for those that do not hold their point."""
    bounds = ops.take_columns(collars.boxes, boxes)
    holds = reduce(and_, ((bounds[j] <= column) & (column <= bounds[len(y) + j]) for j, column in enumerate(y)))
    return ops.where(holds, boxes, -1)


def _tents_at(ops: Operations, search: TentSearch, y: list[Array], tents: Array) -> Array:
    """The numbers of the tents as overlapping regions, with −1 for those that do not hold their point."""
    distances = reduce(add, (ops.apply("relu", plane) for plane in hull_planes(ops, search.hulls, y, tents)))
    return ops.where(distances <= SUPPORT, tents + search.first, -1)
