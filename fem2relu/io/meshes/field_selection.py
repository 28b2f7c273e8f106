"""Which fields of a file the caller means, which of their steps, and what the outputs are then called."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.io.contents.fields import FieldSeries, FileContents
from fem2relu.support.text import counted, listed, suggestion

#: None for the last, a position from 0, a time, or every step.
Step = int | float | Literal["all"] | None

#: The names of the arrays that meshio, scikit-fem and VTK add for their own use.
_LIBRARY_NAMES = re.compile(r"(gmsh|medit|nastran|netgen|su2|tetgen|avsucd|ugrid|obj|flac3d|skfem):(?!attr)|vtk[A-Z]")
#: Names such as node_id, "owner rank" and GlobalNodeIds.
_INDEX_NAMES = re.compile(r"(?i:(^|[_ ])(ids?|tags?|groups?|rank|owner|index|indices|number))$|I[dD]s?$")
# A time that is typed matches one that was stored in single precision.
_TIME_TOLERANCE = 1e-6


class FieldStep(NamedTuple):
    """One step of one field."""

    name: str
    #: The position among the field's steps, from 0.
    step: int


def nodal_fields(contents: FileContents) -> dict[str, FieldSeries]:
    """The nodal fields, without bookkeeping such as node numbers."""
    return {
        name: series
        for name, series in contents.fields.items()
        if not _LIBRARY_NAMES.match(name) and not (series.whole_numbers and _INDEX_NAMES.search(name))
    }


def cell_fields(contents: FileContents) -> dict[str, int]:
    """The number of components of each field that is given cell by cell, without the libraries' bookkeeping."""
    return {name: components for name, components in contents.cell_fields.items() if not _LIBRARY_NAMES.match(name)}


def chosen_fields(contents: FileContents, field: str | Sequence[str] | None) -> dict[str, FieldSeries]:
    """The nodal fields that `field` names. None means the only one."""
    if field is None:
        name = _only_field(contents)
        return {name: contents.fields[name]}
    wanted = [field] if isinstance(field, str) else field
    if not (isinstance(wanted, Sequence) and wanted and all(isinstance(name, str) for name in wanted)):
        known = listed(nodal_fields(contents))
        raise InputError(f"field must be a name or a list of names, not {field!r}. The fields are: {known}.")
    return {stored: contents.fields[stored] for name in wanted for stored in _stored_names(contents, name)}


def _only_field(contents: FileContents) -> str:
    """The name of the only nodal field. Fields of whole numbers count only if there is no other."""
    fields = nodal_fields(contents)
    names = [name for name, series in fields.items() if not series.whole_numbers] or list(fields)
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
    """The error that says why there is no nodal field of this name, or none at all."""
    per_cell = []
    if name is None:
        per_cell = list(cell_fields(contents))
    elif name in contents.cell_fields:
        per_cell = [name]
    if per_cell:
        return InputError(
            f"{listed(per_cell)} is given per cell, not per node, so it is discontinuous "
            "and no network equals it. Project it onto the nodes first; in ParaView, use Cell Data to Point Data."
        )
    fields = nodal_fields(contents)
    if not fields:
        return InputError(
            "there is no field at the nodes, only a mesh. Solve a problem on it, or give a formula with --formula."
        )
    return InputError(f"there is no field {name!r}.{suggestion(str(name), fields)} The fields are: {listed(fields)}.")


def chosen_steps(fields: Mapping[str, FieldSeries], step: Step) -> tuple[list[FieldStep], list[str]]:
    """The steps of each field that `step` means, and notes on the choice.

    A field with one step goes with any step of a field that has several.
    """
    any_changes = any(series.step_count > 1 for series in fields.values())
    chosen = []
    notes = []
    for name, series in fields.items():
        if any_changes and series.step_count == 1:
            chosen.append(FieldStep(name, 0))
            continue
        positions = _step_positions(name, series, step)
        chosen += [FieldStep(name, position) for position in positions]
        if series.times:
            notes.append(_note_on_steps(series.times, positions, step))
    return chosen, list(dict.fromkeys(notes))


def _step_positions(name: str, series: FieldSeries, step: Step) -> list[int]:
    """The positions, from 0, of the steps of one field that `step` means."""
    count = series.step_count
    times = series.times
    if step is None:
        return [count - 1]
    if step == "all":
        return list(range(count))
    if isinstance(step, Integral):
        if -count <= int(step) < count:
            return [int(step) % count]
    elif isinstance(step, Real) and times:
        # Searched from the end, so that of several steps at one time the last is taken.
        distances = abs(np.array(times[::-1]) - float(step))
        nearest = count - 1 - int(distances.argmin())
        if np.isclose(times[nearest], float(step), rtol=_TIME_TOLERANCE, atol=0):
            return [nearest]
    if count == 1:
        # If the field is unusable, its steps are not known, and the reason says more.
        series.load(0)
    span = f", at times {times[0]:g} to {times[-1]:g}" if times else ""
    raise InputError(
        f"{name!r} has no step {step!r}. It has {counted(count, 'step')}{span}. "
        f'Give a step from 0 to {count - 1}, a time as a decimal number, or "all".'
    )


def _note_on_steps(times: Sequence[float], positions: list[int], step: Step) -> str:
    """The sentence that tells the user which steps were taken."""
    if len(times) == 1:
        return f"Took the only step, at time {times[0]:g}."
    if step == "all":
        return f"Took all {len(times):,} steps as outputs, at times {times[0]:g} to {times[-1]:g}."
    taken = f"step {positions[0]}, at time {times[positions[0]]:g}"
    if step is None:
        return f"Took the last of {len(times):,} steps: {taken}."
    return f"Took {taken}."


def output_names(field_step: FieldStep, series: FieldSeries, with_time: bool) -> list[str]:
    """A name for each component, as in T, flux[0] and T@0.5. Where times repeat, as in T@step3."""
    name = field_step.name
    if with_time and series.step_count > 1:
        times = [f"{time:.9g}" for time in series.times]
        times_differ = len(set(times)) == len(times)
        name += f"@{times[field_step.step]}" if times_differ else f"@step{field_step.step}"
    if series.components == 1:
        return [name]
    return [f"{name}[{component}]" for component in range(series.components)]
