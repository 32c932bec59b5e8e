"""Documents in real OpenSearch, and the commands that read and prune them."""

import csv
import json
import time
from datetime import UTC, datetime

import pytest

from poolstream.core import documents
from poolstream.core.raw import Gap, Header, Summary
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.streams.engine.documents import gap_documents
from tests.helpers import cli, fault, job, write
from tests.services.site import write_config
from tests.sinks import Waits

MARCH = 1772323200
OWN = {"LabTag": "string", "LeaseEnds": "number", "StageDone": "boolean"}


class Store:
    def __init__(self, opensearch, prefix, folder):
        self.opensearch, self.prefix, self.folder = opensearch, prefix, folder
        self.configure()

    def configure(self, documents=None, **sink):
        tables = {"sinks.opensearch": {"endpoint": self.opensearch.url, "index_prefix": self.prefix} | sink}
        tables["documents"] = documents or {"attributes": {"job": OWN}, "whole_ad": True}
        self.config = write_config(self.folder / "site.toml", tables)

    def load(self, path):
        assert ", 0 rejected" in cli("replay", self.config, "--pool=north", "--files", path).stderr

    def load_ads(self, *ads):
        self.load(write(self.folder / "ads.json", json.dumps(ads)))

    def ask(self, **aggregations):
        self.opensearch.call("POST", f"{self.prefix}-*/_refresh")
        return self.opensearch.call("POST", f"{self.prefix}-job-*/_search", {"aggs": aggregations})["aggregations"]

    def fields(self):
        return sorted(self.opensearch.call("GET", f"{self.prefix}-job-*/_field_caps?fields=*")["fields"])

    def jobs(self):
        return self.opensearch.documents(f"{self.prefix}-job-*")

    def indices(self):
        return sorted(name.removeprefix(f"{self.prefix}-") for name in self.opensearch.call("GET", f"{self.prefix}-*"))


@pytest.fixture
def store(opensearch, unique, tmp_path):
    return Store(opensearch, unique, tmp_path)


def test_one_attribute_in_three_spellings_is_one_field(store):
    case, expected = fault("03-case-duplicates")
    store.load(case / "jobs.ads")
    answer = store.ask(gpus={"sum": {"field": "attrs.RequestGPUs"}}, tags={"terms": {"field": "attrs.LabTag"}})
    fields = [field.lower() for field in store.fields()]
    assert answer["gpus"]["value"] == expected["gpu_request_sum"] and len(answer["tags"]["buckets"]) == 3
    assert [fields.count("attrs.requestgpus"), fields.count("attrs.labtag")] == [
        expected["gpu_request_fields"],
        expected["labtag_fields"],
    ]


def test_values_of_conflicting_types_reject_nothing(store):
    case, expected = fault("05-type-conflict")
    store.load(case / "jobs.ads")
    answer = store.ask(
        lease={"value_count": {"field": "attrs.LeaseEnds"}}, gpu={"avg": {"field": "attrs.GPUsAverageUsage"}}
    )
    assert (answer["lease"]["value"], answer["gpu"]["value"]) == (
        expected["LeaseEnds_numeric"],
        expected["GPUsAverageUsage_mean"],
    )
    assert len(store.jobs()) == expected["documents"]


def test_nothing_that_users_put_in_ads_grows_the_mapping_or_is_rejected(store):
    store.load(fault("01-evicted-cpu-efficiency")[0] / "jobs.ads")
    before = store.fields()
    store.opensearch.call("PUT", f"{store.prefix}-job-*/_settings", {"mapping.total_fields.limit": len(before) + 20})
    for name in ("06-field-explosion/jobs.ads", "07-non-utf8/history"):
        store.load(fault(name.partition("/")[0])[0].parent / name)
        assert len(store.jobs()) == 3
    odd = {
        "": 1,
        ".x": 2,
        "u..v": 3,
        "a": 4,
        "a.b": 5,
        "_id": 6,
        "Cmd": "€" * 200_000,
        "Owner": {"a": [{}]},
        "n" * 70_000: 1,
    }
    store.load_ads(job(9, CompletionDate=1700001000, QDate=2**63, ExitCode=2**64 - 1, ExitBySignal="yes", **odd))
    assert store.fields() == before and len(store.jobs()) == 4


