"""One pass of an operation over all nodes of a mesh. See `cavity` for the operations and `minimax` for the errors."""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.compression.arrays import (
    AXES,
    CELLS,
    MOST_CELLS,
    NEW,
    NODES,
    OLD,
    PLANES,
    SAMPLES,
    UNKNOWNS,
    Cavity,
    ChangingMesh,
    FitSamples,
    LocalFit,
    draw,
)
from fem2relu.compiler.compression.cavity import build_cone, find_walls, gather, push_outside_walls
from fem2relu.compiler.compression.field_values import FieldTables
from fem2relu.compiler.compression.local_fit import commit, set_up
from fem2relu.compiler.compression.minimax import AFRESH, FROM_LAST, FROM_OLD, improve, old_errors
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.jit import inlined, kernel, outlined

#: The operations. The first changes only the coefficients.
REFIT, MOVE, SWAP, COLLAPSE, SPLIT = range(5)

# A collapse may push the boundary out by this share of its edge. So corners stay, and a round hole keeps seven sides.
_STEEPEST_GROWTH = 0.4
# The most cells at a node that a collapse may leave, by the number of corners. More make the local fits slow.
_MOST_AT_A_NODE = (0, 0, 2, 12, 64)
# A node tries to collapse along so many of its edges.
_EDGES_TRIED = 3
# With fewer samples for each unknown, a fit says little of the error between them.
_SAMPLES_PER_UNKNOWN = 1.5
# Newton steps after the first fit of new cells.
_NEWTON_STEPS = 3
# They lower the largest error by less than this factor, so a fit that is further off is given up.
_HOPELESS = 2.0
# Above this error Newton's method only creeps, so a refit starts afresh.
_FAR_OFF = 1.3
# The share of an edge by which a node moves grows on success, and shrinks on failure, within these limits.
_LEAST_STEP = 0.01
_LARGEST_STEP = 0.4
# A split leaves at least this share of the edge on either side.
_LEAST_SPLIT = 0.2
# It is needed, so its cells may have this share of the quality that others must.
_SPLIT_QUALITY = 1 / 256
# Flat cells would pin their nodes. So each cell of a split lowers the quality that its nodes ask for by this factor.
_RELAXATION = 0.8


class Sweep(NamedTuple):
    """What one pass does."""

    operation: int
    #: The objective is the sum of the errors to the power 2^squarings.
    squarings: int
    #: A collapse must stay below this error. All else is done only at nodes whose cells have a larger one.
    threshold: float
    #: A point this near to the plane of a boundary facet lies in it.
    flat: float


class Remeshing(NamedTuple):
    """All that the kernel works in."""

    mesh: ChangingMesh
    samples: FitSamples
    cavity: Cavity
    fit: LocalFit
    field: FieldTables
    #: (nodes,): marks those whose cells a collapse or a split of this pass has changed.
    is_changed: Bools
    #: Room for the neighbours of one node.
    neighbours: Ints


@kernel
def sweep(work: Remeshing, task: Sweep, order: Ints) -> int:
    """Try the operation at each node of `order`. Returns how often it was made."""
    made = 0
    for node in order:
        if work.is_changed[node] or not gather(work.mesh, work.cavity, node, node, True):
            continue
        objective, largest, worst = old_errors(work.samples, work.cavity, task.squarings)
        # A collapse needs an error below the threshold, and any other operation one above it.
        if (largest > task.threshold) == (task.operation == COLLAPSE):
            continue
        count = _list_neighbours(work, node)
        if task.operation == COLLAPSE:
            made += _collapse_an_edge(work, task, node, count)
        elif task.operation == SWAP:
            for i in range(count):
                made += node < work.neighbours[i] and _swap(work, task, node, work.neighbours[i])
        elif task.operation == SPLIT:
            made += _split(work, task, node, count, worst)
        elif task.operation == MOVE:
            made += _move(work, task, node, count, objective, worst)
        else:
            made += _refit(work, task, node, objective, largest)
    return made


@inlined
def _list_neighbours(work: Remeshing, node: int) -> int:
    """Fill `work.neighbours` from the cavity of the node, with the nearest first, and return their number."""
    count = 0
    for i in range(work.cavity.counts[OLD]):
        for other in work.mesh.cells[work.cavity.old[i]]:
            is_new = other != node
            for n in range(count):
                is_new &= work.neighbours[n] != other
            if not is_new:
                continue
            points = work.mesh.nodes.points
            length = _distance(points[node], points[other])
            place = count
            while place and _distance(points[node], points[work.neighbours[place - 1]]) > length:
                work.neighbours[place] = work.neighbours[place - 1]
                place -= 1
            work.neighbours[place] = other
            count += 1
    return count


@inlined
def _distance(a: Floats, b: Floats) -> float:
    """The distance between two points."""
    return float(np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2))


@inlined
def _place_apex(work: Remeshing, start: int, end: int, share: float) -> None:
    """Put the apex at this share of the way between two nodes."""
    points = work.mesh.nodes.points
    for axis in range(AXES):
        work.cavity.apex[axis] = points[start, axis] + share * (points[end, axis] - points[start, axis])


