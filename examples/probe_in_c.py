"""Turn a solver's result file into C, and read a probe from a C program that knows nothing of meshes."""

import subprocess
from pathlib import Path

import numpy as np

import fem2relu as f2r

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "temperature.h"

int main(int count, char **words)
{
    double x[TEMPERATURE_INPUTS], value, slope[TEMPERATURE_INPUTS];
    unsigned char inside;
    if (count != 3)
        return 2;
    x[0] = atof(words[1]);
    x[1] = atof(words[2]);
    temperature_inside(1, x, &inside);
    if (!inside)
        return 1;
    temperature_evaluate(1, x, &value);
    temperature_gradient(1, x, slope);
    printf("%.17g %.17g %.17g\n", value, slope[0], slope[1]);
    return 0;
}
"""

field = f2r.read_function(Path(__file__).parents[1] / "meshes" / "result.vtu", "T")
written = f2r.to_c(f2r.compile(field), "temperature.c")
Path("probe.c").write_text(PROGRAM)
subprocess.run(["cc", "-std=c99", "-O2", "probe.c", written.path, "-o", "probe"], check=True)

reading = subprocess.run(["./probe", "1.01", "0.26"], capture_output=True, text=True, check=True).stdout
value, *slope = map(float, reading.split())
print(f"at (1.01, 0.26): T = {value:.3f}, with the gradient ({slope[0]:.3f}, {slope[1]:.3f})")

np.testing.assert_allclose(value, field([[1.01, 0.26]]), rtol=1e-12)
np.testing.assert_allclose([slope], field.gradient([[1.01, 0.26]]), rtol=1e-9)
assert subprocess.run(["./probe", "3", "0.5"]).returncode == 1
