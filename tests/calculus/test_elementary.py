import re

import numpy as np
import pytest

from fem2relu.calculus import product, sawtooth, square
from fem2relu.errors import InputError, LimitError, ToleranceError


@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_sawtooth_has_its_pieces_and_the_counts_of_the_lecture(n):
    net, x = sawtooth(n), np.random.default_rng(0).uniform(-2, 3, 5000)
    corners = np.arange(2**n + 1)
    np.testing.assert_allclose(net(x), np.interp(x, corners / 2**n, corners % 2), atol=1e-12)
    assert not net(x[(x < 0) | (x > 1)]).any()
    assert net.num_layers == n + 1
    assert net.num_weights <= 5 * n + 4 <= 12 * n - 2


@pytest.mark.parametrize("levels", [0, 1, 4, 12])
def test_square_attains_its_bounds(levels):
    net, x = square(levels), np.linspace(0, 1, 2 ** (levels + 1) + 1)
    assert (net(x) - x**2).max() == 4.0 ** -(levels + 1) == pytest.approx(net.error_bound)
    assert (net(x) - x**2).min() == 0
    x = np.random.default_rng(0).random(5000)
    assert 0.99 * net.gradient_bound < abs(net.gradient(x)[:, 0] - 2 * x).max() <= net.gradient_bound
    assert net.num_weights <= 7 * levels + 1


def test_square_on_a_symmetric_range():
    net, x = square(8, bound=3), np.random.default_rng(0).uniform(-3, 3, 5000)
    assert 0.9 * net.error_bound < abs(net(x) - x**2).max() <= net.error_bound
    assert abs(net.gradient(x)[:, 0] - 2 * x).max() <= net.gradient_bound


@pytest.mark.parametrize(("p", "bound"), [(1, 2), (2, 1), (2, 7.3), (3, 0.2), (5, 1.5), (8, 1)])
@pytest.mark.parametrize("tol", [1e-2, 1e-9])
def test_product_keeps_its_bounds(p, bound, tol):
    net, rng = product(p, bound=bound, tol=tol), np.random.default_rng(0)
    x = bound * np.sin(rng.uniform(-np.pi, np.pi, (4000, p)))
    partials = np.column_stack([np.delete(x, k, axis=1).prod(1) for k in range(p)])
    assert abs(net(x) - x.prod(1)).max() <= net.error_bound <= tol
    assert abs(net.gradient(x) - partials).max() <= net.gradient_bound
    x[np.arange(len(x)), rng.integers(p, size=len(x))] = 0
    assert not net(x).any()


def test_product_grows_linearly_in_the_digits():
    sizes = [product(4, tol=4.0**-k).num_weights for k in (5, 10, 15, 20)]
    assert np.diff(sizes).tolist() == [3 * 5 * 14] * 3


def test_product_can_bound_its_gradient():
    net, x = product(2, bound=2, gradient_tol=1e-9), np.random.default_rng(0).uniform(-2, 2, (2000, 2))
    assert abs(net.gradient(x) - x[:, ::-1]).max() <= net.gradient_bound <= 1e-9


def test_product_is_exact_with_squared_neurons():
    net, x = product(5, bound=2, activation="relu2"), np.random.default_rng(0).uniform(-2, 2, (2000, 5))
    assert abs(net(x) - x.prod(1)).max() <= net.error_bound < 1e-12
    assert net.num_layers == 7


def test_the_best_reachable_tolerance_is_reachable():
    with pytest.raises(ToleranceError, match="best reachable") as caught:
        product(3, bound=1000, tol=1e-9)
    best = float(re.search(r"is tol=(\S+)\.", str(caught.value))[1])
    assert best / 2 < product(3, bound=1000, tol=best).error_bound <= best


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: sawtooth(0), InputError),
        (lambda: sawtooth(10**9), LimitError),
        (lambda: square(2.5), InputError),
        (lambda: product(2, bound=-1), InputError),
        (lambda: product(2, tol=np.nan), InputError),
        (lambda: product(400, bound=10), LimitError),
        (lambda: product(2, activation="tanh"), InputError),
    ],
)
def test_bad_arguments_are_refused(call, error):
    with pytest.raises(error):
        call()
