"""`poolstream top` and `poolstream report`."""

from typing import Any

import click

from poolstream.cli.commands.options import Command, Duration, Time, page_option, pools_option


def target_options(command: Command) -> Command:
    """Add the argument and the options that make up a `Target`."""
    for option in (
        click.option("--token-file", type=click.Path(dir_okay=False), help="An IDTOKEN for the collector."),
        click.option("--interval", type=Duration("1h"), help="Between polls, with no config.  [default: 15s]"),
        click.option(
            "--workflows", multiple=True, metavar="DIR", help="Show the Pegasus and DAGMan runs below. May be repeated."
        ),
        click.option(
            "--catalog",
            "catalogs",
            multiple=True,
            metavar="HOST[:PORT]",
            help="Show the managers in this CCTools catalog, which may also be a URL. May be repeated.",
        ),
        click.option("--archive", is_flag=True, help="Read the archive, and ask neither pools nor Kafka."),
        pools_option,
        click.argument("target", metavar="COLLECTOR|CONFIG", required=False),
    ):
        command = option(command)
    return command


@click.command()
@target_options
@click.option("--once", is_flag=True, help="Print all rows once, and end. So it does in a pipe.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", help="JSON is printed once.")
def top(once: bool, form: str, **target: Any) -> None:
    """Watch cores, jobs, daemons, managers and workflows, live.

    COLLECTOR is HOST[:PORT], and needs no config. CONFIG shows all its pools: from the bus if it has [kafka], and else
    by polling them, or from its archive if it has nothing to poll. Press q to quit, and a for all rows.

    \b
    poolstream top cm.example.org
    poolstream top cm.example.org --catalog catalog.example.org --workflows ~/runs
    poolstream top site.toml --format json
    """
    from poolstream.cli.viewing import top as command
    from poolstream.cli.viewing.target import Target

    command.top(Target(**target), once, as_json=form == "json")


@click.command()
@target_options
@click.option("--from", "start", type=Time(relative=True), help="ISO 8601, epoch seconds, or an age such as 12h.")
@click.option("--to", "end", type=Time(relative=True), help="Included, like --from.")
@click.option("--for", "seconds", type=Duration("1w"), help="How long to watch what has no past.  [default: 2m]")
@page_option
def report(start: int | None, end: int | None, seconds: int | None, output: str, **target: Any) -> None:
    """Write what `top` shows, with charts over time, as a page.

    It is one HTML file, which works offline. With an archive or [kafka] in CONFIG it covers a period of that, by
    default a day. With only files and workflow folders it covers those. Else it watches for a while.

    \b
    poolstream report cm.example.org --for 10m
    poolstream report site.toml --from 3d -o site.html
    """
    from poolstream.cli.viewing import pool_report
    from poolstream.cli.viewing.target import Target

    pool_report.report(Target(**target), start, end, seconds, output)


COMMANDS: list[click.Command] = [top, report]
