"""The H¹ error of networks for three singular functions, against their size: hp beside uniform and adaptive P1.

Writes exponential_convergence.png. With --full it goes on to errors of 1e-6, which takes some minutes.
"""

import sys
from itertools import permutations, product

import matplotlib.pyplot as plt
import numpy as np

import fem2relu as f2r

FULL = "--full" in sys.argv


def notched_cube(d):
    """(−1, 1)^d less the box where only the first coordinate is positive, as simplices about the origin."""
    paths = np.array([np.cumsum([np.zeros(d), *axes], axis=0) for axes in permutations(np.eye(d))])
    corners = np.array([paths * signs for signs in product((1, -1), repeat=d) if signs != (1, *[-1] * (d - 1))])
    points, cells = np.unique(corners.reshape(-1, d) + 0.0, axis=0, return_inverse=True)
    return f2r.Mesh(points, cells.reshape(-1, d + 1))


def wedge(x):
    """r^(2/3) sin(2θ/3) and its gradient."""
    r = np.hypot(*x.T)
    theta = (np.arctan2(x[:, 1], x[:, 0]) + np.pi / 4) % (2 * np.pi) - np.pi / 4
    with np.errstate(divide="ignore", invalid="ignore"):
        gradient = 2 / 3 * r ** (-1 / 3) * np.array([-np.sin(theta / 3), np.cos(theta / 3)])
    return r ** (2 / 3) * np.sin(2 * theta / 3), gradient.T


def gauge(fine, exact):
    """A function that gives the H¹ error of a network, from random points in each cell of a finer graded mesh."""
    each = 1 + (200_000 if FULL else 5000) // len(fine.cells)
    cells = np.arange(len(fine.cells)).repeat(each)
    weights = np.random.default_rng(0).dirichlet(np.ones(fine.dim + 1), len(cells))
    x = np.einsum("nk,nkd->nd", weights, fine.points[fine.cells[cells]])
    values, gradients = exact(x)

    def error(f):
        squares = (f(x) - values) ** 2 + ((f.gradient(x) - gradients) ** 2).sum(axis=1)
        return np.sqrt(fine.volumes[cells] @ squares / each)

    return error


def study(axes, title, mesh, problem, hp, levels, nodes, exact=None):
    """Draw one panel, and return the weights and errors of its hp networks.

    `hp` gives the hp function for each of the `levels`, and the P1 meshes have about so many `nodes`. Without
    an `exact` solution, a finer hp function stands in.
    """
    finer = hp(levels[-1] + (8 if exact else 1))
    error = gauge(finer.mesh, exact or (lambda x: (finer(x), finer.gradient(x))))
    halvings = [round(np.log2(n / len(mesh.points)) / mesh.dim) for n in nodes]
    curves = {
        "uniform P1": (f2r.compile(f2r.solve(mesh.refined(k), **problem), margin=0) for k in halvings),
        "adaptive P1": (f2r.compile(f2r.solve_adaptive(mesh, max_nodes=n, **problem), margin=0) for n in nodes),
        # The network may add as much error as the finite elements have.
        "hp": (f2r.compile(u, norm="h1", tol=error(u) / u.norm("h1"), margin=0) for u in map(hp, levels)),
    }
    for name, nets in curves.items():
        weights, errors = np.array([(net.num_weights, error(net)) for net in nets]).T
        axes.loglog(weights, errors, "o-", label=name)
        print(f"{title}, {name}:")
        for size, measured in zip(weights, errors, strict=True):
            print(f"  {measured:.1e} at M = {size:,.0f}")
    axes.set(title=title, xlabel="weights M")
    axes.grid(alpha=0.3)
    return weights, errors


figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
interval = f2r.Mesh([[0], [0.5], [1]], [[0, 1], [1, 2]])
lshape = notched_cube(2)
fichera = notched_cube(3)

weights, errors = study(
    left,
    "x^0.7 − x on (0, 1)",
    interval,
    {"source": "0.21 * x^-1.3", "dirichlet": 0},
    lambda levels: f2r.interpolate_hp((0, 1), "x^0.7 - x", levels),
    [4, 10, 16, 22, 29, 36, 42] if FULL else [6, 24, 42],
    [24, 100, 400, 1600] if FULL else [24, 100],
    lambda x: (x[:, 0] ** 0.7 - x[:, 0], 0.7 * x**-0.3 - 1),
)
assert errors[-1] < 1e-6

problem = {"dirichlet": lambda x: wedge(x)[0]}
weights, errors = study(
    middle,
    "r^(2/3) sin(2θ/3) on the L-shape",
    lshape,
    problem,
    lambda levels: f2r.solve_hp(lshape, levels, corners=[[0, 0]], **problem),
    [2, 4, 7, 10, 13, 16, 20] if FULL else [2, 5, 8],
    [32, 128, 512, 2048, 8192, 32768] if FULL else [32, 512],
    wedge,
)
middle.loglog(weights[0] * (np.log(errors) / np.log(errors[0])) ** 5, errors, "k:", label="M ∝ |log ε|⁵")
assert (np.diff(weights / abs(np.log(errors)) ** 5) < 0).all()
assert errors[-1] < (1e-6 if FULL else 1e-2)

problem = {"source": 1, "dirichlet": 0}
weights, errors = study(
    right,
    "−Δu = 1 at the Fichera corner",
    fichera,
    problem,
    lambda levels: f2r.solve_hp(fichera, levels, **problem),
    [1, 2, 3, 4, 5, 6] if FULL else [0, 1],
    [200, 1600, 13_000] if FULL else [200],
)
assert (np.diff(errors) < 0).all()

left.set(ylabel="error in H¹")
middle.legend()
figure.savefig("exponential_convergence.png", dpi=110)
