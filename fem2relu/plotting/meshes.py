"""The picture of a mesh with the patches that are not convex, and the edges and outlines of other pictures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba

from fem2relu.errors import InputError
from fem2relu.fem.convexity import convexity
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.plotting.canvas import Canvas, draw_image, draw_segments, label_view
from fem2relu.plotting.shells import ShellView
from fem2relu.plotting.slice_view import SliceView
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import counted

#: More edges, or more marked nodes, than this would only blacken the picture.
MAX_EDGES = 60_000
MAX_MARKED_NODES = 6_000

_CELL_COLOUR = "#eef2f6"
_LINE_CELL_COLOUR = "#9db4cc"
_NONCONVEX_PATCH_COLOUR = "#fbd3b4"
_NONCONVEX_NODE_COLOUR = "#c8401c"
# Height over width of the panel of a 1D mesh, which is a single line.
_INTERVAL_ASPECT = 0.15


def draw_mesh(canvas: Canvas, view: SliceView | ShellView) -> None:
    """Draw the cells. Among simplices, each patch that is not convex is shaded, and in 2D its node is marked."""
    if isinstance(view, ShellView):
        (ax,) = view.panels(canvas, 1)
        colour = _CELL_COLOUR if view.subject.shells[0].cell_dim == 2 else _LINE_CELL_COLOUR
        colours = np.tile(to_rgba(colour), (len(view.tiles.centres), 1))
        view.draw(ax, colours, counted(sum(shell.num_cells for shell in view.subject.shells), "cell"), with_cells=True)
        return
    mesh = view.subject.required_mesh()
    if view.dim != min(mesh.dim, 2):
        raise InputError("A mesh is drawn in a plane, not along a line. Fix fewer axes in the slice.")
    (ax,) = canvas.panels(1, _INTERVAL_ASPECT if mesh.dim == 1 else view.aspect)
    if isinstance(mesh, SortedMesh):
        nonconvex_nodes = mesh.node_rank[convexity(mesh).nonconvex_nodes]
        title = _convexity_title(mesh, len(nonconvex_nodes))
    else:
        nonconvex_nodes = np.empty(0, int)
        title = counted(mesh.num_cells, "cell")

    if mesh.dim == 1:
        _draw_intervals(ax, view, mesh.points[mesh.cells[:, :2], 0])
    else:
        _shade_patches(ax, view, nonconvex_nodes)
        draw_edges(ax, view)
        draw_outline(ax, view)
    if isinstance(mesh, SortedMesh) and mesh.dim == 2 and len(nonconvex_nodes) < MAX_MARKED_NODES:
        _mark_nodes(ax, view, mesh, nonconvex_nodes)
    # The level of the slice follows the title.
    label_view(ax, view, f"{title}; cut" if mesh.dim > 2 else title)


def draw_edges(ax: Axes, view: SliceView) -> None:
    """Draw the edges of the cells in a plane view of a 2D or 3D mesh, unless there are too many."""
    mesh = view.subject.required_mesh()
    if view.dim != 2 or mesh.dim > 3:
        return
    # A curved edge takes many segments, so there the cells are counted. Each has about two edges of its own.
    edges = view.segments() if isinstance(mesh, SortedMesh) else None
    count = 2 * len(view.visible_cells()) if edges is None else len(edges)
    if count <= MAX_EDGES:
        draw_segments(ax, view.segments() if edges is None else edges, color="0.35", linewidth=edge_width(count))


def edge_width(count: int) -> float:
    """The width, in points, of this many edges in one panel. It shrinks like the cells do."""
    return float(np.clip(15 / np.sqrt(1 + count), 0.12, 0.7))


def draw_outline(ax: Axes, view: SliceView) -> None:
    """Draw the boundary in a plane view, if the subject has a 2D or 3D mesh."""
    mesh = view.subject.mesh
    if mesh is not None and mesh.dim <= 3:
        draw_segments(ax, view.segments(boundary=True), color="0.15", linewidth=0.9)


def _draw_intervals(ax: Axes, view: SliceView, x: Floats) -> None:
    """Draw a 1D mesh along y = 0, with a tick at both ends x, (cells, 2), of each cell."""
    draw_segments(ax, np.stack([x, np.zeros(x.shape)], axis=2), color="0.3")
    ends = x.reshape(-1, 1)
    ticks = ends[view.holds(ends), 0]
    # A mark on the edge of the panel is drawn whole.
    ax.plot(ticks, np.zeros(len(ticks)), "|", color="0.3", clip_on=False)
    ax.set(ylim=(-1, 1), yticks=[])
    ax.spines["left"].set_visible(False)


def _shade_patches(ax: Axes, view: SliceView, nodes: Ints) -> None:
    """Fill the domain, with a colour of their own for the cells at `nodes`."""
    mesh = view.subject.required_mesh()
    is_shaded = np.isin(mesh.cells, nodes).max(axis=1)
    pixels = view.sample(lambda x: is_shaded[mesh.locate(x)])
    draw_image(ax, view, pixels, cmap=ListedColormap([_CELL_COLOUR, _NONCONVEX_PATCH_COLOUR]), clim=(0, 1))


def _mark_nodes(ax: Axes, view: SliceView, mesh: SortedMesh, nodes: Ints) -> None:
    # The size, in points, shrinks like the cells do.
    size = np.clip(90 / np.sqrt(len(mesh.points)), 1.5, 6)
    points = mesh.points[nodes]
    x, y = points[view.holds(points)].T
    ax.plot(x, y, "o", color=_NONCONVEX_NODE_COLOUR, markersize=size, markeredgewidth=0, clip_on=False)


def _convexity_title(mesh: SortedMesh, num_nonconvex: int) -> str:
    """The count of patches that are not convex."""
    num_patches = len(mesh.points)
    if num_nonconvex:
        return f"{num_nonconvex:,} of {num_patches:,} patches not convex"
    return f"{num_patches:,} patches, all convex"
