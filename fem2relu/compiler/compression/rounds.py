"""One round of the search: fresh samples in every cell, and passes of the kernels over them."""

from math import comb

import numpy as np

from fem2relu.compiler.compression.arrays import (
    AXES,
    CELLS,
    DRAWS,
    MOST_CELLS,
    NODES,
    Cavity,
    ChangingMesh,
    FitSamples,
    LocalFit,
    link_all,
)
from fem2relu.compiler.compression.sweeps import Remeshing, Sweep, sweep
from fem2relu.compiler.compression.target import INSET, Approximation, Target
from fem2relu.fem.bernstein_kernel import CORNERS, lattice, padded
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Bools, Floats, Ints

# A cell gets about this many samples for each of its coefficients, unless all together would pass the limit.
_SAMPLES_PER_COEFFICIENT = 11
_MOST_SAMPLES = 400_000
# With this concentration, more samples lie near faces, where errors are largest.
_NEAR_FACES = 0.5
# A cell is cut into bins, about so many along an edge for each degree. The worst witness of each is a sample.
_DIVISIONS_PER_DEGREE = 2
# So are all that came from the overlay, unless their error is below this.
_OF_NO_CONCERN = 0.7
# At most this share of a cell's samples lie on a lattice, which has the corners and points on all edges.
_ON_LATTICE = 0.85


class Round:
    """An approximation, ready to be changed. Errors are measured in units of `allowed`, (k,)."""

    def __init__(self, target: Target, start: Approximation, allowed: Floats, rng: np.random.Generator) -> None:
        self._degree = start.degree
        self._flat = target.flat
        self._rng = rng
        samples, homes = _samples(target, start, 1 / np.where(allowed > 0, allowed, 1.0), rng)
        mesh = _with_spare_rows(start)
        mesh.counts[DRAWS] = rng.integers(1 << 40)
        link_all(mesh, samples, homes)
        self._work = Remeshing(
            mesh=mesh,
            samples=samples,
            cavity=Cavity.empty(),
            fit=LocalFit.empty(start.dim, start.degree, len(allowed)),
            field=target.tables,
            is_changed=np.zeros(len(mesh.first_corner), bool),
            neighbours=np.empty(CORNERS * MOST_CELLS, np.int64),
        )

    @property
    def errors(self) -> Floats:
        """(samples,): the present error of each."""
        samples = self._work.samples
        return np.maximum.reduce(list((abs(samples.residuals) * samples.scales).T))

    @property
    def pass_cost(self) -> int:
        """About the multiplications of one pass."""
        return self._work.samples.values.size * self._work.fit.basis.shape[1] * self._work.mesh.cells.shape[1]

    def run(self, operation: int, squarings: int, threshold: float = 0.0) -> int:
        """One pass over all nodes. Returns how often the operation was made. See `Sweep`."""
        self._work.is_changed[:] = False
        order = np.arange(self._work.mesh.counts[NODES])
        task = Sweep(operation, squarings, float(threshold), self._flat)
        return sweep(self._work, task, order if self._rng.random() < 0.5 else order[::-1].copy())

    def result(self) -> Approximation:
        """The approximation as it is now, in arrays of its own."""
        mesh = self._work.mesh
        cells = np.flatnonzero(mesh.cells[: mesh.counts[CELLS], 0] >= 0)
        is_used = mesh.first_corner >= 0
        numbers = np.cumsum(is_used) - 1
        nodes = mesh.nodes.take(np.flatnonzero(is_used))
        return Approximation(nodes, numbers[mesh.cells[cells]], self._degree, mesh.coefficients[cells])


def _with_spare_rows(start: Approximation) -> ChangingMesh:
    """A copy with empty lists. The spare rows repeat the first."""
    counts = np.array([len(start.nodes.points), len(start.cells), 0])
    node_rows, cell_rows = (np.append(np.arange(n), np.zeros(_with_spare(n) - n, int)) for n in counts[:2])
    return ChangingMesh(
        nodes=start.nodes.take(node_rows),
        cells=start.cells[cell_rows],
        coefficients=start.coefficients[cell_rows],
        first_corner=np.full(len(node_rows), -1),
        next_corner=np.empty(CORNERS * len(cell_rows), np.int64),
        previous_corner=np.empty(CORNERS * len(cell_rows), np.int64),
        counts=counts,
    )


