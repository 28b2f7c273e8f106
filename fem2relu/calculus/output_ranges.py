"""Enclosures of a network's outputs. They are recorded by operations, or else found from the weights."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from fem2relu.calculus.affine_bounds import AffineBounds, can_be_bounded
from fem2relu.calculus.cell_ranges import mapped_ranges, simplex_ranges
from fem2relu.calculus.conditions import conditions_of
from fem2relu.geometry.boxes import Box
from fem2relu.network.chart import Chart
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network, check_network
from fem2relu.network.nodal import nodal_degree
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import EPS, Floats, Ints, batches

# An MLP runs all its parameters at each point. Past this many products, its last layer is a cheaper bound.
_DENSE_PRODUCTS = 1e9
# Any other network is bounded on parts of its box: as many as this many products allow, up to a limit.
_BOX_PRODUCTS = 1 << 21
_MOST_BOXES = 4096


class Ranges(NamedTuple):
    """(k,) each. They are infinite where nothing is known."""

    #: The outputs lie between these on the network's meshes, or on its box.
    low: Floats
    high: Floats
    #: No output is larger in size than this, in the margin either.
    size: Floats

    @classmethod
    def between(cls, low: Floats, high: Floats) -> "Ranges":
        """The ranges of a network with no margin."""
        return cls(low, high, np.maximum(-low, high))

    @classmethod
    def unknown(cls, outputs: int) -> "Ranges":
        return cls.between(np.full(outputs, -np.inf), np.full(outputs, np.inf))

    @classmethod
    def stacked(cls, parts: Sequence["Ranges"]) -> "Ranges":
        """The outputs of all parts, end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def largest(self) -> Floats:
        """(k,): the largest size between `low` and `high`."""
        return np.maximum(-self.low, self.high)

    def mapped(self, weight: sparse.csr_array, bias: Floats) -> "Ranges":
        """The ranges of weight @ outputs + bias, but for rounding."""
        rising, falling = weight.maximum(0), weight.minimum(0)
        low = rising @ self.low + falling @ self.high + bias
        high = rising @ self.high + falling @ self.low + bias
        return Ranges(low, high, abs(weight) @ self.size + abs(bias))

    def times(self, other: "Ranges") -> "Ranges":
        """The ranges of the products of the outputs of both, one by one. All must be finite."""
        corners = np.array([a * b for a in (self.low, self.high) for b in (other.low, other.high)])
        return Ranges(corners.min(axis=0), corners.max(axis=0), self.size * other.size)

    def take(self, outputs: Ints) -> "Ranges":
        return Ranges(self.low[outputs], self.high[outputs], self.size[outputs])

    def widened(self, by: Floats) -> "Ranges":
        return Ranges(self.low - by, self.high + by, self.size + by)

    def as_data(self) -> tuple[tuple[float, float, float] | None, ...] | None:
        """The value of `info.ranges`."""
        table = np.column_stack([self.low, self.high, np.maximum(self.size, self.largest)])
        is_known = np.isfinite(table).all(axis=1).tolist()
        rows = zip(map(tuple, table.tolist()), is_known, strict=True)
        return tuple(row if known else None for row, known in rows) if any(is_known) else None


# Sampling a compiled network takes about as long as joining it to another, and it may be used many times.
_of_compiled: WeakKeyDictionary[Network, Ranges | None] = WeakKeyDictionary()


def ranges(net: Network) -> Ranges:
    """Bounds on each output: `.low` and `.high` on the meshes or the box, and `.size` in the margin too.

    They enclose the values, and may be wider. `extrema` finds values that the network takes.
    """
    check_network(net, "ranges")
    return Ranges(*map(np.copy, ranges_in(net, input_box(net))))


def ranges_in(net: Network, box: Box) -> Ranges:
    """The ranges for the inputs that lie in the network's own meshes, meet its conditions, and lie in `box`."""
    if net.info.ranges is not None and _holds_in(net, box):
        return Ranges(*np.array([row or (-np.inf, np.inf, np.inf) for row in net.info.ranges], float).T)
    if chart := compiled_chart(net):
        if net not in _of_compiled:
            _of_compiled[net] = _compiled_ranges(net, chart)
        return _of_compiled[net] or Ranges.unknown(net.num_outputs)
    return box_ranges(net, box)


