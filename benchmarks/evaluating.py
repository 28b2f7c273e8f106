"""net(x) and net.gradient(x), beside other ways to evaluate a finite-element function."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import shapes
from cell_shapes import cell_arrays, cell_mesh

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table, seconds, threads
from benchmarks.peers import PEERS, vtk_probe

POINTS = 1_000_000
MESHES = {
    "2D, 1e4 nodes": lambda: inputs.delaunay(10_000),
    "2D, 5e5 nodes": lambda: inputs.delaunay(500_000),
    "2D, 1e5 nodes, graded by 3e6": lambda: shapes.graded(100_000, 1 / 3e6),
    "3D, 1e5 nodes": lambda: inputs.delaunay(100_000, 3),
    "2D, 1e5 nodes, with holes": lambda: inputs.perforated(150_000),
    "2D, 1e5 nodes, boundary layer": lambda: shapes.boundary_layer(1e-6, 1600, 64),
    "2D grid, 1e5 nodes, min trees": lambda: shapes.grid(316),
    "2D grid, 1e3 nodes": lambda: shapes.grid(30),
    "2D channel, 5e4 nodes, graded at two walls": lambda: inputs.channel(220),
}
#: (shape, boxes along each axis, how far the nodes move as a share of a box)
Q1_MESHES = {
    "Q1, parallelograms": ("quad", 300, 0),
    "Q1, distorted quads": ("quad", 300, 0.2),
    "Q1, parallelepipeds": ("hexahedron", 22, 0),
    "Q1, warped hexahedra": ("hexahedron", 22, 0.08),
    "Q1, strongly warped hexahedra": ("hexahedron", 16, 0.2),
}


def rate(evaluate, x):
    """Million points a second. What would take over 3 s is timed on fewer points."""
    evaluate(x[:100])
    count = int(min(len(x), 3 * 2000 / seconds(partial(evaluate, x[:2000]), most=1)))
    return count / seconds(partial(evaluate, x[:count]), budget=3) / 1e6


def latency(evaluate, x):
    """Microseconds for 100 points, with other points in each of 50 calls."""
    return seconds(lambda: [evaluate(batch) for batch in x[:5000].reshape(50, 100, -1)], budget=0.5) / 50 * 1e6


def tables() -> Iterator[Table]:
    inputs.warm_up()
    many, few = [], []
    for name, make in MESHES.items():
        points, cells = make()
        u, x = inputs.function(points, cells), inputs.in_cells(points, cells, POINTS)
        net = f2r.compile(u)
        peers = {peer: build(points, cells, np.array(u.values)) for peer, build in PEERS[u.mesh.dim].items()}
        for peer, evaluate in peers.items():
            assert np.median(abs(evaluate(x[:500]) - net(x[:500]))) < 1e-9, peer
        best, fastest = max((rate(evaluate, x), peer) for peer, evaluate in peers.items())
        net(x)  # The first call derives the pieces.
        one = rate(net, x)
        with threads(2):
            two = rate(net, x)
        many.append((name, one, fastest, best, one / best, two / one, rate(net.gradient, x)))
        least, quickest = min((latency(evaluate, x), peer) for peer, evaluate in peers.items())
        few.append((name, own := latency(net, x), quickest, least, least / own))
    yield Table(
        "A million points",
        "Million points a second, for points in random order that follow the cells. The peers are numba_celltree, "
        "VTK's probe filter with a static locator and matplotlib's triangle interpolator; in 3D only VTK. Each keeps "
        "its search structure between calls.",
        ["mesh", "`net(x)`", "fastest peer", "its rate", "ratio", "gain from two threads", "`net.gradient(x)`"],
        many,
    )
    yield Table(
        "A hundred points",
        "Microseconds a call, with other points in each call.",
        ["mesh", "`net(x)`", "fastest peer", "its time", "ratio"],
        few,
    )
    yield outside()
    yield other_cells()


def outside() -> Table:
    points, cells = inputs.perforated(150_000)
    net, raster = f2r.compile(inputs.function(points, cells)), inputs.raster(1000)
    inside = net.contains(raster)
    sets = {
        "raster, only its points inside": raster[inside],
        f"raster over the bounding box, {1 - inside.mean():.0%} outside": raster,
        "random order, inside": inputs.in_cells(points, cells, POINTS),
        "far outside": raster + 2,
    }
    net(raster)  # The first call derives the pieces.
    costs = {name: 1e3 / rate(net, np.ascontiguousarray(x)) for name, x in sets.items()}
    first = next(iter(costs.values()))
    rows = [(name, cost, cost / first) for name, cost in costs.items()]
    return Table(
        "Order, and points outside", "`net(x)` on the mesh with holes.", ["points", "ns a point", "ratio"], rows
    )


def other_cells() -> Table:
    rows = [_beside_vtk("P2, triangles", *p2_field(*inputs.delaunay(10_000)))]
    for name, (shape, boxes, jitter) in Q1_MESHES.items():
        rows.append(_beside_vtk(name, *q1_field(shape, boxes, jitter)))
    return Table(
        "Degree 2, quads and hexahedra",
        "Million points a second, for a million points in random order and a smooth field, compiled with the "
        "defaults. VTK's probe filter has the same cells: quadratic triangles, quads or hexahedra.",
        ["field", "cells", "construction", "`net(x)`", "VTK", "ratio"],
        rows,
    )


def smooth(x):
    return np.sin(3 * x).prod(axis=1)


def p2_field(points, cells):
    """The function, and the points and cells of its quadratic triangles."""
    edges, numbers = np.unique(np.sort(cells[:, [[0, 1], [1, 2], [2, 0]]]).reshape(-1, 2), axis=0, return_inverse=True)
    nodes = np.vstack([points, points[edges].mean(axis=1)])
    u = f2r.interpolate(f2r.Mesh(points, cells), "sin(3 * x) * sin(3 * y)", degree=2)
    return u, nodes, np.hstack([cells, len(points) + numbers.reshape(-1, 3)])


def q1_field(shape, boxes, jitter):
    """The function on a grid of quads or hexahedra, and its points and cells."""
    points, cells = cell_arrays(shape, 4 if shape == "quad" else 8, boxes, jitter=jitter, notch=False)
    return f2r.CellFunction(cell_mesh(shape, points, cells), [smooth(points)[cells]]), points, cells


def _beside_vtk(name, u, points, cells):
    net, probe = f2r.compile(u), vtk_probe(points, cells, smooth(points))
    x = inputs.in_cells(points, cells, POINTS)
    assert np.median(abs(probe(x[:500]) - net(x[:500]))) < 1e-5, name
    net(x)  # So many points load kernels that fewer do not.
    own, peer = rate(net, x), rate(probe, x)
    return name, len(cells), net.info.construction, own, peer, own / peer
