"""`fem2relu check`: what a mesh file holds, and how it will compile."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.console import GOOD, NOTICE, ReportRow
from fem2relu.cli.exit_status import exit_with_report, report_errors
from fem2relu.cli.input_function import FunctionSelection
from fem2relu.cli.mesh_summary import MeshSummary
from fem2relu.cli.progress import show_progress
from fem2relu.cli.summaries import note_rows
from fem2relu.errors import MeshError
from fem2relu.support.text import counted, place, stage

if TYPE_CHECKING:
    from fem2relu.io.meshes import FieldInfo
    from fem2relu.support.arrays import Floats, Ints

# How many of the least convex patches are named. An unstructured mesh may have thousands.
_PATCHES_IN_JSON = 20
_PATCHES_IN_TEXT = 3

_VOLUME_NAMES = {1: "length", 2: "area", 3: "volume"}
_LOCATIONS = {"nodes": "at the nodes", "cells": "on the cells", "cell nodes": "at each cell's own nodes"}


def run(
    path: Annotated[Path, Argument(metavar="MESH", help="A mesh or result file.")],
    seams: options.Seams = None,
    split: Annotated[bool, options.flag("--split", help="What check does anyway.", hidden=True)] = False,
    as_json: options.Json = False,
) -> None:
    """Validate a mesh, and report its convexity, quality, named parts and fields."""
    with report_errors(as_json):
        with show_progress():
            report = _check(path, FunctionSelection(**options.given(seams=seams)))
        exit_with_report(report, report.rows(), as_json)


def _check(path: Path, selection: FunctionSelection) -> CheckReport:
    """The report on a file whose own cells are valid, or else the simplices that they are cut into."""
    file = f2r.MeshFile(path)
    cells, cells_fault = _read(file.cells)
    is_plain = isinstance(cells, f2r.Mesh) and selection.seams != "crack"
    simplices, simplices_fault = (cells, None) if is_plain else _read(lambda: selection.simplices(file))
    mesh = simplices or cells
    if mesh is None:
        assert cells_fault is not None
        raise cells_fault
    stage("checking")
    report = CheckReport(
        ok=True,
        input=path,
        mesh=MeshSummary.of(mesh),
        fields=file.fields,
        times=file.times,
        notes=mesh.notes if cells_fault is None else (*mesh.notes, f"Its fields need --split. {cells_fault}"),
        file_cells=MeshSummary.of(cells) if isinstance(cells, f2r.CellMesh) else None,
        no_simplices=None if simplices_fault is None else str(simplices_fault),
    )
    if not isinstance(simplices, f2r.Mesh):
        return report
    convexity = simplices.convexity()
    return replace(
        report,
        locally_convex=convexity.locally_convex,
        nonconvex_nodes=len(convexity.nonconvex_nodes),
        worst_patches=_worst_patches(simplices, convexity.nonconvex_nodes, convexity.defects),
        quality=_quality(simplices),
        boundaries=_named_parts(simplices.boundaries, simplices.origin.boundary_numbers),
        regions=_named_parts(simplices.regions, simplices.origin.region_numbers),
    )


def _read(reader: Callable[[], f2r.Mesh | f2r.CellMesh]) -> tuple[f2r.Mesh | f2r.CellMesh | None, MeshError | None]:
    """A mesh, or why there is none."""
    try:
        return reader(), None
    except MeshError as error:
        return None, error


def _worst_patches(mesh: f2r.Mesh, nonconvex_nodes: Ints, defects: Floats) -> list[NonconvexPatch]:
    """The patches that are furthest from convex, worst first. `defects` has an entry for every node of the mesh."""
    worst_first = (-defects[nonconvex_nodes]).argsort(kind="stable")
    return [
        NonconvexPatch(
            _number_in_file(mesh.origin.node_numbers, node), mesh.points[node].tolist(), float(defects[node])
        )
        for node in nonconvex_nodes[worst_first[:_PATCHES_IN_JSON]]
    ]


def _quality(mesh: f2r.Mesh) -> MeshQuality:
    """The volume of the mesh, and the sizes and shapes of its cells."""
    import numpy as np

    sorted_mesh = mesh.sorted
    # The height over a facet is one over the length of the gradient of the opposite barycentric coordinate.
    squared_gradients = np.einsum("ckd,ckd->ck", sorted_mesh.gradients, sorted_mesh.gradients)
    least_heights = squared_gradients.max(axis=1) ** -0.5

    corners = sorted_mesh.points[sorted_mesh.cells.T]  # (d + 1, cells, d)
    squared_diameters = np.zeros(len(least_heights))
    for start, end in combinations(corners, 2):
        edges = end - start
        np.maximum(squared_diameters, np.einsum("cd,cd->c", edges, edges), out=squared_diameters)

    # A regular simplex with edge e has the height e · √((d + 1) / 2d).
    regular_heights = np.sqrt(squared_diameters * (mesh.dim + 1) / (2 * mesh.dim))
    aspects = regular_heights / least_heights
    return MeshQuality(
        volume=float(sorted_mesh.volumes.sum()),
        least_height=float(least_heights.min()),
        median_aspect=float(np.median(aspects)),
        worst_aspect=float(aspects.max()),
        worst_cell=_number_in_file(mesh.origin.cell_numbers, sorted_mesh.cell_order[aspects.argmax()]),
        most_cells_at_a_node=int(sorted_mesh.stars.sizes.max()),
    )


def _number_in_file(file_numbers: Ints | None, i: int) -> int:
    """The file's own number for node or cell i. With None for `file_numbers`, the file counts from 0."""
    return int(i if file_numbers is None else file_numbers[i])


