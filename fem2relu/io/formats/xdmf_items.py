"""The XML of an XDMF file: its references from one element to another, and its arrays."""

import re
from math import prod
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.meshes.contents import Stored
from fem2relu.io.reading import check_size


class Document:
    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self.root = ElementTree.parse(path).getroot()
        self._found: dict[str, list[Element]] = {}

    @property
    def sources(self) -> tuple[Path, ...]:
        items = [item for item in self.root.iter("DataItem") if item.get("Format") in ("HDF", "Binary")]
        return tuple(dict.fromkeys(self._location(item)[0] for item in items))

    def child(self, grid: Element, tag: str) -> Element | None:
        """The grid's own element of this kind, or the one that it includes from another grid."""
        pointers = [item.get("xpointer", "") for item in grid if item.tag.endswith("include") and not item.get("href")]
        included = [found for pointer in pointers for found in self._follow(pointer) if found.tag == tag]
        found = next(iter(grid.findall(tag) + included), None)
        return found if found is None else self._resolved(found)

    def shape(self, item: Element) -> tuple[int, ...]:
        return tuple(map(int, self._resolved(item).get("Dimensions", "").split()))

    def array(self, item: Element) -> Stored:
        item, shape = self._resolved(item), self.shape(item)
        check_size(values=prod(shape))
        if item.get("ItemType", "Uniform") != "Uniform":
            raise FileError(f"{item.get('ItemType')} data items are not read. In ParaView, save the data as .vtu.")
        number = item.get("NumberType") or item.get("DataType") or "Float"
        letter = {"Float": "f", "Int": "i", "Char": "i"}.get(number, "u")
        if item.get("Format", "XML") == "XML":
            # FEniCS writes 16 digits and no precision, for which the default would be single.
            size = item.get("Precision", "8") if letter == "f" else "8"
            return np.fromstring(item.text or "", letter + size, sep=" ").reshape(shape)
        path, dataset = self._location(item)
        if not path.is_file():
            raise FileError(f"{path.name} was not found. It holds the arrays, so keep it beside the XDMF file.")
        if item.get("Format") == "Binary":
            dtype = (">" if item.get("Endian") == "Big" else "<") + letter + item.get("Precision", "4")
            return np.fromfile(path, dtype, prod(shape), offset=int(item.get("Seek", 0))).reshape(shape)
        # A solver that is still running holds the lock.
        with h5py.File(path, "r", locking=False) as file:
            check_size(values=file[dataset].size)
            return file[dataset][()]

    def _location(self, item: Element) -> tuple[Path, str]:
        text = (item.text or "").strip()
        name, _, dataset = text.rpartition(":") if item.get("Format") == "HDF" else (text, "", "")
        return self._folder / name, dataset

    def _resolved(self, item: Element) -> Element:
        reference = item.get("Reference")
        return item if reference is None else self._follow((item.text or "") if reference == "XML" else reference)[0]

    def _follow(self, pointer: str) -> list[Element]:
        if pointer not in self._found:
            # ElementTree knows no self:: axis; callers choose by tag.
            path = re.sub(r"^xpointer\(|\)$|\[self::.*\]", "", pointer.strip())
            self._found[pointer] = self.root.findall("." + path.removeprefix("/Xdmf"))
        return self._found[pointer]
