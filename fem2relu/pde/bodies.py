"""Whether something holds every body of the mesh, so that the solution is unique."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from fem2relu.errors import SolveError
from fem2relu.pde.boundary import part_nodes
from fem2relu.pde.equation import Equation
from fem2relu.support.arrays import Bools, Ints


def require_held(equation: Equation, tied: Bools) -> None:
    """Refuse a body that can shift or turn freely. Cells that share only a node or an edge do not hold each other."""
    mesh = equation.mesh
    count, body = _components(mesh.neighbours)
    held = np.zeros(count, bool)
    held[body[tied]] = True
    if equation.components > 1:
        held = _is_supported(equation, body, count)
    else:
        for support in equation.fixed:
            held[body[support.part.cells]] = True
    if not held.all():
        where = mesh.origin.node(mesh.cells[held[body].argmin(), 0], mesh.points)
        which = "the body" if count == 1 else f"the body with {where}, one of {count}"
        if equation.names:
            raise SolveError(f"Nothing holds {which}: it can shift or turn freely. Give more of it a displacement.")
        raise SolveError(f"Nothing holds {which}. Give part of its boundary a Dirichlet or Robin condition.")


def _components(neighbours: Ints) -> tuple[int, Ints]:
    count, width = neighbours.shape
    others = np.where(neighbours < 0, np.arange(count)[:, None], neighbours)
    graph = sp.csr_array((np.ones(others.size), others.ravel(), np.arange(count + 1) * width), (count, count))
    return connected_components(graph, directed=False)


def _is_supported(equation: Equation, body: Ints, count: int) -> Bools:
    """For each body, whether the supports stop every rigid motion: whether their Gram matrix is regular."""
    mesh, k = equation.mesh, equation.components
    motions = equation.motions(mesh.points)
    gram = np.zeros((count, motions.shape[2], motions.shape[2]))
    for part, component, _ in equation.fixed:
        rows = motions[part_nodes(mesh, part), component]
        np.add.at(gram, body[part.cells], rows.swapaxes(1, 2) @ rows)
    spectrum = np.linalg.eigvalsh(gram)
    return spectrum[:, 0] > 1e-15 * k * spectrum[:, -1]
