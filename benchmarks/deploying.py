"""The forms in which a network leaves fem2relu, beside the fastest other way to evaluate its function."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np
import shapes
from c_library import CLibrary

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.evaluating import MESHES, p2_field, q1_field, smooth
from benchmarks.harness import Table, one_core, seconds
from benchmarks.peers import PEERS, vtk_probe
from fem2relu.network.plan.derivation import plan_of

POINTS = 200_000
# The plain pass is slow on large meshes.
CHECKED = 40
# On more cells, the C compiler and matplotlib's search structure take minutes to get ready.
MANY_CELLS = 250_000
# A peer that is this many times slower than another on so few points is not timed on all.
HOPELESS = 10
FEW_POINTS = 2000

DEGREE_ONE = MESHES | {
    "3D L-shape, 1e4 nodes, jittered": lambda: shapes.lshape(11, 3),
    "3D, 3e3 nodes, random voxels": lambda: inputs.random_voxels(13),
}
#: Each gives a field, and the points and cells that VTK gets.
OTHER_CELLS = {
    "P2, 20,000 triangles": lambda: p2_field(*inputs.delaunay(10_000)),
    "Q1, 22,500 parallelograms": lambda: q1_field("quad", 150, 0),
    "Q1, 10,000 distorted quads": lambda: q1_field("quad", 100, 0.2),
    "Q1, 10,648 parallelepipeds": lambda: q1_field("hexahedron", 22, 0),
    "Q1, 1,728 warped hexahedra": lambda: q1_field("hexahedron", 12, 0.08),
}

# ru_maxrss would count the parent's memory at the fork.
RUN_ONNX = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {"x": numpy.random.default_rng(0).random((1_000_000, 2))})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


#: From float64 points (n, d) to n values.
Evaluate = Callable[[np.ndarray], np.ndarray]


class Form(NamedTuple):
    evaluate: Evaluate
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


def in_c(net: f2r.Network, folder: Path) -> Form:
    export = f2r.to_c(net, folder / "u.c")
    return Form(CLibrary(net, export, "-O2").evaluate, export.size)


#: Each gets a network and an empty folder.
FORMS = {"JAX, under `jit`": in_jax, "onnxruntime": in_onnxruntime, "C": in_c}


class Problem(NamedTuple):
    function: f2r.FEFunction | f2r.CellFunction
    num_cells: int
    #: (POINTS, d)
    x: np.ndarray
    peers: dict[str, Evaluate]


def tables() -> Iterator[Table]:
    # This loads the kernels that derive a plan.
    for mesh in inputs.delaunay(1100), inputs.delaunay(1100, 3), shapes.graded(1000, 1e-6), shapes.grid(4):
        plan_of(f2r.compile(inputs.function(*mesh)))
    plans = []

    def rows(problems: Iterator[tuple[str, Problem]]) -> Iterator[list[object]]:
        for name, problem in problems:
            net, costs = _with_plan(problem.function)
            plans.append([name, *costs])
            yield from ([name, *row] for row in _beside_peers(net, problem))

    columns = ["form", "rate", "fastest peer", "its rate", "ratio", "bytes a cell", "getting ready, s", "error"]
    # JAX has no setting for its number of threads.
    with one_core():
        yield Table(
            "Degree 1",
            f"Million points a second, for {POINTS:,} points in random order that follow the cells, in float64 on one "
            "core. The peers are those of [Evaluating](#evaluating). C is compiled with `-O2`. It and matplotlib are "
            f"left out above {MANY_CELLS:,} cells. Getting ready is the export, with loading or compiling, and a first "
            f"call. The error is the largest difference from the plain pass at {CHECKED} points, half of them around "
            "the mesh.",
            ["mesh", *columns],
            list(rows((name, _at_degree_one(*make())) for name, make in DEGREE_ONE.items())),
        )
        yield Table(
            "Degree 2, quads and hexahedra",
            "The same for a smooth field, compiled with the defaults. VTK's probe filter has the same cells.",
            ["field", *columns],
            list(rows((name, _on_other_cells(*make())) for name, make in OTHER_CELLS.items())),
        )
    yield Table(
        "The evaluation plan",
        "The plan that torch, JAX and ONNX run. Its time to derive stands beside that of `compile`, and its arrays "
        "beside those that the network holds once it is compiled.",
        ["mesh or field", "plan, s", "`compile`, s", "ratio of times", "plan, MB", "network, MB", "ratio of sizes"],
        plans,
    )
    yield Table(
        "Memory in onnxruntime",
        "A million points in one call, in a fresh process with only onnxruntime. Random Delaunay meshes in 2D.",
        ["nodes", "degree", "file, MB", "peak memory, MB"],
        [[nodes, degree, *_memory_row(nodes, degree)] for nodes, degree in [(5000, 1), (50_000, 1), (5000, 3)]],
    )


def _at_degree_one(points: np.ndarray, cells: np.ndarray) -> Problem:
    u = inputs.function(points, cells)
    peers = {
        name: build(points, cells, np.array(u.values))
        for name, build in PEERS[u.mesh.dim].items()
        if name != "matplotlib" or len(cells) <= MANY_CELLS
    }
    return Problem(u, len(cells), inputs.in_cells(points, cells, POINTS), peers)


def _on_other_cells(u: f2r.FEFunction | f2r.CellFunction, points: np.ndarray, cells: np.ndarray) -> Problem:
    peers = {"VTK": vtk_probe(points, cells, smooth(points))}
    return Problem(u, len(cells), inputs.in_cells(points, cells, POINTS), peers)


def _with_plan(u: f2r.FEFunction | f2r.CellFunction) -> tuple[f2r.Network, list[float]]:
    """The network, and its row in the table of plans. A network keeps its plan, so each timing takes a new one."""
    compiling, deriving = [], []
    for _ in range(2):
        start = time.perf_counter()
        net = f2r.compile(u)
        compiling.append(time.perf_counter() - start)
        of_network = _megabytes(net)
        deriving.append(seconds(partial(plan_of, net, relabel=True), most=1))
    of_plan = _megabytes(plan_of(net, relabel=True))
    times = [min(deriving), min(compiling), min(deriving) / min(compiling)]
    return net, [*times, of_plan, of_network, of_plan / of_network]


def _megabytes(owner: object) -> float:
    """The size of all arrays that an object holds, directly or not. Shared memory counts once."""
    seen, waiting, size = set(), [owner], 0
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type | ModuleType | FunctionType):
            continue
        seen.add(id(part))
        if not isinstance(part, np.ndarray):
            waiting += gc.get_referents(part)
        elif isinstance(part.base, np.ndarray):
            waiting.append(part.base)
        else:
            size += part.nbytes
    return size / 1e6


def _rate(evaluate: Evaluate, x: np.ndarray, most: int = 20) -> float:
    """Million points a second."""
    return len(x) / seconds(partial(evaluate, x), budget=0.7, most=most) / 1e6


def _fastest_peer(problem: Problem) -> tuple[float, str]:
    """Its rate and its name."""
    trials = {name: _rate(peer, problem.x[:FEW_POINTS], most=2) for name, peer in problem.peers.items()}
    hopeful = [name for name, rate in trials.items() if HOPELESS * rate > max(trials.values())]
    return max((_rate(problem.peers[name], problem.x), name) for name in hopeful)


def _beside_peers(net: f2r.Network, problem: Problem) -> Iterator[list[object]]:
    """A row for each form."""
    best, fastest = _fastest_peer(problem)
    # All calls have one shape, since JAX compiles for each.
    mixed = problem.x.copy()
    around = np.random.default_rng(9).uniform(-0.1, 1.1, (CHECKED // 2, net.num_inputs))
    mixed[: len(around)] = mixed.min(axis=0) + around * np.ptp(mixed, axis=0)
    expected = net.forward(mixed[:CHECKED])
    for name, make in FORMS.items():
        if make is in_c and problem.num_cells > MANY_CELLS:
            continue
        with TemporaryDirectory() as folder:
            start = time.perf_counter()
            evaluate, size = make(net, Path(folder))
            found = evaluate(mixed).ravel()
            ready = time.perf_counter() - start
            own = _rate(evaluate, problem.x)
        error = float(abs(found[:CHECKED] - expected).max())
        yield [name, own, fastest, best, own / best, size / problem.num_cells, ready, error]


def _memory_row(nodes: int, degree: int) -> list[float]:
    u = f2r.interpolate(f2r.Mesh(*inputs.delaunay(nodes)), "sin(3 * x) * sin(3 * y)", degree=degree)
    with TemporaryDirectory() as folder:
        export = f2r.to_onnx(f2r.compile(u), Path(folder, "u.onnx"))
        kilobytes = subprocess.check_output([sys.executable, "-c", RUN_ONNX, export.path])
    return [export.size / 1e6, int(kilobytes) / 1e3]
