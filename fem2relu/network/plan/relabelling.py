"""Groups for the points in cells, in which the shared neurons of all palettes take turns in the same few places.

A cell or tent needs only the products of its own colours, which in 3D are a tenth of all. Those of other colours are
wired alike. So neurons that read the same places get the same place, and a point looks up the weights that differ.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.network.plan.tables import (
    CELLS,
    SHARED,
    AddedTerms,
    ByPalette,
    FixedTerms,
    NeuronGroup,
    OwnTerms,
)
from fem2relu.support.arrays import Bools, Floats, Ints

# The place of a neuron that a palette does not need.
_UNUSED = -1


class _Places(NamedTuple):
    """Where the neurons of a shared group go."""

    #: (palettes, neurons): the place of each, or _UNUSED.
    of_neurons: Ints
    width: int


def relabelled(
    groups: Sequence[NeuronGroup], needs: dict[int, Bools], palettes: Ints, family: int
) -> tuple[NeuronGroup, ...]:
    """The groups as a point in one region of the `family` runs them, with the same numbers.

    `palettes`, (regions,), has that of each. `needs` marks the live neurons of each shared group after the first,
    in an array (palettes, width).
    """
    inputs = groups[0]
    places = {0: _Places(np.tile(np.arange(inputs.width), (palettes.max() + 1, 1)), inputs.width)}
    new_groups = [inputs]
    for number, group in enumerate(groups[1:], 1):
        if group.owner == SHARED:
            sources = _sources(group, places, len(needs[number]))
            places[number] = _places_for(needs[number], sources, _partners(groups, number, places))
            added = (terms for terms in group.added if groups[terms.source].owner == family)
            added_here = tuple(_added_terms(terms, places[number], palettes) for terms in added)
            new_groups.append(_shared_group(group, places[number], sources)._replace(added=added_here))
        elif group.owner == family:
            new_groups.append(group._replace(own=tuple(_own_terms(terms, places, palettes) for terms in group.own)))
        else:
            new_groups.append(_without_tables(group))
    return tuple(new_groups)


def without_cells(groups: Sequence[NeuronGroup]) -> tuple[NeuronGroup, ...]:
    """The groups without the tables that only points in cells read."""
    return tuple(
        _without_tables(group)
        if group.owner == CELLS
        else group._replace(added=tuple(terms for terms in group.added if groups[terms.source].owner != CELLS))
        for group in groups
    )


def _without_tables(group: NeuronGroup) -> NeuronGroup:
    return NeuronGroup(group.owner, group.width, group.kind, group.order)


def _end_to_end(reads: Sequence[int], places: dict[int, _Places]) -> Ints:
    """(palettes, neurons): the places of the neurons of several groups, both counted end to end."""
    read = [places[number] for number in reads]
    starts = np.cumsum([0, *(each.width for each in read)])
    pairs = zip((each.of_neurons for each in read), starts, strict=False)
    return np.hstack([np.where(own < 0, _UNUSED, own + start) for own, start in pairs])


def _sources(group: NeuronGroup, places: dict[int, _Places], num_palettes: int) -> Ints:
    """(palettes, neurons, terms): the new place that each fixed term reads, or _UNUSED if it adds nothing."""
    if group.fixed is None:
        return np.empty((num_palettes, group.width, 0), np.int32)
    reads, sources, weights = group.fixed
    return np.where(weights.T == 0, _UNUSED, _end_to_end(reads, places).astype(np.int32)[:, sources.T])


def _partners(groups: Sequence[NeuronGroup], number: int, places: dict[int, _Places]) -> Ints:
    """(palettes, neurons): for a group, the last place in earlier groups that each neuron is read together with.

    That tells apart the sums over faces, which read no shared neuron, by the monomials that they multiply.
    """
    width = groups[number].width
    partners = np.full((len(places[0].of_neurons), width), _UNUSED)
    for terms in (reader.fixed for reader in groups[number + 1 :]):
        if terms is None or number not in terms.reads[1:]:
            continue
        earlier = _end_to_end(terms.reads[: terms.reads.index(number)], places)
        neurons = terms.sources - earlier.shape[1]
        is_term = terms.weights != 0
        last = np.where(is_term & (neurons < 0), earlier.take(terms.sources, axis=1, mode="clip"), _UNUSED).max(axis=1)
        is_here = is_term & (neurons >= 0) & (neurons < width)
        np.maximum.at(partners.T, neurons[is_here], last.T[np.nonzero(is_here)[1]])
    return partners


def _places_for(needs: Bools, sources: Ints, partners: Ints) -> _Places:
    """The places of a group's neurons. Those of different palettes share one if their sources and partners agree.

    Neurons that all palettes need keep a place of their own, so the outputs stay in order.
    """
    partners = np.where((sources < 0).all(axis=2), partners, _UNUSED)
    wirings = np.concatenate([np.sort(sources, axis=2), partners[:, :, None]], axis=2)
    is_common = needs.all(axis=0)
    place_of: dict[Hashable, int] = {neuron: place for place, neuron in enumerate(np.flatnonzero(is_common).tolist())}
    of_neurons = np.where(needs & is_common, np.cumsum(is_common) - 1, _UNUSED)
    for palette, marks in enumerate(needs & ~is_common):
        earlier = Counter[bytes]()
        for neuron in np.flatnonzero(marks):
            wiring = wirings[palette, neuron].tobytes()
            of_neurons[palette, neuron] = place_of.setdefault((wiring, earlier[wiring]), len(place_of))
            earlier[wiring] += 1
    width = needs.shape[1]
    if len(place_of) > width:
        # So it is in a tree of maxima over the colours, whose neurons are wired in another way for each palette.
        return _Places(np.where(needs, np.arange(width), _UNUSED), width)
    return _Places(of_neurons, max(1, len(place_of)))


def _shared_group(group: NeuronGroup, places: _Places, sources: Ints) -> NeuronGroup:
    """The group in its new places, without its added terms."""
    palettes, neurons = np.nonzero(places.of_neurons >= 0)
    targets = places.of_neurons[palettes, neurons]
    is_taken = np.zeros((len(sources), places.width), bool)
    is_taken[palettes, targets] = True

    def moved(numbers: Floats, otherwise: float) -> Floats | ByPalette:
        table = np.full(is_taken.shape, otherwise)
        table[palettes, targets] = numbers[neurons]
        return _by_palette(table, is_taken)

    steps = None if group.steps is None else moved(group.steps, 1.0)
    new_group = NeuronGroup(SHARED, places.width, group.kind, group.order, steps, moved(group.bias, 0.0))
    read = sources[palettes, neurons]
    rows, terms = np.nonzero(read >= 0)
    if group.fixed is None or not len(rows):
        return new_group

    # A place has one term for each source that any of its neurons reads. They come in the order of the first.
    wires = targets[rows] * (int(read.max()) + 1) + read[rows, terms]
    _, firsts, wire_of_term = np.unique(wires, return_index=True, return_inverse=True)
    owners = targets[rows[firsts]]
    ranks = np.empty(len(firsts), np.int64)
    ranks[np.lexsort((firsts, owners))] = np.arange(len(firsts)) - np.searchsorted(owners, owners)
    new_sources = np.zeros((ranks.max() + 1, places.width), np.int64)
    new_sources[ranks, owners] = read[rows[firsts], terms[firsts]]
    weights = np.zeros((len(sources), *new_sources.shape))
    np.add.at(weights, (palettes[rows], ranks[wire_of_term], targets[rows]), group.fixed.weights[terms, neurons[rows]])
    return new_group._replace(fixed=FixedTerms(group.fixed.reads, new_sources, _by_palette(weights, is_taken[:, None])))


def _by_palette(table: Floats, is_taken: Bools) -> Floats | ByPalette:
    """One row of the table (palettes, ..., places), if that serves all palettes at the places that they take.

    A place that a palette does not take may hold any finite value, since none of its neurons reads it.
    """
    first = np.take_along_axis(table, is_taken.argmax(axis=0)[None], axis=0)[0]
    return first if ((table == first) | ~is_taken).all() else ByPalette(table)


def _added_terms(terms: AddedTerms, places: _Places, palettes: Ints) -> AddedTerms:
    """Each region gets rows of its own, since the places depend on its palette."""
    rows = terms.rows.ravel()
    targets = places.of_neurons.astype(np.int32)[palettes.repeat(terms.rows.shape[1])[:, None], terms.targets[rows]]
    weights = np.where(targets < 0, 0.0, terms.weights[rows])
    own_rows = np.arange(len(rows), dtype=terms.rows.dtype).reshape(terms.rows.shape)
    return AddedTerms(terms.source, own_rows, targets.clip(min=0).astype(terms.targets.dtype), weights)


def _own_terms(terms: OwnTerms, places: dict[int, _Places], palettes: Ints) -> OwnTerms:
    """The terms, with any shared sources in the places that each region's palette gives them."""
    if terms.reads[0] not in places:
        return terms
    palette_of_entry = np.append(0, palettes.repeat(np.diff(terms.starts)))
    sources = _end_to_end(terms.reads, places)[palette_of_entry, terms.sources]
    weights = np.where(sources < 0, 0.0, terms.weights) if terms.weights[sources < 0].any() else terms.weights
    return terms._replace(sources=sources.clip(min=0).astype(terms.sources.dtype), weights=weights)
