"""Networks that compute x, in layers of any activation."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from fem2relu.calculus.conditions import within_box
from fem2relu.calculus.elementary import centred_cube, cube
from fem2relu.calculus.joining import IDENTITY_INFO, MAX_WEIGHTS, refuse_past_limit
from fem2relu.calculus.neuron_sums import NeuronSum, power_rule
from fem2relu.errors import InputError, ToleranceError
from fem2relu.network.activations import GELU, IDENTITY, SIGMOID, SOFTPLUS, TANH, parse_activation
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer, PackedLayers, checked_layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.checks import positive_number, whole_number
from fem2relu.support.text import rounded_up

# Each layer costs a turn of a Python loop, so this keeps a call under a second.
MAX_LAYERS = 100_000

# The error of an approximate identity grows like a low power of x, so it is no larger to speak of this far outside.
_SLACK = 1e-3

# A power of two so small that tanh(t · _TANH_SLOPE) is t · _TANH_SLOPE to the last bit for |t| < 1e11.
_TANH_SLOPE = 2.0**-64

# The sigmoid is ½ at 0, so its values keep no digits of a tiny t. A central difference of order 6 takes t from a wider
# piece. With this slope, rounding is about 1e-11, and curvature stays below 1e-8 |t| for |t| < 1,000.
_SIGMOID_SLOPE = 2.0**-14
_SIGMOID_RULE = NeuronSum(
    slopes=_SIGMOID_SLOPE * np.array([1, -1, 2, -2, 3, -3]),
    shifts=np.zeros(6),
    weights=np.array([45, -45, -9, 9, 1, -1]) / (15 * _SIGMOID_SLOPE),
)

# x*, where an activation is straightest: at its point of inflection, or far out on its asymptote. Others take 1.
_CENTRES = {TANH: 0.0, SIGMOID: 0.0, SOFTPLUS: 32.0, GELU: 32.0}

# The half widths, around x*, of the piece of the activation that an approximate identity may use. Rounding outweighs
# curvature from about 2^−26 on, except with tanh, which is then exact.
_HALF_WIDTHS = 0.5 ** np.arange(1, 40)


def identity(dim: int, layers: int = 2) -> Network:
    """x = ρ(x) − ρ(−x) in any number of layers, exactly. From two layers on it has 2 · dim · layers weights."""
    dim = whole_number(dim, "dim", 1, MAX_WEIGHTS)
    layers = whole_number(layers, "layers", 1, MAX_LAYERS)
    return identity_through(("relu",) * (layers - 1), np.ones(dim))


def approximate_identity(dim: int, activation: str, bound: float = 1.0, tol: float = 1e-6) -> Network:
    """x ≈ λ (ρ(x/λ + x*) − ρ(x*)) / ρ'(x*) within `tol` on [−bound, bound]^dim: two layers, at most 4 · dim weights."""
    dim = whole_number(dim, "dim", 1, MAX_WEIGHTS // 4)
    bound = positive_number(bound, "bound")
    tol = positive_number(tol, "tol")
    try:
        kind = parse_activation(activation).kind
    except InputError as error:
        raise InputError(f"{error} For any other activation, use calculus.identity_weights.") from None
    centre = _CENTRES.get(kind, 1.0)
    rho = Network([([[1.0]], centre, activation), ([[1.0]], 0.0)])
    value = rho([0.0])[0]
    slope = rho.gradient([0.0])[0, 0]

    # Each activation bends one way only on each side of x*, so the error is largest at the ends.
    at_ends = [abs((rho(end * _HALF_WIDTHS) - value) / slope / _HALF_WIDTHS - end) for end in (1, -1)]
    curvature = bound * np.max(at_ends, axis=0)
    # A few roundings of ρ(x*) are left when it is subtracted, and are then divided by the half width.
    rounding = bound * 8 * EPS * (1 + value / min(slope, 1) / _HALF_WIDTHS)
    errors = curvature + rounding
    if errors.min() > tol:
        raise ToleranceError(
            f"With {activation} and bound={bound:g}, rounding allows tol={rounded_up(errors.min()):.1e} at best. "
            "Ask for that, or lower the bound."
        )
    widest = np.argmax(errors <= tol)

    holds_on = centred_cube(bound, dim)
    budget = ErrorBudget.of(
        ErrorTerm.of("curvature", curvature[widest], proved=True, holds_on=holds_on),
        ErrorTerm.of("rounding", rounding[widest], proved=False, holds_on=holds_on),
    )
    eye = sparse.eye_array(dim)
    shrink = _HALF_WIDTHS[widest] / bound
    layers = [(eye * shrink, centre, activation), (eye / (shrink * slope), -value / (shrink * slope))]
    box = cube(bound, dim)
    conditions = () if activation == "identity" else within_box("approximate identity", box, _SLACK)
    return Network(layers, info=Info("approximate identity", error_budget=budget, box=box.pairs, conditions=conditions))


def identity_through(activations: Sequence[str], sizes: Floats) -> Network:
    """The identity, with hidden layers of these activations. It is exact with "relu", and else but for rounding.

    `sizes` (dim,) are powers of two near the size of each entry. Activations of higher order round least on those.
    """
    dim = len(sizes)
    refuse_past_limit(2 * dim * len(activations), "Ask for fewer layers.")
    transitions = list(pairwise([None, *activations, None]))
    layer_of = {transition: _identity_layer(sizes, *transition) for transition in set(transitions)}
    *hidden_layers, last_layer = [layer_of[transition] for transition in transitions]
    hidden = PackedLayers.of(dim, hidden_layers)
    last = PackedLayers.of(last_layer.weight.shape[1], [last_layer])
    return Network.assemble(hidden, last, None, IDENTITY_INFO, None)


def _identity_layer(sizes: Floats, source: str | None, target: str | None) -> Layer:
    """The layer that reads x from neurons of the activation `source`, and holds it in neurons of `target`.

    None stands for x itself, at the input or the output. Neurons hold x / sizes.
    """
    if source == target == "relu":
        return checked_layer(sparse.eye_array(2 * len(sizes)), 0.0, "relu", "the identity")
    ones = np.ones(len(sizes))
    scales = (sizes if source else ones) / (sizes if target else ones)
    reading = _identity_rule(source)
    holding = _identity_rule(target)
    weight = sparse.kron(sparse.diags_array(scales), np.outer(holding.slopes, reading.weights), format="csr")
    return checked_layer(weight, np.tile(holding.shifts, len(sizes)), target or "identity", "the identity")


def _identity_rule(activation: str | None) -> NeuronSum:
    """t as a sum of neurons with this activation, or with none."""
    kind, order = parse_activation(activation or "identity")
    if kind == SIGMOID:
        return _SIGMOID_RULE
    # Softplus and GELU have the order 1.
    if kind not in (IDENTITY, TANH):
        return power_rule(order, 1)
    slope = _TANH_SLOPE if kind == TANH else 1.0
    return NeuronSum(np.array([slope]), np.zeros(1), np.array([1 / slope]))
