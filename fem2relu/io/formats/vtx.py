"""The folders .bp that DOLFINx's VTXWriter makes with ADIOS2. Their attribute vtk.xml lists the arrays."""

import io
import os
import subprocess
import sys
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fem2relu.errors import FileError, LimitError, MissingExtraError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.pieces import joined_pieces
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.contents.series import steps_contents
from fem2relu.io.formats import adios_export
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
    arrays = _exported(path)
    if not arrays["schema"].item():
        raise FileError("there is no attribute vtk.xml to describe a mesh. Write at least one step with VTXWriter.")

    def read_step(step: int) -> FileContents:
        nonlocal arrays
        if step not in arrays["steps"]:
            arrays = _exported(path, step)
        return _contents(arrays, step)

    contents = steps_contents(arrays["times"].tolist(), read_step)
    return contents._replace(sources=tuple(sorted(path.iterdir())))


def _exported(path: Path, first: int | None = None) -> dict[str, Stored]:
    """The arrays of some steps from `first` on, or else of the last, as adios_export.py gives them."""
    # -P keeps the modules beside the program from hiding others. It finds ADIOS2 where this process would.
    command = [sys.executable, "-P", adios_export.__file__, str(path.absolute())]
    command += [] if first is None else [str(first)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    seconds = _LEAST_SECONDS + sum(file.stat().st_size for file in path.iterdir()) / _BYTES_PER_SECOND
    try:
        result = subprocess.run(command, capture_output=True, env=environment, timeout=seconds, check=False)
    except subprocess.TimeoutExpired as error:
        raise LimitError(
            f"ADIOS2 did not read it in {seconds:.0f} s. If the solver has ended, write it again."
        ) from error
    if result.returncode == adios_export.NO_ADIOS2:
        raise MissingExtraError("Reading a .bp folder", "adios2")
    if result.returncode:
        # Its own messages are coloured, and speak of its insides.
        raise ValueError("ADIOS2 cannot read it")
    return dict(np.load(io.BytesIO(result.stdout)))


def _contents(arrays: Mapping[str, Stored], step: int) -> FileContents:
    """The steady contents of one step, with a piece for each process."""
    piece = ElementTree.fromstring(arrays["schema"].item()).find("UnstructuredGrid/Piece")
    mesh_step = arrays["mesh steps"][step]
    if piece is None or f"{mesh_step}/0/geometry" not in arrays:
        raise FileError("vtk.xml describes no unstructured grid as DOLFINx's. In ParaView, save the data as .vtu.")
    point_names, cell_names = (
        [item.attrib["Name"] for item in piece.iterfind(f"{tag}/DataArray[@Name!='TIME']")]
        for tag in ("PointData", "CellData")
    )
    pieces = []
    for process in takewhile(lambda process: f"{mesh_step}/{process}/geometry" in arrays, count()):
        # Each row has the number of the cell's nodes, and then those.
        table = arrays[f"{mesh_step}/{process}/connectivity"]
        cells = NO_CELLS
        if table.size:
            ends = (table.shape[1] - 1) * np.arange(1, len(table) + 1)
            cells = FlatCells.of_type(table[:, 1:].ravel(), ends, arrays[f"{mesh_step}/0/types"].item())
        point_arrays, cell_arrays = (
            [_array(name, arrays.get(f"{step}/{process}/{name}")) for name in names]
            for names in (point_names, cell_names)
        )
        pieces.append(data_set_contents(arrays[f"{mesh_step}/{process}/geometry"], cells, point_arrays, cell_arrays))
    return joined_pieces(pieces)


def _array(name: str, values: Stored | None) -> VtkArray:
    def refuse() -> Stored:
        raise FileError(f"{name!r} was not written at this step. Choose another step.")

    if values is None:
        return VtkArray(name, 1, "f", refuse)
    return VtkArray.of(name, values.ravel() if values.shape[1:] == (1,) else values)
