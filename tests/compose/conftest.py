"""compose.yaml's pipeline, as plain processes: its commands and its config, with other addresses and prefixes."""

import subprocess
import sys
import time
import tomllib
import uuid
from types import SimpleNamespace

import pytest
import yaml

from tests.conftest import running
from tests.helpers import ROOT
from tests.services.prometheus import COMPOSE, ComposeCollector, Prometheus, replaced
from tests.services.site import Site

PAST_MINUTES = 26  # long enough for each of the feed's mishaps
ROLES = ("stream", "sink-opensearch", "sink-otlp")


@pytest.fixture(scope="package")
def prometheus():
    with running(Prometheus) as service:
        yield service


@pytest.fixture(scope="package")
def collector(prometheus):
    with running(lambda folder: ComposeCollector(folder, prometheus)) as service:
        yield service


@pytest.fixture(scope="package")
def demo(tmp_path_factory, kafka, opensearch, prometheus, collector):
    folder, runs, prefix = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("runs"), f"t{uuid.uuid4().hex[:10]}"
    moved = [("kafka:19092", kafka.address), ("http://opensearch:9200", opensearch.url)]
    moved += [("http://otelcol:4318", collector.url), ("/var/lib/poolstream-demo", runs)]
    tables = tomllib.loads(replaced((COMPOSE / "config/site.toml").read_text(), *moved))
    del tables["sinks"]["archive"]  # test_deployed.py runs that role
    tables["sinks"]["opensearch"]["index_prefix"] = prefix
    services = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]

    def command(service):
        words = services[service]["command"]
        return " ".join(words[: words.index("site.toml")])

    with Site(folder, prefix, kafka, None, tables.pop("kafka"), monitoring={"interval": 3}, **tables) as site:
        for role in ROLES:
            site.start(command(role))
        feed = [sys.executable, *services["demo"]["entrypoint"][1:], site.config, runs]
        subprocess.run([*feed, "--once", f"--past={PAST_MINUTES}"], cwd=ROOT, check=True)
        fed = time.time()
        site.cli(command("produce"), "--once")
        site.drain("stream")
        drained = time.time()
        site.wait_for(lambda: max(b.time for b in site.batches() if b.source == "stream") > drained, "its own metrics")
        assert site.processes[0].stop() == 0  # so that the sinks can catch up for good
        site.drain(*ROLES[1:])
        assert not site.letters()
    opensearch.call("POST", f"{prefix}-*/_refresh")
    return SimpleNamespace(site=site, prefix=prefix, fed=fed, now=int(time.time()))
