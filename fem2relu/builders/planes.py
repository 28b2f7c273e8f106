"""Drafts are layers whose neurons may read x at any depth. Lowering adds the neurons that carry x to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.builders.input_channel import InputChannel, InputTaps
from fem2relu.network.layers import PackedCSR, PackedLayers
from fem2relu.support.arrays import Floats, Ints, offsets
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged


class PlaneLayer(NamedTuple):
    """Neuron i is ρ(level + slopes[i] · (x − points[anchors[i]]) + Σ weights · linked neurons one draft below)."""

    slopes: Floats
    anchors: Ints
    level: float
    links: Ragged
    weights: Floats

    @classmethod
    def of_planes(cls, slopes: Floats, anchors: Ints) -> "PlaneLayer":
        return cls(slopes, anchors.astype(np.int32), 0.0, Ragged.empty(len(slopes)), np.empty(0))


#: Drafts that feed one another, first to last.
PlaneLayers = list[PlaneLayer]


def amplification(chain: PlaneLayers, reach: Floats) -> Floats:
    """For each last neuron, its change if every weight on x errs by `reach`, independently of the others.

    `reach` has a length for each axis, in one row for all neurons or in a row for each anchor.
    """
    below = np.empty(0)
    for draft in chain:
        squares = np.empty(len(draft.slopes))
        _amplify(draft.slopes, draft.anchors, *draft.links, draft.weights, reach, below, squares)
        below = squares
    return np.sqrt(below)


def lower(
    chains: Sequence[PlaneLayers], points: Floats, carriers: Sequence[InputChannel]
) -> tuple[PackedLayers, list[Ints]]:
    """One ReLU layer for each carrier, holding it and then the chains, which all end in the last.

    Also returns the number of each draft's first neuron, chain by chain. The chains are emptied on the way, so
    that memory is not needed twice.
    """
    depth = len(carriers)
    placed = [(depth - len(chain) + n, draft) for chain in chains for n, draft in enumerate(chain)]
    widths, entries = [len(c.bias) for c in carriers], sum(np.count_nonzero(c.weight) for c in carriers)
    for layer, draft in placed:
        widths[layer] += len(draft.slopes)
        entries += np.count_nonzero(draft.slopes) * carriers[layer].reading.columns.shape[2] + len(draft.weights)
    del placed, draft
    stack = PackedLayers.allocate(points.shape[1], widths, ["relu"] * depth, int(entries))
    rows = stack.rows
    starts: list[list[int]] = [[] for _ in chains]
    for layer, carrier in enumerate(carriers):
        row = _write_dense(rows, rows.first[layer], carrier.weight, carrier.bias)
        for chain, begun in zip(chains, starts, strict=True):
            if len(chain) == depth - layer:
                draft = chain.pop(0)
                _write(draft, points, carrier.reading, begun[-1] - rows.first[layer - 1] if begun else 0, rows, row)
                begun.append(row)
                row += len(draft.slopes)
    used = rows._replace(indices=rows.indices[: rows.indptr[-1]], data=rows.data[: rows.indptr[-1]])
    return replace(stack, rows=used), [np.array(begun) for begun in starts]


def _write_dense(rows: PackedCSR, row: int, weight: Floats, bias: Floats) -> int:
    start, stop = rows.indptr[row], row + len(bias)
    rows.indptr[row + 1 : stop + 1], rows.bias[row:stop] = start + offsets((weight != 0).sum(axis=1))[1:], bias
    entries = slice(start, rows.indptr[stop])
    rows.indices[entries], rows.data[entries] = weight.nonzero()[1], weight[weight != 0]
    return stop


@kernel
def _amplify(
    slopes: Floats, anchors: Ints, starts: Ints, links: Ints, weights: Floats, reach: Floats, below: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        total, anchor = 0.0, min(anchors[i], len(reach) - 1)
        for j in range(slopes.shape[1]):
            no_unroll()
            total += (slopes[i, j] * reach[anchor, j]) ** 2
        for n in range(starts[i], starts[i + 1]):
            no_unroll()
            total += weights[n] ** 2 * below[links[n]]
        out[i] = total


@kernel
def _write(draft: PlaneLayer, points: Floats, reading: InputTaps, shift: int, rows: PackedCSR, row: int) -> None:
    indices, data, end = pointer(rows.indices), pointer(rows.data), np.int64(rows.indptr[row])
    dim, terms = points.shape[1], reading.columns.shape[2]
    for i in range(len(draft.slopes)):
        bias = draft.level
        for j in range(dim):
            slope = pointer(draft.slopes)[i * dim + j]
            way = j + dim * (slope > 0)
            bias -= slope * (pointer(points)[draft.anchors[i] * dim + j] - pointer(reading.origins)[way])
            for term in range(way * terms, (way + 1) * terms if slope != 0 else 0):
                no_unroll()
                indices[end], data[end] = pointer(reading.columns)[term], slope * pointer(reading.signs)[term]
                end += 1
        first_link = end
        for n in range(draft.links.starts[i], draft.links.starts[i + 1]):
            column, at = pointer(draft.links.items)[n] + shift, end
            while at > first_link and indices[at - 1] > column:
                indices[at], data[at] = indices[at - 1], data[at - 1]
                at -= 1
            indices[at], data[at] = column, pointer(draft.weights)[n]
            end += 1
        rows.indptr[row + i + 1], rows.bias[row + i] = end, bias
