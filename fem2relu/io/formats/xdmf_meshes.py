"""The meshes of an XDMF file, with the groups that its mesh tags mark."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.topology import first_equal
from fem2relu.io.contents.markers import positions_by_value, with_markers
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh, Stored, fingerprint
from fem2relu.io.formats.vtk_cells import grid_block, mesh_of_cells
from fem2relu.io.formats.xdmf_arrays import child_arrays
from fem2relu.io.formats.xdmf_attributes import is_cell_array, name_of
from fem2relu.io.formats.xdmf_document import XdmfDocument, option
from fem2relu.io.formats.xdmf_geometry import listed_points, points_of_grid
from fem2relu.io.formats.xdmf_grids import XdmfGrid
from fem2relu.io.formats.xdmf_topology import grid_shape, topology_cells
from fem2relu.support.arrays import Ints
from fem2relu.support.text import listed


class XdmfMeshes:
    """Reads the mesh of each grid. Those that share their Geometry and Topology share one `RawMesh`."""

    def __init__(self, document: XdmfDocument, grids: Sequence[XdmfGrid]) -> None:
        self._document = document
        self._steady_grids = [grid for grid in grids if grid.moment is None]
        # Room for a mesh and a few of its tags. Keeping all would fill the memory if the mesh changes at every step.
        self._points = lru_cache(2)(partial(listed_points, document))
        self._bare_mesh = lru_cache(4)(self._read_bare_mesh)
        self._tagged_mesh = lru_cache(2)(self._read_tagged_mesh)

    def bare(self, grid: XdmfGrid) -> RawMesh:
        """The points and cells, without groups."""
        return self._bare_mesh(*self._mesh_elements(grid))[0]

    def listed_cell_count(self, grid: XdmfGrid) -> int:
        """The number of cells that the grid lists, with those that its mesh leaves out."""
        return self._bare_mesh(*self._mesh_elements(grid))[1]

    def tagged(self, grid: XdmfGrid) -> RawMesh:
        """The mesh, with the groups that are marked by the cell data of any steady grid on the same points."""
        return self._tagged_mesh(*self._mesh_elements(grid))

    def _mesh_elements(self, grid: XdmfGrid) -> tuple[Element, Element]:
        """The Geometry and the Topology of a grid."""
        if option(grid.element, "GridType", "Type") == "subset":
            raise FileError(f"the grid {grid.name!r} is a subset, which is not read. In ParaView, save it as .vtu.")
        geometry = self._document.child(grid.element, "Geometry")
        topology = self._document.child(grid.element, "Topology")
        if geometry is None or topology is None:
            raise FileError(f"the grid {grid.name!r} has no mesh. Write the mesh into this file too.")
        return geometry, topology

    def _read_bare_mesh(self, geometry: Element, topology: Element) -> tuple[RawMesh, int]:
        """The mesh, and the number of cells that its topology lists."""
        if shape := grid_shape(topology):
            cell_block = grid_block(shape)
            return RawMesh(points_of_grid(self._document, geometry, shape), [cell_block]), len(cell_block.ids)
        points = self._points(geometry)
        cells = topology_cells(self._document, topology)
        return mesh_of_cells(points, cells), len(cells.types)

    @cached_property
    def _grids_with_cell_data(self) -> dict[bytes, list[XdmfGrid]]:
        """The steady grids that have cell data and can be read, by the fingerprint of their points."""
        grids = defaultdict(list)
        for grid in self._steady_grids:
            try:
                if self._cell_attributes(grid):
                    grids[fingerprint(self.bare(grid).points)].append(grid)
            except FileError:
                continue
        return grids

    def _cell_attributes(self, grid: XdmfGrid) -> list[Element]:
        return [item for item in self._document.children(grid.element, "Attribute") if is_cell_array(item)]

    def _cell_data(self, grid: XdmfGrid, cell_count: int) -> tuple[dict[str, Stored], list[str]]:
        """The cell data of a grid, and the names of any that cannot be read."""
        arrays = {}
        unreadable = []
        for attribute in self._cell_attributes(grid):
            name = name_of(attribute)
            try:
                arrays[name] = child_arrays(self._document, attribute)[0].reshape(cell_count, -1)
            except (FileError, ValueError):
                unreadable.append(name)
        return arrays, unreadable

    def _read_tagged_mesh(self, geometry: Element, topology: Element) -> RawMesh:
        mesh, _ = self._bare_mesh(geometry, topology)
        grids = self._grids_with_cell_data.get(fingerprint(mesh.points), []) if self._grids_with_cell_data else []
        all_tags = []
        for grid in grids:
            other = self.bare(grid)
            if not other.has_cells or not (other.same_geometry(mesh) or is_part_of(other, mesh)):
                continue
            cell_data, unreadable = self._cell_data(grid, self.listed_cell_count(grid))
            if unreadable:
                mesh = mesh.with_notes(f"Left out cell data that cannot be read: {listed(unreadable)}.")
            if self._mesh_elements(grid)[1] is topology:
                mesh = replace(mesh, cell_data={**mesh.cell_data, **cell_data})
            else:
                all_tags.append((grid.name, _with_tags_as_groups(replace(other, cell_data=cell_data))))
        mesh = with_markers(mesh)
        for tags in _told_apart(mesh, all_tags):
            mesh = _with_mesh_tags(mesh, tags)
        return mesh


def is_part_of(part: RawMesh, mesh: RawMesh) -> bool:
    """Whether `part`, which has the points of `mesh`, lists only cells of that mesh or cells of a lower dimension."""
    if part.polyhedra is not None:
        return part.same_geometry(mesh)
    return all(cells.dim < mesh.dim or _ids_in_mesh(mesh, cells) is not None for cells in part.cell_blocks)


def _with_tags_as_groups(tags: RawMesh) -> RawMesh:
    """Mesh tags are the only cell data of their grid, and may have any name and any type of numbers."""
    if len(tags.cell_data) == 1:
        (values,) = (array.ravel() for array in tags.cell_data.values())
        if len(values) == tags.cell_count and not (values % 1).any():
            groups = [PhysicalGroup("", number, ids) for number, ids in positions_by_value(values).items()]
            return replace(tags, groups=groups)
    return with_markers(tags)


def _told_apart(mesh: RawMesh, all_tags: Sequence[tuple[str, RawMesh]]) -> list[RawMesh]:
    """The mesh tags, given with their names. A number that several use for other cells is named as in "walls.1"."""
    meanings = {
        (tags.dim, group.number, _members_fingerprint(tags, group))
        for tags in (mesh, *(tags for _, tags in all_tags))
        for group in tags.groups
        if all_tags
    }
    uses = Counter((dim, number) for dim, number, _ in meanings)

    def named(name: str, tags: RawMesh) -> RawMesh:
        groups = [
            PhysicalGroup(f"{name}.{group.number}", cells=group.cells) if uses[tags.dim, group.number] > 1 else group
            for group in tags.groups
        ]
        return replace(tags, groups=groups)

    return [named(name, tags) for name, tags in all_tags]


def _members_fingerprint(mesh: RawMesh, group: PhysicalGroup) -> bytes:
    return fingerprint(*(cells.nodes[np.isin(cells.ids, group.cells)] for cells in mesh.cell_blocks))


def _with_mesh_tags(mesh: RawMesh, tags: RawMesh) -> RawMesh:
    """`mesh` with the groups of `tags`, a part of it in which DOLFINx lists the tagged cells or facets by nodes."""
    if tags.same_geometry(mesh):
        return replace(mesh, groups=[*mesh.groups, *tags.groups])
    cell_blocks = list(mesh.cell_blocks)
    new_ids = mesh.cell_count + np.arange(tags.cell_count)
    for cell_block in tags.cell_blocks:
        if cell_block.dim < mesh.dim:
            cell_blocks.append(cell_block._replace(ids=new_ids[cell_block.ids]))
        elif (ids := _ids_in_mesh(mesh, cell_block)) is not None:
            new_ids[cell_block.ids] = ids
    groups = [group._replace(cells=new_ids[group.cells]) for group in tags.groups]
    return replace(mesh, cell_blocks=cell_blocks, groups=[*mesh.groups, *groups])


def _ids_in_mesh(mesh: RawMesh, wanted: CellBlock) -> Ints | None:
    """The id of the cell of `mesh` that has the nodes of each `wanted` cell, or None if one has no match."""
    alike = [cells for cells in mesh.cell_blocks if (cells.shape, cells.size) == (wanted.shape, wanted.size)]
    # The search takes memory in proportion to the highest node number.
    if not all(cells.refers_within(len(mesh.points)) for cells in (*alike, wanted)):
        return None
    own_count = sum(len(cells.ids) for cells in alike)
    matches = first_equal(np.concatenate([cells.nodes for cells in (*alike, wanted)]))[own_count:]
    if (matches >= own_count).any():
        return None
    return np.concatenate([cells.ids for cells in alike])[matches]
