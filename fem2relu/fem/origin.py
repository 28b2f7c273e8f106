"""Where a mesh came from, so that messages can speak in the file's own terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fem2relu.errors import MeshError
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.text import place


@dataclass(frozen=True, eq=False)
class Origin:
    """The file that a mesh was read from. The defaults describe a mesh that was made from arrays."""

    #: The name of the file, with which errors begin.
    name: str = ""
    #: The file's own number for each node and each cell. None means counting from 0.
    node_numbers: Ints | None = None
    cell_numbers: Ints | None = None
    #: The name of each boundary and region that the file also gives a number.
    boundary_numbers: Mapping[int, str] = field(default_factory=dict)
    region_numbers: Mapping[int, str] = field(default_factory=dict)
    #: The file's coordinates that the mesh keeps, such as "xz" for a vertical section. Empty means the first d.
    axes: str = ""
    #: The relative precision of the stored coordinates.
    precision: float = EPS
    #: What was done to the file's contents, one sentence each.
    notes: tuple[str, ...] = ()

    def node(self, i: int, points: Floats) -> str:
        """Node i of the mesh with these `points`, as in "node 412 at (0.31, 0.5)"."""
        number = i if self.node_numbers is None else self.node_numbers[i]
        return f"node {number} at {place(points[i])}"

    def cell(self, i: int) -> str:
        """Cell i of the mesh, as in "cell 87"."""
        number = i if self.cell_numbers is None else self.cell_numbers[i]
        return f"cell {number}"

    def error(self, message: str) -> MeshError:
        """An error with `message` after the name of the file, or with a capital letter if there is no file."""
        if self.name:
            return MeshError(f"{self.name}: {message}")
        return MeshError(message[0].upper() + message[1:])
