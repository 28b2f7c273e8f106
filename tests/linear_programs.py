"""The range of a function of degree 1 over a box, by linear programs. Shares no code with the product."""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import linprog


def range_by_linear_programs(u, box):
    """One program for each cell that may meet the box. It finds the minimum and the maximum in barycentric terms."""
    low, high = np.transpose(box)
    values = []
    for cell in u.mesh.cells:
        corners = u.mesh.points[cell].T
        if (corners.max(axis=1) < low).any() or (corners.min(axis=1) > high).any():
            continue
        within = np.vstack([corners, -corners])
        ones = np.ones(len(cell))
        costs = np.concatenate([u.values[cell], -u.values[cell]])
        both = linprog(costs, block_diag(within, within), np.tile([*high, *-low], 2), block_diag(ones, ones), [1, 1])
        if both.success:
            values.extend(both.x.reshape(2, -1) @ u.values[cell])
    return min(values), max(values)
