"""Piecewise polynomials written out cell by cell, as a reference for degree p. Shares no code with the product."""

from itertools import combinations, product
from math import comb, factorial, prod

import numpy as np
from oracles import barycentric


class CellPolynomials:
    """Σ_α c_α λ^α in each cell, from the mesh, the degrees and the coefficients of a function alone.

    The coefficients are the nodal values, and then those of the bubbles |α|!/α! · λ^α of each edge, triangle and
    tetrahedron. Faces, corners and exponents are in lexicographic order, but whole cells keep their own. A face has the
    least degree of the cells around it.
    """

    def __init__(self, u):
        self.points = u.mesh.points
        self.cells = np.sort(u.mesh.cells, axis=1)
        self.shape = u.coefficients.shape[1:]
        coefficients = u.coefficients.reshape(len(u.coefficients), -1)
        width = self.cells.shape[1]
        #: For each α over the corners of a cell, c_α as (cells, components).
        self.terms = {tuple(alpha): coefficients[self.cells[:, k]] for k, alpha in enumerate(np.eye(width, dtype=int))}
        used = len(self.points)
        for size in range(2, width + 1):
            used += self._add_bubbles(size, u.space.degrees, coefficients[used:])
        assert used == len(coefficients)

    def _add_bubbles(self, size, cell_degrees, coefficients):
        """Add the terms of the faces with `size` corners, and return how many coefficients they took."""
        count, width = self.cells.shape
        local_faces = list(combinations(range(width), size))
        if size == width:
            cell_faces = np.arange(count)[:, None]
        else:
            nodes = self.cells[:, local_faces].reshape(-1, size)
            cell_faces = np.unique(nodes, axis=0, return_inverse=True)[1].reshape(count, -1)
        degrees = np.full(cell_faces.max() + 1, cell_degrees.max())
        np.minimum.at(degrees, cell_faces, cell_degrees[:, None])
        starts = np.cumsum([0, *(comb(degree - 1, size - 1) for degree in degrees)])

        for degree in set(degrees.tolist()):
            modes = [powers for powers in product(range(1, degree), repeat=size) if sum(powers) == degree]
            for (mode, powers), (face, corners) in product(enumerate(modes), enumerate(local_faces)):
                alpha = np.zeros(width, int)
                alpha[list(corners)] = powers
                has_it = degrees[cell_faces[:, face]] == degree
                term = np.zeros((count, coefficients.shape[1]))
                term[has_it] = coefficients[starts[cell_faces[has_it, face]] + mode]
                self.terms[tuple(alpha)] = term * (factorial(degree) // prod(map(factorial, powers)))
        return starts[-1]

    def values(self, cells, x):
        """(n,) or (n, k): the polynomial of cells[i] at x[i]."""
        weights = barycentric(self.points, self.cells[cells], x)
        total = sum(term[cells] * (weights**alpha).prod(1, keepdims=True) for alpha, term in self.terms.items())
        return total.reshape(-1, *self.shape)

    def gradients(self, cells, x):
        """(n, d) or (n, k, d): its gradient."""
        weights = barycentric(self.points, self.cells[cells], x)
        corners = self.points[self.cells[cells]]
        inverse = np.linalg.inv(corners[:, 1:] - corners[:, :1]).swapaxes(1, 2)
        weight_gradients = np.concatenate([-inverse.sum(1, keepdims=True), inverse], axis=1)
        total = 0
        for alpha, term in self.terms.items():
            for k in np.flatnonzero(alpha):
                partial = alpha[k] * (weights ** (alpha - np.eye(len(alpha), dtype=int)[k])).prod(1, keepdims=True)
                total = total + (term[cells] * partial)[:, :, None] * weight_gradients[:, None, k]
        return total.reshape(len(x), *self.shape, -1)
