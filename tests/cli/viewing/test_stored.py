"""What scripts read from the commands on OpenSearch."""

import json
from threading import Event

from poolstream.cli.running.outlet import Outlet
from poolstream.cli.running.wiring import make_sink
from poolstream.cli.viewing import stored
from poolstream.core.config.loading import load_config
from poolstream.core.raw import Gap
from poolstream.streams.engine import Engine
from tests.helpers import job, loaded, schedd, snapshot
from tests.services.site import write_config

NOVEMBER = 1700000000


def test_usage_and_prune_as_json(tmp_path, unique, opensearch, capsys):
    sinks = {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}}
    path = str(write_config(tmp_path / "site.toml", {"sinks": sinks}))
    work = {"MyType": "JobHistory", "CompletionDate": NOVEMBER, "RequestCpus": 2, "RemoteWallClockTime": 5400}
    jobs, gap = [job(1, Owner="=wren\x1b", **work), job(2, **work), job(3, **work)], Gap("ap1", NOVEMBER - 9, NOVEMBER)
    engine, outlet = Engine(loaded(documents={})), Outlet(make_sink(load_config(path), "opensearch"), Event(), 60)
    for part in (*snapshot(NOVEMBER, jobs, source="history", gaps=(gap,)), *snapshot(NOVEMBER, [schedd()])):
        for documents in engine.process(part).documents:
            outlet.deliver(documents)
    opensearch.documents(f"{unique}-*")  # which waits until they can be searched

    stored.usage(path, stored.UsageOptions(month="2023-11", by="user", form="json"))
    report = json.loads(capsys.readouterr().out)
    rows = [(row["key"], row["jobs"], row["core_hours"]) for row in report["rows"]]
    assert rows == [({"user": None}, 2, 6), ({"user": "=wren\x1b"}, 1, 3)]
    assert report["gaps"] == [{"schedd": "ap1", "start": NOVEMBER - 9, "end": NOVEMBER}]

    stored.prune(path, dry_run=True, as_json=True)
    assert json.loads(capsys.readouterr().out) == {"indices": [f"{unique}-schedd-2023.11"], "deleted": False}
