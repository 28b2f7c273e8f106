"""Operations on networks: concatenation, parallelisation, linear combinations, minima and maxima.

Each takes its networks one by one, or as one list. Their error bounds and ranges are carried through: see `claims`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.builders.input_channel import split_channels
from fem2relu.builders.minmax import min_trees
from fem2relu.builders.planes import lower
from fem2relu.calculus.claims import Claims, sum_roundings
from fem2relu.calculus.composability import checked_conditions
from fem2relu.calculus.composed_claims import claims_in_a_row
from fem2relu.calculus.conditions import conditions_side_by_side
from fem2relu.calculus.elementary import affine
from fem2relu.calculus.identities import identity
from fem2relu.calculus.joining import in_a_row, refuse_overflow
from fem2relu.calculus.operands import checked_operands, networks_among, shared_names
from fem2relu.calculus.output_ranges import Ranges
from fem2relu.calculus.padding import padded_side_by_side
from fem2relu.calculus.pruning import prune
from fem2relu.calculus.sharing import shared_side_by_side
from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.domain import domain
from fem2relu.network.error_budget import EXACT
from fem2relu.network.evaluation.dense import DENSE_ACTIVATIONS
from fem2relu.network.network import Network
from fem2relu.network.nodal import nodal_degree
from fem2relu.support.arrays import Floats, offsets
from fem2relu.support.checks import as_floats, whole_number

Networks = Network | Iterable[Network]
#: A box as `Info` holds it: (low, high) for each input.
_Pairs = tuple[tuple[float, float], ...]

# At about 8 weights a term, a minimum then stays well within the weights that a result may have.
MAX_TERMS = 1 << 22

# A tree keeps a dense slope for each term, so long lists take trees of trees. A power of two wastes no layer.
_TERMS_PER_TREE = 64


class Joined(NamedTuple):
    """Networks of the same inputs as one, with their outputs end to end, and what is known of those."""

    parts: Sequence[Network]
    net: Network
    claims: Claims

    @classmethod
    def of(cls, parts: Sequence[Network], *, needs_ranges: bool = False) -> "Joined":
        """Parts that begin with the same layers share them."""
        _common_inputs(parts)
        first_inputs = np.zeros(len(parts), int)
        net = shared_side_by_side(parts).with_info(conditions=conditions_side_by_side(parts, first_inputs))
        net = _labelled(net, "", input_parts=parts, output_parts=parts)
        return cls(parts, net, Claims.side_by_side(parts, net, first_inputs, needs_ranges=needs_ranges))

    def followed_by(self, outer: Network, construction: str, claims: Claims) -> Network:
        """x ↦ outer(Φ1(x), Φ2(x), …), with these claims. Its outputs mix those of the parts, so they have no names."""
        whole = in_a_row([self.net, outer])
        # The few neurons of `outer` hardly add to the parameters of an MLP.
        is_dense = self.net.info.dense and set(outer.hidden.activations) <= set(DENSE_ACTIVATIONS)
        info = replace(self.net.info, construction=construction, names=None, dense=is_dense)
        return claims.put_on(Network.assemble(whole.hidden, whole.last, whole.index, info, None))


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
    inputs = _common_inputs(parts)
    first_inputs = np.zeros(len(parts), int)
    joined = padded_side_by_side(parts, inputs, first_inputs)
    joined = joined.with_info(conditions=conditions_side_by_side(parts, first_inputs))
    joined = _labelled(joined, "parallelisation", input_parts=parts, output_parts=parts)
    return Claims.side_by_side(parts, joined, first_inputs).put_on(joined)


def full_parallel(*nets: Networks) -> Network:
    """(x1, x2, …) ↦ (Φ1(x1), Φ2(x2), …). At equal depth the weights add up; shallower networks are padded."""
    parts = _listed(nets)
    first_inputs = offsets([net.num_inputs for net in parts])
    inputs = int(first_inputs[-1])
    joined = padded_side_by_side(parts, inputs, first_inputs[:-1])
    joined = _labelled(joined, "full parallelisation", input_parts=[], output_parts=parts)
    box = tuple(side for net in parts for side in _box_of(net, joined) or ())
    conditions = conditions_side_by_side(parts, first_inputs[:-1])
    joined = joined.with_info(box=box if len(box) == inputs else None, conditions=conditions)
    return Claims.side_by_side(parts, joined, first_inputs[:-1]).put_on(joined)


def add(*nets: Networks, weights: ArrayLike | None = None) -> Network:
    """Σ weights[i] · Φi(x), by default the plain sum. No deeper and no larger than their parallelisation."""
    parts = _listed(nets)
    outputs = _common_count([net.num_outputs for net in parts], "outputs", "A sum needs the same number in each.")
    factors = np.ones(len(parts)) if weights is None else as_floats(weights, "The weights")
    if factors.shape != (len(parts),) or not np.isfinite(factors).all():
        raise InputError(f"Give one finite weight for each of the {len(parts)} networks, not {weights!r:.80}.")
    weight = sparse.kron(factors[None], sparse.eye_array(outputs), format="csr")
    return linear_combination(parts, weight, np.zeros(outputs), "sum" if len(parts) > 1 else "multiple")


def scale(net: Network, factor: float) -> Network:
    """factor · Φ(x), in the same layers."""
    return add([net], weights=[factor])


def linear_combination(parts: Sequence[Network], weight: sparse.csr_array, bias: Floats, construction: str) -> Network:
    """x ↦ weight @ (Φ1(x), Φ2(x), …) + bias. Compiled parts with the same hidden layers give another such network."""
    joined = Joined.of(parts)
    outer = affine(weight, bias)
    weight = outer.layers[0].weight
    inner_weight, inner_bias, _ = joined.net.layers[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        last_weight = weight @ inner_weight
        last_bias = weight @ inner_bias + bias
    refuse_overflow(last_weight, last_bias)
    result = _before_new_outputs(joined, construction).with_output(last_weight, last_bias, gradient_bound=None)

    # An output that only repeats one of a part, times a power of two, rounds as that does.
    mantissas, _ = np.frexp(weight.sum(axis=1))
    is_rounded = (np.diff(weight.indptr) > 1) | (bias != 0) | (abs(mantissas) > 0.5)
    terms = abs(weight.sign()) @ np.diff(inner_weight.indptr)
    claims = joined.claims.mapped(weight, bias, is_rounded * sum_roundings(terms, result.info.dtype))
    return claims.put_on(result)


def minimum(*nets: Networks | ArrayLike) -> Network:
    """min(Φ1(x), …, Φk(x)), output by output and exactly, in ⌈log2 k⌉ more layers than the deepest.

    Numbers may be among them, for one more layer. A single output stands for all.
    """
    return _extremum(_unpacked(nets), 1.0, "minimum")


def maximum(*nets: Networks | ArrayLike) -> Network:
    """max(Φ1(x), …, Φk(x)), as `minimum`."""
    return _extremum(_unpacked(nets), -1.0, "maximum")


def min_of(k: int) -> Network:
    """x ↦ min(x_1, …, x_k), with ⌈log2 k⌉ + 1 layers and O(k) weights."""
    k = whole_number(k, "k", 1, MAX_TERMS)
    return _extremum_of_inputs(k, outputs=1, sign=1.0).with_info(construction="minimum", error_budget=EXACT)


def max_of(k: int) -> Network:
    """x ↦ max(x_1, …, x_k), with ⌈log2 k⌉ + 1 layers and O(k) weights."""
    k = whole_number(k, "k", 1, MAX_TERMS)
    return _extremum_of_inputs(k, outputs=1, sign=-1.0).with_info(construction="maximum", error_budget=EXACT)


def _concatenation(row: list[Network], linked: list[Network], construction: str) -> Network:
    """The networks of `row`, inner first, joined as `linked` lists them with any identities between."""
    joined = in_a_row(linked).with_info(conditions=checked_conditions(row))
    joined = _labelled(joined, construction, input_parts=row[:1], output_parts=row[-1:])
    # The slopes of a deep network may overflow, which leaves the result with no bound.
    with np.errstate(over="ignore", invalid="ignore"):
        return claims_in_a_row(row, joined).put_on(joined)


def _before_new_outputs(joined: Joined, construction: str) -> Network:
    """The joined network, with the `info` and the basis that a linear combination of its outputs has."""
    parts, net, _ = joined
    first = parts[0]
    info = replace(net.info, construction=construction, names=None)
    basis = None
    if net.hidden is first.hidden and all(part.info.degree is not None or part.info.dense for part in parts):
        # It is a network of the first one's kind, for a field that no file, problem or snapshot holds.
        degrees = [part.info.degree for part in parts if part.info.degree is not None]
        degree = max(degrees) if len(degrees) == len(parts) else None
        info = replace(first.info, degree=degree, band=info.band, names=None, scalar=info.scalar)
        info = replace(info, source=None, problem=None, samples=None, leave_one_out=None)
        basis = first.basis
    elif len(net.charts) > 1 and all(map(_is_linear_on_cells, parts)):
        info = replace(info, degree=1)
    return Network.assemble(net.hidden, net.last, net.index, info, basis)


def _is_linear_on_cells(net: Network) -> bool:
    """Whether the network is continuous, and affine wherever no facet of its meshes passes."""
    has_tents = any(chart.tents is not None for chart in net.charts)
    return net.info.degree == nodal_degree(net.info) == 1 and not has_tents


def _extremum(given: Sequence[object], sign: float, construction: str) -> Network:
    """sign · min(sign · Φi(x)), output by output, over networks and numbers."""
    operands, outputs = checked_operands(given, construction)
    parts = [net if net.num_outputs == outputs else net[[0] * outputs] for net in networks_among(operands)]
    numbers = [np.broadcast_to(sign * each, outputs) for each in operands if not isinstance(each, Network)]
    joined = Joined.of(parts)
    terms = np.diff(joined.net.last.rows.indptr).max()
    outer = _extremum_of_inputs(len(parts), outputs, sign)
    # Each layer of the tree rounds a difference and a sum.
    claims = joined.claims.extreme(len(parts), sign, 2 * outer.num_layers * sum_roundings(terms))
    if numbers:
        limit = sign * np.min(numbers, axis=0)
        # min(t, c) = c − ρ(c − t).
        minus_sign = -sign * sparse.eye_array(outputs)
        outer = in_a_row([outer, Network([(minus_sign, sign * limit), (minus_sign, limit)])])
        claims = claims.beside(Ranges.between(limit, limit)).extreme(2, sign, 2 * sum_roundings(terms))
    result = joined.followed_by(outer, construction, claims)
    names = shared_names(networks_among(operands), outputs) if numbers else None
    # Matrix products would lose the gradient at the kinks of the values that a tree carries.
    return result.with_info(names=names, dense=result.info.dense and len(parts) == 1)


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


def _labelled(
    net: Network, construction: str, input_parts: Sequence[Network], output_parts: Sequence[Network]
) -> Network:
    """`net` with the box and the input names of the parts that read its input, and the output names of the others."""
    axes = {part.info.axes for part in input_parts} - {""}
    input_names = {part.info.input_names for part in input_parts} - {None}
    names = tuple(name for part in output_parts for name in part.names or ())
    return net.with_info(
        construction=construction,
        box=_enclosing_box(input_parts, net),
        axes=axes.pop() if len(axes) == 1 and not input_names else "",
        input_names=input_names.pop() if len(input_names) == 1 else None,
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
    nets = []
    for n, net in enumerate(_unpacked(given), 1):
        if not isinstance(net, Network):
            raise InputError(
                f"Part {n} is a {type(net).__name__}, not a Network. Compile a function first, "
                "and write a constant as calculus.affine(zeros, value)."
            )
        nets.append(net)
    return nets


def _unpacked(given: Sequence[object]) -> Sequence[object]:
    """The arguments of an operation, or the entries of the one list among them. There must be some."""
    parts = given
    if len(given) == 1 and isinstance(given[0], Iterable) and np.iterable(given[0]):
        parts = list(given[0])
    if not parts:
        raise InputError("There are no networks to combine. Give at least one.")
    return parts


def _common_inputs(parts: Sequence[Network]) -> int:
    """The number of inputs, which must be the same for each network."""
    return _common_count([net.num_inputs for net in parts], "inputs", "For separate inputs, use full_parallel.")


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
