"""The commands, in the order of the help page."""

from typing import Annotated

import typer

import fem2relu
from fem2relu.cli import making, using

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done, 1 verification failed, 2 bad input. Every command takes --json.",
)

app.command("solve")(making.solve)
app.command("compile")(making.compile)
app.command("check")(making.check)
app.command("verify")(making.verify)
app.command("info")(using.info)
app.command("eval")(using.evaluate)
app.command("export")(using.export)
app.command("plot")(using.plot)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fem2relu {fem2relu.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Compile finite-element functions to ReLU networks, exactly or to a guaranteed tolerance."""
