"""`poolstream dead`."""

import click

from poolstream.cli.commands.options import config_argument, format_option
from poolstream.core.registry import worker_roles


@click.group()
def dead() -> None:
    """Inspect and retry the messages that were rejected."""


_REASONS = "malformed unknown_version oversized future wrong_topic unprocessable rejected".split()
reason_option = click.option("--reason", type=click.Choice(_REASONS), help="Only letters with this reason.")
stage_option = click.option(
    "--stage",
    type=click.Choice(worker_roles()),
    help="Only letters that this stage rejected.",
)


@dead.command("list")
@config_argument
@reason_option
@stage_option
@format_option("table", "json", "jsonl")
def list_command(config: str, reason: str | None, stage: str | None, form: str) -> None:
    """List the letters that have not been retried with success.

    \b
    poolstream dead list site.toml
    poolstream dead list site.toml --stage stream --format json
    """
    from poolstream.cli.replay.dead_letters import opened

    with opened(config) as letters:
        click.echo(letters.listing(reason, stage, form), nl=False)


@dead.command()
@config_argument
@click.argument("id")
@click.option("--raw", is_flag=True, help="Write just the message's value, byte for byte.")
@format_option("text", "json")
def show(config: str, id: str, raw: bool, form: str) -> None:
    """Show a letter's reason, headers and content.

    ID is from the first column of `dead list`.

    \b
    poolstream dead show site.toml 12
    poolstream dead show site.toml 12 --raw > message.zst
    """
    from poolstream.cli.replay.dead_letters import opened

    with opened(config) as letters:
        letters.show(id, "raw" if raw else form)


@dead.command()
@config_argument
@click.argument("ids", metavar="[ID]...", nargs=-1)
@reason_option
@stage_option
def retry(config: str, ids: tuple[str, ...], reason: str | None, stage: str | None) -> None:
    """Try letters again, once the cause is mended.

    With no ID, it tries all of them. A letter that succeeds leaves the list.

    \b
    poolstream dead retry site.toml 12 13
    poolstream dead retry site.toml --reason rejected
    """
    from poolstream.cli.replay.dead_letters import opened

    with opened(config) as letters:
        for line in letters.retry(ids, reason, stage):
            click.echo(line)
