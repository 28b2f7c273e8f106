"""How a network of degree 1 reads the hats from its last hidden layer, so that any nodal values can be put on them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.support.arrays import Floats, Ints


class NodalBasis(NamedTuple):
    """The nodes are those of the mesh that was compiled, in its own numbering, followed by those of the margin."""

    #: (nodes, neurons): row w gives the hat of node w.
    matrix: sparse.csr_array
    #: (nodes,): the network's rounding error is estimated by the largest |value| · rounding.
    rounding: Floats
    #: (nodes of the margin, nodes of the mesh): the values in the margin from those on the mesh. None without a margin.
    extrapolation: sparse.csr_array | None = None
    #: The neuron that is 0 on the mesh and its margin and 1 away from them, if there is one. See `network.offset`.
    outside: int | None = None

    @property
    def mesh_nodes(self) -> int:
        """The number of nodes that take values."""
        return self.matrix.shape[0] if self.extrapolation is None else self.extrapolation.shape[1]

    def extended(self, values: Floats) -> Floats:
        """(nodes, k): values on the mesh, followed by their extrapolation to the margin."""
        return values if self.extrapolation is None else np.concatenate([values, self.extrapolation @ values])

    def nearby_mesh_nodes(self) -> Ints:
        """(nodes,): each node of the mesh itself, and for each of the margin one whose value it mostly follows."""
        own = np.arange(self.mesh_nodes)
        return own if self.extrapolation is None else np.append(own, self.extrapolation.argmax(axis=1))

    def mesh_hats(self) -> sparse.csr_array:
        """(nodes of the mesh, neurons): row w gives the hat of node w together with its continuation in the margin."""
        if self.extrapolation is None:
            return self.matrix
        return self.matrix[: self.mesh_nodes] + self.extrapolation.T.tocsr() @ self.matrix[self.mesh_nodes :]
