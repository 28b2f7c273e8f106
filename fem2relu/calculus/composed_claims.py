"""The claims of networks in a row. An outer one adds its own error, and magnifies that of its inputs by its slopes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from fem2relu.calculus.cell_ranges import simplex_ranges
from fem2relu.calculus.claims import Claims, has_claims, is_formula, sum_roundings
from fem2relu.calculus.joining import is_identity
from fem2relu.calculus.output_ranges import Ranges, box_ranges, compiled_chart, input_box
from fem2relu.geometry.boxes import Box
from fem2relu.network.chart import Chart
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats

# Ranges are padded by a few times the error of their network. So they may pass a box by that, though its values fit.
_OVERSHOOT_IN_ERRORS = 8
# A mesh fills the box around it if their volumes agree to this share.
_FILLED = 1e-12

# The greatest slope of each activation that has one. GELU's is 1.1289, at √2.
_STEEPEST = {"identity": 1.0, "relu": 1.0, "tanh": 1.0, "sigmoid": 0.25, "softplus": 1.0, "gelu": 1.13}
# A value exceeds the size of its argument by at most that at 0, which is at most this.
_AT_ZERO = {"sigmoid": 0.5, "softplus": 0.7}


def claims_in_a_row(row: Sequence[Network], whole: Network) -> Claims:
    """The claims of `whole`, in which each network of `row` is applied to the outputs of the one before."""
    if all(map(is_formula, row)):
        return Claims({}, Ranges.unknown(whole.num_outputs), is_formula=True)
    row = [net for net in row if not is_identity(net)]
    if not any(map(has_claims, row)):
        return Claims.none(whole.num_outputs)

    first = next(n for n, net in enumerate(row) if not (net.num_layers == 1 and is_formula(net)))
    claims = _behind_affine_maps(row[:first], row[first], whole)
    if claims is None:
        first = 0
        claims = Claims.of(row[0], input_box(whole))
    # Each sum that a later network makes of its inputs is merged with the longest of this network's last layer.
    terms = np.diff(row[first].last.rows.indptr).max()
    for net in row[first + 1 :]:
        if net.num_layers == 1 and (is_formula(net) or _is_built_by_hand(net)):
            weight, bias, _ = net.layers[0]
            terms = min(terms * np.diff(weight.indptr).max(), whole.num_neurons)
            claims = claims.mapped(weight, bias, sum_roundings(terms))
        else:
            claims = _through(claims.with_rounding(sum_roundings(terms) * claims.ranges.size), net)
            terms = np.diff(net.last.rows.indptr).max()
    return claims


def _is_built_by_hand(net: Network) -> bool:
    """As an outer network, such a one stands for itself."""
    return net.error_budget is None and not net.info.construction and not net.info.derived


def _behind_affine_maps(maps: Sequence[Network], net: Network, whole: Network) -> Claims | None:
    """The claims of `net` on the images of the inputs, if `whole` keeps the meshes or conditions that they hold on."""
    if not maps:
        return None
    box = input_box(net)
    is_confined = np.isfinite(input_box(net.with_info(box=None)).sides).all()
    if not (is_confined and net.info.norm == "max" and (whole.index or not net.index)):
        return None
    claims = Claims.of(net, box)
    if claims.errors is None:
        return claims

    # The terms of the merged first layer grow with the inputs and the shifts, and its rounding with them.
    matrix = sparse.eye_array(whole.num_inputs, format="csr")
    term_sizes = matrix
    shifts = np.zeros(whole.num_inputs)
    for each in maps:
        weight, bias, _ = each.layers[0]
        matrix = weight @ matrix
        term_sizes = abs(weight) @ term_sizes
        shifts = abs(weight) @ shifts + abs(bias)
    inputs = abs(np.linalg.pinv(matrix.toarray())) @ (abs(np.array(box)).max(axis=0) + shifts)
    growth = 1 + ((term_sizes @ inputs + shifts) / box.sides).max()
    errors = {cause: sizes * (growth if cause.name == "rounding" else 1) for cause, sizes in claims.errors.items()}
    grown = replace(claims, errors=errors)
    return replace(grown, ranges=claims.ranges.widened(grown.total - claims.total))


def _through(inner: Claims, outer: Network) -> Claims:
    """The claims of a network that is not affine, on inputs of which `inner` is known."""
    own_box = _box_of_claims(outer)
    if own_box is not None:
        return _through_approximation(inner, outer, own_box)
    ranges = _ranges_from_weights(outer, inner.ranges)
    if not ((is_formula(outer) or _is_built_by_hand(outer)) and _has_bounded_slopes(outer)):
        return Claims(None, ranges)
    result = inner.carried(partial(_changes, outer), ranges)
    return result.with_rounding(_rounding(outer, inner.ranges.size))


def _through_approximation(inner: Claims, outer: Network, box: Box) -> Claims:
    """The same for an outer network that has an error of its own, and is right on `box`."""
    overshoot = np.maximum(box.low - inner.ranges.low, inner.ranges.high - box.high).clip(min=0)
    allowed = _OVERSHOOT_IN_ERRORS * (inner.total + EPS * abs(np.array(box)).max(axis=0))
    slopes = _slope_bounds(outer, inner) if (overshoot <= allowed).all() else None
    if slopes is None:
        return Claims(None, _ranges_from_weights(outer, inner.ranges))
    slopes = np.broadcast_to(slopes, (outer.num_outputs, outer.num_inputs))

    own = Claims.of(outer, box)
    ranges = own.ranges
    if not (outer.index or outer.info.conditions):
        # It is right beyond its box too, where the margin of the inner network may take it.
        ranges = ranges._replace(size=np.maximum(ranges.size, _ranges_from_weights(outer, inner.ranges).size))
    result = inner.carried(slopes.__matmul__, ranges)
    # Past the box, the network and its function may each move away from their values on its side.
    result = result.with_error("rounding", 3 * slopes @ overshoot, proved=False)
    for cause, sizes in (own.errors or {}).items():
        result = result.with_error(cause.name, sizes, proved=cause.proved)
    return result


def _ranges_from_weights(net: Network, inputs: Ranges) -> Ranges:
    """The ranges of a network on such inputs, which need not lie in its own set."""
    in_margin = box_ranges(net, Box(-inputs.size, inputs.size))
    return box_ranges(net, Box(inputs.low, inputs.high))._replace(size=in_margin.size)


def _box_of_claims(net: Network) -> Box | None:
    """A box on all of which a network's values have an error within a bound. None if it has no such error or box."""
    if net.error_budget is None or is_formula(net) or net.info.norm != "max":
        return None
    if net.index is not None and net.info.box is None:
        chart = compiled_chart(net)
        if not isinstance(chart, Chart) or net.info.band:
            return None
        box = Box(*chart.mesh.bounds)
        return box if chart.mesh.volumes.sum() >= (1 - _FILLED) * box.sides.prod() else None
    # The box of a combination only holds those of its parts.
    return Box.of(net.info.box, net.num_inputs) if net.info.box and not net.info.derived else None


