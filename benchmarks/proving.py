"""Proofs: their time and their bounds, for compiled and for trained networks, and whether any sample passes one."""

import time
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapes
import spikes
import torch
from torch import nn

import fem2relu as f2r
from benchmarks.harness import Table
from benchmarks.inputs import delaunay, function

TRAINING_STEPS = 5000
CHANGES = 500
SPIKES = 100
# Seconds for a network with very many pieces, and for one with a changed weight.
TIME_LIMIT = 10
CHANGED_TIME_LIMIT = 0.1

COMPILED = [
    *((2, nodes, "auto") for nodes in (1000, 10_000, 100_000)),
    *((3, nodes, "auto") for nodes in (100, 1000)),
    *((2, nodes, "mlp") for nodes in (1000, 10_000)),
]
CHANGED = [(1, "auto"), (2, "auto"), (3, "auto"), (1, "mlp"), (2, "mlp"), (2, "tent")]


def tables() -> Iterator[Table]:
    torch.set_num_threads(1)
    u = function(*delaunay(20))
    f2r.prove(f2r.compile(u), u)
    yield Table(
        "Compiled networks of degree 1",
        "Random values in [−1, 1] on Delaunay meshes, which have slivers on their hull. The estimate is "
        "`net.error_bound`, and the growth is the time over that for a tenth of the nodes. Times are CPU times.",
        ["dimension", "nodes", "construction", "weights", "estimate", "bound", "seconds", "growth"],
        _compiled_rows(),
    )
    yield Table(
        "Other networks",
        f"The trained network has had {TRAINING_STEPS:,} steps of Adam on −Δu = 1. The random ones are compared with "
        f"their own interpolants. Each proof has a time limit of {TIME_LIMIT} s.",
        ["network", "cells", "weights", "error found", "bound", "bound / error", "loose", "seconds"],
        [_other_row(name, *make()) for name, make in OTHERS.items()],
    )
    yield Table(
        "Soundness",
        "Networks on small L-shapes, with one weight moved by 1e-9 to 1, or with a spike of radius 1e-9 to 1. The "
        "error is computed in fractions: at the worst of 2,000 samples, or at the spike's top. A spike is found if "
        f"the proof's point has at least 90% of that error. A change gets {CHANGED_TIME_LIMIT} s, and may so be loose.",
        ["dimension", "construction", "changes", "errors above the bound", "loose", "spikes", "above", "found"],
        [_soundness_row(*case) for case in CHANGED],
    )


def _timed(net: f2r.Network, u: f2r.FEFunction, time_limit: float | None = None) -> tuple[f2r.Proof, float]:
    start = time.process_time()
    return f2r.prove(net, u, time_limit=time_limit), time.process_time() - start


