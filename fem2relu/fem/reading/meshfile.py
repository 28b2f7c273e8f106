"""Reading gmsh and VTU files of plain simplices."""

from pathlib import Path
from typing import Any

import numpy as np

from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.files import PathLike

SIMPLICES = ("vertex", "line", "triangle", "tetra")


def _read(path: PathLike) -> tuple[Mesh, dict[str, Any]]:
    import meshio

    file = (meshio.gmsh if Path(path).suffix == ".msh" else meshio.vtu).read(path)
    dim = max(block.dim for block in file.cells)
    cells, parts = file.cells_dict, {k: v for k, v in file.cell_sets_dict.items() if ":" not in k}
    top, facet = SIMPLICES[dim], SIMPLICES[dim - 1]
    boundaries = {name: cells[facet][rows[facet]] for name, rows in parts.items() if facet in rows}
    regions = {name: rows[top].astype(np.int64) for name, rows in parts.items() if top in rows}
    mesh = Mesh(file.points[:, :dim], cells[top], boundaries=boundaries, regions=regions, origin=Origin(str(path)))
    return mesh, file.point_data


def read_mesh(path: PathLike, *, split: bool = False, seams: str | None = None) -> Mesh:
    return _read(path)[0]


def read_function(path: PathLike, field: str, *, split: bool = False) -> Any:
    from fem2relu.fem.function import FEFunction

    mesh, fields = _read(path)
    return FEFunction(mesh, fields[field])
