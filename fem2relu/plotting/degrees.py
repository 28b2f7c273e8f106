"""The picture of the degree of each cell, as of an hp function, with its smallest cells magnified."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from fem2relu.errors import InputError
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.plotting.canvas import COLOUR_BAR_PLACE, Canvas, draw_image, draw_polygons, label_view
from fem2relu.plotting.meshes import draw_edges, draw_outline
from fem2relu.plotting.slice_view import SliceView, cell_bounds
from fem2relu.plotting.subject import Subject
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import counted

# This map darkens steadily, so it can be read in black and white. On this part of it, edges still show.
_COLOUR_MAP = "YlOrRd"
_COLOUR_RANGE = 0.05, 0.7
# A cell can be made out if it spans this share of a panel. Magnified, it spans at least the second.
_VISIBLE_SHARE = 1 / 100
_MAGNIFIED_SHARE = 1 / 40
# A mesh whose cells differ by less than this factor is only fine, and no place in it deserves a closer look.
_GRADED_RATIO = 10
# A picture has at most this many magnified panels, so that it fits the width of a page.
_MOST_MAGNIFIED = 2
# The coordinates of a magnified panel are long. So they are few, and outside these powers of ten they share a factor.
_MOST_TICK_STEPS = 4
_PLAIN_POWERS = -2, 4
# The most ticks with the coordinates of the nodes of a 1D mesh, whose labels are long.
_NODE_TICKS = 4
# Up to this many bars are parted by lines. More would vanish behind those.
_MOST_PARTED_BARS = 100
# Cells are looked up this share of a panel below its slice: far less than a pixel, and far more than rounding.
_BELOW_THE_SLICE = 1e-6


def draw_degrees(canvas: Canvas, view: SliceView, *, magnify: bool) -> None:
    """Colour each cell by its degree. With `magnify`, further panels show cells that are too small to see."""
    degrees = _cell_degrees(view.subject)
    mesh = view.subject.required_mesh()
    if view.subject.shells:
        raise InputError("Degrees are drawn for cells that fill their space. Draw the mesh of a surface or a line.")
    if view.dim != min(mesh.dim, 2):
        raise InputError("Degrees are drawn in a plane, not along a line. Fix fewer axes in the slice.")
    if not len(view.visible_cells()):
        raise InputError(f"The picture{view.caption} shows none of the domain. Choose another slice or box.")
    lowest, highest = int(degrees.min()), int(degrees.max())
    span = f"degrees {lowest} to {highest}" if lowest < highest else f"degree {lowest}"
    title = f"{counted(len(degrees), 'cell')} of {span}"
    if mesh.dim == 1:
        _draw_steps(canvas, view, degrees, title)
        return

    colours = colormaps[_COLOUR_MAP](np.linspace(*_COLOUR_RANGE, highest - lowest + 1))
    scale = ScalarMappable(Normalize(lowest - 0.5, highest + 0.5), ListedColormap(colours))
    views = {title: view} | (_magnified(view) if magnify else {})
    panels = canvas.panels(len(views), view.aspect)
    for ax, (caption, shown) in zip(panels, views.items(), strict=True):
        if isinstance(mesh, SortedMesh) and mesh.dim == 2:
            cells = shown.visible_cells()
            draw_polygons(ax, list(mesh.points[mesh.cells[cells]]), scale.to_rgba(degrees[cells]))
        else:
            draw_image(ax, shown, _degree_image(shown, degrees), cmap=scale.cmap, norm=scale.norm)
        draw_edges(ax, shown)
        draw_outline(ax, shown)
        label_view(ax, shown, caption)
        ax.locator_params(nbins=_MOST_TICK_STEPS)
        ax.ticklabel_format(scilimits=_PLAIN_POWERS, useMathText=True)
    ticks = MaxNLocator(integer=True, min_n_ticks=1)
    panels[-1].figure.colorbar(scale, cax=panels[-1].inset_axes(COLOUR_BAR_PLACE), ticks=ticks, label="degree")


def _cell_degrees(subject: Subject) -> Ints:
    """(cells,): the degree of each, in the numbering of the subject's mesh."""
    u = subject.source
    if isinstance(u, FEFunction):
        degrees = u.space.degrees
    elif isinstance(u, CellFunction):
        degrees = np.repeat([element.degree for element in u.elements], np.diff(u.mapped.starts))
    else:
        raise InputError(f"A {type(u).__name__} has no degree for each cell. Draw the function, as from solve_hp.")
    return degrees[subject.mesh.cell_order] if isinstance(subject.mesh, SortedMesh) else degrees


def _degree_image(view: SliceView, degrees: Ints) -> Floats:
    """The degree at each pixel. A slice along faces shows the cells below it, as its edges do, if there are any."""
    mesh = view.subject.required_mesh()
    step = np.zeros(mesh.dim)
    step[view.fixed_axes] = _BELOW_THE_SLICE * view.box.sides.max()

    def degrees_at(x: Floats) -> Ints:
        below = mesh.locate(x - step)
        return degrees[np.where(below < 0, mesh.locate(x), below)]

    return view.sample(degrees_at)


def _magnified(view: SliceView) -> dict[str, SliceView]:
    """Views around the smallest cell, by their titles. The last shows it, and each magnifies by a power of ten."""
    cells = view.visible_cells()
    low, high = (bounds[cells] for bounds in cell_bounds(view.subject.required_mesh()))
    shares = ((high - low)[:, view.free_axes] / view.box.sides[view.free_axes]).max(axis=1)
    if shares.min() >= min(_VISIBLE_SHARE, shares.max() / _GRADED_RATIO):
        return {}
    centre: Floats = (low + high)[shares.argmin()] / 2
    most = np.ceil(np.log10(_MAGNIFIED_SHARE / shares.min()))
    views = {}
    for exponent in np.ceil(np.linspace(0, most, 1 + _MOST_MAGNIFIED)[1:]):
        sides = view.box.sides / 10**exponent
        start = np.clip(centre - sides / 2, view.box.low, view.box.high - sides)
        views[f"magnified {10**exponent:,.0f} times"] = replace(view, box=Box(start, start + sides))
    return views


def _draw_steps(canvas: Canvas, view: SliceView, degrees: Ints, title: str) -> None:
    """Draw the degrees of a 1D mesh as bars of equal width, since its cells may differ by many powers of ten."""
    cells = view.visible_cells()
    lefts, rights = (bounds[:, 0] for bounds in cell_bounds(view.subject.required_mesh()))
    cells = cells[np.argsort(lefts[cells])]
    nodes = np.append(lefts[cells], rights[cells[-1]])
    (ax,) = canvas.panels(1)
    ax.stairs(degrees[cells], np.arange(len(nodes)), fill=True, facecolor="#9db4cc")
    if len(cells) <= _MOST_PARTED_BARS:
        ax.vlines(np.arange(1, len(cells)), 0, degrees[cells[1:]], "white", linewidth=1)
    label_view(ax, view, title)
    ticks = np.unique(np.linspace(0, len(cells), _NODE_TICKS).round().astype(int))
    ax.set_xticks(ticks, _distinct_labels(nodes[ticks]))
    ax.set(xlim=(0, len(cells)), xlabel=f"{ax.get_xlabel()}, with each cell drawn equally wide", ylabel="degree")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))


def _distinct_labels(numbers: Floats) -> list[str]:
    """Different numbers, with the fewest digits from 2 on that tell them apart. 17 always do."""
    candidates = ([f"{number:.{digits}g}".replace("-", "−") for number in numbers] for digits in range(2, 18))
    return next(labels for labels in candidates if len(set(labels)) == len(labels))
