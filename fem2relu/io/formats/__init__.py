"""The table of mesh formats, and one reader for each.

To add a format, write a module here with a function `read(path: Path) -> FileContents`, and give it a row in `FORMATS`.
A reader need not catch its parser's errors or name the file in its own: `read_contents` sees to both.
"""

import re
import sys
from importlib import import_module
from pathlib import Path

from fem2relu.errors import FileError, InputError, LimitError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.named_steps import with_named_steps
from fem2relu.io.reading import check_file, check_size, explained
from fem2relu.support.files import PathLike

#: Each module of this package that reads a format, with that format's suffixes.
#: A module is imported only when it is needed, since HDF5 and netCDF are slow to load.
FORMATS = {
    "gmsh": ".msh .msh2 .msh4",
    "gmsh_pos": ".pos",
    "vtk_xml": ".vtu .pvtu .vtp .pvtp .vts .pvts .vtr .pvtr .vti .pvti .vtm .vtpd .vtpc",
    "vtk_series": ".pvd",
    "vtk_legacy": ".vtk",
    "vtk_hdf": ".vtkhdf .hdf",
    "vtx": ".bp",
    "xdmf": ".xdmf .xmf",
    "exodus": ".e .exo .ex2 .exii .g .gen",
    "abaqus": ".inp",
    "frd": ".frd",
    "ugrid_netcdf": ".nc .nc4",
    "med": ".med .rmed",
    "medit": ".mesh .meshb",
    "su2": ".su2",
    "nastran": ".bdf .fem .nas",
    "netgen": ".vol",
    "dolfin": ".xml",
    "tecplot": ".dat .tec",
    "tetgen": ".ele .node",
    "kratos": ".mdpa",
}
#: The formats that are taken as meshio reads them, by the names of meshio's packages. minor.py serves all of them.
MINOR_FORMATS = {
    "avsucd": ".avs",
    "cgns": ".cgns",
    "flac3d": ".f3grid",
    "h5m": ".h5m",
    "hmf": ".hmf",
    "obj": ".obj",
    "off": ".off",
    "permas": ".dato .post",
    "ply": ".ply",
    "stl": ".stl",
    "ugrid": ".ugrid",
}
_FORMAT_OF_SUFFIX = {
    suffix: name for name, suffixes in (FORMATS | MINOR_FORMATS).items() for suffix in suffixes.split()
}

#: What to tell the user about files that are often mistaken for meshes.
_ADVICE = {
    ".geo": "this is a gmsh script, not a mesh. Mesh it: gmsh -2 (or -3) writes a .msh file.",
    ".h5": "this holds only arrays. Give the .xdmf file that describes them.",
    ".gz": "this is compressed. Unpack it first.",
}
#: The modules and classes of the data sets that are read from memory.
_MESHIO_MESH = ("meshio", "Mesh")
_VTK_DATA = ("vtkmodules.vtkCommonDataModel", "vtkDataObject")


def is_mesh_file(path: PathLike) -> bool:
    """Whether the path has the suffix of a mesh format. .dat does not count: it is far more often a table."""
    suffix = _suffix(Path(path))
    return suffix in _FORMAT_OF_SUFFIX and suffix != ".dat"


def read_contents(path: Path) -> FileContents:
    """What the file holds, read in the format that its suffix stands for."""
    with explained(path):
        name = _FORMAT_OF_SUFFIX.get(_suffix(path))
        # ADIOS2 writes a folder.
        if not (name == "vtx" and path.is_dir()):
            check_file(path)
        if name is None:
            raise _unknown_format(path)
        contents: FileContents
        if name in FORMATS:
            contents = import_module(f"{__name__}.{name}").read(path)
        else:
            contents = import_module(f"{__name__}.minor").read(path, name)
        return _finished(contents)


def is_data_set(candidate: object) -> bool:
    """Whether this is a meshio.Mesh, or a data set of VTK or PyVista."""
    return _is_instance(candidate, *_MESHIO_MESH) or _is_instance(candidate, *_VTK_DATA)


def contents_of(dataset: object) -> FileContents:
    """A copy of what a meshio.Mesh holds, or a data set of VTK or PyVista. Its blocks are the parts of one mesh."""
    kind = type(dataset).__name__
    if not is_data_set(dataset):
        raise InputError(f"Give a meshio.Mesh, or a data set of VTK or PyVista, not an object of the type {kind}.")
    try:
        if _is_instance(dataset, *_VTK_DATA):
            return _finished(import_module(f"{__name__}.vtk_objects").object_contents(dataset))
        return _finished(import_module(f"{__name__}.from_meshio").meshio_contents(dataset))
    except (InputError, LimitError):
        raise
    except FileError as error:
        raise InputError(str(error)) from error
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"the arrays of this {kind} do not fit together ({error}). Correct them.") from error


def _is_instance(candidate: object, module: str, class_name: str) -> bool:
    """As `isinstance`, without importing the module. If nobody has, there is no such object."""
    return isinstance(candidate, getattr(sys.modules.get(module), class_name, ()))


def _finished(contents: FileContents) -> FileContents:
    """The contents with their final names, once they are known to have points and to be within the limits."""
    points = contents.mesh.points
    if points.ndim != 2 or not len(points) or not 1 <= points.shape[1] <= 3:
        raise FileError("there are no points with 1 to 3 coordinates. Mesh the geometry, and export it again.")
    check_size(points=len(points), cells=sum(len(cell_block.ids) for cell_block in contents.mesh.cell_blocks))
    return with_named_steps(contents.with_short_names())


def _suffix(path: Path) -> str:
    """The suffix in lower case. That of out.e-s002, which MOOSE starts when the mesh has changed, is .e."""
    return re.sub(r"-s\d+$", "", path.suffix.lower())


def _unknown_format(path: Path) -> FileError:
    """The error for a file whose suffix is in neither table."""
    if re.search(r"\.(e|exo)\.\d+\.\d+$", path.name):
        return FileError("this is one piece of a parallel Exodus result. Join the pieces with epu.")
    known = " ".join(sorted(_FORMAT_OF_SUFFIX))
    general = f"the suffix is none of {known}. If ParaView opens the file, save it there as .vtu."
    return FileError(_ADVICE.get(path.suffix.lower(), general))
