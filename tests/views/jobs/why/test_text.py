import json
import random

from rich.cells import cell_len

from poolstream.views.jobs.why.as_json import as_json
from poolstream.views.jobs.why.evidence import JobKind, SavedEvidence
from poolstream.views.jobs.why.explaining import explain
from poolstream.views.jobs.why.jobs import BRIEF_ATTRIBUTES, alike_jobs
from poolstream.views.jobs.why.text import as_text

NASTY = "\x1b[2J\r\n\u202e[red]" + "\u754c" * 300


def test_a_users_text_stays_text_and_within_the_width(ask):
    held = ask.job("JobStatus = 5") | {"HoldReason": NASTY}
    odd = ask.job("ClusterId = 2") | {"Requirements": f'\0Name == Wish || Name == "{NASTY}"', "Wish": NASTY}
    for jobs in ([held], [odd], [held, odd]):
        text = as_text(explain([JobKind([job], job) for job in jobs], SavedEvidence(ask.slots(""), ask.now)))
        assert "\\x1b[2J" in text and not set("\x1b\r\u202e") & set(text)
        assert max(map(cell_len, text.splitlines())) <= 100


def test_an_attribute_of_any_type_gets_an_answer(ask):
    chance = random.Random(1)
    names = sorted(BRIEF_ATTRIBUTES | {"Requirements", "RequestCpus", "RequestMemory", "ConcurrencyLimits"})
    values = [None, True, -1, 1e308, 2**63, "", "x", [1], {"a": 1}, "\0error", '\0real("NaN")', "\0{1}", "\0(", "\0"]
    for _ in range(150):
        job = ask.job() | {name: chance.choice(values) for name in chance.sample(names, 4)}
        [jobs] = alike_jobs([job])
        explanation = explain([JobKind(jobs, job)], SavedEvidence(ask.slots("", "Cpus = 0"), ask.now))
        assert as_text(explanation).startswith("Job ")
        assert len(json.loads(json.dumps(as_json(explanation), allow_nan=False))["jobs"]) == 1


def test_many_jobs_are_summed_up_by_cause(ask):
    large = [ask.job(f"ProcId = {proc}; AutoClusterId = 1; RequestCpus = 9") for proc in range(150)]
    held = [ask.job('ClusterId = 2; JobStatus = 5; HoldReasonCode = 1; HoldReason = "via condor_hold"')]
    kinds = [JobKind(jobs, jobs[0]) for jobs in alike_jobs(held + large)]
    explanation = explain(kinds, SavedEvidence(ask.slots(""), ask.now))
    assert as_text(explanation, "of alice").splitlines()[:6] == [
        "Jobs of alice: 150 idle and 1 held. By cause: no slot meets the requirements (150), held (1).",
        "",
        "No slot meets the requirements:",
        "     150  1.0, 1.1, 1.2 and 147 more: it asks for 9 cores, and the largest slot has 8 cores. With",
        "          request_cpus = 8, 1 slot could run it.",
        "",
    ]
    printed = as_json(explanation)
    assert (printed["causes"], len(printed["jobs"])) == ({"requirements": 150, "held": 1}, 101)
