"""Pictures of surfaces and lines in space. No slice would show them, so they are drawn whole, in small flat tiles."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.plotting.canvas import Canvas, set_axis_name, set_title
from fem2relu.plotting.cell_outlines import Tiles, boundary_sides, cell_tiles, distinct_sides, side_tiles
from fem2relu.plotting.slice_view import SliceLike
from fem2relu.plotting.subject import Subject
from fem2relu.support.arrays import Floats

# Where one looks from, in degrees. These are matplotlib's own, but for a higher eye.
_ELEVATION = 28
_AZIMUTH = -58
# A tile that is seen edge-on is darker by this share. That shows folds, and leaves the colours readable.
_SHADING = 0.25
# The box of the picture leaves this share of its longest side free all round, so that a flat mesh has a height.
_PADDING = 0.04
# An edge is drawn this share of the mesh nearer to the eye, so that the tiles beside it do not cover it.
_EDGE_LIFT = 1 / 80
# More cells than this are drawn without their edges, which would only blacken the picture.
_MAX_CELLS_WITH_EDGES = 20_000
_LINE_WIDTH = 3.5
_TICKS_ON_LONGEST_AXIS = 5


class ShellView:
    """All surfaces or all lines of a subject, in a plane or in space."""

    def __init__(self, subject: Subject, given_slice: SliceLike) -> None:
        if given_slice:
            raise InputError("A surface or a line in space is drawn whole. Leave out the slice.")
        self.subject = subject
        padding = _PADDING * subject.box.sides.max()
        self._box = Box(subject.box.low - padding, subject.box.high + padding)

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles._make(map(np.concatenate, zip(*map(cell_tiles, self.subject.shells), strict=True)))

    def sample(self, function: Callable[[Floats], ArrayLike]) -> Floats:
        """(tiles,): a function of points (n, d) in the middle of each tile, and so never on a jump."""
        return np.asarray(function(self.tiles.centres), float)

    def panels(self, canvas: Canvas, count: int) -> list[Axes]:
        if self._box.dim == 3:
            return canvas.panels(count, aspect=1.0, projection="3d")
        return canvas.panels(count, float(self._box.sides[1] / self._box.sides[0]))

    def draw(self, ax: Axes, colours: Floats, title: str, *, with_cells: bool = False) -> None:
        """Draw the tiles in their `colours`, (tiles, 4), with the boundary or else `with_cells` the sides of all."""
        corners = self.tiles.corners
        if corners.shape[1] > 2:
            ax.add_collection(self._surface(colours, with_cells), autolim=False)
        else:
            kind = Line3DCollection if self._box.dim == 3 else LineCollection
            ax.add_collection(
                kind(list(corners), colors=colours, linewidths=_LINE_WIDTH, capstyle="round"), autolim=False
            )
            if with_cells:
                ends = np.vstack([shell.points[np.unique(shell.box_corners)] for shell in self.subject.shells])
                ax.plot(*ends.T, "o", color="0.15", markersize=2, markeredgewidth=0, zorder=10)
        self._label(ax, title)

    def _surface(self, colours: Floats, with_cells: bool) -> Poly3DCollection:
        """The tiles and the edges in one collection, since only within one does matplotlib hide what lies behind."""
        corners = self.tiles.corners
        elevation, azimuth = np.radians([_ELEVATION, _AZIMUTH])
        to_eye = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
        normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
        facing = abs(normals @ to_eye) / np.linalg.norm(normals, axis=1).clip(min=np.finfo(float).tiny)
        shaded = np.column_stack([colours[:, :3] * (1 - _SHADING * (1 - facing[:, None])), colours[:, 3]])

        sides = []
        for shell in self.subject.shells:
            pick = distinct_sides if with_cells and shell.num_cells <= _MAX_CELLS_WITH_EDGES else boundary_sides
            sides.append(side_tiles(shell, pick(shell, np.arange(shell.num_cells))))
        edges = np.concatenate(sides)[:, [0, 1, 1, 0]] + _EDGE_LIFT * np.linalg.norm(self._box.sides) * to_eye
        all_colours = np.vstack([shaded, np.tile([0.2, 0.2, 0.2, 1.0], (len(edges), 1))])
        # Each tile has a rim of its own colour, so that no background shows between them.
        style = {"facecolors": all_colours, "edgecolors": all_colours, "linewidths": 0.5, "rasterized": True}
        return Poly3DCollection(np.concatenate([corners, edges]), **style)

    def _label(self, ax: Axes, title: str) -> None:
        set_title(ax, title)
        for letter, name, ends, side in zip("xyz", self.subject.axes, self._box.pairs, self._box.sides, strict=False):
            set_axis_name(ax, letter, name)
            ax.set(**{f"{letter}lim": ends})
            ticks = max(1, round(_TICKS_ON_LONGEST_AXIS * side / self._box.sides.max()))
            getattr(ax, f"{letter}axis").set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], min_n_ticks=1))
        if isinstance(ax, Axes3D):
            ax.set_proj_type("ortho")
            ax.view_init(_ELEVATION, _AZIMUTH)
            ax.set_box_aspect(self._box.sides, zoom=0.9)
            ax.computed_zorder = False
        else:
            ax.set_aspect("equal")
            ax.spines[["top", "right"]].set_visible(False)
