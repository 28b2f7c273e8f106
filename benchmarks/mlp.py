"""The dense MLP: its size and error, the time to build it, and its speed in other runtimes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import shapes
import torch
from oracles import cell_gradients
from scipy import sparse

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.compiling import yardstick
from benchmarks.harness import Table, seconds
from fem2relu.fem.space import Space

MESHES = Path(__file__).parents[1] / "meshes"
# Errors are the largest at this many points, and speeds are those of a batch of this many.
POINTS = 5000
BATCH = 1000
SMOOTH = "sin(3*x)*cos(2*y)"

#: The nodes, the dimension, the degree, the components and the options of `compile`.
SIZES = {
    "2D": [(10_000, 2, 1, 1, {}), (100_000, 2, 1, 1, {})],
    "3D": [(8000, 3, 1, 1, {}), (30_000, 3, 1, 1, {})],
    "2D, `max_layers=20`": [(10_000, 2, 1, 1, {"max_layers": 20}), (100_000, 2, 1, 1, {"max_layers": 20})],
    "2D, degree 2, `tol=1e-6`": [(10_000, 2, 2, 1, {"tol": 1e-6})],
    "2D, 3 components": [(10_000, 2, 1, 3, {})],
    "2D, float32": [(10_000, 2, 1, 1, {"dtype": "float32"})],
    "3D, float32": [(8000, 3, 1, 1, {"dtype": "float32"})],
}
ORDINARY = {
    "L-shape, by gmsh": lambda: f2r.read_mesh(MESHES / "lshape.msh"),
    "plate with holes, by gmsh": lambda: f2r.read_mesh(MESHES / "plate.msh"),
    "2D grid": lambda: f2r.Mesh(*shapes.grid(99)),
    "2D L-shape, jittered": lambda: f2r.Mesh(*shapes.lshape(58)),
    "3D grid": lambda: f2r.Mesh(*shapes.grid(15, 3)),
}


def tables() -> Iterator[Table]:
    torch.set_num_threads(1)
    yield Table(
        "Size and error",
        "Random Delaunay meshes with two holes, and random coefficients in [−1, 1]. Parameters count all entries of "
        f"the matrices and biases, zeros too. The error is the largest at {POINTS:,} points of the type, "
        "by a plain pass in that type.",
        ["case", "nodes", "cells", "parameters", "a cell", "layers", "error", "bound"],
        [[name, *_size_row(*case)] for name, cases in SIZES.items() for case in cases],
    )
    yield Table(
        "Gradients on facets",
        f"torch's autograd through a bare `nn.Sequential` in float64, at {POINTS:,} nodes and as many centres of "
        "facets of the same meshes. The figure is the largest distance from the nearest of the adjacent cells' "
        "gradients, over the largest gradient of those cells.",
        ["mesh", "at nodes", "on facets"],
        [[f"{dim}D", *_gradient_row(nodes, dim)] for nodes, dim in [(10_000, 2), (8000, 3)]],
    )
    yield Table(
        "Smooth fields in float32",
        f'The field is {SMOOTH.replace("*", " ")}, compiled with `dtype="float32"`. Its ONNX file runs in onnxruntime '
        f"at {POINTS:,} float32 points, and is compared with the field there. Both figures are over the field's size.",
        ["mesh", "nodes", "parameters a cell", "error", "bound"],
        [[name, *_single_row(make())] for name, make in ORDINARY.items()],
    )
    _to_mlp(*_with_holes(2000, 2))
    yield Table(
        "Arrays to MLP",
        "Seconds for `Mesh` and `compile`, on the meshes with holes. The yardstick is scikit-fem's, as for the other "
        "constructions.",
        ["mesh", "to MLP", "yardstick", "ratio"],
        [_compiling_row(nodes, dim) for nodes, dim in [(10_000, 2), (100_000, 2), (30_000, 3)]],
    )
    rows = list(_runtime_rows(inputs.function(*_with_holes(10_000, 2))))
    yield Table(
        "Running it",
        f"The 2D mesh of 10,000 nodes, in batches of {BATCH:,} points, on one thread. Without its index, the "
        "sparse network's file runs every weight.",
        ["network", "runtime", "type", "file, MB", "µs a point", "times the speed of the first row"],
        [[*row, rows[0][-1] / row[-1]] for row in rows],
    )


def _with_holes(nodes: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """A Delaunay mesh of random points less two balls, with a little more than this many nodes."""
    points, cells = inputs.delaunay(int(1.1 * nodes), dim)
    centres = points[cells].mean(axis=1)
    distances = np.minimum(*(np.linalg.norm(centres - at, axis=1) for at in (0.3, 0.7)))
    return shapes.without(points, cells, distances < (0.11 if dim == 2 else 0.2))


def _size_row(nodes: int, dim: int, degree: int, components: int, options: dict) -> list[object]:
    points, cells = _with_holes(nodes, dim)
    space = Space(f2r.Mesh(points, cells), degree)
    u = f2r.FEFunction.from_coefficients(space, np.random.default_rng(7).uniform(-1, 1, (space.size, components)))
    net = f2r.compile(u, construction="mlp", **options)
    x = inputs.in_cells(points, cells, POINTS).astype(net.info.dtype)
    # Rounding may have moved a point out of the mesh, where the field is NaN.
    error = float(np.nanmax(abs(_plain_pass(net, x) - u(x.astype(float)).reshape(len(x), -1))))
    size = net.num_parameters
    return [len(points), len(cells), size, size / len(cells), net.num_layers, error, net.error_bound]


def _plain_pass(net: f2r.Network, x: np.ndarray) -> np.ndarray:
    """(n, k): all layers by SciPy, in the type of x."""
    for weight, bias, activation in net.layers:
        x = x @ weight.astype(x.dtype).T + bias.astype(x.dtype)
        x = x if activation == "identity" else x.clip(min=0)
    return x


def _gradient_row(nodes: int, dim: int) -> Iterator[float]:
    points, cells = _with_holes(nodes, dim)
    u = inputs.function(points, cells)
    module = torch.nn.Sequential(*f2r.to_torch(f2r.compile(u, construction="mlp"))).requires_grad_(False)
    of_cells = cell_gradients(points, cells, u.values)
    rng = np.random.default_rng(8)
    for faces in rng.choice(len(points), (POINTS, 1), replace=False), rng.choice(cells, POINTS)[:, 1:]:
        x = torch.tensor(points[faces].mean(axis=1), requires_grad=True)
        module(x).sum().backward()
        rows, adjacent = np.nonzero((_incidence(faces, len(points)) @ _incidence(cells, len(points)).T) == len(faces.T))
        misses, sizes = np.full(POINTS, np.inf), np.zeros(POINTS)
        np.minimum.at(misses, rows, abs(x.grad.numpy()[rows] - of_cells[adjacent]).max(axis=1))
        np.maximum.at(sizes, rows, abs(of_cells[adjacent]).max(axis=1))
        yield float((misses / sizes).max())


def _incidence(simplices: np.ndarray, nodes: int) -> sparse.csr_array:
    """(simplices, nodes): 1 for each corner."""
    starts = np.arange(0, simplices.size + 1, simplices.shape[1])
    return sparse.csr_array((np.ones(simplices.size), simplices.ravel(), starts), shape=(len(simplices), nodes))


def _single_row(mesh: f2r.Mesh) -> list[object]:
    u = f2r.interpolate(mesh, SMOOTH)
    net = f2r.compile(u, construction="mlp", dtype="float32")
    x = inputs.in_cells(mesh.points, mesh.cells, POINTS).astype(np.float32)
    session, _ = _session(net)
    (values,) = session.run(None, {"x": x})
    error = float(np.nanmax(abs(values[:, 0] - u(x.astype(float)))))
    size = float(abs(u.values).max())
    return [len(mesh.points), net.num_parameters / len(mesh.cells), error / size, net.error_bound / size]


def _to_mlp(points: np.ndarray, cells: np.ndarray) -> f2r.Network:
    return f2r.compile(inputs.function(points, cells), construction="mlp")


def _compiling_row(nodes: int, dim: int) -> list[object]:
    arrays = _with_holes(nodes, dim)
    own, peer = seconds(partial(_to_mlp, *arrays), budget=5), seconds(partial(yardstick, *arrays))
    return [f"{dim}D, {len(arrays[0]):,} nodes", own, peer, own / peer]


def _runtime_rows(u: f2r.FEFunction) -> Iterator[list]:
    """The file that runs every weight of the sparse network comes first."""
    x = inputs.in_cells(u.mesh.points, u.mesh.cells, BATCH)
    sparse = f2r.compile(u)
    networks = [("sparse", sparse)]
    networks += [("MLP", f2r.compile(u, construction="mlp", dtype=dtype)) for dtype in ("float64", "float32")]
    for name, net in [("sparse, without its index", f2r.Network(sparse.layers)), *networks]:
        session, megabytes = _session(net)
        feed = {"x": x.astype(net.info.dtype)}
        yield [name, "onnxruntime", net.info.dtype, megabytes, _microseconds(partial(session.run, None, feed))]
    for name, net in networks:
        module = partial(f2r.to_torch(net).requires_grad_(False), torch.from_numpy(x.astype(net.info.dtype)))
        yield [name, "torch", net.info.dtype, None, _microseconds(module)]
    for name, net in networks[:2]:
        yield [name, "`net(x)`", "float64", None, _microseconds(partial(net, x))]


def _session(net: f2r.Network) -> tuple[onnxruntime.InferenceSession, float]:
    """The default export on one thread, and its size in megabytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with TemporaryDirectory() as folder:
        export = f2r.to_onnx(net, Path(folder, "u.onnx"))
        return onnxruntime.InferenceSession(export.path, options), export.size / 1e6


def _microseconds(batch: partial) -> float:
    batch()
    return 1e6 * seconds(batch) / BATCH
