"""The sides of pieces as polynomials that are positive outside, in the units of a tent's distance.

A side is the graph of one local coordinate over the others, or an exact quadric. It is moved out by its own error, so
that the true piece has the distance 0. A surface or a line also has two sides across each of its normals.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.tents.demands import SIDE_SHARE, Demands
from fem2relu.compiler.tents.frames import LocalFrames
from fem2relu.compiler.tents.least_squares import (
    SMALLEST_ERROR,
    fit_polynomials,
    monomial_exponents,
    monomial_rows,
    polynomial_values,
)
from fem2relu.compiler.tents.pieces import Pieces
from fem2relu.compiler.tents.quadrics import QUADRIC_TERMS, quadrics_through
from fem2relu.geometry.unit_box import evaluation, face_points, grid_count, resampling
from fem2relu.network.tent_chart import COVERED
from fem2relu.support.arrays import EPS, Bools, Floats

# Beside a jump, a side may be off by this share of the piece. The band is twice that, with some to spare.
_JUMP_ERROR = 3e-7
# Anywhere, it may be off by at most this share.
_LARGEST_ERROR = 1 / 2048
# The products of a curved side may add this share of the error that is allowed.
_PRODUCT_SHARE = 1 / 8
# A side that this degree does not fit has its piece halved.
_MOST_DEGREE = 8
# Between its samples, a curved piece may pass their extremes by this share.
_BETWEEN_SAMPLES = 1 / 4
# A side is also tried this far beyond the faces of the unit box, and at their middles.
_BEYOND_FACES = (-1 / 6, -1 / 48, 1 / 2, 1 + 1 / 48, 1 + 1 / 6)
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
    #: (c, 2d, d + 1): a plane that is not positive on the piece. For a flat side, the side itself.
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


class _Measures(NamedTuple):
    """(c, 2d) each, in the local coordinate across each side."""

    #: A unit of length.
    per_length: Floats
    #: The size of the numbers that are rounded in reading x.
    coordinate_sizes: Floats
    #: The piece itself, from the opposite side to this one.
    spans: Floats


def fit_sides(pieces: Pieces, frames: LocalFrames, demands: Demands, field_degree: int) -> Sides:
    """The sides of the pieces, flat where that is exact enough. The `field_degree` limits the default margin."""
    dim = pieces.dim
    space_dim = pieces.anchors.shape[1]
    per_length = np.take_along_axis(np.linalg.norm(frames.matrices, axis=2), frames.axes, axis=1)
    coordinate_sizes = np.einsum("cad,cd->ca", abs(frames.matrices), demands.coordinate_sizes[pieces.cells])
    has_side = np.pad(pieces.has_side, ((0, 0), (0, 2 * (space_dim - dim))), constant_values=True)
    spans = np.where(has_side, abs(frames.spans), 2.0)
    measures = _Measures(per_length, np.take_along_axis(coordinate_sizes, frames.axes, axis=1), spans)
    allowed = _allowed_errors(pieces, demands, measures)

    graphs, errors = _graphs(frames, dim, has_side, allowed * (1 - _PRODUCT_SHARE))
    errors = np.maximum(errors, graphs.cuts_into(frames.z, dim))
    is_curved = graphs.higher.any(axis=2)
    product_errors = is_curved * _PRODUCT_SHARE * allowed
    roundings = np.einsum("csa,ca->cs", abs(graphs.planes[:, :, :-1]), coordinate_sizes + 4)
    growth = errors + product_errors + _ROUNDINGS * EPS * roundings
    planes, higher = graphs
    planes[:, :, -1] -= growth
    hulls = graphs.hulls(frames.z, dim)
    # A side reaches twice its growth into the neighbour. It reaches further if it bends back beyond its own edges.
    leaks = graphs.leaks(hulls, frames.z, dim, 4 * (growth / spans).max(axis=1))
    shares = np.maximum((2 * growth / spans).max(axis=1), leaks)

    widths, is_wide = _widths(pieces, demands, measures, field_degree)
    widths *= np.maximum(np.linalg.norm(planes[:, :, :-1] @ frames.matrices, axis=2) / per_length, ~has_side)
    # Wherever the hulls say that the margin is, the curved sides must leave it so.
    swings = COVERED * widths + 2 * abs(higher).sum(axis=2).clip(max=4)
    curved_widths = np.where(is_wide & is_curved, swings * 2 * space_dim / _CURVED_DISTANCE, widths)
    return Sides(
        planes=planes / curved_widths[:, :, None],
        higher=higher / curved_widths[:, :, None],
        hulls=hulls / widths[:, :, None],
        product_errors=product_errors / curved_widths,
        overlaps=np.maximum(2 * growth / per_length, leaks[:, None] * spans / per_length).max(axis=1),
        overlap_shares=shares,
        widths=(curved_widths / spans).max(axis=1),
        are_exact=(errors <= np.maximum(allowed, SMALLEST_ERROR)).all(axis=1) & (leaks == 0),
    )


def _allowed_errors(pieces: Pieces, demands: Demands, measures: _Measures) -> Floats:
    """(c, 2d), in local coordinates. A side that is off by δ lets a tent stand for its neighbour over 2δ."""
    per_length, coordinate_sizes, spans = measures
    both_slopes = 2 * demands.steepness[pieces.cells].max(axis=1, keepdims=True)
    for_field = SIDE_SHARE * demands.tol * per_length / np.maximum(2 * both_slopes, EPS * per_length)
    for_jumps = np.maximum(_JUMP_ERROR * spans, demands.precision * coordinate_sizes)
    allowed = np.minimum(for_field, _LARGEST_ERROR * spans)
    return np.where(demands.jumps[pieces.cells, None], np.minimum(allowed, for_jumps), allowed)


class _Graphs(NamedTuple):
    """The sides in local coordinates, as in `Sides`. The methods take the pieces' local coordinates on their grids."""

    planes: Floats
    higher: Floats

    def of_planes(self, z: Floats) -> Floats:
        """(c, 2d, n): the planes alone at the points z, (c, d, n)."""
        return self.planes[:, :, :-1] @ z + self.planes[:, :, -1:]

    def at(self, z: Floats, dim: int) -> Floats:
        """(c, 2d, n): the sides at the points z."""
        return self.of_planes(z) + polynomial_values(np.pad(self.higher, ((0, 0), (0, 0), (dim + 1, 0))), z[:, :dim])

    def cuts_into(self, z: Floats, dim: int) -> Floats | float:
        """(c, 2d): how far each side, prolonged, cuts into its own piece, as it may if that is curved."""
        if grid_count(z, dim) == 2:
            return 0.0
        return (1 + _BETWEEN_SAMPLES) * self.at(_finer(z, dim), dim).max(axis=2)

    def hulls(self, z: Floats, dim: int) -> Floats:
        """(c, 2d, d + 1): the planes, with those of curved sides moved until they just clear the piece."""
        hulls = self.planes.copy()
        is_curved = self.higher.any(axis=2)
        if is_curved.any():
            # A plane on a multilinear piece is highest at a corner.
            unseen = 0.0 if grid_count(z, dim) == 2 else _BETWEEN_SAMPLES / 4 * abs(self.higher).sum(axis=2).clip(max=1)
            hulls[:, :, -1] -= is_curved * np.maximum(self.of_planes(_finer(z, dim)).max(axis=2) + unseen, 0)
        return hulls

    def leaks(self, hulls: Floats, z: Floats, dim: int, harmless: Floats) -> Floats:
        """(c,): how far outside a curved piece a point was found that no side keeps out, as a share of the piece.

        Up to the share `harmless`, (c,), that counts as 0. So it does where the box has collapsed.
        """
        points = grid_count(z, dim)
        if points == 2:
            return np.zeros(len(z))
        box = np.array(_BEYOND_FACES)[np.indices((len(_BEYOND_FACES),) * dim).reshape(dim, -1).T]
        outside, nearest = (z @ evaluation(points, each) for each in (box, box.clip(0, 1)))
        sides = np.maximum(self.at(outside, dim), self._replace(planes=hulls).of_planes(outside))
        shares = np.minimum(abs(box - box.clip(0, 1)).max(axis=1), abs(outside - nearest).max(axis=1))
        return (shares * (sides.max(axis=1) <= 0) * (shares > harmless[:, None])).max(axis=1)


