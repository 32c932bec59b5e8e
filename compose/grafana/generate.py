"""What the dashboards show. `python -m compose.grafana.generate` writes them to dashboards/."""

import json
from pathlib import Path

from compose.grafana.panels import chart, coverage, dashboard, now, table, variable
from compose.grafana.queries import COUNT, Json, documents, level, mean, narrowed, of, parts, peak, points, target

FOLDER = Path(__file__).with_name("dashboards")
ALL = 500  # terms, where a total needs every one
POOLS = "pool:${pools:lucene}"
POOL = 'pool:"${pool:lucene}"'
MANAGER = 'machine:"${manager:lucene}"'
WORKFLOW = '"${workflow:lucene}"'
IS_COUNTED = "NOT derived.is_mirror:true"  # a routed job counts as its copy
SLOT_STATES = "claimed backfill matched draining retiring owner offline unhealthy stranded free"
WHILE_THERE = "Each line is the mean of the polls that had it."
ONCE = "As the schedds report them. One that flocks counts once, with all its jobs."
PERCENT = {"unit": "percentunit"}
SECONDS = {"unit": "s"}
HOURS = {"unit": "locale"}


def pools(source: str = "*", many: bool = False) -> Json:
    return variable("pools" if many else "pool", "pool", points("poolstream.source.up", f"source:{source}"), many)


def answered(source: str, scope: str) -> Json:
    """The worst source's share. A poll that failed has no coverage, only an `up` of 0."""
    either = f'name:("poolstream.source.coverage" OR "poolstream.source.up") AND source:{source} AND {scope}'
    query = target(either, [of("min")], "pool source", top=50)
    note = "The share that answered the newest poll, for the worst source. Below 100%, totals are low or old."
    return now("Answered", note, query, across="min", unit="percentunit")


def site() -> Json:
    cores = points("htcondor.pool.cores", POOLS)
    finished = documents("job", POOLS, IS_COUNTED)
    (claimed,) = parts(cores, "state", "claimed", by="pool", top=ALL)
    jobs = {s: points("htcondor.schedd.jobs", POOLS, f"labels.status:{s}") for s in ("running", "idle", "held")}
    stacked = {"style": "stack", "step": "5m"}
    heard = {"Last heard": of("max", "@timestamp") | {"unit": "dateTimeFromNow"}}
    return dashboard(
        "site",
        [pools(many=True)],
        now("Cores", "Of the pools heard from in ten minutes.", level(cores, by="pool", top=ALL)),
        now("Claimed cores", "Of the pools heard from in ten minutes.", claimed),
        *(now(f"{s.title()} jobs", ONCE, mean(query, by="machine", top=ALL)) for s, query in jobs.items()),
        answered("collector", POOLS),
        table("Pools", "The totals lack any pool that is over ten minutes old.", cores, "pool", heard, ALL, "7d"),
        chart("Cores by pool", "", level(cores, by="pool", top=50), **stacked),
        chart("Claimed cores by pool", "", *parts(cores, "state", "claimed", by="pool", top=50), **stacked),
        chart(
            "Running jobs by schedd", f"{ONCE} The 50 largest.", mean(jobs["running"], by="machine", top=50), **stacked
        ),
        chart("Idle jobs by schedd", f"{ONCE} The 50 largest.", mean(jobs["idle"], by="machine", top=50), **stacked),
        chart("Finished jobs by pool", "In each bar.", target(finished, [COUNT], "pool", 50), style="bars", step="5m"),
        usage("group", "derived.group", finished),
        usage("site", "derived.site", finished),
    )


def usage(what: str, field: str, finished: str) -> Json:
    columns = {
        "Core hours": of("sum", "derived.core_hours") | HOURS,
        "Of them evicted": of("sum", "derived.evicted_core_hours") | HOURS,
        "Jobs": COUNT,
        "CPU efficiency": of("avg", "derived.cpu_efficiency") | PERCENT,
        "Memory efficiency": of("avg", "derived.memory_efficiency") | PERCENT,
    }
    note = "Jobs that finished in the range: the 25 largest. Efficiencies are means over jobs."
    return table(f"Usage by {what}", note, finished, field, columns)