def test_every_ad_of_the_ospool_is_indexed(store, shared):
    store.configure({"profile": "cms", "whole_ad": True})
    path = shared / "data/public/ospool-2026-status-any.ads"
    store.load(path)
    stored = store.opensearch.documents(f"{store.prefix}-*,-{store.prefix}-metrics-*")
    assert len(stored) == path.read_text().count("\nMyType = ")
    assert not [document["mismatched"] for document in stored if "mismatched" in document]


def test_usage_sums_a_month_and_lists_its_gaps(store):
    def ran(number, finished, hours, group, site=None):
        times = {"RemoteWallClockTime": hours and 3600 * hours, "CommittedTime": 3600, "CompletionDate": finished}
        return job(number, RequestCpus=2, AcctGroup=group, MATCH_GLIDEIN_CMSSite=site, Owner="ann", **times)

    april = MARCH + 31 * 86400
    jobs = [
        ran(1, MARCH, 3, "cms", "A"),
        ran(2, april - 1, 1, "cms", "A"),
        ran(3, MARCH, 2, "=1+1"),
        ran(4, MARCH, None, "x"),
    ]
    for _ in range(2):
        store.load_ads(*jobs, ran(5, MARCH - 1, 50, "cms", "A"), ran(6, april, 50, "cms", "A"))
    gaps = Summary(gaps=(Gap("ap1", MARCH - 60, MARCH + 60), Gap("ap2", april, april + 60)))
    sink = OpenSearchSink(OpenSearch(endpoint=store.opensearch.url, index_prefix=store.prefix))
    assert sink.deliver(*gap_documents(Header("north", "history", "s", april, 0), gaps), Waits(most=0)) == (2, [])
    store.opensearch.call("POST", f"{store.prefix}-*/_refresh")

    result = cli("usage", store.config, "--month=2026-03", "--by=group,site", "--format=csv")
    assert [row[:7] for row in csv.reader(result.stdout.splitlines())] == [
        ["group", "site", "jobs", "core_hours", "committed_core_hours", "evicted_core_hours", "gpu_hours"],
        ["cms", "A", "2", "8.000000", "4.000000", "4.000000", ""],
        ["'=1+1", "unknown", "1", "4.000000", "2.000000", "2.000000", ""],
        ["x", "unknown", "1", "", "2.000000", "", ""],
    ]
    assert "ap1 has a gap from 2026-02-28T23:59:00Z" in result.stderr and "ap2" not in result.stderr
    assert "unknown, and in no sum: 1" in result.stderr
    table = cli("usage", "--month=2026-03", "--by=user", env={"POOLSTREAM_CONFIG": str(store.config)}).stdout
    assert [line.split()[:3] for line in table.splitlines()[2:]] == [["ann", "4", "12.00"], ["total", "4", "12.00"]]
    assert "no job that finished in 2020-01" in cli("usage", store.config, "--month=2020-01").stderr
    assert "did you mean group?" in cli("usage", store.config, "--month=2026-03", "--by=grop", status=2).stderr


def test_prune_deletes_only_our_indices_that_are_wholly_beyond_their_retention(store):
    def day(age):
        return datetime.fromtimestamp(time.time() - age * 86400, UTC).strftime("%Y.%m.%d")

    old = ["metrics-2020.01", f"startd-{day(12)}"]
    kept = ["job-2020.01", "other-startd-2020.01.01", f"schedd-{day(12)}", f"startd-{day(10)}", "startd-backup"]
    for name in old + kept:
        store.opensearch.call("PUT", f"{store.prefix}-{name}")
    store.configure(retention={"startd": "10d", "metrics": "52w"})
    listed = cli("opensearch", "prune", store.config, "--dry-run").stdout
    assert store.indices() == sorted(old + kept)
    assert (
        cli("opensearch", "prune", store.config).stdout == listed == "".join(f"{store.prefix}-{name}\n" for name in old)
    )
    assert store.indices() == kept


def test_a_kind_from_a_newer_release_is_rejected_and_not_guessed_at(opensearch, unique):
    sink = OpenSearchSink(OpenSearch(endpoint=opensearch.url, index_prefix=unique))
    batch = documents.DocumentBatch("north", "s", "novel", [documents.Document("0" * 32, 1, {})])
    written, [rejection] = sink.deliver(documents.decode(*documents.encode(batch)), Waits(most=0))
    assert (written, rejection.count) == (0, 1)
