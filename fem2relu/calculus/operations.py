"""Concatenation, parallelisation and linear combinations. Each takes its networks one by one, or as one list."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.calculus.checks import all_equal, networks
from fem2relu.calculus.identities import identity, padded
from fem2relu.calculus.joining import in_a_row, side_by_side
from fem2relu.errors import InputError
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import Ints, offsets
from fem2relu.support.checks import as_floats
from fem2relu.support.ragged import Ragged

Parts = Network | Iterable[Network]
Activations = tuple[str, ...]


def affine(weight: Any, bias: ArrayLike = 0.0) -> Network:
    """x ↦ weight @ x + bias, in one layer. `weight` is dense or sparse; a vector is one row."""
    weight = weight if sparse.issparse(weight) else np.atleast_2d(as_floats(weight, "The weight"))
    return Network([(weight, bias)], info=Info(construction="affine"))


def hat(left: float = 0.0, peak: float = 0.5, right: float = 1.0) -> Network:
    """The function of one variable that is 1 at `peak`, 0 outside (left, right) and linear in between."""
    knots = as_floats([left, peak, right], "The knots of a hat")
    if not (knots.ndim == 1 and np.isfinite(knots).all() and left < peak < right):
        raise InputError(f"A hat needs finite numbers left < peak < right, not {left}, {peak} and {right}.")
    rise, fall = 1 / np.diff(knots)
    info = Info(construction="hat", box=((float(left), float(right)),))
    return Network([(np.ones((3, 1)), -knots), ([[rise, -rise - fall, fall]], 0.0)], info=info)


def concatenate(*nets: Parts) -> Network:
    """Φ1 • Φ2 • …, which computes Φ1(Φ2(…)). Two networks give L1 + L2 − 1 layers, and up to M1 · M2 weights."""
    row = _inner_first(networks(nets))
    return labelled(in_a_row(row), "concatenation", row[:1], row[-1:])


def sparse_concatenate(*nets: Parts) -> Network:
    """Φ1 ⊙ Φ2 ⊙ … = Φ1 • identity • Φ2 • …. Two networks give L1 + L2 layers and at most 2 M1 + 2 M2 weights."""
    row, link = _inner_first(networks(nets)), cache(identity)
    linked = [part for net in row for part in (link(net.num_inputs), net)][1:]
    return labelled(in_a_row(linked), "sparse concatenation", row[:1], row[-1:])


def parallel(*nets: Parts) -> Network:
    """x ↦ (Φ1(x), Φ2(x), …). At equal depth the weights add up; shallower networks are padded."""
    parts = networks(nets)
    inputs = all_equal([net.num_inputs for net in parts], "inputs", "For separate inputs, use full_parallel.")
    return labelled(_joined(parts, inputs, np.zeros(len(parts), int)), "parallelisation", parts, parts)


def full_parallel(*nets: Parts) -> Network:
    """(x1, x2, …) ↦ (Φ1(x1), Φ2(x2), …). At equal depth the weights add up; shallower networks are padded."""
    parts = networks(nets)
    first = offsets([net.num_inputs for net in parts])
    box = tuple(side for net in parts for side in net.info.box or ())
    joined = labelled(_joined(parts, int(first[-1]), first[:-1]), "full parallelisation", [], parts)
    return joined.with_info(box=box if len(box) == first[-1] else None)


def add(*nets: Parts, weights: ArrayLike | None = None) -> Network:
    """Σ weights[i] · Φi(x), by default the plain sum. No deeper and no larger than their parallelisation."""
    parts = networks(nets)
    outputs = all_equal([net.num_outputs for net in parts], "outputs", "A sum needs the same number in each.")
    factors = np.ones(len(parts)) if weights is None else as_floats(weights, "The weights")
    if factors.shape != (len(parts),) or not np.isfinite(factors).all():
        raise InputError(f"Give one finite weight for each of the {len(parts)} networks, not {weights!r:.80}.")
    total = affine(sparse.kron(factors[None], sparse.eye_array(outputs), format="csr"))
    return labelled(in_a_row([parallel(parts), total]), "sum", parts, parts[:1], named=False)


def scale(net: Network, factor: float) -> Network:
    """factor · Φ(x), in the same layers."""
    return add([net], weights=[factor]).with_info(construction="multiple")


def labelled(
    net: Network, construction: str, first: Sequence[Network], last: Sequence[Network], named: bool = True
) -> Network:
    """The result with fresh `info`: axes and box from the parts that read its input, names from the last."""
    axes = {part.info.axes for part in first} - {""}
    names = tuple(name for part in last for name in part.names or ())
    return net.with_info(
        construction=construction,
        box=_hull(first),
        axes=axes.pop() if len(axes) == 1 else "",
        names=names if named and len(set(names)) == net.num_outputs else None,
        scalar=last[0].info.scalar,
    )


def _hull(nets: Sequence[Network]) -> tuple[tuple[float, float], ...] | None:
    """The least box around those of the networks, unless one has a mesh to say where it is meant to be used."""
    boxes = np.array([net.info.box for net in nets if net.info.box])
    if not len(boxes) or any(net.index and not net.info.box for net in nets):
        return None
    return tuple(zip(boxes[..., 0].min(axis=0).tolist(), boxes[..., 1].max(axis=0).tolist(), strict=True))


def _inner_first(nets: list[Network]) -> list[Network]:
    for n, (outer, inner) in enumerate(pairwise(nets), 1):
        if outer.num_inputs != inner.num_outputs:
            raise InputError(
                f"Network {n} takes {outer.num_inputs} inputs, but network {n + 1} gives {inner.num_outputs} outputs. "
                "List the outer network first."
            )
    return nets[::-1]


def _joined(nets: list[Network], inputs: int, first_inputs: Ints) -> Network:
    """Networks of like activations are joined first, so that each kind is padded once."""
    kinds: dict[Activations, list[int]] = {}
    for n, net in enumerate(nets):
        kinds.setdefault(net.hidden.activations, []).append(n)
    if len(kinds) == 1:
        return side_by_side(nets, inputs, first_inputs)
    schedule, starts = _schedule(kinds)
    groups = []
    for kind, members in kinds.items():
        group = side_by_side([nets[n] for n in members], inputs, first_inputs[members])
        groups.append(padded(group, schedule[: starts[kind]], schedule[starts[kind] + len(kind) :]))
    joined = side_by_side(groups, inputs, np.zeros(len(groups), int))
    outputs = offsets([net.num_outputs for net in nets])
    given = Ragged(outputs, np.arange(outputs[-1])).take(np.concatenate(list(kinds.values()))).items
    return in_a_row([joined, affine(sparse.eye_array(len(given), format="csr")[np.argsort(given)])])


def _schedule(kinds: Iterable[Activations]) -> tuple[Activations, dict[Activations, int]]:
    """A run of activations that holds each kind in one piece, and where.

    It opens with enough ReLU layers for every kind, because inputs pass through those without rounding.
    """
    schedule = max((tuple(takewhile("relu".__eq__, kind)) for kind in kinds), key=len)
    starts = {}
    for kind in sorted(kinds, key=len, reverse=True):
        room = len(schedule)
        starts[kind] = next(at for at in range(room + 1) if schedule[at : at + len(kind)] == kind[: room - at])
        schedule += kind[room - starts[kind] :]
    return schedule, starts
