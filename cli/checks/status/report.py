"""`poolstream status`: judge the sources and stages, and print them."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from poolstream.cli.checks import blind_definitions
from poolstream.cli.checks.status import readings
from poolstream.cli.checks.status.polls import Polls
from poolstream.cli.checks.status.readings import Stage
from poolstream.cli.checks.status.sources import MISSED_POLLS, PoolStatus
from poolstream.cli.printing import counted, json_text, span
from poolstream.cli.running import wiring
from poolstream.core.config import Config, Pool
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import COLLECTOR, is_workflow
from poolstream.core.registry import source_intervals
from poolstream.core.text import printable, table
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.loading import load

log = logging.getLogger("poolstream")

Row = dict[str, Any]


@dataclass(frozen=True)
class StatusLimits:
    max_age: int | None
    max_lag: int
    since: int


def _rules(config: Config) -> Ruleset | None:
    """A monitoring host may have the config without the definitions' files, and the rest of the report is of use."""
    try:
        return load(config.definitions)
    except SetupError as error:
        log.warning("can't tell whether definitions are blind, since they don't load: %s", error.faults[0])
        return None


def _set_up_here(config_path: str, config: Config, pool: str) -> float | None:
    """Return when a pool that this host polls was first polled, or when its config was edited if that is later.

    A restart changes neither time, so a producer that crashes at each start is not excused for ever.
    """
    lock_file = wiring.state_folder(config_path, config) / f"{pool}.lock"
    try:
        return max(os.path.getmtime(lock_file), os.path.getmtime(config_path))
    except OSError:
        return None


def _expected_sources(pool: Pool) -> set[str]:
    expected = set(source_intervals(pool))
    if pool.files:  # a dump's content decides which source it counts as
        expected.remove(COLLECTOR)
    return expected


def _sources(path: str, config: Config, pools: tuple[str, ...], limits: StatusLimits, now: float) -> Iterator[Row]:
    looked_back = max(limits.since, limits.max_age or 0)
    for settings in config.pools.values():
        for interval in source_intervals(settings).values():
            looked_back = max(looked_back, MISSED_POLLS * interval)
    found = readings.recent_polls(config, pools, now - looked_back)
    rules = _rules(config) if config.kafka else None

    publishing = {pool for pool, _ in found}
    names = set(pools) or publishing.union(config.pools)
    for name in sorted(names):
        settings = config.pools.get(name, Pool())
        polls = {source: some for (pool, source), some in found.items() if pool == name and not is_workflow(source)}
        set_up = _set_up_here(path, config, name)
        pool = PoolStatus(name, settings, polls, now, looked_back, limits.max_age, set_up)
        for source in sorted({*polls, *_expected_sources(settings)}) or ["*"]:
            blind = blind_definitions.describe(rules, polls.get(source, Polls()))
            yield asdict(pool.judge(source, blind))


def _stage(stage: Stage, limits: StatusLimits) -> Row:
    if not stage.workers:
        state = "stopped"
        detail = f"no `poolstream {stage.stage.replace('-', ' ')}` is running"
    elif stage.lost_messages:
        state = "losing"
        detail = f"retention took {counted(stage.lost_messages, 'message')} before they were read"
    elif stage.lag_seconds > limits.max_lag:
        state = "behind"
        detail = f"a message has waited for over {span(limits.max_lag)}; see the workers' logs"
    else:
        state = "ok"
        detail = None
    return {"stage": stage.stage, "state": state} | asdict(stage) | {"detail": detail}


def _dead(path: str, limits: StatusLimits, now: float) -> Row:
    from poolstream.cli.replay.dead_letters import opened

    with opened(path) as letters:
        waiting = letters.waiting()
    recent = [letter for letter in waiting if letter["time"] >= now - limits.since]
    reasons = Counter(letter["reason"] for letter in waiting)
    return {"waiting": len(waiting), "recent": len(recent), "reasons": dict(reasons)}


def _problems(report: Row, limits: StatusLimits) -> Iterator[str]:
    if not report["sources"]:
        yield f"no source has published in the last {span(limits.since)}"
    for source in report["sources"]:
        yield from source["problems"]
    for stage in report["stages"]:
        if stage["state"] != "ok":
            yield f"{stage['stage']} is {stage['state']}"
    dead = report["dead_letters"]
    if dead and dead["recent"]:
        yield f"{counted(dead['recent'], 'dead letter')} in the last {span(limits.since)}"


def _cell(value: object) -> str:
    return "" if value is None else printable(str(value))[:300]


def _table(heading: list[str], rows: list[list[Any]], right: tuple[int, ...]) -> str:
    if not rows:
        return ""
    return "\n" + table(heading, [list(map(_cell, row)) for row in rows], right)


def _source_row(source: Row) -> list[Any]:
    age = "-" if source["age_seconds"] is None else span(source["age_seconds"])
    return [f"{source['pool']}/{source['source']}", source["state"], age, source["detail"]]


def _stage_row(stage: Row) -> list[Any]:
    lag = span(stage["lag_seconds"])
    return [stage["stage"], stage["state"], stage["workers"], stage["lag_messages"], lag, stage["detail"]]


def _dead_text(dead: Row) -> str:
    if not dead["reasons"]:
        return "\nDead letters: none\n"
    reasons = ", ".join(f"{count} {printable(reason)}" for reason, count in dead["reasons"].items())
    return f"\nDead letters: {reasons}; see `poolstream dead list`\n"


def _blind_text(sources: list[Row]) -> str:
    lines = []
    for source in sources:
        lines += [f"{source['pool']}/{source['source']}: {line}" for line in source["blind"]]
    if not lines:
        return ""
    listing = "".join(f"  {printable(line)}\n" for line in lines)
    return f"\nBlind definitions, which give no points:\n{listing}Fix: {blind_definitions.REMEDY}\n"


def _text(report: Row) -> str:
    """The verdict comes first, since that is the line which a monitoring system shows."""
    verdict = f"PROBLEM: {'; '.join(report['problems'])}" if report["problems"] else "OK"
    source_rows = [_source_row(source) for source in report["sources"]]
    stage_rows = [_stage_row(stage) for stage in report["stages"]]
    text = printable(verdict) + "\n"
    text += _table(["SOURCE", "STATE", "AGE", ""], source_rows, (2,))
    text += _blind_text(report["sources"])
    text += _table(["STAGE", "STATE", "WORKERS", "WAITING", "LAG", ""], stage_rows, (2, 3, 4))
    if report["dead_letters"]:
        text += _dead_text(report["dead_letters"])
    return text


def show(path: str, pools: tuple[str, ...], limits: StatusLimits, as_json: bool) -> int:
    """Print the report, and return the exit status."""
    config = load_config(path)
    now = time.time()
    report: Row = {"ok": False, "time": int(now), "problems": [], "sources": [], "stages": [], "dead_letters": None}
    try:
        report["sources"] = list(_sources(path, config, pools, limits, now))
        if config.kafka:
            report["stages"] = [_stage(stage, limits) for stage in readings.stages(config, now)]
            report["dead_letters"] = _dead(path, limits, now)
        report["problems"] = list(_problems(report, limits))
    except SetupError:
        raise
    except Failure as failure:
        report["problems"] = [str(failure)]
    report["ok"] = not report["problems"]
    print(json_text(report) if as_json else _text(report), end="")
    return 0 if report["ok"] else 1
