"""Nodes and edges with very many cells: the same verdicts as from trying all pairs, for far less work."""

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu.errors import MeshError
from fem2relu.fem import validation
from fem2relu.geometry import near_pairs
from fem2relu.geometry.extreme_points import least_values


def around_an_edge(points, cells):
    """The tetrahedra between the outer edges of a star of triangles and an edge through its centre, askew."""
    points = np.vstack([[0, 0, -1], np.column_stack([points[1:], np.zeros(len(points) - 1)]), [0, 0, 1]])
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
    return points @ turn, np.column_stack([cells, np.full(len(cells), len(points) - 1)])


def fan(count, turns=1.0):
    """An open fan of triangles, which laps over itself from one turn on."""
    angles = np.linspace(0, 2 * np.pi * turns, count + 1)
    radii = np.linspace(1, 0.8, count + 1)
    points = np.vstack([[0, 0], radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])])
    ring = 1 + np.arange(count)
    return points, np.column_stack([0 * ring, ring, ring + 1])


@pytest.mark.parametrize("make", [shapes.star, lambda n: around_an_edge(*shapes.star(n))])
def test_the_pairs_that_are_tested_grow_about_linearly(make, monkeypatch):
    counts = []

    def counting(*arguments):
        for pairs in near_pairs.near_pairs(*arguments):
            counts.append(len(pairs[0]))
            yield pairs

    monkeypatch.setattr(validation, "near_pairs", counting)
    f2r.Mesh(*make(10_000))
    assert sum(counts) < 500 * 10_000


@pytest.mark.parametrize("lift", [lambda *arrays: arrays, around_an_edge])
def test_a_fan_that_touches_or_overlaps_itself_is_refused(lift):
    f2r.Mesh(*lift(*fan(3000, 0.9999)))
    for turns, message in (1, "Hanging"), (1.0001, "overlap"), (2.3, "overlap"):
        with pytest.raises(MeshError, match=message):
            f2r.Mesh(*lift(*fan(3000, turns)))


def verdict(points, cells):
    try:
        f2r.Mesh(points, cells)
    except MeshError as error:
        return "hanging" if "does not conform" in str(error) and "overlap" not in str(error) else "overlap"
    return "valid"


@given(st.integers(0, 2**32), st.sampled_from([2, 3]))
def test_cuts_change_no_verdict(seed, dim):
    rng = np.random.default_rng(seed)
    points, cells = shapes.voxels(np.ones((8 if dim == 2 else 3,) * dim))
    points, cells = shapes.without(points, cells, rng.random(len(cells)) < 0.7)
    # One more cell, at nodes of the mesh or on a lattice of half its spacing, where it may well touch others.
    corners = rng.integers(0, 6, dim) / 2 + 0.5 * np.tri(dim + 1, dim, -1) * rng.choice([-2, -1, 1, 2], dim)
    points, numbers = np.unique(np.vstack([points, corners]), axis=0, return_inverse=True)
    cells = numbers[np.vstack([cells, len(numbers) - 1 - np.arange(dim + 1)])]
    expected = verdict(points, cells)
    with pytest.MonkeyPatch.context() as patch:
        for name in "_PAIRS_PER_QUERY", "_PAIRS_PER_TARGET", "_PAIRS_PER_CUT":
            patch.setattr(near_pairs, name, 0)
        patch.setattr(near_pairs, "_MOST_ON_BOTH_SIDES", 1)
        assert verdict(points, cells) == expected


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 300))
def test_the_least_values_of_linear_functions(seed, dim, count):
    rng = np.random.default_rng(seed)
    points, gradients = rng.normal(size=(count, dim)).round(seed % 3), rng.normal(size=(50, dim))
    found = least_values(points, gradients, np.zeros(50))
    np.testing.assert_allclose(found, (gradients @ points.T).min(axis=1), atol=1e-13)


def test_the_defect_of_a_hub():
    count = 9000
    points, cells = shapes.star(count)
    points[1:] /= np.linalg.norm(points[1:], axis=1, keepdims=True)
    assert f2r.Mesh(points, cells).convexity().locally_convex
    points[5] *= 0.999
    convexity = f2r.Mesh(points, cells).convexity()
    # λ_0 of each of the two cells at the dent, from its values 1, 0 and 0 at the corners.
    planes = [np.linalg.solve(np.column_stack([points[cell], np.ones(3)]), [1, 0, 0]) for cell in cells[3:5]]
    assert convexity.defects[0] == pytest.approx(max(-(points @ plane[:2] + plane[2]).min() for plane in planes))
