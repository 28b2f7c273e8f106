"""Whether cells with more nodes than corners are straight, and where in them those nodes lie.

From degree 3, solvers space the nodes of a cell unevenly, as at the Gauss-Lobatto points, and a value belongs to the
place where its node really is. At degree 2 every such layout has the middles of the edges. A node that is moved along
its edge there, as at a crack tip, bends the cell's own coordinates, so that cell counts as curved.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import Element, element_of
from fem2relu.geometry.inverse_map import preimages
from fem2relu.geometry.reference_cells import SIMPLICES, reference_nodes
from fem2relu.io.contents.rounding import Rounding
from fem2relu.io.meshes.file_cells import POLYTOPES, corner_count
from fem2relu.support.arrays import Bools, Floats, batches

# A node that is off its place by less than this share of its cell is always in place; by more than that, never.
# The Gauss-Lobatto nodes of degree 3 are 0.057 of an edge away from the even ones.
_ALWAYS_IN_PLACE = 1e-8
_NEVER_IN_PLACE = 0.05
# A node was computed from the corners, which takes some roundings of their type for each of the two that are compared.
_OPERATIONS = 4
# The layout that all cells of a block may share is judged from about this many.
_SAMPLED_CELLS = 200
# Curved cells have Gauss-Lobatto nodes if most edges miss those by less than this share of the way to even nodes.
_NEAR_LOBATTO = 0.25
_MOST_EDGES = 0.9
# Uneven nodes may amplify the errors of their values this many times more than even ones do.
_MOST_AMPLIFIED = 1e4
# Bounds the temporary arrays to some megabytes, or to one cell of a very high degree.
_MATRIX_ENTRIES_PER_BATCH = 1 << 17


class NodeLayout(NamedTuple):
    """How the nodes lie in the cells of one block."""

    #: (cells,): marks the cells that are not straight.
    curved: Bools
    #: (1 or cells, size, m): the reference coordinates of the nodes. None if they are evenly spaced.
    places: Floats | None = None


def node_layout(points: Floats, cell_block: CellBlock, rounding: Rounding) -> NodeLayout:
    """The layout of cells whose nodes are in the order of `reference_nodes`, within the rounding of `points`."""
    if cell_block.shape in POLYTOPES or cell_block.size == corner_count(cell_block):
        return NodeLayout(np.zeros(len(cell_block.ids), bool))
    rounding = rounding._replace(epsilon=_OPERATIONS * rounding.epsilon)
    weights = reference_nodes(cell_block.shape, cell_block.size)
    even = NodeLayout(_is_off(points, cell_block, weights, rounding))
    degree = int(np.isclose(weights[:, :2].sum(axis=1), 1).sum()) - 1
    if degree <= 2 or cell_block.shape == "pyramid" or not even.curved.any():
        return even

    linear = element_of(cell_block.shape, corner_count(cell_block))

    def shared(places: Floats) -> NodeLayout:
        return NodeLayout(_is_off(points, cell_block, linear.values(places), rounding), places[None])

    lobatto = shared(_lobatto_places(linear, weights @ linear.nodes, degree))
    if not lobatto.curved.any():
        return lobatto
    sample = cell_block.select(np.arange(0, len(cell_block.ids), len(cell_block.ids) // _SAMPLED_CELLS + 1))
    if cell_block.shape in SIMPLICES:
        # A straight simplex holds the same polynomials wherever its nodes are, so each may have its own layout.
        own = _own_layouts(points, cell_block, rounding)
    else:
        sampled = _own_layouts(points, sample, rounding)
        own = even if sampled.curved.any() else shared(np.median(np.asarray(sampled.places), axis=0))
    if not own.curved.any():
        return own
    return lobatto if _has_lobatto_edges(points, sample, degree) else even


def _local_nodes(points: Floats, cell_block: CellBlock, rounding: Rounding) -> tuple[Floats, Floats]:
    """(size, cells, d): the nodes measured from the first, and (cells,): how far rounding may have moved them."""
    nodes = points[cell_block.nodes.T]
    corners = nodes[: corner_count(cell_block)]
    coordinate_size = abs(corners).max(axis=0).max(axis=1)
    nodes -= nodes[0].copy()
    cell_size = abs(corners).max(axis=0).max(axis=1)
    # Both the node and the corners that place it were rounded.
    return nodes, np.clip(
        2 * rounding.error(coordinate_size), _ALWAYS_IN_PLACE * cell_size, _NEVER_IN_PLACE * cell_size
    )


def _is_off(points: Floats, cell_block: CellBlock, weights: Floats, rounding: Rounding) -> Bools:
    """(cells,): marks those with a node that is not where these weights, (size, corners), of the corners put it."""
    corners = weights.shape[1]
    is_off = np.empty(len(cell_block.ids), bool)
    for rows in batches(len(is_off), cell_block.size):
        nodes, slack = _local_nodes(points, cell_block.select(rows), rounding)
        deviations = abs(nodes[corners:] - np.tensordot(weights[corners:], nodes[:corners], 1))
        is_off[rows] = deviations.max(axis=0).max(axis=1) > slack
    return is_off


def _own_layouts(points: Floats, cell_block: CellBlock, rounding: Rounding) -> NodeLayout:
    """Where each node lies between its cell's corners. A straight cell holds all, with enough on each side."""
    linear = element_of(cell_block.shape, corner_count(cell_block))
    even = reference_nodes(cell_block.shape, cell_block.size) @ linear.nodes
    nodes_on_sides = np.isclose(_forms_at(linear, even), 0).sum(axis=0)
    slopes = linear.gradients(linear.nodes.mean(axis=0, keepdims=True))[0]
    curved = np.empty(len(cell_block.ids), bool)
    places = np.empty((len(curved), *even.shape))
    for rows in batches(len(curved), cell_block.size):
        by_node, slack = _local_nodes(points, cell_block.select(rows), rounding)
        nodes = np.ascontiguousarray(by_node.swapaxes(0, 1))
        count, size, dim = nodes.shape
        maps = np.ascontiguousarray(linear.to_primitives @ nodes[:, : linear.size])
        found = preimages(
            linear, maps, np.arange(count).repeat(size), nodes.reshape(-1, dim), np.tile(even, (count, 1))
        )
        places[rows] = found.reference.reshape(count, size, -1)
        form_gradients = np.linalg.pinv(slopes @ nodes[:, : linear.size]) @ linear.forms[:, :-1].T
        tolerances = slack[:, None] * abs(form_gradients).sum(axis=1)
        rising = np.sort(_forms_at(linear, places[rows]), axis=1)
        last_on_sides = rising[:, nodes_on_sides - 1, np.arange(len(nodes_on_sides))]
        is_straight = ((rising[:, 0] >= -tolerances) & (last_on_sides <= tolerances)).all(axis=1)
        curved[rows] = ~(is_straight & (found.residuals.reshape(count, size).max(axis=1) <= dim * slack))
    return NodeLayout(curved, places)


