"""The nodes and elements of gmsh's format 2.2, in which each element has a record of its own."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.markers import positions_by_value
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.gmsh_cells import shape_and_size
from fem2relu.io.formats.gmsh_sections import GmshChapter, GmshSection
from fem2relu.io.formats.number_streams import NumberColumns, miscounted
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints

#: An element: where its own tag and the first of its other tags stand, its type, and the number of those tags.
_Record = tuple[int, int, int, int]


def read_mesh_2(chapter: GmshChapter) -> tuple[RawMesh, dict[tuple[int, int], list[Ints]]]:
    """The mesh without groups, and the cell ids of each physical group by its dimension and tag.

    An element has one physical tag, and is repeated for each further group.
    """
    node_count, node_section = _counted(chapter, "Nodes")
    element_count, element_section = _counted(chapter, "Elements")
    check_size(points=node_count, cells=element_count)
    stream = chapter.stream(node_section)
    node_tags, points = stream.records(node_count, NumberColumns("i4"), NumberColumns("f8", 3))
    stream.check_end()
    nodes = FileNumbers(node_tags.ravel())

    words = chapter.words(element_section, whole=True).astype(np.int64, copy=False)
    walk = _binary_records if chapter.byte_order else _text_records
    try:
        records = np.fromiter(walk(words.data, element_count), np.dtype((np.int64, 4)))
    except IndexError as error:
        raise miscounted("$Elements", "fewer") from error
    starts, first_tags, types, tag_counts = records.T
    element_tags = words[starts]
    cell_blocks = []
    group_cells = defaultdict(list)
    for element_type, ids in rows_of_each(types):
        shape, size = shape_and_size(element_type)
        cells = words[(first_tags + tag_counts)[ids, None] + np.arange(size)]
        cell_blocks.append(CellBlock(shape, nodes.nodes_of(cells, element_tags[ids]), ids))
        physical_tags = np.where(tag_counts[ids] > 0, words[first_tags[ids]], 0)
        for tag, rows in positions_by_value(physical_tags).items():
            group_cells[cell_blocks[-1].dim, tag].append(ids[rows])
    return RawMesh(points, cell_blocks, (), nodes.numbers, element_tags), group_cells


def _counted(chapter: GmshChapter, name: str) -> tuple[int, GmshSection]:
    """The count on the first line of a section, which is text in a binary file too, and the rest of the section."""
    numbers, rest = chapter.first_line(chapter.only(name))
    if len(numbers) != 1:
        raise FileError(f"${name} does not start with one count, as it does in version 2. Correct $MeshFormat.")
    return numbers[0], rest


def _text_records(words: memoryview, count: int) -> Iterator[_Record]:
    """In text an element has its tag, its type, the number of its other tags, those tags and its nodes."""
    start = 0
    for _ in range(count):
        element_type, tag_count = words[start + 1], words[start + 2]
        yield start, start + 3, element_type, tag_count
        start += 3 + _length(element_type, tag_count)
    _check_end(start, len(words))


def _binary_records(words: memoryview, count: int) -> Iterator[_Record]:
    """A type, a count and a number of other tags come before that many elements, each with its tag, those and nodes."""
    start = 0
    while count > 0:
        element_type, run, tag_count = words[start], words[start + 1], words[start + 2]
        width = 1 + _length(element_type, tag_count)
        end = start + 3 + run * width
        if not start < end <= len(words):
            raise miscounted("$Elements", "fewer")
        for first in range(start + 3, end, width):
            yield first, first + 1, element_type, tag_count
        start = end
        count -= run
    _check_end(start, len(words))


def _length(element_type: int, tag_count: int) -> int:
    """The number of other tags and nodes of an element."""
    if tag_count < 0:
        raise miscounted("$Elements", "fewer")
    return tag_count + shape_and_size(element_type)[1]


def _check_end(used: int, word_count: int) -> None:
    if used != word_count:
        raise miscounted("$Elements", "fewer" if used > word_count else "more")
