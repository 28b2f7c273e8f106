"""The fields of a MED file.

A field has steps. A step has values at nodes (NOE), at the nodes of the cells of each type (NOE.TR3), or on cells and
at their Gauss points (MAI.TR3). Each of those places has an array for all nodes or cells, or arrays for the parts of
them that profiles list.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.reference_cells import reference_corners
from fem2relu.io.contents.cell_polynomials import Basis, CellPolynomials, at_cell_nodes, interpolating_basis
from fem2relu.io.contents.fields import FieldSeries, Location, Snapshot, distinct_fields
from fem2relu.io.contents.partial_values import at_points, scattered
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats.hdf5_files import opened
from fem2relu.io.formats.med_arrays import array, children, table, text, texts
from fem2relu.io.formats.med_cells import MedCells
from fem2relu.support.arrays import Ints

_NO_PROFILE = "MED_NO_PROFILE_INTERNAL"
#: The number of the step of a field that does not change.
_NO_STEP = -1
_COMPONENT_NAME_BYTES = 16
#: The kinds of places: the nodes, the nodes of each cell, and the rest. A field may have values at several.
_KINDS = ("NOE", "NOE.", "MAI.")
# How closely a reference cell must be an affine image of ours. Files give its corners with 6 digits or more.
_AFFINE = 1e-5


class MedMesh(NamedTuple):
    """The mesh of a file, and its cells by the names of their types."""

    raw: RawMesh
    cells: Mapping[str, MedCells]


def read_fields(path: Path, file: h5py.File, mesh: MedMesh) -> dict[str, FieldSeries]:
    """All fields. Their steps are read when they are asked for."""
    named = []
    for name, field in children(file, "CHA").items():
        try:
            if "MAI" not in field.attrs:
                named.append(
                    (name, FieldSeries.unusable(f"{name!r} is in the layout of MED 2. Convert it with medimport."))
                )
                continue
            steps = sorted(field.values(), key=lambda step: (step.attrs["NDT"], step.attrs["NOR"]))
            for kind in _KINDS:
                if own_steps := [step for step in steps if _places(step, kind)]:
                    named.append((name, _series(path, name, kind, own_steps, mesh)))
        except (KeyError, OSError, RuntimeError, TypeError, ValueError):
            named.append(
                (name, FieldSeries.unusable(f"the description of {name!r} is incomplete. Write the field again."))
            )
    return distinct_fields(named)


def _places(step: h5py.Group, kind: str) -> list[str]:
    """The places of one kind at which a step has values."""
    return [place for place in step if (place[:4] if place.startswith("NOE") else "MAI.") == kind]


def _series(path: Path, name: str, kind: str, steps: list[h5py.Group], mesh: MedMesh) -> FieldSeries:
    """The field with these steps. An only step counts as steady if it is at time 0, or has no number."""
    attributes = steps[0].parent.attrs
    components = int(attributes["NCO"])
    parts = [part for place in _places(steps[-1], kind) for part in steps[-1][place].values()]
    whole_numbers = all(part["CO"].dtype.kind in "iu" for part in parts)
    times = tuple(float(step.attrs["PDT"]) for step in steps)
    if times == (0,) or (len(steps) == 1 and steps[0].attrs["NDT"] == _NO_STEP):
        times = ()
    step_paths = [step.name for step in steps]
    location: Location = "nodes" if kind == "NOE" else "cell nodes"
    if kind == "MAI." and all(part.attrs.get("NGA", 1) == 1 for part in parts):
        location = "cells"

    def load(step: int) -> Snapshot:
        with opened(path) as file:
            reader = _StepReader(name, file[step_paths[step]], components, mesh)
            return reader.at_cell_nodes(kind) if location == "cell nodes" else reader.in_rows(kind)

    names = texts(bytes(attributes.get("NOM", b"")), _COMPONENT_NAME_BYTES)
    return FieldSeries(components, whole_numbers, times, load, location).with_component_names(names)


class _StepReader(NamedTuple):
    """Reads one step of the field `name`."""

    name: str
    step: h5py.Group
    components: int
    mesh: MedMesh

    def in_rows(self, kind: str) -> Snapshot:
        """The values at the nodes, or one on each cell."""
        raw = self.mesh.raw
        all_rows = []
        tables = []
        for place in _places(self.step, kind):
            members = np.arange(len(raw.points)) if kind == "NOE" else self.mesh.cells[place.removeprefix("MAI.")].ids
            for rows, part in self._parts(place, len(members)):
                all_rows.append(members[rows])
                tables.append(self._values(part, len(rows), 1)[:, 0])
        rows, values = np.concatenate(all_rows), np.concatenate(tables)
        whole = at_points(raw, self.name, rows, values) if kind == "NOE" else scattered(values, rows, raw.cell_count)
        return Snapshot(raw, {self.name: whole})

    def at_cell_nodes(self, kind: str) -> Snapshot:
        """The values at the nodes of each cell, or the polynomials through those at its Gauss points."""
        given = {}
        for place in _places(self.step, kind):
            cells = self.mesh.cells[place.removeprefix(kind)]
            if cells.name.endswith("POG") or cells.polyhedra is not None:
                raise FileError(f"{self.name!r} varies within polygons or polyhedra. Project it onto the nodes.")
            (given[place],) = cells.cell_blocks
        # The values on facets would only repeat those of the cells, or belong to another field, such as a load.
        dim = max(cell_block.dim for cell_block in given.values())
        parts = []
        for place, cell_block in given.items():
            if cell_block.dim != dim:
                continue
            for rows, part in self._parts(place, len(cell_block.ids)):
                count = cell_block.size if kind == "NOE." else int(part.attrs.get("NGA", 1))
                basis = None if kind == "NOE." or count == 1 else self._gauss_basis(part, cell_block, count)
                parts.append(CellPolynomials(cell_block.select(rows), self._values(part, len(rows), count), basis))
        note = f"Took {self.name!r} as the polynomial through its values at the Gauss points of each cell."
        raw = self.mesh.raw.with_notes(note) if kind == "MAI." else self.mesh.raw
        return at_cell_nodes(raw, self.name, parts)

    def _parts(self, place: str, count: int) -> Iterator[tuple[Ints, h5py.Group]]:
        """Each array of a place, after the positions from 0 that its profile lists among `count` nodes or cells."""
        for profile, part in self.step[place].items():
            if profile == _NO_PROFILE:
                yield np.arange(count), part
                continue
            rows = array(self.step.file["PROFILS"][profile]["PFL"]).astype(np.int64) - 1
            if not ((rows >= 0) & (rows < count)).all():
                raise LookupError(f"the profile {profile} lists nodes or cells that do not exist")
            yield rows, part

    def _values(self, part: h5py.Group, row_count: int, per_row: int) -> Stored:
        """(row_count, per_row, components): the numbers of one array."""
        if part["CO"].size != row_count * per_row * self.components:
            raise FileError(
                f"{self.name!r} has {part['CO'].size // self.components:,} values for {row_count * per_row:,} places. "
                "Values at several points of a section are not supported: extract one layer."
            )
        return table(part["CO"], self.components).reshape(row_count, per_row, self.components)

    def _gauss_basis(self, part: h5py.Group, cell_block: CellBlock, count: int) -> Basis:
        """The polynomials that are 1 at one of the `count` Gauss points of an array, and 0 at the others."""
        rule = children(self.step.file, "GAUSS").get(text(part.attrs.get("GAU", "")))
        basis = None
        if rule is not None and int(rule.attrs["NBR"]) == count and cell_block.shape != "pyramid":
            corners = element_of(cell_block.shape, len(reference_corners(cell_block.shape, cell_block.size))).nodes
            # The file gives its own reference cell, which an affine map takes to ours.
            theirs, places = (
                np.pad(table(rule[name], int(rule.attrs["DIM"])), ((0, 0), (0, 1)), constant_values=1)
                for name in ("COO", "GAU")
            )
            to_ours = np.linalg.lstsq(theirs[: len(corners)], corners)[0]
            if np.allclose(theirs[: len(corners)] @ to_ours, corners, atol=_AFFINE):
                basis = interpolating_basis(cell_block.shape, places @ to_ours)
        if basis is None:
            raise FileError(
                f"{self.name!r} is given at {count} Gauss points of each {cell_block.shape}, and the file tells no "
                "polynomial through them. Write it at the nodes of each element: in code_aster, as an ELNO field."
            )
        return basis
