"""The forms in which a network leaves fem2relu, beside the fastest other way to evaluate its function."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import shapes
from cell_shapes import cell_arrays, cell_mesh, random_field

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.evaluating import MESHES, rate
from benchmarks.harness import Table, one_core, seconds
from benchmarks.peers import PEERS
from fem2relu.fem.space import Space

POINTS = 200_000
# The plain pass is slow on large meshes.
CHECKED = 200

# ru_maxrss would count the parent's memory at the fork.
RUN_ONNX = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {"x": numpy.random.default_rng(0).random((1_000_000, 2))})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Form(NamedTuple):
    #: From float64 points (n, d) to n values.
    evaluate: Callable[[np.ndarray], np.ndarray]
    #: Of its file or its tables.
    size: int


def in_onnxruntime(net: f2r.Network, folder: Path) -> Form:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    export = f2r.to_onnx(net, folder / "u.onnx")
    session = onnxruntime.InferenceSession(export.path, options)
    return Form(lambda x: session.run(None, {export.input: x})[0], export.size)


def in_jax(net: f2r.Network, folder: Path) -> Form:
    import jax

    jax.config.update("jax_enable_x64", True)
    field, call = f2r.to_jax(net), jax.jit(lambda field, x: field(x))
    return Form(lambda x: np.asarray(call(field, x)), sum(table.nbytes for table in jax.tree.leaves(field)))


#: Each gets a network and an empty folder.
FORMS = {"JAX, under `jit`": in_jax, "onnxruntime": in_onnxruntime}


def tables() -> Iterator[Table]:
    # JAX has no setting for its number of threads.
    with one_core():
        yield Table(
            "Degree 1",
            f"Million points a second, for {POINTS:,} points in random order that follow the cells, in float64 on one "
            "core. The meshes and peers are those of [Evaluating](#evaluating). Getting ready is the export, with "
            f"loading or compiling, and a first call. The error is the largest difference from the plain pass at "
            f"{CHECKED} points, half of them around the mesh.",
            ["mesh", "form", "rate", "fastest peer", "its rate", "ratio", "bytes a cell", "getting ready, s", "error"],
            [[name, *row] for name, make in MESHES.items() for row in _beside_peers(*make())],
        )
        yield Table(
            "Higher degrees and other cells",
            "The same for random fields at the default tolerance, beside `net(x)`.",
            ["field", "form", "rate", "rate of `net(x)`", "bytes a cell", "getting ready, s", "error"],
            [[name, *row] for name, make in FIELDS.items() for row in _beside_the_network(*make())],
        )
    yield Table(
        "Memory in onnxruntime",
        "A million points in one call, in a fresh process with only onnxruntime. Random Delaunay meshes in 2D.",
        ["nodes", "degree", "file, MB", "peak memory, MB"],
        [[nodes, degree, *_memory_row(nodes, degree)] for nodes, degree in [(5000, 1), (50_000, 1), (5000, 3)]],
    )


def _on_triangles(nodes: int, degree: int) -> tuple[f2r.FEFunction, int]:
    space = Space(f2r.Mesh(*shapes.delaunay(nodes)), degree)
    u = f2r.FEFunction.from_coefficients(space, np.random.default_rng(7).uniform(-1, 1, space.size))
    return u, len(u.mesh.cells)


def _on_boxes(shape: str, corners: int, boxes: int, **distortion: float) -> tuple[f2r.CellFunction, int]:
    points, cells = cell_arrays(shape, corners, boxes, **distortion)
    return random_field(cell_mesh(shape, points, cells)), len(cells)


#: Each gives a field on the unit square or cube, and its number of cells.
FIELDS = {
    "P2, 20,000 triangles": lambda: _on_triangles(10_000, 2),
    "P3, 20,000 triangles": lambda: _on_triangles(10_000, 3),
    "Q1, 10,000 squares": lambda: _on_boxes("quad", 4, 100),
    "Q1, 2,500 distorted quads": lambda: _on_boxes("quad", 4, 50, jitter=0.1),
    "Q1, 1,728 cubes": lambda: _on_boxes("hexahedron", 8, 12),
}


def _rate(evaluate: Callable[[np.ndarray], object], x: np.ndarray) -> float:
    """Million points a second, on all points. Unlike `rate`, it keeps the shape that JAX has compiled for."""
    return len(x) / seconds(lambda: evaluate(x), budget=1.5) / 1e6


def _measured_forms(net: f2r.Network, x: np.ndarray, cells: int) -> Iterator[tuple[str, float, list[float]]]:
    """The name of each form, its rate, and its bytes a cell, seconds to get ready and error."""
    x = x.copy()
    around = np.random.default_rng(9).uniform(-0.1, 1.1, (CHECKED // 2, x.shape[1]))
    x[: len(around)] = x.min(axis=0) + around * np.ptp(x, axis=0)
    expected = net.forward(x[:CHECKED])
    for name, make in FORMS.items():
        with TemporaryDirectory() as folder:
            start = time.perf_counter()
            evaluate, size = make(net, Path(folder))
            found = evaluate(x).ravel()
            ready = time.perf_counter() - start
            yield name, _rate(evaluate, x), [size / cells, ready, float(abs(found[:CHECKED] - expected).max())]


def _beside_peers(points: np.ndarray, cells: np.ndarray) -> Iterator[list[object]]:
    u, x = inputs.function(points, cells), inputs.in_cells(points, cells, POINTS)
    peers = PEERS[u.mesh.dim].items()
    best, fastest = max((rate(build(points, cells, np.array(u.values)), x), peer) for peer, build in peers)
    for name, own, others in _measured_forms(f2r.compile(u), x, len(cells)):
        yield [name, own, fastest, best, own / best, *others]


def _beside_the_network(u: f2r.FEFunction | f2r.CellFunction, cells: int) -> Iterator[list[object]]:
    net = f2r.compile(u)
    x = np.random.default_rng(8).random((POINTS, net.num_inputs))
    of_network = rate(net, x)
    for name, own, others in _measured_forms(net, x, cells):
        yield [name, own, of_network, *others]


def _memory_row(nodes: int, degree: int) -> list[float]:
    with TemporaryDirectory() as folder:
        export = f2r.to_onnx(f2r.compile(_on_triangles(nodes, degree)[0]), Path(folder, "u.onnx"))
        kilobytes = subprocess.check_output([sys.executable, "-c", RUN_ONNX, export.path])
    return [export.size / 1e6, int(kilobytes) / 1e3]
