"""Saving weights in the second layer of a fan.

The neuron of a facet between the base T and a cell T' is ρ(λ_z^T − c·N(T', y)). If c > 0, it is zero wherever λ_z^T is
negative. So where the first layer has N(T, z) = ρ(λ_z^T) anyway, one weight on that replaces the d + 1 of the plane.
"""

import numpy as np

from fem2relu.builders.planes import PlaneLayer
from fem2relu.compiler.hats.fan_bases import ClosedMesh, FanNeurons
from fem2relu.geometry.barycentric import corner_of
from fem2relu.support.arrays import Ints
from fem2relu.support.jit import StaticDim, kernel
from fem2relu.support.ragged import Ragged


def with_shortcuts(
    layer: PlaneLayer, mesh: ClosedMesh, of_facets: FanNeurons, of_cells: FanNeurons, known: Ints
) -> tuple[PlaneLayer, Ragged]:
    """The layer of the facets' neurons with every such saving, and the further cells where each first neuron matters.

    known[T, k] is the first neuron N(T, corner k), or −1. The slopes of `layer` are overwritten.
    """
    count, dim = layer.slopes.shape
    links = Ragged(np.zeros(count + 1, np.int64), np.empty(2 * count, np.int32))
    shorter = layer._replace(links=links, weights=np.empty(2 * count))
    readers = np.full((len(of_cells.nodes), dim + 1), -1, np.int32)
    _take_shortcuts(layer, mesh.cells, of_facets, of_cells.around.items, known, shorter, readers, (0,) * dim)
    further = Ragged.of((readers >= 0) @ np.ones(dim + 1, np.int8), readers[readers >= 0])
    return shorter.first(count), further


@kernel
def _take_shortcuts(
    layer: PlaneLayer,
    cells: Ints,
    of_facets: FanNeurons,
    cell_of: Ints,
    known: Ints,
    shorter: PlaneLayer,
    readers: Ints,
    static_dim: StaticDim,
) -> None:
    """Copy the links of `layer`, at most one a neuron, into `shorter`, and add each shortcut in place of its plane.

    `cell_of` has the cell of each first neuron. If a shortcut makes the first neuron n of a cell matter across the
    facet opposite its corner k, then readers[n, k] becomes the cell there.
    """
    dim = len(static_dim)
    end = 0
    for neuron in range(len(of_facets.nodes)):
        link = layer.links.starts[neuron]
        if link < layer.links.starts[neuron + 1]:
            shorter.links.items[end] = layer.links.items[link]
            shorter.weights[end] = layer.weights[link]
            end += 1

            other = cell_of[layer.links.items[link]]
            pair = of_facets.around.starts[neuron]
            base = of_facets.around.items[pair + (of_facets.around.items[pair] == other)]
            plane = known[base, corner_of(cells, base, of_facets.nodes[neuron, dim - 1], static_dim)]
            if plane >= 0 and layer.weights[link] < 0:
                shorter.links.items[end] = plane
                shorter.weights[end] = 1.0
                end += 1
                for j in range(dim):
                    shorter.slopes[neuron, j] = 0.0
                for k in range(dim + 1):
                    if corner_of(cells, other, cells[base, k], static_dim) < 0:
                        readers[plane, k] = other
        shorter.links.starts[neuron + 1] = end
