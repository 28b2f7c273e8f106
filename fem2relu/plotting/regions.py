"""The picture of a network's linear regions."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from fem2relu.calculus.affine_bounds import has_affine_bounds
from fem2relu.errors import InputError
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import (
    Canvas,
    add_legend,
    draw_polygons,
    draw_segments,
    escaped,
    label_view,
    set_axis_name,
)
from fem2relu.plotting.fields import MAX_COMPONENTS
from fem2relu.plotting.linear_regions import LinearRegions, linear_regions, values_at
from fem2relu.plotting.meshes import draw_outline, edge_width
from fem2relu.plotting.polygons import Polygons, affine_polygons
from fem2relu.plotting.slice_view import SliceView
from fem2relu.support.text import counted

# Regions take their colours at random from this map, with this share of white, so that the kinks stand out.
_COLOUR_MAP = "turbo"
_WHITENESS = 0.6
# The grey of every other region along a line.
_SHADE = "0.92"


def draw_regions(canvas: Canvas, view: SliceView, component: int | str | None) -> None:
    """Draw the regions on which one output of a ReLU network is affine, or on which all are."""
    net = view.subject.source
    if not isinstance(net, Network):
        raise InputError("Only a network has linear regions to draw. Compile the function first.")
    if view.subject.shells:
        raise InputError("Linear regions are drawn in a plane, which shows nothing of a surface or a line in space.")
    if not has_affine_bounds(net):
        curved = next(name for name in net.hidden.activations if name not in ("relu", "identity"))
        raise InputError(f'A network with "{curved}" layers has no linear regions. Draw its field instead.')
    names = view.subject.chosen_components(component, MAX_COMPONENTS[1])
    polygons = affine_polygons(net if component is None else net[component], view)
    regions = linear_regions(polygons)

    (ax,) = canvas.panels(1, view.aspect)
    if view.dim == 1:
        _draw_graphs(ax, view, polygons, regions, list(names.values()))
    else:
        _draw_plane(ax, view, polygons, regions)
    of_output = "" if component is None else f" of {next(iter(names.values()))}"
    label_view(ax, view, counted(regions.num_regions, "linear region") + of_output)


def _draw_plane(ax: Axes, view: SliceView, polygons: Polygons, regions: LinearRegions) -> None:
    """Fill each region with a colour, or with white where the network is zero, and draw the kinks."""
    colours = colormaps[_COLOUR_MAP](np.random.default_rng(0).random(regions.of_polygons.max() + 1))
    colours += _WHITENESS * (1 - colours)
    colours[regions.of_polygons[~polygons.forms.any(axis=(1, 2))]] = 1
    low = view.box.low[view.free_axes]
    sides = view.box.sides[view.free_axes]
    outlines = np.split(low + sides * polygons.corners, polygons.starts[1:-1])
    draw_polygons(ax, outlines, colours[regions.of_polygons])
    draw_segments(ax, low + sides * regions.kinks, color="0.2", linewidth=edge_width(2 * regions.num_regions))
    draw_outline(ax, view)


def _draw_graphs(ax: Axes, view: SliceView, polygons: Polygons, regions: LinearRegions, names: list[str]) -> None:
    """Draw the graph of each named output along a line, and shade every other region."""
    lefts = np.minimum.reduceat(polygons.corners[:, 0], polygons.starts[:-1])
    rights = np.maximum.reduceat(polygons.corners[:, 0], polygons.starts[:-1])
    in_order = np.argsort(lefts)
    # Each region is drawn from its left end to its right, with the forms of its first polygon and of its last.
    changes = np.flatnonzero(np.diff(regions.of_polygons[in_order]))
    firsts = in_order[np.append(0, changes + 1)]
    lasts = in_order[np.append(changes, -1)]
    places = np.column_stack([lefts[firsts], rights[lasts]]).ravel()
    forms = polygons.forms[np.column_stack([firsts, lasts]).ravel(), : len(names)]
    values = values_at(forms, np.column_stack([places, np.zeros(len(places))]))

    (axis,) = view.free_axes
    x = view.box.low[axis] + view.box.sides[axis] * places
    shaded = [(left, right - left) for left, right in x.reshape(-1, 2)[1::2]]
    ax.broken_barh(shaded, (0, 1), transform=ax.get_xaxis_transform(), facecolor=_SHADE, linewidth=0)
    ax.ignore_existing_data_limits = True
    for name, column in zip(names, values.T, strict=True):
        ax.plot(x, column, linewidth=1.5, label=escaped(name))
    if len(names) > 1:
        add_legend(ax)
    else:
        set_axis_name(ax, "y", names[0])
