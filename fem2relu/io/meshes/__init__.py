"""From what a mesh file holds to valid meshes and functions.

`MeshFile` reads a file with `io.formats`, and field_selection.py finds the fields and steps that the caller means.
cleaning.py tidies the points and cells, whatever their shapes. Of those, simplex_mesh.py makes a `Mesh`, and
functions.py a function, with the values that field_values.py gives each cell.
"""

from fem2relu.io.formats import is_mesh_file
from fem2relu.io.meshes.cleaning import Seams
from fem2relu.io.meshes.field_selection import Step
from fem2relu.io.meshes.meshfile import FieldInfo, MeshFile, clean_mesh, read_function, read_mesh

__all__ = ["FieldInfo", "MeshFile", "Seams", "Step", "clean_mesh", "is_mesh_file", "read_function", "read_mesh"]
