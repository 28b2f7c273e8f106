"""Smooth functions by spline quasi-interpolation, after Yarotsky and Mhaskar."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.approximate.boxes import Target, box_of
from fem2relu.approximate.fitting import Request, fit_function
from fem2relu.approximate.mhaskar import Sigmoidal, sigmoidal_network
from fem2relu.approximate.yarotsky import relu_network
from fem2relu.fem.expression import ExpressionLike
from fem2relu.network.network import Network


def smooth(
    f: ExpressionLike,
    box: ArrayLike,
    order: int = 4,
    tol: float | None = None,
    *,
    cells: ArrayLike | None = None,
    activation: str = "relu",
) -> Network:
    """A network within tol · max|f| of f on a box in 1 to 3 dimensions. For f in C^s, s ≤ order, M = O(tol^(−d/s)).

    `f` is a formula, or takes points (n, d), and is sampled only inside the box. Give `tol` (by default 1e-6) or the
    `cells` along each axis. With "relu" the depth is O(log 1/tol); with an activation of order q it is fixed.
    `net.error_bound` is estimated from samples.
    """
    target = Target(f, box_of(box), "f")
    request = Request.of(order, tol, cells, target.box.dim, 1e-6)
    return smooth_network(target, request, None if activation == "relu" else Sigmoidal.named(activation))


def smooth_network(f: Target, request: Request, rho: Sigmoidal | None = None) -> Network:
    request = replace(request, order=rho.exact_order(request.order)) if rho else request
    fit = request.met(partial(fit_function, f, request.order), request.order, f)
    if rho and np.ptp(fit.spline.coefficients) > 0:
        net, error = sigmoidal_network(fit.spline, rho)
    else:
        net, error = relu_network(fit.spline, request.spare(fit))
    return net.with_info(**vars(request.info("Mhaskar" if rho else "Yarotsky", fit, fit.error + error, f.box, "max")))
