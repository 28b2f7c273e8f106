"""Making VTK's data sets for tests, and writing them with VTK's own writers."""

import numpy as np
from vtkmodules import vtkCommonCore as core
from vtkmodules import vtkIOHDF, vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk


def named(name, values):
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    return array


def vtk_points(x):
    return core.vtkPoints(data=named("points", np.pad(x, ((0, 0), (0, 3 - x.shape[1])))))


def written(data, path, **options):
    if path.suffix == ".vtk":
        writer = vtkIOLegacy.vtkDataSetWriter()
    elif path.suffix == ".vtkhdf":
        writer = vtkIOHDF.vtkHDFWriter()
    else:
        writer = getattr(vtkIOXML, f"vtkXML{data.GetClassName()[3:].removesuffix('Set')}Writer")()
    for name, value in {"file_name": str(path), "input_data": data, **options}.items():
        setattr(writer, name, value)
    assert writer.Write()
    return path
