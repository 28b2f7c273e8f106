"""Turn a solver's result into a float32 MLP by one command, and run that with onnxruntime alone."""

import subprocess
import sys
from pathlib import Path

import meshio
import numpy as np
import onnxruntime

RESULT = Path(__file__).parents[1] / "meshes" / "result.vtu"
options = ["--field", "T", "--construction", "mlp", "--dtype", "float32", "-o", "T.onnx"]
subprocess.run([sys.executable, "-m", "fem2relu", "compile", RESULT, *options], check=True)

# This is all that the file's user needs. On a GPU, the provider is ("CUDAExecutionProvider", {"use_tf32": 0}).
session = onnxruntime.InferenceSession("T.onnx", providers=["CPUExecutionProvider"])
probes = np.array([[0.1, 0.5], [1.0, 0.25], [1.9, 0.9]], np.float32)
(temperatures,) = session.run(["T"], {"x": probes})
for probe, (temperature,) in zip(probes, temperatures, strict=True):
    print(f"at {probe}: T = {temperature:.3f}")

# At the nodes it gives the solver's values, as another reader finds them in the file.
file = meshio.read(RESULT)
(at_nodes,) = session.run(["T"], {"x": file.points[:, :2].astype(np.float32)})
expected = file.point_data["T"]
assert abs(at_nodes[:, 0] - expected).max() < 2e-6 * abs(expected).max()
assert "fem2relu" not in sys.modules
