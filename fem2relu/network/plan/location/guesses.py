"""Choose where walks start and how many steps they take, by trying them on points that follow the cells."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.plan.location.cells import step
from fem2relu.network.plan.location.facet_tree import facet_tree
from fem2relu.network.plan.location.grids import boxes_by_bucket, bucket_centres, grid_over
from fem2relu.network.plan.location.lookup import bucket_at, descend
from fem2relu.network.plan.location.tables import ASK_TREE, NO_CELL, BucketGrid, CellGuesses, CellWalk
from fem2relu.network.plan.operations import NumpyOperations, Operations
from fem2relu.support.arrays import Floats, Ints

# More buckets shorten the walks, but each takes time to locate.
_BUCKETS_PER_CELL = 2
# A bucket with more centres of cells than this asks the tree, if there is one.
_CROWDED = 4
_TRIAL_POINTS = 2000
# Guesses are good if no more than this share of the walks fail to arrive.
_MOST_LOST = 0.005
# In steps: what it costs to gather some points and to put their results back.
_COST_OF_GATHERING = 3

_OPS = cast(Operations, NumpyOperations())


def planned_walk(
    mesh: SortedMesh, walk: CellWalk, centres: Floats, boxes: Floats, cost_of_list: int
) -> tuple[CellWalk, CellGuesses]:
    """The walk with its numbers of steps, and its guesses. To search a list costs as much as `cost_of_list` steps.

    `centres` are those of the mesh's cells, and `boxes` those of the margin's cells too.
    """
    rng = np.random.default_rng(0)
    corners = mesh.points[mesh.cells[rng.integers(len(mesh.cells), size=_TRIAL_POINTS)]]
    y = np.einsum("nk,nkj->jn", rng.dirichlet(np.ones(mesh.dim + 1), _TRIAL_POINTS), corners)
    # Each step makes a traced program longer.
    most_steps = 4 + 3 * mesh.dim
    trials = []
    for guesses in _ever_dearer_guesses(mesh, centres, boxes):
        trials.append((_shares_lost(walk, guesses, y, most_steps), guesses))
        if trials[-1][0][-1] <= _MOST_LOST:
            break
    lost, guesses = min(trials, key=lambda trial: trial[0][-1])

    def cost(steps: tuple[int, int]) -> float:
        first, further = steps
        return float(first + lost[first] * (further + _COST_OF_GATHERING) + lost[first + further] * cost_of_list)

    # Points on faces and in the margin need some further steps, even if the trial's do not.
    choices = [(first, total - first) for total in range(most_steps + 1) for first in range(1, total - mesh.dim)]
    first, further = min(choices, key=cost)
    return walk._replace(first_steps=first, further_steps=further), guesses


def _ever_dearer_guesses(mesh: SortedMesh, centres: Floats, boxes: Floats) -> Iterator[CellGuesses]:
    """A grid alone, then with a tree for its crowded buckets, and last with the tree for all."""
    grid = grid_over(boxes, _BUCKETS_PER_CELL * len(boxes))
    counts = _centres_by_bucket(grid, centres)
    # Where the tree will serve most cells, the grid need only serve the others.
    if (uncrowded := counts[counts <= _CROWDED].sum()) < len(centres) / 2:
        grid = grid_over(boxes, _BUCKETS_PER_CELL * max(uncrowded, len(boxes) / 8))
        counts = _centres_by_bucket(grid, centres)
    cells = np.append(mesh.locate(bucket_centres(grid)), NO_CELL).astype(np.int64)
    # A bucket whose centre is not in the mesh can only meet the mesh at its boundary, or the margin.
    outer = np.concatenate([mesh.boundary.cells, np.arange(len(mesh.cells), len(boxes))])
    near = boxes_by_bucket(grid, boxes[outer])
    beside = np.flatnonzero((cells < 0) & (near.sizes > 0))
    cells[beside] = outer[near.items[near.starts[beside]]]
    yield CellGuesses(grid, cells, None, None)

    tree, of_leaves = facet_tree(mesh, centres)
    yield CellGuesses(grid, np.where(counts > _CROWDED, ASK_TREE, cells), tree, of_leaves)
    yield CellGuesses(grid, np.where(cells >= 0, ASK_TREE, cells), tree, of_leaves)


def _centres_by_bucket(grid: BucketGrid, centres: Floats) -> Ints:
    """(buckets + 1,): how many of the centres lie in each."""
    return np.bincount(bucket_at(_OPS, grid, list(centres.T)), minlength=grid.size + 1)


def _shares_lost(walk: CellWalk, guesses: CellGuesses, y: Floats, steps: int) -> Floats:
    """(steps + 1,): the share of the points y, (m, n), that have not arrived after each number of steps."""
    cells: Ints = guesses.of_buckets[bucket_at(_OPS, guesses.grid, list(y))]
    if guesses.tree is not None and guesses.of_leaves is not None:
        from_tree = guesses.of_leaves[descend(_OPS, guesses.tree, list(y), np.zeros_like(cells))]
        cells = np.where(cells == ASK_TREE, from_tree, cells)
    counts = [len(cells)]
    for _ in range(steps):
        arrived, onward = step(_OPS, walk, list(y), cells)
        y, cells = y[:, ~arrived], onward[~arrived]
        counts.append(len(cells))
    return np.array(counts) / counts[0]
