"""The quasi-interpolant of a level set function above 3D, where an axis has too few cells for tiles to save any."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fem2relu.approximate.level_sets import far_from_zero, flattened
from fem2relu.approximate.sampling import TargetFunction
from fem2relu.approximate.splines import PlateauHeights, Spline, quasi_interpolant
from fem2relu.support.arrays import Ints


@dataclass(frozen=True, eq=False)
class DenseLevelSet(Spline):
    """A spline with all its coefficients, and the methods of a `BandSpline`."""

    @classmethod
    def of(cls, f: TargetFunction, order: int, cells: Ints) -> "DenseLevelSet":
        return cls(f.box, order, cells, quasi_interpolant(f, order, cells).coefficients)

    @property
    def size(self) -> float:
        """The largest size of a coefficient, or 1 if all are zero."""
        return float(abs(self.coefficients).max()) or 1.0

    def near_zero_only(self, margin: float) -> "DenseLevelSet":
        """The same spline wherever it is within `margin` of zero. A few cells from there, it is a constant."""
        window = (2 * self.order - 1,) * self.box.dim
        values = self.coefficients
        return replace(self, coefficients=flattened(values, *far_from_zero(values, margin, window), margin).values)

    def heights(self) -> PlateauHeights:
        """The coefficients as changes along the first axis, of which there are none inside a constant."""
        least = float(self.coefficients.min())
        spread = float(np.ptp(self.coefficients))
        values = self.coefficients.reshape(self.shape[0], -1) - least
        period = self.order + 1
        changes = sparse.coo_array(np.vstack([values[:period], values[period:] - values[:-period]]))
        return PlateauHeights(
            changes, as_changes=True, least=least, spread=spread, slopes=np.full(self.box.dim, spread)
        )
