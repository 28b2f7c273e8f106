"""A mesh file, read once, and the meshes and functions in it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.io import formats
from fem2relu.io.meshes.cells import SIMPLICES
from fem2relu.io.meshes.choosing import Step, chosen_fields, chosen_steps, is_bookkeeping, output_names, real_fields
from fem2relu.io.meshes.cleaning import Seams, clean
from fem2relu.io.meshes.contents import RawMesh, Snapshot, Stored, numbered
from fem2relu.io.meshes.copying import with_fields, write_snapshot
from fem2relu.io.meshes.values import checked_values, function_on
from fem2relu.io.reading import check_size, explained
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats
from fem2relu.support.files import PathLike
from fem2relu.support.text import stage


class FieldInfo(NamedTuple):
    name: str
    components: int
    #: False for a field that is given cell by cell, which cannot be compiled.
    nodal: bool
    steps: int


class MeshFile:
    """What a file holds. The steps of a time series are read only when they are asked for."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        stage(f"reading {self.path.name}")
        self._contents = formats.read(self.path)

    @property
    def sources(self) -> tuple[Path, ...]:
        """This file and all that it refers to."""
        return tuple(dict.fromkeys((self.path, *self._contents.sources)))

    @property
    def fields(self) -> tuple[FieldInfo, ...]:
        """The fields, without bookkeeping such as node numbers."""
        nodal = [FieldInfo(n, s.components, True, len(s.times) or 1) for n, s in real_fields(self._contents).items()]
        by_cell = [FieldInfo(n, k, False, 1) for n, k in self._contents.cell_fields.items() if not is_bookkeeping(n)]
        return (*nodal, *by_cell)

    @property
    def times(self) -> tuple[float, ...]:
        """The times of the longest series."""
        return max((series.times for series in self._contents.fields.values()), key=len, default=())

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
        if not real_fields(self._contents):
            # A fault in the mesh says more than the lack of a field.
            self.mesh(split=True, seams=seams or "join")
        with explained(self.path):
            fields = {name: self._contents.fields[name] for name in chosen_fields(self._contents, field)}
            wanted, notes = chosen_steps(fields, step)
            check_size(values=len(self._contents.mesh.points) * sum(fields[name].components for name, _ in wanted))
            raw, arrays = self._load(wanted)
        cleaned = clean(raw, str(self.path), may_split=split, seams=seams or "join", reuse=reuse)
        values = np.hstack([checked_values(cleaned, name, arrays[name, index]) for name, index in wanted])
        names = [text for name, index in wanted for text in output_names(name, fields[name], index, step == "all")]
        return function_on(cleaned, values, names, notes)

    def write_copy(self, path: PathLike, values: Mapping[str, ArrayLike]) -> None:
        """Write the mesh, the last step of its fields and `values`, each with a row for each of `points`."""
        mesh, arrays = self._contents.mesh, {}
        with explained(self.path):
            for name, series in real_fields(self._contents).items():
                last = series.load(max(len(series.times) - 1, 0))
                if last.mesh.same_geometry(mesh) and len(last.values.get(name, ())) == len(mesh.points):
                    arrays[name] = last.values[name]
            copy = with_fields(Snapshot(mesh, arrays), values)
        write_snapshot(Path(path), copy)

    def _load(self, wanted: list[tuple[str, int]]) -> tuple[RawMesh, dict[tuple[str, int], Stored]]:
        """Step by step, so that a file that holds one step of many fields is read once."""
        mesh, arrays = None, {}
        for name, index in sorted(wanted, key=lambda pair: pair[1]):
            series = self._contents.fields[name]
            snapshot = series.load(index)
            mesh = mesh or snapshot.mesh
            if not mesh.same_geometry(snapshot.mesh):
                raise InputError(
                    f"step {index} of {name!r} is on another mesh than the rest, and one network has one mesh. "
                    "Take one field and one step at a time."
                )
            if name not in snapshot.values:
                raise InputError(f"step {index} has no field {name!r}. Choose another step.")
            arrays[name, index] = values = snapshot.values[name]
            if len(values) != len(mesh.points) or values.size != len(values) * series.components:
                raise InputError(
                    f"{name!r} has the wrong length: {len(values):,} values for {len(mesh.points):,} points. "
                    "Write one value or one row for each point."
                )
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
    x, table = as_floats(points, "The points"), np.asarray(cells)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or x.shape[1] > 3 or table.shape[1:] not in ((2,), (3,), (4,)) or table.dtype.kind not in "iu":
        raise InputError("Give points as (n, 1 to 3) coordinates, and cells as (m, 2 to 4) whole numbers.")
    stored = np.asarray(points).reshape(x.shape) if getattr(points, "dtype", None) == np.float32 else x
    raw = RawMesh(stored, numbered([(SIMPLICES[table.shape[1] - 1], table)]))
    return clean(raw, "", may_split=False, seams=seams).mesh
