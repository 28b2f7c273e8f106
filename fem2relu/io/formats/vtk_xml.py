"""VTK's XML files of one step: .vtu, polydata and grids, their parallel indices such as .pvtu, and sets of blocks."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.field_names import ON_CELLS
from fem2relu.io.contents.fields import FieldSeries, FileContents
from fem2relu.io.contents.pieces import joined_parts, joined_pieces
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats import vtk_legacy
from fem2relu.io.formats.vtk_cells import (
    NO_CELLS,
    POLYDATA_TYPES,
    FlatCells,
    concatenated_cells,
    grid_cell_count,
    grid_cells,
    grid_points,
    image_points,
)
from fem2relu.io.formats.vtk_data_set import VtkArray, data_set_contents, kind_not_read
from fem2relu.io.formats.vtk_polyhedra import POLYHEDRON, FaceStreams, FaceTables
from fem2relu.io.formats.vtk_xml_document import VtkXmlDocument
from fem2relu.io.reading import beside, check_file, check_size, explained

_GRIDS = ("ImageData", "RectilinearGrid", "StructuredGrid")
_KINDS = ("UnstructuredGrid", "PolyData", *_GRIDS)
_COMPOSITES = ("vtkMultiBlockDataSet", "vtkPartitionedDataSet", "vtkPartitionedDataSetCollection")
#: The sections of polydata, in the order of `POLYDATA_TYPES`.
_POLYDATA_SECTIONS = ("Verts", "Lines", "Polys", "Strips")
#: The arrays of `FaceTables`.
_FACE_TABLES = ("face_connectivity", "face_offsets", "polyhedron_to_faces", "polyhedron_offsets")


def read(path: Path) -> FileContents:
    """The contents of one data set, or of a parallel index and its pieces."""
    return _read_document(path, VtkXmlDocument(path))


def read_listed(path: Path, *, is_piece: bool = False) -> FileContents:
    """As `read`, for a file that another one lists, which may be a legacy file. Its errors name it too."""
    with explained(path):
        check_file(path)
        if path.suffix.lower() == ".vtk":
            return vtk_legacy.read(path)
        document = VtkXmlDocument(path, is_listed=True)
        if is_piece and (piece_files(path, document.root) or document.root.get("type") in _COMPOSITES):
            raise FileError("this piece is itself an index of pieces. List only the pieces.")
        return _read_document(path, document)


def piece_files(path: Path, root: Element) -> list[Path]:
    """The files that a parallel index lists. Any other file lists none."""
    return [beside(path, piece.attrib["Source"]) for piece in root.iterfind("*/Piece[@Source]")]


def _read_document(path: Path, document: VtkXmlDocument) -> FileContents:
    root = document.root
    if files := piece_files(path, root):
        # A file that is listed twice adds nothing.
        pieces = [read_listed(file, is_piece=True) for file in dict.fromkeys(files)]
        return joined_pieces(pieces)._replace(sources=tuple(files))
    if root.get("type") in _COMPOSITES:
        return _read_blocks(path, root)
    data_set = next((child for child in root if child.tag in _KINDS), None)
    if data_set is None:
        raise _no_data_set(root)
    if any(item.get("TimeStep") for item in root.iter("DataArray")):
        raise FileError("this file holds several steps. In ParaView, save them as a .pvd series.")
    if "WholeExtent" in data_set.attrib:
        check_size(points=prod(map(len, _index_ranges(data_set, "WholeExtent"))))
    elements = data_set.findall("Piece")
    if not elements:
        raise FileError("this data set has no piece. Write it again.")
    counts = [_declared_counts(data_set.tag, piece) for piece in elements]
    check_size(points=sum(points for points, _ in counts), cells=sum(cells for _, cells in counts))
    contents = joined_pieces([_read_piece(document, data_set, piece) for piece in elements])
    return contents._replace(fields={**_fields_at_gauss_points(data_set), **contents.fields})


def _fields_at_gauss_points(data_set: Element) -> dict[str, FieldSeries]:
    """The arrays of the data set as a whole that VTK's own mark, or OpenGeoSys's suffix, puts at Gauss points."""
    marked = data_set.findall("FieldData/*/InformationKey[@name='QUADRATURE_OFFSET_ARRAY_NAME']/..")
    items = [
        item
        for item in data_set.iterfind("FieldData/*[@Name]")
        if item in marked or item.attrib["Name"].endswith("_ip")
    ]
    return {
        name + ON_CELLS: FieldSeries.unusable(
            f"{name!r} is given at Gauss points, which are not read from VTK's files. "
            "Export it at the nodes, or as cell data.",
            location="cells",
        )
        for name in (item.attrib["Name"] for item in items)
    }


def _read_blocks(path: Path, root: Element) -> FileContents:
    """The blocks that a .vtm file lists, as the parts of one mesh."""
    files = list(dict.fromkeys(beside(path, item.attrib["file"]) for item in root.iter("DataSet") if item.get("file")))
    if not files:
        raise FileError("this set of blocks lists no files. Write it again.")
    contents = joined_parts([read_listed(file, is_piece=True) for file in files])
    return contents._replace(sources=(*files, *contents.sources))


def _no_data_set(root: Element) -> FileError:
    """The error for XML of another kind."""
    kind = root.get("type", root.tag)
    if kind == "Collection":
        return FileError("this is a series. Give it the suffix .pvd, and list it in no other series.")
    if kind.removeprefix("P") in _KINDS or kind in _KINDS:
        return FileError("this data set has no piece. Write it again.")
    return kind_not_read(kind)


def _declared_counts(kind: str, piece: Element) -> tuple[int, int]:
    """The numbers of points and of cells of a Piece element."""
    if kind in _GRIDS:
        shape = [len(indices) for indices in _index_ranges(piece)]
        return prod(shape), grid_cell_count(shape)
    sections = _POLYDATA_SECTIONS if kind == "PolyData" else ("Cells",)
    return _count(piece, "Points"), sum(_count(piece, section) for section in sections)


def _count(piece: Element, what: str) -> int:
    count = int(piece.get(f"NumberOf{what}", 0))
    if count < 0:
        raise ValueError(f"NumberOf{what} is {count}")
    return count


def _index_ranges(element: Element, attribute: str = "Extent") -> list[range]:
    """The indices of a grid's points along x, y and z, from an attribute such as "0 4 0 2 0 0"."""
    limits = [int(word) for word in element.attrib[attribute].split()]
    ranges = [range(first, last + 1) for first, last in zip(limits[::2], limits[1::2], strict=True)]
    check_size(points=max(indices.stop - indices.start for indices in ranges))
    return ranges


