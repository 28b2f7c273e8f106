"""`fem2relu eval`: a saved network at the points of a table or a mesh."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.console import NOTICE, ReportRow, print_rows, stderr
from fem2relu.cli.exit_status import exit_with_report, report_errors
from fem2relu.cli.options import flag, option
from fem2relu.cli.output_guard import check_replaceable
from fem2relu.cli.output_paths import check_outputs
from fem2relu.cli.progress import show_progress
from fem2relu.cli.summaries import WrittenFile, note_rows
from fem2relu.errors import FileError, InputError
from fem2relu.support.text import counted, listed, stage

if TYPE_CHECKING:
    from fem2relu.io.points import FilePoints
    from fem2relu.support.arrays import Bools, Floats

_TABLE_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".dat", ".npy")
_MESH_SUFFIXES = (".vtu", ".vtk")
# Solvers add up their times, or store them in float32, so the last may lie this share off the figure that users type.
_PARAMETER_PRECISION = 2.0**-23


class OutsideChoice(StrEnum):
    NAN = "nan"
    NETWORK = "network"


def run(
    network: options.NetworkFile,
    points: Annotated[Path, Argument(metavar="POINTS", help="A text table, a .npy array or a mesh file.")],
    output: Annotated[
        Path | None, option("-o", "--output", help="A .csv, .tsv or .npy file; or .vtu, for a mesh.", metavar="OUT")
    ] = None,
    at: Annotated[
        list[str] | None,
        option("--at", help="A surrogate's parameter at all points. Repeat for several.", metavar="NAME=VALUE"),
    ] = None,
    gradient: Annotated[bool, flag("--gradient", help="Add the partial derivatives.")] = False,
    outside: Annotated[
        OutsideChoice, option(help="Beyond the mesh and its margin, give NaN (the default) or the network's own value.")
    ] = OutsideChoice.NAN,
    as_json: options.Json = False,
) -> None:
    """Evaluate a saved network at points.

    Each row of points gives one row of results. Without -o they are printed as CSV.
    """
    with report_errors(as_json):
        nan_outside = outside is OutsideChoice.NAN
        with show_progress():
            report = _evaluate_file(network, points, output, at or [], gradient=gradient, nan_outside=nan_outside)
        rows = report.rows(nan_outside)
        if as_json or report.results is None:
            exit_with_report(report, rows, as_json)
        # Standard output holds only the table, so a report goes beside it, and only if it has a warning.
        report.results.print_csv()
        if report.notes or report.in_margin or report.outside or report.out_of_range or report.not_finite:
            sys.stdout.flush()
            print_rows(rows, stderr)


def _evaluate_file(
    network_path: Path, points_path: Path, output: Path | None, at: Sequence[str], *, gradient: bool, nan_outside: bool
) -> EvalReport:
    """Evaluate, and write the results to `output`. Without one, the report holds them."""
    import numpy as np

    from fem2relu.io.meshes import is_mesh_file

    mesh_file = f2r.MeshFile(points_path) if is_mesh_file(points_path) else None
    point_sources = mesh_file.sources if mesh_file else (points_path,)
    check_outputs([output], inputs=[network_path, *point_sources])
    if output is not None:
        _check_suffix(output, has_mesh=mesh_file is not None)
    net = f2r.load(network_path)
    if output is not None and output.resolve().name == (net.info.source or {}).get("file"):
        # The file that the network was compiled from holds the same values too, but it is the user's.
        check_replaceable(output, needs_mark=True)
    stage("reading the points")
    points, precision, notes = _inputs_in(mesh_file or points_path, net, _parse_parameters(at, net))

    if mesh_file and net.info.band is not None:
        side = "that of one side" if net.parameter_names else "one value, mostly that of the larger side"
        notes = (*notes, f"The field jumps. A node on a jump gets {side}.")

    stage("evaluating")
    inside, covered, in_range = _whereabouts(net, points, precision)
    values = net(points)
    gradients = net.gradient(points) if gradient else None
    if nan_outside:
        values[~covered] = nan
        if gradients is not None:
            gradients[~covered] = nan
    results = PointResults(net.input_names, _output_names(net), points, values, gradients)

    if output is not None:
        stage("writing")
        results.write(output, mesh_file)
    num_finite = int(np.isfinite(points).all(axis=1).sum())
    return EvalReport(
        count=len(points),
        in_margin=int(covered.sum() - inside.sum()),
        outside=int(in_range.sum() - covered.sum()),
        out_of_range=num_finite - int(in_range.sum()),
        not_finite=len(points) - num_finite,
        notes=notes,
        output=None if output is None else WrittenFile.at(output),
        results=results if output is None else None,
    )


def _check_suffix(output: Path, *, has_mesh: bool) -> None:
    """Refuse an output whose form is unknown, or needs a mesh where the points come from a table."""
    known = _TABLE_SUFFIXES + _MESH_SUFFIXES if has_mesh else _TABLE_SUFFIXES
    if output.suffix.lower() not in known:
        raise FileError(
            f"{output}: results cannot be written in this form. End the name in .csv, .tsv or .npy, "
            "or, if the points come from a mesh file, in .vtu or .vtk."
        )


def _parse_parameters(texts: Sequence[str], net: f2r.Network) -> dict[str, float]:
    """The values of --at, by the names of the network's parameters."""
    from fem2relu.io.text_table.parameters import column_of

    values = {}
    for text in texts:
        name, _, number = text.partition("=")
        column = column_of(name.strip(), net.parameter_names)
        if column is None:
            known = f"Its parameters are {listed(net.parameter_names)}." if net.parameter_names else "It has none."
            raise InputError(f"--at is {text!r}, but the network has no such parameter. {known}")
        if net.parameter_names[column] in values:
            raise InputError(f"--at gives {name.strip()} twice. For several values, put a column in the table.")
        try:
            values[net.parameter_names[column]] = float(number)
        except ValueError:
            raise InputError(f"--at is {text!r}. Give NAME=VALUE with a decimal point, such as {name}=0.5.") from None
    return values


