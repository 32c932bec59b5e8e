"""Each page's data, against what the commands say of the same archive."""

import json

import pytest

from tests.helpers import ROOT, cli_here
from tests.sinks.archive import DAY, MIDNIGHT, Shelf, gauge
from tests.views.web import Server

HOUR = 3600
DEMO = ROOT / "examples/demo"


def printed(command, config, *words):
    return json.loads(cli_here(command, config, *words, "--format=json").stdout)


def without_page(data):
    return {key: value for key, value in data.items() if key != "page"}


def test_the_site_is_what_top_shows_with_its_troubles_first(served_demo, demo):
    site = served_demo.data("/")
    top = printed("top", demo, "--archive")
    for table in ("site", "pools", "groups", "shares", "holds", "black_holes"):
        assert site["overview"][table] == top[table], table
    assert site["page"]["title"] == "Demo site"
    assert (site["troubles"][0]["kind"], site["troubles"][0]["name"]) == ("host", "ep4.east.example.org")
    [misfit] = [trouble for trouble in site["troubles"] if "fit no worker" in trouble["text"]]
    assert (
        misfit["subject"].startswith("The TaskVine manager") and "64 cores, and the only worker has 4" in misfit["text"]
    )
    [outage] = [outage for outage in site["history"]["outages"] if outage["source"] == "collector"]
    assert outage["pool"] == "west" and 180 <= outage["end"] - outage["start"] <= 240


def test_a_moment_gives_the_tables_of_that_time(served_demo):
    history = served_demo.data("/pools/", "east")["history"]
    [claimed] = [one for one in history["series"] if (one["kind"], one["name"]) == ("pool cores", "claimed")]
    samples = [sample for sample in zip(history["times"], claimed["values"]) if sample[1] is not None][::15]
    assert len({value for _, value in samples}) > 1
    for moment, value in samples:
        [pool] = served_demo.data("/pools/", "east", at=moment)["overview"]["pools"]
        assert pool["cores_by_state"]["claimed"]["value"] == value


def test_a_job_a_host_and_a_user_have_the_commands_answers(served_demo, demo):
    user = served_demo.data("/users/", "alice")
    [waste] = [row for row in printed("waste", demo)["rows"] if row["key"] == {"user": "alice"}]
    assert served_demo.data("/waste", user="alice", by="batch")["waste"]["total"]["core_hours"] == pytest.approx(
        waste["core_hours"]
    )
    usage = served_demo.data("/usage", user="alice", by="group")["usage"]
    assert sum(row["jobs"] for row in usage) == len(user["finished"]) > 0
    job = user["finished"][0]["global_id"]
    assert without_page(served_demo.data("/jobs/", job)) == printed("job", demo, job)
    host = served_demo.data("/hosts/", "ep4.east.example.org")
    assert host["verdict"] == printed("host", demo, "ep4")["verdict"]
    queue = served_demo.data("/queue", user="alice")
    assert sum(queue["by_status"].values()) == len(queue["jobs"]) > 0


def test_a_metric_that_was_defined_later_is_split_by_its_label(served_demo, demo):
    [name] = [metric["name"] for metric in served_demo.data("/metrics")["metrics"] if "." not in metric["name"]]
    metric = served_demo.data("/metrics/", name)
    query = f"SELECT DISTINCT labels['{metric['by']}'] AS label FROM points WHERE name = '{name}'"
    labels = [
        json.loads(line)["label"] for line in cli_here("query", demo, query, "--format=jsonl").stdout.splitlines()
    ]
    assert sorted(line["label"] for line in metric["chart"]["lines"]) == sorted(labels) != []
    assert {line["label"] for line in served_demo.data("/metrics/", name, by="pool")["chart"]["lines"]} == {
        "east",
        "west",
    }


@pytest.mark.parametrize(
    ("text", "kind", "name"),
    [
        ("ALI", "user", "alice"),
        ("ep4", "host", "ep4.east.example.org"),
        ("pool.cores", "metric", "htcondor.pool.cores"),
        ("1.0", "job", "ap1.east.example.org#1.0#"),
    ],
)
def test_one_search_finds_each_kind(served_demo, text, kind, name):
    matches = served_demo.data("/search", q=text)["matches"]
    assert any(match["kind"] == kind and match["name"].startswith(name) for match in matches), matches


@pytest.mark.parametrize("text", ["'", "'; SELECT 1 --", '"', "\\", "%", "$text", "{x}", "*", "é\u202e"])
def test_any_text_is_only_a_name(served_demo, text):
    assert served_demo.data("/search", q=text)["matches"] == []
    assert served_demo.data("/users/", text)["finished"] == []
    assert served_demo.data("/groups/", text)["history"]["series"] == []
    assert served_demo.data("/usage", group=text)["usage"] == []
    assert served_demo.data("/waste", pool=text)["waste"]["rows"] == []
    assert served_demo.data("/queue", user=text)["jobs"] == []
    for kind in ("pools", "jobs", "hosts", "managers", "workflows", "metrics"):
        with pytest.raises(AssertionError, match=r"there is no|has no|is not|no catalog"):
            served_demo.data(f"/{kind}/", text)


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        ("/api/?from=yesterdayish", 400, "`from`"),
        ("/api/?from=200&to=100", 400, "`from` must be before `to`"),
        ("/api/?from=1&to=2000000000", 400, "30 years at most"),
        ("/api/metrics/htcondor.pool.cores?by=colour", 400, "it may be state, pool"),
        ("/api/queue", 400, "give one of"),
        ("/api/nothing", 404, "no such page"),
        ("/static/..%2fapp.py", 404, "no such"),
    ],
)
def test_a_wrong_address_is_refused_with_its_cause(served_demo, path, status, detail):
    response = served_demo.get(path)
    assert response.status_code == status and detail in response.text


