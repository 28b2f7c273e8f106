"""The cell that holds each point, and the point's place in it."""

from functools import reduce

from fem2relu.network.plan.location.lookup import bucket_at, by_list_size, descend, dot, in_mesh, leaves_where, listed
from fem2relu.network.plan.location.tables import ASK_TREE, NO_CELL, CellGuesses, CellWalk, Locator
from fem2relu.network.plan.operations import Array, Operations

# A walk that has not arrived, and would test cell c next, has the state _WALKING − c. Other states are results.
_WALKING = -2
# Depths count from −1 to 1, so with this bonus any cell of the mesh beats any of the margin.
_MESH_BONUS = 3.0
_NOT_INSIDE = -2.0
#: A moved point gets this many allowances inside, so that it is still inside once it is rounded again.
ALLOWANCES_INSIDE = 4.0


def find_cells(ops: Operations, locator: Locator, x: Array) -> Array:
    """(n,): the cell that holds each input up to rounding, or −1. A cell of the mesh goes before one of the margin."""
    if locator.cells is None:
        return ops.full([ops.length(x)], NO_CELL)
    walk = locator.cells.walk
    x = ops.detached(x)
    y = in_mesh(ops, locator, x)
    guesses = _guesses(ops, locator, locator.cells.guesses, x, y)
    states = ops.where(guesses < 0, NO_CELL, _walked(ops, walk, y, ops.clip(guesses, 0, None), walk.first_steps))

    def walk_on(x: Array, states: Array) -> Array:
        return _walked(ops, walk, in_mesh(ops, locator, x), ops.clip(_WALKING - states, 0, None), walk.further_steps)

    if walk.further_steps:
        states = ops.where_needed(states <= _WALKING, walk_on, [x, states], states, locator.cell_cost)
    return _searched(ops, locator, x, states)


def barycentric(ops: Operations, locator: Locator, x: Array, cells: Array) -> list[Array]:
    """The m + 1 barycentric coordinates, (n,) each, of the inputs in their cells. For cell −1 they are just finite."""
    assert locator.cells is not None
    return placed(ops, locator.cells.walk, in_mesh(ops, locator, x), ops.clip(cells, 0, None))[0]


def moved_inward(ops: Operations, locator: Locator, x: Array, cells: Array) -> Array:
    """(n, d): the inputs, with those on or near a face of their cell moved toward its centre. The derivative is 1.

    Each λ_k should be at least the clearance plus `ALLOWANCES_INSIDE` allowances. With t the largest such aim that is
    missed, y goes the share (m + 1) · t of the way to the centre, which lifts a λ_k from 0 to t, but no further.
    """
    if locator.cells is None:
        return x
    rows = ops.clip(cells, 0, None)
    coordinates, offsets, _ = placed(ops, locator.cells.walk, in_mesh(ops, locator, ops.detached(x)), rows)
    *centre, clearance = ops.take_columns(locator.cells.interiors, rows)
    aims = [clearance + ALLOWANCES_INSIDE * each for each in ops.take_columns(locator.cells.allowances, rows)]
    missed = reduce(ops.maximum, (ops.where(now < aim, aim, 0.0) for now, aim in zip(coordinates, aims, strict=True)))
    share = ops.where(cells < 0, 0.0, ops.clip(missed * (locator.dim + 1.0), None, 1.0))
    steps = [(share * (goal - offset))[:, None] for goal, offset in zip(centre, offsets, strict=True)]
    if locator.embedding is None:
        return x + ops.concatenate(steps, 1)
    return x + dot(steps, [locator.embedding.inverse[:, j] for j in range(locator.dim)])


def step(ops: Operations, walk: CellWalk, y: list[Array], cells: Array) -> tuple[Array, Array]:
    """Whether each walk has arrived in its cell, and the cell across the facet of the least λ_k."""
    (least, *others), _, floor = placed(ops, walk, y, cells)
    onward, *neighbours = ops.take_columns(walk.neighbours, cells)
    for coordinate, neighbour in zip(others, neighbours, strict=True):
        onward = ops.where(coordinate < least, neighbour, onward)
        least = ops.minimum(least, coordinate)
    return least >= floor, onward


def placed(ops: Operations, walk: CellWalk, y: list[Array], cells: Array) -> tuple[list[Array], list[Array], Array]:
    """The barycentric coordinates of the points in the cells, their offsets from corner 0, and the cells' floors."""
    dim = len(y)
    *columns, floor = ops.take_columns(walk.maps, cells)
    offsets = [column - corner for column, corner in zip(y, columns[-dim:], strict=True)]
    coordinates = [dot(columns[k * dim : (k + 1) * dim], offsets) for k in range(dim + 1)]
    coordinates[0] = coordinates[0] + 1.0
    return coordinates, offsets, floor


def _guesses(ops: Operations, locator: Locator, guesses: CellGuesses, x: Array, y: list[Array]) -> Array:
    """(n,): a cell near each point, or −1 for some that lie in no cell."""
    cells = ops.take(guesses.of_buckets, bucket_at(ops, guesses.grid, y))
    if (tree := guesses.tree) is None:
        return cells

    def from_tree(x: Array) -> Array:
        roots = ops.full([ops.length(x)], 0)
        return ops.take(guesses.of_leaves, descend(ops, tree, in_mesh(ops, locator, x), roots))

    return ops.where_needed(cells <= ASK_TREE, from_tree, [x], cells, locator.cell_cost)


def _walked(ops: Operations, walk: CellWalk, y: list[Array], cells: Array, steps: int) -> Array:
    """(n,): the states after this many steps from the cells."""
    for _ in range(steps - 1):
        arrived, onward = step(ops, walk, y, cells)
        cells = ops.where(arrived, cells, onward)
    arrived, onward = step(ops, walk, y, cells)
    return ops.where(arrived, cells, _WALKING - onward)


def _searched(ops: Operations, locator: Locator, x: Array, states: Array) -> Array:
    """(n,): the cells, of which the lists give those that no walk has reached."""
    search = locator.cells
    assert search is not None

    def deepest(width: int, x: Array, leaves: Array) -> Array:
        cells, is_listed = listed(ops, search.lists, leaves, width)
        coordinates, _, _ = placed(ops, search.walk, [column[:, None] for column in in_mesh(ops, locator, x)], cells)
        allowances = ops.take_columns(search.allowances, cells)
        depths = reduce(ops.minimum, (value / unit for value, unit in zip(coordinates, allowances, strict=True)))
        scores = ops.clip(depths, None, 1.0)
        scores = ops.where(cells < search.num_mesh_cells, scores + _MESH_BONUS, scores)
        scores = ops.where(is_listed & (depths >= -1.0), scores, _NOT_INSIDE)
        best = ops.take(search.lists.items, ops.take(search.lists.starts, leaves) + ops.reduce("argmax", scores, 1))
        return ops.where(ops.reduce("max", scores, 1) > _NOT_INSIDE, best, NO_CELL)

    leaves = leaves_where(ops, locator, search.lists, x, states <= _WALKING)
    return by_list_size(ops, search.lists, deepest, x, leaves, ops.clip(states, NO_CELL, None), locator.cell_cost)
