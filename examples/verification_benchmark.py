"""Write a benchmark for network verifiers whose answers are known, and put it to OMLT with HiGHS.

The benchmark is one ONNX file and four VNN-LIB properties: just above and just below the exact maximum and minimum.
The solver sees only those files. Needs `pip install omlt highspy`.
"""

import logging
import re
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pyomo.environ as pyomo
from omlt import OmltBlock
from omlt.io import load_onnx_neural_network
from omlt.neuralnet import ReluBigMFormulation

import fem2relu as f2r

logging.getLogger("pyomo.core").setLevel(logging.ERROR)  # it warns that OMLT starts outside the box

mesh = f2r.Mesh([[0, 0], [1, 0], [1, 1], [0, 1], [0.6, 0.3]], [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]).refined()
net = f2r.compile(f2r.FEFunction(mesh, np.random.default_rng(0).uniform(-1, 1, len(mesh.points))))
box = [(0.15, 0.7), (0.2, 0.85)]

f2r.to_onnx(net, "field.onnx", dense=True)
properties = [
    f2r.to_vnnlib(net, f"{bound}_{'holds' if holds else 'fails'}.vnnlib", box, bound=bound, holds=holds)
    for bound, holds in product(("max", "min"), (True, False))
]


def solve(network_file, property_file):
    """Whether some input meets all of the file's assertions, as a mixed-integer program."""
    *sides, (relation, threshold) = re.findall(r"\(assert \(([<>]=) \w+ (\S+)\)\)", Path(property_file).read_text())
    bounds = dict(enumerate(np.reshape([float(number) for _, number in sides], (-1, 2)).tolist()))
    model = pyomo.ConcreteModel()
    model.net = OmltBlock()
    definition = load_onnx_neural_network(onnx.load(network_file), input_bounds=bounds)
    model.net.build_formulation(ReluBigMFormulation(definition))
    excess = model.net.outputs[0] - float(threshold)
    model.goal = pyomo.Objective(expr=excess if relation == ">=" else -excess, sense=pyomo.maximize)
    pyomo.SolverFactory("appsi_highs").solve(model)
    return "sat" if pyomo.value(model.goal) >= 0 else "unsat", pyomo.value(model.net.outputs[0])


for known in properties:
    answer, extremum = solve("field.onnx", known.path)
    print(f"{known.path}: known {known.expected} at {known.extremum:.6f}; HiGHS finds {answer} at {extremum:.6f}")
    assert answer == known.expected and abs(extremum - known.extremum) < 1e-5