def input_box(net: Network) -> Box:
    """A box that holds the inputs for which a network is meant, margins included. It may be infinite."""
    confined = _confining_box(net)
    if net.info.box is None:
        return confined
    is_loose = np.isinf(confined.low)
    return Box(*np.where(is_loose, np.transpose(net.info.box), confined))


def loose_inputs(net: Network) -> Ints:
    """The numbers of the inputs that neither a mesh nor a condition on the inputs themselves confines."""
    return np.flatnonzero(np.isinf(_confining_box(net).low))


def compiled_chart(net: Network) -> AnyChart | None:
    """The chart of a network that is within its error bound of a polynomial in each cell, and else None."""
    charts = net.charts
    is_compiled = net.info.degree is not None and len(charts) == 1 and charts[0].embedding is None
    return charts[0] if is_compiled else None


def _holds_in(net: Network, box: Box) -> bool:
    """Whether the recorded ranges serve in `box`. They may have been found on the network's own box."""
    if net.info.box is None:
        return True
    low, high = np.transpose(net.info.box)
    is_within = (low <= box.low) & (box.high <= high)
    return bool(is_within.all() or (is_within | np.isfinite(_confining_box(net).low)).all())


def _confining_box(net: Network) -> Box:
    """A box around the meshes and around the conditions on the inputs themselves. Other axes are infinite."""
    low, high = np.full((2, net.num_inputs), np.nan)
    parts = [(each.inputs, each.limits) for each in conditions_of(net) if each.reader is None]
    for chart in net.charts:
        around = _box_around(chart)
        if chart.embedding is None:
            parts.append((np.arange(net.num_inputs), around))
            continue
        matrix, offset = chart.embedding
        read = np.flatnonzero(matrix.any(axis=0))
        if len(read) and np.linalg.matrix_rank(matrix[:, read]) == len(read):
            inverse = np.linalg.pinv(matrix[:, read])
            centre = inverse @ ((around.low + around.high) / 2 - offset)
            reach = abs(inverse) @ around.sides / 2
            parts.append((read, Box(centre - reach, centre + reach)))
    for inputs, box in parts:
        low[inputs] = np.fmin(low[inputs], box.low)
        high[inputs] = np.fmax(high[inputs], box.high)
    return Box(np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high))


def _box_around(chart: AnyChart) -> Box:
    """The box of a chart's mesh and margin."""
    if isinstance(chart, TentChart):
        low, high = np.hsplit(chart.tents.boxes, 2)
    else:
        meshes = [chart.mesh] if chart.margin is None else [chart.mesh, chart.margin.mesh]
        low, high = np.array([mesh.bounds for mesh in meshes]).swapaxes(0, 1)
    return Box(low.min(axis=0), high.max(axis=0))


def _compiled_ranges(net: Network, chart: AnyChart) -> Ranges | None:
    """The ranges of a compiled field, or None if it has no bound on its values."""
    if net.error_budget is None or net.info.norm != "max":
        return None
    clamped = _clamped_ranges(net, chart)
    is_linear = isinstance(chart, Chart) and chart.tents is None and _degree_on_simplices(net) == 1
    # About how many points the network would be run on.
    points = len(chart.mesh.points) if is_linear else len(chart.mesh.cells) * (2 + (net.info.degree or 0)) ** 2
    if clamped and net.info.dense and points * net.num_parameters > _DENSE_PRODUCTS:
        return clamped

    if isinstance(chart, TentChart):
        # The margin has no cells, so only the clamp bounds it.
        if clamped is None or (in_cells := mapped_ranges(net, chart.mesh)) is None:
            return clamped
        return Ranges(in_cells.low.min(axis=0), in_cells.high.max(axis=0), clamped.size)
    if is_linear:
        return _nodal_ranges(net, chart).widened(2 * net.error_budget.by_output)
    on_mesh = simplex_ranges(net, chart.mesh)
    in_margin = on_mesh if chart.margin is None else simplex_ranges(net, chart.margin.mesh)
    if on_mesh is None or in_margin is None:
        return None
    size = np.max([np.maximum(-cells.low, cells.high).max(axis=0) for cells in (on_mesh, in_margin)], axis=0)
    return Ranges(on_mesh.low.min(axis=0), on_mesh.high.max(axis=0), size)


