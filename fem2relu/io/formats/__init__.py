"""One reader for each family of formats. meshio and its peers do the parsing; these guard where they misread."""

import re
from importlib import import_module
from pathlib import Path

from fem2relu.errors import FileError
from fem2relu.io.meshes.contents import Contents
from fem2relu.io.reading import check_file, check_size, explained
from fem2relu.support.files import PathLike

_READERS = {
    "gmsh": "msh msh2 msh4",
    "vtk_xml": "vtu pvtu pvd vtp pvtp vts pvts vtr pvtr vti pvti",
    "vtk_legacy": "vtk",
    "xdmf": "xdmf xmf",
    "exodus": "e exo ex2 exii g gen",
    "abaqus": "inp",
    "med": "med rmed",
    "medit": "mesh meshb",
    "su2": "su2",
    "nastran": "bdf fem nas",
    "others": "avs cgns dat dato ele f3grid h5m hmf mdpa node obj off ply post stl tec ugrid vol xml",
}
_BY_SUFFIX = {f".{suffix}": module for module, suffixes in _READERS.items() for suffix in suffixes.split()}


def _suffix(path: Path) -> str:
    # MOOSE starts out.e-s002 when the mesh has changed.
    return re.sub(r"-s\d+$", "", path.suffix.lower())


def is_mesh_file(path: PathLike) -> bool:
    """Has it the suffix of a mesh format? .dat is far more often a table than Tecplot."""
    return _suffix(Path(path)) in _BY_SUFFIX.keys() - {".dat"}


def read(path: Path) -> Contents:
    with explained(path):
        check_file(path)
        if _suffix(path) not in _BY_SUFFIX:
            raise FileError(_unknown(path))
        contents: Contents = import_module(f"{__name__}.{_BY_SUFFIX[_suffix(path)]}").read(path)
        points = contents.mesh.points
        if points.ndim != 2 or not len(points) or not 1 <= points.shape[1] <= 3:
            raise FileError("there are no points with 1 to 3 coordinates. Mesh the geometry, and export it again.")
        check_size(points=len(points), cells=sum(len(block.ids) for block in contents.mesh.blocks))
        return contents


def _unknown(path: Path) -> str:
    if re.search(r"\.(e|exo)\.\d+\.\d+$", path.name):
        return "this is one piece of a parallel Exodus result. Join the pieces with epu."
    hints = {
        ".geo": "this is a gmsh script, not a mesh. Mesh it: gmsh -2 (or -3) writes a .msh file.",
        ".h5": "this holds only arrays. Give the .xdmf file that describes them.",
        ".vtm": "this is a set of blocks. In ParaView, apply Merge Blocks, and save the result as .vtu.",
        ".gz": "this is compressed. Unpack it first.",
    }
    known = f"the suffix is none of {' '.join(_BY_SUFFIX)}. If ParaView opens the file, save it there as .vtu."
    return hints.get(path.suffix.lower(), known)
