"""Streamline diffusion (SUPG), in the cells where convection would make Galerkin's method oscillate."""

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.space import DegreeGroup
from fem2relu.pde.equation import Equation
from fem2relu.pde.forms import Batch, Form, rule_for
from fem2relu.support.arrays import Floats


class Streamline:
    """Adds τ · (residual of u, b·∇v) with τ = h / (2|b|) · max(0, 1 − 1/Pe), so nothing where Pe ≤ 1.

    h is the cell's length along b over its degree, and Pe = |b|·h / (2a), with a the diffusion along b.
    """

    def __init__(self, equation: Equation, block: DegreeGroup) -> None:
        self._equation = equation
        self._points, self._weights = rule_for(block)
        shapes = bernstein.basis(block.exponents, self._points)[None]
        self._slopes = bernstein.slopes(block.exponents, self._points)
        bends = bernstein.curvatures(block.exponents, self._points)
        self._form = Form(self._slopes, np.concatenate([shapes, self._slopes, *bends]), self._weights)

    def add(self, batch: Batch, local: Floats, load: Floats) -> float:
        """Add to the element matrices and to the load vector. Returns the largest Péclet number."""
        equation, points = self._equation, self._points
        assert equation.convection
        velocity = batch.values(equation.convection, points)
        diffusion = batch.tensor(equation.material, points)[:, :, 0, 0]
        along = velocity @ batch.directions.swapaxes(1, 2)
        rate = batch.block.degree * (abs(along).sum(axis=2) + abs(along.sum(axis=2)))  # 2|b|/h
        spread = np.einsum("...i,...ij,...j->...", velocity, diffusion, velocity)
        with np.errstate(divide="ignore", invalid="ignore"):
            peclet = np.nan_to_num((velocity**2).sum(axis=2) ** 2 / (rate * spread))
            tau = np.where(peclet > 1, (1 - 1 / peclet) / rate, 0)
        if tau.any():
            shape = (len(along), len(points))
            test = np.broadcast_to(batch.weighted(tau[..., None] * along), (*shape, along.shape[2]))
            reaction = batch.values(equation.reaction, points) if equation.reaction else np.zeros((1, 1))
            bends = batch.directions[:, None] @ diffusion @ batch.directions[:, None].swapaxes(2, 3)
            terms = (reaction[..., None], along, -bends.reshape(*bends.shape[:2], -1))
            trial = np.concatenate([np.broadcast_to(term, (*shape, term.shape[2])) for term in terms], axis=2)
            local[:, 0, 0] += self._form(test[..., None] * trial[:, :, None])
            forced = test * (batch.values(equation.source, points) * self._weights)[..., None]
            np.add.at(load[:, 0], batch.block.unknowns, np.tensordot(forced, self._slopes, ((1, 2), (2, 0))))
        return float(peclet.max())
