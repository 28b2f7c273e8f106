"""The picture of a network's layers: where each has weights that are not zero."""

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from fem2relu.errors import InputError
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network
from fem2relu.plotting.canvas import Canvas, set_title
from fem2relu.support.arrays import Bools, Ints

#: Three rows of four panels.
MAX_LAYERS = 12
# The most pixels along a side of a matrix. With more, a single weight would be too small to see.
_MAX_PIXELS = 80
# A matrix keeps its proportions up to this ratio of its sides. Beyond it, it would shrink to a line.
_MAX_SLENDERNESS = 8


def draw_sparsity(canvas: Canvas, net: object) -> None:
    """Draw a panel for each layer of a network, or for some of the layers of a deep one."""
    if not isinstance(net, Network):
        raise InputError("Only a network has layers to draw. Compile the function first.")
    shown = _shown_layers(net.num_layers)
    panels = canvas.panels(len(shown), aspect=1.2, across=4, width=2.5)
    for ax, number in zip(panels, shown, strict=True):
        layer = net.layers[number]
        _draw_layer(ax, layer)
        set_title(ax, f"layer {number + 1} of {net.num_layers}\n{layer.num_weights:,} weights")


def _shown_layers(num_layers: int) -> Ints:
    """The numbers of the layers to draw. Half of the panels show the first layers, and the rest reach to the last."""
    num_leading = min(num_layers - 1, MAX_LAYERS // 2)
    evenly_spread = np.linspace(num_leading, num_layers - 1, MAX_LAYERS - num_leading, dtype=int)
    return np.union1d(np.arange(num_leading), evenly_spread)


def _draw_layer(ax: Axes, layer: Layer) -> None:
    """Draw the pattern of the layer's matrix, with a row for each output and a column for each input."""
    num_outputs, num_inputs = layer.weight.shape
    # A layer may have no neurons, and an image must have some extent.
    width = max(num_inputs, 1)
    height = max(num_outputs, 1)
    ax.imshow(_occupied_pixels(layer.weight), cmap="Blues", clim=(0, 1), extent=(0, width, height, 0), aspect="auto")
    ax.set(xticks=[], yticks=[], xlabel=f"{num_inputs:,} in", ylabel=f"{num_outputs:,} out")
    ax.set(box_aspect=np.clip(num_outputs / width, 1 / _MAX_SLENDERNESS, _MAX_SLENDERNESS), anchor="N")


def _occupied_pixels(matrix: sparse.csr_array) -> Bools:
    """An image of the matrix, true at each pixel that covers a weight. A small matrix has a pixel for each entry."""
    num_rows, num_columns = matrix.shape
    height, width = np.clip(matrix.shape, 1, _MAX_PIXELS)
    entries = matrix.tocoo()
    pixel_rows = entries.row * height // max(num_rows, 1)
    pixel_columns = entries.col * width // max(num_columns, 1)
    image = np.zeros((height, width), bool)
    image[pixel_rows, pixel_columns] = True
    return image
