"""The folders .bp that DOLFINx's VTXWriter makes with ADIOS2.

The attribute vtk.xml lists the variables as a .vtu file would. Each process writes a block of each variable. One that
was written only once, as a mesh that is reused, holds for every step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from fem2relu.errors import FileError, MissingExtraError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.pieces import joined_pieces
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.contents.series import steps_contents
from fem2relu.io.formats.vtk_cells import NO_CELLS, FlatCells
from fem2relu.io.formats.vtk_data_set import VtkArray, data_set_contents
from fem2relu.io.reading import check_file, check_size

if TYPE_CHECKING:
    from adios2 import FileReader


def read(path: Path) -> FileContents:
    """The last step is read now, and the others when they are asked for."""
    if not (path / "md.idx").is_file():
        raise FileError("this is no folder of ADIOS2 with a file md.idx. Give the whole folder that the solver wrote.")
    check_file(path / "md.0")
    with _opened(path) as file:
        if "vtk.xml" not in file.available_attributes():
            raise FileError("there is no attribute vtk.xml to describe the mesh. Write the file with VTXWriter.")
        piece = ElementTree.fromstring(file.read_attribute_string("vtk.xml")).find("UnstructuredGrid/Piece")
        if piece is None:
            raise FileError("vtk.xml describes no unstructured grid. In ParaView, save the data as .vtu.")
        time = piece.findtext("*/DataArray[@Name='TIME']", "").strip()
        step_count = file.num_steps()
        times = [float(_block(file, time, step).ravel()[0]) if time else step for step in range(step_count)]
    contents = steps_contents(times, partial(_read_step, path, piece))
    return contents._replace(sources=tuple(sorted(path.iterdir())))


@contextmanager
def _opened(path: Path) -> Iterator["FileReader"]:
    try:
        from adios2 import FileReader
    except ImportError as error:
        raise MissingExtraError("Reading a .bp folder", "adios2") from error
    with FileReader(str(path.absolute())) as file:
        yield file


def _own_step(file: "FileReader", name: str, step: int) -> int:
    """The step of the variable `name` that holds at a step of the file."""
    count = file.inquire_variable(name).steps()
    if count not in (1, file.num_steps()):
        raise FileError(
            f"{name!r} was written at only {count:,} of the steps. Write it at each, or to a file of its own."
        )
    return min(step, count - 1)


def _block(file: "FileReader", name: str, step: int, process: int = 0) -> Stored:
    """What one process wrote of a variable."""
    variable = file.inquire_variable(name)
    variable.set_step_selection([_own_step(file, name, step), 1])
    if not variable.single_value():
        variable.set_block_selection(process)
        check_size(values=variable.selection_size())
    return file.read(variable)


def _read_step(path: Path, piece: ElementTree.Element, step: int) -> FileContents:
    def names(tag: str) -> list[str]:
        return [item.attrib["Name"] for item in piece.iterfind(f"{tag}/DataArray") if item.get("Name") != "TIME"]

    (geometry,) = names("Points")
    pieces = []
    with _opened(path) as file:
        if missing := {geometry, *names("Cells"), *names("PointData"), *names("CellData")} - {
            *file.available_variables()
        }:
            raise FileError(f"the variable {min(missing)!r} was never written. Let the solver write a step.")
        for process in range(len(file.engine.blocks_info(geometry, _own_step(file, geometry, step)))):
            # Each row has the number of the cell's nodes, and then those.
            table = _block(file, "connectivity", step, process)
            cells = NO_CELLS
            if table.size:
                nodes = table[:, 1:]
                ends = nodes.shape[1] * np.arange(1, len(nodes) + 1)
                cells = FlatCells.of_type(nodes.ravel(), ends, int(_block(file, "types", step).ravel()[0]))
            point_arrays, cell_arrays = (
                [_array(name, _block(file, name, step, process)) for name in names(tag)]
                for tag in ("PointData", "CellData")
            )
            pieces.append(data_set_contents(_block(file, geometry, step, process), cells, point_arrays, cell_arrays))
    return joined_pieces(pieces)


def _array(name: str, values: Stored) -> VtkArray:
    return VtkArray.of(name, values.ravel() if values.shape[1:] == (1,) else values)
