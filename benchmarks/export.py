"""The torch module beside a hand-written look-up, and the size and memory of the sparse ONNX file."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapes
import torch
from numba_celltree import CellTree2d

import fem2relu as f2r
from benchmarks.harness import Table, seconds

POINTS = 100_000

# ru_maxrss would count the parent's memory at the fork.
RUN_ONNX = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
start = time.perf_counter()
session.run(None, {"x": numpy.random.default_rng(0).random((1000, 2))})
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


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
    yield Table(
        "The sparse ONNX file",
        "Random Delaunay meshes in 2D, float64. 1,000 points in one call, in a fresh process with only onnxruntime.",
        ["nodes", "file, MB", "bytes a weight", "peak memory, MB", "ms a point"],
        [[nodes, *_onnx_row(_random_function(*shapes.delaunay(nodes)))] for nodes in (5_000, 50_000)],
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


def _onnx_row(u: f2r.FEFunction) -> list[float]:
    net = f2r.compile(u)
    with TemporaryDirectory() as folder:
        export = f2r.to_onnx(net, Path(folder, "u.onnx"))
        elapsed, kilobytes = subprocess.check_output([sys.executable, "-c", RUN_ONNX, export.path]).split()
    return [export.size / 1e6, export.size / net.num_weights, int(kilobytes) / 1e3, float(elapsed)]
