"""The kernel that bounds |u − v| on the intersections of simplices of u with cells of v.

A simplex is cut along the cell's facets, one edge at a time, until each part lies inside or outside. A part is a
table (corner, 8): its corners' barycentric coordinates in the cell of v, and then in the frame of u.
"""

from typing import NamedTuple

from fem2relu.fem.bernstein_kernel import CORNERS, BernsteinTable, fill_basis
from fem2relu.fem.overlay.polynomials import PolynomialField
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import inlined, kernel, outlined

#: A part is halved until its bound is within this factor of a value that is taken, at most so often.
TIGHTNESS = 1.003
_MOST_HALVINGS = 18
#: Each of the four facets takes at most four cuts in a row.
MOST_PARTS = 4 * CORNERS + _MOST_HALVINGS + 2
# However coarse the coordinates, a simplex that enters a cell by this share of its own width is examined.
_LEAST_ENTRY = 1e-6
# The worst point is moved by this share toward the middle of its part, so that it lies on one side of a jump.
_INSET = 1e-6


class PartBounds(NamedTuple):
    """What is known so far, for each of k components. Each cell of v is divided into bins of equal size."""

    #: (cells of v, k): the largest bound of any part of each cell.
    bounds: Floats
    #: (k,): the largest difference at a point.
    seen: Floats
    #: (k,): parts with a bound below `negligible` are never looked into, and those above `notable` always.
    negligible: Floats
    notable: Floats
    #: The bins along each edge of a cell.
    divisions: int
    #: (bins,): the largest difference over `notable` that was seen in each, or 1.
    excess: Floats
    #: (bins, 4) and (bins,): the barycentric coordinates of that point, and the cell of u there or −1.
    places: Floats
    sources: Ints


class ClippingRoom(NamedTuple):
    """Tables and room for one thread. The lattice has n points, and the higher of the two degrees."""

    of_u: BernsteinTable
    of_v: BernsteinTable
    #: (n, d + 1) and (n, n)
    lattice: Floats
    from_lattice: Floats
    #: (parts, 4, 8) and (parts,): a stack, with the number of halvings that led to each part.
    parts: Floats
    halvings: Ints
    #: (4,) twice: below these, a barycentric coordinate counts as zero; the coordinates of one point.
    zeros: Floats
    place: Floats
    #: (1, n), (k, n) and (k,): polynomials at one point; u − v on the lattice of one part; its bounds there.
    basis: Floats
    differences: Floats
    bounds: Floats


@kernel
def bound_pairs(
    u: PolynomialField,
    v: PolynomialField,
    roundings: Floats,
    simplices: Ints,
    cells: Ints,
    found: PartBounds,
    room: ClippingRoom,
) -> None:
    """Add to `found` the intersection of u's simplices[i] with v's cells[i], for each i.

    `roundings`, (cells of v, d + 1), tell how far rounding may move each barycentric coordinate.
    """
    corners = u.corners.shape[1]
    for pair in range(len(simplices)):
        simplex = simplices[pair]
        cell = cells[pair]
        _fill_coordinates(v.frames, cell, u.corners, simplex, room.parts, 0)
        for j in range(corners):
            low, high = _extremes(room.parts, 0, j, corners)
            room.zeros[j] = min(roundings[cell, j], _LEAST_ENTRY * (room.parts[0, high, j] - room.parts[0, low, j]))
        if not _is_outside(room.parts, 0, room.zeros, corners):
            _fill_coordinates(u.frames, u.owners[simplex], u.corners, simplex, room.parts, CORNERS)
            _bound_intersection(u, u.owners[simplex], v, cell, found, room)


@inlined
def _bound_intersection(
    u: PolynomialField, source: int, v: PolynomialField, cell: int, found: PartBounds, room: ClippingRoom
) -> None:
    """Go through the parts of the simplex at the bottom of the stack."""
    corners = u.corners.shape[1]
    parts = room.parts
    room.halvings[0] = 0
    top = 0
    is_whole = True
    while top >= 0:
        if _is_outside(parts, top, room.zeros, corners):
            top -= 1
            continue
        facet = _crossed_facet(parts, top, room.zeros, corners)
        # Most simplices are far from the worst, and pass whole, with the polynomial of v continued beyond its cell.
        if facet < 0 or is_whole:
            is_whole = False
            _bound_part(u.coefficients, u.errors, source, v.coefficients, cell, top, room)
            if facet < 0:
                _note_values(u.errors, source, cell, top, found, room)
            if _is_settled(u.errors, source, facet < 0, found, room) or room.halvings[top] == _MOST_HALVINGS:
                for component in range(len(found.seen)):
                    found.bounds[cell, component] = max(found.bounds[cell, component], room.bounds[component])
                top -= 1
                continue
        if facet < 0:
            one, other = _longest_edge(parts, top, corners)
            share = 0.5
            room.halvings[top] += 1
        else:
            one, other = _extremes(parts, top, facet, corners)
            share = parts[top, one, facet] / (parts[top, one, facet] - parts[top, other, facet])
        _cut(parts, top, one, other, share)
        if facet >= 0:
            parts[top, one, facet] = 0.0
            parts[top + 1, other, facet] = 0.0
        room.halvings[top + 1] = room.halvings[top]
        top += 1


@inlined
def _fill_coordinates(maps: Floats, cell: int, corners: Floats, simplex: int, parts: Floats, first: int) -> None:
    """Write the coordinates in `cell` of the simplex's corners to the first part, from column `first` on."""
    dim = corners.shape[2]
    for corner in range(dim + 1):
        for j in range(dim + 1):
            no_unroll()
            value = 1.0 if j == 0 else 0.0
            for axis in range(dim):
                no_unroll()
                value += maps[cell, j, axis] * (corners[simplex, corner, axis] - maps[cell, dim + 1, axis])
            parts[0, corner, first + j] = value


