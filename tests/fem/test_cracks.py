"""Meshes whose cells touch without sharing their nodes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import special_ortho_group
from shapes import grid, lshape, sample, without

import fem2relu as f2r
from fem2relu.errors import MeshError
from fem2relu.fem.mesh import bisected


def slit(n=2, d=2):
    """(−1, 1)^d, cut from the middle along the positive x axis. The cells below the cut have nodes of their own."""
    points, cells = grid(2 * n, d)
    points = 2 * points - 1
    is_doubled = (points[:, 0] > 0) & (points[:, 1] == 0)
    is_below = points[cells, 1].mean(axis=1) < 0
    cells = cells + len(points) * (is_doubled[cells] & is_below[:, None])
    return without(np.vstack([points, points]), cells, np.zeros(len(cells), bool))


def opening(x, power=0.5):
    """r^power cos(power θ) for θ from 0 to 2π: harmonic, with no flux through the cut, across which it jumps."""
    angle = np.arctan2(x[:, 1], x[:, 0]) % (2 * np.pi)
    return np.hypot(x[:, 0], x[:, 1]) ** power * np.cos(power * angle)


def outer(mesh):
    return mesh.with_boundaries({"outer": lambda x: abs(x).max(axis=1) == 1})


@pytest.mark.parametrize("d", [2, 3])
def test_a_crack_must_be_declared_and_moves_no_node(d):
    points, cells = slit(2, d)
    with pytest.raises(MeshError, match=r"coincide.*cracks=True"):
        f2r.Mesh(points, cells)
    mesh = f2r.Mesh(points, cells, cracks=True)
    assert mesh.has_cracks and "with cracks" in repr(mesh)
    assert np.array_equal(mesh.points, points)
    _, first, places = np.unique(points, axis=0, return_index=True, return_inverse=True)
    assert np.array_equal(mesh.twins, first[places])
    assert not f2r.Mesh(*grid(2, d), cracks=True).has_cracks


def test_overlaps_and_hanging_nodes_are_no_cracks():
    points, cells = grid(2)
    for shift in 0, 0.3, 1 - 1e-6:
        with pytest.raises(MeshError, match="overlap"):
            f2r.Mesh(np.vstack([points, points + np.array([shift, 0])]), np.vstack([cells, cells + 9]), cracks=True)
    points = [[0, 0], [0, 1], [-1, 0.5], [0, 0.25], [0, 0.5], [1, 0.5]]
    with pytest.raises(MeshError, match=r"Hanging node [34] .* cell 0.*clean_mesh"):
        f2r.Mesh(points, [[0, 1, 2], [0, 3, 5], [3, 4, 5], [4, 1, 5]], cracks=True)


@given(st.integers(2, 3), st.integers(0, 99), st.sampled_from([np.float32, np.float64]))
def test_a_jagged_crack_survives_refinement_of_one_side(d, seed, dtype):
    rng = np.random.default_rng(seed)
    points, cells = lshape(2, d, seed)
    side = points[cells].mean(axis=1) @ rng.normal(size=d) > 0
    points = (points @ special_ortho_group.rvs(d, random_state=seed) + 3).astype(dtype)
    points, cells = without(np.vstack([points, points]), cells + len(points) * side[:, None], side & ~side)
    mesh = f2r.Mesh(points.astype(dtype), cells, regions={"side": np.flatnonzero(side)}, cracks=True)
    for _ in range(2):
        mesh = bisected(mesh, mesh.region("side")[::3])
    assert mesh.has_cracks

    values = rng.uniform(-1, 1, len(mesh.points))
    u = f2r.FEFunction(mesh, values)
    x, held, weights = sample(mesh.points, mesh.cells, 200, rng)
    inside = weights.min(axis=1) > 1e-3
    expected = np.einsum("nk,nk->n", weights, values[mesh.cells[held]])[inside]
    assert np.allclose(u(x[inside]), expected, atol=1e-12)
    assert np.allclose(u.by_cells()(x[inside]), expected, atol=1e-12)
    assert u.by_cells().jumps[mesh.touches_crack.any(axis=1)].any()


@pytest.mark.parametrize("d", [2, 3])
def test_by_cells_sees_the_jump_and_only_that(d):
    mesh = f2r.Mesh(*slit(2, d), cracks=True)
    by_cells = f2r.interpolate(mesh, opening, 2).by_cells()
    assert len(by_cells.mesh.points) == 5**d
    corners = mesh.points[mesh.cells]
    assert np.array_equal(by_cells.jumps, ((corners[..., 0] > 0) & (corners[..., 1] == 0)).any(axis=1))


def test_averaging_leaves_the_two_sides_apart():
    mesh = f2r.Mesh(*slit(), cracks=True)
    sides = f2r.FEFunction.from_cells(mesh, np.sign(mesh.points[mesh.cells, 1].mean(axis=1)))
    assert sides.averaged()([[0.7, 1e-9], [0.7, -1e-9], [-0.3, 0]]) == pytest.approx([1, -1, 0])


@pytest.mark.parametrize("d", [2, 3])
def test_a_field_on_a_cracked_mesh_compiles(d):
    rng = np.random.default_rng(0)
    mesh = f2r.Mesh(*slit(4 - d, d), cracks=True)
    mesh = bisected(mesh, np.flatnonzero(mesh.points[mesh.cells, 1].max(axis=1) <= 0))
    values = rng.uniform(-1, 1, len(mesh.points))
    u = f2r.FEFunction(mesh, values)
    net = f2r.compile(u)
    x, held, weights = sample(mesh.points, mesh.cells, 300, rng)
    errors = net.forward(x) - np.einsum("nk,nk->n", weights, values[mesh.cells[held]])
    assert abs(errors[abs(x[:, 1]) > 1e-4]).max() < 1e-7
    assert f2r.verify(net, u).ok
    assert f2r.distance(net, u, [(-1, 1)] * d) < 1e-7


def test_data_are_taken_on_their_own_side_of_a_crack():
    mesh = f2r.Mesh(*slit(), cracks=True)
    u = f2r.interpolate(mesh, opening, 3)
    assert np.allclose(u([[0.5, 1e-9], [0.5, -1e-9], [0, 0]]), [0.5**0.5, -(0.5**0.5), 0], atol=1e-8)
    assert u.error(opening, "max") < 0.2
    assert f2r.distance(f2r.interpolate(mesh.refined(), u, 3), u, mesh, "max") < 1e-12


@pytest.mark.parametrize("d", [2, 3])
def test_the_solution_converges_on_both_sides(d):
    def exact(x):
        return opening(x, 2.5)

    coarse = outer(f2r.Mesh(*slit(4 - d, d), cracks=True))
    meshes = [coarse.refined(times) for times in (1, 2)]
    errors = [f2r.solve(mesh, dirichlet={"outer": exact}, degree=2).error(exact) for mesh in meshes]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(3, abs=0.2)


def test_grading_finds_the_tip():
    mesh = outer(f2r.Mesh(*slit(), cracks=True))
    assert mesh.graded(6).has_cracks
    assert f2r.solve_hp(mesh, 8, dirichlet={"outer": opening}).error(opening, "h1") < 0.01
    adapted = f2r.solve_adaptive(mesh, max_nodes=600, dirichlet={"outer": opening})
    assert adapted.mesh.has_cracks and adapted.error(opening) < 2e-3
