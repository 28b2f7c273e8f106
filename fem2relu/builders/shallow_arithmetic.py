"""The sawtooth, squares and products of `arithmetic` in a number of layers that does not grow with their levels.

One *stage* does m folds at once, with b = 2^m ramps ρ(t − j/b). Their sums give the zigzag Z of b pieces, and the
broken line G through t − t² at the multiples of 1/b. Since t − t² = G(t) + (Z − Z²)/b², the next stage goes on with Z.
So N levels in r stages give the same f_N, in 2r layers and with about 4r · 2^(N/r) weights.

Signals are on the unit range.
"""

import numpy as np
from scipy import sparse

from fem2relu.builders.circuit import Signal, stack
from fem2relu.support.arrays import Floats


def shallow_sawtooth(t: Signal, teeth: int, length: float, stages: int) -> Signal:
    """F_n(t), with 2^n pieces on [0, length] and zero outside, in two layers a stage."""
    for folds in _shared_out(teeth, stages):
        if folds:
            pieces = 2**folds
            # The last ramp, at `length`, levels the zigzag off.
            t = _sums(_ramps(t, length * np.arange(pieces + 1) / pieces), np.append(_zigzag_bends(pieces), pieces))
        else:
            t = t.relu()
        t = t.relu()
    return t


def shallow_square(t: Signal, levels: int, stages: int) -> Signal:
    """f_N(t), in two layers a stage. It lies between t² and t² + value_error(N)."""
    value = None
    height = 1.0
    for folds in _shared_out(levels, stages):
        pieces = 2**folds
        ramps = _ramps(t, np.arange(pieces) / pieces)
        # The slope of the broken line through t² starts at 1/b, and grows by 2/b at each knot. G is t less that line.
        bends = np.full(pieces, 2 / pieces)
        bends[0] = 1 / pieces
        if value is None:
            value = _sums(ramps, bends).relu()
        else:
            bends[0] -= 1
            value = (value + height * _sums(ramps, bends)).relu()
        t = _sums(ramps, _zigzag_bends(pieces)).relu()
        height /= pieces**2
    assert value is not None
    return value


def shallow_multiply(x: Signal, y: Signal, levels: int, stages: int) -> Signal:
    """x·y within value_error(N), in one neuron an entry. Takes two layers a stage, and three more."""
    half_difference = (x - y) / 2
    # The distance gets a neuron, so that each ramp reads one weight.
    halves = stack([((x + y) / 2).relu(), half_difference.relu() + (-half_difference).relu()]).relu()
    squares = shallow_square(halves, levels, stages)
    return (squares[: len(x)] - squares[len(x) :]).relu()


def shallow_product_weights(levels: int, stages: int) -> int:
    """About the weights of one entry of `shallow_multiply`: four for each ramp of its two squares."""
    return 8 * sum(2**folds for folds in _shared_out(levels, stages))


def _shared_out(folds: int, stages: int) -> list[int]:
    """The folds of each stage. 7 in 3 stages are [2, 2, 3]: the last needs no zigzag, and so is the cheapest."""
    return [(folds + stage) // stages for stage in range(stages)]


def _ramps(t: Signal, knots: Floats) -> Signal:
    """ρ(t − knot) for the first entry of t and each knot, and then for the next entry."""
    return (t[np.arange(len(t)).repeat(len(knots))] - np.tile(knots, len(t))).relu()


def _sums(ramps: Signal, bends: Floats) -> Signal:
    """For each entry of the argument of `_ramps`, the broken line whose slope changes by `bends` at the knots."""
    return ramps.mapped(sparse.kron(sparse.eye_array(len(ramps) // len(bends)), bends[None], format="csr"))


def _zigzag_bends(pieces: int) -> Floats:
    """The changes of slope of the zigzag with this many pieces, at the start of each."""
    bends = 2.0 * pieces * (-1) ** np.arange(pieces)
    bends[0] = pieces
    return bends