def _samples(target: Target, start: Approximation, scales: Floats, rng: np.random.Generator) -> tuple[FitSamples, Ints]:
    """Points all over each cell and the witnesses that matter, with empty lists. Also the cell of each."""
    polynomials = start.polynomials()
    barycentric = _sample_coordinates(start, rng)
    x = (barycentric @ polynomials.corners).reshape(-1, start.dim)
    hosts = target.start.mesh.locate(x).astype(np.int64)
    inside = np.flatnonzero(hosts >= 0)
    homes = inside // barycentric.shape[1]
    x = x[inside]
    hosts = hosts[inside]
    values = target.values(hosts, x)

    mesh = SortedMesh(start.points, start.cells)
    located = mesh.locate(target.witnesses)
    witnesses = np.flatnonzero(located >= 0)
    cells = mesh.cell_order[located[witnesses]].astype(np.int64)
    misfits = target.witness_values[witnesses] - polynomials.values(cells, target.witnesses[witnesses])
    errors = (abs(misfits) * scales).max(axis=1)
    divisions = _DIVISIONS_PER_DEGREE * start.degree + 1
    places = coordinates(polynomials.frames, cells, target.witnesses[witnesses])[:, 1:] * divisions
    bins = np.ravel_multi_index((cells, *places.astype(int).T), (len(start.cells), *[divisions] * start.dim), "clip")
    is_kept = _is_worst_of_bin(bins, errors)
    from_overlay = witnesses >= len(target.start.mesh.points)
    is_kept |= from_overlay & (errors > _OF_NO_CONCERN)
    witnesses = witnesses[is_kept]
    count = len(x) + len(witnesses)
    samples = FitSamples(
        x=padded(np.vstack([x, target.witnesses[witnesses]]), AXES),
        values=np.vstack([values, target.witness_values[witnesses]]),
        residuals=np.vstack([values - polynomials.values(homes, x), misfits[is_kept]]),
        hosts=np.append(hosts, np.full(len(witnesses), -1)),
        scales=scales,
        first=np.full(_with_spare(len(start.cells)), -1),
        following=np.empty(count, np.int64),
    )
    return samples, np.append(homes, cells[is_kept])


def _sample_coordinates(start: Approximation, rng: np.random.Generator) -> Floats:
    """(cells, samples, d + 1): the finest lattice that can be afforded, and random points for the rest."""
    count, size, _ = start.coefficients.shape
    corners = start.dim + 1
    fewest = 1 if start.degree == 1 else 2 * size
    samples = int(np.clip(_MOST_SAMPLES // count, fewest, _SAMPLES_PER_COEFFICIENT * size))
    degrees = [degree for degree in range(2, samples) if comb(degree + start.dim, start.dim) <= _ON_LATTICE * samples]
    even = lattice(start.dim, degrees[-1]) if degrees else np.empty((0, corners))
    scattered = rng.dirichlet(np.full(corners, _NEAR_FACES), (count, samples - len(even)))
    barycentric = np.concatenate([np.broadcast_to(even, (count, *even.shape)), scattered], axis=1)
    return barycentric + INSET * (1 / corners - barycentric)


def _with_spare(count: int) -> int:
    """Rows for this many nodes or cells, and for all that the splits of a round may add."""
    return 2 * count + MOST_CELLS


def _is_worst_of_bin(bins: Ints, errors: Floats) -> Bools:
    """Marks the entry with the largest error in each bin."""
    # The fraction lies in (0, ½], so this sorts by bin, and within one by falling error.
    order = np.argsort(bins + 1 / (2 + errors))
    is_worst = np.ones(len(order), bool)
    is_worst[order[1:]] = np.diff(bins[order]) > 0
    return is_worst
