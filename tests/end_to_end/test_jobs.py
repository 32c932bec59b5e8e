"""Real jobs, from a real schedd through Kafka into both stores, with each role under a deployment's conditions."""

import json
from collections import Counter

import pytest

from tests.services.deployments import in_compose, under_systemd
from tests.services.sandbox import Deployment
from tests.services.site import Site, stored_points

PLAIN = """
transfer_executable = false
request_memory = 64
request_disk = 1024
accounting_group = production
+CMS_JobType = "Merge"
+MATCH_GLIDEIN_CMSSite = "T2_XX_Example"
"""
SLEEP = "executable = /bin/sleep\narguments = {}\n"
WORKERS = ("stream", "sink-opensearch", "sink-otlp")
CMS_KINDS = {
    "autocluster": "CMS_JobType",
    "collector": "RecentUpdatesTotal",
    "negotiator": "LastNegotiationCycleTotalSlots0",
    "schedd": "TotalRunningJobs",
    "startd": "SlotType",
}


@pytest.mark.parametrize(("how", "conditions"), [("remote", in_compose), ("tailed", under_systemd)])
def test_job_documents_equal_condor_history(
    tmp_path, unique, condor, kafka, opensearch, victoria, sandbox, empty_queue, how, conditions
):
    spool = condor.root / "var/spool/condor"
    schedds = {"interval": 2, "timeout": 20, "history_page": 3}
    pool = {"collectors": [condor.address], "interval": 2, "timeout": 20, "schedds": schedds}
    if how == "tailed":
        pool["history_files"] = {"cm.example.org": spool / "history"}
    sinks = {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}, "otlp": {"endpoint": victoria.otlp}}

    def submit(lines, count=1):
        return condor.submit(f"{PLAIN}{lines}\nqueue {count}\n")

    def queue(*attributes):
        return [line.split() for line in condor.run("condor_q", "-allusers", "-af", *attributes).splitlines()]

    def stored(kind, **terms):
        return opensearch.documents(f"{unique}-{kind}-*", **terms)

    with Site(tmp_path, unique, kafka, pools={unique: pool}, sinks=sinks, documents={"profile": "cms"}) as site:
        deployment = Deployment(site, conditions, readable=[spool] if how == "tailed" else [])
        producer = deployment.start("produce")
        for role in WORKERS:
            deployment.start(role)
        first, running = submit(SLEEP.format(0), 2), submit(SLEEP.format(600), 2)
        evicted, held = (
            submit(SLEEP.format(600)),
            submit(SLEEP.format(0) + "hold = true"),
        )
        expected = {"2": 3, "5": 1}
        site.wait_for(lambda: Counter(status for [status] in queue("JobStatus")) == expected, "the first jobs")

        def counted():
            by_time = {}
            for document in stored("autocluster"):
                counts = by_time.setdefault(document["@timestamp"], Counter())
                counts[str(document["attrs"]["JobStatus"])] += document["attrs"]["JobCount"]
            return by_time and by_time[max(by_time)] == expected

        site.wait_for(counted, "the autoclusters to equal condor_q")
        site.wait_for(lambda: len(stored("job", **{"attrs.ClusterId": first})) == 2, "the first documents")

        producer.kill()
        rotations = len(list(spool.glob("history.*")))
        # HTCondor counts whole seconds, so a quicker eviction would cost nothing.
        site.wait_for(lambda: [str(evicted), "true"] in queue("ClusterId", "time() - ShadowBday > 1"), "time to lose")
        condor.run("condor_vacate_job", "-fast", evicted)
        site.wait_for(lambda: [str(evicted), "2"] in queue("ClusterId", "NumShadowStarts"), "its second attempt")
        failed = submit("executable = /bin/false", 2)
        submit(SLEEP.format(0), 4)
        condor.run("condor_rm", running, held, evicted)
        site.wait_for(lambda: not queue("ClusterId"), "the queue to empty")
        while len(list(spool.glob("history.*"))) == rotations:
            submit(SLEEP.format(0), 8)
            site.wait_for(lambda: not queue("ClusterId"), "the queue to empty again")
        deployment.start("produce")

        history = {ad["GlobalJobId"]: ad for ad in json.loads(condor.run("condor_history", "-json"))}
        site.wait_for(lambda: len(stored("job")) >= len(history), "every job")
        jobs = {document["attrs"]["GlobalJobId"]: document for document in stored("job")}
        assert jobs.keys() == history.keys() and len(stored("job")) == len(history)
        for name, ad in history.items():
            compared = (
                "ClusterId ProcId JobStatus ExitCode NumJobStarts RemoteWallClockTime EnteredCurrentStatus".split()
            )
            assert [jobs[name]["attrs"].get(key) for key in compared] == [ad.get(key) for key in compared]
            cores = ad.get("CpusProvisioned", ad["RequestCpus"])  # the history has other tests' jobs too
            assert jobs[name]["derived"]["core_hours"] == pytest.approx(cores * ad["RemoteWallClockTime"] / 3600)
        by_cluster = {document["attrs"]["ClusterId"]: document for document in jobs.values()}
        attrs, derived = by_cluster[evicted]["attrs"], by_cluster[evicted]["derived"]
        assert attrs["NumShadowStarts"] == 2 and attrs["RemoteWallClockTime"] > 0
        assert derived["evicted_core_hours"] == pytest.approx(attrs["RemoteWallClockTime"] / 3600)
        assert (by_cluster[held]["derived"]["status"], by_cluster[held]["derived"]["hold_reason"]) == (
            "removed",
            "SubmittedOnHold",
        )
        assert (
            by_cluster[failed]["attrs"]["ExitCode"] == 1 and by_cluster[running]["derived"]["site"] == "T2_XX_Example"
        )

        for kind, attribute in CMS_KINDS.items():
            assert stored(kind)
            query = {"size": 0, "aggs": {"by": {"terms": {"field": f"attrs.{attribute}"}}}}
            assert opensearch.call("POST", f"{unique}-{kind}-*/_search", query)["aggregations"]["by"]["buckets"], kind
        site.wait_for(lambda: len({d["@timestamp"] for d in stored("schedd")}) > 3, "a fourth poll of the collector")
        # One set for each start of the producer, and one more if a quarter of an hour began meanwhile.
        assert (
            len({document["@timestamp"] for document in stored("startd")})
            <= 3
            < len({d["@timestamp"] for d in stored("schedd")})
        )

        def failures():
            points = [p for p in stored_points(opensearch, unique) if p["name"] == "htcondor.jobs.finished"]
            return [p["value"] for p in points if p["labels"]["outcome"] == "failed"]

        wanted = sum(ad.get("ExitCode") == 1 for ad in history.values()) / 600
        site.wait_for(lambda: pytest.approx(wanted) in failures(), "the rate of failures")

        def received_failures():
            series = victoria.series(f'{{__name__=~"htcondor.jobs.finished.*",pool="{unique}",outcome="failed"}}')
            return [value for _, samples in series for value in samples.values()]

        site.wait_for(lambda: pytest.approx(wanted) in received_failures(), "the same over OTLP")
        assert stored("history_gap") == site.letters() == []

        if conditions is in_compose:
            for role in ("produce", *WORKERS):
                site.wait_for(lambda role=role: deployment.passes_health_check(role), f"{role} to be healthy")
        for process in site.processes:
            assert "Read-only file system" not in process.output() and "Permission denied" not in process.output()
