"""gmsh 2.2, 4.0 and 4.1, section by section. A tag is gmsh's word for the number of a node, element or group.

meshio reads the nodes and the elements. As a whole its reader drops the node tags that values are matched by, all steps
but one, all groups of an entity but one and the numbers of the elements; and it fails on elements in no group.
"""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError, LimitError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.markers import positions_by_value
from fem2relu.io.contents.raw_mesh import CellBlock, PhysicalGroup, RawMesh
from fem2relu.io.formats import minor
from fem2relu.io.formats.from_meshio import cell_blocks_of
from fem2relu.io.formats.gmsh_sections import GmshFile, read_tagged_rows
from fem2relu.io.formats.gmsh_views import cell_view_components, cell_views, nodal_views
from fem2relu.io.formats.meshio_adapter import gmsh_elements_2, gmsh_elements_4, gmsh_entities, gmsh_nodes
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Floats, Ints

#: meshio makes a table as long as the largest node tag, which at this limit takes 1.6 GB.
MAX_TAG = 200_000_000

#: The ids of the cells in each physical group, in one array or several, by the group's dimension and tag.
_GroupCells = dict[tuple[int, int], list[Ints]]


def read(path: Path) -> FileContents:
    """The mesh with its physical groups, and its views. The steps of nodal ones are read when they are asked for."""
    with path.open("rb") as stream:
        # Ansys Fluent uses the suffix .msh too, for a format of nested parentheses.
        if stream.read(100).lstrip().startswith(b"("):
            return minor.read(path, "ansys")
        file = GmshFile(path, stream)
        check_size(points=file.read_count("Nodes"))
        check_size(cells=file.read_count("Elements"))
        points, node_tags = _nodes(file)
        cell_blocks, group_cells = _elements(file, node_tags)
        names = _group_names(file)
        # The tag 0 means no group.
        groups = [
            PhysicalGroup(names.get((dim, tag), ""), tag, np.concatenate(ids))
            for (dim, tag), ids in sorted(group_cells.items())
            if tag != 0
        ]
        notes: tuple[str, ...] = ()
        if file.sections["PartitionedEntities"] and names:
            notes = ("The physical groups of a partitioned mesh are not read; save it whole to keep them.",)
        element_tags = _element_tags(file, cell_blocks)
        cell_data = cell_views(file, element_tags)
        mesh = RawMesh(points, cell_blocks, groups, node_tags, element_tags, cell_data=cell_data, notes=notes)
        return FileContents(mesh, nodal_views(file, mesh, node_tags), cell_view_components(file))


def _nodes(file: GmshFile) -> tuple[Floats, Ints]:
    """The points (n, 3) and their tags, once those are known to be distinct and within the limit."""
    if file.layout.version == "2" and not file.layout.is_text:
        # meshio would insist on the tags 1, 2, 3 and so on.
        count = file.read_count("Nodes")
        points, tags = read_tagged_rows(file.stream, is_text=False, count=count, width=3)
    else:
        points, tags = gmsh_nodes(file.seek("Nodes"), file.layout)
    if not len(tags):
        raise FileError("there are no nodes. Generate the mesh before saving it.")
    if not 0 < tags.min() <= tags.max() <= MAX_TAG:
        raise LimitError(f"node tags must lie between 1 and {MAX_TAG:,}. Renumber the nodes in gmsh.")
    ordered = np.sort(tags)
    repeated = ordered[1:][np.diff(ordered) == 0]
    if len(repeated):
        raise FileError(f"node {repeated[0]} is defined twice. Give each node its own tag.")
    return points, tags


def _elements(file: GmshFile, node_tags: Ints) -> tuple[list[CellBlock], _GroupCells]:
    """The cells of all dimensions, and those of each physical group."""
    try:
        return _elements_2(file, node_tags) if file.layout.version == "2" else _elements_4(file, node_tags)
    except IndexError as error:
        raise FileError("an element is incomplete, or refers to a node that is not defined. Save it again.") from error


