"""From the engine's points to an overview and its history. The values are worked out by hand."""

import random

import pytest

from poolstream.streams.engine import Engine
from poolstream.views.site.history import history
from poolstream.views.site.model import Coverage
from poolstream.views.site.overview import overview
from poolstream.views.site.point_book import PointBook
from tests.helpers import batches_of, job, loaded, rules, slot, snapshot
from tests.views import PACKS, RULES, T, access_point, book_of, cores, group, marked, north, south, submitter, view_of

BOTH = ("north", "south")


def jobs_by(rows):
    return {row.name: marked(row.jobs) for row in rows}


def notes(view):
    return "\n".join(note.text for note in view.notes)


def test_a_flocked_schedd_counts_once_and_its_jobs_wherever_they_run():
    view = view_of(north(T), south(T), pools=BOTH)
    assert (marked(view.site.cores), marked(view.site.cores_by_state)) == ("24", "13 11")
    assert jobs_by([*view.pools, view.site]) == {"north": "10 5 1", "south": "3 0 0", "site": "13 5 1"}
    assert jobs_by(view.groups) == {"cms": "10 5 1", "bio": "3 0 0"}
    assert [(daemon.name, daemon.pools) for daemon in view.daemons] == [("ap1", list(BOTH)), ("ap2", ["south"])]
    assert notes(view) == "ap1 reports to north and south; the site counts its jobs once"


def test_one_pool_of_a_flock_has_its_collectors_totals_and_partial_groups():
    home, away = view_of(north(T)), view_of(south(T), pools=["south"])
    assert (jobs_by(home.pools), jobs_by(home.groups)) == ({"north": "10 5 1"}, {"cms": "6+ 5 1"})
    assert (jobs_by(away.pools), jobs_by(away.groups)) == ({"south": "13 5 1"}, {"cms": "4+ 5 1", "bio": "3+ 0 0"})
    assert "the groups lack jobs in other pools, of ap1" in notes(home)


def test_a_visitors_leftover_ad_is_no_job_and_its_leaving_no_trouble():
    ads = [*cores(4, 12), access_point("ap1", T, 10, 5, 1, 4), submitter("cms.alice", "ap1", T, 4, tag="south")]
    leftover = snapshot(T, [*ads, submitter("cms.eve", "ap1", T - 200, 3, tag="south")], pool="south")
    assert jobs_by(view_of(north(T), leftover, pools=BOTH).groups) == {"cms": "10 5 1"}
    later = view_of(leftover, snapshot(T + 60, cores(0, 16), pool="south"), pools=["south"])
    assert (later.daemons, jobs_by(later.pools), later.notes) == ([], {"south": "0 0 0"}, [])


@pytest.mark.parametrize(
    ("of_south", "its_cores", "note"),
    [
        ([], "?", "south/collector: no snapshot has come"),
        ([south(T - 600)], "(16)", "south/collector: no snapshot since 2027-01-15T07:50:00Z"),
        ([south(T - 60), snapshot(T, [], pool="south", error="down")], "(16)", "its last poll failed"),
        ([south(T)[:-2] + south(T)[-1:]], "?", "no snapshot has come"),
    ],
    ids=["never heard", "silent", "failed", "half delivered"],
)
def test_a_pool_that_is_not_current_makes_the_site_partial(of_south, its_cores, note):
    view = view_of(north(T), *of_south, pools=BOTH)
    assert [(pool.name, marked(pool.cores)) for pool in view.pools] == [("south", its_cores), ("north", "8")]
    assert (marked(view.site.cores), marked(view.site.jobs)) == ("8+", "10+ 5+ 1+")
    assert view.site.coverage == Coverage(1, 2) and jobs_by(view.groups) == {"cms": "6+ 5+ 1+"}
    assert note in notes(view)


def test_when_all_is_stale_so_are_the_totals():
    assert marked(view_of(north(T), south(T), pools=BOTH, at=T + 150).site.cores) == "24"
    view = view_of(north(T), south(T), pools=BOTH, at=T + 151)
    assert (marked(view.site.cores), marked(view.site.jobs)) == ("(24)", "(13) (5) (1)")
    assert jobs_by(view.groups) == {"cms": "(10) (5) (1)", "bio": "(3) (0) (0)"}


def test_a_source_that_is_slower_than_configured_is_not_stale():
    book = book_of(*(north(T + 3600 * hour) for hour in range(4)))
    assert [overview(book, T + age).sources[0].state for age in (3000, 13000, 19000)] == ["current", "current", "stale"]


