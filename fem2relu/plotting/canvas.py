"""The figure and its panels, and the strokes that all pictures are made of."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure, SubFigure
from matplotlib.image import AxesImage

from fem2relu.errors import InputError
from fem2relu.plotting.slice_view import SliceView
from fem2relu.support.arrays import Floats

#: In inches, with the labels and the colour bar.
PANEL_WIDTH = 5.2
# The share of a panel's width that the picture itself takes, and the inches that its title and labels take in height.
_PICTURE_SHARE = 0.7
_TEXT_HEIGHT = 0.8
# Height over width, for a picture with no proportions of its own, and at most, so that a figure fits a screen.
_USUAL_ASPECT = 0.7
_MAX_ASPECT = 1.5
#: Left, bottom, width and height of a colour bar, as shares of its panel.
COLOUR_BAR_PLACE = (1.04, 0, 0.04, 1)
# More polygons than this become an image even in a PDF or SVG file, which would else take megabytes.
_MAX_VECTOR_POLYGONS = 20_000
# Under these settings `escaped` text is shown as it is, even if the user has chosen TeX for all other text.
_AS_WRITTEN: dict[str, Any] = {"usetex": False, "parse_math": True}


class Canvas:
    """Where one picture is drawn: in the caller's axes, or else in a new figure.

    Only a figure that is `shown` is known to pyplot. One that goes to a file needs no display, and need not be closed.
    """

    def __init__(self, ax: Axes | None, *, shown: bool) -> None:
        if not isinstance(ax, Axes | None):
            raise InputError(
                f"ax must be one of matplotlib's Axes, as from pyplot.subplots(), not {type(ax).__name__}."
            )
        self._ax = ax
        self._shown = shown
        self._figure: Figure | SubFigure | None = None if ax is None else ax.figure

    @property
    def figure(self) -> Figure:
        """The whole figure that holds the panels, even if the caller's axes are in a subfigure."""
        assert self._figure is not None, "no panels were made"
        return self._figure.figure

    def panels(
        self,
        count: int,
        aspect: float | None = None,
        *,
        across: int = 3,
        width: float = PANEL_WIDTH,
        projection: str | None = None,
    ) -> list[Axes]:
        """`count` panels in rows of up to `across`. Unless one panel suits them, they replace the caller's axes.

        In a new figure each is `width` inches wide, with room for a picture that is `aspect` times as high as wide.
        """
        rows = ceil(count / across)
        columns = ceil(count / rows)
        if self._ax is None:
            height = _TEXT_HEIGHT + _PICTURE_SHARE * width * min(aspect or _USUAL_ASPECT, _MAX_ASPECT)
            self._figure = self._new_figure(columns * width, rows * height)
            layout = self._figure.add_gridspec(rows, columns)
            return [self._figure.add_subplot(layout[n], projection=projection) for n in range(count)]
        if count == 1 and self._ax.name == (projection or self._ax.name):
            return [self._ax]

        figure = self._ax.figure
        # Axes that were placed by hand belong to no layout, so their panels fill the figure.
        place = self._ax.get_subplotspec() or figure.add_gridspec()[0]
        inner_layout = place.subgridspec(rows, columns)
        self._ax.remove()
        return [figure.add_subplot(inner_layout[n], projection=projection) for n in range(count)]

    def _new_figure(self, width: float, height: float) -> Figure:
        if not self._shown:
            return Figure(figsize=(width, height), layout="constrained")
        from matplotlib import pyplot

        return pyplot.figure(figsize=(width, height), layout="constrained")


def escaped(text: str) -> str:
    """`text` in the form that matplotlib shows as it is.

    matplotlib reads text between dollar signs as a formula, and leaves a label that starts with _ out of the legend.
    A control character would make an SVG file invalid.
    """
    text = "".join(char if char.isprintable() or char == "\n" else " " for char in text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def set_title(ax: Axes, title: str) -> None:
    ax.set_title(escaped(title), fontsize="medium", **_AS_WRITTEN)


def set_axis_name(ax: Axes, letter: str, name: str) -> None:
    """Label the axis "x", "y" or "z"."""
    getattr(ax, f"set_{letter}label")(escaped(name), **_AS_WRITTEN)


def add_legend(ax: Axes) -> None:
    """A legend of the lines, whose labels must be `escaped`."""
    for text in ax.legend(fontsize="small").get_texts():
        text.set(**_AS_WRITTEN)


def label_view(ax: Axes, view: SliceView, title: str) -> None:
    """Give a panel its title with the slice, the name and the range of each free axis, and its proportions."""
    set_title(ax, title + view.caption)
    names = view.subject.axes
    ranges = view.box.pairs
    for letter, axis in zip("xy", view.free_axes, strict=False):
        set_axis_name(ax, letter, names[axis])
        ax.set(**{f"{letter}lim": ranges[axis]})
    ax.set_aspect("equal" if view.aspect else "auto")
    ax.spines[["top", "right"]].set_visible(False)


def draw_image(ax: Axes, view: SliceView, values: Floats, **style: Any) -> AxesImage:
    """Show the `values` that a plane view sampled, one to a pixel. NaN stays blank. `style` goes to `imshow`."""
    left, bottom = view.box.low[view.free_axes]
    right, top = view.box.high[view.free_axes]
    return ax.imshow(values.T, origin="lower", extent=(left, right, bottom, top), interpolation="nearest", **style)


def draw_polygons(ax: Axes, outlines: Sequence[Floats], colours: Floats) -> None:
    """Fill the polygons with these corners, each (m, 2), with their `colours`, (n, 4)."""
    # Each has a rim of its own colour, so that no background shows between them.
    polygons = PolyCollection(outlines, facecolors=colours, edgecolors=colours, linewidths=0.5)
    polygons.set_rasterized(len(outlines) > _MAX_VECTOR_POLYGONS)
    ax.add_collection(polygons, autolim=False)


def draw_segments(ax: Axes, segments: Floats, **style: Any) -> None:
    """Draw `segments` (n, 2 ends, 2 coordinates). `style` goes to `plot`."""
    # One line that a NaN breaks after each segment draws far faster than a collection of lines.
    breaks = np.full((len(segments), 1, 2), np.nan)
    x, y = np.concatenate([segments, breaks], axis=1).reshape(-1, 2).T
    ax.plot(x, y, solid_capstyle="round", scalex=False, scaley=False, **style)
