"""gmsh's numbered types of elements."""

from fem2relu.errors import FileError
from fem2relu.geometry.reference_cells import lagrange_size

#: For each shape, the types of its Lagrange elements of order 1, 2, 3 and so on.
_LAGRANGE = {
    "vertex": (15,),
    "line": (1, 8, 26, 27, 28, 62, 63, 64, 65, 66),
    "triangle": (2, 9, 21, 23, 25, 42, 43, 44, 45, 46),
    "quad": (3, 10, 36, 37, 38, 47, 48, 49, 50, 51),
    "tetra": (4, 11, 29, 30, 31, 71, 72, 73, 74, 75),
    "pyramid": (7, 14, 118, 119, 120, 121, 122, 123, 124),
    "wedge": (6, 13, 90, 91, 106, 107, 108, 109, 110),
    "hexahedron": (5, 12, 92, 93, 94, 95, 96, 97, 98),
}
#: The shape and the number of nodes of each type that is read. Of the incomplete ones, those are the quadratic.
_TYPES = {
    number: (shape, lagrange_size(shape, order))
    for shape, types in _LAGRANGE.items()
    for order, number in enumerate(types, 1)
} | {16: ("quad", 8), 17: ("hexahedron", 20), 18: ("wedge", 15), 19: ("pyramid", 13)}
#: The types from order 3 that have nodes on their edges alone. Some have as many as a full element of a lower order.
_INCOMPLETE = {
    "triangle": (20, 22, 24, *range(52, 57)),
    "quad": (39, 40, 41, *range(57, 62)),
    "tetra": (137, 32, 33, *range(79, 84)),
    "pyramid": range(125, 132),
    "wedge": range(111, 118),
    "hexahedron": range(99, 106),
}


def shape_and_size(element_type: int) -> tuple[str, int]:
    """The shape and the number of nodes of the elements of one type."""
    if element_type in _TYPES:
        return _TYPES[element_type]
    for shape, types in _INCOMPLETE.items():
        if element_type in types:
            raise FileError(
                f"incomplete {shape} elements of order {types.index(element_type) + 3} (type {element_type}) are not "
                "supported. Mesh with Mesh.SecondOrderIncomplete = 0."
            )
    raise FileError(f"elements of type {element_type} are not supported. Use Lagrange elements, such as triangles.")
