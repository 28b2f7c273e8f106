"""The sides of pieces as polynomials that are positive outside, in the units of a tent's distance.

A side is the graph of one local coordinate over the others. It is moved out by its own error, so that the true piece
has the distance 0. A surface or a line also has two sides across each of its normals. So side 2a + e is at end e of
axis a.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.tents.demands import SIDE_SHARE, Demands
from fem2relu.compiler.tents.least_squares import (
    PolynomialFit,
    fit_polynomials,
    monomial_exponents,
    monomial_rows,
    monomial_values,
)
from fem2relu.compiler.tents.pieces import LocalFrames, Pieces
from fem2relu.geometry.unit_box import face_points, grid_count, resampling
from fem2relu.network.tent_chart import COVERED
from fem2relu.support.arrays import EPS, Bools, Floats

#: Beside a jump, a side may be off by this share of the piece. The band is twice that, and has room to spare.
_JUMP_ERROR = 1.25e-7
# Anywhere, it may be off by at most this share.
_LARGEST_ERROR = 1 / 2048
# The products of a curved side may add this share of the error that is allowed.
_PRODUCT_SHARE = 1 / 8
_MOST_DEGREE = 8
# A plane's slopes, its constant and its sum each round, and so has the point.
_ROUNDINGS = 4

_FLOAT32_EPS = float(np.finfo(np.float32).eps)
# Beyond an inner side a tent reaches this many roundings of float32, within these shares of the piece. So no point
# falls between two tents in any number type, and few points lie in more than one.
_INNER_ROUNDINGS = 8
_LEAST_INNER_SHARE = 1 / 1024
_LARGEST_INNER_SHARE = 1 / 16
# By default the margin is this share of a piece, and twice the bulge of the wall.
_MARGIN_SHARE = 1 / 4
# But it ends where a polynomial could magnify its own error this much.
_LARGEST_MAGNIFICATION = 1e4
# In the margin, the curved sides together may add this much to the distance.
_CURVED_DISTANCE = 1 / 8


class Sides(NamedTuple):
    """The 2d sides of c pieces. Side j is planes[j] · (z, 1) + higher[j] · (the monomials above degree 1)."""

    #: (c, 2d, d + 1), and zero where a piece lacks the side.
    planes: Floats
    #: (c, 2d, monomials)
    higher: Floats
    #: (c, 2d, d + 1): a plane that is nowhere above the side. For a flat side, the side itself.
    hulls: Floats
    #: (c, 2d): the error that the products in each side may have.
    product_errors: Floats
    #: (c,) twice: how far a tent may reach into its neighbours, as a length and as a share of the piece.
    overlaps: Floats
    overlap_shares: Floats
    #: (c,): the largest share of the piece over which the distance rises by 1.
    widths: Floats
    #: (c,): whether all sides are as exact as was demanded.
    are_exact: Bools


def fit_sides(pieces: Pieces, frames: LocalFrames, demands: Demands, field_degree: int) -> Sides:
    """The sides of the pieces, flat where that is exact enough. A piece spans 2 in each local coordinate."""
    dim = pieces.dim
    space_dim = pieces.anchors.shape[1]
    per_length = np.linalg.norm(frames.matrices, axis=2).repeat(2, axis=1)
    coordinate_sizes = np.einsum("cad,cd->ca", abs(frames.matrices), demands.coordinate_sizes[pieces.cells])
    coordinate_sizes = coordinate_sizes.repeat(2, axis=1)
    has_side = np.pad(pieces.has_side, ((0, 0), (0, 2 * (space_dim - dim))), constant_values=True)
    allowed = _allowed_errors(pieces, demands, per_length, coordinate_sizes)

    planes, higher, errors = _graphs(frames.z, dim, np.where(has_side, allowed * (1 - _PRODUCT_SHARE), np.inf))
    planes *= has_side[:, :, None]
    higher *= has_side[:, :, None]
    errors = np.maximum(errors * has_side, _cuts_into_pieces(frames.z, dim, planes, higher))
    is_curved = higher.any(axis=2)
    product_errors = is_curved * _PRODUCT_SHARE * allowed
    growth = errors + product_errors + _ROUNDINGS * EPS * (coordinate_sizes + 4) * abs(planes[:, :, :-1]).sum(axis=2)
    planes[:, :, -1] -= growth

    # On [−1, 1], a monomial with only even powers is not negative.
    is_even = (monomial_exponents(dim)[dim + 1 :][: higher.shape[2]] % 2 == 0).all(axis=1)
    hulls = planes.copy()
    hulls[:, :, -1] += np.where(is_even, np.minimum(higher, 0), -abs(higher)).sum(axis=2)

    widths, is_wide = _widths(pieces, demands, per_length, coordinate_sizes, field_degree)
    widths *= np.maximum(np.linalg.norm(planes[:, :, :-1] @ frames.matrices, axis=2) / per_length, ~has_side)
    # Wherever the hulls say that the margin is, the curved sides must leave it so.
    swings = COVERED * widths + 2 * abs(higher).sum(axis=2)
    curved_widths = np.where(is_wide & is_curved, swings * 2 * space_dim / _CURVED_DISTANCE, widths)
    return Sides(
        planes=planes / curved_widths[:, :, None],
        higher=higher / curved_widths[:, :, None],
        hulls=hulls / widths[:, :, None],
        product_errors=product_errors / curved_widths,
        overlaps=(2 * growth / per_length).max(axis=1),
        overlap_shares=growth.max(axis=1),
        widths=curved_widths.max(axis=1) / 2,
        are_exact=np.asarray((errors <= np.maximum(allowed, 1024 * EPS)).all(axis=1)),
    )


def _allowed_errors(pieces: Pieces, demands: Demands, per_length: Floats, coordinate_sizes: Floats) -> Floats:
    """(c, 2d), in local coordinates. A side that is off by δ lets a tent stand for its neighbour over 2δ."""
    both_slopes = 2 * demands.steepness[pieces.cells].max(axis=1, keepdims=True)
    for_field = SIDE_SHARE * demands.tol * per_length / np.maximum(2 * both_slopes, EPS * per_length)
    for_jumps = np.maximum(2 * _JUMP_ERROR, demands.precision * coordinate_sizes)
    return np.minimum(for_field, np.where(demands.jumps[pieces.cells, None], for_jumps, np.inf)).clip(
        max=2 * _LARGEST_ERROR
    )


def _graphs(z: Floats, dim: int, allowed: Floats) -> tuple[Floats, Floats, Floats]:
    """The planes, the higher terms and the errors, (c, 2d), of sides that are within `allowed` if a degree suffices."""
    count, space_dim, _ = z.shape
    faces = face_points(grid_count(z, dim), dim)
    fits: list[PolynomialFit] = []
    monomials = []
    for side in range(2 * space_dim):
        axis = side // 2
        others = [other for other in range(dim) if other != axis]
        on_side = z[:, :, faces[side]] if axis < dim else z
        if axis < dim or side % 2 == 0:
            fit = fit_polynomials(on_side[:, others], on_side[:, [axis]], allowed[:, [side]], _MOST_DEGREE)
        exponents = np.zeros((fit.coefficients.shape[2], dim), int)
        if others:
            exponents[:, others] = monomial_exponents(len(others))[: len(exponents)]
        fits.append(fit)
        monomials.append(monomial_rows(exponents))

    heights = np.zeros((count, 2 * space_dim, max(dim, *map(max, monomials)) + 1))
    for side, (fit, columns) in enumerate(zip(fits, monomials, strict=True)):
        heights[:, side, columns] = fit.coefficients[:, 0]
    planes = np.tile(np.eye(space_dim, space_dim + 1).repeat(2, axis=0), (count, 1, 1))
    planes[:, :, :dim] -= heights[:, :, 1 : dim + 1]
    planes[:, :, -1] = -heights[:, :, 0]
    outward = np.tile([-1.0, 1.0], space_dim)[:, None]
    return outward * planes, -outward * heights[:, :, dim + 1 :], np.hstack([fit.errors for fit in fits])


def _cuts_into_pieces(z: Floats, dim: int, planes: Floats, higher: Floats) -> Floats | float:
    """(c, 2d): how far each side, prolonged, cuts into its own piece. That takes a curved piece that is not convex."""
    points = grid_count(z, dim)
    if points <= 2:
        return 0.0
    samples = np.tensordot(z, resampling(points, 2 * points + 1, dim), 1)
    monomials = monomial_values(samples[:, :dim], dim + 1 + higher.shape[2])[:, dim + 1 :]
    return 1.25 * (planes[:, :, :-1] @ samples + planes[:, :, -1:] + higher @ monomials).max(axis=2)


def _widths(
    pieces: Pieces, demands: Demands, per_length: Floats, coordinate_sizes: Floats, degree: int
) -> tuple[Floats, Bools]:
    """(c, 2d) twice: over what change of a local coordinate the distance rises by 1, and which sides have a margin."""
    roundings = _INNER_ROUNDINGS * max(demands.precision, _FLOAT32_EPS) * coordinate_sizes
    inner = roundings.clip(2 * _LEAST_INNER_SHARE, 2 * _LARGEST_INNER_SHARE)
    # On a surface, the wedge beyond a fold belongs to no side but those that meet there.
    is_wide = pieces.is_open if pieces.is_open.shape == inner.shape else np.ones(inner.shape, bool)
    if demands.margin == 0:
        return inner, np.zeros_like(is_wide)
    if demands.margin is None:
        wanted = np.maximum(2 * demands.bulges[pieces.cells, None] * per_length, roundings.clip(max=2))
        margins = np.maximum(wanted, 2 * _MARGIN_SHARE).clip(max=_LARGEST_MAGNIFICATION ** (1 / max(degree, 2)) - 1)
    else:
        margins = demands.margin * per_length
    return np.where(is_wide, np.maximum(margins / COVERED, inner), inner), is_wide