def _forms_at(element: Element, reference: Floats) -> Floats:
    """(..., forms): the barycentric coordinates of the factors of the reference cell, at points (..., m)."""
    return reference @ element.forms[:, :-1].T + element.forms[:, -1]


def _lobatto_points(degree: int) -> Floats:
    """(degree + 1,): the Gauss-Lobatto points of the unit interval."""
    return (1 + np.r_[-1, np.polynomial.Legendre.basis(degree).deriv().roots().real, 1]) / 2


def _lobatto_places(linear: Element, even: Floats, degree: int) -> Floats:
    """(size, m): the nodes `even`, moved to the Gauss-Lobatto points along each edge, and inside as DOLFINx does.

    That is Warburton's warp and blend, with no further parameter.
    """
    from scipy.interpolate import BarycentricInterpolator

    even_points = np.linspace(0, 1, degree + 1)
    warp = BarycentricInterpolator(even_points, _lobatto_points(degree) - even_points)
    forms = _forms_at(linear, even)
    places = even.copy()
    # An edge of a factor joins a corner at which one form is 1 to one at which another is.
    at_corners = _forms_at(linear, linear.nodes)
    changes = (np.flatnonzero(one != other) for one, other in combinations(at_corners, 2))
    for start, end in sorted({tuple(changed) for changed in changes if len(changed) == 2}):
        along = (1 + forms[:, end] - forms[:, start]) / 2
        blend = forms[:, start] * forms[:, end] / (along * (1 - along)).clip(min=_ALWAYS_IN_PLACE)
        # A form with a constant is 1 less the others, and no coordinate.
        direction = np.where(linear.forms[start, -1], 0, -linear.forms[start, :-1]) + linear.forms[end, :-1]
        places += np.outer(blend * warp(along), direction)
    return places


