"""Writes the files of this folder with the programs themselves. The tests need only the files.

    pip install gmsh medcoupling netgen-mesher pyNastran

They were written by gmsh 4.15.2, MEDCoupling 9.15, Netgen 6.2.2608 and pyNastran 1.4.1. Each mesh fills the box
[0, 2] × [0, 1], or that times [0, 1], and its boundary "left" lies in x = 0.
plate_2404.vol is plate.vol as Netgen 6.2.2404 writes it.
"""

import os
from pathlib import Path

import numpy as np


def quadratic(x):
    """The field u, of two components, at points (..., 2 or 3)."""
    return np.stack([1 + x[..., 0] * x[..., 1], x[..., 0] ** 2 - 3 * x[..., 1]], axis=-1)


def with_gmsh():
    import gmsh

    def start(order, solid):
        """Two quadratic or linear triangles; or hexahedra, wedges, pyramids and tetrahedra in one mesh."""
        gmsh.clear()
        geo, mesh = gmsh.model.geo, gmsh.model.mesh
        corners = [geo.addPoint(x, y, 0, 9) for x, y in [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (0, 1)]]
        edges = [geo.addLine(corners[i], corners[(i + 1) % 6]) for i in range(6)] + [geo.addLine(2, 5)]
        for loop in ([1, 7, 5, 6], [2, 3, 4, -7]):
            geo.mesh.setTransfiniteSurface(geo.addPlaneSurface([geo.addCurveLoop(loop)]))
        for edge in edges:
            geo.mesh.setTransfiniteCurve(edge, 2)
        if solid:
            geo.mesh.setRecombine(2, 1)
            top = geo.extrude([(2, 1), (2, 2)], 0, 0, 0.5, [1], recombine=True)
            geo.extrude([top[0], top[6]], 0, 0, 0.5)
        geo.synchronize()
        dim = 2 + solid
        left = gmsh.model.getEntitiesInBoundingBox(-0.1, -1, -1, 0.1, 2, 2, dim - 1)
        gmsh.model.addPhysicalGroup(dim - 1, [tag for _, tag in left], 3, "left")
        gmsh.model.addPhysicalGroup(dim, [tag for _, tag in gmsh.model.getEntities(dim)], 7, "body")
        mesh.generate(dim)
        mesh.setOrder(order)

    def write(name, view=None, **options):
        options = {"MshFileVersion": 4.1, "Binary": 0, "SaveParametric": 0, "BdfFieldFormat": 1} | options
        # Nastran's property numbers are those of the physical groups, and Medit's references those of the entities.
        options["SaveElementTagType"] = 2 if name.endswith(".bdf") else 1
        for option, value in options.items():
            gmsh.option.setNumber(f"Mesh.{option}", value)
        gmsh.write(name) if view is None else gmsh.view.write(view, name)

    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.MeshSizeFromPoints", 0)
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.option.setNumber("Mesh.MeshSizeMin", 9)
    start(order=1, solid=True)
    for suffix in ("su2", "bdf"):
        write(f"solids.{suffix}")
    gmsh.option.setNumber("Mesh.SecondOrderIncomplete", 1)
    start(order=2, solid=True)
    write("solids_order2.bdf", BdfFieldFormat=2)
    write("solids_order2.med")
    write("solids_order2.msh", SaveParametric=1, Binary=1)
    gmsh.option.setNumber("Mesh.SecondOrderIncomplete", 0)

    start(order=2, solid=False)
    write("order2.inp")
    write("order2.mesh")
    write("parametric40.msh", MshFileVersion=4.0, SaveParametric=1)
    (tags,), (nodes,) = gmsh.model.mesh.getElements(2)[1:]
    x = np.array([gmsh.model.mesh.getNode(node)[0] for node in nodes])
    view = gmsh.view.add("u")
    for step in (0, 1):
        values = np.pad((step + 1) * quadratic(x), ((0, 0), (0, 1))).ravel()
        gmsh.view.addHomogeneousModelData(view, step, "", "ElementNodeData", tags, values, step / 2, 3)
    write("element_nodes22.msh", view, MshFileVersion=2.2, Binary=1)
    write("element_nodes41.msh", view)

    start(order=1, solid=False)
    gmsh.model.mesh.refine()
    gmsh.option.setNumber("Mesh.PartitionCreateGhostCells", 1)
    gmsh.model.mesh.partition(2)
    write("partitions41.msh", Binary=1)
    write("partitions22.msh", MshFileVersion=2.2)
    write("piece.msh", PartitionSplitMeshFiles=1)
    Path("piece_2.msh").unlink()
    gmsh.finalize()


