"""t and t² as sums of neurons with an activation of any order, by central differences of its powers."""

from math import factorial
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from fem2relu.support.arrays import Floats


class NeuronSum(NamedTuple):
    """The function t ↦ Σ weights · ρ(slopes · t + shifts), for some activation ρ. Each array is (neurons,)."""

    slopes: Floats
    shifts: Floats
    weights: Floats


def central_difference(order: int) -> tuple[Floats, Floats]:
    """The shifts and the weights of the central difference of this order. Order 2 gives [1, 0, −1] and [1, −2, 1]."""
    k = np.arange(order + 1)
    return order / 2 - k, (-1.0) ** k * comb(order, k).round()


def power_rule(order: int, power: int) -> NeuronSum:
    """t^power as a sum of neurons with an activation of this order q, for power 1 or 2. A square has a constant added.

    Both ρ^q and the sigmoidal functions have ρ(t) + (−1)^q ρ(−t) = t^q, and central differences lower that power.
    The neurons come in pairs, with the slopes 1 and −1.
    """
    shifts, weights = central_difference(order - power)
    weights = weights * factorial(power) / factorial(order)
    return NeuronSum(np.tile([1.0, -1.0], len(shifts)), np.kron(shifts, [1, -1]), np.kron(weights, [1, (-1) ** order]))
