"""Running independent jobs on any `concurrent.futures` executor, with the results in the order of the jobs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar, cast

from fem2relu.errors import InputError, LimitError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

#: So many jobs are out at once by default: enough for a cluster, and few enough for their results to wait in memory.
JOBS_AHEAD = 128


def checked_executor(executor: object) -> Executor | None:
    """`executor`, if it is None or takes jobs as a `concurrent.futures.Executor` does."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(4), not {executor!r:.80}."
        )
    return cast(Executor | None, executor)


def results_in_order(
    work: Callable[[_Job], _Result], jobs: Iterable[_Job], executor: Executor | None, ahead: int = JOBS_AHEAD
) -> Iterator[_Result]:
    """work(job) for each job: here, or on the executor with at most `ahead` out at once.

    `Executor.map` would hand out all jobs at once, and so might hold all results. After an error the rest is cancelled.
    """
    if executor is None:
        yield from map(work, jobs)
        return
    pending: deque[Future[_Result]] = deque()
    try:
        for job in jobs:
            pending.append(executor.submit(work, job))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        raise LimitError(
            "A worker process ended abruptly, perhaps for lack of memory. Use fewer workers, or a Dask cluster, "
            "which runs lost jobs again."
        ) from error
    finally:
        for future in pending:
            future.cancel()
