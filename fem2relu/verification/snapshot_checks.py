"""Checking a surrogate against its snapshots, one at a time, and against their interpolant between the samples."""

from collections.abc import Iterable, Iterator

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.geometry.sampling import random_barycentric
from fem2relu.network.evaluation.dense import DenseEvaluator
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted, stage
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.store import in_order
from fem2relu.surrogates.unknowns import AnyFunction
from fem2relu.verification.check_points import DENSE_MULTIPLICATIONS
from fem2relu.verification.report import Findings, LargestError, Verification

# `net(x)` gets about so many points in all, which takes a second, unless it is dense.
_LIVE_POINTS = 2_000_000
_LEAST_POINTS_PER_SNAPSHOT = 64
# The values of all snapshots are kept at up to so many points, and take at most so many numbers.
_MOST_COMMON_POINTS = 8192
_KEPT_NUMBERS = 1 << 23
# Points stay this share of a cell from its sides, where a field may jump.
_OFF_SIDES = 1 / 1024


def are_snapshots(net: object, given: object) -> bool:
    """Whether `net` is a surrogate, and `given` a generator or a list that starts with a function."""
    if not isinstance(net, Network) or net.info.samples is None or net.error_budget is None:
        return False
    if isinstance(given, list | tuple):
        return not given or isinstance(given[0], AnyFunction)
    return isinstance(given, Iterator)


def verify_surrogate(
    net: Network, functions: Iterable[AnyFunction], plain_points: int, thorough: bool, tol: float | None
) -> Verification:
    """`net(x)` at the nodes and in the cells of each snapshot, and both passes at random parameters between them."""
    assert net.info.samples is not None and net.error_budget is not None
    samples = Samples.checked({name: net.info.samples[name] for name in net.input_names[-len(net.info.samples) :]})
    # The snapshots are given as they were compiled, so their distance from the files' own fields does not show.
    allowed = np.zeros(net.num_outputs) + net.error_budget.by_output - net.error_budget.of_cause("splitting").by_output
    if tol is not None:
        allowed[:] = tol
    rng = np.random.default_rng(0)
    affordable = DENSE_MULTIPLICATIONS / net.num_parameters if net.info.dense else _LIVE_POINTS
    per_snapshot = max(int(affordable / len(samples)), _LEAST_POINTS_PER_SNAPSHOT)
    num_common = max(min(_MOST_COMMON_POINTS, _KEPT_NUMBERS // (len(samples) * net.num_outputs)), 1)

    stage("verifying")
    live = LargestError()
    common = np.empty(0)
    at_common = []
    for number, (u, label) in enumerate(in_order(functions, samples)):
        _check_shape(net, u, len(samples.names), label)
        x, expected = _own_points(u, None if thorough else per_snapshot, net.info.band is None, rng)
        x = np.hstack([x, np.tile(samples.values[number], (len(x), 1))])
        # A snapshot on another mesh may reach a little beyond that of the network.
        inside = net.contains(x)
        if not inside.any():
            raise InputError(f"{label} lies outside the network's mesh. Give the snapshots that it was made from.")
        live = live.including(x[inside], net(x[inside]).reshape(-1, net.num_outputs) - expected[inside])
        if not number:
            common = rng.choice(x[inside, : u.mesh.dim], num_common)
        at_common.append(u(common).reshape(len(common), -1))

    x, expected = _between_samples(samples, common, np.array(at_common), rng)
    is_known = np.isfinite(expected).all(axis=1)
    x, expected = x[is_known], expected[is_known]
    by_call = net(x).reshape(expected.shape)
    few = slice(None if thorough else plain_points)
    by_plain_pass = net.forward(x[few]).reshape(-1, net.num_outputs)
    live = live.including(x, by_call - expected)
    plain = LargestError().including(x[few], by_plain_pass - expected[few])

    in_own_type = LargestError()
    if net.info.dtype != "float64":
        in_own_type = _in_own_type(net, x[few], expected[few] - by_call[few])
    return Findings(plain, live, in_own_type).verification(net, allowed)


def _check_shape(net: Network, u: AnyFunction, parameters: int, label: str) -> None:
    if (u.mesh.dim + parameters, u.components) != (net.num_inputs, net.num_outputs):
        raise InputError(
            f"{label} has {counted(u.components, 'component')} in {u.mesh.dim}D, but the network has "
            f"{net.num_outputs} in {net.num_inputs - parameters}D. Give the snapshots that it was made from."
        )


def _own_points(u: AnyFunction, most: int | None, with_nodes: bool, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A point in each cell and, if the network has no jump, the nodes: (n, d), and the values there, (n, k).

    Of more than `most` points, a random part is taken.
    """
    half = slice(None if most is None else most // 2)
    cells = rng.permutation(len(u.mesh.cells))[half]
    if not isinstance(u, FEFunction):
        places = u.mapped.from_box(cells, rng.uniform(_OFF_SIDES, 1 - _OFF_SIDES, (len(cells), u.mapped.cell_dim)))
        return u.mapped.positions(places), u.evaluate(places)
    corners = u.mesh.dim + 1
    barycentric = _OFF_SIDES + (1 - corners * _OFF_SIDES) * random_barycentric(len(cells), u.mesh.dim, rng)
    x = np.einsum("nc,ncd->nd", barycentric, u.mesh.points[u.mesh.cells[cells]])
    nodes = rng.permutation(len(u.mesh.points))[half] if with_nodes else np.empty(0, int)
    values = np.concatenate([u.evaluate(cells, barycentric), u.values[nodes]])
    return np.vstack([x, u.mesh.points[nodes]]), values.reshape(len(values), -1)


def _between_samples(samples: Samples, x: Floats, values: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The points x, (p, d), each with random parameters, and the interpolant there of `values`, (n, p, k)."""
    cells = samples.mesh.cells
    corners = cells[rng.integers(len(cells), size=len(x))]
    weights = random_barycentric(len(x), len(samples.names), rng)
    first = samples.values[corners[:, :1]]
    parameters = first[:, 0] + np.einsum("pc,pcm->pm", weights, samples.values[corners] - first)
    expected = np.einsum("pc,pck->pk", weights, values[corners, np.arange(len(x))[:, None]])
    return np.hstack([x, parameters]), expected


def _in_own_type(net: Network, x: Floats, offsets: Floats) -> LargestError:
    """The error of a run in the network's own type, at x rounded to that. The field lies `offsets` from `net(x)`."""
    rounded = x.astype(net.info.dtype).astype(float)
    inside = net.contains(rounded)
    rounded = rounded[inside]
    expected = net(rounded).reshape(-1, net.num_outputs) + offsets[inside]
    return LargestError().including(rounded, DenseEvaluator(net.layers, net.info.dtype).values(rounded) - expected)
