"""What a mesh file holds, in one form for every format and before any clean-up.

`io.formats` fills these types, and `io.meshes` makes valid meshes and functions of them.
"""
