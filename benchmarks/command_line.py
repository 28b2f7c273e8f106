"""Whole commands, each in a new process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import meshio
import numpy as np
from shapes import MESHES, delaunay

from benchmarks.harness import Table, seconds

DEMO = f"solve {MESHES / 'lshape.msh'} --source 1 --dirichlet 0 -o u.safetensors"
#: How many result files a batch has. All are on one mesh.
FILES = 10


def tables() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_inputs(folder)

        def python_seconds(*arguments: str, most: int = 3) -> float:
            """The least time of up to `most` runs of Python. All runs share one numba cache, empty at first."""
            environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
            settings = {"cwd": folder, "env": environment, "capture_output": True, "check": True}
            return seconds(lambda: subprocess.run([sys.executable, *arguments], **settings), budget=60, most=most)

        def command_seconds(line: str, most: int = 3) -> float:
            return python_seconds("-m", "fem2relu", *line.split(), most=most)

        imports = python_seconds("-c", "import meshio, numba, scipy.sparse.linalg, skfem")
        result_files = " ".join(f"{n}.vtu" for n in range(FILES))
        times = {
            "`--help`": command_seconds("--help", most=10),
            "the demo's `solve`, with an empty numba cache": command_seconds(DEMO, most=1),
            "the demo's `solve`": command_seconds(DEMO),
            "`check`, 100,000 nodes": command_seconds("check 0.vtu"),
            "`compile`, 100,000 nodes": command_seconds("compile 0.vtu -o u.safetensors"),
            f"`compile`, {FILES} files on that mesh": command_seconds(f"compile {result_files} -o nets/", most=2),
            "`info`": command_seconds("info u.safetensors"),
            "`eval`, 1,000,000 points, `.npy` to `.npy`": command_seconds("eval u.safetensors x.npy -o u.npy"),
            "the same, CSV to CSV": command_seconds("eval u.safetensors x.csv -o u.csv"),
        }
    yield Table(
        "The command line",
        "Wall time from starting the process to its exit. The meshes are random Delaunay meshes in 2D, in VTU files. "
        "The yardstick is a Python process that only imports meshio, numba, SciPy and scikit-fem.",
        ["command", "seconds", "× the imports"],
        [[line, time, time / imports] for line, time in times.items()],
    )


def _write_inputs(folder: Path) -> None:
    """Write the result files 0.vtu, 1.vtu, ..., and the points x.npy and x.csv."""
    rng = np.random.default_rng(0)
    points, cells = delaunay(100_000)
    points_in_3d = np.pad(points, ((0, 0), (0, 1)))
    for n in range(FILES):
        result = meshio.Mesh(points_in_3d, [("triangle", cells)], {"u": rng.random(len(points))})
        result.write(folder / f"{n}.vtu")
    x = rng.random((1_000_000, 2))
    np.save(folder / "x.npy", x)
    np.savetxt(folder / "x.csv", x, fmt="%.9g", delimiter=",")