@outlined
def _has_cone(work: Remeshing, apex: int, least_quality: float, needs_samples: bool) -> bool:
    """Build the new cells and their local problem. False if they are not fit for use."""
    if not build_cone(work.mesh, work.cavity, apex, least_quality):
        return False
    added = work.cavity.counts[NEW] - work.cavity.counts[OLD]
    if work.cavity.counts[NEW] > MOST_CELLS or work.mesh.counts[CELLS] + added > len(work.mesh.cells):
        return False
    if not set_up(work.mesh, work.samples, work.cavity, work.fit, work.field):
        return False
    return not needs_samples or work.fit.counts[SAMPLES] >= _SAMPLES_PER_UNKNOWN * max(work.fit.counts[UNKNOWNS], 1)


@outlined
def _fit_afresh(work: Remeshing, task: Sweep, enough: float, hope: float) -> tuple[float, float]:
    """The objective and the largest error of the new cells. It stops below `enough`, or if `hope` is out of reach."""
    objective, largest = improve(work.samples, work.fit, AFRESH, task.squarings)
    if not work.fit.counts[UNKNOWNS]:
        return objective, largest
    for _ in range(_NEWTON_STEPS):
        if not enough < largest < _HOPELESS * hope:
            break
        objective, largest = improve(work.samples, work.fit, FROM_LAST, task.squarings)
    return objective, largest


@inlined
def _refit(work: Remeshing, task: Sweep, node: int, objective: float, largest: float) -> bool:
    """Improve the coefficients around a node, whose cells have this `objective` and this `largest` error."""
    _place_apex(work, node, node, 0.0)
    if not _has_cone(work, node, 0.0, True):
        return False
    is_better = largest > _FAR_OFF and _fit_afresh(work, task, 0.0, np.inf)[0] < objective
    if not (is_better or improve(work.samples, work.fit, FROM_OLD, task.squarings)[0] < objective):
        return False
    commit(work.mesh, work.samples, work.cavity, work.fit, node)
    return True


@outlined
def _keep_if_better(work: Remeshing, task: Sweep, node: int, objective: float) -> bool:
    """Move the node to the apex and refit its cells, if that beats their present `objective`."""
    if not _has_cone(work, node, work.mesh.nodes.least_quality[node], True):
        return False
    if not improve(work.samples, work.fit, FROM_OLD, task.squarings)[0] < objective:
        return False
    commit(work.mesh, work.samples, work.cavity, work.fit, node)
    return True


@inlined
def _move(work: Remeshing, task: Sweep, node: int, count: int, objective: float, worst: int) -> bool:
    """Try a step either way along a random edge that keeps the boundary, and now and then the worst sample's place."""
    nodes = work.mesh.nodes
    find_walls(work.mesh, work.cavity)
    if not nodes.on_wall[node] and draw(work.mesh, 8) == 0:
        for axis in range(AXES):
            work.cavity.apex[axis] = work.samples.x[worst, axis]
        if _keep_if_better(work, task, node, objective):
            return True
    first = draw(work.mesh, count)
    for i in range(count):
        toward = work.neighbours[(first + i) % count]
        _place_apex(work, node, toward, 1.0)
        if push_outside_walls(work.cavity, task.flat) > 0:
            continue
        for sign in (1.0, -1.0):
            _place_apex(work, node, toward, sign * nodes.step[node])
            if _keep_if_better(work, task, node, objective):
                nodes.step[node] = min(1.5 * nodes.step[node], _LARGEST_STEP)
                return True
        nodes.step[node] = max(0.7 * nodes.step[node], _LEAST_STEP)
        break
    return False


@inlined
def _swap(work: Remeshing, task: Sweep, one: int, other: int) -> bool:
    """Replace an inner edge by those from a random node around it, if that lowers the objective."""
    mesh = work.mesh
    cavity = work.cavity
    if not gather(mesh, cavity, one, other, False):
        return False
    find_walls(mesh, cavity)
    if cavity.counts[PLANES] or mesh.cells.shape[1] == 2:
        return False
    apex = one
    while apex in (one, other):
        apex = mesh.cells[cavity.old[draw(mesh, cavity.counts[OLD])], draw(mesh, mesh.cells.shape[1])]
    _place_apex(work, apex, apex, 0.0)
    if not _has_cone(work, apex, mesh.nodes.least_quality[apex], True):
        return False
    objective, largest, _ = old_errors(work.samples, cavity, task.squarings)
    # A swap that adds cells must gain more than they would elsewhere.
    price = (cavity.counts[NEW] / cavity.counts[OLD]) ** (1 << (task.squarings - 1))
    if not _fit_afresh(work, task, 0.0, largest)[0] * price < objective:
        return False
    commit(mesh, work.samples, cavity, work.fit, apex)
    return True


