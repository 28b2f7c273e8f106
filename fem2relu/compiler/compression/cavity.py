"""The geometry of one operation. Each removes the cells around a node or an edge, and fills the hole with a cone.

| operation | cavity | apex |
| --- | --- | --- |
| move | the cells at a node | that node, in another place |
| collapse | the cells at either end of an edge | one node for both |
| swap | the cells around an edge | one of their other nodes |
| split | the cells around an edge | a new node on it |
"""

import numpy as np

from fem2relu.compiler.compression.arrays import (
    AXES,
    MOST_CELLS,
    NEW,
    OLD,
    PLANES,
    VANISHES,
    Cavity,
    ChangingMesh,
    has_node,
)
from fem2relu.fem.bernstein_kernel import CORNERS
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.jit import inlined, outlined

# The projections after which an apex that is still inside a wall is given up. Two are enough but at sharp edges.
_MOST_PROJECTIONS = 16


@outlined
def gather(mesh: ChangingMesh, cavity: Cavity, one: int, other: int, vanishes: bool) -> bool:
    """Take the cells at either node if the nodes vanish, and else those at both. False if they are too many."""
    cavity.face[0] = one
    cavity.face[1] = other
    cavity.counts[VANISHES] = vanishes
    count = 0
    ends = 2 if vanishes and one != other else 1
    for end in range(ends):
        corner = mesh.first_corner[cavity.face[end]]
        while corner >= 0:
            cell = corner // CORNERS
            has_both = has_node(mesh.cells, cell, cavity.face[1 - end])
            # If the nodes vanish, a cell at both is taken at the first end only.
            is_taken = (end == 0 or not has_both) if vanishes else has_both
            if is_taken:
                if count == MOST_CELLS:
                    return False
                cavity.old[count] = cell
                count += 1
            corner = mesh.next_corner[corner]
    cavity.counts[OLD] = count
    return count > 0


@inlined
def is_outer_facet(cells: Ints, cavity: Cavity, cell: int, corner: int) -> bool:
    """Whether the facet opposite this corner of an old cell stays, since it has no part in what is removed."""
    node = cells[cell, corner]
    one = cavity.face[0]
    other = cavity.face[1]
    if cavity.counts[VANISHES] and one != other and has_node(cells, cell, one) and has_node(cells, cell, other):
        return False
    return node in (one, other)


@outlined
def build_cone(mesh: ChangingMesh, cavity: Cavity, apex: int, least_quality: float) -> bool:
    """Join the node `apex`, at `cavity.apex`, to the outer facets. False if a cell would be inverted or too flat.

    A cell's quality is its determinant over the d-th power of the root mean square of its edges.
    """
    corners = mesh.cells.shape[1]
    count = 0
    for i in range(cavity.counts[OLD]):
        cell = cavity.old[i]
        cavity.successors[i] = 0
        for corner in range(corners):
            facet_has_apex = mesh.cells[cell, corner] != apex and has_node(mesh.cells, cell, apex)
            if facet_has_apex or not is_outer_facet(mesh.cells, cavity, cell, corner):
                continue
            for j in range(corners):
                cavity.cells[count, j] = apex if j == corner else mesh.cells[cell, j]
            _place_corners(mesh.nodes.points, mesh.cells, cell, cavity.maps, count)
            for axis in range(AXES):
                cavity.maps[count, corner, axis] = cavity.apex[axis]
            if not _into_map(cavity.maps, count, corners) >= least_quality:
                return False
            cavity.origins[count] = CORNERS * cell + corner
            cavity.successors[i] = count
            count += 1
    cavity.counts[NEW] = count
    return count > 0


@outlined
def find_walls(mesh: ChangingMesh, cavity: Cavity) -> bool:
    """List the planes of the boundary facets that change. False if a collapse would change the mesh's topology."""
    cells = mesh.cells
    one = cavity.face[0]
    other = cavity.face[1]
    cavity.counts[PLANES] = 0
    if not (mesh.nodes.on_wall[one] or mesh.nodes.on_wall[other]):
        return True
    is_collapse = cavity.counts[VANISHES] and one != other
    is_edge_on_wall = False
    for i in range(cavity.counts[OLD]):
        cell = cavity.old[i]
        has_edge = has_node(cells, cell, one) and has_node(cells, cell, other)
        walls_at_one_end = 0
        for corner in range(cells.shape[1]):
            if is_outer_facet(cells, cavity, cell, corner) or _is_shared(cells, cavity, cell, corner):
                continue
            _add_plane(mesh, cavity, cell, corner)
            if has_edge and cells[cell, corner] in (one, other):
                walls_at_one_end += 1
            elif has_edge:
                is_edge_on_wall = True
        if walls_at_one_end == 2:
            return False
    if is_collapse and mesh.nodes.on_wall[one] and mesh.nodes.on_wall[other]:
        return is_edge_on_wall and _shares_no_other_neighbour(cells, cavity)
    return True


