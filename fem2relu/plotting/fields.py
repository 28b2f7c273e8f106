"""Pictures of values over a domain: a field, its error, and one hat."""

from collections.abc import Callable
from functools import partial
from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from fem2relu.compiler.continuous import courant
from fem2relu.errors import InputError
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import COLOUR_BAR_PLACE, Canvas, add_legend, draw_image, escaped, label_view
from fem2relu.plotting.meshes import draw_edges, draw_outline
from fem2relu.plotting.shells import ShellView
from fem2relu.plotting.slice_view import SliceLike, SliceView
from fem2relu.plotting.subject import ReferenceLike, Subject
from fem2relu.support.arrays import Floats

#: How many components are drawn if none is named, by the dimension of the view. Lines share one panel, and matplotlib
#: has ten colours for them. Planes get a panel each, in up to two rows.
MAX_COMPONENTS = {1: 10, 2: 6}

# The picture of a hat extends past its patch by this share of the patch's size, which shows the cells around it.
_HAT_MARGIN = 0.3
# Values that differ by less than this share of their size are one value and its rounding.
_CONSTANT_SPREAD = 1e-10
# In 3D axes a colour bar leaves room for the labels of the third axis.
_COLOUR_BAR_PLACE_IN_3D = (1.16, 0.15, 0.04, 0.7)

#: Gives the lowest and the highest value of the colour scale for some samples.
_ColourRange = Callable[[Floats], tuple[float, float]]


def draw_field(canvas: Canvas, view: SliceView | ShellView, component: int | str | None) -> None:
    """Draw the values of one component, or of the first few."""
    subject = view.subject
    titles = subject.chosen_components(component, _most_components(view))
    samples = [(title, view.sample(partial(subject.values, component=number))) for number, title in titles.items()]
    _draw_samples(canvas, view, samples, cmap="viridis", colour_range=_whole_range, linewidth=1.5)


def draw_error(
    canvas: Canvas, view: SliceView | ShellView, component: int | str | None, reference: ReferenceLike | None
) -> None:
    """Draw the values of one component, or of the first few, less those of `reference`."""
    subject = view.subject
    samples = []
    for number, name in subject.chosen_components(component, _most_components(view)).items():
        errors = view.sample(partial(subject.errors, component=number, reference=reference))
        # At a jump the largest error is the jump itself, however good the network is.
        size = (
            f"{subject.distance_to(reference, subject.norm):.2g} in L²"
            if subject.norm == "l2"
            else f"up to {np.nanmax(abs(errors)):.2g}"
        )
        samples.append((f"error of {name}, {size}", errors))
    # An error changes sign from cell to cell, so its line is thin.
    _draw_samples(canvas, view, samples, cmap="RdBu_r", colour_range=_symmetric_range, linewidth=0.8)


def draw_hat(canvas: Canvas, subject: Subject, node: int | None, given_slice: SliceLike) -> None:
    """Draw the hat of `node` around its patch, as a network computes it. At the boundary the collar shows too.

    By default the node is an inner one near the centre, and the slice is the plane of the first two axes through it.
    """
    mesh = subject.required_mesh()
    if not isinstance(mesh, SortedMesh):
        raise InputError("Hats are those of simplices that conform. Draw one of the mesh that read_mesh gives.")
    if node is None:
        node = _central_node(mesh)
    if not isinstance(node, Integral) or not 0 <= node < len(mesh.points):
        raise InputError(f"There is no node {node!r}. Give a number from 0 to {len(mesh.points) - 1}.")
    sorted_node = mesh.node_rank[node]

    network = _hat_network(subject, mesh, node)
    hat = Subject(network, subject.axes, _box_around_patch(mesh, sorted_node), mesh, network.contains)
    through_node = dict(zip(subject.axes[2:], mesh.points[sorted_node, 2:], strict=True))
    view = SliceView.of(hat, through_node if given_slice is None else given_slice)
    values = view.sample(partial(hat.values, component=0), everywhere=True)
    samples = [(f"hat of node {node}", values)]
    (ax,) = _draw_samples(canvas, view, samples, cmap="Blues", colour_range=_whole_range, linewidth=1.5)
    draw_edges(ax, view)


