"""The table of constructions: the ways to build hidden layers that compute the hats of a mesh.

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
    #: Whether each hat is a single neuron, as the layers for degree p need.
    one_neuron_a_hat: bool
    #: The module that has its `assess` and `build`. See `compiler.plan.HatBuilder`.
    module: str


#: "auto" takes the first that applies.
CONSTRUCTIONS = {
    construction.name: construction
    for construction in [
        Construction("one-layer", "small 1D meshes, at degree 1", 1, False, "fem2relu.compiler.hats.one_layer"),
        Construction("min-tree", "locally convex meshes", 6, True, "fem2relu.compiler.hats.min_tree"),
        Construction("fan", "any mesh in 1D to 3D", 3, True, "fem2relu.compiler.hats.fan"),
    ]
}

#: What users may ask for.
CHOICES = ("auto", *CONSTRUCTIONS)
