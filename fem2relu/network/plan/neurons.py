"""The part of the evaluation program that computes neurons, once each point's index regions are known."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fem2relu.network.activations import EVEN_SQUARE, IDENTITY, POWER, RELU, SMOOTH_NAMES, SQUARE, ActivationCode
from fem2relu.network.plan.operations import Array, Operations, Size
from fem2relu.network.plan.tables import SHARED, AddedTerms, ByPalette, FixedTerms, NeuronGroup, OwnTerms


class RegionPairs(NamedTuple):
    """Pairs of a point and an index region of one family. Both are (pairs,)."""

    points: Array
    regions: Array


def affine_values(ops: Operations, pieces: Array, rows: Array, x: Array) -> Array:
    """(n, k): at each point, the affine functions in its row of `pieces`. See `EvaluationPlan.pieces`."""
    dim = x.shape[1]
    columns = ops.take_columns(pieces, rows)
    offsets = [x[:, axis] - columns[axis] for axis in range(dim)]
    values = []
    for start in range(dim, len(columns), dim + 1):
        change = columns[start + 1] * offsets[0]
        for axis in range(1, dim):
            change = change + columns[start + 1 + axis] * offsets[axis]
        values.append((columns[start] + change)[:, None])
    return ops.concatenate(values, 1)


def run_groups(
    ops: Operations, groups: Sequence[NeuronGroup], x: Array, pairs: Mapping[int, RegionPairs], palettes: Array = None
) -> Array:
    """(n, k): the last group's values at the points x, (n, d). A family that `pairs` leaves out adds nothing.

    `CellGroups` need the palette of each point, (n,).
    """
    count = ops.length(x)
    values = {0: ops.concatenate([ops.transpose(x), ops.full((1, count), 1.0)], 0)}
    for number in _needed_groups(groups, pairs):
        group = groups[number]
        if group.owner == SHARED:
            total = _for_points(ops, group.bias, palettes) + _fixed_sums(ops, group.fixed, values, count, palettes)
            for terms in group.added:
                if (owner := groups[terms.source].owner) in pairs:
                    total = total + _added_sums(ops, terms, values[terms.source], pairs[owner], group.width, count)
            steps = None if group.steps is None else _for_points(ops, group.steps, palettes)
            values[number] = activated(ops, group, total, steps)
        elif group.pieces is not None:
            points, regions = pairs[group.owner]
            values[number] = affine_values(ops, group.pieces, regions, ops.take(x, points))
        else:
            sums = [_own_sums(ops, groups, own, values, pairs[group.owner], group.width, count) for own in group.own]
            values[number] = activated(ops, group, sums[0] if len(sums) == 1 else sums[0] + sums[1], group.steps)
    return ops.transpose(values[len(groups) - 1])


def _needed_groups(groups: Sequence[NeuronGroup], pairs: Mapping[int, RegionPairs]) -> list[int]:
    """The groups after the first that the outputs depend on, rising, if only these families have pairs."""
    is_needed = [False] * (len(groups) - 1) + [True]
    for number in range(len(groups) - 1, 0, -1):
        group = groups[number]
        if is_needed[number]:
            reads = [terms.source for terms in group.added if groups[terms.source].owner in pairs]
            for terms in group.own if group.fixed is None else (group.fixed,):
                reads += terms.reads
            for read in reads:
                is_needed[read] = True
    return [number for number in range(1, len(groups)) if is_needed[number]]


def _for_points(ops: Operations, table: Array, palettes: Array) -> Array:
    """A table of a shared group, with a last axis that is that of the points or has the length 1."""
    if not isinstance(table, ByPalette):
        return table[:, None] if len(table.shape) == 1 else table[:, :, None]
    num_palettes, *shape = table.table.shape
    rows = ops.take(ops.reshape(table.table, (num_palettes, -1)), palettes)
    return ops.reshape(ops.transpose(rows), (*shape, ops.length(palettes)))


def _fixed_sums(
    ops: Operations, terms: FixedTerms | None, values: Mapping[int, Array], count: Size, palettes: Array
) -> Array:
    """(width, n), or (1, n) zeros without terms."""
    if terms is None:
        return ops.full((1, count), 0.0)
    sources = ops.take(_end_to_end(ops, terms.reads, values, 0), terms.sources)
    return ops.reduce("sum", sources * _for_points(ops, terms.weights, palettes), 0)


def _added_sums(ops: Operations, terms: AddedTerms, own: Array, pairs: RegionPairs, width: int, count: Size) -> Array:
    """(width, n): what the values `own`, (pairs, their width), add to a shared group."""
    rows = ops.take(terms.rows, pairs.regions)
    products = ops.take(terms.weights, rows) * own[:, :, None]
    places = ops.take(terms.targets, rows) * count + pairs.points[:, None, None]
    return _summed(ops, products, places, width, count)


def _own_sums(
    ops: Operations,
    groups: Sequence[NeuronGroup],
    terms: OwnTerms,
    values: Mapping[int, Array],
    pairs: RegionPairs,
    width: int,
    count: Size,
) -> Array:
    """(pairs, width): the sums of some terms of an own group."""
    entries = ops.take(terms.starts, pairs.regions)[:, None] + ops.arange(terms.most)
    entries = ops.where(entries < ops.take(terms.starts, pairs.regions + 1)[:, None], entries, 0)
    num_pairs = ops.length(pairs.regions)
    pair = ops.arange(num_pairs)[:, None]
    if groups[terms.reads[0]].owner == SHARED:
        read = _end_to_end(ops, terms.reads, values, 0)
        sources = ops.take(terms.sources, entries) * count + pairs.points[:, None]
    else:
        read = _end_to_end(ops, terms.reads, values, 1)
        sources = ops.take(terms.sources, entries) + pair * read.shape[1]
    products = ops.take(terms.weights, entries) * ops.take(ops.reshape(read, (-1,)), sources)
    return _summed(ops, products, ops.take(terms.targets, entries) + pair * width, num_pairs, width)


def _summed(ops: Operations, products: Array, places: Array, rows: Size, columns: Size) -> Array:
    """(rows, columns): the sum of the products at each place, which is counted row after row."""
    sums = ops.add_at(rows * columns, ops.reshape(places, (-1,)), ops.reshape(products, (-1,)))
    return ops.reshape(sums, (rows, columns))


def _end_to_end(ops: Operations, numbers: Sequence[int], values: Mapping[int, Array], axis: int) -> Array:
    """The values of some groups, joined along the axis of their neurons."""
    return values[numbers[0]] if len(numbers) == 1 else ops.concatenate([values[number] for number in numbers], axis)


def activated(ops: Operations, group: NeuronGroup | ActivationCode, z: Array, steps: Array = None) -> Array:
    """The group's activation of z. `steps` are the group's, in a shape that suits z."""
    if group.kind == IDENTITY:
        return z
    if group.kind == RELU:
        return ops.apply("relu", z)
    if group.kind in SMOOTH_NAMES:
        return ops.apply(SMOOTH_NAMES[group.kind], z)
    if group.kind in (SQUARE, EVEN_SQUARE):
        t = ops.apply("abs" if group.kind == EVEN_SQUARE else "relu", z)
        # The chord of t² between the knots on both sides. From 1 on both are 1, which gives the tangent.
        spacing = 1.0 / steps
        below = ops.apply("floor", ops.clip(ops.detached(t), None, 1.0) * steps) * spacing
        above = ops.clip(below + spacing, None, 1.0)
        return (below + above) * t - below * above
    base = ops.where(z < 0.0, 0.0, z) if group.kind == POWER else z
    power = base
    for _ in range(group.order - 1):
        power = power * base
    if group.kind == POWER:
        # At 0 it gets the mean of the derivatives on both sides, so that ρ(z)² + ρ(−z)² has those of z².
        return ops.where(z == 0.0, 0.5 * power, power)
    return power * ops.apply("sigmoid", z)
