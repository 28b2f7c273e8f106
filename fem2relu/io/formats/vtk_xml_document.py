"""The XML of a VTK file, and its arrays: as text, in base64 or appended raw, and compressed or not."""

import binascii
import lzma
import zlib
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError, MissingExtraError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.vtk_data_set import ROLES, VtkArray
from fem2relu.io.reading import check_size, explained, numbers_in, truncated

#: NumPy's code for each type of number. Bits are unpacked into bytes.
_NUMBER_TYPES = {"Float32": "f4", "Float64": "f8", "Bit": "u1"} | {
    f"{name}{8 * size}": f"{kind}{size}" for name, kind in (("Int", "i"), ("UInt", "u")) for size in (1, 2, 4, 8)
}
# Enough of a file's end to hold its closing tag, and any blank lines or comment after it.
_TAIL_BYTES = 1000
# Each byte of LZ4 stands for at most this many.
_LZ4_RATIO = 255


class VtkXmlDocument:
    """A parsed file. Its arrays are decoded when they are asked for."""

    def __init__(self, path: Path, *, is_listed: bool = False) -> None:
        """`is_listed` says that another file lists this one, so that errors in its arrays must name it."""
        self._path = path
        self._is_listed = is_listed
        self.root, self._appended = _parse(path.read_bytes())
        self._byte_order = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        self._appended_is_raw = self.root.find("AppendedData[@encoding='raw']") is not None
        starts = sorted({int(item.attrib["offset"]) for item in self.root.iterfind(".//*[@format='appended']")})
        #: Where each appended array ends, by where it starts.
        self._ends = dict(pairwise([*starts, len(self._appended)]))

    def arrays(self, parent: Element, tag: str, row_count: int = 0) -> list[VtkArray]:
        """The arrays in the child `tag` of an element, such as the "PointData" of a piece.

        Only arrays of bits need `row_count`, since those are padded to whole bytes.
        """
        items = [item for item in parent.iterfind(f"{tag}/*") if item.tag in ("DataArray", "Array")]
        arrays = [self._array(item, row_count) for item in items]
        roles = {section.attrib[role]: role for role in ROLES for section in parent.iterfind(f"{tag}[@{role}]")}
        return [array._replace(name=roles.get(array.name, array.name)) for array in arrays]

    def _array(self, item: Element, row_count: int) -> VtkArray:
        name = item.get("Name", "")
        components = int(item.get("NumberOfComponents", "").strip() or 1)
        if components < 1:
            raise ValueError(f"{name!r} has {components} components")
        number_type = item.get("type", "").strip()

        def read() -> Stored:
            if number_type not in _NUMBER_TYPES:
                raise FileError(f"{name!r} has the type {number_type!r}, which is not read. Save it as Float64.")
            try:
                numbers = self._numbers(item, number_type)
                if number_type == "Bit":
                    numbers = numbers[: row_count * components]
                return numbers if components == 1 else numbers.reshape(-1, components)
            except (ValueError, zlib.error, lzma.LZMAError) as error:
                raise ValueError(f"in the array {name!r}: {error}") from error

        kind = "U" if number_type == "String" else _NUMBER_TYPES.get(number_type, "f")[0]
        # The count is bounded, since a damaged file may declare any number of components.
        component_names = tuple(item.get(f"ComponentName{i}", "") for i in range(min(components, len(item.attrib))))
        return VtkArray(
            name, components, kind, explained(self._path)(read) if self._is_listed else read, component_names
        )

    def _numbers(self, item: Element, number_type: str) -> Stored:
        """All numbers of a DataArray element, in a row."""
        code = _NUMBER_TYPES[number_type]
        encoding = item.get("format", "").strip() or "ascii"
        # VTK puts notes about an array inside its element, before or after the numbers.
        text = "".join([item.text or "", *(note.tail or "" for note in item)])
        if encoding == "ascii":
            return numbers_in(text, code)
        if encoding == "binary":
            data = _from_base64(text.encode())
        elif encoding == "appended":
            start = int(item.attrib["offset"])
            data = self._appended[start : self._ends[start]]
            data = data if self._appended_is_raw else _from_base64(bytes(data))
        else:
            raise ValueError(f"its format is {encoding!r}")
        numbers = np.frombuffer(self._payload(data), self._byte_order + code)
        return np.unpackbits(numbers) if number_type == "Bit" else numbers.astype(code)

    def _payload(self, data: memoryview) -> bytes | memoryview:
        """The bytes of the numbers in a binary array, which starts with a header of one or more words."""
        word = np.dtype(self._byte_order + _NUMBER_TYPES[self.root.get("header_type", "UInt32")])
        first_word = int(np.frombuffer(data, word, 1)[0])
        compressor = self.root.get("compressor")
        if not compressor:
            if not 0 <= first_word <= len(data) - word.itemsize:
                raise ValueError(f"it has {len(data) - word.itemsize:,} of its {first_word:,} bytes")
            return data[word.itemsize : word.itemsize + first_word]

        # The header has the number of chunks, the size of each, that of a shorter last one, and their packed sizes.
        if not 0 <= first_word <= len(data):
            raise ValueError(f"it is too short for its {first_word:,} chunks")
        _, chunk_size, last_size, *packed_sizes = np.frombuffer(data, word, 3 + first_word).tolist()
        sizes = [chunk_size] * first_word
        if sizes and last_size:
            sizes[-1] = last_size
        check_size(values=sum(sizes) // np.dtype(float).itemsize)
        unpack = _decompressor(compressor)
        start = (3 + first_word) * word.itemsize
        chunks = []
        for size, packed_size in zip(sizes, packed_sizes, strict=True):
            chunks.append(unpack(data[start : start + packed_size], size))
            if len(chunks[-1]) != size:
                raise ValueError(f"a chunk does not unpack to its {size:,} bytes")
            start += packed_size
        return b"".join(chunks)


def _parse(data: bytes) -> tuple[Element, memoryview]:
    """The root of the XML, and the data that is appended to it, which need not be text."""
    if data.startswith(b"# vtk DataFile"):
        raise FileError("this is a legacy VTK file. Give it the suffix .vtk.")
    if b"<VTKFile" in data[:_TAIL_BYTES] and b"</VTKFile" not in data[-_TAIL_BYTES:]:
        raise truncated("it does not end in </VTKFile>")
    opening_tag = data.find(b"<AppendedData")
    end = data.rfind(b"</AppendedData", opening_tag) if opening_tag >= 0 else -1
    if end < 0:
        return ElementTree.fromstring(data), memoryview(b"")
    start = data.index(b">", opening_tag) + 1
    # An underscore marks where the data begins.
    return ElementTree.fromstring(data[:start] + data[end:]), memoryview(data)[data.find(b"_", start) + 1 : end]


def _from_base64(text: bytes) -> memoryview:
    """The bytes of text in base64. A header may be encoded on its own, so that padding can stand in the middle."""
    return memoryview(b"".join(binascii.a2b_base64(run + b"==") for run in text.split(b"=")))


def _decompressor(name: str) -> Callable[[memoryview, int], bytes]:
    """The function that unpacks a chunk of a given size. It stops just past that size, whatever the chunk holds."""
    if name == "vtkZLibDataCompressor":
        return _unpack_zlib
    if name == "vtkLZMADataCompressor":
        return lambda chunk, size: lzma.LZMADecompressor().decompress(chunk, size + 1)
    if name == "vtkLZ4DataCompressor":
        return _unpack_lz4
    raise FileError(f"the compressor {name!r} is not supported. Save the file with zlib, or without compression.")


def _unpack_zlib(chunk: memoryview, size: int) -> bytes:
    stream = zlib.decompressobj()
    unpacked = stream.decompress(chunk, size + 1)
    # The checksum comes last.
    return unpacked if stream.eof else b""


def _unpack_lz4(chunk: memoryview, size: int) -> bytes:
    try:
        from vtkmodules import vtkCommonCore, vtkIOCore
    except ImportError as error:
        raise MissingExtraError("Reading a file with LZ4 compression", "vtk") from error
    if not 0 < size <= _LZ4_RATIO * len(chunk):
        return b""
    compressor = vtkIOCore.vtkLZ4DataCompressor()
    # VTK prints the errors that nobody observes.
    compressor.AddObserver(vtkCommonCore.vtkCommand.ErrorEvent, lambda *_: None)
    unpacked = bytearray(size)
    return bytes(unpacked[: compressor.Uncompress(chunk, len(chunk), unpacked, size)])
