"""Turn a solver's result file into an ONNX file, and evaluate that with onnxruntime alone."""

from pathlib import Path

import numpy as np
import onnxruntime

import fem2relu as f2r

result = f2r.read_function(Path(__file__).parents[1] / "meshes" / "result.vtu", ["T", "flux"])
export = f2r.to_onnx(f2r.compile(result), "result.onnx", inside=True)
print(f"{export.path}: {export.size:,} bytes, outputs {export.outputs}")

# This is all that the file's user needs: no mesh, no solver and no fem2relu.
session = onnxruntime.InferenceSession("result.onnx")
probes = np.array([[0.1, 0.5], [1.0, 0.25], [1.9, 0.9]])
temperature, flux = session.run(["T", "flux"], {"x": probes})

for probe, t, q in zip(probes, temperature[:, 0], flux, strict=True):
    print(f"at {probe}: T = {t:.3f}, flux = {q.round(3)}")

np.testing.assert_allclose(np.hstack([temperature, flux]), result(probes), atol=1e-9)
at_nodes = np.hstack(session.run(["T", "flux"], {"x": result.mesh.points}))
np.testing.assert_allclose(at_nodes, result.values, atol=1e-9)

# Away from the mesh the fields are zero. This output tells such a zero from a true one.
(inside,) = session.run(["inside"], {"x": np.array([[0.1, 0.5], [3.0, 0.5]])})
assert inside.tolist() == [True, False]
