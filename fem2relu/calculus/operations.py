"""Operations on networks: concatenation, parallelisation, linear combinations, minima and maxima.

Each takes its networks one by one, or as one list.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.builders.input_channel import split_channels
from fem2relu.builders.minmax import min_trees
from fem2relu.builders.planes import lower
from fem2relu.calculus.composability import checked_conditions
from fem2relu.calculus.conditions import conditions_side_by_side
from fem2relu.calculus.elementary import affine
from fem2relu.calculus.identities import identity
from fem2relu.calculus.joining import in_a_row
from fem2relu.calculus.padding import padded_side_by_side
from fem2relu.calculus.pruning import prune
from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.domain import domain
from fem2relu.network.network import Network
from fem2relu.support.arrays import offsets
from fem2relu.support.checks import as_floats, whole_number

Networks = Network | Iterable[Network]
#: A box as `Info` holds it: (low, high) for each input.
_Pairs = tuple[tuple[float, float], ...]

# At about 8 weights a term, a minimum then stays well within the weights that a result may have.
MAX_TERMS = 1 << 22

# A tree keeps a dense slope for each term, so long lists take trees of trees. A power of two wastes no layer.
_TERMS_PER_TREE = 64


def concatenate(*nets: Networks) -> Network:
    """Φ1 • Φ2 • …, which computes Φ1(Φ2(…)). Two networks give L1 + L2 − 1 layers, and up to M1 · M2 weights.

    A square, a product or an approximation is right only on a set. It is refused as Φ1 if the values of Φ2 leave that.
    """
    row = _inner_first(_listed(nets))
    return _concatenation(row, row, "concatenation")


def sparse_concatenate(*nets: Networks) -> Network:
    """Φ1 ⊙ Φ2 ⊙ … = Φ1 • identity • Φ2 • …. Two networks give L1 + L2 layers and at most 2 M1 + 2 M2 weights."""
    row = _inner_first(_listed(nets))
    identity_of_width = cache(identity)
    linked = row[:1]
    for net in row[1:]:
        linked += [identity_of_width(net.num_inputs), net]
    return _concatenation(row, linked, "sparse concatenation")


def parallel(*nets: Networks) -> Network:
    """x ↦ (Φ1(x), Φ2(x), …). At equal depth the weights add up; shallower networks are padded."""
    parts = _listed(nets)
    inputs = _common_count([net.num_inputs for net in parts], "inputs", "For separate inputs, use full_parallel.")
    first_inputs = np.zeros(len(parts), int)
    joined = padded_side_by_side(parts, inputs, first_inputs)
    joined = joined.with_info(conditions=conditions_side_by_side(parts, first_inputs))
    return _labelled(joined, "parallelisation", input_parts=parts, output_parts=parts)


def full_parallel(*nets: Networks) -> Network:
    """(x1, x2, …) ↦ (Φ1(x1), Φ2(x2), …). At equal depth the weights add up; shallower networks are padded."""
    parts = _listed(nets)
    first_inputs = offsets([net.num_inputs for net in parts])
    inputs = int(first_inputs[-1])
    joined = padded_side_by_side(parts, inputs, first_inputs[:-1])
    joined = _labelled(joined, "full parallelisation", input_parts=[], output_parts=parts)
    box = tuple(side for net in parts for side in _box_of(net, joined) or ())
    conditions = conditions_side_by_side(parts, first_inputs[:-1])
    return joined.with_info(box=box if len(box) == inputs else None, conditions=conditions)


def add(*nets: Networks, weights: ArrayLike | None = None) -> Network:
    """Σ weights[i] · Φi(x), by default the plain sum. No deeper and no larger than their parallelisation."""
    parts = _listed(nets)
    outputs = _common_count([net.num_outputs for net in parts], "outputs", "A sum needs the same number in each.")
    factors = np.ones(len(parts)) if weights is None else as_floats(weights, "The weights")
    if factors.shape != (len(parts),) or not np.isfinite(factors).all():
        raise InputError(f"Give one finite weight for each of the {len(parts)} networks, not {weights!r:.80}.")
    weighted_sum = affine(sparse.kron(factors[None], sparse.eye_array(outputs), format="csr"))
    return _reduced(parts, weighted_sum, "sum")


def scale(net: Network, factor: float) -> Network:
    """factor · Φ(x), in the same layers."""
    return add([net], weights=[factor]).with_info(construction="multiple")


def minimum(*nets: Networks) -> Network:
    """min(Φ1(x), …, Φk(x)), output by output and exactly, in ⌈log2 k⌉ more layers than the deepest."""
    return _extremum(_listed(nets), 1.0, "minimum")


def maximum(*nets: Networks) -> Network:
    """max(Φ1(x), …, Φk(x)), output by output and exactly, in ⌈log2 k⌉ more layers than the deepest."""
    return _extremum(_listed(nets), -1.0, "maximum")


def min_of(k: int) -> Network:
    """x ↦ min(x_1, …, x_k), with ⌈log2 k⌉ + 1 layers and O(k) weights."""
    k = whole_number(k, "k", 1, MAX_TERMS)
    return _extremum_of_inputs(k, outputs=1, sign=1.0).with_info(construction="minimum")


def max_of(k: int) -> Network:
    """x ↦ max(x_1, …, x_k), with ⌈log2 k⌉ + 1 layers and O(k) weights."""
    k = whole_number(k, "k", 1, MAX_TERMS)
    return _extremum_of_inputs(k, outputs=1, sign=-1.0).with_info(construction="maximum")


def _concatenation(row: list[Network], linked: list[Network], construction: str) -> Network:
    """The networks of `row`, inner first, joined as `linked` lists them with any identities between."""
    joined = in_a_row(linked).with_info(conditions=checked_conditions(row))
    return _labelled(joined, construction, input_parts=row[:1], output_parts=row[-1:])


def _extremum(parts: list[Network], sign: float, construction: str) -> Network:
    """sign · min(sign · Φi(x)), output by output."""
    outputs = _common_count([net.num_outputs for net in parts], "outputs", f"A {construction} needs the same number.")
    return _reduced(parts, _extremum_of_inputs(len(parts), outputs, sign), construction)


def _extremum_of_inputs(terms: int, outputs: int, sign: float) -> Network:
    """sign · min(sign · x), entry by entry, over `terms` vectors of `outputs` entries that are given end to end."""
    by_output = np.arange(terms * outputs).reshape(terms, outputs).T.ravel()
    row = [affine(sign * sparse.eye_array(len(by_output), format="csr")[by_output])]
    while terms > 1:
        sizes = [min(_TERMS_PER_TREE, terms - start) for start in range(0, terms, _TERMS_PER_TREE)]
        row.append(full_parallel([_min_tree(size) for size in sizes] * outputs))
        terms = len(sizes)
    row.append(affine(sign * sparse.eye_array(outputs)))
    return in_a_row(row)


@cache
def _min_tree(terms: int) -> Network:
    """x ↦ min(x_1, …, x_terms), as the compiler's tree over the planes x_j, which all pass through the origin."""
    origin = np.zeros(terms)
    tree = min_trees(np.eye(terms), np.array([terms]), np.zeros(1, int), 0.0)
    packed, _ = lower([tree], origin[None], split_channels(origin, len(tree)))
    # The tree ends in ρ(min). Given without activations, its last layer becomes an output layer, which has no ρ.
    return prune(Network([(layer.weight, layer.bias) for layer in packed.layers]))


