"""Cutting polyhedra into tetrahedra from the centres of their faces and from a centre that sees all of those."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIDES
from fem2relu.geometry.topology import FaceTable, first_equal
from fem2relu.io.contents.grouping import rows_by_number
from fem2relu.io.contents.raw_mesh import Polyhedra
from fem2relu.io.meshes.centres import Centres
from fem2relu.io.meshes.polygons import Refusal, blocks_by_size, cut_polygons, without_collapsed_edges
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, batches
from fem2relu.support.ragged import Ragged

# A centre must keep this share of the cell's mean thickness away from the plane of every triangle.
_LEAST_HEIGHT_SHARE = 1e-3
# The solid angles of the triangles that a centre sees add up to a full sphere within this.
_ANGLE_TOLERANCE = 1e-6
# In a cell of radius 1, an area or a volume below this is rounding.
_ZERO = 64 * EPS
# A typical polyhedron has about this many coordinates in its triangles.
_COORDINATES_PER_CELL = 512


class CutPolyhedra(NamedTuple):
    """Pieces with the ids of the cells that they were cut from, and the new nodes that they need."""

    #: Tetrahedra, and pyramids on the faces that stay whole.
    cones: list[CellBlock]
    facets: CellBlock
    #: They are numbered on from the last point.
    centres: Centres


def as_polyhedra(cell_block: CellBlock) -> Polyhedra:
    """Solid cells of a fixed shape, by the corners of their sides."""
    sides = SIDES[cell_block.shape]
    count = len(cell_block.ids)
    faces = Ragged.of(np.tile([len(side) for side in sides], count), cell_block.nodes[:, np.concatenate(sides)])
    return Polyhedra(cell_block.ids, Ragged.rows(np.arange(faces.length).reshape(count, -1)), faces)


def cut_polyhedra(
    points: Floats,
    polyhedra: Polyhedra,
    refusal: Refusal,
    facets: Sequence[CellBlock] = (),
    neighbours: Sequence[CellBlock] = (),
) -> CutPolyhedra:
    """The cones of the cells, and the triangles of `facets`, which are given by their corners. They conform.

    A quad that a polyhedron shares with one of the uncut cells `neighbours` stays whole, and so bilinear.
    """
    cell_faces = polyhedra.faces_of_cells
    nodes_of_faces = polyhedra.nodes_of_faces.take(cell_faces.items)
    face_count = nodes_of_faces.length
    polygons = Ragged.stacked([nodes_of_faces, *(Ragged.rows(cell_block.nodes) for cell_block in facets)])
    polygon_ids = np.concatenate([polyhedra.ids[cell_faces.owners], *(cell_block.ids for cell_block in facets)])

    def face_refusal(polygon: int, fault: str, nodes: Ints) -> MeshError:
        return refusal(polygon_ids[polygon], f"has a face that {fault}", nodes)

    triangles, triangles_of_polygons, face_centres = _cut_alike(points, polygons, face_refusal)
    starts = triangles_of_polygons.starts
    surfaces = Ragged(starts[cell_faces.starts], triangles_of_polygons.items[: starts[face_count]])
    cell_nodes = Ragged(nodes_of_faces.starts[cell_faces.starts], nodes_of_faces.items).as_sets(len(points))
    cell_centres = Centres.means(cell_nodes)
    with_face_centres = np.vstack([points, face_centres.of(points)])

    _move_centres_inside(cell_centres, with_face_centres, triangles, surfaces, polyhedra.ids, refusal)

    apexes = len(with_face_centres) + np.arange(surfaces.length)
    whole = _shared_quads(nodes_of_faces, neighbours, len(points))
    owners = cell_faces.owners[whole]
    bases = nodes_of_faces.take(whole).items.reshape(-1, 4)
    is_seen = _sees_quads(points[bases], cell_centres.take(owners).of(points))
    pyramids = CellBlock("pyramid", np.column_stack([bases, apexes[owners]]), polyhedra.ids[owners]).select(is_seen)
    cut = surfaces.where(~np.isin(triangles_of_polygons.owners[: starts[face_count]], whole[is_seen]))
    tetrahedra = CellBlock(
        "tetra", np.column_stack([triangles[cut.items], apexes[cut.owners]]), polyhedra.ids[cut.owners]
    )
    on_facets = slice(starts[face_count], None)
    facet_ids = polygon_ids[triangles_of_polygons.owners[on_facets]]
    return CutPolyhedra(
        [tetrahedra, pyramids],
        CellBlock("triangle", triangles[triangles_of_polygons.items[on_facets]], facet_ids),
        Centres.stacked([face_centres, cell_centres]),
    )


def _move_centres_inside(
    centres: Centres, points: Floats, triangles: Ints, surfaces: Ragged, ids: Ints, refusal: Refusal
) -> None:
    """Change the weights of each centre that does not see its cell's `surfaces`, which are rows of `triangles`."""
    means = centres.of(points)
    for batch in batches(surfaces.length, _COORDINATES_PER_CELL):
        cells = np.arange(*batch.indices(surfaces.length))
        surface = surfaces.take(cells)
        for cell in cells[~_sees_all(points[triangles[surface.items]], surface.owners, means[cells])]:
            nodes = centres.around.row(cell)
            weights = _best_centre(points, triangles[surfaces.row(cell)], nodes)
            if weights is None:
                fault = "is twisted, or not closed, or so far from convex that no point inside sees all of its faces"
                raise refusal(ids[cell], fault, nodes)
            centres.weights[centres.around.starts[cell] : centres.around.starts[cell + 1]] = weights


