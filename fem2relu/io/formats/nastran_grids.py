"""The grid points of Nastran bulk data, in the basic coordinate system."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.raw_mesh import NO_INDICES
from fem2relu.io.formats.coordinate_systems import (
    LocalFrame,
    from_cylindrical,
    from_spherical,
    orthonormal_axes,
    written_error,
)
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.nastran_cards import BulkData
from fem2relu.support.arrays import Floats, Ints

#: The rectangular coordinates of points, by the last letter of the card that defines their system.
_RECTANGULAR: dict[str, Callable[[Floats], Floats]] = {"R": np.asarray, "C": from_cylindrical, "S": from_spherical}
#: The number of the basic system.
_BASIC = 0
# Eight columns leave a negative number five decimals if it is below 10, and else six digits.
_SMALL_FIELD_PRECISION = 5e-6
# A system may be defined in terms of another. Real models nest a few, and the limit keeps recursion within bounds.
_DEEPEST_NESTING = 100


class _SystemCard(NamedTuple):
    """A coordinate system, given by its origin, a point on its z axis and a point in its xz plane."""

    card: int
    #: R, C or S.
    kind: str
    #: (3, 3): the coordinates of those points, and (3,): the system that each is given in.
    points: Floats
    systems: Ints


def read_grids(bulk: BulkData) -> tuple[Floats, FileNumbers, float]:
    """The points (n, 3), their numbers, and a bound on the rounding error of their coordinates.

    A card that is repeated exactly counts once, as it does in Nastran.
    """
    cards = bulk.cards["GRID"]
    bulk.check_continuations(cards)
    default_systems = set(bulk.integers(bulk.cards.get("GRDSET", NO_INDICES), 1).tolist())
    if len(default_systems) > 1:
        raise bulk.error(bulk.cards["GRDSET"][-1], "another GRDSET gives another coordinate system. Keep one.")
    given = FileNumbers(bulk.integers(cards, 0))
    systems = bulk.integers(cards, 1, blank=max(default_systems, default=_BASIC))
    points = np.column_stack([bulk.reals(cards, field) for field in (2, 3, 4)])
    if len(twice := given.contradicted(np.column_stack([systems, points]))):
        raise bulk.error(cards[given.positions(twice)[0]], f"grid point {twice[0]} is defined twice. Keep one.")

    error = written_error(points)
    if all(bulk.are_short(cards, field) for field in (2, 3, 4)):
        error = _SMALL_FIELD_PRECISION * float(abs(points).max(initial=1))
    if systems.any():
        local_systems = _LocalSystems(_system_cards(bulk, given, points, systems), bulk)
        for system, rows in rows_of_each(systems):
            points[rows] = local_systems.to_basic(system, points[rows])
    numbers = FileNumbers(np.delete(given.numbers, given.superseded))
    return np.delete(points, given.superseded, axis=0), numbers, error


def _system_cards(bulk: BulkData, grids: FileNumbers, points: Floats, systems: Ints) -> dict[int, _SystemCard]:
    """The coordinate systems by number. `points` (n, 3) are the grid points in their own `systems` (n,)."""
    found = []
    for kind in _RECTANGULAR:
        # CORD2 has a system of reference and three points.
        cards = bulk.cards.get(f"CORD2{kind}", NO_INDICES)
        bulk.check_continuations(cards)
        triples = np.column_stack([bulk.reals(cards, field) for field in range(2, 11)]).reshape(-1, 3, 3)
        rows = zip(cards, bulk.integers(cards, 0), bulk.integers(cards, 1), triples, strict=True)
        found += [(number, _SystemCard(card, kind, own, np.full(3, system))) for card, number, system, own in rows]
        # CORD1 has three grid points, and perhaps the same for a second system.
        cards = bulk.cards.get(f"CORD1{kind}", NO_INDICES)
        table = np.column_stack([bulk.integers(cards, field) for field in range(8)]).reshape(-1, 4)
        for card, (number, *corners) in zip(np.repeat(cards, 2).tolist(), table, strict=True):
            own_grids = grids.positions(np.array(corners))
            if number and own_grids.min() < 0:
                raise bulk.error(card, f"grid point {corners[own_grids.argmin()]} is not defined. Add it.")
            if number:
                found.append((number, _SystemCard(card, kind, points[own_grids], systems[own_grids])))
    by_number: dict[int, _SystemCard] = {}
    for number, system in found:
        first = by_number.setdefault(int(number), system)
        if (
            first.kind != system.kind
            or (first.points != system.points).any()
            or (first.systems != system.systems).any()
        ):
            raise bulk.error(system.card, f"coordinate system {number} is defined twice. Keep one.")
    return by_number


class _LocalSystems:
    """Works out each coordinate system when it is first needed, so one that no grid point uses can do no harm."""

    def __init__(self, cards: dict[int, _SystemCard], bulk: BulkData) -> None:
        self._cards = cards
        self._bulk = bulk
        self._frames: dict[int, LocalFrame] = {}

    def to_basic(self, system: int, points: Floats, depth: int = 0) -> Floats:
        """Points (n, 3) that are given in the system of this number."""
        if system == _BASIC:
            return points
        if system not in self._cards:
            raise FileError(
                f"coordinate system {system} is used, but no CORD1 or CORD2 card defines it. "
                "Add one, or export the grid points in the basic system."
            )
        if system not in self._frames:
            self._frames[system] = self._frame(self._cards[system], depth)
        return self._frames[system].to_global(_RECTANGULAR[self._cards[system].kind](points))

    def _frame(self, given: _SystemCard, depth: int) -> LocalFrame:
        if depth > _DEEPEST_NESTING:
            raise self._bulk.error(given.card, "this coordinate system is defined in terms of itself. Correct it.")
        pairs = zip(given.systems.tolist(), given.points, strict=True)
        origin, on_z, in_xz = (self.to_basic(system, point[None], depth + 1)[0] for system, point in pairs)
        axes = orthonormal_axes(on_z - origin, in_xz - origin)
        if axes is None:
            raise self._bulk.error(given.card, "its three points are in line, so they define no axes. Correct them.")
        # Those are the z, x and y axes.
        return LocalFrame(origin, axes[[1, 2, 0]])
