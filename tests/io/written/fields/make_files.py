"""Writes the files of this folder with the programs themselves. The tests need only the files.

    pip install gmsh medcoupling xugrid netCDF4

They were written by gmsh 4.15.2, MEDCoupling 9.15 and xugrid 0.15. Name the programs to run, as in: make_files.py gmsh
"""

import os
import sys
from pathlib import Path

import numpy as np


def with_gmsh():
    """A quad and two triangles on [0, 2] × [0, 1]. Each .txt file has points, and gmsh's values at all steps."""
    import gmsh

    rng = np.random.default_rng(0)
    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.Binary", 0)
    model, view = gmsh.model, gmsh.view
    model.addDiscreteEntity(2, 1)
    points = [(0, 0, 0), (1, 0, 0), (2, 0, 0), (2, 1, 0), (1, 1, 0), (0, 1, 0)]
    model.mesh.addNodes(2, 1, range(1, 7), np.ravel(points))
    model.mesh.addElements(2, 1, [3, 2], [[7], [8, 9]], [[1, 2, 5, 6], [2, 3, 4, 2, 4, 5]])

    def write(name, tag):
        view.write(tag, name)
        places = rng.random((20, 2)) * [2, 1]
        values = [view.probe(tag, x, y, 0, step=-1)[0] for x, y in places]
        np.savetxt(f"{name}.txt", np.hstack([places, values]))

    tag = view.add("u")
    for step in (0, 1):
        view.addModelData(
            tag, step, "", "ElementNodeData", [7, 8, 9], [rng.random(3 * n) for n in (4, 3, 3)], step / 2, 3
        )
    write("script.pos", tag)
    write("element_nodes.msh", tag)
    tag = view.add("u")
    view.addModelData(tag, 0, "", "ElementData", [7, 8, 9], rng.random((3, 1)))
    write("elements.msh", tag)
    gmsh.finalize()


def with_medcoupling():
    """The field c is k + 1 on cell k. The field g is x y + k at the Gauss points of cell k, which are 2 by 2 or 3."""
    import medcoupling as mc

    def write(path, mesh, name, place, values, *rule):
        field = mc.MEDCouplingFieldDouble(place)
        field.setName(name)
        field.setMesh(mesh)
        if rule:
            field.setGaussLocalizationOnType(*rule)
            x, y = field.getLocalizationOfDiscr().toNumPyArray().T
            values = x * y + np.repeat(np.arange(mesh.getNumberOfCells()), len(rule[-1]))
        array = mc.DataArrayDouble(np.column_stack([values, np.negative(values)]).astype(float))
        array.setInfoOnComponents(["SIXX [Pa]", "SIYY [Pa]"])
        field.setArray(array)
        if Path(path).exists():
            mc.WriteFieldUsingAlreadyWrittenMesh(path, field)
        else:
            mc.WriteField(path, field, True)

    for path in Path().glob("*.med"):
        path.unlink()
    grid = mc.MEDCouplingCMesh("box")
    grid.setCoords(mc.DataArrayDouble([0.0, 1, 2]), mc.DataArrayDouble([0.0, 1]))
    write("grid.med", grid, "c", mc.ON_CELLS, [1, 2])
    quads = grid.buildUnstructured()
    square = [-1, 1, -1, -1, 1, -1, 1, 1]
    write(
        "gauss.med",
        quads,
        "g",
        mc.ON_GAUSS_PT,
        None,
        mc.NORM_QUAD4,
        square,
        [-0.5, -0.6, 0.5, -0.6, 0.5, 0.6, -0.5, 0.6],
        [1] * 4,
    )
    write("gauss.med", quads, "three", mc.ON_GAUSS_PT, None, mc.NORM_QUAD4, square, [0, 0, 0.5, 0, 0, 0.5], [1] * 3)
    quads.convertAllToPoly()
    write("polygons.med", quads, "c", mc.ON_CELLS, [1, 2])
    grid.setCoordsAt(2, mc.DataArrayDouble([0.0, 1]))
    solids = grid.buildUnstructured()
    solids.convertAllToPoly()
    write("polyhedra.med", solids, "c", mc.ON_CELLS, [1, 2])


def with_xugrid():
    """A quad and a triangle. The depth is 1 + 2 x + 3 y, and the level has a value on each face at two times."""
    import xarray
    import xugrid

    x, y = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (2, 0.5)], float).T
    grid = xugrid.Ugrid2d(x, y, -1, np.array([[0, 1, 2, 3], [1, 4, 2, -1]]))
    fields = {
        "depth": (grid.node_dimension, 1 + 2 * x + 3 * y),
        "level": (("time", grid.face_dimension), [[1.0, 2], [3, 4]]),
    }
    times = np.array(["2020-01-01", "2020-01-02"], "datetime64[ns]")
    data = xugrid.UgridDataset(xarray.Dataset(fields, coords={"time": times}), [grid])
    data.ugrid.assign_face_coords().ugrid.to_netcdf("xugrid.nc")


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    for program in sys.argv[1:]:
        {"gmsh": with_gmsh, "medcoupling": with_medcoupling, "xugrid": with_xugrid}[program]()
