"""Cut a line or a plane through a ReLU network into convex polygons on which it is affine, from its weights.

On a polygon, each neuron is an affine function give or take an error. A neuron that is certainly off is dropped, with
all that only it reads. So a polygon is cut only at kinks that may reach an output, and a small one runs few neurons.

A view has the coordinates (s, t) in the unit square. A line is a plane on which nothing depends on t. A *form*
(a, b, c) is the function a + b·s + c·t.
"""

from math import hypot
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.errors import LimitError
from fem2relu.network.activations import RELU
from fem2relu.network.graph import NeuronGraph
from fem2relu.network.network import Network
from fem2relu.plotting.slice_view import SliceView
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
from fem2relu.support.jit import inlined, kernel

#: The most polygons, and the most weights that all of them run together. Either takes a few seconds.
MAX_POLYGONS = 100_000
MAX_PRODUCTS = 10**9
# The forms of all outputs on all polygons have at most this many numbers, which take 256 MiB.
_MAX_NUMBERS = 1 << 25

#: The mark of a side that lies on the edge of the view, and on no cut.
FRAME = -1
# No sliver thinner than this share of the view is cut off. Rounding makes such slivers where kinks coincide.
_THINNEST = 1e-9
# A neuron's argument counts as zero below this share of the terms that it sums, which is about 500 roundings.
_ROUNDING = 1e-13

# What `_choose_cut` gives if the network is affine on the polygon.
_NO_CUT = -1


class Polygons(NamedTuple):
    """n convex polygons that tile the unit square, with m corners in all."""

    #: (n + 1,): polygon i has the corners from starts[i] up to starts[i + 1], anticlockwise.
    starts: Ints
    #: (m, 2)
    corners: Floats
    #: (m,): for the side from each corner to the next, FRAME, or twice the number of its cut, plus 1 above that cut.
    marks: Ints
    #: (cuts, 3): the form that is zero on each cut.
    cuts: Floats
    #: (n, outputs, 3): the form of each output.
    forms: Floats

    @property
    def owners(self) -> Ints:
        """(m,): the polygon of each corner."""
        return np.arange(len(self.forms)).repeat(np.diff(self.starts))

    @property
    def following(self) -> Ints:
        """(m,): the next corner of the same polygon."""
        following = np.arange(1, len(self.corners) + 1)
        following[self.starts[1:] - 1] = self.starts[:-1]
        return following

    @property
    def areas(self) -> Floats:
        """(n,)"""
        s, t = (self.corners - self.corners[self.starts[self.owners]]).T
        return np.bincount(self.owners, s * t[self.following] - t * s[self.following]) / 2


class _WeightList(NamedTuple):
    """All weights and biases, by rising target. Unit 0 is the constant 1, and inputs, neurons and outputs follow."""

    targets: Ints
    sources: Ints
    weights: Floats
    #: (units,)
    is_relu: Bools
    first_output: int


class _UnitStates(NamedTuple):
    """What is known of each unit on the present polygon."""

    #: (units, 3) and (units,): its value is this form, give or take this error.
    forms: Floats
    errors: Floats
    is_zero: Bools
    #: (units, 3): the form of its argument.
    arguments: Floats
    #: If its kink is known and crosses the polygon, the depth of the thinner part. Else 0.
    depths: Floats
    #: Whether an output depends on it.
    is_needed: Bools


class _OpenPolygon(NamedTuple):
    """A polygon that may have to be cut."""

    corners: list[tuple[float, float]]
    marks: list[int]
    #: The rising numbers of the terms that may matter on it.
    live: Ints


