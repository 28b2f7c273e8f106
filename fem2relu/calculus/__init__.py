"""The calculus of networks: building blocks, and operations that combine any networks into one."""

from fem2relu.calculus.arithmetic import product, sawtooth, square
from fem2relu.calculus.bits import bit_product
from fem2relu.calculus.extrema import max_of, maximum, min_of, minimum
from fem2relu.calculus.identities import approximate_identity, identity, pad
from fem2relu.calculus.operations import (
    add,
    affine,
    concatenate,
    full_parallel,
    hat,
    parallel,
    scale,
    sparse_concatenate,
)
from fem2relu.calculus.pruning import prune

__all__ = [
    "add", "affine", "approximate_identity", "bit_product", "concatenate", "full_parallel", "hat", "identity",
    "max_of", "maximum", "min_of", "minimum", "pad", "parallel", "product", "prune", "sawtooth", "scale",
    "sparse_concatenate", "square",
]  # fmt: skip
