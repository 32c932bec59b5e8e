"""The main job, on the real services, with each role a process of its own."""

import time

import pytest

from tests.helpers import RECORDINGS, evaluated, parse_points, values
from tests.services.process import wait_for
from tests.services.site import Site, stored_points

DEFINITIONS = """
[ Name = "ClaimedCores"; Value = Cpus; Requirements = State == "Claimed"; Aggregate = "SUM"; TargetType = "Machine" ]
[ Name = "Submissions"; Value = JobsSubmitted; Derivative = true; Units = "jobs"; TargetType = "Scheduler" ]
"""
JOBS = 5
PACKS = ["builtin:gangliad", "builtin:htcondor"]


def test_a_running_pool_reaches_both_stores(
    tmp_path, unique, condor, kafka, opensearch, victoria, otel_collector, empty_queue
):
    site = Site(
        tmp_path,
        unique,
        kafka,
        DEFINITIONS,
        definitions={"paths": ["builtin:gangliad", "site.metrics"]},
        pools={unique: {"collectors": [condor.address], "interval": 2, "timeout": 20}},
        sinks={"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}, "otlp": {}},
    )

    def stored(name, kind="gauge"):
        found = [p for p in stored_points(opensearch, unique) if (p["name"], p["kind"]) == (name, kind)]
        return {point["time"]: point["value"] for point in found}

    def received(name):
        return dict(*(samples for _, samples in victoria.series(f'{{__name__="{name}",pool="{unique}"}}')))

    def start_otlp(protocol):
        endpoint = otel_collector.endpoints[protocol]
        return site.start(
            "sink otlp", env={"OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
        )

    with site:
        roles = [site.start("produce"), site.start("stream"), site.start("sink opensearch")]
        site.wait_for(lambda: stored("Submissions", "counter"), "the counter's value before any job")
        condor.sleepers(JOBS)
        wait_for(lambda: condor.running_jobs() == JOBS, "the jobs to run")

        for protocol in ("http/protobuf", "grpc"):
            # Only one OTLP sink runs at a time, so what is dated after its start came by its protocol.
            since, otlp = time.time(), start_otlp(protocol)

            def settled(since=since):
                running, cores, rate = map(received, ("TotalRunningJobs", "ClaimedCores", "Submissions.rate"))
                return [t for t in rate if t > since and running.get(t) == cores.get(t) == JOBS]

            moment = site.wait_for(settled, f"the running jobs over {protocol}")[0]
            assert otlp.stop() == 0
            site.wait_for(lambda moment=moment: moment in stored("Submissions", "rate"), "OpenSearch to follow")
            assert stored("TotalRunningJobs")[moment] == stored("Running Jobs in Pool")[moment] == condor.running_jobs()
            assert stored("ClaimedCores")[moment] == received("Running_Jobs_in_Pool")[moment] == JOBS

            heard = {
                part.header.time: part.ads()[0]["LastHeardFrom"]
                for part in site.raw_parts()
                if part.header.ad_type == "Scheduler"
            }
            rate = JOBS / (heard[moment] - heard[min(heard)])
            assert stored("Submissions", "rate")[moment] == pytest.approx(rate)
            assert received("Submissions.rate")[moment] == pytest.approx(rate)

        assert [role.stop() for role in roles] == [0, 0, 0]
        assert site.letters() == []
        assert "warning" not in site.logs() and "error" not in site.logs(), site.logs()


def test_recordings_give_the_same_points_through_kafka_and_without(tmp_path, unique, kafka):
    pools = {"north": {"files": [RECORDINGS]}}
    with Site(
        tmp_path, unique, kafka, pools=pools, sinks={"file": {}}, definitions={"paths": PACKS, "verbosity": 99}
    ) as site:
        site.cli("produce")
        site.start("stream")
        site.drain("stream")
        through_kafka = site.points()

    assert through_kafka == parse_points(site.cli("run").stdout)
    assert values(through_kafka) == values(
        evaluated(
            "--verbosity=99", *(f"--defs={pack}" for pack in PACKS), "--pool=north", *sorted(RECORDINGS.iterdir())
        )
    )
    assert len(through_kafka) > 500 and {point["kind"] for point in through_kafka} == {
        "gauge",
        "counter",
        "rate",
        "info",
    }
