"""What several reports say about a function, a network, its verification and a written file.

The fields of each summary are keys of --json, and its methods give the text.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich import filesize

import fem2relu as f2r
from fem2relu.cli.console import BAD, GOOD, MOST_LISTED, NOTICE, ReportRow, short_list
from fem2relu.support.text import counted

if TYPE_CHECKING:
    from fem2relu.network.error_budget import ErrorTerm

_NORM_NAMES = {"max": "maximum norm", "h1": "H¹ norm", "l2": "L² norm"}


class FunctionSummary(NamedTuple):
    lowest_degree: int
    degree: int
    unknowns: int
    components: int
    names: tuple[str, ...] | None
    #: The range of the nodal values, over all components.
    min: float
    max: float
    #: How many cells touch a jump.
    cells_at_jumps: int = 0

    @classmethod
    def of(cls, u: f2r.FEFunction | f2r.CellFunction) -> FunctionSummary:
        if isinstance(u, f2r.CellFunction):
            return cls._of_cell_function(u)
        return cls(
            lowest_degree=int(u.space.degrees.min()),
            degree=u.degree,
            unknowns=u.space.size,
            components=u.components,
            names=u.names,
            min=float(u.values.min()),
            max=float(u.values.max()),
        )

    @classmethod
    def _of_cell_function(cls, u: f2r.CellFunction) -> FunctionSummary:
        """If it jumps, or is constant on each cell, all values of each cell count as unknowns."""
        from fem2relu.fem.continuity import SharedNodes

        if u.degree == 0 or u.jumps.any():
            unknowns = sum(values.size for values in u.cell_values) // u.components
        else:
            unknowns = len(u.mesh.points) if u.elements == u.mapped.elements else SharedNodes.of(u).numbers.max() + 1
        low, high = u.rough_range()
        return cls(
            lowest_degree=min(element.degree for element in u.elements),
            degree=u.degree,
            unknowns=int(unknowns),
            components=u.components,
            names=u.names,
            min=float(low.min()),
            max=float(high.max()),
            cells_at_jumps=int(u.jumps.sum()),
        )

    def text(self) -> str:
        """As in "T: degree 1, 401 unknowns, nodal values from 0 to 0.147376"."""
        if self.lowest_degree == self.degree:
            degrees = f"degree {self.degree}"
        else:
            degrees = f"degrees {self.lowest_degree} to {self.degree}"
        facts = f"{degrees}, {counted(self.unknowns, 'unknown')}, nodal values from {self.min:.6g} to {self.max:.6g}"
        if self.degree == 0:
            facts = f"a value on each cell, from {self.min:.6g} to {self.max:.6g}"
        if self.cells_at_jumps:
            facts += f", with jumps at {counted(self.cells_at_jumps, 'cell')}"
        if self.names:
            return f"{short_list(self.names)}: {facts}"
        if self.components > 1:
            return f"{self.components} components, {facts}"
        return facts


class LayerSummary(NamedTuple):
    neurons: int
    weights: int
    activation: str


class ParameterSummary(NamedTuple):
    name: str
    #: Its range, and the number of its different values among the samples.
    low: float
    high: float
    values: int

    def text(self) -> str:
        """As in "t from 0 to 2.5, at 41 values"."""
        return f"{self.name} from {self.low:.7g} to {self.high:.7g}, at {self.values:,} values"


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
    #: The entries of all matrices and biases, zeros too.
    num_parameters: int
    dense: bool
    dtype: str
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
    band: float | None
    axes: str
    input_names: tuple[str, ...]
    #: Those of a surrogate, and its leave-one-out error.
    parameters: list[ParameterSummary]
    leave_one_out: float | None
    names: tuple[str, ...] | None
    notes: tuple[str, ...]
    problem: Mapping[str, Any] | None
    source: Mapping[str, Any] | None
    layers: list[LayerSummary]

    @classmethod
    def of(cls, net: f2r.Network) -> NetworkSummary:
        from fem2relu.network.domain import is_of_parameters

        info = net.info
        charts = [chart for chart in net.charts if not is_of_parameters(net, chart)]
        samples = [(name, info.samples[name]) for name in net.input_names if info.samples and name in info.samples]
        return cls(
            construction=info.construction,
            reason=info.reason,
            degree=info.degree,
            num_inputs=net.num_inputs,
            num_outputs=net.num_outputs,
            num_layers=net.num_layers,
            num_neurons=net.num_neurons,
            num_weights=net.num_weights,
            num_parameters=net.num_parameters,
            dense=info.dense,
            dtype=info.dtype,
            has_margin=bool(charts) and all(chart.has_margin for chart in charts),
            error_bound=info.error_bound,
            error_terms=None if info.error_budget is None else info.error_budget.terms,
            gradient_bound=info.gradient_bound,
            guaranteed=info.guaranteed,
            norm=info.norm,
            tol=info.tol,
            band=info.band,
            axes=info.axes,
            input_names=net.input_names,
            parameters=[ParameterSummary(name, min(each), max(each), len(set(each))) for name, each in samples],
            leave_one_out=info.leave_one_out,
            names=info.names,
            notes=info.notes,
            problem=info.problem,
            source=info.source,
            layers=[LayerSummary(len(layer.bias), layer.num_weights, layer.activation) for layer in net.layers],
        )

    def rows(self) -> Iterator[ReportRow]:
        """The construction, the size, the band and the error budget."""
        if self.parameters:
            yield ReportRow("Parameters", [parameter.text() for parameter in self.parameters])
        if self.leave_one_out is not None:
            yield ReportRow(
                "Leave one out",
                f"a snapshot lies up to {self.leave_one_out:.1e} of the field's size from the others' interpolant",
            )
        if self.construction:
            link = ": " if self.construction in ("tent", "mlp") or self.parameters else ", since "
            reason = link + self.reason if self.reason else ""
            yield ReportRow("Construction", self.construction + reason)
        layers = counted(self.num_layers, "layer")
        yield ReportRow("Network", f"L = {layers}, N = {self.num_neurons:,} neurons, M = {self.num_weights:,} weights")
        if self.dense:
            yield ReportRow("Dense", f"{self.num_parameters:,} parameters in {self.dtype}, zeros included")
        if self.band is not None:
            value = "the bound does not hold" if self.parameters else "a value between its two sides"
            yield ReportRow("Jumps", f"within {self.band:g} of a cell beside a jump, {value}")
        if self.error_bound is not None:
            yield self._error_row(self.error_bound)

    def _error_row(self, error_bound: float) -> ReportRow:
        """The sum of the error budget, and under it the terms."""
        kind = "at most" if self.guaranteed else "estimated as"
        shown = [(term, _shown_size(term, self.norm)) for term in self.error_terms or ()]
        # A proved term is rounded up, and the sum must not look smaller than it.
        total = max([_two_digits(error_bound, self.guaranteed), *(size for _, size in shown)])
        terms = [_term_text(term, size) for term, size in shown]
        # With bands or parameters, it takes a whole line to say where one term holds.
        lines = [short_list(terms)] if self.band is None and not self.parameters else terms[:MOST_LISTED]
        return ReportRow("Error", [f"{kind} {total:.1e} in the {_norm_name(self.norm)}", *lines])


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


def onnx_rows(onnx: f2r.OnnxExport) -> Iterator[ReportRow]:
    """The form of an ONNX file, its trial run, and what it needs of a runtime."""
    yield ReportRow("Form", f"{'dense' if onnx.dense else 'sparse'} ONNX in {onnx.dtype}")
    yield ReportRow("Input", f"{onnx.input} in {onnx.input_dtype}, with a free batch dimension")
    yield ReportRow("Outputs", short_list(onnx.outputs))
    error = f"error {onnx.max_error:.1e}, relative {onnx.relative_error:.1e}, allowed {onnx.tol:.1e}"
    yield ReportRow("Checked", f"{error}, in onnxruntime at {counted(onnx.checked_points, 'point')}", GOOD)
    if onnx.input_error > onnx.max_error:
        moved = f"rounding the points to {onnx.input_dtype} also changes the field, by up to {onnx.input_error:.1e}"
        yield ReportRow("Points", moved)
    if onnx.settings:
        settings = [f"{runtime}: {setting}" for runtime, setting in onnx.settings.items()]
        yield ReportRow("Needs", ["full float32 precision, so turn off TF32 on a GPU", *settings], NOTICE)


def verification_row(verification: f2r.Verification, names: Sequence[str] | None, *, was_split: bool) -> ReportRow:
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
    if was_split:
        lines.append("against the split function; the term splitting of the bound is its distance from the file's")
    if not verification.ok:
        return ReportRow("FAILED", [*lines, *verification.failures], BAD)
    points = f"{verification.plain_points:,} points by the plain pass, {verification.live_points:,} by the live neurons"
    return ReportRow("Verified", [*lines, points], GOOD)


def note_rows(notes: Sequence[str]) -> list[ReportRow]:
    return [ReportRow("Note", note, NOTICE) for note in notes]
