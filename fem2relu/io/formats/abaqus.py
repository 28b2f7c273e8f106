"""Abaqus and CalculiX input files, card by card.

As a whole meshio's reader knows few element types, keeps only the last *Node table, stops a table at a comment, and
ignores instances and surfaces.
"""

import io
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from meshio.abaqus._abaqus import _read_nodes

from fem2relu.errors import FileError
from fem2relu.io.formats.abaqus_cards import Card, Instance, cards_of, instances_of
from fem2relu.io.meshes.cells import SIDES
from fem2relu.io.meshes.contents import NOTHING, Contents, Part, RawMesh, numbered, positions
from fem2relu.io.meshes.markers import Sides, with_sides
from fem2relu.io.reading import check_last_number, check_size
from fem2relu.support.arrays import Floats, Ints

_SOLIDS = {"tetra": (4, 10), "pyramid": (5,), "wedge": (6, 15), "hexahedron": (8, 20, 27)}
_SHEETS = {"triangle": (3, 6), "quad": (4, 8, 9)}
#: The families whose names end in their number of nodes.
_FAMILIES: dict[str, Mapping[str, tuple[int, ...]]] = {
    r"(?:(?:[DAQ]?C|DCC|EMC|COH|F)3D|SC)(\d+)": _SOLIDS,
    r"(?:CPEG?|CPS|CG?AX|(?:[DA]C|DCC|EMC|COH)(?:2D|AX)|(?:M|R|SFM)3D|D?S|STRI)(\d)": _SHEETS,
    r"(?:T[23]D|[DA]C1D|R2D|RB[23]D)(\d)": {"line": (2, 3)},
}
_WITHOUT_VOLUME = "SPRING|DASHPOT|MASS|ROTARYI|CONN|DCOUP|GAP|HEATCAP"
#: Abaqus's faces S1, S2, ... among the sides of each solid.
_FACES = {"tetra": (3, 0, 1, 2), "pyramid": (4, 0, 1, 2, 3), "wedge": (3, 4, 0, 1, 2), "hexahedron": (4, 5, 0, 1, 2, 3)}
#: Each instance numbers for itself, so a label is the file's number plus this much for each instance before it.
_SPAN = 1 << 32


def read(path: Path) -> Contents:
    sources: list[Path] = []
    cards = cards_of(path, sources)
    model = _Model(instances_of(cards))
    if not model.points:
        raise FileError("there is no *Node table, so this is no Abaqus mesh. Give the file that has the nodes.")
    if cards[-1].keyword in ("NODE", "ELEMENT", "NSET", "ELSET"):
        check_last_number(cards[-1].body, max((labels % _SPAN).max() for labels in model.nodes + model.elements))
    return Contents(model.mesh(), {}, {}, tuple(sources))


def _shape(kind: str) -> tuple[str, int]:
    if beam := re.match(r"(?:B|PIPE)[23]([123])", kind):
        return "line", 3 if beam[1] == "2" else 2
    for pattern, shapes in _FAMILIES.items():
        for shape, sizes in shapes.items():
            if (found := re.match(pattern, kind)) and int(found[1]) in sizes:
                return shape, int(found[1])
    raise FileError(f"elements of type {kind} are not supported. Use continuum elements, such as CPS3 or C3D4.")


