"""The JSON header of a network file: reading an entry with its type checked, and `net.info` in both directions."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from sys import float_info
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from fem2relu.io.network_file.archive import Archive
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info

#: A JSON object, as the `json` module gives it.
Entries = Mapping[str, Any]

# These fields are stored under their own names, so their annotations say what a file may hold.
_INFO_TYPES = {name: kind for name, kind in get_type_hints(Info).items() if name != "error_budget"}
# These are written only if they differ from their defaults, so that they change no file of a compiled field.
_WRITTEN_IF_SET = ("input_names", "samples", "leave_one_out", "derived", "ranges")
_TERM_TYPES = get_type_hints(ErrorTerm)


def encode_info(info: Info) -> dict[str, Any]:
    """The fields of `info` as JSON data. The error budget is written as its sum and as its terms."""
    entries = {field.name: getattr(info, field.name) for field in fields(info) if field.name in _INFO_TYPES}
    for name in _WRITTEN_IF_SET:
        if entries[name] is getattr(Info, name):
            del entries[name]
    entries["error_bound"] = info.error_bound
    entries["norm"] = info.norm
    entries["guaranteed"] = info.guaranteed
    if info.error_budget is not None:
        entries["error_terms"] = [asdict(term) for term in info.error_budget.terms]
    return entries


def decode_info(archive: Archive, num_outputs: int) -> Info:
    """The header's `info`. Entries that this release does not know are passed over, so later ones may add some."""
    entries = typed_entry(archive, archive.header, "info", Mapping)
    given = {key: typed_entry(archive, entries, key, kind) for key, kind in _INFO_TYPES.items() if key in entries}
    info = Info(**given, error_budget=_error_budget(archive, entries, num_outputs))
    archive.require(info.names is None or len(info.names) == num_outputs, "it needs one name for each output")
    _check_inputs(archive, info)
    archive.require(info.ranges is None or len(info.ranges) == num_outputs, "it needs one range for each output")
    for low, high, size in filter(None, info.ranges or ()):
        archive.require(-float_info.max <= -size <= low <= high <= size, "a range of an output is no finite interval")
    return info


def _check_inputs(archive: Archive, info: Info) -> None:
    """There must be a name for each input or none, and as many samples of each of the last few."""
    names = info.input_names
    archive.require(names is None or len(names) == archive.header.get("inputs"), "it needs one name for each input")
    if info.samples is not None:
        parameters = (names or ())[-len(info.samples) :]
        columns = info.samples.values()
        is_table = all(_has_type(column, tuple[float, ...]) for column in columns) and len(set(map(len, columns))) == 1
        are_named = set(parameters) == set(info.samples) and len(parameters) < len(names or ())
        archive.require(is_table and all(columns) and are_named, "its samples are no table of its last inputs")


def _error_budget(archive: Archive, info: Entries, num_outputs: int) -> ErrorBudget | None:
    """The budget in the header's `info`. Where that has only the sum, it becomes a single term."""
    info = {"norm": "max", "guaranteed": True, **info}
    bound = typed_entry(archive, info, "error_bound", float | None)
    norm = typed_entry(archive, info, "norm", str)
    if "error_terms" in info:
        terms = typed_entry(archive, info, "error_terms", tuple[Mapping, ...])
        return ErrorBudget(tuple(_error_term(archive, term, num_outputs) for term in terms), norm)
    if bound is None:
        return None
    guaranteed = typed_entry(archive, info, "guaranteed", bool)
    if info.get("degree") is None:
        term = ErrorTerm.of("all causes", bound, proved=guaranteed, holds_on="the box")
    else:
        # The bound of a compiled network includes an estimate of rounding, whatever the file says.
        term = ErrorTerm.of("all causes", bound, proved=False, holds_on="the mesh")
    return ErrorBudget((term,), norm)


def _error_term(archive: Archive, entries: Entries, num_outputs: int) -> ErrorTerm:
    """One item of `error_terms`, which must give every field."""
    term = ErrorTerm(**{key: typed_entry(archive, entries, key, kind) for key, kind in _TERM_TYPES.items()})
    archive.require(len(term.sizes) in (1, num_outputs), "an error term has too few or too many sizes")
    archive.require(all(size >= 0 for size in term.sizes), "a size of an error term is negative or not a number")
    return term


def typed_entry(archive: Archive, entries: Entries, key: str, kind: object) -> Any:
    """entries[key], which must suit the annotation `kind`. A list becomes a tuple, and a missing entry is None."""
    value = entries.get(key)
    archive.require(_has_type(value, kind), f"the entry {key!r} of its header is missing or of the wrong type")
    return _lists_to_tuples(value)


def _has_type(value: object, kind: Any) -> bool:
    """Whether JSON data suits an annotation: a class, a union, or a tuple whose items are of one type.

    JSON has lists in place of tuples, and may write a float as a whole number.
    """
    origin = get_origin(kind) or kind
    if origin is UnionType:
        return any(_has_type(value, option) for option in get_args(kind))
    if origin is tuple:
        if not isinstance(value, list):
            return False
        item_kinds = get_args(kind)
        has_right_length = Ellipsis in item_kinds or len(value) == len(item_kinds)
        return has_right_length and all(_has_type(item, item_kinds[0]) for item in value)
    if kind is float:
        return isinstance(value, int | float)
    return isinstance(value, origin)


def _lists_to_tuples(value: object) -> object:
    return tuple(map(_lists_to_tuples, value)) if isinstance(value, list) else value
