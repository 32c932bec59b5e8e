"""The commands on the archive."""

import click

from poolstream.cli.commands.completion import pool_names, words
from poolstream.cli.commands.options import Time, config_argument, format_option


@click.group()
def archive() -> None:
    """See what the archive holds, or compact it."""


@archive.command()
@config_argument
@click.option("--verify", is_flag=True, help="Read every file in full, and check its checksum.")
@format_option("text", "json")
def info(config: str, verify: bool, form: str) -> None:
    """Show each pool's span, gaps and bytes, and name any damaged file.

    \b
    poolstream archive info site.toml
    poolstream archive info site.toml --verify --format json
    """
    from poolstream.cli.running.runtime import need_archive

    need_archive("`poolstream archive`")
    from poolstream.cli.archive import maintaining

    maintaining.info(config, verify, as_json=form == "json")


@archive.command()
@config_argument
def compact(config: str) -> None:
    """Compact, roll up, apply retention and delete old files, now.

    A running sink does all of that by itself, but keeps old files for an hour. It is safe to run beside one.

    \b
    poolstream archive compact site.toml
    """
    from poolstream.cli.running.runtime import need_archive

    need_archive("`poolstream archive`")
    from poolstream.cli.archive import maintaining

    maintaining.compact_now(config)


@click.command()
@config_argument
@click.argument("sql")
@click.option(
    "--memory",
    type=click.IntRange(min=100),
    default=2000,
    show_default=True,
    metavar="MB",
    help="Beyond this, a query works in temporary files.",
)
@format_option("table", "csv", "jsonl")
def query(config: str, sql: str, memory: int, form: str) -> None:
    """Run a SELECT, in DuckDB's SQL, on the archive.

    The views are points, points_hourly, points_daily, jobs, attempts, transfers, gaps, workflows, workflow_jobs,
    workflow_transformations and ad_changes. Times are in UTC.

    \b
    poolstream query site.toml 'DESCRIBE jobs'
    poolstream query site.toml 'SELECT Owner, sum(core_hours) FROM jobs GROUP BY ALL' --format csv
    """
    from poolstream.cli.running.runtime import need_archive

    need_archive("`poolstream query`")
    from poolstream.cli.archive import querying

    querying.query(config, sql, memory, form)


@click.command()
@config_argument
@click.option("--pool", metavar="NAME", shell_complete=pool_names, help="Needed if the archive has several.")
@click.option(
    "--at", type=Time(relative=True), default="now", show_default=True, help="ISO 8601, epoch seconds, or an age: 12h."
)
@click.option(
    "--type",
    "type_name",
    default="slot",
    show_default=True,
    metavar="TYPE",
    shell_complete=words("slot", "job", "schedd", "submitter", "negotiator", "collector", "master", "any"),
    help="slot, job, schedd, another MyType, or any for all of the collector's.",
)
@click.option("--constraint", metavar="EXPR", help="Only the ads for which this was true.")
@format_option("long", "json", "table")
def ads(config: str, pool: str | None, at: int, type_name: str, constraint: str | None, form: str) -> None:
    """Print ads as condor_status or condor_q would have, at a past moment.

    They are those of the last whole snapshot at or before the time. Standard error says which that was.

    \b
    poolstream ads site.toml --pool north --at 2026-03-01T02:00Z > slots.ads
    poolstream ads site.toml --pool north --at 12h --type job --constraint 'JobStatus == 5' --format table
    """
    from poolstream.cli.running.runtime import need_archive

    need_archive("`poolstream ads`")
    from poolstream.cli.archive import past_ads

    past_ads.print_ads(config, pool, at, type_name, constraint, form)
