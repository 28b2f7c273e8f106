"""Converting meshio's meshes into the types of `io.contents`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIDES
from fem2relu.io.contents.field_names import ON_CELLS, is_bookkeeping
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot
from fem2relu.io.contents.markers import positions_by_value
from fem2relu.io.contents.other_nodes import NodeChange, OtherNodes
from fem2relu.io.contents.raw_mesh import NO_INDICES, PhysicalGroup, Polyhedra, RawMesh, Stored
from fem2relu.io.formats.declared import check_corners
from fem2relu.io.formats.meshio_adapter import MeshioMesh
from fem2relu.io.formats.vtk_data_set import DEGREES
from fem2relu.io.formats.vtk_high_order import IMPLIED_DEGREES, SWEPT_LAGRANGE_SHAPES, has_mixed_degrees, node_changes
from fem2relu.io.formats.vtk_polyhedra import lists_with_ends
from fem2relu.support.arrays import Ints, offsets
from fem2relu.support.ragged import Ragged

#: The shapes that meshio has further names for, in lower case and without VTK_LAGRANGE_ in front.
_OTHER_NAMES = {"curve": "line", "quadrilateral": "quad", "tetrahedron": "tetra"}
#: A type of VTK for each shape that may have a degree for each axis.
_SWEPT_TYPES = {shape: vtk_type for vtk_type, shape in SWEPT_LAGRANGE_SHAPES.items()}
#: The degrees of the quadratic-linear cells, by their shape and size.
_IMPLIED_DEGREES = {("quad", 6): IMPLIED_DEGREES[30], ("wedge", 12): IMPLIED_DEGREES[31]}


def meshio_contents(mesh: MeshioMesh) -> FileContents:
    """A copy of what the mesh holds, with meshio's sets as its groups."""
    first_ids = offsets([len(cells.data) for cells in mesh.cells])
    cell_blocks = []
    polyhedra = []
    for first_id, cells in zip(first_ids, mesh.cells, strict=False):
        ids = first_id + np.arange(len(cells.data))
        if not len(ids):
            continue
        if cells.type.startswith("polyhedron"):
            polyhedra.append(_polyhedra(list(cells.data), ids))
        else:
            cell_blocks.append(_cell_block(cells.type, np.array(cells.data), ids))
    check_corners(cell_blocks)

    cell_data = {}
    unusable = {}
    for name, arrays in mesh.cell_data.items():
        shares = [np.asanyarray(array) for array in arrays if len(array)]
        if len({share.shape[1:] for share in shares}) > 1:
            reason = f"{name!r} has more components on some cells than on others. Give all cells the same number."
            unusable[name + ON_CELLS] = FieldSeries.unusable(reason, location="cells")
        elif shares:
            cell_data[name] = np.ma.concatenate(shares) if any(map(np.ma.is_masked, shares)) else np.concatenate(shares)
    degrees = cell_data.pop(DEGREES).reshape(-1, 3) if DEGREES in cell_data else None
    point_data = {name: np.array(values, subok=True) for name, values in mesh.point_data.items()}
    text_arrays = tuple(name for name, values in (point_data | cell_data).items() if values.dtype.kind in "SUO")
    point_data, cell_data = (
        {name: values for name, values in arrays.items() if values.dtype.kind not in "SUO"}
        for arrays in (point_data, cell_data)
    )
    points = np.array(mesh.points)
    cell_blocks, changes = _without_mixed_degrees(points, cell_blocks, degrees)
    raw = RawMesh(points, cell_blocks, cell_data=cell_data, polyhedra=Polyhedra.joined(polyhedra))
    if changes:
        other_nodes = OtherNodes(raw, changes)
        raw = other_nodes.mesh
        point_data = {name: other_nodes.carried(values) for name, values in point_data.items()}
    raw = replace(raw, groups=list(_gmsh_groups(mesh, raw)) or list(_sets(mesh, first_ids)))
    contents = FileContents.of_snapshot(Snapshot(raw, point_data))
    return contents._replace(fields={**contents.fields, **unusable}, text_arrays=text_arrays)