def _inputs_in(source: f2r.MeshFile | Path, net: f2r.Network, fixed: Mapping[str, float]) -> FilePoints:
    """The network's inputs at each point of a file, with the `fixed` parameters filled in."""
    import numpy as np

    from fem2relu.io.points import points_in

    if not net.parameter_names:
        return points_in(source, net.num_inputs, net.info.axes)
    axes = "".join(net.input_names[: -len(net.parameter_names)])
    found = points_in(source, len(axes), axes, [name for name in net.parameter_names if name not in fixed])
    columns = iter(found.points.T)
    inputs = [np.full(len(found.points), fixed[name]) if name in fixed else next(columns) for name in net.input_names]
    return found._replace(points=np.column_stack(inputs))


class _Whereabouts(NamedTuple):
    """(n,) each: marks on the points. Each set lies within the next."""

    #: In the mesh, as `net.contains` has it.
    inside: Bools
    #: In the mesh or its margin, as `net.covers` has it, and in any set that the network is right only on.
    covered: Bools
    #: Finite, and with any parameters within the range of the samples.
    in_range: Bools


def _whereabouts(net: f2r.Network, points: Floats, precision: float) -> _Whereabouts:
    """Where the points lie, if they have this relative `precision`, such as that of six digits."""
    import numpy as np

    from fem2relu.network.domain import is_of_parameters

    in_range = np.asarray(np.isfinite(points).all(axis=1))
    inside = in_range.copy()
    for chart in net.charts:
        if is_of_parameters(net, chart):
            in_range &= chart.contains(points, max(precision, _PARAMETER_PRECISION))
        else:
            inside &= chart.contains(points, precision)
    covered = inside & in_range
    covered[in_range & ~inside] = net.covers(points[in_range & ~inside])
    if net.info.conditions:
        from fem2relu.calculus.conditions import conditions_of

        for condition in conditions_of(net):
            covered[covered] = condition.allows(points[covered], precision)
    return _Whereabouts(inside & covered, covered, in_range)


def _output_names(net: f2r.Network) -> tuple[str, ...]:
    """The network's own names, or else u, or u[0], u[1], ..."""
    if net.names:
        return net.names
    if net.num_outputs == 1:
        return ("u",)
    return tuple(f"u[{k}]" for k in range(net.num_outputs))


