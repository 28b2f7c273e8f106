"""Other ways to evaluate a finite-element function. Each builds its search structure once, and returns x ↦ values."""

import numpy as np

#: VTK's number for the cells of each (dimension, nodes).
VTK_CELL_TYPES = {(2, 3): 5, (2, 6): 22, (2, 4): 9, (3, 4): 10, (3, 8): 12}


def celltree(points, cells, values):
    from numba_celltree import CellTree2d

    tree = CellTree2d(points, cells, -1)
    corners = np.asarray(tree.faces)

    def evaluate(x):
        # Its default tolerance costs a sweep over all cells in each call.
        found, weights = tree.compute_barycentric_weights(x, 1e-15)
        return np.einsum("nk,nk->n", weights, values[corners[found]])

    return evaluate


def matplotlib(points, cells, values):
    from matplotlib.tri import LinearTriInterpolator, Triangulation

    interpolator = LinearTriInterpolator(Triangulation(*points.T, cells), values)
    return lambda x: interpolator(*x.T).filled(np.nan)


def vtk_probe(points, cells, values):
    """For triangles, quadratic triangles and quads in 2D, and for tetrahedra and hexahedra in 3D."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkPoints, vtkSMPTools
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData, vtkStaticCellLocator, vtkUnstructuredGrid
    from vtkmodules.vtkFiltersCore import vtkProbeFilter

    def as_points(x):
        stored = vtkPoints()
        stored.SetData(numpy_to_vtk(np.pad(x, [(0, 0), (0, 3 - x.shape[1])]), deep=True))
        return stored

    vtkSMPTools.Initialize(1)
    grid, table, field = vtkUnstructuredGrid(), vtkCellArray(), numpy_to_vtk(values, deep=True)
    table.SetData(cells.shape[1], numpy_to_vtkIdTypeArray(cells.astype(np.int64).ravel(), deep=True))
    field.SetName("u")
    grid.SetPoints(as_points(points))
    grid.SetCells(VTK_CELL_TYPES[points.shape[1], cells.shape[1]], table)
    grid.GetPointData().AddArray(field)
    locator, probe = vtkStaticCellLocator(), vtkProbeFilter()
    locator.SetDataSet(grid)
    locator.BuildLocator()
    locator.UseExistingSearchStructureOn()
    grid.SetCellLocator(locator)
    probe.SetSourceData(grid)
    probe.SetComputeTolerance(False)
    probe.SetTolerance(1e-12)

    def evaluate(x):
        cloud = vtkPolyData()
        cloud.SetPoints(as_points(x))
        probe.SetInputData(cloud)
        probe.Update()
        return vtk_to_numpy(probe.GetOutput().GetPointData().GetArray("u"))

    return evaluate


PEERS = {
    2: {"numba_celltree": celltree, "VTK": vtk_probe, "matplotlib": matplotlib},
    3: {"VTK": vtk_probe},
}
