"""The layers on top of the hats: colour sums, face neurons, products, and the sum of all terms.

`schedule` explains the two ways of summing. Each neuron is tagged with its owner, for the index.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from fem2relu.builders.arithmetic import clamped, multiply
from fem2relu.builders.circuit import Circuit, Lowered, Signal, stack
from fem2relu.compiler.polynomials.colouring import Colours
from fem2relu.compiler.polynomials.face_groups import FaceGroup
from fem2relu.compiler.polynomials.monomials import MonomialFactor, colours_of, larger_factors
from fem2relu.compiler.polynomials.owners import NeuronOwners, PolynomialBlocks
from fem2relu.compiler.polynomials.schedule import ProductSchedule
from fem2relu.fem.bernstein import multinomials
from fem2relu.fem.function import FEFunction
from fem2relu.support.arrays import Floats, Ints, offsets, runs

# A clamp is this many times as wide as its input can get, so that rounding does not make it cut.
_CLAMP_SAFETY = 2


class PolynomialLayers:
    """Builds the layers from the hats to `u`, given the colours of its nodes, its groups of faces and a schedule."""

    def __init__(self, u: FEFunction, colours: Ints, groups: Sequence[FaceGroup], schedule: ProductSchedule) -> None:
        self._u = u
        self._colours = colours
        self._groups = groups
        self._schedule = schedule
        self._tree = schedule.tree
        self._owners = NeuronOwners(u.space, colours, groups)

    @property
    def summary(self) -> str:
        """As in "5 colours share products of up to 14 levels, summed by mode"."""
        levels = self._schedule.levels
        if levels is None:
            products = "exact products"
        else:
            products = f"products of up to {levels[len(self._tree.factors) :].max()} levels"
        way = "face" if self._schedule.by_face else "mode"
        return f"{self._colours.max() + 1} colours share {products}, summed by {way}"

    def build(self, scales: Floats) -> tuple[Lowered, PolynomialBlocks]:
        """The layers from the hats, in the mesh's numbering, to `scales` (components,) times u, and their blocks."""
        sorted_mesh = self._u.mesh.sorted
        # Copies of the hats follow the order of the inputs. Those are sorted, so that near hats are near in memory.
        input_tags = self._owners.node_tags[sorted_mesh.node_order]
        circuit = Circuit(len(input_tags), nonnegative=True, tags=input_tags)
        hats = circuit.inputs[sorted_mesh.node_rank]

        colour_sums = ColourSums(hats, self._colours, self._owners)
        factors = stack([colour_sums.factor(factor) for factor in self._tree.factors])
        all_but_least = stack([colour_sums.all_but_least(group.colours) for group in self._groups]).relu()
        if self._schedule.by_face:
            monomials = self._tree_entries(factors, self._tree.stages)[self._tree.roots]
            # There are fewer hats than faces to carry, so the face neurons are made as late as they can be.
            hats = circuit.carried(hats, monomials.depth - 1)
            bubbles = self._sum_by_face(self._face_neurons(hats, all_but_least), monomials)
        else:
            bubbles = self._sum_by_mode(self._face_neurons(hats, all_but_least), factors)
        nodal_values = self._u.values.reshape(-1, self._u.components)
        linear_part = hats.mapped(nodal_values.T).tagged(self._owners.colour_tag(())).split()

        lowered = circuit.lowered((bubbles + linear_part) * scales)
        weight, bias, activation = lowered.layers[0]
        first_layer = (weight[:, sorted_mesh.node_rank], bias, activation)
        return Lowered([first_layer, *lowered.layers[1:]], lowered.tags), self._owners.blocks(lowered.tags)

    def _face_neurons(self, hats: Signal, all_but_least: Signal) -> Signal:
        """(faces,): m_σ = ρ(Σ hats of σ − all Φ of its colours but the least), given the latter for each group.

        Around σ the Φ are its hats, so this is the least of them. In any other cell a hat is missing, and it is 0.
        """
        face_counts = [group.num_faces for group in self._groups]
        nodes = np.concatenate([group.nodes.ravel() for group in self._groups])
        starts = offsets(np.repeat([group.num_corners for group in self._groups], face_counts))
        incidence = sparse.csr_array((np.ones(len(nodes)), nodes, starts), (sum(face_counts), len(hats)))
        group_of_face = np.repeat(np.arange(len(self._groups)), face_counts)
        return (hats.mapped(incidence) - all_but_least[group_of_face]).tagged(self._owners.face_tags).relu()

    def _tree_entries(self, factors: Signal, stages: Sequence[Ints]) -> Signal:
        """(entries,): the tree's `factors`, and its products that `stages` lists. The other entries are zero."""
        peak = self._schedule.bounds.peak
        entries = factors.mapped(sparse.eye_array(len(self._tree.entries), len(factors)))
        for stage in stages:
            if not len(stage):
                continue
            left, right = self._tree.left[stage], self._tree.right[stage]
            products = self._products(entries[left] / peak[left], entries[right] / peak[right], stage)
            entries = entries + _scattered(products, peak[left] * peak[right], stage, len(entries))
        return entries

    def _products(self, x: Signal, y: Signal, entries: Ints, *, signed: bool = False) -> Signal:
        """x·y on the unit range, with the levels and the owners of these `entries` of the tree."""
        levels = None if self._schedule.levels is None else self._schedule.levels[entries]
        return multiply(x.tagged(self._entry_tags(entries)), y, levels, signed=signed)

    def _entry_tags(self, entries: Ints) -> Ints:
        """The tag of the colours of each of these entries of the tree."""
        distinct, places = np.unique(entries, return_inverse=True)
        tags = [self._owners.colour_tag(colours_of(self._tree.entries[entry])) for entry in distinct]
        return np.array(tags)[places]

    def _sum_by_mode(self, face_neurons: Signal, factors: Signal) -> Signal:
        """(components,): the sum over all modes of Σ_σ c_σ m_σ times the rest of the mode's monomial."""
        tree = self._tree
        peak = self._schedule.bounds.peak
        # There is a term for each mode and component that has a coefficient.
        largest = np.concatenate([abs(group.coefficients).max(axis=0) for group in self._groups])
        modes, components = np.nonzero(largest)
        scales = largest[modes, components]
        roots = tree.roots[modes]
        least, rest = tree.left[roots], tree.right[roots]

        # A row for each mode and component, and a column for each face.
        coefficients = _block_diagonal([group.coefficients.reshape(group.num_faces, -1).T for group in self._groups])
        face_sums = face_neurons.mapped(coefficients[np.flatnonzero(largest)]) / (scales * peak[least])
        # The sums get neurons before any product is made, so that no face neuron has to pass a ρ² layer.
        face_sums = face_sums.tagged(self._entry_tags(roots)).split()

        entries = self._tree_entries(factors, [np.setdiff1d(stage, tree.roots) for stage in tree.stages])
        terms = self._products(face_sums, entries[rest] / peak[rest], roots, signed=True)
        return _scattered(terms, scales * peak[least] * peak[rest], components, self._u.components)

    def _sum_by_face(self, face_neurons: Signal, monomials: Signal) -> Signal:
        """(components,): the sum over all faces of T_σ clamped to ±L_σ m_σ, given the monomial of each mode.

        T_σ = Σ_j c_σj · monomial j is the sum of the face's bubbles on the cells around σ, where the clamp leaves it
        as it is. On all other cells the clamp makes it zero.
        """
        # There is a term for each face and component that has a coefficient.
        limits = self._clamp_limits()
        faces, components = np.nonzero(limits)
        scales = limits[faces, components]

        # A row for each face and component, and a column for each mode.
        coefficients = _block_diagonal(
            [group.coefficients.swapaxes(1, 2).reshape(-1, group.num_modes) for group in self._groups]
        )
        mode_sums = monomials.mapped(coefficients[np.flatnonzero(limits)]) / scales
        return _scattered(clamped(mode_sums, face_neurons[faces]), scales, components, self._u.components)

    def _clamp_limits(self) -> Floats:
        """(faces, components): an L_σ such that around σ the computed T_σ is well within ±L_σ m_σ."""
        mode_errors = self._schedule.bounds.error_over_factor[self._tree.roots]
        group_ends = np.cumsum([group.num_modes for group in self._groups])
        limits = []
        for group, errors in zip(self._groups, np.split(mode_errors, group_ends[:-1]), strict=True):
            sizes = abs(group.coefficients)
            # Bubbles of degree q with Bernstein coefficients up to c sum to at most q·c times the least hat.
            degree = group.exponents[0].sum()
            exact_limit = (sizes * (degree / multinomials(group.exponents))[:, None]).max(axis=1)
            limits.append(exact_limit + errors @ sizes)
        return _CLAMP_SAFETY * np.concatenate(limits)


