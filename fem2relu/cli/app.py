"""The `fem2relu` program: its commands, in the order of the help page, and its entry point."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

import fem2relu as f2r
from fem2relu.cli.commands import check, compile, eval, export, info, plot, solve, verify
from fem2relu.cli.console import escaped, stderr
from fem2relu.cli.exit_status import stop_on_signals
from fem2relu.cli.output_guard import guarding_outputs

# Python's own threshold is some hundreds. That costs a fifth of a short run.
_OBJECTS_PER_COLLECTION = 100_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done, 1 verification failed, 2 bad input. Every command takes --json.",
)

app.command("solve")(solve.run)
app.command("compile")(compile.run)
app.command("check")(check.run)
app.command("verify")(verify.run)
app.command("info")(info.run)
app.command("eval")(eval.run)
app.command("export")(export.run)
app.command("plot")(plot.run)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fem2relu {f2r.__version__}")
        raise typer.Exit


@app.callback()
def _program_options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Compile finite-element functions to ReLU networks, exactly or to a given tolerance."""
    context.with_resource(guarding_outputs(context.invoked_subcommand or ""))


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """A library's warning may quote a name from a file, as matplotlib's does for a letter that its font lacks."""
    stderr.print(escaped(f"warning: {message}"))


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        # Reports hold mathematical letters and users' names, which the stream's encoding may lack.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    stop_on_signals()
    # Python would search the many objects of numba and scipy for garbage as they load, and again at its end.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    app(prog_name="fem2relu")
