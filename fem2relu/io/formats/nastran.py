"""Nastran bulk data. Property numbers become numbered parts."""

import re
from dataclasses import replace
from pathlib import Path

import meshio
import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.meshes.contents import Contents
from fem2relu.io.reading import as_file, text_of, truncated


def read(path: Path) -> Contents:
    text = text_of(path)
    if not re.search(r"^ENDDATA", text, re.MULTILINE):
        raise truncated("ENDDATA is missing")
    if re.search(r"^\s*INCLUDE", text, re.MULTILINE | re.IGNORECASE):
        raise FileError("INCLUDE is not followed in Nastran files. Write the mesh into one file.")
    # gmsh writes the bulk data alone.
    with as_file("BEGIN BULK\n" + text.rpartition("BEGIN BULK")[2] + "\n", ".bdf") as name:
        mesh = meshio.nastran.read(name)
    if np.any(mesh.point_data.get("nastran:ref", 0)):
        raise FileError("some grid points are in local coordinate systems. Export them in the basic system.")
    numbers = {"node_numbers": mesh.points_id, "cell_numbers": np.concatenate(mesh.cells_id)}
    return Contents(replace(snapshot_of(mesh).mesh, **numbers), {}, {})
