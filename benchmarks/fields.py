"""Fields on quads and hexahedra, and cell data: their weights, and the way from a large file to a verified network."""

import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import meshio
import numpy as np
from cell_shapes import cell_arrays, cell_mesh, random_field

import fem2relu as f2r
from benchmarks.harness import Table, threads

CORNERS = {"triangle": 3, "quad": 4, "tetra": 4, "hexahedron": 8}
#: How far the nodes of a distorted mesh move, as a share of a cell. In 3D that warps every face.
JITTER = {"triangle": 0.2, "quad": 0.2, "tetra": 0.08, "hexahedron": 0.08}
#: The boxes along each axis of the meshes whose weights are counted, and of the large files.
COUNTED = {"triangle": 100, "quad": 100, "tetra": 20, "hexahedron": 20}
LARGE = {"quad": 1000, "hexahedron": 47}
#: (name, shape, whether it is distorted)
Q1_MESHES = [
    ("parallelograms", "quad", False),
    ("distorted quads", "quad", True),
    ("parallelepipeds", "hexahedron", False),
    ("distorted hexahedra", "hexahedron", True),
]


def _arrays(shape, boxes, is_distorted):
    """Points and cells of a sheared grid."""
    points, cells = cell_arrays(shape, CORNERS[shape], boxes, jitter=JITTER[shape] * is_distorted, notch=False)
    dim = points.shape[1]
    return points @ (np.eye(dim) + 0.3 * np.eye(dim, k=1)), cells


def _smooth(points):
    return np.sin(3 * points).prod(axis=1)


def _q1_weights(boxes) -> Table:
    rows = []
    for name, shape, is_distorted in Q1_MESHES:
        points, cells = _arrays(shape, boxes[shape], is_distorted)
        mesh = cell_mesh(shape, points, cells)
        for kind, u in ("smooth", f2r.CellFunction(mesh, [_smooth(points)[cells]])), ("random", random_field(mesh)):
            net = f2r.compile(u, margin=0)
            sizes = net.num_layers, net.num_weights / len(cells)
            errors = np.array([f2r.verify(net, u).max_error, net.error_bound]) / np.ptp(u.values)
            rows.append((name, len(cells), kind, net.info.construction, *sizes, *errors))
    return Table(
        "Q1 fields",
        f"With `margin=0` and the default tolerance. Distortion moves each node by up to {JITTER['quad']:.0%} of a "
        f"quad or {JITTER['hexahedron']:.0%} of a hexahedron, which warps its faces. The error is the largest that "
        "`verify` met. It and the bound are shares of the field's range.",
        ["mesh", "cells", "nodal values", "construction", "layers", "weights a cell", "error", "bound"],
        rows,
    )


def _cell_data_weights(boxes) -> Table:
    rng = np.random.default_rng(7)
    rows = []
    for name, shape, is_distorted in [("triangles", "triangle", True), ("tetrahedra", "tetra", True), *Q1_MESHES]:
        points, cells = _arrays(shape, boxes[shape], is_distorted)
        mesh = f2r.Mesh(points, cells) if shape in ("triangle", "tetra") else cell_mesh(shape, points, cells)
        fields = [f2r.FEFunction.from_cells(mesh, rng.uniform(-1, 1, (len(cells), k))) for k in (1, 3)]
        fields.append(f2r.read_function(_result(shape, points, cells), split=True))
        one, three, hats = (f2r.compile(u, margin=0).num_weights / len(cells) for u in fields)
        rows.append((name, len(cells), one, hats, one - hats, (three - one) / 2))
    return Table(
        "Cell data",
        "Weights a cell, with `margin=0`, for random values, so that every facet jumps. The hats are "
        "the network of a nodal field of degree 1 on the same cells, split into simplices.",
        ["mesh", "cells", "one component", "hats", "difference", "each further component"],
        rows,
    )


def _result(shape, points, cells):
    """The mesh with three coordinates and a smooth field, as a solver would save it."""
    return meshio.Mesh(np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), {shape: cells}, {"u": _smooth(points)})


def write(path, shape, boxes, is_distorted):
    """Write a result file, and return its number of cells."""
    points, cells = _arrays(shape, boxes, is_distorted)
    meshio.vtu.write(path, _result(shape, points, cells), compression=None)
    return len(cells)


def convert(small_path, path, split):
    """The seconds from `path` to a verified network, the weights, and the GB at the peak of this process.

    The small file goes first, to load the kernels.
    """
    with threads(1):
        for source in small_path, path:
            start = time.perf_counter()
            u = f2r.read_function(source, split=split)
            net = f2r.compile(u)
            assert f2r.verify(net, u).ok
    return time.perf_counter() - start, net.num_weights, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _large_files(boxes) -> Table:
    rows = []
    # Each job has a process of its own, and so its own peak of memory.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.vtu"), Path(folder, "large.vtu")
        for name, shape, is_distorted in Q1_MESHES:
            # Meshes of over a thousand nodes use kernels that smaller ones do not.
            write(small, shape, 35 if shape == "quad" else 10, is_distorted)
            count = pool.submit(write, large, shape, boxes[shape], is_distorted).result()
            own, split = (pool.submit(convert, small, large, split).result() for split in (False, True))
            rows.append((name, count, *own, *split, own[0] / split[0]))
    return Table(
        "From a large file to a verified network",
        "`read_function`, `compile` and `verify` with their defaults, on a binary `.vtu` file with a smooth field. "
        "Beside it is the same file with `split=True`. GB is the peak memory of a process that does nothing else.",
        ["mesh", "cells", "seconds", "weights", "GB", "split: seconds", "weights", "GB", "ratio of times"],
        rows,
    )


def tables(counted=COUNTED, large=LARGE) -> Iterator[Table]:
    # A new process starts with its parent's peak of memory, so the large files go while that is low.
    large_files = _large_files(large)
    yield _q1_weights(counted)
    yield _cell_data_weights(counted)
    yield large_files
