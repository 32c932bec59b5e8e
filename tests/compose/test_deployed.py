"""Each command under its deployment's conditions. The pipeline's four roles are in tests/end_to_end/test_jobs.py."""

import tomllib

import pytest

from tests.helpers import parse_points
from tests.services.deployments import COMPOSE, compose_services, in_compose, under_systemd
from tests.services.sandbox import Deployment
from tests.services.site import Site, stored_points

# Prints the user, the limit of open files, and each folder that can be written.
PROBE = 'id -u; ulimit -n; for folder in . "$HOME" "$@"; do if touch "$folder/probe"; then echo "$folder"; fi; done'
FOLDERS = ["/", "/etc/poolstream", "/opt/poolstream", "/tmp", "/var/lib/poolstream/stream", "/var/lib/poolstream-demo"]


@pytest.mark.parametrize(
    ("conditions", "name", "writable"),
    [
        (in_compose, "stream", ["/tmp"]),
        (in_compose, "produce", ["/var/lib/poolstream", "/tmp"]),
        (under_systemd, "stream", ["/tmp", "/var/lib/poolstream/stream"]),
        (under_systemd, "prune", []),
    ],
)
def test_the_conditions_hold(tmp_path, unique, kafka, sandbox, conditions, name, writable):
    deployment = Deployment(Site(tmp_path, unique, kafka, create_topics=False), conditions)
    result = deployment.execute(name, "sh", "-c", PROBE, "probe", *FOLDERS)
    user, open_files, *found = result.stdout.split()
    assert (user != "0", open_files, found) == (True, "1024", writable), result.stderr


def test_composes_topics_feed_and_producer(tmp_path, unique, kafka, sandbox):
    sinks = {"sink-archive", "sink-opensearch", "sink-otlp"}
    assert compose_services().keys() == {"topics", "demo", "produce", "stream", *sinks}
    tables = tomllib.loads((COMPOSE / "config/site.toml").read_text())
    archive = {"archive": tables["sinks"]["archive"]}
    with Site(tmp_path, unique, kafka, pools=tables["pools"], sinks=archive, create_topics=False) as site:
        deployment = Deployment(site, in_compose)
        assert deployment.finish("topics").count(": created\n") == 5
        deployment.finish("demo", "--once", "--past=1")
        deployment.finish("produce", "--once")
        assert "Scheduler" in {part.header.ad_type for part in site.raw_parts()}
        assert site.raw_parts("workflows")
        replay = deployment.execute("stream", "poolstream", "replay", "site.toml", "--from", "2h", "--dry-run")
        assert replay.returncode == 0, replay.stderr
        deployment.start("sink-archive")
        site.drain("sink-archive")
        for command in (["archive", "compact", "site.toml"], ["query", "site.toml", "SELECT ad_type FROM ad_changes"]):
            result = deployment.execute("sink-archive", "poolstream", *command)
            assert result.returncode == 0, result.stderr
        assert "Scheduler" in result.stdout


def test_the_units_for_a_site_with_no_broker(tmp_path, unique, condor, kafka, opensearch, sandbox):
    sinks = {
        "opensearch": {"endpoint": opensearch.url, "index_prefix": unique},
        "file": {"path": "/var/lib/poolstream/run/points.jsonl"},
        "archive": {"path": "/var/lib/poolstream/run/archive"},
    }
    pools = {"north": {"collectors": [condor.address], "schedds": {}}}
    with Site(tmp_path, unique, kafka, pools=pools, sinks=sinks, create_topics=False) as site:
        del site.tables["kafka"]
        deployment = Deployment(site, under_systemd)
        deployment.finish("run", "--once")
        deployment.finish("prune")
        count = "SELECT count(*) FROM points WHERE name NOT LIKE 'poolstream.%'"
        archived = deployment.execute(
            "run", "/opt/poolstream/bin/poolstream", "query", "/etc/poolstream/site.toml", count
        )
    written = parse_points((deployment.volume("run") / "points.jsonl").read_text())
    assert "htcondor.pool.cores" in {point["name"] for point in written}
    assert len(stored_points(opensearch, unique)) == len(written) == int(archived.stdout.split()[-1])
