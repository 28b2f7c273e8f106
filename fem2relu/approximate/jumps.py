"""Functions that jump along a smooth surface, after Petersen and Voigtlaender. Errors are in L².

The surface is approximated as a smooth function, and the jump becomes a steep ramp. Moving a jump by δ costs √δ in L²,
so a C^k surface gives the error O(M^(−k / (2 (d − 1)))).
"""

from dataclasses import replace
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from fem2relu import calculus
from fem2relu.approximate.bands import Band, band_of
from fem2relu.approximate.boxes import Target, box_of, integral
from fem2relu.approximate.fitting import SAFETY, Fit, Request, check_grid, fit_function
from fem2relu.approximate.mismatch import Mismatch
from fem2relu.approximate.smoothness import smooth_network
from fem2relu.approximate.yarotsky import relu_network
from fem2relu.builders.circuit import Circuit
from fem2relu.fem.expression import ExpressionLike
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Ints
from fem2relu.support.text import stage

DEFAULT_TOL = 1e-3
# By dimension. Only the cells near the surface are sampled.
MAX_LEVEL_SET_CELLS = 2**19, 32768**2, 512**3


def horizon(
    gamma: ExpressionLike, box: ArrayLike, order: int = 4, tol: float | None = None, *, cells: ArrayLike | None = None
) -> Network:
    """The indicator of {x_1 ≤ γ(x_2, …, x_d)} on a box in 2 or 3 dimensions, within `tol` times its norm in L².

    `gamma` takes points (n, d − 1), or is a formula in y and z. Give `tol` (by default 1e-3) or the `cells` along each
    of those axes. `net.error_bound` is estimated from samples.
    """
    whole = box_of(box, least=2)
    base = Box(whole.low[1:], whole.high[1:])
    curve = Target(gamma, base, "gamma", "yz"[: base.dim])
    request = Request.of(order, tol, cells, base.dim, DEFAULT_TOL)
    grid = check_grid(base)
    size = sqrt(integral(np.clip(curve.on(grid) - whole.low[0], 0, whole.sides[0]), grid) or whole.volume)

    def fitted(cells: Ints) -> Fit:
        fit = fit_function(curve, request.order, cells, "l1")
        return fit._replace(error=sqrt(fit.error), noise=sqrt(fit.noise), size=size)

    fit = request.met(fitted, request.order / 2, curve)
    # What is spare is shared by the network of γ and the ramp.
    spare = ((fit.error + request.spare(fit)) ** 2 - fit.error**2) / base.volume / 2
    height, error = relu_network(fit.spline, spare)
    width = max(spare, error, 16 * EPS * max(abs(whole.low[0]), abs(whole.high[0])))
    below = calculus.concatenate(calculus.affine([1, -1]), calculus.full_parallel(calculus.affine(1), height))
    step = Network([([[1 / (2 * width)]], 0.5), ([[-1]], 1), ([[1]], 0)])
    error = sqrt(fit.error**2 + base.volume * (error + width))
    return calculus.concatenate(step, below).with_info(**vars(request.info("horizon", fit, error, whole, "l2")))


def piecewise(
    f1: ExpressionLike,
    f2: ExpressionLike,
    level_set: ExpressionLike,
    box: ArrayLike,
    order: int = 4,
    tol: float | None = None,
    *,
    cells: ArrayLike | None = None,
) -> Network:
    """f1 + χ_B f2 with B = {level_set < 0}, on a box in 1 to 3 dimensions, within `tol` times its norm in L².

    Each is a number, a formula or a function of points (n, d), smooth on the whole box. Only the splines near the
    boundary of B cost weights. Give `tol` (by default 1e-3) or the `cells` along each axis for the level set.
    `net.error_bound` is estimated from samples.
    """
    whole = box_of(box)
    smooth, jump, phi = Target(f1, whole, "f1"), Target(f2, whole, "f2"), Target(level_set, whole, "The level set")
    request = Request.of(order, tol, cells, whole.dim, DEFAULT_TOL)
    grid = check_grid(whole)
    values = smooth.on(grid), jump.on(grid)
    size = sqrt(integral((values[0] + (phi.on(grid) < 0) * values[1]) ** 2, grid) or whole.volume)

    def fitted(cells: Ints) -> Fit:
        stage(f"fitting the level set on {cells.prod():,} cells")
        band = band_of(phi, request.order, cells)
        error = SAFETY * Mismatch(phi, band, jump, grid)(0.0)
        return Fit(band, error, size, np.full(whole.dim, 1 / whole.dim))

    fit = request.met(fitted, request.order / 2, phi, MAX_LEVEL_SET_CELLS[whole.dim - 1])
    spare = request.spare(fit) / 3
    level, margin, error = _level_network(phi, jump, fit, fit.error + spare)
    parts = [
        smooth_network(f, _smooth_request(request, spare / sqrt(whole.volume), abs(samples).max()))
        for f, samples in zip((smooth, jump), values, strict=True)
    ]
    error += sqrt(whole.volume) * sum(part.error_bound or 0.0 for part in parts)
    switch = _switch(margin, 2 * (abs(values[1]).max() + (parts[1].error_bound or 0.0)))
    net = calculus.prune(calculus.concatenate(switch, calculus.parallel(*parts, level)))
    return net.with_info(**vars(request.info("piecewise", fit, error, whole, "l2")))


def _level_network(phi: Target, jump: Target, fit: Fit[Band], allowed: float) -> tuple[Network, float, float]:
    """A network with the spline's zero set, the half width of a ramp on its values, and the L² error of both."""
    band = fit.spline
    mismatch = Mismatch(phi, band, jump, check_grid(phi.box))
    size = band.pages.max()
    margin, least = size / 64, 256 * EPS * size
    # The square of the error grows about linearly with the margin.
    while margin > least and (error := SAFETY * mismatch(2 * margin)) > allowed:
        margin = max(least, margin * min(0.5, 0.8 * (allowed**2 - fit.error**2) / (error**2 - fit.error**2)))
    net, reached = relu_network(band.near_zero_only(2 * margin), margin)
    margin = max(margin, reached)
    return net, margin, SAFETY * mismatch(2 * margin)


def _smooth_request(request: Request, allowed: float, size: float) -> Request:
    """For f1 or f2. The jump errs by √(h^k), which a smooth part matches on cells of size √h."""
    if request.cells is None:
        return replace(request, tol=min(allowed / (size or 1.0), 0.1))
    return replace(request, cells=np.ceil(3 * np.sqrt(request.cells)).astype(int))


def _switch(margin: float, bound: float) -> Network:
    """(a, b, φ) ↦ a + b where φ ≤ −margin, and a where φ ≥ margin, for |b| ≤ bound.

    With off = ρ(1/2 + φ / (2 margin)) that is a + ρ(b − bound · off) − ρ(−b − bound · off), and needs no product.
    """
    circuit = Circuit(3)
    a, b, phi = (circuit.inputs[n] for n in range(3))
    off = bound * (0.5 + phi / (2 * margin)).relu()
    return Network(circuit.lowered(a + (b - off).relu() - (-b - off).relu()).layers)