class PointResults(NamedTuple):
    """A network of d inputs and k outputs at n points."""

    #: The names of the inputs and of the outputs.
    axes: tuple[str, ...]
    names: tuple[str, ...]
    #: (n, d)
    points: Floats
    #: (n, k), or (n,) for a scalar network.
    values: Floats
    #: (n, k, d), or (n, d) for a scalar network. None if they were not asked for.
    gradients: Floats | None

    def print_csv(self) -> None:
        from fem2relu.io.result_table import format_table

        sys.stdout.writelines(format_table(self._column_names(), self._table()))

    def write(self, path: Path, mesh_file: f2r.MeshFile | None) -> None:
        """Write the form that the suffix of `path` names. `mesh_file` is where the points came from, if it is one."""
        from fem2relu.io.result_table import write_array, write_table

        suffix = path.suffix.lower()
        if mesh_file is not None and suffix in _MESH_SUFFIXES:
            mesh_file.write_copy(path, self._nodal_fields())
        elif suffix == ".npy":
            # An array has no header to tell its columns apart, so it holds what net(x) returns, then any derivatives.
            array = self.values if self.gradients is None else self._table()[:, len(self.axes) :]
            write_array(path, array)
        else:
            write_table(path, self._column_names(), self._table())

    def _column_names(self) -> list[str]:
        columns = [*self.axes, *self.names]
        if self.gradients is not None:
            columns += [f"d{name}/d{axis}" for name in self.names for axis in self.axes]
        return columns

    def _table(self) -> Floats:
        """A row for each point: its d coordinates, its k values, and any k · d derivatives."""
        import numpy as np

        columns = [self.points, self.values]
        if self.gradients is not None:
            columns.append(self.gradients.reshape(len(self.points), len(self.names) * len(self.axes)))
        return np.column_stack(columns)

    def _nodal_fields(self) -> dict[str, Floats]:
        """The values (n,) of each output under its name, and any gradients (n, d) under grad(name)."""
        values = self.values.reshape(len(self.points), len(self.names))
        fields = {name: values[:, k] for k, name in enumerate(self.names)}
        if self.gradients is not None:
            gradients = self.gradients.reshape(len(self.points), len(self.names), len(self.axes))
            fields |= {f"grad({name})": gradients[:, k] for k, name in enumerate(self.names)}
        return fields


@dataclass(frozen=True)
class EvalReport:
    #: How many points there are; and how many lie in the margin, beyond it, and have a coordinate that is not finite.
    count: int
    in_margin: int
    outside: int
    not_finite: int
    #: How many have parameters outside the samples of a surrogate.
    out_of_range: int
    #: What was assumed about the table, or passed over in it.
    notes: tuple[str, ...]
    #: The results are in a file or here, not in both.
    output: WrittenFile | None
    results: PointResults | None

    def as_dict(self) -> dict[str, object]:
        """The keys of --json. Those of the results stand beside the counts."""
        entries = {"ok": True, **vars(self)}
        del entries["results"]
        return entries if self.results is None else entries | self.results._asdict()

    def rows(self, nan_outside: bool) -> Iterator[ReportRow]:
        yield ReportRow("Evaluated", counted(self.count, "point"))
        yield from note_rows(self.notes)
        if self.in_margin:
            points = counted(self.in_margin, "point")
            yield ReportRow("In margin", f"{points} just outside the mesh, given the field as it goes on there", NOTICE)
        own_value = "the network's own value"
        value = f"NaN; --outside network gives {own_value}" if nan_outside else own_value
        if self.out_of_range:
            points = counted(self.out_of_range, "point")
            yield ReportRow("Out of range", f"{points} with parameters beyond the samples, given {value}", NOTICE)
        if self.outside:
            yield ReportRow("Outside", f"{counted(self.outside, 'point')} outside the mesh, given {value}", NOTICE)
        if self.not_finite:
            yield ReportRow("Not finite", f"{counted(self.not_finite, 'point')}, given NaN", NOTICE)
        if self.output is not None:
            yield self.output.row()
