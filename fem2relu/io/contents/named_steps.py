"""Time steps that stand in the names of arrays, as COMSOL writes them: T_@_t=0, T_@_t=0.5 and so on."""

import re
from collections import defaultdict
from collections.abc import Mapping

from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot

#: The field, and its time, which may have the unit s.
_NAME_OF_STEP = re.compile(r"(.+?)[_ ]@[_ ]t=([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)(?:[_ ]s)?")


def with_named_steps(contents: FileContents) -> FileContents:
    """The contents with one field for the arrays that are its steps. Each can still be asked for by its own name.

    Arrays stay as they are if another has the field's name, or if they differ in their kind.
    """
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for name, series in contents.fields.items():
        if series.step_count == 1 and (found := _NAME_OF_STEP.fullmatch(name)):
            times[found[1]][name] = float(found[2])
    fields = dict(contents.fields)
    single_steps: set[str] = set()
    for name, own in times.items():
        kinds = {(fields[step].components, fields[step].location) for step in own}
        if name not in fields and len(kinds) == 1:
            fields[name] = _series(name, own, contents.fields)
            single_steps.update(own)
    return contents._replace(fields=fields, single_steps=frozenset(single_steps))


def _series(name: str, times: Mapping[str, float], fields: Mapping[str, FieldSeries]) -> FieldSeries:
    """The field `name`, whose steps are the fields that `times` names."""
    steps = sorted(times, key=times.__getitem__)

    def load(step: int) -> Snapshot:
        return fields[steps[step]].renamed(steps[step], name).load(0)

    return fields[steps[-1]]._replace(times=tuple(times[step] for step in steps), load=load)
