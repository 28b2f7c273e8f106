"""The values that essential conditions give the unknowns on their facets."""

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.interpolation import interpolant
from fem2relu.pde.boundary_conditions import EssentialCondition
from fem2relu.pde.element_terms import add_at
from fem2relu.pde.integration import Integrator
from fem2relu.support.arrays import Bools, Floats, Ints

# Data count as narrower than the facets if interpolation misplaces this share of what they add to their usual level.
_MISPLACED_SHARE = 0.5


def essential_values(integrator: Integrator) -> tuple[Bools, Floats]:
    """For each row of u in the system, whether it is given, and its value. Where conditions meet, the later holds."""
    space = integrator.space
    is_fixed = np.zeros((space.size + 1, integrator.equation.components), bool)
    values = np.zeros(is_fixed.shape)
    for condition in integrator.equation.essential:
        # Data that jump from cell to cell are read in the cells of the facets, not in others that only touch them.
        hosts = np.full(space.size + 1, -1)
        for group, _ in space.traces(condition.facets.cells, condition.facets.opposite):
            hosts[group.unknowns] = group.cells[:, None]
        on_facets = hosts >= 0
        is_fixed[on_facets, condition.component] = True
        values[on_facets, condition.component] = _coefficients(integrator, condition, hosts)[on_facets]
    is_fixed[-1] = True
    return is_fixed.ravel(), values.ravel()


def _coefficients(integrator: Integrator, condition: EssentialCondition, hosts: Ints) -> Floats:
    """(unknowns + 1,): those of the condition's component. Only the ones with a cell in `hosts` count."""
    space = integrator.space
    value = condition.value
    coefficients = np.zeros(space.size + 1)
    if value.constant is not None:
        coefficients[: len(space.mesh.points)] = value.constant.reshape(-1)[condition.component]
        return coefficients
    coefficients[:-1] = interpolant(space, value, hosts).reshape(space.size, -1)[:, condition.component]
    if integrator.is_cut(condition.facets, value):
        _average_narrow_data(integrator, condition, hosts >= 0, coefficients)
    return coefficients


def _average_narrow_data(
    integrator: Integrator, condition: EssentialCondition, on_facets: Bools, coefficients: Floats
) -> None:
    """If interpolation misses a narrow peak or widens it, give the nodes around it the local means of the data instead.

    Those keep the integral of the peak, which is all that the solution feels of it a few cells away.
    """
    space = integrator.space
    num_nodes = len(space.mesh.points)
    usual_level = np.median(coefficients[:num_nodes][on_facets[:num_nodes]])
    integrals, areas = np.zeros((2, num_nodes))
    is_cut = np.zeros(len(coefficients), bool)
    misplaced = added = 0.0
    for batch in integrator.facet_batches(condition.facets, condition.value):
        points, weights = batch.rule
        values = batch.values(condition.value)
        given = values.reshape(*values.shape[:2], -1)[:, :, condition.component] * np.ones(len(weights))
        interpolated = coefficients[batch.group.unknowns] @ bernstein.basis(batch.group.exponents, points)
        add_at(integrals, batch.group.nodes, batch.times_volume(given * weights @ points))
        add_at(areas, batch.group.nodes, batch.times_volume((weights @ points)[None]))
        added += float(batch.volumes @ abs((given - usual_level) @ weights))
        if batch.projector is not None:
            misplaced += float(batch.volumes @ abs((given - interpolated) @ weights))
            is_cut[batch.group.unknowns] = True
    if misplaced > _MISPLACED_SHARE * added:
        nodes = np.flatnonzero(is_cut[:num_nodes])
        coefficients[is_cut] = 0
        coefficients[nodes] = integrals[nodes] / areas[nodes]
