"""Medit's .mesh and .meshb. The references of the cells become numbered groups."""

import re
from pathlib import Path

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.formats.meshio_adapter import meshio_complaints, read_binary_medit, read_with_meshio
from fem2relu.io.reading import check_last_number, check_size, scratch_file, text_of, truncated

#: The keywords of the tables of linear cells. Those of higher order add P2, Q2 and so on.
_CELLS = "Edges|Triangles|Quadrilaterals|Tetrahedra|Prisms|Pyramids|Hexahedra|Hexaedra"
_HIGH_ORDER = "cells of higher order are not read from Medit files. Save the mesh as gmsh's .msh."


def read(path: Path) -> FileContents:
    """The mesh in a text or binary file."""
    with meshio_complaints() as complaints:
        if path.suffix.lower() == ".meshb":
            with path.open("rb") as stream:
                mesh = read_binary_medit(stream)
        else:
            with scratch_file(_simplified(text_of(path)), ".mesh") as scratch:
                mesh = read_with_meshio("medit", scratch)
    # In a binary file, meshio only warns of these two faults.
    if any("End-of-file" in complaint for complaint in complaints):
        raise truncated("its End keyword is missing")
    if any(re.search(rf"Gmf({_CELLS})[PQ]\d ", complaint) for complaint in complaints):
        raise FileError(_HIGH_ORDER)
    return FileContents.of_snapshot(snapshot_of(mesh, first_number=1))


def _simplified(text: str) -> str:
    """The text as meshio can parse it: only the sections that matter, with each count on a line of its own."""
    if text.lstrip().startswith("MFEM"):
        raise FileError("this is MFEM's own format, not Medit's. Save it with PrintVTK or ParaViewDataCollection.")
    without_comments = re.sub(r"#.*", "", text)
    keywords_and_bodies = re.split(r"\n[ \t]*([A-Za-z]\w*)", "\n" + without_comments)[1:]
    keywords = keywords_and_bodies[::2]
    bodies = keywords_and_bodies[1::2]
    # Under version 1, meshio would round the coordinates to single precision.
    lines = ["MeshVersionFormatted 2"]
    for keyword, body in zip(keywords, bodies, strict=True):
        if re.fullmatch(rf"({_CELLS})[PQ]\d", keyword):
            raise FileError(_HIGH_ORDER)
        if re.fullmatch(f"Dimension|Vertices|{_CELLS}", keyword):
            count, *table = body.split(maxsplit=1)
            if keyword == "Vertices":
                check_size(points=int(count))
            else:
                check_size(cells=int(count))
            lines += [keyword, count, *table]
    if keywords and keywords[-1] != "End" and not bodies[-1]:
        raise truncated(f"it ends in {keywords[-1]!r}")
    check_last_number(text)
    return "\n".join(lines) + "\n"