def _slope_bounds(outer: Network, inner: Claims) -> Floats | None:
    """(outputs, inputs): bounds on the partial derivatives of a network or of its function, near these inputs."""
    sizes = inner.ranges.largest + inner.total
    if outer.info.construction == "square":
        return 2 * sizes[None]
    if outer.info.construction in ("product", "bit product"):
        return np.array([[np.delete(sizes, n).prod() for n in range(len(sizes))]])
    if outer.info.construction == "approximate identity":
        return np.eye(len(sizes)) if outer.num_outputs == len(sizes) and outer.info.scalar else None
    chart = compiled_chart(outer)
    if isinstance(chart, Chart):
        cells = simplex_ranges(outer, chart.mesh)
        if cells is None:
            return None
        # A derivative has the coefficients degree · Σ c_i ∇λ_i, and taking a constant off all c_i changes nothing.
        steepness = cells.degree * abs(chart.mesh.gradients).sum(axis=1)
        return np.array([(half[:, None] * steepness).max(axis=0) for half in (cells.high - cells.low).T / 2])
    return _changes(outer, np.eye(len(sizes))) if _has_bounded_slopes(outer) else None


def _has_bounded_slopes(net: Network) -> bool:
    """Whether each activation has a greatest slope."""
    return set(net.hidden.activations) <= _STEEPEST.keys()


def _changes(net: Network, of_inputs: Floats) -> Floats:
    """(k, ...): the most by which the outputs change, if the inputs change by `of_inputs`, (d, ...)."""
    for layer in net.layers:
        of_inputs = _STEEPEST[layer.activation] * (abs(layer.weight) @ of_inputs)
    return of_inputs


def _rounding(net: Network, sizes: Floats) -> Floats:
    """(k,): an estimate of the rounding of a network with bounded slopes, on inputs of up to these sizes, (d,)."""
    errors = np.zeros(net.num_inputs)
    for weight, bias, activation in net.layers:
        sizes = abs(weight) @ sizes + abs(bias) + _AT_ZERO.get(activation, 0.0)
        errors = _STEEPEST[activation] * (abs(weight) @ errors) + sum_roundings(np.diff(weight.indptr)) * sizes
    return errors
