"""Medit's .mesh and .meshb. The references of the cells become numbered parts."""

import re
from pathlib import Path

import meshio

from fem2relu.errors import FileError
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.meshes.contents import Contents
from fem2relu.io.reading import as_file, check_last_number, check_size, meshio_complaints, text_of, truncated

_CELLS = "Edges|Triangles|Quadrilaterals|Tetrahedra|Prisms|Pyramids|Hexahedra|Hexaedra"
_HIGH_ORDER = "cells of higher order are not read from Medit files. Save the mesh as gmsh's .msh."


def read(path: Path) -> Contents:
    with meshio_complaints() as complaints:
        if path.suffix.lower() == ".meshb":
            with path.open("rb") as stream:
                mesh = meshio.medit._medit.read_binary_buffer(stream)
        else:
            with as_file(_plain(text_of(path)), ".mesh") as name:
                mesh = meshio.medit.read(name)
    if any("End-of-file" in complaint for complaint in complaints):
        raise truncated("its End keyword is missing")
    if re.search(rf"Gmf({_CELLS})[PQ]\d ", "".join(complaints)):
        raise FileError(_HIGH_ORDER)
    return Contents.of(snapshot_of(mesh, first_number=1))


def _plain(text: str) -> str:
    """Only the sections that matter, with each count on a line of its own. Text is read in double precision."""
    if text.lstrip().startswith("MFEM"):
        raise FileError("this is MFEM's own format, not Medit's. Save it with PrintVTK or ParaViewDataCollection.")
    words = re.split(r"\n[ \t]*([A-Za-z]\w*)", "\n" + re.sub(r"#.*", "", text))
    sections = list(zip(words[1::2], words[2::2], strict=True))
    kept = ["MeshVersionFormatted 2"]
    for keyword, body in sections:
        if re.fullmatch(rf"({_CELLS})[PQ]\d", keyword):
            raise FileError(_HIGH_ORDER)
        if re.fullmatch(f"Dimension|Vertices|{_CELLS}", keyword):
            count, *rest = body.split(maxsplit=1)
            check_size(**{"points" if keyword == "Vertices" else "cells": int(count)})
            kept += [keyword, count, *rest]
    if sections and not sections[-1][1] and sections[-1][0] != "End":
        raise truncated(f"it ends in {sections[-1][0]!r}")
    check_last_number(text)
    return "\n".join(kept) + "\n"
