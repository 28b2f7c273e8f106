"""The torch module beside a hand-written look-up, and by degree."""

from collections.abc import Callable, Iterator

import numpy as np
import shapes
import torch
from numba_celltree import CellTree2d

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table, seconds

POINTS = 100_000
FEW_POINTS = 100


def tables() -> Iterator[Table]:
    torch.set_num_threads(1)
    cases = {
        "Delaunay, 1e4 nodes": lambda: shapes.delaunay(10_000),
        "Delaunay, 5e5 nodes": lambda: shapes.delaunay(500_000),
        "grid, 1e4 nodes": lambda: shapes.grid(99),
        "grid, 5e5 nodes": lambda: shapes.grid(706),
    }
    yield Table(
        "The torch module",
        f"Forward and backward on {POINTS:,} random points in 2D, with gradients to the points and the nodal values. "
        "The look-up finds cells with numba_celltree, then gathers barycentric maps and values in torch.",
        ["mesh", "look-up, ms", "module, ms", "module / look-up", "largest difference"],
        [[name, *_torch_row(_random_function(*make()))] for name, make in cases.items()],
    )
    meshes = {
        "Delaunay, 1e4 nodes": lambda: inputs.delaunay(10_000),
        "25 holes, 1e4 nodes": lambda: inputs.perforated(15_000),
        "grid, 1e5 nodes": lambda: shapes.grid(315),
        "Delaunay in 3D, 3e3 nodes": lambda: inputs.delaunay(3000, 3),
        "grid in 3D, 3e3 nodes": lambda: shapes.grid(13, 3),
    }
    yield Table(
        "The fixed torch module, by degree",
        f"Milliseconds for forward and backward on {POINTS:,} random points of the mesh, with gradients to the points, "
        "on a CPU. No GPU was measured. The difference is that of degree 3 from the plain pass, on the first "
        f"{FEW_POINTS} points.",
        ["mesh", f"degree 1, {FEW_POINTS} points", "degree 1", "degree 2", "degree 3", "largest difference"],
        [[name, *_degrees_row(f2r.Mesh(*make()))] for name, make in meshes.items()],
    )


def _random_function(points: np.ndarray, cells: np.ndarray) -> f2r.FEFunction:
    return f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, len(points)))


def _look_up(u: f2r.FEFunction) -> Callable[[torch.Tensor], torch.Tensor]:
    points, cells = np.array(u.mesh.points), np.array(u.mesh.cells, np.int64)
    tree, corners = CellTree2d(points, cells.copy(), -1), points[cells]
    origins, inverses = torch.tensor(corners[:, 0]), torch.tensor(np.linalg.inv(corners[:, 1:] - corners[:, :1]))
    nodes, values = torch.tensor(cells), torch.tensor(u.values, requires_grad=True)

    def evaluate(x: torch.Tensor) -> torch.Tensor:
        found = torch.from_numpy(tree.locate_points(x.detach().numpy(), tolerance=1e-15))
        weights, near = ((x - origins[found])[:, :, None] * inverses[found]).sum(1), values[nodes[found]]
        return near[:, 0] + (weights * (near[:, 1:] - near[:, :1])).sum(1)

    return evaluate


def _torch_row(u: f2r.FEFunction) -> list[float]:
    x = torch.tensor(np.random.default_rng(1).uniform(0.02, 0.98, (POINTS, 2)), requires_grad=True)
    peer, module = _look_up(u), f2r.to_torch(f2r.compile(u), trainable="values")
    difference = float((peer(x) - module(x)).detach().abs().max())
    theirs, ours = (1e3 * seconds(lambda f=f: f(x).sum().backward()) for f in (peer, module))
    return [theirs, ours, ours / theirs, difference]


def _degrees_row(mesh: f2r.Mesh) -> list[float]:
    points = inputs.in_cells(mesh.points, mesh.cells, POINTS)
    nets = [f2r.compile(f2r.interpolate(mesh, "sin(5*x)*y + cos(7*y)", degree)) for degree in (1, 2, 3)]
    modules = [f2r.to_torch(net) for net in nets]
    few = points[:FEW_POINTS]
    difference = np.abs(modules[-1](torch.tensor(few)).numpy() - nets[-1].forward(few)).max()
    return [_milliseconds(modules[0], few), *(_milliseconds(each, points) for each in modules), float(difference)]


def _milliseconds(module: torch.nn.Module, points: np.ndarray) -> float:
    x = torch.tensor(points, requires_grad=True)
    return 1e3 * seconds(lambda: module(x).sum().backward())
