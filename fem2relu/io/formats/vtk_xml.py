"""VTK's XML files: .vtu and its kin, their parallel indices such as .pvtu, and ParaView's series .pvd.

meshio decodes the arrays. As a whole its reader keeps only the last piece, skips cells that it does not know, and can
swap the arrays of a raw file.
"""

import base64
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents, Snapshot, joined_pieces
from fem2relu.io.contents.raw_mesh import NO_INDICES, Stored
from fem2relu.io.formats.meshio_adapter import vtu_array, vtu_number_size
from fem2relu.io.formats.vtk_cells import vtk_snapshot
from fem2relu.io.formats.vtk_legacy import read_legacy_snapshot
from fem2relu.io.formats.vtk_library import read_with_vtk
from fem2relu.io.reading import check_file, check_size, explained, truncated

_PARALLEL_SUFFIXES = (".pvtu", ".pvtp", ".pvts", ".pvtr", ".pvti")
#: The compressors that meshio decodes. LZ4 is not among them.
_KNOWN_COMPRESSORS = (None, "vtkZLibDataCompressor", "vtkLZMADataCompressor")
# Enough of a file's end to hold its closing tag, and any blank lines or comment after it.
_TAIL_BYTES = 1000


def read(path: Path) -> FileContents:
    """The contents of one data set, of a parallel index and its pieces, or of a series."""
    if path.suffix.lower() == ".pvd":
        return _read_series(path)
    return FileContents.of_snapshot(_read_data_set(path), _piece_files(path))


def _read_series(path: Path) -> FileContents:
    """A .pvd file lists files and their times. The last step is read now, and the others when they are asked for."""
    root, _ = _parse(path)
    files_by_time = defaultdict(list)
    for entry in root.iter("DataSet"):
        files_by_time[float(entry.get("timestep") or 0)].append(_beside(path, entry.attrib["file"]))
    times = sorted(files_by_time)
    if not times:
        raise FileError("this series lists no files. Let the solver write at least one step.")

    @lru_cache(1)
    def load(step: int) -> Snapshot:
        """The files of one step hold either one field each, on the same mesh, or the pieces of a mesh."""
        snapshots = [_read_listed_file(file) for file in files_by_time[times[step]]]
        mesh = snapshots[0].mesh
        if all(snapshot.mesh.same_geometry(mesh) for snapshot in snapshots):
            return Snapshot(mesh, {name: array for snapshot in snapshots for name, array in snapshot.values.items()})
        return joined_pieces(snapshots)

    files = [file for step_files in files_by_time.values() for file in step_files]
    piece_files = [piece for file in files if file.is_file() for piece in _piece_files(file)]
    return FileContents.of_series(load(len(times) - 1), times, load, files + piece_files)


def _beside(path: Path, name: str) -> Path:
    """The file that `path` refers to by `name`, which may have been written on Windows."""
    return path.parent / name.replace("\\", "/")


def _piece_files(path: Path) -> list[Path]:
    """The files that a parallel index lists. Any other file lists none."""
    if path.suffix.lower() not in _PARALLEL_SUFFIXES:
        return []
    root, _ = _parse(path)
    return [_beside(path, piece.attrib["Source"]) for piece in root.iter("Piece")]


def _read_listed_file(path: Path) -> Snapshot:
    """As `_read_data_set`, for a file that another one lists. Its errors name it too."""
    with explained(path):
        check_file(path)
        return _read_data_set(path)


def _read_data_set(path: Path) -> Snapshot:
    """The mesh and fields of any VTK file that holds one step."""
    if piece_files := _piece_files(path):
        if any(file.suffix.lower().startswith(".p") for file in piece_files):
            raise FileError("a piece is itself an index of pieces. List only the pieces.")
        return joined_pieces([_read_listed_file(file) for file in piece_files])
    if path.suffix.lower() == ".vtk":
        return read_legacy_snapshot(path)

    root, appended = _parse(path)
    pieces = root.findall("*/Piece")
    _check_declared_sizes(root, pieces)
    kind = root.get("type", root.tag)
    compressor = root.get("compressor") or None
    if kind != "UnstructuredGrid":
        return read_with_vtk(path, kind)
    if compressor not in _KNOWN_COMPRESSORS:
        return read_with_vtk(path, f"{kind} with {compressor}")
    if any(item.get("TimeStep") for item in root.iter("DataArray")):
        raise FileError("this .vtu file holds several steps. In ParaView, save them as a .pvd series.")
    if not pieces:
        raise FileError("this grid has no piece. Write it again.")
    decoder = _VtuDecoder(root, appended)
    return joined_pieces([_read_piece(piece, decoder) for piece in pieces])


