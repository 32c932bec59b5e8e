"""The commands that answer tickets."""

import os

import click

from poolstream.cli.commands.options import NamedPath, Time, format_option, pools_option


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
    from poolstream.cli.answers import why as command
    from poolstream.cli.answers.saved import SavedPool
    from poolstream.cli.printing import json_text
    from poolstream.views.jobs.naming import parse_job_name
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
        explanation = command.answer(question, {"": [lambda: SavedPool(jobs_path, slots_path, at)]})
    else:
        from poolstream.cli.answers.pools import pools_to_ask

        with pools_to_ask(target, pools, token_file, at) as ways:
            explanation = command.answer(question, ways)
    click.echo(json_text(as_json(explanation)) if form == "json" else as_text(explanation, question.subject), nl=False)


COMMANDS: list[click.Command] = [why]