def _cell_block(cell_type: str, nodes: Ints, ids: Ints) -> CellBlock:
    """The block of the cells that meshio calls `cell_type`, once their nodes are known to be a table."""
    shape = cell_type.lower().removeprefix("vtk_lagrange_").rstrip("0123456789")
    shape = _OTHER_NAMES.get(shape, shape)
    if shape not in ("vertex", "polygon", *SIDES):
        raise FileError(f"{cell_type} cells are not supported. In ParaView, apply Tetrahedralize, and save the result.")
    if np.ndim(nodes) != 2 or nodes.dtype.kind not in "iu" or (shape == "polygon" and nodes.shape[1] < 3):
        raise ValueError(f"the {cell_type} cells are no table of whole numbers")
    if (shape, nodes.shape[1]) == ("polygon", 3):
        shape = "triangle"
    return CellBlock(shape, nodes, ids)


def _without_mixed_degrees(
    points: Stored, cell_blocks: Sequence[CellBlock], degrees: Stored | None
) -> tuple[list[CellBlock], list[NodeChange]]:
    """The cells that have one degree, and the changes that give the others their highest degree along all axes.

    Those others have the nodes in VTK's order. `degrees` is (cell ids, 3), if the mesh has it.
    """
    kept = []
    changes: list[NodeChange] = []
    for cell_block in cell_blocks:
        own = degrees
        if own is None and (implied := _IMPLIED_DEGREES.get((cell_block.shape, cell_block.size))):
            own = np.broadcast_to(implied, (cell_block.ids.max() + 1, 3))
        is_mixed = np.zeros(len(cell_block.ids), bool)
        if own is not None and cell_block.shape in _SWEPT_TYPES:
            is_mixed = has_mixed_degrees(np.full(len(is_mixed), _SWEPT_TYPES[cell_block.shape]), own[cell_block.ids])
        if not is_mixed.all():
            kept.append(cell_block.select(~is_mixed))
        if is_mixed.any():
            changes += node_changes(points, cell_block.select(is_mixed), own, is_bezier=False)
    return kept, changes


def _polyhedra(cells: Sequence[Sequence[Stored]], ids: Ints) -> Polyhedra:
    """meshio gives each polyhedron as a list of faces, and each face as its nodes."""
    faces = [face for cell in cells for face in cell]
    nodes_of_faces = lists_with_ends(np.concatenate(faces), np.cumsum([len(face) for face in faces]))
    return Polyhedra(ids, Ragged.of([len(cell) for cell in cells], np.arange(len(faces))), nodes_of_faces)


def _sets(mesh: MeshioMesh, first_ids: Ints) -> Iterator[PhysicalGroup]:
    for name, rows_by_block in mesh.cell_sets.items():
        if not is_bookkeeping(name):
            pairs = zip(first_ids, rows_by_block, strict=False)
            ids = [first_id + np.asarray(rows, int) for first_id, rows in pairs if rows is not None]
            yield PhysicalGroup(name, cells=np.concatenate([NO_INDICES, *ids]))
    for name, nodes in mesh.point_sets.items():
        yield PhysicalGroup(name, nodes=np.array(nodes, int))


def _gmsh_groups(mesh: MeshioMesh, raw: RawMesh) -> Iterator[PhysicalGroup]:
    """The physical groups of a mesh that meshio read from gmsh. It keeps the tag and dimension of each as field data.

    The cell data has only the first tag of each cell. From version 4, the sets have all cells of the named groups.
    """
    if "gmsh:physical" not in raw.cell_data:
        return
    names = {tuple(np.ravel(numbers).tolist()): name for name, numbers in mesh.field_data.items()}
    for cell_block in raw.cell_blocks:
        for tag, rows in positions_by_value(raw.cell_data["gmsh:physical"][cell_block.ids].ravel()).items():
            if tag:
                yield PhysicalGroup(names.get((tag, cell_block.dim), ""), tag, cell_block.ids[rows])
    tags = {name: key[0] for key, name in names.items() if len(key) == 2}
    for group in _sets(mesh, offsets([len(cells.data) for cells in mesh.cells])):
        yield group._replace(number=tags.get(group.name))
