"""Work Queue and TaskVine, on the recordings of a real catalog."""

import json
import re
from collections import Counter

import pytest

from poolstream.core.adfiles.reader import parse_ads, read_ads
from poolstream.core.ads.catalog_records import merge_listings
from poolstream.core.errors import Failure
from poolstream.streams.engine.managers import as_ad, category_ads
from tests.helpers import DATA, cli, documents_in, evaluated, loaded, write

RECORDED = DATA / "cctools"
RUNNING = RECORDED / "query-02-running.json"
HEARD = 1798195095


def found(points, name, kind="gauge", **labels):
    wanted = [p for p in points if (p["name"], p["kind"]) == (f"cctools.{name}", kind)]
    return [p["value"] for p in wanted if labels.items() <= p["labels"].items()]


def manager(**fields):
    return {"type": "wq_master", "name": "h", "address": "::1", "port": 1, "project": "p", "owner": "o"} | fields


def of_records(*records):
    return evaluated("-", stdin=json.dumps(records))


@pytest.mark.parametrize("tool", ["work_queue_status", "vine_status"])
@pytest.mark.parametrize("source", ["catalog", "tool"])
def test_points_equal_the_status_tools(tool, source):
    points = evaluated(RUNNING if source == "catalog" else RECORDED / f"{tool}-l.txt")
    rows = [line.split() for line in (RECORDED / f"{tool}.txt").read_text().splitlines()[1:]]
    assert len(rows) == 2
    for project, host, port, *numbers in rows:
        own = [
            point for point in points if point["machine"] == f"{host}:{port}" and point["labels"]["project"] == project
        ]
        ours = [found(own, "manager.tasks", state=state) for state in ("waiting", "running")]
        ours += [found(own, "manager.task_events", "counter", event="done"), found(own, "manager.workers_connected")]
        assert ours == [[int(number)] for number in numbers]


@pytest.mark.parametrize(
    "file", ["work_queue_status-direct-l.txt", "vine_status-direct-l.txt", "filter-wq_master.http"]
)
def test_other_saved_forms(file):
    points = evaluated(RECORDED / file)
    assert 9 in found(points, "manager.tasks", state="running") and set(found(points, "manager.up")) == {1}


def test_no_rate_is_negative_or_spikes_at_the_restart():
    points = evaluated(*sorted(RECORDED.glob("query-*")))
    rates = [point for point in points if point["kind"] == "rate"]
    assert min(point["value"] for point in rates) == 0 and not [p for p in points if "duplicate" in p["labels"]]
    # By the recordings: 14, 23 and 32 done a minute apart; then a restart, and 0, 9 and 11.
    assert found(rates, "manager.task_events", "rate", project="demo-wq", event="done") == pytest.approx(
        [14 / 60, 23 / 120, 32 / 180, 32 / 203, 41 / 263, 43 / 284]
    )
    assert max(found(rates, "manager.time", "rate")) < 1.05 and max(found(rates, "manager.execution_time", "rate")) < 9


def test_units_and_what_a_lean_record_lacks():
    points = evaluated(RUNNING)
    full, lean = ([p for p in points if p["labels"].get("project") == name] for name in ("demo-wq", "demo-wq-lean"))
    assert found(full, "manager.memory", measure="total") == [4500 * 2**20]
    assert found(full, "manager.time", "counter", activity="send") == [pytest.approx(1.051163)]
    assert found(full, "manager.transfer", "counter", direction="sent") == [29887008]
    assert found(full, "category.memory", category="huge", measure="largest_seen") == []
    assert (found(full, "manager.load"), found(lean, "manager.load")) == ([], [pytest.approx(0.5118382)])
    assert found(lean, "manager.workers") == found(lean, "manager.cores", measure="total") == []
    assert found(lean, "manager.diagnosis", diagnosis="waiting_beside_idle_workers") == []
    assert (
        found(points, "owner.tasks", owner="alice", state="waiting")
        == found(points, "pool.tasks", state="waiting")
        == [67]
    )
    assert found(points, "factory.workers", project="demo-wq", state="submitted") == [1]


