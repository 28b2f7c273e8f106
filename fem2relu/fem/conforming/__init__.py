"""A conforming mesh of simplices from straight cells with hanging nodes.

`contacts` finds the nodes that lie on the edges and `sides` of other cells, and makes a node where two edges cross.
`face_triangles` then cuts each face into the parts that it shares with others.
`driver` joins those to the cells' centres.
"""

from fem2relu.fem.conforming.driver import ConformingCells, conforming

__all__ = ["ConformingCells", "conforming"]
