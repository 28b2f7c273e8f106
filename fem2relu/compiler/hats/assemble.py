"""The hidden layers whose last neurons are the hats of a mesh, with their index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.builders.input_channel import InputChannel, clipped_channels, split_channels
from fem2relu.builders.planes import amplification, lower
from fem2relu.compiler.hats.cell_max import maximum_hats
from fem2relu.compiler.hats.fan import fan_hats
from fem2relu.compiler.hats.ghosts import place_ghosts
from fem2relu.compiler.hats.group import HatGroup
from fem2relu.compiler.hats.index import index_of
from fem2relu.compiler.hats.min_tree import min_tree_hats
from fem2relu.compiler.input_origin import Frame, choose_frame
from fem2relu.compiler.plan import Plan
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import Index
from fem2relu.network.info import Info, NodalBasis
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.network import Network, nodal_output
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.ragged import Ragged

# `amplification` adds squares. A plain sum is larger by at most the root of the number of terms.
SURE = 2.0**16


@dataclass(frozen=True, eq=False)
class Hats:
    """Node and cell numbers in arguments are those of the mesh."""

    hidden: PackedLayers
    index: Index
    basis: NodalBasis
    info: Info
    #: For each collar of the index, its node.
    collar_nodes: Ints

    @property
    def rounding(self) -> Floats:
        """The estimated rounding error of each node's hat."""
        return self.basis.rounding / _hats_at_once(self.hidden.inputs)

    def combine(self, values: ArrayLike) -> Network:
        """Σ values · hats."""
        last, budget, scalar = nodal_output(self.basis, values)
        info = replace(self.info, error_budget=budget, scalar=scalar)
        return Network.assemble(self.hidden, last, self.index, info, self.basis)

    def attach(self, head: Sequence[Any], blocks: Ragged, of_cells: Ragged, of_nodes: Ragged, **info: Any) -> Network:
        """The network `head`, as layers (A, b, activation), applied to the hats.

        `blocks` are rising lists of the head's hidden neurons. `of_cells` gives the blocks that matter in each cell,
        and `of_nodes` those that matter outside the mesh where a node's hat is not zero.
        """
        given = [(head[0][0] @ self.basis.matrix, *head[0][1:]), *head[1:]]
        *layers, last = [checked_layer(a, b, name, "the polynomial layers") for a, b, name in given]
        (chart,), first_block = self.index.charts, self.index.blocks.length
        added = Ragged.stacked([of_cells.take(chart.mesh.cell_order), of_nodes.take(self.collar_nodes)])
        chart = replace(chart, regions=Ragged.joined([chart.regions, added.shifted(first_block)]))
        index = Index(
            Ragged.stacked([self.index.blocks, blocks.shifted(self.hidden.num_neurons)]), (chart,), self.index.always
        )
        hidden = PackedLayers.of(self.hidden.inputs, [*self.hidden.layers, *layers])
        return Network.assemble(
            hidden, PackedLayers.of(hidden.widths[-1], [last]), index, replace(self.info, **info), None
        )


def build_hats(grid: SortedMesh, plan: Plan, goal: float) -> Hats:
    """One neuron for each hat. Rounding is kept below `goal` where splitting x can do that."""
    frame = choose_frame(grid, goal)
    families, reason = _families(grid, plan, frame)
    nodes, rounding = np.concatenate([family.nodes for family in families]), np.empty(len(grid.points))
    rounding[nodes] = EPS * np.concatenate([family.noise for family in families]) + plan.defect
    rounding *= _hats_at_once(grid.dim)
    carriers = _carriers(grid, families, frame)
    hidden, starts = lower([family.chain for family in families], grid.points, carriers)
    index = index_of(grid, hidden, families, starts, carriers, frame.origin, rounding)

    places = np.empty(len(nodes), np.int32)
    places[grid.node_order[nodes]] = np.arange(len(nodes))
    matrix = sparse.csr_array((np.ones(len(nodes)), places, np.arange(len(nodes) + 1, dtype=np.int32)))
    if frame.origin is not None:
        reason += "; a first layer splits x at the finest cells, to keep them accurate"
    collar_nodes = grid.node_order[np.concatenate([family.nodes[family.rim] for family in families])]
    basis = NodalBasis(matrix, rounding[grid.node_rank])
    return Hats(hidden, index, basis, Info(plan.construction, reason, degree=1), collar_nodes)


def _hats_at_once(dim: int) -> int:
    """How many hats' errors can add up at a point: those of the cells on both sides of a facet."""
    return 2 * (dim + 1)


def _families(grid: SortedMesh, plan: Plan, frame: Frame) -> tuple[list[HatGroup], str]:
    if plan.construction == "min-tree":
        return [min_tree_hats(grid, frame)], plan.reason
    ghosts = place_ghosts(grid)
    families = [fan_hats(grid, ghosts, frame)] if len(ghosts.unclosed) < len(grid.points) else []
    if not len(ghosts.unclosed):
        return families, plan.reason
    reason = (
        f"{plan.reason}; no ghost point closes {len(ghosts.unclosed):,} of its nodes, which take a maximum over cells"
    )
    return [*families, maximum_hats(grid, ghosts.unclosed, frame)], reason


def _carriers(grid: SortedMesh, families: list[HatGroup], frame: Frame) -> list[InputChannel]:
    depth = max(len(family.chain) for family in families)
    if frame.origin is not None:
        return split_channels(frame.origin, depth + 1)
    if depth < 3:
        return split_channels(grid.bounds[0], depth)
    boxes = np.concatenate([family.boxes for family in families])
    low, high = boxes[:, : grid.dim].min(axis=0), boxes[:, grid.dim :].max(axis=0)
    # Strictly outside every hat, so that automatic differentiation meets no ρ'(0) there.
    pad = (high - low) / 64
    return clipped_channels(low - pad, high + pad, max(map(_guard, families)), depth)


def _guard(family: HatGroup) -> float:
    """A factor by which a hat's own slope outweighs all that a clipped x can add to it."""
    slopes: Floats = family.chain[-1].slopes
    own = abs(slopes).sum(axis=1)
    return SURE * float(
        (amplification(family.chain, np.ones((1, slopes.shape[1]))) / np.where(own > 0, own, np.inf)).max()
    )
