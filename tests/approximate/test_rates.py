"""Error against weights, on functions whose derivative of order s jumps. Each run spans a decade of weights."""

import numpy as np
import pytest

from fem2relu import approximate

SQUARE = [(0, 1), (0, 1)]


def kinked(t, s):
    """Three waves of |sin|^s, with the sign that makes derivative s jump at each zero."""
    wave = np.sin(9 * t + 0.3)
    return np.sign(wave) * wave**s


def assert_rate(weights, errors, theorem):
    assert weights[-1] >= 10 * weights[0]
    assert np.polyfit(np.log(weights), np.log(errors), 1)[0] <= 0.85 * theorem


@pytest.mark.parametrize("activation", ["relu", "sigmoidal2"])
@pytest.mark.parametrize(("s", "d", "digits"), [(2, 1, 5), (3, 1, 8), (4, 1, 10), (2, 2, 3.5), (3, 2, 6), (4, 2, 8)])
def test_smooth_functions(s, d, digits, activation):
    def f(x):
        return kinked(x @ [1, 0.6][:d], s)

    x = np.random.default_rng(0).random((1000, d))
    nets = [approximate.smooth(f, SQUARE[:d], s, tol, activation=activation) for tol in np.logspace(-1, -digits, 3)]
    assert_rate([net.num_weights for net in nets], [abs(net(x) - f(x)).max() for net in nets], -s / d)


@pytest.mark.parametrize(("k", "tolerances"), [(2, [1e-1, 1e-2, 1e-3]), (3, [1e-1, 2e-3, 4e-5])])
@pytest.mark.parametrize("closed", [False, True])
def test_jumps(k, tolerances, closed):
    """A graph x = γ(y), or a closed curve with the radius γ. Lines across it carry points that crowd toward it."""

    def gamma(t):
        return 0.3 + 0.05 * kinked(t / 3 if closed else t, k)

    def level_set(x):
        return np.hypot(*(x - 0.5).T) - gamma(np.arctan2(*(x - 0.5).T[::-1]))

    steps = np.geomspace(1e-13, 0.1, 80)
    across, t = np.r_[-steps[::-1], steps], np.random.default_rng(0).random((100, 1))
    if closed:
        t = np.pi * (2 * t - 1)
        radius = gamma(t) + across
        x, measure = (0.5 + radius * np.cos(t), 0.5 + radius * np.sin(t)), 2 * np.pi * radius
        nets = [approximate.piecewise(0, 1, level_set, SQUARE, k, tol) for tol in tolerances]
    else:
        x, measure = np.broadcast_arrays(gamma(t) + across, t), 1
        nets = [approximate.horizon(lambda y: gamma(y[:, 0]), SQUARE, k, tol) for tol in tolerances]
    squares = [(net(np.stack(x, axis=-1).reshape(-1, 2)).reshape(len(t), -1) - (across < 0)) ** 2 for net in nets]
    errors = np.sqrt(np.trapezoid(measure * np.array(squares), across).mean(axis=1))
    assert (errors <= 1.1 * np.array([net.error_bound for net in nets])).all()
    assert_rate([net.num_weights for net in nets], errors, -k / 2)
