"""Measure the rates of the approximation theorems, and draw them into approximation_rates.png.

The functions and curves are Weierstrass sums, which have smoothness s everywhere and no more anywhere. Dashed lines
have the theorem's slope, which is also that of the lower bound. Slopes are measured over the last decade of M or more.
"""

import numpy as np
from matplotlib.figure import Figure

from fem2relu import approximate

SQUARE = [(0, 1), (0, 1)]
# The cells along an axis. ReLU networks, by dimension, need more before the coefficients outweigh the products.
RELU_CELLS = {1: [8, 30, 150, 600, 2400], 2: [8, 30, 100, 250, 500]}
SIGMOIDAL_CELLS = [8, 25, 75, 225]
rng = np.random.default_rng(0)


def rough(t, s):
    """A Weierstrass sum of smoothness s, with more octaves than any network here resolves."""
    return sum(2.0 ** (-j * s) * np.cos(2**j * 6 * t + j) for j in range(40 // (s + 1) + 1))


def smooth_errors(s, d, activation, resolutions):
    """The weights and the largest error of `smooth` at each resolution."""

    def f(x):
        return rough(x @ [1, 0.6][:d], s)

    x = rng.random((2000, d))
    for cells in resolutions:
        net = approximate.smooth(f, SQUARE[:d], order=s, cells=cells, activation=activation)
        yield net.num_weights, abs(net(x) - f(x)).max()


def jump_errors(k, kind, resolutions):
    """The weights and the L² error at each resolution, for the indicator beside a curve of smoothness k."""

    def gamma(y):
        return 0.5 + 0.1 * rough(y[:, 0], k)

    # The error lives in a thin sliver, so integrate along lines across the curve, on points that crowd toward it.
    y = rng.random((200, 1))
    steps = np.geomspace(1e-13, 0.2, 90)
    across = np.r_[-steps[::-1], steps]
    x = np.stack(np.broadcast_arrays(gamma(y)[:, None] + across, y), axis=-1).reshape(-1, 2)
    for cells in resolutions:
        if kind == "horizon":
            net = approximate.horizon(gamma, SQUARE, order=k, cells=cells)
        else:
            net = approximate.piecewise(0, 1, lambda x: x[:, 0] - gamma(x[:, 1:]), SQUARE, order=k, cells=cells)
        squares = (net(x).reshape(len(y), -1) - (across < 0)) ** 2
        yield net.num_weights, np.sqrt(np.trapezoid(squares, across).mean())


def draw(axes, label, points, theorem):
    """Draw pairs (weights, error) beside a line of the slope `theorem`, and check that they fall about as fast."""
    weights, errors = np.array(list(points)).T
    decade = slice(np.flatnonzero(weights <= weights[-1] / 10)[-1], None)
    slope = np.polyfit(np.log(weights[decade]), np.log(errors[decade]), 1)[0]
    (line,) = axes.loglog(weights, errors, "o-", label=f"{label}: {slope:.2f} (theorem {theorem:g})")
    axes.loglog(weights, errors[-1] * (weights / weights[-1]) ** theorem, "--", color=line.get_color(), linewidth=1)
    axes.legend(fontsize=9)
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    print(f"{axes.get_title()}, {line.get_label()}, M from {weights[decade][0]:,.0f} to {weights[-1]:,.0f}")
    assert slope <= 0.85 * theorem


figure = Figure(figsize=(14, 8), layout="constrained")
panels = figure.subplots(2, 3)
for row, (name, activation) in enumerate([("Yarotsky", "relu"), ("Mhaskar", "sigmoidal2")]):
    for d in 1, 2:
        panels[row, d - 1].set(title=f"{name}, {activation}, d = {d}", xlabel="weights M", ylabel="largest error")
        resolutions = RELU_CELLS[d] if activation == "relu" else SIGMOIDAL_CELLS
        for s in 2, 3, 4:
            draw(panels[row, d - 1], f"s = {s}", smooth_errors(s, d, activation, resolutions), -s / d)
for row, kind in enumerate(["horizon", "piecewise"]):
    panels[row, 2].set(title=f"{kind}, d = 2", xlabel="weights M", ylabel="error in L²")
    for k in 2, 3:
        draw(panels[row, 2], f"k = {k}", jump_errors(k, kind, [20, 100, 600, 3000]), -k / 2)
figure.savefig("approximation_rates.png", dpi=90)
