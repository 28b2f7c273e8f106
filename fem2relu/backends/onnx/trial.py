"""The trial run of a written file: onnxruntime beside the plain pass of the network that it was made from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from fem2relu.backends.jumps import on_jumps
from fem2relu.backends.onnx.model import ModelSignature
from fem2relu.geometry.boxes import Box
from fem2relu.network.domain import sample_points
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats

# The most numbers in one array of results or of a layer's values: 32 MiB.
_MOST_VALUES = 1 << 22
# A run has at least this many points, however large the network.
_FEWEST_POINTS = 8
# In float64 a run only has to catch a wrong graph. In float32 it must find the worst rounding, so it gets more points.
_MOST_POINTS = {"float64": 256, "float32": 20_000}
# Large networks get fewer points. That trades thoroughness for a run of bounded time.
_MOST_MULTIPLICATIONS = {"float64": 1e8, "float32": 5e8}
# The dense form also multiplies by all its zeros, though much faster. A point is charged this many times its weights.
_DENSE_COST = 4
# Full matrices do about this many products in the time that the plain pass takes for one.
_MATRIX_SPEEDUP = 16
# onnxruntime's code for logging errors only.
_LOG_ERRORS = 3


class TrialErrors(NamedTuple):
    """The largest errors that a run met."""

    absolute: float
    #: The error and the tolerance of the column that has least to spare, relative to the size of its output.
    relative: float
    tol: float
    #: Only what rounding the points to the input's type causes.
    from_inputs: float
    relative_from_inputs: float
    #: At how many points the output `inside` differs from `net.contains`.
    misplaced: int


def trial_points(net: Network, box: Box | None) -> Floats:
    """(n, d): points in `box`, or where the network is meant to be used. They tell how large each output is."""
    count = min(max(_MOST_POINTS.values()), _FEWEST_POINTS + _MOST_VALUES // net.num_outputs)
    return sample_points(net, count, box)


def affordable_points(net: Network, dtype: str, dense: bool) -> int:
    """How many points the file may be run on."""
    if dense and net.info.dense:
        cost_per_point = net.num_parameters / _MATRIX_SPEEDUP
    else:
        cost_per_point = 1 + net.num_weights * (_DENSE_COST if dense else 1)
    return min(_MOST_POINTS[dtype], _FEWEST_POINTS + int(_MOST_MULTIPLICATIONS[dtype] / cost_per_point))


def run_trial(
    path: Path, net: Network, signature: ModelSignature, points: Floats, count: int, tol: float | None
) -> TrialErrors:
    """Compare the file with the network at the first `count` of `points`. Past `tol`, a point may be on a jump.

    Without `tol`, each column is held to the network's error bound, and in float64 to its term for rounding alone.
    That leaves out the rounding of the points.
    """
    x = points[:count]
    rounded_x = x.astype(signature.input_dtype)
    # Both run every neuron.
    plain_pass = net if net.info.dense else net.forward
    at_x = plain_pass(x).reshape(len(x), -1)
    at_rounded_x = at_x if (rounded_x == x).all() else net(rounded_x).reshape(at_x.shape)
    found = _run_file(path, net, signature, rounded_x)
    misplaced = np.count_nonzero(found[:, -1] != net.contains(rounded_x)) if signature.inside else 0
    found = found[:, : net.num_outputs]
    precision = float(np.finfo(found.dtype).eps)

    # With an index that skips neurons, all points are cheap.
    sizes = _sizes(at_x if net.index is None or net.info.dense else net(points), signature)
    if tol is None:
        assert net.error_budget is not None
        x = rounded_x.astype(float)
        expected = at_rounded_x
        budget = net.error_budget.of_cause("rounding") if found.dtype == np.float64 else net.error_budget
        # The bound of a constant column may be zero.
        last_digits = precision * _largest(expected) / sizes
        tols = np.maximum(budget.by_output / sizes, last_digits).clip(min=np.finfo(found.dtype).tiny)
    else:
        expected = at_x
        tols = np.full(len(sizes), tol)

    counted = ~on_jumps(net, x, found, expected, tols * sizes, precision)
    errors = _largest(np.where(counted, found - expected, 0.0))
    from_inputs = _largest((at_rounded_x - at_x) * counted)
    # The column that comes nearest to its tolerance, or has NaN.
    worst = np.argmax(errors / sizes / tols)
    return TrialErrors(
        absolute=float(errors.max()),
        relative=float(errors[worst] / sizes[worst]),
        tol=float(tols[worst]),
        from_inputs=float(from_inputs.max()),
        relative_from_inputs=float((from_inputs / sizes).max()),
        misplaced=int(misplaced),
    )


def _run_file(path: Path, net: Network, signature: ModelSignature, x: Floats) -> Floats:
    """All outputs of the file at x (n, d), side by side: (n, k), with one more column for `inside`."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ERRORS
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    # The dense form holds a whole layer for each point of a batch.
    num_batches = min(len(x), 1 + len(x) * max(net.hidden.widths) // _MOST_VALUES)
    batches = np.array_split(x, num_batches)
    return np.concatenate([np.column_stack(session.run(None, {signature.input: batch})) for batch in batches])


def _sizes(values: Floats, signature: ModelSignature) -> Floats:
    """(k,): for each column of `values`, (n,) or (n, k), the largest absolute entry of the output that it is in."""
    outputs = signature.outputs.values()
    sizes = np.maximum.reduceat(_largest(values), [columns.start for columns in outputs])
    # An output that is zero is held to the size of the largest.
    sizes[sizes == 0] = sizes.max() or 1.0
    return sizes.repeat([len(columns) for columns in outputs])


def _largest(values: Floats) -> Floats:
    """(k,): the largest absolute entry in each column of `values`, (n,) or (n, k)."""
    return np.asarray(abs(values).reshape(len(values), -1).max(axis=0), float)
