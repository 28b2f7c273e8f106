"""Saving and loading, beside numpy.savez on the same arrays."""

import os
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from shapes import delaunay

import fem2relu as f2r
from benchmarks.harness import Table, seconds


def tables() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        rows = [_row(nodes, dim, Path(folder)) for nodes, dim in ((10_000, 2), (1_000_000, 2), (100_000, 3))]
    yield Table(
        "Saving and loading",
        "Fans on random Delaunay meshes. The peer is `numpy.savez` and `numpy.load` on the file's arrays; both sides "
        "flush to disk and check a CRC. `load` also validates the arrays and rebuilds point location. Memory is the "
        "peak that tracemalloc sees during `load`, over what the loaded network keeps.",
        ["mesh", "file, MB", "save, s", "× peer", "load, s", "× peer", "memory", "net(x), loaded over fresh"],
        rows,
    )


def _row(nodes: int, dim: int, folder: Path) -> list[object]:
    rng, path, peer = np.random.default_rng(0), folder / "u.safetensors", folder / "u.npz"
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(*delaunay(nodes, dim)), rng.uniform(-1, 1, nodes)))
    save, load = seconds(lambda: f2r.save(net, path)), seconds(lambda: f2r.load(path))
    arrays = load_file(path)

    def savez() -> None:
        with peer.open("wb") as file:
            np.savez(file, **arrays)
            os.fsync(file.fileno())

    peer_save, peer_load = seconds(savez), seconds(lambda: dict(np.load(peer)))
    tracemalloc.start()
    loaded = f2r.load(path)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    x = rng.random((200_000, dim))
    slowdown = seconds(lambda: loaded(x), budget=4) / seconds(lambda: net(x), budget=4)
    size = path.stat().st_size / 1e6
    return [f"{dim}D, {nodes:,} nodes", size, save, save / peer_save, load, load / peer_load, peak / kept, slowdown]