def test_a_poll_that_took_longer_than_its_interval_is_not_stale_on_arrival():
    book, engine = PointBook({("north", "collector"): 15}), Engine(RULES)
    for output in map(engine.process, snapshot(T, cores(6, 2), figures={"poll_seconds": 55.0})):
        for batch in output.batches:
            book.add(batch, output.summary)
    assert [marked(overview(book, T + age).site.cores) for age in (70, 141)] == ["8", "(8)"]


def test_an_empty_pool_is_zero_and_a_missing_pack_unknown():
    empty = view_of(north(T), *(snapshot(T + later, [access_point("ap1", T)]) for later in (60, 120)))
    assert (marked(empty.site.cores), marked(empty.group_count), empty.notes) == ("0", "0", [])
    other = view_of(north(T), rules=rules('[ Name = "Cpus"; TargetType = "Machine" ]'))
    assert (marked(other.site.cores), marked(other.site.jobs), marked(other.group_count)) == ("?", "? ? ?", "?")
    ads = [slot(Cpus=4), access_point("ap1", T)]
    blind = view_of(snapshot(T, ads, projection=["MyType", "Name"])[:1] + snapshot(T, ads)[1:])
    assert marked(blind.site.cores) == "?"
    for view in (other, blind):
        assert "north: no points on cores or jobs; name builtin:htcondor" in notes(view)


def test_without_the_views_pack_the_site_is_right_and_the_groups_are_unknown():
    view = view_of(north(T), south(T), pools=BOTH, rules=loaded(PACKS[:2]))
    assert (marked(view.site.jobs), marked(view.group_count), view.groups) == ("13 5 1", "?", [])
    assert "the groups lack the jobs of ap1, ap2; poll the queues, or name" in notes(view)


def test_a_snapshot_whose_sums_are_still_on_their_way_is_not_an_empty_pool():
    book, engine = PointBook({}), Engine(RULES)
    for batch in [*batches_of(engine, north(T)), *batches_of(engine, north(T + 60))]:
        book.add(batch)
        assert marked(overview(book, T + 60).site.cores) in ("?", "8")
    assert overview(book, T + 60).site.time == T + 60


def test_repeats_and_their_order_change_nothing():
    engine = Engine(RULES)
    snapshots = [pool(T + 60 * minute) for minute in range(5) for pool in (north, south)]
    batches = [batch for parts in snapshots for batch in batches_of(engine, parts)] * 2
    random.Random(1).shuffle(batches)
    book = PointBook({(pool, "collector"): 60 for pool in BOTH})
    for batch in batches:
        book.add(batch)
    assert overview(book, T + 240) == view_of(*snapshots, pools=BOTH)


def test_daemons_in_trouble_come_first_and_their_jobs_are_not_current():
    well = [access_point("fine", T, 1), access_point("swamped", T, 2, busy=0.99)]
    late = {"MyType": "Negotiator", "Name": "cm", "LastHeardFrom": T, "LastNegotiationCycleScheddsOutOfTime0": "a, b"}
    before = snapshot(T - 60, [*well, access_point("left", T - 60, 40)])
    view = view_of(before, snapshot(T, [*well, late, access_point("quiet", T - 700, 300)]))
    assert [
        (daemon.name, daemon.troubles, daemon.jobs and marked(daemon.jobs["running"])) for daemon in view.daemons
    ] == [
        ("swamped", ["saturated"], "2"),
        ("quiet", ["silent"], "(300)"),
        ("left", ["gone"], "?"),
        ("cm", ["out_of_time"], None),
        ("fine", [], "1"),
    ]
    assert (marked(view.site.jobs["running"]), view.pools[0].coverage) == ("3+", Coverage(2, 4))


def test_a_dot_in_a_users_name_is_no_group():
    names = {"CMS.prod.alice": 1, "cms.john.doe": 2, "jane.doe": 4, "bob": 8}
    ads = [access_point("ap1", T, 15), *map(group, ("<none>", "cms", "cms.prod"))]
    view = view_of(snapshot(T, ads + [submitter(name, "ap1", T, running) for name, running in names.items()]))
    assert jobs_by(view.groups) == {"<none>": "12 0 0", "cms": "2 0 0", "cms.prod": "1 0 0"}


def test_queues_give_the_groups_once_and_submitters_stand_in_for_those_that_did_not_answer():
    jobs = [job(n, JobStatus=status, ScheddName="ap1", AcctGroup="higgs") for n, status in enumerate((1, 2, 2, 6, 5))]
    queues = [
        snapshot(T, jobs, source="queue", answered=("ap1",)),
        snapshot(T, jobs, source="queue", pool="south", answered=("ap1",), unanswered=("ap2",)),
    ]
    view = view_of(north(T), south(T), *queues, pools=BOTH)
    assert jobs_by(view.groups) == {"higgs": "3 1 1", "bio": "3 0 0"}
    assert "south/queue: 1 of 2 answered" in notes(view)
    assert jobs_by(view_of(north(T), south(T), *queues, pools=BOTH, rules=loaded(PACKS[:2])).groups) == {
        "higgs": "3+ 1+ 1+"
    }