def _finer(z: Floats, dim: int) -> Floats:
    """The coordinates of a curved piece on a finer grid. Those of a multilinear one stay as they are."""
    points = grid_count(z, dim)
    return z if points == 2 else np.tensordot(z, resampling(points, 2 * points + 1, dim), 1)


def _graphs(frames: LocalFrames, dim: int, has_side: Bools, allowed: Floats) -> tuple[_Graphs, Floats]:
    """Sides that are within `allowed`, (c, 2d), if some degree suffices, and their errors."""
    count, space_dim, _ = frames.z.shape
    faces = face_points(grid_count(frames.z, dim), dim)
    is_trilinear = dim == 3 and faces.shape[1] == 4
    heights = np.zeros((count, 2 * space_dim, QUADRIC_TERMS if is_trilinear else dim + 1))
    errors = np.zeros((count, 2 * space_dim))
    for side, axis in product(range(2 * space_dim), range(space_dim)):
        rows = np.flatnonzero(has_side[:, side] & (frames.axes[:, side] == axis))
        if is_trilinear:
            corners = frames.z[rows][:, :, faces[side]]
            exact, is_usable = quadrics_through(corners, axis, np.sign(frames.spans[rows, side]), allowed[rows, side])
            # A side is z_axis less its height, so this height makes it F.
            heights[rows[is_usable], side, :QUADRIC_TERMS] = np.eye(QUADRIC_TERMS)[1 + axis] - exact[is_usable]
            rows = rows[~is_usable]
        if not len(rows):
            continue
        others = [other for other in range(dim) if other != axis]
        on_side = frames.z[rows][:, :, faces[side] if axis < dim else slice(None)]
        fit = fit_polynomials(on_side[:, others], on_side[:, [axis]], allowed[rows, side, None], _MOST_DEGREE)
        exponents = np.zeros((fit.coefficients.shape[2], dim), int)
        if others:
            exponents[:, others] = monomial_exponents(len(others))[: len(exponents)]
        columns = monomial_rows(exponents)
        if (lacking := columns.max() + 1 - heights.shape[2]) > 0:
            heights = np.pad(heights, ((0, 0), (0, 0), (0, lacking)))
        heights[rows[:, None], side, columns] = fit.coefficients[:, 0]
        errors[rows, side] = fit.errors[:, 0]

    planes = np.eye(space_dim, space_dim + 1)[frames.axes]
    planes[:, :, :dim] -= heights[:, :, 1 : dim + 1]
    planes[:, :, -1] = -heights[:, :, 0]
    outward = (np.sign(frames.spans) * has_side)[:, :, None]
    return _Graphs(outward * planes, -outward * heights[:, :, dim + 1 :]), errors