def with_medcoupling():
    import medcoupling as mc

    grid = mc.MEDCouplingCMesh("plate")
    grid.setCoords(mc.DataArrayDouble([0.0, 1, 2]), mc.DataArrayDouble([0.0, 1]))
    mesh = grid.buildUnstructured()
    mesh.simplexize(0)
    mesh.convertLinearCellsToQuadratic(0)
    points = mesh.getCoords().toNumPyArray()
    cells = np.array([mesh.getNodeIdsOfCell(cell) for cell in range(4)])
    file = mc.MEDFileUMesh()
    file[0] = mesh
    left = mc.DataArrayInt(np.flatnonzero(points[:, 0] == 0).tolist())
    left.setName("left")
    file.setGroupsAtLevel(1, [left])
    file.write("fields.med", 2)

    def write(name, place, parts, time=(0.0, -1, -1)):
        """One step of a field. Each part has values, and the nodes or cells that they are for."""
        series = mc.MEDFileField1TS()
        for index, (values, rows) in enumerate(parts):
            field = mc.MEDCouplingFieldDouble(place, mc.ONE_TIME)
            field.setName(name)
            field.setTime(*time)
            field.setArray(mc.DataArrayDouble(np.ascontiguousarray(values.reshape(-1, 2))))
            profile = mc.DataArrayInt(rows)
            profile.setName(f"{name}{index}")
            field.setMesh(mesh if place == mc.ON_NODES else mesh[profile])
            series.setFieldProfile(field, file, int(place == mc.ON_NODES), profile)
        series.write("fields.med", 0)

    everywhere = list(range(len(points)))
    for step in (10, 9):
        write("u", mc.ON_NODES, [(step * quadratic(points), everywhere)], (1e6 + step / 10, step, -1))
    write("shuffled", mc.ON_NODES, [(quadratic(points[::-1]), everywhere[::-1])])
    write("elno", mc.ON_GAUSS_NE, [(quadratic(points[cells[[2, 0, 3, 1]]]), [2, 0, 3, 1])])
    write("jump", mc.ON_GAUSS_NE, [(np.arange(48.0), [0, 1, 2, 3])])
    write("half", mc.ON_GAUSS_NE, [(quadratic(points[cells[:2]]), [0, 1])])
    write("per_cell", mc.ON_CELLS, [(np.arange(8.0), [0, 1, 2, 3])])


def with_netgen():
    from netgen.geom2d import SplineGeometry
    from netgen.occ import Box, OCCGeometry, X

    def save(mesh, name):
        mesh.Save(name)
        # What follows is the geometry, which is long.
        text, end, _ = Path(name).read_text().partition("endmesh")
        Path(name).write_text(text + end)

    plate = SplineGeometry()
    plate.AddRectangle((0, 0), (2, 1), bcs=("wall", "right", "wall", "left"))
    plate.SetMaterial(1, "body")
    save(plate.GenerateMesh(maxh=3), "plate.vol")
    box = Box((0, 0, 0), (2, 1, 1)).mat("body")
    box.faces.Min(X).name = "left"
    mesh = OCCGeometry(box).GenerateMesh(maxh=3)
    mesh.SecondOrder()
    save(mesh, "box_order2.vol")


def with_pynastran():
    """The grid points are in a spherical system within a cylindrical one, and pyNastran says where they are."""
    from pyNastran.bdf.bdf import BDF

    model = BDF(debug=None)
    model.add_cord2c(1, [1, 2, 3], [2, 1, 5], [7, 1, 1])
    system = model.add_cord2s(2, [1, 20, 3], [2, 70, -1], [3, -40, 2], rid=1)
    model.cross_reference()
    corners = [(x, y, z) for z in (0, 1) for x, y in [(0, 0), (2, 0), (2, 1), (0, 1)]]
    for number, corner in enumerate(corners, 1):
        model.add_grid(number, system.transform_node_to_local(np.array(corner, float)), cp=2)
    model.add_chexa(1, 7, list(range(1, 9)))
    model.add_cquad4(2, 3, [1, 4, 8, 5], theta_mcid=30.0, T1=0.1, T2=0.1, T3=0.1, T4=0.1)
    model.write_bdf("systems.bdf", size=16, is_double=True)


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    with_gmsh()
    with_medcoupling()
    with_netgen()
    with_pynastran()
