"""A DAG on the real pool, followed through Kafka into OpenSearch while it runs."""

import json

from tests.services.site import Site, stored_points

# The second node waits for a file, so that the run is seen under way. Its POST script fails its first try.
SUBMIT = """
mkdir ~/{0} && cd ~/{0}
echo 'DAGMAN_USER_LOG_SCAN_INTERVAL = 1' > quick.config
cat > node.sub <<'END'
executable = /bin/true
transfer_executable = false
request_memory = 64
request_disk = 1024
queue
END
printf '#!/bin/sh\\nuntil [ -e go ]; do sleep 0.2; done\\n' > wait && chmod +x wait
cat > live.dag <<'END'
CONFIG quick.config
JOB a node.sub
JOB b node.sub
PARENT a CHILD b
SCRIPT PRE b ./wait
SCRIPT POST b /usr/bin/test $RETRY -ge 1
RETRY b 1
END
condor_submit_dag live.dag
"""


def test_a_dag_with_a_retry_agrees_with_its_metrics_file(tmp_path, unique, condor, kafka, opensearch, empty_queue):
    run = condor.root / "home/alice" / unique
    pool = {"workflows": {"folders": [run], "interval": 1}}
    sinks = {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}}

    def stored(kind):
        return [document["attrs"] for document in opensearch.documents(f"{unique}-{kind}-*")]

    def states():
        return sorted((job["job"], job["try_number"], job["state"]) for job in stored("workflow_job"))

    with Site(tmp_path, unique, kafka, pools={"north": pool}, sinks=sinks) as site:
        for role in ("produce", "stream", "sink opensearch"):
            site.start(role)
        condor.run("runuser", "-u", "alice", "--", "bash", stdin=SUBMIT.format(unique))
        site.wait_for(lambda: states() == [("a", 1, "succeeded"), ("b", 1, "pre_script")], "the first node")
        assert [(top["state"], top["progress"]) for top in stored("workflow")] == [("running", 0.5)]
        (run / "go").touch()
        expected = [("a", 1, "succeeded"), ("b", 1, "failed"), ("b", 2, "succeeded")]
        site.wait_for(lambda: states() == expected and stored("workflow")[0]["state"] != "running", "the end")

        def progress():
            return {p["value"] for p in stored_points(opensearch, unique) if p["name"] == "workflow.progress"}

        site.wait_for(lambda: {0.5, 1} <= progress(), "the points")
        assert site.letters() == []
    [top], metrics = stored("workflow"), json.loads((run / "live.dag.metrics").read_text())
    assert (top["label"], top["user"], top["jobs_retries"], top["state"]) == ("live", "alice", 1, "succeeded")
    ours = top["jobs_total"], top["jobs_succeeded"], top["jobs_failed"], 0
    assert ours == tuple(metrics[key] for key in ("jobs", "jobs_succeeded", "jobs_failed", "exitcode"))
    assert abs(top["started"] - metrics["start_time"]) < 2 and abs(top["ended"] - metrics["end_time"]) < 2
