"""The picture of how errors fall with the size of networks."""

from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from fem2relu.errors import InputError
from fem2relu.network.domain import sample_points
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import Canvas, escaped
from fem2relu.plotting.subject import ReferenceLike, Subject
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats

#: A network's error is the largest at this many points. More would come closer to the true maximum, and take longer.
SAMPLES = 50_000


def draw_convergence(canvas: Canvas, series: object, reference: ReferenceLike | None) -> None:
    """Draw errors over sizes on logarithmic scales, with the fitted slope of each curve in the legend.

    `series` is one curve, or a mapping from labels to curves. A curve is a list of networks, or (sizes, errors).
    """
    given = series if isinstance(series, Mapping) else {"": series}
    curves = {str(label): _sizes_and_errors(curve, reference) for label, curve in given.items()}
    if not curves:
        raise InputError("There are no curves to draw. Give a list of networks, or (sizes, errors), for each label.")

    (ax,) = canvas.panels(1, aspect=0.85)
    for label, table in curves.items():
        is_positive = table[1] > 0  # A logarithmic scale has no place for other errors.
        sizes, errors = table[:, is_positive]
        # An empty label would leave the curve out of the legend.
        legend_entry = escaped(_with_slope(label, sizes, errors)) or " "
        ax.loglog(sizes, errors, "o-", markersize=4, label=legend_entry)

    if all(_are_networks(curve) for curve in given.values()):
        measure = "error bound" if reference is None else "largest error at samples"
    else:
        measure = "error"
    ax.set(xlabel="weights", ylabel=measure)
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")


def _with_slope(label: str, sizes: Floats, errors: Floats) -> str:
    """The label with the least-squares slope, such as "P1, slope −1.00". A single size has no slope."""
    if len(np.unique(sizes)) < 2:
        return label
    slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
    text = f"slope {slope:.2f}".replace("-", "−")
    return f"{label}, {text}" if label else text


def _are_networks(curve: object) -> TypeGuard[Sequence[Network]]:
    return isinstance(curve, Sequence) and len(curve) > 0 and all(isinstance(entry, Network) for entry in curve)


def _sizes_and_errors(curve: object, reference: ReferenceLike | None) -> Floats:
    """(2, n): the sizes of a curve, rising, above their errors."""
    if _are_networks(curve):
        curve = [[net.num_weights for net in curve], [_network_error(net, reference) for net in curve]]
    if isinstance(curve, Sequence | np.ndarray):
        table = as_floats(curve, "A curve")
        if table.ndim == 2 and len(table) == 2:
            sizes, errors = table
            if np.isfinite(table).all() and (sizes > 0).all() and errors.any():
                return table[:, np.argsort(sizes)]
    raise InputError("A convergence curve is a list of networks, or (sizes, errors) with positive, finite entries.")


def _network_error(net: Network, reference: ReferenceLike | None) -> float:
    """The largest error of any output at random points, or without a reference the network's own bound."""
    if reference is None:
        # At degree 1 the network is exact, and its bound shows only rounding.
        if net.error_bound is None or net.info.degree == 1:
            raise InputError("These networks do not know their error. Give the exact solution as the reference.")
        return net.error_bound
    subject = Subject.of(net)
    points = sample_points(net, SAMPLES)
    errors = (subject.errors(points, component, reference) for component in range(net.num_outputs))
    return max(float(np.nanmax(abs(of_component))) for of_component in errors)
