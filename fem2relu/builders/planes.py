"""Layers whose neurons may read x at any depth, and their lowering to ordinary layers.

Constructions of hats are simplest to write if each neuron can add a plane in x to the neurons that it reads.
`lower` then adds an input channel, the neurons that carry x to them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.builders.input_channel import InputChannel, InputTaps
from fem2relu.network.layers import PackedCSR, PackedLayers
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import inlined, kernel
from fem2relu.support.ragged import Ragged


class PlaneLayer(NamedTuple):
    """Neuron i is ρ(height + slopes[i] · (x − points[anchors[i]]) + Σ weights · its linked neurons)."""

    #: (neurons, d)
    slopes: Floats
    #: (neurons,) int32: the point at which each plane has the value `height`.
    anchors: Ints
    height: float
    #: For each neuron, the neurons of the layer before that it reads.
    links: Ragged
    #: One for each item of `links`.
    weights: Floats

    @classmethod
    def of_planes(cls, slopes: Floats, anchors: Ints) -> "PlaneLayer":
        """Neurons that read nothing but x, and have their kinks through their anchors."""
        return cls(slopes, anchors.astype(np.int32), 0.0, Ragged.empty(len(slopes)), np.empty(0))

    @classmethod
    def allocate(cls, neurons: int, dim: int, links: int) -> "PlaneLayer":
        """A layer for a kernel to fill in, with room for this many neurons and links. Its slopes start as zero."""
        lists = Ragged(np.zeros(neurons + 1, np.int64), np.empty(links, np.int32))
        return cls(np.zeros((neurons, dim)), np.empty(neurons, np.int32), 0.0, lists, np.empty(links))

    def first(self, neurons: int) -> "PlaneLayer":
        """The layer of the first `neurons` alone. It shares the arrays."""
        end = self.links.starts[neurons]
        links = Ragged(self.links.starts[: neurons + 1], self.links.items[:end])
        return PlaneLayer(self.slopes[:neurons], self.anchors[:neurons], self.height, links, self.weights[:end])


#: Layers that feed one another, first to last.
PlaneLayers = list[PlaneLayer]


def sensitivity(layers: PlaneLayers, shifts: Floats) -> Floats:
    """(last neurons,): how far each moves if every plane sees x shifted, independently of the other planes.

    `shifts` has a length for each axis, in one row for all planes or in a row for each anchor. Independent errors
    add up in squares. With the size of the coordinates as the shifts, eps times the result estimates the rounding.
    """
    squares = np.empty(0)
    for layer in layers:
        squares_before = squares
        squares = np.empty(len(layer.slopes))
        _squared_sensitivity(layer, shifts, squares_before, squares)
    return np.sqrt(squares)


def lower(
    branches: Sequence[PlaneLayers], points: Floats, channels: Sequence[InputChannel], origin_of: Ints | None = None
) -> tuple[PackedLayers, list[Ints]]:
    """Ordinary ReLU layers, one for each channel. Each holds its channel, then its share of each branch in turn.

    All branches end in the last layer, so a shorter one starts later. Also returns, for each branch, the number among
    all hidden neurons of the first neuron of each of its layers. The branches are emptied on the way, so that their
    memory is not needed twice. `origin_of`, int32, has the channel's origin for each anchor; by default the first.
    """
    origin_of = np.zeros(1, np.int32) if origin_of is None else origin_of
    depth = len(channels)
    packed = _allocate(branches, points.shape[1], channels)
    rows = packed.rows
    first_neurons: list[list[int]] = [[] for _ in branches]
    for layer, channel in enumerate(channels):
        row = _write_channel(rows, rows.first[layer], channel)
        for branch, firsts in zip(branches, first_neurons, strict=True):
            if len(branch) == depth - layer:
                planes = branch.pop(0)
                first_link = firsts[-1] - rows.first[layer - 1] if firsts else 0
                _write_planes(planes, points, origin_of, channel.taps, first_link, rows, row)
                firsts.append(row)
                row += len(planes.slopes)
    entries = rows.indptr[-1]
    used = rows._replace(indices=rows.indices[:entries], data=rows.data[:entries])
    return replace(packed, rows=used), [np.array(firsts) for firsts in first_neurons]


def _allocate(branches: Sequence[PlaneLayers], dim: int, channels: Sequence[InputChannel]) -> PackedLayers:
    """Empty layers with room for the channels and the branches."""
    depth = len(channels)
    widths = [len(channel.bias) for channel in channels]
    entries = sum(channel.weight.nnz for channel in channels)
    for branch in branches:
        for layer, planes in enumerate(branch, depth - len(branch)):
            widths[layer] += len(planes.slopes)
            entries += np.count_nonzero(planes.slopes) * channels[layer].taps.terms + len(planes.weights)
    return PackedLayers.allocate(dim, widths, ["relu"] * depth, int(entries))


def _write_channel(rows: PackedCSR, row: int, channel: InputChannel) -> int:
    """Write the neurons of one part of the channel from `row` on. Return the next free row."""
    start = rows.indptr[row]
    stop = row + len(channel.bias)
    rows.indptr[row + 1 : stop + 1] = start + channel.weight.indptr[1:]
    rows.bias[row:stop] = channel.bias
    entries = slice(start, rows.indptr[stop])
    rows.indices[entries] = channel.weight.indices
    rows.data[entries] = channel.weight.data
    return stop


@kernel
def _squared_sensitivity(layer: PlaneLayer, shifts: Floats, squares_before: Floats, squares: Floats) -> None:
    """Fill `squares` for the neurons of one layer, from those of the layer before. See `sensitivity`."""
    for i in range(len(squares)):
        anchor = min(layer.anchors[i], len(shifts) - 1)
        total = 0.0
        for j in range(layer.slopes.shape[1]):
            no_unroll()
            total += (layer.slopes[i, j] * shifts[anchor, j]) ** 2
        for n in range(layer.links.starts[i], layer.links.starts[i + 1]):
            no_unroll()
            total += layer.weights[n] ** 2 * squares_before[layer.links.items[n]]
        squares[i] = total


@kernel
def _write_planes(
    layer: PlaneLayer, points: Floats, origin_of: Ints, taps: InputTaps, first_link: int, rows: PackedCSR, row: int
) -> None:
    """Write the neurons of `layer` from `row` on. Link n reads column first_link + n."""
    indices = pointer(rows.indices)
    data = pointer(rows.data)
    end = np.int64(rows.indptr[row])
    dim = points.shape[1]
    terms = taps.columns.shape[3]
    for i in range(len(layer.slopes)):
        bias = layer.height
        origin = min(origin_of[min(layer.anchors[i], len(origin_of) - 1)], len(taps.origins) - 1)
        for j in range(dim):
            slope = pointer(layer.slopes)[i * dim + j]
            if slope == 0:
                continue
            tap = (2 * origin + (slope > 0)) * dim + j
            bias -= slope * (pointer(points)[layer.anchors[i] * dim + j] - pointer(taps.origins)[tap])
            for term in range(tap * terms, (tap + 1) * terms):
                no_unroll()
                indices[end] = pointer(taps.columns)[term]
                data[end] = slope * pointer(taps.signs)[term]
                end += 1
        end = _write_links(layer, i, first_link, rows, end)
        rows.indptr[row + i + 1] = end
        rows.bias[row + i] = bias


@inlined
def _write_links(layer: PlaneLayer, neuron: int, first_link: int, rows: PackedCSR, start: np.int64) -> np.int64:
    """Write a neuron's links as entries from `start` on, sorted by insertion. Return where they end."""
    indices = pointer(rows.indices)
    data = pointer(rows.data)
    end = start
    for n in range(layer.links.starts[neuron], layer.links.starts[neuron + 1]):
        column = pointer(layer.links.items)[n] + first_link
        at = end
        while at > start and indices[at - 1] > column:
            indices[at] = indices[at - 1]
            data[at] = data[at - 1]
            at -= 1
        indices[at] = column
        data[at] = pointer(layer.weights)[n]
        end += 1
    return end
