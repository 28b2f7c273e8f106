"""Softplus and GELU as nodes of an ONNX graph. onnxruntime has Softplus and Erf only in float32."""

from functools import cache
from math import sqrt

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from fem2relu.backends.onnx.arrays import GraphArray
from fem2relu.support.arrays import Floats

# s = (t − _MIDDLE) / (t + _MIDDLE) maps t ≥ 0 onto [−1, 1). With this middle, the polynomial below converges fastest.
_MIDDLE = 5.0
# From this degree on, its error is that of rounding.
_TAIL_DEGREE = 23


def softplus(z: GraphArray) -> GraphArray:
    """log(1 + e^z), which does not overflow."""
    if z.dtype == np.float32:
        return z.apply("Softplus")
    return z.apply("Relu") + (1.0 + (-z.apply("Abs")).apply("Exp")).apply("Log")


def gelu(z: GraphArray) -> GraphArray:
    """z · Φ(z), with the normal distribution function Φ. In float64 it is ρ(z) − |z| · Φ(−|z|)."""
    if z.dtype == np.float32:
        return z * ((z / sqrt(2)).apply("Erf") + 1.0) * 0.5
    t = z.apply("Abs")
    shifted = t + _MIDDLE
    s = (t - _MIDDLE) / shifted
    highest, *middle, constant = _tail_polynomial()[::-1].tolist()
    total = s * highest
    for coefficient in middle:
        total = (total + coefficient) * s
    return z.apply("Relu") - t / shifted * (total + constant) * (t * t * -0.5).apply("Exp")


@cache
def _tail_polynomial() -> Floats:
    """The rising coefficients of the polynomial in s that is (t + _MIDDLE) · e^(t²/2) · Φ(−t)."""

    def tail(s: Floats) -> Floats:
        t = _MIDDLE * (1 + s) / (1 - s)
        return (t + _MIDDLE) * erfcx(t / sqrt(2)) / 2

    return np.asarray(Chebyshev.interpolate(tail, _TAIL_DEGREE).convert(kind=Polynomial).coef, float)
