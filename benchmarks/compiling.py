"""From arrays to a verified network of degree 1: time and memory."""

import resource
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import shapes
import skfem
from skfem.models.poisson import laplace

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table, seconds

MESHES = {
    "2D Delaunay, 1e3 nodes": lambda: inputs.delaunay(1000),
    "2D Delaunay, 1e5 nodes": lambda: inputs.delaunay(100_000),
    "2D Delaunay, 1e6 nodes": lambda: inputs.delaunay(1_000_000),
    "3D Delaunay, 1e4 nodes": lambda: inputs.delaunay(10_000, 3),
    "3D Delaunay, 1e5 nodes": lambda: inputs.delaunay(100_000, 3),
    "2D with holes, 1e5 nodes": lambda: inputs.perforated(150_000),
    "2D boundary layer, 1e5 nodes": lambda: shapes.boundary_layer(1e-6, 1600, 64),
    "2D grid, 1e6 nodes, min trees": lambda: shapes.grid(999),
    "3D grid, 1e5 nodes, min trees": lambda: shapes.grid(46, 3),
    "3D random voxels, 1e5 nodes": lambda: inputs.random_voxels(45),
}


def yardstick(points, cells):
    kind, element = (skfem.MeshTri, skfem.ElementTriP1) if points.shape[1] == 2 else (skfem.MeshTet, skfem.ElementTetP1)
    mesh = kind(np.ascontiguousarray(points.T), np.ascontiguousarray(cells.T))
    laplace.assemble(skfem.Basis(mesh, element()))
    mesh.boundary_nodes()


def to_network(points, cells):
    return f2r.compile(inputs.function(points, cells))


def memory(points, cells):
    """Megabytes at the peak, and those that the finished network holds with its index."""
    tracemalloc.start()
    net = to_network(points, cells)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del net
    return peak / 1e6, held / 1e6


def tables() -> Iterator[Table]:
    inputs.warm_up()
    times, sizes = [], []
    for name, make in MESHES.items():
        points, cells = make()
        own, peer = seconds(partial(to_network, points, cells), budget=5), seconds(partial(yardstick, points, cells))
        u = inputs.function(points, cells)
        checking, net = seconds(partial(f2r.Mesh, points, cells)), f2r.compile(u)
        verifying = seconds(partial(f2r.verify, net, u))
        times.append((name, own, checking, peer, own / peer, verifying, verifying / own))
        del net, u
        peak, held = memory(points, cells)
        sizes.append((name, peak, held, peak / held))
    yield Table(
        "Arrays to network",
        "Seconds for `Mesh`, with its validation, and `compile`. The yardstick is what scikit-fem needs to set up a "
        "Poisson problem on the same arrays: `Mesh`, `Basis`, `laplace.assemble` and `boundary_nodes`.",
        ["mesh", "to network", "of which `Mesh`", "yardstick", "ratio", "`verify`", "`verify` over compiling"],
        times,
    )
    yield Table(
        "Memory while compiling",
        "Megabytes by `tracemalloc`, from arrays to network.",
        ["mesh", "peak", "network with its index", "ratio"],
        sizes,
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        rows = pool.submit(million_nodes_in_3d).result()
    yield Table(
        "A million nodes in 3D",
        "A random Delaunay mesh, in a process of its own and with all cores. Memory is that process's highest so far.",
        ["step", "seconds", "GB"],
        rows,
    )


def million_nodes_in_3d():
    rows, last = [], time.perf_counter()

    def done(step):
        nonlocal last
        rows.append((step, time.perf_counter() - last, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6))
        last = time.perf_counter()

    points, cells = shapes.delaunay(1_000_000, 3)
    done("meshing, by Qhull")
    u = inputs.function(points, cells)
    net = f2r.compile(u)
    done(f"compiling {net.num_weights:,} weights")
    assert f2r.verify(net, u).ok
    done("verifying")
    with tempfile.TemporaryDirectory() as folder:
        f2r.save(net, path := Path(folder, "u.safetensors"))
        done("saving")
        del net
        assert abs(f2r.load(path)(points[:1000]) - u.values[:1000]).max() < 1e-6
        done("loading")
    return rows
