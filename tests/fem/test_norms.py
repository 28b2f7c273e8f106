import numpy as np
import pytest
from scipy.integrate import quad
from shapes import grid

import fem2relu as f2r
from fem2relu.errors import InputError


def test_norms_of_a_polynomial():
    u = f2r.interpolate(f2r.Mesh(*grid(2)), "x*y^2", 3)
    assert u.integral() == pytest.approx(1 / 6, rel=1e-13)
    assert u.norm("l2") == pytest.approx(np.sqrt(1 / 15), rel=1e-13)
    assert u.norm("h1-semi") == pytest.approx(np.sqrt(1 / 5 + 4 / 9), rel=1e-13)
    assert u.norm("h1") == pytest.approx(np.sqrt(1 / 15 + 1 / 5 + 4 / 9), rel=1e-13)
    assert u.norm("max") == pytest.approx(1)


def test_the_maximum_is_found_between_samples():
    u = f2r.interpolate(f2r.Mesh(*grid(1)), 0)
    assert u.error("exp(-30*((x - 0.37)^2 + (y - 0.58)^2))", "max") == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("gradient", [None, "0.7*x^-0.3"])
def test_a_singular_end_is_integrated(gradient):
    zero = f2r.interpolate(f2r.Mesh(*grid(2, 1)), 0)
    assert zero.error("x^0.7", "h1-semi", gradient=gradient) == pytest.approx(np.sqrt(0.49 / 0.4), rel=1e-3)


def test_a_singular_corner_is_integrated():
    # |∇ r^(2/3)|² = (4/9) r^(−2/3), over the unit square in polar coordinates.
    exact = 2 * quad(lambda angle: np.cos(angle) ** (-4 / 3) / 3, 0, np.pi / 4)[0]
    zero = f2r.interpolate(f2r.Mesh(*grid(1)), 0)
    assert zero.error("hypot(x, y)^(2/3)", "h1-semi") == pytest.approx(np.sqrt(exact), rel=3e-4)


def test_a_fine_ripple_is_averaged_and_not_resolved():
    counts = []

    def ripple(x):
        counts.append(len(x))
        return np.sin(1e9 * x[:, 0] * x[:, 1])

    assert f2r.interpolate(f2r.Mesh(*grid(4)), 0, 4).error(ripple) == pytest.approx(np.sqrt(0.5), rel=0.03)
    assert sum(counts) < 200_000


def test_the_distance_between_functions_on_different_meshes():
    coarse, fine = (f2r.interpolate(f2r.Mesh(*grid(n, 1)), "x^2") for n in (1, 2))
    assert coarse.error(fine, "h1-semi") == pytest.approx(0.5)


def test_vectors_count_as_one_length():
    u = f2r.interpolate(f2r.Mesh(*grid(2)), "[3*x, 4*x]")
    assert u.norm("h1-semi") == pytest.approx(5)
    assert u.error("[0, 4*x]", "h1-semi") == pytest.approx(3)
    assert u.error([1, 1], "h1-semi") == pytest.approx(5)
    with pytest.raises(InputError, match="2 components"):
        u.error("x")
    with pytest.raises(InputError, match="'l2', 'h1'"):
        u.norm("l3")


SQUARE = [(0, 1), (0, 1)]


def zero_on(n, dim=2, degree=1):
    return f2r.interpolate(f2r.Mesh(*grid(n, dim)), 0, degree)


@pytest.mark.parametrize(("norm", "expected"), [("l2", (1 / 30) ** 0.5 / 25), ("h1-semi", 3**-0.5 / 5), ("max", 0.01)])
def test_a_box_in_place_of_a_mesh(norm, expected):
    u = f2r.interpolate(f2r.Mesh(*grid(5)), "x^2")
    for f in u, f2r.compile(u):
        assert f2r.distance(f, "x^2", SQUARE, norm) == pytest.approx(expected, rel=1e-5)
        share = 1 if norm == "max" else (0.4 * 0.7) ** 0.5
        assert f2r.distance("x^2", f, [(0.2, 0.6), (0.1, 0.8)], norm) == pytest.approx(share * expected, rel=5e-3)


