"""The XML of an XDMF file: its references from one element to another, its arrays, and its steps in time."""

import re
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.reading import check_size

#: NumPy's letter for each NumberType. The others are unsigned.
_NUMBER_KINDS = {"Float": "f", "Int": "i", "Char": "i"}


class XdmfFrame(NamedTuple):
    """The Grid elements that are the pieces of one mesh at one time. XDMF calls any mesh with fields a Grid."""

    #: None for a mesh that is in no series and has no time.
    time: float | None
    pieces: tuple[Element, ...]


class XdmfDocument:
    """A parsed XDMF file. Its arrays are DataItem elements, and are read when they are asked for."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._root = ElementTree.parse(path).getroot()
        # Every step of a series repeats the same pointer, and each search passes over all steps.
        self._pointer_targets: dict[str, list[Element]] = {}

    @property
    def sources(self) -> tuple[Path, ...]:
        """The other files that hold its arrays."""
        items = [item for item in self._root.iter("DataItem") if item.get("Format") in ("HDF", "Binary")]
        return tuple(dict.fromkeys(self._location(item)[0] for item in items))

    def frames(self) -> list[XdmfFrame]:
        """All meshes at all times, in the file's order."""
        return [frame for element in self._root.iterfind("Domain/Grid") for frame in self._frames_in(element, None)]

    def _frames_in(self, element: Element, time: float | None) -> Iterator[XdmfFrame]:
        """The frames of a Grid element: a series, a collection of pieces, or one piece. `time` is the default."""
        time_element = element.find("Time")
        if time_element is not None and "Value" in time_element.attrib:
            time = float(time_element.attrib["Value"])
        children = element.findall("Grid")
        if element.get("CollectionType") == "Temporal":
            for child, child_time in zip(children, self._listed_times(time_element, len(children)), strict=True):
                yield from self._frames_in(child, child_time)
        elif children:
            # Each child is a piece, and may be a series of its own.
            frames_by_child = [self._frames_in(child, time) for child in children]
            for simultaneous in zip(*frames_by_child, strict=True):
                yield XdmfFrame(simultaneous[0].time, tuple(piece for frame in simultaneous for piece in frame.pieces))
        elif element.get("GridType") != "Collection":
            yield XdmfFrame(time, (element,))

    def _listed_times(self, time_element: Element | None, count: int) -> list[float]:
        """The times that a series gives its `count` steps: as a list, as a start and a stride, or else 0, 1, 2, ..."""
        if time_element is None or not len(time_element):
            return list(range(count))
        times = self.array(time_element[0]).ravel()
        if time_element.get("TimeType") == "HyperSlab":
            times = times[0] + times[1] * np.arange(count)
        return times.tolist()

    def child(self, piece: Element, tag: str) -> Element | None:
        """A Grid element's own child with this tag, or else the one that it includes from another."""
        includes = [item for item in piece if item.tag.endswith("include") and not item.get("href")]
        included = [target for item in includes for target in self._follow(item.get("xpointer", ""))]
        candidates = piece.findall(tag) + [target for target in included if target.tag == tag]
        return self._resolved(candidates[0]) if candidates else None

    def shape(self, item: Element) -> tuple[int, ...]:
        """The shape that a DataItem declares."""
        return tuple(map(int, self._resolved(item).get("Dimensions", "").split()))

    def array(self, item: Element) -> Stored:
        """The numbers of a DataItem: from its own text, from a binary file or from HDF5."""
        shape = self.shape(item)
        item = self._resolved(item)
        check_size(values=prod(shape))
        if item.get("ItemType", "Uniform") != "Uniform":
            raise FileError(f"{item.get('ItemType')} data items are not read. In ParaView, save the data as .vtu.")
        kind = _NUMBER_KINDS.get(item.get("NumberType") or item.get("DataType") or "Float", "u")
        if item.get("Format", "XML") == "XML":
            # FEniCS writes 16 digits and no precision, for which the default would be single.
            size = item.get("Precision", "8") if kind == "f" else "8"
            return np.fromstring(item.text or "", kind + size, sep=" ").reshape(shape)
        path, dataset = self._location(item)
        if not path.is_file():
            raise FileError(f"{path.name} was not found. It holds the arrays, so keep it beside the XDMF file.")
        if item.get("Format") == "Binary":
            byte_order = ">" if item.get("Endian") == "Big" else "<"
            dtype = byte_order + kind + item.get("Precision", "4")
            return np.fromfile(path, dtype, prod(shape), offset=int(item.get("Seek", 0))).reshape(shape)
        # A solver that is still running holds the lock.
        with h5py.File(path, "r", locking=False) as file:
            check_size(values=file[dataset].size)
            return file[dataset][()]

    def _location(self, item: Element) -> tuple[Path, str]:
        """The file of a DataItem and, for HDF5, the dataset in it, from text such as "u.h5:/Mesh/geometry"."""
        text = (item.text or "").strip()
        if item.get("Format") != "HDF":
            return self._folder / text, ""
        name, _, dataset = text.rpartition(":")
        return self._folder / name, dataset

    def _resolved(self, item: Element) -> Element:
        """The element that `item` refers to, or `item` itself. Reference="XML" means that the text is the pointer."""
        reference = item.get("Reference")
        if reference is None:
            return item
        pointer = (item.text or "") if reference == "XML" else reference
        return self._follow(pointer)[0]

    def _follow(self, pointer: str) -> list[Element]:
        """The elements at an XPath, which may be wrapped as in "xpointer(/Xdmf/Domain/Grid/Geometry)"."""
        if pointer not in self._pointer_targets:
            # ElementTree knows no self:: axis; callers choose by tag.
            xpath = re.sub(r"^xpointer\(|\)$|\[self::.*\]", "", pointer.strip())
            self._pointer_targets[pointer] = self._root.findall("." + xpath.removeprefix("/Xdmf"))
        return self._pointer_targets[pointer]
