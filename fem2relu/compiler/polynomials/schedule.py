"""Choose how the monomials are summed, and the levels of each product, from a bound that holds on the whole mesh.

There are two ways to confine the shared monomials to the cells around a face σ. Both use the face neuron m_σ, which is
the least hat of σ on those cells and zero on all others.

- By mode, Σ_σ c_σ m_σ takes the place of the least Φ in each monomial. An unknown then costs one weight, and each mode
  of each group one more product. This suits many faces.
- By face, the monomials are summed for each face and clamped to ±L·m_σ. That takes no further product, and each error
  scales with the face's own coefficients, but the hats must wait for the monomials. This suits hp meshes.
"""

from collections.abc import Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from fem2relu.builders.arithmetic import MAX_LEVELS
from fem2relu.compiler.polynomials.face_groups import FaceGroup
from fem2relu.compiler.polynomials.monomials import monomial_with_least, plain_monomial
from fem2relu.compiler.polynomials.norms import ToleranceNorm
from fem2relu.compiler.polynomials.product_tree import ProductBounds, ProductTree
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import Floats, Ints, offsets

# A product takes about the first of these numbers of weights, plus the second for each level.
PRODUCT_WEIGHTS = 12
LEVEL_WEIGHTS = 14
# A value passes a ρ² layer in three neurons. Each has a weight and a bias, and one weight reads it.
_WEIGHTS_THROUGH_SQUARES = 9
# A clamp takes two layers. It needs two copies of the face neuron, and five more weights for each component.
_CLAMP_WEIGHTS_PER_FACE = 2
_CLAMP_WEIGHTS_PER_COMPONENT = 5

# With this many levels beyond what it would need alone, each product adds at most 2^−24 of the budget, so millions of
# them fit. The lower end allows for an estimate that is too cautious.
_EXTRA_LEVELS = (-8.0, 24.0)
# The search stops at this width, which leaves about one product in 32 with a level to spare.
_EXTRA_LEVELS_RESOLUTION = 1 / 32


class ProductSchedule(NamedTuple):
    """Which products a network computes, and how accurately."""

    by_face: bool
    #: Its roots are the modes of all groups, end to end.
    tree: ProductTree
    #: (entries,): the levels of each product of the tree, or None for exact products.
    levels: Ints | None
    bounds: ProductBounds
    #: (components,): a bound on the error of the sum of all bubbles, in the chosen norm.
    error: Floats
    #: An estimate of the weights in which the two ways of summing differ.
    weights: float

    def meets(self, budget: Floats) -> bool:
        """Whether the error of each component is within its budget."""
        return bool((self.error <= budget).all())


def best_schedule(
    groups: Sequence[FaceGroup], faces: Faces, norm: ToleranceNorm, budget: Floats, *, exact: bool
) -> ProductSchedule:
    """The smallest schedule within `budget` (components,), or the most accurate if there is none."""
    summations = [BubbleSummation(groups, faces, norm, by_face=by_face) for by_face in (False, True)]
    schedules = [summation.schedule(None) if exact else summation.fewest_levels(budget) for summation in summations]
    within_budget = [schedule for schedule in schedules if schedule.meets(budget)]
    if within_budget:
        return min(within_budget, key=lambda schedule: schedule.weights)
    return min(schedules, key=lambda schedule: schedule.error.max())


