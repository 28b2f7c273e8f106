"""Save what a user of one release might have saved: `python save_fixtures.py FOLDER`, with that release installed.

The files are written once, when a format version is released, and never again. Each network stands for a polynomial
that its mesh holds exactly, so `test_released.py` compares with closed forms.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import fem2relu as f2r
from fem2relu import calculus

sys.path.insert(0, str(Path(__file__).parents[1]))
import shapes

PLANE = "1 + 2*x + 3*y"


def compiled(arrays, formula, degree=1, names=None, **options):
    return f2r.compile(f2r.interpolate(f2r.Mesh(*arrays), formula, degree, names=names), **options)


def networks():
    line = compiled(shapes.grid(4, 1), "1 + 2*x")
    return {
        "one_layer": line,
        "min_trees": compiled(shapes.grid(2), PLANE),
        "fans": compiled(shapes.lshape(2), PLANE, names=["T"]),
        "split_input": compiled(shapes.graded(60, 1e-9), PLANE),
        "maxima": compiled(shapes.HARD["crossed bricks"](), f"{PLANE} + 4*z"),
        "degree_2": compiled(shapes.grid(1), ["x*y", "x*x"], 2, ["u", "v"], tol=1e-6),
        "degree_2_exact": compiled(shapes.grid(1), "x*y", 2, activation="relu2"),
        "embedded": calculus.full_parallel(line, compiled(shapes.grid(1), PLANE)),
        "square": calculus.square(8),
    }


def save_modules(nets, folder):
    fans = nets["fans"]
    modules = {
        "fixed": f2r.to_torch(fans),
        "values": f2r.to_torch(fans, trainable="values"),
        "all": f2r.to_torch(fans, trainable="all"),
        "dense": f2r.to_torch(nets["degree_2_exact"], dense=True),
    }
    for name, module in modules.items():
        torch.save(module, folder / f"module_{name}.pt")
        torch.save(module.state_dict(), folder / f"state_{name}.pt")
    points = torch.from_numpy(np.array([[-0.5, 0.25], [0.3, -0.6]]))
    program = torch.export.export(modules["fixed"], (points,), dynamic_shapes=[{0: torch.export.Dim("points")}])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names folders of the machine that exports
    torch.export.save(program, folder / "program.pt2")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    nets = networks()
    for name, net in nets.items():
        f2r.save(net, folder / f"{name}.safetensors")
    save_modules(nets, folder)