def pool() -> Json:
    def own(name: str, *conditions: str, kind: str = "gauge") -> str:
        return points(f"htcondor.{name}", POOL, *conditions, kind=kind)

    def by_state(title: str, name: str, unit: str = "short") -> Json:
        note = "The states add up to the pool. Stranded: unclaimed, but without the memory, disk or cores for a job."
        return chart(f"{title} by state", note, *parts(own(name), "state", SLOT_STATES), unit=unit, style="stack")

    def group(name: str, title: str) -> Json:
        query = mean(own(f"group.{name}"), by="labels.group labels.negotiator")
        return chart(f"Groups' {title}", "In slot weight, for each negotiator. The 15 largest.", query)

    cores = own("pool.cores")
    worst = "The highest in each step."
    return dashboard(
        "pool",
        [pools("collector")],
        now("Cores", "", level(cores, alias="cores")),
        *(now(q["alias"].title(), "Cores.", q) for q in parts(cores, "state", "claimed free stranded")),
        now("Claimed but unused", "Cores.", level(own("pool.unused_cores"), alias="unused")),
        answered("collector", POOL),
        by_state("Cores", "pool.cores"),
        by_state("Memory", "pool.memory", "bytes"),
        by_state("GPUs", "pool.gpus"),
        chart("Glideins' cores by site", f"{WHILE_THERE} The 15 largest.", level(own("site.cores"), by="labels.site")),
        group("usage", "usage"),
        group("quota", "quotas"),
        group("demand", "demand"),
        chart(
            "Job starts a second", "Of each schedd, in any pool.", mean(own("schedd.starts", kind="rate"), by="machine")
        ),
        chart("Negotiation cycle", worst, peak(own("negotiator.cycle.duration"), by="machine"), unit="s"),
        chart("Its phases", worst, peak(own("negotiator.phase.duration"), by="machine labels.phase"), unit="s"),
        chart("Matches in a cycle", "", mean(own("negotiator.cycle.matches"), by="machine")),
        chart(
            "Daemons' duty cycle",
            f"{worst} Above 95% a daemon is saturated.",
            peak(own("daemon.duty_cycle"), by="labels.daemon machine"),
            unit="percentunit",
        ),
    )


def jobs() -> Json:
    def queued(title: str, note: str, *targets: Json, **how: str) -> Json:
        return chart(title, note, *targets, coverage("queue", POOL), step="5m", **how)

    queue = points("htcondor.queue.jobs", POOL)
    finished = documents("job", POOL, IS_COUNTED)
    bad = "(attrs.ExitBySignal:true OR attrs.ExitCode:[* TO 0} OR attrs.ExitCode:{0 TO *])"
    # Documents of earlier releases have no derived.outcome.
    by_attributes = {
        "succeeded": f"attrs.JobStatus:4 AND NOT {bad}",
        "failed": f"attrs.JobStatus:4 AND {bad}",
        "removed": "attrs.JobStatus:3",
    }
    outcomes = {
        outcome: f"{finished} AND (derived.outcome:{outcome} OR ({condition} AND NOT derived.outcome:*))"
        for outcome, condition in by_attributes.items()
    }
    statuses = "running transferring_output suspended idle held completed removed"
    wait = peak(points("htcondor.queue.wait", POOL, 'labels.quantile:"0.95"'), by="labels.group")
    fast = level(points("htcondor.host.fast_failures", POOL), by="labels.host")
    return dashboard(
        "jobs",
        [pools("(queue OR history* OR epochs*)")],
        *(now(q["alias"].title(), "Jobs.", q) for q in parts(queue, "status", "running idle held")),
        answered("queue", POOL),
        queued("Jobs by status", "As condor_q shows them.", *parts(queue, "status", statuses), style="stack"),
        queued("Held jobs by reason", WHILE_THERE, level(points("htcondor.queue.holds", POOL), by="labels.reason")),
        *(
            queued(
                f"{s.title()} jobs by group", WHILE_THERE, level(f"{queue} AND labels.status:{s}", by="labels.group")
            )
            for s in ("running", "idle")
        ),
        queued("Idle jobs' wait by group", "The 95th percentile, at its highest in each step.", wait, unit="s"),
        chart(
            "Finished jobs",
            "In each bar. The newest bar is still filling.",
            *(target(query, [COUNT], alias=outcome) for outcome, query in outcomes.items()),
            style="bars",
            step="5m",
        ),
        chart("Fast failures by host", "In ten minutes. One host that stands out is a black hole.", fast, step="5m"),
        table("Failures by user", "The 25 with most.", outcomes["failed"], "attrs.Owner", {"Jobs": COUNT}),
        usage("group", "derived.group", finished),
        usage("user", "attrs.Owner", finished),
        *lost_hours(),
        *transfers(),
    )


