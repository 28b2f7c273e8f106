"""Smooth functions by spline quasi-interpolation, after Yarotsky and Mhaskar."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.approximate.accuracy import Accuracy, max_order
from fem2relu.approximate.fitting import fit_spline
from fem2relu.approximate.folds import stages_for
from fem2relu.approximate.relu_splines import relu_network
from fem2relu.approximate.sampling import TargetFunction, box_to_sample
from fem2relu.approximate.shallow_sigmoidal import shallow_network, shallow_order
from fem2relu.approximate.sigmoidal_splines import SigmoidalLayers, sigmoidal_network
from fem2relu.calculus import Ranges
from fem2relu.fem.expression import ExpressionLike
from fem2relu.network.activations import RELU, parse_activation
from fem2relu.network.error_budget import ErrorTerm
from fem2relu.network.network import Network

DEFAULT_TOL = 1e-6


def smooth(
    f: ExpressionLike,
    box: ArrayLike,
    order: int = 4,
    tol: float | None = None,
    *,
    cells: ArrayLike | None = None,
    activation: str = "relu",
    shallow: bool = False,
) -> Network:
    """A network within tol · max|f| of f on a box in 1 to 12 dimensions. For f in C^s, s ≤ order, M = O(tol^(−d/s)).

    `f` is a formula, or takes points (n, d), and is sampled only inside the box. Give `tol` (by default 1e-6) or the
    `cells` along each axis. With "relu" the depth is O(log 1/tol); with an activation of order q it is fixed.
    `shallow` asks for the depth of the theorems: a fixed one with "relu", for more weights, and the least at order q,
    for more rounding. `net.error_bound` is estimated from samples.
    """
    target = TargetFunction(f, box_to_sample(box), "f")
    accuracy = Accuracy.of(order, tol, cells, target.box.dim, DEFAULT_TOL, shallow)
    is_relu = parse_activation(activation).kind == RELU
    return smooth_network(target, accuracy, None if is_relu else SigmoidalLayers.named(activation))


def smooth_network(f: TargetFunction, accuracy: Accuracy, rho: SigmoidalLayers | None = None) -> Network:
    """`smooth` for checked arguments: in layers of `rho`, or in ReLU layers."""
    if rho:
        order = rho.convenient_order(accuracy.order)
        if accuracy.shallow:
            order = shallow_order(order, rho, max(order, max_order(f.box.dim)))
        accuracy = replace(accuracy, order=order, in_relu=False)
    fit = accuracy.fitted(f, partial(fit_spline, f, accuracy.order, tol=accuracy.tol), rate=accuracy.order)
    # A constant needs no hidden layer, and so no activation.
    if rho and np.ptp(fit.spline.coefficients) > 0:
        net, budget = (shallow_network if accuracy.shallow else sigmoidal_network)(fit.spline, rho)
    else:
        stages = stages_for(accuracy.order, f.box.dim) if accuracy.shallow else None
        net, budget = relu_network(fit.spline, accuracy.left_for_network(fit), stages)
    budget = budget.plus(ErrorTerm.of("spline fit", fit.error, proved=False, holds_on="the box"))
    # A spline lies between its least and its greatest coefficient.
    coefficients = fit.spline.coefficients
    ranges = Ranges.between(np.array([coefficients.min()]), np.array([coefficients.max()])).widened(budget.by_output)
    net = accuracy.labelled(net, "Mhaskar" if rho else "Yarotsky", f.box, fit, budget)
    return net.with_info(ranges=ranges.as_data())
