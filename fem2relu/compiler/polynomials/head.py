"""The layers on top of the hats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.builders.arithmetic import multiply
from fem2relu.builders.circuit import Circuit, Lowered, Signal, stack
from fem2relu.compiler.polynomials.groups import Colours, Group
from fem2relu.compiler.polynomials.monomials import Monomial, Variable
from fem2relu.compiler.polynomials.owners import Owners
from fem2relu.compiler.polynomials.plan import Plan
from fem2relu.fem.bernstein import multinomials
from fem2relu.support.arrays import Floats, Ints, offsets


class Head(NamedTuple):
    """What the layers are built from. Each neuron is tagged with its owner."""

    groups: Sequence[Group]
    plan: Plan
    owners: Owners

    @property
    def summary(self) -> str:
        tree, levels = self.plan.tree, self.plan.levels
        kind = "exact products" if levels is None else f"products of up to {levels[len(tree.variables) :].max()} levels"
        way = "face" if self.plan.by_face else "mode"
        return f"{self.owners.colours.max() + 1} colours share {kind}, summed by {way}"

    def layers(self, values: Floats, scales: Floats) -> Lowered:
        """The network from the hats to scales · (Σ values · hats + the terms of all groups); `values` is (nodes, k)."""
        # Copies of the hats follow the order of the inputs, so those are taken in spatial order.
        grid, tree = self.owners.space.mesh.sorted, self.plan.tree
        circuit = Circuit(len(values), nonnegative=True, tags=self.owners.of_nodes[grid.node_order])
        hats = circuit.inputs[grid.node_rank]
        variables = Variables(hats, self.owners)
        leaves = stack([variables[variable] for variable in tree.variables])
        rests = stack([variables.all_but_least(group.colours) for group in self.groups]).relu()
        if self.plan.by_face:
            monomials = self._monomials(leaves, tree.stages)[tree.roots]
            hats = circuit.carried(hats, monomials.depth - 1)
            bubbles = self._by_face(self._minima(hats, rests), monomials)
        else:
            bubbles = self._by_mode(self._minima(hats, rests), leaves)
        linear = hats.mapped(values.T).tagged(self.owners.of_colours(())).split()
        ((weight, bias, activation), *rest), tags = circuit.lowered((bubbles + linear) * scales)
        return Lowered([(weight[:, grid.node_rank], bias, activation), *rest], tags)

    def _minima(self, hats: Signal, rests: Signal) -> Signal:
        """m_σ = ρ(Σ hats of σ − all Φ of its colours but the least): the least hat around σ, and 0 elsewhere."""
        counts = [len(group.faces) for group in self.groups]
        corners = np.concatenate([group.nodes.ravel() for group in self.groups])
        starts = offsets(np.repeat([len(group.colours) for group in self.groups], counts))
        sums = hats.mapped(sparse.csr_array((np.ones(len(corners)), corners, starts), (sum(counts), len(hats))))
        return (sums - rests[np.repeat(np.arange(len(counts)), counts)]).tagged(self.owners.of_faces).relu()

    def _monomials(self, values: Signal, stages: Sequence[Ints]) -> Signal:
        """The entries of the tree, given its variables. Those in no stage are zero."""
        tree, ranges = self.plan.tree, self.plan.errors.range
        values = values.mapped(sparse.eye_array(len(tree.entries), len(values)))
        for stage in filter(len, stages):
            left, right = tree.left[stage], tree.right[stage]
            made = self._times(values[left] / ranges[left], values[right] / ranges[right], stage)
            places = ranges[left] * ranges[right], (stage, np.arange(len(stage)))
            values = values + made.mapped(sparse.csr_array(places, (len(values), len(stage))))
        return values

    def _times(self, x: Signal, y: Signal, entries: Ints, signed: bool = False) -> Signal:
        levels = None if self.plan.levels is None else self.plan.levels[entries]
        return multiply(x.tagged(self._tags(entries)), y, levels, signed=signed)

    def _tags(self, entries: Ints) -> Ints:
        distinct, found = np.unique(entries, return_inverse=True)
        return np.array([self.owners.of_colours(_colours(self.plan.tree.entries[n])) for n in distinct])[found]

    def _by_mode(self, minima: Signal, leaves: Signal) -> Signal:
        """Σ over modes of (Σ_σ c_σ m_σ) times the rest of the monomial."""
        tree, ranges = self.plan.tree, self.plan.errors.range
        peaks = np.concatenate([abs(group.coefficients).max(axis=0) for group in self.groups])
        modes, components = np.nonzero(peaks)
        roots = tree.roots[modes]
        least, rest, scales = tree.left[roots], tree.right[roots], peaks[modes, components]
        table = _diagonal([group.coefficients.reshape(len(group.faces), -1).T for group in self.groups])
        gathered = minima.mapped(table[np.flatnonzero(peaks)]) / (scales * ranges[least])
        # The face neurons end here, before a ρ² layer can come in their way.
        gathered = gathered.tagged(self._tags(roots)).split()
        shapes = self._monomials(leaves, [np.setdiff1d(stage, tree.roots) for stage in tree.stages])
        terms = self._times(gathered, shapes[rest] / ranges[rest], roots, signed=True)
        return _summed(terms, scales * ranges[least] * ranges[rest], components, peaks.shape[1])

    def _by_face(self, minima: Signal, monomials: Signal) -> Signal:
        """Σ over faces of T_σ clamped to ±L·m_σ, where T_σ sums the face's terms and L is so large that it fits.

        Bernstein terms of degree q with coefficients up to c sum to at most q·c times the least hat.
        """
        edges = np.split(
            self.plan.errors.edge[self.plan.tree.roots], offsets([len(g.exponents) for g in self.groups])[1:-1]
        )
        limits = 2 * np.concatenate(
            [
                (abs(g.coefficients) * (g.exponents[0].sum() / multinomials(g.exponents))[:, None]).max(axis=1)
                + edge @ abs(g.coefficients)
                for g, edge in zip(self.groups, edges, strict=True)
            ]
        )
        faces, components = np.nonzero(limits)
        table = _diagonal([g.coefficients.swapaxes(1, 2).reshape(-1, len(g.exponents)) for g in self.groups])
        least, sums = minima[faces], monomials.mapped(table[np.flatnonzero(limits)]) / limits[faces, components]
        clamped = (2 * least - (least - sums).relu()).relu() - least
        return _summed(clamped, limits[faces, components], components, limits.shape[1])


class Variables:
    """The colour sums Φ_a, and the larger and least of them as `Variable` describes."""

    def __init__(self, hats: Signal, owners: Owners) -> None:
        colours, count = owners.colours, len(hats)
        sums = hats.mapped(sparse.csr_array((np.ones(count), (colours, np.arange(count)))))
        sums = sums.tagged([owners.of_colours((a,)) for a in range(len(sums))]).relu()
        self._owners = owners
        self._pairs: dict[Colours, tuple[Signal, Signal]] = {(a,): (sums[a], sums[a]) for a in range(len(sums))}

    def __getitem__(self, variable: Variable) -> Signal:
        return self._pair(variable.colours)[variable.least]

    def all_but_least(self, colours: Colours) -> Signal:
        larger = [self._pair(colours[:k])[0] for k in range(2, len(colours) + 1)]
        return sum(larger[1:], larger[0]).tagged(self._owners.of_colours(colours))

    def _pair(self, colours: Colours) -> tuple[Signal, Signal]:
        if colours not in self._pairs:
            least, last = self._pair(colours[:-1])[1], self._pair(colours[-1:])[0]
            gap = (least - last).tagged(self._owners.of_colours(colours)).relu()
            self._pairs[colours] = last + gap, least - gap
        return self._pairs[colours]


def _colours(monomial: Monomial) -> Colours:
    return tuple(sorted({a for variable in monomial for a in variable.colours}))


def _diagonal(blocks: Sequence[Floats]) -> sparse.csr_array:
    """Dense blocks along a diagonal."""
    heights, widths = np.array([block.shape for block in blocks]).T
    starts = offsets(np.repeat(widths, heights))
    columns = [
        np.tile(np.arange(b.shape[1]) + first, len(b)) for b, first in zip(blocks, offsets(widths), strict=False)
    ]
    data = np.concatenate([block.ravel() for block in blocks])
    return sparse.csr_array((data, np.concatenate(columns), starts), (heights.sum(), widths.sum()))


def _summed(terms: Signal, scales: Floats, components: Ints, count: int) -> Signal:
    return terms.mapped(sparse.csr_array((scales, (components, np.arange(len(terms)))), (count, len(terms))))
