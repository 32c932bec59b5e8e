"""Points, roll-ups and documents: each is there once, and the right write wins."""

import time

import msgspec
import pytest

from poolstream.core.documents import Document, DocumentBatch, document_id
from poolstream.core.points import Batch, Family, Metric
from tests.sinks.archive import DAY, MIDNIGHT, Shelf, gauge, job_batch, poll


def test_a_point_has_its_fields(shelf):
    counter = Metric("Started", "counter", (("site", "it's"),), unit="jobs")
    families = [
        Family(counter, ["ap1", "ap2"], [12, 0.5], [MIDNIGHT - 60, None]),
        Family(Metric("Version", "info"), ["ap1"], ["25.0"]),
        Family(Metric("Gone", "gauge"), ["ap1"], [0], ended=True),
    ]
    shelf.store(Batch("north", "collector", MIDNIGHT, families, coverage=(9, 10)))
    sql = """SELECT time, pool, name, kind, machine, labels, value, text, unit, start_time, answered
        FROM points ORDER BY ALL"""
    assert shelf.steady(sql) == [
        (MIDNIGHT, "north", "Started", "counter", "ap1", {"site": "it's"}, 12, None, "jobs", MIDNIGHT - 60, 9),
        (MIDNIGHT, "north", "Started", "counter", "ap2", {"site": "it's"}, 0.5, None, "jobs", None, 9),
        (MIDNIGHT, "north", "Version", "info", "ap1", {}, None, "25.0", "", None, 9),
    ]


def test_the_latest_write_of_a_point_wins_and_corrects_the_roll_ups(shelf):
    shelf.store(gauge(MIDNIGHT, 1), gauge(MIDNIGHT + 1800, 3), gauge(MIDNIGHT, 1, state="free"))
    shelf.compact()
    shelf.store(gauge(MIDNIGHT, 7), gauge(MIDNIGHT, 5, definition="d2"))
    for view in ("points_hourly", "points_daily"):
        assert shelf.query(f"SELECT min, mean, max, samples FROM {view} WHERE labels['state'] IS NULL") == [
            (3, 4, 5, 2)
        ]
    assert shelf.steady("SELECT value FROM points ORDER BY ALL") == [(1,), (3,), (5,)]
    assert shelf.query("SELECT mean FROM points_daily ORDER BY ALL") == [(1,), (4,)]


def test_roll_ups_say_how_much_of_their_period_was_known_and_partial(shelf):
    first_hour = [gauge(MIDNIGHT + 60 * minute, minute) for minute in range(60)]
    second_hour = [gauge(MIDNIGHT + 3600 + 60 * n, 100, coverage=(1, 2) if n < 5 else None) for n in range(15)]
    shelf.store(*first_hour, *second_hour, gauge(MIDNIGHT + DAY, 1))
    sql = "SELECT time, min, mean, max, samples, known, round(partial, 3) FROM {} ORDER BY time"
    daily = shelf.query(sql.format("points_daily"))
    assert shelf.steady(sql.format("points_hourly")) == [
        (MIDNIGHT, 0, 29.5, 59, 60, 1, 0),
        (MIDNIGHT + 3600, 100, 100, 100, 15, 0.25, 0.333),
        (MIDNIGHT + DAY, 1, 1, 1, 1, None, 0),  # one poll says nothing of how long a point stands for
    ]
    assert daily == shelf.query(sql.format("points_daily"))
    assert daily[0] == (MIDNIGHT, 0, 43.6, 100, 75, pytest.approx(1.25 / 24), 0.067)


def test_a_job_is_replaced_by_a_later_write_but_not_by_a_poorer_one(shelf):
    shelf.store(job_batch(1, Owner="ann"), job_batch(2, Owner="bob"))
    shelf.compact()
    poorer = [job_batch(number, Owner=owner, lacking=("Tag",)) for number, owner in ((2, "x"), (3, "cy"), (3, "x"))]
    shelf.store(job_batch(1, Owner="al"), *poorer)
    assert shelf.steady("SELECT ClusterId, Owner FROM jobs ORDER BY ALL") == [(1, "al"), (2, "bob"), (3, "cy")]


def test_a_stale_worker_does_not_overwrite_a_workflow(shelf):
    def workflow(version, state):
        document = Document(document_id("workflow", "w"), MIDNIGHT, {"state": state})
        return DocumentBatch("north", "workflow@w", "workflow", [document], filed=MIDNIGHT, version=version)

    shelf.store(workflow(1, "running"), workflow(9, "succeeded"))
    shelf.compact()
    shelf.store(workflow(5, "running"))
    assert shelf.steady("SELECT state FROM workflows") == [("succeeded",)]


def test_columns_come_and_change_their_types_with_the_config(tmp_path):
    shelf = Shelf(tmp_path, **{"documents.attributes.job": {"Tag": "string", "Site": "string", "Never": "number"}})
    shelf.store(job_batch(1, Tag=7, Dropped=True, derived={"site": "T2"}))
    shelf.compact()
    shelf.store(job_batch(2, Tag="blue", Site="mine", Owner=["a", "b"], **{'x"; --': 1, "TIME": "noon"}))
    assert shelf.steady(
        "SELECT Tag, site, attr_Site, Never, Dropped, attr_time, Owner, other FROM jobs ORDER BY ClusterId"
    ) == [
        ("7.0", "T2", None, None, True, None, None, None),
        ("blue", None, "mine", None, None, "noon", '["a","b"]', '{"Tag":"blue","x\\"; --":1}'),
    ]


def test_documents_of_snapshots_are_not_kept(shelf):
    shelf.store(msgspec.structs.replace(job_batch(1), kind="startd"), job_batch(2))
    shelf.compact()
    assert sorted(path.name for path in shelf.path.iterdir() if path.is_dir()) == ["inbox", "jobs"]


def test_retention_goes_by_table_and_roll_ups_outlive_their_points(tmp_path):
    shelf = Shelf(tmp_path, retention={"raw": "2d", "points": "5d", "points_hourly": "20d"})
    today = int(time.time()) // DAY * DAY
    for age in (0, 4, 10, 30):
        then = today - age * DAY
        shelf.store(poll(then, [{"Name": "a"}]), gauge(then, age), job_batch(age, then))
    assert shelf.compact().days_dropped == {"raw": 3, "points": 2, "points_hourly": 1}
    counts = [
        shelf.query(f"SELECT count(*) FROM {view}") for view in ("points", "points_hourly", "points_daily", "jobs")
    ]
    assert counts == [[(2,)], [(3,)], [(4,)], [(4,)]]
    assert [part.header.time for part in shelf.parts()] == [today, today] and len(shelf.files("points")) == 2

    shelf.store(gauge(today - 10 * DAY, 5, name="New"))
    shelf.compact()
    assert shelf.query("SELECT name FROM points_daily WHERE mean IN (5, 10) ORDER BY ALL") == [("Cores",), ("New",)]


def test_a_day_that_has_settled_is_one_file(shelf):
    for hour in range(3):
        shelf.store(gauge(MIDNIGHT + 3600 * hour, hour), job_batch(hour, MIDNIGHT + 3600 * hour))
        shelf.compact(is_last=False)
    assert len(shelf.files("points")) == len(shelf.files("jobs")) == 3
    assert shelf.steady("SELECT count(*) FROM points JOIN jobs ON value = ClusterId") == [(3,)]
    assert len(shelf.files("points")) == len(shelf.files("jobs")) == 1
