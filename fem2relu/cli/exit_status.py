"""How a command ends: with its report, with an error or by a signal, and with which exit status."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from types import FrameType
from typing import NoReturn

import typer

from fem2relu.cli.console import BAD, ReportRow, escaped, print_json, print_lines, print_rows, stderr
from fem2relu.errors import Fem2ReluError

# Shells report a process that signal n has ended as this plus n.
_SIGNAL_BASE = 128
# A signal that comes at a bad moment is sent again after this time, which no user notices.
_RETRY_SECONDS = 0.01


class ExitStatus(IntEnum):
    """Scripts rely on these numbers. docs/command-line.md lists them."""

    DONE = 0
    NOT_VERIFIED = 1
    BAD_INPUT = 2
    #: A fault in fem2relu itself. This is EX_SOFTWARE of sysexits.h.
    FAULT = 70
    #: As if by SIGINT and by SIGPIPE.
    INTERRUPTED = _SIGNAL_BASE + 2
    PIPE_CLOSED = _SIGNAL_BASE + 13

    @classmethod
    def of_verification(cls, passed: bool) -> "ExitStatus":
        return cls.DONE if passed else cls.NOT_VERIFIED


def exit_with_report(
    report: object, rows: Iterable[ReportRow], as_json: bool, status: ExitStatus = ExitStatus.DONE
) -> NoReturn:
    """Print the report as JSON, or else its rows, and end the command."""
    if as_json:
        print_json(report)
    else:
        print_rows(rows)
    raise typer.Exit(status)


@contextmanager
def report_errors(as_json: bool) -> Iterator[None]:
    """Turn whatever goes wrong in the block into a message and an exit status.

    An OSError is taken to be about standard output, since `show_progress` converts those that the work raises.
    """
    try:
        try:
            yield
        finally:
            # A full disk or a closed pipe may show only now.
            sys.stdout.flush()
    except typer.Exit:
        raise
    except Fem2ReluError as error:
        _exit_with_error(str(error), ExitStatus.BAD_INPUT, as_json)
    except MemoryError:
        message = "There is not enough memory for this job. Use a coarser mesh or fewer points."
        _exit_with_error(message, ExitStatus.BAD_INPUT, as_json)
    except KeyboardInterrupt:
        _exit_with_error("Interrupted.", ExitStatus.INTERRUPTED, as_json)
    except BrokenPipeError:
        _discard_standard_output()
        raise typer.Exit(ExitStatus.PIPE_CLOSED) from None
    except OSError as error:
        _discard_standard_output()
        _exit_with_error(f"The report cannot be written ({error.strerror}).", ExitStatus.BAD_INPUT, as_json)
    except Exception as error:
        print_lines(traceback.format_exc())
        _exit_with_error(f"This is a fault in fem2relu: {error!r}. Please report it.", ExitStatus.FAULT, as_json)


def _exit_with_error(message: str, status: ExitStatus, as_json: bool) -> NoReturn:
    stderr.print(escaped("error:", BAD), escaped(message))
    if as_json:
        print_json({"ok": False, "error": message})
    raise typer.Exit(status)


def _discard_standard_output() -> None:
    """Send standard output nowhere. On exit, Python would else try once more to write what it did not take."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def stop_on_signals() -> None:
    """Make the signals that end a process raise an exception, since unwinding removes a half-written file."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and a signal that is ignored, as under nohup, stays so.
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _raise_for_signal)


def _raise_for_signal(number: int, frame: FrameType | None) -> None:
    """The signal handler: raise now if that is safe, and else send the signal again shortly."""
    if _is_inside_llvm(frame):
        retry = threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number])
        retry.daemon = True
        retry.start()
    elif number == signal.SIGINT:
        raise KeyboardInterrupt
    else:
        raise SystemExit(_SIGNAL_BASE + number)


def _is_inside_llvm(frame: FrameType | None) -> bool:
    """While numba compiles, LLVM calls back into Python. An exception there would be lost and break the compilation."""
    modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
    return any(module.startswith("llvmlite.") for module in modules)
