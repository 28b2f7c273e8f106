"""The values of a file's fields at the nodes of each clean cell, and of each piece that is cut from one.

Cells that meet at a point may each have a value there. Differences that rounding explains are removed, and all others
are kept as jumps.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.fields import Location
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.contents.rounding import MOST_EXCUSED, jump_tolerance
from fem2relu.io.meshes.cleaning import CleanCells
from fem2relu.io.meshes.file_cells import cell_corners
from fem2relu.io.meshes.partial_fields import StoredField
from fem2relu.io.meshes.precision import edge_lengths
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.text import counted, place


class _Entries(NamedTuple):
    """The nodes of the file's cells, block after block and cell after cell."""

    #: (entries,): the row of the file's points.
    rows: Ints
    #: The distinct keys, rising. A key stands for a cell id and a clean point.
    keys: Ints
    #: (entries,): the position of each one's key among those.
    positions: Ints


class _Columns(NamedTuple):
    """The values of one field."""

    location: Location
    #: With a row for each clean point, for each cell id, or for each key of `_Entries`.
    values: Floats


class FieldValues:
    """Fields as the columns of one function. `file_blocks` are the cells of the file from which `cells` were made.

    With `average_seams`, the two sides of a seam get the mean of their values.
    """

    def __init__(
        self, cells: CleanCells, file_blocks: Sequence[CellBlock], fields: Sequence[StoredField], average_seams: bool
    ) -> None:
        self._cells = cells
        self._file_blocks = file_blocks
        self._average_seams = average_seams
        #: What was done to the values, or found in them: by the kind of note and the field, the first such sentence.
        self._notes: dict[tuple[str, str], str] = {}
        self._fields = [self._columns(field) for field in fields]

    @property
    def notes(self) -> list[str]:
        return list(self._notes.values())

    @property
    def is_continuous(self) -> bool:
        """Whether there is one value at each point."""
        return all(field.location == "nodes" for field in self._fields)

    def at_points(self, cells: CleanCells) -> Floats:
        """(points, k): continuous fields at the points of `cells`, which may have been cut since."""
        return cells.centres.after(np.hstack([field.values for field in self._fields]))

    def on(self, cells: CleanCells, cell_block: CellBlock) -> Floats:
        """(cells, size, k): the values in one block of `cells`. If all are constant on each cell, the size is 1."""
        parts = []
        for location, values in self._fields:
            if location == "nodes":
                parts.append(cells.centres.after(values)[cell_block.nodes])
            elif location == "cells":
                parts.append(values[cell_block.ids, None])
            else:
                parts.append(self._own_values(cells, cell_block, values))
        size = max(part.shape[1] for part in parts)
        return np.concatenate([np.broadcast_to(part, (len(part), size, part.shape[2])) for part in parts], axis=2)

    def refuse_unlike_repeats(self, cells: CleanCells) -> None:
        """Raise if a cell that was dropped as a repeat has other values than the one that stands for it."""
        if self.is_continuous:
            return
        for repeats, original_ids in cells.repeated:
            repeats = cell_corners(repeats)
            own = self.on(cells, repeats)
            differences = abs(own - self.on(cells, repeats._replace(ids=original_ids)))
            differs = (differences > jump_tolerance(own.reshape(-1, own.shape[2]))).any(axis=(1, 2))
            if differs.any():
                row = differs.argmax()
                raise cells.origin.error(
                    f"{cells.origin.cell(original_ids[row])} and {cells.origin.cell(repeats.ids[row])} are both at "
                    f"{place(cells.points[repeats.nodes[row]].mean(axis=0))}, but the field has other values in each. "
                    "Export one of them at a time."
                )

    def _columns(self, field: StoredField) -> _Columns:
        """The field at the points, if it has one value at each, and else in each cell."""
        cells = self._cells
        if field.location == "cells":
            values = as_floats(field.values, self._what(field))
            ids = np.concatenate([cell_block.ids for cell_block in self._file_blocks])
            if (is_infinite := ~np.isfinite(values[ids]).all(axis=1)).any():
                raise self._infinite(field, counted(is_infinite.sum(), "cell", cells.origin.cell(ids[is_infinite][0])))
            return _Columns("cells", values)

        if field.location == "nodes":
            rows = cells.used
            stored = field.values[rows]
        else:
            in_blocks = [field.on(cell_block, field.values) for cell_block in self._file_blocks]
            rows = self._entries.rows
            stored = np.concatenate([np.ma.getdata(array).reshape(-1, array.shape[2]) for array in in_blocks])
        values = as_floats(stored, self._what(field))
        if not np.isfinite(values).all():
            faulty = np.searchsorted(cells.used, np.unique(rows[~np.isfinite(values).all(axis=1)]))
            raise self._infinite(field, counted(len(faulty), "node", cells.node(faulty[0])))
        if field.location == "nodes" and cells.coincident is None:
            return _Columns("nodes", values)

        points = cells.point_of_row[rows]
        at_points, values = self._without_rounding(rows, points, values, np.ma.getdata(stored))
        if self._average_seams and field.location == "nodes":
            self._average_across_seams(field.name, points, at_points, values)
        if not self._has_jumps(field.name, points, values - at_points[points]):
            return _Columns("nodes", at_points)
        by_entry = values[np.searchsorted(cells.used, self._entries.rows)] if field.location == "nodes" else values
        return _Columns("cell nodes", self._by_key(field.name, by_entry))

    def _what(self, field: StoredField) -> str:
        return f"{self._cells.origin.name}: the values of {field.name!r}"

    def _infinite(self, field: StoredField, where: str) -> MeshError:
        return self._cells.origin.error(
            f"{field.name!r} is infinite at {where}. Give it a finite value there, or NaN to leave those cells out."
        )

    def _without_rounding(self, rows: Ints, points: Ints, values: Floats, stored: Stored) -> tuple[Floats, Floats]:
        """The first of `values` at each clean point, and `values` with that in place of those that only rounding moved.

        Each value belongs to a row of the file's points, which has become one of `points`.
        """
        cells = self._cells
        at_points = np.zeros((len(cells.used), values.shape[1]))
        at_points[points[::-1]] = values[::-1]
        excess = abs(values - at_points[points]) - jump_tolerance(stored)
        # Points that are joined without being equal may differ by as much as the field can change over that distance.
        suspects = np.flatnonzero((excess > 0).any(axis=1))
        own_places = cells.points[np.searchsorted(cells.used, rows[suspects])]
        gaps = abs(own_places - cells.points[points[suspects]]).max(axis=1)
        if gaps.any():
            excess[suspects] -= np.outer(np.minimum(gaps / self._least_height, MOST_EXCUSED), np.ptp(values, axis=0))
        return at_points, np.where(excess > 0, values, at_points[points])

    @cached_property
    def _least_height(self) -> float:
        """About the least height of a cell, which is some half of the shortest edge that has not collapsed."""
        lengths = [edge_lengths(self._cells.points[cell_corners(block).nodes.T]) for block in self._cells.cell_blocks]
        return min(float(array.min(initial=np.inf, where=array > 0)) for array in lengths) / 2

    def _average_across_seams(self, name: str, points: Ints, at_points: Floats, values: Floats) -> None:
        """Give the points on a seam the mean of their `values`, in those and in `at_points`."""
        assert self._cells.coincident is not None
        on_seam = np.flatnonzero(self._cells.coincident.on_seam)
        seam_points = points[on_seam]
        differences = values[on_seam] - at_points[seam_points]
        if not differences.any():
            return
        np.add.at(at_points, seam_points, differences / np.bincount(seam_points)[seam_points, None])
        change = abs(values[on_seam] - at_points[seam_points]).max()
        values[on_seam] = at_points[seam_points]
        self._notes.setdefault(
            ("seam", name),
            f"Gave {name!r} the mean of the two sides on the seam, which changed it by up to {change:.3g}. "
            'Without seams="join", each side keeps its own values.',
        )

    def _has_jumps(self, name: str, points: Ints, differences: Floats) -> bool:
        """Whether any of the `differences` between values at one of `points` is left. If so, a note tells."""
        if not differences.any():
            return False
        sizes = abs(differences).max(axis=1)
        nodes = counted(len(np.flatnonzero(np.bincount(points[sizes > 0]))), "node")
        worst = self._cells.node(points[sizes.argmax()])
        self._notes.setdefault(
            ("jump", name),
            f"{name!r} jumps at {nodes}, as by {sizes.max():.3g} at {worst}. Each cell keeps its own values.",
        )
        return True

    @cached_property
    def _entries(self) -> _Entries:
        rows = np.concatenate([cell_block.nodes.ravel() for cell_block in self._file_blocks])
        ids = np.concatenate([cell_block.ids.repeat(cell_block.size) for cell_block in self._file_blocks])
        keys, positions = np.unique(self._key(ids, self._cells.point_of_row[rows]), return_inverse=True)
        return _Entries(rows, keys, positions)

    def _key(self, ids: Ints, points: Ints) -> Ints:
        return ids * len(self._cells.used) + points

    def _by_key(self, name: str, by_entry: Floats) -> Floats:
        """(keys, k): the value of each cell at each of its points. A collapsed corner takes the mean of its nodes."""
        _, keys, positions = self._entries
        values = np.empty((len(keys), by_entry.shape[1]))
        values[positions] = by_entry
        if len(keys) == len(positions):
            return values
        differences = by_entry - values[positions]
        # The cells that were dropped for lack of volume are of no concern.
        kept_ids = np.concatenate([cell_block.ids for cell_block in self._cells.cell_blocks])
        differences[~np.isin(keys // len(self._cells.used), kept_ids)[positions]] = 0
        if differences.any():
            np.add.at(values, positions, differences / np.bincount(positions)[positions, None])
            self._notes.setdefault(
                ("collapsed", name),
                f"Where a cell has several nodes in one place, gave {name!r} their mean. "
                f"They differ by up to {abs(differences).max():.3g}.",
            )
        return values

    def _own_values(self, cells: CleanCells, cell_block: CellBlock, by_key: Floats) -> Floats:
        """(cells, size, k): each cell's own values. At a centre, that is the mean of its own values around."""
        ids = cell_block.ids.repeat(cell_block.size)
        points = cell_block.nodes.ravel()
        is_centre = points >= len(cells.used)
        values = by_key.take(np.searchsorted(self._entries.keys, self._key(ids, points)), axis=0, mode="clip")
        if is_centre.any():
            centres = cells.centres.take(points[is_centre] - len(cells.used))
            keys = self._key(ids[is_centre][centres.around.owners], centres.around.items)
            values[is_centre] = centres.of_items(by_key[np.searchsorted(self._entries.keys, keys)])
        return values.reshape(*cell_block.nodes.shape, -1)
