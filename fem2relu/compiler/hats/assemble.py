"""`Hats`, which every construction returns, and their assembly from groups of neurons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.builders.input_channel import InputChannel, clipped_channels, split_channels
from fem2relu.builders.planes import lower, sensitivity
from fem2relu.compiler.hats.index import HatGroup, LoweredHats, index_of, local_origins_of_cells
from fem2relu.compiler.input_origin import InputOrigins
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.basis import NodalBasis
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.network import Network
from fem2relu.network.offset import outside_row, with_always_live
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.ragged import Ragged

# `sensitivity` adds squares. A plain sum is larger by at most the root of the number of terms, which is below 2^32.
_SQUARES_TO_SUM = 2.0**16
# The box of the input channel is this share wider than the collars on each side. So its kinks lie strictly outside
# every hat, and automatic differentiation meets no ρ'(0) there.
_CHANNEL_PAD = 1 / 64
# By dimension, up to how many cells at a node the estimate of rounding has room for. Delaunay meshes stay about there.
_USUAL_CELLS_PER_NODE = {1: 2, 2: 16, 3: 64, 4: 256}


#: (A, b, activation)
LayerLike = tuple[sparse.csr_array, Floats, str]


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

    def attach(
        self, layers: Sequence[LayerLike], blocks: Ragged, of_cells: Ragged, of_nodes: Ragged, offsets: Floats
    ) -> Network:
        """The network that applies `layers` to the hats, and adds `offsets`, (k,), on the mesh.

        `blocks` are rising lists of the hidden neurons of `layers`. `of_cells` gives the blocks that matter in each
        cell, and `of_nodes` those that matter outside the mesh where a node's hat is not zero.
        """
        (weight, bias, activation), *later = layers
        layers = [(weight @ self.basis.matrix, bias, activation), *later]
        ends = np.cumsum([len(bias) for _, bias, _ in layers[:-1]], dtype=np.int32)
        if offsets.any():
            layers = _with_offsets(layers, outside_row(self.basis), offsets)
            # Each hidden layer has gained a neuron at its end.
            blocks = Ragged(blocks.starts, blocks.items + np.searchsorted(ends, blocks.items, "right").astype(np.int32))
        *added, last = [checked_layer(a, b, name, "the polynomial layers") for a, b, name in layers]
        hidden = PackedLayers.of(self.hidden.inputs, [*self.hidden.layers, *added])

        chart = self.index.hat_chart
        of_regions = Ragged.stacked([of_cells.take(chart.mesh.cell_order), of_nodes.take(self.collar_nodes)])
        regions = Ragged.joined([chart.regions, of_regions.shifted(self.index.blocks.length)])
        all_blocks = Ragged.stacked([self.index.blocks, blocks.shifted(self.hidden.num_neurons)])
        index = Index(all_blocks, (replace(chart, regions=regions),), self.index.always)
        if offsets.any():
            index = with_always_live(index, (self.hidden.num_neurons + ends + np.arange(len(ends))).tolist())
        return Network.assemble(hidden, PackedLayers.of(hidden.widths[-1], [last]), index, self.info, None)


def _with_offsets(layers: Sequence[LayerLike], outside: sparse.csr_array, offsets: Floats) -> list[LayerLike]:
    """The layers with the outside neuron, which has the weights `outside`, carried through to take `offsets` off again.

    It is 0 or 1 except in the collar, so a ρ² layer carries it as well as a ρ layer. See `network.offset`.
    """
    (weight, bias, activation), *middle, (last_weight, last_bias, identity) = layers
    first = sparse.vstack([weight, outside], format="csr"), np.append(bias, 1.0), activation
    carried = [(sparse.block_diag([a, [[1.0]]], format="csr"), np.append(b, 0.0), name) for a, b, name in middle]
    last = (
        sparse.hstack([last_weight, sparse.csr_array(-offsets[:, None])], format="csr"),
        last_bias + offsets,
        identity,
    )
    return [first, *carried, last]


def assemble(mesh: SortedMesh, groups: list[HatGroup], origins: InputOrigins, info: Info, defect: float = 0.0) -> Hats:
    """Lower groups that together have one neuron for each node, and index them. See `Assessment` for `defect`."""
    nodes = np.concatenate([group.nodes for group in groups])
    rounding = np.empty(len(nodes))
    rounding[nodes] = EPS * np.concatenate([group.rounding for group in groups]) + defect
    rounding *= _hats_at_once(mesh.dim) * _crowding(mesh)

    channels = _input_channels(mesh, groups, origins)
    local_origins = local_origins_of_cells(mesh, groups, origins)
    hidden, first_neurons = lower([group.layers for group in groups], mesh.points, channels, origins.origin_of)
    index = index_of(mesh, LoweredHats(hidden, groups, first_neurons, channels, local_origins), origins, rounding)

    neurons = np.empty(len(nodes), np.int32)
    neurons[mesh.node_order[nodes]] = np.arange(len(nodes))
    matrix = sparse.csr_array((np.ones(len(nodes)), neurons, np.arange(len(nodes) + 1, dtype=np.int32)))
    basis = NodalBasis(matrix, rounding[mesh.node_rank])
    collar_nodes = mesh.node_order[np.concatenate([group.nodes[group.outer] for group in groups])]
    if origins.split_at is not None:
        info = replace(info, reason=f"{info.reason}; a first layer splits x at the finest cells, to keep them accurate")
    return Hats(hidden, index, basis, info, collar_nodes)


def _hats_at_once(dim: int) -> int:
    """How many hats' errors can add up at a point: those of the cells on both sides of a facet."""
    return 2 * (dim + 1)


def _crowding(mesh: SortedMesh) -> Floats | float:
    """(nodes,), or 1 for all: how many times more cells than usual meet at each node or at one of its neighbours.

    At a node, the neurons of all its cells are at their kinks. What rounding leaves of them has one sign, and adds up.
    """
    crowds = mesh.stars.sizes / _USUAL_CELLS_PER_NODE[min(mesh.dim, 4)]
    if crowds.max() <= 1:
        return 1.0
    crowded = np.flatnonzero(crowds > 1)
    patches = mesh.stars.take(crowded)
    factors = np.ones(len(crowds))
    np.maximum.at(factors, mesh.cells[patches.items], crowds[crowded][patches.owners, None])
    return factors


def _input_channels(mesh: SortedMesh, groups: list[HatGroup], origins: InputOrigins) -> list[InputChannel]:
    """The channel that carries x to the groups: split if the origin asks for it, and else clipped, which is cheaper."""
    depth = max(len(group.layers) for group in groups)
    if origins.split_at is not None:
        return split_channels(origins.split_at, depth + 1)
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
