"""The finite-element layer: forward and backward, by degree, with a batch of values, and with nodes that move."""

from collections.abc import Iterator

import numpy as np
import shapes
import torch

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table, seconds

POINTS = 100_000
FIELDS = 32


def tables() -> Iterator[Table]:
    torch.set_num_threads(1)
    cases = {
        "Delaunay, 1e4 nodes": lambda: inputs.delaunay(10_000),
        "grid, 1e5 nodes": lambda: shapes.grid(315),
        "Delaunay in 3D, 3e3 nodes": lambda: inputs.delaunay(3000, 3),
    }
    yield Table(
        "The finite-element layer",
        f"Milliseconds for forward and backward on {POINTS:,} random points of the mesh, with gradients to the points "
        f"and the parameters. The batch has {FIELDS} fields of degree 1, and its time is that of one of them. "
        "The difference is that of degree 3 from the function that was compiled.",
        ["mesh", "degree 1", "degree 3", "3 / 1", "one of a batch", "largest difference"],
        [[name, *_row(f2r.Mesh(*make()))] for name, make in cases.items()],
    )
    yield Table(
        "Moving nodes",
        "The same at degree 1 on grids, with the nodes in their first places, and after each coordinate has become "
        "x + x·(1 − x)/2. That takes them up to an eighth of the way across.",
        ["mesh", "in place, ms", "moved, ms"],
        [
            [name, *_moving_row(f2r.Mesh(*arrays))]
            for name, arrays in (("1e4 nodes", shapes.grid(99)), ("3D, 3e3 nodes", shapes.grid(13, 3)))
        ],
    )


def _points(mesh: f2r.Mesh) -> torch.Tensor:
    return torch.tensor(inputs.in_cells(mesh.points, mesh.cells, POINTS), requires_grad=True)


def _milliseconds(layer: torch.nn.Module, *arguments: torch.Tensor) -> float:
    return 1e3 * seconds(lambda: layer(*arguments).sum().backward())


def _row(mesh: f2r.Mesh) -> list[float]:
    x = _points(mesh)
    functions = [f2r.interpolate(mesh, "sin(5*x)*y", degree) for degree in (1, 3)]
    linear, cubic = (f2r.to_torch(f2r.compile(u), trainable="values") for u in functions)
    batch = linear.values.detach().repeat(FIELDS, 1).requires_grad_()
    difference = np.abs(cubic(x).detach().numpy() - functions[1](x.detach().numpy())).max()
    first, third = _milliseconds(linear, x), _milliseconds(cubic, x)
    return [first, third, third / first, _milliseconds(linear, x, batch) / FIELDS, float(difference)]


def _moving_row(mesh: f2r.Mesh) -> list[float]:
    x = _points(mesh)
    layer = f2r.to_torch(f2r.compile(f2r.interpolate(mesh, "sin(5*x)*y")), trainable=("values", "points"))
    in_place = _milliseconds(layer, x)
    layer.points.data += layer.points.data * (1 - layer.points.data) / 2
    return [in_place, _milliseconds(layer, x)]
