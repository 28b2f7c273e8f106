"""Which fields and which of their steps the caller means."""

import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Literal

import numpy as np

from fem2relu.errors import InputError
from fem2relu.io.meshes.contents import Contents, Series
from fem2relu.support.text import counted, listed, suggestion

#: None for the last, a position from 0, a time, or every step.
Step = int | float | Literal["all"] | None

_FORMAT_LABELS = re.compile(r"(gmsh|medit|nastran|netgen|su2|tetgen|avsucd|ugrid|obj|flac3d|skfem):(?!attr)|vtk[A-Z]")
_INDICES = re.compile(r"(?i:(^|[_ ])(ids?|tags?|groups?|rank|owner|index|indices|number))$|I[dD]s?$")


def is_bookkeeping(name: str, whole_numbers: bool = False) -> bool:
    return bool(_FORMAT_LABELS.match(name) or (whole_numbers and _INDICES.search(name)))


def real_fields(contents: Contents) -> dict[str, Series]:
    return {name: s for name, s in contents.fields.items() if not is_bookkeeping(name, s.whole_numbers)}


def chosen_fields(contents: Contents, field: str | Sequence[str] | None) -> list[str]:
    """The fields by name. The default is the only one; whole numbers count only if there is nothing else."""
    real = real_fields(contents)
    if field is None:
        names = [name for name, series in real.items() if not series.whole_numbers] or list(real)
        if len(names) > 1:
            raise InputError(f"there are several fields: {listed(real)}. Choose with --field (field=).")
        return names or _refuse_missing(contents, None)
    wanted = [field] if isinstance(field, str) or not isinstance(field, Sequence) else field
    if not wanted or not all(isinstance(name, str) for name in wanted):
        raise InputError(f"field must be a name or a list of names, not {field!r}. The fields are: {listed(real)}.")
    return [found for name in wanted for found in _named(contents, name) or _refuse_missing(contents, name)]


def _named(contents: Contents, name: str) -> list[str]:
    """The field of that name, or else the components of a vector that is stored as disp_x, disp_y and so on."""
    if name in contents.fields:
        return [name]
    pattern = re.compile(re.escape(name) + "[_ ]?[xyzXYZ]")
    parts = sorted(filter(pattern.fullmatch, contents.fields))
    return parts if len(parts) > 1 else []


def _refuse_missing(contents: Contents, name: str | None) -> list[str]:
    real, by_cell = real_fields(contents), [name for name in contents.cell_fields if not is_bookkeeping(name)]
    if name in contents.cell_fields or (name is None and by_cell):
        raise InputError(
            f"{listed(by_cell if name is None else [name])} is given per cell, not per node, so it is discontinuous "
            "and no network equals it. Project it onto the nodes first; in ParaView, use Cell Data to Point Data."
        )
    if not real:
        raise InputError(
            "there is no field at the nodes, only a mesh. Solve a problem on it, or give a formula with --formula."
        )
    raise InputError(f"there is no field {name!r}.{suggestion(str(name), real)} The fields are: {listed(real)}.")


def chosen_steps(fields: dict[str, Series], step: Step) -> tuple[list[tuple[str, int]], list[str]]:
    """Pairs of a field and one of its steps, and notes on the choice. A steady field goes with any step of another."""
    series = [name for name, field in fields.items() if len(field.times) > 1] or list(fields)
    pairs, notes = [], []
    for name, field in fields.items():
        steps = _steps(name, field.times, step) if name in series else [0]
        pairs += [(name, index) for index in steps]
        if field.times and name in series:
            notes.append(_note(field.times, steps, step))
    return pairs, list(dict.fromkeys(notes))


def _steps(name: str, times: Sequence[float], step: Step) -> list[int]:
    count = max(len(times), 1)
    if step is None or step == "all":
        return [count - 1] if step is None else list(range(count))
    if isinstance(step, Integral) and -count <= int(step) < count:
        return [int(step) % count]
    if isinstance(step, Real) and not isinstance(step, Integral) and times:
        nearest = count - 1 - int(abs(np.array(times[::-1]) - float(step)).argmin())
        if np.isclose(times[nearest], float(step), rtol=1e-6, atol=0):
            return [nearest]
    span = f", at times {times[0]:g} to {times[-1]:g}" if times else ""
    raise InputError(
        f"{name!r} has no step {step!r}. It has {counted(count, 'step')}{span}. "
        f'Give a step from 0 to {count - 1}, a time as a decimal number, or "all".'
    )


def _note(times: Sequence[float], steps: list[int], step: Step) -> str:
    if len(times) == 1:
        return f"Took the only step, at time {times[0]:g}."
    if step == "all":
        return f"Took all {len(times):,} steps as outputs, at times {times[0]:g} to {times[-1]:g}."
    which = f"the last of {len(times):,} steps: step" if step is None else "step"
    return f"Took {which} {steps[0]}, at time {times[steps[0]]:g}."


def output_names(name: str, series: Series, index: int, with_time: bool) -> list[str]:
    """As in T, flux[0] and T@0.5. Where times repeat, the step stands in for the time."""
    distinct = with_time and len({f"{time:.9g}" for time in series.times}) == len(series.times)
    when = (
        "" if not with_time or len(series.times) < 2 else f"@{series.times[index]:.9g}" if distinct else f"@step{index}"
    )
    return [name + when] if series.components == 1 else [f"{name}{when}[{k}]" for k in range(series.components)]
