"""`make stack`: every service and the whole pipeline on this machine, until Ctrl-C."""

import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.helpers import RECORDINGS
from tests.services.broker import Kafka
from tests.services.condor import CondorPool
from tests.services.fetch import HERE, Unavailable
from tests.services.site import Site, stored_points
from tests.services.stores import OpenSearch, OtelCollector, VictoriaMetrics


def main(stack):
    def folder():
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="poolstream-")))

    def start(name, make):
        print(f"starting {name}", file=sys.stderr)
        try:
            return stack.enter_context(make())
        except Unavailable as reason:
            print(f"going without it: {reason}", file=sys.stderr)
            return None

    kafka = start("Kafka", lambda: Kafka(folder())) or sys.exit(1)
    opensearch = start("OpenSearch", lambda: OpenSearch(folder()))
    victoria = start("VictoriaMetrics", lambda: VictoriaMetrics(folder()))
    collector = victoria and start("the OpenTelemetry Collector", lambda: OtelCollector(folder(), victoria))
    condor = start("an HTCondor pool", CondorPool)

    sinks = {"opensearch": {"endpoint": opensearch.url}} if opensearch else {}
    if victoria:
        sinks["otlp"] = {"endpoint": collector.endpoints["http/protobuf"] if collector else victoria.otlp}
    pool = (
        {"collectors": [condor.address], "interval": 10, "schedds": {"interval": 20}}
        if condor
        else {"files": [RECORDINGS], "follow": True}
    )
    definitions = {"paths": ["builtin:htcondor", "builtin:gangliad"]}
    site = stack.enter_context(
        Site(folder(), "poolstream", kafka, pools={"north": pool}, sinks=sinks, definitions=definitions)
    )
    for role in ("produce", "stream", *(f"sink {name}" for name in sinks)):
        site.start(role)
    if condor:
        condor.sleepers(40, seconds=45)
    site.wait_for(lambda: stored_points(opensearch, "poolstream") if opensearch else site.points(), "the first points")

    print(f"\nThe pipeline is running. Its config is {site.config}, with the logs beside it. Try:\n")
    if opensearch:
        newest = "q=name:TotalRunningJobs&sort=@timestamp:desc&size=1&pretty"
        print(f"  curl '{opensearch.url}/poolstream-metrics-*/_search?{newest}'")
    if victoria:
        print(f"  curl '{victoria.url}/api/v1/query?query=TotalRunningJobs'")
    if condor:
        print(f"  {HERE / 'condor-pool'} run {condor.root} condor_q -allusers")
    print(f"  .venv/bin/poolstream replay {site.config} --from 10m --dry-run\n\nCtrl-C stops it all.", flush=True)
    while all(process.running() for process in site.processes):
        time.sleep(1)
    sys.exit(f"a role has ended{site.logs()}")


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    with ExitStack() as exits:
        main(exits)
