"""Around the mesh the field goes on for a margin, so points on the true wall and in float32 get it and its gradient."""

from pathlib import Path

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from oracles import barycentric
from scipy.spatial import ConvexHull, Delaunay

import fem2relu as f2r
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh

SLOPES = np.array([2.0, 3.0, 4.0])
RELEASED = Path(__file__).parents[1] / "released" / "version_1"


def plane(x):
    return 301 + x @ SLOPES[: x.shape[1]]


def on_sphere(count, dim, seed=0):
    directions = np.random.default_rng(seed).normal(size=(count, dim))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def disc(sides, rings=(1, 0.6)):
    angles = np.arange(sides) * 2 * np.pi / sides
    points = np.vstack([r * np.column_stack([np.cos(angles + r), np.sin(angles + r)]) for r in rings] + [[0, 0]])
    return points, Delaunay(points).simplices


def ball(count):
    """Nodes on a spiral over the unit sphere, an inner shell, and the centre."""
    heights = 1 - (2 * np.arange(count) + 1) / count
    angles = np.arange(count) * np.pi * (3 - np.sqrt(5))
    wall = np.column_stack([(np.sqrt(1 - heights**2) * np.array([np.cos(angles), np.sin(angles)])).T, heights[:, None]])
    points = np.vstack([wall, 0.55 * wall[::3] @ np.linalg.qr(on_sphere(3, 3))[0], np.zeros(3)])
    return points, Delaunay(points).simplices


def pipe_wall(first=1e-5):
    """A ring whose cells at the outer wall are far thinner than the bulge of the circle over them."""
    polar, cells = shapes.voxels(np.ones((32, 8)))
    spoke, ring = polar.astype(int).T
    radii = 1 - np.concatenate([[0], np.geomspace(first, 0.5, 8)])
    angles = np.arange(32) * 2 * np.pi / 32
    points = (radii[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])).reshape(-1, 2)
    return points, (32 * ring + spoke % 32)[cells]


ROUND = {
    "16 sides": lambda: disc(16),
    "16 sides, one ring": lambda: disc(16, [1]),
    "8 sides": lambda: disc(8),
    "100 sides": lambda: disc(100, [1, 0.95, 0.8, 0.5]),
    "pipe wall": pipe_wall,
    "coarse ball": lambda: ball(40),
    "ball": lambda: ball(300),
}


@pytest.mark.parametrize("name", ROUND)
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_on_the_true_wall_a_polynomial_of_the_degree_is_exact(name, degree):
    mesh = f2r.Mesh(*ROUND[name]())
    slopes = SLOPES[: mesh.dim]
    # In the pipe's thin cells, the field goes on along its gradient.
    power = 1 if name == "pipe wall" else degree
    net = f2r.compile(f2r.interpolate(mesh, lambda x: (x @ slopes + 6) ** power, degree), activation="relu2")
    x = on_sphere(400, mesh.dim)
    exact = (x @ slopes + 6) ** power
    gradient = power * (x @ slopes + 6)[:, None] ** (power - 1) * slopes
    assert net.covers(x).all() and not net.contains(x).any()
    assert max(abs(net.forward(x) - exact).max(), abs(net(x) - exact).max()) < 1e-8 * abs(exact).max()
    assert abs(net.gradient(x) - gradient).max() < 1e-5 * abs(gradient).max()


@pytest.mark.parametrize("name", ["16 sides", "100 sides", "ball"])
def test_on_the_true_wall_a_smooth_field_is_as_good_as_its_cells_continued(name):
    points, cells = ROUND[name]()
    dim = points.shape[1]

    def field(x):
        return np.sin(x @ SLOPES[:dim] / 2)

    x = on_sphere(400, dim)
    # The cell behind the facet of the hull that each point lies over.
    hull = ConvexHull(points)
    behind = Delaunay(points).find_simplex(
        0.999999 * x / (x @ hull.equations[:, :dim].T / -hull.equations[:, dim]).max(1)[:, None]
    )
    continued = (barycentric(points, cells[behind], x) * field(points)[cells[behind]]).sum(1)
    net = f2r.compile(f2r.interpolate(f2r.Mesh(points, cells), field))
    assert abs(net.forward(x) - field(x)).max() < 1.2 * abs(continued - field(x)).max()


def wall_points(mesh, count=600):
    """Points on boundary facets, edges and nodes."""
    return shapes.sample(mesh.points, mesh.boundary_facets, count, np.random.default_rng(0))[0]


ROOMY = [name for name in shapes.HARD if name not in ("thin slot", "node with 200 cells", "random voxels")]


@pytest.mark.parametrize("name", ROOMY)
@pytest.mark.parametrize("degree", [1, 2])
def test_wall_points_in_float32_are_inside(name, degree):
    points, cells = shapes.HARD[name]()
    mesh = f2r.Mesh(0.1 * points + 0.3, cells)
    u = f2r.interpolate(mesh, plane, degree)
    net = f2r.compile(u)
    x = wall_points(mesh).astype(np.float32)
    assert net.contains(x).all()
    for values in net(x), net.forward(x), u(x):
        assert abs(values - plane(x)).max() < 1e-10
    for gradient in net.gradient(x), u.gradient(x):
        assert abs(gradient - SLOPES[: mesh.dim]).max() < 1e-6


def test_random_voxels_have_a_margin_at_nearly_all_nodes():
    mesh = f2r.Mesh(*shapes.voxels(np.random.default_rng(0).random((7, 7, 7)) < 0.6))
    net = f2r.compile(f2r.interpolate(mesh, plane))
    x = wall_points(mesh, 4000)
    x += 1e-6 * on_sphere(len(x), 3)
    assert net.covers(x).mean() > 0.999
    assert abs(net.forward(x) - plane(x))[net.covers(x)].max() < 1e-9


