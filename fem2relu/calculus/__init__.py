"""The calculus of networks: small networks given by formulas, and operations that combine any networks into one.

A compiled part keeps its index, and with it its mesh, wherever it reads an affine function of the input.
"""

from fem2relu.calculus.algebra import multiply, power
from fem2relu.calculus.elementary import affine, bit_product, hat, product, sawtooth, square
from fem2relu.calculus.identities import approximate_identity, identity
from fem2relu.calculus.identity_weights import IdentityWeights, identity_weights
from fem2relu.calculus.operations import (
    add,
    concatenate,
    full_parallel,
    max_of,
    maximum,
    min_of,
    minimum,
    parallel,
    scale,
    sparse_concatenate,
)
from fem2relu.calculus.output_ranges import Ranges, ranges
from fem2relu.calculus.padding import pad
from fem2relu.calculus.pruning import prune

__all__ = [
    "IdentityWeights", "Ranges", "add", "affine", "approximate_identity", "bit_product", "concatenate", "full_parallel",
    "hat", "identity", "identity_weights", "max_of", "maximum", "min_of", "minimum", "multiply", "pad", "parallel",
    "power", "product", "prune", "ranges", "sawtooth", "scale", "sparse_concatenate", "square",
]  # fmt: skip
