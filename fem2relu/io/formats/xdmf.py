"""XDMF: grids with fields, in series or not. Grids of the same time are parts of one mesh, or have the same mesh."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, pairwise
from math import prod
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError, LimitError
from fem2relu.io.contents.field_names import ON_CELLS, distinct_names
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot
from fem2relu.io.contents.pieces import joined_parts
from fem2relu.io.contents.raw_mesh import RawMesh, fingerprint
from fem2relu.io.contents.series import SeriesEntry, series_contents
from fem2relu.io.formats.xdmf_arrays import array_files, child_arrays, declared_shape
from fem2relu.io.formats.xdmf_document import XdmfDocument, option
from fem2relu.io.formats.xdmf_grids import XdmfGrid, XdmfMoment, all_grids
from fem2relu.io.formats.xdmf_meshes import XdmfMeshes, is_part_of
from fem2relu.support.text import listed


def read(path: Path) -> FileContents:
    """The fields, which XDMF calls attributes, and the mesh of the latest step. Other steps are read later."""
    reader = _XdmfReader(XdmfDocument(path))
    contents = series_contents(reader.entries(), [*reader.document.files, *array_files(reader.document)])
    if others := reader.steady_grids_outside(contents.mesh):
        note = f"Left out the grids that are no part of the last step: {listed(others)}."
        return contents._replace(mesh=contents.mesh.with_notes(note))
    return contents


class _XdmfReader:
    """Sorts the grids of a document into steps, and reads those."""

    def __init__(self, document: XdmfDocument) -> None:
        self.document = document
        self._grids = all_grids(document)
        if not self._grids:
            raise FileError("there is no grid. Write the mesh into this file too.")
        self._meshes = XdmfMeshes(document, self._grids)
        self._attributes = {grid: document.children(grid.element, "Attribute") for grid in self._grids}
        #: The steady grids that belong to no step.
        self._steady_grids = [grid for grid in self._grids if grid.moment is None]
        self._is_steady = len(self._steady_grids) == len(self._grids)

    def _nodal_names(self, grid: XdmfGrid) -> list[str]:
        return [_name(attribute) for attribute in self._attributes[grid] if _is_nodal(attribute)]

    def entries(self) -> list[SeriesEntry]:
        """The steady grids, and then those of each time."""
        by_moment: dict[XdmfMoment, list[XdmfGrid]] = defaultdict(list)
        times_by_name = defaultdict(list)
        for grid in self._grids:
            if grid.moment is not None:
                by_moment[grid.moment].append(grid)
                for name in self._nodal_names(grid):
                    times_by_name[name, grid.outermost].append(grid.moment.time)
        # A steady part of a field that changes elsewhere belongs to every step.
        changing = {name for name, _ in times_by_name}
        lasting = [grid for grid in self._steady_grids if changing.intersection(self._nodal_names(grid))]
        self._steady_grids = [grid for grid in self._steady_grids if grid not in lasting]
        # Beside a series, a steady grid without nodal fields is its mesh, its tags or a mesh of no concern.
        steady = [grid for grid in self._steady_grids if self._is_steady or self._nodal_names(grid)]

        direction = -1 if _run_backwards(times_by_name.values()) else 1
        moments = sorted(by_moment, key=lambda moment: (direction * moment.time, moment.repeat))
        entries = [self._entry(moment.time, by_moment[moment] + lasting) for moment in moments]
        return [self._entry(None, steady), *entries] if steady else entries

    def _entry(self, time: float | None, grids: Sequence[XdmfGrid]) -> SeriesEntry:
        names = frozenset(
            _name(attribute) + ON_CELLS * (not _is_nodal(attribute))
            for grid in grids
            for attribute in self._attributes[grid]
        )
        return SeriesEntry(time, names, partial(self._read_grids, grids))

    def _read_grids(self, grids: Sequence[XdmfGrid], wanted: str | None) -> FileContents:
        """The grids of one time, with all fields or with those of the name `wanted`."""
        if wanted is not None:
            holders = {grid.outermost for grid in grids if wanted in self._nodal_names(grid)}
            grids = [grid for grid in grids if grid.outermost in holders] or grids[:1]
        parts = []
        refusals: dict[XdmfGrid, FileError] = {}
        for grid in self._without_mesh_tags(grids):
            try:
                parts.append(self._read_grid(grid, wanted))
            except FileError as error:
                refusals[grid] = error
        if not any(part.mesh.cell_blocks for part in parts) and refusals:
            raise next(iter(refusals.values()))

        contents = joined_parts(parts)
        cell_fields = {
            name + ON_CELLS: FieldSeries.unusable(f"{name!r} is given per cell.", count, "cells")
            for grid in grids
            for name, count in self._cell_fields(grid)
        }
        contents = contents._replace(fields={**contents.fields, **cell_fields})
        for grid, refusal in refusals.items():
            unusable = {name: FieldSeries.unusable(f"{name!r}: {refusal}") for name in self._nodal_names(grid)}
            mesh = contents.mesh.with_notes(f"Left out the grid {grid.name!r}: {refusal}")
            contents = contents._replace(mesh=mesh, fields={**contents.fields, **unusable})
        return contents

    def _without_mesh_tags(self, grids: Sequence[XdmfGrid]) -> list[XdmfGrid]:
        """The grids, but for steady ones without nodal fields that list some cells or facets of another."""
        if len(grids) == 1 or all(grid.moment or self._nodal_names(grid) for grid in grids):
            return list(grids)
        meshes = self._readable_meshes(grids)
        by_points: dict[bytes, list[RawMesh]] = defaultdict(list)
        tags = set()
        # A mesh comes before its parts, and of two that are equal the one with fields comes first.
        ranks = {grid: (*_extent(mesh), bool(self._nodal_names(grid))) for grid, mesh in meshes.items()}
        for grid in sorted(ranks, key=ranks.__getitem__, reverse=True):
            larger = by_points[fingerprint(meshes[grid].points)]
            if not self._nodal_names(grid) and any(is_part_of(meshes[grid], mesh) for mesh in larger):
                tags.add(grid)
            else:
                larger.append(meshes[grid])
        return [grid for grid in grids if grid not in tags]

    def _readable_meshes(self, grids: Sequence[XdmfGrid]) -> dict[XdmfGrid, RawMesh]:
        meshes = {}
        for grid in grids:
            with suppress(FileError):
                meshes[grid] = self._meshes.bare(grid)
        return meshes

    def steady_grids_outside(self, mesh: RawMesh) -> list[str]:
        """The names of the steady grids that are left out of `mesh`, that of the last step."""
        if self._is_steady:
            return []
        meshes = self._readable_meshes(self._steady_grids)
        return [
            grid.name
            for grid in self._steady_grids
            if grid not in meshes or not np.array_equal(meshes[grid].points, mesh.points)
        ]

    def _read_grid(self, grid: XdmfGrid, wanted: str | None) -> FileContents:
        """The mesh and the nodal fields of one grid."""
        mesh = self._meshes.tagged(grid)
        attributes = [item for item in self._attributes[grid] if _is_nodal(item) and wanted in (None, _name(item))]
        pairs = zip(distinct_names(map(_name, attributes)), attributes, strict=True)
        return FileContents(mesh, {name: _field(self.document, name, item, mesh) for name, item in pairs})

    def _cell_fields(self, grid: XdmfGrid) -> Iterator[tuple[str, int]]:
        """The name and the number of components of each field that is not nodal."""
        for attribute in self._attributes[grid]:
            if not _is_nodal(attribute) and option(attribute, "Center") != "grid":
                yield _name(attribute), _declared_components(self.document, attribute)


def _run_backwards(all_times: Iterable[Sequence[float]]) -> bool:
    """Whether the series of a file go back in time, as those of an adjoint problem do."""
    changes = [later - earlier for times in all_times for earlier, later in pairwise(times)]
    return bool(changes) and max(changes) <= 0 and min(changes) < 0


def _extent(mesh: RawMesh) -> tuple[int, int]:
    """The highest dimension of the cells, and their number."""
    return max((cell_block.dim for cell_block in mesh.cell_blocks), default=0), mesh.cell_count


def _name(attribute: Element) -> str:
    return attribute.get("Name", "attribute")


def _is_checkpoint(attribute: Element) -> bool:
    return attribute.get("ItemType") == "FiniteElementFunction"


def _is_nodal(attribute: Element) -> bool:
    if _is_checkpoint(attribute):
        return attribute.get("ElementDegree") != "0"
    return option(attribute, "Center", default="node") == "node"


def _declared_components(document: XdmfDocument, attribute: Element) -> int:
    item = document.child(attribute, "DataItem")
    return 1 if item is None else prod(declared_shape(item)[1:])


def _field(document: XdmfDocument, name: str, attribute: Element, mesh: RawMesh) -> FieldSeries:
    """The steady field of one nodal attribute. If it cannot be read, that is told only to those who ask for it."""
    read = partial(_read_checkpoint if _is_checkpoint(attribute) else _read_values, document, name, attribute, mesh)
    try:
        snapshot = read()
    except (FileError, LimitError, ValueError, LookupError, OSError):
        return FieldSeries(_declared_components(document, attribute), False, (), lambda _: read())
    return FieldSeries.steady(snapshot.mesh, name, snapshot.values[name])


def _read_values(document: XdmfDocument, name: str, attribute: Element, mesh: RawMesh) -> Snapshot:
    values, *others = child_arrays(document, attribute)
    if others:
        raise FileError(f"{name!r} has several data items, and only one is read. In ParaView, save the data as .vtu.")
    point_count = len(mesh.points)
    while values.ndim > 1 and len(values) == 1 < point_count:
        values = values[0]
    is_flat_vector = values.ndim == 1 and values.size > point_count > 0 and values.size % point_count == 0
    return Snapshot(mesh, {name: values.reshape(point_count, -1) if is_flat_vector else values})


def _read_checkpoint(document: XdmfDocument, name: str, attribute: Element, mesh: RawMesh) -> Snapshot:
    """A function from FEniCS's write_checkpoint, on a mesh in which each cell has points of its own.

    The attribute's first array lists each cell's unknowns, component by component: those at the corners, and then those
    on the edges. Its second array has the value of each unknown.
    """
    family = attribute.get("ElementFamily")
    degree = attribute.get("ElementDegree")
    cell_block = mesh.cell_blocks[0]
    unknowns, coefficients = (array.ravel() for array in child_arrays(document, attribute)[:2])
    if family not in ("CG", "DG") or degree not in ("1", "2") or cell_block.size != cell_block.dim + 1:
        raise FileError(
            f"{name!r} is a FEniCS checkpoint of {family}{degree} on {cell_block.shape} cells. "
            "Project it onto Lagrange elements of degree 1 or 2 on simplices, "
            "or save it with XDMFFile.write in place of write_checkpoint."
        )
    barycentric = np.eye(cell_block.dim + 1)
    if degree == "2":
        # FEniCS orders the edges of a triangle as 12, 02, 01, and those of a tetrahedron likewise.
        midpoints = [(start + end) / 2 for start, end in combinations(barycentric, 2)]
        barycentric = np.vstack([barycentric, *reversed(midpoints)])
    cell_count = len(cell_block.ids)
    size = len(barycentric)
    points = (barycentric @ mesh.points[cell_block.nodes]).reshape(cell_count * size, -1)
    values = coefficients[unknowns].reshape(cell_count, -1, size).swapaxes(1, 2).reshape(len(points), -1)
    separate_cells = cell_block._replace(nodes=np.arange(len(points)).reshape(cell_count, size))
    return Snapshot(RawMesh(points, [separate_cells]), {name: values})
