"""The UGRID conventions for netCDF, which models of coasts, rivers and the atmosphere follow.

A variable with the cf_role mesh_topology names the arrays of a mesh. A field is any other variable that has the
dimension of that mesh's nodes or cells. Its dimension of time gives the steps, and any others give components.
"""

from collections.abc import Mapping
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
from netCDF4 import Dataset, Variable

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot, distinct_fields
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.formats import exodus
from fem2relu.io.formats.declared import check_stored
from fem2relu.io.formats.netcdf_files import check_not_cut_off, opened
from fem2relu.io.formats.ugrid_meshes import UgridMesh, attribute, read_mesh
from fem2relu.io.reading import check_size
from fem2relu.support.text import listed

#: The attributes of any variable that name others, which are then no fields.
_REFERENCES = ("bounds", "node_id", "node_long_name")


def read(path: Path) -> FileContents:
    """The mesh of the highest dimension, and the fields of all meshes. Steps are read when they are asked for."""
    check_not_cut_off(path)
    with opened(path) as file:
        topologies = [
            variable for variable in file.variables.values() if attribute(variable, "cf_role") == "mesh_topology"
        ]
        if topologies:
            return _contents(path, file, topologies)
        is_exodus = "num_nodes" in file.dimensions
    if not is_exodus:
        raise FileError(
            "no variable has the cf_role mesh_topology, so this does not follow UGRID. "
            "Convert it, as with xugrid, or save it as .vtu in ParaView."
        )
    return exodus.read(path)


def _contents(path: Path, file: Dataset, topologies: list[Variable]) -> FileContents:
    meshes: dict[str, UgridMesh] = {}
    refusals: dict[str, FileError] = {}
    for topology in topologies:
        try:
            meshes[topology.name] = read_mesh(path, file, topology)
        except FileError as error:
            refusals[topology.name] = error
    if not meshes:
        raise next(iter(refusals.values()))

    # The arrays of the meshes are named in the attributes of their topologies.
    own = [(variable, name) for variable in topologies for name in variable.ncattrs()]
    named = own + [(variable, name) for variable in file.variables.values() for name in _REFERENCES]
    taken = {word for variable, name in named if name != "long_name" for word in attribute(variable, name).split()}
    fields = []
    for name, variable in file.variables.items():
        is_numeric = np.dtype(variable.dtype).kind in "biuf"
        is_field = is_numeric and name not in (*taken, *file.dimensions) and not attribute(variable, "cf_role")
        if is_field and (series := _series(path, file, variable, meshes, refusals)):
            fields.append((name, series))

    chosen = max(meshes, key=lambda name: meshes[name].raw.dim)
    names = [topology.name for topology in topologies]
    notes = [f"Took the mesh {chosen!r} of {listed(names)}. Each field is on its own."] if len(names) > 1 else []
    return FileContents(meshes[chosen].raw.with_notes(*notes), distinct_fields(fields))


def _series(
    path: Path, file: Dataset, variable: Variable, meshes: Mapping[str, UgridMesh], refusals: Mapping[str, FileError]
) -> FieldSeries | None:
    """The field of a variable, or None if it is on no mesh."""
    name = variable.name
    mesh_name = attribute(variable, "mesh")
    if mesh_name in refusals:
        return FieldSeries.unusable(f"{name!r}: {refusals[mesh_name]}")
    places = [
        (mesh.raw, location, dimension)
        for mesh in ([meshes[mesh_name]] if mesh_name in meshes else meshes.values())
        for location, dimension in mesh.dimensions.items()
        if dimension in variable.dimensions
    ]
    if not places:
        where = attribute(variable, "location_index_set") or attribute(variable, "location")
        reason = f"{name!r} has the location {where!r}, and only fields on all nodes or all cells are read. Average it."
        return FieldSeries.unusable(reason, location="cells") if where else None

    mesh, location, dimension = places[0]
    time = next((own for own in variable.dimensions if own != dimension and _is_time(file, own)), None)
    sizes = {own: size for own, size in zip(variable.dimensions, variable.shape, strict=True) if own != time}
    if not variable.size:
        return FieldSeries.unusable(f"{name!r} has no values yet. Let the model write a step.", location=location)
    components = prod(sizes.values()) // sizes[dimension]
    is_whole = np.dtype(variable.dtype).kind != "f" and not {"scale_factor", "add_offset"} & {*variable.ncattrs()}
    load = partial(_read_step, path, mesh, name, dimension, time)
    return FieldSeries(components, is_whole, _times(path, file, time) if time else (), load, location)


def _is_time(file: Dataset, dimension: str) -> bool:
    """Whether the steps run along this dimension, by its name, by its lack of an end, or by its coordinates."""
    variable = file.variables.get(dimension)
    if variable is not None and (attribute(variable, "axis") == "T" or " since " in attribute(variable, "units")):
        return True
    return "time" in dimension.lower() or file.dimensions[dimension].isunlimited()


def _times(path: Path, file: Dataset, dimension: str) -> tuple[float, ...]:
    """The coordinates along a dimension, in the file's own unit, or else 0, 1, 2 and so on."""
    count = len(file.dimensions[dimension])
    check_stored(path, count * np.dtype(float).itemsize)
    variable = file.variables.get(dimension)
    if variable is None or variable.shape != (count,) or np.dtype(variable.dtype).kind not in "iuf":
        return tuple(map(float, range(count)))
    return tuple(np.ma.filled(variable[:].astype(float), np.nan).tolist())


def _read_step(path: Path, mesh: RawMesh, name: str, dimension: str, time: str | None, step: int) -> Snapshot:
    """One step of the variable `name`, with a row along `dimension`. Fill values are masked."""
    with opened(path) as file:
        variable = file[name]
        count = variable.size // (len(file.dimensions[time]) if time else 1)
        check_size(values=count)
        check_stored(path, count * np.dtype(variable.dtype).itemsize)
        values = variable[tuple(step if own == time else slice(None) for own in variable.dimensions)]
        values = np.moveaxis(values, [own for own in variable.dimensions if own != time].index(dimension), 0)
    return Snapshot(mesh, {name: values.reshape(len(values), -1)})
