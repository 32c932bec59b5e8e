import json
import re
from collections import Counter

import pytest

from poolstream.core import documents
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.config import Documents
from poolstream.core.config.attribute_lists import attribute_lists
from poolstream.core.errors import SetupError
from poolstream.metric_defs.derived import OF_KIND
from poolstream.streams.engine import Engine
from tests.helpers import DATA, cli, documents_in, fault, job, loaded, schedd, snapshot, write

SCHEDD = DATA / "schedd"


def made(*ads, **settings):
    engine = Engine(loaded(documents=settings))
    batches = (batch for part in snapshot(1000, ads) for batch in engine.process(part).documents)
    return [document for batch in batches for document in documents.as_dicts(batch)]


@pytest.mark.parametrize(
    ("file", "kind"), [("queue-1", "queued_job"), ("autocluster-1", "autocluster"), ("history", "job")]
)
def test_eval_gives_a_document_for_each_ad(file, kind):
    path = SCHEDD / f"{file}.long.gz"
    found, ads = (
        documents_in("--pool=north", path),
        [ad for ad in read_ads(str(path), print) if ad.get("JobCount") != 0],
    )
    assert len({document["id"] for document in found}) == len(found) == len(ads)
    for document, ad in zip(found, ads):
        assert list(document) == ["id", "kind", "time", "pool", "attrs", "derived"]
        assert (document["kind"], document["pool"], document["attrs"]["RequestCpus"]) == (
            kind,
            "north",
            ad["RequestCpus"],
        )
        assert type(document["attrs"]["RequestMemory"]) is int
        assert kind != "job" or document["time"] == ad["CompletionDate"]
    assert cli("eval", "--documents", path).stdout.count(kind.upper()) == len(ads)


def test_an_evicted_jobs_efficiency_is_not_blamed_for_the_lost_attempt():
    case, expected = fault("01-evicted-cpu-efficiency")
    [derived] = [document["derived"] for document in documents_in(case / "jobs.ads")]
    expected["cpu_efficiency"] = expected.pop("cpu_efficiency_last_attempt")
    assert {name: derived[name] for name in expected} == pytest.approx(expected, abs=1e-4)


HOUR = {"RemoteWallClockTime": 3600.0, "RequestCpus": 2}


@pytest.mark.parametrize(
    ("attributes", "name", "value"),
    [
        (HOUR | {"CpusProvisioned": 4}, "core_hours", 4),
        (HOUR | {"RequestCpus": "\0MinCores * 3", "MinCores": 1}, "core_hours", 3),
        ({"RemoteWallClockTime": 3600}, "core_hours", None),
        (HOUR | {"RemoteWallClockTime": 0}, "core_hours", 0),
        (HOUR, "evicted_core_hours", None),
        (HOUR | {"CommittedTime": 0}, "evicted_core_hours", 2),
        (HOUR | {"CommittedTime": 3601}, "evicted_core_hours", 0),
        (HOUR | {"CommittedTime": 0, "JobUniverse": 7}, "evicted_core_hours", None),
        (HOUR, "gpu_hours", None),
        (HOUR | {"requestgpus": 2}, "gpu_hours", 2),
        (HOUR | {"RemoteUserCpu": 3600, "NumJobStarts": 1}, "cpu_efficiency", 0.5),
        (HOUR | {"RemoteUserCpu": 3600, "NumJobStarts": 1}, "cpu_efficiency_all_attempts", 0.5),
        (HOUR | {"RemoteUserCpu": 3600, "NumJobStarts": 2}, "cpu_efficiency", None),
        (HOUR | {"RemoteUserCpu": 3600, "NumJobStarts": 2}, "cpu_efficiency_all_attempts", None),
        (
            HOUR | {"RemoteUserCpu": 90, "NumJobStarts": 2, "JobCurrentStartDate": 900, "CompletionDate": 990},
            "cpu_efficiency",
            0.5,
        ),
        (HOUR | {"RemoteUserCpu": 0, "RemoteWallClockTime": 0, "NumJobStarts": 0}, "cpu_efficiency", None),
        ({"MemoryUsage": "\0Rss / 1024", "Rss": 512000, "RequestMemory": 2000}, "memory_efficiency", 0.25),
        ({"MemoryUsage": 64, "RequestMemory": "\0MemoryUsage", "MemoryProvisioned": 128}, "memory_efficiency", 0.5),
        ({"QDate": 100, "JobStartDate": 160, "JobCurrentStartDate": 900}, "queue_seconds", 60),
        ({"QDate": 100}, "queue_seconds", None),
        ({"JobStatus": 3}, "status", "removed"),
        ({"JobStatus": 3, "LastHoldReasonCode": 34}, "hold_reason", "JobOutOfResources"),
        ({"JobStatus": 5, "HoldReasonCode": 1000}, "hold_reason", "code_1000"),
        ({"JobStatus": 1, "LastHoldReasonCode": 1}, "hold_reason", None),
    ],
)
def test_what_is_derived_and_what_cannot_be_known(attributes, name, value):
    [document] = made(job(1, **attributes), kinds=["job", "queued_job"])
    assert document["derived"].get(name) == value
    assert set().union(*OF_KIND.values()) <= documents.DERIVED_TYPES.keys()


