"""Where a mesh came from, so that messages can speak in the file's own terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fem2relu.errors import MeshError
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.text import place


@dataclass(frozen=True, eq=False)
class Origin:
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
        return f"node {i if self.node_numbers is None else self.node_numbers[i]} at {place(points[i])}"

    def cell(self, i: int) -> str:
        return f"cell {i if self.cell_numbers is None else self.cell_numbers[i]}"

    def error(self, message: str) -> MeshError:
        return MeshError(f"{self.name}: {message}" if self.name else message[0].upper() + message[1:])
