"""To and from scikit-fem, for problems that users assemble themselves.

scikit-fem's arrays are the transposes of ours: its points `p` are (d, nodes), and its cells `t` are (d + 1, cells).
Its reference cells are ours. `basis` leads there. `driver` leads back: it converts the `meshes`, and then a field of
`lagrange` elements on simplices directly, and any other by `sampling` it.
"""

from fem2relu.fem.scikit.basis import skfem_basis
from fem2relu.fem.scikit.driver import field_from_skfem

__all__ = ["field_from_skfem", "skfem_basis"]
