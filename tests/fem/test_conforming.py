"""Meshes with hanging nodes become conforming ones of the same domain."""

from itertools import product

import numpy as np
import pytest
from cell_shapes import cell_arrays
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay
from scipy.stats import special_ortho_group
from shapes import grid

import fem2relu as f2r
from fem2relu.errors import MeshError
from fem2relu.fem.conforming import conforming
from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import numbered_blocks

SHAPES = ["triangle", "quad", "tetra", "wedge", "hexahedron", "pyramid"]
HALVES = {d: np.array(list(product((0, 1), repeat=d))) for d in (2, 3)}


def dim_of(shape):
    return 2 if shape in ("triangle", "quad") else 3


def tree(d, depth, is_cut, n=2):
    """The lower corners and the sizes of the leaves of a quadtree or octree on n^d boxes that fill the unit cube."""
    lows, size, leaves = np.indices((n,) * d).reshape(d, -1).T / n, 1 / n, []
    for level in range(depth + 1):
        cut = is_cut(lows + size / 2) & (level < depth)
        leaves.append((lows[~cut], np.full((len(lows[~cut]), d), size)))
        size /= 2
        lows = (lows[cut, None] + size * HALVES[d]).reshape(-1, d)
    return tuple(map(np.concatenate, zip(*leaves, strict=True)))


def filled(lows, sizes, shapes):
    """Points and cell blocks that fill the boxes, with the `shapes` in turn."""
    corners = []
    for i, shape in enumerate(shapes):
        points, cells = cell_arrays(shape, {"triangle": 3, "pyramid": 5, "wedge": 6, "hexahedron": 8}.get(shape, 4), 1)
        rows = np.s_[i :: len(shapes), None, None]
        corners.append((lows[rows] + sizes[rows] * points[cells]).reshape(-1, *points[cells].shape[1:]))
    flat = np.vstack([x.reshape(-1, lows.shape[1]) for x in corners])
    _, first, numbers = np.unique(flat.round(12), axis=0, return_index=True, return_inverse=True)
    tables = np.split(numbers, np.cumsum([x[..., 0].size for x in corners])[:-1])
    return flat[first], [
        (shape, table.reshape(x.shape[:2])) for shape, table, x in zip(shapes, tables, corners, strict=True)
    ]


def mended(points, tables, precision=2.3e-16, cracks=False):
    origin = Origin(precision=precision)
    result = conforming(points, numbered_blocks(tables), origin, cracks=cracks)
    (cells,) = [cell_block for cell_block in result.cell_blocks if cell_block.dim == points.shape[1]]
    assert np.array_equal(result.points[: len(points)], points)
    assert np.allclose(result.weights @ points, result.points, atol=1e-12)
    return f2r.Mesh(result.points, cells.nodes, origin=origin, cracks=cracks), cells.ids, result


def surface(mesh):
    """The measure of the boundary, from the volumes of its cells and their heights."""
    return mesh.dim * (mesh.volumes[:, None] * np.linalg.norm(mesh.gradients, axis=2))[mesh.neighbours < 0].sum()


def random_tree(d, rng):
    return tree(d, 5 - d, lambda x: rng.random(len(x)) < 0.35)


@pytest.mark.parametrize("shapes", [*([shape] for shape in SHAPES), SHAPES[:2], SHAPES[2:]], ids="+".join)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("seed", range(3))
def test_any_tree_in_any_position_is_mended(shapes, dtype, seed):
    d = dim_of(shapes[0])
    rng = np.random.default_rng(seed)
    points, tables = filled(*random_tree(d, rng), shapes)
    shuffle = rng.permutation(len(points))
    points = (points @ special_ortho_group.rvs(d, random_state=seed) + rng.normal(size=d))[np.argsort(shuffle)]
    points = points.astype(dtype).astype(float)
    tables = [(shape, shuffle[cells]) for shape, cells in tables]
    mesh, parents, _ = mended(points, tables, np.finfo(dtype).eps)
    assert (mesh.volumes.sum(), surface(mesh)) == pytest.approx((1, 2 * d), rel=1e-5)

    # The simplices of a parent have its centre of mass, which for a pyramid is not the mean of its corners.
    centres = np.vstack([points[cells].mean(axis=1) for _, cells in tables])
    moments = mesh.volumes[:, None] * (mesh.points[mesh.cells].mean(axis=1) - centres[parents])
    shifts = abs(np.array([np.bincount(parents, column) for column in moments.T]) / np.bincount(parents, mesh.volumes))
    assert "pyramid" in shapes or shifts.max() < 1e-5


