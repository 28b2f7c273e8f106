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
    rng = np.random.default_rng(0)
    mesh = f2r.Mesh(*delaunay(nodes, dim))
    net = f2r.compile(f2r.FEFunction(mesh, rng.uniform(-1, 1, nodes)))

    path = folder / "u.safetensors"
    save_seconds = seconds(lambda: f2r.save(net, path))
    load_seconds = seconds(lambda: f2r.load(path))
    peer_save_seconds, peer_load_seconds = _peer_seconds(load_file(path), folder / "u.npz")

    tracemalloc.start()
    loaded = f2r.load(path)
    kept_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    x = rng.random((200_000, dim))
    slowdown = seconds(lambda: loaded(x), budget=4) / seconds(lambda: net(x), budget=4)
    return [
        f"{dim}D, {nodes:,} nodes",
        path.stat().st_size / 1e6,
        save_seconds,
        save_seconds / peer_save_seconds,
        load_seconds,
        load_seconds / peer_load_seconds,
        peak_bytes / kept_bytes,
        slowdown,
    ]


def _peer_seconds(arrays: dict[str, np.ndarray], path: Path) -> tuple[float, float]:
    """The times that numpy takes to save the arrays to disk, and to load them all."""

    def save() -> None:
        with path.open("wb") as file:
            np.savez(file, **arrays)
            os.fsync(file.fileno())

    save_seconds = seconds(save)
    load_seconds = seconds(lambda: dict(np.load(path)))
    return save_seconds, load_seconds
