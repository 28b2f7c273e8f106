"""The picture of a mesh with the patches that are not convex, and the edges and outlines of other pictures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from fem2relu.errors import InputError
from fem2relu.fem.convexity import convexity
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.plotting.canvas import Canvas, draw_image, draw_segments, label_view
from fem2relu.plotting.slice_view import SliceView
from fem2relu.support.arrays import Ints

#: More edges, or more marked nodes, than this would only blacken the picture.
MAX_EDGES = 60_000
MAX_MARKED_NODES = 6_000

_CELL_COLOUR = "#eef2f6"
_NONCONVEX_PATCH_COLOUR = "#fbd3b4"
_NONCONVEX_NODE_COLOUR = "#c8401c"
# Height over width of the panel of a 1D mesh, which is a single line.
_INTERVAL_ASPECT = 0.15


def draw_mesh(canvas: Canvas, view: SliceView) -> None:
    """Draw the cells. Each patch that is not convex is shaded, and in 2D its node is marked."""
    mesh = view.subject.required_mesh()
    if view.dim != min(mesh.dim, 2):
        raise InputError("A mesh is drawn in a plane, not along a line. Fix fewer axes in the slice.")
    nonconvex_nodes = mesh.node_rank[convexity(mesh).nonconvex_nodes]

    if mesh.dim == 1:
        (ax,) = canvas.panels(1, _INTERVAL_ASPECT)
        _draw_intervals(ax, mesh)
    else:
        (ax,) = canvas.panels(1, view.aspect)
        _shade_patches(ax, view, nonconvex_nodes)
        draw_edges(ax, view)
        draw_outline(ax, view)
    if mesh.dim == 2 and len(nonconvex_nodes) < MAX_MARKED_NODES:
        _mark_nodes(ax, mesh, nonconvex_nodes)
    label_view(ax, view, _title(mesh, len(nonconvex_nodes)))


def draw_edges(ax: Axes, view: SliceView) -> None:
    """Draw the edges of the cells in a plane view of a 2D or 3D mesh, unless there are too many."""
    mesh = view.subject.required_mesh()
    if view.dim != 2 or mesh.dim > 3:
        return
    edges = view.segments(mesh.cells)
    if len(edges) <= MAX_EDGES:
        # The width, in points, shrinks like the cells do.
        linewidth = np.clip(15 / np.sqrt(1 + len(edges)), 0.12, 0.7)
        draw_segments(ax, edges, color="0.35", linewidth=linewidth)


def draw_outline(ax: Axes, view: SliceView) -> None:
    """Draw the boundary in a plane view, if the subject has a 2D or 3D mesh."""
    mesh = view.subject.mesh
    if mesh is not None and mesh.dim <= 3:
        draw_segments(ax, view.segments(mesh.boundary.nodes), color="0.15", linewidth=0.9)


def _draw_intervals(ax: Axes, mesh: SortedMesh) -> None:
    """Draw a 1D mesh along y = 0, with a tick at each node."""
    x = mesh.points[mesh.cells, 0]
    segments = np.stack([x, np.zeros(x.shape)], axis=2)
    draw_segments(ax, segments, color="0.3", marker="|", clip_on=False)
    ax.set(ylim=(-1, 1), yticks=[])
    ax.spines["left"].set_visible(False)


def _shade_patches(ax: Axes, view: SliceView, nodes: Ints) -> None:
    """Fill the domain, with a colour of their own for the cells at `nodes`."""
    mesh = view.subject.required_mesh()
    is_shaded = np.isin(mesh.cells, nodes).max(axis=1)
    pixels = view.sample(lambda x: is_shaded[mesh.locate(x)])
    draw_image(ax, view, pixels, cmap=ListedColormap([_CELL_COLOUR, _NONCONVEX_PATCH_COLOUR]), clim=(0, 1))


def _mark_nodes(ax: Axes, mesh: SortedMesh, nodes: Ints) -> None:
    # The size, in points, shrinks like the cells do.
    size = np.clip(90 / np.sqrt(len(mesh.points)), 1.5, 6)
    x, y = mesh.points[nodes].T
    ax.plot(x, y, "o", color=_NONCONVEX_NODE_COLOUR, markersize=size, markeredgewidth=0, clip_on=False)


def _title(mesh: SortedMesh, num_nonconvex: int) -> str:
    """The count of patches that are not convex. Above 2D it ends in "cut", which the level of the slice follows."""
    num_patches = len(mesh.points)
    if num_nonconvex:
        title = f"{num_nonconvex:,} of {num_patches:,} patches not convex"
    else:
        title = f"{num_patches:,} patches, all convex"
    return f"{title}; cut" if mesh.dim > 2 else title
