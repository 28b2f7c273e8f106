"""The distance between two functions: check the arguments, and choose where to look."""

from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.expression import ExpressionLike
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.norms.cell_integrals import cell_integral
from fem2relu.fem.norms.difference import SquaredDifference, is_on_cells, operand
from fem2relu.fem.norms.jumps import across_jumps
from fem2relu.fem.norms.measures import integral, maximum
from fem2relu.fem.norms.narrow_pieces import around_narrow_features
from fem2relu.fem.norms.pieces import CellPieces, cell_dim, pieces_between
from fem2relu.fem.origin import Origin
from fem2relu.fem.quadrature import rule
from fem2relu.fem.validation import MAX_DIM
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.grids import grid_simplices, points_of
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.reference_cells import MAX_DEGREE
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import one_of, whole_number

_Field = BasisExpansion | CellExpansion

NORMS = ("l2", "h1", "h1-semi", "max")

# A coarse mesh says nothing of how narrow a function's features are. Its cells are halved for as long as that
# leaves at most this many quadrature points, which take a few milliseconds.
_POINTS_FOR_FEATURES = 1 << 16
# A box is cut into this many along each axis, up to 3D. It is odd, so that no halving meets the knots of a network.
_BOX_CELLS = 3
# A mesh with the bounds of a box fills that box if their volumes agree to this share.
_SAME_VOLUME = 1e-9
# A squared norm outside this range may have overflowed or lost terms. It is found again, scaled by this factor.
_SAFE_SQUARES = (1e-200, 1e200)
_RESCALING = 2.0**500
# The random estimate across jumps replaces the quadrature if it is this many times as large.
_MISSED_JUMP = 1.1


def distance(
    u: ExpressionLike,
    exact: ExpressionLike,
    mesh: Mesh | CellMesh | ArrayLike,
    norm: str = "l2",
    *,
    gradient: ExpressionLike | None = None,
    degree: int | None = None,
) -> float:
    """‖u − exact‖ in "l2", "h1", "h1-semi" or "max", on a mesh or on a box, a pair (low, high) for each axis.

    Either may be a finite-element function, a network, a formula or a function of points. Components count together,
    as one Euclidean length. The `gradient` of `exact` is by default its own method, or else a central difference.
    `degree` is that of u, if u does not know it. The maximum is found by sampling, so it is a lower bound.
    Gradients are those inside the cells, so a jump adds nothing, and on a surface they are those along it.
    """
    norm = one_of(norm.lower() if isinstance(norm, str) else norm, "norm", NORMS)
    if degree is None:
        degree = max(_degree_of(u), _degree_of(exact))
    degree = whole_number(degree, "degree", 1, MAX_DEGREE)
    domain = mesh if isinstance(mesh, Mesh | CellMesh) else _mesh_of_box(mesh, u, exact)
    sides = operand(u, None, domain, "The function"), operand(exact, gradient, domain, "The exact solution")

    is_free = [side.is_free for side in sides]
    pieces = _first_pieces(domain, [f for f in (u, exact) if not is_on_cells(f, domain)], degree, any(is_free))

    def squared_norm(factor: float) -> float:
        difference = SquaredDifference(domain, *sides, norm, factor)
        measure = maximum if norm == "max" else integral
        with np.errstate(over="ignore", invalid="ignore"):
            found = measure(difference, pieces, degree)
            if all(is_free) and not norm.startswith("h1"):
                jumps = across_jumps(difference, pieces)
                if norm == "max":
                    found = max(found, jumps.maximum)
                elif jumps.integral > _MISSED_JUMP * found:
                    found = jumps.integral
            narrow_pieces = around_narrow_features(difference, pieces, found)
            if narrow_pieces is None:
                return found
            # These can only show more. They do worse at a singularity, whose tail the even pieces extrapolate.
            return max(found, measure(difference.following_pieces(), narrow_pieces, degree))

    square = squared_norm(1.0)
    least, most = _SAFE_SQUARES
    if least < square < most:
        return sqrt(square)
    factor = _RESCALING if square <= least else 1 / _RESCALING
    return sqrt(squared_norm(factor)) / factor


def _first_pieces(mesh: Mesh | CellMesh, others: list[ExpressionLike], degree: int, is_free: bool) -> CellPieces:
    """Pieces as fine as the meshes of the `others`. Where a function `is_free`, there are at least some thousands."""
    nodes = [own.points for f in others if (own := _own_mesh(f)) is not None and own.dim == mesh.dim]
    pieces = pieces_between(mesh, np.vstack(nodes)) if nodes and isinstance(mesh, Mesh) else CellPieces.whole(mesh)
    dim = cell_dim(mesh)
    points_per_piece = len(rule(dim, 2 * degree + 4).weights)
    while is_free and len(pieces.cells) * 2**dim * points_per_piece <= _POINTS_FOR_FEATURES:
        pieces = pieces.halved(dim)
    return pieces


def _mesh_of_box(given: ArrayLike, u: ExpressionLike, exact: ExpressionLike) -> Mesh | CellMesh:
    """A mesh of the box: that of u or of `exact` if it fills the box, so that the cells follow the kinks."""
    if not isinstance(given, list | tuple | np.ndarray):
        raise InputError(f"distance takes a Mesh, or a box such as [(0, 1), (0, 1)], not {type(given).__name__}.")
    box = Box.of(given, range(1, MAX_DIM + 1))
    if not (box.sides > 0).all():
        raise InputError(f"The box {list(box.pairs)} has no volume. Give each low below its high.")
    axes = u.mesh.origin.axes if isinstance(u, _Field) else getattr(getattr(u, "info", None), "axes", "")
    origin = Origin(axes=axes if len(axes) == box.dim else "")

    for f in u, exact:
        if isinstance(f, CellExpansion) and _fills(f, box):
            return f.mesh
        own = _own_mesh(f)
        if not (isinstance(own, SortedMesh) and np.array_equal(own.bounds, box)):
            continue
        if own.volumes.sum() > (1 - _SAME_VOLUME) * box.volume:
            if isinstance(f, BasisExpansion):
                return f.mesh
            return Mesh(*own.given_arrays(), origin=origin, cracks=box.dim <= 3)
    grid: list[Floats] = box.grid(np.full(box.dim, _BOX_CELLS if box.dim <= 3 else 1))
    cells, _ = grid_simplices(grid)
    return Mesh(points_of(grid), cells, origin=origin)


def _fills(f: CellExpansion, box: Box) -> bool:
    """Whether the cells of a field fill the box."""
    if f.mapped.cell_dim != box.dim or not np.array_equal(f.mapped.bounds, box):
        return False
    one = CellExpansion(f.mesh, [np.ones((len(values), 1)) for values in f.cell_values])
    return bool(abs(cell_integral(one)[0] / box.volume - 1) < _SAME_VOLUME)


# This package lies beside that of networks, so it knows a network only by the names of its attributes.


def _own_mesh(f: object) -> SortedMesh | MappedCells | None:
    """The mesh of a finite-element function, or of a network that was compiled from one."""
    if isinstance(f, BasisExpansion):
        return f.mesh.sorted
    if isinstance(f, CellExpansion):
        return f.mapped
    charts = getattr(getattr(f, "index", None), "charts", ())
    is_approximation = getattr(getattr(f, "info", None), "box", None) is not None
    return charts[0].mesh if charts and charts[0].embedding is None and not is_approximation else None


def _degree_of(f: object) -> int:
    """The degree of a finite-element function or of its network, and else 1."""
    if isinstance(f, _Field):
        return max(f.degree, 1)
    return getattr(getattr(f, "info", None), "degree", None) or 1
