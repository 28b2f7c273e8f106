"""Reading with the VTK library itself, for what meshio cannot read: polydata, structured grids, LZ4 and the like.

VTK's readers print, and crash on some damaged files, so they run in a process of their own: the script vtk_process.py.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from fem2relu.errors import MissingExtraError
from fem2relu.io.contents.fields import Snapshot
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.vtk_cells import vtk_snapshot

_SCRIPT = Path(__file__).with_name("vtk_process.py")


def read_with_vtk(path: Path, what: str) -> Snapshot:
    """The mesh and fields of any single VTK data set. `what` names the thing that needs VTK, in case it is missing."""
    try:
        import vtkmodules  # noqa: F401
    except ImportError as error:
        raise MissingExtraError(f"{path}: reading {what}", "vtk") from error
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "arrays.npz")
        # -P keeps the script's folder off sys.path, where the modules of this package would hide others of their names.
        command = [sys.executable, "-P", str(_SCRIPT), str(path.absolute()), str(output)]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if process.returncode == 1:
            _, _, last_line = process.stderr.strip().rpartition("\n")
            raise ValueError(last_line)
        if process.returncode != 0:
            raise ValueError("VTK crashed on it")
        with np.load(output) as saved:
            arrays = dict(saved)
    return vtk_snapshot(arrays["points"], arrays, _fields(arrays, "point"), _fields(arrays, "cell"))


def _fields(arrays: dict[str, Stored], location: str) -> dict[str, Stored]:
    """The "point" or the "cell" data among the arrays that the script saved, by name."""
    names = arrays[f"{location}_names"].tolist()
    return {name: arrays[f"{location}_{i}"] for i, name in enumerate(names)}
