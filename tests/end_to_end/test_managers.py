"""Real managers and workers, from a real catalog through Kafka into both stores."""

import time

import pytest

from poolstream.core.config_values import Tls
from poolstream.producers.cctools.catalogs import CatalogSource
from poolstream.producers.cctools.config import Catalogs
from tests.conftest import running
from tests.helpers import parse_points
from tests.services.cctools import CCTools
from tests.services.process import free_port
from tests.services.site import Site, stored_points

COLUMNS = [
    ("cctools.manager.tasks", "gauge", {"state": "waiting"}),
    ("cctools.manager.tasks", "gauge", {"state": "running"}),
    ("cctools.manager.task_events", "counter", {"event": "done"}),
    ("cctools.manager.workers_connected", "gauge", {}),
]


@pytest.fixture(scope="module")
def cctools():
    with running(CCTools) as service:
        yield service


def value(points, moment, name, kind="gauge", **labels):
    [found] = [
        p
        for p in points
        if (p["time"], p["name"], p["kind"]) == (moment, name, kind) and labels.items() <= p["labels"].items()
    ]
    return found["value"]


def test_the_stores_equal_the_status_tools(tmp_path, unique, kafka, opensearch, victoria, cctools):
    began = int(time.time())
    catalogs = {
        "endpoints": [cctools.url, cctools.secure_url],
        "interval": 5,
        "tls": {"ca_file": cctools.certificates.ca},
    }
    sinks = {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}, "otlp": {"endpoint": victoria.otlp}}
    with Site(tmp_path, unique, kafka, pools={unique: {"catalogs": catalogs}}, sinks=sinks) as site:
        for role in ("produce", "stream", "sink opensearch", "sink otlp"):
            site.start(role)
        # A manager reports when it starts, and then once a minute.
        site.wait_for(lambda: all(row[3] for row in cctools.summaries().values()), "the second reports")
        expected, since = cctools.summaries(), time.time()
        assert expected == dict.fromkeys(["bob's-wq", "demo-vine"], (1, 2, 7, 1))

        def finished():
            return [p["time"] for p in site.points() if p["name"] == "cctools.pool.workers" and p["time"] > since]

        moment = site.wait_for(finished, "a poll after them")[0]
        site.drain("sink-opensearch", "sink-otlp")
        stored = stored_points(opensearch, unique)
        received = [
            {
                "time": t,
                "name": labels["__name__"],
                "kind": labels.get("metric_kind", "gauge"),
                "labels": labels,
                "value": v,
            }
            for labels, samples in victoria.series(f'{{pool="{unique}"}}')
            for t, v in samples.items()
        ]
        for points in (stored, received):
            for project, row in expected.items():
                assert tuple(value(points, moment, n, k, project=project, **labels) for n, k, labels in COLUMNS) == row
                assert value(points, moment, "cctools.category.diagnosis", project=project, category="huge") == 1
                assert value(points, moment, "cctools.category.diagnosis", project=project, category="small") == 0
            assert value(points, moment, "cctools.pool.tasks", state="running") == 4  # though two catalogs list each
        rate = value(stored, moment, "cctools.manager.task_events", "rate", project="bob's-wq", event="done")
        assert rate == pytest.approx(7 / value(stored, moment, "cctools.manager.uptime", project="bob's-wq"), rel=0.05)
        assert len(opensearch.documents(f"{unique}-category-*", **{"@timestamp": moment * 1000})) == 4
        [manager] = opensearch.documents(
            f"{unique}-manager-*", **{"@timestamp": moment * 1000, "attrs.project": "demo-vine"}
        )
        assert (manager["attrs"]["tasks_failed"], manager["attrs"]["silent"]) == (1, False)
        assert site.letters() == [] and "coverage" not in str(stored)

    config = site.variant(
        "past",
        pools={unique: {"catalogs": catalogs | {"endpoints": [cctools.url], "interval": 30}}},
        sinks={"file": {}},
    )
    last = (int(since) // 30 + 1) * 30
    site.wait_for(lambda: time.time() > last + 1, "the history to cover a tick after the reports")
    options = ["--pool", unique, "--catalog-history", "--from", began, "--sink=file"]
    past = parse_points(site.cli("replay", *options, config=config).stdout)
    assert (
        tuple(value(past, last, n, k, project="demo-vine", **labels) for n, k, labels in COLUMNS)
        == expected["demo-vine"]
    )
    assert (
        7 / 120 < value(past, last, "cctools.manager.task_events", "rate", project="demo-vine", event="done") <= 7 / 30
    )


def polled(*endpoints, **settings):
    poll = CatalogSource("north", Catalogs(endpoints=list(endpoints), **settings), []).poll(60)
    return [record["project"] for part in poll.parts("north", "catalog")[:-1] for record in part.ads()], poll.summary


def test_filters(cctools):
    assert polled(cctools.url, projects=["demo-*"])[0] == ["demo-vine"]
    assert polled(cctools.url, owners=["nobody"])[0] == []


def test_a_catalog_that_is_down_or_not_trusted_is_missing_from_the_coverage(cctools):
    down = f"http://127.0.0.1:{free_port()}"
    projects, summary = polled(down, cctools.url)
    assert (len(projects), summary.error, summary.answered, summary.unanswered) == (2, None, (cctools.url,), (down,))
    _, summary = polled(down, cctools.secure_url, tls=Tls(ca_file=str(cctools.certificates.other_ca)))
    assert "Connection refused" in summary.error and "CERTIFICATE_VERIFY_FAILED" in summary.error
