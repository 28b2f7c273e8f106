"""gmsh 2.2, 4.0 and 4.1, section by section.

meshio reads the nodes and the elements. As a whole its reader drops the node tags that values are matched by, all steps
but one, all groups of an entity but one and the numbers of the elements; and it fails on elements in no group.
"""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import meshio
import numpy as np
from meshio.gmsh import _gmsh22, _gmsh40, _gmsh41
from meshio.gmsh.main import _read_header

from fem2relu.errors import FileError, LimitError
from fem2relu.io.formats import others
from fem2relu.io.formats.from_meshio import blocks_of
from fem2relu.io.meshes.contents import CellBlock, Contents, Part, RawMesh, Series, Snapshot, positions
from fem2relu.io.meshes.markers import grouped
from fem2relu.io.reading import check_size, mapped, truncated
from fem2relu.support.arrays import Floats, Ints

#: meshio makes a table as long as the largest tag.
MAX_TAG = 200_000_000


class _Section(NamedTuple):
    name: str
    start: int
    end: int


class _View(NamedTuple):
    """The header of a section of values, and where these start."""

    name: str
    time: float
    step: int
    components: int
    rows: int
    partition: int
    start: int


@dataclass
class _File:
    path: Path
    stream: BinaryIO
    sections: dict[str, list[_Section]] = field(default_factory=lambda: defaultdict(list))
    version: str = ""
    size: int = 8
    is_text: bool = True

    def at(self, name: str) -> BinaryIO:
        """The stream, at the start of the only section of this name."""
        if not self.sections[name]:
            raise FileError(f"there is no ${name} section, so the file is truncated or holds no mesh. Save it again.")
        if len(self.sections[name]) > 1:
            raise FileError(f"there are several ${name} sections. Open the file in gmsh, and export it again.")
        self.stream.seek(self.sections[name][0].start)
        return self.stream

    def count(self, name: str) -> int:
        """The number of nodes or elements that a section declares."""
        stream = self.at(name)
        if self.version == "2":
            return int(stream.readline())
        return int(np.fromfile(stream, f"u{self.size}", 2, sep=" " * self.is_text)[1])


def read(path: Path) -> Contents:
    with mapped(path) as data, path.open("rb") as stream:
        if data[:100].lstrip().startswith(b"("):
            return others.read(path, "ansys")
        file = _File(path, stream)
        for section in _sections(data):
            file.sections[section.name].append(section)
        version, file.size, file.is_text = _read_header(file.at("MeshFormat"))
        file.version = "2" if version.startswith("2") else version
        if version == "4":
            # gmsh writes this for 4.0, and others for 4.1, whose nodes start with four numbers in place of two.
            file.version = "4.1" if file.is_text and len(file.at("Nodes").readline().split()) == 4 else "4.0"
        if file.version not in ("2", "4.0", "4.1"):
            raise FileError(f"version {version} of gmsh's format is not read. Export version 4.1 or 2.2.")
        check_size(points=file.count("Nodes"))
        check_size(cells=file.count("Elements"))
        mesh = _mesh(file)
        mesh = replace(mesh, cell_data=_cell_data(file, mesh))
        by_cell = [_view(file, s) for name in ("ElementData", "ElementNodeData") for s in file.sections[name]]
        return Contents(mesh, _fields(file, mesh), {view.name: view.components for view in by_cell})


def _sections(data: Any) -> Iterator[_Section]:
    position = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
    while opening := re.compile(rb"\s*(\S[^\n]{0,80})\n?").match(data, position):
        line = opening[1].strip().decode(errors="replace")
        if not re.fullmatch(r"\$\w*", line) or line in ("$NOD", "$NOE"):
            raise FileError(
                f"{line[:30]!r} starts no section of gmsh's format 2.2 or 4.1. Export the mesh as one of these."
            )
        end = data.find(closing := b"$End" + line[1:].encode(), opening.end())
        if end < 0:
            raise truncated(f"it ends inside {line}")
        yield _Section(line[1:], opening.end(), end)
        position = end + len(closing)


