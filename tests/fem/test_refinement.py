import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import MESHES, delaunay, grid, lshape

import fem2relu as f2r
from fem2relu.errors import InputError, LimitError
from fem2relu.fem.mesh import bisected
from fem2relu.fem.refinement.singularities import found_corners


def labelled(points, cells):
    mesh = f2r.Mesh(points, cells)
    parts = {"all": mesh.boundary_facets, "some": mesh.boundary_facets[::2]}
    return f2r.Mesh(points, cells, boundaries=parts, regions={"odd": np.arange(1, len(cells), 2)})


def moments(mesh, simplices):
    """The measure of some simplices, and their first moment."""
    corners = mesh.points[simplices]
    edges = corners[:, 1:] - corners[:, :1]
    measures = np.sqrt(abs(np.linalg.det(edges @ edges.swapaxes(1, 2))))
    return [measures.sum(), *measures @ corners.mean(1)]


def assert_same_parts(fine, coarse):
    """That `fine` conforms was checked when it was made."""
    assert len(fine.cells) > len(coarse.cells)
    assert set(map(tuple, np.sort(fine.boundaries["all"]))) == set(map(tuple, np.sort(fine.boundary_facets)))
    for pick in (lambda m: m.cells, lambda m: m.cells[m.regions["odd"]], lambda m: m.boundaries["some"]):
        np.testing.assert_allclose(moments(fine, pick(fine)), moments(coarse, pick(coarse)), rtol=1e-7)


def thinness(mesh):
    return (np.linalg.norm(mesh.gradients, axis=2).max(1) * mesh.volumes ** (1 / mesh.dim)).max()


@given(st.integers(1, 4), st.integers(0, 1000))
def test_every_refinement_keeps_the_named_parts(dim, seed):
    mesh = labelled(*delaunay(9, dim, seed))
    assert len(mesh.refined().cells) == 2**dim * len(mesh.cells)
    assert_same_parts(mesh.refined(), mesh)
    assert_same_parts(mesh.graded(3, mesh.points[:3], ratio=0.3), mesh)
    assert_same_parts(bisected(mesh, np.array([0, 2])), mesh)


def test_uniform_refinement_of_a_grid_is_a_grid():
    fine = f2r.Mesh(*grid(1, 3)).refined(2)
    points, cells = grid(4, 3)
    assert set(map(tuple, fine.points[fine.cells].sum(1))) == set(map(tuple, points[cells].sum(1)))


@pytest.mark.parametrize("dim", [2, 3])
def test_cells_keep_their_shape_under_repeated_bisection(dim):
    mesh = start = f2r.Mesh(*lshape(1, dim))
    for _ in range(20):
        mesh = bisected(mesh, np.flatnonzero((mesh.points[mesh.cells] == 0).all(2).any(1)))
    assert mesh.volumes.min() < 1e-6
    assert thinness(mesh) < 2 * thinness(start)


def test_bisection_stops_at_a_number_of_nodes():
    mesh = f2r.Mesh(*delaunay(100))
    assert 115 < len(bisected(mesh, np.arange(100), max_nodes=120).points) <= 120


@pytest.mark.parametrize("name", ["lshape", "fichera"])
def test_grading_finds_the_re_entrant_corner(name):
    mesh = f2r.read_mesh(MESHES / f"{name}.msh")
    graded = mesh.graded(levels=6)
    nearest = [np.sort(np.linalg.norm(m.points, axis=1))[1] for m in (mesh, graded)]
    assert 0.5 < nearest[1] / (nearest[0] / 2**6) < 1.001
    assert set(graded.boundaries) == set(mesh.boundaries)


@pytest.mark.parametrize(("dim", "edges"), [(2, 0), (3, 3)])
def test_one_condition_on_the_whole_boundary_adds_no_singularity(dim, edges):
    mesh = f2r.Mesh(*lshape(1, dim))
    plain, held = found_corners(mesh), found_corners(mesh, fixed=mesh.boundary_facets)
    np.testing.assert_array_equal(held.at_corners, plain.at_corners)
    assert held.at_corners.min() == pytest.approx(2 / 3) and len(held.edges) == edges


def test_round_holes_are_no_corners():
    mesh = f2r.read_mesh(MESHES / "plate.msh")
    assert len(mesh.graded(4).boundaries["holes"]) == len(mesh.boundaries["holes"])


def test_grading_reaches_tiny_cells_only_at_the_origin():
    mesh = f2r.Mesh(*grid(1, 1))
    assert mesh.graded(100, [0]).volumes.min() == 2.0**-100
    with pytest.raises(LimitError, match="move that corner to the origin"):
        mesh.graded(100, [1])


def test_refusals():
    mesh = f2r.Mesh(*grid(2))
    with pytest.raises(InputError, match=r"nearest is node 0"):
        mesh.graded(2, [[0.1, 0.1]])
    with pytest.raises(InputError, match="whole number"):
        mesh.refined(-1)
    with pytest.raises(InputError, match="between 0 and 1"):
        mesh.graded(2, ratio=2.0)
    with pytest.raises(LimitError, match="past the limit"):
        mesh.refined(20)