def _degree_on_simplices(net: Network) -> int:
    return 1 if net.basis is not None else nodal_degree(net.info)


def _clamped_ranges(net: Network, chart: AnyChart) -> Ranges | None:
    """The ranges of tents or an MLP, from the last layer. None for other networks.

    Tents end in a clamp to ±1, whose two neurons each output weighs by plus and minus its largest size. An MLP of
    degree 1 ends in bias + scale · v − bias · n, with v from 0 to 1, and n = 0 on the mesh and its margin.
    """
    if net.info.construction not in ("tent", "mlp") or net.info.derived:
        return None
    assert net.error_budget is not None
    weight, bias, _ = net.layers[-1]
    rows = weight.toarray()
    if isinstance(chart, TentChart):
        reach = abs(rows).max(axis=1)
        low, high = bias - reach, bias + reach
    else:
        is_outside = rows == -bias[:, None]
        # A scale that happens to equal −bias has to stay.
        rows[is_outside & (is_outside.cumsum(axis=1) == 1)] = 0.0
        low, high = bias + rows.clip(max=0).sum(axis=1), bias + rows.clip(min=0).sum(axis=1)
    return Ranges.between(low, high).widened(net.error_budget.by_output)


def _nodal_ranges(net: Network, chart: Chart) -> Ranges:
    """The ranges of the values at the nodes of a mesh and its margin."""
    basis = net.basis
    if basis is not None and basis.matrix.nnz == basis.matrix.shape[0]:
        # Each hat is one neuron, so they are the weights of the last layer.
        weight, bias, _ = net.layers[-1]
        values = (basis.matrix @ weight.T).tocsc()
        on_mesh = values[: basis.mesh_nodes]
        low, high = on_mesh.min(axis=0).toarray() + bias, on_mesh.max(axis=0).toarray() + bias
        size = np.maximum(-(values.min(axis=0).toarray() + bias), values.max(axis=0).toarray() + bias)
        return Ranges(low, high, size)

    def at(points: Floats) -> Ranges:
        parts = (net(points[rows]).reshape(-1, net.num_outputs) for rows in batches(len(points), net.num_outputs))
        low, high = np.array([(values.min(axis=0), values.max(axis=0)) for values in parts]).swapaxes(0, 1)
        return Ranges.between(low.min(axis=0), high.max(axis=0))

    found = at(chart.mesh.points)
    if chart.margin is None:
        return found
    return found._replace(size=np.maximum(found.size, at(chart.margin.mesh.points).size))


def box_ranges(net: Network, box: Box) -> Ranges:
    """The ranges of any network, by affine bounds on a grid of boxes. Loose inputs leave an output unbounded."""
    is_loose = np.isinf(box.low) | np.isinf(box.high)
    if net.num_layers == 1:
        weight, bias, _ = net.layers[0]
        found = Ranges.between(*box).mapped(weight, bias)
        return Ranges.between(found.low, found.high).widened(np.diff(weight.indptr) * EPS * found.size)

    reads_loose = is_loose.astype(float)
    for layer in net.layers if is_loose.any() else ():
        reads_loose = np.sign(abs(layer.weight) @ reads_loose)
    axes = np.flatnonzero(~is_loose)
    boxes = min(_BOX_PRODUCTS // ((1 + net.num_weights) * (1 + net.num_inputs)), _MOST_BOXES)
    if not (boxes and len(axes) and can_be_bounded(net)):
        return Ranges.unknown(net.num_outputs)

    low, high = np.where(is_loose, 0.0, box)
    cuts = int(boxes ** (1 / len(axes)))
    steps = np.zeros((cuts ** len(axes), net.num_inputs))
    if cuts > 1:
        steps[:, axes] = np.indices((cuts,) * len(axes)).reshape(len(axes), -1).T
    sides = (high - low) / cuts
    with np.errstate(all="ignore"):
        bounds = AffineBounds.of_inputs(low + (steps + 0.5) * sides, sides / 2).through(net)
        found = Ranges.between((bounds.centres - bounds.radii).min(axis=1), (bounds.centres + bounds.radii).max(axis=1))
        found = found.widened(net.num_layers * EPS * found.size)
    is_known = np.isfinite(found.size) & (reads_loose == 0 if is_loose.any() else True)
    return Ranges(*np.where(is_known, found, Ranges.unknown(net.num_outputs)))
