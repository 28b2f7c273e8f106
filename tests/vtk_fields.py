"""The field of a VTK data set at points of its own cells, by VTK's readers and shape functions, to compare with."""

import numpy as np

import fem2relu as f2r


def vtk_data_sets(path):
    """What VTK reads from a file: the one data set, or the blocks of cells of an Exodus file at its last step."""
    from vtkmodules.vtkIOExodus import vtkExodusIIReader
    from vtkmodules.vtkIOLegacy import vtkUnstructuredGridReader
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

    kinds = {".vtu": vtkXMLUnstructuredGridReader, ".vtk": vtkUnstructuredGridReader, ".e": vtkExodusIIReader}
    reader = kinds[path.suffix]()
    reader.SetFileName(str(path))
    if path.suffix == ".vtk":
        reader.ReadAllScalarsOn()
        reader.ReadAllVectorsOn()
    if path.suffix != ".e":
        reader.Update()
        return [reader.GetOutput()]
    reader.UpdateInformation()
    reader.SetAllArrayStatus(reader.NODAL, 1)
    reader.SetAllArrayStatus(reader.ELEM_BLOCK, 1)
    reader.SetApplyDisplacements(0)
    reader.SetTimeStep(reader.GetNumberOfTimeSteps() - 1)
    reader.Update()
    blocks = reader.GetOutput().GetBlock(0)
    return [blocks.GetBlock(i) for i in range(blocks.GetNumberOfBlocks())]


def vtk_field(data, name, count=100, seed=0):
    """Random points (n, 3) well inside the cells that have values, and the field (n, k) there, if it has one."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    is_nodal = data.GetPointData().HasArray(name)
    array = (data.GetPointData() if is_nodal else data.GetCellData()).GetArray(name)
    if array is None:
        return None
    values = vtk_to_numpy(array).reshape(array.GetNumberOfTuples(), -1).astype(float)
    rng = np.random.default_rng(seed)
    x, expected = [], []
    for number in rng.integers(data.GetNumberOfCells(), size=count):
        cell = data.GetCell(number)
        nodes = [cell.GetPointId(i) for i in range(cell.GetNumberOfPoints())]
        node_places = np.reshape(cell.GetParametricCoords(), (-1, 3))
        shares = 0.9 * rng.dirichlet(np.full(len(nodes), 1 / len(nodes))) + 0.1 / len(nodes)
        weights = np.empty(len(nodes))
        cell.InterpolateFunctions(shares @ node_places, weights)
        x.append(weights @ np.array([data.GetPoint(node) for node in nodes]))
        expected.append(weights @ values[nodes] if is_nodal else values[number])
    has_values = np.isfinite(expected).all(axis=1)
    return np.array(x)[has_values], np.array(expected)[has_values]


def inputs_of(u, x):
    """The columns of points (n, 3) that a function takes."""
    return x[:, ["xyz".index(axis) for axis in u.mesh.origin.axes or "xyz"[: u.mesh.dim]]]


def assert_is_field(u, x, expected, tolerance=1e-11, *, compiled=False):
    """u is `expected` at points (n, 3), within `tolerance` of that size. So is its network, but for its bound."""
    x = inputs_of(u, x)
    expected = expected.reshape(len(x), -1)
    allowed = tolerance * abs(expected).max()
    assert abs(u(x).reshape(expected.shape) - expected).max() <= allowed
    if compiled:
        net = f2r.compile(u)
        assert abs(net.forward(x).reshape(expected.shape) - expected).max() <= allowed + net.error_bound
