"""A spline as a ReLU network, at one weight for each coefficient and a number of products that is fixed.

In each colour only one spline is non-zero at a point. So the spline is Σ_colours G · Π_j S_j, where S_j is the colour's
sum along axis j and G is a plateau at each spline's coefficient. G changes only between the supports.
"""

from functools import reduce

import numpy as np
from scipy import sparse

from fem2relu.approximate.cardinal import colour_sums, spline_error
from fem2relu.approximate.regions import index_of, tags_of
from fem2relu.approximate.splines import Spline
from fem2relu.arrays import EPS, Floats
from fem2relu.network.arithmetic import levels_for, multiply, value_error
from fem2relu.network.circuit import Circuit, Signal
from fem2relu.network.network import Network

# The layers from z to G.
PLATEAU_LAYERS = 4


def relu_network(spline: Spline, error: float) -> tuple[Network, float]:
    """A network within `error` of the spline on its box, or as near as rounding allows, and the bound that it keeps."""
    order, shape = spline.order, spline.coefficients.shape
    least, spread = spline.coefficients.min(), np.ptp(spline.coefficients)
    rounding = _rounding(spline)
    # Along each axis, each colour brings the error of its sum and of one product.
    gain = len(shape) * (order + 1) * (spline_error(order) + 1)
    levels = int(levels_for(min(max(error - rounding, rounding / 4) / spread, 0.01) / gain / 1.01))
    relative = gain * value_error(levels)
    # Room for these errors keeps the partial sums in [0, 1], where products hold.
    scale = spread * (1 + relative)

    circuit = Circuit(len(shape))
    z = (circuit.inputs - spline.origin).relu() / spline.step
    sums, colours = colour_sums(z, order, max(shape), levels), np.minimum(shape, order + 1)
    z = circuit.carried(z, max(sums.depth - PLATEAU_LAYERS, 1))
    total, local = _plateaus(z, (spline.coefficients - least) / scale, order)
    for axis, count in enumerate(colours):
        rest = len(total) // count
        products = multiply(total, sums[axis * len(sums) // len(shape) + np.arange(count).repeat(rest)], levels)
        total = products.mapped(np.tile(np.eye(rest), count))
    layers, tags = circuit.lowered(least + scale * total)
    return Network(layers, index=index_of(spline, np.concatenate(tags), local)), scale * relative + rounding


def _plateaus(z: Signal, heights: Floats, order: int) -> tuple[Signal, bool]:
    """G for each colour, and whether the first axis has a window for each spline rather than a step.

    Along the first axis G is a sum with the heights as weights. Each such row of splines is then one neuron, which
    the distance from that row switches off.
    """
    period, (count, *others) = order + 1, heights.shape
    rows, colours = heights.reshape(count, -1), min(period, count)
    # Steps pay only for changes of height, but are non-zero far away, so that the index cannot leave them out.
    changes = rows - np.vstack([np.zeros_like(rows[:period]), rows[:-period]])
    local = bool(2 * np.count_nonzero(changes) > np.count_nonzero(rows))
    weights = sparse.coo_array(rows if local else changes)
    where = weights.row % period * rows.shape[1] + weights.col, weights.row
    before, after = _distances(z, 0, heights.shape, order, tagged=local)
    gates = (1 - before - after if local else 1 - before).relu()
    total = gates.mapped(sparse.csr_array((weights.data, where), shape=(colours * rows.shape[1], count)))

    places = np.indices((colours, *others)).reshape(heights.ndim, -1)
    for axis in range(1, heights.ndim):
        before, after = _distances(z, axis, heights.shape, order, tagged=axis == len(others))
        total = (total - (before + after).relu()[places[axis]]).tagged(before.tags[places[axis]])
    by_colour = [sparse.eye_array(colours), *(_colouring(n, period) for n in others)]
    return total.relu().mapped(reduce(sparse.kron, by_colour)).relu(), local


def _distances(z: Signal, axis: int, shape: tuple[int, ...], order: int, tagged: bool) -> tuple[Signal, Signal]:
    """How far z lies before the support of each spline along an axis, and how far after it."""
    starts = np.arange(shape[axis])
    offsets = (z[np.full(len(starts), axis)] - starts).tagged(tags_of(shape, axis) if tagged else 0)
    return (-offsets).relu(), (offsets - order).relu()


def _colouring(count: int, period: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(count), (np.arange(count) % period, np.arange(count))))


def _rounding(spline: Spline) -> float:
    """Of the sums, of the place in the grid, and of the coordinates themselves."""
    values, reach = spline.coefficients, np.maximum(abs(spline.box.low), abs(spline.box.high)) / spline.step
    slopes = [abs(np.diff(values, axis=axis)).max() for axis in range(values.ndim)]
    return 2 * EPS * float(abs(values).max() + np.ptp(values) * sum(np.add(values.shape, 16)) + reach @ slopes)
