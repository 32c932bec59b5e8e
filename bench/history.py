"""`poolstream run` beside condor_adstash: a history file into the same OpenSearch, with each whole ad stored."""

import re

from bench import agreement, jobs, peers
from bench.measuring import medians_in_turn, run_for_cpu, say
from tests.helpers import PROGRAM
from tests.services.site import write_config

KEYS = ("history",)
_JOBS = 20_000
# Both evaluate these. RequestMemory and MemoryUsage are expressions.
_COMPARED = """Owner ClusterId ProcId JobStatus QDate EnteredCurrentStatus RequestCpus RequestMemory MemoryUsage
    RemoteUserCpu RemoteWallClockTime BytesSent LastRemoteHost ExitCode""".split()


def _compare(store, path):
    def by_job(whose, found):
        return agreement.once_each(whose, ((job["GlobalJobId"], [job.get(n) for n in _COMPARED]) for job in found))

    ours = store.documents("history-job-*")
    theirs = store.documents("adstash")
    agreement.agree(
        "jobs against condor_adstash", by_job("our jobs", (job["attrs"] for job in ours)), by_job("its jobs", theirs)
    )
    blocks = re.split(r"(?m)^\*\*\*.*\n", path.read_text())[:-1]
    given = (dict(line.split(" = ", 1) for line in block.splitlines()) for block in blocks)
    # Redaction takes out the environment and the claim's id.
    wanted = {ad["GlobalJobId"].strip('"'): set(ad) - {"Environment", "LastPublicClaimId"} for ad in given}
    stored = {job["attrs"]["GlobalJobId"]: set(job["ad"]) for job in ours}
    agreement.agree("whole ads' attributes against the input", stored, wanted, set.issuperset)


def measure(lab):
    adstash = peers.adstash()
    store = lab.opensearch
    count = lab.scaled(_JOBS)
    path = lab.input(f"history-{count}", jobs, lambda: jobs.history(count))
    say(f"{count} jobs from a history file")

    def into_empty(indices, argv, env=None):
        for index in store.call("GET", f"_cat/indices/{indices}*?format=json"):
            store.call("DELETE", index["index"])
        seconds, _ = run_for_cpu(argv, env)
        store.call("POST", f"{indices}*/_refresh")
        agreement.agree(
            f"jobs in {indices}", {"count": store.call("GET", f"{indices}*/_count")["count"]}, {"count": count}
        )
        say(f"  {indices}: {seconds:.2f} s")
        return seconds

    def theirs(_):
        folder = lab.folder()
        argv = [adstash / "bin/python", adstash / "bin/condor_adstash", "--standalone", "--ad_file", path]
        argv += [
            "--interface",
            "opensearch",
            "--se_host",
            store.url.removeprefix("http://"),
            "--se_index_name",
            "adstash",
        ]
        argv += ["--se_no_log_mappings", "--log_file", folder / "log", "--checkpoint_file", folder / "checkpoint"]
        return into_empty(
            "adstash", argv, {"PYTHONPATH": str(adstash / "libexec/condor"), "CONDOR_CONFIG": "/dev/null"}
        )

    def ours(_):
        folder = lab.folder()
        tables = {
            "producer": {"state_folder": folder},
            "documents": {"whole_ad": True},
            "pools.north": {"history_files": {jobs.SCHEDD: path}},
            "sinks.opensearch": {"endpoint": store.url, "index_prefix": "history"},
        }
        return into_empty("history-job", [PROGRAM, "run", write_config(folder / "site.toml", tables), "--once"])

    peer, own = medians_in_turn(theirs, ours)
    _compare(store, path)
    yield {"history": peer / own, "adstash_s": peer, "run_s": own}
