"""The commands that use a saved network: info, eval, export and plot."""

from fem2relu.cli import options as o
from fem2relu.cli.session import finish, session, working


def info(network: o.Net, as_json: o.Json = False) -> None:
    """Describe a saved network: its making, its size, its error bound and its layers."""
    with session(as_json):
        with working():
            from fem2relu.cli.reports import description_rows
            from fem2relu.jobs.describing import describe_file

            report = describe_file(network)
        finish(report, description_rows(report), as_json)
