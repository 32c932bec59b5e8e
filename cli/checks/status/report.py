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
    longest_interval = max((n for pool in config.pools.values() for n in source_intervals(pool).values()), default=0)
    looked_back = max(limits.since, limits.max_age or 0, MISSED_POLLS * longest_interval)
    found = readings.recent_polls(config, pools, now - looked_back)
    rules = _rules(config) if config.kafka else None

    for name in sorted(set(pools) or {*config.pools, *(pool for pool, _ in found)}):
        settings = config.pools.get(name, Pool())
        polls = {source: some for (pool, source), some in found.items() if pool == name and not is_workflow(source)}
        set_up = _set_up_here(path, config, name)
        pool = PoolStatus(name, settings, polls, now, looked_back, limits.max_age, set_up)
        for source in sorted({*polls, *_expected_sources(settings)}) or ["*"]:
            blind = blind_definitions.describe(rules, polls.get(source, Polls()))
            yield asdict(pool.judge(source, blind))


def _stage(stage: Stage, limits: StatusLimits) -> Row:
    if not stage.workers:
        state, detail = "stopped", f"no `poolstream {stage.stage.replace('-', ' ')}` is running"
    elif stage.lost_messages:
        state, detail = "losing", f"retention took {counted(stage.lost_messages, 'message')} before they were read"
    elif stage.lag_seconds > limits.max_lag:
        state, detail = "behind", f"a message has waited for over {span(limits.max_lag)}; see the workers' logs"
    else:
        state, detail = "ok", None
    return {"stage": stage.stage, "state": state} | asdict(stage) | {"detail": detail}


def _dead(path: str, limits: StatusLimits, now: float) -> Row:
    from poolstream.cli.replay.dead_letters import opened

    with opened(path) as letters:
        waiting = letters.waiting()
    recent = sum(letter["time"] >= now - limits.since for letter in waiting)
    return {"waiting": len(waiting), "recent": recent, "reasons": dict(Counter(w["reason"] for w in waiting))}


def _problems(report: Row, limits: StatusLimits) -> Iterator[str]:
    if not report["sources"]:
        yield f"no source has published in the last {span(limits.since)}"
    for source in report["sources"]:
        yield from source["problems"]
    yield from (f"{s['stage']} is {s['state']}" for s in report["stages"] if s["state"] != "ok")
    if recent := (report["dead_letters"] or {}).get("recent"):
        yield f"{counted(recent, 'dead letter')} in the last {span(limits.since)}"


def _table(heading: list[str], rows: list[list[Any]], right: tuple[int, ...]) -> str:
    cells = [[printable("" if cell is None else str(cell))[:300] for cell in row] for row in rows]
    return f"\n{table(heading, cells, right)}" if rows else ""


def _blind_text(sources: list[Row]) -> str:
    lines = [f"{source['pool']}/{source['source']}: {line}" for source in sources for line in source["blind"]]
    if not lines:
        return ""
    listing = "".join(f"  {printable(line)}\n" for line in lines)
    return f"\nBlind definitions, which give no points:\n{listing}Fix: {blind_definitions.REMEDY}\n"


def _text(report: Row) -> str:
    """The verdict comes first, since that is the line which a monitoring system shows."""
    text = printable(f"PROBLEM: {'; '.join(report['problems'])}" if report["problems"] else "OK") + "\n"
    ages = ["-" if s["age_seconds"] is None else span(s["age_seconds"]) for s in report["sources"]]
    rows = [[f"{s['pool']}/{s['source']}", s["state"], age, s["detail"]] for s, age in zip(report["sources"], ages)]
    text += _table(["SOURCE", "STATE", "AGE", ""], rows, (2,))
    text += _blind_text(report["sources"])
    rows = [
        [s["stage"], s["state"], s["workers"], s["lag_messages"], span(s["lag_seconds"]), s["detail"]]
        for s in report["stages"]
    ]
    text += _table(["STAGE", "STATE", "WORKERS", "WAITING", "LAG", ""], rows, (2, 3, 4))
    if dead := report["dead_letters"]:
        reasons = ", ".join(f"{count} {printable(reason)}" for reason, count in dead["reasons"].items())
        text += f"\nDead letters: {f'{reasons}; see `poolstream dead list`' if reasons else 'none'}\n"
    return text


def show(path: str, pools: tuple[str, ...], limits: StatusLimits, as_json: bool) -> int:
    """Return the exit status."""
    config, now = load_config(path), time.time()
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
    return int(not report["ok"])
