"""The fields of a MED file.

A field has steps. A step has values at nodes (NOE), at the nodes of the cells of each type (NOE.TR3), or on cells
(MAI.TR3). Each of those has an array for all nodes or cells, or arrays for the parts of them that profiles list.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.cell_node_values import from_cell_nodes
from fem2relu.io.contents.field_names import ON_CELLS
from fem2relu.io.contents.fields import FieldSeries, Snapshot
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats.med_arrays import array, children, opened, table
from fem2relu.support.arrays import Ints

_NO_PROFILE = "MED_NO_PROFILE_INTERNAL"
#: The number of the step of a field that does not change.
_NO_STEP = -1


def read_fields(
    path: Path, file: h5py.File, mesh: RawMesh, cell_blocks: Mapping[str, CellBlock]
) -> dict[str, FieldSeries]:
    """The nodal fields, and the number of components of the others. `cell_blocks` has the mesh's blocks by type."""
    fields = {}
    for name, field in children(file, "CHA").items():
        try:
            components = int(field.attrs["NCO"])
            if "MAI" not in field.attrs:
                fields[name] = FieldSeries.unusable(f"{name!r} is in the layout of MED 2. Convert it with medimport.")
                continue
            steps = sorted(field.values(), key=lambda step: (step.attrs["NDT"], step.attrs["NOR"]))
            nodal_steps = [step for step in steps if any(place.startswith("NOE") for place in step)]
            if nodal_steps:
                fields[name] = _series(path, name, nodal_steps, mesh, cell_blocks)
            elif any(map(len, steps)):
                fields[name + ON_CELLS] = FieldSeries.unusable(f"{name!r} is given per cell.", components, "cells")
        except (KeyError, OSError, RuntimeError, TypeError, ValueError):
            fields[name] = FieldSeries.unusable(f"the description of {name!r} is incomplete. Write the field again.")
    return fields


def _series(
    path: Path, name: str, steps: list[h5py.Group], mesh: RawMesh, cell_blocks: Mapping[str, CellBlock]
) -> FieldSeries:
    """The field with these steps. An only step counts as steady if it is at time 0, or has no number."""
    components = int(steps[0].parent.attrs["NCO"])
    whole_numbers = all(part["CO"].dtype.kind in "iu" for place in steps[0].values() for part in place.values())
    times = tuple(float(step.attrs["PDT"]) for step in steps)
    if times == (0,) or (len(steps) == 1 and steps[0].attrs["NDT"] == _NO_STEP):
        times = ()
    step_paths = [step.name for step in steps]

    def load(step: int) -> Snapshot:
        with opened(path) as file:
            parts = list(_values_at_points(name, file[step_paths[step]], components, len(mesh.points), cell_blocks))
        points, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        if np.array_equal(points, np.arange(len(mesh.points))):
            return Snapshot(mesh, {name: values})
        return from_cell_nodes(mesh, name, points, values)

    return FieldSeries(components, whole_numbers, times, load)


def _values_at_points(
    name: str, step: h5py.Group, components: int, point_count: int, cell_blocks: Mapping[str, CellBlock]
) -> Iterator[tuple[Ints, Stored]]:
    """Points (n,) of the mesh, which may be repeated, and the values (n, components) that a step gives them."""
    owners: dict[str, Ints]
    if "NOE" in step:
        owners = {"NOE": np.arange(point_count)[:, None]}
    else:
        # The values on facets would only repeat those of the cells, or belong to another field, such as a load.
        given = {place: cell_blocks[place.removeprefix("NOE.")] for place in step if place.startswith("NOE.")}
        dim = max(cell_block.dim for cell_block in given.values())
        owners = {place: cell_block.nodes for place, cell_block in given.items() if cell_block.dim == dim}
    for place, nodes in owners.items():
        for profile, part in step[place].items():
            points = (nodes if profile == _NO_PROFILE else nodes[_profile(step.file, profile, len(nodes))]).ravel()
            if part["CO"].size != len(points) * components:
                raise FileError(
                    f"{name!r} has {part['CO'].size // components:,} values for {len(points):,} nodes. Values at "
                    "several points of a section are not supported: extract one layer, and project it onto the nodes."
                )
            yield points, table(part["CO"], components)


def _profile(file: h5py.File, name: str, count: int) -> Ints:
    """The positions from 0 that a profile lists among `count` nodes or cells."""
    rows = array(file["PROFILS"][name]["PFL"]).astype(np.int64) - 1
    if not ((rows >= 0) & (rows < count)).all():
        raise LookupError(f"the profile {name} lists nodes or cells that do not exist")
    return rows
