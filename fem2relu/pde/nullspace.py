"""What the equation alone leaves open: the level of a scalar, or the rigid motion of an elastic body.

A body is a connected piece of the mesh. Either something holds every body, or the problem is a pure Neumann problem.
Its data must then balance, and its solution is taken to have mean zero on each body.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from fem2relu.errors import SolveError
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.geometry.topology import connected_nodes
from fem2relu.pde.assembly import LinearSystem, load_vector
from fem2relu.pde.equation import Equation
from fem2relu.pde.materials import NEGLIGIBLE_EIGENVALUE
from fem2relu.support.arrays import Bools, Floats, Ints

#: How far the data may be out of balance, relative to their size, beyond the error of the discretization.
#: Data that are typed with seven digits pass.
BALANCE_TOLERANCE = 1e-6
# With convection, balance holds only up to the error of the discretization, which is taken to be the cell Péclet
# number. The cap keeps data that are plainly wrong from passing on a coarse mesh.
_MAX_CONVECTIVE_IMBALANCE = 0.05

#: Gives the solution (unknowns + 1, k) of a system that has a unique one.
SystemSolver = Callable[[LinearSystem], Floats]


def is_pure_neumann(equation: Equation, system: LinearSystem) -> bool:
    """Whether the problem is scalar, and has no Dirichlet condition, Robin condition or reaction."""
    return not (equation.is_elasticity or equation.essential or system.is_anchored.any())


def require_held(equation: Equation, system: LinearSystem) -> None:
    """Refuse a body that can shift or turn freely. Cells that share only a node or an edge do not hold each other."""
    mesh = equation.mesh
    num_bodies, body_of_cell = _bodies_joined_by_facets(mesh)
    if equation.components > 1:
        is_held = _stops_rigid_motions(equation, body_of_cell, num_bodies)
    else:
        is_held = np.zeros(num_bodies, bool)
        is_held[body_of_cell[system.is_anchored]] = True
        for condition in equation.essential:
            is_held[body_of_cell[condition.facets.cells]] = True
    if is_held.all():
        return

    loose_cell = is_held[body_of_cell].argmin()
    node = mesh.origin.node(mesh.cells[loose_cell, 0], mesh.points)
    body = "the body" if num_bodies == 1 else f"the body with {node}, one of {num_bodies}"
    if equation.is_elasticity:
        raise SolveError(f"Nothing holds {body}: it can shift or turn freely. Give more of it a displacement.")
    raise SolveError(f"Nothing holds {body}. Give part of its boundary a Dirichlet or Robin condition.")


def _bodies_joined_by_facets(mesh: Mesh) -> tuple[int, Ints]:
    """The number of pieces of the mesh that share no facet, and (cells,) the piece of each cell."""
    num_cells, num_facets = mesh.neighbours.shape
    # Across the boundary a cell is linked to itself, so all rows of the graph are equally long.
    linked = np.where(mesh.neighbours < 0, np.arange(num_cells)[:, None], mesh.neighbours)
    row_starts = np.arange(num_cells + 1) * num_facets
    graph = sp.csr_array((np.ones(linked.size), linked.ravel(), row_starts), (num_cells, num_cells))
    return connected_components(graph, directed=False)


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


def solve_pure_neumann(equation: Equation, space: Space, system: LinearSystem, solve: SystemSolver) -> Floats:
    """(unknowns + 1, 1): the solution with mean zero on each body. Refuses data that do not balance."""
    problem = _PureNeumann(equation, space, system)
    x = problem.solve_without_convection(solve) if equation.convection is None else problem.solve_with_convection(solve)
    problem.subtract_means(x)
    return x


class _PureNeumann:
    """The system A x + μ w = b, with a Lagrange multiplier μ for each body. w holds the integrals of the basis.

    μ is the constant source that must be taken away for the data to balance, so it should be close to zero. With it
    known, one node of each body is pinned at zero, which leaves a regular system. Here a node joins two bodies.
    """

    def __init__(self, equation: Equation, space: Space, system: LinearSystem) -> None:
        self._equation = equation
        self._space = space
        self._system = system
        self._num_nodes = len(space.mesh.points)
        self._num_bodies, self._body_of_node = connected_nodes(space.mesh.cells, self._num_nodes)
        self._body_of_unknown = np.zeros(space.size + 1, np.int64)
        for group in space.degree_groups:
            self._body_of_unknown[group.unknowns] = self._body_of_node[group.nodes[:, :1]]

        self._integrals = np.append(space.integrals(), 0)[:, None]  # w
        self._volumes = self._totals(self._integrals)
        self._load_sizes = self._totals(abs(system.load))
        self._pins = self._stiffest_nodes()

    def solve_without_convection(self, solve: SystemSolver) -> Floats:
        """(unknowns + 1, 1): a solution that is zero at the pins. Testing with the constant 1 gives μ."""
        load = self._system.load
        total_load = self._totals(load)
        # A much finer rule shows the true balance, and how much of the imbalance of `load` is due to quadrature.
        finer_load = load_vector(self._equation, Space(self._space.mesh), extra_order=2 * self._space.degree + 6)
        imbalance = self._totals(finer_load)
        self._require_balance(imbalance, discretization_error=2 * abs(imbalance - total_load))

        multipliers = total_load / self._volumes
        return solve(self._pinned(load - multipliers[self._body_of_unknown, None] * self._integrals))

    def solve_with_convection(self, solve: SystemSolver) -> Floats:
        """(unknowns + 1, 1): a solution that is zero at the pins.

        Testing with 1 does not remove u now. So solve for b and for w, and choose μ so that the pins' equations hold.
        """
        matrix = self._system.matrix
        load = self._system.load
        x_for_load = solve(self._pinned(load))
        x_for_integrals = solve(self._pinned(self._integrals))
        load_residuals = (load - matrix @ x_for_load)[self._pins, 0]
        integral_residuals = (self._integrals - matrix @ x_for_integrals)[self._pins, 0]
        multipliers = load_residuals / integral_residuals

        relative_error = min(self._system.peclet, _MAX_CONVECTIVE_IMBALANCE)
        self._require_balance(multipliers * self._volumes, discretization_error=relative_error * self._load_sizes)
        return x_for_load - multipliers[self._body_of_unknown, None] * x_for_integrals

    def subtract_means(self, x: Floats) -> None:
        """Shift x (unknowns + 1, 1) in place to mean zero on each body. A constant changes only the nodal values."""
        integrals = np.bincount(self._body_of_unknown, (self._integrals * x)[:, 0], self._num_bodies)
        x[: self._num_nodes, 0] -= (integrals / self._volumes)[self._body_of_node]

    def _totals(self, load: Floats) -> Floats:
        """(bodies,): a load vector tested with the constant 1 on each body, which is the sum of the body's hats."""
        return np.bincount(self._body_of_node, load[: self._num_nodes, 0], self._num_bodies).astype(float)

    def _stiffest_nodes(self) -> Ints:
        """(bodies,): the node of each body with the largest diagonal entry.

        Pinned anywhere else, a stiff region would hang on a soft one and lose its digits.
        """
        diagonal = self._system.matrix.diagonal()[: self._num_nodes]
        by_body_and_stiffness = np.lexsort((-diagonal, self._body_of_node))
        body_starts = np.searchsorted(self._body_of_node[by_body_and_stiffness], np.arange(self._num_bodies))
        return by_body_and_stiffness[body_starts]

    def _pinned(self, load: Floats) -> LinearSystem:
        """The system with this load, and with the pins fixed at zero."""
        is_fixed = self._system.is_fixed.copy()
        is_fixed[self._pins] = True
        return self._system._replace(load=load, is_fixed=is_fixed)

    def _require_balance(self, imbalance: Floats, discretization_error: Floats) -> None:
        """Refuse the first body whose data add up to more than the errors explain. Both arrays are (bodies,)."""
        allowed = discretization_error + BALANCE_TOLERANCE * self._load_sizes
        unbalanced = np.flatnonzero(abs(imbalance) > allowed)
        if not len(unbalanced):
            return
        body = unbalanced[0]
        mesh = self._space.mesh
        where = f" on the body with {mesh.origin.node(self._pins[body], mesh.points)}" if self._num_bodies > 1 else ""
        raise SolveError(
            f"The data do not balance{where}: the source and the Neumann flux add up to {imbalance[body]:.6g}, not 0, "
            "and nothing holds u. Balance them, or give part of the boundary a Dirichlet or Robin condition."
        )
