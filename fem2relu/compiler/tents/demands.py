"""What each cell's tents must achieve: how near the field, how near their sides, and how wide a margin."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.tents.pieces import Pieces, batch_size
from fem2relu.fem.function import CellFunction
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.unit_box import face_points
from fem2relu.network.rounding import DEFAULT_TOL
from fem2relu.support.arrays import EPS, Bools, Floats

#: The tolerance in cells that are not affine, as a share of the field's range.
DEFAULT_FIT_TOL = 1e-4
#: The shares of the tolerance that the polynomials, their products and the sides may take. The rest is for rounding.
FIT_SHARE = 0.6
PRODUCT_SHARE = 0.1
SIDE_SHARE = 0.25

# x is split if carrying it from a corner of the mesh would round it by this share of the finest cell.
_SPLIT_FROM = 1e-11
# A cell that is affine only to rounding aims at this many times what that changes in its field.
_UNEVEN_FACTOR = 8
# A wall is smooth where its sides turn from their mean by less than this angle.
_SMOOTH_TURN = np.radians(25)


class Demands(NamedTuple):
    """The field is measured as (u − offsets) / scales, and all errors here are in those units."""

    #: (k,) twice. A scale is the component's range or its size, whichever is less.
    offsets: Floats
    scales: Floats
    #: The tolerance everywhere.
    tol: float
    #: (cells,): the error that each cell aims at, which by default is less in an affine one.
    aims: Floats
    #: (cells, k): how fast the field may change in each cell or in one that shares a corner with it.
    steepness: Floats
    #: (cells,): marks the cells that touch a jump.
    jumps: Bools
    #: The width of the margin, or None for one that suits each cell.
    margin: float | None
    #: (cells,): how far the true wall may bulge beyond each cell.
    bulges: Floats
    #: The relative precision of the mesh's coordinates.
    precision: float
    #: Whether x is carried exactly, as ρ(x) − ρ(−x). Carrying it from a corner of the mesh takes fewer weights.
    splits_x: bool
    #: (cells, d): the size of the numbers that are rounded when a plane reads x in each cell.
    coordinate_sizes: Floats
    #: The number type that the network is built for.
    dtype: str

    @classmethod
    def of(cls, u: CellFunction, tol: float | None, margin: float | None, dtype: str = "float64") -> "Demands":
        """By default, affine cells aim at what simplices get, as far as the file's coordinates allow."""
        mapped = u.mapped
        low, high = u.rough_range()
        offsets = low / 2 + high / 2
        sizes = np.maximum(abs(low), abs(high))
        scales = np.where(high > low, np.minimum(high - low, sizes), np.where(sizes > 0, sizes, 1.0))
        steepness = np.concatenate([pieces.steepness() for pieces in whole_cells(u, offsets, scales)])

        is_affine = np.isfinite(mapped.unevenness)
        by_rounding = _UNEVEN_FACTOR * np.where(is_affine, mapped.unevenness, 0) * steepness.max(axis=1) * mapped.sizes
        # In float32 an affine cell could get no more digits than the others.
        aims_high = is_affine & (dtype == "float64")
        aims = np.where(aims_high, by_rounding.clip(DEFAULT_TOL, DEFAULT_FIT_TOL), DEFAULT_FIT_TOL)

        box_low, box_high = mapped.bounds
        extent = box_high - box_low + 2 * (margin or 0.0)
        first_corners = mapped.points[mapped.box_corners[:, 0]]
        splits_x = bool(EPS * extent.max() > _SPLIT_FROM * mapped.sizes.min())
        carried = abs(first_corners) if splits_x else 2 * extent
        cell_lows, cell_highs = np.hsplit(mapped.boxes, 2)
        return cls(
            offsets=offsets,
            scales=scales,
            tol=tol or DEFAULT_FIT_TOL,
            aims=aims if tol is None else np.full_like(aims, tol),
            steepness=_largest_at_corners(mapped, steepness),
            jumps=u.jumps,
            margin=margin,
            bulges=_bulges(mapped),
            precision=mapped.precision,
            splits_x=splits_x,
            coordinate_sizes=abs(first_corners) + carried + cell_highs - cell_lows,
            dtype=dtype,
        )


def whole_cells(u: CellFunction, offsets: Floats, scales: Floats) -> Iterator[Pieces]:
    """All cells in their order, in batches of one block each."""
    for block, values in enumerate(u.cell_values):
        order = max(u.elements[block].order, u.mapped.elements[block].order)
        step = batch_size(u.mesh.dim + u.components, (order + 1) ** u.mapped.cell_dim)
        for start in range(0, len(values), step):
            yield Pieces.of(u, block, np.arange(start, min(start + step, len(values))), offsets, scales)


def _largest_at_corners(mapped: MappedCells, values: Floats) -> Floats:
    """(cells, k): the largest of `values`, (cells, k), among the cells that share a corner with each."""
    largest = np.zeros_like(values)
    for own, result in zip(values.T, largest.T, strict=True):
        at_nodes = np.zeros(len(mapped.points))
        for corner in mapped.box_corners.T:
            np.maximum.at(at_nodes, corner, own)
        result[:] = at_nodes[mapped.box_corners].max(axis=1)
    return largest


def _bulges(mapped: MappedCells) -> Floats:
    """(cells,): how far a smooth wall through the corners of the open sides lies beyond each cell."""
    bulges = np.zeros(mapped.num_cells)
    if not 1 < mapped.cell_dim == mapped.dim:
        return bulges
    cells, sides = np.nonzero(mapped.is_open)
    nodes = np.take_along_axis(mapped.box_corners[cells], face_points(2, mapped.dim)[sides], axis=1)
    corners = mapped.points[nodes]
    diagonal = corners[:, -1] - corners[:, 0]
    normals = diagonal[:, ::-1] * [1, -1] if mapped.dim == 2 else np.cross(diagonal, corners[:, 2] - corners[:, 1])
    outward = corners.mean(axis=1) - mapped.points[mapped.box_corners[cells]].mean(axis=1)
    normals *= (np.sign((normals * outward).sum(axis=1)) / np.linalg.norm(normals, axis=1))[:, None]

    sums = np.zeros_like(mapped.points)
    np.add.at(sums, nodes, normals[:, None])
    lengths = np.linalg.norm(sums[nodes], axis=2)
    turns = np.arccos((np.einsum("scd,sd->sc", sums[nodes], normals) / np.maximum(lengths, EPS)).clip(-1, 1))
    radii = np.linalg.norm(corners - corners.mean(axis=1, keepdims=True), axis=2)
    # An arc that leaves its chord at an angle α rises by tan(α / 2) times half the chord.
    np.maximum.at(bulges, cells, (radii * np.tan(np.where(turns < _SMOOTH_TURN, turns, 0) / 2)).max(axis=1))
    return bulges
