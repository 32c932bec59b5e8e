"""The commands on the archive."""

import click

from poolstream.cli.commands.options import config_argument, format_option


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
