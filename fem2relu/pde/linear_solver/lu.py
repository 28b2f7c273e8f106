"""The direct method: sparse LU."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from fem2relu.errors import LimitError
from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.linear_solver.accuracy import InaccurateError
from fem2relu.support.arrays import Floats

# The diagonal entry is the pivot unless it is below this share of the largest in its column. A larger share would be
# more stable, but each exchange of rows adds fill.
_PIVOT_THRESHOLD = 1e-3


class SparseLU:
    """The factors of the free part of `matrix`, which is that of `system` in some basis. It is an `Inverse`."""

    method = "direct"
    iterations = 0

    def __init__(self, system: LinearSystem, matrix: sp.csr_array) -> None:
        self._free = np.flatnonzero(~system.is_fixed)
        # With a diagonal of ±1 the pivots stay on it, however the cells are graded.
        self._scaling = 1 / np.sqrt(system.row_sizes(matrix)[self._free])
        scaled = matrix[self._free][:, self._free].tocsc()
        scaled.data *= self._scaling[scaled.indices]
        scaled.data *= np.repeat(self._scaling, np.diff(scaled.indptr))
        scaled.eliminate_zeros()
        # With a pressure the matrix is quasi-definite, so it can do without exchanges. They would fill it in.
        threshold = _PIVOT_THRESHOLD if system.pressure is None else 0
        try:
            # The minimum-degree order suits a symmetric pattern.
            self._factors = splu(
                scaled, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=threshold, options={"SymmetricMode": True}
            )
        except MemoryError as error:
            raise LimitError(
                f'LU ran out of memory on {len(self._free):,} unknowns. Use the "multigrid" solver.'
            ) from error
        except RuntimeError as error:  # A pivot is zero.
            raise InaccurateError from error

    def solve(self, load: Floats, rtol: float) -> Floats:
        x = np.zeros(len(load))
        x[self._free] = self._scaling * self._factors.solve(self._scaling * load[self._free])
        return x

    approach = solve

    def estimate(self, load: Floats, row_sizes: Floats) -> Floats:
        return self.solve(load, rtol=0)
