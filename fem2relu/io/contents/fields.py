"""The fields of a file and their time steps, and `FileContents`, which every reader returns."""

import re
from collections.abc import Callable, Iterable, Mapping
from math import prod
from pathlib import Path
from typing import NamedTuple, NoReturn

from fem2relu.errors import FileError, InputError
from fem2relu.io.contents.raw_mesh import RawMesh, Stored

#: The names of the arrays that meshio, scikit-fem, VTK and VisIt add for their own use.
_LIBRARY_NAMES = re.compile(
    r"(gmsh|medit|nastran|netgen|su2|tetgen|avsucd|ugrid|obj|flac3d|skfem):(?!attr)|(vtk|avt)[A-Z]"
)
#: Names such as node_id, "owner rank" and GlobalNodeIds.
_INDEX_NAMES = re.compile(r"(?i:(^|[_ ])(ids?|tags?|groups?|rank|owner|index|indices|number))$|I[dD]s?$")


class Snapshot(NamedTuple):
    """A mesh, and nodal fields on it at one time."""

    mesh: RawMesh
    #: Arrays with a row for each point. Masked entries are missing from the file.
    values: Mapping[str, Stored]


class FieldSeries(NamedTuple):
    """One nodal field through time. Each step is read when it is asked for, and may have a mesh of its own."""

    components: int
    whole_numbers: bool
    #: Empty for a steady field, which has the one step 0.
    times: tuple[float, ...]
    #: Reads the step at a position from 0. If it raises, only this field is refused.
    load: Callable[[int], Snapshot]

    @classmethod
    def like(cls, values: Stored, times: Iterable[float], load: Callable[[int], Snapshot]) -> "FieldSeries":
        """The series whose steps have the components and the number type of `values`."""
        return cls(_component_count(values), values.dtype.kind in "biu", tuple(map(float, times)), load)

    @classmethod
    def unusable(cls, reason: str, components: int = 1) -> "FieldSeries":
        """A field that is listed, but refused when it is asked for. `reason` names it, the cause and the way out."""

        def refuse(_step: int) -> NoReturn:
            raise FileError(reason)

        return cls(components, whole_numbers=False, times=(), load=refuse)

    @property
    def step_count(self) -> int:
        return max(len(self.times), 1)


class FileContents(NamedTuple):
    """All that a file holds."""

    #: If the mesh changes with time, that of the last step.
    mesh: RawMesh
    fields: Mapping[str, FieldSeries]
    #: The number of components of each field that is given cell by cell.
    cell_fields: Mapping[str, int]
    #: The other files that this one refers to.
    sources: tuple[Path, ...] = ()
    #: The names of the arrays that hold text.
    text_arrays: tuple[str, ...] = ()

    def nodal_fields(self) -> dict[str, FieldSeries]:
        """The fields, without bookkeeping such as node numbers."""
        return {
            name: series
            for name, series in self.fields.items()
            if not is_bookkeeping(name) and not (series.whole_numbers and _INDEX_NAMES.search(name))
        }

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot, sources: Iterable[Path] = ()) -> "FileContents":
        """The contents of a file without time steps."""
        fields = {name: FieldSeries.like(values, (), lambda _: snapshot) for name, values in snapshot.values.items()}
        cell_fields = {name: _component_count(values) for name, values in snapshot.mesh.cell_data.items()}
        return cls(snapshot.mesh, fields, cell_fields, tuple(sources))


def _component_count(values: Stored) -> int:
    return prod(values.shape[1:])


def check_length(name: str, snapshot: Snapshot, components: int) -> Stored:
    """(points, components): the values of a field, once they are known to have a row for each point."""
    values = snapshot.values[name]
    point_count = len(snapshot.mesh.points)
    if len(values) != point_count:
        raise InputError(
            f"{name!r} has the wrong length: {len(values):,} values for {point_count:,} points. "
            "Write one value or one row for each point."
        )
    if values.size != point_count * components:
        raise InputError(
            f"{name!r} has {_component_count(values)} components at this step, but {components} at the last. "
            "Write them under different names."
        )
    return values.reshape(point_count, components)


def is_bookkeeping(name: str) -> bool:
    """Whether a library added the array of this name for its own use."""
    return bool(_LIBRARY_NAMES.match(name))
