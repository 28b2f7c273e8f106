"""Cracks: places where cells touch without sharing their nodes. They are told from hanging nodes, which look alike.

A hanging node is *tied* to the face that it lies on: edges along that face lead from it to all of the face's corners.
A node across a crack is not, since the two sides have their own corners.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.topology import FaceTable, connected_nodes
from fem2relu.support.arrays import Bools, Ints, frozen
from fem2relu.support.ragged import Ragged


class Cracks(NamedTuple):
    """The nodes of a mesh that lie on its cracks. A tip belongs to both sides, and is not among them."""

    #: (nodes,): marks the nodes that lie on a cell without being one of its corners.
    is_on_crack: Bools
    #: (nodes,): the first node in the same place as each.
    twins: Ints

    @classmethod
    def of(cls, on_crack: Ints, coincident: Ints, num_nodes: int) -> "Cracks":
        """The cracks with the nodes `on_crack`, of which the pairs `coincident` (pairs, 2) lie in one place."""
        is_on_crack = np.zeros(num_nodes, bool)
        is_on_crack[on_crack] = True
        _, places = connected_nodes(coincident, num_nodes)
        _, first_nodes = np.unique(places, return_index=True)
        return cls(frozen(is_on_crack), frozen(first_nodes[places]))


def are_tied(corners: Ragged, faces: Ints, nodes: Ints, links: Ints, num_nodes: int) -> Bools:
    """(n,): whether each of `nodes` is tied to the face of the same row of `faces`, on which it lies.

    `corners` lists those of each face. The nodes in one row of `links`, such as an edge or a facet, are neighbours.
    """
    if not len(nodes):
        return np.zeros(0, bool)
    # The graph has a vertex for each node on each face: first the given ones, and then the corners.
    vertex_faces = np.concatenate([faces, corners.owners])
    vertex_nodes = np.concatenate([nodes, corners.items])
    vertices = FaceTable(np.column_stack([vertex_nodes, num_nodes + vertex_faces]), num_nodes + corners.length)

    stars = Ragged.rows(links).transposed(num_nodes).take(nodes)
    starts = stars.owners.repeat(links.shape[1])
    ends = vertices.find(np.column_stack([links[stars.items].ravel(), num_nodes + faces[starts]]))
    edges = np.column_stack([vertices.numbers[starts], ends])[ends >= 0]
    count, pieces = connected_nodes(edges, len(vertex_nodes))

    of_nodes, of_corners = np.split(pieces[vertices.numbers], [len(nodes)])
    return np.bincount(of_corners, minlength=count)[of_nodes] == corners.sizes[faces]