def _sees_quads(quads: Floats, centres: Floats) -> Bools:
    """(quads,): marks those, given as (quads, 4, 3), that their point of `centres` sees from one side."""
    rays = quads - centres[:, None]
    volumes = np.vecdot(np.cross(np.roll(rays, 1, axis=1), rays), np.roll(rays, -1, axis=1))
    return (volumes.min(axis=1) > 0) | (volumes.max(axis=1) < 0)


def _shared_quads(faces: Ragged, cell_blocks: Sequence[CellBlock], point_count: int) -> Ints:
    """The numbers of the `faces` that are a side with four corners of one of the cells."""
    quads = np.flatnonzero(faces.sizes == 4)
    sides = [block.nodes[:, side] for block in cell_blocks for side in SIDES[block.shape] if len(side) == 4]
    if not sides:
        return quads[:0]
    return quads[FaceTable(np.concatenate(sides), point_count).find(faces.take(quads).items.reshape(-1, 4)) >= 0]


def _cut_alike(points: Floats, polygons: Ragged, refusal: Refusal) -> tuple[Ints, Ragged, Centres]:
    """Triangles (t, 3), the rows of those for each polygon, and the centres that they use.

    Polygons with the same nodes get the same triangles.
    """
    originals = np.arange(polygons.length)
    distinct = []
    for cell_block in without_collapsed_edges(blocks_by_size("polygon", polygons, np.arange(polygons.length))):
        originals[cell_block.ids] = cell_block.ids[first_equal(cell_block.nodes)]
        distinct.append(cell_block.select(originals[cell_block.ids] == cell_block.ids))
    cut, centres = cut_polygons(points, distinct, refusal, from_centres=True)
    _, triangles, owners = cut[0] if cut else ("", np.empty((0, 3), np.int64), np.empty(0, np.int64))
    rows = rows_by_number(owners, polygons.length)
    return triangles, rows.take(originals), centres


def _sees_all(triangles: Floats, owners: Ints, centres: Floats) -> Bools:
    """(cells,): marks those whose centre sees each of their `triangles` (t, 3, 3) from inside, and those that are flat.

    `owners` (t,) are the rising cells of the triangles. These may run either way round.
    """
    count = len(centres)
    rays = triangles - centres[owners, None]
    lengths = np.linalg.norm(rays, axis=2)
    radii = np.zeros(count)
    np.maximum.at(radii, owners, lengths.max(axis=1))
    a, b, c = np.moveaxis(rays / radii[owners, None, None].clip(min=np.finfo(float).tiny), 1, 0)
    normals = np.cross(b - a, c - a)
    areas = np.linalg.norm(normals, axis=1)
    volumes = abs(np.vecdot(a, normals))
    total_volumes = np.bincount(owners, volumes, count)
    thicknesses = total_volumes / np.bincount(owners, areas, count).clip(min=_ZERO)
    is_grazed = (areas > _ZERO) & (volumes < _LEAST_HEIGHT_SHARE * thicknesses[owners] * areas)

    # The formula of van Oosterom and Strackee. Triangles that hide each other cover more than the sphere.
    la, lb, lc = (np.linalg.norm(ray, axis=1) for ray in (a, b, c))
    angles = 2 * np.arctan2(volumes, la * lb * lc + np.vecdot(a, b) * lc + np.vecdot(b, c) * la + np.vecdot(c, a) * lb)
    covers_once = abs(np.bincount(owners, angles, count) - 4 * np.pi) < _ANGLE_TOLERANCE
    return (covers_once & (np.bincount(owners, is_grazed, count) == 0)) | (total_volumes <= _ZERO)


def _best_centre(points: Floats, triangles: Ints, nodes: Ints) -> Floats | None:
    """The weights of one cell's `nodes` in the point that lies deepest behind all its triangles. None if none does."""
    from scipy.optimize import linprog

    middle = points[nodes].mean(axis=0)
    radius = abs(points[nodes] - middle).max()
    local_nodes = (points[nodes] - middle) / radius
    corners = (points[_running_alike(triangles)] - middle) / radius
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals *= np.sign(np.vecdot(normals, corners[:, 0]).sum())
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=_ZERO)
    # The unknowns are the weights and the depth, none of them negative.
    result = linprog(
        np.r_[np.zeros(len(nodes)), -1],
        A_ub=np.column_stack([normals @ local_nodes.T, np.linalg.norm(normals, axis=1)]),
        b_ub=np.vecdot(normals, corners[:, 0]),
        A_eq=[np.r_[np.ones(len(nodes)), 0]],
        b_eq=[1],
    )
    if not result.success:
        return None
    weights: Floats = result.x[:-1] / result.x[:-1].sum()
    return weights if _sees_all(corners, np.zeros(len(corners), int), (weights @ local_nodes)[None])[0] else None


def _running_alike(triangles: Ints) -> Ints:
    """The triangles of one closed surface, turned so that neighbours run through their common edge in opposite ways."""
    rows = triangles.tolist()
    at_edge = defaultdict(list)
    for number, row in enumerate(rows):
        for edge in _edges(row):
            at_edge[frozenset(edge)].append(number)
    reached = {0}
    waiting = [0]
    while waiting:
        for edge in _edges(rows[waiting.pop()]):
            for other in set(at_edge[frozenset(edge)]) - reached:
                if edge in _edges(rows[other]):
                    rows[other].reverse()
                reached.add(other)
                waiting.append(other)
    return np.array(rows)


def _edges(triangle: list[int]) -> list[tuple[int, int]]:
    return [(triangle[corner - 1], triangle[corner]) for corner in range(3)]
