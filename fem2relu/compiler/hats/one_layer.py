"""In 1D one hidden layer is enough: a hat is a sum of three ρ(x − knot). Its terms cancel, so it suits small meshes."""

import numpy as np
from scipy import sparse

from fem2relu.compiler.hats.assemble import Assessment, Hats
from fem2relu.compiler.hats.ghosts import Ghosts, ghost_boxes, place_ghosts
from fem2relu.compiler.input_origin import InputOrigins
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.basis import NodalBasis
from fem2relu.network.index import Chart, Index
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.ragged import Ragged

# Past this, the layers that another construction takes are worth the digits that they save.
_LARGEST_ROUNDING = 1e-10
# With values of alternating sign, the weight of a knot is 4 / h. Its term, its product and the running sum each round.
_ROUNDINGS_PER_KNOT = 12


def assess(mesh: ExtendedMesh, goal: float, *, explain: bool) -> Assessment:
    """It suits a 1D mesh whose estimated rounding is below 1e-10 and `goal`."""
    allowed = min(goal, _LARGEST_ROUNDING)
    rounding = _rounding_of_cells(mesh.whole.sorted)
    if rounding <= allowed:
        ghosts = place_ghosts(mesh)
        rounding = np.inf if len(ghosts.unclosed) else rounding + _rounding_of_steepest(mesh.whole.sorted, ghosts)
    if rounding > allowed:
        return Assessment(False, f"with one hidden layer, rounding on this mesh would pass {allowed:.0e}")
    return Assessment(True, "the mesh is 1D, and rounding allows one hidden layer", rounding)


def build(extended: ExtendedMesh, origins: InputOrigins, assessment: Assessment) -> Hats:
    """One neuron for each node and each ghost, from left to right. All are live everywhere."""
    mesh = extended.whole.sorted
    ghosts = place_ghosts(extended)
    knots = ghosts.points[:, 0]
    layer = checked_layer(np.ones((len(knots), 1)), -np.sort(knots), "relu", "the hidden layer")

    neuron = np.argsort(np.argsort(knots, kind="stable"))
    tips, feet, slopes = _flanks(mesh, ghosts)
    places = np.tile(mesh.node_order[tips], 2), neuron[np.concatenate([feet, tips])]
    matrix = sparse.csr_array((np.concatenate([slopes, -slopes]), places), shape=(len(mesh.points), len(knots)))

    collars = ghost_boxes(ghosts)
    clearances = np.full(len(mesh.points), assessment.defect)
    chart = Chart(mesh, collars, Ragged.empty(len(mesh.cells) + len(collars)), clearances)
    # The estimate is for all terms together. The value of a node of the margin, which may be larger, is in three.
    rounding = clearances.copy()
    rounding[len(extended.own.points) :] = _rounding_of_steepest(mesh, ghosts)
    index = Index.everything(len(knots), (chart,))
    info = Info("one-layer", assessment.reason, degree=1)
    return Hats(PackedLayers.of(1, [layer]), index, NodalBasis(matrix, rounding), info, np.empty(0, np.int64))


def _flanks(mesh: SortedMesh, ghosts: Ghosts) -> tuple[Ints, Ints, Floats]:
    """The tip, the foot and the slope of both flanks of each hat. A foot is the other end of a cell, or a ghost."""
    tips, feet = np.concatenate([mesh.cells, mesh.cells[:, ::-1], ghosts.cells]).T
    return tips, feet, 1 / abs(ghosts.points[feet, 0] - ghosts.points[tips, 0])


def _rounding_of_cells(mesh: SortedMesh) -> float:
    """The estimated rounding of all terms together, and that of x − knot.

    The terms are as large as length / h, and their errors add up like random numbers.
    """
    (low,), (high,) = mesh.bounds
    of_terms = EPS * float(_ROUNDINGS_PER_KNOT * (high - low) * np.linalg.norm(mesh.steepness))
    return of_terms + EPS * float(2 * max(abs(low), abs(high)) * mesh.steepness.max())


def _rounding_of_steepest(mesh: SortedMesh, ghosts: Ghosts) -> float:
    """The estimated rounding of the largest term, which may be a ghost's in a narrow gap."""
    (low,), (high,) = mesh.bounds
    return EPS * float(_ROUNDINGS_PER_KNOT * (high - low) * _flanks(mesh, ghosts)[2].max())
