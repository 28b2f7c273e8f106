"""Choose the scheme and the levels of each product, from a bound that holds on the whole mesh.

There are two ways to confine the shared monomials to the cells around a face σ. Both use the neuron m_σ, which is
the least hat of σ on those cells and zero on all others.

- By mode, Σ_σ c_σ m_σ takes the place of the least Φ in each monomial. An unknown then costs one weight, and each mode
  of each group one more product. This suits many faces.
- By face, the monomials are summed for each face and clamped to ±L·m_σ. That takes no further product, and each error
  scales with the face's own coefficients, but the hats must wait for the monomials. This suits hp meshes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from typing import NamedTuple

import numpy as np

from fem2relu.builders.arithmetic import MAX_LEVELS
from fem2relu.compiler.polynomials.groups import Group
from fem2relu.compiler.polynomials.measure import Norm
from fem2relu.compiler.polynomials.monomials import Errors, Tree, monomial
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import Floats, Ints, offsets

# The weights of a product are about the first of these, plus the second for each level.
PRODUCT_WEIGHTS, LEVEL_WEIGHTS = 12, 14


class Plan(NamedTuple):
    by_face: bool
    #: Its roots are the modes of all groups, end to end.
    tree: Tree
    #: For each entry of the tree, or None for exact products.
    levels: Ints | None
    errors: Errors
    #: For each component, in the chosen norm.
    bound: Floats
    #: An estimate of the weights in which the schemes differ.
    cost: float


@dataclass(frozen=True)
class Scheme:
    """One of the two ways, and how the errors of its monomials add up."""

    by_face: bool
    tree: Tree
    groups: Sequence[Group]
    norm: Norm
    #: (modes, components): what an error in a monomial's value, and in its slope, is multiplied by.
    amplitudes: tuple[Floats, Floats]

    @classmethod
    def of(cls, groups: Sequence[Group], faces: Faces, norm: Norm, by_face: bool) -> "Scheme":
        wanted = [monomial(g.colours, row, least_apart=not by_face) for g in groups for row in g.exponents.tolist()]
        patches = {k: norm.patches(faces.of_cells(k)) for k in {len(g.colours) for g in groups}}
        parts = []
        for group in groups:
            sizes = abs(group.coefficients)
            if not by_face:
                sizes = np.broadcast_to(sizes.max(axis=0), sizes.shape)
            parts.append(norm.amplitudes(sizes, patches[len(group.colours)][group.faces]))
        value, slope = np.concatenate(parts, axis=1)
        return cls(by_face, Tree(wanted, norm.mesh.dim), groups, norm, (value, slope))

    def plan(self, levels: Ints | None) -> Plan:
        errors = self.tree.errors(levels)
        return Plan(self.by_face, self.tree, levels, errors, self._bound(errors), self._cost(levels))

    def cheapest(self, budget: Floats) -> Plan:
        """The plan with the fewest levels that stays within each component's budget, or else with the most.

        The levels are fewest when each product adds the same error, so only that error is searched for.
        """
        best = self.plan(np.full(len(self.tree.entries), MAX_LEVELS))
        if (best.bound > budget).any():
            return best
        of_slope, weights = bool(self.amplitudes[1].any()), np.add(*self.amplitudes)
        shares = np.divide(weights, budget, out=np.zeros_like(weights), where=budget > 0).max(axis=1)
        with np.errstate(divide="ignore"):
            needed = np.log2(self.tree.influences(shares, of_slope)) / (1 if of_slope else 2)
        low, high = -8.0, 24.0
        while high - low > 1 / 32:
            extra = (low + high) / 2
            plan = self.plan(np.ceil(needed + extra).clip(1, MAX_LEVELS).astype(int))
            best, low, high = (best, extra, high) if (plan.bound > budget).any() else (plan, low, extra)
        return best

    def _bound(self, errors: Errors) -> Floats:
        roots, (value, slope) = self.tree.roots, self.amplitudes
        modes = np.hypot(value * errors.value[roots, None], slope * errors.slope[roots, None])
        groups = np.add.reduceat(modes, offsets([len(g.exponents) for g in self.groups])[:-1])
        corners = np.array([len(g.colours) for g in self.groups])
        overlaps = {k: comb(self.norm.mesh.dim + 1, k) for k in np.unique(corners).tolist()}
        return np.sum([self.norm.of_sum(groups[corners == k], count) for k, count in overlaps.items()], axis=0)

    def _cost(self, levels: Ints | None) -> float:
        tree, components = self.tree, self.amplitudes[0].shape[1]
        depths = np.zeros(len(tree.entries)) if levels is None else levels
        products = PRODUCT_WEIGHTS + LEVEL_WEIGHTS * depths
        # A value waits for a stage in one neuron a layer, or in nine weights where it passes a ρ² layer.
        waits = [9 if levels is None else 2 + depths[stage].max() for stage in tree.stages]
        shared = products[len(tree.variables) :].sum()
        if self.by_face:
            return (
                shared
                + len(self.norm.mesh.points) * sum(waits)
                + sum(len(g.faces) for g in self.groups) * (2 + 5 * components)
            )
        finals = products[tree.roots].sum()
        return shared + (components - 1) * finals + components * len(tree.roots) * 2 * sum(waits[:-1])
