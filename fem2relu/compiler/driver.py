"""From a finite-element function to its network: plan, build the hats, and add the layers that read them."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.calculus.pruning import prune
from fem2relu.compiler.constructions import CHOICES
from fem2relu.compiler.input_origin import offset_ratio
from fem2relu.compiler.plan import build_hats, make_plan
from fem2relu.compiler.polynomials import compile_polynomial
from fem2relu.errors import InputError, ToleranceError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Ints
from fem2relu.support.checks import one_of, positive_number
from fem2relu.support.text import stage

DEFAULT_TOL = 1e-8
# Polynomials amplify the rounding of the hats by up to about this factor.
_POLYNOMIAL_GAIN = 100


def compile(
    u: FEFunction,
    *,
    construction: str = "auto",
    tol: float | None = None,
    norm: Literal["max", "h1"] = "max",
    activation: Literal["relu", "relu2"] = "relu",
) -> Network:
    """A network that equals `u` on its mesh at degree 1, and is within `tol` times the size of `u` in `norm` above.

    With `activation="relu2"` it has ρ² neurons too, and equals `u` at any degree. It is zero away from the mesh.
    `tol` is 1e-8 by default. At degree 1 only rounding is left, and it is refused only for passing a given `tol`.
    """
    _check_options(u, construction, tol, norm, activation)
    stage("compiling")
    plan = make_plan(u.mesh, construction, _rounding_goal(u.mesh, u.degree, tol), u.degree)
    hats = build_hats(u.mesh, plan)
    if u.degree == 1:
        net = hats.combine(u.values)
        _refuse_rounding_above(tol, net, u)
    else:
        net = compile_polynomial(u, hats, float(tol or DEFAULT_TOL), norm, activation)
    return net.with_info(names=u.names, axes=u.mesh.origin.axes, notes=(*u.mesh.notes, *u.notes, *net.info.notes))


def courant(mesh: Mesh, nodes: ArrayLike | None = None, *, construction: str = "auto") -> Network:
    """A network with the hat of each of `nodes` as an output; of all nodes by default."""
    if not isinstance(mesh, Mesh):
        raise InputError(f"courant takes a Mesh, not {type(mesh).__name__}. Make one with Mesh(points, cells).")
    chosen = _checked_nodes(nodes, len(mesh.points))
    one_of(construction, "construction", CHOICES)
    hats = build_hats(mesh, make_plan(mesh, construction, _rounding_goal(mesh, 1, None), 1))
    budget = ErrorBudget.of(ErrorTerm.of("rounding", hats.basis.rounding[chosen].max(), proved=False))
    net = hats.combine(np.zeros(len(mesh.points)))
    net = net.with_output(hats.basis.matrix[chosen], error_budget=budget, scalar=False, axes=mesh.origin.axes)
    return net if nodes is None else prune(net)


def _rounding_goal(mesh: Mesh, degree: int, tol: float | None) -> float:
    """The rounding error that a hat may have."""
    if degree > 1:
        return (tol or DEFAULT_TOL) / _POLYNOMIAL_GAIN
    # Far from the origin the points themselves are coarse, and no layer is spent unasked on outdoing them.
    return tol or DEFAULT_TOL * offset_ratio(mesh.sorted)


def _refuse_rounding_above(tol: float | None, net: Network, u: FEFunction) -> None:
    size = float(abs(u.values).max())
    bound = net.error_bound or 0.0
    if tol is not None and bound > tol * size:
        raise ToleranceError(
            f"tol={tol:g} is out of reach: rounding in the thinnest cells leaves {1.1 * bound / size:.1e} as the best "
            "reachable tolerance. Ask for that or for none, or improve those cells."
        )


def _check_options(u: FEFunction, construction: str, tol: float | None, norm: str, activation: str) -> None:
    if not isinstance(u, FEFunction):
        raise InputError(
            f"compile takes an FEFunction, not {type(u).__name__}. Make one with FEFunction(mesh, values)."
        )
    one_of(construction, "construction", CHOICES)
    one_of(norm, "norm", ("max", "h1"))
    one_of(activation, "activation", ("relu", "relu2"))
    if tol is not None:
        positive_number(tol, "tol")


def _checked_nodes(nodes: ArrayLike | None, count: int) -> Ints:
    chosen = np.arange(count) if nodes is None else np.atleast_1d(nodes)
    whole_numbers = chosen.ndim == 1 and chosen.dtype.kind in "iu" and len(chosen)
    if not (whole_numbers and 0 <= chosen.min() <= chosen.max() < count):
        raise InputError(f"nodes must be a list of at least one node number from 0 to {count - 1}.")
    return chosen
