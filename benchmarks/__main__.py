"""`python -m benchmarks [AREA ...]` measures all areas, or those named, and rewrites their parts of the page."""

import os
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import measure

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"
AREAS = {
    "size": "Size",
    "evaluating": "Evaluating",
    "compiling": "Compiling and verifying",
    "fields": "Fields on cells",
    "polynomials": "Higher order",
    "mlp": "Dense MLPs",
    "compressing": "Compression",
    "surrogates": "Surrogates",
    "proving": "Proofs",
    "reading": "Reading",
    "solving": "Solving",
    "storage": "Saving and loading",
    "command_line": "Command line",
    "export": "torch",
    "training": "Training",
    "deploying": "JAX, ONNX and C",
    "theory": "Calculus and approximation",
}
LIBRARIES = ["numpy", "scipy", "numba", "scikit-fem", "pyamg", "numba_celltree", "vtk", "torch", "jax", "onnxruntime"]


def introduction():
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        "# Performance\n\n`make bench` writes this page, and `python -m benchmarks AREA` one part of it. "
        f"It ran on {os.cpu_count()} cores ({platform.machine()}) with Python {platform.python_version()}, "
        f"{libraries}. Each peer ran beside fem2relu in the same run, and both on one thread unless a table says "
        "otherwise. Times move from run to run, so compare the ratios.\n"
    )


def rewrite(title, text):
    parts = re.split(r"^## (.*)\n\n", PAGE.read_text(encoding="utf-8") if PAGE.exists() else "", flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True)) | {title: text}
    body = [f"## {name}\n\n{sections[name].strip()}\n" for name in AREAS.values() if name in sections]
    PAGE.write_text("\n".join([introduction(), *body]), encoding="utf-8")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(AREAS):
        sys.exit(f"There is no area {', '.join(unknown)}. Choose from {', '.join(AREAS)}.")
    # Thread pools read these when their libraries load.
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
    sys.path.insert(0, str(ROOT / "tests"))
    for area in sys.argv[1:] or AREAS:
        print(f"measuring {area}", flush=True)
        # A process for each area returns its memory before the next begins.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rewrite(AREAS[area], pool.submit(measure, area).result())