@pytest.mark.parametrize("d", [2, 3])
def test_only_the_cells_with_a_hanging_node_get_a_centre_at_any_depth(d):
    lows, sizes = tree(d, 20, lambda x: (x == x.max()).all(axis=1) & (x.max() < 0.5) | (x == 0.25).all(axis=1), n=2)
    points, tables = filled(lows, sizes, ["quad" if d == 2 else "hexahedron"])
    mesh, parents, result = mended(points, tables)
    assert surface(mesh) == pytest.approx(2 * d)
    on_box = ((points[:, None] >= lows) & (points[:, None] <= lows + sizes)).all(axis=2)
    has_new_node = np.bincount(parents, (mesh.cells >= len(points)).any(axis=1)) > 0
    assert np.array_equal(has_new_node, on_box.sum(axis=0) > 2**d)
    assert f"Cut {has_new_node.sum()} cells" in result.note and "hanging nodes (the first is node" in result.note


@given(st.sampled_from(SHAPES), st.integers(0, 999))
def test_cells_may_cover_only_a_part_of_a_face(shape, seed):
    d = dim_of(shape)
    rng = np.random.default_rng(seed)
    lows, sizes = tree(d, 1, lambda x: rng.random(len(x)) < 0.5)
    kept = (sizes[:, 0] == 0.5) | (rng.random(len(lows)) < 0.8)
    voxels = np.zeros((6,) * d, int)
    for low, size in zip(4 * lows[kept] + 1, 4 * sizes[kept], strict=True):
        voxels[tuple(map(slice, low.astype(int), (low + size).astype(int)))] = 1
    try:
        mesh, _, _ = mended(*filled(lows[kept], sizes[kept], [shape]))
    except MeshError as error:
        assert "no node in common" in str(error)
        return
    assert mesh.volumes.sum() == pytest.approx(voxels.sum() / 4**d)
    assert surface(mesh) == pytest.approx(sum(abs(np.diff(voxels, axis=j)).sum() for j in range(d)) / 4 ** (d - 1))


def delaunay_of_grid(n):
    points = np.indices((n + 1,) * 3).reshape(3, -1).T / n
    cells = Delaunay(points).simplices
    return points, [("tetra", cells[abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]])) > 1e-12])]


def test_diagonals_that_cross_get_a_node():
    points, ((shape, cells),) = delaunay_of_grid(4)
    with pytest.raises(MeshError, match="clean_mesh"):
        f2r.Mesh(points, cells)
    mesh, _, result = mended(points, [(shape, cells)])
    assert (mesh.volumes.sum(), surface(mesh)) == pytest.approx((1, 6))
    assert "cut differently" in result.note


def test_nodes_hang_on_warped_faces():
    rng = np.random.default_rng(0)
    points, tables = filled(*random_tree(3, rng), ["hexahedron"])
    # The coarse grid is distorted, and all nodes follow its trilinear map.
    hats = np.maximum(1 - abs(2 * points[:, None] - np.indices((3, 3, 3)).reshape(3, -1).T), 0).prod(axis=2)
    moves = np.zeros((27, 3))
    moves[13] = 0.1, -0.07, 0.05
    mesh, _, _ = mended(points + hats @ moves, tables)
    assert (mesh.volumes.sum(), surface(mesh)) == pytest.approx((1, 6))


def two_blocks(shape, left, right):
    """The unit cube, whose two halves along x have their own numbers of boxes along each axis."""
    boxes = []
    for side, counts in enumerate([left, right]):
        size = np.array([0.5, 1, 1][: len(counts)]) / counts
        lows = np.indices(counts).reshape(len(counts), -1).T * size + side * np.eye(len(counts))[0] / 2
        boxes.append((lows, np.broadcast_to(size, lows.shape)))
    return filled(*map(np.concatenate, zip(*boxes, strict=True)), [shape])


@pytest.mark.parametrize("shape", SHAPES)
def test_sides_that_are_cut_in_other_ratios_and_directions_are_mended(shape):
    d = dim_of(shape)
    mesh, _, _ = mended(*two_blocks(shape, (1, 2, 3)[:d], (2, 3, 1)[:d]))
    assert (mesh.volumes.sum(), surface(mesh)) == pytest.approx((1, 2 * d))


