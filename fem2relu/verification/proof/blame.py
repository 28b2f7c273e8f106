"""Which kink to cut a piece along: the one that the slack of the backward bound is traced to."""

from fem2relu.support.corner_vectors import constant, larger, read, total
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import outlined
from fem2relu.verification.proof.backward import penalty
from fem2relu.verification.proof.forward import Enclosures
from fem2relu.verification.proof.graphs import GraphStack

#: Stands for no neuron.
NONE = -1
# A neuron with this many readers is shared, as in a dense layer. Those of a fan have at most a few.
_MANY_READERS = 16


@outlined
def worst_kink(graphs: GraphStack, first: int, count: int, known: Enclosures, begun: int) -> tuple[int, float]:
    """The neuron with the most blame among those whose kink is flat, or NONE, and the blame of all of them.

    It is a shared one if there is any: resolving that serves many terms at once. But the kink `begun` comes first, as
    cuts of tetrahedra along two kinks in turn need never end. It needs `upper_bound` and `count_readers` first.
    """
    starts = pointer(graphs.starts)
    sources = pointer(graphs.sources)
    weights = pointer(graphs.weights)
    facts = known.facts
    for j in range(count):
        facts[j].blame = 0.0
        facts[j].is_shared = known.readers[j] >= _MANY_READERS
    culprit = NONE
    explained = 0.0
    for j in range(count - 1, -1, -1):
        own = facts[j]
        if not known.readers[j] or own.gap == 0:
            continue
        if own.factor != 0 and not own.is_on:
            argument = read(known.values, j)
            loss = own.passed * argument - own.factor * larger(argument, constant(0.0))
            own.blame += max(total(loss + penalty(known, j) if own.factor > 0 else loss), 0.0)
        if own.blame == 0:
            continue
        if not own.is_bent:
            explained += own.blame
            if culprit == NONE or (own.is_shared, own.blame) > (facts[culprit].is_shared, facts[culprit].blame):
                culprit = j
            continue
        gaps = 0.0
        for term in range(starts[first + j], starts[first + j + 1]):
            if weights[term] != 0:
                gaps += abs(weights[term]) * facts[sources[term]].gap
        for term in range(starts[first + j], starts[first + j + 1]):
            if weights[term] != 0 and gaps > 0:
                source = facts[sources[term]]
                source.blame += own.blame * (abs(weights[term]) * source.gap / gaps)
                source.is_shared |= own.is_shared
    is_unfinished = begun != NONE and facts[begun].blame > 0 and not facts[begun].is_bent
    return begun if is_unfinished else culprit, explained
