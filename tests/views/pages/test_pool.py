"""`poolstream report` and `make demo`: the page in real Chromium, against what the recorded files say."""

import gzip
import re
import threading
import time
from collections import Counter

import pytest

from poolstream.cli.viewing.feeds import RecordedFeed
from poolstream.core.config import Config
from poolstream.core.errors import Failure
from poolstream.core.times import LATEST_TIME
from poolstream.views.pages import pool
from poolstream.views.site.history import history
from poolstream.views.site.overview import overview
from tests.helpers import DATA, RECORDINGS, ROOT, cli, snapshot
from tests.services import browser
from tests.services.browser import visiting
from tests.views import DEMO, HOSTILE, T, access_point, book_of, cores, marked, south, submitter

chromium = browser.chromium


def recorded(name, number):
    text = gzip.decompress((DEMO / name / f"{number:02}.ads.gz").read_bytes()).decode()
    return [dict(re.findall(r'(?m)^(\w+) = "?(.*?)"?$', ad)) for ad in text.split("\n\n")]


def claimed(name, number):
    return sum(int(ad["Cpus"]) for ad in recorded(name, number) if ad.get("State") in ("Claimed", "Preempting"))


def rows(page, section):
    cells = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return page.locator(f"#{section} tbody tr").evaluate_all(cells)


def traces(page, section):
    values = "(chart) => Object.fromEntries(chart.data.map((trace) => [trace.name, trace.y]))"
    return page.locator(f"#{section} .chart").first.evaluate(values)


def test_the_demo_shows_what_its_recordings_hold(chromium, demo, tmp_path):
    done = cli("report", demo, "--output", tmp_path / "demo.html")
    assert done.stderr == f"wrote {tmp_path / 'demo.html'}\n"
    own = [ad for name in ("east", "west") for ad in recorded(name, 39) if ad.get("Name") == f"ap1.{name}.example.org"]
    jobs = [str(sum(int(ad[f"Total{status}Jobs"]) for ad in own)) for status in ("Running", "Idle", "Held")]
    [site] = [line.split() for line in done.stdout.splitlines() if line.startswith("site, 2 of 2")]
    assert (site[6], site[9:12]) == (str(claimed("east", 39) + claimed("west", 39)), jobs)
    assert "ap1.east.example.org reports to east and west; the site counts its jobs once" in done.stdout
    with visiting(chromium, tmp_path / "demo.html") as page:
        assert rows(page, "pools")[-1][-3:] == jobs
        assert [str(sum(int(row[n]) for row in rows(page, "groups")[:2])) for n in (1, 2, 3)] == jobs
        assert rows(page, "managers")[0][::11] == ["histograms", "fits no worker, waiting beside idle workers"]
        events = (DEMO / "runs/survey.bp").read_text()
        passed = Counter(re.findall(r"event=stampede.job_inst.post.end .* status=(\S+)", events))["0"]
        assert rows(page, "workflows")[0][7] == str(passed) and traces(page, "workflows")["succeeded"][-1] == passed
        assert passed == 37 and rows(page, "workflows")[0][2] == "93%" == re.search(r"alice +(\S+)", done.stdout)[1]
        cut = "(all) => all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent)"
        assert page.locator("td, td > span").evaluate_all(cut) == []
        assert "partial: at least this" in page.inner_text("#pools")
        page.select_option("[aria-label='Cores by state']", "west")
        drawn = traces(page, "pools")["claimed"]
        numbers = [int(path.name[:2]) for path in (DEMO / "west").glob("*.ads.gz")]
        dumped = {max(int(ad.get("LastHeardFrom", 0)) for ad in recorded("west", n)): n for n in numbers}
        times = page.locator("#pools .chart").first.evaluate("(chart) => chart.data[0].x")
        for moment, value in zip(times, drawn, strict=True):
            newest = max(when for when in dumped if when <= moment)
            assert value == (claimed("west", dumped[newest]) if moment - newest <= 90 else None)
        assert None in drawn and "unknown or stale" in page.inner_text("#pools")


def test_names_stay_text_and_the_marks_stay_apart(chromium, tmp_path):
    name = HOSTILE.replace(".", "")
    ads = [*cores(1, 0), access_point(name, T, 1), submitter(f"{name}.bob", name, T, 1)]
    record = {"MyType": "wq_master", "type": "wq_master", "project": name, "name": name, "tasks_waiting": 1}
    snapshots = south(T - 900), snapshot(T, ads, pool=name), snapshot(T, [record], source="catalog")
    book = book_of(*snapshots, pools=["east"], period=(0, T))
    (tmp_path / "page.html").write_bytes(pool.report(name, "recorded", overview(book, T), history(book, T)))
    shown = name.replace("\x1b", "\\u001b")
    with visiting(chromium, tmp_path / "page.html") as page:
        assert page.inner_text("h1") == shown and not page.locator("img").count()
        assert [[row[0], *row[2:5]] for row in rows(page, "pools")] == [
            ["east", "?", "?", "?"],
            ["south", "(16)", "(7)", "(9)"],
            [shown, "1", "1", "0"],
            ["site, 1 of 3 pools", "1+", "1+", "0+"],
        ]
        assert {rows(page, section)[0][0] for section in ("groups", "managers")} == {shown}
        page.locator("#groups .chart").first.hover()
        assert shown[:12] in page.locator("#groups .readout").first.text_content()


@pytest.mark.parametrize(
    ("end", "state", "jobs"),
    [
        (LATEST_TIME, "failed", None),
        (1_780_000_012, "running", "40 0 0 0 0 0"),
        (1_780_000_016, "running", "39 1 0 0 0 0"),
    ],
)
def test_a_recorded_workflow_shows_as_it_stood_at_the_end_of_the_period(end, state, jobs):
    config = Config.model_validate({"pools": {"north": {"workflows": {"folders": [str(DATA / "invented-grid")]}}}})
    (feed := RecordedFeed(config, (), (0, end))).run(threading.Event(), once=True)
    [run] = feed.overview(since=0).workflows
    if jobs is None:  # as pegasus-statistics has it
        summary = (DATA / "invented-grid/expected/summary.csv").read_text()
        jobs = "0 0 0 0 " + " ".join(re.search(r"(?im)^jobs,(\d+),(\d+)", summary).groups())
    assert (run.state, marked(run.jobs)) == (state, jobs)


def test_a_period_that_the_files_do_not_reach_is_an_error():
    config = Config.model_validate({"pools": {"north": {"files": [str(RECORDINGS)]}}})
    for period in ((1, 2), (T, T + 1)):
        with pytest.raises(Failure, match="none of the files"):
            RecordedFeed(config, (), period).run(threading.Event(), once=True)


def test_a_real_collector_is_watched_for_a_while(condor, empty_queue, tmp_path):
    began = time.time()
    summary = cli("report", condor.address, "--for=2s", "--interval=1s", "-o", tmp_path / "page.html").stdout
    assert re.search(r"(?m)^127.0.0.1 +\d+s +\d+ ", summary) and time.time() - began > 2
    assert (tmp_path / "page.html").stat().st_size > 1_000_000


def test_a_period_that_cannot_be_had_is_refused_before_any_work(tmp_path):
    assert "give --for" in cli("report", "127.0.0.1:9", "--from=1d", "-o", tmp_path / "page.html", status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_example_of_definitions_prints_a_sum_and_a_rate():
    table = cli("run", ROOT / "examples/demo.toml").stdout
    assert re.search(r"CoresClaimed +north +gauge +6 +cores", table)
    assert re.search(r"JobsStarted +cm.example.org +rate +0.032 +jobs/s", table)
