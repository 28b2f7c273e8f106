"""The shape of a network, and how errors fall with size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fem2relu.errors import InputError
from fem2relu.network.domain import sample_points
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import Canvas, entitle, literal
from fem2relu.plotting.subject import Subject
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.checks import as_floats

MOST_LAYERS = 12
BINS = 80
SAMPLES = 50_000


def draw_sparsity(canvas: Canvas, net: object) -> None:
    """Where each layer's weights are not zero. Of a deep network: the first few layers, and a choice of the rest."""
    if not isinstance(net, Network):
        raise InputError("Only a network has layers to draw. Compile the function first.")
    first = min(net.num_layers - 1, MOST_LAYERS // 2)
    shown = np.union1d(np.arange(first), np.linspace(first, net.num_layers - 1, MOST_LAYERS - first, dtype=int))
    for ax, n in zip(canvas.panels(len(shown), 1.2, across=4, width=2.5), shown, strict=True):
        layer = net.layers[n]
        rows, columns = layer.weight.shape
        extent = 0, columns or 1, rows or 1, 0
        ax.imshow(_occupied(layer.weight), cmap="Blues", clim=(0, 1), extent=extent, aspect="auto")
        ax.set(xticks=[], yticks=[], xlabel=f"{columns:,} in", ylabel=f"{rows:,} out")
        ax.set(box_aspect=np.clip(rows / (columns or 1), 1 / 8, 8), anchor="N")
        entitle(ax, f"layer {n + 1} of {net.num_layers}\n{layer.num_weights:,} weights")


def _occupied(matrix: sparse.csr_array) -> Bools:
    """Whether each block of the matrix holds a weight."""
    entries, bins = matrix.tocoo(), np.clip(matrix.shape, 1, BINS)
    image = np.zeros(bins, bool)
    image[entries.row * bins[0] // max(matrix.shape[0], 1), entries.col * bins[1] // max(matrix.shape[1], 1)] = True
    return image


def draw_convergence(canvas: Canvas, series: object, reference: Any) -> None:
    """Errors over sizes on logarithmic axes, with the fitted slope of each curve."""
    named = series if isinstance(series, Mapping) else {"": series}
    curves = {str(label): _curve(entries, reference) for label, entries in named.items()}
    if not curves:
        raise InputError("There are no curves to draw. Give a list of networks, or (sizes, errors), for each label.")
    (ax,) = canvas.panels(1, 0.85)
    for label, (sizes, errors) in curves.items():
        drawn = errors > 0
        if len(np.unique(sizes[drawn])) > 1:
            slope = np.polyfit(np.log(sizes[drawn]), np.log(errors[drawn]), 1)[0]
            label = f"{label}{', ' * bool(label)}slope {slope:.2f}".replace("slope -", "slope −")
        ax.loglog(sizes[drawn], errors[drawn], "o-", markersize=4, label=literal(label) or " ")
    measure = "largest error at samples" if reference is not None else "error bound"
    ax.set(xlabel="weights", ylabel=measure if all(map(_are_networks, named.values())) else "error")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")


def _are_networks(entries: object) -> bool:
    return isinstance(entries, Sequence) and len(entries) > 0 and all(isinstance(net, Network) for net in entries)


def _curve(entries: Any, reference: Any) -> Floats:
    """Sizes and errors, as two rows in the order of size."""
    if _are_networks(entries):
        entries = np.transpose([(net.num_weights, _error(net, reference)) for net in entries])
    curve = as_floats(entries, "A curve") if isinstance(entries, Sequence | np.ndarray) else np.empty(0)
    if curve.ndim != 2 or len(curve) != 2 or not (np.isfinite(curve).all() and (curve[0] > 0).all() and curve[1].any()):
        raise InputError("A convergence curve is a list of networks, or (sizes, errors) with positive, finite entries.")
    return curve[:, np.argsort(curve[0])]


def _error(net: Network, reference: Any) -> float:
    if reference is None:
        if net.error_bound is None or net.info.degree == 1:
            raise InputError("These networks do not know their error. Give the exact solution as the reference.")
        return net.error_bound
    subject, points = Subject.of(net), sample_points(net, SAMPLES)
    return max(float(np.nanmax(abs(subject.errors(points, k, reference)))) for k in range(net.num_outputs))
