"""Fields that are given cell by cell: on hats wherever those can hold them, and else on tents."""

import numpy as np

from fem2relu.compiler.continuous import compile_on_hats
from fem2relu.compiler.jumps import compile_with_few_jumps
from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.tents.driver import compile_tents
from fem2relu.fem.conversion import reference_slopes, subdivision
from fem2relu.fem.function import CellFunction
from fem2relu.geometry.unit_box import box_grid
from fem2relu.network.error_budget import ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints, batches

# If more than this share of the cells touch a jump, tents on all of them are smaller than hats with tents on top.
_FEW_JUMPS = 1 / 5
# Taking nearly affine cells for affine may use up this share of a given tolerance.
_UNEVEN_SHARE = 1 / 8
# The change by splitting is sampled in all cells, and then more finely in this many of the worst for each component.
_WORST_CELLS = 64
# A peak lies on a crease between simplices, which a grid misses. It is climbed in this many steps, each half the last.
_CLIMBING_STEPS = 5
# Each sampling may miss the peak by these factors.
_COARSE_MISS = 1.25
_FINE_MISS = 1.05


def compile_cells(u: CellFunction, options: CompileOptions) -> Network:
    """The network of `u`. Hats need affine cells that conform, and they leave any jumps to tents."""
    has_jumps = u.jumps.any()
    simplices = subdivision(u) if _wants_hats(u, options) else None
    if simplices is not None:
        uneven = _error_of_uneven_cells(u)
        spare = 1 - _UNEVEN_SHARE * uneven.any()
        sizes = abs(np.array(u.rough_range())).max(axis=0)
        if options.tol is None or (uneven <= (1 - spare) * options.tol * sizes).all():
            options = options._replace(tol=options.tol and spare * options.tol)
            if has_jumps:
                net = compile_with_few_jumps(u, simplices, options)
            else:
                net, _ = compile_on_hats(u.on_simplices(simplices), options)
            return _with_term(net, "cell shapes", uneven) if uneven.any() and options.norm == "max" else net
    _refuse_what_tents_lack(u, options)
    return compile_tents(u, options)


def _wants_hats(u: CellFunction, options: CompileOptions) -> bool:
    """Whether to try hats. Only they bound gradients, but on hexahedra and wedges tents are a third of their size."""
    if options.norm == "h1" or options.construction != "auto":
        return options.allows_hats and not (options.norm == "h1" and u.jumps.any())
    has_prisms = any(element.shape in ("hexahedron", "wedge") for element in u.elements)
    return not has_prisms and u.jumps.mean() <= _FEW_JUMPS


def with_splitting_error(net: Network, source: CellFunction) -> Network:
    """The network of a field that was split into simplices, with its distance from the file's own field as a term."""
    if net.info.norm != "max":
        return net
    largest = np.zeros(source.components)
    for block, values in enumerate(source.cell_values):
        order = max(source.elements[block].order, source.mapped.elements[block].order)
        coarse, _ = _distances(net, source, block, np.arange(len(values)), 2 * order + 1)
        worst = np.unique(np.argpartition(-coarse, min(_WORST_CELLS, len(values)) - 1, axis=0)[:_WORST_CELLS])
        fine, peaks = _distances(net, source, block, worst, 8 * order + 1)
        climbed = _climbed(net, source, source.mapped.starts[block] + worst, peaks, 1 / (8 * order))
        fine = np.maximum(fine, climbed)
        coarse[worst] = 0.0
        largest = np.max([largest, _COARSE_MISS * coarse.max(axis=0), _FINE_MISS * fine.max(axis=0)], axis=0)
    return _with_term(net, "splitting", largest)


def _distances(net: Network, source: CellFunction, block: int, rows: Ints, count: int) -> tuple[Floats, Floats]:
    """(rows, k): the largest distance in each of these cells of a block, at `count` even steps along each axis.

    Also (rows, m): the point of the unit box at which each cell does worst.
    """
    element = source.mapped.elements[block]
    steps = np.linspace(*_clear_of_sides(net), count)
    box = steps[np.indices((count,) * element.dim).reshape(element.dim, -1).T]
    box = box[(box[:, None] != box_grid(2, element.dim)).any(axis=2).all(axis=1)]
    reference = element.from_box(box)
    map_shapes, field_shapes = element.values(reference), source.elements[block].values(reference)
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


def _error_of_uneven_cells(u: CellFunction) -> Floats:
    """(k,): what it changes to take cells for affine that are so only to the precision of their coordinates."""
    distances = u.mapped.unevenness
    largest = np.zeros(u.components)
    for element, values, rows in zip(u.elements, u.cell_values, u.mapped.block_rows, strict=True):
        if distances[rows].any():
            # The simplices go through the corners, which may be off their places as far as any other point.
            changes = 4 * distances[rows, None] * reference_slopes(element, values)
            largest = np.maximum(largest, changes.max(axis=0))
    return largest


def _with_term(net: Network, name: str, sizes: Floats) -> Network:
    assert net.error_budget is not None
    term = ErrorTerm.of(name, sizes, proved=False, holds_on=net.error_budget.terms[0].holds_on)
    return net.with_info(error_budget=net.error_budget.plus(term))


def _refuse_what_tents_lack(u: CellFunction, options: CompileOptions) -> None:
    needs = "a continuous field on affine cells that conform, in a space of their own dimension"
    if options.norm == "h1":
        way_out = "u.averaged() or --average" if u.jumps.any() else "split=True or --split"
        raise u.mesh.origin.error(f'the norm "h1" needs hats, and so {needs}. Use the norm "max", or {way_out}.')
    if options.allows_hats and options.construction != "auto":
        raise u.mesh.origin.error(f'construction "{options.construction}" needs {needs}. Use construction "auto".')
