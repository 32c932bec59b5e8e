"""How many indices there are, which one a document goes to, and when they are deleted."""

import pytest

from poolstream.core.ads.types import DOCUMENT_KIND_NAMES
from poolstream.core.config_values import DAY, FOREVER
from poolstream.core.documents import HISTORY_GAP, Document, DocumentBatch, document_id
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.sinks.opensearch import periods, schema
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.retention import expired
from poolstream.sinks.opensearch.sink import OpenSearchSink
from tests.sinks import Waits, gauges

MARCH_FIRST = 1772323200
DEFAULTS = OpenSearch(endpoint="http://127.0.0.1:9200")
KINDS = ("metrics", HISTORY_GAP, *DOCUMENT_KIND_NAMES, *WORKFLOW_TYPES)


def sink(opensearch, prefix, **settings):
    return OpenSearchSink(OpenSearch(endpoint=opensearch.url, index_prefix=prefix, **settings))


def ads(kind, times, value=1, **more):
    documents = [Document(document_id(kind, time), time, {"Cpus": value}) for time in times]
    return DocumentBatch("north", "collector", kind, documents, **more)


def deliver(destination, *batches):
    for batch in batches:
        assert destination.deliver(batch, Waits(most=0))[1] == []


def indices(opensearch, prefix):
    return sorted(name.removeprefix(f"{prefix}-") for name in opensearch.call("GET", f"{prefix}-*/_alias"))


def health(opensearch, prefix):
    return opensearch.call("GET", f"_cluster/health/{prefix}-*?wait_for_status=green")


class Listing:
    """Stands in for a client where only the names of the indices matter."""

    def __init__(self):
        self.names = set()

    def indices(self, pattern):
        return sorted(self.names)


def test_ten_years_of_every_kind_stay_below_the_cap_and_prune_keeps_what_it_must():
    cluster, most = Listing(), 0
    for day in range(3653):
        now = MARCH_FIRST + day * DAY
        cluster.names |= {schema.index(DEFAULTS, kind, now) for kind in KINDS}
        if day < 400 or day > 3600:  # a whole year's calendar, and the end
            cluster.names -= set(expired(cluster, DEFAULTS, now))
            most = max(most, len(cluster.names))
            for kind, retention in DEFAULTS.retention:
                if retention != FOREVER and day * DAY > retention:
                    assert schema.index(DEFAULTS, kind, now - retention) in cluster.names
                    assert schema.index(DEFAULTS, kind, now - int(retention * 1.55)) not in cluster.names
    assert schema.index(DEFAULTS, HISTORY_GAP, MARCH_FIRST) in cluster.names
    assert 840 < most < 900


def test_any_120_days_of_points_slots_and_schedds_are_at_most_19_indices():
    def count(start):
        times = range(start, start + 120 * DAY, DAY)
        return len({schema.index(DEFAULTS, kind, time) for kind in ("metrics", "startd", "schedd") for time in times})

    assert max(count(MARCH_FIRST + day * DAY) for day in range(365)) == 19


@pytest.mark.parametrize("period", periods.SECONDS)
def test_an_index_ends_where_the_next_begins(period):
    for time in range(MARCH_FIRST - 800 * DAY, MARCH_FIRST, DAY):
        name = periods.suffix(period, time)
        dated = periods.parse("p", f"p-startd-{name}")
        assert dated.period == period and time < dated.end <= time + periods.SECONDS[period]
        assert periods.suffix(period, int(dated.end) - 1) == name != periods.suffix(period, int(dated.end))


@pytest.mark.parametrize("name", ["p-startd-2026.13", "p-startd-2026.02.30", "p-startd-0000.01", "p-x-startd-2026.01"])
def test_other_names_are_not_ours(name):
    assert periods.parse("p", name) is None


def test_120_days_are_green_on_one_node_and_are_pruned(opensearch, unique):
    destination, times = sink(opensearch, unique), range(MARCH_FIRST, MARCH_FIRST + 120 * DAY, 7 * DAY)
    deliver(
        destination, ads("startd", times), ads("schedd", times), *(gauges("north", {"a": 1}, time=t) for t in times)
    )
    state = health(opensearch, unique)
    assert (state["status"], state["active_shards"], state["unassigned_shards"]) == ("green", 16, 0)
    old = [name.removeprefix(f"{unique}-") for name in expired(destination.client, destination.settings, times[-1])]
    assert old == [f"startd-2026.{half}" for half in ("03.h1", "03.h2", "04.h1", "04.h2", "05.h1")]


