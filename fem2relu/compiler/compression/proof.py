"""Bounds on the errors of one approximation after another, each from the overlay of only those cells that are new."""

import numpy as np

from fem2relu.compiler.compression.target import Approximation, Target
from fem2relu.fem.overlay import PolynomialField, difference
from fem2relu.support.arrays import Floats

# Points with this share of the allowed error become witnesses, since a repair nearby may push them over.
_NOTABLE = 0.93
# A cell yields about as many witnesses as it holds cells of the field, up to this many along an edge.
_MOST_DIVISIONS = {1: 16, 2: 12, 3: 6}


class ErrorBounds:
    """Bounds that are kept by cell. `target` gets the points where errors near `allowed`, (k,), as witnesses."""

    def __init__(self, target: Target, allowed: Floats) -> None:
        self._target = target
        self._allowed = allowed
        #: From the bytes of a cell's corners and coefficients to its bounds.
        self._known: dict[bytes, Floats] = {}

    def of(self, approximation: Approximation) -> Floats:
        """(k,): proved bounds on its distance from the field."""
        cells = approximation.cells
        points = approximation.points
        rows = np.hstack([points[cells].reshape(len(cells), -1), approximation.coefficients.reshape(len(cells), -1)])
        keys = [row.tobytes() for row in rows]
        new = [cell for cell, key in enumerate(keys) if key not in self._known]
        if new:
            field = self._target.polynomials
            fine_per_edge = (len(field.corners) / len(cells)) ** (1 / field.dim)
            divisions = min(int(fine_per_edge) + approximation.degree, _MOST_DIVISIONS[field.dim])
            part = PolynomialField.on_simplices(
                points, cells[new], approximation.degree, approximation.coefficients[new]
            )
            found = difference(field, part, _NOTABLE * self._allowed, divisions)
            self._target.add_witnesses(found.points, found.values)
            self._known.update(zip((keys[cell] for cell in new), found.bounds, strict=True))
        return np.max([self._known[key] for key in keys], axis=0)