def lost_hours() -> list[Json]:
    attempts = documents("attempt", POOL)
    lost = of("sum", "derived.lost_core_hours")
    by_cause = target(f"{attempts} AND derived.lost_core_hours:{{0 TO *]", [lost], "derived.cause")
    columns = {
        "Lost core hours": lost | HOURS,
        "Core hours": of("sum", "derived.core_hours") | HOURS,
        "Attempts": COUNT,
    }
    note = "Of the attempts that ended in each bar. It needs the schedds' epoch histories."
    row = [chart("Lost core hours by cause", note, by_cause, style="bars", step="5m")]
    for by in ("site", "host"):
        row.append(table(f"Lost hours by {by}", "The 25 that lost most.", attempts, f"derived.{by}", columns))
    for panel in row:
        panel["gridPos"]["w"] = 8
    return row


def transfers() -> list[Json]:
    moved = documents("transfer", POOL)
    failed = target(f"{moved} AND derived.failed:true", [COUNT], "derived.endpoint")
    columns = {"Files": COUNT, "Bytes": of("sum", "derived.bytes") | {"unit": "bytes"}}
    return [
        chart("Failed transfers by endpoint", "Files that plugins could not move.", failed, style="bars", step="5m"),
        table("Transfers by endpoint", "Of attempts that have ended.", moved, "derived.endpoint", columns),
    ]


def managers() -> Json:
    def total(name: str, *conditions: str, kind: str = "gauge") -> str:
        return points(f"cctools.pool.{name}", POOL, *conditions, kind=kind)

    def one(title: str, name: str, by: str, *conditions: str, kind: str = "gauge", unit: str = "short") -> Json:
        query = mean(points(f"cctools.{name}", POOL, MANAGER, *conditions, kind=kind), by=by)
        return chart(f"This manager's {title}", "", query, unit=unit)

    listed = documents("manager", POOL)
    heard = {"Last report": of("max", "attrs.lastheardfrom") | {"unit": "dateTimeFromNow"}}
    last_seen = {"Last seen": of("max", "@timestamp") | {"unit": "dateTimeFromNow"}}
    diagnosed = f'name:("cctools.manager.diagnosis" OR "cctools.category.diagnosis") AND {POOL} AND value:1'
    states = "running waiting"
    return dashboard(
        "managers",
        [pools("catalog"), variable("manager", "machine", points("cctools.manager.up", POOL))],
        *(
            now(f"Managers {q['alias']}", "Down is listed but silent.", q)
            for q in parts(total("managers"), "state", "up down")
        ),
        *(now(f"Tasks {q['alias']}", "", q) for q in parts(total("tasks"), "state", states)),
        now("Workers", "", level(total("workers"), alias="workers")),
        answered("catalog", POOL),
        table("Managers", "", listed, "attrs.endpoint attrs.project attrs.owner", heard, 100),
        table(
            "Diagnoses",
            "Any that held in the range.",
            diagnosed,
            "machine labels.project labels.diagnosis",
            last_seen,
            100,
        ),
        chart(
            "All managers' tasks", "", *parts(total("tasks"), "state", states), coverage("catalog", POOL), style="stack"
        ),
        chart(
            "Factories' workers", "", level(points("cctools.factory.workers", POOL), by="labels.project labels.state")
        ),
        one("tasks", "manager.tasks", "labels.state"),
        one("tasks a second", "manager.task_events", "labels.event", kind="rate"),
        one("workers", "manager.workers", "labels.state"),
        one("cores", "manager.cores", "labels.measure", "labels.measure:(total OR in_use OR demand)"),
        one("time", "manager.time", "labels.activity", kind="rate", unit="percentunit"),
        one("transfers", "manager.transfer", "labels.direction", kind="rate", unit="Bps"),
        one("tasks by category", "category.tasks", "labels.category labels.state"),
        one("memory for a task", "category.memory", "labels.category labels.measure", unit="bytes"),
    )


