from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import delaunay

from fem2relu.geometry.topology import Faces, FaceTable, facet_hosts, first_equal


def as_sets(rows):
    return [tuple(sorted(row)) for row in rows.tolist()]


# With 2^31 nodes, a key overflows from the third corner on.
@pytest.mark.parametrize("num_nodes", [4, 2**21, 2**31])
@given(corners=st.integers(1, 8), seed=st.integers(0, 1000))
def test_a_face_table_agrees_with_sorted_tuples(num_nodes, corners, seed):
    rng = np.random.default_rng(seed)
    nodes = np.array([0, 1, num_nodes - 2, num_nodes - 1], np.int32)
    rows = rng.choice(nodes, (20, corners))
    sought = rng.choice([-1, *nodes], (60, corners))
    given_sets = as_sets(rows)
    faces = sorted(set(given_sets))

    table = FaceTable(rows, num_nodes)
    assert list(map(tuple, table.nodes.tolist())) == faces
    assert table.numbers.tolist() == [faces.index(face) for face in given_sets]
    assert table.find(sought).tolist() == [faces.index(face) if face in faces else -1 for face in as_sets(sought)]
    first_rows = [given_sets.index(face) if face in faces else 20 for face in as_sets(sought)]
    assert table.find_given(sought, missing=20).tolist() == first_rows


@given(st.integers(1, 27), st.sampled_from([2, 5, 1000]), st.integers(0, 1000))
def test_first_equal_finds_repeats_in_any_order(corners, num_nodes, seed):
    rows = np.random.default_rng(seed).integers(num_nodes, size=(30, corners))
    sets = as_sets(rows)
    assert first_equal(rows).tolist() == [sets.index(face) for face in sets]


@given(st.integers(1, 4), st.integers(0, 1000))
def test_the_faces_of_every_size_are_numbered_and_found(dim, seed):
    points, cells = delaunay(9, dim, seed)
    faces = Faces(cells, len(points))
    for k in range(1, dim + 2):
        of_cells = np.array([list(combinations(cell, k)) for cell in as_sets(cells)])
        nodes = faces.nodes(k)
        assert len(nodes) == len(set(as_sets(of_cells.reshape(-1, k))))
        assert np.array_equal(nodes[faces.of_cells(k)], of_cells)
        assert np.array_equal(of_cells[faces.hosts(k)], nodes)
        assert np.array_equal(faces.find(nodes[:, ::-1]), np.arange(len(nodes)))


def test_a_facet_has_a_host_only_if_it_is_a_side_of_a_cell():
    hosts, opposite = facet_hosts(np.array([[2, 0, 1], [0, 3, 2]]), np.array([[3, 0], [1, 3], [1, 2]]), 4)
    assert hosts.tolist() == [1, -1, 0]
    assert opposite[[0, 2]].tolist() == [1, 0]
