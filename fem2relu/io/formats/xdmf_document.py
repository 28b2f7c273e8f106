"""The XML of an XDMF file, and the elements that it includes or refers to."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fem2relu.errors import FileError, LimitError
from fem2relu.io.reading import beside, check_file, explained

#: One step of an XPath, such as //Grid[@Name="mesh"][1]: its slashes, its tag and its conditions.
_STEP = re.compile(r"""(//?)([\w*]+)((?:\[(?:[^\]"']|"[^"]*"|'[^']*')*\])*)""")
_CONDITION = re.compile(r"""\[((?:[^\]"']|"[^"]*"|'[^']*')*)\]""")
_HAS_ATTRIBUTE = re.compile(r"""@(\w+)\s*=\s*(["'])(.*)\2""")
_HAS_TAG = re.compile(r"self::\w+(\s+or\s+self::\w+)*")
#: Grids nest, and pointers lead on to pointers, a few levels deep. Only a circle goes past this.
MAX_DEPTH = 30
#: Includes can multiply the children of an element without end.
MAX_CHILDREN = 1_000_000


def option(element: Element, *names: str, default: str = "") -> str:
    """The value, in lower case, of the first of these XML attributes that the element has."""
    return next((element.attrib[name].strip().lower() for name in names if name in element.attrib), default)


class XdmfDocument:
    """A parsed XDMF file, and the files that it includes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        #: For each file, an element above its root, from which XPaths start.
        self._tops: dict[Path, Element] = {}
        self._file_of: dict[Element, Path] = {}
        # Every step of a series repeats the same pointer, and each search passes over all steps.
        self._targets: dict[tuple[Path, str], list[Element]] = {}
        (self.root,) = self._top(path)

    @property
    def files(self) -> list[Path]:
        """The files of XML that have been read."""
        return list(self._tops)

    def items(self) -> Iterator[Element]:
        """All DataItem elements in those files."""
        return (item for top in self._tops.values() for item in top.iter("DataItem"))

    def file_of(self, element: Element) -> Path:
        return self._file_of[element]

    def children(self, parent: Element, tag: str) -> list[Element]:
        """The children with this tag, among them those that are included, with what they refer to in their place."""
        children = list(islice(self._included(parent, 0), MAX_CHILDREN + 1))
        if len(children) > MAX_CHILDREN:
            raise LimitError(f"a {parent.tag} has more than the limit of {MAX_CHILDREN:,} parts. Use a part of it.")
        return [self._resolved(child) for child in children if child.tag == tag]

    def child(self, parent: Element, tag: str) -> Element | None:
        """The parent's own child with this tag, or else the first that it includes."""
        own = parent.find(tag)
        return next(iter(self.children(parent, tag)), None) if own is None else self._resolved(own)

    def _included(self, parent: Element | list[Element], depth: int) -> Iterator[Element]:
        """The children of `parent`, with each xi:include replaced by what it points to."""
        if depth > MAX_DEPTH:
            raise ValueError("an element includes itself")
        for child in parent:
            if child.tag.rpartition("}")[2] != "include":
                yield child
                continue
            file = self.file_of(child)
            if child.get("href"):
                file = beside(file, child.attrib["href"])
            if child.get("parse") == "text":
                raise FileError("text that is included from another file is not read. Store the arrays in HDF5.")
            yield from self._included(self._follow(file, child.get("xpointer", "/*")), depth + 1)

    def _resolved(self, element: Element) -> Element:
        """The element that this one refers to, or itself. Reference="XML" means that the text is the pointer."""
        for _ in range(MAX_DEPTH):
            reference = element.get("Reference")
            if reference is None:
                return element
            pointer = (element.text or "") if reference.upper() == "XML" else reference
            element = self._follow(self.file_of(element), pointer)[0]
        raise ValueError("an element refers to itself")

    def _top(self, path: Path) -> Element:
        if path not in self._tops:
            if path == self.path:
                root = ElementTree.parse(path).getroot()
            else:
                with explained(path):
                    check_file(path)
                    root = ElementTree.parse(path).getroot()
            self._tops[path] = Element("top")
            self._tops[path].append(root)
            self._file_of |= dict.fromkeys(root.iter(), path)
        return self._tops[path]

    def _follow(self, path: Path, pointer: str) -> list[Element]:
        """The elements of a file at a pointer, of which there is at least one."""
        if (path, pointer) not in self._targets:
            self._targets[path, pointer] = _selected(self._top(path), pointer.strip())
        if not self._targets[path, pointer]:
            raise FileError(f"{pointer.strip()!r} points to nothing in {path.name}. Write the mesh into the file too.")
        return self._targets[path, pointer]


def _selected(top: Element, pointer: str) -> list[Element]:
    """The elements at an XPath, which may be wrapped in xpointer(...), or at a pointer such as element(/1/1/2).

    ElementTree's own XPath knows no self::, and counts positions among all siblings, not among those that are left.
    """
    if found := re.fullmatch(r"element\(([/\d]+)\)", pointer):
        xpath = re.sub(r"\d+", r"*[\g<0>]", found[1])
    else:
        xpath = pointer.removeprefix("xpointer(").removesuffix(")").strip()
    if _STEP.sub("", xpath) or not xpath:
        raise _unknown_pointer(pointer)
    elements = [top]
    for slashes, tag, conditions in _STEP.findall(xpath):
        parents = elements if slashes == "/" else dict.fromkeys(below for above in elements for below in above.iter())
        elements = []
        for parent in parents:
            matches = [child for child in parent if tag in ("*", child.tag)]
            for condition in _CONDITION.findall(conditions):
                matches = _meeting(condition.strip(), matches, pointer)
            elements += matches
    return elements


def _meeting(condition: str, siblings: list[Element], pointer: str) -> list[Element]:
    """Those of `siblings` that meet one condition of an XPath."""
    if condition.isdecimal():
        return siblings[int(condition) - 1 : int(condition)]
    if condition == "last()":
        return siblings[-1:]
    if _HAS_TAG.fullmatch(condition):
        tags = re.findall(r"self::(\w+)", condition)
        return [element for element in siblings if element.tag in tags]
    found = _HAS_ATTRIBUTE.fullmatch(condition)
    if not found or found[2] in found[3]:
        raise _unknown_pointer(pointer)
    return [element for element in siblings if element.get(found[1]) == found[3]]


def _unknown_pointer(pointer: str) -> FileError:
    return FileError(f"the pointer {pointer!r} uses more of XPath than is read. In ParaView, save the data as .vtu.")
