"""The faces of solid cells as triangles through all the nodes on them, the same from both sides.

Two faces that overlap share a convex polygon. Once every crossing of edges is a node, the nodes around that polygon are
just those that lie on both faces. So no polygon is ever clipped by another.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.spatial import Delaunay

from fem2relu.fem.conforming.contacts import Contacts
from fem2relu.fem.conforming.sides import DistinctSides, GrowingPoints, edges_around, following, grouped, places_in
from fem2relu.fem.origin import Origin
from fem2relu.geometry.reference_cells import SIDE_SHAPES, reference_corners
from fem2relu.geometry.topology import FaceTable
from fem2relu.support.arrays import Bools, Floats, Ints, runs
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import place

#: The corners of the reference triangle and then of the square. Row 3 · (corners − 3) + k is corner k.
_CORNERS = np.vstack([reference_corners(SIDE_SHAPES[size], size) for size in (3, 4)])
# A triangle of less than this area in its reference face has its three nodes in a line.
_NO_AREA = 1e-14
# Areas that should be equal may differ by this share of the smaller, as the places of the nodes were rounded.
_SAME_AREA = 1e-3


class _NodesOfFaces(NamedTuple):
    """For each of some faces, all the nodes on it. Those on its edges come first, in their order around it."""

    nodes: Ragged
    #: (items, 2): where each lies in the reference face.
    places: Floats
    #: (items,): bit k is set if it lies on the edge that starts at corner k.
    edges: Ints


class _SharedPolygons(NamedTuple):
    """The polygons in which two open faces overlap."""

    #: (polygons, 2)
    faces: Ints
    #: For each of the two faces, the items of its `_NodesOfFaces` around each polygon.
    items: tuple[Ragged, Ragged]


def face_triangles(
    growing: GrowingPoints, sides: DistinctSides, contacts: Contacts, origin: Origin
) -> tuple[Ints, Ints]:
    """The triangles (t, 3) of the sides that are not cut as `split_cells` would, and the side (t,) of each."""
    on_faces = _nodes_of_faces(contacts)
    shared = _shared_polygons(on_faces, len(growing.points))
    polygons = Ragged(shared.items[0].starts, on_faces.nodes.items[shared.items[0].items])
    # A face with no node but its corners may be all of a polygon. Then it needs no cutting.
    is_bare = on_faces.nodes.sizes == contacts.faces.sizes
    is_whole = is_bare[shared.faces] & (contacts.faces.sizes[shared.faces] == polygons.sizes[:, None])
    triangles, parents = _triangles(growing, polygons, is_whole.any(axis=1))
    rows, columns = np.nonzero(~is_whole[parents])
    parts = [(triangles[rows], sides.open[shared.faces[parents[rows], columns]])]

    is_met = np.zeros(sides.corners.length, bool)
    is_met[sides.open[shared.faces]] = True
    is_met[sides.open[on_faces.nodes.owners[on_faces.edges == 0]]] = True
    rest, faces = _rest_of_faces(growing.points, on_faces, shared, np.flatnonzero(is_met[sides.open]), origin)
    parts.append((rest, sides.open[faces]))

    # Any other side stays one polygon, with the nodes that hang on its edges.
    others = np.flatnonzero(~is_met)
    corners = sides.corners.take(others)
    chains = contacts.chains(edges_around(corners)).nodes
    outlines = Ragged(chains.starts[corners.starts], chains.items)
    cut = np.flatnonzero(outlines.sizes > corners.sizes)
    triangles, parents = _triangles(growing, outlines.take(cut), np.zeros(len(cut), bool))
    parts.append((triangles, others[cut[parents]]))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def fans(polygons: Ragged) -> tuple[Ints, Ints]:
    """The triangles (t, 3) from the lowest node of each polygon, as in `split_cells`, and their polygons (t,)."""
    edges = edges_around(polygons)
    lowest = np.minimum.reduceat(polygons.items, polygons.starts[:-1])[polygons.owners]
    is_opposite = (edges != lowest[:, None]).all(axis=1)
    return np.column_stack([lowest, edges])[is_opposite], polygons.owners[is_opposite]


def _triangles(growing: GrowingPoints, polygons: Ragged, is_face: Bools) -> tuple[Ints, Ints]:
    """The triangles (t, 3) of convex polygons, and the polygon (t,) of each.

    A triangle, and a polygon that `is_face` of a cell, are cut as they would be anyway. The others get a centre.
    """
    is_plain = is_face | (polygons.sizes == 3)
    plain, centred = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
    triangles, parents = fans(polygons.take(plain))

    outlines = polygons.take(centred)
    edges = edges_around(outlines)
    lengths = np.linalg.norm(growing.points[edges[:, 0]] - growing.points[edges[:, 1]], axis=1)
    # This is the centre of the outline. The mean of the nodes would be drawn to an edge on which many hang.
    centres = growing.add(Ragged.of(2 * outlines.sizes, edges), lengths.repeat(2))
    around = np.column_stack([centres[outlines.owners], edges])
    return np.vstack([triangles, around]), np.append(plain[parents], centred[outlines.owners])


def _nodes_of_faces(contacts: Contacts) -> _NodesOfFaces:
    """The nodes on each open face."""
    faces = contacts.faces
    chains = contacts.chains(edges_around(faces))
    # These have an entry for each node around each face.
    edges = chains.nodes.owners
    owners = faces.owners[edges]
    sizes = faces.sizes[owners]
    k = edges - faces.starts[owners]
    starts, ends = _CORNERS[3 * (sizes - 3) + np.array([k, (k + 1) % sizes])]
    places = starts + chains.positions[:, None] * (ends - starts)
    # A corner also lies on the edge before its own.
    is_corner = chains.positions == 0
    bits = (1 << k) | (is_corner << ((k - 1) % sizes))

    found = contacts.on_faces
    is_inside = places_in(Ragged(chains.nodes.starts[faces.starts], chains.nodes.items), found.faces, found.nodes) < 0
    owners = np.append(owners, found.faces[is_inside])
    order = np.argsort(owners, kind="stable")
    nodes = grouped(owners, np.append(chains.nodes.items, found.nodes[is_inside]), faces.length)
    bits = np.append(bits, np.zeros(is_inside.sum(), int))
    return _NodesOfFaces(nodes, np.vstack([places, found.places[is_inside]])[order], bits[order])


def _shared_polygons(on_faces: _NodesOfFaces, num_nodes: int) -> _SharedPolygons:
    """The pairs of faces with three nodes or more in common, unless these lie along an edge of one of them."""
    nodes = on_faces.nodes
    incidence = csr_array((np.ones(len(nodes.items), np.int32), nodes.items, nodes.starts), (nodes.length, num_nodes))
    in_common = triu(incidence @ incidence.T, 1, format="coo")
    pairs = np.column_stack(in_common.coords)[in_common.data >= 3]
    # The nodes of the face that has fewer are looked up in the other, which may have very many.
    pairs = np.take_along_axis(pairs, np.argsort(nodes.sizes[pairs], axis=1), axis=1)
    sizes = nodes.sizes[pairs[:, 0]]
    first = Ragged.of(sizes, runs(nodes.starts[pairs[:, 0]], sizes))
    found = places_in(nodes, pairs[first.owners, 1], nodes.items[first.items])
    both = [items.where(found >= 0) for items in (first, Ragged.of(sizes, found))]

    common_edges = [np.bitwise_and.reduceat(on_faces.edges[items.items], items.starts[:-1]) for items in both]
    overlapping = np.flatnonzero((common_edges[0] | common_edges[1]) == 0)
    first, second = (items.take(overlapping) for items in both)
    places = on_faces.places[first.items]
    rays = places - (np.add.reduceat(places, first.starts[:-1]) / first.sizes[:, None])[first.owners]
    around = np.lexsort((np.arctan2(rays[:, 1], rays[:, 0]), first.owners))
    items = Ragged(first.starts, first.items[around]), Ragged(first.starts, second.items[around])
    return _SharedPolygons(pairs[overlapping], items)


def _rest_of_faces(
    points: Floats, on_faces: _NodesOfFaces, shared: _SharedPolygons, faces: Ints, origin: Origin
) -> tuple[Ints, Ints]:
    """The triangles (t, 3) of what the shared polygons leave of `faces`, and the face (t,) of each.

    They are those of the Delaunay triangles of all nodes on the face that lie in no shared polygon.
    """
    polygons = Ragged.stacked(shared.items)
    hosts = shared.faces.T.ravel()
    polygons_of_faces = grouped(hosts, np.arange(len(hosts)), on_faces.nodes.length)
    # The edges of polygons that cover a face come in pairs, or else lie on its own edges.
    edges = edges_around(polygons)
    inner_edges = edges[(on_faces.edges[edges[:, 0]] & on_faces.edges[edges[:, 1]]) == 0]
    table = FaceTable(inner_edges, len(on_faces.edges))
    single = table.nodes[np.bincount(table.numbers) == 1, 0]
    uncovered = np.union1d(on_faces.nodes.owners[single], faces[polygons_of_faces.sizes[faces] == 0])

    all_triangles: list[Ints] = [np.empty((0, 3), np.int32)]
    for face in uncovered.tolist():
        first = int(on_faces.nodes.starts[face])
        nodes = on_faces.nodes.row(face)
        own_polygons = polygons.take(polygons_of_faces.row(face)).shifted(-first)
        triangles = _triangles_beside(on_faces.places[first : first + len(nodes)], own_polygons)
        if triangles is None:
            raise origin.error(
                f"near {place(points[nodes].mean(axis=0))}, cells cover a part of another cell's face, and do not "
                "match it. Remesh so that neighbouring cells share whole faces."
            )
        all_triangles.append(nodes[triangles])
    return np.concatenate(all_triangles), uncovered.repeat([len(triangles) for triangles in all_triangles[1:]])


def _triangles_beside(places: Floats, polygons: Ragged) -> Ints | None:
    """(t, 3): the Delaunay triangles of `places`, (n, 2), outside convex `polygons`. None if some reach into one."""
    triangles = Delaunay(places).simplices
    areas = _areas(places, Ragged.rows(triangles))
    polygons_at = csr_array(
        (np.ones(len(polygons.items)), (polygons.items, polygons.owners)), shape=(len(places), polygons.length)
    )
    a, b, c = (polygons_at[corners] for corners in triangles.T)
    holders = a * b * c
    polygon_areas = _areas(places, polygons)
    if (abs(areas @ holders - polygon_areas) > _SAME_AREA * polygon_areas).any():
        return None
    return triangles[(holders.sum(axis=1) == 0) & (areas > _NO_AREA)]


def _areas(places: Floats, polygons: Ragged) -> Floats:
    """(polygons,): the area of each, with its corners at `places`, (n, 2)."""
    x, y = (places[polygons.items] - places[polygons.items[polygons.starts[polygons.owners]]]).T
    after = following(polygons)
    return abs(np.bincount(polygons.owners, x * y[after] - y * x[after], polygons.length)) / 2
