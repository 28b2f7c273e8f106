"""The .node and .ele files of TetGen and of Triangle. The attributes of the nodes are fields.

Each has a line of counts and then rows that start with their own number. Comments start with #.
"""

import re
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.io.contents.fields import FileContents, Snapshot
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.number_streams import NumberColumns, NumberStream, TextStream
from fem2relu.io.formats.text_numbers import as_integers, integers, reals
from fem2relu.io.reading import check_file, check_size, explained, text_of

#: The shape of the cells, by the dimension and their number of nodes.
_SHAPES = {(2, 3): "triangle", (2, 6): "triangle", (3, 4): "tetra", (3, 10): "tetra"}


def read(path: Path) -> FileContents:
    """The mesh in the two files. The first attribute of the cells marks regions."""
    node_path, cell_path = (
        path.with_suffix(own.upper() if path.suffix.isupper() else own) for own in (".node", ".ele")
    )
    with explained(node_path):
        (count, dim, attribute_count, marker_count), stream = _counts_and_rows(node_path, 4)
        check_size(points=count)
        columns = (NumberColumns("f8", width) for width in (dim, attribute_count, marker_count))
        node_numbers, points, attributes, markers = stream.records(count, NumberColumns("i8"), *columns)
        stream.check_end()
    nodes = FileNumbers(node_numbers.ravel())
    nodes.refuse_moved_nodes(points)
    with explained(cell_path):
        (count, size, attribute_count), stream = _counts_and_rows(cell_path, 3)
        check_size(cells=count)
        if (dim, size) not in _SHAPES:
            raise FileError(f"cells of {size} nodes in {dim}D are not supported. Give triangles or tetrahedra.")
        cells, regions = stream.records(count, NumberColumns("i8", 1 + size), NumberColumns("f8", attribute_count))
        stream.check_end()
        cell_blocks = numbered_blocks([(_SHAPES[dim, size], nodes.nodes_of(cells[:, 1:], cells[:, 0]))])
    fields = {f"tetgen:attr{index}": column for index, column in enumerate(attributes.T, 1)} | _references(markers)
    mesh = RawMesh(points, cell_blocks, (), nodes.numbers, cells[:, 0], cell_data=_references(regions))
    return FileContents.of_snapshot(Snapshot(mesh, fields), (node_path, cell_path))


def _counts_and_rows(path: Path, count: int) -> tuple[list[int], NumberStream]:
    """The `count` numbers of the first line, of which the last may be left out for 0, and all numbers below it."""
    check_file(path)
    line, _, rest = re.sub(rb"#.*", b"", text_of(path).encode()).replace(b",", b" ").lstrip().partition(b"\n")
    counts = integers(line).tolist()
    if not (2 <= len(counts) <= count and counts[0] > 0):
        raise FileError("it does not start with a line of counts, so it is truncated or no mesh. Write it again.")
    return [*counts, 0, 0][:count], TextStream(reals(rest), "the table")


def _references(table: Stored) -> dict[str, Stored]:
    """The columns as tetgen:ref, tetgen:ref2 and so on. Those of whole numbers get that type."""
    columns = [as_integers(column) if np.array_equal(column, column.round()) else column for column in table.T]
    return {f"tetgen:ref{index if index > 1 else ''}": column for index, column in enumerate(columns, 1)}
