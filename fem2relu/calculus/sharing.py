"""Let networks that begin with the same layers, such as the fields of one mesh, compute those once.

The layers that they share are their *trunk*. It holds all neurons that the index lists by region, so one chart serves
all of them, and a point is located once. The rest of each network is its *tail*.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.calculus.joining import in_a_row, outputs_in_given_order, widest_band
from fem2relu.calculus.padding import padded_side_by_side
from fem2relu.network.chart import Chart
from fem2relu.network.index import AnyChart, Index
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer, PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Ints


class _Family(NamedTuple):
    """Networks with one trunk, by their places in a list, and the number of layers that all of them share."""

    members: list[int]
    depth: int


def shared_side_by_side(nets: Sequence[Network]) -> Network:
    """x ↦ (Φ1(x), Φ2(x), …), with each trunk once. If all hidden layers are the same, it has the first network's."""
    families = _families(nets)
    joined = [_with_one_trunk([nets[n] for n in members], depth) for members, depth in families]
    whole = joined[0] if len(joined) == 1 else padded_side_by_side(joined, nets[0].num_inputs, _zeros(joined))
    if len(joined) == len(nets) or len(joined) == 1:
        return whole
    rows = outputs_in_given_order(nets, np.concatenate([family.members for family in families]))
    weight, bias, _ = whole.layers[-1]
    return whole.with_output(weight[rows], bias[rows])


def _zeros(nets: Sequence[Network]) -> Ints:
    """The first input of each network, where all read the same."""
    return np.zeros(len(nets), int)


def _families(nets: Sequence[Network]) -> list[_Family]:
    """The networks by trunk, in the order of their first members. Each is compared with one other at most."""
    families: list[_Family] = []
    place_of: dict[object, int] = {}
    for n, net in enumerate(nets):
        # Without an index only layers that are one object are shared, which keeps long lists of small networks quick.
        key = _fingerprint(net) if net.index else id(net.hidden)
        place = place_of.setdefault(key, len(families))
        depth = _shared_depth(nets[families[place].members[0]], net) if place < len(families) else None
        if depth is None:
            families.append(_Family([n], len(net.hidden.activations)))
        else:
            families[place].members.append(n)
            families[place] = families[place]._replace(depth=min(depth, families[place].depth))
    return families


def _fingerprint(net: Network) -> object:
    """A key that networks with one trunk have in common, and few others."""
    assert net.index is not None
    charts = tuple((len(chart.mesh.cells), *chart.mesh.points.sum(axis=0).tolist()) for chart in net.index.charts)
    return charts, len(net.index.regions.items), tuple(net.hidden.widths[:2])


def _shared_depth(first: Network, second: Network) -> int | None:
    """How many hidden layers two networks can share, or None if they have no trunk in common."""
    if first.hidden is second.hidden and first.index is second.index:
        return len(first.hidden.activations)
    if first.index is None or second.index is None or not _same_charts(first.index.charts, second.index.charts):
        return None
    pairs = zip(first.hidden.layers, second.hidden.layers, strict=False)
    depth = next((n for n, pair in enumerate(pairs) if not _same_layer(*pair)), None)
    depth = min(first.num_layers, second.num_layers) - 1 if depth is None else depth
    # Other activations would make the tails pad their input, which is as wide as the mesh.
    tails = {*first.hidden.activations[depth:], *second.hidden.activations[depth:]}
    if not depth or not tails <= {"relu"}:
        return None
    neurons = int(first.hidden.rows.first[depth])
    own, other = (_trunk_index(net.index, neurons) for net in (first, second))
    is_same = own and other and np.array_equal(own.blocks.items, other.blocks.items)
    return depth if is_same else None


def _same_layer(first: Layer, second: Layer) -> bool:
    arrays = ((layer.bias, layer.weight.indptr, layer.weight.indices, layer.weight.data) for layer in (first, second))
    return first.activation == second.activation and all(map(np.array_equal, *arrays))


def _same_charts(first: Sequence[AnyChart], second: Sequence[AnyChart]) -> bool:
    arrays = [[array for chart in charts for array in _arrays_of(chart)] for charts in (first, second)]
    return len(arrays[0]) == len(arrays[1]) and all(map(np.array_equal, *arrays))


def _arrays_of(chart: AnyChart) -> list[np.ndarray]:
    """All that decides which regions of a chart hold a point, and which blocks they list."""
    arrays = [chart.mesh.points, chart.mesh.cells, *chart.regions, *(chart.embedding or ())]
    if chart.tents is not None:
        arrays += [chart.tents.anchors, chart.tents.hulls]
    if isinstance(chart, Chart) and chart.margin is not None:
        arrays += [chart.margin.mesh.points, chart.margin.mesh.cells]
    return arrays


def _trunk_index(index: Index | None, neurons: int) -> Index | None:
    """The index of the first `neurons` alone. None if a later one is live only in some regions."""
    assert index is not None
    is_later = index.blocks.items >= neurons
    if not is_later.any():
        return index
    with_later = np.searchsorted(index.blocks.starts, np.flatnonzero(is_later), side="right") - 1
    return replace(index, blocks=index.blocks.where(~is_later)) if np.isin(with_later, index.always).all() else None


def _with_one_trunk(nets: Sequence[Network], depth: int) -> Network:
    """Networks that share their first `depth` layers, side by side."""
    first = nets[0]
    # A tail that is padded has a kink where its output is zero, at which matrix products would lose its gradient.
    is_dense = all(net.info.dense and net.num_layers == first.num_layers for net in nets)
    info = Info(band=widest_band(nets), dense=is_dense)
    if all(len(net.hidden.activations) == depth for net in nets):
        if len(nets) == 1:
            return Network.assemble(first.hidden, first.last, first.index, info, None)
        lasts = [net.last.layers[0] for net in nets]
        weight = sparse.vstack([layer.weight for layer in lasts], format="csr")
        last = Layer(weight, np.concatenate([layer.bias for layer in lasts]), "identity")
        return Network.assemble(first.hidden, PackedLayers.of(first.last.inputs, [last]), first.index, info, None)

    width = first.hidden.widths[depth]
    tails = [
        Network.assemble(PackedLayers.of(width, net.hidden.layers[depth:]), net.last, None, Info(), None)
        for net in nets
    ]
    hidden = PackedLayers.of(first.num_inputs, first.hidden.layers[:depth])
    outputs = PackedLayers.of(width, [Layer(sparse.eye_array(width, format="csr"), np.zeros(width), "identity")])
    trunk = Network.assemble(hidden, outputs, _trunk_index(first.index, hidden.num_neurons), Info(), None)
    whole = in_a_row([trunk, padded_side_by_side(tails, width, _zeros(tails))])
    return Network.assemble(whole.hidden, whole.last, whole.index, info, None)
