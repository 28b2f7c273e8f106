"""Draw overview.png, the picture in the README: a mesh, two of its hats, the compiled solution and its error."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import fem2relu as f2r

mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "plate.msh")
u = f2r.solve(mesh, source=8, dirichlet={"left": 1, "holes": 0})
net = f2r.compile(u)

figure = Figure(figsize=(10, 5), layout="constrained")
axes = figure.subplot_mosaic([["mesh", "mesh", "field", "field"], ["inner", "rim", "error", "error"]])
f2r.plot(mesh, ax=axes["mesh"])
f2r.plot(net, ax=axes["field"])
f2r.plot(net, "hat", node=300, ax=axes["inner"])
f2r.plot(net, "hat", node=mesh.boundary("holes")[2, 0], ax=axes["rim"])
f2r.plot(net, "error", reference=u, ax=axes["error"])
titles = {
    "mesh": f"the mesh: {axes['mesh'].get_title()}",
    "field": f"a ReLU network of {net.num_layers} layers and {net.num_weights:,} weights",
    "inner": "one neuron is one hat",
    "rim": "at a hole, with its collar",
    "error": "the network less the finite-element solution",
}
for name, ax in axes.items():
    ax.set_title(titles[name], fontsize="medium")
    ax.set_axis_off()
for name in "inner", "rim":
    axes[name].images[0].colorbar.remove()
figure.savefig("overview.png", dpi=120)

# A palette keeps the file small.
picture = Image.open("overview.png").convert("RGB")
picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=8).save("overview.png", optimize=True)
assert f2r.verify(net, u).ok
print("Wrote overview.png")
