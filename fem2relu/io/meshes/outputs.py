"""The outputs that the chosen steps of fields become: their names, and which of them only pad a vector to 3D."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fem2relu.io.contents.fields import FieldSeries
from fem2relu.io.meshes.field_selection import FieldStep
from fem2relu.io.meshes.partial_fields import StoredField

#: By their number, the axes of the components of a vector, a symmetric tensor in VTK's order, and a full tensor.
_COMPONENT_AXES = {
    3: ["x", "y", "z"],
    6: ["xx", "yy", "zz", "xy", "yz", "xz"],
    9: [row + column for row in "xyz" for column in "xyz"],
}
_TRAILING_AXES = re.compile("[xyz]{1,2}$")
_TRAILING_AXIS_NUMBERS = re.compile(r"(?<!\d)[123]{2}$")


def output_names(wanted: Sequence[FieldStep], fields: Mapping[str, FieldSeries], *, with_times: bool) -> list[str]:
    """A name for each component of each step `wanted`, as in T, flux[0], STRESS[SXX] and T@0.5."""
    step_suffixes = {name: _step_suffixes(series.times) for name, series in fields.items() if with_times}
    names = []
    for name, step in wanted:
        series = fields[name]
        stem = name + step_suffixes[name][step] if with_times and series.step_count > 1 else name
        if series.components == 1:
            names.append(stem)
        else:
            names += [f"{stem}[{label}]" for label in _own_labels(series) or range(series.components)]
    return names


def _step_suffixes(times: Sequence[float]) -> list[str]:
    """What follows a field's name at each step: its time, as in @0.5, or if times repeat its position, as in @step3."""
    suffixes = [f"@{time:.9g}" for time in times]
    return suffixes if len(set(suffixes)) == len(times) else [f"@step{step}" for step in range(len(times))]


def _own_labels(series: FieldSeries) -> Sequence[str]:
    """The file's names for the components, if they tell all of them apart and cannot be taken for their positions."""
    labels = series.component_names
    are_distinct = len(labels) == len(set(labels)) == series.components
    return labels if are_distinct and all(labels) and not any(label.isdecimal() for label in labels) else ()


def is_padding(
    wanted: Sequence[FieldStep], fields: Mapping[str, FieldSeries], stored: Sequence[StoredField], axes: str
) -> list[bool]:
    """For each output, whether it is a component along none of the mesh's `axes` that is zero in all steps `wanted`."""
    has_values = {name: np.zeros(series.components, bool) for name, series in fields.items()}
    for name, _, values in stored:
        has_values[name] |= np.nan_to_num(np.ma.filled(values, 0)).reshape(-1, values.shape[-1]).any(axis=0)
    marks = []
    for name, _ in wanted:
        leaves_mesh = [bool(set(own) - set(axes)) for own in _component_axes(name, fields)]
        marks += (leaves_mesh & ~has_values[name]).tolist()
    return marks


def _component_axes(name: str, fields: Mapping[str, FieldSeries]) -> list[str]:
    """For each component of one of the chosen `fields`, the axes that it belongs to, as in "xy", or nothing."""
    series = fields[name]
    if series.components == 1:
        # Formats without vectors have disp_x, disp_y and disp_z.
        has_siblings = any(other != name and other[:-1] == name[:-1] for other in fields)
        return [_axes_in(name) if has_siblings else ""]
    named = [_axes_in(label) for label in _own_labels(series)]
    return named if any(named) else _COMPONENT_AXES.get(series.components, [""] * series.components)


def _axes_in(label: str) -> str:
    """The axes with which a name ends: "z" for DZ, and "xz" for SXZ or S13."""
    if numbers := _TRAILING_AXIS_NUMBERS.search(label):
        return numbers[0].translate(str.maketrans("123", "xyz"))
    letters = _TRAILING_AXES.search(label.lower())
    return letters[0] if letters else ""
