"""A spline as a ReLU network, at one weight for each coefficient and a number of products that is fixed.

In each colour only one spline is non-zero at a point. So the spline is Σ_colours G · Π_j S_j, where S_j is the colour's
sum along axis j and G is a plateau at each spline's coefficient. G changes only between the supports.
"""

from functools import reduce

import numpy as np
from scipy import sparse

from fem2relu.approximate.bands import Band
from fem2relu.approximate.cardinal import colour_sums, spline_error
from fem2relu.approximate.regions import index_of, tags_of
from fem2relu.approximate.splines import Heights, Knots, Spline
from fem2relu.builders.arithmetic import levels_for, multiply, value_error
from fem2relu.builders.circuit import Circuit, Signal
from fem2relu.calculus import affine
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS

# The layers from z to G.
PLATEAU_LAYERS = 4


def relu_network(spline: Spline | Band, error: float) -> tuple[Network, float]:
    """A network within `error` of the spline on its box, or as near as rounding allows, and the bound that it keeps."""
    order, shape, heights = spline.order, spline.shape, spline.heights()
    least, spread, rounding = heights.least, heights.spread, _rounding(spline, heights)
    if spread <= max(error, 16 * rounding):
        return affine(np.zeros(len(shape)), least + spread / 2), spread / 2 + rounding
    # Along each axis, each colour brings the error of its sum and of one product.
    gain = len(shape) * (order + 1) * (spline_error(order) + 1)
    levels = int(levels_for(min(max(error - rounding, rounding / 4) / spread, 0.01) / gain / 1.01))
    relative = gain * value_error(levels)
    # Room for these errors keeps the partial sums in [0, 1], where products hold.
    scale = spread * (1 + relative)

    circuit = Circuit(len(shape))
    z = ((circuit.inputs - spline.origin) / spline.step + 1).relu()
    sums, colours = colour_sums(z, order, max(shape), levels), np.minimum(shape, order + 1)
    z = circuit.carried(z, max(sums.depth - PLATEAU_LAYERS, 1)) - 1
    total = _plateaus(z, spline, heights, scale)
    for axis, count in enumerate(colours):
        rest = len(total) // count
        products = multiply(total, sums[axis * len(sums) // len(shape) + np.arange(count).repeat(rest)], levels)
        total = products.mapped(np.tile(np.eye(rest), count))
    layers, tags = circuit.lowered(least + scale * total)
    return Network(layers, index=index_of(spline, heights, np.concatenate(tags))), scale * relative + rounding


def _plateaus(z: Signal, knots: Knots, heights: Heights, scale: float) -> Signal:
    """G / scale for each colour.

    Along the first axis G is a sum of windows or of steps, with the heights as weights. Each such row of splines is
    then one neuron, which the distance from that row switches off.
    """
    period, (count, *others), matrix = knots.order + 1, knots.shape, heights.matrix
    colours, rows = min(period, count), matrix.shape[1]
    # A step is non-zero far away, so the index cannot leave it out.
    before, after = _distances(z, knots, 0, tagged=not heights.as_steps)
    gates = (1 - before if heights.as_steps else 1 - before - after).relu()
    where = matrix.row % period * rows + matrix.col, matrix.row
    total = gates.mapped(sparse.csr_array((matrix.data / scale, where), shape=(colours * rows, count)))

    places = np.indices((colours, *others)).reshape(len(z), -1)
    for axis in range(1, len(z)):
        before, after = _distances(z, knots, axis, tagged=axis == len(others))
        total = (total - (before + after).relu()[places[axis]]).tagged(before.tags[places[axis]])
    by_colour = [sparse.eye_array(colours), *(_colouring(n, period) for n in others)]
    return total.relu().mapped(reduce(sparse.kron, by_colour)).relu()


def _distances(z: Signal, knots: Knots, axis: int, tagged: bool) -> tuple[Signal, Signal]:
    """How far z lies before the support of each spline along an axis, and how far after it."""
    starts = np.arange(knots.shape[axis])
    offsets = (z[np.full(len(starts), axis)] - starts).tagged(tags_of(knots.shape, axis) if tagged else 0)
    return (-offsets).relu(), (offsets - knots.order).relu()


def _colouring(count: int, period: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(count), (np.arange(count) % period, np.arange(count))))


def _rounding(knots: Knots, heights: Heights) -> float:
    """Of the sums, and of the place in the grid."""
    reach = np.maximum(abs(knots.box.low), abs(knots.box.high)) / knots.step + knots.shape
    sums = knots.box.dim * (knots.order + 2) ** 2 * heights.spread + 2 * abs(heights.least)
    return EPS * float(sums + 2 * reach @ heights.slopes)
