"""Networks with faults for a proof to find, and the largest error at samples, which its bound must not fall below."""

from fractions import Fraction

import numpy as np

import fem2relu as f2r
from fem2relu import calculus


def with_spike(net, centre, radius, height):
    """The layers of net + height · ρ(1 − |x − centre|₁ / radius)."""
    axes = np.vstack([np.eye(len(centre)), -np.eye(len(centre))])
    spike = [(axes, -axes @ centre), (np.full((1, len(axes)), -1 / radius), 1.0), ([[height]], 0.0)]
    return f2r.Network(calculus.add(f2r.Network(net.layers), f2r.Network(spike)).layers)


def with_random_spike(net, u, rng):
    """A network with a spike of radius 1e-9 to 1 in a cell, on a face or at a node, and the place of its top."""
    cell = rng.integers(len(u.mesh.cells))
    corners = u.mesh.dim + 1
    barycentric = np.zeros(corners)
    face = rng.permutation(corners)[: rng.integers(1, corners + 1)]
    barycentric[face] = rng.dirichlet(np.ones(len(face)))
    centre = barycentric @ u.mesh.points[u.mesh.cells[cell]]
    height = rng.choice([-1, 1]) * 10 ** rng.uniform(-5, 0)
    return with_spike(net, centre, 10 ** rng.uniform(-9, 0), height), (cell, barycentric)


def with_changed_weight(net, rng):
    """The layers with one weight or bias moved by 1e-9 to 1, or by that share of itself."""
    layers = [(layer.weight.copy(), layer.bias.copy(), layer.activation) for layer in net.layers]
    weight, bias, _ = layers[rng.integers(len(layers))]
    entries = weight.data if weight.nnz and rng.random() < 0.7 else bias
    chosen = rng.integers(len(entries))
    entries[chosen] += rng.choice([-1, 1]) * 10 ** rng.uniform(-9, 0) * rng.choice([1, entries[chosen]])
    return f2r.Network(layers)


def sampled_error(net, u, rng, count=2000):
    """The exact error at the worst, by the plain pass, of random points at all distances from faces."""
    cells = rng.integers(len(u.mesh.cells), size=count)
    barycentric = rng.random((count, u.mesh.dim + 1)) ** rng.choice([1, 4, 30], (count, 1))
    barycentric /= barycentric.sum(axis=1, keepdims=True)
    nodes = u.mesh.cells[cells]
    x = np.einsum("nc,ncd->nd", barycentric, u.mesh.points[nodes])
    worst = abs(net.forward(x) - (barycentric * u.values[nodes]).sum(axis=1)).argmax()
    return exact_error(net, u, cells[worst], barycentric[worst])


def exact_error(net, u, cell, barycentric):
    """|net − u| in fractions at one place, for a scalar field of degree 1."""
    exact = np.vectorize(Fraction, otypes=[object])
    weights = exact(barycentric) / exact(barycentric).sum()
    values = weights @ exact(u.mesh.points[u.mesh.cells[cell]])
    for weight, bias, activation in net.layers:
        sums = exact(bias)
        terms = weight.tocoo()
        for row, column, entry in zip(terms.row, terms.col, terms.data, strict=True):
            if values[column]:
                sums[row] += Fraction(entry) * values[column]
        values = np.maximum(sums, 0) if activation == "relu" else sums
    return abs(values[0] - weights @ exact(u.values[u.mesh.cells[cell]]))