@inlined
def _collapse_an_edge(work: Remeshing, task: Sweep, node: int, count: int) -> bool:
    """Collapse the shortest edge at the node that can be, of the first few that the boundary allows."""
    nodes = work.mesh.nodes
    tried = 0
    for i in range(count):
        other = work.neighbours[i]
        if work.is_changed[other] or not gather(work.mesh, work.cavity, node, other, True):
            continue
        if not find_walls(work.mesh, work.cavity):
            continue
        growth = _place_merged_node(work, task, node, other)
        total = growth + max(nodes.growth[node], nodes.growth[other])
        if growth > 0 and not total <= min(nodes.room[node], nodes.room[other]):
            continue
        if not _has_cone(work, node, min(nodes.least_quality[node], nodes.least_quality[other]), True):
            continue
        is_crowded = work.cavity.counts[NEW] > _MOST_AT_A_NODE[work.mesh.cells.shape[1]]
        if not is_crowded and _fit_afresh(work, task, task.threshold, task.threshold)[1] <= task.threshold:
            commit(work.mesh, work.samples, work.cavity, work.fit, node)
            _inherit(work, node, node, other)
            nodes.growth[node] = total
            return True
        tried += 1
        if tried == _EDGES_TRIED:
            break
    return False


@inlined
def _place_merged_node(work: Remeshing, task: Sweep, one: int, other: int) -> float:
    """Put the apex in the middle of the edge or at an end, wherever the mesh grows least. Returns by how much, or ∞."""
    least = np.inf
    best = 0.5
    # The middle is the best place more often than not, but an end keeps a kink that the node lies on.
    for share in (0.0 if draw(work.mesh, 4) == 0 else 0.5, 0.5, 0.0, 1.0):
        _place_apex(work, one, other, share)
        growth = push_outside_walls(work.cavity, task.flat)
        if growth < least:
            least = growth
            best = share
    _place_apex(work, one, other, best)
    push_outside_walls(work.cavity, task.flat)
    points = work.mesh.nodes.points
    return least if least <= _STEEPEST_GROWTH * _distance(points[one], points[other]) else np.inf


@inlined
def _split(work: Remeshing, task: Sweep, node: int, count: int, worst: int) -> bool:
    """Split the edge at the node that leaves the least objective, as near to the worst sample as may be."""
    mesh = work.mesh
    new = mesh.counts[NODES]
    if new == len(mesh.first_corner):
        return False
    most_gained = -np.inf
    best = -1
    # The last turn repeats the best edge, and keeps the result.
    for turn in range(count + 1):
        other = work.neighbours[turn] if turn < count else best
        if other < 0 or not gather(mesh, work.cavity, node, other, False):
            continue
        objective, _, worst_at_edge = old_errors(work.samples, work.cavity, task.squarings)
        _place_apex(work, node, other, _nearest_share(mesh.nodes.points, node, other, work.samples.x[worst]))
        if worst_at_edge != worst or not _has_cone(work, new, _SPLIT_QUALITY * mesh.nodes.least_quality[node], False):
            continue
        gained = objective - _fit_afresh(work, task, 0.0, np.inf)[0]
        if turn == count:
            mesh.counts[NODES] += 1
            find_walls(mesh, work.cavity)
            commit(mesh, work.samples, work.cavity, work.fit, new)
            _inherit(work, new, node, other)
            mesh.nodes.on_wall[new] = work.cavity.counts[PLANES] > 0
            for n in range(work.cavity.counts[NEW]):
                for j in range(mesh.cells.shape[1]):
                    mesh.nodes.least_quality[work.cavity.cells[n, j]] *= _RELAXATION
            return True
        if gained > most_gained:
            most_gained = gained
            best = other
    return False


@inlined
def _nearest_share(points: Floats, start: int, end: int, x: Floats) -> float:
    """How far along the edge its point nearest to x lies, but not too near to an end."""
    along = 0.0
    for axis in range(AXES):
        along += (x[axis] - points[start, axis]) * (points[end, axis] - points[start, axis])
    return min(max(along / _distance(points[start], points[end]) ** 2, _LEAST_SPLIT), 1 - _LEAST_SPLIT)


@inlined
def _inherit(work: Remeshing, node: int, one: int, other: int) -> None:
    """Give a node the stricter limits of the two that it came from, and leave it alone for the rest of the pass."""
    nodes = work.mesh.nodes
    nodes.on_wall[node] = nodes.on_wall[one] or nodes.on_wall[other]
    nodes.growth[node] = max(nodes.growth[one], nodes.growth[other])
    nodes.room[node] = min(nodes.room[one], nodes.room[other])
    nodes.bulge[node] = max(nodes.bulge[one], nodes.bulge[other])
    nodes.uncertainty[node] = max(nodes.uncertainty[one], nodes.uncertainty[other])
    nodes.least_quality[node] = min(nodes.least_quality[one], nodes.least_quality[other])
    nodes.step[node] = _LARGEST_STEP / 2
    work.is_changed[node] = True
    work.is_changed[one] = True
    work.is_changed[other] = True
