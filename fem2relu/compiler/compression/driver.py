"""The smallest network within a tolerance, and the least error at a size."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fem2relu.compiler.compression.fits import CoarseFit, Sketch, can_coarsen, sketches
from fem2relu.compiler.options import CompileOptions
from fem2relu.errors import Fem2ReluError, LimitError, ToleranceError
from fem2relu.fem.conversion import lagrange_values
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted

#: Compiles a field as it is.
Compiler = Callable[[FEFunction | CellFunction, CompileOptions], Network]

# The shares of the tolerance that are kept for the network's rounding, in each number type, and for its products.
_ROUNDING_SHARE = {"float64": 0.002, "float32": 0.03}
_PRODUCT_SHARE = 0.1
# A range below this share of a component's size is taken for noise on a constant.
_LEAST_RANGE = 1e-6
#: No network of a field's own mesh has fewer weights than this for each cell.
LEAST_WEIGHTS_PER_CELL = 2
# The search for a size starts from a network that is typical for smooth fields in 2D, and from how its error falls.
_TYPICAL_SIZE = 3000
_TYPICAL_TOL = 4e-3
_TYPICAL_ORDER = 1.5
# It changes the tolerance by at most this power of e at a time. It ends within this share of the size or after so many.
_LARGEST_CHANGE = 3.5
_NEAR_SIZE = 0.95
_MOST_TRIALS = 8


def compressed(u: FEFunction | CellFunction, options: CompileOptions, compile_as_it_is: Compiler) -> Network:
    """The network for `options.tol`, `options.max_weights` or both."""
    networks = _Networks(u, options, compile_as_it_is)
    limit = options.max_weights
    if options.tol is None:
        assert limit is not None
        return networks.best_within(limit)
    net = networks.smallest(options.tol)
    if limit is not None and size_of(net) > limit:
        raise ToleranceError(
            f"The smallest network found for tol={options.tol:g} has {_size_in_words(net)}, which passes "
            f"max_weights={limit}. Raise either, or leave out tol to get the least error at that size."
        )
    return net


def size_of(net: Network) -> int:
    """What compression lowers: the parameters of a dense network, and the non-zero weights of any other."""
    return net.num_parameters if net.info.dense else net.num_weights


def tolerance_scales(low: Floats, high: Floats) -> Floats:
    """(k,): what a tolerance is a share of, for components from `low` to `high`: the range or the size, if less."""
    sizes = np.maximum(abs(low), abs(high))
    return np.where(high - low > _LEAST_RANGE * sizes, np.minimum(high - low, sizes), sizes)


class _Networks:
    """The networks of one field, at any tolerance."""

    def __init__(self, u: FEFunction | CellFunction, options: CompileOptions, compile_as_it_is: Compiler) -> None:
        self._u = u
        self._options = options
        self._compile = compile_as_it_is
        self._least_uncompressed = LEAST_WEIGHTS_PER_CELL * len(u.mesh.cells)

    def smallest(self, tol: float) -> Network:
        """The smallest that is found within `tol`, which may be that of the field's own mesh."""
        best = self._smallest_coarse(tol)
        if best is not None and size_of(best) <= self._least_uncompressed:
            return best
        try:
            own = self._compile(self._u, self._options._replace(tol=tol))
        except Fem2ReluError:
            if best is None:
                raise
            return best
        if best is not None and size_of(best) < size_of(own):
            return best
        reason = f"no coarser mesh gave a smaller network within tol={tol:g}"
        if not can_coarsen(self._u):
            reason = "only cells of full dimension in 1D to 3D are coarsened"
        return own.with_info(notes=(*own.info.notes, f"Kept the field's own mesh, since {reason}."))

    def best_within(self, limit: int) -> Network:
        """The one with the least error that is found among those of at most this size."""
        if limit >= self._least_uncompressed and (exact := self._exact()) and size_of(exact) <= limit:
            return exact
        tol = min(_TYPICAL_TOL * (_TYPICAL_SIZE / limit) ** _TYPICAL_ORDER, 1.0)
        # The tolerances that are known to give too large a network, and one that fits.
        too_fine = 0.0
        too_coarse = np.inf
        best = None
        for trial in range(_MOST_TRIALS):
            net = self.smallest(tol)
            if size_of(net) <= limit:
                best = net
                too_coarse = tol
            else:
                too_fine = tol
            if _NEAR_SIZE * limit <= size_of(net) <= limit or too_fine >= min(1.0, _NEAR_SIZE * too_coarse):
                break
            # Each miss on the same side doubles the step, since a size may hardly depend on the tolerance.
            order = _TYPICAL_ORDER * (2**trial if best is None or not too_fine else 1)
            change = order * np.log(size_of(net) / (_NEAR_SIZE**0.5 * limit))
            tol = min(tol * float(np.exp(np.clip(change, -_LARGEST_CHANGE, _LARGEST_CHANGE))), 1.0)
            if not too_fine < tol < too_coarse:
                tol = float(np.sqrt(too_fine * too_coarse))
        if best is None:
            raise LimitError(
                f"max_weights={limit} is out of reach. The smallest network found for this mesh has "
                f"{_size_in_words(net)}. Ask for that many."
            )
        return best

    @cached_property
    def _scales(self) -> Floats:
        """(k,): the `tolerance_scales` of the field."""
        u = self._u
        if isinstance(u, FEFunction) and u.degree > 1:
            values = lagrange_values(u, np.arange(len(u.mesh.cells)), u.degree)
            low, high = values.min(axis=(0, 1)), values.max(axis=(0, 1))
        else:
            low, high = u.rough_range()
        return tolerance_scales(low, high)

    def _exact(self) -> Network | None:
        try:
            return self._compile(self._u, self._options)
        except (LimitError, ToleranceError):
            return None

    def _smallest_coarse(self, tol: float) -> Network | None:
        """The degree rises until the network grows. Only the smallest sketch is finished, unless that fails."""
        options = self._options
        allowed = (1 - _ROUNDING_SHARE[options.dtype]) * tol * self._scales
        reserve = _PRODUCT_SHARE if options.activation == "relu" else 0.0
        candidates: list[tuple[int, Sketch]] = []
        for sketch in sketches(self._u, allowed, options.margin, reserve):
            function = sketch.function()
            if function is None:
                continue
            expected_errors = allowed if function.degree == 1 else (1 - reserve) * allowed
            net = self._network_of(CoarseFit(function, expected_errors, sketch.margin), tol)
            if candidates and (net is None or size_of(net) >= candidates[-1][0]):
                break
            if net is not None:
                candidates.append((size_of(net), sketch))
        for _, sketch in reversed(candidates):
            if (fit := sketch.finished()) and (net := self._network_of(fit, tol)):
                return net
        return None

    def _network_of(self, fit: CoarseFit, tol: float) -> Network | None:
        """The network of a fit, within what that leaves of the tolerance. None if it cannot be built as was asked."""
        spare = tol * self._scales - fit.errors
        sizes = abs(np.array(fit.function.rough_range())).max(axis=0)
        own_tol = (spare[sizes > 0] / sizes[sizes > 0]).min(initial=tol)
        try:
            net = self._compile(fit.function, self._options._replace(tol=float(own_tol), margin=fit.margin))
        except Fem2ReluError:
            return None
        assert net.error_budget is not None
        if (net.error_budget.by_output > spare).any():
            return None
        budget = ErrorBudget.of(ErrorTerm.of("compression", fit.errors, proved=True), *net.error_budget.terms)
        cells = counted(len(fit.function.mesh.cells), "cell")
        note = f"Compressed {counted(len(self._u.mesh.cells), 'cell')} to {cells} of degree {fit.function.degree}."
        return net.with_info(error_budget=budget, gradient_bound=None, tol=tol, notes=(note,))


def _size_in_words(net: Network) -> str:
    return counted(size_of(net), "parameter" if net.info.dense else "weight")
