"""The picture of how errors fall with the size of networks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from fem2relu.errors import InputError
from fem2relu.network.domain import sample_points
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import Canvas, escaped
from fem2relu.plotting.subject import ReferenceLike, Subject
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.checks import as_floats
from fem2relu.verification.affine_pieces import rounding_of

#: An error in the maximum norm is the largest at this many points. More would find the maximum better, and slower.
SAMPLES = 50_000

# A slope is shown only for sizes that differ by this factor. Between closer ones, any change of the error looks steep.
_LEAST_SIZE_RATIO = 1.5
# Its line must explain this share of the variance of the errors' logarithms, or miss none of them by this much.
_LEAST_EXPLAINED = 0.9
_SMALL_MISS = np.log(1.2)
# Splines of the highest order reach this slope in 1D. A steeper curve falls exponentially, or off a fixed cost.
_STEEPEST = 12
# An error below this share of a network's values is rounding, and has no rate.
_ROUNDING = 1e-12

_NORM_NAMES = {"l2": "L²", "h1": "H¹"}


class _Curve(NamedTuple):
    """Positive errors over rising sizes."""

    sizes: Floats
    errors: Floats
    #: Whether each error is more than rounding.
    is_resolved: Bools
    #: What the errors are, such as "error bound in L²". Empty if the user gave them.
    measure: str


def draw_convergence(canvas: Canvas, series: object, reference: ReferenceLike | None) -> None:
    """Draw errors over sizes on logarithmic scales, with the slope of each curve that has one in the legend.

    `series` is one curve, or a mapping from labels to curves. A curve is a list of networks, or (sizes, errors).
    """
    given = series if isinstance(series, Mapping) else {"": series}
    curves = {str(label): _curve_of(curve, reference) for label, curve in given.items()}
    if not curves:
        raise InputError("There are no curves to draw. Give a list of networks, or (sizes, errors), for each label.")
    measures = {curve.measure for curve in curves.values()}

    (ax,) = canvas.panels(1, aspect=0.85)
    for label, curve in curves.items():
        parts = label, curve.measure if len(measures - {""}) > 1 else "", _slope_text(curve)
        # An empty label would leave the curve out of the legend.
        legend_entry = escaped(", ".join(filter(None, parts))) or " "
        ax.loglog(curve.sizes, curve.errors, "o-", markersize=4, label=legend_entry)
    ax.set(xlabel="weights", ylabel=(measures.pop() if len(measures) == 1 else "") or "error")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")


def _slope_text(curve: _Curve) -> str:
    """The least-squares slope, such as "slope −1.00". Empty unless the errors follow a power of the size."""
    x, y = np.log(curve.sizes[curve.is_resolved]), np.log(curve.errors[curve.is_resolved])
    if len(x) < 2 or np.ptp(x) < np.log(_LEAST_SIZE_RATIO):
        return ""
    slope, intercept = np.polyfit(x, y, 1)
    misses = y - slope * x - intercept
    is_straight = misses.var() <= (1 - _LEAST_EXPLAINED) * y.var() or abs(misses).max() < _SMALL_MISS
    return f"slope {slope:z.2f}".replace("-", "−") if is_straight and abs(slope) < _STEEPEST + 0.5 else ""


def _are_networks(curve: object) -> TypeGuard[Sequence[Network]]:
    return isinstance(curve, Sequence) and len(curve) > 0 and all(isinstance(entry, Network) for entry in curve)


def _curve_of(given: object, reference: ReferenceLike | None) -> _Curve:
    """The curve of a list of networks, or of (sizes, errors)."""
    measure = ""
    rounding: Floats | float = 0.0
    if _are_networks(given):
        measure = _measure(given, reference)
        errors, rounding = np.array([_error_and_rounding(net, reference) for net in given]).T
        given = [[net.num_weights for net in given], errors]
    if isinstance(given, Sequence | np.ndarray):
        table = as_floats(given, "A curve")
        if table.ndim == 2 and len(table) == 2:
            sizes, errors = table
            if np.isfinite(table).all() and (sizes > 0).all() and (errors >= 0).all() and errors.any():
                rising = np.argsort(sizes)
                shown = rising[errors[rising] > 0]  # A logarithmic scale has no place for a zero.
                return _Curve(sizes[shown], errors[shown], (errors > rounding)[shown], measure)
    raise InputError("A convergence curve is a list of networks, or (sizes, errors) with positive, finite entries.")


def _measure(nets: Sequence[Network], reference: ReferenceLike | None) -> str:
    """What the errors of these networks are, in words."""
    norm, *others = sorted({net.info.norm for net in nets})
    if others:
        raise InputError(f"One curve has networks for the {norm} and the {others[0]} norm. Give each its own label.")
    if norm == "max":
        return "error bound" if reference is None else "largest error at samples"
    return f"{'error bound' if reference is None else 'error'} in {_NORM_NAMES[norm]}"


def _error_and_rounding(net: Network, reference: ReferenceLike | None) -> tuple[float, float]:
    """The error in the network's own norm, or without a reference its bound; and the error that is only rounding."""
    if reference is None:
        # Up to degree 1 a network on simplices is exact, and its bound shows only rounding.
        is_exact = net.info.degree in (0, 1) and net.error_bound is not None and net.error_bound <= 2 * rounding_of(net)
        if not net.error_bound or is_exact:
            raise InputError("These networks do not know their error. Give the exact solution as the reference.")
        return net.error_bound, 0.0
    subject = Subject.of(net)
    if subject.norm != "max":
        return subject.distance_to(reference), _ROUNDING * subject.distance_to("0")
    points = sample_points(net, SAMPLES)
    errors = [float(np.nanmax(abs(subject.errors(points, k, reference)))) for k in range(net.num_outputs)]
    worst = int(np.argmax(errors))
    return errors[worst], _ROUNDING * float(abs(subject.values(points, worst)).max())
