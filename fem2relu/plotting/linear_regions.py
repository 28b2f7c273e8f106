"""Join the polygons on which a network is affine into its linear regions, and find the kinks between those."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fem2relu.plotting.polygons import FRAME, Polygons
from fem2relu.support.arrays import Bools, Floats, Ints, batches

# Polygons are neighbours if they share this much of a side, as a share of the view. Less is a corner and its rounding.
_LEAST_CONTACT = 1e-8
# A smaller share of the view is a speck, as rounding leaves them where many kinks meet in one point.
_LEAST_AREA = 1e-12
# Two forms are the same if they differ by less than this share of their slopes, plus this share of the output's size.
_SAME_SLOPE = 1e-8
_SAME_VALUE = 1e-10
# Places along a cut through the unit square lie within ±√2. With this step for each cut, one number gives both.
_CUT_STEP = 4


class LinearRegions(NamedTuple):
    """The largest connected sets on which all outputs are affine."""

    #: How many are more than specks.
    num_regions: int
    #: (polygons,): the region of each.
    of_polygons: Ints
    #: (n, 2 ends, 2 coordinates): the segments between different regions.
    kinks: Floats


class _SharedSides(NamedTuple):
    """n segments, each with one polygon on either side."""

    below: Ints
    above: Ints
    #: (n, 2 ends, 2 coordinates)
    ends: Floats


def linear_regions(polygons: Polygons) -> LinearRegions:
    """The regions that these polygons make up."""
    contacts = _contacts(polygons)
    is_kink = _are_kinks(polygons, contacts)
    joined = contacts.below[~is_kink], contacts.above[~is_kink]
    graph = sparse.coo_array((np.ones(len(joined[0])), joined), shape=(len(polygons.forms),) * 2)
    _, labels = connected_components(graph, directed=False)
    is_counted = np.bincount(labels, polygons.areas) > _LEAST_AREA
    is_drawn = is_kink & is_counted[labels[contacts.below]] & is_counted[labels[contacts.above]]
    return LinearRegions(int(is_counted.sum()), labels, contacts.ends[is_drawn])


def _contacts(polygons: Polygons) -> _SharedSides:
    """Each cut is covered by sides from below and from above. The starts of all of those divide it into contacts."""
    sides = np.flatnonzero(polygons.marks != FRAME)
    cuts, is_above = np.divmod(polygons.marks[sides], 2)
    ends = polygons.corners[np.column_stack([sides, polygons.following[sides]])]

    tangents = polygons.cuts[:, [2, 1]] * [1, -1]
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    places = _CUT_STEP * cuts[:, None] + np.einsum("nec,nc->ne", ends, tangents[cuts])
    breaks, firsts = np.unique(places, return_index=True)
    break_cuts = cuts[firsts // 2]
    starts = np.flatnonzero((np.diff(break_cuts) == 0) & (np.diff(breaks) > _LEAST_CONTACT))
    middles = (breaks[starts] + breaks[starts + 1]) / 2

    def polygons_on(is_side: Bools) -> Ints:
        """The polygon at each middle, among those with the marked sides."""
        rows = np.flatnonzero(is_side & (np.ptp(places, axis=1) > _LEAST_CONTACT))
        side_starts = places[rows].min(axis=1)
        order = np.argsort(side_starts)
        return polygons.owners[sides[rows[order[np.searchsorted(side_starts[order], middles) - 1]]]]

    points = ends.reshape(-1, 2)[firsts]
    return _SharedSides(
        polygons_on(is_above == 0), polygons_on(is_above == 1), points[np.column_stack([starts, starts + 1])]
    )


def _are_kinks(polygons: Polygons, contacts: _SharedSides) -> Bools:
    """(contacts,): whether some output changes its slope there, or jumps in a ramp that was too thin to be cut."""
    first_corners = polygons.corners[polygons.starts[:-1]]
    sizes = abs(values_at(polygons.forms, first_corners)).max(axis=0)
    is_kink = np.zeros(len(contacts.ends), bool)
    for rows in batches(len(is_kink), polygons.forms[0].size):
        below, above = polygons.forms[contacts.below[rows]], polygons.forms[contacts.above[rows]]
        jumps = values_at(above - below, contacts.ends[rows].mean(axis=1))
        changes = abs(jumps) + _steepness(above - below)
        allowed = _SAME_SLOPE * (_steepness(below) + _steepness(above)) + _SAME_VALUE * sizes
        is_kink[rows] = (changes > allowed).any(axis=1)
    return is_kink


def values_at(forms: Floats, points: Floats) -> Floats:
    """(n, outputs): each row of forms, (n, outputs, 3), at its own point, (n, 2)."""
    return forms[:, :, 0] + np.einsum("nkc,nc->nk", forms[:, :, 1:], points)


def _steepness(forms: Floats) -> Floats:
    return abs(forms[:, :, 1:]).sum(axis=2)
