"""Showing what a command is busy with, on standard error."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

from fem2relu.cli.console import err, plain
from fem2relu.support.text import log

#: Without a terminal, work that ends within this many seconds shows no progress.
QUIET_SECONDS = 4.0

FIRST_RUN = "Compiling numerical kernels with numba. They are cached, so only the first run of each job waits for this."

Show = Callable[[str], None]


@contextmanager
def showing_progress() -> Iterator[None]:
    with _spinner() if err.is_terminal else _lines() as show, event.install_listener("numba:compile", _FirstRun()):
        handler, level = _Stages(show), log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            yield
        finally:
            log.removeHandler(handler)
            log.setLevel(level)


class _Stages(logging.Handler):
    def __init__(self, show: Show) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


class _FirstRun(event.Listener):
    """numba sends this event only for a kernel that is not in its cache."""

    _told = False

    def on_start(self, _: event.Event) -> None:
        if not self._told:
            self._told = True
            err.print(plain(FIRST_RUN, "dim"))

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def _spinner() -> Iterator[Show]:
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, redirect_stdout=False) as display:
        task = display.add_task("starting", total=None)
        yield lambda text: display.update(task, description=plain(text).plain)


@contextmanager
def _lines() -> Iterator[Show]:
    """For a log: once the work has proved long, a line for the stage at hand and for each later one."""
    latest, long = "", False

    def show(text: str) -> None:
        nonlocal latest
        latest = text
        if long and text:
            err.print(plain(f"{text} ..."))

    def begin() -> None:
        nonlocal long
        long = True
        show(latest)

    timer = threading.Timer(QUIET_SECONDS, begin)
    timer.start()
    try:
        yield show
    finally:
        timer.cancel()
