"""A mesh file or a solver's data set, read once, and the meshes and functions in it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import Fem2ReluError, InputError
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.geometry.reference_cells import SIMPLICES
from fem2relu.io.contents.field_names import ON_CELLS
from fem2relu.io.contents.fields import FieldSeries, Location, Snapshot, check_length
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats import contents_of, is_data_set, read_contents
from fem2relu.io.meshes.cleaning import Seams, checked_seams
from fem2relu.io.meshes.copying import copy_with_fields
from fem2relu.io.meshes.field_selection import FieldStep, Step, chosen_fields, chosen_steps
from fem2relu.io.meshes.functions import FunctionRequest, clean_fields, function_of
from fem2relu.io.meshes.outputs import is_padding, output_names
from fem2relu.io.meshes.partial_fields import StoredField
from fem2relu.io.meshes.simplex_mesh import mesh_of
from fem2relu.io.reading import check_size, explained
from fem2relu.io.vtu import write_snapshot
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats, flag
from fem2relu.support.files import PathLike
from fem2relu.support.text import axis_names, listed, stage

#: The path of a file, a meshio.Mesh, or a data set of VTK or PyVista. Those libraries have no common type.
MeshSource = PathLike | object


class FieldInfo(NamedTuple):
    """One field of a file, as `MeshFile.fields` lists it."""

    name: str
    components: int
    #: False for a field that has one value on each cell.
    nodal: bool
    steps: int
    #: "nodes", "cells", or "cell nodes" if each cell has values of its own at its nodes.
    location: Location = "nodes"


class MeshFile:
    """What a file or a data set holds. The steps of a time series are read only when they are asked for."""

    def __init__(self, path: MeshSource) -> None:
        if isinstance(path, str | os.PathLike):
            #: For a data set, the name of its type in angle brackets.
            self.path = Path(os.fsdecode(path))
            stage(f"reading {self.path.name}")
            self._contents = read_contents(self.path)
            self._sources = (self.path, *self._contents.sources)
        elif is_data_set(path):
            self.path = Path(f"<{type(path).__name__}>")
            with explained(self.path):
                self._contents = contents_of(path)
            self._sources = ()
        else:
            raise InputError(
                "Give the path of a mesh file, a meshio.Mesh, or a data set of VTK or PyVista, not an object of the "
                f"type {type(path).__name__}. For scikit-fem, use from_skfem."
            )

    @property
    def sources(self) -> tuple[Path, ...]:
        """This file and all that it refers to."""
        return tuple(dict.fromkeys(self._sources))

    @property
    def fields(self) -> tuple[FieldInfo, ...]:
        """The fields, the nodal ones first, without bookkeeping such as node numbers."""
        fields = [
            FieldInfo(name, series.components, series.location != "cells", series.step_count, series.location)
            for name, series in self._contents.listed_fields().items()
        ]
        return tuple(sorted(fields, key=lambda field: not field.nodal))

    @property
    def times(self) -> tuple[float, ...]:
        """The times of the longest series."""
        return max((series.times for series in self._contents.listed_fields().values()), key=len, default=())

    def times_of(self, field: str | Sequence[str] | None = None) -> tuple[float, ...]:
        """The time of each step of the fields that `function` would take. Those that change must share their times."""
        with explained(self.path):
            times = {name: tuple(series.times) for name, series in chosen_fields(self._contents, field).items()}
            if len({own for own in times.values() if len(own) > 1}) > 1:
                raise InputError(f"the fields {listed(times)} have steps at different times. Take one at a time.")
        return max(times.values(), key=len)

    @property
    def points(self) -> Floats:
        """All points of the file, with the coordinates that it gives them."""
        return as_floats(self._contents.mesh.points, "The points")

    def mesh(self, *, split: bool = False, seams: Seams = None, reuse: Mesh | CellMesh | None = None) -> Mesh:
        """As `read_mesh`. If `reuse` has the same points and cells, it is returned, and nothing is validated again."""
        return mesh_of(self._contents.mesh, str(self.path), split=flag(split, "split"), seams=seams, reuse=reuse)

    def cells(self) -> Mesh | CellMesh:
        """The file's own cells, as a field on all of them has them. It is a `Mesh` if they are conforming simplices."""
        raw = self._contents.mesh
        zero = StoredField("", "nodes", np.zeros((len(raw.points), 1)))
        cleaned = clean_fields(raw, str(self.path), [zero], average_seams=False)
        return function_of(cleaned, FunctionRequest([0], [""], (), None), split=False).mesh

    def function(
        self,
        field: str | Sequence[str] | None = None,
        *,
        step: Step = None,
        split: bool = False,
        seams: Seams = None,
        drop_padding: bool = False,
        reuse: Mesh | CellMesh | None = None,
    ) -> FEFunction | CellFunction:
        """As `read_function`. If `reuse` has the same points and cells, the function lives on it."""
        split = flag(split, "split")
        drop_padding = flag(drop_padding, "drop_padding")
        seams = checked_seams(seams)
        if not self._contents.listed_fields():
            # A fault in the mesh says more than the lack of a field.
            self.mesh(split=True, seams=seams or "join")
        with explained(self.path):
            fields = chosen_fields(self._contents, field)
            wanted, notes = chosen_steps(fields, step)
            self._check_value_count([fields[name] for name, _ in wanted])
            raw, stored = self._load(wanted)
        cleaned = clean_fields(raw, str(self.path), stored, average_seams=seams == "join")
        notes += cleaned.notes

        names = output_names(wanted, fields, with_times=step == "all")
        columns = list(range(len(names)))
        if drop_padding:
            axes = "".join(axis_names(cleaned.cells.points.shape[1], cleaned.cells.origin.axes))
            marks = is_padding(wanted, fields, stored, axes)
            if any(marks) and not all(marks):
                padding = [name for name, is_marked in zip(names, marks, strict=True) if is_marked]
                notes.append(
                    f"Dropped the components that are zero and lie along no axis of the mesh: {listed(padding)}."
                )
                columns = [column for column in columns if not marks[column]]
        request = FunctionRequest(columns, [names[column] for column in columns], notes, reuse)
        return function_of(cleaned, request, split=split)

    def write_copy(self, path: PathLike, values: Mapping[str, ArrayLike]) -> None:
        """Write the mesh, the last step of its nodal fields and cell data, and `values`, which are at its `points`."""
        path = Path(path)
        if path.suffix.lower() not in (".vtu", ".vtk"):
            raise InputError(f"{path}: a copy of a mesh is written as .vtu or .vtk. Change the suffix.")
        with explained(self.path):
            copy = copy_with_fields(self._last_snapshot(), values)
        write_snapshot(path, copy)

    def _last_snapshot(self) -> Snapshot:
        """The file's mesh, with the last step of its nodal fields and of those that have a value on each cell."""
        mesh = self._contents.mesh
        on_cells = self._last_values("cells", mesh.cell_count)
        cell_data = {**mesh.cell_data, **{name.removesuffix(ON_CELLS): array for name, array in on_cells.items()}}
        return Snapshot(replace(mesh, cell_data=cell_data), self._last_values("nodes", len(mesh.points)))

    def _last_values(self, location: Location, row_count: int) -> dict[str, Stored]:
        """The last step of each field at this location that can be read, and is on the file's mesh."""
        arrays = {}
        for name, series in self._contents.listed_fields().items():
            if series.location != location:
                continue
            try:
                with explained(self.path):
                    last = series.load(series.step_count - 1)
            except Fem2ReluError:
                continue
            if last.mesh.same_geometry(self._contents.mesh) and len(last.values.get(name, ())) == row_count:
                arrays[name] = last.values[name]
        return arrays

    def _check_value_count(self, steps: Sequence[FieldSeries]) -> None:
        """Refuse more values than the limit before any is read. `steps` has a field once for each step of it."""
        mesh = self._contents.mesh
        row_counts = {
            "nodes": len(mesh.points),
            "cells": mesh.cell_count,
            "cell nodes": sum(cell_block.nodes.size for cell_block in mesh.cell_blocks),
        }
        check_size(values=sum(row_counts[series.location] * series.components for series in steps))

    def _load(self, wanted: list[FieldStep]) -> tuple[RawMesh, list[StoredField]]:
        """The one mesh that the steps `wanted` are on, and their values."""
        mesh = None
        arrays = {}
        # In the order of the steps, so that a file that holds one step of many fields is read once.
        for field_step in sorted(wanted, key=lambda field_step: field_step.step):
            name, step = field_step
            series = self._contents.fields[name]
            snapshot = series.load(step)
            mesh = mesh or snapshot.mesh
            if not mesh.same_geometry(snapshot.mesh):
                raise InputError(
                    f"step {step} of {name!r} is on another mesh than the rest, or has another degree, and one "
                    "network has one mesh. Take one field and one step at a time."
                )
            if name not in snapshot.values:
                raise InputError(f"step {step} has no field {name!r}. Choose another step.")
            arrays[field_step] = StoredField(
                name, series.location, check_length(name, snapshot, series.components, series.location)
            )
        return mesh or self._contents.mesh, [arrays[field_step] for field_step in wanted]

    def __repr__(self) -> str:
        return f"MeshFile({str(self.path)!r}, fields: {', '.join(field.name for field in self.fields) or 'none'})"


