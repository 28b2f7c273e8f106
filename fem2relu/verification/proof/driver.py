"""`prove`: the largest difference between a network and a field, enclosed from both sides."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats, positive_number
from fem2relu.support.text import place, rounded_up, stage
from fem2relu.verification.proof.cells import Aim
from fem2relu.verification.proof.networks import AnyNetwork, relu_network
from fem2relu.verification.proof.search import near_best_places, search
from fem2relu.verification.proof.target import CoveredField

#: A bound is not loose if it is below this share of the component's size,
NEGLIGIBLE = 1e-8
# or within this share of the error that was found. The search aims at less than both, since rounding adds to its slack.
_SHARP = 0.1
_AIM_OF_NEGLIGIBLE = 0.1
_AIM_OF_SHARP = 0.8
# The work of a search with no time limit, which takes 10 to 30 seconds.
_WORK = 10**9
# Smaller bounds are shown as this, since their digits would underflow.
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Proof:
    """The largest |net − u| on the mesh lies between `error`, which the network has at `point`, and `bound`."""

    #: (k,), (k,) and (k, d): those of each component.
    bounds: Floats
    errors: Floats
    points: Floats
    #: (k,): see `component_sizes`.
    sizes: Floats
    #: The share of each cell, along its sides, that was left out.
    band: float

    @property
    def bound(self) -> float:
        return float(self.bounds.max())

    @property
    def error(self) -> float:
        return float(self.errors.max())

    @property
    def point(self) -> Floats:
        """(d,)"""
        return np.asarray(self.points[self.errors.argmax()])

    @property
    def loose(self) -> bool:
        """Whether some component's bound is over 10% above its error, and above 1e-8 of its size. It still holds."""
        sharp = np.maximum((1 + _SHARP) * self.errors, NEGLIGIBLE * self.sizes)
        return self.bound == np.inf or bool((self.bounds > sharp).any())

    def __str__(self) -> str:
        found = f"it is {self.error:.1e} at {place(self.point)}"
        remark = " The bound is loose." if self.loose else ""
        return f"|net − u| ≤ {upper_text(self.bound)} {scope_text(self.band)}, and {found}.{remark}"


def upper_text(bound: float) -> str:
    """A bound in two digits, rounded upward."""
    return f"{rounded_up(max(bound, _TINY)) if bound < np.inf else bound:.1e}"


def scope_text(band: float) -> str:
    """Where a bound holds."""
    return f"outside bands of {band:g} of each cell" if band else "on the whole mesh"


def component_sizes(u: FEFunction | CellFunction) -> Floats:
    """(k,): about the largest |u| of each component, or 1 if that is zero."""
    sizes = abs(np.array(u.rough_range())).max(axis=0).reshape(-1)
    return np.where(sizes > 0, sizes, 1.0)


def prove(
    net: AnyNetwork,
    u: FEFunction | CellFunction,
    *,
    time_limit: float | None = None,
    tol: ArrayLike | None = None,
    band: float | None = None,
) -> Proof:
    """Bound |net − u| on all of the mesh from the layers of any ReLU network, and find a point that comes near that.

    The bound is on the function that the weights define in exact arithmetic. It holds whenever the search stops: after
    about `time_limit` seconds, or without one after a fixed amount of work. The search aims at a bound within 10% of
    the error, and on the same side of `tol`, which is an absolute error, or one for each component.

    The share `band` of each cell along its sides is left out, since no network follows a jump. By default that is
    `net.info.band`, or nothing. `net` may also be a torch `Sequential`, or the path of a dense ONNX file.
    """
    net = relu_network(net, "prove")
    _check_field(net, u)
    seconds = None if time_limit is None else positive_number(time_limit, "time_limit")
    band = _band(net, band)
    limits = _limits(tol, net.num_outputs)
    stage("proving")
    field = CoveredField.of(u, band)
    sizes = component_sizes(u)

    bounds, errors = np.empty((2, net.num_outputs))
    points = np.empty((net.num_outputs, net.num_inputs))
    for column in range(net.num_outputs):
        output = net.output(column)
        limit = limits[column] - field.errors[:, column].max()
        aim = Aim(_AIM_OF_NEGLIGIBLE * NEGLIGIBLE * sizes[column], _AIM_OF_SHARP * _SHARP, is_joint=True, limit=limit)
        share = None if seconds is None else seconds / net.num_outputs
        progress = search(output, field.component(column), aim, time_limit=share, work=_WORK)
        bound = np.nextafter((progress.bounds.max(axis=1) + field.errors[:, column]).max(), np.inf)

        x = near_best_places(progress, field.centres)
        # Beside a curved cell the field has no value.
        found = np.nan_to_num(abs(output.forward(x) - u(x).reshape(len(x), -1)[:, column]), posinf=np.inf)
        errors[column] = found.max()
        points[column] = x[found.argmax()]
        # The plain pass rounds, and so may pass a bound that is at the level of rounding.
        bounds[column] = max(bound, found.max())
    return Proof(bounds, errors, points, sizes, band)


def _band(net: Network, band: float | None) -> float:
    """The share of each cell to leave out."""
    if band is None:
        return net.info.band or 0.0
    if isinstance(band, Real) and band == 0:
        return 0.0
    return positive_number(band, "band", below=1 / (net.num_inputs + 1))


def _limits(tol: ArrayLike | None, components: int) -> Floats:
    """(components,): `tol` for each, or ∞."""
    limits = as_floats(np.inf if tol is None else tol, "tol")
    if limits.shape not in ((), (components,)) or not (limits > 0).all():
        raise InputError(f"tol must be a positive number, or one for each of the {components} components.")
    return np.broadcast_to(limits, components)


def _check_field(net: Network, u: object) -> None:
    if not isinstance(u, FEFunction | CellFunction):
        raise InputError(
            f"prove compares a network with a field on a mesh, not with a {type(u).__name__}. "
            "Make one with read_function or interpolate."
        )
    if (net.num_inputs, net.num_outputs) != (u.mesh.dim, u.components):
        raise InputError(
            f"The network has {net.num_inputs} inputs and {net.num_outputs} outputs, but the field is in "
            f"{u.mesh.dim}D and has {u.components} components. Give the field that the network stands for."
        )
    if u.mesh.mapped.cell_dim < u.mesh.dim:
        raise InputError("prove takes cells that fill their space, and no surface or line. Use verify for those.")
