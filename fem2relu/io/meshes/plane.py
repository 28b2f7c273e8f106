"""Finding the coordinate plane or axis in which a mesh lies."""

import numpy as np

from fem2relu.fem.origin import Origin
from fem2relu.support.arrays import Floats

_LINES = (
    "there are only line cells, and they do not lie along one axis. If this is the outline of a domain, mesh its "
    "inside too. In gmsh, add a Physical Surface: once there are physical groups, only their cells are saved."
)
_SURFACE = (
    "the cells form a {} surface in 3D, and there are no tetrahedra. A network needs a mesh that fills its space. {}"
)
_TURN = "Rotate the mesh so that it is parallel to a coordinate plane."
_FILL = "If it is the closed surface of a solid, mesh the volume; in gmsh, run with -3 and add a Physical Volume."


def flat_axes(points: Floats, dim: int, origin: Origin) -> tuple[list[int], list[str]]:
    """The `dim` columns along which the points vary, and a note unless the others are a plain zero z."""
    if points.shape[1] < dim:
        raise origin.error(
            f"there are {dim}D cells, but the points have {points.shape[1]} coordinates. Export it again."
        )
    if points.shape[1] == dim:
        return list(range(dim)), []
    low, high = np.array([(column.min(), column.max()) for column in points.T]).T
    widths = high - low
    extent = widths.max()
    order = np.argsort(-widths, kind="stable")
    kept, dropped = sorted(order[:dim].tolist()), sorted(order[dim:].tolist())
    noise = np.clip(4 * origin.precision * np.maximum(abs(high), extent), 1e-10 * extent, 1e-4 * extent)
    if (widths > noise)[dropped].any():
        spread = np.linalg.svd(points[:: len(points) // 10_000 + 1] - points[0], compute_uv=False)
        tilted = spread[-1] < 1e-6 * spread[0]
        raise origin.error(
            _LINES if dim == 1 else _SURFACE.format(*(("tilted", _TURN) if tilted else ("curved", _FILL)))
        )
    levels = np.where(abs(high) > noise, high, 0)
    if kept == list(range(dim)) and not levels[dropped].any():
        return kept, []
    fixed = ", ".join(f"{'xyz'[axis]} = {levels[axis]:.10g}" for axis in dropped)
    inputs = " and ".join("xyz"[axis] for axis in kept)
    return kept, [f"The mesh lies in {fixed}, so its {'input is' if dim == 1 else 'inputs are'} {inputs}."]
