"""Solving at samples that follow the error: a grid of the parameters gains planes where its interpolant is worst."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from inspect import signature
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import Fem2ReluError, InputError
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import positive_number, whole_number
from fem2relu.support.executors import checked_executor, results_in_order
from fem2relu.support.text import listed, stage
from fem2relu.surrogates.driver import checked_options, surrogate_of
from fem2relu.surrogates.leave_one_out import grid_predictions, left_out, prediction_errors
from fem2relu.surrogates.samples import MAX_SAMPLES, Samples, parameter_columns, sample_text
from fem2relu.surrogates.store import SnapshotStore, SnapshotTable, plain
from fem2relu.surrogates.transfer import roughly_in_one_space
from fem2relu.surrogates.unknowns import AnyFunction

#: The true field is then within about half of this of the interpolant. Two parameters mostly reach it in these samples.
DEFAULT_LEAVE_ONE_OUT = 1e-2
DEFAULT_MAX_SAMPLES = 200

# A round halves the intervals whose error is at least this share of the largest. Halving quarters an error.
_ROUND_SHARE = 1 / 2
# An interval is halved down to this share of its range. Only a jump or noise would call for more.
_FINEST = 2.0**-20


def sweep(
    solve: Callable[..., AnyFunction],
    inputs: Mapping[str, ArrayLike],
    *,
    leave_one_out: float = DEFAULT_LEAVE_ONE_OUT,
    max_samples: int = DEFAULT_MAX_SAMPLES,
    executor: Executor | None = None,
    **options: Any,
) -> Network:
    """The surrogate of `solve(**parameters)`, from samples that are added where its error is largest.

    `inputs` has the range of each parameter, as in `{"k": (1, 10)}`, or more values to start from. Samples are added
    until `net.info.leave_one_out` is at most `leave_one_out`, or there would be more than `max_samples`. With an
    `executor`, the solves of each round run on that, and the network is the same. `options` are those of `surrogate`.
    """
    with SnapshotStore() as store:
        return sweep_into(store, solve, inputs, options, executor, leave_one_out, max_samples)


def sweep_into(
    store: SnapshotStore,
    solve: Callable[..., AnyFunction],
    inputs: Mapping[str, ArrayLike],
    options: Mapping[str, Any],
    executor: Executor | None,
    leave_one_out: float = DEFAULT_LEAVE_ONE_OUT,
    max_samples: int = DEFAULT_MAX_SAMPLES,
) -> Network:
    """`sweep`, which leaves the solutions in an empty `store`, in the order of the network's samples."""
    compiling = checked_options(options)
    goal = positive_number(leave_one_out, "leave_one_out")
    limit = whole_number(max_samples, "max_samples", 1, MAX_SAMPLES)
    executor = checked_executor(executor)
    first_axes = {name: _first_values(values) for name, values in parameter_columns(inputs).items()}
    names, axes = tuple(first_axes), list(first_axes.values())
    _check_solver(solve, names)
    if (count := prod(map(len, axes))) > limit:
        raise InputError(f"The first grid has {count:,} samples, so max_samples={limit} is too few. Allow more.")

    points: dict[tuple[float, ...], None] = {}
    while new_points := [point for point in product(*(axis.tolist() for axis in axes)) if point not in points]:
        cases = [dict(zip(names, point, strict=True)) for point in new_points]
        stage(f"solving at samples {len(store) + 1:,} to {len(store) + len(cases):,}")
        for case, u in zip(cases, solutions(solve, cases, executor), strict=True):
            store.add(u, f"The solution at {sample_text(case)}")
        points |= dict.fromkeys(new_points)
        samples = Samples(names, np.array(list(points)))
        axes = _refined_axes(roughly_in_one_space(store, samples), samples, goal, limit)

    net = surrogate_of(store, samples, compiling)
    if (net.info.leave_one_out or 0.0) <= goal:
        return net
    note = f"The sweep ended at {len(samples):,} samples, short of leave_one_out={goal:g}. Raise max_samples."
    return net.with_info(notes=(*net.info.notes, note))


def solutions(
    solve: Callable[..., AnyFunction], cases: Iterable[dict[str, float]], executor: Executor | None
) -> Iterator[AnyFunction]:
    """solve(**case) for each case in turn."""
    return results_in_order(partial(_solved, solve), cases, executor)


def _check_solver(solve: Callable[..., AnyFunction], names: tuple[str, ...]) -> None:
    """Refuse what cannot be called with the parameters as keywords."""
    try:
        signature(solve).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(f"sweep takes a function with the parameters {listed(names)} as keywords: {error}.") from None
    except ValueError:  # A compiled function may not tell its parameters.
        pass


def _first_values(values: Floats) -> Floats:
    """The different values, rising. A range gets its middle too, since the error shows only between two others."""
    distinct = np.unique(values)
    return np.unique([*distinct, distinct.mean()]) if len(distinct) == 2 else distinct


def _solved(solve: Callable[..., AnyFunction], case: dict[str, float]) -> AnyFunction:
    """The solution of one case, in a form that can travel between processes. A refusal says which case it was."""
    try:
        return plain(solve(**case))
    except Fem2ReluError as error:
        error.args = (f"At {sample_text(case)}: {error}",)
        raise


def _refined_axes(table: SnapshotTable, samples: Samples, goal: float, limit: int) -> list[Floats]:
    """The axes of the grid with the worst intervals halved, as far as the grid stays within `limit` samples."""
    errors: dict[tuple[int, int], float] = {}
    for parameter, interval, error in _blamed_intervals(table, samples, goal):
        errors[parameter, interval] = max(error, errors.get((parameter, interval), 0.0))
    axes = [axis.tolist() for axis in samples.axes]
    least = _ROUND_SHARE * max(errors.values(), default=0.0)
    for (parameter, interval), error in sorted(errors.items(), key=lambda entry: -entry[1]):
        count = prod(len(axis) + (j == parameter) for j, axis in enumerate(axes))
        if error >= least and count <= limit:
            axes[parameter].append(float(samples.axes[parameter][interval : interval + 2].mean()))
    return [np.unique(axis) for axis in axes]


def _blamed_intervals(table: SnapshotTable, samples: Samples, goal: float) -> Iterator[tuple[int, int, float]]:
    """For each sample whose error is above `goal`: a parameter, the interval of it to halve, and that error."""
    assert samples.grid is not None
    parameters = range(len(samples.names))
    density = left_out(table, samples)
    # A near neighbour predicts a sample well, however wide the gap on its other side is.
    errors = np.maximum(density.errors, 2 * density.in_gaps)
    along_axes = np.array([prediction_errors(table, grid_predictions(samples, [j])) for j in parameters])
    shares = [np.diff(axis) / np.ptp(axis) for axis in samples.axes]
    for place in np.argwhere(errors[samples.grid] > goal).tolist():
        number = samples.grid[tuple(place)]
        inner = [j for j in parameters if not np.isnan(along_axes[j, number])]
        longer = {j: place[j] - 1 + int(shares[j][place[j] - 1 : place[j] + 1].argmax()) for j in inner}
        open_axes = [j for j in inner if shares[j][longer[j]] > _FINEST]
        if not open_axes:
            continue
        # What no parameter causes alone comes from a product of two, and falls with the spacing of either.
        is_of_one = along_axes[open_axes, number].sum() > density.errors[number] / 2
        parameter = max(open_axes, key=lambda j: along_axes[j, number] if is_of_one else shares[j][longer[j]])
        yield parameter, longer[parameter], float(errors[number])
