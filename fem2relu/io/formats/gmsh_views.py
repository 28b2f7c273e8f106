"""The fields of a gmsh file, which gmsh calls views. Each step of each partition is a section of its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FieldSeries, Snapshot
from fem2relu.io.contents.raw_mesh import RawMesh, node_positions
from fem2relu.io.formats.gmsh_sections import GmshFile, GmshSection, read_tagged_rows
from fem2relu.io.reading import check_size, truncated
from fem2relu.support.arrays import Floats, Ints

# gmsh writes at most four tags of a kind. The cap keeps a damaged count from starting an endless loop.
_MOST_TAGS = 100
# Enough bytes to hold the first value of a view.
_FIRST_ROW_BYTES = 200


class _ViewHeader(NamedTuple):
    """The header of a section of values, and where in the file those start."""

    name: str
    time: float
    step: int
    components: int
    rows: int
    partition: int
    start: int


def nodal_views(file: GmshFile, mesh: RawMesh, node_tags: Ints) -> dict[str, FieldSeries]:
    """The $NodeData. The partitions of one step make one array. A step that is given again counts as a later one."""
    partitions: dict[str, dict[tuple[int, float, int], list[_ViewHeader]]] = defaultdict(lambda: defaultdict(list))
    occurrences: Counter[tuple[str, int, float, int]] = Counter()
    for header in _headers(file, "NodeData"):
        identity = (header.name, header.step, header.time, header.partition)
        occurrences[identity] += 1
        partitions[header.name][header.step, header.time, occurrences[identity]].append(header)

    def series(name: str) -> FieldSeries:
        """The field of one name. Its only step counts as steady if it is at time 0."""
        steps = [headers for _, headers in sorted(partitions[name].items())]
        times = tuple(headers[0].time for headers in steps)

        def load(step: int) -> Snapshot:
            return Snapshot(mesh, {name: _values(file.path, file.layout.is_text, steps[step], node_tags)})

        return FieldSeries(steps[0][0].components, whole_numbers=False, times=() if times == (0,) else times, load=load)

    return {name: series(name) for name in partitions}


def cell_views(file: GmshFile, element_tags: Ints) -> dict[str, Floats]:
    """The last $ElementData of each name, with a row for each of `element_tags`. Missing values are NaN."""
    last = {header.name: header for header in _headers(file, "ElementData")}
    return {
        name: np.ma.filled(_values(file.path, file.layout.is_text, [header], element_tags), np.nan)
        for name, header in last.items()
    }


def cell_view_components(file: GmshFile) -> dict[str, int]:
    """The number of components of each view that is given cell by cell."""
    headers = _headers(file, "ElementData") + _headers(file, "ElementNodeData")
    return {header.name: header.components for header in headers}


def _headers(file: GmshFile, section_name: str) -> list[_ViewHeader]:
    return [_read_header(file.stream, section) for section in file.sections[section_name]]


def _read_header(stream: BinaryIO, section: GmshSection) -> _ViewHeader:
    """A header has three lists: the name; the time; and the step, components, rows and perhaps the partition."""
    stream.seek(section.start)
    strings = _read_tags(stream)
    reals = _read_tags(stream)
    integers = [int(tag) for tag in _read_tags(stream)]
    step, components, rows, partition = [*integers, 0][:4]
    check_size(values=rows * components)
    # Each number takes at least a digit and a space.
    if 2 * rows * (1 + components) > section.end - section.start:
        raise truncated(f"${section.name} is too short for its {rows:,} values")
    name = strings[0].strip('"') if strings else ""
    time = float(reals[0]) if reals else 0
    return _ViewHeader(name or "view", time, step, components, rows, partition, stream.tell())


def _read_tags(stream: BinaryIO) -> list[str]:
    """Read a line with a count, and then that many lines."""
    count = min(int(stream.readline()), _MOST_TAGS)
    return [stream.readline().decode(errors="replace").strip() for _ in range(count)]


def _values(path: Path, is_text: bool, partitions: Sequence[_ViewHeader], tags: Ints) -> Floats:
    """(tags, components): one step of a view at the nodes or elements `tags`, masked where it has no value."""
    values = np.ma.masked_all((len(tags), partitions[0].components))
    with path.open("rb") as stream:
        for header in partitions:
            stream.seek(header.start)
            if is_text and b"np.float" in stream.peek(_FIRST_ROW_BYTES)[:_FIRST_ROW_BYTES]:
                raise FileError(
                    "the values are written as np.float64(...), as meshio 5.3.5 does under NumPy 2. "
                    "Write the file with binary=True, or as .vtu."
                )
            rows, row_tags = read_tagged_rows(stream, is_text, header.rows, header.components)
            # A view may have values at nodes that were not saved.
            saved = np.isin(row_tags, tags)
            values[node_positions(tags, row_tags[saved])] = rows[saved]
    return values
