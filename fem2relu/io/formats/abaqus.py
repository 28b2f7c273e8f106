"""Abaqus and CalculiX input files. Sets and surfaces become named groups."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import merged_blocks
from fem2relu.geometry.reference_cells import SIDES
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.markers import CellSides, with_sides
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh
from fem2relu.io.formats.abaqus_cards import name_key, read_cards
from fem2relu.io.formats.abaqus_elements import WHOLE_ELEMENT
from fem2relu.io.formats.abaqus_instances import AbaqusInstance, instances_of
from fem2relu.io.formats.abaqus_sets import FACES_PER_CELL, AbaqusSetKey, AbaqusSets, Kind
from fem2relu.io.formats.coordinate_systems import known_precision, written_error
from fem2relu.io.formats.includes import Includes
from fem2relu.io.formats.node_sets import with_node_sets_apart
from fem2relu.support.arrays import Ints


def read(path: Path) -> FileContents:
    """The mesh of all instances, with a group for each set and surface."""
    includes = Includes(path)
    instances, notes = instances_of(read_cards(includes))
    if not any(len(instance.points) for instance in instances):
        raise FileError("there is no *Node table, so this is no Abaqus mesh. Give the file that has the nodes.")
    sets = AbaqusSets(instances)
    groups = []
    surfaces = {}
    names = _group_names(sets, instances)
    keys = {(key.kind, name): key for key, name in names.items() if key not in sets.left_out}

    def told_apart(name: str, members: Ints, kind: Kind) -> str:
        """The name for the nodes or whole elements of a surface, which must not add to a set of this `kind`."""
        if (kind, name) not in keys or not len(members) or np.array_equal(members, sets.members(keys[kind, name])):
            return name
        notes.append(
            f"The surface {name!r} is called {name + '.surface'!r}, since a set of other members has its name."
        )
        return f"{name}.surface"

    for key, name in names.items():
        if key in sets.left_out:
            notes.append(f"Left out the group {name!r}, since {sets.left_out[key]}.")
        elif key.kind == "ELSET":
            groups.append(PhysicalGroup(name, cells=sets.members(key)))
        elif key.kind == "NSET":
            groups.append(PhysicalGroup(name, nodes=sets.members(key)))
        elif key.kind == "SURFACE":
            surfaces[name] = ids, sides = np.divmod(sets.members(key), FACES_PER_CELL)
            whole = ids[sides == WHOLE_ELEMENT]
            groups.append(PhysicalGroup(told_apart(name, whole, "ELSET"), cells=whole))
        else:
            groups.append(PhysicalGroup(told_apart(name, sets.members(key), "NSET"), nodes=sets.members(key)))
    points = np.vstack([instance.points for instance in instances])
    cell_blocks = merged_blocks(cell_block for _, cell_block in sets.cell_blocks)
    moved = [instance for instance in instances if not np.array_equal(instance.points, instance.tables.written)]
    error = max((written_error(instance.tables.written) for instance in moved), default=0)
    mesh = RawMesh(
        points,
        cell_blocks,
        groups,
        node_numbers=np.concatenate([instance.tables.nodes.numbers for instance in instances]),
        cell_numbers=np.concatenate([instance.tables.elements.numbers for instance in instances]),
        notes=tuple(notes),
        precision=known_precision(points, cell_blocks, error),
    )
    all_sides = [sides for name, faces in surfaces.items() for sides in _sides(mesh, name, *faces)]
    return FileContents(with_node_sets_apart(with_sides(mesh, all_sides)), {}, tuple(includes.paths))


def _group_names(sets: AbaqusSets, instances: Sequence[AbaqusInstance]) -> dict[AbaqusSetKey, str]:
    """The name in the mesh of each set that is not internal, in the order of the instances.

    A set of an instance is called Instance.Set, as in Abaqus. Only that of a sole instance keeps its short name, if the
    assembly does not use the same.
    """
    has_one_instance = len(instances) == 2  # the last is the model itself
    names_in_model = {key.name for key in sets.names if not key.instance}
    prefixes = {name_key(instance.name): instance.name for instance in instances}
    ranks = {instance: rank for rank, instance in enumerate(prefixes)}
    names = {}
    for key in sorted(sets.names, key=lambda key: ranks[key.instance]):
        is_short = not key.instance or (has_one_instance and key.name not in names_in_model)
        names[key] = sets.names[key] if is_short else f"{prefixes[key.instance]}.{sets.names[key]}"
    return names


def _sides(mesh: RawMesh, name: str, ids: Ints, sides: Ints) -> Iterator[CellSides]:
    """The members of the surface `name`, which has the row `sides[i]` of `SIDES` of the cell `ids[i]`."""
    for cell_block in mesh.cell_blocks:
        for side, corners in enumerate(SIDES[cell_block.shape]):
            rows = np.flatnonzero(np.isin(cell_block.ids, ids[sides == side]))
            yield CellSides(PhysicalGroup(name), cell_block, rows, corners)
