"""The rounding of a dense network, measured by running it in its own number type."""

import numpy as np

from fem2relu.compiler.options import CompileOptions
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.evaluation.dense import DenseEvaluator
from fem2relu.network.network import Network
from fem2relu.network.rounding import Allowance, RoundingCheck, Tolerances, points_around
from fem2relu.support.arrays import Floats

# These keep a measurement to about a quarter of a second, but for the largest networks.
_MULTIPLICATIONS = 4e9
_FEWEST_POINTS = 1024
_MOST_POINTS = 32_768
# The largest error is taken as this many times the largest that was measured, and the bound as this many times that.
_UNSEEN = 2
_BOUND_OVER_LIKELY = 4
# Points stay this share of a cell away from its sides, where the field may jump.
_OFF_SIDES = 1 / 8


def affordable_points(net: Network) -> int:
    """How many points a measurement gets."""
    return int(np.clip(_MULTIPLICATIONS / net.num_parameters, _FEWEST_POINTS, _MOST_POINTS))


def checked_rounding(
    net: Network, u: FEFunction, mesh: SortedMesh, values: Floats, estimates: Floats, options: CompileOptions
) -> Floats:
    """(k,): the bounds for a network that has the `values`, (nodes, k), on `mesh`, which includes the margin.

    `estimates`, (cells, k), has what the tent of each cell may add. A network that misses its tolerance is refused.
    """
    own = u.values.reshape(-1, u.components)
    tolerances = Tolerances(options.tol, options.tol)
    allowance = Allowance.of(u.mesh.sorted, own, np.zeros(u.components), tolerances, options.dtype)
    largest = estimates.max(axis=0)
    if options.dtype == "float64" and (largest <= np.minimum(allowance.goals, allowance.limits)).all():
        return largest

    by_node = np.zeros(len(mesh.points))
    np.maximum.at(by_node, mesh.cells, (estimates / largest).max(axis=1, keepdims=True))
    # Only errors in the user's mesh count, though a tent of the margin may cause them.
    worst_first = np.argsort(-by_node[: len(u.mesh.points)], kind="stable")
    points = points_around(u.mesh.sorted, worst_first, affordable_points(net)).x
    # `net(x)` takes float64 points, whatever the network was built for.
    runs = [_errors_on(mesh, values, net, points, dtype) for dtype in sorted({"float64", options.dtype})]
    x, errors = (np.concatenate(parts) for parts in zip(*runs, strict=True))

    measured = np.maximum(errors.max(axis=0, initial=0.0), np.finfo(options.dtype).eps * allowance.sizes)
    likely = _UNSEEN * measured
    bounds = np.clip(largest, likely, _BOUND_OVER_LIKELY * likely)
    worst = x[(errors / likely.clip(min=np.finfo(float).tiny)).max(axis=1).argmax()] if len(x) else None
    other_way = 'dtype="float64"' if options.dtype == "float32" else 'construction "auto"'
    remedy = f"Ask for that, or use {other_way}."
    RoundingCheck(allowance, likely, bounds, bounds, np.empty(0), worst).refuse_past_limit(remedy)
    return np.asarray(bounds)


def _errors_on(mesh: SortedMesh, values: Floats, net: Network, points: Floats, dtype: str) -> tuple[Floats, Floats]:
    """The points that lie in the mesh when rounded to `dtype`, and the errors (n, k) of a run in that type."""
    x = points.astype(dtype).astype(float)
    cells = mesh.locate(x)
    x = x[cells >= 0]
    cells = cells[cells >= 0]
    nodal = values[mesh.cells[cells]]
    exact = nodal[:, 0] + np.einsum("ni,nik->nk", coordinates(mesh.maps, cells, x), nodal - nodal[:, :1])
    return x, np.nan_to_num(abs(DenseEvaluator(net.layers, dtype).values(x) - exact), nan=np.inf)


def unforeseen_errors(net: Network, u: CellFunction, dtype: str, foreseen: Floats) -> Floats:
    """(cells, k): bounds on what a run in `dtype` adds to the errors `foreseen`, (k,), away from the cells' sides.

    They are zero unless that type confuses cells, such as two sheets of a surface that all but touch.
    """
    rng = np.random.default_rng(0)
    mapped = u.mapped
    cells = rng.integers(mapped.num_cells, size=affordable_points(net))
    places = mapped.from_box(cells, rng.uniform(_OFF_SIDES, 1 - _OFF_SIDES, (len(cells), mapped.cell_dim)))
    x = mapped.positions(places)
    exact = u.evaluate(places) + np.einsum("nkd,nd->nk", u.evaluate_gradient(places), x.astype(dtype) - x)
    errors = np.nan_to_num(abs(DenseEvaluator(net.layers, dtype).values(x) - exact), nan=np.inf)
    excess = np.zeros((mapped.num_cells, u.components))
    np.maximum.at(excess, cells, errors - foreseen)
    return _BOUND_OVER_LIKELY * _UNSEEN * excess
