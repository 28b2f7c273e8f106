"""Which nodal values are fixed, and in which directions each node may move."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike

from fem2relu.backends.pytorch.layer.shapes import unknowns_by_cell
from fem2relu.errors import InputError
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Bools, Floats

#: Booleans (nodes,) or (nodes, k), or a function that gives them for the nodal points (nodes, d).
FixedNodes: TypeAlias = ArrayLike | Callable[[Floats], ArrayLike]

# Facets whose normals differ by less than about this angle lie in one plane.
_STRAIGHT = 1e-6
# Fixed values that differ by this share of the largest value are the same.
_SAME_VALUE = 1e-10
# An entry of a projector that is this near to 0 or 1 is that number, so that a wall along the axes is kept exactly.
_WHOLE = 1e-12


def fixed_mask(fixed: FixedNodes, points: Floats, shape: tuple[int, ...]) -> Bools:
    """The user's `fixed` as booleans of the `shape` of the values."""
    try:
        given = fixed(points.copy()) if callable(fixed) else fixed
        mask = given.numpy(force=True) if isinstance(given, torch.Tensor) else np.asarray(given)
    except (TypeError, AttributeError, IndexError, ValueError) as error:
        raise InputError(
            f"`fixed` must be booleans, or a function that takes the nodal points as a numpy array {points.shape}. "
            f"It gave: {error}"
        ) from error
    if mask.dtype != bool or mask.shape not in (shape, shape[:1], (shape[0], 1)):
        wanted = " or ".join(map(str, dict.fromkeys([shape[:1], shape])))
        raise InputError(
            f"`fixed` must give booleans of shape {wanted}, with a row for each of net.nodal_points(), and not "
            f"{mask.dtype} of shape {mask.shape}."
        )
    if callable(fixed) and not mask.any():
        raise InputError("`fixed` holds at no node. Try np.isclose.")
    return np.broadcast_to(mask.reshape(shape[0], *[-1] * (len(shape) - 1)), shape)


def sliding_directions(space: Space, values: Floats, is_fixed: Bools) -> Floats:
    """(nodes, d, d): for each node of the mesh, the projector on the directions in which it may move.

    Those are the directions in all boundary facets at the node. So the boundary keeps its shape exactly.
    """
    mesh = space.mesh.sorted
    wall = mesh.boundary
    normals = mesh.gradients[wall.cells, wall.corners]
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    # Σ n nᵀ over the normals at a node. Its null space holds the directions in which the node may move.
    blocked = np.zeros((len(mesh.points), mesh.dim, mesh.dim))
    np.add.at(blocked, mesh.node_order[wall.nodes], np.einsum("fi,fj->fij", normals, normals)[:, None])
    if is_fixed.any():
        is_held = _held_by_values(space, values.reshape(space.size, -1), is_fixed.reshape(space.size, -1))
        blocked[is_held] += np.eye(mesh.dim)
    sizes, directions = np.linalg.eigh(blocked)
    free = directions * (sizes <= _STRAIGHT**2 * sizes[:, -1:])[:, None]
    projectors = free @ free.swapaxes(1, 2)
    return np.where(abs(projectors - projectors.round()) < _WHOLE, projectors.round(), projectors)


def _held_by_values(space: Space, values: Floats, is_fixed: Bools) -> Bools:
    """(nodes,): marks the nodes that cannot move without changing what the fixed values, (size, k), prescribe.

    Those are the corners of all faces with a fixed value, except within a part of the boundary that has one fixed value
    throughout.
    """
    mesh = space.mesh
    wall = mesh.sorted.boundary
    unknowns = unknowns_by_cell(space)
    is_on_face = space.degree_groups[0].exponents > 0
    off_corner = np.array([np.flatnonzero(~column) for column in is_on_face.T])
    on_facets = unknowns[mesh.sorted.cell_order[wall.cells, None], off_corner[wall.corners]]

    # Fixed values count from −1 to 1, and free ones as 2. So a facet is even if it is all free, or all fixed alike.
    size = abs(values).max(axis=0)
    states = np.where(is_fixed, values / np.where(size > 0, size, 1.0), 2.0)
    is_even = (np.ptp(states[on_facets], axis=1) <= _SAME_VALUE).all(axis=1)
    has_fixed = np.count_nonzero(is_fixed, axis=1) > 0
    is_on_no_even_facet = has_fixed.copy()
    is_on_no_even_facet[on_facets[is_even]] = False

    has_fixed_face, is_near_change = np.zeros((2, len(mesh.points)), bool)
    has_fixed_face[mesh.cells[has_fixed[unknowns] @ is_on_face]] = True
    is_near_change[mesh.cells[is_on_no_even_facet[unknowns].any(axis=1)]] = True
    is_near_change[mesh.boundary_facets[~is_even]] = True
    return has_fixed_face & is_near_change
