"""How far the network of a field that was split into simplices is from the file's own field, by sampling."""

import numpy as np

from fem2relu.fem.function import CellFunction
from fem2relu.geometry.unit_box import box_grid
from fem2relu.network.error_budget import ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints, batches

# The change by splitting is sampled in all cells, and then more finely in this many of the worst for each component.
_WORST_CELLS = 64
# The two grids have this many steps along an axis for each order of the cell's polynomials.
_COARSE_STEPS = 2
_FINE_STEPS = 8
# A peak lies on a crease between simplices, which a grid misses. It is climbed in this many steps, each half the last.
_CLIMBING_STEPS = 5
# Each sampling may miss the peak by these factors.
_COARSE_MISS = 1.25
_FINE_MISS = 1.05


def with_splitting_error(net: Network, source: CellFunction) -> Network:
    """The network of a field that was split into simplices, with its distance from the file's own field as a term."""
    if net.info.norm != "max":
        return net
    largest = np.zeros(source.components)
    for block, values in enumerate(source.cell_values):
        order = max(source.elements[block].order, source.mapped.elements[block].order)
        coarse, _ = _distances(net, source, block, np.arange(len(values)), _COARSE_STEPS * order + 1)
        worst = np.unique(np.argpartition(-coarse, min(_WORST_CELLS, len(values)) - 1, axis=0)[:_WORST_CELLS])
        fine, peaks = _distances(net, source, block, worst, _FINE_STEPS * order + 1)
        climbed = _climbed(net, source, source.mapped.starts[block] + worst, peaks, 1 / (_FINE_STEPS * order))
        fine = np.maximum(fine, climbed)
        coarse[worst] = 0.0
        largest = np.max([largest, _COARSE_MISS * coarse.max(axis=0), _FINE_MISS * fine.max(axis=0)], axis=0)
    return with_estimated_term(net, "splitting", largest)


def with_estimated_term(net: Network, name: str, sizes: Floats) -> Network:
    """The network with a further term of these `sizes`, (k,), in its error budget. It holds where the first does."""
    assert net.error_budget is not None
    term = ErrorTerm.of(name, sizes, proved=False, holds_on=net.error_budget.terms[0].holds_on)
    return net.with_info(error_budget=net.error_budget.plus(term))


def _distances(net: Network, source: CellFunction, block: int, rows: Ints, count: int) -> tuple[Floats, Floats]:
    """(rows, k): the largest distance in each of these cells of a block, at `count` points along each axis.

    Also (rows, m): the point of the unit box at which each cell does worst.
    """
    element = source.mapped.elements[block]
    steps = np.linspace(*_clear_of_sides(net), count)
    box = steps[np.indices((count,) * element.dim).reshape(element.dim, -1).T]
    is_corner = (box[:, None] == box_grid(2, element.dim)).all(axis=2).any(axis=1)
    box = box[~is_corner]
    reference = element.from_box(box)
    map_shapes = element.values(reference)
    field_shapes = source.elements[block].values(reference)
    distances = np.empty((len(rows), source.components))
    peaks = np.empty((len(rows), element.dim))
    for batch in batches(len(rows), 1 + len(reference) // 8):
        first, nodes = source.mapped.local_nodes(block, rows[batch])
        x = first + np.tensordot(map_shapes, nodes, (1, 1))
        expected = np.tensordot(field_shapes, source.cell_values[block][rows[batch]], (1, 1))
        at_points = abs(net(x.reshape(-1, source.mesh.dim)).reshape(expected.shape) - expected)
        distances[batch] = at_points.max(axis=0)
        peaks[batch] = box[_worst_points(at_points)]
    return distances, peaks


def _climbed(net: Network, source: CellFunction, cells: Ints, starts: Floats, reach: float) -> Floats:
    """(cells, k): the largest distance that is met on a climb from `starts`, (cells, m) in the unit box.

    The first step is at most `reach` along each axis.
    """
    moves = 2 * box_grid(5, starts.shape[1])[:, None] - 1
    distances = np.zeros((len(cells), source.components))
    for batch in batches(len(cells), len(moves)):
        points = starts[batch]
        for length in reach / 2.0 ** np.arange(_CLIMBING_STEPS):
            tried = (points + length * moves).clip(*_clear_of_sides(net))
            places = source.mapped.from_box(np.tile(cells[batch], len(moves)), tried.reshape(-1, starts.shape[1]))
            expected = source.evaluate(places).reshape(*tried.shape[:2], -1)
            at_points = abs(net(source.mapped.positions(places)).reshape(expected.shape) - expected)
            distances[batch] = np.maximum(distances[batch], at_points.max(axis=0))
            points = tried[_worst_points(at_points), np.arange(len(points))]
    return distances


def _worst_points(distances: Floats) -> Ints:
    """(cells,): the worst point of each cell by `distances` (points, cells, k), each component in its own scale."""
    scales = distances.max(axis=(0, 1))
    return (distances / np.where(scales > 0, scales, 1)).max(axis=2).argmax(axis=0)


def _clear_of_sides(net: Network) -> tuple[float, float]:
    """The range of a coordinate of the unit box. Where the field jumps, a point on a side could take either value."""
    inset = 4 * (net.info.band or 0.0)
    return inset, 1 - inset
