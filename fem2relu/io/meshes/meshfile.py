"""A mesh file, read once, and the meshes and functions in it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import Fem2ReluError, InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.geometry.reference_cells import SIMPLICES
from fem2relu.io.contents.fields import Snapshot, check_length
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats import read_contents
from fem2relu.io.meshes.cleaning import Seams, clean
from fem2relu.io.meshes.copying import copy_with_fields
from fem2relu.io.meshes.field_selection import (
    FieldStep,
    Step,
    cell_fields,
    chosen_fields,
    chosen_steps,
    output_names,
)
from fem2relu.io.meshes.nodal_values import checked_values, function_on
from fem2relu.io.reading import check_size, explained
from fem2relu.io.vtu import write_snapshot
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats
from fem2relu.support.files import PathLike
from fem2relu.support.text import stage


class FieldInfo(NamedTuple):
    """One field of a file, as `MeshFile.fields` lists it."""

    name: str
    components: int
    #: False for a field that is given cell by cell, which cannot be compiled.
    nodal: bool
    steps: int


class MeshFile:
    """What a file holds. The steps of a time series are read only when they are asked for."""

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Give the path of a mesh file, not an object of the type {type(path).__name__}. Save a solver's "
                "result to a file first, or build Mesh and FEFunction from its arrays. For scikit-fem, use from_skfem."
            )
        self.path = Path(path)
        stage(f"reading {self.path.name}")
        self._contents = read_contents(self.path)

    @property
    def sources(self) -> tuple[Path, ...]:
        """This file and all that it refers to."""
        return tuple(dict.fromkeys((self.path, *self._contents.sources)))

    @property
    def fields(self) -> tuple[FieldInfo, ...]:
        """The fields, without bookkeeping such as node numbers."""
        nodal = [
            FieldInfo(name, series.components, nodal=True, steps=series.step_count)
            for name, series in self._contents.nodal_fields().items()
        ]
        per_cell = [
            FieldInfo(name, components, nodal=False, steps=1)
            for name, components in cell_fields(self._contents).items()
        ]
        return (*nodal, *per_cell)

    @property
    def times(self) -> tuple[float, ...]:
        """The times of the longest series."""
        return max((series.times for series in self._contents.nodal_fields().values()), key=len, default=())

    @property
    def points(self) -> Floats:
        """All points of the file, with the coordinates that it gives them."""
        return as_floats(self._contents.mesh.points, "The points")

    def mesh(self, *, split: bool = False, seams: Seams = None, reuse: Mesh | None = None) -> Mesh:
        """As `read_mesh`. If `reuse` has the same points and cells, it is returned, and nothing is validated again."""
        return clean(self._contents.mesh, str(self.path), may_split=split, seams=seams, reuse=reuse).mesh

    def function(
        self,
        field: str | Sequence[str] | None = None,
        *,
        step: Step = None,
        split: bool = False,
        seams: Seams = None,
        reuse: Mesh | None = None,
    ) -> FEFunction:
        """As `read_function`. If `reuse` has the same points and cells, the function lives on it."""
        # A seam need not be declared here, since `checked_values` refuses a field that jumps across it.
        seams = seams or "join"
        if not self._contents.nodal_fields():
            # A fault in the mesh says more than the lack of a field.
            self.mesh(split=True, seams=seams)
        with explained(self.path):
            fields = chosen_fields(self._contents, field)
            wanted, notes = chosen_steps(fields, step)
            output_count = sum(fields[name].components for name, _ in wanted)
            check_size(values=len(self._contents.mesh.points) * output_count)
            raw, arrays = self._load(wanted)
        cleaned = clean(raw, str(self.path), may_split=split, seams=seams, reuse=reuse)
        columns = []
        names = []
        for field_step in wanted:
            columns.append(checked_values(cleaned, field_step.name, arrays[field_step]))
            names += output_names(field_step, fields[field_step.name], with_time=step == "all")
        return function_on(cleaned, np.hstack(columns), names, notes)

    def write_copy(self, path: PathLike, values: Mapping[str, ArrayLike]) -> None:
        """Write the mesh, the last step of its fields and `values`, each with a row for each of `points`."""
        path = Path(path)
        if path.suffix.lower() not in (".vtu", ".vtk"):
            raise InputError(f"{path}: a copy of a mesh is written as .vtu or .vtk. Change the suffix.")
        with explained(self.path):
            copy = copy_with_fields(self._last_snapshot(), values)
        write_snapshot(path, copy)

    def _last_snapshot(self) -> Snapshot:
        """The file's mesh, with the last step of each field that can be read and is on this mesh."""
        mesh = self._contents.mesh
        arrays = {}
        for name, series in self._contents.nodal_fields().items():
            try:
                with explained(self.path):
                    last = series.load(series.step_count - 1)
            except Fem2ReluError:
                continue
            if last.mesh.same_geometry(mesh) and len(last.values.get(name, ())) == len(mesh.points):
                arrays[name] = last.values[name]
        return Snapshot(mesh, arrays)

    def _load(self, wanted: list[FieldStep]) -> tuple[RawMesh, dict[FieldStep, Stored]]:
        """The one mesh that the steps `wanted` are on, and their values, with a row for each of its points."""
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
            arrays[field_step] = check_length(name, snapshot, series.components)
        return mesh or self._contents.mesh, arrays

    def __repr__(self) -> str:
        return f"MeshFile({str(self.path)!r}, fields: {', '.join(field.name for field in self.fields) or 'none'})"


def read_mesh(path: PathLike, *, split: bool = False, seams: Seams = None) -> Mesh:
    """The valid mesh in a file, with its named parts. `mesh.notes` says what was cleaned up.

    `split` cuts quads, hexahedra, wedges, pyramids and curved cells into straight simplices. A seam of doubled nodes
    is an error until `seams` says whether to "join" it or to keep it as a "crack".
    """
    return MeshFile(path).mesh(split=split, seams=seams)


def read_function(
    path: PathLike,
    field: str | Sequence[str] | None = None,
    *,
    step: Step = None,
    split: bool = False,
    seams: Seams = None,
) -> FEFunction:
    """One nodal field of a file, or several as one function, with the degree of the file's cells.

    `field` may be left out if there is only one. `step` is the last by default, else a position from 0, a time as a
    float, or "all". Coincident nodes are joined; a field that jumps there is refused, unless seams="crack".
    """
    return MeshFile(path).function(field, step=step, split=split, seams=seams)


def clean_mesh(points: ArrayLike, cells: ArrayLike, *, seams: Seams = None) -> Mesh:
    """A mesh from arrays of segments, triangles or tetrahedra, cleaned up as a file's would be.

    `mesh.origin.node_numbers` and `mesh.origin.cell_numbers` are the rows that were kept.
    """
    coordinates = as_floats(points, "The points")
    if coordinates.ndim == 1:
        coordinates = coordinates[:, None]
    nodes = np.asarray(cells)
    points_fit = coordinates.ndim == 2 and coordinates.shape[1] <= 3
    cells_fit = nodes.ndim == 2 and 2 <= nodes.shape[1] <= 4 and nodes.dtype.kind in "iu"
    if not (points_fit and cells_fit):
        raise InputError("Give points as (n, 1 to 3) coordinates, and cells as (m, 2 to 4) whole numbers.")
    if getattr(points, "dtype", None) == np.float32:
        # The type tells the clean-up how coarsely the points were rounded.
        coordinates = np.asarray(points).reshape(coordinates.shape)
    raw = RawMesh(coordinates, numbered_blocks([(SIMPLICES[nodes.shape[1] - 1], nodes)]))
    return clean(raw, "", may_split=False, seams=seams).mesh
