"""Choosing a degree for each cell, from a function that is known more accurately than needed."""

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction
from fem2relu.fem.quadrature import rule
from fem2relu.support.arrays import Floats, Ints, batches


def losses(u: FEFunction) -> Floats:
    """(cells, u.degree + 1): in column q, the squared L² distance from ∇u to the polynomials below degree q.

    That is about what degree q would lose on each cell in H¹. Column 0 is ‖∇u‖² there.
    """
    space, dim = u.space, u.mesh.dim
    table = np.zeros((len(u.mesh.cells), u.degree + 1))
    for block in space.degree_groups:
        points, weights = rule(dim, 2 * block.degree)
        frames = [np.zeros((len(points), 0))] + [_orthonormal(q, points, weights) for q in range(block.degree - 1)]
        for some in map(block.part, batches(len(block.cells), len(points) * dim * u.components)):
            gradients = np.moveaxis(u.tabulate_gradient(some, points), 1, -1).reshape(-1, len(points)) * np.sqrt(
                weights
            )
            for q, frame in enumerate(frames):
                rest = (gradients - gradients @ frame @ frame.T).reshape(len(some.cells), -1)
                table[some.cells, q] = u.mesh.volumes[some.cells] * np.einsum("ci,ci->c", rest, rest)
    return table


def extrapolated(table: Floats, degrees: Ints, highest: int) -> Floats:
    """`table` up to column `highest`. From each cell's own degree on, its losses go on falling at their last rate."""
    rows, last, earlier = np.arange(len(table)), degrees - 1, np.maximum(degrees - 3, 0)
    fall = table[rows, last] / np.maximum(table[rows, earlier], np.finfo(float).tiny)
    rates, beyond = np.minimum(fall ** (1 / (last - earlier)), 0.5), np.arange(highest + 1) - last[:, None]
    known = np.pad(table, ((0, 0), (0, highest + 1 - table.shape[1])))
    return np.where(beyond > 0, table[rows, last, None] * rates[:, None] ** beyond.clip(0), known)


def cheapest_degrees(table: Floats, dim: int, budget: float) -> Ints:
    """The degrees, from 1, with the fewest unknowns whose losses in `table` add up to no more than `budget`."""
    table = table[:, 1:]
    costs = np.arange(1, table.shape[1] + 1) ** dim
    rows, best = np.arange(len(table)), table.argmin(axis=1)
    # At the optimum one more unknown gains the same in every cell. Bisect on the logarithm of that price.
    low, high = -60.0, 0.0
    for _ in range(30):
        middle = (low + high) / 2
        chosen = (table + budget * 2**middle * costs).argmin(axis=1)
        if table[rows, chosen].sum() <= budget:
            low, best = middle, chosen
        else:
            high = middle
    return best + 1


def _orthonormal(degree: int, points: Floats, weights: Floats) -> Floats:
    shapes = bernstein.basis(bernstein.all_exponents(points.shape[1], degree), points)
    return np.linalg.qr((shapes * np.sqrt(weights)).T)[0]
