"""Preparing a copy of a file's mesh with more fields, for ParaView."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.cell_blocks import merged_blocks
from fem2relu.geometry.splitting import split_cells, with_centres
from fem2relu.io.contents.fields import Snapshot
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.meshes.centres import NO_CENTRES
from fem2relu.io.meshes.file_cells import file_origin
from fem2relu.io.meshes.polygons import refusal_of_cell, with_convex_as
from fem2relu.io.meshes.polyhedra import cut_polyhedra
from fem2relu.io.vtu import plain_cell_type
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats


def copy_with_fields(original: Snapshot, values: Mapping[str, ArrayLike]) -> Snapshot:
    """`original` with the further fields `values`, as `write_snapshot` takes it. The points keep their order.

    Cells that cannot be written as they are get cut into simplices. An old field that has the name of a new one gets
    the suffix _original.
    """
    raw = original.mesh
    new_fields = _joined_components(values, len(raw.points))
    old_fields = _renamed_apart(original.values, new_fields)
    points = np.pad(as_floats(raw.points, "The points"), ((0, 0), (0, 3 - raw.points.shape[1])))
    cell_blocks = merged_blocks(raw.cell_blocks)
    if not all(cells is None or cells.refers_within(len(points)) for cells in (*cell_blocks, raw.polyhedra)):
        raise LookupError("a cell refers to a point that is not there")

    cell_blocks = with_convex_as("polygon", points, cell_blocks)
    inner_centres = NO_CENTRES
    if raw.polyhedra is not None:
        refusal = partial(refusal_of_cell, file_origin(raw, ""), points)
        cones, _, inner_centres = cut_polyhedra(points, raw.polyhedra, refusal)
        cell_blocks += merged_blocks(cones)
    points = inner_centres.after(points)
    plain = [cell_block for cell_block in cell_blocks if plain_cell_type(cell_block)]
    others = [cell_block for cell_block in cell_blocks if not plain_cell_type(cell_block)]
    simplices, centres = split_cells(points[:, : raw.points.shape[1]], others)
    cell_data = {name: _vtk_array(array) for name, array in raw.cell_data.items() if len(array) == raw.cell_count}
    fields = {
        name: with_centres(inner_centres.after(_vtk_array(array)), centres)
        for name, array in (old_fields | new_fields).items()
    }
    return Snapshot(RawMesh(with_centres(points, centres), plain + simplices, cell_data=cell_data), fields)


def _renamed_apart(old_fields: Mapping[str, Stored], new_names: Collection[str]) -> dict[str, Stored]:
    """The old fields, with _original after each that has one of `new_names`, as often as a free name takes."""
    taken = {*old_fields, *new_names}
    renamed = {}
    for old_name, values in old_fields.items():
        name = old_name
        while old_name in new_names and name in taken:
            name += "_original"
        taken.add(name)
        renamed[name] = values
    return renamed


def _vtk_array(array: Stored) -> Stored:
    """The array as (rows,) or (rows, components), with NaN for masked entries and numbers for truth values."""
    if np.ma.isMaskedArray(array) or array.dtype.kind == "b":
        array = as_floats(array, "Values")
    return array.reshape(len(array), -1) if array.size > len(array) else array.ravel()


def _joined_components(values: Mapping[str, ArrayLike], point_count: int) -> dict[str, Floats]:
    """The fields as (points, components), in which flux[0], flux[1] and so on are one vector, flux, again."""
    stems = {name: re.sub(r"\[[^][]+\]$", "", name) for name in values}
    component_counts = Counter(stems.values())
    columns = defaultdict(list)
    for name, given in values.items():
        array = as_floats(given, f"The values of {name!r}")
        if array.shape[:1] != (point_count,):
            raise InputError(f"{name!r} has shape {array.shape}. Give one row for each of the {point_count:,} points.")
        # The brackets of a single name, such as p[Pa], are part of it.
        is_component = component_counts[stems[name]] > 1 and stems[name] != name
        columns[stems[name] if is_component else re.sub(r"\[\d+\]$", "", name)].append(array.reshape(point_count, -1))
    return {name: np.hstack(arrays) for name, arrays in columns.items()}
