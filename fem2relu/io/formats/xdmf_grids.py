"""The grids of an XDMF file, which is its word for a mesh with fields, and the time of each."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import isfinite
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.io.formats.xdmf_arrays import child_arrays
from fem2relu.io.formats.xdmf_document import MAX_CHILDREN, MAX_DEPTH, XdmfDocument, option


class XdmfMoment(NamedTuple):
    """When a grid was written."""

    time: float
    #: How many earlier steps of its series have the same time.
    repeat: int = 0


class XdmfGrid(NamedTuple):
    """A Grid element that is no collection of others."""

    element: Element
    #: None for a grid that is in no series and has no time.
    moment: XdmfMoment | None
    #: The outermost Grid element around it, or itself.
    outermost: Element

    @property
    def name(self) -> str:
        return self.element.get("Name", "grid")


def all_grids(document: XdmfDocument) -> list[XdmfGrid]:
    """The grids of all domains, in the file's order."""
    domains = document.children(document.root, "Domain")
    tops = (element for domain in domains for element in document.children(domain, "Grid"))
    grids = (XdmfGrid(element, moment, top) for top in tops for element, moment in _within(document, top, None, ()))
    listed = list(islice(grids, MAX_CHILDREN + 1))
    if len(listed) > MAX_CHILDREN:
        raise LimitError(f"there are more grids than the limit of {MAX_CHILDREN:,}. Use a part of the file.")
    return listed


def _within(
    document: XdmfDocument, element: Element, moment: XdmfMoment | None, around: tuple[Element, ...]
) -> Iterator[tuple[Element, XdmfMoment | None]]:
    """The grids in a Grid element, which is a series, a collection of parts or one grid. `moment` is the default."""
    if element in around or len(around) > MAX_DEPTH:
        raise ValueError("a grid includes itself")
    time = _own_time(document, element)
    if time is not None and (moment is None or moment.time != time):
        moment = XdmfMoment(time)
    grid_type = option(element, "GridType", "Type")
    children = [] if grid_type == "subset" else document.children(element, "Grid")
    if option(element, "CollectionType") == "temporal" and children:
        repeats: Counter[float] = Counter()
        for child, listed_time in zip(children, _listed_times(document, element, len(children)), strict=True):
            time = _step_time(document, child, listed_time)
            yield from _within(document, child, XdmfMoment(time, repeats[time]), (*around, element))
            repeats[time] += 1
    elif children or grid_type in ("collection", "tree"):
        for child in children:
            yield from _within(document, child, moment, (*around, element))
    else:
        yield element, moment


def _own_time(document: XdmfDocument, element: Element) -> float | None:
    """The single time that a Grid element gives itself, if any."""
    time_element = document.child(element, "Time")
    if time_element is None or option(time_element, "TimeType", "Type", default="single") != "single":
        return None
    if "Value" in time_element.attrib:
        return _finite(float(time_element.attrib["Value"]))
    times = child_arrays(document, time_element)[0].ravel()
    return _finite(float(times[0])) if len(times) == 1 else None


def _step_time(document: XdmfDocument, step: Element, listed_time: float) -> float:
    """The time of one step of a series: its own, or else that of its first part, or else `listed_time`."""
    times = (_own_time(document, element) for element in (step, *step.findall("Grid[1]")))
    return next((time for time in times if time is not None), _finite(listed_time))


def _finite(time: float) -> float:
    if not isfinite(time):
        raise ValueError(f"a time is {time}")
    return time


def _listed_times(document: XdmfDocument, series: Element, count: int) -> list[float]:
    """The times that a series gives its `count` steps: as a list, as a start and a stride, or else 0, 1, 2, ..."""
    time_element = document.child(series, "Time")
    time_type = "" if time_element is None else option(time_element, "TimeType", "Type")
    if time_element is None or not len(time_element) or time_type == "range":
        return list(map(float, range(count)))
    times = child_arrays(document, time_element)[0].ravel().astype(float)
    if time_type == "hyperslab":
        times = times[0] + times[1] * np.arange(count)
    if len(times) < count:
        raise ValueError(f"a series of {count:,} steps lists {len(times):,} times")
    return times[:count].tolist()
