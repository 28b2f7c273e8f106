"""Running a written file in onnxruntime, beside the network that it was made from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from fem2relu.backends.onnx.model import Ports
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats

MAX_VALUES = 1 << 22


class Trial(NamedTuple):
    max_error: float
    #: The largest error of an output over its size, and what rounding the points alone would make that.
    relative_error: float
    from_inputs: float


def run_trial(path: Path, net: Network, ports: Ports, points: Floats, count: int) -> Trial:
    """Compare with the plain pass at the first `count` points. All points tell how large each output is."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    x = points[:count]
    given, expected = x.astype(ports.input_dtype), net.forward(x).reshape(len(x), -1)
    # The dense form holds a whole layer for each point of a batch.
    batches = np.array_split(given, min(len(x), 1 + len(x) * max(net.hidden.widths) // MAX_VALUES))
    found = np.concatenate([np.hstack(session.run(None, {ports.input: batch})) for batch in batches])
    starts = [columns.start for columns in ports.outputs.values()]

    def largest(values: Floats) -> Floats:
        return np.maximum.reduceat(abs(values).reshape(len(values), -1).max(axis=0), starts)

    sizes, errors = largest(expected if net.index is None else net(points)), largest(found - expected)
    sizes[sizes == 0] = sizes.max() or 1.0
    from_inputs = largest(net(given) - net(x)) / sizes
    return Trial(float(errors.max()), float((errors / sizes).max()), float(from_inputs.max()))
