"""From a finite-element function to its network."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.compiler.hats.assemble import Hats, build_hats
from fem2relu.compiler.hats.one_layer import one_layer
from fem2relu.compiler.input_origin import offset_ratio
from fem2relu.compiler.plan import Construction, make_plan
from fem2relu.errors import InputError, ToleranceError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import Ints
from fem2relu.support.text import stage

DEFAULT_TOL = 1e-8
# Polynomials amplify the rounding of the hats by up to about this factor.
POLYNOMIAL_GAIN = 100


def compile(
    u: FEFunction,
    *,
    construction: Construction = "auto",
    tol: float | None = None,
    norm: Literal["max", "h1"] = "max",
    activation: Literal["relu", "relu2"] = "relu",
) -> Network:
    """A network that equals `u` on its mesh at degree 1, and is within `tol` times the size of `u` in `norm` above.

    With `activation="relu2"` it has ρ² neurons too, and equals `u` at any degree. It is zero away from the mesh.
    `tol` is 1e-8 by default. At degree 1 only rounding is left, and it is refused only for passing a given `tol`.
    """
    _check_options(u, tol, norm, activation)
    stage("compiling")
    if u.degree == 1:
        net = _linear_hats(u.mesh, construction, tol).combine(u.values)
        _refuse_rounding_above(tol, net, u)
    else:
        from fem2relu.compiler.polynomials import compile_polynomial

        tol = tol or DEFAULT_TOL
        hats = build_hats(u.mesh.sorted, make_plan(u.mesh, construction), tol / POLYNOMIAL_GAIN)
        net = compile_polynomial(u, hats, tol, norm, activation)
    return net.with_info(names=u.names, axes=u.mesh.origin.axes, notes=(*u.mesh.notes, *u.notes, *net.info.notes))


def courant(mesh: Mesh, nodes: ArrayLike | None = None, *, construction: Construction = "auto") -> Network:
    """A network with the hat of each of `nodes` as an output; of all nodes by default."""
    if not isinstance(mesh, Mesh):
        raise InputError(f"courant takes a Mesh, not {type(mesh).__name__}. Make one with Mesh(points, cells).")
    chosen = _checked_nodes(nodes, len(mesh.points))
    hats = _linear_hats(mesh, construction, None)
    last = PackedLayers.of(
        hats.hidden.widths[-1], [checked_layer(hats.basis.matrix[chosen], 0.0, "identity", "the hats")]
    )
    net = Network.assemble(hats.hidden, last, hats.index, hats.info, hats.basis)
    net = net.with_info(
        error_budget=ErrorBudget.of(
            ErrorTerm.of("rounding", hats.basis.rounding[chosen].max(), proved=False, holds_on="the mesh")
        ),
        scalar=False,
        axes=mesh.origin.axes,
    )
    if nodes is None:
        return net
    from fem2relu.calculus import prune

    return prune(net)


def _checked_nodes(nodes: ArrayLike | None, count: int) -> Ints:
    chosen = np.arange(count) if nodes is None else np.atleast_1d(nodes)
    whole_numbers = chosen.ndim == 1 and chosen.dtype.kind in "iu" and len(chosen)
    if not (whole_numbers and 0 <= chosen.min() <= chosen.max() < count):
        raise InputError(f"nodes must be a list of at least one node number from 0 to {count - 1}.")
    return chosen


def _linear_hats(mesh: Mesh, construction: Construction, tol: float | None) -> Hats:
    grid = mesh.sorted
    if mesh.dim == 1 and construction == "auto" and (parts := one_layer(grid, tol or DEFAULT_TOL)):
        info = Info("one-layer", "the mesh is 1D, and rounding allows one hidden layer", degree=1)
        return Hats(*parts, info, np.empty(0, np.int64))
    # Far from the origin the points themselves are coarse, and no layer is spent unasked on outdoing them.
    return build_hats(grid, make_plan(mesh, construction), tol or DEFAULT_TOL * offset_ratio(grid))


def _refuse_rounding_above(tol: float | None, net: Network, u: FEFunction) -> None:
    size, bound = float(abs(u.values).max()), net.error_bound or 0.0
    if tol is not None and bound > tol * size:
        raise ToleranceError(
            f"tol={tol:g} is out of reach: rounding in the thinnest cells leaves {1.1 * bound / size:.1e} as the best "
            "reachable tolerance. Ask for that or for none, or improve those cells."
        )


def _check_options(u: FEFunction, tol: float | None, norm: str, activation: str) -> None:
    if not isinstance(u, FEFunction):
        raise InputError(
            f"compile takes an FEFunction, not {type(u).__name__}. Make one with FEFunction(mesh, values)."
        )
    if tol is not None and not (isinstance(tol, int | float | np.floating) and 0 < tol < np.inf):
        raise InputError(f"tol must be a positive number, such as 1e-8, not {tol!r}.")
    if norm not in ("max", "h1"):
        raise InputError(f'There is no norm {norm!r}. Choose "max" or "h1".')
    if activation not in ("relu", "relu2"):
        raise InputError(f'compile has no activation {activation!r}. Choose "relu" or "relu2".')
