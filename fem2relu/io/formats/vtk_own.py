"""What only VTK's own readers can read: polydata, structured grids, LZ4 and the like.

They run in a process of their own, since they print, and crash on some damaged files.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from fem2relu.errors import MissingExtraError
from fem2relu.io.formats.vtk_cells import vtk_snapshot
from fem2relu.io.meshes.contents import Snapshot, Stored


def snapshot(path: Path, what: str) -> Snapshot:
    """`what` says why the file needs VTK."""
    try:
        import vtkmodules  # noqa: F401
    except ImportError as error:
        raise MissingExtraError(f"{path}: reading {what}", "vtk") from error
    with tempfile.TemporaryDirectory() as folder:
        script, output = Path(__file__).with_name("vtk_process.py"), Path(folder, "arrays.npz")
        command = [sys.executable, "-P", *map(str, (script, path.absolute(), output))]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ValueError(done.stderr.strip().rpartition("\n")[2] if done.returncode == 1 else "VTK crashed on it")
        with np.load(output) as saved:
            arrays = dict(saved)

    def named(where: str) -> dict[str, Stored]:
        return {name: arrays[f"{where}_{i}"] for i, name in enumerate(arrays[f"{where}_names"].tolist())}

    return vtk_snapshot(arrays["points"], arrays, named("point"), named("cell"))
