"""The picture of how errors fall with the size of networks."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import cycle
from math import isclose
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.norms.driver import NORMS
from fem2relu.network.domain import sample_points
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import Canvas, add_legend, escaped, set_axis_name
from fem2relu.plotting.subject import ReferenceLike, Subject
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.checks import as_floats, one_of
from fem2relu.verification.extremes.affine_pieces import rounding_of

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

# A line of a reference slope runs below its curve by at least this factor, and is no steeper than this.
_REFERENCE_GAP = 2.5
_STEEPEST_REFERENCE = 100
# A slope is written as a fraction if it is one with at most this denominator, as the rates s/d of the theorems are.
_LARGEST_DENOMINATOR = 12

_NORM_NAMES = {"max": "the maximum norm", "l2": "L²", "h1": "H¹", "h1-semi": "the H¹ seminorm"}
# Curves differ in their markers too, for a page in black and white.
_MARKERS = "os^Dv<>P"


class _Curve(NamedTuple):
    """Positive errors over rising sizes."""

    sizes: Floats
    errors: Floats
    #: Whether each error is more than rounding.
    is_resolved: Bools
    #: What the errors are, such as "error bound in L²". Empty if the user gave them.
    measure: str


def draw_convergence(
    canvas: Canvas, series: object, reference: ReferenceLike | None, norm: str | None, slopes: ArrayLike | None
) -> None:
    """Draw errors over sizes on logarithmic scales, with the slope of each curve that has one in the legend.

    `series` is one curve, or a mapping from labels to curves. A curve is a list of networks, or (sizes, errors).
    Networks are measured in `norm`, or else in their own. Each of the `slopes` gets a dashed line.
    """
    if norm is not None:
        norm = one_of(norm.lower() if isinstance(norm, str) else norm, "norm", NORMS)
    reference_slopes = _checked_slopes(slopes)
    given = series if isinstance(series, Mapping) else {"": series}
    curves = {str(label): _curve_of(curve, reference, norm) for label, curve in given.items()}
    if not curves:
        raise InputError("There are no curves to draw. Give a list of networks, or (sizes, errors), for each label.")
    measures = {curve.measure for curve in curves.values()}

    (ax,) = canvas.panels(1, aspect=0.85)
    for (label, curve), marker in zip(curves.items(), cycle(_MARKERS)):
        parts = label, curve.measure if len(measures - {""}) > 1 else "", _slope_text(curve)
        # An empty label would leave the curve out of the legend.
        legend_entry = escaped(", ".join(filter(None, parts))) or " "
        ax.loglog(curve.sizes, curve.errors, marker=marker, markersize=4, label=legend_entry)
    for slope in reference_slopes:
        _draw_reference_slope(ax, slope, list(curves.values()))
    set_axis_name(ax, "x", "weights")
    set_axis_name(ax, "y", (measures.pop() if len(measures) == 1 else "") or "error")
    ax.grid(alpha=0.3)
    add_legend(ax)


def _checked_slopes(given: ArrayLike | None) -> list[float]:
    """One slope or several, as a list."""
    slopes = np.atleast_1d(as_floats([] if given is None else given, "slopes"))
    if slopes.ndim > 1 or not ((slopes < 0) & (slopes >= -_STEEPEST_REFERENCE)).all():
        raise InputError(f"slopes must be negative numbers down to -{_STEEPEST_REFERENCE}, such as [-1, -1.5].")
    return list(slopes.tolist())


def _draw_reference_slope(ax: Axes, slope: float, curves: Sequence[_Curve]) -> None:
    """Draw a dashed line of this slope, with its number, below the later half of the curve that is most like it."""
    tails = [_later_half(curve) for curve in curves]
    tails = [(x, y) for x, y in tails if x[-1] > x[0]]
    if not tails:
        raise InputError("A reference slope needs a curve with two different sizes. Give more networks.")
    x, y = min(tails, key=lambda tail: abs(np.polyfit(tail[0], tail[1], 1)[0] - slope))
    ends = x[[0, -1]]
    heights = (y - slope * x).min() - np.log(_REFERENCE_GAP) + slope * ends
    ax.loglog(np.exp(ends), np.exp(heights), "--", color="0.35", linewidth=1)

    fraction = Fraction(slope).limit_denominator(_LARGEST_DENOMINATOR)
    number = str(fraction) if isclose(fraction, slope) else f"{slope:.3g}"
    middle = np.exp(ends.mean()), np.exp(heights.mean())
    place: dict[str, Any] = {"xytext": (-2, -2), "textcoords": "offset points", "ha": "right", "va": "top"}
    ax.annotate(number.replace("-", "−"), middle, color="0.35", fontsize="small", usetex=False, **place)


def _later_half(curve: _Curve) -> tuple[Floats, Floats]:
    """The logarithms of the sizes and of the errors from the middle of the curve on, before it reaches rounding."""
    rows = np.flatnonzero(curve.is_resolved)
    if len(rows) < 2:
        rows = np.arange(len(curve.sizes))
    rows = rows[(len(rows) - 1) // 2 :]
    return np.log(curve.sizes[rows]), np.log(curve.errors[rows])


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


def _curve_of(given: object, reference: ReferenceLike | None, norm: str | None) -> _Curve:
    """The curve of a list of networks, or of (sizes, errors). For those, a `norm` only names what they are."""
    measure = f"error in {_NORM_NAMES[norm]}" if norm else ""
    rounding: Floats | float = 0.0
    if _are_networks(given):
        norm = norm or _own_norm(given)
        measure = _measure(norm, reference)
        errors, rounding = np.array([_error_and_rounding(net, reference, norm) for net in given]).T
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


def _own_norm(nets: Sequence[Network]) -> str:
    """The norm that all these networks were built for."""
    norm, *others = sorted({net.info.norm for net in nets})
    if others:
        raise InputError(
            f"One curve has networks for the {norm} and the {others[0]} norm. Give each its own label, or set norm."
        )
    return norm


def _measure(norm: str, reference: ReferenceLike | None) -> str:
    """What the errors of networks are, in words."""
    if norm == "max":
        return "error bound" if reference is None else "largest error at samples"
    return f"{'error bound' if reference is None else 'error'} in {_NORM_NAMES[norm]}"


def _error_and_rounding(net: Network, reference: ReferenceLike | None, norm: str) -> tuple[float, float]:
    """The error in `norm`, or without a reference the network's bound; and the error that is only rounding."""
    if reference is None:
        if norm != net.info.norm:
            raise InputError(
                f"These networks have no bound in the {norm} norm. Give the exact solution as the reference."
            )
        # Up to degree 1 a network on simplices is exact, and its bound shows only rounding.
        is_exact = net.info.degree in (0, 1) and net.error_bound is not None and net.error_bound <= 2 * rounding_of(net)
        if not net.error_bound or is_exact:
            raise InputError("These networks do not know their error. Give the exact solution as the reference.")
        return net.error_bound, 0.0
    subject = Subject.of(net)
    if norm != "max":
        return subject.distance_to(reference, norm), _ROUNDING * subject.distance_to("0", norm)
    points = sample_points(net, SAMPLES)
    errors = [float(np.nanmax(abs(subject.errors(points, k, reference)))) for k in range(net.num_outputs)]
    worst = int(np.argmax(errors))
    return errors[worst], _ROUNDING * float(abs(subject.values(points, worst)).max())
