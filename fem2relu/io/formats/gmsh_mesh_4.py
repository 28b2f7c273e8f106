"""The nodes and elements of gmsh's formats 4.0 and 4.1, which come in a block for each geometrical entity."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.raw_mesh import NO_INDICES, RawMesh
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.gmsh_cells import shape_and_size
from fem2relu.io.formats.gmsh_sections import GmshChapter
from fem2relu.io.formats.number_streams import BinaryStream, NumberColumns, NumberStream, TextStream, take
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Floats, Ints

#: An entity or a physical group is known by its dimension and its tag.
_Key = tuple[int, int]


class _GmshEntities(NamedTuple):
    """What $Entities and $PartitionedEntities say of the blocks of elements."""

    physical_tags: dict[_Key, list[int]]
    #: The partitions that each entity lies in, and how many the whole mesh has. Empty and 0 if it is not partitioned.
    partitions: dict[_Key, list[int]]
    partition_count: int
    #: The tags of the entities that hold copies of the cells of other partitions.
    ghosts: set[int]


def read_mesh_4(chapter: GmshChapter) -> tuple[RawMesh, dict[_Key, list[Ints]]]:
    """The mesh without groups, and the cell ids of each physical group."""
    check_size(points=_declared_count(chapter, "Nodes"), cells=_declared_count(chapter, "Elements"))
    entities = _entities(chapter)
    points, nodes = _nodes(chapter)

    stream = chapter.stream(chapter.only("Elements"), whole=True)
    tag_type = chapter.size_type if chapter.version == "4.1" else "i4"
    cell_blocks = []
    element_tags: list[Ints] = [NO_INDICES]
    group_cells: dict[_Key, list[Ints]] = defaultdict(list)
    partitions: set[int] = set()
    first_id = 0
    for _ in range(_block_count(chapter, stream)):
        entity, element_type, count = _block_header(chapter, stream)
        shape, size = shape_and_size(element_type)
        tags, cells = stream.records(count, NumberColumns(tag_type), NumberColumns(tag_type, size))
        if not count or (entity[1] in entities.ghosts and entity not in entities.physical_tags):
            continue
        ids = first_id + np.arange(count)
        first_id += count
        element_tags.append(tags.ravel())
        cell_blocks.append(CellBlock(shape, nodes.nodes_of(cells, element_tags[-1]), ids))
        for tag in entities.physical_tags.get(entity, ()):
            group_cells[cell_blocks[-1].dim, tag].append(ids)
        if len(own := entities.partitions.get(entity, ())) == 1:
            partitions.update(own)
    stream.check_end()

    notes: tuple[str, ...] = ()
    if entities.partition_count:
        notes = (
            f"The mesh is partitioned, and this file has {len(partitions)} of its {entities.partition_count} parts.",
        )
    return RawMesh(points, cell_blocks, (), nodes.numbers, np.concatenate(element_tags), notes=notes), group_cells


def _declared_count(chapter: GmshChapter, name: str) -> int:
    """The number of nodes or elements that a section declares after the number of its blocks."""
    section = chapter.only(name)
    stream: NumberStream
    if chapter.byte_order:
        stream = BinaryStream(chapter.head(section), chapter.byte_order, f"${name}")
    else:
        numbers, _ = chapter.first_line(section)
        if len(numbers) != _header_length(chapter):
            raise FileError(f"${name} does not start as it does in version {chapter.version}. Correct $MeshFormat.")
        stream = TextStream(np.array(numbers), f"${name}")
    return int(take(stream, chapter.size_type, 2)[1])


def _header_length(chapter: GmshChapter) -> int:
    """Version 4.1 adds the least and the greatest tag to the counts of blocks and of their members."""
    return 4 if chapter.version == "4.1" else 2


def _block_count(chapter: GmshChapter, stream: NumberStream) -> int:
    return int(take(stream, chapter.size_type, _header_length(chapter))[0])


def _block_header(chapter: GmshChapter, stream: NumberStream) -> tuple[_Key, int, int]:
    """The entity of a block, the type of its elements or whether its nodes are parametric, and their number."""
    first, second, kind = take(stream, "i4", 3).tolist()
    entity = (first, second) if chapter.version == "4.1" else (second, first)
    return entity, kind, int(take(stream, chapter.size_type, 1)[0])


def _nodes(chapter: GmshChapter) -> tuple[Floats, FileNumbers]:
    """The points (n, 3) and their tags."""
    stream = chapter.stream(chapter.only("Nodes"))
    points: list[Floats] = [np.empty((0, 3))]
    tags: list[Ints] = [NO_INDICES]
    for _ in range(_block_count(chapter, stream)):
        (dim, _tag), is_parametric, count = _block_header(chapter, stream)
        # The coordinates of a node in its entity follow x, y and z.
        coordinates = NumberColumns("f8", 3 + (dim if is_parametric and 0 < dim <= 3 else 0))
        if chapter.version == "4.1":
            block_tags = take(stream, chapter.size_type, count)
            (block_points,) = stream.records(count, coordinates)
        else:
            block_tags, block_points = stream.records(count, NumberColumns("i4"), coordinates)
        tags.append(block_tags.ravel())
        points.append(block_points[:, :3])
    stream.check_end()
    return np.concatenate(points), FileNumbers(np.concatenate(tags))


def _entities(chapter: GmshChapter) -> _GmshEntities:
    """The entities of the model and of its partitions. A file may lack both."""
    entities = _GmshEntities({}, {}, 0, set())
    for section in chapter.named("Entities", "PartitionedEntities"):
        stream = chapter.stream(section)
        is_partitioned = section.name == "PartitionedEntities"
        if is_partitioned:
            partition_count, ghost_count = take(stream, chapter.size_type, 2).tolist()
            ghosts, _ = stream.records(ghost_count, NumberColumns("i4"), NumberColumns("i4"))
            entities = entities._replace(partition_count=partition_count, ghosts=set(ghosts.ravel().tolist()))
        for dim, count in enumerate(take(stream, chapter.size_type, 4).tolist()):
            for _ in range(count):
                _read_entity(chapter, stream, dim, is_partitioned, entities)
        stream.check_end()
    return entities


def _read_entity(
    chapter: GmshChapter, stream: NumberStream, dim: int, is_partitioned: bool, entities: _GmshEntities
) -> None:
    """Add the next entity of a section to `entities`."""

    def counted_tags() -> list[int]:
        return take(stream, "i4", take(stream, chapter.size_type, 1)[0]).tolist()

    key = (dim, int(take(stream, "i4", 1)[0]))
    parent_dim = dim
    if is_partitioned:
        parent_dim, _ = take(stream, "i4", 2)
        entities.partitions[key] = counted_tags()
    # A box, or in version 4.1 the place of a point.
    take(stream, "f8", 3 if (dim, chapter.version) == (0, "4.1") else 6)
    physical_tags = counted_tags()
    # The interface between two partitions can carry the tags of the entity that it cuts, which are not its own.
    entities.physical_tags[key] = physical_tags if parent_dim == dim else []
    if dim:
        # The entities on its boundary.
        counted_tags()
