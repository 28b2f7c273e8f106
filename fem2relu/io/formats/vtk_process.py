"""A script that reads one file with VTK and saves its arrays: python vtk_process.py FILE ARRAYS.npz

The arrays are points, connectivity, offsets and types; point_names, with point_0, point_1 and so on; and the same for
cell. On failure the exit status is 1, and the last line on stderr gives the reason. It imports nothing of fem2relu.
"""

import re
import sys

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkDataArray, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkDataSet, vtkFieldData, vtkPointSet, vtkUnstructuredGrid
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader


def _reader(path: str) -> vtkDataSetReader | vtkXMLGenericDataObjectReader:
    """VTK's reader for a legacy or an XML file."""
    if not path.lower().endswith(".vtk"):
        return vtkXMLGenericDataObjectReader()
    reader = vtkDataSetReader()
    # By default it reads only the first array of each kind.
    reader.ReadAllScalarsOn()
    reader.ReadAllVectorsOn()
    reader.ReadAllNormalsOn()
    reader.ReadAllTensorsOn()
    reader.ReadAllFieldsOn()
    return reader


def _read(path: str) -> vtkDataSet:
    """The data set in a file. VTK reports an error and goes on with what it has, so any report ends the script."""
    window = vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(window)
    reader = _reader(path)
    reader.SetFileName(path)
    reader.Update()
    if report := window.GetOutput().strip():
        # A report starts with a line on VTK's source file, and then with the class and address of the reader.
        message = re.sub(r"^.*\n(\S+ \(\w+\): )?", "", report)
        sys.exit(message.partition("\n")[0])
    data = reader.GetOutputDataObject(0)
    if not isinstance(data, vtkDataSet) or not data.GetNumberOfCells():
        sys.exit("VTK finds no single mesh in it")
    return data


def _unstructured(data: vtkDataSet) -> vtkUnstructuredGrid:
    """The same data set with its points and cells listed one by one."""
    if isinstance(data, vtkUnstructuredGrid):
        return data
    append = vtkAppendFilter()
    # Points that the file stores keep their precision. Those of a grid are computed, by default in single precision.
    if not isinstance(data, vtkPointSet):
        append.SetOutputPointsPrecision(append.DOUBLE_PRECISION)
    append.AddInputData(data)
    append.Update()
    return append.GetOutput()


def _numeric_arrays(fields: vtkFieldData) -> list[vtkDataArray]:
    """The arrays that hold neither text, for which VTK gives None, nor single bits."""
    arrays = [fields.GetArray(i) for i in range(fields.GetNumberOfArrays())]
    return [array for array in arrays if array is not None and not array.IsA("vtkBitArray")]


def main(path: str, output: str) -> None:
    """Save the arrays of the file `path` as `output`."""
    mesh = _unstructured(_read(path))
    arrays = {
        "points": vtk_to_numpy(mesh.GetPoints().GetData()),
        "connectivity": vtk_to_numpy(mesh.GetCells().GetConnectivityArray()),
        "offsets": vtk_to_numpy(mesh.GetCells().GetOffsetsArray())[1:],
        "types": vtk_to_numpy(mesh.GetCellTypesArray()),
    }
    for location, fields in (("point", mesh.GetPointData()), ("cell", mesh.GetCellData())):
        numeric = _numeric_arrays(fields)
        arrays[f"{location}_names"] = np.array([array.GetName() or "" for array in numeric], str)
        arrays |= {f"{location}_{i}": vtk_to_numpy(array) for i, array in enumerate(numeric)}
    np.savez(output, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
