"""The warped face of a multilinear cell, exactly, as the zero set of a polynomial of degree 2.

The face is centre + a·e1 + b·e2 + ab·w for a and b in [−1, 1]. Take the coordinates (A, B, N) along e1, e2 and the axis
across the face, and let w = (α, β, γ) in them. Then N = γ·ab, a = A − αN/γ and b = B − βN/γ. So the face lies in

    F = N − γ·AB + N·(βA + αB) − (αβ/γ)·N² = 0.

As the graph of a polynomial, the same face takes up to five times as many terms.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.tents.least_squares import monomial_rows
from fem2relu.support.arrays import Bools, Floats

#: The monomials up to degree 2 in 3D.
QUADRIC_TERMS = 10
# F must keep its sign on the piece, which is about 2 thick, and in its margin. So these limit |α| + |β|, and αβ/γ for a
# second sheet that lies inward and outward.
_MOST_TAPER = 0.3
_MOST_INWARD = 0.18
_MOST_OUTWARD = 0.5
# The corners (−1, −1), (−1, 1), (1, −1) and (1, 1) give the centre, e1, e2 and w.
_FROM_CORNERS = np.array([[1, 1, 1, 1], [-1, -1, 1, 1], [-1, 1, -1, 1], [1, -1, -1, 1]]).T / 4


class Quadrics(NamedTuple):
    """For c faces."""

    #: (c, 10): F, by the rows of `monomial_exponents`. On the face it rises along the axis, with a slope of at least 1.
    coefficients: Floats
    #: (c,): whether the face is warped by more than was allowed, and F serves as a side.
    is_usable: Bools


def quadrics_through(corners: Floats, axis: int, outward: Floats, allowed: Floats) -> Quadrics:
    """For faces with the local coordinates `corners`, (c, 3, 4). `outward`, (c,), is the sign of the way out."""
    centres, first, second, warps = np.moveaxis(corners @ _FROM_CORNERS, 2, 0)
    bases = np.stack([first, second, np.broadcast_to(np.eye(3)[axis], first.shape)], axis=2)
    # The face of a collapsed cell may have no area.
    has_area = abs(np.linalg.det(bases)) > 1 / 16
    to_face = np.linalg.inv(np.where(has_area[:, None, None], bases, np.eye(3)))
    alpha, beta, gamma = np.einsum("cij,cj->ic", to_face, warps)
    is_warped = has_area & (abs(gamma) > allowed)
    bends = alpha * beta / np.where(is_warped, gamma, 1.0)
    tapers = abs(alpha) + abs(beta)
    is_usable = (
        is_warped & (tapers <= _MOST_TAPER) & (outward * bends >= -_MOST_INWARD) & (outward * bends <= _MOST_OUTWARD)
    )

    # F as a quadratic form in (1, A, B, N), and then in (1, z).
    form = np.zeros((len(corners), 4, 4))
    form[:, 0, 3] = 1.0
    form[:, 1, 2] = -gamma
    form[:, 1, 3] = beta
    form[:, 2, 3] = alpha
    form[:, 3, 3] = -bends
    change = np.tile(np.eye(4), (len(corners), 1, 1))
    change[:, 1:, 1:] = to_face
    change[:, 1:, 0] = -np.einsum("cij,cj->ci", to_face, centres)
    form = change.swapaxes(1, 2) @ form @ change

    exponents = np.eye(4, 3, -1, dtype=int)
    rows = monomial_rows((exponents[:, None] + exponents).reshape(-1, 3))
    coefficients = form.reshape(-1, 16) @ np.eye(QUADRIC_TERMS)[rows]
    return Quadrics(coefficients / (1 - tapers.clip(max=_MOST_TAPER))[:, None], is_usable)