class ColourSums:
    """The colour sums Φ_a and the comparisons among them, each made once."""

    def __init__(self, hats: Signal, colours: Ints, owners: NeuronOwners) -> None:
        self._owners = owners
        num_colours = int(colours.max()) + 1
        tags = [owners.colour_tag((colour,)) for colour in range(num_colours)]
        sums = _scattered(hats, np.ones(len(hats)), colours, num_colours).tagged(tags).relu()
        self._factors: dict[MonomialFactor, Signal] = {}
        for colour in range(num_colours):
            # One colour sum is its own least.
            self._factors[MonomialFactor((colour,))] = sums[colour]
            self._factors[MonomialFactor((colour,), least=True)] = sums[colour]

    def factor(self, factor: MonomialFactor) -> Signal:
        """(1,): the value of a factor. A comparison takes one neuron, which gives both of its results."""
        if factor not in self._factors:
            colours = factor.colours
            least_so_far = self.factor(MonomialFactor(colours[:-1], least=True))
            last = self.factor(MonomialFactor(colours[-1:]))
            excess = (least_so_far - last).tagged(self._owners.colour_tag(colours)).relu()
            self._factors[MonomialFactor(colours)] = last + excess
            self._factors[MonomialFactor(colours, least=True)] = least_so_far - excess
        return self._factors[factor]

    def all_but_least(self, colours: Colours) -> Signal:
        """(1,): Σ Φ − min Φ over these colours, of which there are at least two."""
        larger = [self.factor(factor) for factor in larger_factors(colours)]
        return sum(larger[1:], larger[0]).tagged(self._owners.colour_tag(colours))


def _scattered(terms: Signal, scales: Floats, targets: Ints, count: int) -> Signal:
    """(count,): entry i is the sum of scales[j] · terms[j] over all j with targets[j] = i."""
    return terms.mapped(sparse.csr_array((scales, (targets, np.arange(len(terms)))), (count, len(terms))))


def _block_diagonal(matrices: Sequence[Floats]) -> sparse.csr_array:
    """Dense matrices along a diagonal. `sparse.block_diag` would go through coordinates, which is slower."""
    heights, widths = np.array([matrix.shape for matrix in matrices]).T
    row_lengths = np.repeat(widths, heights)
    first_columns = np.repeat(offsets(widths)[:-1], heights)
    data = np.concatenate([matrix.ravel() for matrix in matrices])
    columns = runs(first_columns, row_lengths)
    return sparse.csr_array((data, columns, offsets(row_lengths)), (heights.sum(), widths.sum()))