@inlined
def _extremes(parts: Floats, part: int, column: int, corners: int) -> tuple[int, int]:
    """The corners with the least and the greatest entry in a column."""
    low = 0
    high = 0
    for corner in range(1, corners):
        no_unroll()
        if parts[part, corner, column] < parts[part, low, column]:
            low = corner
        if parts[part, corner, column] > parts[part, high, column]:
            high = corner
    return low, high


@outlined
def _is_outside(parts: Floats, part: int, zeros: Floats, corners: int) -> bool:
    """Whether the part at most touches the cell. So the far side of a crack does not count."""
    for facet in range(corners):
        _, high = _extremes(parts, part, facet, corners)
        if parts[part, high, facet] <= zeros[facet]:
            return True
    return False


@inlined
def _crossed_facet(parts: Floats, part: int, zeros: Floats, corners: int) -> int:
    """The first facet of the cell that the part reaches beyond, or −1."""
    for facet in range(corners):
        low, _ = _extremes(parts, part, facet, corners)
        if parts[part, low, facet] < -zeros[facet]:
            return facet
    return -1


@inlined
def _longest_edge(parts: Floats, part: int, corners: int) -> tuple[int, int]:
    """Its two corners. Lengths are measured in both cells together."""
    longest = -1.0
    ends = (0, 1)
    for one in range(corners):
        for other in range(one + 1, corners):
            square = 0.0
            for column in range(2 * CORNERS):
                square += (parts[part, one, column] - parts[part, other, column]) ** 2
            if square > longest:
                longest = square
                ends = (one, other)
    return ends


@inlined
def _cut(parts: Floats, top: int, one: int, other: int, share: float) -> None:
    """Replace the top part by two, at this share of the way from corner `one` to corner `other`."""
    for column in range(2 * CORNERS):
        for corner in range(CORNERS):
            parts[top + 1, corner, column] = parts[top, corner, column]
        between = parts[top, one, column] + share * (parts[top, other, column] - parts[top, one, column])
        parts[top, one, column] = between
        parts[top + 1, other, column] = between


@inlined
def _bound_part(
    of_u: Floats, errors: Floats, source: int, of_v: Floats, cell: int, part: int, room: ClippingRoom
) -> None:
    """Fill `room.differences` and `room.bounds`, from the coefficients of both fields."""
    components, count = room.differences.shape
    for point in range(count):
        for component in range(components):
            no_unroll()
            room.differences[component, point] = 0.0
        _add_values(room.of_u, of_u, source, 1.0, part, CORNERS, point, room)
        _add_values(room.of_v, of_v, cell, -1.0, part, 0, point, room)
    for component in range(components):
        largest = 0.0
        for i in range(count):
            coefficient = 0.0
            for point in range(count):
                no_unroll()
                coefficient += room.from_lattice[i, point] * room.differences[component, point]
            largest = max(largest, abs(coefficient))
        room.bounds[component] = largest + errors[source, component]


@inlined
def _add_values(
    table: BernsteinTable,
    coefficients: Floats,
    cell: int,
    sign: float,
    part: int,
    first: int,
    point: int,
    room: ClippingRoom,
) -> None:
    """Add a polynomial's value at a point of the lattice to the differences. Its coordinates start at `first`."""
    for j in range(CORNERS):
        table.powers[1, j] = 0.0
    for corner in range(room.lattice.shape[1]):
        no_unroll()
        for j in range(CORNERS):
            table.powers[1, j] += room.lattice[point, corner] * room.parts[part, corner, first + j]
    fill_basis(table, room.basis, 0)
    for component in range(coefficients.shape[2]):
        value = 0.0
        for i in range(coefficients.shape[1]):
            no_unroll()
            value += room.basis[0, i] * coefficients[cell, i, component]
        room.differences[component, point] += sign * value


@inlined
def _note_values(errors: Floats, source: int, cell: int, part: int, found: PartBounds, room: ClippingRoom) -> None:
    """Record the differences on the lattice of a part that lies inside the cell."""
    for component in range(len(found.seen)):
        for point in range(len(room.lattice)):
            size = abs(room.differences[component, point]) + errors[source, component]
            found.seen[component] = max(found.seen[component], size)
            if size > found.notable[component]:
                _note_point(size / found.notable[component], source, cell, part, point, found, room)


@inlined
def _note_point(
    excess: float, source: int, cell: int, part: int, point: int, found: PartBounds, room: ClippingRoom
) -> None:
    """Keep a point of the part's lattice, if it is the worst of its bin so far."""
    corners = room.lattice.shape[1]
    slot = cell
    for j in range(corners):
        room.place[j] = 0.0
        for corner in range(corners):
            weight = (1 - _INSET) * room.lattice[point, corner] + _INSET / corners
            room.place[j] += weight * room.parts[part, corner, j]
        if j:
            position = min(max(int(room.place[j] * found.divisions), 0), found.divisions - 1)
            slot = slot * found.divisions + position
    if excess > found.excess[slot]:
        found.excess[slot] = excess
        found.sources[slot] = source
        for j in range(corners):
            found.places[slot, j] = room.place[j]


@inlined
def _is_settled(errors: Floats, source: int, is_inside: bool, found: PartBounds, room: ClippingRoom) -> bool:
    """Whether cutting the part further would tell nothing more that is asked."""
    for component in range(len(found.seen)):
        enough = max(found.negligible[component], min(TIGHTNESS * found.seen[component], found.notable[component]))
        for point in range(len(room.lattice) if is_inside else 0):
            enough = max(enough, TIGHTNESS * (abs(room.differences[component, point]) + errors[source, component]))
        if not room.bounds[component] <= enough:
            return False
    return True