def _reduced(parts: list[Network], reduction: Network, construction: str) -> Network:
    """x ↦ reduction(Φ1(x), Φ2(x), …). Its outputs mix those of the parts, so they have no names."""
    joined = parallel(parts)
    result = in_a_row([joined, reduction]).with_info(conditions=joined.info.conditions)
    return _labelled(result, construction, input_parts=parts, output_parts=parts[:1]).with_info(names=None)


def _labelled(
    net: Network, construction: str, input_parts: Sequence[Network], output_parts: Sequence[Network]
) -> Network:
    """`net` with the axes and box of the parts that read its input, and the names of those that give its outputs."""
    axes = {part.info.axes for part in input_parts} - {""}
    names = tuple(name for part in output_parts for name in part.names or ())
    return net.with_info(
        construction=construction,
        box=_enclosing_box(input_parts, net),
        axes=axes.pop() if len(axes) == 1 else "",
        names=names if len(set(names)) == net.num_outputs else None,
        scalar=output_parts[0].info.scalar,
    )


def _enclosing_box(parts: Sequence[Network], whole: Network) -> _Pairs | None:
    """The least box around those of the parts, unless one has a mesh to say where the whole is meant to be used."""
    boxes = [_box_of(part, whole) for part in parts]
    if not any(boxes) or any(part.index and not box for part, box in zip(parts, boxes, strict=True)):
        return None
    ends = np.array([box for box in boxes if box])
    return Box(ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)).pairs


def _box_of(part: Network, whole: Network) -> _Pairs | None:
    """The part's own box. If the whole has dropped the part's meshes with its index, a box around those."""
    return domain(part).pairs if part.index and not whole.index else part.info.box


def _listed(given: Sequence[Networks]) -> list[Network]:
    """One or more networks, from the arguments of an operation: the networks themselves, or one list of them."""
    parts: Iterable[object] = given
    if len(given) == 1 and isinstance(given[0], Iterable) and np.iterable(given[0]):
        parts = given[0]
    nets = []
    for n, net in enumerate(parts, 1):
        if not isinstance(net, Network):
            raise InputError(
                f"Part {n} is a {type(net).__name__}, not a Network. Compile a function first, "
                "and write a constant as calculus.affine(zeros, value)."
            )
        nets.append(net)
    if not nets:
        raise InputError("There are no networks to combine. Give at least one.")
    return nets


def _common_count(counts: Sequence[int], what: str, remedy: str) -> int:
    """The number of inputs or outputs, which must be the same for each network."""
    for n, count in enumerate(counts, 1):
        if count != counts[0]:
            raise InputError(f"Network 1 has {counts[0]} {what}, but network {n} has {count}. {remedy}")
    return counts[0]


def _inner_first(nets: list[Network]) -> list[Network]:
    """The networks of a concatenation in the order in which they run. Each must fit the next."""
    for n, (outer, inner) in enumerate(pairwise(nets), 1):
        if outer.num_inputs != inner.num_outputs:
            raise InputError(
                f"Network {n} takes {outer.num_inputs} inputs, but network {n + 1} gives {inner.num_outputs} outputs. "
                "List the outer network first."
            )
    return nets[::-1]
