"""The cells in a Topology element of XDMF. Their types and the order of their corners are VTK's, under other names."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.formats.vtk_cells import POLY_LINE, POLY_VERTEX, POLYGON, FlatCells
from fem2relu.io.formats.vtk_polyhedra import POLYHEDRON
from fem2relu.io.formats.xdmf_arrays import child_arrays
from fem2relu.io.formats.xdmf_document import XdmfDocument, option
from fem2relu.support.arrays import Ints, runs

#: For each name of a topology: VTK's number for Lagrange cells of its shape, and the nodes of a linear one.
#: Those of higher order have their number of nodes after the name, as in Triangle_6.
_TYPES = {
    "polyvertex": (POLY_VERTEX, 1),
    "polyline": (POLY_LINE, 2),
    "polygon": (POLYGON, 3),
    "edge": (68, 2),
    "triangle": (69, 3),
    "quadrilateral": (70, 4),
    "tetrahedron": (71, 4),
    "hexahedron": (72, 8),
    "wedge": (73, 6),
    "pyramid": (74, 5),
}
_SHORT_NAMES = {"tri": "triangle", "quad": "quadrilateral", "tet": "tetrahedron", "hex": "hexahedron"}
_MIXED_POLYHEDRON = 16
#: The name of each other type in a mixed topology, by its number.
_MIXED_NAMES = {
    1: "polyvertex",
    2: "polyline",
    3: "polygon",
    4: "triangle",
    5: "quadrilateral",
    6: "tetrahedron",
    7: "pyramid",
    8: "wedge",
    9: "hexahedron",
    34: "edge_3",
    35: "quadrilateral_9",
    36: "triangle_6",
    37: "quadrilateral_8",
    38: "tetrahedron_10",
    39: "pyramid_13",
    40: "wedge_15",
    41: "wedge_18",
    48: "hexahedron_20",
    49: "hexahedron_24",
    50: "hexahedron_27",
} | {number: f"hexahedron_{side**3}" for number, side in enumerate(range(4, 11), start=51)}


def grid_shape(topology: Element) -> list[int]:
    """The numbers of points along x, y and z of a structured topology. One that lists its cells has none."""
    if not re.fullmatch("[23]d(s|rect|corect)mesh", option(topology, "TopologyType", "Type")):
        return []
    counts = [int(word) for word in option(topology, "Dimensions", "NumberOfElements").split()]
    if not 1 <= len(counts) <= 3:
        raise FileError("a structured topology does not give its points along each axis. Add its Dimensions.")
    return counts[::-1]


def topology_cells(document: XdmfDocument, topology: Element) -> FlatCells:
    """The cells that a topology lists."""
    name = option(topology, "TopologyType", "Type")
    if name != "mixed":
        _type_and_size(name)
    order = topology.get("Order", "").split()
    if order != sorted(order, key=int):
        raise FileError("cells whose nodes have an Order of their own are not read. In ParaView, save as .vtu.")
    first_number = int(option(topology, "BaseOffset", "Offset", default="0"))
    table = child_arrays(document, topology)[0]
    if table.dtype.kind == "f" and not np.array_equal(table, table.round()):
        raise ValueError("the nodes of the cells are no whole numbers")
    numbers = table.ravel().astype(np.int64, copy=False)
    if name == "mixed":
        return _mixed_cells(numbers, first_number)
    vtk_type, size = _type_and_size(name)
    if name.startswith("poly"):
        size = int(topology.get("NodesPerElement") or (table.shape[-1] if table.ndim > 1 else size))
    elif name in _TYPES:
        size = int(topology.get("NodesPerElement") or size)
    if size < 1 or len(numbers) % size or (table.ndim == 2 and table.shape[1] not in (1, size) and len(table) > 1):
        raise ValueError(f"an array of the shape {table.shape} is no table of cells with {size} nodes")
    ends = np.arange(size, len(numbers) + 1, size)
    return FlatCells.of_type(numbers - first_number if first_number else numbers, ends, vtk_type)


def _type_and_size(name: str) -> tuple[int, int]:
    """VTK's number for the cells of a topology, and their usual number of nodes."""
    shape, _, size = name.partition("_")
    shape = _SHORT_NAMES.get(shape, shape)
    if shape not in _TYPES or not (size.isdecimal() or not size):
        raise FileError(f"a topology of the type {name!r} is not read. In ParaView, save the data as .vtu.")
    vtk_type, corner_count = _TYPES[shape]
    return vtk_type, int(size or corner_count)


def _mixed_cells(numbers: Ints, first_number: int) -> FlatCells:
    """Each cell has its type, then its number of nodes if that may vary, and then the nodes.

    A polyhedron has its number of faces, and then for each face the number of nodes and those.
    """
    stream = numbers.tolist()
    known = {_MIXED_POLYHEDRON: (POLYHEDRON, 0)}
    # Where the counts of the polyhedra stand.
    counts: list[int] = []
    cells: list[tuple[int, int, int]] = []
    position = 0
    while position < len(stream):
        number = stream[position]
        position += 1
        if number not in known:
            known[number] = _type_and_size(_MIXED_NAMES.get(number, f"number {number}"))
        vtk_type, size = known[number]
        if vtk_type in (POLY_VERTEX, POLY_LINE, POLYGON):
            size = stream[position]
            position += 1
        elif vtk_type == POLYHEDRON:
            counts.append(position)
            size = 1
            for _ in range(stream[position]):
                counts.append(position + size)
                size += 1 + max(stream[position + size], 0)
        if not 0 <= size <= len(stream) - position:
            raise ValueError(f"cell {len(cells)} runs past the end of the topology")
        cells.append((vtk_type, position, size))
        position += size
    types, starts, sizes = np.array(cells, np.int64).reshape(-1, 3).T
    from_zero = numbers - first_number
    from_zero[counts] += first_number
    return FlatCells(from_zero[runs(starts, sizes)], np.cumsum(sizes), types)
