"""Each example asserts its own result."""

import runpy
import subprocess
import sys
from fractions import Fraction
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[1] / "examples"
# These train, or draw large pictures.
SLOW = {
    "approximation_rates",
    "draw_for_a_paper",
    "exact_boundary_values",
    "locate_sensor",
    "minimise_energy",
    "mlp_in_torch",
    "moving_nodes",
    "solution_operator",
    "trained_or_compiled",
}
EXAMPLES = [
    pytest.param(script, id=script.stem, marks=[pytest.mark.slow] if script.stem in SLOW else [])
    for script in sorted(FOLDER.glob("*.py"))
]


@pytest.mark.parametrize("script", EXAMPLES)
def test_example(script, tmp_path):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout


def test_the_kolmogorov_arnold_network():
    example = runpy.run_path(FOLDER / "kolmogorov_arnold_network.py")
    realisation, rho = example["realisation"], example["rho"]

    def saddle(x, y):
        return (1 + np.sin(3 * x) * np.cos(2 * y)) / 2

    # It has 9 steps, so these points lie on each of the five slopes between them, at their ends, and at the sides.
    layers = example["network_for"](saddle, 2.5, 0.125)
    coordinates = [Fraction(k, 90) for k in [0, *range(40, 51), 90]]
    for x, y in product(coordinates, repeat=2):
        assert abs(realisation(layers, [x, y]) - saddle(float(x), float(y))) <= 0.125

    median = example["median_layers"]()
    assert {realisation(median, values) for values in permutations(Fraction(k, 4) for k in range(5))} == {0.5}

    tiny = Fraction(1, 10**30)
    for joint in [0, *(layers[1][1][0] + np.arange(-1, 3, dtype=object))]:
        assert abs(rho(joint + tiny) - rho(joint - tiny)) < 1e-20
