"""Refuse to feed a network values on which it is wrong, and find the conditions of a concatenation.

A value that is bounded on the inputs of the inner networks is checked now. One that grows with a loose input, as behind
an affine map, has no range to check. It becomes a condition of the result, for a later concatenation to check.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.calculus.affine_bounds import AffineBounds, has_affine_bounds
from fem2relu.calculus.conditions import Condition, ConditionData, conditions_of
from fem2relu.calculus.elementary import affine
from fem2relu.calculus.input_set import InputSet
from fem2relu.calculus.joining import in_a_row, is_identity
from fem2relu.calculus.pruning import prune
from fem2relu.calculus.range_search import RangeSearch
from fem2relu.errors import InputError, LimitError
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
from fem2relu.support.text import rounded_up

#: A condition is saved as JSON, in which this many weights take about 10 MB.
MAX_CONDITION_WEIGHTS = 1 << 18

# The search takes this many random points, or one for so many weights of a network with meshes if that is more.
_SAMPLES = 1 << 14
_WEIGHTS_PER_SAMPLE = 32
# Without an index each point costs all weights. Their product stays below this, which takes about a second.
_MAX_PLAIN_PRODUCTS = 1 << 30
_LEAST_SAMPLES = 256
# Bounds cost all weights for each box. A round of them keeps as many boxes as this many products allow, within limits.
_PRODUCTS_PER_ROUND = 1 << 16
_MOST_BOXES = 64
_LEAST_BOXES = 4

# A value is unbounded if its spread over this many points more than doubles, when the loose inputs grow by this factor.
_GROWTH_SAMPLES = 512
_GROWTH_FACTOR = 1e4
# Far out, neurons cancel with more rounding. A spread below this share of the value's interval is not growth.
_LEAST_GROWTH = 1e-6


class _Check(NamedTuple):
    """A condition of one network in a row."""

    position: int
    condition: Condition


def checked_conditions(row: Sequence[Network]) -> tuple[ConditionData, ...]:
    """The conditions of the networks in a row, each applied to the outputs of the one before.

    The row is refused if the networks before one give it a value that breaks its conditions.
    """
    later = [(position, net) for position, net in enumerate(row) if position and net.info.conditions]
    checks = [_Check(position, condition) for position, net in later for condition in conditions_of(net)]
    if not checks:
        return row[0].info.conditions

    conditions = conditions_of(row[0])
    while checks:
        first_position = checks[0].position
        inputs = InputSet(_joined(row[:first_position]).with_info(box=row[0].info.box), conditions)
        is_unbounded = _unbounded_values(row, checks, inputs)
        # The first network with an unbounded value narrows the set of inputs. Those behind it wait for the next round.
        ends = [check.position for check, flags in zip(checks, is_unbounded, strict=True) if flags.any()]
        count = sum(check.position <= min(ends, default=len(row)) for check in checks)

        # On a box, even an unbounded value has a range.
        has_range = [~flags | (inputs.box is not None) for flags in is_unbounded[:count]]
        _refuse_leaving(row, checks[:count], has_range, inputs)
        for check, flags in zip(checks[:count], is_unbounded, strict=False):
            if flags.any():
                conditions += _on_first_inputs(row, check, np.flatnonzero(flags), inputs)
        checks = checks[count:]
    return tuple(condition.as_data() for condition in conditions)


def _joined(row: Sequence[Network]) -> Network:
    return row[0] if len(row) == 1 else in_a_row(row)


def _values(row: Sequence[Network], checks: Sequence[_Check], x: Floats) -> Floats:
    """(n, m): the values of all `checks` end to end, for the inputs x, (n, d), of the row."""
    columns = []
    position = 0
    for check in checks:
        for net in row[position : check.position]:
            x = net(x).reshape(len(x), net.num_outputs)
        position = check.position
        columns.append(check.condition.values(x))
    return np.hstack(columns)


def _bounds(row: Sequence[Network], checks: Sequence[_Check], bounds: AffineBounds) -> AffineBounds:
    """The bounds on `_values`, from those on the inputs of the row."""
    parts = []
    position = 0
    for check in checks:
        for net in row[position : check.position]:
            bounds = bounds.through(net)
        position = check.position
        read = bounds.take(check.condition.inputs)
        parts.append(read.through(check.condition.reader) if check.condition.reader else read)
    return AffineBounds(*map(np.concatenate, zip(*parts, strict=True)))


def _by_check(of_values: Bools | Floats, checks: Sequence[_Check]) -> list:
    """An array with an entry for each value, cut into the parts of each check."""
    return np.split(of_values, offsets([check.condition.box.dim for check in checks])[1:-1])


def _unbounded_values(row: Sequence[Network], checks: Sequence[_Check], inputs: InputSet) -> list[Bools]:
    """For each check, whether each of its values grows with the loose inputs."""
    sides = np.concatenate([check.condition.box.sides for check in checks])

    def spread(factor: float) -> Floats:
        x = inputs.without_box(_GROWTH_SAMPLES, factor)
        return np.ptp(_values(row, checks, x), axis=0) if len(x) else np.zeros(len(sides))

    if not inputs.is_loose.any():
        return _by_check(np.zeros(len(sides), bool), checks)
    # Powers of large inputs may overflow, which is growth too.
    with np.errstate(all="ignore"):
        far = spread(_GROWTH_FACTOR)
        return _by_check(~np.isfinite(far) | (far > 2 * spread(1.0) + _LEAST_GROWTH * sides), checks)


def _refuse_leaving(
    row: Sequence[Network], checks: Sequence[_Check], has_range: Sequence[Bools], inputs: InputSet
) -> None:
    """Refuse the first of `checks` whose values leave their limits. Only those that `has_range` marks are searched."""
    searched = np.flatnonzero(np.concatenate(has_range))
    if not len(searched):
        return
    low, high = np.hstack([check.condition.limits for check in checks])
    limits = Box(low[searched], high[searched])
    inner = row[: checks[-1].position]
    search = RangeSearch(lambda x: _values(row, checks, x)[:, searched], inputs, limits, _sample_count(inner))
    boxes = _box_count([*inner, *(check.condition.reader for check in checks if check.condition.reader)])
    if boxes and not len(search.leaving):
        search.halve_boxes(lambda bounds: _bounds(row, checks, bounds).take(searched), boxes)

    leaving = search.leaving
    if len(leaving):
        starts = offsets([check.condition.box.dim for check in checks])
        number = np.searchsorted(starts, searched[leaving[0]], side="right") - 1
        leaving = leaving[searched[leaving] < starts[number + 1]]
        found = Box(search.found.low[leaving], search.found.high[leaving])
        raise _leaving_error(len(row), checks[number], searched[leaving] - starts[number], found)


def _sample_count(nets: Sequence[Network]) -> int:
    plain_weights = sum(net.num_weights for net in nets if not net.index)
    wanted = max(_SAMPLES, sum(net.num_weights for net in nets if net.index) // _WEIGHTS_PER_SAMPLE)
    return max(min(wanted, _MAX_PLAIN_PRODUCTS // (1 + plain_weights)), _LEAST_SAMPLES)


def _box_count(nets: Sequence[Network]) -> int:
    """How many boxes to bound these networks on at a time. Zero if they are too large, or have other activations."""
    count = min(_PRODUCTS_PER_ROUND // (1 + sum(net.num_weights for net in nets)), _MOST_BOXES)
    return count if count >= _LEAST_BOXES and all(map(has_affine_bounds, nets)) else 0


def _leaving_error(num_networks: int, check: _Check, values: Ints, found: Box) -> InputError:
    """The refusal of a check whose `values` have the ranges `found`. Users count networks from the outermost."""
    part = check.condition.part
    box = check.condition.box
    size = np.maximum(abs(found.low), abs(found.high))
    worst = size.argmax()
    remedies = {
        "bit product": "Shift and scale the factors into that range, or use calculus.product with bound=.",
        "approximation": "Approximate the function on a box that holds that range.",
        "multiplication": 'Give its factors a box that holds that range, or multiply with activation="relu2".',
        "B-spline": 'Use activation="relu", which is right everywhere.',
    }
    remedy = remedies.get(part) or f"Build the {part} with bound={rounded_up(min(size[worst], 1e300)):g} or more."
    which = f"its input {values[worst] + 1}" if box.dim > 1 else "its input"
    return InputError(
        f"The {part} in network {num_networks - check.position} is right only while {which} lies in "
        f"[{box.low[values[worst]]:.10g}, {box.high[values[worst]]:.10g}], but the inner networks give it values from "
        f"{found.low[worst]:.10g} to {found.high[worst]:.10g}. {remedy}"
    )


def _on_first_inputs(row: Sequence[Network], check: _Check, values: Ints, inputs: InputSet) -> list[Condition]:
    """These `values` of a check, as a condition on the inputs of the whole row."""
    condition = check.condition
    box = Box(condition.box.low[values], condition.box.high[values])
    inner = [net for net in row[: check.position] if not is_identity(net)]
    if not inner and condition.reader is None:
        return [replace(condition, inputs=condition.inputs[values], box=box)]

    readers = [*inner, _selection(condition.inputs, row[check.position].num_inputs)]
    readers += [condition.reader] if condition.reader else []
    readers.append(_selection(values, condition.box.dim))
    (weight, bias, activation), *other_layers = prune(in_a_row(readers)).layers
    # A network needs an input, even if it reads none.
    read = np.unique(weight.indices) if weight.nnz else np.zeros(1, int)
    reader = Network([(weight[:, read], bias, activation), *other_layers])
    if reader.num_weights <= MAX_CONDITION_WEIGHTS:
        return [replace(condition, inputs=read, reader=reader, box=box)]
    if inputs.box is None:
        raise LimitError(
            f"The {condition.part} in network {len(row) - check.position} is right only on a box, and the inner "
            f"networks have no domain on which to check that. With {reader.num_weights:,} weights they are too large "
            f"to be checked later; the limit is {MAX_CONDITION_WEIGHTS:,}. Give the innermost network a domain: "
            "net.with_info(box=((low, high), ...))."
        )
    # The box has been checked, so it can stand in for the condition.
    loose = np.flatnonzero(inputs.is_loose)
    checked = Box(inputs.box.low[loose], inputs.box.high[loose])
    return [Condition("approximation", loose, None, checked, condition.slack)]


def _selection(chosen: Ints, count: int) -> Network:
    """The network that picks the `chosen` of `count` inputs."""
    return affine(sparse.eye_array(count, format="csr")[chosen])
