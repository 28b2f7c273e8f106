"""Is this a conforming mesh? Every test is relative to the cells at hand, so no scale or grading is refused."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import LimitError, MeshError
from fem2relu.fem.cracks import Cracks, are_tied
from fem2relu.fem.origin import Origin
from fem2relu.geometry.barycentric import coordinates, flatness
from fem2relu.geometry.contact import touching
from fem2relu.geometry.near_pairs import FacesToPair, near_pairs
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.topology import FaceTable, facet_hosts
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, frozen, offsets
from fem2relu.support.checks import as_floats
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import place

#: A cube takes d! simplices, so even the coarsest meshes grow out of reach in higher dimensions.
MAX_DIM = 6
#: Cells and their corners are counted in int32, and the maps of this many tetrahedra already take 6 GB.
MAX_CELLS = 50_000_000
#: Squares and volumes of lengths up to this, and down to its inverse, neither overflow nor vanish in 1D to 3D.
MAX_LENGTH = 1e90
#: A cell is flat if rounding its corners could change its height by this share.
FLAT = 1 / 16

# A hanging node may miss its facet by this many units of the stored precision, as it and the facet were both rounded.
_STORED_ROUNDINGS = 4
# But it may miss by at most this share of a cell's height, or coarse storage would make fine cells count as touching.
_MAX_SLACK = 1e-3
# The two sides of a crack may always sink into each other by this share of a cell, as meshers compute them separately.
_LEAST_CRACK_SLACK = 1e-9

_REMESH = "Remesh so that neighbouring cells share whole faces."
_MEND = "Make the mesh with clean_mesh or read_mesh, which cut the cells around such nodes."


class _NodesOnCells(NamedTuple):
    """n boundary nodes, each with a cell on whose boundary it lies without being one of its corners."""

    nodes: Ints
    cells: Ints
    #: (n, d + 1): marks the corners of the least face of the cell that holds the node.
    face_corners: Bools


def checked_arrays(points: ArrayLike, cells: ArrayLike, origin: Origin) -> tuple[Floats, Ints]:
    """Read-only copies, float64 (n, d) and int64 (m, d + 1), if the shapes, coordinates and indices are in order."""
    x = as_floats(points, "The points")
    if x.ndim == 1:
        x = x[:, None]
    corners = _as_integers(cells, origin)
    if x.ndim != 2 or corners.ndim != 2 or not corners.size or corners.shape[1] != x.shape[1] + 1:
        raise origin.error(
            f"points of shape {x.shape} and cells of shape {corners.shape} are no simplicial mesh. "
            "Give points as (n, d) and at least one cell as (m, d + 1): transpose scikit-fem's arrays, "
            "and drop the z column of a flat mesh."
        )
    dim = x.shape[1]
    if not 1 <= dim <= MAX_DIM or len(corners) > MAX_CELLS:
        raise LimitError(
            f"The mesh has {len(corners):,} cells in {dim} dimensions. The limits are {MAX_CELLS:,} and {MAX_DIM}."
        )
    if corners.min() < 0 or corners.max() >= len(x):
        cell, corner = np.argwhere((corners < 0) | (corners >= len(x)))[0]
        raise origin.error(
            f"{origin.cell(cell)} refers to point {corners[cell, corner]}, but there are {len(x)} points. "
            "Indices must count from 0."
        )
    if not abs(x).max() <= MAX_LENGTH:  # NaN fails this test too.
        is_in_range = (abs(x) <= MAX_LENGTH).all(axis=1)
        node = origin.node(int(is_in_range.argmin()), x)
        raise origin.error(f"{node} is not finite, or past {MAX_LENGTH:g}. Correct its coordinates.")
    return frozen(np.array(x, order="C")), frozen(np.array(corners, np.int64, order="C"))


def _as_integers(cells: ArrayLike, origin: Origin) -> Ints:
    """`cells` as an array of integers. Floats are taken if they are whole."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iu":
        return cells
    numbers = as_floats(cells, "The cells")
    if not (np.isfinite(numbers) & (numbers == np.rint(numbers))).all():
        raise origin.error("the cells must hold whole numbers: the indices of their corners in the points.")
    return numbers.astype(np.int64)


def validated(points: Floats, cells: Ints, origin: Origin, may_have_cracks: bool) -> tuple[SortedMesh, Cracks | None]:
    """The sorted mesh of checked arrays, if it has no unused node, no flat cell, no overlap and no hanging node.

    With it come its cracks, if it has any.
    """
    mesh = SortedMesh(points, cells)
    _refuse_unused_nodes(mesh, origin, points)
    _refuse_flat_cells(mesh, origin)
    _refuse_folds(mesh, origin)
    if may_have_cracks:
        return mesh, _checked_cracks(mesh, origin, points)
    for found in _nodes_on_cells(mesh, origin):
        if len(found.nodes):
            raise _hanging_node_error(mesh, origin, points, found, 0)
    for facets, cells in _facets_on_cells(mesh):
        _refuse_overlaps(mesh, origin, facets, cells)
    return mesh, None