def _has_lobatto_edges(points: Floats, sample: CellBlock, degree: int) -> bool:
    """Whether the first and the last node inside the edges of curved cells lie as Gauss-Lobatto points do."""
    weights = reference_nodes(sample.shape, sample.size)
    shares = []
    for start, end in combinations(weights.T, 2):
        on_edge = np.flatnonzero(np.isclose(start + end, 1))
        if len(on_edge) == degree + 1:
            chords = np.linalg.norm(np.diff(points[sample.nodes[:, on_edge[np.argsort(end[on_edge])]]], axis=1), axis=2)
            chords = chords[chords.any(axis=1)]  # A collapsed edge tells nothing.
            shares.append((chords[:, 0] + chords[:, -1]) / 2 / chords.sum(axis=1))
    first = _lobatto_points(degree)[1]
    is_near = abs(np.concatenate(shares) - first) < _NEAR_LOBATTO * (1 / degree - first)
    return bool(is_near.sum() > _MOST_EDGES * len(is_near))


def coefficients_through(
    basis: Callable[[Floats], Floats], cell_block: CellBlock, places: Floats | None, values: Floats, origin: Origin
) -> Floats:
    """(cells, size, k): the coefficients in `basis` of the polynomials that take `values`, of that shape, at the nodes.

    `basis` gives (n, size) at reference coordinates (n, m). `places` is as in `NodeLayout`.
    """
    size = cell_block.size
    linear = element_of(cell_block.shape, corner_count(cell_block))
    even_matrix = basis(reference_nodes(cell_block.shape, size) @ linear.nodes)
    # Random values of size 1 are interpolated too. Their coefficients show how much the nodes amplify errors.
    probe = np.random.default_rng(0).uniform(-1, 1, size)
    most_amplified = _MOST_AMPLIFIED * abs(np.linalg.solve(even_matrix, probe)).max()

    def solved(matrices: Floats, right_sides: Floats, first_cell: int) -> Floats:
        try:
            solutions = np.linalg.solve(matrices, np.dstack([right_sides, np.tile(probe, (len(matrices), 1))]))
            amplified = abs(solutions[..., -1]).max(axis=1)
        except np.linalg.LinAlgError:
            amplified = np.where(np.linalg.slogdet(matrices).sign == 0, np.inf, 0)
        if not amplified.max() <= most_amplified:
            raise origin.error(
                f"the nodes of {origin.cell(cell_block.ids[first_cell + amplified.argmax()])} lie so that their values "
                "determine no polynomial. Interpolate the field onto ordinary Lagrange elements first."
            )
        return solutions[..., :-1]

    if places is None or len(places) == 1:
        by_node = values.swapaxes(0, 1)
        matrix = even_matrix if places is None else basis(places[0])
        return solved(matrix[None], by_node.reshape(1, size, -1), 0).reshape(by_node.shape).swapaxes(0, 1)
    coefficients = np.empty_like(values)
    batch_size = _MATRIX_ENTRIES_PER_BATCH // size**2 + 1
    for start in range(0, len(values), batch_size):
        batch = slice(start, start + batch_size)
        matrices = basis(places[batch].reshape(-1, linear.dim)).reshape(-1, size, size)
        coefficients[batch] = solved(matrices, values[batch], start)
    return coefficients


def at_even_nodes(cell_block: CellBlock, places: Floats | None, values: Floats, origin: Origin) -> Floats:
    """(cells, size, k): the polynomials that take `values` at `places`, at evenly spaced nodes. Constants stay so."""
    if places is None or values.shape[1] == 1:
        return values
    shape_functions = element_of(cell_block.shape, cell_block.size).values
    return values[:, :1] + coefficients_through(shape_functions, cell_block, places, values - values[:, :1], origin)
