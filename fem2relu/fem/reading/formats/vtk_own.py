"""What only VTK's own readers can read: polydata, structured grids, LZ4 and the like."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from fem2relu.errors import FileError, MissingExtraError
from fem2relu.fem.reading.contents import Contents, Snapshot, Stored, check_size
from fem2relu.fem.reading.formats.guards import mapped, truncated
from fem2relu.fem.reading.formats.vtk_cells import vtk_snapshot

_window_in_use = Lock()


def read(path: Path) -> Contents:
    return Contents.of(snapshot(path, f"a {path.suffix} file"))


def snapshot(path: Path, what: str) -> Snapshot:
    """`what` says why the file needs VTK."""
    try:
        from vtkmodules.util.numpy_support import vtk_to_numpy
        from vtkmodules.vtkFiltersCore import vtkAppendFilter
    except ImportError as error:
        raise MissingExtraError(f"{path}: reading {what}", "vtk") from error

    with _errors_raised():
        reader = _reader(path)
        reader.SetFileName(str(path))
        reader.Update()
    data = reader.GetOutputDataObject(0)
    if data is None or not data.IsA("vtkDataSet") or not data.GetNumberOfCells():
        raise FileError("VTK finds no single mesh in this file. In ParaView, apply Merge Blocks, and save as .vtu.")
    check_size(points=data.GetNumberOfPoints(), cells=data.GetNumberOfCells())
    if not data.IsA("vtkUnstructuredGrid"):
        with _errors_raised():
            unstructured = vtkAppendFilter()
            if not data.IsA("vtkPointSet"):
                unstructured.SetOutputPointsPrecision(unstructured.DOUBLE_PRECISION)
            unstructured.AddInputData(data)
            unstructured.Update()
        data = unstructured.GetOutput()

    def copied(array: Any) -> Stored:
        return np.array(vtk_to_numpy(array))

    def named(group: Any) -> dict[str, Stored]:
        arrays = [group.GetArray(i) for i in range(group.GetNumberOfArrays())]
        return {a.GetName(): copied(a) for a in arrays if a is not None and not a.IsA("vtkBitArray")}

    cells = {
        "connectivity": copied(data.GetCells().GetConnectivityArray()),
        "offsets": copied(data.GetCells().GetOffsetsArray())[1:],
        "types": copied(data.GetCellTypesArray()),
    }
    points = copied(data.GetPoints().GetData())
    return vtk_snapshot(points, cells, named(data.GetPointData()), named(data.GetCellData()))


def _reader(path: Path) -> Any:
    from vtkmodules.vtkIOLegacy import vtkDataSetReader
    from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

    if path.suffix.lower() == ".vtk":
        reader = vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
        return reader
    with mapped(path) as data:
        if b"</VTKFile>" not in data[-1000:]:
            raise truncated("it does not end in </VTKFile>")
        extents = [np.array(text.split(), float) for text in re.findall(rb'WholeExtent="([^"]*)"', data)]
        counts = [int(np.prod(extent[1::2] - extent[::2] + 1)) for extent in extents]
        check_size(points=sum([*counts, *map(int, re.findall(rb'NumberOfPoints="(\d+)', data))]))
    return vtkXMLGenericDataObjectReader()


@contextmanager
def _errors_raised() -> Iterator[None]:
    """VTK prints its errors and goes on with what it has. Its window and its log belong to the whole process."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    with _window_in_use:
        usual, verbosity = vtkOutputWindow.GetInstance(), vtkLogger.GetCurrentVerbosityCutoff()
        vtkOutputWindow.SetInstance(window := vtkStringOutputWindow())
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            yield
        finally:
            vtkOutputWindow.SetInstance(usual)
            vtkLogger.SetStderrVerbosity(verbosity)
    if text := window.GetOutput().strip():
        raise ValueError(re.sub(r"^.*\n(\S+ \(\w+\): )?", "", text).partition("\n")[0])
