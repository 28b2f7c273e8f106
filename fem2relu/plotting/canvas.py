"""Figures and their panels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fem2relu.plotting.view import View
from fem2relu.support.arrays import Floats

PANEL_WIDTH = 5.2


class Canvas:
    """Draws into the caller's axes, or else a new figure. Only a figure that is to be shown is known to pyplot."""

    def __init__(self, ax: Axes | None, *, shown: bool) -> None:
        self._ax, self._shown = ax, shown
        self.figure: Any = None if ax is None else ax.figure

    def panels(self, count: int, aspect: float | None = None, *, across: int = 3, width: float = PANEL_WIDTH) -> Any:
        """`count` axes, each about `aspect` times as high as wide."""
        rows = -(-count // across)
        columns = -(-count // rows)
        if self._ax is None:
            size = columns * width, rows * (0.8 + 0.7 * width * min(aspect or 0.7, 1.5))
            self.figure = self._new_figure(figsize=size, layout="constrained")
            grid = self.figure.add_gridspec(rows, columns)
        elif count == 1:
            return [self._ax]
        else:
            grid = (self._ax.get_subplotspec() or self.figure.add_gridspec()[0]).subgridspec(rows, columns)
            self._ax.remove()
        return [self.figure.add_subplot(grid[n]) for n in range(count)]

    def _new_figure(self, **options: Any) -> Figure:
        if not self._shown:
            return Figure(**options)
        from matplotlib import pyplot

        return pyplot.figure(**options)


def entitle(ax: Axes, title: str) -> None:
    ax.set_title(literal(title), fontsize="medium")


def literal(text: str) -> str:
    """Text from a file, which matplotlib must not read as a formula, or as a label to leave out of a legend."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def frame(ax: Axes, view: View, title: str) -> None:
    """The title, and the name and range of each free axis."""
    entitle(ax, title + view.caption)
    for axis, letter in zip(view.free, "xy", strict=False):
        ax.set(**{f"{letter}label": view.subject.axes[axis], f"{letter}lim": view.bounds[:, axis]})
    ax.set_aspect("equal" if view.aspect else "auto")
    ax.spines[["top", "right"]].set_visible(False)


def paint(ax: Axes, view: View, values: Floats, **style: Any) -> Any:
    (left, bottom), (right, top) = view.bounds[:, view.free]
    return ax.imshow(values.T, origin="lower", extent=(left, right, bottom, top), interpolation="nearest", **style)


def stroke(ax: Axes, segments: Floats, **style: Any) -> None:
    """As one broken line, which draws far faster than a collection."""
    path = np.pad(segments, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    ax.plot(*path.T, solid_capstyle="round", scalex=False, scaley=False, **style)