def _parse(path: Path) -> tuple[Element, bytes]:
    """The root of the XML, and the data that is appended to it, which need not be text."""
    data = path.read_bytes()
    # A file of XML starts with <, or with a byte order mark.
    starts_as_xml = data.lstrip()[:1] in b"<\xef"
    if starts_as_xml and b"</VTKFile>" not in data[-_TAIL_BYTES:]:
        raise truncated("it does not end in </VTKFile>")
    opening_tag = data.find(b"<AppendedData")
    if opening_tag < 0:
        return ElementTree.fromstring(data), b""
    start = data.index(b">", opening_tag) + 1
    end = data.rindex(b"</AppendedData>")
    # An underscore marks where the data begins.
    return ElementTree.fromstring(data[:start] + data[end:]), data[data.index(b"_", start) + 1 : end]


def _check_declared_sizes(root: Element, pieces: list[Element]) -> None:
    """Refuse a grid whose extent, or an unstructured mesh whose counts, are past the limits."""
    for grid in root.iterfind("*[@WholeExtent]"):
        extent = np.array(grid.attrib["WholeExtent"].split(), float)
        first, last = extent[::2], extent[1::2]
        check_size(points=int(np.prod(last - first + 1)))
    check_size(points=sum(int(piece.get("NumberOfPoints", 0)) for piece in pieces))
    check_size(cells=sum(int(piece.get("NumberOfCells", 0)) for piece in pieces))


class _VtuDecoder:
    """Decodes the arrays of one file. meshio is shown each as an element of its own, with its data inside."""

    def __init__(self, root: Element, appended: bytes) -> None:
        self._compressor = root.get("compressor") or None
        self._header_type = root.get("header_type", "UInt32")
        self._byte_order = root.get("byte_order")
        self._appended = appended
        self._appended_is_raw = root.find("AppendedData[@encoding='raw']") is not None
        starts = sorted({int(item.attrib["offset"]) for item in root.iterfind(".//*[@format='appended']")})
        #: Where each appended array ends, by where it starts.
        self._ends = dict(zip(starts, [*starts[1:], len(appended)], strict=False))

    def arrays(self, piece: Element, tag: str) -> dict[str, Stored]:
        """The numeric arrays, by name, in the child `tag` of a piece, such as "PointData"."""
        items = [item for item in piece.iterfind(f"{tag}/DataArray") if item.get("type") not in ("String", "Bit")]
        return {item.get("Name") or f"array {i}": self.array(item) for i, item in enumerate(items)}

    def array(self, item: Element) -> Stored:
        """(rows,) or (rows, components): the numbers of one DataArray element."""
        attributes = {name: value.strip() for name, value in item.attrib.items() if value.strip()}
        if attributes.get("format") == "appended":
            text = self._appended_text(int(attributes["offset"]))
            attributes["format"] = "binary"
        else:
            # VTK puts notes about an array inside its element, before or after the numbers.
            text = "".join([item.text or "", *(note.tail or "" for note in item)])
        # meshio finds the header of binary data by counting characters, so line breaks must go.
        if attributes.get("format") == "binary" and "\n" in text.strip():
            text = re.sub(r"\s+", "", text)
        plain = Element("DataArray", attributes)
        plain.text = text
        return vtu_array(plain, self._compressor, self._header_type, self._byte_order)

    def _appended_text(self, start: int) -> str:
        """The appended array that begins at `start`, in base64 as it would stand inside its element."""
        data = self._appended[start : self._ends[start]]
        if not self._appended_is_raw:
            return data.decode()
        header_size = 0
        if self._compressor:
            # This header is encoded on its own. Its words are the number of chunks, two sizes, and a size for each.
            word_size = vtu_number_size(self._header_type)
            chunk_count = int.from_bytes(data[:word_size], "big" if self._byte_order == "BigEndian" else "little")
            header_size = word_size * (3 + chunk_count)
        return (base64.b64encode(data[:header_size]) + base64.b64encode(data[header_size:])).decode()


def _read_piece(piece: Element, decoder: _VtuDecoder) -> Snapshot:
    """One Piece element. In a parallel run it may have no points or no cells, and its arrays are then not read."""
    point_count = int(piece.attrib["NumberOfPoints"])
    cell_count = int(piece.attrib["NumberOfCells"])
    points: Stored = np.empty((0, 3))
    if point_count:
        _, coordinates = decoder.arrays(piece, "Points").popitem()
        points = coordinates.reshape(point_count, -1)
    cells: dict[str, Stored] = dict.fromkeys(("connectivity", "offsets", "types"), NO_INDICES)
    if cell_count:
        for item in piece.iterfind("Cells/DataArray"):
            # The faces of polyhedra are not needed, since those are refused.
            if "face" not in item.attrib["Name"]:
                cells[item.attrib["Name"]] = decoder.array(item)
    if cells["types"].size != cell_count:
        raise ValueError(f"{cell_count} cells are declared, but {cells['types'].size} are given")
    point_data = decoder.arrays(piece, "PointData") if point_count else {}
    cell_data = decoder.arrays(piece, "CellData") if cell_count else {}
    return vtk_snapshot(points, cells, point_data, cell_data)
