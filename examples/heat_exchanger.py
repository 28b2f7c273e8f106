"""From the sweep of a heat exchanger's fin to an ONNX model and a C file, which give its temperature at any flow."""

import subprocess
from pathlib import Path

import numpy as np
import onnxruntime

import fem2relu as f2r

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "fin.h"

int main(int count, char **words)
{
    double x[FIN_INPUTS], value, slopes[FIN_INPUTS];
    unsigned char inside;
    if (count != 1 + FIN_INPUTS)
        return 2;
    for (int j = 0; j < FIN_INPUTS; j++)
        x[j] = atof(words[1 + j]);
    fin_inside(1, x, &inside);
    if (!inside)
        return 1;
    fin_evaluate(1, x, &value);
    fin_gradient(1, x, slopes);
    printf("%.17g %.17g %s\n", value, slopes[2], fin_input_names[2]);
    return 0;
}
"""

problem = f2r.read_problem(Path(__file__).with_suffix(".toml"))
net = f2r.sweep(problem.solve, problem.ranges, **problem.sampling, **problem.network)
print(f"{net.info.reason}, in {net.num_weights:,} weights, with the inputs {net.input_names}")
print(f"The bound is {net.error_bound:.1e} K, and the leave-one-out error {net.info.leave_one_out:.1e} of the field.")

# The user of either file needs no mesh, no solver and no fem2relu. First ONNX, at a flow that was never solved for.
f2r.to_onnx(net, "fin.onnx", inside=True)
truth = problem.solve(h_air=37, h_water=23_000)
x = np.hstack([truth.mesh.points, np.tile([37, 23_000], (len(truth.mesh.points), 1))])
temperatures, inside = onnxruntime.InferenceSession("fin.onnx").run(None, {"x": x})
error = abs(temperatures[:, 0] - truth.values).max()
print(f"ONNX: from {temperatures.min():.2f} to {temperatures.max():.2f} °C, within {error:.3f} K of a new solve")
assert inside.all() and error < net.info.leave_one_out * np.ptp(truth.values)

# Then C, as in a controller. It also tells what more air would do, and refuses a flow that the sweep did not cover.
Path("probe.c").write_text(PROGRAM)
subprocess.run(["cc", "-std=c99", "-O1", "probe.c", f2r.to_c(net, "fin.c").path, "-o", "probe"], check=True)
reading = subprocess.run(["./probe", "1.9", "0.9", "37", "23000"], capture_output=True, text=True, check=True)
value, slope, name = reading.stdout.split()
print(f"C: {float(value):.2f} °C near a corner, which changes by {float(slope):.3f} K for each unit of {name}")
assert abs(float(value) - net([[1.9, 0.9, 37, 23_000]])[0]) < 1e-9 and float(slope) < 0
assert subprocess.run(["./probe", "1.9", "0.9", "150", "23000"]).returncode == 1
