"""gmsh 2.2, 4.0 and 4.1, as text or binary. A tag is gmsh's word for the number of a node, element or group."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh
from fem2relu.io.formats import minor
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.gmsh_mesh_2 import read_mesh_2
from fem2relu.io.formats.gmsh_mesh_4 import read_mesh_4
from fem2relu.io.formats.gmsh_sections import GmshChapter, read_chapters
from fem2relu.io.formats.gmsh_views import (
    VIEW_SECTIONS,
    GmshView,
    cell_values,
    fields_of,
    read_view,
    steps_by_name,
)

#: The sections that make a mesh. Where they are the same bytes in two chapters, they are read once.
_MESH_SECTIONS = ("Nodes", "ParametricNodes", "Elements")


def read(path: Path) -> FileContents:
    """The mesh with its physical groups, and its views. Their steps are read when they are asked for."""
    with path.open("rb") as stream:
        # Ansys Fluent uses the suffix .msh too, for a format of nested parentheses.
        if stream.read(100).lstrip().startswith(b"("):
            return minor.read(path, "ansys")
    chapters = read_chapters(path)
    meshes = _meshes(chapters)
    views = [read_view(chapter, section) for chapter in chapters for section in chapter.named(*VIEW_SECTIONS)]
    mesh = meshes[chapters[-1]]
    if len(distinct := set(meshes.values())) > 1:
        if distinct != {meshes[view.chapter] for view in views}:
            raise FileError(f"the file holds {len(distinct)} different meshes. Save each to a file of its own.")
        mesh = replace(mesh, notes=(*mesh.notes, f"Took the last of the {len(distinct)} meshes that views are on."))

    on_cells = [view for view in views if view.section.name == "ElementData"]
    with_cell_data = _with_cell_data(mesh, [view for view in on_cells if meshes[view.chapter] is meshes[chapters[-1]]])
    if len(distinct) == 1:
        meshes = dict.fromkeys(meshes, with_cell_data)
    return FileContents(with_cell_data, fields_of(views, meshes))


def _meshes(chapters: Sequence[GmshChapter]) -> dict[GmshChapter, RawMesh]:
    """The mesh that the views of each chapter are on: its own, or else the one before. Equal meshes are one object."""
    with_mesh = [chapter for chapter in chapters if chapter.named(*_MESH_SECTIONS)]
    if not with_mesh:
        raise FileError("there is no $Nodes section, so the file is truncated or holds no mesh. Save it with its mesh.")
    source = with_mesh[0]
    mesh = _mesh(source)
    meshes = {}
    for chapter in chapters:
        if chapter is not source and _mesh_bytes(chapter) not in ([], _mesh_bytes(source)):
            source = chapter
            other = _mesh(chapter)
            mesh = mesh if _same_mesh(mesh, other) else other
        meshes[chapter] = mesh
    return meshes


def _mesh_bytes(chapter: GmshChapter) -> list[bytes]:
    return [chapter.body(section) for section in chapter.named(*_MESH_SECTIONS)]


def _same_mesh(mesh: RawMesh, other: RawMesh) -> bool:
    tags = [(mesh.node_numbers, other.node_numbers), (mesh.cell_numbers, other.cell_numbers)]
    return mesh.same_geometry(other) and all(np.array_equal(np.asarray(one), np.asarray(two)) for one, two in tags)


def _mesh(chapter: GmshChapter) -> RawMesh:
    """The mesh of one chapter, with its physical groups."""
    if chapter.named("ParametricNodes"):
        raise FileError("$ParametricNodes is not read. Save version 4.1, or set Mesh.SaveParametric = 0.")
    mesh, group_cells = read_mesh_2(chapter) if chapter.version == "2" else read_mesh_4(chapter)
    if not len(mesh.points):
        raise FileError("there are no nodes. Generate the mesh before saving it.")
    FileNumbers(np.asarray(mesh.node_numbers)).refuse_moved_nodes(mesh.points)
    names = _group_names(chapter)
    # The tag 0 means no group, and the sign of a tag gives only an orientation.
    groups = [
        PhysicalGroup(names.get((dim, abs(tag)), ""), abs(tag), np.concatenate(group_cells[dim, tag]))
        for dim, tag in sorted(group_cells, key=lambda key: (key[0], abs(key[1])))
        if tag != 0
    ]
    return replace(mesh, groups=groups)


def _group_names(chapter: GmshChapter) -> dict[tuple[int, int], str]:
    """The name of each physical group by its dimension and tag. A curve and a surface may share a name, or a tag."""
    names = {}
    for section in chapter.named("PhysicalNames"):
        text = chapter.body(section).decode(errors="replace")
        for dim, tag, name in re.findall(r"^[ \t]*(\d)[ \t]+-?(\d{1,20})[ \t]+(.*\S)", text, re.MULTILINE):
            names[int(dim), int(tag)] = name.strip('"')
    return names


def _with_cell_data(mesh: RawMesh, views: Sequence[GmshView]) -> RawMesh:
    """The mesh with the last step of each view on its cells, which may mark groups of them."""
    cell_data = {}
    notes = list(mesh.notes)
    for name, steps in steps_by_name(views).items():
        try:
            cell_data[name] = np.ma.filled(cell_values(steps[-1], mesh), np.nan)
        except Fem2ReluError as error:
            notes.append(f"Left out the view {name!r}: {error}")
    return replace(mesh, cell_data=cell_data, notes=tuple(notes))
