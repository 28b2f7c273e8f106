"""What each construction of hats hands over."""

from typing import NamedTuple

from fem2relu.builders.planes import PlaneLayers
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged


class HatGroup(NamedTuple):
    """Hats of one construction. Nodes and cells are in the triangulation's numbering."""

    #: The node of each neuron of the last draft.
    nodes: Ints
    chain: PlaneLayers
    #: The rounding error of each hat, in units of eps.
    noise: Floats
    #: The places in `nodes` of the hats that reach outside the mesh, and a box around the support of each.
    rim: Ints
    boxes: Floats
    #: For each draft, the cells in which each neuron matters. None if a hat needs all its neurons in all its cells.
    cells: list[Ragged] | None = None
