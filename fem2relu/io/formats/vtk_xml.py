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
from meshio.vtu._vtu import VtuReader, vtu_to_numpy_type

from fem2relu.errors import FileError
from fem2relu.io.formats import vtk_legacy, vtk_own
from fem2relu.io.formats.vtk_cells import vtk_snapshot
from fem2relu.io.meshes.contents import Contents, Snapshot, Stored, assembled
from fem2relu.io.reading import check_file, check_size, explained, truncated

_COMPRESSORS = (None, "vtkZLibDataCompressor", "vtkLZMADataCompressor")


def read(path: Path) -> Contents:
    if path.suffix.lower() != ".pvd":
        return Contents.of(_grid(path))._replace(sources=tuple(_pieces(path)))
    steps = defaultdict(list)
    for entry in _parse(path)[0].iter("DataSet"):
        steps[float(entry.get("timestep") or 0)].append(_beside(path, entry.attrib["file"]))
    if not (times := sorted(steps)):
        raise FileError("this series lists no files. Let the solver write at least one step.")

    @lru_cache(1)
    def load(step: int) -> Snapshot:
        # Some solvers write each field of a step to a file of its own.
        grids = [_listed_grid(file) for file in steps[times[step]]]
        if all(grid.mesh.same_geometry(grids[0].mesh) for grid in grids):
            return Snapshot(grids[0].mesh, {name: values for grid in grids for name, values in grid.values.items()})
        return assembled(grids)

    files = [file for step in steps.values() for file in step]
    sources = (*files, *(piece for file in files if file.is_file() for piece in _pieces(file)))
    return Contents.of(load(len(times) - 1), times, load)._replace(sources=sources)


def _beside(path: Path, name: str) -> Path:
    return path.parent / name.replace("\\", "/")


def _pieces(path: Path) -> list[Path]:
    if path.suffix.lower() not in (".pvtu", ".pvtp", ".pvts", ".pvtr", ".pvti"):
        return []
    return [_beside(path, piece.attrib["Source"]) for piece in _parse(path)[0].iter("Piece")]


def _listed_grid(path: Path) -> Snapshot:
    with explained(path):
        check_file(path)
        return _grid(path)


def _grid(path: Path) -> Snapshot:
    if pieces := _pieces(path):
        if any(piece.suffix.lower().startswith(".p") for piece in pieces):
            raise FileError("a piece is itself an index of pieces. List only the pieces.")
        return assembled([_listed_grid(piece) for piece in pieces])
    if path.suffix.lower() == ".vtk":
        return vtk_legacy.snapshot(path)
    root, appended = _parse(path)
    for extent in (np.array(item.attrib["WholeExtent"].split(), float) for item in root.iterfind("*[@WholeExtent]")):
        check_size(points=int(np.prod(extent[1::2] - extent[::2] + 1)))
    parts = root.findall("*/Piece")
    check_size(points=sum(int(part.get("NumberOfPoints", 0)) for part in parts))
    check_size(cells=sum(int(part.get("NumberOfCells", 0)) for part in parts))
    kind, compressor = root.get("type", root.tag), root.get("compressor") or None
    if kind != "UnstructuredGrid" or compressor not in _COMPRESSORS:
        return vtk_own.snapshot(path, f"{kind} with {compressor}" if kind == "UnstructuredGrid" else kind)
    if any(array.get("TimeStep") for array in root.iter("DataArray")):
        raise FileError("this .vtu file holds several steps. In ParaView, save them as a .pvd series.")
    if not parts:
        raise FileError("this grid has no piece. Write it again.")
    arrays = _Arrays(root, appended)
    return assembled([_piece(part, arrays) for part in parts])


def _parse(path: Path) -> tuple[Element, bytes]:
    """The XML, and the data that is appended to it, which need not be text."""
    data = path.read_bytes()
    start = data.find(b"<AppendedData")
    if data.lstrip()[:1] in b"<\xef" and b"</VTKFile>" not in data[-1000:]:
        raise truncated("it does not end in </VTKFile>")
    if start < 0:
        return ElementTree.fromstring(data), b""
    start, end = data.index(b">", start) + 1, data.rindex(b"</AppendedData>")
    return ElementTree.fromstring(data[:start] + data[end:]), data[data.index(b"_", start) + 1 : end]


class _Arrays(VtuReader):
    """meshio's decoders, each given only its own array's share of the appended data."""

    def __init__(self, root: Element, appended: bytes) -> None:
        self.compression = root.get("compressor") or None
        self.header_type, self.byte_order = root.get("header_type", "UInt32"), root.get("byte_order")
        self._appended, self._raw = appended, root.find("AppendedData[@encoding='raw']") is not None
        starts = sorted({int(item.attrib["offset"]) for item in root.iterfind(".//*[@format='appended']")})
        self._ends = dict(zip(starts, [*starts[1:], len(appended)], strict=False))

    def array(self, item: Element) -> Stored:
        attributes = {key: value.strip() for key, value in item.attrib.items() if value.strip()}
        plain = Element("DataArray", attributes)
        # VTK puts notes about an array inside its element, before or after the numbers.
        plain.text = "".join([item.text or "", *(note.tail or "" for note in item)])
        if attributes.get("format") == "appended":
            start = int(attributes["offset"])
            data = self._appended[start : self._ends[start]]
            plain.text = (self._encoded(data) if self._raw else data).decode()
            plain.set("format", "binary")
        if plain.get("format") == "binary":
            plain.text = re.sub(r"\s+", "", plain.text) if "\n" in plain.text.strip() else plain.text
        return self.read_data(plain)

    def _encoded(self, data: bytes) -> bytes:
        word = vtu_to_numpy_type[self.header_type].itemsize
        blocks = int.from_bytes(data[:word], "big" if self.byte_order == "BigEndian" else "little")
        header = word * (3 + blocks) if self.compression else 0
        return base64.b64encode(data[:header]) + base64.b64encode(data[header:])

    def named(self, piece: Element, group: str) -> dict[str, Stored]:
        items = [item for item in piece.iterfind(f"{group}/DataArray") if item.get("type") not in ("String", "Bit")]
        return {item.get("Name") or f"array {i}": self.array(item) for i, item in enumerate(items)}


def _piece(piece: Element, arrays: _Arrays) -> Snapshot:
    points, cells = int(piece.attrib["NumberOfPoints"]), int(piece.attrib["NumberOfCells"])
    x = arrays.named(piece, "Points").popitem()[1].reshape(points, -1) if points else np.empty((0, 3))
    wanted = [item for item in piece.iterfind("Cells/DataArray") if "face" not in item.get("Name", "") and cells]
    table = {name: np.empty(0, int) for name in ("connectivity", "offsets", "types")}
    table |= {item.attrib["Name"]: arrays.array(item) for item in wanted}
    if table["types"].size != cells:
        raise ValueError(f"{cells} cells are declared, but {table['types'].size} are given")
    point_data = arrays.named(piece, "PointData") if points else {}
    return vtk_snapshot(x, table, point_data, arrays.named(piece, "CellData") if cells else {})
