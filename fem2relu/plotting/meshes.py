"""A mesh, with the patches that are not convex."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from fem2relu.errors import InputError
from fem2relu.fem.convexity import convexity
from fem2relu.plotting.canvas import Canvas, frame, paint, stroke
from fem2relu.plotting.view import View

# More edges than this would only blacken the picture.
MOST_EDGES = 60_000
PLAIN, SHADED, MARK = "#eef2f6", "#fbd3b4", "#c8401c"


def draw_mesh(canvas: Canvas, view: View) -> None:
    grid = view.subject.own_grid()
    if len(view.free) != min(grid.dim, 2):
        raise InputError("A mesh is drawn in a plane, not along a line. Fix fewer axes in the slice.")
    marked = grid.node_rank[convexity(grid).nonconvex_nodes]
    (ax,) = canvas.panels(1, 0.15 if grid.dim == 1 else view.aspect)
    if grid.dim == 1:
        stroke(ax, np.pad(grid.points[grid.cells], ((0, 0), (0, 0), (0, 1))), color="0.3", marker="|", clip_on=False)
        ax.set(ylim=(-1, 1), yticks=[])
        ax.spines["left"].set_visible(False)
    else:
        shaded = np.isin(grid.cells, marked).max(axis=1)
        paint(
            ax, view, view.sample(lambda x: shaded[grid.locate(x)]), cmap=ListedColormap([PLAIN, SHADED]), clim=(0, 1)
        )
        draw_edges(ax, view)
        draw_outline(ax, view)
    if grid.dim == 2 and len(marked) < MOST_EDGES / 10:
        size = np.clip(90 / np.sqrt(len(grid.points)), 1.5, 6)
        ax.plot(*grid.points[marked].T, "o", color=MARK, markersize=size, markeredgewidth=0, clip_on=False)
    count = len(grid.points)
    verdict = f"{len(marked):,} of {count:,} patches not convex" if len(marked) else f"{count:,} patches, all convex"
    frame(ax, view, verdict + "; cut" * (grid.dim > 2))


def draw_edges(ax: Axes, view: View) -> None:
    grid = view.subject.own_grid()
    if len(view.free) == 2 and grid.dim <= 3 and len(edges := view.segments(grid.cells)) <= MOST_EDGES:
        stroke(ax, edges, color="0.35", linewidth=np.clip(15 / np.sqrt(1 + len(edges)), 0.12, 0.7))


def draw_outline(ax: Axes, view: View) -> None:
    grid = view.subject.grid
    if grid and grid.dim <= 3:
        stroke(ax, view.segments(grid.boundary.nodes), color="0.15", linewidth=0.9)
