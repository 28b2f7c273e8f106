"""net(x) and net.gradient(x) at degree 1, beside other ways to evaluate a finite-element function."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import shapes

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table, seconds, threads
from benchmarks.peers import PEERS

POINTS = 1_000_000
MESHES = {
    "2D, 1e4 nodes": lambda: inputs.delaunay(10_000),
    "2D, 5e5 nodes": lambda: inputs.delaunay(500_000),
    "2D, 1e5 nodes, graded by 3e6": lambda: shapes.graded(100_000, 1 / 3e6),
    "3D, 1e5 nodes": lambda: inputs.delaunay(100_000, 3),
    "2D, 1e5 nodes, with holes": lambda: inputs.perforated(150_000),
    "2D, 1e5 nodes, boundary layer": lambda: shapes.boundary_layer(1e-6, 1600, 64),
    "2D grid, 1e5 nodes, min trees": lambda: shapes.grid(316),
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
    costs = {name: 1e3 / rate(net, np.ascontiguousarray(x)) for name, x in sets.items()}
    first = next(iter(costs.values()))
    rows = [(name, cost, cost / first) for name, cost in costs.items()]
    return Table(
        "Order, and points outside", "`net(x)` on the mesh with holes.", ["points", "ns a point", "ratio"], rows
    )