def _most_components(view: SliceView | ShellView) -> int:
    return MAX_COMPONENTS[view.dim if isinstance(view, SliceView) else 2]


def _central_node(mesh: SortedMesh) -> int:
    """The node nearest to the mean of all nodes, in the user's numbering. It is on the boundary only if all are."""
    distances = np.linalg.norm(mesh.points - mesh.points.mean(axis=0), axis=1)
    distances[mesh.boundary_nodes] += distances.max()
    return int(mesh.node_order[distances.argmin()])


def _box_around_patch(mesh: SortedMesh, sorted_node: int) -> Box:
    """The bounding box of the cells at a node, with a margin."""
    patch_cells = mesh.stars.row(sorted_node)
    corners = mesh.points[mesh.cells[patch_cells]].reshape(-1, mesh.dim)
    patch = Box(corners.min(axis=0), corners.max(axis=0))
    margin = _HAT_MARGIN * patch.sides
    return Box(patch.low - margin, patch.high + margin)


def _hat_network(subject: Subject, sorted_mesh: SortedMesh, node: int) -> Network:
    """A network for the hat of `node`: on the subject's layers if they hold hats and no margin, or else compiled."""
    source = subject.source
    if isinstance(source, Network) and source.basis and source.index and source.index.hat_chart.margin is None:
        return source.with_info(degree=1, recipe=None).with_values(np.arange(len(sorted_mesh.points)) == node)
    mesh = source if isinstance(source, Mesh) else Mesh(*sorted_mesh.given_arrays())
    return courant(mesh, [node], margin=0)


def _draw_samples(
    canvas: Canvas,
    view: SliceView | ShellView,
    samples: list[tuple[str, Floats]],
    *,
    cmap: str,
    colour_range: _ColourRange,
    linewidth: float,
) -> list[Axes]:
    """Draw pairs of a title and sampled values, and return the panels: one for all lines, or one for each plane."""
    if isinstance(view, ShellView):
        panels = view.panels(canvas, len(samples))
        for ax, (title, values) in zip(panels, samples, strict=True):
            scale = ScalarMappable(Normalize(*colour_range(values)), cmap)
            view.draw(ax, scale.to_rgba(values), title)
            place = _COLOUR_BAR_PLACE_IN_3D if ax.name == "3d" else COLOUR_BAR_PLACE
            ax.figure.colorbar(scale, cax=ax.inset_axes(place))
        return panels
    if view.dim == 1:
        (ax,) = canvas.panels(1)
        _draw_lines(ax, view, samples, linewidth)
        return [ax]

    panels = canvas.panels(len(samples), view.aspect)
    for ax, (title, values) in zip(panels, samples, strict=True):
        low, high = colour_range(values)
        image = draw_image(ax, view, values, cmap=cmap, vmin=low, vmax=high)
        ax.figure.colorbar(image, cax=ax.inset_axes(COLOUR_BAR_PLACE))
        draw_outline(ax, view)
        label_view(ax, view, title)
    return panels


def _draw_lines(ax: Axes, view: SliceView, samples: list[tuple[str, Floats]], linewidth: float) -> None:
    """Draw the samples of a line view into one panel. Several get a legend."""
    (coordinates,) = view.grid()
    for title, values in samples:
        ax.plot(coordinates, values, linewidth=linewidth, label=escaped(title))
    if len(samples) == 1:
        title, _ = samples[0]
        label_view(ax, view, title)
    else:
        label_view(ax, view, f"{len(samples)} of {view.subject.num_components} components")
        add_legend(ax)


def _whole_range(values: Floats) -> tuple[float, float]:
    """From the least to the greatest value. A field that is constant but for rounding gets room, and so one colour."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if high - low > _CONSTANT_SPREAD * abs(high):
        return low, high
    margin = 0.1 * abs(high) or 1.0
    return low - margin, high + margin


def _symmetric_range(values: Floats) -> tuple[float, float]:
    """A range that holds all values and has zero in its middle."""
    largest = float(np.nanmax(abs(values))) or 1.0
    return -largest, largest
