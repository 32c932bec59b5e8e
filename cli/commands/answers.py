"""The commands that answer tickets."""

import os
from typing import Any

import click

from poolstream.cli.commands.completion import words as choices
from poolstream.cli.commands.options import NamedPath, Time, format_option, period_options, pools_option


def _target_and_job(words: tuple[str, ...], from_files: bool, needs_job: bool) -> tuple[str | None, str | None]:
    """Either may be left out: the target for files or for $POOLSTREAM_CONFIG, and the job for --user or --group."""
    wanted = 1 if needs_job else 0
    if from_files:
        if len(words) > 1:
            raise click.UsageError("with --jobs and --slots, give at most a JOB")
        return None, words[0] if words else None
    if len(words) == wanted and os.environ.get("POOLSTREAM_CONFIG"):
        words = (os.environ["POOLSTREAM_CONFIG"], *words)
    if len(words) != wanted + 1:
        raise click.UsageError("give a collector or a config, and then one JOB, or else --user or --group")
    return words[0], words[1] if needs_job else None


@click.command()
@click.argument("words", metavar="[COLLECTOR|CONFIG] [JOB]", nargs=-1, type=NamedPath())
@click.option("--at", type=Time(relative=True), help="A past moment: ISO 8601, epoch seconds, or an age such as 12h.")
@click.option("--user", metavar="NAME", help="Sum up this user's idle and held jobs by cause.")
@click.option("--group", metavar="NAME", help="The same for an accounting group, with its subgroups.")
@click.option("--schedd", metavar="NAME", help="Only this schedd's jobs. Its domain may be left out.")
@pools_option
@click.option("--jobs", "jobs_path", type=NamedPath(), metavar="FILE", help="Saved jobs, as from condor_q -long.")
@click.option("--slots", "slots_path", type=NamedPath(), metavar="FILE", help="As from condor_status -any -long.")
@click.option("--token-file", type=click.Path(dir_okay=False), help="An IDTOKEN for the collector and the schedds.")
@format_option("table", "json")
def why(
    words: tuple[str, ...],
    at: int | None,
    user: str | None,
    group: str | None,
    schedd: str | None,
    pools: tuple[str, ...],
    jobs_path: str | None,
    slots_path: str | None,
    token_file: str | None,
    form: str,
) -> None:
    """Say why a job is idle or held, and what would start it.

    JOB is 12.0, a cluster such as 12, or a GlobalJobId. COLLECTOR is HOST[:PORT], and needs no config. With CONFIG,
    --at asks the archive about a past moment.

    \b
    poolstream why cm.example.org 12.0
    poolstream why site.toml --user alice
    poolstream why site.toml 12.0 --schedd ap1 --at 2026-03-01T09:00Z
    poolstream why --jobs queue.ads --slots pool.ads --format json
    """
    from poolstream.cli.answers.saved import SavedPool
    from poolstream.cli.printing import json_text
    from poolstream.views.jobs.naming import parse_job_name
    from poolstream.views.jobs.why import asking
    from poolstream.views.jobs.why.as_json import as_json
    from poolstream.views.jobs.why.jobs import Question
    from poolstream.views.jobs.why.text import as_text

    if bool(jobs_path) != bool(slots_path):
        raise click.UsageError("--jobs and --slots go together")
    if "" in (user, group, schedd):
        raise click.UsageError("the name after --user, --group or --schedd is empty")
    target, job = _target_and_job(words, from_files=bool(jobs_path), needs_job=not (user or group))
    if job and (user or group):
        raise click.UsageError("give either a JOB, or --user or --group")
    question = Question(parse_job_name(job, schedd) if job else None, user, group, schedd)

    if jobs_path and slots_path:
        if pools or token_file:
            raise click.UsageError("--pool and --token-file are not for saved files")
        explanation = asking.answer(question, {"": [lambda: SavedPool(jobs_path, slots_path, at)]})
    else:
        from poolstream.cli.answers.pools import pools_to_ask

        with pools_to_ask(target, pools, token_file, at) as ways:
            explanation = asking.answer(question, ways)
    click.echo(json_text(as_json(explanation)) if form == "json" else as_text(explanation, question.subject), nl=False)


def _config_and_name(words: tuple[str, ...], what: str, is_needed: bool) -> tuple[str, str | None]:
    """The config may be left out for $POOLSTREAM_CONFIG."""
    default = os.environ.get("POOLSTREAM_CONFIG")
    if default and len(words) < 2 and not (words and os.path.isfile(words[0])):
        words = (default, *words)
    if not (2 if is_needed else 1) <= len(words) <= 2:
        raise click.UsageError(f"give a config, and then {what}")
    return words[0], words[1] if len(words) == 2 else None


