"""The network as data, and its evaluation.

It knows no finite-element spaces or functions. Its index holds a `SortedMesh`, only to find the cell of a point.
"""
