"""`poolstream init`, `doctor` and `status`."""

import click

from poolstream.cli.commands.options import Command, Duration, config_argument, format_option, pools_option
from poolstream.core.registry import sink_types


def _endpoint_options(command: Command) -> Command:
    """Give an option such as --opensearch URL to each sink that asks for one."""
    for sink_type in reversed(sink_types().values()):
        if sink_type.init_option:
            command = click.option(f"--{sink_type.name}", metavar="URL", help=sink_type.init_option)(command)
    return command


@click.command()
@click.argument("config", default="site.toml", type=click.Path(dir_okay=False, allow_dash=True, readable=False))
@click.option(
    "--collector",
    "collectors",
    multiple=True,
    metavar="HOST[:PORT]",
    help="The pool's collector. May be repeated.  [default: COLLECTOR_HOST]",
)
@click.option("--pool", metavar="NAME", help="The pool's name in every result.  [default: its collector's host]")
@_endpoint_options
@click.option("--kafka", "brokers", multiple=True, metavar="HOST:PORT", help="A Kafka broker. May be repeated.")
@click.option("--force", is_flag=True, help="Replace CONFIG if it exists.")
def init(
    config: str,
    collectors: tuple[str, ...],
    pool: str | None,
    brokers: tuple[str, ...],
    force: bool,
    **endpoints: str | None,
) -> None:
    """Write a commented config for this host's pool.

    It takes over the collectors, and condor_gangliad's definitions and settings, from the host's HTCondor config, and
    says what it took and what it could not. CONFIG is site.toml unless you name another; - is standard output.

    \b
    poolstream init
    poolstream init north.toml --pool north --collector cm.example.org --opensearch http://localhost:9200
    """
    from poolstream.cli.setup import init_config

    init_config.init(config, init_config.InitOptions(collectors, pool, endpoints, brokers), force)


@click.command()
@config_argument
@pools_option
@click.option("--no-sources", is_flag=True, help="Poll nothing, as on a central host that can't reach the pools.")
@click.option("--timeout", type=Duration(), default="5m", show_default=True, help="How long to wait for all checks.")
@format_option("table", "json")
@click.pass_context
def doctor(ctx: click.Context, config: str, pools: tuple[str, ...], no_sources: bool, timeout: int, form: str) -> None:
    """Try all that a config names, and say what to fix.

    It polls each source, tries Kafka and each sink, and estimates the GB a day. It changes nothing.
    Run it as the user who will run the roles. The exit status is 1 if a check failed.

    \b
    poolstream doctor site.toml
    poolstream doctor site.toml --pool north --format json
    """
    from poolstream.cli.checks.doctor.examination import examine

    ctx.exit(examine(config, pools, not no_sources, timeout, as_json=form == "json"))


@click.command()
@config_argument
@pools_option
@click.option(
    "--max-age", type=Duration(), help="A source that is older is stale.  [default: 3 of its intervals, at least 1m]"
)
@click.option("--max-lag", type=Duration(), default="5m", show_default=True, help="A stage may be this far behind.")
@click.option(
    "--since",
    type=Duration(),
    default="1h",
    show_default=True,
    help="How far back to look for sources, and to count a dead letter as a problem.",
)
@format_option("table", "json")
@click.pass_context
def status(
    ctx: click.Context, config: str, pools: tuple[str, ...], max_age: int | None, max_lag: int, since: int, form: str
) -> None:
    """Show each source's age, each stage's lag, and dead letters.

    It names schedds and catalogs that are down, and definitions that are blind. It reads Kafka, or with no [kafka]
    table OpenSearch. The exit status is 0 if all is well, and 1 if not or if it can't tell.

    \b
    poolstream status site.toml
    poolstream status site.toml --max-lag 15m --format json
    """
    from poolstream.cli.checks.status.report import StatusLimits, show

    ctx.exit(show(config, pools, StatusLimits(max_age, max_lag, since), as_json=form == "json"))


COMMANDS: list[click.Command] = [init, doctor, status]
