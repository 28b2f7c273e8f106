"""The fields of a file that a solver adds to time and again, with some of its fields each time, or with none."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from fem2relu.errors import InputError
from fem2relu.io.contents.field_names import ON_CELLS, without_number
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot


class SeriesEntry(NamedTuple):
    """What was written at once. Several entries may have the same time."""

    #: None for steady fields.
    time: float | None
    #: The names of its arrays, with `ON_CELLS` where that belongs, as far as they are known without reading it.
    #: Entries that agree here hold the same.
    names: frozenset[str]
    #: Reads it as steady contents. Given the name of an array, it may leave out the others.
    read: Callable[[str | None], FileContents]

    @classmethod
    def of_contents(cls, time: float | None, contents: FileContents) -> "SeriesEntry":
        """The entry that has been read already."""
        return cls(time, frozenset(contents.fields), lambda _: contents)


def series_contents(entries: Sequence[SeriesEntry], sources: Iterable[Path]) -> FileContents:
    """The steps of a field are the entries that hold it. The mesh is that of the last entry with a field.

    Nodal fields count before others for that. Only the last step of each field is read now.
    """
    latest: dict[int, FileContents] = {}
    known: set[str] = set()
    for position in reversed(range(len(entries))):
        names = entries[position].names
        if not latest or not names <= known:
            latest[position] = entries[position].read(None)
            known |= names

    fields: dict[str, FieldSeries] = {}
    for position, contents in reversed(latest.items()):
        fields |= {name: _series(name, entries, position, contents) for name in contents.fields}
    main = max(latest.values(), key=lambda contents: (bool(contents.nodal_fields()), bool(contents.result_fields())))
    text_arrays = tuple(name for contents in latest.values() for name in contents.text_arrays)
    return FileContents(main.mesh, fields, tuple(sources), text_arrays)


def steps_contents(times: Sequence[float], read_step: Callable[[int], FileContents]) -> FileContents:
    """The contents of a file whose steps all hold the same fields. Without `times` it has the one step 0."""
    load = lru_cache(1)(read_step)
    entries = [SeriesEntry(time, frozenset(), partial(_read_entry, load, step)) for step, time in enumerate(times)]
    return series_contents(entries, ()) if entries else read_step(0)


def _read_entry(read_step: Callable[[int], FileContents], step: int, _name: str | None) -> FileContents:
    return read_step(step)


def _series(name: str, entries: Sequence[SeriesEntry], known_position: int, known: FileContents) -> FieldSeries:
    """The field `name`, which is among the contents `known` of the entry at `known_position`."""
    known_names = entries[known_position].names
    # Of several arrays with one name, the file itself does not know the numbers.
    stored_name = name if name in known_names else without_number(name)
    positions = [i for i, entry in enumerate(entries) if stored_name in entry.names or entry.names == known_names]
    # Where a field has steps, a steady entry of its name is none of them.
    positions = [i for i in positions if entries[i].time is not None] or positions

    def load(step: int) -> Snapshot:
        position = positions[step]
        contents = known if position == known_position else entries[position].read(stored_name)
        if name not in contents.fields:
            raise InputError(f"step {step} has no single field {name.removesuffix(ON_CELLS)!r}. Choose another step.")
        return contents.fields[name].load(0)

    times = [entries[position].time for position in positions]
    return known.fields[name]._replace(times=tuple(time for time in times if time is not None), load=load)
