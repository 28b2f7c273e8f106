"""XDMF: grids with fields, in series or not. Grids of the same time are parts of one mesh, or have the same mesh."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.io.contents.fields import FieldSeries, FileContents, distinct_fields, merged_fields
from fem2relu.io.contents.pieces import joined_parts
from fem2relu.io.contents.raw_mesh import RawMesh, fingerprint
from fem2relu.io.contents.series import SeriesEntry, series_contents
from fem2relu.io.formats.xdmf_arrays import array_files
from fem2relu.io.formats.xdmf_attributes import field_of, is_cell_array, key_of, location_of, name_of
from fem2relu.io.formats.xdmf_document import XdmfDocument, option
from fem2relu.io.formats.xdmf_grids import XdmfGrid, XdmfMoment, all_grids
from fem2relu.io.formats.xdmf_meshes import XdmfMeshes, is_part_of
from fem2relu.support.text import listed


def read(path: Path) -> FileContents:
    """The fields and the mesh of the latest step. Other steps are read later."""
    reader = _XdmfReader(XdmfDocument(path))
    contents = series_contents(reader.entries(), [*reader.document.files, *array_files(reader.document)])
    contents = contents._replace(fields=merged_fields([contents.fields, *reader.mesh_tags()]))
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
        # An attribute of a grid as a whole, such as its time, is no field.
        self._attributes = {
            grid: [item for item in document.children(grid.element, "Attribute") if option(item, "Center") != "grid"]
            for grid in self._grids
        }
        #: The steady grids that belong to no step.
        self._steady_grids = [grid for grid in self._grids if grid.moment is None]
        self._is_steady = len(self._steady_grids) == len(self._grids)
        #: Those of them that are not read as parts of a mesh.
        self._side_grids: list[XdmfGrid] = []

    def _keys(self, grid: XdmfGrid) -> list[str]:
        return [key_of(attribute) for attribute in self._attributes[grid]]

    def _result_names(self, grid: XdmfGrid) -> list[str]:
        """The fields of a grid that cannot be mesh tags."""
        return [key_of(attribute) for attribute in self._attributes[grid] if not is_cell_array(attribute)]

    def entries(self) -> list[SeriesEntry]:
        """The steady grids, and then those of each time."""
        by_moment: dict[XdmfMoment, list[XdmfGrid]] = defaultdict(list)
        times_by_name = defaultdict(list)
        for grid in self._grids:
            if grid.moment is not None:
                by_moment[grid.moment].append(grid)
                for name in self._keys(grid):
                    times_by_name[name, grid.outermost].append(grid.moment.time)
        # A steady part of a field that changes elsewhere belongs to every step.
        changing = {name for name, _ in times_by_name}
        lasting = [grid for grid in self._steady_grids if changing.intersection(self._result_names(grid))]
        self._steady_grids = _without(self._steady_grids, lasting)
        # Beside a series, a steady grid with only cell data is its mesh, its tags or a mesh of no concern.
        steady = [grid for grid in self._steady_grids if self._is_steady or self._result_names(grid)]
        steady = self._without_mesh_tags(steady)
        self._side_grids = _without(self._steady_grids, steady)

        direction = -1 if _run_backwards(times_by_name.values()) else 1
        moments = sorted(by_moment, key=lambda moment: (direction * moment.time, moment.repeat))
        entries = [self._entry(moment.time, by_moment[moment] + lasting) for moment in moments]
        return [self._entry(None, steady), *entries] if steady else entries

    def _entry(self, time: float | None, grids: Sequence[XdmfGrid]) -> SeriesEntry:
        names = frozenset(name for grid in grids for name in self._keys(grid))
        return SeriesEntry(time, names, partial(self._read_grids, grids))

    def _read_grids(self, grids: Sequence[XdmfGrid], wanted: str | None) -> FileContents:
        """The grids of one time, with all fields or with those of the name `wanted`."""
        if wanted is not None:
            holders = {grid.outermost for grid in grids if wanted in self._keys(grid)}
            grids = [grid for grid in grids if grid.outermost in holders] or grids[:1]
        parts = []
        refusals: dict[XdmfGrid, FileError] = {}
        for grid in grids:
            try:
                parts.append(self._read_grid(grid, wanted))
            except FileError as error:
                refusals[grid] = error
        if not any(part.mesh.has_cells for part in parts) and refusals:
            raise next(iter(refusals.values()))

        contents = joined_parts(parts)
        for grid, refusal in refusals.items():
            mesh = contents.mesh.with_notes(f"Left out the grid {grid.name!r}: {refusal}")
            contents = contents._replace(mesh=mesh, fields={**contents.fields, **self._unusable(grid, refusal)})
        return contents

    def _unusable(self, grid: XdmfGrid, refusal: FileError) -> dict[str, FieldSeries]:
        """The fields of a grid whose mesh cannot be read."""
        return {
            key_of(item): FieldSeries.unusable(f"{name_of(item)!r}: {refusal}", location=location_of(item))
            for item in self._attributes[grid]
        }

    def mesh_tags(self) -> Iterator[Mapping[str, FieldSeries]]:
        """The cell data of each grid that is no part of a mesh, as fields on its own cells."""
        for grid in filter(self._keys, self._side_grids):
            try:
                fields = self._read_grid(grid, None).fields
            except FileError as error:
                fields = self._unusable(grid, error)
            # DOLFINx gives the tags in XML no type, so that they pass for real numbers.
            yield {name: series._replace(whole_numbers=_is_whole(name, series)) for name, series in fields.items()}

    def _without_mesh_tags(self, grids: Sequence[XdmfGrid]) -> list[XdmfGrid]:
        """The steady grids, but for those with only cell data that list some cells or facets of another."""
        if len(grids) == 1 or all(map(self._result_names, grids)):
            return list(grids)
        meshes = self._readable_meshes(grids)
        by_points: dict[bytes, list[RawMesh]] = defaultdict(list)
        tags = set()
        # A mesh comes before its parts, and of two that are equal the one with fields comes first.
        ranks = {grid: (mesh.dim, mesh.cell_count, bool(self._result_names(grid))) for grid, mesh in meshes.items()}
        for grid in sorted(ranks, key=ranks.__getitem__, reverse=True):
            larger = by_points[fingerprint(meshes[grid].points)]
            if not self._result_names(grid) and any(is_part_of(meshes[grid], mesh) for mesh in larger):
                tags.add(grid)
            else:
                larger.append(meshes[grid])
        return _without(grids, tags)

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
        """The mesh and the fields of one grid."""
        mesh = self._meshes.tagged(grid)
        cell_count = self._meshes.listed_cell_count(grid)
        attributes = [item for item in self._attributes[grid] if wanted in (None, key_of(item))]
        named = [(name_of(item), field_of(self.document, item, mesh, cell_count)) for item in attributes]
        return FileContents(mesh, distinct_fields(named))


def _without(grids: Sequence[XdmfGrid], others: Iterable[XdmfGrid]) -> list[XdmfGrid]:
    left_out = set(others)
    return [grid for grid in grids if grid not in left_out]


def _is_whole(name: str, series: FieldSeries) -> bool:
    """Whether a steady field can be read, and has no fractions."""
    try:
        return not (series.load(0).values[name] % 1).any()
    except (Fem2ReluError, ValueError, LookupError, OSError):
        return False


def _run_backwards(all_times: Iterable[Sequence[float]]) -> bool:
    """Whether the series of a file go back in time, as those of an adjoint problem do."""
    changes = [later - earlier for times in all_times for earlier, later in pairwise(times)]
    return bool(changes) and max(changes) <= 0 and min(changes) < 0