def test_a_job_is_one_document_in_any_order_pool_and_repetition():
    case, expected = fault("13-replayed-duplicates")
    orders = (["queue.ads", "history", "history"], ["history", "queue.ads"])
    found = [
        d for n, order in enumerate(orders) for d in documents_in(f"--pool=p{n}", *(case / file for file in order))
    ]
    jobs = {(d["id"], d["time"], d["derived"]["core_hours"]) for d in found if d["kind"] == "job"}
    assert [job[1:] for job in jobs] == [(1700003700, expected["core_hours"])] * expected["finished_jobs"]


def test_attributes_are_evaluated_typed_and_left_out_when_they_have_no_value():
    added = {"Lease": "number", "Done": "boolean", "Tag": "string", "Sites": "string", "When": "time", "Rec": "string"}
    ad = job(1, LEASE="Unknown", done=1, Tag=7, Sites=["a", '\0"b"'], When=-5, Rec={"a": "\0b"}, Owner=None)
    ad |= {"JobPrio": "\0error", "DiskUsage": '\0real("NaN")', "RequestCpus": True, "MemoryUsage": "\0time()"}
    [document] = made(ad, attributes={"job": added}, whole_ad=True)
    assert document["attrs"] == {
        "GlobalJobId": "ap1#1.0#1", "ClusterId": 1, "JobStatus": 4, "RequestCpus": 1, "MemoryUsage": 1000,
        "Done": True, "Tag": "7", "Sites": ["a", "b"],
    }  # fmt: skip
    assert document["mismatched"] == {"Lease": "Unknown", "When": -5, "Rec": '{"a":"\\/Expr(b)\\/"}'}
    assert document["ad"].keys() == ad.keys() and document["ad"]["MemoryUsage"] == "/Expr(time())/"


def test_jobs_are_grouped_by_autocluster_status_and_site():
    def queued(number, status, site, **more):
        given = {"ScheddName": "ap1", "AutoClusterId": 7, "ServerTime": 1000, "RequestCpus": 2, "JobPrio": 0}
        return job(number, JobStatus=status, MATCH_GLIDEIN_CMSSite=site, **given | more)

    jobs = [
        queued(1, 2, "A", RemoteUserCpu=10.0, MemoryUsage="\0 5 * 2"),
        queued(2, 2, "A", RemoteUserCpu=5.0, JobPrio=9),
    ]
    jobs += [queued(3, 2, "B"), queued(4, 1, None), queued(5, 1, None), queued(6, 1, None, ScheddName="ap2")]
    found = made(*jobs, profile="cms")
    assert {document["kind"] for document in found} == {"autocluster"} and len({d["id"] for d in found}) == 4
    shared = {"ScheddName": "ap1", "AutoClusterId": 7, "ServerTime": 1000, "RequestCPUs": 2}
    assert [document["attrs"] for document in found] == [
        shared | {"JobStatus": 2, "JobCount": 2, "MATCH_GLIDEIN_CMSSite": "A", "RemoteUserCpu": 15, "MemoryUsage": 10},
        shared | {"JobStatus": 2, "JobCount": 1, "MATCH_GLIDEIN_CMSSite": "B", "JobPrio": 0},
        shared | {"JobStatus": 1, "JobCount": 2, "JobPrio": 0},
        shared | {"JobStatus": 1, "JobCount": 1, "JobPrio": 0, "ScheddName": "ap2"},
    ]


def test_an_empty_autocluster_is_left_out_and_a_schedd_gets_the_snapshots_time():
    [document] = made({"AutoClusterId": 1, "JobCount": 0}, schedd())
    assert (document["kind"], document["attrs"]["ServerTime"]) == ("schedd", 1000)


def test_the_cms_profile_has_every_attribute_that_cms_lists(shared):
    lists, kind, counts = attribute_lists(Documents(profile="cms")), None, Counter()
    for line in (shared / "spec/cms-attributes.txt").read_text().splitlines():
        kind = line.strip().lower() if line.strip().lower() in lists else kind
        if listed := re.match(r"\s*• (\w+)", line):
            assert listed[1].lower() in map(str.lower, lists[kind]), (kind, line)
            counts[kind] += 1
    assert counts == {"autocluster": 21, "collector": 9, "negotiator": 12, "schedd": 15, "startd": 34}


@pytest.mark.parametrize(
    ("text", "cause"),
    [('[job]\nnumber = "ClusterId ProcId."', "not 'ProcId.'"), ("[job]\nnumber = 7", "not 7"), ("", "no attributes")],
)
def test_a_profile_that_cannot_be_used_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(SetupError, match=f"own.toml: .*{cause}"):
        attribute_lists(Documents(profile=str(write(tmp_path / "own.toml", text))))


def test_a_sites_own_profile(tmp_path):
    path = write(tmp_path / "mine.toml", '[job]\nnumber = ["ClusterId"]\n')
    assert documents_in("--profile", path, "-", stdin=json.dumps(job(3)))[0]["attrs"] == {"ClusterId": 3}
    write(path, 'extends = "cmss"\n[jobs]\n[job]\nnumbers = "A"\nstring = "a.b"\n')
    with pytest.raises(SetupError) as caught:
        attribute_lists(Documents(profile=str(path)))
    assert [fault.rpartition(" ")[2] for fault in caught.value.faults] == ["cms?", "job?", "number?", "'a.b'"]
