"""`poolstream doctor`: run every check side by side, and print what they found."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click

from poolstream.cli.checks import blind_definitions
from poolstream.cli.checks.doctor.kafka import check_kafka
from poolstream.cli.checks.doctor.sinks import check_sink
from poolstream.cli.checks.doctor.sources import PoolExamination
from poolstream.cli.checks.doctor.volume import Volume, estimate
from poolstream.cli.checks.status import readings
from poolstream.cli.printing import counted, json_text
from poolstream.cli.progress import Progress
from poolstream.cli.running import wiring
from poolstream.cli.running.runtime import warn_of_unexported
from poolstream.core.config import Config, Definitions
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError
from poolstream.core.findings import Finding, nearest_existing, why_unwritable
from poolstream.core.text import printable, table
from poolstream.core.units import gigabytes
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.loading import DEFAULT_PACKS, load

log = logging.getLogger("poolstream")

Figures = dict[str, Any]  # the estimate, as it is in the JSON


@dataclass
class _Check:
    subject: str
    steps: Iterator[Finding]  # nothing is tried until these are asked for
    findings: list[Finding] = field(default_factory=list)

    def run(self) -> None:
        try:
            for finding in self.steps:
                self.findings.append(finding)
        except Exception as error:  # a check that broke must not read as one that passed
            problem = f"the check itself failed: {type(error).__name__}: {error}"
            self.findings.append(Finding("failed", self.subject, problem))


_RECENT_SECONDS = 3600  # of what was published, in which blind definitions are looked for
_COLOURS = {"ok": "green", "skipped": "blue", "warning": "yellow", "failed": "red"}


@contextmanager
def _captured_warnings() -> Iterator[list[str]]:
    """Gather the warnings that would be logged, which become findings instead."""
    said: list[str] = []

    def divert(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            said.append(record.getMessage())
        return False

    log.addFilter(divert)
    try:
        yield said
    finally:
        log.removeFilter(divert)


def _definitions(config: Config) -> tuple[Ruleset | None, list[Finding]]:
    try:
        rules = load(config.definitions, config.documents)
    except SetupError as error:
        return None, [Finding("failed", "definitions", fault) for fault in error.faults]
    with _captured_warnings() as said:
        warn_of_unexported(rules, config)
    files = counted(len({definition.file for definition in rules.definitions}), "file")
    findings = [Finding("ok", "definitions", f"{len(rules.definitions)} in force, from {files}")]
    findings += [Finding("warning", "definitions", warning) for warning in (*rules.warnings, *said)]
    paths = config.definitions.paths or DEFAULT_PACKS
    absent = [pack for pack in DEFAULT_PACKS if pack not in paths]
    if absent:
        problem = f"without {' and '.join(absent)}, parts of `poolstream top` and the dashboards stay empty"
        findings.append(Finding("warning", "definitions", problem, "name the default packs in definitions.paths too"))
    return rules, findings


def _blind_definitions(config: Config, rules: Ruleset, pools: tuple[str, ...]) -> Iterator[Finding]:
    """The doctor's own polls ask for all that the definitions need. A running producer may have other definitions."""
    if not readings.can_read_polls(config):
        return
    try:
        found = readings.recent_polls(config, pools, time.time() - _RECENT_SECONDS)
    except Failure as failure:  # a producer need not have the right to read; other checks tell of real faults
        yield Finding("skipped", "definitions", f"can't look for blind ones in what was published: {failure}")
        return
    for (pool, source), polls in sorted(found.items()):
        for line in blind_definitions.describe(rules, polls):
            yield Finding("warning", "definitions", f"blind in {pool}/{source}: {line}", blind_definitions.REMEDY)


def _state(path: str, config: Config, rules: Ruleset, pools: list[str]) -> Iterator[Finding]:
    folder = wiring.state_folder(path, config)
    if why := why_unwritable(folder, is_folder=True):
        yield Finding("failed", "state", why, "set producer.state_folder to a folder of this user's")
        return
    free = shutil.disk_usage(nearest_existing(folder)).free
    made = "can be written" if folder.exists() else "can be made"
    yield Finding("ok", "state", f"{folder} {made}, {gigabytes(free / 1e9)} GB free")
    if config.kafka and free < config.producer.spool_size:
        yield Finding("warning", "state", "a full spool would not fit", "free some disk, or lower producer.spool_size")
    for pool in pools:
        try:
            wiring.make_sources(config, lambda: rules, folder, [pool])  # which reads their checkpoints
        except Failure as failure:
            if str(folder / "checkpoints") in str(failure):  # the pool's own check tells of anything else
                yield Finding("failed", "state", str(failure), "restore the file, or delete it")
    waiting = len(list(folder.glob("spool/*/*/*.snapshot")))
    spools = len(list(folder.glob("spool/*/*")))
    if waiting > spools:  # one for each source may just be on its way
        problem = f"{counted(waiting, 'snapshot')} wait in the spool"
        yield Finding("warning", "state", problem, "`poolstream produce` sends them once it reaches Kafka")
    for file in (*folder.glob("spool/*/*/*.unreadable"), *folder.glob("rejected.jsonl")):
        yield Finding("warning", "state", f"{file} holds what could not be delivered", "look at it, and delete it")


