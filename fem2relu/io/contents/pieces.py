"""Putting together a mesh and its fields from several data sets: the pieces of a parallel run, or separate parts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.field_names import is_cell_label
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot, check_length, merged_fields
from fem2relu.io.contents.raw_mesh import Polyhedra, RawMesh, Stored
from fem2relu.support.arrays import Ints, offsets
from fem2relu.support.text import counted, listed


def joined_parts(parts: Sequence[FileContents]) -> FileContents:
    """Steady data sets as one. Those on the same mesh add their fields to it, and the others are further pieces."""
    if len(parts) == 1:
        return parts[0]
    alike: dict[bytes, list[FileContents]] = defaultdict(list)
    for part in parts:
        alike[part.mesh.fingerprint()].append(part)
    return joined_pieces([_on_one_mesh(same) for same in alike.values()])


def _on_one_mesh(parts: Sequence[FileContents]) -> FileContents:
    """All fields of data sets that have the same points and cells."""
    if len(parts) == 1:
        return parts[0]
    cell_data = {name: array for part in reversed(parts) for name, array in part.mesh.cell_data.items()}
    mesh = replace(parts[0].mesh, cell_data=cell_data)
    return _with_lists_of(parts, mesh, merged_fields(part.fields for part in parts))


def _with_lists_of(parts: Sequence[FileContents], mesh: RawMesh, fields: dict[str, FieldSeries]) -> FileContents:
    """The contents of `mesh` and `fields`, with the source files and the arrays of text of all `parts`."""
    sources = tuple(source for part in parts for source in part.sources)
    text_arrays = tuple(name for part in parts for name in part.text_arrays)
    return FileContents(mesh, fields, sources, text_arrays)


def joined_pieces(pieces: Sequence[FileContents]) -> FileContents:
    """Steady data sets as the pieces of one mesh. A field lives on the pieces that have it."""
    pieces = [piece for piece in pieces if piece.mesh.has_cells] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    all_meshes = tuple(piece.mesh for piece in pieces)
    whole = joined_meshes(all_meshes)

    @lru_cache(1)
    def mesh_of(meshes: tuple[RawMesh, ...]) -> RawMesh:
        if meshes == all_meshes:
            return whole
        mesh = joined_meshes(meshes)
        if lacking := len(pieces) - len(meshes):
            mesh = mesh.with_notes(f"Left out {counted(lacking, 'part{} of the mesh')} without this field.")
        return mesh

    def series(name: str) -> FieldSeries:
        shares = [piece.fields[name] for piece in pieces if name in piece.fields]
        first = shares[0]
        if len({(share.components, share.location) for share in shares}) > 1:
            reason = f"{name!r} has more components in some parts of the mesh than in others. Name them apart."
            return FieldSeries.unusable(reason, location=first.location)

        def load(_step: int) -> Snapshot:
            snapshots = [share.load(0) for share in shares]
            arrays = [check_length(name, snapshot, first.components, first.location) for snapshot in snapshots]
            return Snapshot(mesh_of(tuple(mesh for mesh, _ in snapshots)), {name: _stacked(arrays)})

        return first._replace(whole_numbers=all(share.whole_numbers for share in shares), load=load)

    names = dict.fromkeys(name for piece in pieces for name in piece.fields)
    return _with_lists_of(pieces, whole, {name: series(name) for name in names})


def _stacked(arrays: Sequence[Stored]) -> Stored:
    """The rows of all arrays. Where some have fewer columns, as for cells with fewer nodes, the rest is masked."""
    width = max(array.shape[1] for array in arrays)
    if all(array.shape[1] == width and not np.ma.is_masked(array) for array in arrays):
        return np.concatenate(arrays)
    starts = offsets([len(array) for array in arrays])
    whole = np.ma.masked_all((starts[-1], width, *arrays[0].shape[2:]), np.result_type(*arrays))
    for start, array in zip(starts, arrays, strict=False):
        whole[start : start + len(array), : array.shape[1]] = array
    return whole


def joined_meshes(meshes: Sequence[RawMesh]) -> RawMesh:
    """The pieces as one mesh, with the cell data that all of them have. Points that they share stay doubled."""
    if len(meshes) == 1:
        return meshes[0]
    cell_blocks = []
    groups = []
    polyhedra = []
    first_point = 0
    first_id = 0
    for mesh in meshes:
        cell_blocks += [
            _shifted(cell_block, len(mesh.points), first_point, first_id) for cell_block in mesh.cell_blocks
        ]
        if mesh.polyhedra is not None:
            polyhedra.append(_shifted_polyhedra(mesh.polyhedra, len(mesh.points), first_point, first_id))
        for group in mesh.groups:
            groups.append(group._replace(cells=group.cells + first_id, nodes=group.nodes + first_point))
        first_point += len(mesh.points)
        first_id += mesh.cell_count
    width = max(mesh.points.shape[1] for mesh in meshes)
    points = np.concatenate([np.pad(mesh.points, ((0, 0), (0, width - mesh.points.shape[1]))) for mesh in meshes])
    pieces = _piece_numbers(meshes)
    cell_data, notes = _common_cell_data(meshes)
    precision = max((mesh.precision for mesh in meshes if mesh.precision is not None), default=None)
    whole = RawMesh(points, cell_blocks, groups, pieces=pieces, cell_data=cell_data, precision=precision)
    whole = replace(whole, polyhedra=Polyhedra.joined(polyhedra))
    return whole.with_notes(*(note for mesh in meshes for note in mesh.notes), *notes)


def _piece_numbers(meshes: Sequence[RawMesh]) -> Ints:
    """(all points,): the piece that each was written with. A mesh may consist of several pieces itself."""
    within = [np.zeros(len(mesh.points), np.int64) if mesh.pieces is None else mesh.pieces for mesh in meshes]
    first_pieces = offsets([numbers.max(initial=0) + 1 for numbers in within])
    return np.concatenate([first + numbers for first, numbers in zip(first_pieces, within, strict=False)])


def _shifted(cell_block: CellBlock, point_count: int, first_point: int, first_id: int) -> CellBlock:
    """A block of a piece with `point_count` points, in the numbering of the whole mesh."""
    nodes = cell_block.nodes
    # After the shift, a wrong index would pass for a point of another piece.
    if not cell_block.refers_within(point_count):
        raise LookupError(f"a piece of {point_count} points refers to points {nodes.min()} to {nodes.max()}")
    return CellBlock(cell_block.shape, nodes.astype(np.int64) + first_point, cell_block.ids + first_id)


def _shifted_polyhedra(polyhedra: Polyhedra, point_count: int, first_point: int, first_id: int) -> Polyhedra:
    """As `_shifted`, for the polyhedra of a piece."""
    ids, faces_of_cells, nodes_of_faces = polyhedra
    if not polyhedra.refers_within(point_count):
        raise LookupError(f"a piece of {point_count} points has faces with other points")
    return Polyhedra(ids + first_id, faces_of_cells, nodes_of_faces.shifted(first_point))


def _common_cell_data(meshes: Sequence[RawMesh]) -> tuple[dict[str, Stored], list[str]]:
    """The cell data that all meshes have alike, end to end, and a note on any other that may mark cells."""
    common = {}
    partial = []
    for name in dict.fromkeys(name for mesh in meshes for name in mesh.cell_data):
        arrays = [mesh.cell_data[name] for mesh in meshes if name in mesh.cell_data]
        arrays = [array.reshape(len(array), -1) for array in arrays]
        if len(arrays) == len(meshes) and len({array.shape[1] for array in arrays}) == 1:
            common[name] = np.concatenate(arrays)
        elif is_cell_label(name) or arrays[0].dtype.kind in "iu":
            partial.append(name)
    note = f"Took no regions from cell data that only some parts of the mesh have: {listed(partial)}."
    return common, [note] if partial else []