def test_a_manager_that_is_listed_but_silent_is_down_and_in_no_total(tmp_path):
    own = write(
        tmp_path / "own", '[ Name = "cctools.own"; Value = tasks_running; Aggregate = "SUM"; TargetType = "wq_master" ]'
    )
    times = [f"--at={HEARD + seconds}" for seconds in (180, 182)]
    points = evaluated("--defs=builtin:cctools", "--defs", own, *times, RUNNING, RUNNING)
    assert found(points, "manager.up", project="demo-wq") == [1, 0]
    assert found(points, "pool.tasks", state="running") == [18, 0] and found(points, "own") == [9, 0]
    assert (found(points, "pool.managers", state="up"), found(points, "pool.managers", state="down")) == ([4, 0], [4])
    assert found(points, "category.tasks", project="demo-wq", category="merge", state="running") == [3]


@pytest.mark.parametrize(
    ("text", "number", "exceeded"),
    [("~1.725", 1.725, False), (">400", 400, True), ("400", 400, False), ("na", None, None), ("-1", None, False)],
)
def test_a_categorys_measures_become_numbers(text, number, exceeded):
    entry = {"category": "400", "max_cores": text, "max_seen": {"cores": -1}}
    [ad] = category_ads(as_ad(manager(project="na", categories=[entry, "odd"]), 0, 180), "wq_category", Counter())
    assert (ad["max_cores"], ad["max_cores_exceeded"], ad["max_seen"], ad["max_seen_cores"]) == (
        number,
        exceeded,
        {"cores": None},
        None,
    )
    assert (ad["MyType"], ad["category"], ad["project"], ad["endpoint"]) == ("wq_category", "400", "na", "h:1")


@pytest.mark.parametrize(
    ("fields", "diagnosis", "verdict"),
    [
        ({"tasks_waiting": 4, "workers_idle": 1}, "waiting_beside_idle_workers", 1),
        ({"tasks_waiting": 0, "workers_idle": 1}, "waiting_beside_idle_workers", 0),
        ({"tasks_waiting": 9, "tasks_done": 5, "capacity_cores": 20, "cores_total": 400}, "bottleneck", 1),
        ({"tasks_waiting": 9, "tasks_done": 0, "capacity_cores": 10, "cores_total": 400}, "bottleneck", 0),
        ({"tasks_waiting": 9, "tasks_complete": 5, "capacity_tasks": 20, "workers": 90}, "bottleneck", 1),
        ({"workers_joined": 100, "workers_idled_out": 95}, "workers_idling_out", 1),
        ({"workers_joined": 100, "workers_idled_out": 5}, "workers_idling_out", 0),
    ],
)
def test_diagnoses(fields, diagnosis, verdict):
    assert found(of_records(manager(**fields)), "manager.diagnosis", diagnosis=diagnosis) == [verdict]


def test_a_real_lobster_run(shared):
    path = shared / "spec/work-queue-record.txt"
    points = evaluated(path)
    verdicts = {p["labels"]["diagnosis"]: p["value"] for p in points if p["name"] == "cctools.manager.diagnosis"}
    assert verdicts == {"waiting_beside_idle_workers": 1, "workers_idling_out": 1, "bottleneck": 0}
    assert (found(points, "manager.tasks", state="waiting"), found(points, "manager.workers", state="idle")) == (
        [4],
        [59],
    )
    assert found(points, "category.cores", category="processing", measure="largest_seen") == [1.725]
    assert [found(points, "category.diagnosis", category=name) for name in ("processing", "merge")] == [[1], [0]]

    [record] = read_ads(str(path), pytest.fail)
    read = set().union(*(definition.attributes for definition in loaded(["builtin:cctools"]).definitions))
    # Identity; and what is always 0, or another field's twin.
    unread = """name address port starttime time_when_started working_dir ssl manager_preferred_connection
        categories network_interfaces time_send_good workers_total workers_inuse workers_largest"""
    assert {field for field in record if field not in read and not field.endswith("_smallest")} == set(unread.split())


def test_managers_and_categories_are_documents():
    documents = documents_in(RUNNING)
    kinds = [document["kind"] for document in documents]
    assert (kinds.count("manager"), kinds.count("category"), len({d["id"] for d in documents})) == (
        4,
        6,
        len(documents),
    )
    [huge, _] = [document["attrs"] for document in documents if document["attrs"].get("category") == "huge"]
    assert (huge["project"], huge["max_cores"], "max_seen_cores" in huge) == ("demo-wq", 64, False)


