"""A spline as a ReLU network, after Yarotsky: one weight for each coefficient, and a fixed number of products.

Splines k + 1 knots apart along each axis form a colour, and in each colour only one is non-zero at a point. So the
spline is Σ_colours G · Π_j S_j, where S_j is the colour's sum along axis j, and G has a plateau over the support of
each of its splines, at the height of that one's coefficient. G changes only between the supports.
"""

from functools import reduce
from math import prod

import numpy as np
from scipy import sparse

from fem2relu.approximate.colour_sums import colour_sum_gain, colour_sums
from fem2relu.approximate.folds import FoldArithmetic
from fem2relu.approximate.index import ALWAYS_LIVE, MAX_INDEXED_DIM, spline_index, spline_tags
from fem2relu.approximate.level_sets import BandSpline
from fem2relu.approximate.sampling import coordinate_sizes
from fem2relu.approximate.splines import PlateauHeights, Spline, SplineSpace
from fem2relu.builders.arithmetic import levels_for, value_error
from fem2relu.builders.circuit import Circuit, Signal
from fem2relu.builders.shallow_arithmetic import shallow_product_weights
from fem2relu.calculus import affine
from fem2relu.errors import LimitError
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS

# The layers from z to G. G is wide, so it starts this late and is ready just when the colour sums are.
_PLATEAU_LAYERS = 4
# A spline that varies by no more than this many times its rounding is taken for a constant.
_FLAT_ROUNDINGS = 16
# The products aim no lower than this share of the rounding, since further levels would gain little.
_LEAST_SHARE_OF_ROUNDING = 1 / 4
# The products err by at most this share of the spread, so the room that is left for their errors stays small.
_MAX_RELATIVE_ERROR = 0.01
# Building shallow products of this many weights takes about a GiB.
_MAX_SHALLOW_WEIGHTS = 1 << 24


def relu_network(spline: Spline | BandSpline, allowed: float, stages: int | None) -> tuple[Network, ErrorBudget]:
    """A network within `allowed` of the spline on its box, or as near as rounding lets it be, and its error.

    With a number of `stages` for each product, its depth depends on neither `allowed` nor the cells.
    """
    heights = spline.heights()
    rounding = _rounding(spline, heights)
    rounding_term = ErrorTerm.of("rounding", rounding, proved=False, holds_on="the box")
    if heights.spread <= max(allowed, _FLAT_ROUNDINGS * rounding):
        variation = ErrorTerm.of("variation", heights.spread / 2, proved=True, holds_on="the box")
        constant = affine(np.zeros(spline.box.dim), heights.least + heights.spread / 2)
        return constant, ErrorBudget.of(variation, rounding_term)

    # Along each axis, each colour brings the error of its sum and of one product.
    gain = spline.box.dim * (spline.order + 1) * (colour_sum_gain(spline.order) + 1)
    left_for_products = max(allowed - rounding, _LEAST_SHARE_OF_ROUNDING * rounding)
    allowed_relative = min(left_for_products / heights.spread, _MAX_RELATIVE_ERROR)
    levels = int(levels_for(allowed_relative / gain / (1 + _MAX_RELATIVE_ERROR)))
    if stages:
        _refuse_too_wide(spline, shallow_product_weights(levels, stages))
    relative_error = gain * value_error(levels)
    # Room for these errors keeps the partial sums in [0, 1], where products hold.
    scale = heights.spread * (1 + relative_error)

    output = heights.least + scale * _scaled_spline(spline, heights, scale, FoldArithmetic(levels, stages))
    layers, tags = output.circuit.lowered(output)
    index = spline_index(spline, heights, np.concatenate(tags)) if spline.box.dim <= MAX_INDEXED_DIM else None
    net = Network(layers, index=index)
    products = ErrorTerm.of("products", scale * relative_error, proved=True, holds_on="the box")
    return net, ErrorBudget.of(products, rounding_term)


def _refuse_too_wide(space: SplineSpace, weights_per_product: int) -> None:
    """Refuse shallow products that take too many weights. There is one for each colour, and fewer of others."""
    weights = weights_per_product * prod(min(count, space.order + 1) for count in space.shape)
    if weights > _MAX_SHALLOW_WEIGHTS:
        raise LimitError(
            f"At a fixed depth, the products of {space} would take {weights:,} weights; the limit is "
            f"{_MAX_SHALLOW_WEIGHTS:,}. Ask for less accuracy, or leave out shallow=True."
        )


