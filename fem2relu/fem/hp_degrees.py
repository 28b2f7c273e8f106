"""Choosing the degree of each cell of an hp mesh, from a function that is known more accurately than needed.

A table of losses has a row for each cell. Its column q is the squared L² distance there from ∇u to the polynomials
below degree q. That is about the squared H¹ error of degree q on that cell. Column 0 is ‖∇u‖² there.
"""

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.support.arrays import Floats, Ints, batches

# Losses that are not known are taken to fall by at least this factor a degree, so that a higher degree always helps.
_SLOWEST_FALL = 0.5
# The price of an unknown is sought between 2^-60 of the budget, at which degrees are as good as free, and all of it.
_LOWEST_LOG_PRICE = -60.0
# This many bisections fix the price to seven digits.
_BISECTIONS = 30


def measured_losses(u: BasisExpansion) -> Floats:
    """(cells, u.degree + 1): the table of losses. It is zero from each cell's own degree on."""
    mesh = u.mesh
    losses = np.zeros((len(mesh.cells), u.degree + 1))
    for group in u.space.degree_groups:
        quadrature = rule(mesh.dim, 2 * group.degree)
        num_points = len(quadrature.weights)
        bases = [_orthonormal_basis(degree, quadrature) for degree in range(group.degree)]
        for rows in batches(len(group.cells), num_points * mesh.dim * u.components):
            batch = group.part(rows)
            # One row for each cell, component and axis. With these weights, L² products are dot products.
            gradients = np.moveaxis(u.tabulate_gradient(batch, quadrature.points), 1, -1).reshape(-1, num_points)
            gradients = gradients * np.sqrt(quadrature.weights)
            for degree, basis in enumerate(bases):
                residuals = (gradients - gradients @ basis @ basis.T).reshape(len(batch.cells), -1)
                losses[batch.cells, degree] = mesh.volumes[batch.cells] * np.einsum("ci,ci->c", residuals, residuals)
    return losses


def extrapolated_losses(losses: Floats, degrees: Ints, highest: int) -> Floats:
    """(cells, highest + 1): `losses`, continued at their last rate from each cell's degree, which is 2 or more."""
    cells = np.arange(len(losses))
    last = degrees - 1
    # The rate is taken over two degrees, since a symmetric function gains only from every other.
    earlier = np.maximum(last - 2, 0)
    last_losses = losses[cells, last]
    fall = last_losses / np.maximum(losses[cells, earlier], np.finfo(float).tiny)
    rates = np.minimum(fall ** (1 / (last - earlier)), _SLOWEST_FALL)

    degrees_beyond = np.arange(highest + 1) - last[:, None]
    guessed = last_losses[:, None] * rates[:, None] ** degrees_beyond.clip(0)
    known = np.pad(losses, ((0, 0), (0, highest + 1 - losses.shape[1])))
    return np.where(degrees_beyond > 0, guessed, known)


def cheapest_degrees(losses: Floats, dim: int, budget: float) -> Ints:
    """(cells,): the degrees, from 1, with the fewest unknowns whose `losses` add up to no more than `budget`.

    If there are none, each cell gets the degree of its least loss.
    """
    cells = np.arange(len(losses))
    degrees = np.arange(1, losses.shape[1])
    losses = losses[:, degrees]
    unknowns = degrees**dim  # Up to a constant factor.
    best = losses.argmin(axis=1)
    # At the optimum one more unknown gains the same in every cell. Bisect on the logarithm of that price.
    low, high = _LOWEST_LOG_PRICE, 0.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        price = budget * 2**middle
        chosen = (losses + price * unknowns).argmin(axis=1)
        if losses[cells, chosen].sum() <= budget:
            low = middle
            best = chosen
        else:
            high = middle
    return degrees[best]


def _orthonormal_basis(below_degree: int, quadrature: Rule) -> Floats:
    """(points, polynomials): orthonormal columns that span the polynomials below a degree, times √weights."""
    points, weights = quadrature
    if below_degree == 0:
        return np.zeros((len(points), 0))
    shapes = bernstein.basis(bernstein.all_exponents(points.shape[1], below_degree - 1), points)
    return np.linalg.qr((shapes * np.sqrt(weights)).T).Q