def _mesh(file: _File) -> RawMesh:
    points, tags = _nodes(file)
    if not len(tags):
        raise FileError("there are no nodes. Generate the mesh before saving it.")
    if not 0 < tags.min() <= tags.max() <= MAX_TAG:
        raise LimitError(f"node tags must lie between 1 and {MAX_TAG:,}. Renumber the nodes in gmsh.")
    if (np.diff(ordered := np.sort(tags)) == 0).any():
        raise FileError(f"node {ordered[np.diff(ordered).argmin()]} is defined twice. Give each node its own tag.")
    try:
        blocks, groups = _elements_2(file, tags) if file.version == "2" else _elements_4(file, tags)
    except IndexError as error:
        raise FileError("an element is incomplete, or refers to a node that is not defined. Save it again.") from error
    names = _names(file)
    parts = [Part(names.get(key, ""), key[1], np.concatenate(groups[key])) for key in sorted(groups) if key[1]]
    lost = "The physical groups of a partitioned mesh are not read; save it whole to keep them."
    notes = (lost,) if file.sections["PartitionedEntities"] and names else ()
    return RawMesh(points, blocks, parts, tags, _element_numbers(file, blocks), notes=notes)


def _nodes(file: _File) -> tuple[Floats, Ints]:
    if file.version == "4.1":
        points, tags, _ = _gmsh41._read_nodes(file.at("Nodes"), file.is_text, file.size)
        return points, tags + 1
    if file.version == "2" and not file.is_text:
        # meshio insists on the tags 1, 2, 3 and so on.
        points, tags = _tagged_rows(file.stream, False, file.count("Nodes"), 3)
    else:
        points, tags = (_gmsh22 if file.version == "2" else _gmsh40)._read_nodes(file.at("Nodes"), file.is_text)
    return points, tags.astype(np.int64)


def _elements_2(file: _File, tags: Ints) -> tuple[list[CellBlock], dict[tuple[int, int], list[Ints]]]:
    """The elements, and the ids of those in each physical group. An element is repeated for each of its groups."""
    cells: list[tuple[str, Ints]] = []
    physical = _gmsh22._read_cells(file.at("Elements"), cells, tags, file.is_text)[1].get("gmsh:physical", {})
    blocks, groups = blocks_of([meshio.CellBlock(*block) for block in cells]), defaultdict(list)
    for kind, marks in physical.items():
        own = [block for block, (other, _) in zip(blocks, cells, strict=True) if other == kind]
        if len(ids := np.concatenate([block.ids for block in own])) != len(marks):
            raise FileError(f"only some of the {kind} elements have tags. Give each one a physical tag, if only 0.")
        for number, rows in grouped(marks).items():
            groups[own[0].dim, abs(number)].append(ids[rows])
    return blocks, groups


def _elements_4(file: _File, tags: Ints) -> tuple[list[CellBlock], dict[tuple[int, int], list[Ints]]]:
    entities: Any = [{}] * 4
    named = file.sections["Entities"] and not file.sections["PartitionedEntities"]
    if file.version == "4.0":
        entities = _gmsh40._read_entities(file.at("Entities"), file.is_text) if named else entities
        cells, marks = _gmsh40._read_elements(file.at("Elements"), tags, None, file.is_text)
    else:
        entities = _gmsh41._read_entities(file.at("Entities"), file.is_text, file.size)[0] if named else entities
        cells, marks, _ = _gmsh41._read_elements(file.at("Elements"), tags - 1, None, None, file.is_text, file.size, {})
    blocks, groups = blocks_of(cells), defaultdict(list)
    for block, entity in zip(blocks, (row[0] for row in marks.get("gmsh:geometrical", ()) if len(row)), strict=True):
        for number in entities[block.dim].get(entity, ()):
            groups[block.dim, abs(int(number))].append(block.ids)
    return blocks, groups


def _element_numbers(file: _File, blocks: list[CellBlock]) -> Ints:
    """The first number of each element's record. Binary version 2 has records of no fixed size, so they are counted."""
    count, stream = sum(len(block.ids) for block in blocks), file.at("Elements")
    if not blocks or (not file.is_text and file.version != "4.1"):
        return np.arange(count) + 1
    if file.is_text:
        stream.readline()
        headers = file.version != "2"
        firsts = np.loadtxt(stream, np.int64, usecols=0, ndmin=1, max_rows=count + headers * len(blocks))
        return np.delete(firsts, [block.ids[0] + i for i, block in enumerate(blocks)]) if headers else firsts
    numbers = []
    stream.seek(4 * file.size, 1)
    for block in blocks:
        width = 1 + block.nodes.shape[1]
        numbers.append(np.fromfile(stream, f"i{file.size}", len(block.ids) * width, offset=12 + file.size)[::width])
    return np.concatenate(numbers)


