"""Right gradients on faces, for the modules that run every neuron.

On a face many neurons sit at their kinks, and ρ′(0) = 0 for all of them gives the gradient of no cell. So a *probe*
runs beside each point, and decides which neurons are on. It starts slightly inside one adjacent cell. At a kink that it
still meets, as in a product, ρ is on if its input rises along a fixed direction. That is the rule of `net.gradient`.
The values are those of the point itself.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.activations import activate, chain_rule, has_kink
from fem2relu.backends.pytorch.meshes import Meshes
from fem2relu.network.evaluation.live_kernel import TIE_BREAK
from fem2relu.network.index import AnyChart, Index
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.ragged import Ragged

# A probe moves at most this many clearances. That settles boundary layers with an aspect ratio of 1e6, where a longer
# way would show in the gradients of degree 2.
_MOST_WIDENING = 1024

#: (x, weight, bias or None) ↦ the sums of a layer.
Affine = Callable[[Tensor, Tensor, Tensor | None], Tensor]


class Probe:
    """The values of the present layer at the moved points, and their derivatives along the direction of ties."""

    def __init__(self, values: Tensor, rises: Tensor) -> None:
        self.values = values
        self.rises = rises

    @classmethod
    def at(cls, x: Tensor, meshes: Meshes | None, fixed_shapes: bool) -> "Probe":
        """The probe of the float64 points x, (..., d). `meshes` come from `meshes_for_probes`, or are not known."""
        moved = x.detach() if meshes is None else meshes.moved_inward(x, fixed_shapes=fixed_shapes)
        direction = TIE_BREAK ** torch.arange(x.shape[-1], dtype=x.dtype, device=x.device)
        return cls(moved, direction.expand_as(moved))

    def apply_weights(self, affine: Affine, weight: Tensor, bias: Tensor | None) -> None:
        """Pass through x ↦ affine(x, weight, bias)."""
        weight = weight.detach()
        self.values = affine(self.values, weight, None if bias is None else bias.detach())
        self.rises = affine(self.rises, weight, None)

    def activate(self, x: Tensor, activation: str, relu: Callable[[Tensor], Tensor] = torch.relu) -> Tensor:
        """Pass through the named activation. Return that of x, whose derivative has the probe's neurons on."""
        if has_kink(activation):
            on = (self.values.where(self.values != 0, self.rises) > 0).double()
            self.values = self.values * on
            self.rises = self.rises * on
            # This term is zero, and its derivative turns that of ρ into `on`.
            correction = (x - x.detach()) * (on - (x > 0).double())
            x = relu(x) + correction
        self.rises = chain_rule(self.values, self.rises, activation)
        self.values = activate(self.values, activation, all_active=True)
        return activate(x, activation, all_active=True)


def meshes_for_probes(net: Network) -> Meshes:
    """The meshes of a network, with none of its neurons."""
    charts = tuple(_bare(chart) for chart in net.charts)
    return Meshes(Network([(np.zeros((1, net.num_inputs)), 0.0)], index=Index.everything(0, charts)))


def _bare(chart: AnyChart) -> AnyChart:
    """The chart with no live neurons, and with the clearances that a probe needs.

    A chart's own clearances settle the neurons that are live in a cell. A probe also meets those of the cell's
    neighbours, which may be as thick as the cell is long. So its clearances grow with the cell's aspect ratio.
    """
    chart = replace(chart, regions=Ragged.empty(chart.regions.length))
    if isinstance(chart, TentChart):
        return chart
    mesh = chart.mesh
    diameters = np.ptp(mesh.points[mesh.cells], axis=1).max(axis=1)
    aspect_ratios = np.ones(len(mesh.points))
    np.maximum.at(aspect_ratios, mesh.cells, (diameters * mesh.steepness)[:, None])
    clearances = chart.clearances * np.minimum(aspect_ratios, _MOST_WIDENING)
    return replace(chart, clearances=clearances)
