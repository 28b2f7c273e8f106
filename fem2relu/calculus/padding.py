"""Pad networks with identity layers: to a given depth, or until networks of any activations fit side by side."""

from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np
from scipy import sparse

from fem2relu.calculus.elementary import affine
from fem2relu.calculus.identities import MAX_LAYERS, identity_through
from fem2relu.calculus.joining import in_a_row, side_by_side
from fem2relu.errors import InputError
from fem2relu.network.activations import parse_activation
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints, offsets, runs
from fem2relu.support.checks import whole_number

#: The activations of a network's hidden layers, first to last.
Activations = tuple[str, ...]

# The sizes of a network's values are needed only roughly, so they are taken from at most this many cells of its mesh,
_SAMPLED_CELLS = 256
# or, without a mesh, from this many points on the diagonal of [−1, 1]^d.
_SAMPLED_POINTS = 9


def pad(net: Network, layers: int) -> Network:
    """The same function with this many layers. Its outputs pass through ReLU layers, which is exact."""
    if not isinstance(net, Network):
        raise InputError(f"pad takes a Network, not a {type(net).__name__}.")
    extra = whole_number(layers, "layers", net.num_layers, MAX_LAYERS) - net.num_layers
    deeper = _padded(net, (), ("relu",) * extra)
    return Network.assemble(deeper.hidden, deeper.last, deeper.index, net.info, None)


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
    groups = []
    for activations, members in members_of.items():
        group = side_by_side([nets[n] for n in members], inputs, first_inputs[members])
        start = start_of[activations]
        groups.append(_padded(group, common[:start], common[start + len(activations) :]))
    joined = side_by_side(groups, inputs, np.zeros(len(groups), int))

    # The outputs now come group by group. A permutation puts them back in the order of `nets`.
    grouped_order = np.concatenate(list(members_of.values()))
    output_counts = np.array([net.num_outputs for net in nets])
    wanted_places = runs(offsets(output_counts)[grouped_order], output_counts[grouped_order])
    permutation = sparse.eye_array(len(wanted_places), format="csr")[np.argsort(wanted_places)]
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


def _padded(net: Network, before: Activations, after: Activations) -> Network:
    """The same function, with layers of these activations in front and behind."""
    if not (before or after):
        return net
    if any(parse_activation(name).order > 1 for name in {*before, *after}):
        input_sizes, output_sizes = _typical_sizes(net)
    else:
        input_sizes = np.ones(net.num_inputs)
        output_sizes = np.ones(net.num_outputs)
    row = [net]
    if before:
        row.insert(0, identity_through(before, input_sizes))
    if after:
        row.append(identity_through(after, output_sizes))
    return in_a_row(row)


def _typical_sizes(net: Network) -> tuple[Floats, Floats]:
    """Powers of two near the size of each input and of each output: on the network's first mesh, or else at least 1."""
    chart = net.index.charts[0] if net.index and net.index.charts else None
    if chart and chart.embedding is None:
        mesh = chart.mesh
        stride = len(mesh.cells) // _SAMPLED_CELLS + 1
        x = mesh.points[mesh.cells[::stride]].mean(axis=1)
        least = 0.0
    else:
        x = np.linspace(-np.ones(net.num_inputs), 1, _SAMPLED_POINTS)
        least = 1.0
    return _powers_of_two_above(x, least), _powers_of_two_above(net(x).reshape(len(x), -1), least)


def _powers_of_two_above(samples: Floats, least: float) -> Floats:
    """For each column of `samples` (n, k), the next power of two above `least` and above the size of every entry."""
    _, exponents = np.frexp(np.maximum(abs(samples).max(axis=0), least))
    return np.ldexp(1.0, exponents)
