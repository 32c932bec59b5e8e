"""`poolstream completion`, and what the options offer to a shell."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem, get_completion_class

from poolstream.core.errors import Failure

VARIABLE = "_POOLSTREAM_COMPLETE"
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def _starting_with(typed: str, choices: Iterable[str]) -> list[CompletionItem]:
    return [CompletionItem(word) for word in choices if word.startswith(typed)]


def words(*choices: str) -> Completer:
    def complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
        return _starting_with(typed, choices)

    return complete


def words_or_file(*choices: str) -> Completer:
    def complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
        return _starting_with(typed, choices) or [CompletionItem(typed, type="file")]

    return complete


def pool_names(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    from poolstream.core.config.loading import load_config

    # While an option lacks its value, click leaves the arguments unassigned.
    for path in (ctx.params.get("config"), *ctx.args):
        if not path:
            continue
        try:
            return _starting_with(typed, load_config(path).pools)
        except Failure:
            continue
    return []


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete in a shell.

    It completes commands, options, files and the config's pools. Save it where your shell reads it:

    \b
    poolstream completion bash >> ~/.bashrc
    poolstream completion zsh >> ~/.zshrc    # after compinit
    poolstream completion fish > ~/.config/fish/completions/poolstream.fish
    """
    shell_class = get_completion_class(shell)
    assert shell_class
    click.echo(shell_class(ctx.find_root().command, {}, "poolstream", VARIABLE).source())
