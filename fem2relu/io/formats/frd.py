"""The results of CalculiX, .frd. Its fields are nodal, and the materials of its elements are the regions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot, distinct_fields
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.partial_values import at_points
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh
from fem2relu.io.formats.declared import check_count
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.frd_blocks import (
    ELEMENT_HEADER,
    ELEMENTS,
    NODES,
    RESULTS,
    FrdBlock,
    read_blocks,
    shape_and_size,
)

# Text has six digits.
_TEXT_PRECISION = 5e-6


def read(path: Path) -> FileContents:
    """The mesh and the fields. Their steps are read when they are asked for."""
    blocks, materials = read_blocks(path)
    of_nodes, of_elements, results = (
        [block for block in blocks if block.key == key] for key in (NODES, ELEMENTS, RESULTS)
    )
    if not (of_nodes and of_elements):
        raise FileError("there are no blocks of nodes and elements. Ask CalculiX for *NODE FILE, and let it finish.")
    if len(of_nodes) > 1 or len(of_elements) > 1:
        raise FileError("there are several meshes. Write each to a file of its own.")
    mesh = _mesh(path, of_nodes[0], of_elements[0], materials)
    steps = defaultdict(list)
    for block in results:
        steps[block.name, block.component_names].append(block)
    return FileContents(mesh, distinct_fields([(name, _series(path, mesh, own)) for (name, _), own in steps.items()]))


def _mesh(path: Path, of_nodes: FrdBlock, of_elements: FrdBlock, materials: Mapping[int, str]) -> RawMesh:
    node_numbers, points = of_nodes.nodal_rows(path)
    nodes = FileNumbers(node_numbers)
    nodes.refuse_moved_nodes(points)
    numbers, starts = of_elements.element_records(path)
    check_count("elements", of_elements.rows, len(starts))
    cell_numbers, types, _, material_numbers = numbers[starts + np.arange(ELEMENT_HEADER)[:, None]]
    sizes = np.diff(starts, append=len(numbers)) - ELEMENT_HEADER
    cell_blocks = []
    for element_type, ids in rows_of_each(types):
        shape, size = shape_and_size(element_type)
        if (sizes[ids] != size).any():
            raise ValueError(f"an element of type {element_type} does not have {size} nodes")
        listed = numbers[starts[ids, None] + ELEMENT_HEADER + np.arange(size)]
        cell_blocks.append(CellBlock(shape, nodes.nodes_of(listed, cell_numbers[ids]), ids))
    groups = [PhysicalGroup(materials.get(own, ""), own, ids) for own, ids in rows_of_each(material_numbers) if own]
    precision = _TEXT_PRECISION if of_nodes.is_text else None
    return RawMesh(points, cell_blocks, groups, node_numbers, cell_numbers, precision=precision)


def _series(path: Path, mesh: RawMesh, steps: Sequence[FrdBlock]) -> FieldSeries:
    name = steps[0].name
    component_names = steps[0].component_names

    def load(step: int) -> Snapshot:
        numbers, values = steps[step].nodal_rows(path)
        rows = FileNumbers(np.asarray(mesh.node_numbers)).positions(numbers)
        return Snapshot(mesh, {name: at_points(mesh, name, rows[rows >= 0], values[rows >= 0])})

    times = tuple(block.time for block in steps)
    return FieldSeries(len(component_names), False, times, load).with_component_names(component_names)
