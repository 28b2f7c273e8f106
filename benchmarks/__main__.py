"""`python -m benchmarks` writes docs/performance.md. `python -m benchmarks AREA...` prints those areas' tables."""

import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
AREAS = ["size", "evaluating", "compiling"]
LIBRARIES = ["numpy", "scipy", "numba", "scikit-fem", "pyamg", "numba_celltree", "vtk", "torch", "onnxruntime"]


def print_tables(area: str) -> None:
    # Thread pools read these when their libraries load.
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
    sys.path.insert(0, str(ROOT / "tests"))
    with import_module("benchmarks.harness").threads(1):
        for table in import_module(f"benchmarks.{area}").tables():
            print(table.markdown(), flush=True)


def write_page() -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    parts = [
        "# Performance\n",
        f"`make bench` writes this page. It ran on {os.cpu_count()} cores ({platform.machine()}), with Python "
        f"{platform.python_version()}, {libraries}. Each peer ran in the same process and on one thread, unless a "
        "table says otherwise. Times move from run to run, so compare the ratios.\n",
    ]
    for area in AREAS:
        print(f"measuring {area}", file=sys.stderr)
        # A process for each area returns its memory before the next begins.
        run = subprocess.run([sys.executable, "-m", "benchmarks", area], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        parts += [f"## {area.replace('_', ' ').capitalize()}\n", run.stdout.decode()]
    (ROOT / "docs" / "performance.md").write_text("\n".join(parts).rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print_tables(name)
    if not sys.argv[1:]:
        write_page()
