"""Draw overview.png, the picture in the README: a mesh, the compiled solution, its layers and its error."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import fem2relu as f2r

mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "plate.msh")
u = f2r.solve(mesh, source=8, dirichlet={"left": 1, "holes": 0})
net = f2r.compile(u)

figure = Figure(figsize=(10, 5), layout="constrained")
axes = figure.subplots(2, 2).ravel()
f2r.plot(mesh, ax=axes[0])
f2r.plot(net, ax=axes[1])
f2r.plot(net, "sparsity", ax=axes[2])
f2r.plot(net, "error", reference=u, ax=axes[3])
axes[0].set_title(f"the mesh: {axes[0].get_title()}", fontsize="medium")
axes[1].set_title(f"a ReLU network of {net.num_layers} layers and {net.num_weights:,} weights", fontsize="medium")
for ax in axes[[0, 1, 3]]:
    ax.set_axis_off()
figure.savefig("overview.png", dpi=130)

# A palette keeps the file small.
Image.open("overview.png").convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
    "overview.png", optimize=True
)
assert f2r.verify(net, u).ok
