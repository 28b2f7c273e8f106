import pickle

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from oracles import barycentric, depth_in_cells
from scipy.spatial import ConvexHull
from shapes import HARD

import fem2relu as f2r
from fem2relu.fem.origin import Origin

SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
TETRAHEDRON = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_order_is_kept_and_arrays_are_read_only_copies():
    points, cells = shapes.delaunay(50)
    mesh = f2r.Mesh(points, cells)
    assert np.array_equal(mesh.points, points) and np.array_equal(mesh.cells, cells)
    assert points.flags.writeable and not mesh.points.flags.writeable
    assert np.array_equal(pickle.loads(pickle.dumps(mesh)).cells, cells)
    assert mesh.volumes.sum() == pytest.approx(ConvexHull(points).volume)


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        (SQUARE, [[0, 1, 2], [0, 2, 4]], "Cell 1 refers to point 4"),
        (SQUARE, [[0, 1, 2], [0, 2, -1]], "Cell 1 refers to point -1"),
        (SQUARE, [[0, 1, 2.5]], "whole numbers"),
        (SQUARE, [[0, 1, 2], [0, 2]], "array of real numbers"),
        (SQUARE, [[0, 1, 2, 3]], "no simplicial mesh"),
        (SQUARE, [], "no simplicial mesh"),
        (SQUARE, [[0, 1, 2]], r"Node 3 at \(0, 1\) belongs to no cell"),
        ([[0, 0], [1, np.nan], [0, 1]], [[0, 1, 2]], "Node 1 .* not finite"),
        ([*SQUARE, [0.3, 0.3]], [[0, 1, 2], [0, 2, 3], [0, 4, 2]], "Cell 2 .* degenerate"),
        (SQUARE, [[0, 1, 2], [0, 3, 3]], "Cell 1 .* degenerate"),
        (SQUARE, [[0, 1, 2], [0, 1, 3]], "Cell 0 and cell 1 overlap.*folded"),
        (SQUARE, [[0, 1, 2], [0, 2, 3], [2, 1, 0]], "Cell 0 and cell 2 overlap.*repeated"),
        ([*SQUARE, [0.5, 0.5]], [[0, 1, 2], [0, 4, 3], [4, 2, 3]], "node 4 .* inside an edge of cell 0"),
        ([*SQUARE, [0, 0]], [[0, 1, 2], [4, 2, 3]], "coincide"),
        ([[0, 0], [4, 0], [0, 4], [1, 1], [2, 1], [1, 2]], [[0, 1, 2], [3, 4, 5]], "Cell 0 and cell 1 overlap"),
        ([[0, 0], [6, 0], [3, 5], [0, 3], [6, 3], [3, -2]], [[0, 1, 2], [3, 4, 5]], "Cell 0 and cell 1 overlap"),
        ([[0, 0], [4, 0], [0, 4], [3, 2], [2, 3]], [[0, 1, 2], [0, 3, 4]], "Cell 0 and cell 1 overlap"),
        ([0, 2, 1, 3], [[0, 1], [2, 3]], "Cell 0 and cell 1 overlap"),
        ([*TETRAHEDRON, [0.2, 0.2, 0], [0, 0, -1]], [[0, 1, 2, 3], [0, 1, 4, 5]], "node 4 .* inside a face of cell 0"),
        # The two halves of a square face are cut along different diagonals.
        (
            [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, -1]],
            [[0, 1, 2, 4], [0, 2, 3, 4], [0, 1, 3, 5], [1, 2, 3, 5]],
            "does not conform",
        ),
    ],
)
def test_invalid_meshes_are_refused_with_the_place(points, cells, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        f2r.Mesh(points, cells)


def test_a_patch_that_winds_twice_is_refused():
    angles, ring = np.arange(7) * 4 * np.pi / 7, 1 + np.arange(7)
    points = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])
    with pytest.raises(f2r.Fem2ReluError, match="overlap"):
        f2r.Mesh(points, np.column_stack([0 * ring, ring, np.roll(ring, 1)]))


def test_errors_use_the_files_numbering_and_precision():
    origin = Origin("plate.msh", np.array([10, 11, 12, 13, 412]), np.array([87, 88, 89]), precision=1e-6)
    with pytest.raises(f2r.Fem2ReluError, match=r"plate\.msh: hanging node 412 at .* edge of cell 87"):
        f2r.Mesh([*SQUARE, [0.333333, 0.3333334]], [[0, 1, 2], [0, 4, 3], [4, 2, 3]], origin=origin)


