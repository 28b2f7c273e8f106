"""Weights of the networks of degree 1."""

from collections.abc import Iterator

import shapes

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table

PUBLISHED = [
    ("min trees, four neurons a pair", "locally convex", "grows with valence", "58", "our reimplementation"),
    ("He, Li, Xu, Zheng 2020", "locally convex", "5 on a grid", "27 on a grid", "our reimplementation"),
    ("Longo, Opschoor, Disch, Schwab, Zech 2023", "any", "8", "about 105", "ours, not checked against the paper"),
    ("Chen, Garudadri, Rao 2022", "any", "15", "626", "the authors' code, on 128 triangles"),
]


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
    yield Table(
        "Published constructions, in 2D",
        "These figures were measured once, outside this repository, and `make bench` does not repeat them.",
        ["construction", "meshes", "layers", "weights a triangle", "measured with"],
        PUBLISHED,
    )
