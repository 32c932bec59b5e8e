"""`poolstream eval` and `poolstream replay`."""

from typing import Any

import click

from poolstream.cli.commands.completion import words_or_file
from poolstream.cli.commands.options import (
    NamedPath,
    Time,
    config_argument,
    defs_option,
    format_option,
    let_option,
    pools_option,
)
from poolstream.core.registry import sink_types


def _expressions_by_name(lets: tuple[str, ...]) -> dict[str, str]:
    expressions = {}
    for let in lets:
        name, equals, expression = let.partition("=")
        if not equals or not name.strip():
            raise click.UsageError(f"--let takes NAME=EXPR, not {let!r}")
        expressions[name.strip()] = expression
    return expressions


@click.command("eval")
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
    shell_complete=words_or_file("general", "cms"),
    help="Documents' attributes: general, cms or a file.",
)
@let_option
@format_option("table", "jsonl")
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
    condor_history -long -limit 10 | poolstream eval --documents -
    """
    from poolstream.cli.running.evaluating import evaluate
    from poolstream.cli.running.runtime import load_rules
    from poolstream.core.ads.types import DOCUMENT_KIND_NAMES
    from poolstream.core.config import Definitions, Documents
    from poolstream.sinks.file.sink import JsonLinesSink, TableSink

    if len(times) > len(files):
        raise click.UsageError("there are more --at times than files")
    if not pool or not pool.isprintable():
        raise click.UsageError("--pool must be printable text")
    expressions = _expressions_by_name(lets)
    if files.count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    definitions = Definitions.model_construct(
        paths=list(defs), verbosity=verbosity, constraint=constraint, per_node=not no_per_node, let=expressions
    )
    wanted = Documents.model_construct(profile=profile, kinds=list(DOCUMENT_KIND_NAMES)) if documents else None
    rules = load_rules(definitions, wanted)
    sink = JsonLinesSink(None, documents) if form == "jsonl" else TableSink(documents)
    evaluate(files, times, pool, rules, sink)


@click.command()
@config_argument
@click.option("--from", "start", type=Time(relative=True), help="ISO 8601, epoch seconds, or an age such as 7d.")
@click.option("--to", "end", type=Time(relative=True), default="now", show_default=True, help="Included, like --from.")
@pools_option
@click.option("--metric", "metrics", multiple=True, metavar="GLOB", help="Only metrics of this name. May be repeated.")
@defs_option
@click.option(
    "--sink",
    "sinks",
    multiple=True,
    type=click.Choice([name for name, sink_type in sink_types().items() if sink_type.takes_the_past]),
    help="Only this sink.",
)
@click.option("--archive", is_flag=True, help="Read the archive instead of Kafka. Implied without [kafka].")
@click.option(
    "--files",
    multiple=True,
    metavar="PATH",
    type=NamedPath(),
    help="Read saved dumps instead of Kafka: a folder, file or glob.",
)
@click.option(
    "--workflows",
    multiple=True,
    metavar="FOLDER",
    type=NamedPath(),
    help="Play back the runs below this folder instead.",
)
@click.option(
    "--catalog-history", is_flag=True, help="Read the history of the pool's CCTools catalogs instead of Kafka."
)
@click.option("--rate", type=click.IntRange(min=1), metavar="N", help="Write at most N points a second.")
@click.option("--replace", is_flag=True, help="Also remove the stored points that only older definitions wrote.")
@click.option("--dry-run", is_flag=True, help="Work everything out and report it, but write nothing.")
def replay(config: str, start: int | None, **options: Any) -> None:
    """Recompute the past with today's definitions.

    It runs beside the live pipeline, and writes straight to the sinks.

    \b
    poolstream replay site.toml --from 7d --defs new.metrics
    poolstream replay site.toml --archive --from 90d --defs new.metrics
    poolstream replay site.toml --from 2026-03-01 --to 2026-03-08 --metric 'Cores*' --replace
    poolstream replay site.toml --pool north --files /dumps/north
    """
    from poolstream.cli.replay import replaying

    names = ("archive", "files", "workflows", "catalog_history")
    origins = [f"--{name.replace('_', '-')}" for name in names if options[name]]
    if len(origins) > 1:
        raise click.UsageError(f"give either {origins[0]} or {origins[1]}")
    replaying.replay(config, replaying.ReplayOptions(start=start or 0, has_start=start is not None, **options))
