"""The table of constructions: the ways to build the hidden layers.

The plan, the command line and the tests all read this table. It imports nothing heavy, so that `--help` is quick.
"""

from typing import NamedTuple


class Construction(NamedTuple):
    """One row of the table."""

    #: As in `compile(u, construction=...)` and `net.info.construction`.
    name: str
    #: What it suits, for help texts.
    summary: str
    #: It works on meshes from 1D up to this dimension.
    max_dim: int
    #: If it computes the hats of a mesh, the module with its `assess` and `build`. See `compiler.plan.HatBuilder`.
    hat_module: str = ""
    #: Whether each hat is a single neuron, as the layers for degree p need.
    one_neuron_per_hat: bool = False


CONSTRUCTIONS = {
    construction.name: construction
    for construction in [
        Construction("one-layer", "small 1D meshes, at degree 1", 1, "fem2relu.compiler.hats.one_layer"),
        Construction("min-tree", "locally convex meshes", 6, "fem2relu.compiler.hats.min_tree", True),
        Construction("fan", "any mesh of simplices in 1D to 3D", 3, "fem2relu.compiler.hats.fan", True),
        Construction(
            "cell-max", "meshes in 4D that are not locally convex", 4, "fem2relu.compiler.hats.cell_max", True
        ),
        Construction("tent", "any cells, surfaces and jumps", 3),
        Construction("mlp", "any field, as a dense network of linear size", 4),
    ]
}

#: Those that compute hats. For a continuous function on simplices, "auto" takes the first that applies.
HAT_CONSTRUCTIONS = {name: construction for name, construction in CONSTRUCTIONS.items() if construction.hat_module}

#: What users may ask for.
CHOICES = ("auto", *CONSTRUCTIONS)