def _scaled_spline(space: SplineSpace, heights: PlateauHeights, scale: float, folds: FoldArithmetic) -> Signal:
    """Σ_colours G · Π_j S_j / scale, in a new circuit. The axes are multiplied in and summed out one after another."""
    circuit = Circuit(space.box.dim)
    # With 1 added, z is positive wherever it matters, and travels in one neuron an axis.
    z_plus_1 = ((circuit.inputs - space.origin) / space.spacing + 1).relu()
    sums = colour_sums(z_plus_1, space.order, max(space.shape), folds)
    sums_per_axis = len(sums) // space.box.dim
    z = circuit.carried(z_plus_1, max(sums.depth - _PLATEAU_LAYERS, 1)) - 1

    # One entry for each colour along the axes that are left, with the last axis running fastest.
    total = _plateaus(z, space, heights, scale)
    for axis, count in enumerate(space.shape):
        colours = min(count, space.order + 1)
        later_colours = len(total) // colours
        factors = sums[axis * sums_per_axis + np.arange(colours).repeat(later_colours)]
        total = folds.multiply(total, factors).mapped(sparse.hstack([sparse.eye_array(later_colours)] * colours))
    return total


def _plateaus(z: Signal, space: SplineSpace, heights: PlateauHeights, scale: float) -> Signal:
    """G / scale for each colour, with the last axis running fastest.

    A line of splines of one colour along the first axis takes one neuron. That reads the heights as weights on gates,
    which are 1 on the support of one spline, or from there on if the heights are changes. The distance from the line's
    supports along the other axes then switches the neuron off.
    """
    period = space.order + 1
    first_count, *other_counts = space.shape
    colours = min(period, first_count)
    if heights.as_changes:
        # These gates stay open far from their spline, so the index cannot leave them out.
        before, _ = _distances(z, space, 0, indexed=False)
        gates = (1 - before).relu()
    else:
        before, after = _distances(z, space, 0, indexed=True)
        gates = (1 - before - after).relu()

    matrix = heights.matrix
    lines_per_colour = matrix.shape[1]
    line_of_entry = matrix.row % period * lines_per_colour + matrix.col
    shape = colours * lines_per_colour, first_count
    lines = gates.mapped(sparse.csr_array((matrix.data / scale, (line_of_entry, matrix.row)), shape=shape))

    # (d, lines): the colour of each line, and its position along each other axis.
    positions = np.indices((colours, *other_counts)).reshape(len(z), -1)
    for axis in range(1, len(z)):
        before, after = _distances(z, space, axis, indexed=axis == len(z) - 1)
        distance = (before + after).relu()[positions[axis]]
        lines = (lines - distance).tagged(distance.tags)
    by_colour = [sparse.eye_array(colours), *(_sums_by_colour(count, period) for count in other_counts)]
    return lines.relu().mapped(reduce(sparse.kron, by_colour)).relu()


def _distances(z: Signal, space: SplineSpace, axis: int, indexed: bool) -> tuple[Signal, Signal]:
    """For each spline along an axis, how many cells z lies before its support, and how many after it.

    If `indexed`, these neurons and all that are made from them are live only near that spline.
    """
    count = space.shape[axis]
    tags = spline_tags(space, axis) if indexed else ALWAYS_LIVE
    into_support = (z[np.full(count, axis)] - np.arange(count)).tagged(tags)
    return (-into_support).relu(), (into_support - space.order).relu()


def _sums_by_colour(count: int, period: int) -> sparse.csr_array:
    """(colours, count): the matrix that adds up the splines of each colour along one axis."""
    splines = np.arange(count)
    return sparse.csr_array((np.ones(count), (splines % period, splines)))


def _rounding(space: SplineSpace, heights: PlateauHeights) -> float:
    """An estimate of the network's rounding: that of its sums, and that of z times the slope of the spline."""
    # Along each axis there are k + 1 colours, each a sum of k half cells and a few products.
    in_sums = space.box.dim * (space.order + 2) ** 2 * heights.spread + 2 * abs(heights.least)
    z_sizes = coordinate_sizes(space.box) / space.spacing + space.shape
    return EPS * float(in_sums + 2 * z_sizes @ heights.slopes)
