"""Make the largest residual of a local fit small, by steps of weighted least squares.

A sample's *error* is its largest residual over what is allowed. The *objective* is the sum of the errors' q-th powers,
which is smooth and convex, and for a large q near to the maximum. Here q is 2 to the power of `squarings`.
"""

import numpy as np

from fem2relu.compiler.compression.arrays import (
    OLD,
    SAMPLES,
    UNKNOWNS,
    Cavity,
    FitSamples,
    LocalFit,
)
from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import inlined, outlined

#: What a step of `improve` starts from: nothing, the residuals before the operation, or those of the last step.
AFRESH, FROM_OLD, FROM_LAST = range(3)

# Errors are cut off here, so that their powers stay finite.
_LARGEST_ERROR = 1e4
# In a Newton step each sample has at least this share of the largest weight, so that none is sacrificed.
_LEAST_WEIGHT = 0.01
# Added to the diagonal, relative to its largest entry. A coefficient that no sample sees then stays as it is.
_DAMPING = 1e-10


@inlined
def error_of(residuals: Floats, sample: int, scales: Floats) -> float:
    """The largest of the sample's residuals, each over what is allowed."""
    largest = 0.0
    for component in range(len(scales)):
        no_unroll()
        size = abs(residuals[sample, component]) * scales[component]
        largest = max(largest, size) if size < _LARGEST_ERROR else _LARGEST_ERROR
    return largest


@inlined
def _power(error: float, squarings: int) -> float:
    """The error to the power 2^squarings."""
    for _ in range(squarings):
        no_unroll()
        error *= error
    return error


@outlined
def old_errors(samples: FitSamples, cavity: Cavity, squarings: int) -> tuple[float, float, int]:
    """The objective of the cavity as it is, its largest error, and the sample that has it or −1."""
    objective = 0.0
    largest = 0.0
    worst = -1
    for i in range(cavity.counts[OLD]):
        sample = samples.first[cavity.old[i]]
        while sample >= 0:
            error = error_of(samples.residuals, sample, samples.scales)
            objective += _power(error, squarings)
            if error > largest:
                largest = error
                worst = sample
            sample = samples.following[sample]
    return objective, largest, worst


@outlined
def improve(samples: FitSamples, fit: LocalFit, start: int, squarings: int) -> tuple[float, float]:
    """One step of least squares, or of Newton's method on the objective. Returns that, and the largest error."""
    count = fit.counts[UNKNOWNS]
    if count:
        if start != FROM_LAST:
            _fill_residuals(fit)
        _assemble(samples, fit, start, squarings)
        _solve(fit.matrix, fit.sides, count)
        for row in range(count):
            for component in range(fit.values.shape[1]):
                fit.values[row, component] += fit.sides[row, component]
    _fill_residuals(fit)
    objective = 0.0
    largest = 0.0
    for i in range(fit.counts[SAMPLES]):
        error = error_of(fit.residuals, i, samples.scales)
        objective += _power(error, squarings)
        largest = max(largest, error)
    return objective, largest


@outlined
def _fill_residuals(fit: LocalFit) -> None:
    """Set each sample's residuals from the present coefficients."""
    for i in range(fit.counts[SAMPLES]):
        home = fit.homes[i]
        for component in range(fit.values.shape[1]):
            no_unroll()
            residual = fit.targets[i, component]
            for j in range(fit.basis.shape[1]):
                no_unroll()
                residual -= fit.basis[i, j] * fit.values[np.uint64(fit.slots[home, j]), component]
            fit.residuals[i, component] = residual


@inlined
def _assemble(samples: FitSamples, fit: LocalFit, start: int, squarings: int) -> None:
    """The lower triangle and the right sides of the normal equations for the change of the unknowns.

    Newton's step for Σ |r|^q is the least-squares step with weights |r|^(q − 2) that takes 1/(q − 1) of each r away.
    All components share the weights, so the fit is one linear map of the target.
    """
    components = fit.values.shape[1]
    for row in range(fit.counts[UNKNOWNS]):
        fit.matrix[row, : row + 1] = 0.0
        fit.sides[row] = 0.0
    reference = samples.residuals if start == FROM_OLD else fit.residuals
    largest = 1e-100
    for i in range(fit.counts[SAMPLES]):
        largest = max(largest, error_of(reference, fit.samples[i] if start == FROM_OLD else i, samples.scales))
    for i in range(fit.counts[SAMPLES]):
        at = fit.samples[i] if start == FROM_OLD else i
        weight = 1.0
        kept = 0.0
        if start != AFRESH:
            # The small addend keeps the division below finite.
            share = error_of(reference, at, samples.scales) / largest + 1e-4
            curvature = _power(share, squarings) / share**2
            weight = curvature + _LEAST_WEIGHT
            kept = 1 - curvature / (weight * ((1 << squarings) - 1))
        home = fit.homes[i]
        for a in range(fit.num_free[home]):
            no_unroll()
            row = fit.slots[home, fit.free[home, a]]
            factor = weight * fit.basis[i, fit.free[home, a]]
            for component in range(components):
                no_unroll()
                fit.sides[row, component] += factor * (fit.residuals[i, component] - kept * reference[at, component])
            for b in range(a + 1):
                no_unroll()
                column = fit.slots[home, fit.free[home, b]]
                fit.matrix[max(row, column), min(row, column)] += factor * fit.basis[i, fit.free[home, b]]


@inlined
def _solve(matrix: Floats, sides: Floats, count: int) -> None:
    """Replace the first `count` rows of `sides` by the solution, through Cholesky's factor."""
    damping = 1e-100
    for i in range(count):
        damping = max(damping, _DAMPING * matrix[i, i])
    for i in range(count):
        for j in range(i + 1):
            total = matrix[i, j]
            for n in range(j):
                total -= matrix[i, n] * matrix[j, n]
            matrix[i, j] = total / matrix[j, j] if j < i else np.sqrt(max(total, 0.0) + damping)
    for component in range(sides.shape[1]):
        for i in range(count):
            for n in range(i):
                sides[i, component] -= matrix[i, n] * sides[n, component]
            sides[i, component] /= matrix[i, i]
        for i in range(count - 1, -1, -1):
            sides[i, component] /= matrix[i, i]
            for n in range(i):
                sides[n, component] -= matrix[i, n] * sides[i, component]
