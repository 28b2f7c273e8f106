"""Pure Neumann problems: the data must balance, and the solution has mean zero on each body."""

from collections.abc import Callable

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.space import Space
from fem2relu.geometry.topology import connected_nodes
from fem2relu.pde.assembly import System, loads
from fem2relu.pde.equation import Equation
from fem2relu.support.arrays import Floats, Ints

#: How far, relative to their size, data may be out of balance beyond the error of quadrature.
BALANCE = 1e-6
_WORST_DISCRETIZATION = 0.05


def solve_floating(equation: Equation, space: Space, system: System, solve: Callable[[System], Floats]) -> Floats:
    """Solve A u + μ w = b with w·u = 0 on each body, where w holds the integrals of the basis functions."""
    mesh, nodes = space.mesh, len(space.mesh.points)
    count, node_body = connected_nodes(mesh.cells, len(mesh.points))
    body = np.zeros(space.size + 1, np.int64)
    for block in space.degree_groups:
        body[block.unknowns] = node_body[block.nodes[:, :1]]
    weights, load = np.append(space.integrals(), 0)[:, None], system.load

    def on_hats(values: Floats) -> Floats:
        return np.bincount(node_body, values[:nodes, 0], count).astype(float)

    # The stiffest node is pinned: anywhere else, a stiff region would hang on a soft one and lose its digits.
    order = np.lexsort((-system.matrix.diagonal()[:nodes], node_body))
    pins = order[np.searchsorted(node_body[order], np.arange(count))]
    pinned = system._replace(fixed=system.fixed | np.isin(np.arange(len(body)), pins)[:, None])
    if equation.convection:
        # Constants no longer test the balance. It shows in what is left of the pinned equations.
        pair = [(solve(pinned._replace(load=b)), b) for b in (load, weights)]
        left, unit = ((b - system.matrix @ x)[pins, 0] for x, b in pair)
        shift, slack = left / unit, min(system.peclet, _WORST_DISCRETIZATION) * on_hats(abs(load))
        _require_balance(equation, pins, shift * on_hats(weights), slack + BALANCE * on_hats(abs(load)))
        x = pair[0][0] - shift[body, None] * pair[1][0]
    else:
        finer = loads(equation, Space(mesh), extra=2 * space.degree + 6)
        slack = 2 * abs(on_hats(finer) - on_hats(load))
        _require_balance(equation, pins, on_hats(finer), slack + BALANCE * on_hats(abs(load)))
        x = solve(pinned._replace(load=load - (on_hats(load) / on_hats(weights))[body, None] * weights))
    x[:nodes, 0] -= (np.bincount(body, (weights * x)[:, 0], count) / on_hats(weights))[node_body]
    return x


def _require_balance(equation: Equation, pins: Ints, excess: Floats, allowed: Floats) -> None:
    if len(wrong := np.flatnonzero(abs(excess) > allowed)):
        mesh = equation.mesh
        where = f" on the body with {mesh.origin.node(pins[wrong[0]], mesh.points)}" * (len(pins) > 1)
        raise SolveError(
            f"The data do not balance{where}: the source and the Neumann flux add up to {excess[wrong[0]]:.6g}, not 0, "
            "and nothing holds u. Balance them, or give part of the boundary a Dirichlet or Robin condition."
        )
