"""A user's or a group's jobs in the queues, or one job, and why they wait. Pages fetch this once they are shown."""

from collections import Counter
from functools import partial

from poolstream.core.ads import Ad
from poolstream.core.errors import SetupError
from poolstream.core.raw import QUEUE
from poolstream.metric_defs.derived.codes import STATUS_NAMES
from poolstream.views.jobs.naming import parse_job_name
from poolstream.views.jobs.story.telling import host_of
from poolstream.views.jobs.why import asking
from poolstream.views.jobs.why.archived import ArchivedPool
from poolstream.views.jobs.why.as_json import as_json
from poolstream.views.jobs.why.attributes import number_of, text_of
from poolstream.views.jobs.why.jobs import Question, status_of
from poolstream.views.jobs.why.text import in_brief
from poolstream.views.web.model import JobLine, QueuePage, Reason
from poolstream.views.web.visit import Visit

_MOST_JOBS = 500
_MOST_REASONS = 100


def _status(job: Ad) -> str:
    return STATUS_NAMES.get(status_of(job), "unknown")


def _line(job: Ad) -> JobLine:
    since = number_of(job, "EnteredCurrentStatus")
    return JobLine(
        global_id=text_of(job, "GlobalJobId"),
        owner=text_of(job, "Owner") or None,
        batch=text_of(job, "JobBatchName") or None,
        state=_status(job),
        time=int(since) if since and 0 < since < 2**33 else None,
        cores=number_of(job, "RequestCpus"),
        host=host_of(text_of(job, "RemoteHost")),
        detail=text_of(job, "HoldReason") if _status(job) == "held" else None,
    )


def queue_page(visit: Visit, job: str | None = None, user: str | None = None, group: str | None = None) -> QueuePage:
    if sum(map(bool, (job, user, group))) != 1:
        raise SetupError("give one of `job`, `user` and `group`")
    question = Question(parse_job_name(job) if job else None, user, group)
    window = visit.window
    page = visit.page("queue", "Queued jobs")

    def open_pool(name: str) -> ArchivedPool:
        return ArchivedPool(visit.archive, name, visit.site.config.pools.get(name), window.at, window.now)

    ways: dict[str, asking.Ways] = {name: [partial(open_pool, name)] for name in visit.records.pools_with(QUEUE)}
    if not ways:
        return QueuePage(page, None, {}, [], "No queue is polled; a pool's `schedds` table does that.", [], None, [])
    try:
        found, pools, failures = asking.find(question, ways)
        explanation = asking.explain_found(question, found, pools, failures)
    except asking.NoSuchQueue as reason:
        return QueuePage(page, None, {}, [], f"Nothing is known of that moment: {reason}", [], None, [])
    jobs = list({candidate.global_id: ad for candidate, ad in found.items()}.values())
    verdict, reasons = in_brief(explanation, question.subject)
    unknowns = [*explanation.unknowns, *(unknown for answer in explanation.answers for unknown in answer.unknowns)]
    return QueuePage(
        page=page,
        polled=max((reading.time for reading in pools[0].readings if reading.what == "the queues"), default=None),
        by_status=dict(Counter(map(_status, jobs)).most_common()),
        jobs=[_line(ad) for ad in sorted(jobs, key=lambda ad: _status(ad) == "idle")[:_MOST_JOBS]],
        verdict=verdict,
        reasons=[Reason(cause, text, len(some), some[0].global_id) for cause, text, some in reasons[:_MOST_REASONS]],
        why=next(iter(as_json(explanation)["jobs"].values()), None) if job else None,
        unknowns=list(dict.fromkeys(unknowns)),
    )
