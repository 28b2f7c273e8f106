"""From a point to its bucket, its leaf and its list. A point's coordinates are a list of m arrays of one shape."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add, and_

from fem2relu.network.plan.location.tables import BoxLists, BucketGrid, Locator, PlaneTree
from fem2relu.network.plan.operations import Array, Operations


def embedded(ops: Operations, locator: Locator, x: Array) -> list[Array]:
    """The coordinates in the mesh, (n,) each, of the inputs x, (n, d)."""
    if locator.embedding is None:
        return [x[:, j] for j in range(locator.dim)]
    matrix, offset, _, largest = locator.embedding
    x = ops.clip(x, -largest, largest)
    return [ops.reduce("sum", x * matrix[j], 1) + offset[j] for j in range(locator.dim)]


def in_mesh(ops: Operations, locator: Locator, x: Array) -> list[Array]:
    """The same, with points that are far away brought nearer."""
    return [ops.clip(column, -locator.far, locator.far) for column in embedded(ops, locator, x)]


def dot(left: Sequence[Array], right: Sequence[Array]) -> Array:
    """The sum of the products of two lists of arrays."""
    return reduce(add, (a * b for a, b in zip(left, right, strict=True)))


def bucket_at(ops: Operations, grid: BucketGrid, y: list[Array]) -> Array:
    """The bucket of each point."""
    positions = [ops.apply("floor", (column - grid.low[j]) * grid.scale[j]) for j, column in enumerate(y)]
    within = reduce(and_, ((position >= 0.0) & (position < grid.shape[j]) for j, position in enumerate(positions)))
    # The last stride is 1.
    bucket = reduce(add, (position * grid.strides[j] for j, position in enumerate(positions[:-1])), positions[-1])
    return ops.to_index(ops.where(within, bucket, float(grid.size)))


def descend(ops: Operations, tree: PlaneTree, y: list[Array], nodes: Array) -> Array:
    """The leaf that each point reaches from its root among `nodes`."""
    for _ in range(tree.depth):
        *normal, threshold = ops.take_columns(tree.planes, nodes)
        nodes = ops.take(tree.children, nodes) + ops.to_index(dot(normal, y) > threshold)
    return nodes


def leaf_at(ops: Operations, lists: BoxLists, y: list[Array]) -> Array:
    """The leaf whose list serves each point."""
    return descend(ops, lists.tree, y, bucket_at(ops, lists.grid, y))


def leaves_where(ops: Operations, locator: Locator, lists: BoxLists, x: Array, mask: Array) -> Array:
    """(n,): the leaf of each input that `mask` marks, and for the others one with an empty list."""

    def leaves(x: Array) -> Array:
        return leaf_at(ops, lists, in_mesh(ops, locator, x))

    return ops.where_needed(mask, leaves, [x], ops.full([ops.length(x)], lists.grid.size), 4 * locator.dim + 4)


def listed(ops: Operations, lists: BoxLists, leaves: Array, width: int) -> tuple[Array, Array]:
    """(n, width) twice: the lists of the leaves, filled up with any valid items, and which entries belong to them."""
    places = ops.arange(width)[None, :]
    items = ops.take(lists.items, ops.take(lists.starts, leaves)[:, None] + places)
    return items, places < ops.take(lists.sizes, leaves)[:, None]


def by_list_size(
    ops: Operations, lists: BoxLists, search: Callable[..., Array], x: Array, leaves: Array, others: Array, cost: int
) -> Array:
    """The rows of search(width, x, leaves) for a width that holds their lists, and of `others` for empty lists.

    The search holds `cost` numbers for each entry of a list.
    """
    sizes = ops.take(lists.sizes, leaves)
    shorter = 0
    for width in sorted({lists.usual, lists.longest}):
        fits = (sizes > shorter) & (sizes <= width)
        others = ops.where_needed(fits, partial(search, width), [x, leaves], others, cost * width)
        shorter = width
    return others