class _Model:
    """The tables of all instances, by label."""

    def __init__(self, instances: list[Instance]) -> None:
        self.points: list[Floats] = []
        self.nodes: list[Ints] = []
        self.elements: list[Ints] = []
        self._tables: list[tuple[str, Ints]] = []
        #: By kind and by name in capitals, since Abaqus ignores case.
        self._sets: dict[tuple[str, str], Ints] = {}
        self._shown: dict[tuple[str, str], str] = {}
        self._faces: list[tuple[str, Ints, int]] = []
        self._bases = {instance.name.upper(): i * _SPAN for i, instance in enumerate(instances)}
        self._qualify = len(instances) > 2
        for instance in instances:
            for card in instance.cards:
                self._take(instance, card)

    def _take(self, instance: Instance, card: Card) -> None:
        scope, base = instance.name.upper(), self._bases[instance.name.upper()]
        if card.keyword == "NODE" and card.body.strip():
            points, numbers, _ = _read_nodes(io.StringIO(re.sub(r",[ \t]*$", "", card.body, flags=re.MULTILINE)))
            if len(numbers) != len(points):
                raise FileError("a node is defined twice. Give each node its own number.")
            self.points.append(instance.placed(np.pad(points, ((0, 0), (0, 2)))[:, :3]))
            self.nodes.append(base + np.fromiter(numbers, np.int64))
            self._add(instance, card, "NSET", self.nodes[-1])
        elif card.keyword == "ELEMENT" and not re.match(_WITHOUT_VOLUME, kind := card.options["TYPE"].upper()):
            shape, size = _shape(kind)
            table = base + np.fromstring(card.body.strip().replace(",", " "), np.int64, sep=" ").reshape(-1, 1 + size)
            self.elements.append(table[:, 0])
            self._tables.append((shape, table[:, [1, 3, 2]] if (shape, size) == ("line", 3) else table[:, 1:]))
            self._add(instance, card, "ELSET", table[:, 0])
        elif card.keyword in ("NSET", "ELSET"):
            self._add(instance, card, card.keyword, self._members(card, card.options.get("INSTANCE", scope).upper()))
        elif card.keyword == "SURFACE" and card.options.get("TYPE", "").upper() == "NODE":
            self._add(instance, card, "NSET", self._labels("NSET", scope, [row[0] for row in card.rows]), "NAME")
        elif card.keyword == "SURFACE":
            name = self._full_name(instance, card.options["NAME"])
            for row in (row for row in card.rows if re.fullmatch(r"[Ss][1-6]", row[-1])):
                self._faces.append((name, self._labels("ELSET", scope, row[:1]), int(row[-1][1]) - 1))

    def _full_name(self, instance: Instance, name: str) -> str:
        return f"{instance.name}.{name}" if instance.name and self._qualify else name

    def _add(self, instance: Instance, card: Card, kind: str, labels: Ints, option: str = "") -> None:
        if name := card.options.get(option or kind):
            key = kind, f"{instance.name}.{name}".lstrip(".").upper()
            self._sets[key] = np.r_[self._sets.get(key, NOTHING), labels]
            if "INTERNAL" not in card.options:
                self._shown.setdefault(key, self._full_name(instance, name))

    def _members(self, card: Card, scope: str) -> Ints:
        if "GENERATE" not in card.options:
            return self._labels(card.keyword, scope, [word for row in card.rows for word in row])
        ranges = [range(int(row[0]), int(row[1]) + 1, int([*row, "1"][2])) for row in card.rows]
        check_size(cells=sum(map(len, ranges)))
        return self._bases[scope] + np.concatenate([NOTHING, *(np.arange(r.start, r.stop, r.step) for r in ranges)])

    def _labels(self, kind: str, scope: str, words: list[str]) -> Ints:
        """Each word is a number or the name of a set, and may start with the name of an instance."""
        labels = [self._bases[scope] + np.array([word for word in words if word.isdigit()], np.int64)]
        for word in (f"{scope}.{word}".lstrip(".").upper() for word in words if not word.isdigit()):
            owner, _, number = word.rpartition(".")
            named = not (number.isdigit() and owner in self._bases)
            labels.append(
                self._sets.get((kind, word), NOTHING) if named else self._bases[owner] + np.array([int(number)])
            )
        return np.concatenate(labels)

    def mesh(self) -> RawMesh:
        points, nodes, elements = np.vstack(self.points), np.hstack(self.nodes), np.hstack([NOTHING, *self.elements])
        blocks = numbered([(shape, positions(nodes, table, "node")) for shape, table in self._tables if len(table)])

        def among(known: Ints, labels: Ints) -> Ints:
            # A set may list what does not exist.
            return np.flatnonzero(np.isin(known, labels))

        parts = [
            Part(name, nodes=among(nodes, self._sets[key]))
            if key[0] == "NSET"
            else Part(name, cells=among(elements, self._sets[key]))
            for key, name in self._shown.items()
        ]
        sides = (
            Sides(Part(name), block, rows, SIDES[block.shape][_FACES.get(block.shape, range(4))[face]])
            for name, labels, face in self._faces
            for block in blocks
            if len(rows := among(elements[block.ids], labels))
        )
        return with_sides(RawMesh(points, blocks, parts, nodes % _SPAN, elements % _SPAN), sides)