def test_an_apostrophe_in_one_name_costs_nothing():
    points = evaluated(RECORDED / "not-json-apostrophe.txt")
    assert {point["labels"]["project"] for point in points if point["name"] == "cctools.manager.up"} == {
        "bob's-run", "demo-wq", "demo-wq-lean", "demo-vine", "demo-vine-lean",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("odd", "read"),
    [
        (
            r'{"type":"wq_master","a":"x\\\'y\\","b":-nan,"c":"inf","d":1e999}',
            {"a": "x\\'y\\", "b": None, "c": "inf", "d": None},
        ),
        ('{"type":"wq_master","a":2,"a":1,"b":99999999999999999999}', {"a": 2, "b": 1e20}),
        (
            r'{"type":"wq_master","a":"\u0000time()","b":"\ud800","c":"\/Expr(1)\/"}',
            {"a": "time()", "b": "?", "c": "/Expr(1)/"},
        ),
        ('{"type":"wq_master","a":"un"quoted"}', None),
        ('{"a":' + "[" * 9000 + "]" * 9000 + "}", None),
        ("7", None),
    ],
    ids=range(6),
)
def test_one_odd_record_costs_no_other(odd, read):
    good, warnings = json.dumps(manager()), []
    records = parse_ads(f"[\n{good},\n{odd},\n{good}\n]\n".encode(), "reply", warnings.append)
    assert records == [manager(), *[{"type": "wq_master"} | read if read else None] * bool(read), manager()]
    assert [bool(re.match("reply: the record on line 3 is left out", warning)) for warning in warnings] == [True] * (
        not read
    )


def test_fields_of_any_type_stop_nothing():
    odd = [
        manager(port=n, **dict.fromkeys(("lastheardfrom", "starttime", "categories", "name", "SILENT"), value))
        for n, value in enumerate([[1], {"a": 1}, "x", None, True])
    ]
    assert found(of_records(*odd), "pool.managers", state="up") == [5]


@pytest.mark.parametrize(
    ("categories", "count"), [("[{...}]", 1), ([{"category": "a"}, 7, "b"], 2), ([], 0), (None, 0)]
)
def test_categories_that_are_not_records_are_counted(categories, count):
    output = cli("eval", "--format=jsonl", "-", stdin=json.dumps([manager(categories=categories)])).stdout
    points = [json.loads(line) for line in output.splitlines()]
    dropped = [point for point in points if point["name"] == "poolstream.values.dropped"]
    assert sum(point["value"] for point in dropped if point["labels"]["reason"] == "wrong_type") == count


def test_a_reply_that_is_cut_short_gives_no_low_total():
    with pytest.raises(Failure, match="reply:3: the list of records is cut short"):
        parse_ads(b"\n".join(RUNNING.read_bytes().split(b"\n")[:3]), "reply", pytest.fail)


def test_the_packs_labels_leave_evals_columns_straight():
    heading, *rows = cli("eval", RUNNING).stdout.strip().splitlines()[1:]
    assert {row[heading.index("KIND") :].split()[0] for row in rows} == {"gauge", "counter", "info"}


def test_tables():
    table = "| key | value |\n|---|---|\n| type | wq_master |\n| project | 12|3 |\n| port | 1 |\n| ssl | false |\n\n"
    assert parse_ads(2 * table.encode(), "t", pytest.fail) == 2 * [
        {"type": "wq_master", "project": "12|3", "port": 1, "ssl": False}
    ]
    assert (
        "standard input:1: in the value of categories" in cli("eval", "-", stdin="| categories | [{ |", status=1).stderr
    )


def test_two_catalogs_that_list_one_manager_count_it_once():
    first = manager(time_when_started=5_000_001, lastheardfrom=100)
    twin = first | {"address": "10.0.0.2", "time_when_started": 5_000_002}
    assert merge_listings([[first, twin], [first | {"lastheardfrom": 103}, twin | {"address": "10.0.0.9"}]]) == [
        first,
        twin,
    ]
    for newer in ({"lastheardfrom": 400}, {"time_when_started": 90_000_000}):
        assert merge_listings([[first], [first | newer]]) == [first | newer]
