"""Straight cells with nodes anywhere in them, and points that were rounded on their way into a file."""

from itertools import product

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import grid, lshape, sample

import fem2relu as f2r

TYPES = {1: "VTK_LAGRANGE_CURVE", 2: "VTK_LAGRANGE_TRIANGLE", 3: "VTK_LAGRANGE_TETRAHEDRON"}
EPS = np.finfo(float).eps


def lattice(d, degree):
    """(nodes, d + 1): evenly spaced barycentric coordinates, the corners first."""
    nodes = np.array([row for row in product(range(degree + 1), repeat=d + 1) if sum(row) == degree][::-1]) / degree
    return nodes[np.argsort(nodes.max(axis=1) < 1, kind="stable")]


def lagrange_nodes(points, cells, degree, warp=0.0):
    """Points and cells with shared nodes. `warp` moves each node within its face, and differently in each face."""
    weights = lattice(points.shape[1], degree)
    strengths = np.random.default_rng(0).uniform(1 - warp, 1 + warp, len(points))[cells]
    moved = weights ** (1 + warp) * strengths[:, None]
    x = moved / moved.sum(axis=2, keepdims=True) @ points[cells]
    even = (weights @ points[cells]).reshape(-1, points.shape[1])
    _, first, nodes = np.unique((even - points.min()).round(8), axis=0, return_index=True, return_inverse=True)
    return x.reshape(even.shape)[first], nodes.reshape(len(cells), -1)


def saved(folder, x, cells, **fields):
    mesh = meshio.Mesh(np.pad(x, ((0, 0), (0, 3 - x.shape[1]))), [(TYPES[x.shape[1]], cells)], fields)
    meshio.vtu.write(folder / "a.vtu", mesh)
    return folder / "a.vtu"


def as_text(x, style):
    return np.char.mod(style, x).astype(float)


@given(st.integers(1, 3), st.integers(3, 6), st.sampled_from([0.01, 0.3]), st.integers(0, 99))
def test_values_belong_to_the_places_of_their_nodes(tmp_path_factory, d, degree, warp, seed):
    rng = np.random.default_rng(seed)
    points, cells = lshape(1 if d == 3 else 2, d, seed)
    hat_values = rng.uniform(-1, 1, len(points))
    x, nodes = lagrange_nodes(points, cells, degree, warp)
    # A power of a random function of degree 1 is another polynomial in each cell.
    linear = linear_values(points, cells, hat_values, x, nodes)
    u = f2r.read_function(saved(tmp_path_factory.mktemp("uneven"), x, nodes, u=linear**degree))
    probes, held, weights = sample(points, cells, 50, rng)
    assert u.degree == degree
    assert u(probes) == pytest.approx(np.einsum("nk,nk->n", weights, hat_values[cells[held]]) ** degree, abs=1e-10)


def linear_values(points, cells, hat_values, x, nodes):
    """The function of degree 1 with `hat_values`, at the points `x` of the cells `nodes`."""
    values = np.empty(len(x))
    for corners, own in zip(cells, nodes, strict=True):
        plane = np.linalg.solve(np.c_[points[corners], np.ones(len(corners))], hat_values[corners])
        values[own] = x[own] @ plane[:-1] + plane[-1]
    return values


@pytest.mark.parametrize(
    ("degree", "node", "place", "cause"),
    [
        (2, 3, (0.25, 0), "curved cell"),
        (3, 3, (0.3, -0.01), "curved cell"),
        (3, 3, (0.3, 0.01), "curved cell"),
        (3, 6, (0.6, 0.6), "curved cell"),
        (3, 6, (0.5, 0.5), "determine no polynomial"),
    ],
)
def test_nodes_that_make_no_straight_cell(degree, node, place, cause, tmp_path):
    x = lattice(2, degree)[:, 1:]
    x[node] = place
    read = f2r.read_mesh if cause == "curved cell" else f2r.read_function
    with pytest.raises(f2r.Fem2ReluError, match=cause):
        read(saved(tmp_path, x, [np.arange(len(x))], u=x[:, 0]))


def test_neighbours_whose_nodes_do_not_meet_keep_their_own_polynomials(tmp_path):
    first = lattice(2, 3)[:, 1:]
    second = lattice(2, 3)[:, 1:] ** 2 / (lattice(2, 3) ** 2).sum(axis=1, keepdims=True) * [1, -1]
    x = np.vstack([first, second])
    bubble = x[:, 0] * (1 - x[:, 0]) * np.repeat([0, 1], 10)
    u = f2r.read_function(saved(tmp_path, x, np.arange(20).reshape(2, 10), u=x[:, 0] + bubble))
    assert u([[0.5, 1e-9], [0.5, -1e-9]]) == pytest.approx([0.5, 0.75])
    assert u.jumps.all()


