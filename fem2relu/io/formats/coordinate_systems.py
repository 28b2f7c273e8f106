"""The local coordinate systems in which an input deck may give its nodes. Angles are in degrees."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import reference_corners
from fem2relu.io.contents.rounding import stored_rounding
from fem2relu.support.arrays import Floats

# Two directions span a plane if the sine of their angle is above this, which is far more than rounding gives.
_LEAST_SINE = 1e-12


class LocalFrame(NamedTuple):
    """A right-handed rectangular system."""

    #: (3,)
    origin: Floats
    #: (3, 3): each row is the direction of one axis.
    axes: Floats

    def to_global(self, points: Floats) -> Floats:
        """Points (n, 3) that are given in this system."""
        return self.origin + points @ self.axes


def orthonormal_axes(first: Floats, in_plane: Floats) -> Floats | None:
    """(3, 3): right-handed axes along `first` and towards `in_plane`, or None if those two are in line."""
    normal = np.cross(first, in_plane)
    if not np.linalg.norm(normal) > _LEAST_SINE * np.linalg.norm(first) * np.linalg.norm(in_plane):
        return None
    axes = np.array([first, np.cross(normal, first), normal])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def from_cylindrical(points: Floats) -> Floats:
    """(n, 3): the rectangular coordinates of rows of the radius, the angle about the z axis, and z."""
    radius, angle, z = points.T
    cosine, sine = cosine_and_sine(angle)
    return np.column_stack([radius * cosine, radius * sine, z])


def from_spherical(points: Floats) -> Floats:
    """(n, 3): the rectangular coordinates of rows of the radius, the angle from the z axis, and that about it."""
    radius, polar_angle, azimuth = points.T
    cosine, sine = cosine_and_sine(polar_angle)
    return from_cylindrical(np.column_stack([radius * sine, azimuth, radius * cosine]))


def cosine_and_sine(degrees: Floats) -> tuple[Floats, Floats]:
    """The cosine and the sine of angles. They are exact at right angles, so that a node on an axis stays on it."""
    from scipy.special import cosdg, sindg

    return cosdg(degrees), sindg(degrees)


def written_error(points: Floats) -> float:
    """A bound on the rounding error of coordinates (n, 3) that are as a file gives them."""
    return float(stored_rounding(points).error(abs(points).max(initial=0))) if len(points) else 0.0


def known_precision(points: Floats, cell_blocks: Iterable[CellBlock], error: float) -> float | None:
    """`RawMesh.precision` for points that were written with this `error`, which their digits may no longer show.

    It tells rounding from curvature, so it is given only if there are cells with more nodes than corners.
    """
    has_midside_nodes = any(cells.size > len(reference_corners(cells.shape, cells.size)) for cells in cell_blocks)
    largest = float(abs(points).max(initial=0))
    return error / largest if has_midside_nodes and 0 < error < largest else None
