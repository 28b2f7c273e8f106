"""The arithmetic of a spline's ReLU network: one fold a layer, or all folds in a fixed number of stages."""

from math import ceil
from typing import NamedTuple

from fem2relu.builders.arithmetic import multiply, sawtooth, square
from fem2relu.builders.circuit import Signal
from fem2relu.builders.shallow_arithmetic import shallow_multiply, shallow_sawtooth, shallow_square

# In two stages, a sawtooth over n cells has about √n neurons.
_SAWTOOTH_STAGES = 2


def stages_for(order: int, dim: int) -> int:
    """The stages at which products cost less than the coefficients of splines along `dim` axes, as the error δ falls.

    Those are δ^(−dim/order), and a product has δ^(−1/(2 stages)) weights. One stage is added to what makes them equal.
    """
    return ceil(order / (2 * max(dim, 1))) + 1


class FoldArithmetic(NamedTuple):
    """Operations on the unit range. Each gives the same function at any number of stages."""

    #: The levels of a square or a product, which set its error.
    levels: int
    #: None for one fold a layer, which takes the fewest weights.
    stages: int | None = None

    def sawtooth(self, t: Signal, teeth: int, length: float) -> Signal:
        """2^teeth pieces on [0, length], in one neuron an entry."""
        if self.stages is None:
            return sawtooth(t, teeth, length).relu()
        return shallow_sawtooth(t, teeth, length, _SAWTOOTH_STAGES)

    def square(self, t: Signal) -> Signal:
        """t², in one neuron an entry."""
        return square(t, self.levels).relu() if self.stages is None else shallow_square(t, self.levels, self.stages)

    def multiply(self, x: Signal, y: Signal) -> Signal:
        """x·y, in one neuron an entry."""
        return multiply(x, y, self.levels) if self.stages is None else shallow_multiply(x, y, self.levels, self.stages)
