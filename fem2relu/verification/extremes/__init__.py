"""`extrema`: the least and the greatest value of a network.

A compiled field that is affine on each cell has them at `vertices`, where `affine_pieces` reads both sides of a jump.
For any other network, `driver` samples, and then runs the search of `prove` on a `cover` of simplices.
`leaving` refuses a box that leaves the mesh.
"""