def test_a_wall_stored_in_float32_holds_its_true_points():
    points, cells = shapes.grid(4)
    u = f2r.interpolate(f2r.Mesh((0.7 * points).astype(np.float32), cells), plane)
    x = np.array([[0.7, 0.351], [0.7001, 0.351]])
    assert f2r.compile(u).contains(x).tolist() == [True, False]
    assert u(x)[0] == pytest.approx(303.453, abs=1e-10) and np.isnan(u(x)[1])


def test_float64_points_just_outside_are_covered_but_not_contained():
    net = f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(4)), plane))
    x = np.array([[1, 0.4], [1 + 1e-9, 0.4], [1.02, 0.4], [1.2, 0.4], [np.nan, 0.4]])
    assert net.contains(x).tolist() == [True, False, False, False, False]
    assert net.covers(x).tolist() == [True, True, True, False, False]
    assert net(x)[3] == net.forward(x)[3] == 0


@pytest.mark.parametrize("degree", [1, 2])
def test_a_field_with_an_offset_is_zero_in_holes(degree):
    net = f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.lshape(4)), "1e6 + x*y", degree))
    x = [[0.5, 0.5], [5, 0], [-1e6, 3]]
    assert not net(x).any() and not net.forward(x).any()


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_width_can_be_asked_for(dim):
    net = f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(4, dim)), plane), margin=0.5)
    x = np.random.default_rng(0).uniform(-0.25, 1.25, (300, dim))
    assert abs(net.forward(x) - plane(x)).max() < 1e-10


@pytest.mark.parametrize("margin", [-1, "wide", np.nan, [0, 1]])
def test_a_bad_width_is_refused(margin):
    with pytest.raises(f2r.Fem2ReluError, match="margin"):
        f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(2)), "x"), margin=margin)


def test_a_narrow_gap_has_no_margin_and_a_note_says_so():
    net = f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.two_bodies(1e-6)), plane))
    assert net.covers([[1 + 5e-7, 0.3], [-1e-3, 0.3]]).tolist() == [False, True]
    assert "margin has a gap" in net.info.notes[-1]


def test_min_trees_that_are_asked_for_stay_the_plain_formula():
    u = f2r.interpolate(f2r.Mesh(*shapes.grid(6)), "x*y")
    plain, bare, wide = (f2r.compile(u, construction="min-tree", margin=margin) for margin in (None, 0, 0.05))
    assert plain.num_weights == bare.num_weights
    assert wide.covers([[1.04, 0.5]])


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("one_layer", shapes.grid(4, 1)),
        ("min_trees", shapes.grid(2)),
        ("fans", shapes.lshape(2)),
        ("split_input", shapes.graded(60, 1e-9)),
        ("maxima", shapes.HARD["crossed bricks"]()),
    ],
)
def test_no_margin_gives_the_layers_of_the_first_release(name, arrays):
    net = f2r.compile(f2r.interpolate(f2r.Mesh(*arrays), lambda x: plane(x) - 300), margin=0)
    for new, old in zip(net.layers, f2r.load(RELEASED / f"{name}.safetensors").layers, strict=True):
        assert np.allclose(new.weight.toarray(), old.weight.toarray(), rtol=1e-9, atol=1e-9)
        assert np.allclose(new.bias, old.bias, rtol=1e-9, atol=1e-9)


def test_new_values_and_saving_keep_the_margin(tmp_path):
    points, cells = disc(16)
    f2r.save(f2r.compile(f2r.interpolate(f2r.Mesh(points, cells), "x*y")), tmp_path / "u.safetensors")
    net = f2r.load(tmp_path / "u.safetensors").with_values(plane(points))
    f2r.save(net, tmp_path / "v.safetensors")
    net = f2r.load(tmp_path / "v.safetensors")
    x = on_sphere(100, 2)
    assert max(abs(net(x) - plane(x)).max(), abs(net.forward(x) - plane(x)).max()) < 1e-11
    assert np.array_equal(net.nodal_values(), plane(points))
    assert abs(net.with_values(points[:, 0])(x) - x[:, 0]).max() < 1e-12


def test_hats_with_a_margin_reproduce_planes_there():
    points, cells = disc(16)
    x = on_sphere(100, 2)
    assert abs(f2r.courant(f2r.Mesh(points, cells), margin=None).forward(x) @ plane(points) - plane(x)).max() < 1e-9
    assert f2r.courant(f2r.Mesh(points, cells)).forward(x).min() >= 0


def test_verify_sees_a_wrong_value_in_the_margin():
    u = f2r.interpolate(f2r.Mesh(*shapes.lshape(2)), "1 + x*y")
    net = f2r.compile(u)
    weight = net.layers[-1].weight.toarray()
    weight[0, net.basis.matrix.indices[-1]] += 1e-6
    assert f2r.verify(net.with_output(weight), u).failures[0].startswith("The margin is off")


@given(st.integers(1, 3), st.integers(0, 2**32), st.sampled_from([0, 0.1, 0.5]), st.sampled_from([None, 0.01, 0.5]))
def test_a_mesh_with_its_margin_is_a_valid_mesh(dim, seed, holes, width):
    rng = np.random.default_rng(seed)
    points, cells = shapes.delaunay(rng.integers(dim + 2, 50), dim, rng)
    points, cells = shapes.without(points, cells, (rng.random(len(cells)) < holes) & (np.arange(len(cells)) > 0))
    whole = ExtendedMesh.around(f2r.Mesh(points, cells), width, 1, np.empty(0, int)).whole
    checked = f2r.Mesh(whole.points, whole.cells)
    assert np.array_equal(checked.cells[: len(cells)], cells)
