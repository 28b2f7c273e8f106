"""Splitting a maximum: for c > 0, g + c · ρ(z) is the larger of g and g + c · z, so a bound on both is one on it.

That pays if z cancels g, as in max(a, b) = a + ρ(b − a). The tents of an MLP are then bounded one by one, each with
cuts along its own few kinks. All here need `enclose` first.
"""

from fem2relu.support.jit import outlined
from fem2relu.verification.proof.backward import replace_by_argument, set_output, start_sum
from fem2relu.verification.proof.blame import NONE
from fem2relu.verification.proof.double_words import exact_product
from fem2relu.verification.proof.forward import Enclosures
from fem2relu.verification.proof.graphs import GraphStack
from fem2relu.verification.proof.pieces import PieceStack, copy_piece, drop_unread

# A cut along a shared kink comes first if this share of all terms depends on it. It may well drop most of those.
_MOST_FOLLOWING = 0.6


@outlined
def expand_sums(graphs: GraphStack, first: int, count: int, known: Enclosures) -> tuple[int, int]:
    """In the sum, replace those of the first `count` neurons by their arguments that are on, where nothing is rounded.

    Return the last of those that stay, or NONE, and their number.
    """
    last = NONE
    staying = 0
    for j in range(count - 1, -1, -1):
        own = known.facts[j]
        if own.factor == 0:
            continue
        is_exact = own.is_on
        for term in range(graphs.starts[first + j], graphs.starts[first + j + 1] * is_exact):
            is_exact &= exact_product(own.factor, graphs.weights[term])[1] == 0
        if is_exact:
            replace_by_argument(graphs, first, known, j)
        else:
            last = max(last, j)
            staying += 1
    return last, staying


@outlined
def _cancels(graphs: GraphStack, first: int, known: Enclosures, j: int, term: int) -> bool:
    """Whether this term of neuron j takes its source out of the sum. An expanded one is known by its last term."""
    change = known.facts[j].factor * graphs.weights[term]
    k = graphs.sources[term]
    while change != 0 and known.facts[k].is_on and known.facts[k].factor == 0:
        last = graphs.starts[first + k + 1] - 1
        while last >= graphs.starts[first + k] and graphs.weights[last] == 0:
            last -= 1
        if last < graphs.starts[first + k]:
            return False
        change *= graphs.weights[last]
        k = graphs.sources[last]
    return change != 0 and known.facts[k].factor == -change


@outlined
def is_maximum(graphs: GraphStack, first: int, known: Enclosures, j: int) -> bool:
    """Whether the argument of neuron j cancels other terms of the sum, after `expand_sums`."""
    for term in range(graphs.starts[first + j], graphs.starts[first + j + 1]):
        if _cancels(graphs, first, known, j, term):
            return True
    return False


@outlined
def choose_maximum(graphs: GraphStack, first: int, count: int, known: Enclosures, sign: float, kink: int) -> int:
    """The neuron at which to split `sign` times the output, which becomes the sum.

    It is NONE if there is no maximum, or if a cut along the kink of the neuron `kink` would serve both of its parts.
    """
    facts = known.facts
    start_sum(known, count, 1.0)
    last, staying = expand_sums(graphs, first, count, known)
    if last == NONE or facts[last].is_on or sign * facts[last].factor < 0 or not facts[last].is_bent:
        return NONE
    if staying > 1 and not is_maximum(graphs, first, known, last):
        return NONE

    in_first = in_second = False
    following = 0
    for j in range(last):
        follows = j == kink
        for term in range(graphs.starts[first + j], graphs.starts[first + j + 1] * (j > kink)):
            follows |= (graphs.weights[term] != 0) & facts[graphs.sources[term]].follows
        facts[j].follows = follows
        following += follows * (graphs.starts[first + j + 1] - graphs.starts[first + j])
        in_first |= follows and facts[j].factor != 0
    if facts[kink].is_shared and following > _MOST_FOLLOWING * (graphs.starts[first + last] - graphs.starts[first]):
        return NONE
    for term in range(graphs.starts[first + last], graphs.starts[first + last + 1]):
        if graphs.weights[term] != 0 and not _cancels(graphs, first, known, last, term):
            in_second |= facts[graphs.sources[term]].follows
    return NONE if in_first and in_second else last


@outlined
def split_maximum(graphs: GraphStack, pieces: PieceStack, top: int, neuron: int) -> None:
    """Put two pieces in place of the last: the sum without this neuron, and with its argument in place of its value."""
    known = pieces.known
    count = pieces.records[top].rows
    factor = known.facts[neuron].factor
    known.facts[neuron].factor = 0.0
    set_output(graphs, pieces.records[top].first, count, known)
    copy_piece(graphs, pieces, top)

    first = pieces.records[top + 1].first
    known.facts[neuron].factor = factor
    replace_by_argument(graphs, first, known, neuron)
    expand_sums(graphs, first, neuron, known)
    set_output(graphs, first, count, known)
    drop_unread(graphs, pieces, top)
    drop_unread(graphs, pieces, top + 1)
