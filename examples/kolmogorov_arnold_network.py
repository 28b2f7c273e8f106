"""A Kolmogorov–Arnold network on the unit square, in exact arithmetic: the same number of weights for any tolerance.

The activation holds every broken line with rational values, one on each [2j, 2j + 1], so a single neuron is any of
them. Ten neurons are the inner functions, and five the outer ones, of

    f(x, y) ≈ the median over q = 0, …, 4 of g_q(φ_q(x) + φ_q(y) / (n + 1)).

φ_q is a staircase of n steps, so the inner sum numbers the squares of a grid, and g_q is a table of f on those. The
table is wrong where a staircase rises. But the five grids are shifted, so that at each x just one staircase rises. At
most two of the five values are then wrong, and their median is right.

The theorem has a sum in place of the median, and inner functions that rise strictly and serve for every tolerance.
"""

from fractions import Fraction
from functools import cache
from math import ceil, floor, log10, sqrt

import numpy as np

# 2d + 1, so that the d grids that may be wrong at a point are a minority.
GRIDS = 5
# Each layer puts these pairs of values in order. That leaves the median of five in the middle.
MEDIAN_LAYERS = [[(0, 1), (3, 4)], [(0, 3), (1, 4)], [(1, 2)], [(2, 3)], [(1, 2)]]
# This share of a tolerance is for rounding the tables, and the rest for the size of the squares.
ROUNDING_SHARE = 0.1


def bias_of(numerators, denominator):
    """2j, where j spells the broken line through these values, which are evenly spaced on [0, 1]."""
    text = " ".join(map(str, [denominator, *numerators]))
    return 2 * int.from_bytes(text.encode())


@cache
def spelled_by(j):
    """The numerators and the denominator of broken line j. A number that spells none is the zero line."""
    try:
        denominator, *numerators = map(int, j.to_bytes(ceil(j.bit_length() / 8)).split())
    except ValueError:
        return [0, 0], 1
    return (numerators, denominator) if denominator and len(numerators) > 1 else ([0, 0], 1)


def broken_line(j, t):
    """Broken line j at t in [0, 1]."""
    numerators, denominator = spelled_by(j)
    place = t * (len(numerators) - 1)
    knot = min(floor(place), len(numerators) - 2)
    return Fraction(numerators[knot] + (place - knot) * (numerators[knot + 1] - numerators[knot]), denominator)


def rho(x):
    """Continuous and piecewise linear. Line 0 is zero, so ρ(−t) = max(t, 0) for t ≥ −1."""
    if x < 0:
        return -x
    j, t = divmod(x, 2)
    return broken_line(j, t) if t <= 1 else (2 - t) * broken_line(j, 1) + (t - 1) * broken_line(j + 1, 0)


def network_for(f, lipschitz, tol):
    """The layers (A, b) of a network within `tol` of f.

    f(x, y) takes arrays, has values in [0, 1], and changes by at most `lipschitz` times the larger change of x and y.
    """
    # A staircase is flat within 2 / (5n) of the middle of each step.
    n = ceil(2 * lipschitz / (GRIDS * (1 - ROUNDING_SHARE) * tol))
    levels = ceil(1 / (2 * ROUNDING_SHARE * tol))
    staircases, tables = [], []
    for q in range(GRIDS):
        staircases.append(bias_of((np.arange(GRIDS * n + 1) + q) // GRIDS, n))
        middles = np.clip((GRIDS * np.arange(n + 1) - q + 2) / (GRIDS * n), 0, 1)
        values = f(*np.meshgrid(middles, middles, indexing="ij"))
        tables.append(bias_of(np.rint(levels * values).astype(int).ravel(), levels))

    # Python's own numbers keep every digit.
    identity = np.eye(GRIDS, dtype=object)
    inner = np.tile(np.eye(2, dtype=object), (GRIDS, 1)), np.array(staircases, object).repeat(2)
    # The step i along x and the step k along y give entry i (n + 1) + k of a table, whose last is n (n + 2).
    outer = np.kron(identity, [Fraction(n + 1, n + 2), Fraction(1, n + 2)]), np.array(tables, object)
    return [inner, outer, *median_layers()]


def median_layers():
    """Layers for the median of five values in [0, 1]. min(a, b) is a − ρ(b − a), and max(a, b) is b + ρ(b − a)."""
    identity = np.eye(GRIDS, dtype=object)
    # The five values, from the neurons of the layer before.
    values = identity
    layers = []
    for pairs in MEDIAN_LAYERS:
        differences = [values[b] - values[a] for a, b in pairs]
        layers.append((np.vstack([-values, differences]), 0))
        values = np.column_stack([identity, *(identity[b] - identity[a] for a, b in pairs)])
    return [*layers, (values[[GRIDS // 2]], 0)]


def realisation(layers, point):
    """The output of the network at a point of fractions."""
    *hidden, (weight, bias) = layers
    values = point
    for hidden_weight, hidden_bias in hidden:
        values = [rho(argument) for argument in hidden_weight @ values + hidden_bias]
    return (weight @ values + bias)[0]


def cone(x, y):
    return np.hypot(x - 0.3, y - 0.6)


if __name__ == "__main__":
    points = np.random.default_rng(0).integers(0, 1010, (40, 2)).astype(object) * Fraction(1, 1009)
    sizes = set()
    print("tolerance  layers  weights  digits of the longest bias  error")
    for tol in 1e-1, 3e-2, 1e-2, 3e-3:
        layers = network_for(cone, sqrt(2), tol)
        weights = sum(np.count_nonzero(weight) + np.count_nonzero(bias) for weight, bias in layers)
        digits = floor(log10(max(layers[1][1]))) + 1
        error = max(abs(realisation(layers, point) - cone(*map(float, point))) for point in points)
        print(f"{tol:9.0e}  {len(layers):6}  {weights:7}  {digits:26,}  {error:.1e}")
        assert error <= tol
        sizes.add(weights)
    assert len(sizes) == 1
