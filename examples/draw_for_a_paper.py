"""Draw for_a_paper.png: convergence with reference slopes, linear regions, and the degrees of an hp mesh."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import fem2relu as f2r

figure = Figure(figsize=(12, 7.6), layout="constrained")
axes = figure.subplot_mosaic([["convergence", "compiled", "random"], ["degrees"] * 3])
lshape = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "lshape.msh")

square = f2r.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]])
exact = "sin(3*x) * exp(y)"
meshes = [square.refined(levels) for levels in (3, 4, 5, 6)]
series = {f"P{p}": [f2r.compile(f2r.interpolate(mesh, exact, p), margin=0) for mesh in meshes] for p in (1, 2)}
f2r.plot(series, reference=exact, norm="l2", slopes=[-1, -3 / 2], ax=axes["convergence"])
for p, line in zip((1, 2), axes["convergence"].lines, strict=False):
    slope = np.polyfit(*np.log(line.get_data()), 1)[0]
    assert abs(slope + (p + 1) / 2) < 0.15

compiled = f2r.compile(f2r.solve(lshape, source=1, dirichlet="x*y"))
f2r.plot(compiled, "regions", box=[(-1.2, 1.2)] * 2, ax=axes["compiled"])

rng = np.random.default_rng(0)
widths = 2, 16, 16, 1
layers = [(rng.normal(size=(rows, columns)), rng.normal(size=rows)) for columns, rows in pairwise(widths)]
f2r.plot(f2r.Network(layers), "regions", box=[(-1.2, 1.2)] * 2, ax=axes["random"])
for name, text in ("compiled", "a compiled network"), ("random", "a random MLP"):
    axes[name].set_title(f"{text}: {axes[name].get_title()}", fontsize="medium")

f2r.plot(f2r.solve_hp(lshape, 9, source=1, dirichlet=0), "degrees", ax=axes["degrees"])
figure.savefig("for_a_paper.png", dpi=110, bbox_inches="tight")

# A palette keeps the file small.
picture = Image.open("for_a_paper.png").convert("RGB")
picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=8).save("for_a_paper.png", optimize=True)
print("Wrote for_a_paper.png")
