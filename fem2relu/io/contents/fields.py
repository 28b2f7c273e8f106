"""The fields of a file and their time steps, and `FileContents`, which every reader returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn

from fem2relu.errors import FileError, InputError
from fem2relu.io.contents.field_names import ON_CELLS, distinct_names, is_bookkeeping, is_cell_label, is_index
from fem2relu.io.contents.raw_mesh import RawMesh, Stored

#: Where a field has its values: at the points, one on each cell, or at the nodes of each cell on its own.
Location = Literal["nodes", "cells", "cell nodes"]


class Snapshot(NamedTuple):
    """A mesh, and fields on it at one time."""

    mesh: RawMesh
    #: By their location, the arrays have a row for each point, a row for each cell id, or the shape (cell ids, most
    #: nodes, components), with a cell's nodes in the order of its block. Masked entries are missing from the file.
    values: Mapping[str, Stored]


class FieldSeries(NamedTuple):
    """One field through time. Each step is read when it is asked for, and may have a mesh of its own."""

    components: int
    whole_numbers: bool
    #: Empty for a steady field, which has the one step 0.
    times: tuple[float, ...]
    #: Reads the step at a position from 0. If it raises, only this field is refused.
    load: Callable[[int], Snapshot]
    location: Location = "nodes"
    #: What the file calls each component, or nothing.
    component_names: tuple[str, ...] = ()

    @classmethod
    def steady(cls, mesh: RawMesh, name: str, values: Stored, location: Location = "nodes") -> "FieldSeries":
        """The field without steps that has these `values`, which are as in a `Snapshot`."""
        snapshot = Snapshot(mesh, {name: values})
        return cls(_component_count(values, location), values.dtype.kind in "biu", (), lambda _: snapshot, location)

    @classmethod
    def unusable(cls, reason: str, components: int = 1, location: Location = "nodes") -> "FieldSeries":
        """A field that is listed, but refused when it is asked for. `reason` names it, the cause and the way out."""

        def refuse(_step: int) -> NoReturn:
            raise FileError(reason)

        return cls(components, whole_numbers=False, times=(), load=refuse, location=location)

    @property
    def step_count(self) -> int:
        return max(len(self.times), 1)

    def with_component_names(self, names: Sequence[str]) -> "FieldSeries":
        """The same field with these names, if it has several components and they tell all of those apart."""
        are_usable = len(names) == len(set(filter(None, names))) == self.components > 1
        return self._replace(component_names=tuple(names)) if are_usable else self

    def renamed(self, old: str, new: str) -> "FieldSeries":
        """The same field, whose snapshots hold it under the name `new` in place of `old`."""

        def load(step: int) -> Snapshot:
            mesh, values = self.load(step)
            return Snapshot(mesh, {new: values[old]})

        return self if old == new else self._replace(load=load)


class FileContents(NamedTuple):
    """All that a file holds."""

    #: If the mesh changes with time, that of the last step.
    mesh: RawMesh
    #: All fields. One that is not nodal, and has the name of one that is, is called as in "T#cells".
    fields: Mapping[str, FieldSeries]
    #: The other files that this one refers to.
    sources: tuple[Path, ...] = ()
    #: The names of the arrays that hold text.
    text_arrays: tuple[str, ...] = ()
    #: The fields that are not listed, since each is also a step of another.
    single_steps: frozenset[str] = frozenset()

    def listed_fields(self) -> dict[str, FieldSeries]:
        """The fields to show: all but bookkeeping such as node numbers."""
        return {
            name: series
            for name, series in self.fields.items()
            if name not in self.single_steps
            and not is_bookkeeping(name)
            and not (series.location == "nodes" and series.whole_numbers and is_index(name))
        }

    def result_fields(self) -> dict[str, FieldSeries]:
        """The fields among which a default is chosen: the listed ones, less those that mark or number the cells."""
        return {
            name: series
            for name, series in self.listed_fields().items()
            if series.location != "cells" or not (series.whole_numbers or is_cell_label(name.removesuffix(ON_CELLS)))
        }

    def nodal_fields(self) -> dict[str, FieldSeries]:
        """The listed fields that have their values at the points."""
        return {name: series for name, series in self.listed_fields().items() if series.location == "nodes"}

    def with_notes(self, *sentences: str) -> "FileContents":
        """The same contents, with further notes on the mesh and on that of every step."""

        def noted(series: FieldSeries) -> FieldSeries:
            def load(step: int) -> Snapshot:
                mesh, values = series.load(step)
                return Snapshot(mesh.with_notes(*sentences), values)

            return series._replace(load=load)

        if not sentences:
            return self
        fields = {name: noted(series) for name, series in self.fields.items()}
        return self._replace(mesh=self.mesh.with_notes(*sentences), fields=fields)

    def with_short_names(self) -> "FileContents":
        """The same contents, with `ON_CELLS` only after the names that a nodal field has too."""
        fields = {}
        for name, series in self.fields.items():
            short = name.removesuffix(ON_CELLS)
            new = name if series.location == "nodes" or short in self.fields else short
            fields[new] = series.renamed(name, new)
        return self._replace(fields=fields)

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot, sources: Iterable[Path] = ()) -> "FileContents":
        """The contents of a file without time steps. The fields are the nodal values, and the mesh's cell data."""
        mesh = snapshot.mesh
        named = [(name, FieldSeries.steady(mesh, name, values)) for name, values in snapshot.values.items()]
        named += [(name, FieldSeries.steady(mesh, name, values, "cells")) for name, values in mesh.cell_data.items()]
        return cls(mesh, distinct_fields(named), tuple(sources))


def distinct_fields(named: Sequence[tuple[str, FieldSeries]]) -> dict[str, FieldSeries]:
    """The fields, given with the names in their snapshots, by names that differ and end in `ON_CELLS` where due."""
    keys = [name if series.location == "nodes" else name + ON_CELLS for name, series in named]
    return merged_fields({key: series.renamed(name, key)} for key, (name, series) in zip(keys, named, strict=True))


def merged_fields(all_fields: Iterable[Mapping[str, FieldSeries]]) -> dict[str, FieldSeries]:
    """The fields of several tables, with a number on each name that is in more than one."""
    named = [pair for fields in all_fields for pair in fields.items()]
    keys = distinct_names(name for name, _ in named)
    return {key: series.renamed(name, key) for key, (name, series) in zip(keys, named, strict=True)}


def _component_count(values: Stored, location: Location) -> int:
    return prod(values.shape[2 if location == "cell nodes" else 1 :])


def check_length(name: str, snapshot: Snapshot, components: int, location: Location = "nodes") -> Stored:
    """The values of a field, once they are known to have all their rows. The last axis is that of the components."""
    values = snapshot.values[name]
    row = "point" if location == "nodes" else "cell"
    row_count = len(snapshot.mesh.points) if location == "nodes" else snapshot.mesh.cell_count
    if len(values) != row_count:
        raise InputError(
            f"{name!r} has the wrong length: {len(values):,} values for {row_count:,} {row}s. "
            f"Write one value or one row for each {row}."
        )
    if _component_count(values, location) != components:
        raise InputError(
            f"{name!r} has {_component_count(values, location)} components at this step, but {components} at the "
            "last. Write them under different names."
        )
    return values.reshape(*values.shape[: 2 if location == "cell nodes" else 1], components)
