"""What the equation alone leaves open: the level of a scalar, or the rigid motions of an elastic body.

A body is a connected piece of the mesh. If its conditions leave it free to move, the loads must do no work on that
motion, and the solution is taken to have no share of it: on a free body its mean, and its mean turn, are zero.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

from fem2relu.errors import SolveError
from fem2relu.fem import bernstein
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import Space, one_degree_higher
from fem2relu.geometry.topology import connected_nodes
from fem2relu.pde.assembly import LinearSystem, assemble
from fem2relu.pde.element_terms import add_at, load_vector, system_rows
from fem2relu.pde.equation import Equation
from fem2relu.pde.free_motions import FreeMotions, bodies_joined_by_facets
from fem2relu.pde.integration import Integrator
from fem2relu.pde.linear_solver import LinearSolver, PreparedSystem
from fem2relu.pde.materials import NEGLIGIBLE_EIGENVALUE
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.text import place

#: How far the data may be out of balance, relative to their size, beyond the error of the discretization.
#: Data that are typed with seven digits pass.
BALANCE_TOLERANCE = 1e-6
# The likely error of integrating rough data may be exceeded by this factor.
_ERROR_MARGIN = 4
# With convection, balance is judged from up to this many degrees in a row. Past this size, two must do.
_MOST_DEGREES = 5
_MOST_UNKNOWNS = 100_000
# Up to this Péclet number of the domain, the adjoint's null vector varies so little that any node will do as a pin.
_MILD_PECLET = 5
# A reaction of this share of the diagonal makes the adjoint regular, and leaves its null vector in sight.
_ADJOINT_SHIFT = 1e-8

_HOW_TO_HOLD = "Balance them, or give part of the boundary a Dirichlet or Robin condition."


def loose_bodies(system: LinearSystem) -> Ints | None:
    """(nodes,): the number of the body of each node, if that can move freely, and −1 if not. None if all are held.

    Cells that share only a node or an edge do not hold each other. A loose body is refused if it seems to be one by
    mistake: if it touches another, or if another has a support and it has neither a support nor a load. In a scalar
    problem all bodies must be held, or none.
    """
    equation = system.equation
    mesh = equation.mesh
    if not (equation.is_elasticity or equation.essential or system.traits.is_anchored.any()):
        return connected_nodes(mesh.cells, len(mesh.points))[1]

    num_bodies, body_of_cell = bodies_joined_by_facets(mesh)
    is_supported = np.zeros(num_bodies, bool)
    is_supported[body_of_cell[system.traits.is_anchored]] = True
    for condition in equation.essential:
        is_supported[body_of_cell[condition.facets.cells]] = True
    is_held = is_supported if equation.components == 1 else _stops_rigid_motions(equation, body_of_cell, num_bodies)
    if is_held.all():
        return None

    body_of_node = np.empty(len(mesh.points), np.int64)
    body_of_node[mesh.cells] = body_of_cell[:, None]
    is_mistake = np.full(num_bodies, not equation.is_elasticity)
    # These corners are nodes that two bodies share.
    cells, corners = np.nonzero(body_of_node[mesh.cells] != body_of_cell[:, None])
    is_mistake[body_of_cell[cells]] = True
    is_mistake[body_of_node[mesh.cells[cells, corners]]] = True
    if equation.essential:
        is_loaded = np.zeros(num_bodies, bool)
        is_loaded[body_of_node[system.nodes_of_rows()[system.load != 0]]] = True
        is_mistake |= ~is_supported & ~is_loaded
    if not (is_mistake & ~is_held).any():
        return np.where(is_held, -1, np.cumsum(~is_held) - 1)[body_of_node]

    loose_cell = (is_mistake & ~is_held)[body_of_cell].argmax()
    body = f"the body with {mesh.origin.node(mesh.cells[loose_cell, 0], mesh.points)}, one of {num_bodies}"
    if equation.is_elasticity:
        raise SolveError(f"Nothing holds {body}: it can shift or turn freely. Give more of it a displacement.")
    raise SolveError(f"Nothing holds {body}. Give part of its boundary a Dirichlet or Robin condition.")


def _stops_rigid_motions(equation: Equation, body_of_cell: Ints, num_bodies: int) -> Bools:
    """(bodies,): whether the supports of each body stop every rigid motion.

    They do if the motions are independent in the fixed components, that is, if their Gram matrix there is regular.
    """
    motions = equation.rigid_motions()
    num_motions = motions.shape[2]
    gram = np.zeros((num_bodies, num_motions, num_motions))
    for facets, component, _ in equation.essential:
        at_supports = motions[facets.nodes(equation.mesh), component]  # (facets, d, motions)
        np.add.at(gram, body_of_cell[facets.cells], at_supports.swapaxes(1, 2) @ at_supports)
    eigenvalues = np.linalg.eigvalsh(gram)
    return eigenvalues[:, 0] > NEGLIGIBLE_EIGENVALUE * equation.components * eigenvalues[:, -1]


def _adjoint_null_vector(system: LinearSystem, body_of_node: Ints) -> Floats | float:
    """(nodes,): roughly, with a maximum of 1 on each body. Without convection it is constant."""
    if system.traits.domain_peclet <= _MILD_PECLET:
        return 1.0
    if system.space.degree > 1:
        system = assemble(Integrator(system.equation, Space(system.space.mesh)))
    stiffness = system.row_sizes(system.matrix)
    adjoint = (system.matrix.T + sp.diags_array(_ADJOINT_SHIFT * stiffness)).tocsr()
    sizes = abs(PreparedSystem(system._replace(matrix=adjoint), LinearSolver()).rough_response(stiffness)[:-1])
    largest = np.zeros(body_of_node.max() + 1)
    np.maximum.at(largest, body_of_node, sizes)
    return sizes / largest[body_of_node]


class _Balanced(NamedTuple):
    """The solution of a system with convection and f loose bodies, for its load less what that lacks of balance."""

    x: Floats  #: (n,)
    #: (f,) each: the load tested with the adjoint's null vector, which is 1 at the pin, and the same for its sizes.
    work: Floats
    size: Floats


class LooseSystem:
    """A system with f free motions. It is solved with one row pinned for each, for a load that balances exactly.

    What the load lacks of balance is taken away where the load is and counts, since that is where its errors arise.
    """

    def __init__(self, system: LinearSystem, body_of_node: Ints, solver: LinearSolver) -> None:
        self._system = system
        self._body_of_node = body_of_node
        self._solver = solver
        self._body_of_row = np.full(len(system.load), -1)
        self._body_of_row[: system.num_hat_rows] = np.repeat(body_of_node, system.equation.components)
        self._rigid_motions = system.rigid_motions()
        #: (hat rows,): how much a load in each row counts toward balance. Only a pin where it counts holds u firmly.
        self._weights = _adjoint_null_vector(system, body_of_node)
        pin_weights = system.row_sizes(system.matrix)
        pin_weights[: system.num_hat_rows] *= self._weights
        self._free = FreeMotions.of(self._rigid_motions, self._body_of_row, system.is_fixed, pin_weights)
        #: (n, f)
        self._motions = self._free.on_pieces(self._rigid_motions, self._body_of_row)
        self.num_motions = len(self._free.pins)
        self.pinned = self._pinned(system)

    def solve(self) -> Floats:
        """(n,): the solution that has no share of the free motions. Refuses loads that do not balance."""
        system = self._system
        if not self.num_motions:
            return self.pinned.solve(system.load)
        if system.equation.convection is None:
            self._require_balance()
            counterloads = self._motions * self._load_sizes(system)[:, None]
            imbalance = _solve_small(self._motions.T @ counterloads, system.load @ self._motions)
            x = self.pinned.solve(system.load - counterloads @ imbalance)
        else:
            first = self._solve_with_convection(self.pinned)
            self._require_convective_balance(first)
            x = first.x

        moments = np.column_stack([_moments(system, motion) for motion in self._rigid_motions.T])
        gram = self._motions.T @ self._free.on_pieces(moments, self._body_of_row)
        x = x - self._motions @ _solve_small(gram, _moments(system, x) @ self._motions)
        return np.where(system.is_fixed, system.fixed_values, x)

    def _pinned(self, system: LinearSystem) -> PreparedSystem:
        is_fixed = system.is_fixed.copy()
        is_fixed[self._free.pins] = True
        return PreparedSystem(system._replace(is_fixed=is_fixed), self._solver)

    def _load_sizes(self, system: LinearSystem) -> Floats:
        """(n,): in the rows of each node, the weighted size of the load there. Where it has none, a trace of it."""
        sizes = np.zeros(len(system.load))
        at_nodes = system.coefficients(sizes)
        at_nodes += abs(system.coefficients(system.load)).max(axis=1, keepdims=True)
        stiffness = system.row_sizes(system.matrix)
        sizes += BALANCE_TOLERANCE * (sizes.max() or 1) * (stiffness / stiffness.sum())
        sizes[: system.num_hat_rows] *= self._weights
        sizes[system.num_hat_rows :] = 0
        return sizes

    def _require_balance(self) -> None:
        """Refuse loads that do more work on a free motion than the errors of typing and of quadrature explain."""
        system = self._system
        work = system.load @ self._motions
        allowed = BALANCE_TOLERANCE * self._load_sizes(system) @ abs(self._motions)
        if (abs(work) <= allowed).all():
            return
        # A much finer rule shows the true balance, and how much of the imbalance of the load is due to quadrature.
        linear = Integrator(system.equation, Space(system.space.mesh))
        finer_load = load_vector(linear, extra_order=2 * system.space.degree + 6)[:-1]
        true_work = finer_load.ravel() @ self._motions[: system.num_hat_rows]
        allowed += 2 * abs(true_work - work) + _ERROR_MARGIN * linear.load_error()
        unbalanced = np.flatnonzero(abs(true_work) > allowed)
        if not len(unbalanced):
            return

        is_on_body = self._body_of_node == self._body_of_row[self._free.pins[unbalanced[0]]]
        loads = finer_load[is_on_body]
        if not system.equation.is_elasticity:
            raise SolveError(
                f"The data do not balance{self._where(unbalanced[0])}: the source and the Neumann flux add up to "
                f"{loads.sum():.6g}, not 0, and nothing holds u. {_HOW_TO_HOLD}"
            )
        raise SolveError(
            f"The loads do not balance{self._where(unbalanced[0])}: they add up to "
            f"{_resultant(system.space.mesh.points[is_on_body], loads)}, and the body is free to shift or turn under "
            "them. Balance them, or give more of it a displacement."
        )

    def _solve_with_convection(self, pinned: PreparedSystem) -> _Balanced:
        """The load must vanish against the adjoint's null vector, which is not constant now.

        So solve for the load and for its sizes, and combine the two so that the equations of the pins hold as well.
        """
        system = pinned.system
        pins = self._free.pins
        sizes = self._load_sizes(system)
        x_for_load, x_for_sizes = pinned.solve(system.load), pinned.solve(sizes)
        work = system.load[pins] - system.matrix[pins] @ x_for_load
        work_of_sizes = sizes[pins] - system.matrix[pins] @ x_for_sizes
        shares = (work / work_of_sizes)[self._body_of_node[system.nodes_of_rows()]]
        return _Balanced(x_for_load - shares * x_for_sizes, work, abs(work_of_sizes))

    def _require_convective_balance(self, first: _Balanced) -> None:
        """Refuse an imbalance that stays as the degree rises. One that is due to the discretization falls."""
        space = self._system.space
        allowed = BALANCE_TOLERANCE * first.size + _ERROR_MARGIN * self._system.integrator.load_error()
        works = [first.work]
        while (abs(works[-1]) > allowed).any():
            is_refuted = abs(works[-1]) > allowed + 2 * np.ptp(works[-3:], axis=0)
            is_last = len(works) == _MOST_DEGREES or (len(works) > 1 and space.size > _MOST_UNKNOWNS)
            if is_refuted.any() and (is_last or len(works) >= 3):
                body = int(is_refuted.argmax())
                raise SolveError(
                    f"The data do not balance{self._where(body)}: the source and the Neumann flux, weighted toward the "
                    f"inflow, add up to {works[-1][body]:.3g}, not 0, and nothing holds u. {_HOW_TO_HOLD}"
                )
            if is_last:
                return
            space = one_degree_higher(space)
            finer = self._pinned(assemble(Integrator(self._system.equation, space)))
            works.append(self._solve_with_convection(finer).work)

    def _where(self, motion: int) -> str:
        """Words, with a leading space, for the body that has this free motion. Empty if there is just one."""
        mesh = self._system.space.mesh
        node = self._free.pins[motion] // self._system.equation.components
        return f" on the body with {mesh.origin.node(node, mesh.points)}" if self._body_of_node.any() else ""


def _solve_small(gram: sp.csr_array, right_side: Floats) -> Floats:
    """(f,): the solution of a system that couples only the motions of each body."""
    return np.atleast_1d(spsolve(sp.csc_array(gram), right_side))


def _moments(system: LinearSystem, x: Floats) -> Floats:
    """(n,): in the rows of the hats, the integral of the function x times each hat."""
    mesh = system.space.mesh
    moments = np.zeros(len(x))
    for group in system.space.degree_groups:
        points, weights = rule(mesh.dim, group.degree + 1)
        table = (bernstein.basis(group.exponents, points) * weights) @ points
        on_cells = np.tensordot(system.coefficients(x).take(group.unknowns, axis=0), table, (1, 0))  # (c, k, d + 1)
        add_at(moments, system_rows(group.nodes, on_cells.shape[1]), mesh.volumes[group.cells, None, None] * on_cells)
    return moments


def _resultant(points: Floats, forces: Floats) -> str:
    """The sum of the `forces` (n, d) at `points` (n, d), and of their moments, in words. Rounding shows as 0."""

    def total(terms: Floats) -> str:
        sums = terms.sum(axis=0)
        is_rounding = abs(sums) <= BALANCE_TOLERANCE * abs(terms).sum()
        return place(float(f"{value:.6g}") for value in np.where(is_rounding, 0.0, sums))

    dim = points.shape[1]
    if dim not in (2, 3):
        return f"the force {total(forces)}"
    to_3d = ((0, 0), (0, 3 - dim))
    moments = np.cross(np.pad(points, to_3d), np.pad(forces, to_3d))[:, 2 if dim == 2 else 0 :]
    return f"the force {total(forces)} and the moment {total(moments)} about the origin"
