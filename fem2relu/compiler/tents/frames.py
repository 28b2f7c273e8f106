"""The local coordinates of pieces, and for each side the coordinate that is a function of the others on it."""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.tents.pieces import Pieces, mean_frames
from fem2relu.geometry.unit_box import box_grid, evaluation, face_points, grid_count, resampling
from fem2relu.support.arrays import Floats, Ints

#: Products have kinks where a local coordinate is 0 or equals another. This shift keeps those off the points of a grid.
OFF_CENTRE = np.sqrt([2.0, 3.0, 5.0]) / 1024
# A piece is bent if it leaves the straight one through its corners by this share of its mean edges.
_BENT = 1 / 8
# The step in the unit box of a difference quotient that only has to give directions and rough sizes.
_STEP = 1 / 1024


class LocalFrames(NamedTuple):
    """For each piece, the coordinates z = matrices · (x − anchors).

    The first m span about [−1, 1] on the piece, and any others are normal to it. They follow the piece's edges, so that
    a bilinear field has few terms. But on a bent piece they are its principal axes.
    """

    #: (c, d) and (c, d, d)
    anchors: Floats
    matrices: Floats
    #: (c, d, points): the coordinates on the grid of the piece's map.
    z: Floats
    #: (c, 2d): the coordinate across each side. After the 2m of the box come two sides for each normal.
    axes: Ints
    #: (c, 2d): how far that coordinate changes from the opposite side to this one.
    spans: Floats

    @classmethod
    def of(cls, pieces: Pieces) -> "LocalFrames":
        dim = pieces.dim
        count, space_dim, _ = pieces.maps.shape
        matrices = mean_frames(pieces.maps, dim)
        bent = _bent_pieces(matrices[:, :dim] @ pieces.maps, dim)
        matrices[bent, :dim] = _principal_axes(pieces.maps[bent], matrices[bent, dim:], dim)

        z = matrices @ pieces.maps
        low, high = z.min(axis=2), z.max(axis=2)
        half_widths = (high - low) / 2
        centres = (low + high) / 2 + OFF_CENTRE[:space_dim] * half_widths
        half_widths[:, dim:] = 0.5
        anchors = pieces.anchors + np.linalg.solve(matrices, centres[:, :, None])[:, :, 0]
        matrices /= half_widths[:, :, None]
        # The new anchors have been rounded, so the coordinates are taken afresh.
        z = matrices @ (pieces.maps - (anchors - pieces.anchors)[:, :, None])

        axes = np.tile(np.arange(2 * space_dim) // 2, (count, 1))
        on_faces = z[:, axes[0, : 2 * dim, None], face_points(grid_count(z, dim), dim)]
        widths = np.full((count, space_dim), 2.0)
        widths[:, :dim] = abs(on_faces[:, 1::2] - on_faces[:, ::2]).max(axis=2)
        spans = np.kron(widths, [-1.0, 1.0])
        if len(bent):
            axes[bent, : 2 * dim], spans[bent, : 2 * dim] = _across_sides(z[bent, :dim], matrices[bent, :dim])
        return cls(anchors, matrices, z, axes, spans)


def _bent_pieces(in_mean_edges: Floats, dim: int) -> Ints:
    """The rows of the pieces that are bent, given their maps in units of their mean edges."""
    points = grid_count(in_mean_edges, dim)
    if points == 2 or dim == 1:
        return np.empty(0, np.int64)
    straight = resampling(points, 2, dim) @ resampling(2, points, dim)
    return np.flatnonzero(abs(in_mean_edges @ straight - in_mean_edges).max(axis=(1, 2)) > _BENT)


def _principal_axes(maps: Floats, normals: Floats, dim: int) -> Floats:
    """(c, m, d): orthonormal directions along which the pieces spread, at right angles to `normals`, (c, d − m, d)."""
    units = normals / np.linalg.norm(normals, axis=2, keepdims=True)
    centred = maps - maps.mean(axis=2, keepdims=True)
    in_plane = centred - units.swapaxes(1, 2) @ (units @ centred)
    return np.linalg.svd(in_plane, full_matrices=False).U.swapaxes(1, 2)[:, :dim]


def _across_sides(z: Floats, matrices: Floats) -> tuple[Ints, Floats]:
    """The axes and the spans of the 2m sides, from the map's derivatives between the middle of each and the centre."""
    dim = z.shape[1]
    sides = np.arange(2 * dim)
    outward = np.kron(np.eye(dim), [[-1.0], [1.0]])
    # In the unit box, three quarters of the way from the centre to the middle of each side.
    near_sides = 0.5 + 3 / 8 * outward
    points = near_sides[:, None] + _STEP * box_grid(2, dim)[[0, *2 ** np.arange(dim)[::-1]]]
    values = (z @ evaluation(grid_count(z, dim), points.reshape(-1, dim))).reshape(len(z), dim, 2 * dim, dim + 1)
    jacobians = (values[..., 1:] - values[..., :1]).swapaxes(1, 2) / _STEP
    # (c, 2m, m): the gradient by z of the box's coordinate that rises toward each side.
    normals = np.linalg.pinv(jacobians)[:, sides, sides // 2] * outward.sum(axis=1, keepdims=True)
    axes = abs(normals * np.linalg.norm(matrices, axis=2)[:, None]).argmax(axis=2)
    return axes, 1 / np.take_along_axis(normals, axes[:, :, None], axis=2)[:, :, 0]
