"""Where the jobs of a sweep or a batch run: in this process, in local processes, or on a Dask cluster."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from fem2relu.errors import InputError, LimitError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# With a second job waiting for each worker, none is idle, and few results wait in memory.
_JOBS_PER_WORKER = 2
# A scheduler that runs answers within a second.
_CONNECT_SECONDS = 10


class RunningWorkers(NamedTuple):
    #: None for this process.
    executor: Executor | None
    #: How many jobs can run at once.
    slots: int

    def results(self, work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> Iterator[_Result]:
        """work(job) for each job, in their order."""
        from fem2relu.support.executors import results_in_order

        return results_in_order(work, jobs, self.executor, _JOBS_PER_WORKER * self.slots)


class Workers(NamedTuple):
    """The options --jobs and --scheduler."""

    jobs: int | None = None
    scheduler: str | None = None

    @contextmanager
    def running(self) -> Iterator[RunningWorkers]:
        """The workers, for the length of the block."""
        if self.scheduler is not None and self.jobs is not None:
            raise InputError("--jobs starts local processes, and --scheduler uses a cluster. Give one of them.")
        if self.scheduler is not None:
            yield from _dask_workers(self.scheduler)
        elif self.jobs is not None and self.jobs > 1:
            yield from _local_processes(self.jobs)
        else:
            yield RunningWorkers(None, 1)


def _local_processes(count: int) -> Iterator[RunningWorkers]:
    """Fresh processes, since a fork would inherit the locks of the progress display and of HDF5."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import active_children, get_context

    earlier = set(active_children())
    with ProcessPoolExecutor(count, get_context("spawn"), _start_worker, (count,)) as pool:
        try:
            yield RunningWorkers(pool, count)
        except BaseException:
            # Workers write nothing, so nothing is lost by not waiting for their jobs.
            for process in set(active_children()) - earlier:
                process.terminate()
            raise


def _start_worker(count: int) -> None:
    """Leave Ctrl-C to the command, and take a share of the cores."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.setdefault("NUMBA_NUM_THREADS", str(max((os.cpu_count() or 1) // count, 1)))


def _dask_workers(address: str) -> Iterator[RunningWorkers]:
    from fem2relu.support.checks import require_extra
    from fem2relu.support.text import stage

    require_extra("dask", "--scheduler")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that `dask scheduler` prints."
        ) from error
    with client:
        stage("waiting for a worker")
        client.wait_for_workers(1)
        try:
            yield RunningWorkers(client.get_executor(pure=False), max(sum(client.nthreads().values()), 1))
        except KilledWorker as error:
            raise LimitError(
                "One job has ended several workers, perhaps for lack of memory. Give each more."
            ) from error
        except CancelledError as error:
            raise InputError(f"The scheduler at {address!r} has gone, or has cancelled the jobs. Run again.") from error
