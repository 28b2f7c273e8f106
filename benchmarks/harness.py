"""Timing and tables, shared by all benchmarks."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

import numba


class Table(NamedTuple):
    title: str
    #: What was measured and how, in a few sentences.
    method: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *([_text(cell) for cell in row] for row in self.rows)]
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"### {self.title}\n\n{self.method}\n\n{body}\n"


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1000 <= abs(cell) < 1e9 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else "" if cell is None else str(cell)


def seconds(job: Callable[[], object], *, budget: float = 2.0, most: int = 200) -> float:
    """The least time of `job`, run until `budget` seconds are spent. Warm numba up before timing a long job."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Run fem2relu and other numba code on this many threads. The runner starts every library on one."""
    before = numba.get_num_threads()
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before)


@contextmanager
def one_core() -> Iterator[None]:
    """Keep this thread, and those that it starts, on one core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def measure(area: str) -> str:
    """The tables of one module, as Markdown."""
    with threads(1):
        return "\n".join(table.markdown() for table in import_module(f"benchmarks.{area}").tables())
