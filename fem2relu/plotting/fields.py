"""Values over a domain: a field, its error, and one hat."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fem2relu.compiler.driver import courant
from fem2relu.errors import InputError
from fem2relu.fem.mesh import Mesh
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import Canvas, frame, literal, paint
from fem2relu.plotting.meshes import draw_edges, draw_outline
from fem2relu.plotting.subject import Subject
from fem2relu.plotting.view import Slice, View
from fem2relu.support.arrays import Floats

# Without a component named, the first so many are drawn: as lines of one panel, or as a panel each.
MOST = {1: 10, 2: 6}


def draw_field(canvas: Canvas, view: View, component: int | str | None) -> None:
    columns = view.subject.columns(component, MOST[len(view.free)])
    samples = [view.sample(partial(view.subject.values, column=k)) for k in columns]
    _draw(canvas, view, list(columns.values()), samples, errors=False)


def draw_error(canvas: Canvas, view: View, component: int | str | None, reference: Any) -> None:
    columns = view.subject.columns(component, MOST[len(view.free)])
    samples = [view.sample(partial(view.subject.errors, column=k, reference=reference)) for k in columns]
    titles = [
        f"error of {name}, up to {np.nanmax(abs(s)):.2g}" for name, s in zip(columns.values(), samples, strict=True)
    ]
    _draw(canvas, view, titles, samples, errors=True)


def draw_hat(canvas: Canvas, subject: Subject, node: int | None, cut: Slice) -> None:
    """The hat as a network computes it, around its patch. At the boundary the collar shows too."""
    grid = subject.own_grid()
    if node is None:
        distances = np.linalg.norm(grid.points - grid.points.mean(axis=0), axis=1)
        distances[grid.boundary.nodes] += distances.max()
        node = int(grid.node_order[distances.argmin()])
    if not isinstance(node, int | np.integer) or not 0 <= node < len(grid.points):
        raise InputError(f"There is no node {node!r}. Give a number from 0 to {len(grid.points) - 1}.")
    tip = grid.points[grid.node_rank[node]]
    patch = grid.points[grid.cells[grid.stars.row(grid.node_rank[node])]].reshape(-1, grid.dim)
    low, high = patch.min(axis=0), patch.max(axis=0)
    hat = _hat_network(subject, node)
    near = Subject(
        hat, subject.axes, np.array([low - 0.3 * (high - low), high + 0.3 * (high - low)]), grid, hat.contains
    )
    view = View.of(near, cut or dict(zip(subject.axes[2:], tip[2:], strict=True)))
    values = view.sample(partial(near.values, column=0), everywhere=True)
    (ax,) = _draw(canvas, view, [f"hat of node {node}"], [values], errors=False, cmap="Blues")
    draw_edges(ax, view)


def _hat_network(subject: Subject, node: int) -> Network:
    source, grid = subject.source, subject.own_grid()
    if isinstance(source, Network) and source.basis:
        return source.with_values(np.arange(len(grid.points)) == node)
    return courant(source if isinstance(source, Mesh) else Mesh(*grid.given_arrays()), [node])


def _draw(
    canvas: Canvas, view: View, titles: list[str], samples: list[Floats], *, errors: bool, cmap: str = "viridis"
) -> list[Axes]:
    if len(view.free) == 1:
        (ax,) = canvas.panels(1)
        for title, values in zip(titles, samples, strict=True):
            ax.plot(view.ticks()[0], values, linewidth=0.8 if errors else 1.5, label=literal(title))
        frame(ax, view, titles[0] if len(titles) == 1 else f"{len(titles)} of {view.subject.outputs} components")
        if len(titles) > 1:
            ax.legend(fontsize="small")
        return [ax]
    panels = canvas.panels(len(titles), view.aspect)
    for ax, title, values in zip(panels, titles, samples, strict=True):
        largest = np.nanmax(abs(values)) or 1.0
        style = {"cmap": "RdBu_r", "vmin": -largest, "vmax": largest} if errors else {"cmap": cmap, **_range(values)}
        ax.figure.colorbar(paint(ax, view, values, **style), cax=ax.inset_axes((1.04, 0, 0.04, 1)))
        draw_outline(ax, view)
        frame(ax, view, title)
    return panels


def _range(values: Floats) -> dict[str, float]:
    """A field that is constant but for rounding gets one colour."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    pad = (0.1 * abs(high) or 1.0) if high - low <= 1e-10 * abs(high) else 0.0
    return {"vmin": low - pad, "vmax": high + pad}