@pytest.mark.parametrize("dim", [1, 2, 3, 4])
def test_boxes_of_any_dimension(dim):
    assert f2r.distance("x", 0, [(0, 2)] * dim) == pytest.approx(np.sqrt(2**dim * 4 / 3))


def test_a_given_gradient_is_used():
    u = f2r.interpolate(f2r.Mesh(*grid(2)), "x")
    assert u.error(u, "h1-semi", gradient=[4, 4]) == pytest.approx(5)


@pytest.mark.parametrize("norm", ["l2", "h1-semi", "max"])
def test_an_offset_or_a_large_component_changes_no_error(norm):
    mesh, f = f2r.Mesh(*grid(12)), "0.01 * hypot(x, y)^0.6"
    expected = f2r.interpolate(mesh, f, 2).error(f, norm)
    for changed in f"1e5 + {f}", f"[1e9, {f}]":
        assert f2r.interpolate(mesh, changed, 2).error(changed, norm) == pytest.approx(expected, rel=2e-3)


def test_differences_on_an_offset_keep_their_digits():
    mesh = f2r.Mesh(*grid(100, 1))
    plain, offset = (f2r.interpolate(mesh, f, 2).error(f, "h1-semi") for f in ("sin(3*x)", "1e7 + sin(3*x)"))
    assert offset == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("size", [1e-250, 1e-150, 1e170, 1e300])
def test_squares_neither_overflow_nor_vanish(size):
    u = f2r.interpolate(f2r.Mesh(*grid(2)), lambda x: size * x[:, 0])
    assert [u.norm(norm) / size for norm in ("l2", "h1", "max")] == pytest.approx([3**-0.5, (4 / 3) ** 0.5, 1])


def test_a_feature_far_narrower_than_a_cell_is_found():
    peak, u = "x + exp(-((x - 0.37)^2 + (y - 0.58)^2) / 0.003^2)", f2r.interpolate(f2r.Mesh(*grid(1)), "x")
    assert u.error(peak) == pytest.approx(0.003 * np.sqrt(np.pi / 2), rel=1e-3)
    assert u.error(peak, "max") == pytest.approx(1, rel=1e-3)


def test_one_hat_of_a_far_finer_mesh_is_found():
    points = np.r_[0, 0.3 + 1e-8 * np.arange(-2, 3), 1]
    fine = f2r.Mesh(points, np.column_stack([np.arange(6), np.arange(1, 7)]))
    spike = f2r.FEFunction(fine, np.arange(7) == 3)
    for f in spike, f2r.compile(spike):
        assert zero_on(2, 1).error(f) == pytest.approx(np.sqrt(2e-8 / 3), rel=1e-3)
        assert zero_on(2, 1).error(f, "max") == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("dim", "power"), [(1, 0.51), (2, 0.6), (2, 0.7), (3, 0.7)])
def test_a_barely_integrable_singularity_counts_in_full(dim, power):
    assert zero_on(2, dim).error(f"x^{power}", "h1-semi") == pytest.approx(power / np.sqrt(2 * power - 1), rel=0.01)


@pytest.mark.parametrize(("dim", "f"), [(1, "x^0.5"), (1, "x^0.3"), (2, "x^0.4"), (2, "log(hypot(x, y))")])
def test_an_infinite_norm_is_refused(dim, f):
    with pytest.raises(f2r.Fem2ReluError, match="infinite"):
        zero_on(2, dim).error(f, "h1")


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("width", [1e-3, 1e-9])
def test_the_sliver_between_two_jumps_is_found(dim, width):
    step, ramp = "x + 2 * (x > 0.41)", f"x + 2 * min(1, max(0, (x - 0.41) / {width}))"
    assert f2r.distance(ramp, step, [(0, 1)] * dim) == pytest.approx(2 * np.sqrt(width / 3), rel=0.06)
    assert f2r.distance(ramp, step, [(0, 1)] * dim, "max") == pytest.approx(2, rel=0.15)
