"""From the files that meshers and solvers write to valid meshes and functions.

formats/ turns a file into `Contents`; cleaning.py makes a `Mesh` of them, and values.py a function on it.
"""

from fem2relu.io.formats import is_mesh_file
from fem2relu.io.meshes.choosing import Step
from fem2relu.io.meshes.cleaning import Seams
from fem2relu.io.meshes.meshfile import FieldInfo, MeshFile, clean_mesh, read_function, read_mesh

__all__ = ["FieldInfo", "MeshFile", "Seams", "Step", "clean_mesh", "is_mesh_file", "read_function", "read_mesh"]