def _widths(pieces: Pieces, demands: Demands, measures: _Measures, degree: int) -> tuple[Floats, Bools]:
    """(c, 2d) twice: over what change of a local coordinate the distance rises by 1, and which sides have a margin."""
    per_length, coordinate_sizes, spans = measures
    roundings = _INNER_ROUNDINGS * max(demands.precision, _FLOAT32_EPS) * coordinate_sizes
    inner = roundings.clip(_LEAST_INNER_SHARE * spans, _LARGEST_INNER_SHARE * spans)
    # On a surface every side has a margin, or no tent would reach into the wedge beyond a fold.
    fills_space = pieces.dim == pieces.anchors.shape[1]
    is_wide = pieces.is_open if fills_space else np.ones(inner.shape, bool)
    if demands.margin == 0:
        return inner, np.zeros_like(is_wide)
    if demands.margin is None:
        wanted = np.maximum(2 * demands.bulges[pieces.cells, None] * per_length, np.minimum(roundings, spans))
        widest = (_LARGEST_MAGNIFICATION ** (1 / max(degree, 2)) - 1) * spans / 2
        margins = wanted.clip(_MARGIN_SHARE * spans, widest)
    else:
        margins = demands.margin * per_length
    return np.where(is_wide, np.maximum(margins / COVERED, inner), inner), is_wide
