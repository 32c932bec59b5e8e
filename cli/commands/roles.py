"""The commands that run until they are stopped."""

import click

from poolstream.cli.commands.options import config_argument, name_option, once_option, pools_option, service
from poolstream.core.registry import sink_types

listen_option = click.option(
    "--listen", metavar="[HOST:]PORT", help="Where to serve; on loopback unless HOST is given.  [default: 8780]"
)


@click.command()
@service
@pools_option
@once_option
@click.option("--serve", is_flag=True, help="Also serve the site, as `poolstream serve` does.")
@listen_option
def run(config: str, health: str | None, pools: tuple[str, ...], once: bool, serve: bool, listen: str | None) -> None:
    """Poll, evaluate and deliver in one process, with no broker.

    With no sink in CONFIG, it prints a table for each snapshot.

    \b
    poolstream run site.toml --once
    poolstream run site.toml --serve --health 8080
    """
    from poolstream.cli.running import local

    if listen and not serve:
        raise click.UsageError("--listen goes with --serve")
    if serve and once:
        raise click.UsageError("--serve goes on until it is stopped, so it can't go with --once")
    local.run(config, pools, once, health, serve, listen)


@click.command()
@config_argument
@listen_option
def serve(config: str, listen: str | None) -> None:
    """Show the site in a browser, live, from the archive.

    It only reads. Any address but loopback needs a password in [serve].

    \b
    poolstream serve site.toml
    poolstream serve site.toml --listen 8781
    """
    from poolstream.cli import logs
    from poolstream.cli.running.runtime import need_server

    logs.set_up(timed=True)
    need_server("`poolstream serve`")
    from poolstream.cli.running.serving import Listener
    from poolstream.core.config.loading import load_config

    Listener(load_config(config), listen).serve()


@click.command()
@service
@pools_option
@once_option
def produce(config: str, health: str | None, pools: tuple[str, ...], once: bool) -> None:
    """Poll pools and publish their ads to Kafka.

    Run it near each pool. While Kafka is down it spools to disk.

    \b
    poolstream produce site.toml
    poolstream produce site.toml --pool north --once
    """
    from poolstream.cli.running import producing

    producing.produce(config, pools, once, health)


@click.command()
@service
@name_option
def stream(config: str, health: str | None, name: str) -> None:
    """Turn the ads on Kafka into points and documents.

    Several of these share the pools. SIGHUP reloads the definitions.

    \b
    poolstream stream site.toml
    poolstream stream site.toml --name second --health 8081
    """
    from poolstream.cli.running.runtime import need_central

    need_central("`poolstream stream`")
    from poolstream.cli.running import workers

    workers.stream(config, name, health)


@click.command()
@click.argument("kind", type=click.Choice([name for name, sink_type in sink_types().items() if sink_type.has_role]))
@service
@name_option
def sink(kind: str, config: str, health: str | None, name: str) -> None:
    """Deliver the points on Kafka to a store.

    Run one for each store. While its store is down, a sink waits, and Kafka keeps the points.

    \b
    poolstream sink opensearch site.toml
    poolstream sink otlp site.toml --health 8082
    """
    from poolstream.cli.running.runtime import need_central

    need_central("`poolstream sink`")
    from poolstream.cli.running import workers

    workers.sink(kind, config, name, health)


COMMANDS: list[click.Command] = [run, serve, produce, stream, sink]
