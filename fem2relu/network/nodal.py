"""Putting nodal values on the hats: the offsets, the last layer, and a check of the rounding."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.errors import InputError
from fem2relu.network.basis import NodalBasis
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.offset import dominant_offsets, with_outside_neuron
from fem2relu.network.rounding import Allowance, RoundingCheck, Tolerances, check_rounding, estimated_rounding
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats, whole_number

# An offset that the field does not call for must bring the estimate down by this factor to be worth its layer.
_WORTHWHILE_GAIN = 2
# Nodes whose hats round within this factor of the worst may hold the largest error, once its value is taken out.
_NEARLY_AS_UNSTEADY = 100


@dataclass(frozen=True)
class NodalLayers:
    """The parts of a network of degree 1."""

    hidden: PackedLayers
    last: PackedLayers
    index: Index
    basis: NodalBasis
    check: RoundingCheck


def nodal_layers(
    hidden: PackedLayers, index: Index, basis: NodalBasis, values: Floats, tolerances: Tolerances
) -> NodalLayers:
    """The network Σ values · hats, for values (nodes, k). It may gain a hidden layer, for an offset."""
    mesh = index.hat_chart.mesh
    offsets = dominant_offsets(values)
    allowance = Allowance.of(mesh, values, offsets, tolerances)
    check = check_rounding(hidden, basis, mesh, values, offsets, allowance)
    if check.excess > 1:
        steadier = np.where(check.likely > allowance.goals, _steadiest_offsets(basis, values, offsets), offsets)
        if (steadier != offsets).any():
            offsets = steadier
            check = check_rounding(hidden, basis, mesh, values, offsets, allowance)
    if offsets.any() and basis.outside is None:
        hidden, index, basis = with_outside_neuron(hidden, index, basis)

    by_neuron = basis.matrix.T @ basis.extended(values - offsets)
    if basis.outside is not None:
        by_neuron[basis.outside] = -offsets
    layer = checked_layer(sparse.csr_array(by_neuron.T), offsets, "identity", "the last layer")
    return NodalLayers(hidden, PackedLayers.of(len(by_neuron), [layer]), index, basis, check)


def nodal_degree(info: Info) -> int:
    """The highest degree on the simplices of a network on hats. A bilinear field has degree 2 there."""
    return whole_number((info.recipe or {}).get("degree", info.degree or 1), "The degree of the network", 1)


def nodal_space(net: object) -> Any:
    """The network's `compiler.nodal_space.NodalSpace`.

    This call goes from a lower package into a higher. Users ask the network itself for its nodal values, at any
    degree, and above degree 1 only the compiler knows what they mean.
    """
    return import_module("fem2relu.compiler.nodal_space").NodalSpace(net)


def checked_values(values: ArrayLike, nodes: int) -> Floats:
    """A user's nodal values as finite numbers of shape (nodes,) or (nodes, k)."""
    nodal = as_floats(values, "The nodal values")
    if nodal.ndim not in (1, 2) or len(nodal) != nodes or not nodal.size:
        raise InputError(
            f"The nodal values have shape {nodal.shape}. Give ({nodes},) or ({nodes}, k): a row a node, as in "
            "net.nodal_points()."
        )
    if not np.isfinite(nodal).all():
        node = np.argwhere(~np.isfinite(nodal))[0, 0]
        raise InputError(f"The value at node {node} is not finite. Correct it.")
    return nodal


def _steadiest_offsets(basis: NodalBasis, values: Floats, offsets: Floats) -> Floats:
    """(k,): for each component the offset with the least estimated rounding, or the given one if none is much better.

    It tries the value at the least steady node, and the middle of the values at all nodes that are nearly as unsteady.
    """
    rounding = basis.rounding[: len(values)]
    unsteady = values[rounding >= rounding.max() / _NEARLY_AS_UNSTEADY]
    candidates = np.array([offsets, values[rounding.argmax()], unsteady.min(axis=0) / 2 + unsteady.max(axis=0) / 2])
    estimates = np.array([estimated_rounding(basis, values, candidate).max(axis=0) for candidate in candidates])
    estimates[0] /= _WORTHWHILE_GAIN
    return candidates[estimates.argmin(axis=0), np.arange(len(offsets))]
