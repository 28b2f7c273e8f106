"""The approximation theorems: B-splines, smooth functions, and functions that jump along a smooth surface."""

from fem2relu.approximate.bsplines import bspline
from fem2relu.approximate.jumps import horizon, piecewise
from fem2relu.approximate.smoothness import smooth

__all__ = ["bspline", "horizon", "piecewise", "smooth"]
