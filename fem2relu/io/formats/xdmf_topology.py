"""The cells in a Topology element of XDMF. Their types and the order of their corners are VTK's, under other names."""

from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.vtk_cells import POLY_LINE, POLY_VERTEX, POLYGON, FlatCells, mesh_of_cells
from fem2relu.io.formats.xdmf_document import option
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
#: The name of each type in a mixed topology, by its number.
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
    16: "polyhedron",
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


def topology_name(topology: Element) -> str:
    """The type of a topology's cells, once it is known to be one that lists them and that is read."""
    name = option(topology, "TopologyType", "Type")
    if name != "mixed":
        _type_and_size(name)
    order = topology.get("Order", "").split()
    if order != sorted(order, key=int):
        raise FileError("cells whose nodes have an Order of their own are not read. In ParaView, save as .vtu.")
    return name


def topology_cells(topology: Element, table: Stored) -> list[CellBlock]:
    """The blocks of a topology whose array is `table`."""
    name = topology_name(topology)
    if table.dtype.kind == "f" and not np.array_equal(table, table.round()):
        raise ValueError("the nodes of the cells are no whole numbers")
    numbers = table.ravel().astype(np.int64, copy=False)
    if name == "mixed":
        cells = _mixed_cells(numbers)
    else:
        vtk_type, size = _type_and_size(name)
        if name.startswith("poly"):
            size = int(topology.get("NodesPerElement") or (table.shape[-1] if table.ndim > 1 else size))
        elif name in _TYPES:
            size = int(topology.get("NodesPerElement") or size)
        if size < 1 or len(numbers) % size or (table.ndim == 2 and table.shape[1] not in (1, size) and len(table) > 1):
            raise ValueError(f"an array of the shape {table.shape} is no table of cells with {size} nodes")
        ends = np.arange(size, len(numbers) + 1, size)
        cells = FlatCells(numbers, ends, np.full(len(ends), vtk_type))
    if first_number := int(option(topology, "BaseOffset", "Offset", default="0")):
        cells = cells._replace(connectivity=cells.connectivity - first_number)
    return list(mesh_of_cells(np.empty((0, 3)), cells).cell_blocks)


def _type_and_size(name: str) -> tuple[int, int]:
    """VTK's number for the cells of a topology, and their usual number of nodes."""
    shape, _, size = name.partition("_")
    shape = _SHORT_NAMES.get(shape, shape)
    if shape not in _TYPES or not (size.isdecimal() or not size):
        way_out = "apply Tetrahedralize, and save the result" if shape == "polyhedron" else "save the data as .vtu"
        raise FileError(f"a topology of the type {name!r} is not read. In ParaView, {way_out}.")
    vtk_type, corner_count = _TYPES[shape]
    return vtk_type, int(size or corner_count)


def _mixed_cells(numbers: Ints) -> FlatCells:
    """Each cell has its type, then its number of nodes if that may vary, and then the nodes."""
    stream = numbers.tolist()
    known: dict[int, tuple[int, int]] = {}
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
        if not 0 <= size <= len(stream) - position:
            raise ValueError(f"cell {len(cells)} runs past the end of the topology")
        cells.append((vtk_type, position, size))
        position += size
    types, starts, sizes = np.array(cells, np.int64).reshape(-1, 3).T
    return FlatCells(numbers[runs(starts, sizes)], np.cumsum(sizes), types)
