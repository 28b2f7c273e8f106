"""Finding the coordinate plane or axis in which a mesh lies, when its points have more coordinates than it needs."""

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.origin import Origin
from fem2relu.support.arrays import Floats

# A coordinate that varies by less than this share of the mesh is always constant; by more than that, never.
_ALWAYS_CONSTANT = 1e-10
_NEVER_CONSTANT = 1e-4
# In between, it may vary by this many roundings, which allows for a few operations before it was stored.
_ROUNDINGS = 4

# These two only choose between the messages for a tilted and a curved surface.
_SAMPLED_POINTS = 10_000
_PLANE_THICKNESS = 1e-6

_FIELDS_CONVERT = "A field that the file holds on such cells can be read and compiled as it is."


def varying_axes(points: Floats, dim: int, origin: Origin) -> tuple[list[int], list[str]]:
    """The columns along which the points vary, at least `dim`, and a note unless the others come last and are zero."""
    coordinate_count = points.shape[1]
    if coordinate_count < dim:
        raise origin.error(
            f"there are {dim}D cells, but the points have {coordinate_count} coordinates. Export it again."
        )
    if coordinate_count == dim:
        return list(range(dim)), []

    # Column by column is several times faster than along axis 0 of a narrow array.
    low = np.array([column.min() for column in points.T])
    high = np.array([column.max() for column in points.T])
    widths = high - low
    extent = widths.max()
    rounding = _ROUNDINGS * origin.precision * np.maximum(abs(high), extent)
    tolerance = np.clip(rounding, _ALWAYS_CONSTANT * extent, _NEVER_CONSTANT * extent)
    widest = np.argsort(-widths, kind="stable")[:dim]
    kept = [axis for axis in range(coordinate_count) if axis in widest or widths[axis] > tolerance[axis]]
    dropped = [axis for axis in range(coordinate_count) if axis not in kept]

    levels = np.where(abs(high) > tolerance, high, 0)
    if kept == list(range(len(kept))) and not levels[dropped].any():
        return kept, []
    plane = ", ".join(f"{'xyz'[axis]} = {levels[axis]:.10g}" for axis in dropped)
    inputs = " and ".join("xyz"[axis] for axis in kept)
    return kept, [f"The mesh lies in {plane}, so its {'input is' if len(kept) == 1 else 'inputs are'} {inputs}."]


def not_flat(points: Floats, dim: int, origin: Origin) -> MeshError:
    """The error for a `Mesh` of lines that lie along no axis, or of a surface that lies in no coordinate plane."""
    if dim == 1:
        return origin.error(
            "there are only line cells, and they do not lie along one axis. If this is the outline of a domain, "
            "mesh its inside too. In gmsh, add a Physical Surface: once there are physical groups, only their cells "
            f"are saved. {_FIELDS_CONVERT}"
        )
    sample = points[:: len(points) // _SAMPLED_POINTS + 1]
    singular_values = np.linalg.svd(sample - points[0], compute_uv=False)
    if singular_values[-1] < _PLANE_THICKNESS * singular_values[0]:
        kind = "tilted"
        remedy = "Rotate the mesh so that it is parallel to a coordinate plane."
    else:
        kind = "curved"
        remedy = (
            "If it is the closed surface of a solid, mesh the volume; in gmsh, run with -3 and add a Physical Volume."
        )
    return origin.error(
        f"the cells form a {kind} surface in 3D, and there are no tetrahedra. "
        f"A problem or a formula needs a mesh that fills its space. {remedy} {_FIELDS_CONVERT}"
    )
