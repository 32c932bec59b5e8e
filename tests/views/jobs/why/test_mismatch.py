import pytest

from poolstream.views.jobs.why import matching
from poolstream.views.jobs.why.evidence import JobKind, SavedEvidence
from poolstream.views.jobs.why.explaining import explain


def test_the_nearest_request_is_one_that_the_slots_policy_allows_too(ask):
    slots = ["Cpus = 48; Start = TARGET.RequestCpus == 1", "Cpus = 32", "Cpus = 32", "Cpus = 40; Memory = 10"]
    answer = ask.answer("RequestCpus = 64", slots)
    assert answer.verdict(answer.jobs[0]) == (
        "Job 1.0 is idle because it asks for 64 cores, and the largest slot has 48 cores. With request_cpus = 32, "
        "2 slots could run it; the slots that come nearer don't match it for other reasons."
    )
    [blocker] = answer.blockers
    assert (blocker.asked, blocker.nearest, blocker.would_match) == (64, 48, 32)


def test_the_largest_slot_is_taken_as_emptied(ask):
    slot = "PartitionableSlot = true; Cpus = 1; TotalSlotCpus = 48; TotalSlotMemory = 8000; Memory = 1"
    answer = ask.answer("RequestCpus = 64", [slot])
    assert [blocker.nearest for blocker in answer.blockers] == [48]


def test_the_smallest_set_is_found_where_dropping_clauses_in_turn_would_miss_it(ask):
    slots = ["A = 0; D = 0", "B = 0; D = 0", "C = 0; E = 0"]
    slots = [f"A = 1; B = 1; C = 1; D = 1; E = 1; {changes}" for changes in slots]
    answer = ask.answer("Requirements = A && B && C && D && E", slots)
    assert [blocker.clause for blocker in answer.blockers] == ["C", "D"]
    assert "no slot satisfies `C` and `D` together" in answer.verdict(answer.jobs[0])


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("Requirements = HasSingularty", "attribute HasSingularty, which it requires. The likely spelling is HasSin"),
        ("Requirements = TARGET.Zebra > 1", "none has the attribute Zebra. Correct the name, or drop the clause."),
        ("Requirements = TARGET.Owner > 1", "The job has one, which is MY.Owner."),
        ("Requirements = Memory > RequestMemry", "The likely spelling is RequestMemory."),
        ("Requirements = Memory > MY.Nothing", "`MY.Nothing` is undefined"),
        ('Requirements = Version == "9"', "Version is a number, and is compared with a string"),
        ("Requirements = Site == 9", "Site is a string, and is compared with a number"),
        ('Requirements = Site == "Nebrasca"', 'The nearest Site that a slot has is "Nebraska".'),
        ("Requirements = 5 >= Version", "the nearest to 5 that any has is 8."),
        ("Requirements = MY.Approved; Approved = false", "fails whatever the slot. The job has Approved = false."),
        ("Requirements = false", "`false` fails whatever the slot."),
        ("Requirements = undefined", "its ad has no Requirements"),
        ("RequestCpus = 9; RequestMemory = 9000", "It has 1 other clause that no slot satisfies either."),
        ("RequestCpus = 8; RequestMemory = 8000", "With request_cpus = 2, 1 slot could run it. With request_memory"),
    ],
)
def test_a_clause_that_rules_out_every_slot_is_explained(ask, job, words):
    slots = ['HasSingularity = true; Version = 9; Site = "Nebraska"; Cpus = 2', "Version = 8; Memory = 500"]
    assert words in ask.verdict(job, slots)


def test_the_part_of_the_slots_policy_that_refuses_is_named(ask):
    nested = "Start = Healthy && SiteRule; Healthy = true; SiteRule = Cpus > 0 && !isUndefined(TARGET.ProjectName)"
    answer = ask.answer(slots=[nested, nested, "Start = false", "Start = false; Memory = 1"])
    assert answer.verdict(answer.jobs[0]) == (
        "Job 1.0 is idle because all 3 slots that it could use refuse it, 2 of them by "
        "`!isUndefined(TARGET.ProjectName)` in SiteRule. The job has no ProjectName."
    )
    assert [(each.attribute, each.slots, each.example) for each in answer.policy] == [
        ("SiteRule", 2, "slot1@ep0"),
        ("Start", 1, "slot1@ep2"),
    ]


def test_a_pool_with_no_slots_says_so(ask):
    assert ask.verdict(slots=[]) == "Job 1.0 is idle because the pool has no slots."


DOUBLING = "; ".join(f"A{n} = A{n + 1} + A{n + 1}" for n in range(60)) + "; A60 = TARGET.Memory"


@pytest.mark.parametrize(
    "job",
    [
        f"{DOUBLING}; Requirements = Cpus > 0 && A0 > 0",
        f"{DOUBLING}; RequestMemory = A0; Requirements = true",
        'Requirements = regexp("^(a+)+$", strcat("' + "a" * 5000 + '", Name))',
        "Requirements = " + "!" * 5000 + "true",
        "Requirements = " + " || ".join(["Memory == 1"] * 40_000),
    ],
    ids=["doubling", "read by the slots", "backtracking", "deep", "long"],
)
def test_a_costly_job_is_given_up_and_is_not_counted_as_rejected(ask, job):
    answer = ask.answer(job, [f"Memory = {1000 + number}" for number in range(40)])
    assert (answer.findings[0].cause, answer.counts.undecided, answer.counts.rejected_by_job) == ("too_costly", 40, 0)
    assert len(answer.verdict(answer.jobs[0])) < 500


def test_costly_jobs_share_a_limit_and_leave_an_earlier_answer_whole(ask, monkeypatch):
    monkeypatch.setattr(matching, "_STEPS_FOR_A_JOB", 5_000)
    jobs = [ask.job()] + [ask.job(f"{DOUBLING}; Requirements = A0 > 0")] * 5
    answers = explain([JobKind([job], job) for job in jobs], SavedEvidence(ask.slots(""), ask.now)).answers
    assert answers[0].counts.match == 1 and answers[1].findings[0].cause == "too_costly"
    assert answers[-1].counts is None and "limit on work for one question" in answers[-1].findings[0].reason


def test_chance_is_not_taken_for_a_refusal(ask):
    answer = ask.answer("Requirements = random(10) < 20")
    assert "calls random()" in answer.findings[0].reason
    assert (answer.counts.undecided, answer.counts.clauses[0].all) == (1, None)
