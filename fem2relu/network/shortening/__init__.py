"""The same function with fewer neurons, found in the weights: what only a network of ReLU layers needs is taken out.

- A chain of folds becomes one neuron, whose activation is the broken line through the parabola: see `squares`.
- A neuron that only carries another to the next layer is skipped.
- ρ(z) and ρ(−z) become z, where only their difference is read.

Only the first changes any rounding. `rewriting` has the tools, and `driver` the order of the steps.
"""

from fem2relu.network.shortening.driver import shortened

__all__ = ["shortened"]
