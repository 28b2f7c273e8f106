"""The checks, and how many points each gets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.driver import compile
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.geometry.barycentric import coordinates
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.text import place, stage
from fem2relu.verification import samples
from fem2relu.verification.leaks import hat_errors
from fem2relu.verification.report import Verification
from fem2relu.verification.samples import Samples

# Meshes with fewer nodes take the plain pass at every node, on every edge and near every corner of every cell.
SMALL_MESH = 1000
# On others the plain pass gets this many multiplications, within these numbers of points.
PLAIN_BUDGET = 5e8
PLAIN_POINTS = 200, 16_384
FAR_POINTS = 8
VALUES_AT_ONCE = 1 << 20


class Worst(NamedTuple):
    """The largest error that a check met, where, and among how many points."""

    error: float = 0.0
    point: tuple[float, ...] = ()
    points: int = 0

    def with_(self, x: Floats, differences: Floats) -> "Worst":
        if not len(x):
            return self
        errors = np.nan_to_num(abs(differences).reshape(len(x), -1), nan=np.inf, posinf=np.inf)
        at, count = int(errors.argmax()), self.points + len(x)
        if self.point and errors.flat[at] <= self.error:
            return self._replace(points=count)
        return Worst(float(errors.flat[at]), tuple(x[at // errors.shape[1]].tolist()), count)


def verify(net: Network, u: FEFunction, *, thorough: bool = False) -> Verification:
    """Compare `net` with `u`: the plain pass on a budget of points, and `net(x)` in every cell.

    The error may reach `net.error_bound`, in the network's norm. A network that records no bound is held to that of
    `compile(u)`. With `thorough`, every cell takes the plain pass, at a cost of cells times weights.
    """
    _check_arguments(net, u)
    info = net.info if net.error_bound is not None else compile(u).info
    allowed, grid, rng = float(info.error_bound or 0), u.mesh.sorted, np.random.default_rng(0)
    stage("verifying")
    plain, disagreement, live, hats, far = Worst(), Worst(), Worst(), Worst(), Worst()
    for batch in _plain_samples(net, u, thorough, rng):
        values = net.forward(batch.x).reshape(len(batch.x), -1)
        plain = plain.with_(batch.x, values - _exact(u, batch))
        if net.index is not None:
            disagreement = disagreement.with_(batch.x, values - net(batch.x).reshape(values.shape))
    if info.degree is not None:
        x = samples.far_away(grid, FAR_POINTS, rng)
        far = far.with_(x, net.forward(x))
    squares = 0.0
    for batch in _in_every_cell(u, rng) if net.index is not None or info.norm == "h1" else ():
        differences = net(batch.x).reshape(len(batch.x), -1) - _exact(u, batch)
        live = live.with_(batch.x, differences)
        squares += _h1_squares(net, u, batch, differences) if info.norm == "h1" else 0.0
    if len(grid.points) >= SMALL_MESH:
        hats = hats.with_(*hat_errors(net, grid, rng))

    worst = max(plain, live)
    error, pointwise = worst.error, allowed
    limits = [("The plain pass is off", plain, allowed), ("net(x) is off", live, allowed)]
    if info.norm == "h1":
        error, pointwise, limits = float(np.sqrt(squares / _passes(u))), _rounding(net, u), []
    limits += [
        ("net(x) differs from the plain pass", disagreement, 2 * pointwise),
        ("Away from the mesh the network differs from 0", far, 8 * pointwise),
        ("A boundary hat is off", hats, float(net.basis.rounding.max()) if net.basis else 0.0),
    ]
    failures = [f"{what} by {w.error:.1e} at {place(np.array(w.point))}." for what, w, most in limits if w.error > most]
    if info.norm == "h1" and not error <= allowed:
        failures.append(f"The error in H¹ is {error:.1e}.")
    counts = plain.points + far.points, live.points, hats.points
    return Verification(not failures, worst.error, worst.point, info.norm, error, allowed, *counts, tuple(failures))


def _check_arguments(net: Network, u: FEFunction) -> None:
    if not (isinstance(net, Network) and isinstance(u, FEFunction)):
        raise InputError("verify takes a Network and then the FEFunction that it should equal.")
    if (net.num_inputs, net.num_outputs) != (u.mesh.dim, u.components):
        raise InputError(
            f"The network has {net.num_inputs} inputs and {net.num_outputs} outputs, but the function is in "
            f"{u.mesh.dim}D and has {u.components} components. Give the function that the network was compiled from."
        )


def _plain_samples(net: Network, u: FEFunction, thorough: bool, rng: np.random.Generator) -> Iterator[Samples]:
    grid = u.mesh.sorted
    sets = [samples.scattered(grid, int(np.clip(PLAIN_BUDGET / (net.num_weights + 1), *PLAIN_POINTS)), rng)]
    if len(grid.points) < SMALL_MESH:
        sets += [samples.at_nodes(grid), samples.on_edges(grid, rng), samples.near_corners(grid, rng)]
    if len(grid.points) < SMALL_MESH or thorough:
        sets.append(samples.in_cells(grid, np.arange(len(grid.cells)), rng))
    size = 1 + VALUES_AT_ONCE // u.components
    for x, cells, weights in sets:
        for start in range(0, len(x), size):
            yield Samples(*(part[start : start + size] for part in (x, cells, weights)))


def _passes(u: FEFunction) -> int:
    """Points a cell. One tests a plane; polynomials get more where they are cheap."""
    return 1 if u.degree == 1 else int(np.clip(8192 // len(u.mesh.cells), 1, 64))


def _in_every_cell(u: FEFunction, rng: np.random.Generator) -> Iterator[Samples]:
    grid, passes = u.mesh.sorted, _passes(u)
    size = 1 + VALUES_AT_ONCE // (u.components * passes)
    for start in range(0, len(grid.cells), size):
        yield samples.in_cells(grid, np.arange(start, min(start + size, len(grid.cells))).repeat(passes), rng)


def _exact(u: FEFunction, batch: Samples) -> Floats:
    return u.evaluate(u.mesh.sorted.cell_order[batch.cells], batch.weights).reshape(len(batch.x), -1)


def _h1_squares(net: Network, u: FEFunction, batch: Samples, differences: Floats) -> float:
    """Σ volume · (error² + |∇ error|²) over the points."""
    grid, count = u.mesh.sorted, len(batch.x)
    # Near a face the network takes its gradient a little further in, and so must the reference.
    moved = batch.x
    for chart in net.index.charts if net.index else ():
        moved = chart.moved_inward(moved)
    exact = u.evaluate_gradient(grid.cell_order[batch.cells], coordinates(grid.maps, batch.cells, moved))
    slopes = net.gradient(batch.x).reshape(count, -1) - exact.reshape(count, -1)
    return float(grid.volumes[batch.cells] @ ((differences**2).sum(axis=1) + (slopes**2).sum(axis=1)))


def _rounding(net: Network, u: FEFunction) -> float:
    """How far two evaluations of one network may differ at a point."""
    clearance = max((chart.clearance for chart in net.index.charts), default=0.0) if net.index else 0.0
    return u.degree * (clearance + 64 * EPS) * float(abs(u.coefficients).max())