def _read_piece(document: VtkXmlDocument, data_set: Element, piece: Element) -> FileContents:
    """One Piece element. In a parallel run it may have no points or no cells, and its arrays are then not read."""
    point_count, cell_count = _declared_counts(data_set.tag, piece)
    if not point_count:
        if cell_count:
            raise ValueError(f"a piece has {cell_count:,} cells, but no points")
        return data_set_contents(np.empty((0, 3)), NO_CELLS, [], [])
    point_arrays = document.arrays(piece, "PointData", point_count)
    cell_arrays = document.arrays(piece, "CellData", cell_count) if cell_count else []
    if data_set.tag == "ImageData":
        _check_image_size(point_arrays, point_count, cell_arrays, cell_count)
        points = _image_points(data_set, piece)
    elif data_set.tag == "RectilinearGrid":
        points = _rectilinear_points(document, piece)
    else:
        points = _listed_points(document, piece, point_count)
    if data_set.tag in _GRIDS:
        cells = grid_cells([len(indices) for indices in _index_ranges(piece)])
    elif data_set.tag == "PolyData":
        sections = zip(_POLYDATA_SECTIONS, POLYDATA_TYPES, strict=True)
        cells = concatenated_cells([_listed_cells(document, piece, *section) for section in sections])
    else:
        cells = _listed_cells(document, piece, "Cells")
    return data_set_contents(points, cells, point_arrays, cell_arrays)


def _check_image_size(
    point_arrays: Sequence[VtkArray], point_count: int, cell_arrays: Sequence[VtkArray], cell_count: int
) -> None:
    """Refuse an extent that none of the arrays bears out, before its points are made. Nothing else vouches for it."""
    counts = [(array, point_count) for array in point_arrays] + [(array, cell_count) for array in cell_arrays]
    counts = [(array, count) for array, count in counts if array.kind != "U"]
    if counts and not any(len(array.read()) == count for array, count in counts):
        raise ValueError(f"no array fits the extent of {point_count:,} points")


def _image_points(image: Element, piece: Element) -> Stored:
    texts = map(image.get, ("Origin", "Spacing", "Direction"))
    return image_points(_index_ranges(piece), *(np.array(text.split(), float) if text else None for text in texts))


def _rectilinear_points(document: VtkXmlDocument, piece: Element) -> Stored:
    axes = [array.read() for array in document.arrays(piece, "Coordinates")]
    if [axis.shape for axis in axes] != [(len(indices),) for indices in _index_ranges(piece)]:
        raise ValueError("the coordinates do not fit the extent")
    return grid_points(*axes)


def _listed_points(document: VtkXmlDocument, piece: Element, point_count: int) -> Stored:
    arrays = document.arrays(piece, "Points")
    if not arrays:
        raise ValueError("a piece has no array of points")
    points = arrays[0].read()
    # Some writers do not say that a point has three components.
    if points.shape == (3 * point_count,):
        return points.reshape(point_count, 3)
    if len(points) != point_count:
        raise ValueError(f"{point_count:,} points are declared, but {len(points):,} are given")
    return points.reshape(point_count, -1)


def _listed_cells(document: VtkXmlDocument, piece: Element, section: str, vtk_type: int | None = None) -> FlatCells:
    """The cells in the child `section` of a piece. Without `vtk_type` that lists their types."""
    count = _count(piece, section)
    if not count:
        return NO_CELLS
    arrays = {array.name: array for array in document.arrays(piece, section)}

    def numbers(name: str) -> Stored:
        if name not in arrays:
            raise ValueError(f"the cells have no array {name!r}")
        return arrays[name].read().ravel()

    ends = numbers("offsets")
    if len(ends) != count:
        raise ValueError(f"{count:,} cells are declared, but {len(ends):,} are given")
    if vtk_type is not None:
        return FlatCells.of_type(numbers("connectivity"), ends, vtk_type)
    cells = FlatCells(numbers("connectivity"), ends, numbers("types"))
    if POLYHEDRON not in cells.types:
        return cells
    if "faces" in arrays:
        return cells._replace(faces=FaceStreams(numbers("faces"), numbers("faceoffsets")))
    return cells._replace(faces=FaceTables(*map(numbers, _FACE_TABLES)))
