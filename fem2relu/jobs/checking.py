"""`check`: what a mesh file holds, and how it will compile."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from fem2relu.fem.mesh import Mesh
from fem2relu.io.meshes import FieldInfo, MeshFile, Seams
from fem2relu.jobs.summaries import MeshSummary
from fem2relu.support.arrays import Ints
from fem2relu.support.text import stage

#: A report names at most this many nodes.
NAMED_NODES = 20


@dataclass(frozen=True)
class Part:
    name: str
    #: Its number in the file, if it has one.
    number: int | None
    #: How many facets or cells it has.
    size: int


@dataclass(frozen=True)
class Patch:
    #: In the file's own numbering.
    node: int
    point: list[float]
    #: How far from convex, in heights of a cell.
    defect: float


@dataclass(frozen=True)
class Quality:
    volume: float
    least_height: float
    #: A cell's longest edge over its least height, scaled to be 1 for a regular simplex.
    median_aspect: float
    worst_aspect: float
    #: In the file's own numbering.
    worst_cell: int
    most_cells_at_a_node: int


@dataclass(frozen=True)
class MeshCheck:
    ok: bool
    input: Path
    mesh: MeshSummary
    locally_convex: bool
    nonconvex_nodes: int
    worst_patches: list[Patch]
    quality: Quality
    boundaries: list[Part]
    regions: list[Part]
    fields: tuple[FieldInfo, ...]
    times: tuple[float, ...]
    notes: tuple[str, ...]


def check_file(path: Path, seams: Seams = None) -> MeshCheck:
    file = MeshFile(path)
    mesh = file.mesh(split=True, seams=seams or "join")
    stage("checking")
    convexity, origin = mesh.convexity(), mesh.origin
    nodes = convexity.nonconvex_nodes
    worst = nodes[np.argsort(-convexity.defects[nodes], kind="stable")[:NAMED_NODES]]
    return MeshCheck(
        ok=True,
        input=path,
        mesh=MeshSummary.of(mesh),
        locally_convex=convexity.locally_convex,
        nonconvex_nodes=len(nodes),
        worst_patches=[
            Patch(_number(origin.node_numbers, w), mesh.points[w].tolist(), float(convexity.defects[w])) for w in worst
        ],
        quality=_quality(mesh),
        boundaries=_parts(mesh.boundaries, origin.boundary_numbers),
        regions=_parts(mesh.regions, origin.region_numbers),
        fields=file.fields,
        times=file.times,
        notes=mesh.notes,
    )


def _quality(mesh: Mesh) -> Quality:
    grid, dim = mesh.sorted, mesh.dim
    heights = np.einsum("ckd,ckd->ck", grid.gradients, grid.gradients).max(axis=1) ** -0.5
    corners, squares = grid.points[grid.cells.T], np.zeros(len(heights))
    for a, b in combinations(corners, 2):
        np.maximum(squares, np.einsum("cd,cd->c", a - b, a - b), out=squares)
    aspects = np.sqrt(squares * (dim + 1) / (2 * dim)) / heights
    return Quality(
        volume=float(grid.volumes.sum()),
        least_height=float(heights.min()),
        median_aspect=float(np.median(aspects)),
        worst_aspect=float(aspects.max()),
        worst_cell=_number(mesh.origin.cell_numbers, grid.cell_order[aspects.argmax()]),
        most_cells_at_a_node=int(grid.stars.sizes.max()),
    )


def _number(numbers: Ints | None, i: int) -> int:
    return int(i if numbers is None else numbers[i])


def _parts(parts: Mapping[str, Ints], names: Mapping[int, str]) -> list[Part]:
    numbers = {name: int(number) for number, name in names.items()}
    return [Part(name, numbers.get(name), len(members)) for name, members in parts.items()]