def test_daily_indices_go_on_and_a_replay_stores_nothing_twice(opensearch, unique):
    def everything(times, value):
        return [ads("startd", times, value), *(gauges("north", {"a": value}, time=time) for time in times)]

    noon = MARCH_FIRST + DAY + DAY // 2
    before, after = [MARCH_FIRST, noon - 60], [noon + 60, noon + DAY]
    deliver(sink(opensearch, unique, index_period="day"), *everything(before, 1))
    opensearch.call("PUT", f"{unique}-*/_settings", {"auto_expand_replicas": None, "number_of_replicas": 1})

    first, second = sink(opensearch, unique), sink(opensearch, unique)
    deliver(first, *everything(after[1:], 1))
    deliver(second, *everything(after, 1))
    deliver(first, *everything(before + after, 2))
    assert indices(opensearch, unique) == [
        *(f"metrics-{date}" for date in ("2026.03", "2026.03.01", "2026.03.02")),
        *(f"startd-{date}" for date in ("2026.03.01", "2026.03.02", "2026.03.h1")),
    ]
    assert [point["value"] for point in opensearch.documents(f"{unique}-metrics-*")] == [2] * 4
    assert [slot["attrs"]["Cpus"] for slot in opensearch.documents(f"{unique}-startd-*")] == [2] * 4
    assert health(opensearch, unique)["unassigned_shards"] == 0


def test_a_day_that_lies_in_two_indices_is_overwritten_in_both(opensearch, unique):
    """As when a worker that knows only daily indices ran beside a newer one."""
    destination = sink(opensearch, unique)
    deliver(destination, ads("schedd", [MARCH_FIRST]))
    late = ads("schedd", [MARCH_FIRST + 60])
    daily = f"{unique}-schedd-2026.03.01"
    opensearch.call("PUT", f"{daily}/_doc/{late.documents[0].id}", {"attrs": {"Cpus": 1}})

    times = [MARCH_FIRST, MARCH_FIRST + 60, MARCH_FIRST + 120]
    assert destination.deliver(ads("schedd", times, 2, lacking=("Memory",)), Waits(most=0)) == (1, [])
    deliver(destination, ads("schedd", times, 3))
    assert [schedd["attrs"]["Cpus"] for schedd in opensearch.documents(f"{unique}-schedd-*")] == [3] * 3


def test_a_change_to_daily_indices_waits_for_the_end_of_the_month(opensearch, unique):
    deliver(sink(opensearch, unique), ads("schedd", [MARCH_FIRST - DAY]))
    deliver(sink(opensearch, unique, index_period="day"), ads("schedd", [MARCH_FIRST - DAY, MARCH_FIRST]))
    assert indices(opensearch, unique) == ["schedd-2026.02", "schedd-2026.03.01"]
    assert len(opensearch.documents(f"{unique}-*")) == 2


def test_a_node_that_is_full_of_unplaced_replicas_takes_data_again(opensearch, unique):
    for day in ("01", "02"):
        opensearch.call("PUT", f"{unique}-schedd-2026.02.{day}")
    state = opensearch.call("GET", "_cluster/health")
    full = state["active_shards"] + state["initializing_shards"] + state["unassigned_shards"]
    opensearch.call("PUT", "_cluster/settings", {"transient": {"cluster.max_shards_per_node": full}})
    try:
        waits = Waits()
        assert sink(opensearch, unique).deliver(ads("schedd", [MARCH_FIRST]), waits) == (1, [])
    finally:
        opensearch.call("PUT", "_cluster/settings", {"transient": {"cluster.max_shards_per_node": None}})
    assert f"[{full}]/[{full}] maximum" in waits.problems[0]


def test_a_number_of_replicas_that_the_site_chose_stays(opensearch, unique):
    own = {"index_patterns": [f"{unique}-schedd-*"], "template": {"settings": {"number_of_replicas": 1}}}
    opensearch.call("PUT", f"_index_template/{unique}-schedd", own)
    opensearch.call("PUT", f"{unique}-startd-2026.02.01", {"settings": {"number_of_replicas": 2}})
    deliver(sink(opensearch, unique), ads("schedd", [MARCH_FIRST]))
    found = opensearch.call("GET", f"{unique}-*/_settings/index.*replicas")
    assert [found[name]["settings"]["index"] for name in sorted(found)] == [{"number_of_replicas": n} for n in "12"]
