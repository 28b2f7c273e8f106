"""Abaqus and CalculiX input files, card by card.

As a whole meshio's reader knows few element types, keeps only the last *Node table, stops a table at a comment, and
ignores instances and surfaces.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.markers import CellSides, with_sides
from fem2relu.io.contents.raw_mesh import NO_INDICES, CellBlock, PhysicalGroup, RawMesh, node_positions, numbered_blocks
from fem2relu.io.contents.reference_cells import SIDES
from fem2relu.io.formats.abaqus_cards import AbaqusCard, AbaqusInstance, instances_of, read_cards
from fem2relu.io.formats.meshio_adapter import abaqus_nodes
from fem2relu.io.reading import check_last_number, check_size
from fem2relu.support.arrays import Floats, Ints

#: The shape of an element, by its number of nodes.
_SOLID_SHAPES = {
    4: "tetra",
    5: "pyramid",
    6: "wedge",
    8: "hexahedron",
    10: "tetra",
    15: "wedge",
    20: "hexahedron",
    27: "hexahedron",
}
_PLANE_SHAPES = {3: "triangle", 4: "quad", 6: "triangle", 8: "quad", 9: "quad"}
_LINE_SHAPES = {2: "line", 3: "line"}
#: The families of element types that have their number of nodes in their names, such as C3D10, CPS4R and T2D2.
_FAMILIES: dict[str, Mapping[int, str]] = {
    r"(?:(?:[DAQ]?C|DCC|EMC|COH|F)3D|SC)(\d+)": _SOLID_SHAPES,
    r"(?:CPEG?|CPS|CG?AX|(?:[DA]C|DCC|EMC|COH)(?:2D|AX)|(?:M|R|SFM)3D|D?S|STRI)(\d)": _PLANE_SHAPES,
    r"(?:T[23]D|[DA]C1D|R2D|RB[23]D)(\d)": _LINE_SHAPES,
}
#: The element types that are no cells of a mesh.
_WITHOUT_VOLUME = "SPRING|DASHPOT|MASS|ROTARYI|CONN|DCOUP|GAP|HEATCAP"
#: The rows of `SIDES` that are Abaqus's faces S1, S2, ... of each solid. Those of other shapes are in the same order.
_FACES = {"tetra": (3, 0, 1, 2), "pyramid": (4, 0, 1, 2, 3), "wedge": (3, 4, 0, 1, 2), "hexahedron": (4, 5, 0, 1, 2, 3)}
#: Each instance numbers its nodes and elements for itself. A label is such a number plus this much for each instance
#: before, which is more than the nine digits that Abaqus allows.
_LABELS_PER_INSTANCE = 1 << 32


class _SurfaceFaces(NamedTuple):
    """One row of a *Surface card: the same face of some elements."""

    surface: str
    element_labels: Ints
    #: From 0, so S1 is 0.
    face: int


def read(path: Path) -> FileContents:
    """The mesh of all instances, with a group for each set and surface."""
    cards, included = read_cards(path)
    model = _AbaqusModel(instances_of(cards))
    if not model.points:
        raise FileError("there is no *Node table, so this is no Abaqus mesh. Give the file that has the nodes.")
    if cards[-1].keyword in ("NODE", "ELEMENT", "NSET", "ELSET"):
        largest = max((labels % _LABELS_PER_INSTANCE).max() for labels in model.node_labels + model.element_labels)
        check_last_number(cards[-1].body, largest)
    return FileContents(model.mesh(), {}, {}, tuple(included))


def _shape_and_size(element_type: str) -> tuple[str, int]:
    """The shape and the number of nodes of an element type in capitals."""
    # The last digit of a beam is its order of interpolation. Cubic beams have two nodes, like linear ones.
    if beam := re.match(r"(?:B|PIPE)[23]([123])", element_type):
        return "line", 3 if beam[1] == "2" else 2
    for pattern, shapes in _FAMILIES.items():
        found = re.match(pattern, element_type)
        if found and (size := int(found[1])) in shapes:
            return shapes[size], size
    raise FileError(f"elements of type {element_type} are not supported. Use continuum elements, such as CPS3 or C3D4.")


def _generated(row: list[str]) -> range:
    """The numbers that a row of a first number, a last one and perhaps an increment stands for."""
    increment = int(row[2]) if len(row) > 2 else 1
    return range(int(row[0]), int(row[1]) + 1, increment)


def _set_key(kind: str, instance_name: str, name: str) -> tuple[str, str]:
    """The key of an NSET or ELSET, such as ("NSET", "BOLT.TOP"). Abaqus ignores letter case."""
    return kind, f"{instance_name}.{name}".lstrip(".").upper()


def _rows_with_labels(known: Ints, labels: Ints) -> Ints:
    """The positions in `known` of those `labels` that it has. A set may list labels that do not exist."""
    return np.flatnonzero(np.isin(known, labels))


class _AbaqusModel:
    """The nodes, elements, sets and surfaces of all instances, by label."""

    def __init__(self, instances: list[AbaqusInstance]) -> None:
        #: These lists have an entry for each *Node card or each *Element card.
        self.points: list[Floats] = []
        self.node_labels: list[Ints] = []
        self.element_labels: list[Ints] = []
        self._element_tables: list[tuple[str, Ints]] = []
        self._sets: dict[tuple[str, str], Ints] = {}
        #: The name in the mesh of each set that is not internal.
        self._group_names: dict[tuple[str, str], str] = {}
        self._surfaces: list[_SurfaceFaces] = []
        self._first_labels = {instance.name.upper(): i * _LABELS_PER_INSTANCE for i, instance in enumerate(instances)}
        self._has_several_instances = len(instances) > 2  # the last is the model itself
        for instance in instances:
            for card in instance.cards:
                self._read_card(instance, card)

    def _read_card(self, instance: AbaqusInstance, card: AbaqusCard) -> None:
        """Take in one card. Those that do not describe the mesh are passed over."""
        if card.keyword == "NODE":
            self._read_nodes(instance, card)
        elif card.keyword == "ELEMENT":
            self._read_elements(instance, card)
        elif card.keyword in ("NSET", "ELSET"):
            self._read_set(instance, card)
        elif card.keyword == "SURFACE":
            self._read_surface(instance, card)

    def _read_nodes(self, instance: AbaqusInstance, card: AbaqusCard) -> None:
        """Each row has a node's number, up to three coordinates, and perhaps a normal."""
        if not card.body.strip():
            return
        without_final_commas = re.sub(r",[ \t]*$", "", card.body, flags=re.MULTILINE)
        points, numbers = abaqus_nodes(without_final_commas)
        if len(numbers) != len(points):
            raise FileError("a node is defined twice. Give each node its own number.")
        labels = self._first_labels[instance.name.upper()] + np.array(numbers, np.int64)
        self.points.append(instance.placed(np.pad(points, ((0, 0), (0, 2)))[:, :3]))
        self.node_labels.append(labels)
        self._extend_set(instance, card, "NSET", card.options.get("NSET"), labels)

    def _read_elements(self, instance: AbaqusInstance, card: AbaqusCard) -> None:
        """Each element has its number and then those of its nodes, on one line or several."""
        element_type = card.options["TYPE"].upper()
        if re.match(_WITHOUT_VOLUME, element_type):
            return
        shape, size = _shape_and_size(element_type)
        numbers = np.fromstring(card.body.strip().replace(",", " "), np.int64, sep=" ")
        table = self._first_labels[instance.name.upper()] + numbers.reshape(-1, 1 + size)
        labels = table[:, 0]
        nodes = table[:, 1:]
        if (shape, size) == ("line", 3):
            # Abaqus lists the middle node between the ends.
            nodes = nodes[:, [0, 2, 1]]
        self.element_labels.append(labels)
        self._element_tables.append((shape, nodes))
        self._extend_set(instance, card, "ELSET", card.options.get("ELSET"), labels)

    def _read_set(self, instance: AbaqusInstance, card: AbaqusCard) -> None:
        """The rows list the members, or under GENERATE each gives a range of them."""
        scope = card.options.get("INSTANCE", instance.name).upper()
        if "GENERATE" in card.options:
            ranges = [_generated(row) for row in card.rows]
            check_size(cells=sum(map(len, ranges)))
            numbers = [np.arange(span.start, span.stop, span.step) for span in ranges]
            labels = self._first_labels[scope] + np.concatenate([NO_INDICES, *numbers])
        else:
            labels = self._labels(card.keyword, scope, [word for row in card.rows for word in row])
        self._extend_set(instance, card, card.keyword, card.options.get(card.keyword), labels)

    def _read_surface(self, instance: AbaqusInstance, card: AbaqusCard) -> None:
        """Each row starts with nodes, or else has elements and one of their faces, as in "Wall, S2"."""
        scope = instance.name.upper()
        if card.options.get("TYPE", "").upper() == "NODE":
            labels = self._labels("NSET", scope, [row[0] for row in card.rows])
            self._extend_set(instance, card, "NSET", card.options.get("NAME"), labels)
            return
        name = self._group_name(instance, card.options["NAME"])
        for row in card.rows:
            if face := re.fullmatch(r"[Ss]([1-6])", row[-1]):
                self._surfaces.append(_SurfaceFaces(name, self._labels("ELSET", scope, row[:1]), int(face[1]) - 1))

    def _group_name(self, instance: AbaqusInstance, name: str) -> str:
        return f"{instance.name}.{name}" if instance.name and self._has_several_instances else name

    def _extend_set(
        self, instance: AbaqusInstance, card: AbaqusCard, kind: str, name: str | None, labels: Ints
    ) -> None:
        """Add `labels` to the NSET or ELSET that `card` names, if it names one."""
        if not name:
            return
        key = _set_key(kind, instance.name, name)
        self._sets[key] = np.r_[self._sets.get(key, NO_INDICES), labels]
        if "INTERNAL" not in card.options:
            self._group_names.setdefault(key, self._group_name(instance, name))

    def _labels(self, kind: str, scope: str, words: list[str]) -> Ints:
        """The labels that `words` stand for in the instance `scope`.

        Each word is a number or the name of a set of this `kind`, and may start with an instance, as in Bolt.17.
        """
        numbers = [word for word in words if word.isdigit()]
        labels: list[Ints] = [self._first_labels[scope] + np.array(numbers, np.int64)]
        for word in words:
            if word.isdigit():
                continue
            key = _set_key(kind, scope, word)
            instance_name, _, number = key[1].rpartition(".")
            if number.isdigit() and instance_name in self._first_labels:
                labels.append(self._first_labels[instance_name] + np.array([int(number)]))
            else:
                labels.append(self._sets.get(key, NO_INDICES))
        return np.concatenate(labels)

    def mesh(self) -> RawMesh:
        """All instances as one mesh, in which positions have taken the place of labels."""
        node_labels = np.hstack(self.node_labels)
        element_labels = np.hstack([NO_INDICES, *self.element_labels])
        cell_blocks = numbered_blocks(
            [(shape, node_positions(node_labels, nodes)) for shape, nodes in self._element_tables if len(nodes)]
        )
        groups = []
        for key, name in self._group_names.items():
            kind, _ = key
            if kind == "NSET":
                groups.append(PhysicalGroup(name, nodes=_rows_with_labels(node_labels, self._sets[key])))
            else:
                groups.append(PhysicalGroup(name, cells=_rows_with_labels(element_labels, self._sets[key])))
        node_numbers = node_labels % _LABELS_PER_INSTANCE
        cell_numbers = element_labels % _LABELS_PER_INSTANCE
        mesh = RawMesh(np.vstack(self.points), cell_blocks, groups, node_numbers, cell_numbers)
        return with_sides(mesh, self._surface_sides(cell_blocks, element_labels))

    def _surface_sides(self, cell_blocks: list[CellBlock], element_labels: Ints) -> Iterator[CellSides]:
        """The faces of all surfaces, block by block. `element_labels` has the label of each cell id."""
        for surface, labels, face in self._surfaces:
            for cell_block in cell_blocks:
                rows = _rows_with_labels(element_labels[cell_block.ids], labels)
                if len(rows):
                    side = _FACES[cell_block.shape][face] if cell_block.dim == 3 else face
                    yield CellSides(PhysicalGroup(surface), cell_block, rows, SIDES[cell_block.shape][side])