class BubbleSummation:
    """One of the two ways of summing the bubbles, with the error and the size that each choice of levels gives."""

    def __init__(self, groups: Sequence[FaceGroup], faces: Faces, norm: ToleranceNorm, *, by_face: bool) -> None:
        self._groups = groups
        self._norm = norm
        self._by_face = by_face
        monomial = plain_monomial if by_face else monomial_with_least
        modes = [monomial(group.colours, exponents) for group in groups for exponents in group.exponents.tolist()]
        self._tree = ProductTree(modes, norm.mesh.dim)
        #: (modes, components): what an error in a monomial's value, and one in its slope, is multiplied by in the norm.
        self._value_amplitudes, self._slope_amplitudes = self._amplitudes(faces)

    def schedule(self, levels: Ints | None) -> ProductSchedule:
        """The schedule with `levels` (entries,) for the products, or with exact products if that is None."""
        bounds = self._tree.bounds(levels)
        return ProductSchedule(self._by_face, self._tree, levels, bounds, self._error(bounds), self._weights(levels))

    def fewest_levels(self, budget: Floats) -> ProductSchedule:
        """The schedule with the fewest levels that is within `budget` (components,), or else that with the most.

        The levels are fewest when each product adds the same error. So each gets the levels at which it alone would use
        up the budget, plus one common number, which bisection finds.
        """
        best = self.schedule(np.full(len(self._tree.entries), MAX_LEVELS))
        if not best.meets(budget):
            return best
        levels_alone = self._levels_alone(budget)
        too_few, enough = _EXTRA_LEVELS
        while enough - too_few > _EXTRA_LEVELS_RESOLUTION:
            extra = (too_few + enough) / 2
            schedule = self.schedule(np.ceil(levels_alone + extra).clip(1, MAX_LEVELS).astype(int))
            if schedule.meets(budget):
                best = schedule
                enough = extra
            else:
                too_few = extra
        return best

    def _amplitudes(self, faces: Faces) -> Floats:
        """(2, modes, components): the norm of each mode's coefficients, as values and as slopes around their faces."""
        face_sizes = {group.num_corners for group in self._groups}
        patch_weights = {corners: self._norm.patch_weights(faces.of_cells(corners)) for corners in face_sizes}
        amplitudes = []
        for group in self._groups:
            sizes = abs(group.coefficients)
            if not self._by_face:
                # One product serves all faces of the mode, and its error scales with their largest coefficient.
                sizes = np.broadcast_to(sizes.max(axis=0), sizes.shape)
            amplitudes.append(self._norm.amplitudes(sizes, patch_weights[group.num_corners][group.faces]))
        return np.concatenate(amplitudes, axis=1)

    def _levels_alone(self, budget: Floats) -> Floats:
        """(entries,): about the levels at which each product alone would use up the budget; −∞ if it adds nothing."""
        amplitudes = self._value_amplitudes + self._slope_amplitudes
        shares = np.divide(amplitudes, budget, out=np.zeros_like(amplitudes), where=budget > 0).max(axis=1)
        slopes_count = bool(self._slope_amplitudes.any())
        # A level gains one bit of the slope and two of the value.
        bits_per_level = 1 if slopes_count else 2
        with np.errstate(divide="ignore"):
            return np.log2(self._tree.sensitivities(shares, of_slope=slopes_count)) / bits_per_level

    def _error(self, bounds: ProductBounds) -> Floats:
        """(components,): a bound on the error of the sum of all bubbles."""
        roots = self._tree.roots
        of_values = self._value_amplitudes * bounds.value_error[roots, None]
        of_slopes = self._slope_amplitudes * bounds.slope_error[roots, None]
        first_modes = offsets([group.num_modes for group in self._groups])[:-1]
        of_groups = np.add.reduceat(np.hypot(of_values, of_slopes), first_modes)

        group_corners = np.array([group.num_corners for group in self._groups])
        of_face_sizes = []
        for corners in np.unique(group_corners).tolist():
            faces_per_cell = comb(self._norm.mesh.dim + 1, corners)
            of_face_sizes.append(self._norm.of_sum(of_groups[group_corners == corners], overlap=faces_per_cell))
        return np.sum(of_face_sizes, axis=0)

    def _weights(self, levels: Ints | None) -> float:
        """An estimate of the weights, less those that both ways of summing have: the coefficients and face neurons."""
        tree = self._tree
        components = self._value_amplitudes.shape[1]
        # For each entry, the weights of its product. For each stage, those that carry one value past it.
        if levels is None:
            products = np.full(len(tree.entries), PRODUCT_WEIGHTS)
            carrying = [_WEIGHTS_THROUGH_SQUARES for _ in tree.stages]
        else:
            products = PRODUCT_WEIGHTS + LEVEL_WEIGHTS * levels
            # A product of N levels takes N + 2 layers.
            carrying = [int(levels[stage].max()) + 2 for stage in tree.stages]
        all_products = products[len(tree.factors) :].sum()

        if self._by_face:
            waiting_hats = len(self._norm.mesh.points) * sum(carrying)
            num_faces = sum(group.num_faces for group in self._groups)
            clamps = num_faces * (_CLAMP_WEIGHTS_PER_FACE + _CLAMP_WEIGHTS_PER_COMPONENT * components)
            return float(all_products + waiting_hats + clamps)
        # Each component has its own last product for each mode. Its Σ_σ c_σ m_σ waits in two neurons until then.
        further_last_products = (components - 1) * products[tree.roots].sum()
        waiting_sums = components * len(tree.roots) * 2 * sum(carrying[:-1])
        return float(all_products + further_last_products + waiting_sums)
