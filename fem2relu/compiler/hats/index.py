"""The index of a network of hats: the neurons that matter in each cell and in each collar."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.builders.input_channel import InputChannel
from fem2relu.builders.planes import PlaneLayers
from fem2relu.compiler.input_origin import InputOrigins
from fem2relu.geometry.boxes import bounding_boxes, widened
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import Chart, Index, ancestors
from fem2relu.network.layers import PackedLayers
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.ragged import Ragged

# For a gradient, a point moves this many times the estimated rounding into its cell, so that no neuron is in doubt.
_CLEARANCE = 16


class HatGroup(NamedTuple):
    """Hats that are made by one formula, before lowering. Nodes and cells have the sorted mesh's numbers."""

    #: (hats,): the node of each neuron of the last layer.
    nodes: Ints
    layers: PlaneLayers
    #: (hats,): the estimated rounding error of each, in units of eps.
    rounding: Floats
    #: (m,): the places in `nodes` of the hats that reach outside the mesh, rising.
    outer: Ints
    #: (m, 2d): for each of those, a box around that part of its support.
    collars: Floats
    #: For each layer, the cells in which each neuron matters. None if a hat needs all its neurons in all its cells.
    cells: list[Ragged] | None = None


class LoweredHats(NamedTuple):
    """The hidden layers of some groups of hats, and where the parts are in them."""

    hidden: PackedLayers
    groups: Sequence[HatGroup]
    #: For each group, the number of the first neuron of each of its layers.
    first_neurons: Sequence[Ints]
    channels: Sequence[InputChannel]
    #: As `local_origins_of_cells` gives them.
    local_origins: Ragged | None

    def channel_neurons(self) -> list[Ints]:
        """For each layer, the live neurons that carry x."""
        return [self.hidden.rows.first[n] + channel.live for n, channel in enumerate(self.channels)]

    def local_origin_blocks(self) -> Ragged:
        """For each origin but the first, the neurons that carry x from it through all layers."""
        first = self.channels[0]
        in_layer = np.arange(first.shared, len(first.bias)).reshape(-1, first.shared)
        return Ragged.rows(np.hstack([start + in_layer for start in self.hidden.rows.first[:-2]]))


def local_origins_of_cells(mesh: SortedMesh, groups: Sequence[HatGroup], origins: InputOrigins) -> Ragged | None:
    """For each cell, the further origins that its own block reads x from, counted from 0. None if there are none."""
    if origins.split_at is None or len(origins.split_at) == 1:
        return None
    cells: list[Ints] = [np.empty(0, np.int32)]
    local: list[Ints] = [np.empty(0, np.int32)]
    for group in groups:
        for layer, matters_in in zip(group.layers, group.cells or (), strict=False):
            origin = origins.origin_of[layer.anchors][matters_in.owners]
            used = (origin > 0) & (matters_in.items < len(mesh.cells))  # The others are ghost cells.
            cells.append(matters_in.items[used])
            local.append(origin[used] - 1)
    pairs = np.concatenate(cells), np.concatenate(local)
    table = sparse.csr_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(mesh.cells), len(origins.split_at)))
    return Ragged.of(np.diff(table.indptr), table.indices)


def index_of(mesh: SortedMesh, hats: LoweredHats, origins: InputOrigins, rounding: Floats) -> Index:
    """The index for hats with this estimated `rounding` at each node.

    Block 0 carries x. Then each group adds a block for each hat that is run whole, with all that it depends on.
    A group that knows where its neurons matter runs only its outer hats whole, and adds a block for each cell.
    Last comes a block for each further origin of x.
    """
    blocks = [Ragged.rows(np.concatenate(hats.channel_neurons())[None])]
    channel_widths = [channel.shared for channel in hats.channels]
    of_cells = []
    of_collars = []
    if all(group.cells is None for group in hats.groups):
        of_cells.append(Ragged.rows(np.zeros((len(mesh.cells), 1), np.int32)))
    for group, first_neurons in zip(hats.groups, hats.first_neurons, strict=True):
        whole = np.arange(len(group.nodes)) if group.cells is None else group.outer
        first_hat = first_neurons[-1] - hats.hidden.rows.first[-2]
        hat_blocks = _add(blocks, ancestors(hats.hidden, first_hat + whole, channel_widths))
        of_collars.append(hat_blocks[np.searchsorted(whole, group.outer)])
        if group.cells is None:
            of_cells.append(_blocks_of_corners(mesh, group.nodes, hat_blocks))
        else:
            cell_blocks = _add(blocks, _cell_blocks(mesh, group.cells, first_neurons, hats, origins.split_at))
            of_cells.append(Ragged.rows(cell_blocks[:, None]))
    if hats.local_origins is not None:
        of_cells.append(hats.local_origins.shifted(int(_add(blocks, hats.local_origin_blocks())[0])))

    collar_blocks = np.concatenate(of_collars)
    with_channel = np.column_stack([np.zeros_like(collar_blocks), collar_blocks])
    regions = Ragged.stacked([Ragged.joined(of_cells), Ragged.rows(with_channel)])
    collars = np.concatenate([group.collars for group in hats.groups])
    collars = widened(collars, 8 * EPS * abs(collars).max(axis=1))  # for the rounding of their corners
    chart = Chart(mesh, collars, regions, _CLEARANCE * rounding)
    return Index(Ragged.stacked(blocks), (chart,), np.empty(0, np.int32))


def _add(blocks: list[Ragged], new: Ragged) -> Ints:
    """Append the blocks `new`, and return their numbers."""
    first = sum(part.length for part in blocks)
    blocks.append(new)
    return first + np.arange(new.length, dtype=np.int32)


def _blocks_of_corners(mesh: SortedMesh, nodes: Ints, hat_blocks: Ints) -> Ragged:
    """For each cell, the blocks of those of its corners that are among `nodes`."""
    of_nodes = np.full(len(mesh.points), -1, np.int32)
    of_nodes[nodes] = hat_blocks
    corners = Ragged.rows(of_nodes[mesh.cells])
    return corners if len(nodes) == len(of_nodes) else corners.where(corners.items >= 0)


def _cell_blocks(
    mesh: SortedMesh, cells: list[Ragged], first_neurons: Ints, hats: LoweredHats, split_at: Floats | None
) -> Ragged:
    """Each cell's live neurons of one group. They include those that carry x, which saves a merge for each cell.

    `cells` is emptied on the way, to free its memory.
    """
    count = len(mesh.cells)
    reached = None if split_at is None else _sides_reached(mesh, split_at[0])
    channel_neurons = hats.channel_neurons()
    parts = []
    # The group's layers are the last ones.
    for layer, carriers in enumerate(channel_neurons, len(first_neurons) - len(channel_neurons)):
        everywhere = Ragged.rows(np.tile(carriers.astype(np.int32), (count, 1)))
        parts.append(everywhere if reached is None or not len(carriers) else everywhere.where(reached.ravel()))
        if layer >= 0:
            parts.append(cells.pop(0).transposed(count).shifted(first_neurons[layer]))
    return Ragged.joined(parts)


def _sides_reached(mesh: SortedMesh, split_at: Floats) -> Bools:
    """(cells, d, 2): whether ρ(x − split_at) and ρ(split_at − x) can be non-zero in or on each cell."""
    low, high = np.hsplit(bounding_boxes(mesh.points, mesh.cells), 2)
    return np.stack([high >= split_at, low <= split_at], axis=2)