def _named_parts(members_by_name: Mapping[str, Ints], names_by_number: Mapping[int, str]) -> list[NamedPart]:
    numbers = {name: int(number) for number, name in names_by_number.items()}
    return [NamedPart(name, numbers.get(name), len(members)) for name, members in members_by_name.items()]


class NamedPart(NamedTuple):
    """A boundary or a region."""

    name: str
    #: Its number in the file, if it has one.
    number: int | None
    #: How many facets or cells it has.
    size: int

    def text(self, member: str) -> str:
        """As in "left (number 1, 8 facets)", where `member` is "facet"."""
        size = counted(self.size, member)
        if self.number is None or str(self.number) == self.name:
            return f"{self.name} ({size})"
        return f"{self.name} (number {self.number}, {size})"


class NonconvexPatch(NamedTuple):
    """A node whose cells together are not convex."""

    #: In the file's own numbering.
    node: int
    point: list[float]
    #: How far from convex, in heights of a cell.
    defect: float

    def text(self) -> str:
        return f"node {self.node} at {place(self.point)}, by {self.defect:.3g} cell heights"


class MeshQuality(NamedTuple):
    volume: float
    least_height: float
    #: A cell's aspect ratio is its longest edge over its least height, scaled to be 1 for a regular simplex.
    median_aspect: float
    worst_aspect: float
    #: In the file's own numbering.
    worst_cell: int
    most_cells_at_a_node: int

    def lines(self) -> list[str]:
        worst = f"{self.worst_aspect:.3g} at worst (cell {self.worst_cell})"
        return [
            f"aspect ratio {self.median_aspect:.3g} in the median, {worst}",
            f"least height {self.least_height:.3g}, up to {counted(self.most_cells_at_a_node, 'cell')} at a node",
        ]


@dataclass(frozen=True)
class CheckReport:
    ok: bool
    input: Path
    #: The simplices that `solve` and --formula use, or if there are none, the file's own cells.
    mesh: MeshSummary
    fields: tuple[FieldInfo, ...]
    times: tuple[float, ...]
    notes: tuple[str, ...]
    #: The cells that the fields live on, unless they are straight simplices that conform.
    file_cells: MeshSummary | None
    #: Why the cells give no conforming simplices. Then the entries below, which describe those, are None or empty.
    no_simplices: str | None
    locally_convex: bool | None = None
    #: How many nodes have a patch that is not convex.
    nonconvex_nodes: int | None = None
    worst_patches: Sequence[NonconvexPatch] = ()
    quality: MeshQuality | None = None
    boundaries: Sequence[NamedPart] = ()
    regions: Sequence[NamedPart] = ()

    def rows(self) -> Iterator[ReportRow]:
        yield ReportRow("Valid", f"{self.input}: {(self.file_cells or self.mesh).text()}", GOOD)
        if self.file_cells is not None and self.quality is not None:
            uses = "for solve and --formula. The rows down to Regions describe these; fields keep the file's cells."
            yield ReportRow("Simplices", f"{self.mesh.cells_text()} {uses}")
        yield from note_rows(self.notes)
        if self.quality is None:
            reason = "Its cells do not fill their space." if self.mesh.cell_dim < self.mesh.dim else self.no_simplices
            yield ReportRow("Extent", self.mesh.box_text())
            yield ReportRow("Solving", f"not on this mesh, though fields and formulas compile. {reason}", NOTICE)
        else:
            volume = f"{_VOLUME_NAMES[self.mesh.dim]} {self.quality.volume:.6g}"
            yield ReportRow("Extent", f"{self.mesh.box_text()}, {volume}")
            yield ReportRow("Quality", self.quality.lines())
            yield ReportRow("Convexity", self._convexity_lines())
            yield ReportRow("Boundaries", _part_lines(self.boundaries, "facet"))
            yield ReportRow("Regions", _part_lines(self.regions, "cell"))
        yield ReportRow("Fields", [_field_text(field) for field in self.fields] or "none")
        if self.times:
            steps = counted(len(self.times), "step")
            yield ReportRow("Times", f"{steps}, from {self.times[0]:g} to {self.times[-1]:g}")

    def _convexity_lines(self) -> list[str]:
        if self.locally_convex:
            return ["locally convex, so min trees apply"]
        share = f"{self.nonconvex_nodes:,} of {self.mesh.nodes:,} nodes"
        worst = [patch.text() for patch in self.worst_patches[:_PATCHES_IN_TEXT]]
        return [f"not locally convex at {share}, so its hats are fans", *worst]


def _part_lines(parts: Sequence[NamedPart], member: str) -> list[str]:
    return [part.text(member) for part in parts] or ["none named"]


def _field_text(field: FieldInfo) -> str:
    """As in "flux (3 components, at the nodes, 10 steps)"."""
    facts = ["scalar" if field.components == 1 else f"{field.components} components", _LOCATIONS[field.location]]
    if field.steps > 1:
        facts.append(f"{field.steps:,} steps")
    return f"{field.name} ({', '.join(facts)})"
