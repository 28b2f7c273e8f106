"""A script that reads one file with VTK and saves its arrays: python vtk_process.py FILE ARRAYS.npz"""

import re
import sys
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader


def _read(path: str) -> Any:
    """VTK reports an error and goes on with what it has, so any report ends the script."""
    vtkOutputWindow.SetInstance(window := vtkStringOutputWindow())
    legacy = path.lower().endswith(".vtk")
    reader: Any = vtkDataSetReader() if legacy else vtkXMLGenericDataObjectReader()
    for kind in ("Scalars", "Vectors", "Normals", "Tensors", "Fields") if legacy else ():
        getattr(reader, f"ReadAll{kind}On")()
    reader.SetFileName(path)
    reader.Update()
    if report := window.GetOutput().strip():
        sys.exit(re.sub(r"^.*\n(\S+ \(\w+\): )?", "", report).partition("\n")[0])
    data = reader.GetOutputDataObject(0)
    if data is None or not data.IsA("vtkDataSet") or not data.GetNumberOfCells():
        sys.exit("VTK finds no single mesh in it")
    return data


def _unstructured(data: Any) -> Any:
    if data.IsA("vtkUnstructuredGrid"):
        return data
    append = vtkAppendFilter()
    if not data.IsA("vtkPointSet"):
        append.SetOutputPointsPrecision(append.DOUBLE_PRECISION)
    append.AddInputData(data)
    append.Update()
    return append.GetOutput()


def main(path: str, output: str) -> None:
    grid = _unstructured(_read(path))
    arrays = {
        "points": vtk_to_numpy(grid.GetPoints().GetData()),
        "connectivity": vtk_to_numpy(grid.GetCells().GetConnectivityArray()),
        "offsets": vtk_to_numpy(grid.GetCells().GetOffsetsArray())[1:],
        "types": vtk_to_numpy(grid.GetCellTypesArray()),
    }
    for where, group in (("point", grid.GetPointData()), ("cell", grid.GetCellData())):
        numeric = [a for a in map(group.GetArray, range(group.GetNumberOfArrays())) if a is not None]
        numeric = [array for array in numeric if not array.IsA("vtkBitArray")]
        arrays[f"{where}_names"] = np.array([array.GetName() or "" for array in numeric], str)
        arrays |= {f"{where}_{i}": vtk_to_numpy(array) for i, array in enumerate(numeric)}
    np.savez(output, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
