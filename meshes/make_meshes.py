"""Write the meshes in this folder. Needs gmsh: pip install gmsh."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import gmsh
import meshio
import numpy as np

HERE = Path(__file__).parent
occ = gmsh.model.occ

Test = Callable[[float, float, float], bool]


@contextmanager
def model(name: str, dim: int, size: float) -> Iterator[None]:
    """Mesh the geometry that the block builds, and write it as gmsh 4.1 text."""
    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.MeshSizeMin", size)
    gmsh.option.setNumber("Mesh.MeshSizeMax", size)
    yield
    gmsh.model.mesh.generate(dim)
    gmsh.write(str(HERE / f"{name}.msh"))
    gmsh.finalize()


def name_parts(dim: int, regions: dict[str, Test], boundaries: dict[str, Test]) -> None:
    """Give each body, and each piece of the boundary, the first name whose test holds at its centre."""
    occ.synchronize()
    bodies = gmsh.model.getEntities(dim)
    for entities, tests in ((gmsh.model.getBoundary(bodies, oriented=False), boundaries), (bodies, regions)):
        groups: dict[str, list[int]] = {name: [] for name in tests}
        for entity in entities:
            centre = np.reshape(gmsh.model.getBoundingBox(*entity), (2, 3)).mean(axis=0).round(5)
            groups[next(name for name, test in tests.items() if test(*centre))].append(entity[1])
        for name, tags in groups.items():
            gmsh.model.addPhysicalGroup(entities[0][0], tags, name=name)


def rest(x: float, y: float, z: float) -> bool:
    return True


def at(axis: int, value: float) -> Test:
    return lambda *centre: centre[axis] == value


def interval() -> None:
    with model("interval", 1, 0.05):
        occ.addLine(occ.addPoint(0, 0, 0), occ.addPoint(1, 0, 0))
        name_parts(1, {"rod": rest}, {"left": at(0, 0), "right": at(0, 1)})


def grid() -> None:
    with model("grid", 2, 1):
        square = occ.addRectangle(0, 0, 0, 1, 1)
        name_parts(2, {"square": rest}, {"left": at(0, 0), "right": at(0, 1), "bottom": at(1, 0), "top": at(1, 1)})
        for _, curve in gmsh.model.getEntities(1):
            gmsh.model.mesh.setTransfiniteCurve(curve, 9)
        gmsh.model.mesh.setTransfiniteSurface(square, "Right")


def lshape() -> None:
    with model("lshape", 2, 0.1):
        occ.cut([(2, occ.addRectangle(-1, -1, 0, 2, 2))], [(2, occ.addRectangle(0, -1, 0, 1, 1))])
        name_parts(2, {"body": rest}, {"notch": lambda x, y, z: max(abs(x), abs(y)) < 1, "outer": rest})


def plate() -> None:
    with model("plate", 2, 0.06):
        halves = [(2, occ.addRectangle(x, 0, 0, 1, 1)) for x in (0, 1)]
        holes = [(2, occ.addDisk(x, y, 0, r, r)) for x, y, r in ((0.5, 0.5, 0.2), (1.4, 0.3, 0.12), (1.6, 0.7, 0.15))]
        occ.fragment(occ.cut(halves, holes)[0], [])
        sides = {"left": at(0, 0), "right": at(0, 2), "bottom": at(1, 0), "top": at(1, 1), "holes": rest}
        name_parts(2, {"steel": lambda x, y, z: x < 1, "copper": rest}, sides)


def cube() -> None:
    with model("cube", 3, 0.25):
        occ.addBox(0, 0, 0, 1, 1, 1)
        names = ("left", "right", "front", "back", "bottom", "top")
        name_parts(3, {"cube": rest}, {name: at(*divmod(i, 2)) for i, name in enumerate(names)})


def fichera() -> None:
    with model("fichera", 3, 0.4):
        occ.cut([(3, occ.addBox(-1, -1, -1, 2, 2, 2))], [(3, occ.addBox(0, 0, 0, 1, 1, 1))])
        name_parts(3, {"body": rest}, {"notch": lambda *centre: max(np.abs(centre)) < 1, "outer": rest})


def bracket() -> None:
    with model("bracket", 3, 0.16):
        legs, _ = occ.fuse([(3, occ.addBox(0, 0, 0, 2, 1, 0.25))], [(3, occ.addBox(0, 0, 0, 0.25, 1, 1.5))])
        holes = [(3, occ.addCylinder(1.4, 0.5, 0, 0, 0, 1, 0.25)), (3, occ.addCylinder(0, 0.5, 1, 1, 0, 0, 0.2))]
        occ.cut(legs, holes)
        in_holes: Test = lambda *centre: centre in ((1.4, 0.5, 0.125), (0.125, 0.5, 1))  # noqa: E731
        name_parts(3, {"bracket": rest}, {"wall": at(0, 0), "tip": at(0, 2), "holes": in_holes, "free": rest})


def result() -> None:
    """The plate's mesh with a temperature and its flux, stored as a solver would store them."""
    mesh = meshio.gmsh.read(HERE / "plate.msh")
    x, y, _ = mesh.points.T
    wave, slope = np.sin(np.pi * y), np.pi * np.cos(np.pi * y)
    fields = {"T": 20 + 80 * np.exp(-x) * wave, "flux": (80 * np.exp(-x) * [wave, -slope, 0 * x]).T}
    meshio.vtu.write(HERE / "result.vtu", meshio.Mesh(mesh.points, {"triangle": mesh.cells_dict["triangle"]}, fields))


if __name__ == "__main__":
    for make in (interval, grid, lshape, plate, cube, fichera, bracket, result):
        make()
