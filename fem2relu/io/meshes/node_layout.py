"""Whether cells with more nodes than corners are straight, and where in them those nodes lie.

From degree 3, solvers space the nodes of a cell unevenly, as at the Gauss-Lobatto points, and a value belongs to the
place where its node really is. At degree 2 every such layout has the middles of the edges. A node that is moved along
its edge there, as at a crack tip, bends the cell's own coordinates, so that cell counts as curved.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.inverse_map import preimages
from fem2relu.geometry.reference_cells import SIMPLICES, lagrange_size, reference_nodes
from fem2relu.io.contents.rounding import Rounding
from fem2relu.io.meshes.file_cells import POLYTOPES, corner_count
from fem2relu.io.meshes.node_spacings import EVEN, forms_at, lobatto_places, spacings
from fem2relu.support.arrays import Bools, Floats, batches

# A node that is off its place by less than this share of its cell is always in place; by more than that, never.
# The Gauss-Lobatto nodes of degree 3 are 0.057 of an edge away from the even ones.
_ALWAYS_IN_PLACE = 1e-8
_NEVER_IN_PLACE = 0.05
# A node was computed from the corners, which takes some roundings of their type for each of the two that are compared.
_OPERATIONS = 4
# The layout that all cells of a block may share is judged from about this many.
_SAMPLED_CELLS = 200
# The name, for notes, of the family that the straight cells of a block show.
_OF_STRAIGHT_CELLS = "the straight cells'"
# A family of nodes is judged by this share of the cells, those that it fits best. Straight ones tell the most.
_BETTER_CELLS = 0.25
# It is ruled out if it fits this many times worse than another, with maps of up to that degree.
_CLEARLY_WORSE = 3
_HIGHEST_MAP_DEGREE = 6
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
    #: A note, if the file leaves it open where they are.
    doubt: str = ""


def node_layout(points: Floats, cell_block: CellBlock, rounding: Rounding) -> NodeLayout:
    """The layout of cells whose nodes are in the order of `reference_nodes`, within the rounding of `points`."""
    if cell_block.shape in POLYTOPES or cell_block.size == corner_count(cell_block):
        return NodeLayout(np.zeros(len(cell_block.ids), bool))
    rounding = rounding._replace(epsilon=_OPERATIONS * rounding.epsilon)
    weights = reference_nodes(cell_block.shape, cell_block.size)
    even = NodeLayout(_is_off(points, cell_block, weights, rounding))
    # The nodes on the first edge are those that only its two corners weigh in.
    degree = int(np.isclose(weights[:, :2].sum(axis=1), 1).sum()) - 1
    if degree <= 2 or cell_block.shape == "pyramid" or not even.curved.any():
        return even

    linear = element_of(cell_block.shape, corner_count(cell_block))

    def shared(places: Floats) -> NodeLayout:
        return NodeLayout(_is_off(points, cell_block, linear.values(places), rounding), places[None])

    even_places = weights @ linear.nodes
    lobatto = shared(lobatto_places(linear, even_places, degree))
    if not lobatto.curved.any():
        return lobatto
    sampled = _own_layouts(points, _sample_of(cell_block), rounding)
    families = spacings(linear, even_places, degree)
    if sampled.curved.mean() < 1 / 2:
        families[_OF_STRAIGHT_CELLS] = np.median(np.asarray(sampled.places)[~sampled.curved], axis=0)
    if not sampled.curved.any():
        # A straight simplex holds the same polynomials wherever its nodes are, so each may have its own layout.
        is_simplex = cell_block.shape in SIMPLICES
        own = _own_layouts(points, cell_block, rounding) if is_simplex else shared(families[_OF_STRAIGHT_CELLS])
        if not own.curved.any():
            return own
    return _curved_layout(points, cell_block, families, degree, rounding)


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
    """The place of each node in the straight cell between its cell's corners.

    A cell counts as straight if all its nodes lie in that, and as many on each side as evenly spaced nodes would.
    """
    linear = element_of(cell_block.shape, corner_count(cell_block))
    even = reference_nodes(cell_block.shape, cell_block.size) @ linear.nodes
    nodes_on_sides = np.isclose(forms_at(linear, even), 0).sum(axis=0)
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
        rising = np.sort(forms_at(linear, places[rows]), axis=1)
        last_on_sides = rising[:, nodes_on_sides - 1, np.arange(len(nodes_on_sides))]
        is_straight = ((rising[:, 0] >= -tolerances) & (last_on_sides <= tolerances)).all(axis=1)
        curved[rows] = ~(is_straight & (found.residuals.reshape(count, size).max(axis=1) <= dim * slack))
    return NodeLayout(curved, places)


def _curved_layout(
    points: Floats, cell_block: CellBlock, families: Mapping[str, Floats], degree: int, rounding: Rounding
) -> NodeLayout:
    """The layout of a block with curved cells: that of the `families` in which the cells' maps are the smoothest.

    A map of a lower degree than the field, as that of any straight cell, shows its family for certain.
    """
    nodes, slack = _local_nodes(points, _sample_of(cell_block), rounding)
    likely = dict(families)
    for map_degree in range(2, min(degree, _HIGHEST_MAP_DEGREE + 1)):
        element = element_of(cell_block.shape, lagrange_size(cell_block.shape, map_degree))
        misfits = {name: _misfit(element.values(places), nodes, slack) for name, places in likely.items()}
        least = min(misfits.values())
        likely = {name: places for name, places in likely.items() if misfits[name] <= _CLEARLY_WORSE * least}
        if least <= 1:
            break
    # Of families that rounding cannot tell apart, the most common is as good as any.
    name = next(name for name in likely if least > 1 or misfits[name] <= 1)
    doubt = ""
    if least > 1 and list(likely) != [EVEN]:
        others = "".join(f" or {other}" for other in likely if other != name) or " or another"
        doubt = (
            f"Took the nodes of the curved cells to have {name} spacing. The file does not show whether it is that"
            f"{others}, which matters between the nodes. A field of a higher degree than the mesh would show it."
        )
    linear = element_of(cell_block.shape, corner_count(cell_block))
    curved = _is_off(points, cell_block, linear.values(likely[name]), rounding)
    return NodeLayout(curved, None if name == EVEN else likely[name][None], doubt)


def _misfit(basis: Floats, nodes: Floats, slack: Floats) -> float:
    """How far the better cells' `nodes` are from a map in the span of `basis` (size, n), in units of their `slack`."""
    orthonormal = np.linalg.qr(basis).Q
    residuals = nodes - np.tensordot(orthonormal, np.tensordot(orthonormal.T, nodes, 1), 1)
    misfits = abs(residuals).max(axis=(0, 2)) / slack
    return max(float(np.quantile(misfits, _BETTER_CELLS, method="lower")), 1)


def _sample_of(cell_block: CellBlock) -> CellBlock:
    return cell_block.select(np.arange(0, len(cell_block.ids), len(cell_block.ids) // _SAMPLED_CELLS + 1))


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