def workflows() -> Json:
    def one(name: str, kind: str = "gauge") -> str:
        return points(f"workflow.{name}", POOLS, f"labels.workflow:{WORKFLOW}", kind=kind)

    def each(name: str, *conditions: str) -> Json:
        return mean(points(f"workflow.{name}", POOLS, *conditions), by="labels.workflow", top=ALL)

    roots = documents("workflow", POOLS, "attrs.is_root:true")  # a root's figures take in its sub-workflows
    runs = {
        "Last event": of("max", "attrs.last_event") | {"unit": "dateTimeFromNow"},
        "Progress": of("max", "attrs.progress") | PERCENT,
        "Jobs failed": of("max", "attrs.jobs_failed"),
    }
    spent = {
        "Job time": of("sum", "attrs.submit_side_job_time") | SECONDS,
        "Badput": of("sum", "attrs.submit_side_badput") | SECONDS,
        "Jobs succeeded": of("sum", "attrs.jobs_succeeded"),
        "Workflows": COUNT,
    }
    steps = {
        "Time": of("sum", "attrs.seconds_total") | SECONDS,
        "Succeeded": of("sum", "attrs.succeeded"),
        "Failed": of("sum", "attrs.failed"),
        "Longest": of("max", "attrs.seconds_max") | SECONDS,
    }
    attempts = {
        "Attempts": COUNT,
        "Mean wait": of("avg", "attrs.queue_time") | SECONDS,
        "Mean runtime": of("avg", "attrs.runtime") | SECONDS,
    }
    root = f"attrs.root:{WORKFLOW}"
    states = "succeeded failed post_script running idle held pre_script waiting"
    return dashboard(
        "workflows",
        [pools("workflows", many=True), variable("workflow", "labels.workflow", points("workflow.running", POOLS))],
        now("Running workflows", "", each("running")),
        *(now(f"{s.title()} jobs", "", each("jobs", f"labels.state:{s}")) for s in ("running", "idle", "held")),
        answered("workflows", POOLS),
        table(
            "Workflows",
            "The 100 last active.",
            roots,
            "attrs.workflow attrs.label attrs.user attrs.state",
            runs,
            100,
            "90d",
        ),
        table("Usage by user", "Of workflows planned in the range, so far.", roots, "attrs.user", spent),
        chart("This workflow's jobs", "", *parts(one("jobs"), "state", states), style="stack"),
        chart(
            "This workflow's progress",
            "It falls when a sub-workflow is planned.",
            mean(one("progress"), alias="progress"),
            unit="percentunit",
        ),
        chart(
            "This workflow's job time",
            "So far.",
            *(peak(one(name), alias=name) for name in ("job_time", "badput")),
            unit="s",
        ),
        chart("This workflow's retries", "So far.", peak(one("retries"), by="labels.what")),
        table(
            "Its transformations",
            "",
            documents("workflow_transformation", root),
            "attrs.transformation",
            steps,
            100,
            "90d",
        ),
        table(
            "Its attempts by site", "", documents("workflow_job", root), "attrs.site attrs.state", attempts, 100, "90d"
        ),
    )


def pipeline() -> Json:
    def source(title: str, note: str, name: str, unit: str = "short", function: str = "max") -> Json:
        query = target(points(f"poolstream.{name}", POOLS), [of(function)], "pool labels.source", top=25)
        return chart(title, note, query, unit=unit)

    def worker(title: str, note: str, name: str, by: str) -> Json:
        return chart(title, note, peak(points(f"poolstream.{name}"), by=f"labels.role machine {by}", top=10))

    so_far = "Since the worker started, and only the largest."
    drops = points("poolstream.drops", kind="counter")
    drops_by_reason = narrowed(level(drops, by="labels.role machine labels.what labels.reason"), 5, 6, 4, 6)
    drops_by_pool = narrowed(level(f"{drops} AND {POOLS}", by="pool labels.role machine labels.what"), 10, 3, 6, 4)
    dropped = level(
        points("poolstream.values.dropped", POOLS, "value:[1 TO *]"), by="pool labels.source labels.reason", top=10
    )
    return dashboard(
        "pipeline",
        [pools(many=True)],
        source("Polls that succeeded", "A line that ends is a source that stopped.", "source.up", "percentunit", "avg"),
        source("Daemons that answered", "The lowest in each step.", "source.coverage", "percentunit", "min"),
        source("Age of the newest snapshot", "", "source.age", "s"),
        worker(
            "Lag",
            "Messages. The OpenSearch sink's own lag shows only once it has caught up.",
            "consumer.lag",
            "labels.topic",
        ),
        source("Time for a poll", "", "poll.duration", "s"),
        source("Producers' spools", "", "spool.size", "bytes"),
        source("Ads in a snapshot", "", "source.ads"),
        source("Gaps in histories", "Finished jobs may be missing there.", "history.gaps"),
        source("Gaps in epoch histories", "Attempts and transfers may be missing there.", "epochs.gaps"),
        chart("Drops", so_far, drops_by_reason),
        chart("Drops by pool", so_far, drops_by_pool),
        chart("Values that gave no point", "In a snapshot, when there were any.", dropped),
        source("Duplicate series", "Points that got the label `duplicate`.", "series.duplicates"),
        source("Blind definitions", "They need attributes that were not published.", "definitions.blind"),
    )


def _text(board: Json) -> str:
    """A line for each panel, so that a diff shows which changed."""
    panels = ",\n".join(map(json.dumps, board.pop("panels")))
    return f'{json.dumps(board)[:-1]}, "panels": [\n{panels}\n]}}\n'


def files() -> dict[Path, str]:
    boards = (site, pool, jobs, managers, workflows, pipeline)
    return {FOLDER / f"{board.__name__}.json": _text(board()) for board in boards}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