def _print_json(answer: object) -> None:
    import msgspec

    from poolstream.cli.printing import json_text

    click.echo(json_text(msgspec.to_builtins(answer)), nl=False)


@click.command()
@click.argument("words", metavar="CONFIG JOB", nargs=-1, type=NamedPath())
@click.option("--schedd", metavar="NAME", help="The job's schedd. Its domain may be left out.")
@pools_option
@format_option("table", "json")
def job(words: tuple[str, ...], schedd: str | None, pools: tuple[str, ...], form: str) -> None:
    """Tell what happened to a job: its waits, attempts, holds and usage.

    JOB is 12.0, a cluster such as 12, or a GlobalJobId. It may be queued or finished. This reads the archive.

    \b
    poolstream job site.toml 12.0 --schedd ap1
    poolstream job site.toml 'ap1.example.org#12.0#1772323200' --format json
    """
    config, name = _config_and_name(words, "one JOB", is_needed=True)
    from poolstream.cli.running.runtime import need_archive

    need_archive("`poolstream job`")
    from poolstream.cli.answers import stored
    from poolstream.views.jobs.naming import parse_job_name
    from poolstream.views.jobs.story.text import as_text

    story = stored.job(config, parse_job_name(name or "", schedd), pools)
    if form == "json":
        _print_json(story)
    else:
        click.echo(as_text(story), nl=False)


@click.command()
@click.argument("words", metavar="CONFIG [NAME]", nargs=-1, type=NamedPath())
@click.option(
    "--at", "--to", type=Time(relative=True), help="The moment, and the period's end.  [default: the last poll]"
)
@click.option("--from", "start", type=Time(relative=True), help="The period's start.  [default: a week before]")
@pools_option
@format_option("table", "json")
def host(words: tuple[str, ...], at: int | None, start: int | None, pools: tuple[str, ...], form: str) -> None:
    """Tell what ran on a host, how often it failed, and what changed on it.

    Without NAME, it lists the hosts that fail or lose jobs far more often than the same users' jobs do elsewhere.
    This reads the archive.

    \b
    poolstream host site.toml
    poolstream host site.toml ep7 --at 2026-03-01T02:00Z --from 2026-02-01
    """
    config, name = _config_and_name(words, "at most one NAME", is_needed=False)
    from poolstream.cli.running.runtime import need_archive

    need_archive("`poolstream host`")
    from poolstream.cli.answers import stored
    from poolstream.views.jobs.hosts.answer import HostAnswer
    from poolstream.views.jobs.hosts.text import host_as_text, hosts_as_text

    answer = stored.host(config, name, start, at, pools)
    if form == "json":
        _print_json(answer)
    else:
        click.echo(host_as_text(answer) if isinstance(answer, HostAnswer) else hosts_as_text(answer), nl=False)


@click.command()
@click.argument(
    "paths", metavar="CONFIG|FILE...", nargs=-1, required=True, type=NamedPath(), envvar="POOLSTREAM_CONFIG"
)
@period_options("the 30 days up to the last poll, or all of the files")
@click.option(
    "--by",
    default="user",
    metavar="NAMES",
    shell_complete=choices("user", "group", "batch", "site", "schedd", "pool"),
    show_default=True,
    help="user, group, batch, site, schedd or pool, parted by commas.",
)
@pools_option
@format_option("table", "csv", "json")
def waste(paths: tuple[str, ...], form: str, **options: Any) -> None:
    """Show who left cores, memory and GPUs unused or lost them, and what to ask for.

    A name that ends in .toml is a config, whose archive is read. Any other is a history or an epoch file, or - for
    standard input, and needs no config.

    \b
    poolstream waste site.toml --from 7d --by batch
    poolstream waste /var/lib/condor/spool/history* --format csv
    """
    from poolstream.cli.running.runtime import need_archive

    need_archive("`poolstream waste`")
    from poolstream.cli.answers import stored
    from poolstream.views.jobs.waste.text import as_csv, as_text

    is_config = [path.lower().endswith(".toml") or path == os.environ.get("POOLSTREAM_CONFIG") for path in paths]
    if is_config == [True]:
        answer = stored.waste_in_archive(paths[0], stored.WasteOptions(**options))
    elif any(is_config) or options["pools"]:
        raise click.UsageError("give either one config, perhaps with --pool, or history files")
    else:
        answer = stored.waste_in_files(paths, stored.WasteOptions(**options))
    if form == "json":
        _print_json(answer)
    else:
        click.echo(as_csv(answer) if form == "csv" else as_text(answer), nl=False)


COMMANDS: list[click.Command] = [why, job, host, waste]
