"""`Hats`, which every construction returns, and their assembly from groups of neurons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.builders.input_channel import InputChannel, clipped_channels, split_channels
from fem2relu.builders.planes import lower, sensitivity
from fem2relu.compiler.hats.index import HatGroup, LoweredHats, index_of
from fem2relu.compiler.input_origin import InputOrigin
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import Index
from fem2relu.network.info import Info, NodalBasis
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.network import Network, nodal_output
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.ragged import Ragged

# `sensitivity` adds squares. A plain sum is larger by at most the root of the number of terms, which is below 2^32.
_SQUARES_TO_SUM = 2.0**16
# The box of the input channel is this share wider than the collars on each side. So its kinks lie strictly outside
# every hat, and automatic differentiation meets no ρ'(0) there.
_CHANNEL_PAD = 1 / 64


class Assessment(NamedTuple):
    """What a construction says of a mesh."""

    suits: bool
    #: Why, as a clause, such as "the mesh is locally convex". Empty if it suits any mesh.
    reason: str = ""
    #: An error of each hat beyond the rounding of its neurons, such as that of a patch that is convex only to rounding.
    defect: float = 0.0


@dataclass(frozen=True, eq=False)
class Hats:
    """Hidden layers from which the hats can be read. Node and cell numbers are those of the user's mesh."""

    hidden: PackedLayers
    index: Index
    basis: NodalBasis
    info: Info
    #: For each collar of the index, its node.
    collar_nodes: Ints

    @property
    def rounding(self) -> Floats:
        """(nodes,): the estimated rounding error of each hat."""
        return self.basis.rounding / _hats_at_once(self.hidden.inputs)

    def combine(self, values: ArrayLike) -> Network:
        """The network Σ values · hats, for values (nodes,) or (nodes, k)."""
        last, budget, scalar = nodal_output(self.basis, values)
        info = replace(self.info, error_budget=budget, scalar=scalar)
        return Network.assemble(self.hidden, last, self.index, info, self.basis)

    def attach(self, layers: Sequence[Any], blocks: Ragged, of_cells: Ragged, of_nodes: Ragged, **info: Any) -> Network:
        """The network that applies `layers`, each (A, b, activation), to the hats. `info` has changes to its info.

        `blocks` are rising lists of the hidden neurons of `layers`. `of_cells` gives the blocks that matter in each
        cell, and `of_nodes` those that matter outside the mesh where a node's hat is not zero.
        """
        (weight, bias, activation), *later = layers
        given = [(weight @ self.basis.matrix, bias, activation), *later]
        *added, last = [checked_layer(a, b, name, "the polynomial layers") for a, b, name in given]
        hidden = PackedLayers.of(self.hidden.inputs, [*self.hidden.layers, *added])

        (chart,) = self.index.charts
        of_regions = Ragged.stacked([of_cells.take(chart.mesh.cell_order), of_nodes.take(self.collar_nodes)])
        regions = Ragged.joined([chart.regions, of_regions.shifted(self.index.blocks.length)])
        all_blocks = Ragged.stacked([self.index.blocks, blocks.shifted(self.hidden.num_neurons)])
        index = Index(all_blocks, (replace(chart, regions=regions),), self.index.always)
        output = PackedLayers.of(hidden.widths[-1], [last])
        return Network.assemble(hidden, output, index, replace(self.info, **info), None)


def assemble(mesh: SortedMesh, groups: list[HatGroup], origin: InputOrigin, info: Info, defect: float = 0.0) -> Hats:
    """Lower groups that together have one neuron for each node, and index them. See `Assessment` for `defect`."""
    nodes = np.concatenate([group.nodes for group in groups])
    rounding = np.empty(len(nodes))
    rounding[nodes] = EPS * np.concatenate([group.rounding for group in groups]) + defect
    rounding *= _hats_at_once(mesh.dim)

    channels = _input_channels(mesh, groups, origin)
    hidden, first_neurons = lower([group.layers for group in groups], mesh.points, channels)
    index = index_of(mesh, LoweredHats(hidden, groups, first_neurons, channels), origin.split_at, rounding)

    neurons = np.empty(len(nodes), np.int32)
    neurons[mesh.node_order[nodes]] = np.arange(len(nodes))
    matrix = sparse.csr_array((np.ones(len(nodes)), neurons, np.arange(len(nodes) + 1, dtype=np.int32)))
    basis = NodalBasis(matrix, rounding[mesh.node_rank])
    collar_nodes = mesh.node_order[np.concatenate([group.nodes[group.outer] for group in groups])]
    if origin.split_at is not None:
        info = replace(info, reason=f"{info.reason}; a first layer splits x at the finest cells, to keep them accurate")
    return Hats(hidden, index, basis, info, collar_nodes)


def _hats_at_once(dim: int) -> int:
    """How many hats' errors can add up at a point: those of the cells on both sides of a facet."""
    return 2 * (dim + 1)


def _input_channels(mesh: SortedMesh, groups: list[HatGroup], origin: InputOrigin) -> list[InputChannel]:
    """The channel that carries x to the groups: split if the origin asks for it, and else clipped, which is cheaper."""
    depth = max(len(group.layers) for group in groups)
    if origin.split_at is not None:
        return split_channels(origin.split_at, depth + 1)
    if depth < 3:
        return split_channels(mesh.bounds[0], depth)
    collars = np.concatenate([group.collars for group in groups])
    low = collars[:, : mesh.dim].min(axis=0)
    high = collars[:, mesh.dim :].max(axis=0)
    pad = (high - low) * _CHANNEL_PAD
    return clipped_channels(low - pad, high + pad, max(map(_guard, groups)), depth)


def _guard(group: HatGroup) -> float:
    """A factor by which each hat's own slope outweighs all that a clipped x can add to it."""
    slopes = group.layers[-1].slopes
    own = abs(slopes).sum(axis=1)
    through_others = sensitivity(group.layers, np.ones((1, slopes.shape[1])))
    return _SQUARES_TO_SUM * float((through_others / np.where(own > 0, own, np.inf)).max())
