"""The sets and surfaces of an Abaqus deck, in the numbering of the whole mesh."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIDES
from fem2relu.geometry.topology import first_equal
from fem2relu.io.contents.grouping import distinct_indices
from fem2relu.io.contents.raw_mesh import NO_INDICES
from fem2relu.io.formats.abaqus_cards import AbaqusCard, name_key, unquoted
from fem2relu.io.formats.abaqus_elements import WHOLE_ELEMENT, AbaqusElementType, Family
from fem2relu.io.formats.abaqus_instances import AbaqusInstance
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.text_numbers import NoNumberError, integers
from fem2relu.support.arrays import Ints

#: Each of these has names of its own. The members are points, cell ids and faces.
#: A surface of nodes is kept apart from a set of nodes, and CalculiX keeps it apart from a surface of faces too.
Kind = Literal["NSET", "ELSET", "SURFACE", "NODESURFACE"]

#: A face is its cell's id times this, plus its row of `SIDES` or WHOLE_ELEMENT.
FACES_PER_CELL = WHOLE_ELEMENT + 1

#: Abaqus allows nine digits, and CalculiX what 32 bits hold.
_LARGEST_LABEL = 2**31 - 1
_COMBINATIONS: dict[str, Callable[[Ints, Ints], Ints]] = {
    "UNION": np.union1d,
    "INTERSECTION": np.intersect1d,
    "DIFFERENCE": np.setdiff1d,
}
_SURFACE_TYPES = ("ELEMENT", "NODE")


class AbaqusSetKey(NamedTuple):
    kind: Kind
    #: Both as `name_key` gives them. The model's own sets have no instance.
    instance: str
    name: str


class _UnknownMembers(Exception):
    """The members of a set cannot be found. The argument says why."""


class AbaqusSets:
    """All sets and surfaces. One whose members cannot be found is left out, with the reason, and blocks no other."""

    def __init__(self, instances: Sequence[AbaqusInstance]) -> None:
        #: The name as it is first written, for each set that is not internal.
        self.names: dict[AbaqusSetKey, str] = {}
        self.left_out: dict[AbaqusSetKey, str] = {}
        self.cell_blocks = [pair for instance in instances for pair in instance.cell_blocks()]
        self._members: dict[AbaqusSetKey, list[Ints]] = defaultdict(list)
        self._instances = {name_key(instance.name): instance for instance in instances}
        # The solvers take the keywords in this order too, so a set may stand above the elements that it refers to.
        for keyword in ("NODE", "ELEMENT", "ELSET", "NSET", "SURFACE"):
            for instance in instances:
                for card in instance.cards:
                    if card.keyword == keyword:
                        self._read(instance, card)

    def members(self, key: AbaqusSetKey) -> Ints:
        """The members of a set, rising."""
        return distinct_indices(np.concatenate(self._members[key]))

    def _read(self, instance: AbaqusInstance, card: AbaqusCard) -> None:
        """Add to the set that a card names."""
        kind, name = self._kind_and_name(instance, card)
        if not name:
            return
        key = AbaqusSetKey(kind, name_key(instance.name), name_key(name))
        if "INTERNAL" not in card.parameters:
            self.names.setdefault(key, unquoted(name))
        try:
            members = self._members_on(card, instance, kind)
        except _UnknownMembers as reason:
            self.left_out.setdefault(key, f"{reason}, in {card.place}")
        else:
            self._members[key].append(members)

    def _kind_and_name(self, instance: AbaqusInstance, card: AbaqusCard) -> tuple[Kind, str | None]:
        """The set that a card adds to. A *Node or *Element card need not name one."""
        if card.keyword == "SURFACE":
            of_nodes = card.choice("TYPE", _SURFACE_TYPES, default="ELEMENT") == "NODE"
            if "COMBINE" in card.parameters:
                of_nodes = not any(self._find("SURFACE", instance, word) for row in card.word_rows() for word in row)
            return "NODESURFACE" if of_nodes else "SURFACE", card.required("NAME")
        kind: Kind = "NSET" if card.keyword in ("NODE", "NSET") else "ELSET"
        return kind, card.required(kind) if card.keyword == kind else card.parameters.get(kind)

    def _members_on(self, card: AbaqusCard, instance: AbaqusInstance, kind: Kind) -> Ints:
        """The members that one card gives its set."""
        if card.keyword in ("NODE", "ELEMENT"):
            return _numbering(instance, kind)[1] + instance.tables.members[card]
        if card.keyword == "SURFACE":
            return self._surface(card, instance, kind)
        if name := card.parameters.get("INSTANCE"):
            if name_key(name) not in self._instances:
                raise _UnknownMembers(f"there is no instance {name!r}")
            instance = self._instances[name_key(name)]
        if kind == "NSET" and "ELSET" in card.parameters:
            return self._nodes_of(self._listed("ELSET", instance, [card.required("ELSET")]))
        if "GENERATE" in card.parameters:
            return _generated(card, *_numbering(instance, kind))
        try:
            return _numbered(integers("\n".join(card.texts).replace(",", " ").encode()), *_numbering(instance, kind))
        except NoNumberError:
            return self._listed(kind, instance, [word for row in card.word_rows() for word in row])

    def _listed(self, kind: Kind, instance: AbaqusInstance, words: Sequence[str]) -> Ints:
        """The members that `words` stand for. Each is a number or a set, perhaps of an instance, as in Bolt.17."""
        members: list[Ints] = [NO_INDICES]
        numbers: dict[str, list[str]] = defaultdict(list)
        for word in dict.fromkeys(words):
            if _is_number(word) and kind in ("NSET", "ELSET"):
                numbers[name_key(instance.name)].append(word)
            elif key := self._find(kind, instance, word):
                if key in self.left_out:
                    raise _UnknownMembers(f"it is made from {unquoted(word)!r}")
                members.append(self.members(key))
            elif (scoped := self._scoped(word)) and _is_number(scoped[1]):
                numbers[scoped[0]].append(scoped[1])
            else:
                raise _UnknownMembers(f"it refers to {unquoted(word)!r}, which is not defined above it")
        for scope, digits in numbers.items():
            members.append(_numbered(integers(" ".join(digits).encode()), *_numbering(self._instances[scope], kind)))
        return np.concatenate(members)

    def _find(self, kind: Kind, instance: AbaqusInstance, word: str) -> AbaqusSetKey | None:
        """The set that a name stands for within an instance, if there is one."""
        keys = [AbaqusSetKey(kind, name_key(instance.name), name_key(word))]
        if scoped := self._scoped(word):
            keys.append(AbaqusSetKey(kind, *scoped))
        return next((key for key in keys if key in self._members or key in self.left_out), None)

    def _scoped(self, word: str) -> tuple[str, str] | None:
        """The instance and the rest of a name such as Bolt.Top or Assembly.Bolt.Top, or None if it has no instance."""
        scope, _, rest = name_key(word).rpartition(".")
        names = (scope, scope.partition(".")[2])
        return next(((name, rest) for name in names if name and name in self._instances), None)

    def _nodes_of(self, ids: Ints) -> Ints:
        nodes = [cell_block.nodes[np.isin(cell_block.ids, ids)].ravel() for _, cell_block in self.cell_blocks]
        return np.concatenate([NO_INDICES, *nodes])

    # ---- Surfaces ----

    def _surface(self, card: AbaqusCard, instance: AbaqusInstance, kind: Kind) -> Ints:
        """The faces or nodes of a *Surface card."""
        rows = card.word_rows()
        if "CROP" in card.parameters:
            raise _UnknownMembers("CROP is not supported")
        if "COMBINE" in card.parameters:
            combination = card.choice("COMBINE", _COMBINATIONS, default="UNION")
            if combination not in _COMBINATIONS:
                raise _UnknownMembers(f"COMBINE={combination} is not supported")
            surfaces = [self._listed(kind, instance, [word]) for row in rows for word in row]
            return reduce(_COMBINATIONS[combination], surfaces or [NO_INDICES])
        if (surface_type := card.choice("TYPE", _SURFACE_TYPES, default="ELEMENT")) not in _SURFACE_TYPES:
            raise _UnknownMembers(f"TYPE={surface_type} is not supported")
        if kind == "NODESURFACE":
            # A second word is the area that belongs to the nodes.
            return self._listed("NSET", instance, [row[0] for row in rows if row])

        words_by_label = defaultdict(list)
        for row in filter(None, rows):
            words_by_label[name_key(row[1]) if len(row) > 1 else ""].append(row[0])
        ids_by_label = [(label, self._listed("ELSET", instance, words)) for label, words in words_by_label.items()]
        if not all(rows):
            # A row with only a comma stands for all elements.
            ids_by_label += [("", cell_block.ids) for _, cell_block in self.cell_blocks]
        return np.concatenate(
            [NO_INDICES, *(faces for label, ids in ids_by_label for faces in self._faces(ids, label))]
        )

    def _faces(self, ids: Ints, label: str) -> Iterator[Ints]:
        """The faces with this label of the cells `ids`, block by block."""
        for kind, cell_block in self.cell_blocks:
            own_ids = cell_block.ids[np.isin(cell_block.ids, ids)]
            if not len(own_ids):
                continue
            if label in kind.faces():
                yield own_ids * FACES_PER_CELL + kind.faces()[label]
            elif not label and kind.family != "continuum":
                yield own_ids * FACES_PER_CELL + WHOLE_ELEMENT
            elif label in ("", "INTERIOR", "EDGE"):
                sides = _all_sides(own_ids, kind).ravel()
                yield sides[np.isin(sides, self._free_faces, invert=label == "INTERIOR")]
            else:
                raise _UnknownMembers(f"elements of type {kind.name} have no face {label!r}")

    @cached_property
    def _free_faces(self) -> Ints:
        """The sides that no other element of the same family and dimension has."""
        alike: dict[tuple[Family, int], list[tuple[AbaqusElementType, CellBlock]]] = defaultdict(list)
        for kind, cell_block in self.cell_blocks:
            alike[kind.family, cell_block.dim].append((kind, cell_block))
        free = []
        for pairs in alike.values():
            faces = np.concatenate([_all_sides(cell_block.ids, kind).T.ravel() for kind, cell_block in pairs])
            corners = [_side_corners(cell_block, side) for _, cell_block in pairs for side in SIDES[cell_block.shape]]
            first = first_equal(np.concatenate(corners))
            free.append(faces[np.bincount(first)[first] == 1])
        return np.concatenate(free)


def _all_sides(ids: Ints, kind: AbaqusElementType) -> Ints:
    """(cells, sides): the faces that are the sides of these cells."""
    return ids[:, None] * FACES_PER_CELL + np.arange(len(SIDES[kind.shape]))


def _side_corners(cell_block: CellBlock, side: Sequence[int]) -> Ints:
    """(cells, 4): the distinct corners of one side of each cell, filled up with the least of them.

    So a triangle looks the same as the side of a collapsed brick.
    """
    corners = np.sort(cell_block.nodes[:, np.resize(side, 4)], axis=1)
    return np.where(np.diff(corners, axis=1, prepend=-1) == 0, corners[:, :1], corners)


def _numbering(instance: AbaqusInstance, kind: Kind) -> tuple[FileNumbers, int]:
    """The numbers of an instance's nodes or elements, and the position of the first in the whole mesh."""
    if kind == "ELSET":
        return instance.tables.elements, instance.first_id
    return instance.tables.nodes, instance.first_point


def _numbered(wanted: Ints, numbers: FileNumbers, first: int) -> Ints:
    """The members with these numbers. A set may list numbers that nothing has."""
    positions = numbers.positions(wanted)
    return first + positions[positions >= 0]


def _generated(card: AbaqusCard, numbers: FileNumbers, first: int) -> Ints:
    """The members on a card with GENERATE: each row has a first number, a last one and perhaps an increment."""
    rows = card.number_rows(whole=True)
    if rows.numbers.max(initial=0) > _LARGEST_LABEL:
        raise LimitError(str(card.error(f"numbers must not pass {_LARGEST_LABEL:,}. Correct the range.")))
    members: list[Ints] = [NO_INDICES]
    for size, (start, last, increment) in zip(rows.sizes, rows.table(width=3).tolist(), strict=True):
        last = start if size == 1 else last
        if size > 3 or increment < 0 or not 0 <= start <= last:
            raise _UnknownMembers(f"the row that starts with {start} is no rising range")
        members.append(numbers.in_range(start, last, increment or 1))
    return first + np.concatenate(members)


def _is_number(word: str) -> bool:
    return word.isascii() and word.isdigit()
