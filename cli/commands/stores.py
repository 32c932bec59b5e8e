"""The commands on what OpenSearch and Kafka hold."""

from typing import Any

import click

from poolstream.cli.commands.completion import words
from poolstream.cli.commands.options import config_argument, format_option, period_options, pools_option


@click.command()
@config_argument
@period_options("this one")
@click.option("--every", type=click.Choice(["day", "week", "month"]), help="Rows for each. Weeks begin on Monday.")
@click.option(
    "--by",
    default="group",
    metavar="NAMES",
    shell_complete=words("group", "site", "user", "schedd", "pool", "status"),
    show_default=True,
    help="group, site, user, schedd, pool, status or attributes, parted by commas.",
)
@click.option(
    "--store",
    type=click.Choice(["opensearch", "archive"]),
    help="Where to read the jobs.  [default: OpenSearch, if CONFIG has it]",
)
@click.option("--spread", is_flag=True, help="Book hours to the periods in which they were used, running jobs too.")
@pools_option
@format_option("table", "csv", "json")
def usage(config: str, **options: Any) -> None:
    """Sum finished jobs: their hours, lost hours and efficiency.

    A job counts in the period in which it finished, unless --spread is given, which needs an archive. Gaps in the
    history, where jobs may be missing, are listed.

    \b
    poolstream usage site.toml --month 2026-03 --by group,site --format csv
    poolstream usage site.toml --from 2026-01-01 --to 2026-03-31 --every month --time-zone America/Chicago
    poolstream usage site.toml --by user --pool north --format json
    poolstream usage site.toml --spread --every day
    """
    from poolstream.cli.running.runtime import need_central

    need_central("`poolstream usage`")
    from poolstream.cli.viewing import stored

    stored.usage(config, stored.UsageOptions(**options))


@click.group()
def opensearch() -> None:
    """Manage the OpenSearch indices."""


@opensearch.command()
@config_argument
@click.option("--dry-run", is_flag=True, help="Only list them.")
@format_option("text", "json")
def prune(config: str, dry_run: bool, form: str) -> None:
    """Delete the indices that are beyond their retention.

    Run it daily where there is no ISM plugin. It prints each index that it deletes.

    \b
    poolstream opensearch prune site.toml --dry-run
    """
    from poolstream.cli.running.runtime import need_central

    need_central("`poolstream opensearch`")
    from poolstream.cli.viewing import stored

    stored.prune(config, dry_run, as_json=form == "json")


@click.group()
def topics() -> None:
    """Manage the Kafka topics."""


@topics.command()
@config_argument
@click.option("--update", is_flag=True, help="Also give existing topics the config's retention and settings.")
def create(config: str, update: bool) -> None:
    """Make the topics that are missing.

    Run it once, before the roles start. No other command needs the right to make topics.

    \b
    poolstream topics create site.toml
    poolstream topics create site.toml --update
    """
    from poolstream.core.config.loading import load_config
    from poolstream.core.kafka.topics import Topics

    for line in Topics(load_config(config)).create(update):
        click.echo(line)
