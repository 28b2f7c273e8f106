"""Reading and cleaning a file, beside meshio's bare read and beside compiling the mesh."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import meshio
import numpy as np
from shapes import lshape

import fem2relu as f2r
from benchmarks.harness import Table, seconds
from fem2relu.io.points import points_in


def _result(points: np.ndarray, cells: np.ndarray) -> meshio.Mesh:
    """The mesh with three coordinates and one field, as a solver would save it."""
    cell_type = "triangle" if points.shape[1] == 2 else "tetra"
    padded = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    return meshio.Mesh(padded, {cell_type: cells}, {"u": np.sin(5 * padded[:, 0])})


def _cases() -> Iterator[tuple[str, str, meshio.Mesh]]:
    """The name, the format and the contents of each file."""
    yield "2D, small", "vtu", _result(*lshape(18))
    points, cells = lshape(577)  # a million points
    yield "2D", "vtu", _result(points, cells)
    yield "2D", "gmsh", _result(points, cells)
    yield "2D, single precision", "vtu", _result(points.astype(np.float32), cells)
    points, cells = lshape(236)  # a million corners of cells
    separate_cells = np.arange(cells.size).reshape(cells.shape)
    yield "2D, points stored per cell", "vtu", _result(points[cells].reshape(-1, 2), separate_cells)
    yield "3D", "vtu", _result(*lshape(24, 3))


def _meshes(folder: Path) -> Table:
    """For each case, the times of meshio's read, of `read_function` and of `compile`."""
    rows = []
    for name, format_name, mesh in _cases():
        if format_name == "gmsh":
            path = folder / "mesh.msh"
            meshio.gmsh.write(path, mesh)
        else:
            path = folder / "mesh.vtu"
            meshio.vtu.write(path, mesh, compression=None)
        u = f2r.read_function(path)
        f2r.compile(u)
        bare = seconds(partial(getattr(meshio, format_name).read, path))
        whole = seconds(partial(f2r.read_function, path))
        compiling = seconds(partial(f2r.compile, u))
        rows.append((name, format_name, len(mesh.points), bare, whole, compiling, (whole - bare) / compiling))
    return Table(
        "Reading a result file",
        "Binary files of an L-shape with moved nodes and one field, in seconds. `read_function` reads, cleans and "
        "validates. The last column is its time beyond meshio's, over that of `compile`.",
        ("mesh", "format", "points", "meshio", "read_function", "compile", "ratio"),
        rows,
    )


def _points(folder: Path) -> Table:
    """The time of `points_in` on one table, in two spellings."""
    path = folder / "points.csv"
    np.savetxt(path, np.random.default_rng(0).random((1_000_000, 2)), "%.10f", ",", header="x,y", comments="")
    peer = seconds(lambda: np.loadtxt(path, delimiter=",", skiprows=1))
    rows = []
    for name in ("commas", "semicolons and decimal commas"):
        own = seconds(lambda: points_in(path, 2))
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
