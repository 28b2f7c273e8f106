"""XDMF as FEniCS, DOLFINx and meshio lay it out: fields that share a mesh, in series or not, with arrays in HDF5."""

from collections import defaultdict
from functools import lru_cache
from itertools import combinations
from math import prod
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot, joined_pieces
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.formats.xdmf_document import XdmfDocument, XdmfFrame
from fem2relu.io.formats.xdmf_meshes import XdmfMeshes


def read(path: Path) -> FileContents:
    """The fields, which XDMF calls attributes, and the mesh of the latest step of any. Other steps are read later."""
    document = XdmfDocument(path)
    frames = document.frames()
    if not frames:
        raise FileError("there is no grid. Write the mesh into this file too.")
    frames_by_field = defaultdict(list)
    cell_fields = {}
    for frame in frames:
        for attribute in frame.pieces[0].iterfind("Attribute"):
            if _is_nodal(attribute):
                frames_by_field[_name(attribute)].append(frame)
            elif attribute.get("Center") != "Grid":
                cell_fields[_name(attribute)] = prod(document.shape(attribute[0])[1:])

    meshes = XdmfMeshes(document, frames)
    fields = {name: _series(document, meshes, name, steps) for name, steps in frames_by_field.items()}
    last_frames = [steps[-1] for steps in frames_by_field.values()]
    if last_frames:
        main_frame = max(last_frames, key=lambda frame: frame.time or 0)
    else:
        main_frame = meshes.frame_of_highest_dimension()
    return FileContents(meshes.of_frame(main_frame), fields, cell_fields, document.sources)


def _name(attribute: Element) -> str:
    return attribute.get("Name", "attribute")


def _is_checkpoint(attribute: Element) -> bool:
    return attribute.get("ItemType") == "FiniteElementFunction"


def _is_nodal(attribute: Element) -> bool:
    if _is_checkpoint(attribute):
        return attribute.get("ElementDegree") != "0"
    return attribute.get("Center", "Node") == "Node"


def _series(document: XdmfDocument, meshes: XdmfMeshes, name: str, frames: list[XdmfFrame]) -> FieldSeries:
    """The nodal field `name`, which has a step in each of `frames`. A step without a time takes its position as one."""

    @lru_cache(1)
    def load(step: int) -> Snapshot:
        return joined_pieces([_read_piece(document, meshes, name, piece) for piece in frames[step].pieces])

    is_steady = len(frames) == 1 and frames[0].time is None
    times = [step if frame.time is None else frame.time for step, frame in enumerate(frames)]
    return FieldSeries.like(load(len(frames) - 1).values[name], () if is_steady else times, load)


def _read_piece(document: XdmfDocument, meshes: XdmfMeshes, name: str, piece: Element) -> Snapshot:
    """The nodal field `name` on the mesh of one Grid element."""
    attribute = next(item for item in piece.iterfind("Attribute") if _name(item) == name and _is_nodal(item))
    mesh = meshes.of_piece(piece)
    if _is_checkpoint(attribute):
        return _read_checkpoint(document, attribute, mesh)
    values = document.array(attribute[0])
    point_count = len(mesh.points)
    is_flat_vector = values.ndim == 1 and values.size > point_count and values.size % point_count == 0
    return Snapshot(mesh, {name: values.reshape(point_count, -1) if is_flat_vector else values})


def _read_checkpoint(document: XdmfDocument, attribute: Element, mesh: RawMesh) -> Snapshot:
    """A function from FEniCS's write_checkpoint, on a mesh in which each cell has points of its own.

    The attribute's first array lists each cell's unknowns, component by component: those at the corners, and then those
    on the edges. Its second array has the value of each unknown.
    """
    name = _name(attribute)
    family = attribute.get("ElementFamily")
    degree = attribute.get("ElementDegree")
    cell_block = mesh.cell_blocks[0]
    unknowns, coefficients = (document.array(item).ravel() for item in attribute[:2])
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
