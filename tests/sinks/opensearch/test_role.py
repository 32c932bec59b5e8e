"""The shipped role, on the real security plugin. The tests share a server, whose indices have the default prefix."""

import json
import time

import pytest

from poolstream.core.config_values import Secret, Tls
from poolstream.sinks.opensearch.client import Client, Refused
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from tests.conftest import running
from tests.helpers import cli_here, job, schedd, write
from tests.services.secured_opensearch import PASSWORD, SecuredOpenSearch
from tests.services.site import stored_points, write_config
from tests.sinks import Waits, gauges

pytestmark = [pytest.mark.service, pytest.mark.xdist_group("secured")]

IDLE = '[ Name = "Idle"; TargetType = "Scheduler" ]'
NOVEMBER = 1700000000


@pytest.fixture(scope="module")
def secured():
    with running(SecuredOpenSearch) as service:
        yield service


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("OPENSEARCH_PASSWORD", PASSWORD)


def settings(secured, username, **more):
    password, tls = Secret(env="OPENSEARCH_PASSWORD"), Tls(ca_file=str(secured.ca))
    return OpenSearch(endpoint=secured.url, username=username, password=password, tls=tls, **more)


def test_every_command_works_with_the_role(secured, tmp_path):
    sink = {"endpoint": secured.url, "username": "poolstream", "tls": {"ca_file": secured.ca}}
    sink["password"] = {"env": "OPENSEARCH_PASSWORD"}
    now = int(time.time())
    dumps = tmp_path / "dumps"
    write(dumps / "old.json", json.dumps([schedd(Idle=1, LastHeardFrom=NOVEMBER)]))
    write(dumps / "new.json", json.dumps([schedd(Idle=2, LastHeardFrom=now)]))
    finished = job(1, MyType="JobHistory", CompletionDate=NOVEMBER + 9, RequestCpus=2, RemoteWallClockTime=3600)
    write(dumps / "jobs.json", json.dumps([finished]))
    metrics = write(tmp_path / "site.metrics", IDLE)
    tables = {"definitions": {"paths": [metrics]}, "pools": {"north": {"files": [dumps]}}, "sinks.opensearch": sink}
    site = write_config(tmp_path / "site.toml", tables | {"producer": {"state_folder": tmp_path / "state"}})
    # A day in two indices, so that the sink has to look for each id.
    for index in ("poolstream-schedd-2023.11", "poolstream-schedd-2023.11.14"):
        secured.call("PUT", index)

    assert "warning" not in cli_here("replay", site, "--pool=north", "--files", dumps).stderr
    assert sorted(point["value"] for point in stored_points(secured, "poolstream")) == [1, 2]
    assert len(secured.call("GET", "_index_template/poolstream-*")["index_templates"]) == 3
    assert secured.call("GET", "_cluster/health/poolstream-*?wait_for_status=green")["status"] == "green"

    metrics.write_text(IDLE.replace('"Idle"', '"Waiting"; Value = Idle'))
    replaced = cli_here("replay", site, "--pool=north", "--files", dumps, "--replace").stderr
    assert "2 points of older definitions removed" in replaced
    assert {point["name"] for point in stored_points(secured, "poolstream")} == {"Waiting"}

    secured.call("POST", "poolstream-*/_refresh")
    [row] = json.loads(cli_here("usage", site, "--month=2023-11", "--format=json").stdout)["rows"]
    assert row["core_hours"] == 2
    status = json.loads(cli_here("status", site, "--format=json", status=None).stdout)
    assert [source["pool"] for source in status["sources"]] == ["north"]

    checks = json.loads(cli_here("doctor", site, "--format=json").stdout)["checks"]
    messages = [check["message"] for check in checks if check["subject"] == "sinks/opensearch"]
    assert "version 2.19.1" in messages[0] and "GB free" in messages[0]
    assert not [message for message in messages if "may not see" in message]

    pruned = cli_here("opensearch", "prune", site).stdout.split()
    assert pruned == ["poolstream-schedd-2023.11", "poolstream-schedd-2023.11.14"]
    assert not set(pruned) & set(secured.call("GET", "poolstream-*"))


def test_the_role_gives_nothing_on_other_indices(secured):
    secured.call("PUT", "payroll/_doc/1", {"pay": 1})
    client = Client(settings(secured, "poolstream"))
    for method, path, body in (
        ("POST", "payroll/_search", {}),
        ("PUT", "payroll/_doc/2", {}),
        ("DELETE", "payroll", None),
    ):
        with pytest.raises(Refused, match="HTTP 403"):
            client.call(method, path, body)
    [fetched] = client.call("POST", "_mget", {"docs": [{"_index": "payroll", "_id": "1"}]})["docs"]
    assert fetched["error"]["type"] == "security_exception"


def test_a_user_who_may_only_write_goes_on_with_the_daily_indices(secured):
    actions = ["indices:admin/create", "indices:admin/mapping/put", "write"]
    role = {
        "cluster_permissions": ["indices:data/write/bulk"],
        "index_permissions": [{"index_patterns": ["lab-*"], "allowed_actions": actions}],
    }
    secured.call("PUT", "_plugins/_security/api/roles/writer", role)
    secured.call("PUT", "_plugins/_security/api/rolesmapping/writer", {"users": ["writer"]})
    old_day, next_day = (gauges("north", {"a": 1}, time=NOVEMBER + days * 86400) for days in (0, 1))

    daily = OpenSearchSink(settings(secured, "writer", index_prefix="lab", index_period="day"))
    assert daily.send(old_day, Waits(most=0)) == []
    upgraded = OpenSearchSink(settings(secured, "writer", index_prefix="lab"))
    for batch in (next_day, old_day):
        assert upgraded.send(batch, Waits(most=0)) == []
    assert sorted(secured.call("GET", "lab-*")) == ["lab-metrics-2023.11", "lab-metrics-2023.11.14"]
    assert len(secured.documents("lab-*")) == 2