def _names(file: _File) -> dict[tuple[int, int], str]:
    """By dimension and number: a curve and a surface may share a name, or a number."""
    names = {}
    for section in file.sections["PhysicalNames"]:
        file.stream.seek(section.start)
        text = file.stream.read(section.end - section.start).decode(errors="replace")
        for dim, number, name in re.findall(r"^\s*(\d)[ \t]+(\d+)[ \t]+(.*\S)", text, re.MULTILINE):
            names[int(dim), int(number)] = name.strip('"')
    return names


def _view(file: _File, section: _Section) -> _View:
    stream = file.stream
    stream.seek(section.start)
    strings, reals, integers = (
        [stream.readline().decode(errors="replace").strip() for _ in range(min(int(stream.readline()), 100))]
        for _ in range(3)
    )
    step, components, count, partition = [*map(int, integers), 0][:4]
    check_size(values=count * components)
    if 2 * count * (1 + components) > section.end - section.start:
        raise truncated(f"${section.name} is too short for its {count:,} values")
    name = strings[0].strip('"') if strings else ""
    return _View(name or "view", float(reals[0]) if reals else 0, step, components, count, partition, stream.tell())


def _fields(file: _File, mesh: RawMesh) -> dict[str, Series]:
    """The partitions of one step make one array. A step that is given again counts as a later one."""
    steps: dict[str, dict[tuple[int, float, int], list[_View]]] = defaultdict(lambda: defaultdict(list))
    seen: Counter[tuple[str, int, float, int]] = Counter()
    for view in (_view(file, section) for section in file.sections["NodeData"]):
        seen[key := (view.name, view.step, view.time, view.partition)] += 1
        steps[view.name][view.step, view.time, seen[key]].append(view)

    def series(name: str, views: list[list[_View]]) -> Series:
        times = tuple(step[0].time for step in views) if len(views) > 1 or views[0][0].time else ()
        return Series(
            views[0][0].components,
            False,
            times,
            lambda i: Snapshot(mesh, {name: _values(file, mesh.node_numbers, views[i])}),
        )

    return {name: series(name, [own[key] for key in sorted(own)]) for name, own in steps.items()}


def _cell_data(file: _File, mesh: RawMesh) -> dict[str, Floats]:
    last = {view.name: view for view in (_view(file, section) for section in file.sections["ElementData"])}
    return {name: np.ma.filled(_values(file, mesh.cell_numbers, [view]), np.nan) for name, view in last.items()}


def _values(file: _File, numbers: Any, views: list[_View]) -> Floats:
    """A row for each of the nodes or elements `numbers`."""
    values = np.ma.masked_all((len(numbers), views[0].components))
    with file.path.open("rb") as stream:
        for view in views:
            stream.seek(view.start)
            if file.is_text and b"np.float" in stream.peek(200)[:200]:
                raise FileError(
                    "the values are written as np.float64(...), as meshio 5.3.5 does under NumPy 2. "
                    "Write the file with binary=True, or as .vtu."
                )
            rows, tags = _tagged_rows(stream, file.is_text, view.rows, view.components)
            # A view may have values at nodes that were not saved.
            known = np.isin(tags, numbers)
            values[positions(numbers, tags[known], "node")] = rows[known]
    return values


def _tagged_rows(stream: BinaryIO, is_text: bool, count: int, width: int) -> tuple[Floats, Ints]:
    if is_text:
        table = np.fromfile(stream, count=count * (1 + width), sep=" ").reshape(count, 1 + width)
        return table[:, 1:], table[:, 0].astype(np.int64)
    records = np.fromfile(stream, [("tag", "i4"), ("row", "f8", (width,))], count).reshape(count)
    return records["row"], records["tag"].astype(np.int64)
