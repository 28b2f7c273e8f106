"""XDMF as FEniCS, DOLFINx and meshio lay it out: grids that share a mesh, in series or not, with arrays in HDF5."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import combinations
from math import prod
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from meshio._common import num_nodes_per_cell
from meshio.xdmf.common import translate_mixed_cells, xdmf_to_meshio_type

from fem2relu.errors import FileError
from fem2relu.geometry.topology import first_equal
from fem2relu.io.formats.from_meshio import blocks_of, shaped
from fem2relu.io.formats.xdmf_items import Document
from fem2relu.io.meshes.contents import (
    Contents,
    RawMesh,
    Series,
    Snapshot,
    assembled,
    numbered,
)
from fem2relu.io.meshes.markers import with_markers

_KINDS = {name.lower(): kind for name, kind in xdmf_to_meshio_type.items()}


class _Frame(NamedTuple):
    """The grids that make one mesh at one time."""

    time: float | None
    grids: tuple[Element, ...]


def read(path: Path) -> Contents:
    document = Document(path)
    frames = [frame for grid in document.root.iterfind("Domain/Grid") for frame in _frames(document, grid, None)]
    if not frames:
        raise FileError("there is no grid. Write the mesh into this file too.")
    meshes = _Meshes(document, frames)
    nodal, by_cell = defaultdict(list), {}
    for frame in frames:
        for attribute in frame.grids[0].iterfind("Attribute"):
            name = attribute.get("Name", "attribute")
            if _is_nodal(attribute):
                nodal[name].append(frame)
            elif attribute.get("Center") != "Grid":
                by_cell[name] = prod(document.shape(attribute[0])[1:])
    fields = {name: _series(meshes, name, own) for name, own in nodal.items()}
    lasts = [own[-1] for own in nodal.values()]
    main = max(lasts, key=lambda frame: frame.time or 0) if lasts else meshes.fullest()
    return Contents(meshes.of(main), fields, by_cell, document.sources)


def _frames(document: Document, grid: Element, time: float | None) -> Iterator[_Frame]:
    clock, children = grid.find("Time"), grid.findall("Grid")
    time = time if clock is None or "Value" not in clock.attrib else float(clock.attrib["Value"])
    if grid.get("CollectionType") == "Temporal":
        times = document.array(clock[0]).ravel() if clock is not None and len(clock) else np.arange(len(children))
        if clock is not None and clock.get("TimeType") == "HyperSlab":
            times = times[0] + times[1] * np.arange(len(children))
        for child, default in zip(children, times.tolist(), strict=True):
            yield from _frames(document, child, default)
    elif children:
        steps = list(zip(*(_frames(document, child, time) for child in children), strict=True))
        yield from (_Frame(step[0].time, tuple(grid for frame in step for grid in frame.grids)) for step in steps)
    elif grid.get("GridType") != "Collection":
        yield _Frame(time, (grid,))


def _is_nodal(attribute: Element) -> bool:
    if attribute.get("ItemType") == "FiniteElementFunction":
        return attribute.get("ElementDegree") != "0"
    return attribute.get("Center", "Node") == "Node"


class _Meshes:
    """The mesh of each grid, with the parts that the grids outside any series mark on the same points."""

    def __init__(self, document: Document, frames: list[_Frame]) -> None:
        self.document, self._frames = document, frames
        self._bare = lru_cache(4)(self._read_bare)
        self._marked = lru_cache(2)(self._read_marked)

    def fullest(self) -> _Frame:
        """The first frame with cells of the highest dimension."""
        return max(self._frames, key=lambda frame: _dim(self._bare(*self._elements(frame.grids[0]))))

    def of(self, frame: _Frame) -> RawMesh:
        return assembled([Snapshot(self.grid(grid), {}) for grid in frame.grids]).mesh

    def grid(self, grid: Element) -> RawMesh:
        return self._marked(*self._elements(grid))

    def _elements(self, grid: Element) -> tuple[Element, Element]:
        geometry, topology = self.document.child(grid, "Geometry"), self.document.child(grid, "Topology")
        if geometry is None or topology is None:
            raise FileError(f"the grid {grid.get('Name')!r} has no mesh. Write the mesh into this file too.")
        return geometry, topology

    def _read_bare(self, geometry: Element, topology: Element) -> RawMesh:
        layout = (geometry.get("GeometryType") or geometry.get("Type") or "XYZ").upper()
        name = topology.get("TopologyType") or topology.get("Type") or ""
        if layout not in ("X", "XY", "XYZ", "X_Y", "X_Y_Z") or name.lower() not in (*_KINDS, "mixed", "polygon"):
            raise FileError(f"{name} grids with {layout} geometry are not read. In ParaView, save the data as .vtu.")
        columns = [self.document.array(item).reshape(-1, 1 if "_" in layout else len(layout)) for item in geometry]
        table = self.document.array(topology[0]).astype(np.int64)
        if name.lower() == "mixed":
            return RawMesh(np.hstack(columns), blocks_of(translate_mixed_cells(table.ravel())))
        kind = _KINDS.get(name.lower(), "polygon")
        size = int(topology.get("NodesPerElement") or num_nodes_per_cell.get(kind) or table.shape[-1])
        nodes = table.reshape(-1, size) - int(topology.get("BaseOffset", 0))
        return RawMesh(np.hstack(columns), numbered([shaped(kind, nodes)]))

    def _read_marked(self, geometry: Element, topology: Element) -> RawMesh:
        mesh, marks = self._bare(geometry, topology), []
        for grid in (grid for frame in self._frames if frame.time is None for grid in frame.grids):
            items = {item.get("Name", ""): item[0] for item in grid.iterfind("Attribute[@Center='Cell']")}
            if items and np.array_equal((own := self._bare(*self._elements(grid))).points, mesh.points):
                arrays = {name: self.document.array(item) for name, item in items.items()}
                if any(len(array) != own.cell_count for array in arrays.values()):
                    raise ValueError("the cells of a grid and their values differ in number")
                if self._elements(grid)[1] is topology:
                    mesh = with_markers(replace(mesh, cell_data=arrays))
                else:
                    marks.append(with_markers(replace(own, cell_data=arrays)))
        return reduce(_with_tags, marks, mesh)


def _dim(mesh: RawMesh) -> int:
    return max(block.dim for block in mesh.blocks)


def _with_tags(mesh: RawMesh, tagged: RawMesh) -> RawMesh:
    """DOLFINx lists tagged cells and facets in grids of their own. Cells that the mesh has keep their ids."""
    blocks, ids = list(mesh.blocks), []
    for block in tagged.blocks:
        own = mesh.cell_count + block.ids
        if block.dim < _dim(mesh):
            blocks.append(block._replace(ids=own))
        else:
            alike = [other for other in mesh.blocks if other.nodes.shape[1:] == block.nodes.shape[1:]] + [block]
            first = first_equal(np.concatenate([other.nodes for other in alike]))[-len(own) :]
            if first.max() >= sum(len(other.ids) for other in alike[:-1]):
                return mesh
            own = np.concatenate([other.ids for other in alike])[first]
        ids.append(own)
    parts = [part._replace(cells=np.concatenate(ids)[part.cells]) for part in tagged.parts]
    return replace(mesh, blocks=blocks, parts=[*mesh.parts, *parts])


def _series(meshes: _Meshes, name: str, frames: list[_Frame]) -> Series:
    def piece(grid: Element) -> Snapshot:
        attribute = next(a for a in grid.iterfind("Attribute") if a.get("Name", "attribute") == name and _is_nodal(a))
        mesh = meshes.grid(grid)
        if attribute.get("ItemType") == "FiniteElementFunction":
            return _checkpoint(meshes.document, name, attribute, mesh)
        values = meshes.document.array(attribute[0])
        flat = values.ndim == 1 and values.size > len(mesh.points) and values.size % len(mesh.points) == 0
        return Snapshot(mesh, {name: values.reshape(len(mesh.points), -1) if flat else values})

    @lru_cache(1)
    def load(step: int) -> Snapshot:
        return assembled([piece(grid) for grid in frames[step].grids])

    times = [step if frame.time is None else frame.time for step, frame in enumerate(frames)]
    steady = len(frames) == 1 and frames[0].time is None
    return Series.like(load(len(frames) - 1).values[name], () if steady else times, load)


def _checkpoint(document: Document, name: str, attribute: Element, mesh: RawMesh) -> Snapshot:
    """FEniCS's write_checkpoint: each cell lists its unknowns by component, corners first, then edges from the last."""
    family, degree = attribute.get("ElementFamily"), attribute.get("ElementDegree")
    (block, *_), (unknowns, vector) = mesh.blocks, (document.array(item).ravel() for item in attribute[:2])
    if family not in ("CG", "DG") or degree not in ("1", "2") or block.nodes.shape[1] != block.dim + 1:
        raise FileError(
            f"{name!r} is a FEniCS checkpoint of {family}{degree} on {block.shape} cells. Project it onto Lagrange "
            "elements of degree 1 or 2 on simplices, or save it with XDMFFile.write in place of write_checkpoint."
        )
    corners = np.eye(block.dim + 1)
    edges = [(a + b) / 2 for a, b in combinations(corners, 2)][::-1] if degree == "2" else []
    weights, cells = np.vstack([corners, *edges]), len(block.ids)
    points = (weights @ mesh.points[block.nodes]).reshape(cells * len(weights), -1)
    values = vector[unknowns].reshape(cells, -1, len(weights)).swapaxes(1, 2).reshape(len(points), -1)
    own = block._replace(nodes=np.arange(len(points)).reshape(cells, -1))
    return Snapshot(RawMesh(points, [own]), {name: values})