@pytest.mark.parametrize("d", [2, 3])
def test_bodies_that_match_nowhere_are_refused_or_stay_apart(d):
    points, cells = grid(2, d)
    points = np.vstack([points, 0.3 * points + [1, 0.1, 0.15][:d]])
    tables = [("triangle" if d == 2 else "tetra", np.vstack([cells, cells + 3**d]))]
    with pytest.raises(MeshError, match=r"touch at \(1, .*match nowhere"):
        mended(points, tables)
    mesh, _, result = mended(points, tables, cracks=True)
    assert mesh.has_cracks and not result.note


@pytest.mark.parametrize("shape", ["triangle", "quad", "hexahedron"])
@pytest.mark.parametrize("seed", range(3))
def test_a_crack_stays_open_among_hanging_nodes(shape, seed):
    d = dim_of(shape)
    points, ((_, cells),) = filled(*random_tree(d, np.random.default_rng(seed)), [shape])
    is_doubled = (points[:, 0] > 0.5) & (points[:, 1] == 0.5)
    cells = cells + len(points) * (is_doubled[cells] & (points[cells, 1].mean(axis=1, keepdims=True) < 0.5))
    used, cells = np.unique(cells, return_inverse=True)
    mesh, _, _ = mended(np.vstack([points, points])[used], [(shape, cells)], cracks=True)
    assert mesh.has_cracks and surface(mesh) == pytest.approx(2 * d + 1)


def test_a_quad_that_is_not_convex_and_a_collapsed_one():
    points = np.array([[0, 0], [4, 0], [0.5, 0.5], [0, 4], [2, 0], [2, -1]], float)
    mesh, _, _ = mended(points, [("quad", np.array([[0, 1, 2, 3], [0, 5, 4, 4], [4, 5, 5, 1]]))])
    assert mesh.volumes.sum() == pytest.approx(4)


@pytest.mark.parametrize("shape", ["quad", "tetra", "hexahedron"])
def test_named_facets_are_cut_with_their_cells(shape):
    d = dim_of(shape)
    points, tables = filled(*random_tree(d, np.random.default_rng(1)), [shape])
    cells = tables[0][1]
    # The sides on the plane x = 0, and those that the cells to the left have on the plane x = 1/2.
    corners = {"quad": 2, "tetra": 3, "hexahedron": 4}[shape]
    is_on = np.isin(points[cells, 0], [0]), (points[cells, 0] == 0.5) & (points[cells, 0].min(axis=1) < 0.5)[:, None]
    walls = [cells[on & (on.sum(axis=1) == corners)[:, None]].reshape(-1, corners) for on in is_on]
    if shape == "hexahedron":
        walls = [wall[:, [0, 1, 3, 2]] for wall in walls]
    facet_shape = {2: "line", 3: "triangle", 4: "quad"}[corners]
    mesh, _, result = mended(points, [*tables, *((facet_shape, wall) for wall in walls)])
    (facets,) = [cell_block for cell_block in result.cell_blocks if cell_block.dim == d - 1]
    for x, is_own in (0, facets.ids < len(cells) + len(walls[0])), (0.5, facets.ids >= len(cells) + len(walls[0])):
        f2r.Mesh(mesh.points, mesh.cells, boundaries={"wall": facets.nodes[is_own]})
        at = mesh.points[facets.nodes[is_own]]
        assert (at[..., 0] == x).all()
        assert abs(np.linalg.det(at[:, 1:, 1:] - at[:, :1, 1:])).sum() == pytest.approx(d - 1)


@pytest.mark.parametrize("shape", ["triangle", "quad", "tetra", "hexahedron", "delaunay"])
def test_the_solver_converges_at_the_full_rate(shape):
    d = dim_of(shape)
    exact = "exp(x) * sin(2 * y)" + " * cos(z)" * (d == 3)
    errors = []
    for n in {"triangle": (8, 16), "quad": (8, 16), "delaunay": (6, 12)}.get(shape, (3, 6)):
        chessboard = tree(d, 4 - d, lambda x, n=n: np.floor(n * x).sum(axis=1) % 3 == 0, n)
        mesh, _, _ = mended(*(delaunay_of_grid(n) if shape == "delaunay" else filled(*chessboard, [shape])))
        u = f2r.solve(mesh, source=f"{d + 1} * {exact}", dirichlet=exact)
        errors.append([u.error(exact), u.error(exact, "h1")])
    assert np.log2(np.divide(*errors)) == pytest.approx([2, 1], abs=0.15)
