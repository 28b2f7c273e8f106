"""The direction in which to leave a boundary node, so as to pass through all of its facets."""

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import inlined, kernel

# The iteration converges slowly only where hardly any direction is left, and such a node is better served otherwise.
_MOST_ITERATIONS = 200


def outward_directions(normals: Floats, starts: Ints, guesses: Floats, least_cosine: float) -> Floats:
    """(nodes, d): a unit vector whose product with each of the node's normals is above `least_cosine`, or NaN.

    Node w has the unit vectors normals[starts[w]:starts[w + 1]]. Its guess is kept unless a better direction is
    found. The least product of the result is at least half the best possible.
    """
    directions = guesses.copy()
    _improve(normals, starts, least_cosine, directions, np.empty(normals.shape[1]))
    return directions


@kernel
def _improve(normals: Floats, starts: Ints, least_cosine: float, directions: Floats, trial: Floats) -> None:
    """Replace each guess in `directions` by the result of `outward_directions`. `trial` is room for one vector.

    The best direction is that of the point of the normals' convex hull nearest to 0, and its length bounds the cosine.
    After the guess, Gilbert's iteration runs toward that point from the mean of the normals.
    """
    dim = normals.shape[1]
    for w in range(len(directions)):
        best = least_cosine
        for j in range(dim):
            trial[j] = directions[w, j]
            directions[w, j] = np.nan
        for iteration in range(_MOST_ITERATIONS):
            square = 0.0
            for j in range(dim):
                square += trial[j] ** 2
            worst, least = _least_product(normals, starts[w], starts[w + 1], trial)
            if least > best * np.sqrt(square):
                best = least / np.sqrt(square)
                for j in range(dim):
                    directions[w, j] = trial[j] / np.sqrt(square)
            if iteration == 0:
                for j in range(dim):
                    trial[j] = 0.0
                    for n in range(starts[w], starts[w + 1]):
                        trial[j] += normals[n, j] / (starts[w + 1] - starts[w])
            elif square < EPS or best * best > square / 4:
                break
            else:
                # Move to the point nearest to 0 on the segment toward the worst normal.
                share = min(1.0, (square - least) / (square - 2 * least + 1))
                for j in range(dim):
                    trial[j] += share * (normals[worst, j] - trial[j])


@inlined
def _least_product(normals: Floats, start: int, stop: int, vector: Floats) -> tuple[int, float]:
    """The row of normals[start:stop] that has the least product with `vector`, and that product."""
    worst = 0
    least = np.inf
    for n in range(start, stop):
        product = 0.0
        for j in range(len(vector)):
            product += normals[n, j] * vector[j]
        if product < least:
            worst = n
            least = product
    return worst, least
