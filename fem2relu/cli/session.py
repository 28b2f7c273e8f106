"""Running one command: its progress, its report, its errors and its exit status."""

import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NoReturn

import typer

from fem2relu.cli.console import Row, err, plain, print_json, print_rows
from fem2relu.errors import Fem2ReluError, FileError


class Status(IntEnum):
    DONE = 0
    NOT_VERIFIED = 1
    BAD_INPUT = 2
    FAULT = 70
    INTERRUPTED = 130
    PIPE_CLOSED = 141

    @classmethod
    def of(cls, verified: bool) -> "Status":
        return cls.DONE if verified else cls.NOT_VERIFIED


@contextmanager
def session(as_json: bool) -> Iterator[None]:
    """Turn whatever goes wrong in the block into a message and an exit status."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except typer.Exit:
        raise
    except Fem2ReluError as error:
        _fail(str(error), Status.BAD_INPUT, as_json)
    except MemoryError:
        _fail("There is not enough memory for this job. Use a coarser mesh or fewer points.", Status.BAD_INPUT, as_json)
    except KeyboardInterrupt:
        _fail("Interrupted.", Status.INTERRUPTED, as_json)
    except BrokenPipeError:
        _drop_output()
        raise typer.Exit(Status.PIPE_CLOSED) from None
    except OSError as error:
        _drop_output()
        _fail(f"The report cannot be written ({error.strerror}).", Status.BAD_INPUT, as_json)
    except Exception as error:
        traceback.print_exc()
        _fail(f"This is a fault in fem2relu: {error!r}. Please report it.", Status.FAULT, as_json)


@contextmanager
def working() -> Iterator[None]:
    """Show progress while the block runs. It prints nothing else, so no OSError in it is about standard output."""
    from fem2relu.cli.waiting import showing_progress

    try:
        with showing_progress():
            yield
    except OSError as error:
        raise FileError(f"{error}. Check the path and the free space.") from error


def finish(report: object, rows: Iterable[Row], as_json: bool, status: Status = Status.DONE) -> NoReturn:
    if as_json:
        print_json(report)
    else:
        print_rows(rows)
    raise typer.Exit(status)


def _fail(message: str, status: Status, as_json: bool) -> NoReturn:
    err.print(plain("error:", "bold red"), plain(message))
    if as_json:
        print_json({"ok": False, "error": message})
    raise typer.Exit(status)


def _drop_output() -> None:
    """Python would try once more, on exit, to write what standard output did not take."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
