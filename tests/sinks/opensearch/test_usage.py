"""`poolstream usage` on real OpenSearch."""

import csv
import json
from datetime import UTC, datetime

import pytest

from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch import usage as reader
from poolstream.sinks.opensearch.config import OpenSearch
from tests.helpers import DATA, cli_here, fault, job, write
from tests.services.site import write_config


@pytest.fixture
def stored(opensearch, unique, tmp_path):
    """Store ads, or a file of them, and return a function that runs `usage`."""
    tables = {
        "sinks.opensearch": {"endpoint": opensearch.url, "index_prefix": unique},
        "documents": {"attributes": {"job": {"LabTag": "string"}}},
    }
    config = write_config(tmp_path / "site.toml", tables)

    def store(ads):
        path = write(tmp_path / "ads.json", json.dumps(ads)) if isinstance(ads, list) else ads
        cli_here("replay", config, "--pool=north", "--files", path)
        opensearch.call("POST", f"{unique}-*/_refresh")
        return lambda *options: cli_here("usage", config, *options)

    return store


def ran(number, finished, hours, **attributes):
    seconds = int(datetime.fromisoformat(finished).timestamp())
    times = {"CompletionDate": seconds, "RemoteWallClockTime": hours * 3600, "CommittedTime": hours * 3600}
    return job(number, **{"RequestCpus": 1, "AcctGroup": "optics", "NumShadowStarts": 1} | times | attributes)


def test_a_job_counts_on_the_local_day_on_which_it_finished(stored):
    usage = stored(
        [
            ran(1, "2026-02-28T23:59:59+01:00", 1),
            ran(2, "2026-03-01T00:00:00+01:00", 2),
            ran(3, "2026-03-29T23:59:59+02:00", 4),  # that day had 23 hours
            ran(4, "2026-03-30T00:00:00+02:00", 8),
            ran(5, "2026-03-31T23:59:59+02:00", 16),
            ran(6, "2026-04-01T00:00:00+02:00", 32),
        ]
    )
    march, berlin = ("--from=2026-03-01", "--to=2026-03-31"), "--time-zone=Europe/Berlin"
    days = csv.DictReader(usage(*march, berlin, "--every=day", "--format=csv").stdout.splitlines())
    assert [(row["period"], float(row["core_hours"])) for row in days] == [
        ("2026-03-01", 2),
        ("2026-03-29", 4),
        ("2026-03-30", 8),
        ("2026-03-31", 16),
    ]
    assert usage(*march, berlin).stdout == usage("--month=2026-03", berlin).stdout
    in_utc = json.loads(usage(*march, "--format=json").stdout)
    assert (in_utc["month"], in_utc["total"]["core_hours"]) == ("2026-03", 4 + 8 + 16 + 32)
    assert f"no job that finished in {datetime.now(UTC):%Y-%m} is stored" in usage().stderr


def test_efficiency_is_weighted_over_the_jobs_that_have_both_figures(stored):
    evicted = {"NumShadowStarts": 2, "CommittedTime": 3600, "RemoteUserCpu": 3600}
    usage = stored(
        [
            ran(1, "2026-03-02T12:00Z", 10, RequestCpus=8, RemoteUserCpu=72 * 3600),
            ran(2, "2026-03-02T12:00Z", 1, RemoteUserCpu=0),
            ran(3, "2026-03-02T12:00Z", 19, CumulativeRemoteUserCpu=8 * 3600, **evicted),
            ran(4, "2026-03-02T12:00Z", 100),
            ran(5, "2026-03-02T12:00Z", 5, **evicted),  # only its last attempt's CPU time is known
            ran(6, "2026-03-02T12:00Z", 0, AcctGroup="never", RemoteUserCpu=0),
        ]
    )
    optics, never = json.loads(usage("--month=2026-03", "--format=json").stdout)["rows"]
    assert (optics["jobs"], optics["core_hours"], optics["lost_core_hours"]) == (5, 205, 22)
    assert (optics["measured_core_hours"], optics["cpu_efficiency"]) == (100, pytest.approx(0.8))
    assert (never["jobs"], never["cpu_efficiency"]) == (1, None)


def test_every_page_of_rows_is_read_and_a_job_in_two_rows_is_reported(stored, monkeypatch):
    monkeypatch.setattr(reader, "_PAGE_ROWS", 2)
    usage = stored([ran(n, "2026-03-02T12:00Z", n, Owner=f"user{n}", LabTag=["a", "b"]) for n in range(1, 5)])
    by_user = usage("--month=2026-03", "--by=user", "--format=json")
    assert [row["core_hours"] for row in json.loads(by_user.stdout)["rows"]] == [4, 3, 2, 1]
    assert not by_user.stderr
    assert "counts in the row of each item" in usage("--month=2026-03", "--by=LabTag").stderr


def test_a_routed_job_counts_once_in_an_index_that_is_older_than_that_field(stored, opensearch, unique):
    old_mapping = {"dynamic": False, "properties": {"@timestamp": {"type": "date"}}}
    index = schema.index(OpenSearch(endpoint=opensearch.url, index_prefix=unique), "job", 1700300000)
    opensearch.call("PUT", index, {"mappings": old_mapping})
    usage = stored(fault("22-routed-job")[0] / "jobs.ads")
    [row] = json.loads(usage("--month=2023-11", "--by=user", "--format=json").stdout)["rows"]
    assert (row["jobs"], row["core_hours"], row["lost_core_hours"]) == (1, 48, 0)
    assert opensearch.call("GET", f"{index}/_count")["count"] == 2


@pytest.mark.parametrize(
    ("case", "group", "figures"),
    [
        ("21-parallel-universe", None, {"jobs": 2, "core_hours": 40, "cpu_efficiency": (32 * 0.9 + 8 * 0.5) / 40}),
        ("24-dagman-own-job", None, {"jobs": 3, "core_hours": 6, "cpu_efficiency": 0.9, "jobs_without_hours": 0}),
        ("25-group-with-user", "optics", {"jobs": 3, "core_hours": 6}),
        ("29-negative-wall-time", None, {"jobs": 2, "core_hours": 4, "gpu_hours": 2, "jobs_without_hours": 1}),
    ],
)
def test_each_kind_of_job_counts_as_its_documents_do(stored, case, group, figures):
    usage = stored(fault(case)[0] / "jobs.ads")
    answer = json.loads(usage("--from=2023", "--to=2023", "--format=json").stdout)
    assert {name: answer["total"][name] for name in figures} == pytest.approx(figures)
    if group:
        assert [row["key"] for row in answer["rows"]] == [{"group": group}]


def test_the_archive_gives_the_same_figures(opensearch, unique, tmp_path):
    sinks = {"sinks.opensearch": {"endpoint": opensearch.url, "index_prefix": unique}, "sinks.archive": {"path": "a"}}
    config = write_config(tmp_path / "site.toml", sinks)
    cli_here(
        "replay",
        config,
        "--pool=north",
        "--files",
        DATA / "epochs/history.gz",
        "--files",
        DATA / "universes/history.ads",
    )
    opensearch.call("POST", f"{unique}-*/_refresh")
    options = ("--from=2026", "--to=2027", "--every=day", "--by=group,user,status,RequestCpus", "--format=csv")
    indexed, archived = (cli_here("usage", config, *options, f"--store={store}") for store in ("opensearch", "archive"))
    assert indexed.stdout == archived.stdout and len(indexed.stdout.splitlines()) > 5