def test_the_description_has_each_address_with_its_schema(served_demo):
    described = served_demo.data("/openapi.json")
    assert {"/api/", "/api/jobs/{name}", "/api/metrics/{name}", "/api/search"} <= set(described["paths"])
    schema = described["paths"]["/api/"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
    properties = described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]["properties"]
    assert set(properties) == set(served_demo.data("/"))


def test_a_long_range_has_the_same_means_before_and_after_a_compaction(tmp_path):
    def poll(time):
        up = gauge(time, 1, "poolstream.source.up", "north")
        return [gauge(time, (time - MIDNIGHT) // DAY, state="a"), gauge(time, 2, state="b"), up]

    shelf = Shelf(tmp_path)
    end = MIDNIGHT + 10 * DAY
    shelf.store(*map(poll, range(MIDNIGHT, end - 3 * HOUR + 600, 600)))
    shelf.compact()
    shelf.store(*map(poll, range(end - 3 * HOUR + 600, end, 600)))
    with Server(shelf.config, tmp_path) as server:
        before = server.data("/metrics/", "Cores", to=end, **{"from": MIDNIGHT})["chart"]
        shelf.compact()
        after = server.data("/metrics/", "Cores", at=end, to=end, **{"from": MIDNIGHT})["chart"]
    assert before == after
    assert before["step"] == 2 * HOUR
    assert before["lines"] == [
        {"label": "a", "values": [day for day in range(10) for _ in range(12)], "partial": []},
        {"label": "b", "values": [2] * 120, "partial": []},
    ]


def test_a_count_with_no_point_is_zero_where_it_was_worked_out_and_else_unknown(tmp_path):
    def poll(minute, jobs, blind=0):
        time = MIDNIGHT + 60 * minute
        about_the_poll = [gauge(time, 1, "poolstream.source.up"), gauge(time, blind, "poolstream.definitions.blind")]
        counts = [
            gauge(time, count, "htcondor.queue.jobs", group=group, status="idle") for group, count in jobs.items()
        ]
        return about_the_poll + counts

    shelf = Shelf(tmp_path)
    shelf.store(
        poll(1, {}),  # the metric may not have been defined yet
        poll(2, {"cms": 1}),
        poll(3, {"cms": 1}),
        poll(4, {"atlas": 5}),
        poll(5, {"atlas": 0}),
        poll(6, {}),
        gauge(MIDNIGHT + 60 * 7, 0, "poolstream.source.up"),
        poll(8, {}, blind=1),
        poll(9, {"atlas": 2}),
        poll(10, {"atlas": 2}),
    )
    with Server(shelf.config, tmp_path) as server:
        lines = server.data("/metrics/", "htcondor.queue.jobs", by="group")["chart"]["lines"]
    assert {line["label"]: line["values"] for line in lines} == {
        "atlas": [None, 0, 0, 5, 0, 0, None, None, 2, 2],
        "cms": [None, 1, 1, 0, 0, 0, None, None, 0, 0],
    }


def test_the_mean_of_a_count_takes_in_the_polls_that_had_nothing_to_count(tmp_path):
    def poll(time):
        points = [gauge(time, 1, "poolstream.source.up"), gauge(time, 0, "poolstream.definitions.blind")]
        if time % HOUR == 0:
            points.append(gauge(time, 60, "htcondor.queue.jobs", group="cms", status="idle"))
        return points

    shelf = Shelf(tmp_path)
    end = MIDNIGHT + 6 * DAY
    shelf.store(*map(poll, range(MIDNIGHT, end, 600)))
    shelf.compact()
    with Server(shelf.config, tmp_path) as server:
        week = {"from": MIDNIGHT + DAY, "to": end}
        [idle] = server.data("/metrics/", "htcondor.queue.jobs", by="status", **week)["chart"]["lines"]
    assert idle == {"label": "idle", "values": [10] * 120, "partial": []}


def test_a_group_without_jobs_has_zero(served_demo):
    series = served_demo.data("/groups/", "production")["history"]["series"]
    [running] = [one["values"] for one in series if (one["kind"], one["name"]) == ("group", "running")]
    assert 0 in running and None not in running[1:]


def test_a_schedd_or_a_manager_that_two_pools_poll_counts_once_or_says_that_it_does_not(tmp_path):
    first_polls = [str(file) for file in sorted((DEMO / "east").glob("0[0-3].*"))]
    pool = {"files": [*first_polls, *map(str, sorted((DEMO / "catalog").iterdir())[:3])]}
    shelf = Shelf(tmp_path, **{"pools.a": pool, "pools.b": pool})
    shelf.cli("run")
    with Server(shelf.config, tmp_path) as server:
        series = server.data("/groups/", "production")["history"]["series"]
        queued = server.data("/queue", group="production")["by_status"]
        metric = server.data("/metrics/", "htcondor.queue.jobs", by="group")
        by_pool = server.data("/metrics/", "htcondor.queue.jobs", by="pool")
        manager = server.data("/managers/", "localhost:19710")
    [running] = [one["values"] for one in series if (one["kind"], one["name"]) == ("group", "running")]
    assert running[-1] == queued["running"] > 0
    assert (metric["counted_again"], by_pool["counted_again"]) == (["ap1.east.example.org"], [])
    [waiting] = [row["at"] for row in manager["charts"]["Tasks"]["summaries"] if row["label"] == "waiting"]
    assert waiting == manager["manager"]["tasks"]["waiting"]["value"] > 0
