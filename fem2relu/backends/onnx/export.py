"""Write a network as an ONNX file, run the file, and keep it only if it is right."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from rich.filesize import decimal

from fem2relu.backends.limits import MAX_BYTES, check_dense_size
from fem2relu.errors import InputError, LimitError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.domain import sample_points
from fem2relu.network.network import Network, check_network
from fem2relu.support.checks import positive_number, require_extra
from fem2relu.support.files import PathLike, replacing
from fem2relu.support.text import stage

DEFAULT_TOL = {"float64": 1e-8, "float32": 1e-4}
# A file ends at 2 GiB. This leaves room for the graph and for padding.
LARGEST_FILE = 1_900_000_000
# The trial run takes this many points, unless it would pass this many products. Only float32 needs a thorough one.
TRIAL = {"float64": (256, 1e8), "float32": (20_000, 5e8)}

_COMPONENT = re.compile(r"\[\d+\]")


@dataclass(frozen=True)
class OnnxExport:
    """What was written, and what onnxruntime made of it."""

    path: str
    dense: bool
    dtype: str
    #: The input has shape (batch, d), and each output (batch, its components).
    input: str
    input_dtype: str
    outputs: tuple[str, ...]
    #: Of the file, in bytes.
    size: int
    #: The largest difference from the plain pass at `checked_points` points; then the same over the output's size.
    max_error: float
    relative_error: float
    tol: float
    checked_points: int


def to_onnx(
    net: Network,
    path: PathLike,
    *,
    dense: bool = False,
    dtype: DTypeLike = "float64",
    input_dtype: DTypeLike | None = None,
    tol: float | None = None,
    box: ArrayLike | None = None,
    max_bytes: float = MAX_BYTES,
) -> OnnxExport:
    """Write `net` with a free batch dimension: sparse, or with `dense` as Gemm and Relu, up to `max_bytes`.

    The file is run in onnxruntime, in the mesh or else in `box`, and refused if its error passes `tol` times the size
    of an output. That error includes rounding the points to `input_dtype`, which is `dtype` by default.
    """
    check_network(net, "to_onnx")
    require_extra("onnx", "Export to ONNX")
    from fem2relu.backends.onnx.model import Ports, build_model
    from fem2relu.backends.onnx.trial import MAX_VALUES, run_trial

    kind, given = _float_types(dtype, input_dtype)
    tol = _default_tol(net, kind) if tol is None else tol
    positive_number(tol, "tol")
    _check_size(net, dense, np.dtype(kind).itemsize, max_bytes)
    outputs = _outputs(net, dense)
    ports = Ports(_unused("x", outputs), given, outputs)
    most, products = TRIAL[kind]
    bounds = None if box is None else np.array(Box.of(box, net.num_inputs))
    points = sample_points(net, min(20_000, 8 + MAX_VALUES // net.num_outputs), bounds)
    count = min(len(points), most, 8 + int(products / (1 + net.num_weights * (4 if dense else 1))))

    stage("exporting")
    with replacing(path) as scratch, np.errstate(over="ignore", invalid="ignore"):
        extent = np.array([points.min(axis=0), points.max(axis=0)])
        scratch.write_bytes(build_model(net, ports, dense=dense, dtype=kind, box=extent).SerializeToString())
        stage("running the export")
        trial, size = run_trial(scratch, net, ports, points, count), scratch.stat().st_size
        if not trial.relative_error <= tol:
            coarse = given == "float32" and trial.from_inputs > max(tol, trial.relative_error / 4)
            raise ToleranceError(
                f"{path}: in {kind} the error is {trial.max_error:.2g}, or {trial.relative_error:.2g} of the field's "
                f"size, and the tolerance is {tol:.2g}. Nothing was written. "
                + 'Rounding the points to float32 costs much of that; input_dtype="float64" avoids it. ' * coarse
                + ("Export in float64, or raise tol." if kind == "float32" else "Raise tol.")
            )
    errors = trial.max_error, trial.relative_error
    return OnnxExport(str(path), bool(dense), kind, ports.input, given, tuple(outputs), size, *errors, tol, count)


def _float_types(dtype: DTypeLike, input_dtype: DTypeLike | None) -> tuple[str, str]:
    try:
        kind, given = np.dtype(dtype).name, np.dtype(dtype if input_dtype is None else input_dtype).name
    except TypeError:
        kind = given = ""
    if kind not in DEFAULT_TOL or given not in (kind, "float64"):
        raise InputError(
            f'dtype must be "float64" or "float32", and input_dtype the same or "float64", not {dtype!r} and '
            f"{input_dtype!r}."
        )
    return kind, given


def _default_tol(net: Network, dtype: str) -> float:
    """Sums in another order may differ by as much as the network's own rounding, which a chart's clearance covers."""
    charts = net.index.charts if net.index and dtype == "float64" else ()
    return max([DEFAULT_TOL[dtype], *(float(chart.clearance) for chart in charts)])


def _check_size(net: Network, dense: bool, itemsize: int, max_bytes: float) -> None:
    positive_number(max_bytes, "max_bytes")
    if dense:
        check_dense_size(net, itemsize, min(max_bytes, LARGEST_FILE))
    elif (size := net.num_weights * (itemsize + 4)) > LARGEST_FILE:
        raise LimitError(
            f"The ONNX file would take {decimal(size)}, and the limit is {decimal(LARGEST_FILE)}. "
            "Use a coarser mesh, or the torch module."
        )


def _outputs(net: Network, dense: bool) -> dict[str, range]:
    """An output for each field, so that flux[0] and flux[1] make one. Verifiers take a single output."""
    fields: dict[str, range] = {}
    start = 0
    for field, group in groupby(net.names or (), lambda name: _COMPONENT.sub("", name)):
        names = list(group)
        name = (field if len(names) > 1 else names[0]) or "u"
        fields[_unused(name, fields)] = range(start, start := start + len(names))
    return {"u": range(net.num_outputs)} if not fields or (dense and len(fields) > 1) else fields


def _unused(name: str, taken: dict[str, range]) -> str:
    while name in taken:
        name += "_"
    return name
