"""Showing what a command is busy with, on standard error."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from fem2relu.cli.console import escaped, stderr
from fem2relu.errors import FileError
from fem2relu.support.text import log

#: Without a terminal, work that ends within this many seconds shows no progress. That keeps the logs of scripts short.
QUIET_SECONDS = 4.0

_COMPILING = "Compiling numerical kernels with numba."
_CACHED = "They are cached, so only the first run of each job waits for this."
_NOT_CACHED = "No folder can take them, so every run waits for this. Set NUMBA_CACHE_DIR to one that you may write to."

#: Shows the name of a stage that has begun, such as "verifying".
ShowStage = Callable[[str], None]


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the library's stages while the block does a command's work.

    The block must not print. So an OSError in it is about a file, and becomes a `FileError`.
    """
    compilation_notice = _notice_of_compilation()
    display = _spinner() if stderr.is_terminal else _log_lines()
    try:
        with compilation_notice, display as show, _listening_to_stages(show):
            yield
    except OSError as error:
        raise FileError(f"{error}. Check the path and the free space.") from error


class _StageHandler(logging.Handler):
    """Hands the message of each log record to a display."""

    def __init__(self, show: ShowStage) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


@contextmanager
def _listening_to_stages(show: ShowStage) -> Iterator[None]:
    """Pass each stage that the library logs during the block to `show`."""
    handler = _StageHandler(show)
    earlier_level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(earlier_level)


def _notice_of_compilation() -> AbstractContextManager[object]:
    """A context in which the first kernel that is not in numba's cache prints why there is a wait."""
    from numba.core import event

    class FirstRunListener(event.Listener):
        has_told = False

        def on_start(self, compilation: event.Event) -> None:
            if not self.has_told:
                self.has_told = True
                has_cache = compilation.data["dispatcher"].stats.cache_path is not None
                stderr.print(escaped(f"{_COMPILING} {_CACHED if has_cache else _NOT_CACHED}", "dim"))

        def on_end(self, _: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", FirstRunListener())


@contextmanager
def _spinner() -> Iterator[ShowStage]:
    """The display for a terminal: one line with the current stage and the time so far, which is erased at the end."""
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = [SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()]
    with Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("starting", total=None)
        yield lambda stage: progress.update(task, description=escaped(stage).plain)


@contextmanager
def _log_lines() -> Iterator[ShowStage]:
    """The display for a log: after `QUIET_SECONDS`, a line for the current stage and for each later one."""
    current_stage = ""
    is_quiet = True

    def show(stage: str) -> None:
        nonlocal current_stage
        current_stage = stage
        if stage and not is_quiet:
            stderr.print(escaped(f"{stage} ..."))

    def end_quiet() -> None:
        nonlocal is_quiet
        is_quiet = False
        show(current_stage)

    timer = threading.Timer(QUIET_SECONDS, end_quiet)
    timer.start()
    try:
        yield show
    finally:
        timer.cancel()
