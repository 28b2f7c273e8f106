"""From what a mesh file holds to valid meshes and functions.

`MeshFile` reads a file with `io.formats`. cleaning.py then makes a `Mesh` of the contents, field_selection.py finds the
fields and steps that the caller means, and nodal_values.py makes a function of those.
"""

from fem2relu.io.formats import is_mesh_file
from fem2relu.io.meshes.cleaning import Seams
from fem2relu.io.meshes.field_selection import Step
from fem2relu.io.meshes.meshfile import FieldInfo, MeshFile, clean_mesh, read_function, read_mesh

__all__ = ["FieldInfo", "MeshFile", "Seams", "Step", "clean_mesh", "is_mesh_file", "read_function", "read_mesh"]
