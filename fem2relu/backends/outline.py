"""Cells of any shape as inequalities, which an export can test without Newton's method.

They are the sides of the tents that a field with jumps would get there. So a flat side is exact up to rounding, and a
curved one lies outside the true side by less than the band beside a jump.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.tents.demands import Demands
from fem2relu.compiler.tents.fitting import PieceLimit, TentPolynomials, fit_tents
from fem2relu.compiler.tents.least_squares import monomial_exponents
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.function import FEFunction
from fem2relu.fem.origin import Origin
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.support.arrays import Bools, Floats, Ints, padded_rows

# As many pieces as a network gets by default.
_LIMIT = PieceLimit(per_cell=8, spare=20_000)


class CurvedSides(NamedTuple):
    """Side j is planes[j] · (x − anchor, 1) + Σ_i factors[j, i] · z^exponents[j, i], with z = frame · (x − anchor).

    Side 0 is zero everywhere, and fills up the table `of_pieces`.
    """

    #: (pieces, most sides): the curved sides of each piece.
    of_pieces: Ints
    #: (pieces, m, d)
    frames: Floats
    #: (sides, d + 1), (sides, terms), and (sides, terms, m) as uint8.
    planes: Floats
    factors: Floats
    exponents: Ints


class DomainOutline(NamedTuple):
    """Pieces that make up the cells. Each is where none of its sides is positive, and a side is about a distance."""

    #: (pieces, d) and (pieces, 2d, d + 1), as in `Polytopes`.
    anchors: Floats
    hulls: Floats
    #: None if all sides are flat.
    curved: CurvedSides | None
    #: (pieces, 2d): a box around each.
    boxes: Floats

    @classmethod
    def of(cls, mapped: MappedCells) -> "DomainOutline":
        mesh = CellMesh(mapped.points, mapped.cell_blocks, Origin(precision=mapped.precision))
        zero = FEFunction.from_cells(mesh, np.zeros(mapped.num_cells))
        demands = Demands.of(zero, tol=None, margin=0.0)._replace(jumps=_touch_the_outside(mapped))
        tents = fit_tents(zero, demands, _LIMIT)
        hulls = tents.polytopes.hulls
        lengths = np.linalg.norm(hulls[:, :, :-1], axis=2, keepdims=True)
        curved = _curved_sides(tents.curved_sides, tents.frames) if len(tents.curved_sides.tents) else None
        return cls(tents.polytopes.anchors, hulls / np.where(lengths > 0, lengths, 1.0), curved, tents.polytopes.boxes)


def _touch_the_outside(mapped: MappedCells) -> Bools:
    """(cells,): marks at least the cells whose sides must be exact. The others can only reach into their neighbours."""
    is_outer = np.zeros(len(mapped.points), bool)
    is_outer[mapped.box_corners[mapped.is_open.any(axis=1) | (mapped.cell_dim < mapped.dim)]] = True
    return np.asarray(is_outer[mapped.box_corners].any(axis=1))


def _curved_sides(sides: TentPolynomials, frames: Floats) -> CurvedSides:
    lengths = np.linalg.norm(sides.slopes, axis=1, keepdims=True)
    terms = np.diff(sides.higher.indptr)
    planes = np.column_stack([sides.slopes, sides.constants]) / lengths
    factors = padded_rows(sides.higher.data, terms) / lengths
    exponents = monomial_exponents(frames.shape[1]).astype(np.uint8)[padded_rows(sides.higher.indices, terms)]
    of_pieces = padded_rows(1 + np.arange(len(planes)), np.bincount(sides.tents, minlength=len(frames)))
    planes, factors, exponents = (np.insert(array, 0, 0, axis=0) for array in (planes, factors, exponents))
    return CurvedSides(of_pieces, frames, planes, factors, exponents)
