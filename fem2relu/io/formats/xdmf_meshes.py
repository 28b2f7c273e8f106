"""The meshes of an XDMF file, with the groups that its mesh tags mark."""

from dataclasses import replace
from functools import lru_cache
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.topology import first_equal
from fem2relu.io.contents.fields import Snapshot, joined_pieces
from fem2relu.io.contents.markers import with_markers
from fem2relu.io.contents.raw_mesh import CellBlock, RawMesh, numbered_blocks
from fem2relu.io.formats.from_meshio import cell_blocks_of, shape_and_nodes
from fem2relu.io.formats.meshio_adapter import nodes_per_cell, xdmf_cell_type, xdmf_mixed_cells
from fem2relu.io.formats.xdmf_document import XdmfDocument, XdmfFrame
from fem2relu.support.arrays import Ints

#: The geometry types that list points, with the number of coordinates in each of their arrays.
_COLUMNS_PER_ARRAY = {"X": 1, "XY": 2, "XYZ": 3, "X_Y": 1, "X_Y_Z": 1}


class XdmfMeshes:
    """Reads the mesh of each Grid element. Those that share their Geometry and Topology share one `RawMesh`."""

    def __init__(self, document: XdmfDocument, frames: list[XdmfFrame]) -> None:
        self._document = document
        self._frames = frames
        # Room for a mesh and a few of its tags. Keeping all would fill the memory if the mesh changes at every step.
        self._bare_mesh = lru_cache(4)(self._read_bare_mesh)
        self._tagged_mesh = lru_cache(2)(self._read_tagged_mesh)

    def frame_of_highest_dimension(self) -> XdmfFrame:
        """The first frame with cells of the highest dimension."""
        return max(self._frames, key=lambda frame: _dim(self._bare_mesh(*self._mesh_elements(frame.pieces[0]))))

    def of_frame(self, frame: XdmfFrame) -> RawMesh:
        return joined_pieces([Snapshot(self.of_piece(piece), {}) for piece in frame.pieces]).mesh

    def of_piece(self, piece: Element) -> RawMesh:
        return self._tagged_mesh(*self._mesh_elements(piece))

    def _mesh_elements(self, piece: Element) -> tuple[Element, Element]:
        """The Geometry and the Topology of a Grid element."""
        geometry = self._document.child(piece, "Geometry")
        topology = self._document.child(piece, "Topology")
        if geometry is None or topology is None:
            raise FileError(f"the grid {piece.get('Name')!r} has no mesh. Write the mesh into this file too.")
        return geometry, topology

    def _read_bare_mesh(self, geometry: Element, topology: Element) -> RawMesh:
        """The points and cells, without groups."""
        geometry_type = (geometry.get("GeometryType") or geometry.get("Type") or "XYZ").upper()
        topology_type = topology.get("TopologyType") or topology.get("Type") or ""
        cell_type = xdmf_cell_type(topology_type)
        if geometry_type not in _COLUMNS_PER_ARRAY or cell_type is None:
            raise FileError(
                f"{topology_type} grids with {geometry_type} geometry are not read. In ParaView, save the data as .vtu."
            )
        width = _COLUMNS_PER_ARRAY[geometry_type]
        points = np.hstack([self._document.array(item).reshape(-1, width) for item in geometry])
        table = self._document.array(topology[0]).astype(np.int64)
        if cell_type == "mixed":
            return RawMesh(points, cell_blocks_of(xdmf_mixed_cells(table.ravel())))
        size = int(topology.get("NodesPerElement") or nodes_per_cell(cell_type) or table.shape[-1])
        nodes = table.reshape(-1, size) - int(topology.get("BaseOffset", 0))
        return RawMesh(points, numbered_blocks([shape_and_nodes(cell_type, nodes)]))

    def _read_tagged_mesh(self, geometry: Element, topology: Element) -> RawMesh:
        """The mesh, with the groups that are marked by the cell data of any steady Grid element on the same points."""
        mesh = self._bare_mesh(geometry, topology)
        mesh_tags = []
        steady_pieces = [piece for frame in self._frames if frame.time is None for piece in frame.pieces]
        for piece in steady_pieces:
            attributes = piece.iterfind("Attribute[@Center='Cell']")
            items = {attribute.get("Name", ""): attribute[0] for attribute in attributes}
            if not items:
                continue
            other_geometry, other_topology = self._mesh_elements(piece)
            other = self._bare_mesh(other_geometry, other_topology)
            if not np.array_equal(other.points, mesh.points):
                continue
            cell_data = {name: self._document.array(item) for name, item in items.items()}
            if any(len(array) != other.cell_count for array in cell_data.values()):
                raise ValueError("the cells of a grid and their values differ in number")
            if other_topology is topology:
                mesh = with_markers(replace(mesh, cell_data=cell_data))
            else:
                mesh_tags.append(with_markers(replace(other, cell_data=cell_data)))
        for tags in mesh_tags:
            mesh = _with_mesh_tags(mesh, tags)
        return mesh


def _dim(mesh: RawMesh) -> int:
    return max(cell_block.dim for cell_block in mesh.cell_blocks)


def _with_mesh_tags(mesh: RawMesh, tags: RawMesh) -> RawMesh:
    """`mesh` with the groups of `tags`, in which DOLFINx lists the tagged cells or facets by their nodes.

    If `tags` has a cell of full dimension that `mesh` lacks, it is another mesh, and is ignored.
    """
    cell_blocks = list(mesh.cell_blocks)
    ids_by_block = []
    for cell_block in tags.cell_blocks:
        if cell_block.dim < _dim(mesh):
            cell_blocks.append(cell_block._replace(ids=mesh.cell_count + cell_block.ids))
            ids_by_block.append(cell_blocks[-1].ids)
        elif (ids := _ids_in_mesh(mesh, cell_block)) is not None:
            ids_by_block.append(ids)
        else:
            return mesh
    groups = [group._replace(cells=np.concatenate(ids_by_block)[group.cells]) for group in tags.groups]
    return replace(mesh, cell_blocks=cell_blocks, groups=[*mesh.groups, *groups])


def _ids_in_mesh(mesh: RawMesh, wanted: CellBlock) -> Ints | None:
    """The id of the cell of `mesh` that has the nodes of each `wanted` cell, or None if one has no match."""
    alike = [cell_block for cell_block in mesh.cell_blocks if cell_block.size == wanted.size]
    own_count = sum(len(cell_block.ids) for cell_block in alike)
    matches = first_equal(np.concatenate([cell_block.nodes for cell_block in [*alike, wanted]]))[own_count:]
    if (matches >= own_count).any():
        return None
    return np.concatenate([cell_block.ids for cell_block in alike])[matches]
