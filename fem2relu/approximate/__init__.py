"""The approximation theorems: B-splines, smooth functions, and functions that jump along a smooth surface.

A function is sampled on its box (`sampling`), and a spline is fitted to it (`splines`, `fitting`, `level_sets`) on as
many cells as the tolerance needs (`accuracy`). The spline then becomes a network (`relu_splines`, `sigmoidal_splines`,
`shallow_sigmoidal`).

Throughout, k is the order of the splines, one more than their degree, and z is x measured in cells.
"""

from fem2relu.approximate.bsplines import bspline
from fem2relu.approximate.jumps import horizon, piecewise
from fem2relu.approximate.smooth_functions import smooth

__all__ = ["bspline", "horizon", "piecewise", "smooth"]