def affine_polygons(net: Network, view: SliceView) -> Polygons:
    """The polygons of a network of ReLU and affine layers. Neighbours may have the same forms."""
    terms = _terms_of(net)
    states = _first_states(view, len(terms.is_relu))
    kept = np.empty(len(terms.targets), np.int32)
    square = [(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0)]
    waiting = [_OpenPolygon(square, [FRAME] * len(square), np.arange(len(kept), dtype=np.int32))]
    most_polygons = min(MAX_POLYGONS, _MAX_NUMBERS // (3 * net.num_outputs))
    sizes, corners, marks, forms = [], [], [], []
    cuts: list[list[float]] = []
    products = 0
    while waiting:
        polygon = waiting.pop()
        products += len(polygon.live)
        if len(cuts) >= most_polygons or products > MAX_PRODUCTS:
            raise LimitError(
                f"The network has too many linear regions to draw: the limits are {most_polygons:,} polygons, and "
                f"{MAX_PRODUCTS:,} weights run on them. Draw a smaller box, or a line."
            )
        _bound_units(terms, polygon.live, np.array(polygon.corners), states)
        unit, first_kept = _choose_cut(terms, polygon.live, states, kept)
        if unit == _NO_CUT:
            sizes.append(len(polygon.corners))
            corners += polygon.corners
            marks += polygon.marks
            forms.append(states.forms[terms.first_output :].copy())
        else:
            cuts.append(states.arguments[unit].tolist())
            waiting += _halves(polygon._replace(live=kept[first_kept:].copy()), cuts[-1], len(cuts) - 1)
    return Polygons(offsets(sizes), np.array(corners), np.array(marks), np.reshape(cuts, (-1, 3)), np.array(forms))


def _terms_of(net: Network) -> _WeightList:
    """Each neuron and output has a term for its bias, even for 0, so it is computed wherever it is needed."""
    rows = NeuronGraph.of(net.hidden, net.last).rows_by_unit()
    units = len(rows.bias)
    has_bias = np.arange(units) >= net.num_inputs
    biases = sparse.csr_array((rows.bias[has_bias], np.zeros(has_bias.sum(), int), offsets(has_bias)), (units, 1))
    matrix = sparse.hstack([biases, rows.matrix(units)], format="csr").tocoo()
    return _WeightList(
        targets=(matrix.row + 1).astype(np.int32),
        sources=matrix.col.astype(np.int32),
        weights=matrix.data,
        is_relu=np.append(False, rows.kinds == RELU),
        first_output=int(1 + units - net.num_outputs),
    )


def _first_states(view: SliceView, units: int) -> _UnitStates:
    """The states with the forms of the constant and of the inputs, which never change."""
    forms = np.zeros((units, 3))
    forms[: 1 + view.box.dim, 0] = [1, *view.box.low]
    for direction, axis in enumerate(view.free_axes):
        forms[1 + axis, 1 + direction] = view.box.sides[axis]
    return _UnitStates(
        forms=forms,
        errors=np.zeros(units),
        is_zero=np.zeros(units, bool),
        arguments=np.zeros((units, 3)),
        depths=np.zeros(units),
        is_needed=np.zeros(units, bool),
    )


def _halves(polygon: _OpenPolygon, form: list[float], cut: int) -> list[_OpenPolygon]:
    """The parts of a polygon below and above the zeros of a form, which are the cut with this number."""
    a, b, c = form
    heights = [a + b * s + c * t for s, t in polygon.corners]
    halves = [_OpenPolygon([], [], polygon.live), _OpenPolygon([], [], polygon.live)]
    for here, mark in enumerate(polygon.marks):
        there = (here + 1) % len(heights)
        side = int(heights[here] > 0)
        halves[side].corners.append(polygon.corners[here])
        halves[side].marks.append(mark)
        if side != (heights[there] > 0):
            share = heights[here] / (heights[here] - heights[there])
            s, t = polygon.corners[here]
            next_s, next_t = polygon.corners[there]
            crossing = s + share * (next_s - s), t + share * (next_t - t)
            # This half goes on along the cut, and the other along the rest of the side.
            halves[side].corners.append(crossing)
            halves[side].marks.append(2 * cut + side)
            halves[1 - side].corners.append(crossing)
            halves[1 - side].marks.append(mark)
    return halves


@kernel
def _bound_units(terms: _WeightList, live: Ints, corners: Floats, states: _UnitStates) -> None:
    """Fill in the states of the targets of the `live` terms, on the polygon with these corners (m, 2)."""
    forms = states.forms
    place = 0
    while place < len(live):
        unit = terms.targets[live[place]]
        a = b = c = error = size = 0.0
        while place < len(live) and terms.targets[live[place]] == unit:
            source = terms.sources[live[place]]
            weight = terms.weights[live[place]]
            a += weight * forms[source, 0]
            b += weight * forms[source, 1]
            c += weight * forms[source, 2]
            error += abs(weight) * states.errors[source]
            size += abs(weight) * (abs(forms[source, 0]) + abs(forms[source, 1]) + abs(forms[source, 2]))
            place += 1
        _activate(unit, terms.is_relu[unit], (a, b, c), error, _ROUNDING * size, corners, states)


@inlined
def _activate(
    unit: int,
    is_relu: bool,
    argument: tuple[float, float, float],
    error: float,
    rounding: float,
    corners: Floats,
    states: _UnitStates,
) -> None:
    """Set the state of a unit whose argument is this form, give or take `error`."""
    a, b, c = argument
    low = np.inf
    high = -np.inf
    for corner in range(len(corners)):
        value = a + b * corners[corner, 0] + c * corners[corner, 1]
        low = min(low, value - error)
        high = max(high, value + error)
    slope = hypot(b, c)
    negligible = rounding + _THINNEST * slope

    # The value is factor · argument + half_gap, give or take half_gap.
    factor = 1.0
    half_gap = 0.0
    depth = 0.0
    if is_relu and (high <= rounding or high <= min(negligible, -low)):
        factor = 0.0
    elif is_relu and low < -negligible:
        # ρ lies between its chord and the parallel to that through 0.
        factor = high / (high - low)
        half_gap = -factor * low / 2
        if error == 0:
            depth = min(high, -low) / slope
    for column in range(3):
        states.arguments[unit, column] = argument[column]
        states.forms[unit, column] = factor * argument[column]
    states.forms[unit, 0] += half_gap
    states.errors[unit] = factor * error + half_gap
    states.is_zero[unit] = factor == 0
    states.depths[unit] = depth
    states.is_needed[unit] = False


@kernel
def _choose_cut(terms: _WeightList, live: Ints, states: _UnitStates, kept: Ints) -> tuple[int, int]:
    """The unit whose kink cuts the polygon most evenly and may reach an output, or _NO_CUT.

    Those of the `live` terms that still matter go to the end of `kept`. The second result is where they start.
    """
    best = _NO_CUT
    best_depth = 0.0
    first_kept = len(kept)
    for place in range(len(live) - 1, -1, -1):
        term = live[place]
        unit = terms.targets[term]
        source = terms.sources[term]
        if (unit >= terms.first_output or states.is_needed[unit]) and not states.is_zero[source]:
            states.is_needed[source] = True
            first_kept -= 1
            kept[first_kept] = term
            if states.depths[unit] > best_depth:
                best = unit
                best_depth = states.depths[unit]
    return best, first_kept
