"""Write a network as an ONNX file, run the file, and keep it only if it is right."""

import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fem2relu.backends.limits import MAX_BYTES, check_dense_size
from fem2relu.errors import InputError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network, check_network
from fem2relu.support.checks import flag, float_type, positive_number, require_extra
from fem2relu.support.files import PathLike, replacing
from fem2relu.support.text import stage

# A file must keep about half of the digits of its type.
_DEFAULT_TOL = {"float64": 1e-8, "float32": 1e-4}
# A refusal blames the rounding of the points if that alone gives this share of the error.
_NOTABLE_SHARE = 1 / 4

# The name of the output that tells the points in the mesh.
_INSIDE = "inside"
# As in "flux[1]" or "STRESS[SXX]".
_COMPONENT = re.compile(r"\[\d+\]|\[[^][]+\]$")


@dataclass(frozen=True)
class OnnxExport:
    """What was written, and what onnxruntime made of it."""

    path: str
    dense: bool
    dtype: str
    #: The input has shape (batch, d), and each output (batch, its components), but `inside` (batch,).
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
    #: How far rounding the points to `input_dtype` moved a value. An MLP's own bound leaves that out of `max_error`.
    input_error: float = 0.0
    #: For each runtime that may multiply in TF32 on a GPU, the setting that the file needs there. Empty in float64.
    settings: Mapping[str, str] = field(default_factory=dict, hash=False)


def to_onnx(
    net: Network,
    path: PathLike,
    *,
    dense: bool | None = None,
    inside: bool = False,
    dtype: DTypeLike | None = None,
    input_dtype: DTypeLike | None = None,
    tol: float | None = None,
    box: ArrayLike | None = None,
    max_bytes: float = MAX_BYTES,
) -> OnnxExport:
    """Write `net` with a free batch dimension: sparse, or with `dense` as Gemm and Relu, up to `max_bytes`.

    The file is run in onnxruntime, in the mesh or else in `box`, and refused if its error passes `tol` times the size
    of an output. That error includes rounding the points to `input_dtype`, which is `dtype` by default.
    An MLP is by default dense, of its own `info.dtype`, and held to its own error bound at the rounded points.
    A sparse file computes in float32 only if nothing else in it needs float64.
    `inside=True` adds a last output, `inside`: the booleans (batch,) that `net.contains` gives.
    """
    check_network(net, "to_onnx")
    require_onnx()
    from fem2relu.backends.onnx.model import LARGEST_FILE, ModelSignature, build_model, needed_settings
    from fem2relu.backends.onnx.trial import affordable_points, run_trial, trial_points

    dense = net.info.dense if dense is None else flag(dense, "dense")
    inside = flag(inside, "inside")
    dtype, input_dtype = _float_types(net.info.dtype if dtype is None else dtype, input_dtype)
    tol = _default_tol(net, dtype) if tol is None else positive_number(tol, "tol")
    max_bytes = positive_number(max_bytes, "max_bytes")
    if dense:
        check_dense_size(net, np.dtype(dtype).itemsize, min(max_bytes, LARGEST_FILE))
    further_outputs = (_INSIDE,) if inside else ()
    outputs = _named_outputs(net, dense, further_outputs)
    signature = ModelSignature(_unused_name("x", outputs), input_dtype, outputs, _INSIDE if inside else None)
    points = trial_points(net, None if box is None else Box.of(box, net.num_inputs))
    checked_points = min(len(points), affordable_points(net, dtype, dense))
    extent = Box(points.min(axis=0), points.max(axis=0))

    stage("exporting")
    # A number past the range of float32 becomes infinite, and the trial run then refuses the file.
    with replacing(path) as scratch, np.errstate(over="ignore", invalid="ignore"):
        scratch.write_bytes(build_model(net, signature, dense=dense, dtype=dtype, box=extent).SerializeToString())
        size = scratch.stat().st_size
        stage("running the export")
        errors = run_trial(scratch, net, signature, points, checked_points, tol)
        if not errors.relative <= errors.tol:
            notable = max(errors.tol, _NOTABLE_SHARE * errors.relative)
            blame_inputs = input_dtype == "float32" and errors.relative_from_inputs > notable
            advice = _advice(net, dense, dtype, input_dtype, blame_inputs)
            raise ToleranceError(
                f"{path}: in {dtype} the error is {errors.absolute:.2g}, or {errors.relative:.2g} of the field's "
                f"size, and the tolerance is {errors.tol:.2g}. Nothing was written. {advice}"
            )
        if errors.misplaced:
            raise ToleranceError(
                f"{path}: the output `inside` is wrong at {errors.misplaced:,} of {checked_points:,} points. "
                "Nothing was written. Leave it out, and use net.contains."
            )
    return OnnxExport(
        path=str(path),
        dense=dense,
        dtype=dtype,
        input=signature.input,
        input_dtype=input_dtype,
        outputs=(*outputs, *further_outputs),
        size=size,
        max_error=errors.absolute,
        relative_error=errors.relative,
        tol=errors.tol,
        checked_points=checked_points,
        input_error=errors.from_inputs,
        settings=needed_settings(dtype),
    )


