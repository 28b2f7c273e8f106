"""The fields of a gmsh file, which gmsh calls views. Each step of each partition is a section of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import merged_blocks
from fem2relu.io.contents.cell_polynomials import CellPolynomials, at_cell_nodes
from fem2relu.io.contents.fields import FieldSeries, Location, Snapshot, distinct_fields
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.partial_values import at_points, scattered
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.gmsh_schemes import polynomials
from fem2relu.io.formats.gmsh_sections import GmshChapter, GmshSection
from fem2relu.io.formats.number_streams import NumberColumns, miscounted
from fem2relu.io.formats.text_numbers import as_integers
from fem2relu.support.arrays import Floats, Ints

#: The sections that hold values.
VIEW_SECTIONS: dict[str, Location] = {"NodeData": "nodes", "ElementNodeData": "cell nodes", "ElementData": "cells"}
# Enough bytes to hold the header of a view.
_HEADER_BYTES = 10_000


class GmshView(NamedTuple):
    """One section of values, and what its header says."""

    chapter: GmshChapter
    #: Without the header.
    section: GmshSection
    name: str
    #: The name of the interpolation scheme, or empty.
    scheme: str = ""
    time: float = 0
    step: int = 0
    components: int = 1
    #: Negative if the header cannot be read.
    rows: int = -1
    partition: int = 0


def read_view(chapter: GmshChapter, section: GmshSection) -> GmshView:
    """The view in one section.

    Its header has three lists, each after its length: names; the time; and the step, components, rows and partition.
    """
    head = chapter.body(section._replace(end=min(section.end, section.start + _HEADER_BYTES)))
    lists: list[list[str]] = []
    rest = head
    try:
        for _ in range(3):
            count, rest = _next_line(rest)
            lists.append([])
            for _ in range(int(count)):
                line, rest = _next_line(rest)
                lists[-1].append(line.strip('"'))
        name, scheme = [*lists[0], "", ""][:2]
        time = float([*lists[1], "0"][0])
        step, components, rows, partition = map(int, [*lists[2], "0"][:4])
    except ValueError:
        names = lists[0] if lists else []
        return GmshView(chapter, section, next(iter(names), "") or "view")
    body = section._replace(start=section.start + len(head) - len(rest))
    if components < 1:
        components = 1
        rows = -1
    return GmshView(chapter, body, name or "view", scheme, time, step, components, rows, partition)


def _next_line(text: bytes) -> tuple[str, bytes]:
    """The first line that is not blank, and the text after it. Raises ValueError if there is none."""
    line, rest = text.lstrip().split(b"\n", 1)
    return line.strip().decode(errors="replace"), rest


def steps_by_name(views: Sequence[GmshView]) -> dict[str, list[list[GmshView]]]:
    """For each name its steps, each as its partitions. A step that is given again counts as a later one."""
    partitions: dict[str, dict[tuple[int, float, int], list[GmshView]]] = defaultdict(lambda: defaultdict(list))
    occurrences: Counter[tuple[str, int, float, int]] = Counter()
    for view in views:
        identity = (view.name, view.step, view.time, view.partition)
        occurrences[identity] += 1
        partitions[view.name][view.step, view.time, occurrences[identity]].append(view)
    return {name: [steps[key] for key in sorted(steps)] for name, steps in partitions.items()}


def fields_of(views: Sequence[GmshView], meshes: dict[GmshChapter, RawMesh]) -> dict[str, FieldSeries]:
    """The fields of the views. Each step is on the mesh of its chapter."""
    named = []
    for section, location in VIEW_SECTIONS.items():
        for name, steps in steps_by_name([view for view in views if view.section.name == section]).items():
            named.append((name, _series(steps, meshes, location)))
    return distinct_fields(named)


def _series(steps: list[list[GmshView]], meshes: dict[GmshChapter, RawMesh], location: Location) -> FieldSeries:
    """The field with these steps. An only step at time 0 counts as steady."""
    name = steps[0][0].name
    if any(view.rows < 0 for partitions in steps for view in partitions):
        return FieldSeries.unusable(f"the header of the view {name!r} is incomplete. Save it again.", location=location)
    times = tuple(partitions[0].time for partitions in steps)

    def load(step: int) -> Snapshot:
        partitions = steps[step]
        mesh = meshes[partitions[0].chapter]
        if location == "cell nodes":
            return at_cell_nodes(mesh, name, [part for view in partitions for part in _polynomials(view, mesh)])
        if location == "cells":
            return Snapshot(mesh, {name: cell_values(partitions, mesh)})
        return Snapshot(mesh, {name: at_points(mesh, name, *_rows(partitions, np.asarray(mesh.node_numbers)))})

    return FieldSeries(steps[-1][0].components, False, () if times == (0,) else times, load, location)


def cell_values(partitions: Sequence[GmshView], mesh: RawMesh) -> Floats:
    """(cell ids, components): one step of $ElementData. Missing values are masked."""
    ids, values = _rows(partitions, np.asarray(mesh.cell_numbers))
    return scattered(values, ids, mesh.cell_count)


def _rows(partitions: Sequence[GmshView], tags: Ints) -> tuple[Ints, Floats]:
    """As `_tagged_rows`, for all partitions of a step."""
    rows, values = map(np.concatenate, zip(*(_tagged_rows(view, tags) for view in partitions), strict=True))
    if not len(rows):
        raise FileError(f"{partitions[0].name!r} has no values on this mesh. Save it again, with its own mesh.")
    return rows, values


def _tagged_rows(view: GmshView, tags: Ints) -> tuple[Ints, Floats]:
    """The positions in `tags` that a view has values for, and those (n, components).

    A view may also have values at nodes or elements that were not saved.
    """
    stream = view.chapter.stream(view.section)
    own_tags, values = stream.records(view.rows, NumberColumns("i4"), NumberColumns("f8", view.components))
    stream.check_end()
    positions = FileNumbers(tags).positions(own_tags.ravel())
    return positions[positions >= 0], values[positions >= 0]


def _polynomials(view: GmshView, mesh: RawMesh) -> Iterator[CellPolynomials]:
    """The field of $ElementNodeData, on the cells of the highest dimension that it has values for."""
    words = view.chapter.words(view.section)
    words_per_real = 2 if view.chapter.byte_order else 1
    starts = np.fromiter(_record_starts(words.astype(float).data, view, words_per_real), np.int64)
    records = FileNumbers(as_integers(words[starts]))
    cell_blocks = merged_blocks(mesh.cell_blocks)
    all_rows = [records.positions(np.asarray(mesh.cell_numbers)[cell_block.ids]) for cell_block in cell_blocks]
    given = [
        (cells.select(rows >= 0), starts[rows[rows >= 0]]) for cells, rows in zip(cell_blocks, all_rows, strict=True)
    ]
    dim = max((cell_block.dim for cell_block, own_starts in given if len(own_starts)), default=0)
    for cell_block, own_starts in given:
        if cell_block.dim != dim:
            continue
        for count, rows in rows_of_each(as_integers(words[own_starts + 1])):
            table = words[own_starts[rows, None] + 2 + np.arange(count * view.components * words_per_real)]
            values = table.view(f"{view.chapter.byte_order}f8").astype(float) if view.chapter.byte_order else table
            numbers = values.reshape(len(rows), count, view.components)
            yield polynomials(view.chapter, view.name, view.scheme, mesh.points, cell_block.select(rows), numbers)


def _record_starts(words: memoryview, view: GmshView, words_per_real: int) -> Iterator[int]:
    """Where each record of $ElementNodeData starts. It has an element's tag, a number of nodes, and their values."""
    start = 0
    for _ in range(view.rows):
        if not (start + 1 < len(words) and 0 <= words[start + 1] <= len(words)):
            raise miscounted("$ElementNodeData", "fewer")
        yield start
        start += 2 + int(words[start + 1]) * view.components * words_per_real
    if start != len(words):
        raise miscounted("$ElementNodeData", "fewer" if start > len(words) else "more")
