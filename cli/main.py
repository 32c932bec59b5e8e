"""The program: its commands, and how it ends. Each command imports what it needs when it runs."""

import atexit
import gc
import io
import logging
import os
import re
import sys
from contextlib import suppress

import click

from poolstream.cli import logs
from poolstream.cli.commands import answers, archive, computing, roles, setting_up, stores, viewing
from poolstream.cli.commands.completion import VARIABLE, completion
from poolstream.cli.commands.dead import dead
from poolstream.cli.commands.defs import defs
from poolstream.cli.commands.repeats import refuse_repeats
from poolstream.cli.commands.workflow import workflow
from poolstream.core.errors import Failure, Interrupted, SetupError, nearest

log = logging.getLogger("poolstream")

_SECTIONS: dict[str, list[click.Command]] = {
    "Look": [*viewing.COMMANDS, computing.eval_command, defs, workflow, stores.usage],
    "Answer": [*answers.COMMANDS, archive.ads, archive.query],
    "Set up": [*setting_up.COMMANDS, stores.topics, completion],
    "Run": roles.COMMANDS,
    "Maintain": [computing.replay, archive.archive, dead, stores.opensearch],
}


class _Program(click.Group):
    """Lists the commands in sections, suggests one for a misspelling, and refuses repeated options."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                rows = [
                    (f"{command.name:10}", command.get_short_help_str(formatter.width - 14)) for command in commands
                ]
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            close = nearest(args[0], self.commands)
            if close:
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close}?")
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(ctx, command, rest)
        return name, command, rest


@click.group(
    cls=_Program,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="poolstream")
def poolstream() -> None:
    """Monitor HTCondor pools, Work Queue and TaskVine managers, and workflows, into OpenSearch and OTLP.

    \b
    condor_status -any -long | poolstream eval -    # a first look
    poolstream init site.toml                       # a config for this host's pool
    poolstream doctor site.toml                     # try all that it names
    poolstream run site.toml                        # everything, with no broker

    Each command's --help has examples. CONFIG may also be given as $POOLSTREAM_CONFIG.

    Exit status: 0 done, 1 failed, 2 wrong usage, config or definitions.
    """


def _check_encoding(arguments: list[str]) -> None:
    """A file's name may be any bytes. Other text goes to libraries that take only UTF-8."""
    for word in arguments:
        has_undecoded_bytes = re.search("[\ud800-\udfff]", word)
        value = word.partition("=")[2]  # as in --defs=PATH
        if has_undecoded_bytes and not (os.path.exists(word) or os.path.exists(value)):
            raise SetupError(f"{os.fsencode(word)!r} is neither a file nor UTF-8; check the terminal's encoding")


def _drop_output() -> None:
    """Discard what is left of the output, so that Python does not fail on it again when it flushes at exit."""
    with suppress(OSError):  # there may be no open file to spare
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _collect_garbage_less_often() -> None:
    """Ads are many small objects with no cycles. By default, Python searches each chunk of them many times."""
    gc.set_threshold(100_000, 10, 10)


def _prepare_standard_streams() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ads hold any text, whatever the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stdin is None:  # a supervisor may have closed it
        sys.stdin = io.TextIOWrapper(io.BytesIO())


def run() -> None:
    """Run the command line's command, and turn each expected failure into a message and an exit status."""
    logs.set_up(timed=False)
    _collect_garbage_less_often()
    _prepare_standard_streams()
    try:
        try:
            _check_encoding(sys.argv[1:])
            poolstream(complete_var=VARIABLE)
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except SetupError as error:
        for fault in error.faults:
            log.error("%s", fault)
        sys.exit(error.exit_status)
    except Failure as failure:
        log.error("%s", failure)
        sys.exit(failure.exit_status)
    except Interrupted:
        sys.exit(1)
    except BrokenPipeError:  # as under `| head`
        _drop_output()
        sys.exit(1)
    except OSError as error:  # a full disk, or a path that is not the user's to use
        place = f"{error.filename}: " if error.filename else ""
        log.error("%s%s", place, error.strerror or error)
        _drop_output()
        sys.exit(1)


def main() -> None:
    status = 1

    @atexit.register  # so it runs after whatever a command registers
    def end_before_the_libraries() -> None:
        """At exit OpenSSL frees its locks, which crashes a Kafka client's thread that is in a TLS handshake."""
        if "confluent_kafka" in sys.modules:
            logging.shutdown()
            os._exit(status)

    try:
        run()
    except SystemExit as ending:
        if ending.code is None:
            status = 0
        elif isinstance(ending.code, int):
            status = ending.code
        raise
