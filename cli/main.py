"""The commands and their options. Each imports what it needs when it runs, so that the others stay light."""

import io
import logging
import os
import sys
from typing import Any, get_args

import click

from poolstream.cli import logs
from poolstream.cli.commands import setting_up, viewing
from poolstream.cli.commands.defs import defs
from poolstream.cli.commands.options import (
    Time,
    config_argument,
    defs_option,
    name_option,
    once_option,
    pools_option,
    service,
)
from poolstream.cli.commands.workflow import workflow
from poolstream.core.errors import Failure, Interrupted, SetupError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="poolstream")
def poolstream() -> None:
    """Monitor HTCondor pools, and Work Queue and TaskVine managers, into OpenSearch and OTLP.

    \b
    With no broker:  condor_status -any -long | poolstream eval -
                     poolstream run CONFIG
    On Kafka:        poolstream topics create CONFIG, then produce, stream and sink

    Exit status: 0 done, 1 failed, 2 wrong usage, config or definitions.
    """


@poolstream.command("eval")
@defs_option
@click.option("--verbosity", default=0, show_default=True, metavar="N", help="Apply definitions up to this Verbosity.")
@click.option("--pool", default="pool", show_default=True, metavar="NAME", help="The pool's name in the results.")
@click.option("--at", "times", multiple=True, type=Time(), help="The next file's time: epoch seconds or ISO 8601.")
@click.option("--constraint", default="", metavar="EXPR", help="Use only the ads for which this is true.")
@click.option("--no-per-node", is_flag=True, help="Give no points about single execute hosts.")
@click.option("--documents", is_flag=True, help="Print a document for each ad, instead of points.")
@click.option(
    "--profile",
    default="general",
    show_default=True,
    metavar="NAME",
    help="Documents' attributes: general, cms or a file.",
)
@click.option("--let", "lets", multiple=True, metavar="NAME=EXPR", help="Change a name that the definitions declare.")
@click.option("--format", "form", type=click.Choice(["table", "jsonl"]), default="table", show_default=True)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
def eval_command(
    defs: tuple[str, ...],
    verbosity: int,
    pool: str,
    times: tuple[int, ...],
    constraint: str,
    no_per_node: bool,
    documents: bool,
    profile: str,
    lets: tuple[str, ...],
    form: str,
    files: tuple[str, ...],
) -> None:
    """Apply definitions to saved ads.

    Each FILE is the next snapshot of one pool, as condor_status or a CCTools catalog prints it; - is standard input.

    \b
    condor_status -any -long | poolstream eval --defs /etc/condor/ganglia.d -
    poolstream eval --verbosity 1 --format jsonl noon.ads.gz five-past.ads.gz
    """
    from poolstream.cli.evaluating import evaluate
    from poolstream.cli.runtime import load_rules
    from poolstream.core.config import AdKind, Definitions, Documents
    from poolstream.sinks.files import JsonLinesSink, TableSink

    if len(times) > len(files):
        raise click.UsageError("there are more --at times than files")
    if not pool or not pool.isprintable():
        raise click.UsageError("--pool must be printable text")
    settings: dict[str, Any] = {"verbosity": verbosity, "constraint": constraint, "per_node": not no_per_node}
    settings["let"] = {name.strip(): source for name, _, source in (let.partition("=") for let in lets)}
    wanted = Documents.model_construct(profile=profile, kinds=list(get_args(AdKind))) if documents else None
    rules = load_rules(Definitions.model_construct(paths=list(defs), **settings), wanted)
    evaluate(files, times, pool, rules, JsonLinesSink(None, documents) if form == "jsonl" else TableSink(documents))


@poolstream.command()
@service
@pools_option
@once_option
def run(config: str, health: str | None, pools: tuple[str, ...], once: bool) -> None:
    """Poll, evaluate and deliver in one process, with no broker.

    With no sink in CONFIG, it prints a table for each snapshot.
    """
    from poolstream.cli import local

    local.run(config, pools, once, health)


@poolstream.command()
@service
@pools_option
@once_option
def produce(config: str, health: str | None, pools: tuple[str, ...], once: bool) -> None:
    """Poll pools and publish their ads to Kafka."""
    from poolstream.cli import producing

    producing.produce(config, pools, once, health)


@poolstream.command()
@service
@name_option
def stream(config: str, health: str | None, name: str) -> None:
    """Turn the ads on Kafka into points. Several of these share the pools."""
    from poolstream.cli.runtime import need_central

    need_central("`poolstream stream`")
    from poolstream.cli import workers

    workers.stream(config, name, health)


@poolstream.command()
@click.argument("kind", type=click.Choice(["opensearch", "otlp"]))
@service
@name_option
def sink(kind: str, config: str, health: str | None, name: str) -> None:
    """Deliver the points on Kafka to a store."""
    from poolstream.cli.runtime import need_central

    need_central("`poolstream sink`")
    from poolstream.cli import workers

    workers.sink(kind, config, name, health)


