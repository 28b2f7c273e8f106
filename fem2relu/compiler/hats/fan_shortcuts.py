"""Saving weights in the second layer of a fan.

The neuron of a facet between cells T and T' is ρ(λ_z^T − c·N(T', y)). If c > 0, it is zero wherever λ_z^T is negative.
So where the first layer has N(T, z) = ρ(λ_z^T) anyway, one weight on that replaces the d + 1 of the plane.
"""

import numpy as np

from fem2relu.builders.planes import PlaneLayer
from fem2relu.compiler.hats.fan_bases import ClosedMesh, FanNeurons
from fem2relu.geometry.barycentric import corner_of
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.jit import StaticDim, kernel
from fem2relu.support.ragged import Ragged


def with_shortcuts(
    draft: PlaneLayer, mesh: ClosedMesh, facets: FanNeurons, cells: FanNeurons, known: Ints
) -> tuple[PlaneLayer, Ragged]:
    """The facets' draft with every such saving, and the further cells in which each first neuron now matters.

    known[T, k] is the neuron N(T, corner k), or −1.
    """
    count, dim = draft.slopes.shape
    links, weights = Ragged(np.zeros(count + 1, np.int64), np.empty(2 * count, np.int32)), np.empty(2 * count)
    readers = np.full((len(cells.nodes), dim + 1), -1, np.int32)
    _shortcut(draft, mesh.cells, facets, cells.around.items, known, links, weights, readers, (0,) * dim)
    end = links.starts[-1]
    further = Ragged.of((readers >= 0) @ np.ones(dim + 1, np.int8), readers[readers >= 0])
    return draft._replace(links=Ragged(links.starts, links.items[:end]), weights=weights[:end]), further


@kernel
def _shortcut(
    draft: PlaneLayer,
    corners: Ints,
    facets: FanNeurons,
    cell_of: Ints,
    known: Ints,
    links: Ragged,
    weights: Floats,
    readers: Ints,
    static_dim: StaticDim,
) -> None:
    dim, end = len(static_dim), 0
    for f in range(len(facets.nodes)):
        at = draft.links.starts[f]
        if at < draft.links.starts[f + 1]:
            links.items[end], weights[end] = draft.links.items[at], draft.weights[at]
            other, pair = cell_of[draft.links.items[at]], facets.around.starts[f]
            base = facets.around.items[pair + (facets.around.items[pair] == other)]
            twin = known[base, corner_of(corners, base, facets.nodes[f, dim - 1], static_dim)]
            end += 1
            if twin >= 0 and draft.weights[at] < 0:
                links.items[end], weights[end] = twin, 1.0
                end += 1
                for j in range(dim):
                    draft.slopes[f, j] = 0.0
                for k in range(dim + 1):
                    if corner_of(corners, other, corners[base, k], static_dim) < 0:
                        readers[twin, k] = other
        links.starts[f + 1] = end
