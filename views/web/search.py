"""One search for jobs, users, hosts and metrics, and for pools, groups and workflows."""

from collections.abc import Iterator
from itertools import islice

from poolstream.core.ads.types import MACHINE, SUBMITTER
from poolstream.core.config_values import DAY
from poolstream.core.errors import SetupError
from poolstream.core.raw import COLLECTOR
from poolstream.metric_defs.expressions.references import attributes_read_by
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.past import last_poll
from poolstream.sinks.archive.raw_log.restoring import Needs
from poolstream.sinks.archive.results.documents import JOBS, WORKFLOWS
from poolstream.views.jobs.naming import parse_job_name
from poolstream.views.jobs.story.finding import sightings_of
from poolstream.views.jobs.why.attributes import text_of
from poolstream.views.web.metrics import metric_names
from poolstream.views.web.model import Match, SearchPage
from poolstream.views.web.visit import Visit

_MOST_OF_A_KIND = 100
_LOOK_BACK = 31 * DAY  # for the users, groups and hosts of finished jobs
_NAME_ONLY = Needs(frozenset(["name"]), attributes_read_by)


def _jobs(visit: Visit, text: str) -> list[Match]:
    try:
        name = parse_job_name(text)
    except SetupError:
        return []
    matches = []
    for job, seen in sorted(sightings_of(visit.records, name).items(), key=lambda pair: (pair[0].schedd, pair[0].proc)):
        matches.append(Match("job", job.global_id, job.global_id, ", ".join(filter(None, [job.owner, seen.status]))))
    return matches[:_MOST_OF_A_KIND]


def _in_finished_jobs(visit: Visit, text: str) -> Iterator[tuple[str, str]]:
    jobs = visit.records.view(JOBS, max(0, visit.window.at - _LOOK_BACK), visit.window.at + 1)
    columns = {"user": "Owner", "group": '"group"', "host": "lower(split_part(LastRemoteHost, '@', -1))"}
    for kind, column in columns.items():
        query = f"""FROM (SELECT DISTINCT {column} AS name FROM {jobs}) WHERE contains(lower(name), $text)
            ORDER BY length(name), name LIMIT {_MOST_OF_A_KIND}"""
        for row in visit.records.rows(query, text=text):
            yield kind, row["name"]


def _in_collectors(visit: Visit, text: str) -> Iterator[tuple[str, str]]:
    """A submitter is called GROUP.USER@DOMAIN."""
    for pool in visit.records.pools_with(COLLECTOR):
        poll = last_poll(visit.archive, pool, COLLECTOR, visit.window.at)
        if poll is None:
            continue
        for slot in islice(poll.named(MACHINE.name, text, _NAME_ONLY), 10 * _MOST_OF_A_KIND):
            yield "host", text_of(slot, "Name").lower().rpartition("@")[2]
        for submitter in poll.named(SUBMITTER.name, text, _NAME_ONLY):
            group, _, user = text_of(submitter, "Name").partition("@")[0].rpartition(".")
            yield "user", user
            yield "group", group


def _names(visit: Visit, text: str) -> list[Match]:
    found = {*_in_finished_jobs(visit, text), *_in_collectors(visit, text)}
    found.update(("pool", name) for name in visit.pool_names())
    matches = []
    for kind in ("user", "host", "group", "pool"):
        names = sorted(
            (name for of_kind, name in found if of_kind == kind and text in name.lower()),
            key=lambda name: (len(name), name),
        )
        matches += [Match(kind, name, name) for name in names[:_MOST_OF_A_KIND]]
    return matches


def _workflows(visit: Visit, text: str) -> list[Match]:
    query = f"""SELECT workflow, label, concat_ws(', ', "user", state) AS detail FROM {visit.records.view(WORKFLOWS)}
        WHERE is_root AND (contains(lower(label), $text) OR starts_with(workflow, $text))
        ORDER BY time DESC LIMIT {_MOST_OF_A_KIND}"""
    rows = visit.records.rows(query, text=text)
    return [Match("workflow", row["workflow"], row.get("label") or row["workflow"], row["detail"]) for row in rows]


def search_page(visit: Visit, q: str = "") -> SearchPage:
    text = q.strip().lower()
    matches = _jobs(visit, q) if text else []
    if text and not matches:
        metrics = metric_names(visit, f"contains(lower(name), {literal(text)})")[:_MOST_OF_A_KIND]
        matches = _names(visit, text) + _workflows(visit, text)
        matches += [Match("metric", metric.name, metric.name, metric.description) for metric in metrics]
    return SearchPage(visit.page("search", f"Search for {q.strip()}"), q, matches)
