"""`poolstream defs`."""

import sys
from collections.abc import Callable
from typing import Any

import click

from poolstream.cli.commands.options import Command, Time, defs_option, let_option

paths_argument = click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
files_argument = click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True))


def format_option(*forms: str) -> Callable[[Command], Command]:
    return click.option("--format", "form", type=click.Choice(forms), default=forms[0], show_default=True)


def settings_options(verbosity: str) -> Callable[[Command], Command]:
    config = click.option(
        "--config", type=click.Path(dir_okay=False), help="Start from this config's [definitions]; options win over it."
    )
    level = click.option(
        "--verbosity", type=int, metavar="N", help=f"Apply definitions up to this Verbosity.  [default: {verbosity}]"
    )

    def add_options(command: Command) -> Command:
        return config(level(let_option(command)))

    return add_options


def ad_options(command: Command) -> Command:
    """Add the options of `eval` that bear on ads."""
    for option in (
        click.option("--no-per-node", is_flag=True, help="Give no points about single execute hosts."),
        click.option("--constraint", metavar="EXPR", help="Use only the ads for which this is true."),
        click.option(
            "--at",
            "times",
            multiple=True,
            type=Time(relative=True),
            help="The next file's time, or a moment in the archive: epoch seconds, ISO 8601 or an age.",
        ),
        click.option(
            "--pool", metavar="NAME", help="The pool's name in the results, or in the archive.  [default: pool]"
        ),
        click.option("--archive", is_flag=True, help="Take whole ads from the archive of --config, in place of files."),
    ):
        command = option(command)
    return command


@click.group()
def defs() -> None:
    """Check, explain, test and compare metric definitions.

    A PATH is a file, a folder or builtin:NAME. A FILE holds ads in any form that `eval` reads; - is standard input.

    \b
    condor_status -any -long > pool.ads
    poolstream defs check /etc/condor/ganglia.d --ads pool.ads
    poolstream defs explain --defs site.metrics CoresClaimed pool.ads
    poolstream defs test site.test.toml
    poolstream defs diff site.metrics new.metrics pool.ads
    poolstream defs list builtin:htcondor

    Exit status: 0 fine, 1 findings or failed tests, 2 wrong usage, invalid definitions or unreadable files.
    """


@defs.command()
@paths_argument
@click.option(
    "--ads",
    "files",
    multiple=True,
    metavar="FILE",
    type=click.Path(allow_dash=True),
    help="Try them on these ads. May be repeated.",
)
@settings_options("all")
@ad_options
@click.option("--all", "everything", is_flag=True, help="Show every note, and every definition's count of series.")
@format_option("text", "json")
def check(paths: tuple[str, ...], files: tuple[str, ...], everything: bool, form: str, **options: Any) -> None:
    """Find the mistakes in definitions, each with its file and line.

    Given ads, it also finds attributes that no ad has, definitions that give no point and series that collide,
    and counts the series. Each FILE stands alone, so dumps of a collector, a queue and a catalog go together.

    \b
    poolstream defs check /etc/condor/ganglia.d
    condor_status -any -long | poolstream defs check site.metrics --ads -
    poolstream defs check --config site.toml --ads pool.ads --ads queue.ads --format json
    poolstream defs check new.metrics --config site.toml --archive

    Exit status: 0 fine, 1 warnings, 2 errors.
    """
    from poolstream.cli.defs import check
    from poolstream.cli.defs.inputs import DefsOptions

    if not (paths or options["config"]):
        raise click.UsageError("name the definitions: a file, a folder, builtin:NAME or --config")
    sys.exit(check.check(paths, files, DefsOptions(**options), everything, form == "json"))


@defs.command()
@click.argument("name")
@files_argument
@defs_option
@settings_options("the config's, or 0")
@ad_options
@click.option("--ad", default="*", metavar="GLOB", help="Give details only of the ads with such a name.")
@click.option("--all", "everything", is_flag=True, help="Show every point and ad, not just the first few.")
@format_option("text", "json")
def explain(
    name: str, files: tuple[str, ...], defs: tuple[str, ...], ad: str, everything: bool, form: str, **options: Any
) -> None:
    """Say why a metric has its value, or none.

    It follows the ads of the last FILE through each definition that could give NAME, and shows what stops them.
    Each FILE is the next snapshot of one pool; a rate needs two.

    \b
    condor_status -any -long | poolstream defs explain htcondor.pool.cores -
    poolstream defs explain --defs site.metrics CoresClaimed pool.ads --ad 'slot1*@ep7*'
    poolstream defs explain --defs site.metrics JobsStarted noon.ads five-past.ads
    poolstream defs explain htcondor.pool.cores --config site.toml --archive --at 12h

    Exit status: 0 it has a point, 1 it has none, 2 wrong usage or invalid definitions.
    """
    from poolstream.cli.defs import explain
    from poolstream.cli.defs.inputs import DefsOptions

    sys.exit(explain.explain(name, files, defs, DefsOptions(**options), ad, everything, form == "json"))