@outlined
def push_outside_walls(cavity: Cavity, flat: float) -> float:
    """Move the apex to the outer side of all planes, so that the mesh can only grow. Returns by how much, or ∞.

    Heights below `flat` count as zero.
    """
    moved = 0.0
    for _ in range(_MOST_PROJECTIONS):
        lowest = 0.0
        highest = 0.0
        deepest = 0
        for plane in range(cavity.counts[PLANES]):
            height = 0.0
            for axis in range(AXES):
                height += cavity.planes[plane, 0, axis] * (cavity.apex[axis] - cavity.planes[plane, 1, axis])
            highest = max(highest, height)
            if height < lowest:
                lowest = height
                deepest = plane
        if lowest >= -flat:
            return max(moved, highest if highest > flat else 0.0)
        for axis in range(AXES):
            cavity.apex[axis] -= lowest * cavity.planes[deepest, 0, axis]
        moved -= lowest
    return np.inf


@inlined
def _is_shared(cells: Ints, cavity: Cavity, cell: int, corner: int) -> bool:
    """Whether another cell of the cavity has the facet opposite this corner."""
    for i in range(cavity.counts[OLD]):
        has_all = cavity.old[i] != cell
        for j in range(cells.shape[1]):
            has_all = has_all and (j == corner or has_node(cells, cavity.old[i], cells[cell, j]))
        if has_all:
            return True
    return False


@inlined
def _shares_no_other_neighbour(cells: Ints, cavity: Cavity) -> bool:
    """Whether each neighbour of both ends lies in a cell with the edge. Else a hole or a slit would close."""
    for i in range(cavity.counts[OLD]):
        if has_node(cells, cavity.old[i], cavity.face[1]):
            continue
        for j in range(cells.shape[1]):
            node = cells[cavity.old[i], j]
            at_other_end = False
            at_edge = False
            for n in range(cavity.counts[OLD]):
                if has_node(cells, cavity.old[n], node) and has_node(cells, cavity.old[n], cavity.face[1]):
                    at_other_end = True
                    at_edge |= has_node(cells, cavity.old[n], cavity.face[0])
            if at_other_end and not at_edge:
                return False
    return True


@inlined
def _add_plane(mesh: ChangingMesh, cavity: Cavity, cell: int, corner: int) -> None:
    """Append the plane of the facet opposite this corner. The first map of the cavity serves as room."""
    corners = mesh.cells.shape[1]
    _place_corners(mesh.nodes.points, mesh.cells, cell, cavity.maps, 0)
    _into_map(cavity.maps, 0, corners)
    gradient = cavity.maps[0, corner]
    length = np.sqrt(gradient[0] ** 2 + gradient[1] ** 2 + gradient[2] ** 2)
    plane = cavity.counts[PLANES]
    for axis in range(AXES):
        cavity.planes[plane, 0, axis] = -gradient[axis] / length
        cavity.planes[plane, 1, axis] = mesh.nodes.points[mesh.cells[cell, (corner + 1) % corners], axis]
    cavity.counts[PLANES] += 1


@inlined
def _place_corners(points: Floats, cells: Ints, cell: int, maps: Floats, row: int) -> None:
    """Write the cell's corners to maps[row]."""
    for j in range(cells.shape[1]):
        for axis in range(AXES):
            maps[row, j, axis] = points[cells[cell, j], axis]


@outlined
def _into_map(maps: Floats, row: int, corners: int) -> float:
    """Turn the corners in maps[row] into the cell's barycentric map, and return its quality."""
    cell = maps[row]
    squares = 0.0
    for i in range(corners):
        for j in range(i):
            squares += (cell[i, 0] - cell[j, 0]) ** 2 + (cell[i, 1] - cell[j, 1]) ** 2 + (cell[i, 2] - cell[j, 2]) ** 2
    size = np.sqrt(2 * squares / (corners * (corners - 1)))
    # Below three dimensions, edges along the further axes make the cell a tetrahedron.
    first = _edge(cell, 1, size)
    second = _edge(cell, 2, size) if corners > 2 else (0.0, 1.0, 0.0)
    third = _edge(cell, 3, size) if corners > 3 else (0.0, 0.0, 1.0)
    normals = (_cross(second, third), _cross(third, first), _cross(first, second))
    quality = first[0] * normals[0][0] + first[1] * normals[0][1] + first[2] * normals[0][2]
    factor = 1 / (quality * size)
    for axis in range(AXES):
        cell[CORNERS, axis] = cell[0, axis]
        cell[0, axis] = 0.0
        for j in range(1, CORNERS):
            cell[j, axis] = factor * normals[j - 1][axis] if j < corners else 0.0
            cell[0, axis] -= cell[j, axis]
    return quality


_Vector = tuple[float, float, float]


@inlined
def _edge(corners: Floats, end: int, unit: float) -> _Vector:
    """The vector from corner 0 to another, in this unit of length."""
    return (
        (corners[end, 0] - corners[0, 0]) / unit,
        (corners[end, 1] - corners[0, 1]) / unit,
        (corners[end, 2] - corners[0, 2]) / unit,
    )


@inlined
def _cross(a: _Vector, b: _Vector) -> _Vector:
    """The cross product."""
    return (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])
