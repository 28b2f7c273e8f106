"""The folders .bp that DOLFINx's VTXWriter makes with ADIOS2. Their attribute vtk.xml lists the arrays."""

import io
import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from itertools import count, takewhile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fem2relu.errors import FileError, LimitError, MissingExtraError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.pieces import joined_pieces
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.contents.series import steps_contents
from fem2relu.io.formats.vtk_cells import NO_CELLS, FlatCells
from fem2relu.io.formats.vtk_data_set import VtkArray, data_set_contents
from fem2relu.io.reading import check_file

# ADIOS2 loops for ever on some damaged files. It gets this long to start, and more for the size of the folder.
_LEAST_SECONDS = 20
_BYTES_PER_SECOND = 1e6


def read(path: Path) -> FileContents:
    """The last step is read now, and the others when they are asked for."""
    if not (path / "md.idx").is_file():
        raise FileError("this is no folder of ADIOS2 with a file md.idx. Give the whole folder that the solver wrote.")
    check_file(path / "md.0")
    if find_spec("adios2") is None:
        raise MissingExtraError("Reading a .bp folder", "adios2")
    last = _exported(path, -1)
    times = last["times"].tolist()
    contents = steps_contents(times, lambda step: _contents(last if step == len(times) - 1 else _exported(path, step)))
    return contents._replace(sources=tuple(sorted(path.iterdir())))


def _exported(path: Path, step: int) -> dict[str, Stored]:
    """The arrays of one step, as adios_export.py gives them."""
    # -P keeps the modules beside the program from hiding others. It finds ADIOS2 where this process would.
    command = [sys.executable, "-P", str(Path(__file__).with_name("adios_export.py")), str(path.absolute()), str(step)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    seconds = _LEAST_SECONDS + sum(file.stat().st_size for file in path.iterdir()) / _BYTES_PER_SECOND
    try:
        result = subprocess.run(command, capture_output=True, env=environment, timeout=seconds, check=False)
    except subprocess.TimeoutExpired as error:
        raise LimitError(
            f"ADIOS2 did not read it in {seconds:.0f} s. If the solver has ended, write it again."
        ) from error
    if result.returncode:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"ADIOS2 failed on it: {last_line or 'it crashed'}")
    return dict(np.load(io.BytesIO(result.stdout)))


def _contents(arrays: Mapping[str, Stored]) -> FileContents:
    """The steady contents of one step, with a piece for each process."""
    if not arrays["schema"].item():
        raise FileError("there is no attribute vtk.xml to describe a mesh. Write at least one step with VTXWriter.")
    piece = ElementTree.fromstring(arrays["schema"].item()).find("UnstructuredGrid/Piece")
    if piece is None or "0/geometry" not in arrays:
        raise FileError("vtk.xml describes no unstructured grid as DOLFINx's. In ParaView, save the data as .vtu.")
    pieces = []
    for process in takewhile(lambda process: f"{process}/geometry" in arrays, count()):
        # Each row has the number of the cell's nodes, and then those.
        table = arrays[f"{process}/connectivity"]
        cells = NO_CELLS
        if table.size:
            ends = (table.shape[1] - 1) * np.arange(1, len(table) + 1)
            cells = FlatCells.of_type(table[:, 1:].ravel(), ends, arrays["0/types"].item())
        point_arrays, cell_arrays = (
            [_array(arrays, process, item.attrib["Name"]) for item in piece.iterfind(f"{tag}/DataArray[@Name!='TIME']")]
            for tag in ("PointData", "CellData")
        )
        pieces.append(data_set_contents(arrays[f"{process}/geometry"], cells, point_arrays, cell_arrays))
    return joined_pieces(pieces)


def _array(arrays: Mapping[str, Stored], process: int, name: str) -> VtkArray:
    def refuse() -> Stored:
        raise FileError(f"{name!r} was not written at this step. Choose another step.")

    values = arrays.get(f"{process}/{name}")
    if values is None:
        return VtkArray(name, 1, "f", refuse)
    return VtkArray.of(name, values.ravel() if values.shape[1:] == (1,) else values)
