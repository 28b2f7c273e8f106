"""Weights of the networks of degree 1."""

from collections.abc import Iterator
from functools import partial

import shapes

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table, seconds

PUBLISHED = [
    ("min trees, four neurons a pair", "locally convex", "grows with valence", "58", "our reimplementation"),
    ("He, Li, Xu, Zheng 2020", "locally convex", "5 on a grid", "27 on a grid", "our reimplementation"),
    ("Longo, Opschoor, Disch, Schwab, Zech 2023", "any", "8", "about 105", "ours, not checked against the paper"),
    ("Chen, Garudadri, Rao 2022", "any", "15", "626", "the authors' code, on 128 triangles"),
]


def _margin() -> Table:
    lshape, bracket = (f2r.read_mesh(shapes.MESHES / name) for name in ("lshape.msh", "bracket.msh"))
    cases = [
        ("lshape.msh", lshape, 1),
        ("lshape.msh", lshape, 3),
        ("lshape.msh, refined 4 times", lshape.refined(4), 1),
        ("2D grid", f2r.Mesh(*shapes.grid(300)), 1),
        ("2D random Delaunay", f2r.Mesh(*inputs.delaunay(100_000)), 1),
        ("bracket.msh", bracket, 1),
        ("bracket.msh", bracket, 2),
        ("bracket.msh, refined 3 times", bracket.refined(3), 1),
        ("3D grid", f2r.Mesh(*shapes.grid(46, 3)), 1),
        ("3D random Delaunay", f2r.Mesh(*inputs.delaunay(100_000, 3)), 1),
        ("3D random voxels", f2r.Mesh(*inputs.random_voxels(20)), 1),
    ]
    rows = []
    for name, mesh, degree in cases:
        u = f2r.interpolate(mesh, "sin(3*x) * cos(2*y)", degree)
        bare, wide = (f2r.compile(u, margin=margin) for margin in (0, None))
        times = [seconds(partial(f2r.compile, u, margin=margin)) for margin in (0, None)]
        x = inputs.in_cells(mesh.points, mesh.cells, 100_000)
        slowdown = seconds(partial(wide, x), budget=0.5) / seconds(partial(bare, x), budget=0.5)
        ratios = wide.num_weights / bare.num_weights, times[1] / times[0], slowdown
        rows.append((name, len(mesh.points), degree, bare.num_weights, *ratios))
    return Table(
        "What the margin costs",
        "Each ratio is the default over `margin=0`, for a smooth field. The margin has a node for each boundary node, "
        "so its share falls as the mesh grows. `net(x)` ran on 100,000 points inside the mesh.",
        ["mesh", "nodes", "degree", "weights, no margin", "weights", "time to compile", "time of net(x)"],
        rows,
    )


def tables() -> Iterator[Table]:
    cases = [
        ("2D grid", shapes.grid(300), "auto"),
        ("2D grid", shapes.grid(300), "fan"),
        ("2D random Delaunay", inputs.delaunay(100_000), "auto"),
        ("2D with holes", inputs.perforated(100_000), "auto"),
        ("2D graded by 3e6", shapes.graded(100_000, 1 / 3e6), "auto"),
        ("3D grid", shapes.grid(30, 3), "auto"),
        ("3D random Delaunay", inputs.delaunay(100_000, 3), "auto"),
        ("3D random voxels", inputs.random_voxels(20), "auto"),
    ]
    rows = []
    for name, (points, cells), construction in cases:
        u = inputs.function(points, cells)
        net = f2r.compile(u, construction=construction)
        sizes = net.num_layers, net.num_weights / len(points), net.num_weights / len(cells)
        rows.append((name, len(points), net.info.construction, *sizes, f2r.verify(net, u).max_error, net.error_bound))
    yield Table(
        "Networks of degree 1",
        "Weights are the non-zero entries of all matrices and biases. Nodal values are random in [−1, 1], and the "
        "error is the largest that `verify` met. Random Delaunay meshes have slivers on their hull, which set the "
        "error. The graded mesh pays a layer and more weights to split x at its finest cells.",
        ["mesh", "nodes", "construction", "layers", "weights a node", "weights a cell", "error", "estimate"],
        rows,
    )
    yield _margin()
    yield Table(
        "Published constructions, in 2D",
        "These figures were measured once, outside this repository, and `make bench` does not repeat them.",
        ["construction", "meshes", "layers", "weights a triangle", "measured with"],
        PUBLISHED,
    )
