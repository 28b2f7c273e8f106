"""The element types of Abaqus and CalculiX: their shapes, and what the labels of their faces mean."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from fem2relu.geometry.reference_cells import SIDES, dimension

#: A continuum element fills its space, and its faces are its sides. A shell or beam has faces that cover all of it.
Family = Literal["continuum", "shell", "beam"]

#: Stands among the rows of `SIDES` for a face that is the element itself, such as the top of a shell.
WHOLE_ELEMENT = 6

#: The shape of an element, by the number in its name.
_SOLIDS = {4: "tetra", 10: "tetra", 5: "pyramid", 6: "wedge", 15: "wedge"} | dict.fromkeys((8, 20, 27), "hexahedron")
_PLANES = {3: "triangle", 6: "triangle", 4: "quad", 8: "quad", 9: "quad"}
_LINES = {2: "line", 3: "line"}
#: The types whose names have their number of nodes, such as C3D10, CPS4R and T2D2.
#: Cohesive elements that end in P have more nodes than that.
_NAMED_BY_SIZE: list[tuple[str, Family, Mapping[int, str]]] = [
    (r"(?:(?:[ADEFQ]?C|DCC|EMC|F|Q)3D|SC|CSS)(\d+)", "continuum", _SOLIDS),
    (r"(?:COH|GK)3D([68])(?!P)", "continuum", _SOLIDS),
    (r"(?:CPEG?|CPS|CG?AX|WARP2D|(?:[AD]C|DCC|EMC)(?:2D|AX))(\d)", "continuum", _PLANES),
    (r"(?:COH(?:2D|AX)|GK(?:PS|PE|AX))(4)(?!P)", "continuum", _PLANES),
    (r"(?:[AD]C|DCC)1D(\d)", "continuum", _LINES),
    (r"(?:(?:M|R|SFM)3D|[DU]?S|STRI)(\d)", "shell", _PLANES),
    (r"(?:T[23]D|R2D|RAX|RB[23]D)(\d)", "beam", _LINES),
]
#: The line elements whose names end in their order of interpolation, such as B32 and SAX1.
_NAMED_BY_ORDER = r"(?:B[23]|PIPE[23]|ELBOW3|D?SAX|(?:SF)?MG?AX)([123])|FRAME[23]D"
#: Springs, masses, connectors, gaps and the elements of CalculiX's networks, which are no cells of a mesh.
_DISCRETE = r"SPRING|DASHPOT|MASS|ROTARYI|CONN|DCOUP|D?GAP|HEATCAP|JOINT|ITS|ITT|ISL|DRAG|D$"

#: The rows of `SIDES` that are the faces S1, S2, ... of each solid. Those of other shapes are in the same order.
_FACES = {"tetra": (3, 0, 1, 2), "pyramid": (4, 0, 1, 2, 3), "wedge": (3, 4, 0, 1, 2), "hexahedron": (4, 5, 0, 1, 2, 3)}


class AbaqusElementType(NamedTuple):
    name: str
    family: Family
    shape: str
    #: The number of nodes.
    size: int

    def faces(self) -> dict[str, int]:
        """The row of `SIDES`, or WHOLE_ELEMENT, that each label of a face stands for."""
        sides = _FACES.get(self.shape, range(len(SIDES[self.shape])))

        def numbered(prefix: str, first: int = 1) -> dict[str, int]:
            return {f"{prefix}{number}": side for number, side in enumerate(sides, first)}

        def whole(labels: str) -> dict[str, int]:
            return dict.fromkeys(labels.split(), WHOLE_ELEMENT)

        if self.family == "beam":
            # CalculiX numbers the four long faces of a beam.
            return numbered("END") | whole("SPOS SNEG S1 S2 S3 S5")
        if self.family == "shell":
            # Abaqus calls the edges E1 and so on. CalculiX calls the two faces S1 and S2, and the edges S3 and so on.
            return numbered("E") | numbered("S", first=3) | whole("SPOS SNEG S1 S2")
        if dimension(self.shape) == 2:
            # In CalculiX a plane element has a front and a back too.
            return numbered("S") | numbered("E") | whole("SP SN S5 S6")
        return numbered("S")


def is_discrete(name: str) -> bool:
    """Whether the elements of this type, in capitals, have no extent."""
    return re.match(_DISCRETE, name) is not None


def element_type(name: str) -> AbaqusElementType | None:
    """The type of this name in capitals, or None if it is not supported."""
    if found := re.match(_NAMED_BY_ORDER, name):
        # A cubic beam has two nodes, like a linear one.
        return AbaqusElementType(name, "beam", "line", 3 if found[1] == "2" else 2)
    for pattern, family, shapes in _NAMED_BY_SIZE:
        found = re.match(pattern, name)
        if found and (size := int(found[1])) in shapes:
            return AbaqusElementType(name, family, shapes[size], size)
    return None