def _compiled_rows() -> list[list]:
    rows = []
    times = {}
    for dim, nodes, construction in COMPILED:
        u = function(*delaunay(nodes, dim))
        net = f2r.compile(u, construction=construction)
        proof, elapsed = _timed(net, u)
        times[dim, nodes, construction] = elapsed
        smaller = times.get((dim, nodes // 10, construction))
        growth = smaller and elapsed / smaller
        rows.append([dim, nodes, net.info.construction, net.num_weights, net.error_bound, proof.bound, elapsed, growth])
    return rows


def _other_row(name: str, net: f2r.Network, u: f2r.FEFunction) -> list:
    proof, elapsed = _timed(net, u, TIME_LIMIT)
    bounds = [proof.error, proof.bound, proof.bound / proof.error, "yes" if proof.loose else "no"]
    return [name, len(u.mesh.cells), net.num_weights, *bounds, elapsed]


def _solution(refinements: int) -> f2r.FEFunction:
    return f2r.solve(f2r.read_mesh(shapes.MESHES / "lshape.msh").refined(refinements), source=1, dirichlet=0)


def _sequential(dim: int, width: int, depth: int) -> nn.Sequential:
    torch.manual_seed(0)
    hidden = (part for sizes in pairwise([dim, *[width] * depth]) for part in (nn.Linear(*sizes), nn.ReLU()))
    return nn.Sequential(*hidden, nn.Linear(width, 1))


def _trained() -> tuple[f2r.Network, f2r.FEFunction]:
    u = _solution(3)
    model = _sequential(2, 64, 4)
    x = torch.tensor(u.mesh.points, dtype=torch.float32)
    y = torch.tensor(u.values, dtype=torch.float32)
    optimiser = torch.optim.Adam(model.parameters(), lr=4e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, TRAINING_STEPS)
    for rows in torch.randint(len(x), (TRAINING_STEPS, 512)):
        optimiser.zero_grad()
        ((model(x[rows])[:, 0] - y[rows]) ** 2).mean().backward()
        optimiser.step()
        schedule.step()
    return f2r.Network(model), u


def _random(dim: int, width: int, depth: int) -> tuple[f2r.Network, f2r.FEFunction]:
    net = f2r.Network(_sequential(dim, width, depth))
    return net, f2r.interpolate(f2r.Mesh(*delaunay(1000, dim)), net)


def _fine_tuned() -> tuple[f2r.Network, f2r.FEFunction]:
    u = _solution(0)
    rng = np.random.default_rng(0)
    layers = [layer._replace(weight=layer.weight.copy()) for layer in f2r.compile(u).layers]
    for layer in layers:
        layer.weight.data *= rng.normal(1, 1e-4, layer.weight.nnz)
    return f2r.Network(layers), u


def _compiled(u: f2r.FEFunction, **options: object) -> tuple[f2r.Network, f2r.FEFunction]:
    return f2r.compile(u, **options), u


def _cell_data(nodes: int, dim: int) -> f2r.CellFunction:
    mesh = f2r.Mesh(*delaunay(nodes, dim))
    return f2r.FEFunction.from_cells(mesh, np.random.default_rng(0).uniform(-1, 1, len(mesh.cells)))


def _quadratic() -> f2r.FEFunction:
    return f2r.interpolate(f2r.Mesh(*shapes.lshape(6)), "sin(3*x) * cos(2*y)", 2)


OTHERS = {
    "trained, 4 × 64, on the L-shape": _trained,
    "random, 6 × 128, in 2D": lambda: _random(2, 128, 6),
    "random, 4 × 64, in 3D": lambda: _random(3, 64, 4),
    "the demo's, each weight moved by 0.01%": _fine_tuned,
    "compressed, `tol=1e-2`": lambda: _compiled(_solution(2), tol=1e-2, compress=True),
    "MLP for float32": lambda: _compiled(_solution(0), construction="mlp", dtype="float32"),
    "MLP in 3D": lambda: _compiled(function(*delaunay(30, 3)), construction="mlp"),
    "cell data in 2D": lambda: _compiled(_cell_data(1000, 2)),
    "cell data in 3D": lambda: _compiled(_cell_data(30, 3)),
    "degree 2, `tol=1e-3`": lambda: _compiled(_quadratic(), tol=1e-3),
    "degree 2, `tol=1e-8`": lambda: _compiled(_quadratic()),
}


def _soundness_row(dim: int, construction: str) -> list:
    u = function(*shapes.lshape({1: 20, 2: 3, 3: 1}[dim], dim))
    net = f2r.compile(u, construction=construction)
    rng = np.random.default_rng(0)
    above = loose = spikes_above = found = 0
    for _ in range(CHANGES):
        changed = spikes.with_changed_weight(net, rng)
        proof = f2r.prove(changed, u, time_limit=CHANGED_TIME_LIMIT)
        above += spikes.sampled_error(changed, u, rng) > proof.bound
        loose += proof.loose
    for _ in range(SPIKES):
        spiked, top = spikes.with_random_spike(net, u, rng)
        proof = f2r.prove(spiked, u)
        error = spikes.exact_error(spiked, u, *top)
        spikes_above += error > proof.bound
        found += proof.error >= 0.9 * error
    return [dim, net.info.construction, CHANGES, above, loose, SPIKES, spikes_above, found]
