"""Nastran bulk data. Property numbers become numbered groups."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.formats.meshio_adapter import read_nastran
from fem2relu.io.reading import scratch_file, text_of, truncated


def read(path: Path) -> FileContents:
    """The mesh, with the file's own numbers for its nodes and cells."""
    text = text_of(path)
    if not re.search(r"^ENDDATA", text, re.MULTILINE):
        raise truncated("ENDDATA is missing")
    if re.search(r"^\s*INCLUDE", text, re.MULTILINE | re.IGNORECASE):
        raise FileError("INCLUDE is not followed in Nastran files. Write the mesh into one file.")
    # meshio needs the line BEGIN BULK, and gmsh writes the bulk data without it.
    _, _, bulk_data = text.rpartition("BEGIN BULK")
    with scratch_file(f"BEGIN BULK\n{bulk_data}\n", ".bdf") as scratch:
        mesh, node_numbers, cell_numbers = read_nastran(scratch)
    coordinate_systems = mesh.point_data.get("nastran:ref", 0)
    if np.any(coordinate_systems):
        raise FileError("some grid points are in local coordinate systems. Export them in the basic system.")
    raw = replace(snapshot_of(mesh).mesh, node_numbers=node_numbers, cell_numbers=cell_numbers)
    return FileContents(raw, {}, {})
