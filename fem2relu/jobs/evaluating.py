"""`eval`: a saved network at the points of a table or a mesh."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.meshes import MeshFile, is_mesh_file
from fem2relu.io.network_file import load
from fem2relu.io.points import mesh_file_points, read_points, write_table
from fem2relu.jobs.outputs import protect
from fem2relu.jobs.summaries import Written
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.text import stage

_TABLES, _MESHES = ("", ".csv", ".tsv", ".txt", ".dat", ".npy"), (".vtu", ".vtk")


class Results(NamedTuple):
    """One row for each point: (n, d), then (n,) or (n, k), then (n, d) or (n, k, d)."""

    axes: tuple[str, ...]
    names: tuple[str, ...]
    points: Floats
    values: Floats
    gradients: Floats | None

    def table(self) -> tuple[list[str], Floats]:
        """The names of the columns, and the rows: coordinates, values, derivatives."""
        columns, parts = [*self.axes, *self.names], [self.points, self.values]
        if self.gradients is not None:
            columns += [f"d{name}/d{axis}" for name in self.names for axis in self.axes]
            parts.append(self.gradients.reshape(len(self.points), len(self.names) * len(self.axes)))
        return columns, np.column_stack(parts)

    def fields(self) -> dict[str, Floats]:
        count = len(self.points), len(self.names)
        fields = dict(zip(self.names, self.values.reshape(count).T, strict=True))
        if self.gradients is not None:
            slopes = self.gradients.reshape(*count, -1).swapaxes(0, 1)
            fields |= {f"grad({name})": slope for name, slope in zip(self.names, slopes, strict=True)}
        return fields


@dataclass(frozen=True)
class Evaluation:
    ok: bool
    count: int
    #: How many points lie outside the mesh, and how many have a coordinate that is not finite.
    outside: int
    not_finite: int
    #: The results are in a file or here, not in both.
    output: Written | None
    results: Results | None

    def as_dict(self) -> dict[str, Any]:
        counts = {key: value for key, value in vars(self).items() if key != "results"}
        return counts | (self.results._asdict() if self.results else {})


def evaluate_file(network: Path, path: Path, output: Path | None, *, gradient: bool, masked: bool) -> Evaluation:
    """With `masked`, points outside the mesh get NaN in place of the network's own value."""
    file = MeshFile(path) if is_mesh_file(path) else None
    protect([network, *(file.sources if file else [path])], output)
    _check_suffix(output, _TABLES + _MESHES if file else _TABLES)
    net = load(network)
    points = _points(net, path, file)
    stage("evaluating")
    inside, finite = net.contains(points), int(np.isfinite(points).all(axis=1).sum())
    results = Results(_axes(net), _names(net), points, net(points), net.gradient(points) if gradient else None)
    for array in (results.values, results.gradients):
        if masked and array is not None:
            array[~inside] = np.nan
    counts = len(points), finite - int(inside.sum()), len(points) - finite
    if output is None:
        return Evaluation(True, *counts, None, results)
    _write(output, results, file)
    return Evaluation(True, *counts, Written.of(output), None)


def _check_suffix(output: Path | None, known: tuple[str, ...]) -> None:
    if output is not None and output.suffix.lower() not in known:
        raise FileError(
            f"{output}: results cannot be written in this form. End the name in .csv, .tsv or .npy, "
            "or, if the points come from a mesh file, in .vtu or .vtk."
        )


def _points(net: Network, path: Path, file: MeshFile | None) -> Floats:
    if file is None:
        stage("reading the points")
        return read_points(path, net.num_inputs, net.info.axes)
    return mesh_file_points(file, net.num_inputs, net.info.axes)


def _axes(net: Network) -> tuple[str, ...]:
    dim = net.num_inputs
    return tuple(net.info.axes or ("xyz"[:dim] if dim <= 3 else (f"x{j}" for j in range(dim))))


def _names(net: Network) -> tuple[str, ...]:
    return net.names or (("u",) if net.num_outputs == 1 else tuple(f"u[{k}]" for k in range(net.num_outputs)))


def _write(output: Path, results: Results, file: MeshFile | None) -> None:
    stage("writing")
    if file is not None and output.suffix.lower() in _MESHES:
        file.write_copy(output, results.fields())
    elif output.suffix.lower() != ".npy":
        write_table(output, *results.table())
    else:
        # An array has no header to tell its columns apart, so it holds just what net(x) returns, then any derivatives.
        rows = results.values if results.gradients is None else results.table()[1][:, len(results.axes) :]
        write_table(output, (), rows)