def _side_by_side(checks: list[_Check], timeout: int) -> list[Finding]:
    threads = [threading.Thread(target=check.run, daemon=True) for check in checks]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + timeout
    findings = []
    with closing(Progress(len(checks), "checks")) as progress:
        for check, thread in zip(checks, threads):
            if sys.stderr.isatty():
                progress.advance(f"trying {check.subject}")
            thread.join(max(0, deadline - time.monotonic()))
            is_late = thread.is_alive()
            findings += check.findings
            if is_late:
                fix = "see what hangs, or raise --timeout"
                findings.append(Finding("failed", check.subject, f"not done within {timeout} s", fix))
    return findings


def _estimate(pools: list[PoolExamination], config: Config) -> Figures | None:
    daily = Volume()
    sources = []
    left_out = []
    for pool in pools:
        daily.add(pool.daily)
        sources += pool.estimated
        left_out += pool.left_out()
    if not sources:
        return None
    return estimate(daily, config) | {"sources": sources, "left_out": left_out}


def _run_checks(
    path: str, config: Config, rules: Ruleset, pools: list[str], timeout: int, first_checks: list[_Check]
) -> tuple[list[Finding], Figures | None]:
    with _captured_warnings() as said, tempfile.TemporaryDirectory(prefix="poolstream-") as scratch:
        examined = {name: PoolExamination(config, name, rules, Path(scratch), said) for name in pools}
        checks = first_checks + [_Check(name, pool.run()) for name, pool in examined.items()]
        if pools:
            checks.append(_Check("state", _state(path, config, rules, pools)))
        checks.append(_Check("kafka", check_kafka(config, shlex.quote(path))))
        checks += [_Check(f"sinks/{name}", check_sink(config, name)) for name in config.sinks.configured()]
        findings = _side_by_side(checks, timeout)
    if not config.sinks.configured():
        findings.append(Finding("skipped", "sinks", "there is none; `poolstream run` prints the points"))
    findings += [Finding("warning", "sources", line) for line in dict.fromkeys(said)]
    return findings, _estimate(list(examined.values()), config)


def _estimate_row(name: str, store: Figures) -> list[str]:
    shares = []
    for kind, part in list(store["parts"].items())[:3]:
        shares.append(f"{kind} {part['gb_per_day'] / store['gb_per_day']:.0%}")
    return [name, gigabytes(store["gb_per_day"]), gigabytes(store["gb_after_a_year"]), ", ".join(shares)]


def _estimate_text(figures: Figures) -> str:
    rows = [_estimate_row("Kafka", figures["kafka"]), _estimate_row("OpenSearch", figures["opensearch"])]
    rows.append(_estimate_row("Archive", figures["archive"]))
    text = f"\nAbout {figures['points_per_day']:,} points and {figures['documents_per_day']:,} documents a day. "
    text += "For each copy, that is:\n\n" + table(["", "GB A DAY", "GB HELD AFTER A YEAR", "MOSTLY"], rows, (1, 2))
    if figures["left_out"]:
        text += f"\nNot counted: {printable(', '.join(figures['left_out']))}\n"
    return text


def _print(findings: list[Finding], figures: Figures | None) -> None:
    width = max(len(printable(finding.subject)) for finding in findings)
    for finding in findings:
        level = f"{finding.level:7}"
        if not os.environ.get("NO_COLOR"):
            level = click.style(level, fg=_COLOURS[finding.level])
        click.echo(f"{level}  {printable(finding.subject):{width}}  {printable(finding.message)}")
        if finding.fix:
            click.echo(f"{'':{width + 11}}fix: {printable(finding.fix)}")
    if figures:
        click.echo(_estimate_text(figures), nl=False)
    levels = Counter(finding.level for finding in findings)
    verdict = f"{counted(levels['failed'], 'check')} failed" if levels["failed"] else "Nothing failed"
    click.echo(f"\n{verdict}; {counted(levels['warning'], 'warning')}.")


def _report(findings: list[Finding], figures: Figures | None, as_json: bool) -> int:
    """Print the findings, and return 1 if a check failed."""
    failed = any(finding.level == "failed" for finding in findings)
    if as_json:
        click.echo(json_text({"ok": not failed, "checks": list(map(asdict, findings)), "estimate": figures}), nl=False)
    else:
        _print(findings, figures)
    return 1 if failed else 0


def examine(path: str, pools: tuple[str, ...], polling: bool, timeout: int, as_json: bool) -> int:
    """Run the checks, print what they found, and return the exit status."""
    try:
        config = load_config(path)
        wiring.check_pools(config, pools)
    except SetupError as error:
        _report([Finding("failed", "config", fault) for fault in error.faults], None, as_json)
        return SetupError.exit_status

    rules, findings = _definitions(config)
    if not (config.pools or config.kafka):
        fix = 'add a table such as [pools.north] with collectors = ["HOST"]'
        findings.append(Finding("failed", "config", "it has nothing to poll, and no [kafka] to read", fix))
    chosen = [name for name in config.pools if name in pools or not pools] if polling else []

    if rules is None:  # the rest is still worth trying, with the default definitions and no estimate
        more, _ = _run_checks(path, config, load(Definitions()), chosen, timeout, [])
        _report(findings + more, None, as_json)
        return SetupError.exit_status
    blind = _Check("definitions", _blind_definitions(config, rules, pools))
    more, figures = _run_checks(path, config, rules, chosen, timeout, [blind])
    return _report(findings + more, figures, as_json)