@defs.command()
@click.argument("paths", metavar="TESTS...", nargs=-1, required=True, type=click.Path())
@click.option("--defs", multiple=True, metavar="PATH", help="Test these instead of those that the files name.")
@click.option("--verbosity", type=int, metavar="N", help="Apply this Verbosity instead of the tests' own.")
@let_option
@click.option("--run", "globs", multiple=True, metavar="GLOB", help="Only tests of this name. May be repeated.")
@click.option("--cover", is_flag=True, help="Also fail if there is a definition that no test reaches.")
@format_option("text", "json")
def test(
    paths: tuple[str, ...], defs: tuple[str, ...], globs: tuple[str, ...], cover: bool, form: str, **options: Any
) -> None:
    """Run unit tests of definitions.

    TESTS are TOML files like this one, or folders to search for *.test.toml:

    \b
    version = 1
    defs = ["site.metrics"]
    [[test]]
    name = "claimed cores are added up"
    [[test.snapshot]]
    ads = '''
    [ MyType = "Machine"; Name = "slot1@ep1"; State = "Claimed"; Cpus = 4 ]
    [ MyType = "Machine"; Name = "slot1@ep2"; State = "Claimed"; Cpus = 2 ]
    '''
    expect = [{ name = "CoresClaimed", value = 6 }]
    absent = [{ name = "CoresUnclaimed" }]

    A snapshot may have a `time`, and a `file` instead of `ads`. A point may have a `machine`, `kind`, `labels`,
    `unit` and `tolerance`.

    \b
    poolstream defs test site.test.toml
    poolstream defs test tests/ --cover

    Exit status: 0 passed, 1 failed, 2 wrong usage, or invalid tests or definitions.
    """
    from poolstream.cli.defs import testing
    from poolstream.cli.defs.inputs import DefsOptions

    sys.exit(testing.run_tests(paths, defs, DefsOptions(**options), globs, cover, form == "json"))


@defs.command()
@click.argument("old", type=click.Path())
@click.argument("new", type=click.Path())
@files_argument
@settings_options("the config's, or 0")
@ad_options
@format_option("text", "json")
def diff(old: str, new: str, files: tuple[str, ...], form: str, **options: Any) -> None:
    """Show which series appear, vanish or change from OLD to NEW.

    OLD and NEW are each a file, a folder or builtin:NAME. Each FILE is the next snapshot of one pool; rates need two.

    \b
    poolstream defs diff site.metrics new.metrics noon.ads five-past.ads
    poolstream defs diff <(git show HEAD:site.metrics) site.metrics pool.ads
    poolstream defs diff builtin:gangliad /etc/condor/ganglia.d pool.ads --verbosity 2

    Exit status: 0 no series differs, 1 some do, 2 wrong usage or invalid definitions.
    """
    from poolstream.cli.defs import diff
    from poolstream.cli.defs.inputs import DefsOptions

    sys.exit(diff.diff(old, new, files, DefsOptions(**options), form == "json"))


@defs.command("list")
@paths_argument
@settings_options("the config's, or all")
@click.option("--metric", "globs", multiple=True, metavar="GLOB", help="Only metrics of this name. May be repeated.")
@format_option("table", "markdown", "json")
def list_command(paths: tuple[str, ...], globs: tuple[str, ...], form: str, **options: Any) -> None:
    """List the metrics that definitions give.

    With no PATH, it lists those of the default packs.

    In a name, <...> is what each ad supplies, and /.../ is a Regex.

    \b
    poolstream defs list --metric 'htcondor.pool.*'
    poolstream defs list builtin:gangliad --verbosity 0
    poolstream defs list /etc/condor/ganglia.d --format markdown > metrics.md

    Exit status: 0 done, 1 there is no such metric, 2 wrong usage or invalid definitions.
    """
    from poolstream.cli.defs import listing
    from poolstream.cli.defs.inputs import DefsOptions

    sys.exit(listing.list_metrics(paths, DefsOptions(**options), globs, form))
