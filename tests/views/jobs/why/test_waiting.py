"""The finer points. tests/cli/answers/test_why_live.py has each main cause on a real pool."""

import pytest

NOW = 1790000000
SCHEDD = 'MyType = "Scheduler"; Name = "ap"; MaxJobsRunning = 10; TotalRunningJobs = 1'
NEGOTIATOR = f'MyType = "Negotiator"; Name = "cm"; LastHeardFrom = {NOW}; LastNegotiationCycleTime0 = {NOW - 60}'
ALICE = 'MyType = "Accounting"; Name = "alice@x"; Priority = 900; WeightedResourcesUsed = 4; Ceiling = -1'
GROUP = 'MyType = "Accounting"; IsAccountingGroup = true; EffectiveQuota = 4; WeightedResourcesUsed = 4'
WELL = [SCHEDD, NEGOTIATOR, ALICE]
IN_GROUP = 'AccountingGroup = "cms.higgs.alice"'
BUSY = 'RemoteUser = "bob@x"'


def group(name, surplus, more=""):
    return f'{GROUP}; Name = "{name}"; SurplusPolicy = "{surplus}"{more}'


def refused(reason, seconds_ago=30):
    return f'LastRejMatchReason = "{reason} "; LastRejMatchTime = {NOW - seconds_ago}'


@pytest.mark.parametrize(
    ("job", "slot", "central", "cause", "certainty"),
    [
        ("", "", WELL, "unknown", "unsettled"),
        (f"EnteredCurrentStatus = {NOW - 5}", "", WELL, "negotiator", "likely"),
        ("", "", [SCHEDD, ALICE], "negotiator", "likely"),
        ("", "", [SCHEDD, f"{NEGOTIATOR}; LastNegotiationCycleTime0 = 5"], "negotiator", "likely"),
        ("", BUSY, WELL, "busy", "settled"),
        ("", "Offline = true", WELL, "offline", "settled"),
        ("", "", [f"{SCHEDD}; CurbMatchmaking = TotalRunningJobs > 0"], "schedd_limit", "settled"),
        ("", "", [*WELL[:2], f"{ALICE}; Ceiling = 4"], "user_ceiling", "settled"),
        (refused("submitter limit exceeded"), "", WELL, "priority", "settled"),
        (refused("submitter limit exceeded", 9000), "", WELL, "unknown", "unsettled"),
        (refused("concurrency limit db reached", 4000), "", WELL, "concurrency_limit", "likely"),
        (refused("concurrency limit db reached", 9000), BUSY, WELL, "busy", "settled"),
        (IN_GROUP, "", [*WELL, group("cms.higgs", "no")], "group_quota", "settled"),
        (IN_GROUP, "", [*WELL, group("cms", "no", "; EffectiveQuota = 5")], "unknown", "unsettled"),
        (IN_GROUP, "", [*WELL, group("cms.higgs", "byquota")], "unknown", "unsettled"),
        (IN_GROUP, BUSY, [*WELL, group("cms.higgs", "byquota")], "group_quota", "likely"),
        (IN_GROUP, "", [*WELL, group("cms.higgs", "byquota"), group("cms", "no")], "group_quota", "likely"),
        (f"JobCoolDownExpiration = {NOW + 60}", "", WELL, "deferred", "settled"),
        (f"DeferralTime = {NOW + 9000}", "", WELL, "deferred", "settled"),
        ("JobUniverse = 12", "", [f"{SCHEDD}; StartLocalUniverse = TotalRunningJobs < 1"], "schedd_limit", "settled"),
        ("JobUniverse = 7", "", [f"{SCHEDD}; StartSchedulerUniverse = true"], "unknown", "unsettled"),
        ("JobStatus = 2", "", WELL, "not_waiting", "settled"),
    ],
)
def test_a_cause_is_as_certain_as_its_evidence(ask, job, slot, central, cause, certainty):
    finding = ask.answer(job, [slot], central).findings[0]
    assert (finding.cause, finding.certainty) == (cause, certainty)


def test_the_newest_word_on_any_alike_job_counts(ask):
    peers = [refused("concurrency limit db reached", 20), refused("no match found", 50)]
    slots = ["", f'{BUSY}; ConcurrencyLimits = "db:2,other"', f'{BUSY}; ConcurrencyLimits = "DB"']
    verdict = ask.verdict(refused("no match found", 500), slots, WELL, peers)
    assert "the concurrency limit db is used up: running jobs hold 3 of it" in verdict


def test_what_is_missing_is_said_with_what_would_bring_it(ask):
    unknowns = ask.answer('ConcurrencyLimits = "db"').unknowns
    assert [text.partition(":")[0][:28] for text in unknowns] == [
        "Quotas and priorities",
        "The schedd's limits",
        "The size of its concurrency ",
    ]
    assert "condor_status -any -long" in unknowns[0]
    assert ask.answer(central=WELL).unknowns == ()


@pytest.mark.parametrize(
    ("code", "reason", "words"),
    [
        (34, "Job has gone over cgroup limit", "Raise request_memory"),
        (21, "Error from slot1: disk usage exceeded request_disk", "Raise request_disk"),
        (26, "Ran for too long", "SYSTEM_PERIODIC_HOLD"),
        (13, "reading from file memory.txt: No such file", "transfer_input_files"),
        (999, "Something new", "Mend what the reason names"),
    ],
)
def test_a_held_job_gets_its_reason_and_what_mends_it(ask, code, reason, words):
    verdict = ask.verdict(f'JobStatus = 5; HoldReasonCode = {code}; HoldReason = "{reason}"')
    assert verdict.startswith(f'Job 1.0 is held: "{reason}" (code {code}).') and words in verdict


def test_a_held_job_is_warned_that_it_would_not_match_either(ask):
    answer = ask.answer("JobStatus = 5; RequestCpus = 99")
    assert [finding.cause for finding in answer.findings] == ["held", "requirements"]
