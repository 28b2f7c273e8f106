"""Reading and cleaning a file, beside meshio's bare read and beside compiling the mesh."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import meshio
import numpy as np
from shapes import lshape

import fem2relu as f2r
from benchmarks.harness import Table, seconds
from fem2relu.io.points import read_points


def _cases() -> Iterator[tuple[str, str, meshio.Mesh]]:
    def mesh(points: np.ndarray, cells: np.ndarray) -> meshio.Mesh:
        kind = "triangle" if points.shape[1] == 2 else "tetra"
        padded = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
        return meshio.Mesh(padded, {kind: cells}, {"u": np.sin(5 * padded[:, 0])})

    yield "2D, small", "vtu", mesh(*lshape(18))
    points, cells = lshape(577)
    yield "2D", "vtu", mesh(points, cells)
    yield "2D", "gmsh", mesh(points, cells)
    yield "2D, single precision", "vtu", mesh(points.astype(np.float32), cells)
    points, cells = lshape(236)
    yield "2D, points stored per cell", "vtu", mesh(points[cells].reshape(-1, 2), np.arange(cells.size).reshape(-1, 3))
    yield "3D", "vtu", mesh(*lshape(24, 3))


def _meshes(folder: Path) -> Table:
    rows = []
    for name, kind, mesh in _cases():
        path, module = folder / ("mesh.msh" if kind == "gmsh" else "mesh.vtu"), getattr(meshio, kind)
        module.write(path, mesh, **({"compression": None} if kind == "vtu" else {}))
        u = f2r.read_function(path)
        f2r.compile(u)
        bare = seconds(lambda: module.read(path))  # noqa: B023
        whole = seconds(lambda: f2r.read_function(path))  # noqa: B023
        compiling = seconds(lambda: f2r.compile(u))  # noqa: B023
        rows.append((name, kind, len(mesh.points), bare, whole, compiling, (whole - bare) / compiling))
    return Table(
        "Reading a result file",
        "Binary files of an L-shape with moved nodes and one field, in seconds. `read_function` reads, cleans and "
        "validates. The last column is its time beyond meshio's, over that of `compile`.",
        ("mesh", "format", "points", "meshio", "read_function", "compile", "ratio"),
        rows,
    )


def _points(folder: Path) -> Table:
    path, rows = folder / "points.csv", []
    np.savetxt(path, np.random.default_rng(0).random((1_000_000, 2)), "%.10f", ",", header="x,y", comments="")
    peer = seconds(lambda: np.loadtxt(path, delimiter=",", skiprows=1))
    for name in ("commas", "semicolons and decimal commas"):
        own = seconds(lambda: read_points(path, 2))
        rows.append((name, own, own / peer))
        path.write_text(path.read_text().replace(",", ";").replace(".", ","))
    return Table(
        "Reading points for eval",
        "A million rows of two columns with a header. The ratio is to `numpy.loadtxt` on the table with commas.",
        ("table", "seconds", "ratio"),
        rows,
    )


def tables() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        yield _meshes(Path(folder))
        yield _points(Path(folder))