def refuse_false_facets(mesh: SortedMesh, boundaries: Mapping[str, Ints], origin: Origin) -> None:
    """Refuse a row of a named boundary that is no facet of any cell. The rows hold nodes in the given numbering."""
    if not any(len(facets) for facets in boundaries.values()):
        return
    rows = np.concatenate(list(boundaries.values()))
    hosts, _ = facet_hosts(mesh.cells, mesh.node_rank[rows], len(mesh.points))
    if (hosts < 0).any():
        first = int((hosts < 0).argmax())
        starts = offsets([len(facets) for facets in boundaries.values()])
        number = int(np.searchsorted(starts, first, side="right")) - 1
        raise origin.error(
            f"row {first - starts[number]} of the boundary {list(boundaries)[number]!r} has the nodes "
            f"{rows[first].tolist()}, which are no facet of any cell. Give rows such as those of mesh.boundary_facets, "
            "or choose them with mesh.with_boundaries."
        )


def _refuse_unused_nodes(mesh: SortedMesh, origin: Origin, given_points: Floats) -> None:
    if len(mesh.points) < len(given_points):
        node = origin.node(int(mesh.node_rank.argmin()), given_points)
        raise origin.error(f"{node} belongs to no cell. Remove such points, as read_mesh does.")


def _refuse_flat_cells(mesh: SortedMesh, origin: Origin) -> None:
    """Refuse cells whose height is lost in the rounding of their corners, or too small to compute with."""
    is_too_thin = mesh.steepness > MAX_LENGTH
    # The largest coordinate of the whole mesh gives a cheap upper bound on the flatness, which clears most cells.
    is_cleared = EPS * abs(mesh.points).max() * mesh.steepness < FLAT
    suspects = np.flatnonzero(is_too_thin | ~is_cleared)
    has_volume = flatness(mesh.maps[suspects], mesh.points[mesh.cells[suspects]]) < FLAT
    flat = suspects[is_too_thin[suspects] | ~has_volume]
    if len(flat):
        first = flat[mesh.cell_order[flat].argmin()]
        more = f" So are {len(flat) - 1:,} more." if len(flat) > 1 else ""
        raise origin.error(
            f"{origin.cell(mesh.cell_order[first])} near {_centre(mesh, first)} is degenerate: it has no volume, "
            f"within rounding.{more} Remove such cells, or remesh."
        )


def _refuse_folds(mesh: SortedMesh, origin: Origin) -> None:
    first, second = mesh.adjacency.clash
    if first >= 0:
        cause = "they lie on the same side of a shared face, so one is folded or repeated"
        raise _overlap_error(mesh, origin, first, second, cause)


def _checked_cracks(mesh: SortedMesh, origin: Origin, given_points: Floats) -> Cracks | None:
    """Where cells touch without sharing their nodes, if they do anywhere. Overlaps and hanging nodes are refused."""
    if mesh.dim > 3:
        raise LimitError(f"A mesh may have cracks in up to three dimensions, not {mesh.dim}.")
    found = _NodesOnCells(*map(np.concatenate, zip(*_nodes_on_cells(mesh, origin), strict=True)))
    num_nodes = len(mesh.points)
    face_nodes = np.where(found.face_corners, mesh.cells[found.cells], num_nodes)
    faces = FaceTable(face_nodes, num_nodes + 1)
    corners = Ragged.rows(faces.nodes).where(faces.nodes.ravel() < num_nodes)
    is_twin = found.face_corners.sum(axis=1) == 1
    hangs = ~is_twin & are_tied(corners, faces.numbers, found.nodes, mesh.boundary.nodes, num_nodes)
    if hangs.any():
        raise _hanging_node_error(mesh, origin, given_points, found, int(hangs.argmax()))

    cells_touch = len(found.nodes) > 0
    for facets, cells in _facets_on_cells(mesh):
        cells_touch = True
        deep = _reaching_into(mesh, origin, facets, cells)
        _refuse_overlaps(mesh, origin, facets[deep], cells[deep])
    if not cells_touch:
        return None
    coincident = np.column_stack([found.nodes, face_nodes.min(axis=1)])[is_twin]
    return Cracks.of(mesh.node_order[found.nodes], mesh.node_order[coincident], num_nodes)


