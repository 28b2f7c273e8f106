"""Networks that compute x, and padding with them."""

from collections.abc import Sequence
from math import factorial

import numpy as np
from scipy import sparse
from scipy.special import comb

from fem2relu.calculus.joining import IDENTITY, MAX_WEIGHTS, in_a_row, refuse_past_limit
from fem2relu.errors import InputError, ToleranceError
from fem2relu.network import activations
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer, PackedLayers, checked_layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.checks import positive_number, whole_number

MAX_LAYERS = 100_000

# A power of two so small that tanh(t · GENTLE) is t · GENTLE to the last bit for |t| < 1e11.
GENTLE = 2.0**-64


def identity(dim: int, layers: int = 2) -> Network:
    """x = ρ(x) − ρ(−x) in any number of layers, exactly. From two layers on it has 2 · dim · layers weights."""
    dim, layers = whole_number(dim, "dim", 1, MAX_WEIGHTS), whole_number(layers, "layers", 1, MAX_LAYERS)
    return passage(np.ones(dim), ("relu",) * (layers - 1))


def approximate_identity(dim: int, activation: str, bound: float = 1.0, tol: float = 1e-6) -> Network:
    """x ≈ λ (ρ(x/λ + x*) − ρ(x*)) / ρ'(x*) within `tol` on [−bound, bound]^dim: two layers, at most 4 · dim weights."""
    dim = whole_number(dim, "dim", 1, MAX_WEIGHTS // 4)
    bound, tol = positive_number(bound, "bound"), positive_number(tol, "tol")
    centre = 0.0 if activation == "tanh" else 1.0
    rho = Network([([[1.0]], centre, activation), ([[1.0]], 0.0)])
    value, slope = rho([0.0])[0], rho.gradient([0.0])[0, 0]
    # Each activation bends one way only on each side of x*, so the error is largest at the ends.
    steps = 0.5 ** np.arange(1, 40)
    errors = np.max([abs((rho(side * steps) - value) / slope / steps - side) for side in (1, -1)], axis=0)
    errors = bound * (errors + 8 * EPS * (1 + value / steps))
    if not (errors <= tol).any():
        raise ToleranceError(
            f"With {activation} and bound={bound:g}, rounding allows tol={1.06 * errors.min():.1e} at best. "
            "Ask for that, or lower the bound."
        )
    best = np.argmax(errors <= tol)
    eye, step = sparse.eye_array(dim), steps[best] / bound
    layers = [(eye * step, centre, activation), (eye / (step * slope), -value / (step * slope))]
    return Network(
        layers,
        info=Info(
            construction="approximate identity",
            error_budget=ErrorBudget.of(ErrorTerm.of("curvature", errors[best], proved=True, holds_on="the box")),
        ),
    )


def differences(order: int) -> tuple[Floats, Floats]:
    """The falling shifts and the weights of the central difference of this order."""
    steps = np.arange(order + 1)
    return order / 2 - steps, (-1.0) ** steps * comb(order, steps).round()


def power_rule(order: int, power: int) -> tuple[Floats, Floats, Floats]:
    """Slopes a, shifts b and weights c with Σ c ρ(a t + b) = t^power, for power 1 or 2 and ρ of this order.

    Both ρ^q and the sigmoidal functions have ρ(t) + (−1)^q ρ(−t) = t^q, and central differences lower that power.
    A square comes with a constant added.
    """
    shifts, weights = differences(order - power)
    weights = weights * factorial(power) / factorial(order)
    return np.tile([1.0, -1.0], len(shifts)), np.kron(shifts, [1, -1]), np.kron(weights, [1, (-1) ** order])


def passage(sizes: Floats, names: Sequence[str]) -> Network:
    """The identity through hidden layers with these activations. Powers round least on values of about `sizes`."""
    refuse_past_limit(2 * len(sizes) * len(names), "Ask for fewer layers.")
    steps = list(zip([None, *names], [*names, None], strict=True))
    layers = {step: _step(sizes, *step) for step in set(steps)}
    *hidden, last = [layers[step] for step in steps]
    return Network.assemble(
        PackedLayers.of(len(sizes), hidden), PackedLayers.of(last.weight.shape[1], [last]), None, IDENTITY, None
    )


def pad(net: Network, layers: int) -> Network:
    """The same function with this many layers. Its outputs pass through ReLU layers, which is exact."""
    if not isinstance(net, Network):
        raise InputError(f"pad takes a Network, not a {type(net).__name__}.")
    extra = whole_number(layers, "layers", net.num_layers, MAX_LAYERS) - net.num_layers
    deeper = padded(net, (), ("relu",) * extra)
    return Network.assemble(deeper.hidden, deeper.last, deeper.index, net.info, None)


def padded(net: Network, before: Sequence[str], after: Sequence[str]) -> Network:
    """The same function, with layers of these activations in front and behind."""
    if not (before or after):
        return net
    powers = any(activations.parse_activation(name).order > 1 for name in {*before, *after})
    inputs, outputs = _sizes(net) if powers else (np.ones(net.num_inputs), np.ones(net.num_outputs))
    return in_a_row([*[passage(inputs, before)] * bool(before), net, *[passage(outputs, after)] * bool(after)])


def _step(sizes: Floats, source: str | None, target: str | None) -> Layer:
    """The layer that reads x from neurons of one activation and feeds those of the next. None is x itself."""
    if source == target == "relu":
        return checked_layer(sparse.eye_array(2 * len(sizes)), 0.0, "relu", "the identity")
    (slopes, shifts, _), weights = _rule(target), _rule(source)[2]
    scales = sizes ** ((source is not None) - (target is not None))
    weight = sparse.kron(sparse.diags_array(scales), np.outer(slopes, weights), format="csr")
    return checked_layer(weight, np.tile(shifts, len(sizes)), target or "identity", "the identity")


def _rule(name: str | None) -> tuple[Floats, Floats, Floats]:
    kind, order = activations.parse_activation(name or "identity")
    if kind not in (activations.IDENTITY, activations.TANH):
        return power_rule(order, 1)
    slope = GENTLE if kind == activations.TANH else 1.0
    return np.array([slope]), np.zeros(1), np.array([1 / slope])


def _sizes(net: Network) -> tuple[Floats, Floats]:
    """Powers of two near the size of each input and output: on the network's first mesh, or else at least 1."""
    chart = net.index.charts[0] if net.index and net.index.charts else None
    if chart and chart.embedding is None:
        x, least = chart.mesh.points[chart.mesh.cells[:: len(chart.mesh.cells) // 256 + 1]].mean(axis=1), 0.0
    else:
        x, least = np.linspace(-np.ones(net.num_inputs), 1, 9), 1.0
    inputs, outputs = (np.maximum(abs(y).reshape(len(x), -1).max(axis=0), least) for y in (x, net(x)))
    return np.ldexp(1.0, np.frexp(inputs)[1]), np.ldexp(1.0, np.frexp(outputs)[1])
