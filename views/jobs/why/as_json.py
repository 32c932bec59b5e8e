"""An explanation as JSON."""

from collections import Counter
from dataclasses import asdict, fields
from typing import Any

from poolstream.views.jobs.why.answer import Answer, Counts, Explanation

MOST_OF_A_KIND = 100  # jobs that are listed; `causes` counts them all


def _shared_keys(answer: Answer) -> dict[str, Any]:
    counts = asdict(answer.counts) if answer.counts else {field.name: None for field in fields(Counts)}
    return {
        "status": answer.status,
        "cause": answer.findings[0].cause,
        "certainty": answer.findings[0].certainty,
        "alike": len(answer.jobs),
        **counts,
        "findings": list(map(asdict, answer.findings)),
        "blockers": list(map(asdict, answer.blockers)),
        "policy": list(map(asdict, answer.policy)),
        "facts": answer.facts,
        "unknowns": answer.unknowns,
    }


def as_json(explanation: Explanation) -> dict[str, Any]:
    """A job's key is its id, or its GlobalJobId where two schedds have that id."""
    uses = Counter(job.id for answer in explanation.answers for job in answer.jobs[:MOST_OF_A_KIND])
    jobs = {}
    for answer in explanation.answers:
        shared = _shared_keys(answer)
        for job in answer.jobs[:MOST_OF_A_KIND]:
            own = {"verdict": answer.verdict(job), "global_id": job.global_id, "pool": job.pool, "owner": job.owner}
            jobs[job.id if uses[job.id] == 1 else job.global_id] = own | shared
    causes = {cause: sum(len(answer.jobs) for answer in some) for cause, some in explanation.by_cause().items()}
    return {
        "at": explanation.at,
        "slots": explanation.slots,
        "causes": causes,
        "jobs": jobs,
        "evidence": list(map(asdict, explanation.readings)),
        "unknowns": explanation.unknowns,
    }