def manager(name, heard, **fields):
    kind = {"MyType": "wq_master", "type": "wq_master", "name": name, "port": 9123, "project": name, "owner": "alice"}
    return kind | {"lastheardfrom": heard, "tasks_waiting": 5, "tasks_running": 2, "workers": 1} | fields


def test_a_manager_counts_once_and_a_silent_one_has_no_figures():
    records = [manager("busy", T, tasks_done=7, tasks_failed=0), manager("dead", T - 900)]
    view = view_of(*(snapshot(T, records, source="catalog", pool=pool) for pool in BOTH), pools=[])
    shown = [(one.project, one.troubles, marked(one.tasks)) for one in view.managers]
    assert shown == [("dead", ["silent"], "? ? ? ?"), ("busy", [], "5 2 7 0")] and view.site is None
    assert marked(view_of(snapshot(T, [], source="catalog")).manager_count) == "0"
    unread = view_of(snapshot(T, records, source="catalog"), rules=loaded(["builtin:htcondor"]))
    assert marked(unread.manager_count) == "?" and "north: no points on managers" in notes(unread)


def test_history_has_gaps_for_the_unknown_and_zeros_for_what_has_gone():
    idle = snapshot(T + 180, [*cores(0, 8), access_point("ap1", T + 180)])
    failed = snapshot(T + 120, [], error="down")
    others = [snapshot(T + 60 * minute, cores(1, 0), pool="south") for minute in range(4)]
    book = book_of(north(T), north(T + 60), failed, idle, *others, pools=BOTH, period=(T, T + 180))
    past = history(book, T + 180)
    series = {(one.kind, one.subject, one.name): (one.values, one.partial) for one in past.series}
    assert past.times == [T, T + 60, T + 120, T + 180]
    assert series["pool cores", "north", "claimed"] == ([6, 6, None, 0], [])
    assert series["site cores", "site", "claimed"] == ([7, 7, 1, 1], [2])
    assert series["group", "cms", "idle"] == ([5, 5, None, 0], [])


def test_a_long_period_is_sampled_exactly_at_fewer_times():
    only_cores = rules(
        '[ Name = "htcondor.pool.cores"; Value = Cpus; Labels = [state = "claimed"]; Aggregate = "SUM";'
        ' TargetType = "Machine" ]'
    )
    snapshots = (snapshot(T + 60 * minute, [slot(Cpus=minute)]) for minute in range(1000))
    past = history(book_of(*snapshots, rules=only_cores, period=(T, T + 86400)), T + 60 * 999)
    [claimed] = [one for one in past.series if (one.kind, one.name) == ("pool cores", "claimed")]
    assert past.step == 240 and claimed.values == [*range(0, 1000, 4), 999]


@pytest.mark.parametrize(
    ("source", "summary", "note"),
    [
        ("queue", {"answered": ("ap1",), "unanswered": ("ap2",)}, "1 of 2 answered; ap2 did not"),
        ("queue", {"error": "no schedd answered", "unanswered": ("ap1",)}, "its last poll failed; no answer from ap1"),
        (
            "catalog",
            {"error": "refused", "unanswered": tuple("abcde")},
            "its last poll failed; no answer from a, b, c and 2 more",
        ),
    ],
)
def test_the_points_on_the_bus_name_who_did_not_answer(source, summary, note):
    jobs = [] if "error" in summary else [{"MyType": "Job", "JobStatus": 1, "ScheddName": "ap1"}]
    assert f"north/{source}: {note}" in notes(view_of(north(T), snapshot(T, jobs, source=source, **summary)))


def test_an_unhealthy_slots_cores_are_not_free():
    claimed, unclaimed = cores(6, 2)
    view = view_of(snapshot(T, [*cores(1, 8, "ep2"), claimed, unclaimed | {"Healthy": False}]))
    by_state = {state: figure.value for state, figure in view.site.cores_by_state.items()}
    assert by_state == {"claimed": 7, "unhealthy": 2, "free": 8} and view.site.cores.value == 17


def test_a_routed_job_counts_once_where_its_queue_is_polled():
    jobs = [job(1, JobStatus=2, ScheddName="ap1", RoutedToJobId="2.0"), job(2, JobStatus=2, ScheddName="ap1")]
    collector = snapshot(T, [*cores(1, 7), access_point("ap1", T, running=2)])
    view = view_of(collector, snapshot(T, jobs, source="queue", answered=("ap1",)))
    assert jobs_by([*view.pools, view.site, *view.groups]) == {"north": "1 0 0", "site": "1 0 0", "<none>": "1 0 0"}
