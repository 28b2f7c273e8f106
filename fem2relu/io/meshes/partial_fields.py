"""Fields that lack some values: which cells have all of theirs, and a field that is given at the corners alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.reference_cells import in_reference_order, reference_nodes
from fem2relu.io.contents.fields import Location
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.meshes.file_cells import corner_count, highest_cells
from fem2relu.support.arrays import Bools
from fem2relu.support.checks import as_floats
from fem2relu.support.text import counted, listed

#: What programs write where there is no value: netCDF's default, and the largest number of each type.
_FILL_VALUES = np.array([9.969209968386869e36, np.finfo(np.float32).max, np.finfo(np.float64).max])
# Text may have rounded those by this share.
_FILL_ROUNDING = 1e-5


class StoredField(NamedTuple):
    """One step of one field, as the file holds it."""

    name: str
    location: Location
    #: As `check_length` gives them.
    values: Stored

    def on(self, cell_block: CellBlock, array: Stored) -> Stored:
        """(cells, 1 or size, ...): the rows of `array`, which is laid out as `values` is, for cells of the file."""
        if self.location == "nodes":
            return array[cell_block.nodes]
        if self.location == "cells":
            return array[cell_block.ids, None]
        return array[cell_block.ids, : cell_block.size]


class FieldsOnPart(NamedTuple):
    """Fields, and the cells of a file on which all of them have all their values."""

    fields: list[StoredField]
    #: Those cells, in any dimension. If they are a part of the mesh, the cells of lower dimensions stay with them.
    cell_blocks: list[CellBlock]
    #: Whether that is less than the whole mesh.
    is_part: bool
    notes: list[str]


def cells_with_values(
    raw: RawMesh, origin: Origin, cell_blocks: list[CellBlock], given: Sequence[StoredField]
) -> FieldsOnPart:
    """The cells of the highest dimension among those of `cell_blocks` that lack no value of the fields."""
    top = highest_cells(cell_blocks)
    fields = []
    gaps = []
    notes = []
    for field in given:
        is_missing = _missing_rows(field.values)
        if is_missing.any() and _is_at_corners_alone(field, is_missing, top):
            field = _from_corners(raw, origin, field, top)
            is_missing = _missing_rows(field.values)
            notes.append(f"{field.name!r} has values at the corners of the cells alone, so it has degree 1.")
        fields.append(field)
        if is_missing.any():
            gaps.append((field, is_missing))
    notes = list(dict.fromkeys(notes))

    incomplete = [field.name for field, mask in gaps if any(_lacks(field, mask, block).any() for block in top)]
    if not incomplete:
        return FieldsOnPart(fields, cell_blocks, False, notes)
    complete = merged_blocks(
        block.select(~np.any([_lacks(field, mask, block) for field, mask in gaps], axis=0))
        for block in cell_blocks
        if block.dim
    )
    names = listed(dict.fromkeys(incomplete))
    if not complete:
        raise origin.error(
            f"no cell has all the values of {names}: they are missing or not a number. "
            "Choose another field or step, or take fields that live on different cells one at a time."
        )
    kept = highest_cells(complete)
    lower = [cell_block for cell_block in cell_blocks if cell_block.dim < kept[0].dim]
    return FieldsOnPart(fields, kept + lower, True, [*notes, _note_on_part(origin, top, kept, names)])


def _note_on_part(origin: Origin, top: Sequence[CellBlock], kept: Sequence[CellBlock], names: str) -> str:
    """What the mesh's cells `top` have lost, if only the cells `kept` have all values of the fields `names`."""
    all_ids, kept_ids = (np.concatenate([cell_block.ids for cell_block in blocks]) for blocks in (top, kept))
    if kept[0].dim < top[0].dim:
        cells = counted(len(kept_ids), f"{kept[0].dim}D cell")
        return f"Kept the {cells} with values of {names}. No {top[0].dim}D cell has all."
    lost = all_ids[~np.isin(all_ids, kept_ids)]
    cells = counted(len(lost), "cell", origin.cell(lost.min()))
    return f"Left out {cells} where a value of {names} is missing or not a number, and kept {len(kept_ids):,}."


def _missing_rows(values: Stored) -> Bools:
    """Marks the rows, along all axes but the last, with an entry that is masked, NaN or a fill value."""
    numbers = np.ma.getdata(values)
    is_missing = np.ma.getmaskarray(values)
    # Negated, so that NaN passes too.
    if numbers.dtype.kind == "f" and not float(abs(numbers).max(initial=0)) < _FILL_VALUES[0] / 2:
        is_missing = is_missing | np.isnan(numbers)
        for fill_value in _FILL_VALUES:
            is_missing |= abs(abs(numbers) / fill_value - 1) < _FILL_ROUNDING
    return np.asarray(is_missing.any(axis=-1))


def _lacks(field: StoredField, is_missing: Bools, cell_block: CellBlock) -> Bools:
    """(cells,): marks those that lack a value of the field."""
    if field.location == "cell nodes" and (cell_block.size > is_missing.shape[1] or cell_block.shape == "polyhedron"):
        return np.ones(len(cell_block.ids), bool)
    if field.location != "nodes":
        # The sides that markers add have ids past the field's last row.
        lacks = cell_block.ids >= len(is_missing)
        lacks[~lacks] = field.on(cell_block.select(~lacks), is_missing).any(axis=1)
        return lacks
    return np.asarray(field.on(cell_block, is_missing).any(axis=1))


def _is_at_corners_alone(field: StoredField, is_missing: Bools, cell_blocks: Sequence[CellBlock]) -> bool:
    """Whether a nodal field has values at no other node than corners, as the pressure of mixed elements has."""
    if field.location != "nodes":
        return False
    has_values = [
        (~is_missing[block.nodes], corner_count(block)) for block in cell_blocks if block.size > corner_count(block)
    ]
    at_other_nodes = any(has_value[:, corners:].any() for has_value, corners in has_values)
    return not at_other_nodes and any(has_value[:, :corners].all(axis=1).any() for has_value, corners in has_values)


def _from_corners(raw: RawMesh, origin: Origin, field: StoredField, cell_blocks: Sequence[CellBlock]) -> StoredField:
    """The nodal field with the values between the corners of each cell filled in, where all its corners have one."""
    points = np.nan_to_num(as_floats(raw.points, "The points"), posinf=0, neginf=0)
    values = np.where(_missing_rows(field.values)[:, None], np.nan, as_floats(field.values, "The values"))
    for cell_block in cell_blocks:
        corners = corner_count(cell_block)
        cells = cell_block.nodes[np.isfinite(values[cell_block.nodes[:, :corners]]).all(axis=(1, 2))]
        if cell_block.size == corners or not len(cells):
            continue
        try:
            nodes = in_reference_order(points, cell_block.shape, cells)
        except MeshError as error:
            raise origin.error(str(error)) from error
        weights = reference_nodes(cell_block.shape, cell_block.size)[corners:]
        values[nodes[:, corners:]] = weights @ values[nodes[:, :corners]]
    return field._replace(values=values)
