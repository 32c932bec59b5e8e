"""`poolstream status`: judge the sources and stages, and print them."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise
from statistics import median_low
from typing import Any

from poolstream.cli import status_readings
from poolstream.cli.printing import counted, json_text, span
from poolstream.cli.runtime import need_central
from poolstream.cli.schedules import intervals
from poolstream.cli.status_readings import Key, Polls, Stage
from poolstream.core.config import Config, Pool, Schedds
from poolstream.core.config_file import load_config
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import is_workflow
from poolstream.core.text import printable, table
from poolstream.core.topics import Topics

Row = dict[str, Any]
_MISSED_POLLS, _LEAST_AGE = 3, 60
_TROUBLE = ("stale", "silent", "stopped", "behind", "losing")


@dataclass(frozen=True)
class Limits:
    max_age: int | None
    max_lag: int
    since: int


def _source(key: Key, polls: Polls, pool: Pool, limits: Limits, looked: int, now: float) -> Row:
    gaps = [later - earlier for earlier, later in pairwise(sorted(polls.times))]
    # Another host's config may set the interval, and nothing sets that of files which are handed over.
    known = None if pool.files else intervals(pool).get(key[1])
    interval = known or (median_low(gaps) if gaps else None)
    limit = limits.max_age or max(_LEAST_AGE, _MISSED_POLLS * (interval or Schedds().interval))
    age = None if polls.complete is None else max(0, round(now - polls.complete))
    failure = polls.error and f"the last poll failed: {polls.error}"
    if pool.files and not pool.follow and not known and key[1] not in intervals(pool.model_copy(update={"files": []})):
        state, detail = "ok", "saved files, which don't age"
    elif age is None:
        state, detail = "stale" if polls.times else "silent", failure or f"no complete poll in the last {span(looked)}"
    elif age > limit:
        state, detail = "stale", failure or f"no complete poll for over {span(limit)}; is it still being polled?"
    elif failure or polls.missing:
        state, detail = ("failing", failure) if failure else ("partial", f"no answer from {polls.missing}")
    else:
        state, detail = "ok", None
    figures = {"age_seconds": age, "last_complete": polls.complete, "interval_seconds": interval}
    return {"pool": key[0], "source": key[1], "state": state, **figures, "detail": detail}


def _sources(config: Config, pools: tuple[str, ...], limits: Limits, now: float) -> list[Row]:
    expected = {(name, source): n for name, pool in config.pools.items() for source, n in intervals(pool).items()}
    looked = max(limits.since, limits.max_age or 0, _MISSED_POLLS * max(expected.values(), default=0))
    if config.kafka:
        found = status_readings.polls_in_kafka(Topics(config), pools, now - looked)
    elif config.sinks.opensearch:
        need_central("`poolstream status` with no [kafka] table")
        found = status_readings.polls_in_opensearch(config.sinks.opensearch, now - looked)
    else:
        raise SetupError("status reads [kafka] or [sinks.opensearch], and the config has neither; see `run --health`")
    # A dump's content decides which source it counts as.
    keys = {*found, *(key for key in expected if not (config.pools[key[0]].files and key[1] == "collector"))}
    keys |= {(name, "*") for name in (*config.pools, *pools) if not any(pool == name for pool, _ in keys)}
    return [
        _source(key, found.get(key, Polls()), config.pools.get(key[0], Pool()), limits, looked, now)
        for key in sorted(keys)
        if (key[0] in pools or not pools) and not is_workflow(key[1])
    ]


def _stage(stage: Stage, limits: Limits) -> Row:
    if not stage.workers:
        state, detail = "stopped", f"no `poolstream {stage.stage.replace('-', ' ')}` is running"
    elif stage.lost_messages:
        state, detail = "losing", f"retention took {counted(stage.lost_messages, 'message')} before they were read"
    elif stage.lag_seconds > limits.max_lag:
        state, detail = "behind", f"a message has waited for over {span(limits.max_lag)}; see the workers' logs"
    else:
        state, detail = "ok", None
    return {"stage": stage.stage, "state": state} | asdict(stage) | {"detail": detail}


def _dead(path: str, limits: Limits, now: float) -> Row:
    from poolstream.cli.dead_letters import opened

    with opened(path) as letters:
        waiting = letters.waiting()
    recent = sum(letter["time"] >= now - limits.since for letter in waiting)
    return {"waiting": len(waiting), "recent": recent, "reasons": dict(Counter(w["reason"] for w in waiting))}


def _problems(report: Row, limits: Limits) -> Iterator[str]:
    if not report["sources"]:
        yield f"no source has published in the last {span(limits.since)}"
    yield from (f"{s['pool']}/{s['source']} is {s['state']}" for s in report["sources"] if s["state"] in _TROUBLE)
    yield from (f"{s['stage']} is {s['state']}" for s in report["stages"] if s["state"] in _TROUBLE)
    if recent := (report["dead_letters"] or {}).get("recent"):
        yield f"{counted(recent, 'dead letter')} in the last {span(limits.since)}"


def _table(heading: list[str], rows: list[list[Any]], right: tuple[int, ...]) -> str:
    cells = [[printable("" if cell is None else str(cell))[:300] for cell in row] for row in rows]
    return f"\n{table(heading, cells, right)}" if rows else ""


def _text(report: Row) -> str:
    """The verdict comes first, since that is the line which a monitoring system shows."""
    text = printable(f"PROBLEM: {'; '.join(report['problems'])}" if report["problems"] else "OK") + "\n"
    ages = ["-" if s["age_seconds"] is None else span(s["age_seconds"]) for s in report["sources"]]
    rows = [[f"{s['pool']}/{s['source']}", s["state"], age, s["detail"]] for s, age in zip(report["sources"], ages)]
    text += _table(["SOURCE", "STATE", "AGE", ""], rows, (2,))
    rows = [
        [s["stage"], s["state"], s["workers"], s["lag_messages"], span(s["lag_seconds"]), s["detail"]]
        for s in report["stages"]
    ]
    text += _table(["STAGE", "STATE", "WORKERS", "WAITING", "LAG", ""], rows, (2, 3, 4))
    if dead := report["dead_letters"]:
        reasons = ", ".join(f"{count} {printable(reason)}" for reason, count in dead["reasons"].items())
        text += f"\nDead letters: {f'{reasons}; see `poolstream dead list`' if reasons else 'none'}\n"
    return text


def show(path: str, pools: tuple[str, ...], limits: Limits, as_json: bool) -> int:
    """Return the exit status."""
    config, now = load_config(path), time.time()
    report: Row = {"ok": False, "time": int(now), "problems": [], "sources": [], "stages": [], "dead_letters": None}
    try:
        report["sources"] = _sources(config, pools, limits, now)
        if config.kafka:
            report["stages"] = [_stage(stage, limits) for stage in status_readings.stages(config, now)]
            report["dead_letters"] = _dead(path, limits, now)
        report["problems"] = list(_problems(report, limits))
    except SetupError:
        raise
    except Failure as failure:
        report["problems"] = [str(failure)]
    report["ok"] = not report["problems"]
    print(json_text(report) if as_json else _text(report), end="")
    return int(not report["ok"])
