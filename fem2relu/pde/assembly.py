"""From an equation and a space to a linear system."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fem2relu.errors import LimitError, SolveError
from fem2relu.fem import bernstein
from fem2relu.fem.function import interpolant
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.pde.equation import Equation
from fem2relu.pde.forms import Batch, Form, MatrixSum, cell_batches, facet_batches, rule_for
from fem2relu.pde.streamline import Streamline
from fem2relu.support.arrays import Bools, Floats

MAX_ENTRIES = 10**9


class System(NamedTuple):
    """matrix · x = load wherever x is not fixed. Arrays have shape (unknowns, components).

    There is one unknown more than in the space. It is fixed at zero, and collects the shape functions that cells lack.
    """

    matrix: sp.csr_array
    load: Floats
    fixed: Bools
    values: Floats
    #: The cells that a reaction or a Robin condition ties to a value.
    tied: Bools
    #: The largest cell Péclet number, |b|·h / (2·a·degree).
    peclet: float


def assemble(equation: Equation, space: Space) -> System:
    k = equation.components
    if (
        entries := sum(len(block.cells) * (k * len(block.exponents)) ** 2 for block in space.degree_groups)
    ) > MAX_ENTRIES:
        raise LimitError(
            f"The element matrices have {entries:,} entries, past the limit of {MAX_ENTRIES:,}. "
            "Lower the degree or coarsen the mesh."
        )
    matrix, tied = MatrixSum(space.size + 1, k), np.zeros(len(space.mesh.cells), bool)
    fixed, values = _prescribed(equation, space)
    load, peclet = loads(equation, space), 0.0
    for block in space.degree_groups:
        streamline = Streamline(equation, block) if equation.convection else None
        for batch, local in _cell_matrices(equation, space, block, tied):
            if streamline:
                peclet = max(peclet, streamline.add(batch, local, load))
            matrix.add(batch.block.unknowns, local)
    for batch, local in _robin_matrices(equation, space, tied):
        matrix.add(batch.block.unknowns, local)
    return System(matrix.total(), load, fixed, values, tied, peclet)


def loads(equation: Equation, space: Space, extra: int = 0) -> Floats:
    """∫ f v over the cells plus ∫ g v over the facets, by quadrature of `extra` more degrees than usual."""
    total = np.zeros((space.size + 1, equation.components))
    for block in () if equation.source.is_zero else space.degree_groups:
        points, weights = rule_for(block, extra)
        test = bernstein.basis(block.exponents, points) * weights
        for batch in cell_batches(space, block, len(points)):
            _add_load(total, batch, test, batch.values(equation.source, points))
    for condition in equation.loaded:
        for batch in facet_batches(space, condition.part):
            points, weights = rule_for(batch.block, extra)
            values = condition.load(batch.corners, points, batch.block.cells, batch.directions)
            _add_load(total, batch, bernstein.basis(batch.block.exponents, points) * weights, values)
    return total


def _add_load(total: Floats, batch: Batch, test: Floats, values: Floats) -> None:
    values = values.reshape(*values.shape[:2], -1)
    test = test if values.shape[1] > 1 else test.sum(axis=1, keepdims=True)
    for component in range(total.shape[1]):
        local = batch.weighted(values[:, :, component] @ test.T)
        np.add.at(total[:, component], batch.block.unknowns.ravel(), local.ravel())


def _cell_matrices(equation: Equation, space: Space, block: DegreeGroup, tied: Bools) -> Iterator[tuple[Batch, Floats]]:
    points, weights = rule_for(block)
    shapes, slopes = bernstein.basis(block.exponents, points)[None], bernstein.slopes(block.exponents, points)
    stiffness, transport, mass = (Form(*pair, weights) for pair in ((slopes,) * 2, (shapes, slopes), (shapes,) * 2))
    size = len(block.exponents)
    for batch in cell_batches(space, block, equation.components**2 * size * max(size, len(points))):
        tensor, directions = batch.tensor(equation.material, points), batch.directions[:, None, None, None]
        if block.degree == 1 and tensor.shape[1] > 1:  # Gradients are constant, so only the mean counts.
            tensor = np.tensordot(weights, tensor, (0, 1))[:, None]
        local = stiffness(batch.weighted(directions) @ tensor @ directions.swapaxes(-1, -2).copy())
        if equation.convection:
            along = batch.values(equation.convection, points) @ batch.directions.swapaxes(1, 2)
            local[:, 0, 0] += transport(batch.weighted(along)[:, :, None])
        if equation.reaction:
            rate = batch.weighted(batch.values(equation.reaction, points))
            local[:, 0, 0] += mass(rate[..., None, None])
            tied[batch.block.cells] = rate.any(axis=1)
        yield batch, local


def _robin_matrices(equation: Equation, space: Space, tied: Bools) -> Iterator[tuple[Batch, Floats]]:
    for part, _, transfer, _ in equation.loaded:
        for batch in facet_batches(space, part) if transfer else ():
            assert transfer
            points, weights = rule_for(batch.block)
            shapes, rate = bernstein.basis(batch.block.exponents, points)[None], batch.values(transfer, points)
            if rate.min() < 0:
                raise SolveError(f"{transfer.what} is {rate.min():g}. In A∇u·n + αu = g it must not be negative.")
            tied[batch.block.cells] |= rate.any(axis=1)
            yield batch, Form(shapes, shapes, weights)(batch.weighted(rate)[..., None, None])


def _prescribed(equation: Equation, space: Space) -> tuple[Bools, Floats]:
    """The fixed unknowns and their values. Where two parts meet, the later one holds."""
    fixed = np.zeros((space.size + 1, equation.components), bool)
    values = np.zeros(fixed.shape)
    for part, component, value in equation.fixed:
        wanted = np.zeros(space.size + 1, bool)
        for block, _ in space.traces(part.cells, part.opposite):
            wanted[block.unknowns] = True
        rows = np.flatnonzero(wanted[:-1])
        fixed[rows, component] = True
        found = 0 if value.is_zero else interpolant(space, value, wanted).reshape(space.size, -1)[rows, component]
        values[rows, component] = found
    fixed[-1] = True
    return fixed, values
