"""The command line: arguments and printing. A command imports its job only when it runs, so --help is quick."""

import io
import sys

from fem2relu.cli.app import app
from fem2relu.cli.signals import stop_on_signals


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stop_on_signals()
    app(prog_name="fem2relu")
