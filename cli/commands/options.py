"""The arguments and options that several commands share."""

import socket
import time
from collections.abc import Callable
from typing import Any, TypeVar

import click

from poolstream.cli import logs
from poolstream.cli.commands.completion import pool_names
from poolstream.core.times import parse_duration, parse_time

Command = TypeVar("Command", bound=Callable[..., Any])


class Time(click.ParamType):
    name = "time"

    def __init__(self, relative: bool = False) -> None:
        self._relative = relative

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_time(value, int(time.time()) if self._relative else None)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Duration(click.ParamType):
    name = "duration"

    def __init__(self, longest: str = "520w") -> None:
        self._longest = longest

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            seconds = parse_duration(f"{value}s" if str(value).isdigit() else value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if not 1 <= seconds <= parse_duration(self._longest):
            self.fail(f"it must be from 1s to {self._longest}", param, ctx)
        return seconds


class NamedPath(click.Path):
    """A path that may not be empty, as it is from an unset variable. Any other fault is for its reader to report."""

    def __init__(self) -> None:
        super().__init__(readable=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not value:
            self.fail("the path is empty", param, ctx)
        return value


def format_option(*forms: str) -> Callable[[Command], Command]:
    """The first form is the default."""
    return click.option(
        "--format", "form", type=click.Choice(forms), default=forms[0], show_default=True, help="How to print it."
    )


config_argument = click.argument("config", type=click.Path(dir_okay=False), envvar="POOLSTREAM_CONFIG")
pools_option = click.option(
    "--pool", "pools", multiple=True, metavar="NAME", shell_complete=pool_names, help="Only this pool. May be repeated."
)
once_option = click.option("--once", is_flag=True, help="Poll once, deliver, and end.")
name_option = click.option(
    "--name",
    default=socket.gethostname,
    metavar="NAME",
    help="What its own metrics call this worker.  [default: the host's name]",
)
defs_option = click.option(
    "--defs",
    multiple=True,
    metavar="PATH",
    type=NamedPath(),
    help="A file or folder of definitions, or builtin:NAME. May be repeated.",
)


def _one_value_for_each_name(ctx: click.Context, _: click.Parameter, lets: tuple[str, ...]) -> tuple[str, ...]:
    expressions: dict[str, str] = {}
    for let in lets:
        name, _equals, expression = (part.strip() for part in let.partition("="))
        first = expressions.setdefault(name.lower(), expression)
        if first != expression and not ctx.resilient_parsing:
            raise click.BadParameter(f"{name} takes one value, but was given {first!r} and {expression!r}")
    return lets


let_option = click.option(
    "--let",
    "lets",
    multiple=True,
    metavar="NAME=EXPR",
    callback=_one_value_for_each_name,
    help="Change a name that the definitions declare.",
)


def service(command: Command) -> Command:
    """The argument and options of a command that runs until it is stopped."""
    verbose = click.option(
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=lambda _, __, given: logs.set_up(timed=True, verbose=given),
        help="Log what the Kafka clients do, too.",
    )
    health = click.option(
        "--health", metavar="[HOST:]PORT", help="Answer GET /health; on loopback unless HOST is given."
    )
    return config_argument(health(verbose(command)))


page_option = click.option(
    "-o",
    "--output",
    default="report.html",
    show_default=True,
    type=click.Path(dir_okay=False),
    help="The page to write.",
)


def period_options(default: str) -> Callable[[Command], Command]:
    """The options that name a period of the calendar. `default` says which it is without them."""
    options = [
        click.option("--month", metavar="YYYY-MM", help=f"One month.  [default: {default}]"),
        click.option(
            "--from", "start", metavar="DATE", help="The first day, or a month, a time, or an age such as 7d."
        ),
        click.option(
            "--to", "end", metavar="DATE", help="The last day or month, which is included. A time of day is not."
        ),
        click.option(
            "--time-zone",
            "zone",
            default="UTC",
            metavar="NAME",
            show_default=True,
            help="The zone of all dates, such as Europe/Berlin.",
        ),
    ]

    def add_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options
