"""Snapshots on different meshes, and surrogates on coarser ones."""

import numpy as np
import pytest
import shapes
from cell_shapes import cell_arrays, cell_mesh
from hypothesis import given, settings
from hypothesis import strategies as st
from interpolants import errors_at
from scipy.spatial import Delaunay

import fem2relu as f2r
from fem2relu.errors import InputError, ToleranceError
from fem2relu.surrogates import transfer

TIMES = np.linspace(0, 1, 5)
X = np.random.default_rng(0).random((3000, 3))


def front(t):
    return lambda x: np.tanh(5 * (x[:, 0] - t)) + t * x[:, -1] ** 2


def assert_within_bound(net, snapshots, x):
    times = {"t": net.info.samples["t"]}
    errors = errors_at(net, x, [u(x) for u in snapshots], times)
    assert (errors <= net.error_budget.by_output).all()
    assert f2r.verify(net, snapshots)
    return errors


def term(net, name):
    return net.error_budget.of_cause(name).total


@pytest.mark.slow
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 2), st.integers(0, 2**32 - 1))
def test_rough_fields_on_random_meshes(dim, degree, seed):
    rng = np.random.default_rng(seed)
    snapshots = []
    for number in range(3):
        points = np.vstack([shapes.grid(1, dim)[0], rng.uniform(0.1, 0.9, (10, dim))])
        mesh = f2r.Mesh(points, Delaunay(points).simplices) if dim > 1 else f2r.Mesh(*shapes.grid(5 + number, 1))
        values = f2r.FEFunction(mesh, rng.uniform(-1, 1, (len(mesh.points), 2)))
        snapshots.append(f2r.interpolate(mesh, values, 1 + (number == 1) * (degree - 1)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transfer, "_DEFAULT_GROWTH", (4, 0))
        net = f2r.surrogate(iter(snapshots), {"t": [0, 1, 2]})
    errors = assert_within_bound(net, snapshots, X[:, :dim])
    assert term(net, "transfer") < 20 * errors.max()
    assert "Give a tol" in " ".join(net.info.notes)


def test_the_common_mesh_is_refined_to_meet_a_tolerance():
    snapshots = [f2r.interpolate(f2r.Mesh(*shapes.grid(7 + n)), front(t)) for n, t in enumerate(TIMES)]
    net = f2r.surrogate(snapshots, {"t": TIMES}, tol=1e-2)
    assert_within_bound(net, snapshots, X[:, :2])
    assert 0 < term(net, "transfer") < net.error_bound <= 1e-2 * max(abs(u.values).max() for u in snapshots)
    assert "refined from 144" in net.info.notes[0]


def test_nested_meshes_and_other_numberings_lose_nothing():
    points, cells = shapes.lshape(2)
    order = np.random.default_rng(0).permutation(len(points))
    meshes = (
        f2r.Mesh(points, cells),
        f2r.Mesh(points[order], np.argsort(order)[cells]),
        f2r.Mesh(points, cells).refined(),
    )
    snapshots = [f2r.interpolate(mesh, front(t), 3 - t) for t, mesh in enumerate(meshes)]
    net = f2r.surrogate(snapshots, {"t": [0, 1, 2]}, tol=1e-9)
    assert "refined" not in net.info.notes[0] and term(net, "transfer") < 1e-9
    assert_within_bound(net, snapshots, shapes.sample(points, cells, 500, np.random.default_rng(0))[0])


def test_meshes_of_quads():
    snapshots = []
    for boxes, t in (3, 0), (4, 1), (5, 2):
        points, cells = cell_arrays("quad", 4, boxes, jitter=0.1, notch=False)
        snapshots.append(f2r.CellFunction(cell_mesh("quad", points, cells), [front(t / 4)(points)[cells]]))
    assert_within_bound(f2r.surrogate(snapshots, {"t": [0, 1, 2]}, tol=0.05), snapshots, X[:, :2])


def disc(rings):
    angles = [np.linspace(0, 2 * np.pi, 6 * ring, endpoint=False) + ring for ring in range(1, rings + 1)]
    circles = [ring / rings * np.column_stack([np.cos(a), np.sin(a)]) for ring, a in enumerate(angles, 1)]
    points = np.vstack([[0, 0], *circles])
    return f2r.Mesh(points, Delaunay(points).simplices)


def test_polygons_of_one_curved_domain():
    snapshots = [f2r.interpolate(disc(rings), f"1 + x + {rings} * y") for rings in (3, 5, 4)]
    net = f2r.surrogate(snapshots, {"t": [3, 5, 4]}, tol=1e-9)
    wall = disc(5).points[-30:]
    np.testing.assert_allclose(net(np.column_stack([wall, np.full(30, 3.0)])), 1 + wall @ [1, 3], atol=1e-8)
    assert "boundaries of their meshes part" in net.info.notes[1]
    assert f2r.verify(net, snapshots)


@pytest.mark.parametrize(("boxes", "fault"), [(4, "lacks"), (12, "has")])
def test_another_domain_is_refused(boxes, fault):
    points, cells = shapes.grid(boxes)
    meshes = f2r.Mesh(*shapes.grid(8)), f2r.Mesh(points * [0.6, 1], cells)
    with pytest.raises(InputError, match=f"{fault} the part around"):
        f2r.surrogate([f2r.interpolate(mesh, "x") for mesh in meshes], {"t": [0, 1]})


def test_jumps_on_different_meshes_put_a_tolerance_out_of_reach():
    meshes = [f2r.Mesh(*shapes.grid(boxes, 1)) for boxes in (3, 5)]
    snapshots = [f2r.FEFunction.from_cells(mesh, np.arange(len(mesh.cells)) % 2) for mesh in meshes]
    with pytest.raises(ToleranceError, match=r"Transferring the snapshots .* Solve on one mesh"):
        f2r.surrogate(snapshots, {"t": [0, 1]}, tol=1e-3)


def test_a_sweep_of_adaptive_solves():
    mesh = f2r.Mesh(*shapes.lshape(2))

    def solution(decay):
        return f2r.solve_adaptive(mesh, max_nodes=150, source=1, reaction=decay, dirichlet=0)

    net = f2r.sweep(solution, {"decay": (0, 20)}, leave_one_out=0.1)
    snapshots = [solution(decay) for decay in net.info.samples["decay"]]
    assert len(snapshots) > 3 and f2r.verify(net, snapshots)
    assert not f2r.verify(net, snapshots, tol=1e-300)


@pytest.mark.parametrize(("degree", "options"), [(1, {}), (2, {}), (1, {"construction": "mlp"})])
def test_compression(degree, options):
    mesh = f2r.Mesh(*shapes.grid(48 // degree))
    times = np.linspace(0, 1, 9)
    snapshots = [f2r.interpolate(mesh, [front(t), f"300 + {t} * y", 0], degree) for t in times]
    net = f2r.surrogate(iter(snapshots), {"t": times}, tol=1e-2, compress=True, **options)
    assert_within_bound(net, snapshots, X[:, :2])
    assert (net.error_budget.by_output <= [2e-2, 1e-2, 0]).all() and term(net, "compression") > 0
    whole = f2r.surrogate(snapshots, {"t": times}, tol=1e-2, **options)
    assert net.num_weights < whole.num_weights / 2


def test_noise_keeps_its_own_mesh():
    mesh = f2r.Mesh(*shapes.grid(4))
    snapshots = [f2r.FEFunction(mesh, values) for values in np.random.default_rng(0).random((3, 25))]
    net = f2r.surrogate(snapshots, {"t": [0, 1, 2]}, compress=True)
    assert_within_bound(net, snapshots, X[:, :2])
    assert net.num_weights <= f2r.surrogate(snapshots, {"t": [0, 1, 2]}).num_weights
