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