@given(st.integers(2, 3), st.integers(0, 1000))
def test_moving_a_node_past_its_neighbours_is_refused(dim, seed):
    points, cells = shapes.grid(4, dim)
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=dim)
    points[rng.choice(np.flatnonzero((points % 1 > 0).all(1)))] += 0.5 * direction / np.linalg.norm(direction)
    with pytest.raises(f2r.Fem2ReluError, match="overlap"):
        f2r.Mesh(points, cells)


@pytest.mark.parametrize("name", [name for name in HARD if "interval" not in name])
def test_convexity_agrees_with_convex_hulls(name):
    points, cells = HARD[name]()
    volumes = abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]])) / [2, 6][points.shape[1] - 2]
    patches = [(cells == node).any(1) for node in range(len(points))]
    convex = [ConvexHull(points[cells[p].ravel()]).volume < volumes[p].sum() * (1 + 1e-12) for p in patches]
    found = f2r.Mesh(points, cells).convexity()
    assert found.nonconvex_nodes.tolist() == np.flatnonzero(np.logical_not(convex)).tolist()
    assert found.locally_convex == all(convex)


def test_convexity_measures_a_small_dent():
    points, cells = shapes.grid(2)
    points[3, 1] = 1e-9
    assert f2r.Mesh(points, cells).convexity().defects[3] == pytest.approx(4e-9, rel=1e-3)


@pytest.mark.parametrize("make", [*HARD.values(), lambda: shapes.graded(600, 1e-25), shapes.boundary_layer])
def test_point_location(make):
    points, cells = make()
    mesh, rng = f2r.Mesh(points, cells), np.random.default_rng(0)
    inside = shapes.sample(points, cells, 2000, rng)[0]
    found, weights = mesh.locate(inside)
    assert found.min() >= 0
    assert abs(weights - barycentric(points, cells[found], inside)).max() < 1e-8 and weights.min() > -1e-8
    anywhere = points.min(0) + np.ptp(points, axis=0) * rng.uniform(-0.2, 1.2, (100, mesh.dim))
    assert np.array_equal(mesh.locate(anywhere)[0] >= 0, depth_in_cells(points, cells, anywhere).max(1) >= 0)


def test_named_parts():
    mesh = f2r.Mesh(*shapes.grid(3, 3)).with_boundaries({"top": lambda x: x[:, 2] == 1})
    mesh = mesh.with_regions({"<low>": lambda x: x[:, 2] < 1 / 3})
    assert mesh.boundaries["top"].shape == (18, 3) and (mesh.points[mesh.boundary("top"), 2] == 1).all()
    assert len(mesh.region("<low>")) == 54
    assert "&lt;low&gt;" in mesh._repr_html_()
    with pytest.raises(f2r.Fem2ReluError, match="Did you mean 'top'"):
        mesh.boundary("Top")
    with pytest.raises(f2r.Fem2ReluError, match="no boundary facet"):
        mesh.with_boundaries({"nowhere": lambda x: x[:, 0] > 5})


@pytest.mark.parametrize("dim", [2, 3])
def test_the_rows_of_a_boundary_must_be_facets(dim):
    points, cells = shapes.grid(2, dim)
    inner_and_outer = np.vstack([cells[:, 1:], cells[:, :-1][:, ::-1]])
    assert len(f2r.Mesh(points, cells, boundaries={"all": inner_and_outer, "none": []}).refined().boundary("all"))
    for row in [0, *range(len(points) - dim + 1, len(points))], [1] * dim:
        with pytest.raises(f2r.Fem2ReluError, match=r"[Rr]ow 1 of the boundary 'wall' .* no facet"):
            f2r.Mesh(points, cells, boundaries={"all": inner_and_outer, "wall": [cells[0, 1:], row]})


@pytest.mark.filterwarnings("error")
def test_single_precision_points_that_are_not_finite_lie_outside():
    x = np.array([[np.inf, 0], [0, -np.inf], [np.nan, 0]], np.float32)
    assert f2r.Mesh(*shapes.grid(2)).locate(x)[0].tolist() == [-1, -1, -1]
