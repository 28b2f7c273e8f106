"""What several reports say about a mesh, a function, a network, its verification and a written file.

The fields of each summary are keys of --json, and its methods give the text.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich import filesize

import fem2relu as f2r
from fem2relu.cli.console import BAD, GOOD, MOST_LISTED, NOTICE, ReportRow, short_list
from fem2relu.support.text import axis_names, counted

if TYPE_CHECKING:
    from fem2relu.network.error_budget import ErrorTerm
    from fem2relu.support.arrays import Floats, Ints

#: The singular and the plural for each dimension.
_CELL_NAMES = {1: ("segment", "segments"), 2: ("triangle", "triangles"), 3: ("tetrahedron", "tetrahedra")}
_NORM_NAMES = {"max": "maximum norm", "h1": "H¹ norm", "l2": "L² norm"}


class MeshSummary(NamedTuple):
    dim: int
    nodes: int
    cells: int
    #: The file's coordinates that the mesh keeps, such as "xy".
    axes: str
    #: The corners of the bounding box.
    lower: list[float]
    upper: list[float]

    @classmethod
    def of(cls, mesh: f2r.Mesh) -> MeshSummary:
        return cls.of_arrays(mesh.points, mesh.cells, mesh.origin.axes)

    @classmethod
    def of_arrays(cls, points: Floats, cells: Ints, axes: str) -> MeshSummary:
        """The summary of points (nodes, d) and cells (cells, d + 1). With `axes` empty, these get the usual names."""
        nodes, dim = points.shape
        return cls(
            dim=dim,
            nodes=nodes,
            cells=len(cells),
            axes="".join(axis_names(dim, axes)),
            lower=points.min(axis=0).tolist(),
            upper=points.max(axis=0).tolist(),
        )

    def text(self) -> str:
        """As in "2D, 401 nodes, 720 triangles"."""
        singular, plural = _CELL_NAMES.get(self.dim, ("cell", "cells"))
        return f"{self.dim}D, {counted(self.nodes, 'node')}, {self.cells:,} {singular if self.cells == 1 else plural}"

    def box_text(self) -> str:
        """As in "[0, 2] × [0, 1]"."""
        return " × ".join(f"[{low:.8g}, {high:.8g}]" for low, high in zip(self.lower, self.upper, strict=True))


class FunctionSummary(NamedTuple):
    lowest_degree: int
    degree: int
    unknowns: int
    components: int
    names: tuple[str, ...] | None
    #: The range of the nodal values, over all components.
    min: float
    max: float

    @classmethod
    def of(cls, u: f2r.FEFunction) -> FunctionSummary:
        return cls(
            lowest_degree=int(u.space.degrees.min()),
            degree=u.degree,
            unknowns=u.space.size,
            components=u.components,
            names=u.names,
            min=float(u.values.min()),
            max=float(u.values.max()),
        )

    def text(self) -> str:
        """As in "T: degree 1, 401 unknowns, nodal values from 0 to 0.147376"."""
        if self.lowest_degree == self.degree:
            degrees = f"degree {self.degree}"
        else:
            degrees = f"degrees {self.lowest_degree} to {self.degree}"
        facts = f"{degrees}, {counted(self.unknowns, 'unknown')}, nodal values from {self.min:.6g} to {self.max:.6g}"
        if self.names:
            return f"{short_list(self.names)}: {facts}"
        if self.components > 1:
            return f"{self.components} components, {facts}"
        return facts


class LayerSummary(NamedTuple):
    neurons: int
    weights: int
    activation: str


class NetworkSummary(NamedTuple):
    """The size of a network, and the entries of its `info` under their own names."""

    construction: str
    reason: str
    degree: int | None
    num_inputs: int
    num_outputs: int
    #: L, N and M.
    num_layers: int
    num_neurons: int
    num_weights: int
    #: Whether the field goes on outside the mesh, or outside every mesh of a combination.
    has_margin: bool
    #: The sum of the error budget and its terms. Both are None if the network stands for no function.
    error_bound: float | None
    error_terms: tuple[ErrorTerm, ...] | None
    gradient_bound: float | None
    #: Whether every term is proved.
    guaranteed: bool
    norm: str
    tol: float | None
    axes: str
    names: tuple[str, ...] | None
    notes: tuple[str, ...]
    problem: Mapping[str, Any] | None
    source: Mapping[str, Any] | None
    layers: list[LayerSummary]

    @classmethod
    def of(cls, net: f2r.Network) -> NetworkSummary:
        info = net.info
        charts = net.index.charts if net.index else ()
        return cls(
            construction=info.construction,
            reason=info.reason,
            degree=info.degree,
            num_inputs=net.num_inputs,
            num_outputs=net.num_outputs,
            num_layers=net.num_layers,
            num_neurons=net.num_neurons,
            num_weights=net.num_weights,
            has_margin=bool(charts) and all(chart.has_margin for chart in charts),
            error_bound=info.error_bound,
            error_terms=None if info.error_budget is None else info.error_budget.terms,
            gradient_bound=info.gradient_bound,
            guaranteed=info.guaranteed,
            norm=info.norm,
            tol=info.tol,
            axes=info.axes,
            names=info.names,
            notes=info.notes,
            problem=info.problem,
            source=info.source,
            layers=[LayerSummary(len(layer.bias), layer.num_weights, layer.activation) for layer in net.layers],
        )

    def rows(self) -> Iterator[ReportRow]:
        """The construction, the size and the error budget."""
        if self.construction:
            reason = f", since {self.reason}" if self.reason else ""
            yield ReportRow("Construction", self.construction + reason)
        layers = counted(self.num_layers, "layer")
        yield ReportRow("Network", f"L = {layers}, N = {self.num_neurons:,} neurons, M = {self.num_weights:,} weights")
        if self.error_bound is not None:
            kind = "at most" if self.guaranteed else "estimated as"
            shown = [(term, _shown_size(term, self.norm)) for term in self.error_terms or ()]
            # A proved term is rounded up, and the sum must not look smaller than it.
            total = max([_two_digits(self.error_bound, self.guaranteed), *(size for _, size in shown)])
            terms = short_list([_term_text(term, size) for term, size in shown])
            yield ReportRow("Error", [f"{kind} {total:.1e} in the {_norm_name(self.norm)}", terms])


def _term_text(term: ErrorTerm, size: float) -> str:
    """As in "rounding 3.1e-14 (estimated, on the mesh)"."""
    kind = "proved" if term.proved else "estimated"
    return f"{term.name} {size:.1e} ({kind}, on {term.holds_on})"


def _shown_size(term: ErrorTerm, norm: str) -> float:
    """One size for all outputs, to two digits."""
    from fem2relu.network.error_budget import ErrorBudget

    return _two_digits(ErrorBudget((term,), norm).total, term.proved)


def _two_digits(size: float, proved: bool) -> float:
    """A proved size is rounded up, so that the figure shown is a bound too."""
    from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Context

    return float(Context(prec=2, rounding=ROUND_CEILING if proved else ROUND_HALF_EVEN).create_decimal(repr(size)))


def _norm_name(norm: str) -> str:
    return _NORM_NAMES.get(norm, norm)


class WrittenFile(NamedTuple):
    path: Path
    bytes: int

    @classmethod
    def at(cls, path: Path) -> WrittenFile:
        return cls(path, path.stat().st_size)

    def row(self) -> ReportRow:
        return ReportRow("Saved", f"{self.path} ({filesize.decimal(self.bytes)})")


def verification_row(verification: f2r.Verification, names: Sequence[str] | None) -> ReportRow:
    """The error found beside the one allowed, and then the points that were tried or the checks that failed.

    `names` are those of the components, each of which is held to an allowance of its own.
    """
    norm = f"in the {_norm_name(verification.norm)}"
    pairs = zip(verification.component_errors, verification.component_allowed, strict=True)
    errors = [f"error {error:.1e}, allowed {allowed:.1e}" for error, allowed in pairs]
    if len(errors) == 1:
        lines = [f"{errors[0]}, {norm}"]
    else:
        labels = names or [f"component {k}" for k in range(len(errors))]
        lines = [f"{label}: {error}" for label, error in zip(labels, errors[:MOST_LISTED], strict=False)]
        lines.append(f"and {len(errors) - MOST_LISTED:,} more, {norm}" if len(errors) > MOST_LISTED else f"each {norm}")
    if not verification.ok:
        return ReportRow("FAILED", [*lines, *verification.failures], BAD)
    points = f"{verification.plain_points:,} points by the plain pass, {verification.live_points:,} by the live neurons"
    return ReportRow("Verified", [*lines, points], GOOD)


def note_rows(notes: Sequence[str]) -> list[ReportRow]:
    return [ReportRow("Note", note, NOTICE) for note in notes]