#: Ways to round numbers, with the precision of each.
ROUNDINGS = {
    "float32": (lambda x: x.astype(np.float32), 2**-23),
    "float32 as doubles": (lambda x: x.astype(np.float32).astype(float), 2**-23),
    "float32 with 16 digits": (lambda x: as_text(x.astype(np.float32), "%.16g"), 2**-23),
    "float32 with 9 digits": (lambda x: as_text(x.astype(np.float32), "%.9g"), 2**-23),
    "float32 with the fewest digits": (lambda x: x.astype(np.float32).astype(str).astype(float), 2**-23),
    "six digits": (lambda x: as_text(x, "%g"), 5e-6),
    "six digits as float32": (lambda x: as_text(x, "%.5e").astype(np.float32), 5e-6),
    "six digits as float32 as doubles": (lambda x: as_text(x, "%g").astype(np.float32).astype(float), 5e-6),
    "six decimals": (lambda x: as_text(x, "%.6f"), 5e-6),
    "ten digits": (lambda x: as_text(x, "%.10g"), 5e-10),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("offset", [0, 37, 1000])
@pytest.mark.parametrize(("d", "degree", "warp"), [(1, 2, 0), (2, 2, 0), (3, 2, 0), (2, 4, 0.3)])
def test_rounded_cells_are_straight_and_their_precision_is_true(d, degree, warp, offset, rounding, tmp_path):
    rounded, precision = ROUNDINGS[rounding]
    points, cells = grid(3 if d > 1 else 7, d)
    exact, nodes = lagrange_nodes(points * (1 if d > 1 else 3), cells, degree, warp)
    x = rounded(exact + offset)
    u = f2r.read_function(saved(tmp_path, x, nodes, u=exact[:, 0] ** 2))
    error = abs(x - (exact + offset)).max()
    assert u.degree == degree
    assert error / abs(x).max() <= u.mesh.origin.precision <= max(precision, 2**-23 * ("32" in rounding))
    probes = np.random.default_rng(0).uniform(0.1, 0.9, (20, d))
    assert abs(u(probes + offset) - probes[:, 0] ** 2).max() < 20 * error


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("offset", [0, 1000])
def test_a_bulge_beyond_the_rounding_is_curved(offset, rounding, tmp_path):
    rounded, precision = ROUNDINGS[rounding]
    x, nodes = lagrange_nodes(*grid(3), 2)
    x = 10 / 7 * x + offset
    x[nodes[0, 3]] -= np.array([1, 0.5]) * max(16 * precision * (1 + offset), 1e-7)
    with pytest.raises(f2r.Fem2ReluError, match="curved cell"):
        f2r.read_mesh(saved(tmp_path, rounded(x), nodes))


#: The cells along each side, their size, and the lowest coordinate.
HALVED_GRIDS = [(64, 1 / 64, 0), (128, 1 / 128, 0), (16, 2**-13, 0), (8, 1 / 8, 1000), (64, 0.1 / 64, 0)]
MAP_GRIDS = [(16, 0.5, 5400000), (16, 12.5, 5400000), (16, 0.125, 500000), (20, 0.1, 500000), (9, 7, 5400123)]
OTHER_GRIDS = [(100, 0.037, 1), (9, 0.3, 123456), (7, 1 / 7, 0), (7, 1 / 7, 1e6)]


@pytest.mark.parametrize(("n", "spacing", "offset"), HALVED_GRIDS + MAP_GRIDS + OTHER_GRIDS)
def test_exact_numbers_keep_double_precision(n, spacing, offset):
    points, cells = grid(n)
    assert f2r.clean_mesh((points * n).round() * spacing + offset, cells).origin.precision == EPS


def test_a_small_number_that_was_typed_does_not_coarsen_the_rest():
    x = np.array([0, 0.001234, 0.25, 0.5, 1])
    assert f2r.clean_mesh(x, [[0, 1], [1, 2], [2, 3], [3, 4]]).origin.precision < 1e-6


def test_round_numbers_with_the_errors_of_double_precision():
    points, cells = grid(8)
    x = points * (1 + EPS * np.random.default_rng(0).integers(-3, 4, points.shape))
    assert f2r.clean_mesh(x, cells).origin.precision == EPS


@pytest.mark.parametrize("style", ["%g", "%.4f"])
def test_a_few_rounded_points_among_round_ones(style):
    points, cells = grid(50)
    top = points[:, 1] == 1
    points[top, 1] += np.sin(points[top, 0]) / 70
    x = as_text(points, style)
    assert abs(x - points).max() <= f2r.clean_mesh(x, cells).origin.precision <= 20 * abs(x - points).max()


@pytest.mark.parametrize("offset", [0, 1000])
def test_copies_that_differ_in_the_last_digit_are_joined(offset):
    points, cells = lshape(3)
    x = points[cells].reshape(-1, 2) + offset
    x = (x * (1 + 1e-7 * np.random.default_rng(0).uniform(-1, 1, x.shape))).astype(np.float32).astype(float)
    assert len(f2r.clean_mesh(x, np.arange(len(x)).reshape(-1, 3)).points) == len(points)


def test_a_large_component_hides_no_jump_in_a_small_one(tmp_path):
    points, cells = grid(2)
    x = points[cells].reshape(-1, 2)
    errors = np.random.default_rng(0).uniform(-1, 1, len(x))
    fields = {
        "jump": np.c_[1e9 * x[:, 0], x[:, 1] + 0.01 * errors],
        "rounded": np.c_[1e9 * x[:, 0], x[:, 1] + 1e-7 * errors, 1e-7 * errors],
    }
    path = saved(tmp_path, x, np.arange(len(x)).reshape(-1, 3), **fields)
    assert f2r.read_function(path, "rounded").values[:, 1] == pytest.approx(f2r.read_mesh(path).points[:, 1], abs=1e-6)
    centres = x.reshape(-1, 3, 2).mean(axis=1)
    assert f2r.read_function(path, "jump")(centres) == pytest.approx(fields["jump"].reshape(-1, 3, 2).mean(axis=1))