@poolstream.command()
@config_argument
@click.option("--from", "start", type=Time(relative=True), help="ISO 8601, epoch seconds, or an age such as 7d.")
@click.option("--to", "end", type=Time(relative=True), default="now", show_default=True, help="Included, like --from.")
@pools_option
@click.option("--metric", "metrics", multiple=True, metavar="GLOB", help="Only metrics of this name. May be repeated.")
@defs_option
@click.option(
    "--sink", "sinks", multiple=True, type=click.Choice(["opensearch", "otlp", "file"]), help="Only this sink."
)
@click.option(
    "--files", multiple=True, metavar="PATH", help="Read saved dumps instead of Kafka: a folder, file or glob."
)
@click.option(
    "--catalog-history", is_flag=True, help="Read the history of the pool's CCTools catalogs instead of Kafka."
)
@click.option("--rate", type=click.IntRange(min=1), metavar="N", help="Write at most N points a second.")
@click.option("--replace", is_flag=True, help="Also remove from OpenSearch what only older definitions wrote.")
@click.option("--dry-run", is_flag=True, help="Work everything out and report it, but write nothing.")
def replay(config: str, start: int | None, **options: Any) -> None:
    """Recompute the past with today's definitions, beside the live pipeline.

    \b
    poolstream replay site.toml --from 7d --defs new.metrics
    poolstream replay site.toml --from 2026-03-01 --to 2026-03-08 --metric 'Cores*' --replace
    poolstream replay site.toml --pool north --files /archive/north
    """
    from poolstream.cli import replaying

    if start is None and not options["files"]:
        raise click.UsageError("give --from, such as --from 7d")
    if options["files"] and options["catalog_history"]:
        raise click.UsageError("give either --files or --catalog-history")
    replaying.replay(config, replaying.Options(start=start or 0, **options))


@poolstream.group()
def dead() -> None:
    """Inspect and retry the messages that were rejected."""


reason_option = click.option("--reason", metavar="WORD", help="Only letters with this reason.")
stage_option = click.option("--stage", type=click.Choice(["stream", "sink-opensearch", "sink-otlp"]))


@dead.command("list")
@config_argument
@reason_option
@stage_option
@click.option("--format", "form", type=click.Choice(["table", "jsonl"]), default="table", show_default=True)
def list_command(config: str, reason: str | None, stage: str | None, form: str) -> None:
    """List the letters that have not been retried with success."""
    from poolstream.cli.dead_letters import opened

    with opened(config) as letters:
        click.echo(letters.listing(reason, stage, as_json=form == "jsonl"), nl=False)


@dead.command()
@config_argument
@click.argument("id")
@click.option("--raw", is_flag=True, help="Write just the message's value, byte for byte.")
def show(config: str, id: str, raw: bool) -> None:
    """Show a letter's reason, headers and content."""
    from poolstream.cli.dead_letters import opened

    with opened(config) as letters:
        letters.show(id, raw)


@dead.command()
@config_argument
@click.argument("ids", metavar="[ID]...", nargs=-1)
@reason_option
@stage_option
def retry(config: str, ids: tuple[str, ...], reason: str | None, stage: str | None) -> None:
    """Try letters again, once the cause is mended; with no ID, all of them."""
    from poolstream.cli.dead_letters import opened

    with opened(config) as letters:
        for line in letters.retry(ids, reason, stage):
            click.echo(line)


@poolstream.command()
@click.argument("config", type=click.Path(dir_okay=False), envvar="POOLSTREAM_CONFIG")
@click.option(
    "--month", required=True, metavar="YYYY-MM", help="Jobs count in the month in which they finished, in UTC."
)
@click.option(
    "--by",
    default="group",
    show_default=True,
    help="group, site, user, schedd, pool, status or attributes, parted by commas.",
)
@pools_option
@click.option("--format", "form", type=click.Choice(["table", "csv"]), default="table", show_default=True)
def usage(config: str, month: str, by: str, pools: tuple[str, ...], form: str) -> None:
    """Sum a month's finished jobs from OpenSearch, and list any gaps in the history.

    CONFIG may also be given as $POOLSTREAM_CONFIG.

    \b
    poolstream usage site.toml --month 2026-03 --by group,site --format csv
    """
    from poolstream.cli.runtime import need_central

    need_central("`poolstream usage`")
    from poolstream.cli import stored

    stored.usage(config, month, by, pools, as_csv=form == "csv")


@poolstream.group()
def opensearch() -> None:
    """Manage the OpenSearch indices."""


@opensearch.command()
@config_argument
@click.option("--dry-run", is_flag=True, help="Only list them.")
def prune(config: str, dry_run: bool) -> None:
    """Delete the indices that are beyond their retention. Run it daily where there is no ISM plugin."""
    from poolstream.cli.runtime import need_central

    need_central("`poolstream opensearch`")
    from poolstream.cli import stored

    stored.prune(config, dry_run)


@poolstream.group()
def topics() -> None:
    """Manage the Kafka topics."""


@topics.command()
@config_argument
@click.option("--update", is_flag=True, help="Also give existing topics the config's retention and settings.")
def create(config: str, update: bool) -> None:
    """Make the topics that are missing. No other command needs the right to."""
    from poolstream.core.config_file import load_config
    from poolstream.core.topics import Topics

    for line in Topics(load_config(config)).create(update):
        click.echo(line)


for command in (defs, workflow, *viewing.COMMANDS, *setting_up.COMMANDS):
    poolstream.add_command(command)


def main() -> None:
    logs.set_up(timed=False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # ads hold any text, whatever the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        poolstream()
    except Failure as failure:
        for line in failure.faults if isinstance(failure, SetupError) else [str(failure)]:
            logging.getLogger("poolstream").error("%s", line)
        sys.exit(failure.exit_status)
    except Interrupted:
        sys.exit(1)
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
