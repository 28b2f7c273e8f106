"""Minima and maxima, by the compiler's min trees."""

from functools import cache

import numpy as np
from scipy import sparse

from fem2relu.builders.input_channel import split_channels
from fem2relu.builders.minmax import min_trees
from fem2relu.builders.planes import lower
from fem2relu.calculus.checks import all_equal, networks
from fem2relu.calculus.joining import in_a_row
from fem2relu.calculus.operations import Parts, affine, full_parallel, labelled, parallel
from fem2relu.calculus.pruning import prune
from fem2relu.network.network import Network
from fem2relu.support.checks import whole_number

MAX_TERMS = 1 << 22

# A tree keeps a dense slope for each term, so long lists take trees of trees. A power of two wastes no layer.
TERMS_A_TREE = 64


def minimum(*nets: Parts) -> Network:
    """min(Φ1(x), …, Φk(x)), output by output and exactly, in ⌈log2 k⌉ more layers than the deepest."""
    return _extremum(networks(nets), 1.0, "minimum")


def maximum(*nets: Parts) -> Network:
    """max(Φ1(x), …, Φk(x)), output by output and exactly, in ⌈log2 k⌉ more layers than the deepest."""
    return _extremum(networks(nets), -1.0, "maximum")


def min_of(k: int) -> Network:
    """x ↦ min(x_1, …, x_k), with ⌈log2 k⌉ + 1 layers and O(k) weights."""
    return _trees(whole_number(k, "k", 1, MAX_TERMS), 1, 1.0).with_info(construction="minimum")


def max_of(k: int) -> Network:
    """x ↦ max(x_1, …, x_k), with ⌈log2 k⌉ + 1 layers and O(k) weights."""
    return _trees(whole_number(k, "k", 1, MAX_TERMS), 1, -1.0).with_info(construction="maximum")


def _extremum(nets: list[Network], sign: float, construction: str) -> Network:
    outputs = all_equal([net.num_outputs for net in nets], "outputs", f"A {construction} needs the same number.")
    result = in_a_row([parallel(nets), _trees(len(nets), outputs, sign)])
    return labelled(result, construction, nets, nets[:1], named=False)


def _trees(terms: int, outputs: int, sign: float) -> Network:
    """sign · min(sign · x) over `terms` vectors of `outputs` entries, given end to end."""
    by_output = np.arange(terms * outputs).reshape(terms, outputs).T.ravel()
    row = [affine(sign * sparse.eye_array(len(by_output), format="csr")[by_output])]
    while terms > 1:
        full, rest = divmod(terms, TERMS_A_TREE)
        trees = [_tree(size) for size in [TERMS_A_TREE] * full + [rest] * (rest > 0)]
        row.append(full_parallel(trees * outputs))
        terms = len(trees)
    return in_a_row([*row, affine(sign * sparse.eye_array(outputs))])


@cache
def _tree(terms: int) -> Network:
    chain = min_trees(np.eye(terms), np.array([terms]), np.zeros(1), 0.0)
    stack, _ = lower([chain], np.zeros((1, terms)), split_channels(np.zeros(terms), len(chain)))
    # The tree ends in ρ(min), and an output layer has no ρ.
    return prune(Network([layer[:2] for layer in stack.layers]))
