"""`poolstream workflow`."""

import click

from poolstream.cli.commands.options import page_option

path_argument = click.argument("path", type=click.Path())
workflow_option = click.option(
    "--workflow", "wanted", metavar="ID", help="This workflow and those below it.  [default: the root]"
)


@click.group()
def workflow() -> None:
    """Look at one Pegasus or DAGMan run, finished or not."""


@workflow.command()
@path_argument
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option("--out", metavar="DIR", type=click.Path(file_okay=False), help="Write files here instead of printing.")
@workflow_option
def stats(path: str, form: str, out: str | None, wanted: str | None) -> None:
    """Print a run's summary, wall times, jobs and invocations.

    PATH is a submit folder, monitord's event file, a Stampede database or a .dag file.
    The CSV files have the names and columns of pegasus-statistics'.

    \b
    poolstream workflow stats run0001
    poolstream workflow stats run0001 --format csv --out statistics
    """
    from poolstream.cli.viewing import workflow_files

    workflow_files.stats(path, wanted, form, out)


@workflow.command()
@path_argument
@page_option
@workflow_option
def report(path: str, output: str, wanted: str | None) -> None:
    """Write a run's tables, charts and critical path as a page.

    It is one HTML file, which works offline. PATH is a submit folder, monitord's event file, a Stampede database or a
    .dag file.

    \b
    poolstream workflow report run0001 -o report.html
    """
    from poolstream.cli.viewing import workflow_report

    workflow_report.report(path, wanted, output)
