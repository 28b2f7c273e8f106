"""Which fields of a file the caller means, and which of their steps."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.io.contents.fields import FieldSeries, FileContents
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted, listed, suggestion

#: None for the last, a position from 0, a time, or every step.
Step = int | float | Literal["all"] | None

# A time that is typed matches one that was stored in single precision, unless another step is nearly as close.
_TIME_TOLERANCE = 1e-6
_SHARE_OF_TIME_STEP = 1e-2
# Times that differ by less than this share of the largest are the same but for rounding.
_SAME_TIME = 1e-14


class FieldStep(NamedTuple):
    """One step of one field."""

    name: str
    #: The position among the field's steps, from 0.
    step: int


def chosen_fields(contents: FileContents, field: str | Sequence[str] | None) -> dict[str, FieldSeries]:
    """The fields that `field` names. None means the only one."""
    if field is None:
        name = _only_field(contents)
        return {name: contents.fields[name]}
    wanted = [field] if isinstance(field, str) else field
    if not (isinstance(wanted, Sequence) and wanted and all(isinstance(name, str) for name in wanted)):
        known = listed(contents.listed_fields())
        raise InputError(f"field must be a name or a list of names, not {field!r}. The fields are: {known}.")
    return {stored: contents.fields[stored] for name in wanted for stored in _stored_names(contents, name)}


def _only_field(contents: FileContents) -> str:
    """The name of the only nodal field, or else of the only one on cells. Whole numbers count only if no other does."""
    fields = contents.result_fields()
    nodal = [name for name, series in fields.items() if series.location != "cells"]
    names = [name for name in nodal if not fields[name].whole_numbers] or nodal or list(fields)
    if len(names) > 1:
        raise InputError(f"there are several fields: {listed(fields)}. Choose with --field (field=).")
    if not names:
        raise _missing_field(contents, None)
    return names[0]


def _stored_names(contents: FileContents, name: str) -> list[str]:
    """The field of that name, or else the components of a vector that is stored as disp_x, disp_y and so on."""
    if name in contents.fields:
        return [name]
    component_name = re.compile(re.escape(name) + "[_ ]?[xyzXYZ]")
    components = sorted(filter(component_name.fullmatch, contents.fields))
    if len(components) < 2:
        raise _missing_field(contents, name)
    return components


def _missing_field(contents: FileContents, name: str | None) -> InputError:
    """The error that says why there is no field of this name, or none at all."""
    numbered = [other for other in contents.fields if re.fullmatch(re.escape(f"{name}#") + r"\d+", other)]
    if name is not None and numbered:
        return InputError(
            f"{len(numbered)} arrays have the name {name!r}. They are numbered in the file's order: "
            f"choose among {listed(numbered)} with --field (field=)."
        )
    if name in contents.text_arrays:
        return InputError(f"{name!r} holds text, not numbers. Choose another field.")
    fields = contents.listed_fields()
    if name is None or not fields:
        labels = f" To take an array that marks the cells, name it: {listed(fields)}." if fields else ""
        return InputError(
            f"there is no field, only a mesh. Solve a problem on it, or give a formula with --formula.{labels}"
        )
    return InputError(f"there is no field {name!r}.{suggestion(str(name), fields)} The fields are: {listed(fields)}.")


def chosen_steps(fields: Mapping[str, FieldSeries], step: Step) -> tuple[list[FieldStep], list[str]]:
    """The steps of each field that `step` means, and notes on the choice.

    A field with one step goes with any step of a field that has several.
    """
    any_changes = any(series.step_count > 1 for series in fields.values())
    chosen = []
    names_by_note = defaultdict(list)
    for name, series in fields.items():
        goes_along = any_changes and series.step_count == 1
        positions = [0] if goes_along else _step_positions(name, series, step)
        chosen += [FieldStep(name, position) for position in positions]
        if series.times:
            names_by_note[_note_on_steps(series.times, positions, step)].append(name)
    if len(names_by_note) == 1:
        return chosen, [f"Took {note}." for note in names_by_note]
    return chosen, [f"For {listed(names)}, took {note}." for note, names in names_by_note.items()]


def _step_positions(name: str, series: FieldSeries, step: Step) -> list[int]:
    """The positions, from 0, of the steps of one field that `step` means."""
    count = series.step_count
    times = series.times
    if step is None:
        return [count - 1]
    if isinstance(step, str) and step == "all":
        return list(range(count))
    if isinstance(step, Integral):
        if -count <= int(step) < count:
            return [int(step) % count]
    elif isinstance(step, Real) and times:
        matches = _steps_at(np.array(times), float(step))
        if len(matches) > 1:
            raise InputError(
                f"{name!r} has {len(matches):,} steps at time {step}: those from {matches[0]} to {matches[-1]}. "
                "Choose one by its position, as a whole number."
            )
        if matches:
            return matches
    if count == 1:
        # If the field is unusable, its steps are not known, and the reason says more.
        series.load(0)
    span = f", at times {_time_text(times, 0)} to {_time_text(times, -1)}" if times else ""
    raise InputError(
        f"{name!r} has no step {step!r}. It has {counted(count, 'step')}{span}. "
        f'Give a step from 0 to {count - 1}, a time as a decimal number, or "all".'
    )


def _steps_at(times: Floats, time: float) -> list[int]:
    """The positions of the steps at a time that a user has typed."""
    exact = np.flatnonzero(times == time)
    if len(exact):
        return exact.tolist()
    nearest = times[abs(times - time).argmin()]
    gaps = abs(times - nearest)
    rounding = _SAME_TIME * abs(times).max()
    time_step = gaps[gaps > rounding].min(initial=np.inf)
    tolerance = max(min(_TIME_TOLERANCE * abs(nearest), _SHARE_OF_TIME_STEP * time_step), rounding)
    return np.flatnonzero(gaps <= rounding).tolist() if abs(nearest - time) <= tolerance else []


def _time_text(times: Sequence[float], position: int) -> str:
    """The time of one step, with six digits or as many more as it takes to ask for that step by them."""
    time = times[position]
    texts = (f"{time:.{digits}g}" for digits in range(6, 17))
    steps = _steps_at(np.array(times), time)
    return next((text for text in texts if _steps_at(np.array(times), float(text)) == steps), str(time))


def _note_on_steps(times: Sequence[float], positions: list[int], step: Step) -> str:
    """Which steps were taken, as the end of a sentence."""
    time = _time_text(times, positions[0])
    if len(times) == 1:
        return f"the only step, at time {time}"
    if step == "all":
        return f"all {len(times):,} steps as outputs, at times {time} to {_time_text(times, -1)}"
    taken = f"step {positions[0]}, at time {time}"
    return f"the last of {len(times):,} steps: {taken}" if step is None else taken
