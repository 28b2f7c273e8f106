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
# onnxruntime's code for logging errors only.
_LOG_ERRORS = 3


class TrialErrors(NamedTuple):
    """The largest errors that a run met."""

    absolute: float
    #: Relative to the size of the output.
    relative: float
    #: Likewise, but only what rounding the points to the input's type causes.
    from_inputs: float
    #: At how many points the output `inside` differs from `net.contains`.
    misplaced: int


def trial_points(net: Network, box: Box | None) -> Floats:
    """(n, d): points in `box`, or where the network is meant to be used. They tell how large each output is."""
    count = min(max(_MOST_POINTS.values()), _FEWEST_POINTS + _MOST_VALUES // net.num_outputs)
    return sample_points(net, count, box)


def affordable_points(net: Network, dtype: str, dense: bool) -> int:
    """How many points the file may be run on."""
    cost_per_point = 1 + net.num_weights * (_DENSE_COST if dense else 1)
    return min(_MOST_POINTS[dtype], _FEWEST_POINTS + int(_MOST_MULTIPLICATIONS[dtype] / cost_per_point))


def run_trial(
    path: Path, net: Network, signature: ModelSignature, points: Floats, count: int, tol: float
) -> TrialErrors:
    """Compare the file with the plain pass at the first `count` of `points`. Past `tol`, a point may be on a jump."""
    x = points[:count]
    rounded_x = x.astype(signature.input_dtype)
    expected = net.forward(x).reshape(len(x), -1)
    found = _run_file(path, net, signature, rounded_x)
    misplaced = np.count_nonzero(found[:, -1] != net.contains(rounded_x)) if signature.inside else 0
    found = found[:, : net.num_outputs]

    # With an index, all points are cheap.
    sizes = _largest_by_output(expected if net.index is None else net(points), signature)
    # An output that is zero is held to the size of the largest.
    sizes[sizes == 0] = sizes.max() or 1.0

    allowed = tol * sizes.repeat([len(columns) for columns in signature.outputs.values()])
    counted = ~on_jumps(net, x, found, expected, allowed, float(np.finfo(found.dtype).eps))
    errors = _largest_by_output(np.where(counted, found - expected, 0.0), signature)
    from_inputs = _largest_by_output((net(rounded_x) - net(x)).reshape(counted.shape) * counted, signature)
    return TrialErrors(
        absolute=float(errors.max()),
        relative=float((errors / sizes).max()),
        from_inputs=float((from_inputs / sizes).max()),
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


def _largest_by_output(values: Floats, signature: ModelSignature) -> Floats:
    """(outputs,): the largest absolute entry of `values` (n,) or (n, k) among the columns of each output."""
    by_column = abs(values).reshape(len(values), -1).max(axis=0)
    return np.maximum.reduceat(by_column, [columns.start for columns in signature.outputs.values()])
