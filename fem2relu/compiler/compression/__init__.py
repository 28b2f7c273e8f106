"""Compression: a function on a coarse mesh that is proved to be within a tolerance of a field, and its network.

`start` and `target` prepare the field. The kernels of `sweeps` collapse, move, swap and split, each by the geometry of
`cavity`, the unknowns of `local_fit` and the least squares of `minimax`. `rounds` gives them samples, `search` tells
them what to do and checks the result on the overlay, `fits` goes through the degrees, and `driver` takes the smallest
network.
"""

from fem2relu.compiler.compression.driver import LEAST_WEIGHTS_PER_CELL, compressed, size_of, tolerance_scales
from fem2relu.compiler.compression.fits import CoarseFit, coarse_fits

__all__ = ["LEAST_WEIGHTS_PER_CELL", "CoarseFit", "coarse_fits", "compressed", "size_of", "tolerance_scales"]