def _nodes_on_cells(mesh: SortedMesh, origin: Origin) -> Iterator[_NodesOnCells]:
    """In batches, the nodes that lie on a boundary facet of which they are no corner, within the stored precision."""
    nodes = mesh.boundary_nodes
    x = mesh.points[nodes]
    stars = mesh.stars.take(nodes)
    least_heights = 1 / np.maximum.reduceat(mesh.steepness[stars.items], stars.starts[:-1])
    slack = np.minimum(_STORED_ROUNDINGS * origin.precision * abs(x).max(axis=1), _MAX_SLACK * least_heights)

    nodes_and_facets = FacesToPair(
        mesh, nodes[:, None].astype(np.int32), slack, mesh.boundary.nodes, mesh.boundary.cells
    )
    for rows, facets in near_pairs(nodes_and_facets, mesh.boundary_tree):
        is_foreign = (mesh.boundary.nodes[facets] != nodes[rows, None]).all(axis=1)
        rows = rows[is_foreign]
        facets = facets[is_foreign]

        cells = mesh.boundary.cells[facets]
        barycentric = coordinates(mesh.maps, cells, x[rows])
        tolerances = np.minimum(slack[rows, None] * abs(mesh.gradients[cells]).sum(axis=2), _MAX_SLACK)
        is_in_cell = (barycentric >= -tolerances).all(axis=1)
        is_zero = barycentric <= tolerances
        is_on_facet = is_in_cell & is_zero[np.arange(len(rows)), mesh.boundary.corners[facets]]
        yield _NodesOnCells(nodes[rows[is_on_facet]], cells[is_on_facet], ~is_zero[is_on_facet])


def _hanging_node_error(
    mesh: SortedMesh, origin: Origin, given_points: Floats, found: _NodesOnCells, row: int
) -> MeshError:
    """The error for one row of `found`."""
    cell = found.cells[row]
    hanging = origin.node(mesh.node_order[found.nodes[row]], given_points)
    face_nodes = mesh.cells[cell, found.face_corners[row]]
    if len(face_nodes) == 1:
        twin = origin.node(mesh.node_order[face_nodes[0]], given_points)
        return origin.error(
            f"{hanging} and {twin} coincide, so the mesh does not conform. Join them, as read_mesh does, "
            "or pass cracks=True if they lie on a crack."
        )
    face = "an edge" if len(face_nodes) == 2 else "a face"
    return origin.error(
        f"hanging {hanging} lies inside {face} of {origin.cell(mesh.cell_order[cell])}, "
        f"so the mesh does not conform. {_MEND if mesh.dim <= 3 and not origin.name else _REMESH}"
    )


def _facets_on_cells(mesh: SortedMesh) -> Iterator[tuple[Ints, Ints]]:
    """In batches that are not empty, the pairs of a boundary facet and a cell that meet beyond their shared face.

    With no folds, the number of cells over a point changes only at the boundary, so every overlap shows there.
    """
    boundary = mesh.boundary
    no_slack = np.zeros(len(boundary.nodes))
    facets_and_cells = FacesToPair(mesh, boundary.nodes, no_slack, mesh.cells, np.arange(len(mesh.cells)))
    for facets, cells in near_pairs(facets_and_cells, mesh.cell_tree):
        meeting = touching(mesh.points, boundary.nodes, mesh.cells, mesh.maps, (facets, cells))
        if len(meeting):
            yield facets[meeting], cells[meeting]


def _reaching_into(mesh: SortedMesh, origin: Origin, facets: Ints, cells: Ints) -> Ints:
    """The pairs in which the facet still meets the cell when it is drawn into its own cell, past all rounding."""
    own_cells = mesh.boundary.cells[facets]
    corners = mesh.points[mesh.boundary.nodes[facets]]
    rounding = _STORED_ROUNDINGS * origin.precision * abs(corners).max(axis=(1, 2)) * mesh.steepness[own_cells]
    # The centre lies 1 / (d + 1) of the height above each facet.
    shares = (mesh.dim + 1) * rounding.clip(_LEAST_CRACK_SLACK, FLAT)
    centres = mesh.points[mesh.cells[own_cells]].mean(axis=1, keepdims=True)
    drawn_in = (corners + shares[:, None, None] * (centres - corners)).reshape(-1, mesh.dim)
    new_facets = np.arange(len(drawn_in), dtype=np.int32).reshape(-1, mesh.dim) + np.int32(len(mesh.points))
    pairs = np.arange(len(facets), dtype=np.int32), cells
    return touching(np.concatenate([mesh.points, drawn_in]), new_facets, mesh.cells, mesh.maps, pairs)


def _refuse_overlaps(mesh: SortedMesh, origin: Origin, facets: Ints, cells: Ints) -> None:
    """Refuse the first of these pairs of a boundary facet and a cell, if there is one."""
    if len(facets):
        cause = "they meet in more than a shared face, so the mesh does not conform"
        if mesh.dim == 3 and not origin.name:
            cause += ". If only the diagonals of a face cross there, clean_mesh mends that"
        raise _overlap_error(mesh, origin, mesh.boundary.cells[facets[0]], cells[0], cause)


def _overlap_error(mesh: SortedMesh, origin: Origin, cell: int, other: int, cause: str) -> MeshError:
    first, second = sorted(mesh.cell_order[[cell, other]])
    return origin.error(
        f"{origin.cell(first)} and {origin.cell(second)} overlap near {_centre(mesh, cell)}: {cause}. {_REMESH}"
    )


def _centre(mesh: SortedMesh, cell: int) -> str:
    """The centre of a cell, as messages show it."""
    return place(mesh.points[mesh.cells[cell]].mean(axis=0))
