"""The torch module beside a hand-written look-up."""

from collections.abc import Callable, Iterator

import numpy as np
import shapes
import torch
from numba_celltree import CellTree2d

import fem2relu as f2r
from benchmarks.harness import Table, seconds

POINTS = 100_000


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