def read_mesh(path: MeshSource, *, split: bool = False, seams: Seams = None) -> Mesh:
    """The valid mesh of simplices in a file or a data set, with its named parts. `mesh.notes` says what was done.

    Other straight cells are cut into simplices, and so are those around hanging nodes. Curved cells need `split`.
    A seam of doubled nodes is an error until `seams` says whether to "join" it or to keep it as a "crack".
    """
    return MeshFile(path).mesh(split=split, seams=seams)


def read_function(
    path: MeshSource,
    field: str | Sequence[str] | None = None,
    *,
    step: Step = None,
    split: bool = False,
    seams: Seams = None,
    drop_padding: bool = False,
) -> FEFunction | CellFunction:
    """One field of a file or a data set, or several as one function, with the shape functions of the file's cells.

    It is an `FEFunction` if it is nodal and continuous, on straight simplices that conform. `field` may be left out if
    there is only one. `step` is the last by default, else a position from 0, a time as a float, or "all". `split` makes
    the field linear on simplices through all nodes. The sides of a seam keep their own values, unless seams="join"
    asks for their mean. `drop_padding` drops the zero components that extend vectors and tensors to 3D.
    """
    return MeshFile(path).function(field, step=step, split=split, seams=seams, drop_padding=drop_padding)


def clean_mesh(points: ArrayLike, cells: ArrayLike, *, seams: Seams = None) -> Mesh:
    """A mesh from arrays of segments, triangles or tetrahedra, cleaned up as a file's would be.

    `mesh.origin.node_numbers` and `mesh.origin.cell_numbers` are the rows that were kept. Cutting around hanging nodes
    adds nodes with higher numbers, and gives each piece the row of its cell.
    """
    coordinates = as_floats(points, "The points")
    if coordinates.ndim == 1:
        coordinates = coordinates[:, None]
    try:
        nodes = np.asarray(cells)
    except ValueError:
        raise InputError("The rows of the cells differ in length. Give each cell 2, 3 or 4 corners alike.") from None
    points_fit = coordinates.ndim == 2 and 1 <= coordinates.shape[1] <= 3
    cells_fit = nodes.ndim == 2 and 2 <= nodes.shape[1] <= 4 and nodes.dtype.kind in "iu"
    if not (points_fit and cells_fit):
        raise InputError("Give points as (n, 1 to 3) coordinates, and cells as (m, 2 to 4) whole numbers.")
    if getattr(points, "dtype", None) == np.float32:
        # The type tells the clean-up how coarsely the points were rounded.
        coordinates = np.asarray(points).reshape(coordinates.shape)
    raw = RawMesh(coordinates, numbered_blocks([(SIMPLICES[nodes.shape[1] - 1], nodes)]))
    return mesh_of(raw, "", split=False, seams=seams)
