"""Putting a plan's neurons into groups, and their weights into the groups' tables. Neurons are numbered as units."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fem2relu.network.activations import IDENTITY, SQUARE
from fem2relu.network.graph import NeuronRows
from fem2relu.network.plan.hat_pieces import HatPieces
from fem2relu.network.plan.ownership import OwnNeurons
from fem2relu.network.plan.tables import CELLS, SHARED, AddedTerms, FixedTerms, NeuronGroup, OwnTerms
from fem2relu.support.arrays import Bools, Floats, Ints, offsets, padded_rows, runs
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged

_NOWHERE = -1
# The rows of a shared group are filled up to the longest. Up to this length, that costs less than a further group.
_SHORT_ROW = 4


class _GroupKey(NamedTuple):
    """What the neurons of a group have in common. Groups are computed in the order of their keys."""

    depth: int
    owner: int
    kind: int
    order: int
    #: For a shared group, the logarithm of the length of its rows.
    length: int


class _Members(NamedTuple):
    """The neurons of one group. Each has a row in these arrays for every region that owns it, in the regions' order."""

    units: Ints
    regions: Ints
    #: Its place in the group, in that region.
    places: Ints
    #: Its number among the items of `OwnNeurons`.
    items: Ints


class GroupBuilder:
    """Makes the groups of a network whose first `inputs` and last `outputs` units are those."""

    def __init__(
        self,
        rows: NeuronRows,
        inputs: int,
        outputs: int,
        is_shared: Bools,
        masks: Ints,
        families: Mapping[int, OwnNeurons],
        hats: HatPieces | None,
    ) -> None:
        self._rows = rows
        self._inputs = inputs
        self._is_shared = is_shared
        self._masks = masks
        self._families = families
        self._hats = hats
        self._depths = np.zeros(len(is_shared), np.int64)
        _fill_depths(rows.indptr, rows.indices, inputs, self._depths)
        if hats:
            # Some hats are deeper than others. What follows waits for all, so that all colours are in the same groups.
            self._depths[hats.end :] = self._depths[: hats.end].max()
            _fill_depths(rows.indptr, rows.indices, hats.end, self._depths)

        members = dict(self._shared_members(outputs))
        for owner, own in families.items():
            members |= dict(self._own_members(owner, own))
        self._keys = sorted(members)
        self._members = [members[key] for key in self._keys]
        self._widths = np.array([each.places.max() + 1 for each in self._members])
        # The constant 1 follows the inputs.
        self._widths[0] += 1

        #: For each owner, the group and the place of each shared unit, or of each item of a family.
        sizes = {SHARED: len(is_shared)} | {owner: len(own.adds) for owner, own in families.items()}
        self._group_of = {owner: np.full(size, _NOWHERE, np.int32) for owner, size in sizes.items()}
        self._place_of = {owner: np.zeros(size, np.int32) for owner, size in sizes.items()}
        for number, (key, each) in enumerate(zip(self._keys, self._members, strict=True)):
            self._group_of[key.owner][each.items] = number
            self._place_of[key.owner][each.items] = each.places

    def groups(self) -> tuple[NeuronGroup, ...]:
        """All groups in the order in which they are computed, from that of the inputs to that of the outputs."""
        inputs = NeuronGroup(SHARED, int(self._widths[0]), IDENTITY, 1)
        return inputs, *map(self._group, range(1, len(self._keys)))

    def shared_units(self) -> dict[int, Ints]:
        """The units in each shared group after the first, by the group's number."""
        return {n: self._members[n].units for n, key in enumerate(self._keys) if n and key.owner == SHARED}

    def _shared_members(self, outputs: int) -> Iterator[tuple[_GroupKey, _Members]]:
        """The shared groups. The outputs are one, which comes last."""
        rows = self._rows
        units = np.flatnonzero(self._is_shared)
        reads = Ragged(rows.indptr, rows.indices).take(units)
        lengths = np.maximum(reads.where(self._is_shared[reads.items]).sizes, _SHORT_ROW)
        kinds, orders = rows.codes[units].T
        # Squares of any levels go together, since a group has the `steps` of each.
        orders = np.where(kinds >= SQUARE, 0, orders)
        _, log_lengths = np.frexp(lengths - 1)
        keys = np.column_stack([self._depths[units], np.full(len(units), SHARED), kinds, orders, log_lengths])
        keys[: self._inputs] = _GroupKey(-1, SHARED, IDENTITY, 1, 0)
        keys[len(units) - outputs :] = _GroupKey(self._depths.max() + 1, SHARED, IDENTITY, 1, 0)
        distinct, numbers = np.unique(keys, axis=0, return_inverse=True)
        by_key = Ragged.rows(numbers[:, None]).transposed(len(distinct))
        for number, key in enumerate(distinct.tolist()):
            own = units[by_key.row(number)]
            yield _GroupKey(*key), _Members(own, np.zeros_like(own), np.arange(len(own)), own)

    def _own_members(self, owner: int, own: OwnNeurons) -> Iterator[tuple[_GroupKey, _Members]]:
        """The groups of one family. The hats of the cells are one, which comes first."""
        depths = self._depths.copy()
        codes = self._rows.codes.astype(np.int64)
        if owner == CELLS and self._hats:
            depths[self._hats.is_hat] = 0
            codes[self._hats.is_hat] = IDENTITY, 1
        shape = depths.max() + 1, *(codes.max(axis=0) + 1)
        distinct, numbers = np.unique(np.ravel_multi_index((depths, *codes.T), shape), return_inverse=True)
        by_key = Ragged.rows(numbers[own.units.items, None]).transposed(len(distinct))
        all_regions = own.units.owners
        for number in np.flatnonzero(by_key.sizes).tolist():
            depth, kind, order = map(int, np.unravel_index(distinct[number], shape))
            items = by_key.row(number)
            regions = all_regions[items]
            places = np.arange(len(items)) - offsets(np.bincount(regions))[regions]
            yield _GroupKey(depth, owner, kind, order, 0), _Members(own.units.items[items], regions, places, items)

    def _group(self, number: int) -> NeuronGroup:
        key = self._keys[number]
        members = self._members[number]
        group = NeuronGroup(key.owner, int(self._widths[number]), key.kind, key.order)
        if key.owner == CELLS and self._hats and key.depth == 0:
            return group._replace(pieces=self._hats.pieces)
        rows = self._rows.take(members.units)
        if key.kind >= SQUARE:
            group = group._replace(steps=np.resize(2.0 ** rows.codes[:, 1].astype(float), group.width))
        if key.owner != SHARED:
            return group._replace(own=tuple(self._own_terms(key.owner, members, rows)))
        group = group._replace(bias=rows.bias, masks=self._masks[members.units])
        return group._replace(fixed=self._fixed_terms(rows), added=tuple(self._added_terms(rows)))

    def _fixed_terms(self, rows: NeuronRows) -> FixedTerms | None:
        """What a shared group with these rows reads of shared units."""
        is_fixed = self._is_shared[rows.indices]
        if not is_fixed.any():
            return None
        terms = Ragged(rows.indptr, rows.indices).where(is_fixed)
        reads, sources = self._places_end_to_end(
            self._group_of[SHARED][terms.items], self._place_of[SHARED][terms.items]
        )
        weights = padded_rows(rows.data[is_fixed], terms.sizes)
        return FixedTerms(reads, padded_rows(sources, terms.sizes).T.copy(), weights.T.copy())

    def _added_terms(self, rows: NeuronRows) -> Iterator[AddedTerms]:
        """What each own group adds to a shared group with these rows."""
        if self._is_shared[rows.indices].all():
            return
        columns = rows.matrix(len(self._is_shared)).tocsc()
        counts = np.diff(columns.indptr)
        for number, (key, members) in enumerate(zip(self._keys, self._members, strict=True)):
            if key.owner == SHARED:
                continue
            adding = np.flatnonzero(counts[members.units])
            adding = adding[self._families[key.owner].adds[members.items[adding]]]
            if not len(adding):
                continue
            is_adding = np.bincount(members.units[adding]) > 0
            table = np.zeros((self._families[key.owner].units.length, self._widths[number]), np.int32)
            table[members.regions[adding], members.places[adding]] = np.cumsum(is_adding)[members.units[adding]]
            units = np.flatnonzero(is_adding)
            entries = runs(columns.indptr[units], counts[units])
            sizes = np.append(0, counts[units])
            targets = padded_rows(_narrowed(columns.indices[entries]), sizes)
            yield AddedTerms(number, table, targets, padded_rows(columns.data[entries], sizes))

    def _own_terms(self, owner: int, members: _Members, rows: NeuronRows) -> Iterator[OwnTerms]:
        """What an own group with these rows reads of the shared units with its biases, and then of its family."""
        own = self._families[owner].units
        member = np.arange(len(members.units), dtype=np.int32).repeat(rows.sizes)
        items = np.empty(len(member), np.int64)
        _find_items(own, members.regions[member], rows.indices, items)

        # A bias comes first in its sum, as in the plain pass. A group with no terms at all gets its zeros from there.
        is_shared = self._is_shared[rows.indices]
        is_own = items != _NOWHERE
        biased = np.flatnonzero(rows.bias) if is_shared.any() or is_own.any() else np.arange(len(rows.bias))
        sources = rows.indices[is_shared]
        if len(biased) or len(sources):
            at = np.searchsorted(member[is_shared], biased)
            groups = np.insert(self._group_of[SHARED][sources], at, 0)
            places = np.insert(self._place_of[SHARED][sources], at, self._inputs)
            weights = np.insert(rows.data[is_shared], at, rows.bias[biased])
            yield self._terms(own, members, np.insert(member[is_shared], at, biased), groups, places, weights)
        if is_own.any():
            items = items[is_own]
            groups, places = self._group_of[owner][items], self._place_of[owner][items]
            yield self._terms(own, members, member[is_own], groups, places, rows.data[is_own])

    def _terms(
        self, own: Ragged, members: _Members, member: Ints, groups: Ints, places: Ints, weights: Floats
    ) -> OwnTerms:
        """Terms that add to these members, in their order, and read these places of these groups."""
        reads, sources = self._places_end_to_end(groups, places)
        counts = np.bincount(members.regions[member], minlength=own.length)
        targets, sources = (_narrowed(np.append(0, each)) for each in (members.places[member], sources))
        return OwnTerms(
            reads, _narrowed(1 + offsets(counts)), int(counts.max()), targets, sources, np.append(0.0, weights)
        )

    def _places_end_to_end(self, groups: Ints, places: Ints) -> tuple[tuple[int, ...], Ints]:
        """The groups that occur, and these places in them counted end to end."""
        is_read = np.bincount(groups, minlength=len(self._widths)) > 0
        return tuple(np.flatnonzero(is_read).tolist()), offsets(self._widths * is_read)[groups] + places


def _narrowed(numbers: Ints) -> Ints:
    """Numbers that are not negative, in the smallest signed type that holds them."""
    return numbers.astype(np.min_scalar_type(-1 - int(numbers.max())))


@kernel
def _fill_depths(indptr: Ints, indices: Ints, inputs: int, depths: Ints) -> None:
    """Set the depth of each unit after the inputs to 1 more than that of the deepest that it reads."""
    for unit in range(inputs, len(depths)):
        for entry in range(indptr[unit], indptr[unit + 1]):
            depths[unit] = max(depths[unit], depths[indices[entry]])
        depths[unit] += 1


@kernel
def _find_items(lists: Ragged, rows: Ints, values: Ints, items: Ints) -> None:
    """Set items[i] to where values[i] stands in the rising list rows[i], counted through all lists, or to _NOWHERE."""
    for i in range(len(rows)):
        low = lists.starts[rows[i]]
        high = end = lists.starts[rows[i] + 1]
        while low < high:
            middle = (low + high) >> 1
            if lists.items[middle] < values[i]:
                low = middle + 1
            else:
                high = middle
        items[i] = low if low < end and lists.items[low] == values[i] else _NOWHERE