def require_onnx() -> None:
    """Refuse to go on without the `onnx` extra."""
    # onnxruntime starts its telemetry as it is imported, and warns if that finds no home folder.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    require_extra("onnx", "Export to ONNX")


def _float_types(dtype: DTypeLike, input_dtype: DTypeLike | None) -> tuple[str, str]:
    """The names of the type that the file computes in, and of the type of its input."""
    name = float_type(dtype, "dtype")
    input_name = name if input_dtype is None else float_type(input_dtype, "input_dtype")
    if (name, input_name) == ("float64", "float32"):
        raise InputError('A float64 file takes float64 points. Leave input_dtype out, or give dtype="float32".')
    return name, input_name


def _default_tol(net: Network, dtype: str) -> float | None:
    """The type's own tolerance, or what the network itself may be off if that is more.

    In float64 that is its rounding, which the clearance of a chart covers. In float32 it is the tolerance of tents,
    whose gates cost a digit or two. That is a share of the field's range, which may be twice its size.
    None stands for the error bound of an MLP, which holds in the type that it was built for and in float64.
    """
    is_mlp = net.info.dense and net.info.construction == "mlp"
    if is_mlp and net.error_budget is not None and dtype in (net.info.dtype, "float64"):
        return None
    if dtype == "float64":
        return max([_DEFAULT_TOL[dtype], *(chart.clearance for chart in net.charts)])
    has_tents = any(chart.tents is not None for chart in net.charts)
    return max(_DEFAULT_TOL[dtype], 2 * has_tents * (net.info.tol or 0.0))


def _named_outputs(net: Network, dense: bool, taken: tuple[str, ...]) -> dict[str, range]:
    """The name of each output and its columns. T, flux[0] and flux[1] give {"T": range(1), "flux": range(1, 3)}.

    What has no name is called "u". The dense form has a single output, as verifiers require. No output gets a
    name that is `taken`.
    """
    outputs: dict[str, range] = {}
    start = 0
    for stem, group in groupby(net.names or (), lambda name: _COMPONENT.sub("", name)):
        components = list(group)
        name = stem if len(components) > 1 else components[0]
        outputs[_unused_name(_unused_name(name or "u", taken), outputs)] = range(start, start + len(components))
        start += len(components)
    if not outputs or (dense and len(outputs) > 1):
        return {"u": range(net.num_outputs)}
    return outputs


def _unused_name(name: str, taken: Container[str]) -> str:
    """`name`, with as many underscores after it as make it new."""
    while name in taken:
        name += "_"
    return name


def _advice(net: Network, dense: bool, dtype: str, input_dtype: str, blame_inputs: bool) -> str:
    """What to do about a file that misses its tolerance."""
    if net.info.dense and dtype == "float32" and net.info.dtype == "float64":
        return 'This MLP was built for float64. Compile it with dtype="float32", export in float64, or raise tol.'
    remedy = "Export in float64, or raise tol." if dtype == "float32" else "Raise tol."
    if not dense and input_dtype == "float32" and not blame_inputs:
        return f'With input_dtype="float64" the file computes in float64, and rounds only its outputs. {remedy}'
    if blame_inputs and not net.info.dense:
        return f'Rounding the points to float32 costs much of that; input_dtype="float64" avoids it. {remedy}'
    return remedy
