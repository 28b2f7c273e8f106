"""The fields of a gmsh file, which gmsh calls views. Each step of each partition is a section of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import merged_blocks
from fem2relu.io.contents.cell_node_values import from_cell_nodes
from fem2relu.io.contents.field_names import ON_CELLS
from fem2relu.io.contents.fields import FieldSeries, Snapshot
from fem2relu.io.contents.raw_mesh import NO_INDICES, RawMesh
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.gmsh_schemes import is_nodal
from fem2relu.io.formats.gmsh_sections import GmshChapter, GmshSection
from fem2relu.io.formats.number_streams import NumberColumns, miscounted
from fem2relu.io.formats.text_numbers import as_integers
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Floats, Ints

#: The sections that hold values: at nodes, at the nodes of each element, and on elements.
VIEW_SECTIONS = ("NodeData", "ElementNodeData", "ElementData")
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
    """The header has three lists, each after its length: names; the time; and the step, components, rows, partition."""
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
        return GmshView(chapter, section, (lists and lists[0] and lists[0][0]) or "view")
    body = section._replace(start=section.start + len(head) - len(rest))
    if components < 1:
        components, rows = 1, -1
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


def nodal_series(steps: list[list[GmshView]], meshes: dict[GmshChapter, RawMesh]) -> FieldSeries:
    """The field with these steps, each on the mesh of its chapter. An only step at time 0 counts as steady."""
    name = steps[0][0].name
    if any(view.rows < 0 for partitions in steps for view in partitions):
        return FieldSeries.unusable(f"the header of the view {name!r} is incomplete. Save the view again.")
    times = tuple(partitions[0].time for partitions in steps)

    def load(step: int) -> Snapshot:
        mesh = meshes[steps[step][0].chapter]
        pairs = [pair for view in steps[step] for pair in _values_at_points(view, mesh)]
        points = np.concatenate([NO_INDICES, *(points for points, _ in pairs)])
        values = np.concatenate([np.empty((0, steps[step][0].components)), *(values for _, values in pairs)])
        if np.bincount(points, minlength=1).max() > 1:
            return from_cell_nodes(mesh, name, points, values)
        return Snapshot(mesh, {name: _scattered(values, points, len(mesh.points))})

    return FieldSeries(steps[-1][0].components, whole_numbers=False, times=() if times == (0,) else times, load=load)


def cell_series(steps: list[list[GmshView]], meshes: dict[GmshChapter, RawMesh]) -> FieldSeries:
    """As `nodal_series`, for $ElementData."""

    def load(step: int) -> Snapshot:
        mesh = meshes[steps[step][0].chapter]
        return Snapshot(mesh, {steps[0][0].name + ON_CELLS: cell_values(steps[step], mesh)})

    return nodal_series(steps, meshes)._replace(load=load, location="cells")


def cell_values(partitions: Sequence[GmshView], mesh: RawMesh) -> Floats:
    """(cell ids, components): one step of $ElementData. Missing values are masked."""
    pairs = [_tagged_rows(view, np.asarray(mesh.cell_numbers)) for view in partitions]
    ids, values = map(np.concatenate, zip(*pairs, strict=True))
    return _scattered(values, ids, mesh.cell_count)


def _scattered(values: Floats, rows: Ints, count: int) -> Floats:
    """(count, components): `values` in these rows, and masked in the others."""
    check_size(values=count * values.shape[1])
    if not len(values):
        raise FileError("a view has no values on this mesh. Save it again, with its own mesh.")
    table = np.ma.masked_all((count, values.shape[1]))
    table[rows] = values
    return table


def _tagged_rows(view: GmshView, tags: Ints) -> tuple[Ints, Floats]:
    """The positions in `tags` that a view has values for, and those (n, components).

    A view may also have values at nodes or elements that were not saved.
    """
    stream = view.chapter.stream(view.section)
    own_tags, values = stream.records(view.rows, NumberColumns("i4"), NumberColumns("f8", view.components))
    stream.check_end()
    positions = FileNumbers(tags).positions(own_tags.ravel())
    return positions[positions >= 0], values[positions >= 0]


def _values_at_points(view: GmshView, mesh: RawMesh) -> Iterator[tuple[Ints, Floats]]:
    """Points (n,) of the mesh, which may be repeated, and the values (n, components) that a view gives them."""
    if view.section.name == "NodeData":
        yield _tagged_rows(view, np.asarray(mesh.node_numbers))
        return
    words = view.chapter.words(view.section)
    words_per_real = 2 if view.chapter.byte_order else 1
    starts = np.fromiter(_record_starts(words.astype(float).data, view, words_per_real), np.int64)
    records = FileNumbers(as_integers(words[starts]))
    cell_blocks = merged_blocks(mesh.cell_blocks)
    dim = max((cell_block.dim for cell_block in cell_blocks), default=0)
    for cell_block in (cell_block for cell_block in cell_blocks if cell_block.dim == dim):
        rows = records.positions(np.asarray(mesh.cell_numbers)[cell_block.ids])
        own_starts = starts[rows[rows >= 0]]
        if not len(own_starts):
            continue
        has_all_nodes = (words[own_starts + 1] == cell_block.size).all()
        if not (has_all_nodes and is_nodal(view.chapter, view.scheme, mesh.points, cell_block)):
            raise FileError(
                f"the numbers of {view.name!r} on each element are not the values at its {cell_block.size} nodes, and "
                "other interpolation schemes are not supported. Save the view on a mesh of its own order."
            )
        table = words[own_starts[:, None] + 2 + np.arange(cell_block.size * view.components * words_per_real)]
        values = table.view(f"{view.chapter.byte_order}f8").astype(float) if view.chapter.byte_order else table
        yield cell_block.nodes[rows >= 0].ravel(), values.reshape(-1, view.components)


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
