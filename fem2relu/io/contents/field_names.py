"""The names of a file's fields: how equal ones are told apart, and which of them only keep the books.

Readers put `ON_CELLS` after the name of every field that is not nodal, so that it meets no nodal field of its name in
another piece or step. `with_short_names` takes that off again wherever it is not needed.
"""

import re
from collections import Counter
from collections.abc import Iterable

ON_CELLS = "#cells"

#: The names of the arrays that meshio, scikit-fem, VTK and VisIt add for their own use.
_LIBRARY_NAMES = re.compile(
    r"(gmsh|medit|nastran|netgen|su2|tetgen|avsucd|ugrid|obj|flac3d|skfem):(?!attr)|(vtk|avt)[A-Z]"
)
#: Names such as node_id, "owner rank" and GlobalNodeIds.
_INDEX_NAMES = re.compile(r"(?i:(^|[_ ])(ids?|tags?|groups?|rank|owner|index|indices|number))$|I[dD]s?$")
#: The names of marker arrays, in order of preference: physical groups say more than the entities that they are made of.
MARKER_NAMES = (
    r"gmsh:physical|\w+:(ref|tag|index|material)|(sub)?domains?|regions?|(cell_?|facet_?)?(tags|markers?)|name_to_read",
    r"mat(erial)?s?_?(ids?)?|attribute|cellentityids|(object|block|region|subdomain)_?ids?|labels?|boundar(y|ies)",
)
#: What solvers call the real numbers that tell a cell's own number or its process.
_CELL_LABELS = (
    r"((cell|elem|element|global|processor)[_ ]?)?ids?|(.*[_ ])?(rank|owner)|pid|partition(ing)?|proc(ess(or)?)?"
)


def is_bookkeeping(name: str) -> bool:
    """Whether a library added the array of this name for its own use."""
    return bool(_LIBRARY_NAMES.match(name))


def is_index(name: str) -> bool:
    """Whether an array of whole numbers of this name numbers the nodes, or tells who owns them."""
    return bool(_INDEX_NAMES.search(name))


def is_cell_label(name: str) -> bool:
    """Whether cell data of this name marks or numbers the cells, whatever its type of numbers."""
    return any(re.fullmatch(pattern, name, re.IGNORECASE) for pattern in (*MARKER_NAMES, _CELL_LABELS))


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names, with a number on each that is repeated: f, p, f gives f#1, p, f#2."""
    names = list(names)
    totals = Counter(names)
    counts: Counter[str] = Counter()
    distinct = []
    for name in names:
        if totals[name] == 1:
            distinct.append(name)
            continue
        counts[name] += 1
        while _numbered(name, counts[name]) in totals:
            counts[name] += 1
        distinct.append(_numbered(name, counts[name]))
    return distinct


def _numbered(name: str, number: int) -> str:
    stem = name.removesuffix(ON_CELLS)
    return f"{stem}#{number}{name.removeprefix(stem)}"


def without_number(name: str) -> str:
    """The name before `distinct_names` numbered it."""
    return re.sub(rf"#\d+(?=({ON_CELLS})?$)", "", name)