def _elements_2(file: GmshFile, node_tags: Ints) -> tuple[list[CellBlock], _GroupCells]:
    """In version 2 each element carries one physical tag, and is repeated for each further group."""
    cells, physical_tags = gmsh_elements_2(file.seek("Elements"), file.layout, node_tags)
    cell_blocks = cell_blocks_of(cells)
    blocks_by_type = defaultdict(list)
    for (cell_type, _), cell_block in zip(cells, cell_blocks, strict=True):
        blocks_by_type[cell_type].append(cell_block)
    group_cells = defaultdict(list)
    for cell_type, tags in physical_tags.items():
        ids = np.concatenate([cell_block.ids for cell_block in blocks_by_type[cell_type]])
        if len(ids) != len(tags):
            raise FileError(
                f"only some of the {cell_type} elements have tags. Give each one a physical tag, if only 0."
            )
        dim = blocks_by_type[cell_type][0].dim
        for tag, rows in positions_by_value(tags).items():
            # The sign of a tag gives only an orientation.
            group_cells[dim, abs(tag)].append(ids[rows])
    return cell_blocks, group_cells


def _elements_4(file: GmshFile, node_tags: Ints) -> tuple[list[CellBlock], _GroupCells]:
    """In version 4 each block of elements is one geometrical entity, and $Entities lists the groups of each."""
    # The blocks of a partitioned mesh belong to other entities, which are not read.
    has_groups = file.sections["Entities"] and not file.sections["PartitionedEntities"]
    physical_tags = gmsh_entities(file.seek("Entities"), file.layout) if has_groups else None
    cells, entities = gmsh_elements_4(file.seek("Elements"), file.layout, node_tags)
    cell_blocks = cell_blocks_of(cells)
    group_cells = defaultdict(list)
    if physical_tags:
        for cell_block, entity in zip(cell_blocks, entities, strict=True):
            for tag in physical_tags[cell_block.dim].get(entity, ()):
                group_cells[cell_block.dim, abs(int(tag))].append(cell_block.ids)
    return cell_blocks, group_cells


def _element_tags(file: GmshFile, cell_blocks: list[CellBlock]) -> Ints:
    """(cells,): the file's number for each cell id. In binary files before 4.1, the cells are just counted from 1."""
    if cell_blocks and file.layout.is_text:
        return _element_tags_in_text(file, cell_blocks)
    if cell_blocks and file.layout.version == "4.1":
        return _element_tags_in_binary(file, cell_blocks)
    return np.arange(sum(len(cell_block.ids) for cell_block in cell_blocks)) + 1


def _element_tags_in_text(file: GmshFile, cell_blocks: list[CellBlock]) -> Ints:
    """The first number on each line of $Elements, but for its header and, in version 4, that of each block."""
    stream = file.seek("Elements")
    stream.readline()
    header_lines = []
    if file.layout.version != "2":
        header_lines = [cell_block.ids[0] + i for i, cell_block in enumerate(cell_blocks)]
    line_count = len(header_lines) + sum(len(cell_block.ids) for cell_block in cell_blocks)
    first_numbers = np.loadtxt(stream, np.int64, usecols=0, ndmin=1, max_rows=line_count)
    return np.delete(first_numbers, header_lines)


def _element_tags_in_binary(file: GmshFile, cell_blocks: list[CellBlock]) -> Ints:
    """The first word of each element's record in version 4.1."""
    word_size = file.layout.word_size
    stream = file.seek("Elements")
    # The header of the section has four words, and that of a block has three 4-byte integers and a word.
    stream.seek(4 * word_size, os.SEEK_CUR)
    block_header_size = 3 * 4 + word_size
    tags = []
    for cell_block in cell_blocks:
        record_words = 1 + cell_block.size
        words = np.fromfile(stream, f"i{word_size}", len(cell_block.ids) * record_words, offset=block_header_size)
        tags.append(words[::record_words])
    return np.concatenate(tags)


def _group_names(file: GmshFile) -> dict[tuple[int, int], str]:
    """The name of each physical group by its dimension and tag. A curve and a surface may share a name, or a tag."""
    names = {}
    for section in file.sections["PhysicalNames"]:
        file.stream.seek(section.start)
        text = file.stream.read(section.end - section.start).decode(errors="replace")
        for dim, tag, name in re.findall(r"^\s*(\d)[ \t]+(\d+)[ \t]+(.*\S)", text, re.MULTILINE):
            names[int(dim), int(tag)] = name.strip('"')
    return names
