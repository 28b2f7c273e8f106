"""Compression: size against tolerance, beside the exact network and trained ones. It also draws the curves."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapes
import torch
from matplotlib.figure import Figure
from torch import nn

import fem2relu as f2r
from benchmarks.harness import Table

ROOT = Path(__file__).parents[1]
TOLERANCES = (3e-2, 1e-2, 4e-3, 1e-3, 3e-4)
WIDTHS = (24, 64, 128)
TRAINING_SECONDS = 60
BATCH = 1024
POINTS = 200_000


def tables() -> Iterator[Table]:
    torch.set_num_threads(1)
    u = f2r.solve(f2r.read_mesh(ROOT / "meshes" / "lshape.msh").refined(3), source=1, dirichlet=0)
    f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(9)), "x^2"), tol=0.05, compress=True)
    sparse = [_row(u, tol) for tol in TOLERANCES]
    dense = [_row(u, tol, construction="mlp") for tol in TOLERANCES]
    columns = ["`tol`", "coarse cells", "degree", "size", "sampled error", "bound", "seconds"]
    yield Table(
        "The L-shape",
        f"−Δu = 1 on `lshape.msh` refined three times, whose exact network has {f2r.compile(u).num_weights:,} weights. "
        f"The size is in weights, and for an MLP in parameters. Errors are over max u, at {POINTS:,} points.",
        ["network", *columns],
        [["sparse", *row] for row in sparse] + [["MLP", *row] for row in dense],
    )
    trained = [_trained(u, width) for width in WIDTHS]
    yield Table(
        "Trained MLPs",
        f"The same field, and ReLU networks of four hidden layers after {TRAINING_SECONDS} s of Adam with a cosine "
        "schedule. Half of each batch is drawn where the error is. The error is the largest at the nodes.",
        ["width", "parameters", "error"],
        [[width, *row] for width, row in zip(WIDTHS, trained, strict=True)],
    )
    _draw(sparse, dense, trained)
    yield Table(
        "Other fields",
        "The gain is the exact network's weights over the compressed one's. Errors are shares of each component's "
        "size, and the largest is shown. The bracket's sideways displacement is a hundredth of the largest, and "
        "decides its mesh.",
        ["field", "nodes", *columns, "gain"],
        [_other_row(name, *make()) for name, make in OTHERS.items()],
    )


def _bracket() -> tuple[f2r.FEFunction, float]:
    mesh = f2r.read_mesh(ROOT / "meshes" / "bracket.msh").refined(3)
    data = {"young": 210e9, "poisson": 0.3, "displacement": {"wall": 0}, "traction": {"tip": [0, 0, -1e6]}}
    return f2r.solve_elasticity(mesh, degree=1, **data), 1e-2


def _plate() -> tuple[f2r.FEFunction, float]:
    return f2r.solve(f2r.read_mesh(ROOT / "meshes" / "plate.msh").refined(2), source=1, dirichlet=0, degree=2), 1e-3


def _front() -> tuple[f2r.FEFunction, float]:
    return f2r.interpolate(f2r.Mesh(*shapes.delaunay(200_000)), "tanh(40*(y - 0.5 - 0.2*sin(6*x)))"), 1e-2


OTHERS = {"the bracket's displacement, 3D": _bracket, "plate with holes, degree 2": _plate, "a steep front": _front}


def _other_row(name: str, u: f2r.FEFunction, tol: float) -> list:
    row = _row(u, tol)
    return [name, len(u.mesh.points), *row, f2r.compile(u).num_weights / row[3]]


def _row(u: f2r.FEFunction, tol: float, **options: str) -> list:
    start = time.perf_counter()
    net = f2r.compile(u, tol=tol, compress=True, **options)
    elapsed = time.perf_counter() - start
    x, cells, barycentric = shapes.sample(u.mesh.points, u.mesh.cells, POINTS, np.random.default_rng(0))
    sizes = abs(u.values).max(axis=0)
    error = float((abs(net(x) - u.evaluate(cells, barycentric)) / sizes).max())
    bound = float((net.error_budget.by_output / sizes).max())
    size = net.num_parameters if net.info.dense else net.num_weights
    return [tol, len(net.index.charts[0].mesh.cells), net.info.degree, size, error, bound, elapsed]


def _trained(u: f2r.FEFunction, width: int) -> tuple[int, float]:
    """The parameters of a trained network, and its largest error."""
    torch.manual_seed(0)
    hidden = [part for _ in range(3) for part in (nn.Linear(width, width), nn.ReLU())]
    model = nn.Sequential(nn.Linear(2, width), nn.ReLU(), *hidden, nn.Linear(width, 1))
    x = torch.tensor(u.mesh.points, dtype=torch.float32)
    y = torch.tensor(u.values / u.values.max(), dtype=torch.float32)
    optimiser = torch.optim.Adam(model.parameters())
    start = time.perf_counter()
    while (progress := (time.perf_counter() - start) / TRAINING_SECONDS) < 1:
        optimiser.param_groups[0]["lr"] = 2e-3 * (1 + np.cos(np.pi * progress))
        with torch.no_grad():
            squares = (model(x)[:, 0] - y) ** 2
        worst = torch.multinomial(squares**2 + 1e-30, 100 * BATCH // 2, replacement=True)
        for chosen in worst.view(100, -1):
            rows = torch.cat([chosen, torch.randint(len(x), (BATCH // 2,))])
            optimiser.zero_grad()
            ((model(x[rows])[:, 0] - y[rows]) ** 2).mean().backward()
            optimiser.step()
    with torch.no_grad():
        return sum(part.numel() for part in model.parameters()), float((model(x)[:, 0] - y).abs().max())


def _draw(sparse: list[list], dense: list[list], trained: list[tuple[int, float]]) -> None:
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for rows, label in [
        (sparse, "compressed: weights, and the bound"),
        (dense, "as an MLP: parameters, and the bound"),
    ]:
        axes.loglog([row[3] for row in rows], [row[5] for row in rows], "o-", label=label)
    axes.loglog(*zip(*trained, strict=True), "s--", label="trained MLP: parameters, and the error at nodes")
    axes.set(xlabel="size", ylabel="error over max u", ylim=(5e-5, None))
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", loc="lower left")
    figure.savefig(ROOT / "docs" / "images" / "compression.png", dpi=130)
