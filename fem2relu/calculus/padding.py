"""Pad networks with identity layers: to a given depth, or until networks of any activations fit side by side."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.calculus.elementary import affine
from fem2relu.calculus.identities import MAX_LAYERS, identity_through
from fem2relu.calculus.input_set import InputSet
from fem2relu.calculus.joining import in_a_row, outputs_in_given_order, side_by_side
from fem2relu.calculus.output_ranges import ranges
from fem2relu.network.network import Network, check_network
from fem2relu.support.arrays import Floats, Ints, power_of_two_above
from fem2relu.support.checks import whole_number

#: The activations of a network's hidden layers, first to last.
Activations = tuple[str, ...]

# The sizes of a network's values are needed only roughly. They are taken from its nodes and this many random points,
_DOMAIN_SAMPLES = 256
# or, if it has no domain, from this many points on a diagonal.
_DIAGONAL_SAMPLES = 9
# The values at this many nodes fit the processor's cache.
_NODES_PER_BATCH = 1 << 14


class _Sizes(NamedTuple):
    """Powers of two near the size of each input and of each output of a network."""

    inputs: Floats
    outputs: Floats


def pad(net: Network, layers: int) -> Network:
    """The same function with this many layers. Its outputs pass through ReLU layers, which is exact."""
    check_network(net, "pad")
    extra = whole_number(layers, "layers", net.num_layers, MAX_LAYERS) - net.num_layers
    deeper = _padded(net, (), ("relu",) * extra, _Sizes(np.ones(net.num_inputs), np.ones(net.num_outputs)))
    # The new layers have a kink where an output is zero, at which matrix products would lose its gradient.
    info = replace(net.info, dense=False, dtype="float64") if extra else net.info
    if extra and net.info.construction in ("tent", "mlp"):
        # Their ranges are read from the last layer, which is no longer theirs.
        info = replace(info, ranges=ranges(net).as_data(), derived=True)
    return Network.assemble(deeper.hidden, deeper.last, deeper.index, info, None)


def padded_side_by_side(nets: Sequence[Network], inputs: int, first_inputs: Ints) -> Network:
    """`side_by_side` for networks of any depths and activations.

    Networks with the same activations are joined first, so that each such group is padded once.
    """
    members_of: dict[Activations, list[int]] = {}
    for n, net in enumerate(nets):
        members_of.setdefault(net.hidden.activations, []).append(n)
    if len(members_of) == 1:
        return side_by_side(nets, inputs, first_inputs)

    common, start_of = _common_activations(members_of)
    input_sizes, output_sizes = _typical_sizes(nets, inputs, first_inputs, common)
    groups = []
    for activations, members in members_of.items():
        group = side_by_side([nets[n] for n in members], inputs, first_inputs[members])
        start = start_of[activations]
        sizes = _Sizes(input_sizes, np.concatenate([output_sizes[n] for n in members]))
        groups.append(_padded(group, common[:start], common[start + len(activations) :], sizes))
    joined = side_by_side(groups, inputs, np.zeros(len(groups), int))

    # The outputs now come group by group. A permutation puts them back in the order of `nets`.
    rows = outputs_in_given_order(nets, np.concatenate(list(members_of.values())))
    permutation = sparse.eye_array(len(rows), format="csr")[rows]
    return in_a_row([joined, affine(permutation)])


def _common_activations(sequences: Collection[Activations]) -> tuple[Activations, dict[Activations, int]]:
    """A run of activations that holds each of the sequences in one piece, and where each starts in it.

    It opens with the longest run of ReLU layers that any sequence opens with, because inputs pass through those without
    rounding. ("relu", "relu") and ("relu", "tanh") give ("relu", "relu", "tanh"), with the starts 0 and 1.
    """
    openings = [tuple(takewhile(lambda name: name == "relu", sequence)) for sequence in sequences]
    common = max(openings, key=len)
    start_of = {}
    for sequence in sorted(sequences, key=len, reverse=True):
        # The sequence may run past the end of what there is so far, and then extends it.
        start = 0
        while common[start : start + len(sequence)] != sequence[: len(common) - start]:
            start += 1
        common += sequence[len(common) - start :]
        start_of[sequence] = start
    return common, start_of


def _padded(net: Network, before: Activations, after: Activations, sizes: _Sizes) -> Network:
    """The same function, with layers of these activations in front and behind."""
    if not (before or after):
        return net
    row = [net]
    if before:
        row.insert(0, identity_through(before, sizes.inputs))
    if after:
        row.append(identity_through(after, sizes.outputs))
    return in_a_row(row)


def _typical_sizes(
    nets: Sequence[Network], inputs: int, first_inputs: Ints, activations: Activations
) -> tuple[Floats, list[Floats]]:
    """Powers of two near the size of each of `inputs`, and for each network near the size of each output.

    A network is sampled on its meshes or its box. One with neither shares the inputs of the others, or else takes 1.
    """
    if set(activations) <= {"relu", "identity"}:  # These carry numbers of any size exactly.
        return np.ones(inputs), [np.ones(net.num_outputs) for net in nets]
    largest_inputs = np.zeros(inputs)
    largest_outputs: dict[int, Floats] = {}
    for n, net in enumerate(nets):
        if not (net.index or net.info.box):
            continue
        domain = InputSet(net, ())
        own_inputs = largest_inputs[first_inputs[n] :][: net.num_inputs]
        largest_outputs[n] = np.zeros(net.num_outputs)
        for x in chain(domain.nodes(_NODES_PER_BATCH), domain.random(_DOMAIN_SAMPLES)):
            np.maximum(own_inputs, _largest(x), out=own_inputs)
            np.maximum(largest_outputs[n], _largest(net(x).reshape(len(x), net.num_outputs)), out=largest_outputs[n])

    largest_inputs[largest_inputs == 0] = 1
    for n, net in enumerate(nets):
        if n not in largest_outputs:
            corner = largest_inputs[first_inputs[n] :][: net.num_inputs]
            x = np.linspace(-corner, corner, _DIAGONAL_SAMPLES)
            largest_outputs[n] = np.maximum(_largest(net(x).reshape(len(x), -1)), 1)
    return power_of_two_above(largest_inputs), [power_of_two_above(largest_outputs[n]) for n in range(len(nets))]


def _largest(samples: Floats) -> Floats:
    """(k,): the largest size in each column of `samples` (n, k), or 0 if there are none."""
    return abs(samples).max(axis=0, initial=0)
