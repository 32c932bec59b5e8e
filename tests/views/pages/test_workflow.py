"""The workflow report, in real Chromium. `visiting` fails on a console error or a request."""

import csv

import pytest
from playwright.sync_api import expect

from poolstream.views.pages.workflow import report
from tests.helpers import DATA, cli
from tests.services import browser
from tests.workflows.worked import Worked, folded

chromium = browser.chromium
GRID = DATA / "invented-grid"
MARKUP = "<b>&lt;%{x}</script><img src=x>"


def invented_views():
    top = Worked(edges="first>sub", types={"sub": "dag"})
    top.ran("first", "pre=1 pre_end=3 submit=4 grid=6 run=8 end=20 post=21 post_end=25", 256, host="ep1", task="fit")
    top.ran("first", "submit=30 run=32 end=40", host="ep2", task="fit").ran("beside", "run=33 end=38", host="ep2")
    top.ran("sub", "submit=45 run=45 end=95", child="inner")
    inner = Worked("inner", runs=[(45, 95)], parent="top", label=MARKUP, user=MARKUP)
    inner.ran(MARKUP, "submit=50 run=60 end=90", host=MARKUP, task=MARKUP)
    plain = Worked("plain", "a>b b>a a>gone", [(0,)], {"b": "compute"}, parent="top", system="dagman")
    plain.ran("a", "submit=1", status=None)
    many = Worked("many", runs=[(0, 700)], parent="top")
    for n in range(600):
        many.ran(f"job{n}", f"submit={n} run={n + 5} end={n + 90}", 256 * (n == 300), host=f"ep{n % 7}")
    return top, inner, plain, many, Worked("new", runs=[], parent="top")


@pytest.fixture(scope="module")
def opened(chromium, tmp_path_factory):
    workflows, path = folded(*invented_views()), tmp_path_factory.mktemp("report") / "report.html"
    path.write_bytes(report(workflows))
    with browser.visiting(chromium, path) as page:

        def go(name):
            number, workflow = next(pair for pair in enumerate(workflows) if pair[1].id == name)
            page.evaluate(f"document.querySelector('dialog')?.close(); location.hash = {number}")
            expect(page.locator("h1")).to_contain_text(workflow.plan.label)
            page.wait_for_selector("body:not([aria-busy])")
            return page

        yield go


def bars(page, section):
    """Each trace's bars, as start and length."""
    script = "chart => Object.fromEntries(chart.data.map(t => [t.name, t.x.map((x, i) => [t.base?.[i], x])]))"
    return page.locator(f"#{section} .js-plotly-plot").evaluate(script)


def outlines(page, section):
    return page.locator(f"#{section} .barlayer .trace").last.locator("path")


def point_at(page, bar):
    """Return the hover text. plotly's own layer lies over the bars."""
    bar.hover(force=True)
    return page.locator(".hovertext").text_content()


def cells(page, section):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{section} table").first.locator("tr").evaluate_all(script)


def test_the_gantt_chart_has_each_bar_and_its_switch(opened):
    page = opened("top")
    drawn = bars(page, "gantt")
    first = {"Condor job": [4, 16], "Resource delay": [6, 2], "Runtime as seen by DAGMan": [8, 12], "Kickstart": [9, 3]}
    first |= {"PRE script": [1, 2], "POST script": [21, 4]}
    for name, (label, bar) in zip(list(drawn)[1:], first.items()):
        assert drawn[name][0] == bar
        page.locator("#gantt").get_by_label(label).uncheck()
        assert name not in bars(page, "gantt")
    assert list(bars(page, "gantt")) == ["base", "outline"]
    page.locator("#gantt").get_by_label("Only the critical path").check()
    assert bars(page, "gantt")["base"] == [[1, 24], [30, 10], [45, 50]]
    strokes = outlines(page, "gantt").evaluate_all("paths => paths.map(path => path.style.stroke)")
    assert strokes == ["rgb(212, 42, 42)", "rgb(255, 255, 255)", "rgb(238, 131, 0)"]  # red, none and orange


def test_the_host_chart_keeps_overlapping_jobs_apart(opened):
    page = opened("top")
    assert page.locator("#hosts .ytick").all_text_contents() == ["ep1", "ep2", "Unknown"]
    assert page.locator("#hosts .js-plotly-plot").evaluate("chart => chart.data[0].y") == [0, 1, 2, 3]
    page.locator("#hosts").get_by_label("Condor job").check()
    assert bars(page, "hosts")["condor_job"] == [[4, 16], [30, 10], [45, 50]]


def test_a_bar_tells_of_its_attempt(opened):
    page = opened("top")
    bar = outlines(page, "gantt").first
    assert point_at(page, bar).startswith("firstTry 1: failed, on ep1Condor job: 16 s")
    bar.click(force=True)
    expect(page.locator("dialog")).to_contain_text("first, try 1 of 2")
    page.get_by_role("button", name="Try 2").click()
    expect(page.locator("dialog")).to_contain_text("Hostep2")


def test_an_orange_bar_leads_to_its_sub_workflow_where_names_stay_text_and_back(opened):
    page = opened("top")
    assert [row[0] for row in cells(page, "critical-path")[1:4]] == ["first", "sub", MARKUP]
    outlines(page, "gantt").last.click(force=True)
    expect(page.locator("h1")).to_contain_text(MARKUP)
    for section in ("gantt", "hosts", "breakdown"):
        expect(page.locator(f"#{section} .ytick")).to_have_text(MARKUP)
    for section in ("critical-path", "jobs", "invocations"):
        assert cells(page, section)[1][0] == MARKUP
    assert point_at(page, outlines(page, "gantt")).count(MARKUP) == 2
    page.locator("#breakdown .barlayer path").first.click(force=True)
    expect(page.locator("dialog")).to_contain_text(f"{MARKUP}Count1Succeeded1")
    page.keyboard.press("Escape")
    page.locator("#dag .node").click()
    assert page.locator("dialog").text_content().count(MARKUP) == 5  # job, site, host, transformation and task
    assert page.locator("img").count() == 0
    page.keyboard.press("Escape")
    page.get_by_text("Parent workflow").click()
    expect(page.locator("h1")).to_contain_text("top")


def test_many_attempts_are_merged_until_one_zooms_in(opened):
    page = opened("many")
    drawn, status = bars(page, "gantt"), page.locator("#gantt .controls [role=status]")
    assert (len(drawn["outline"]), len(drawn["red"])) == (100, 1)
    assert page.locator("#dag .node").all_text_contents() == ["job*\N{MULTIPLICATION SIGN} 600, 1 failed"]
    band = outlines(page, "gantt").nth(50)
    assert point_at(page, band).startswith("6 attempts, 1 failed")
    band.click(force=True)
    expect(status).to_have_text("21 attempts")
    page.locator("#gantt").get_by_role("button", name="Zoom out").click()
    expect(status).to_contain_text("600 attempts")
    box = page.locator("#gantt .nsewdrag").bounding_box()
    page.locator("#gantt .nsewdrag").hover(position={"x": 5, "y": 5})
    page.mouse.down()
    page.mouse.move(box["x"] + 300, page.locator("#gantt .nsewdrag").bounding_box()["y"] + 200, steps=2)
    page.mouse.up()
    expect(status).not_to_contain_text("merged")


def test_runs_that_are_plain_unfinished_or_empty(opened):
    page = opened("plain")
    assert list(bars(page, "gantt")) == [
        "base",
        *"condor_job resource_delay runtime pre_script post_script outline".split(),
    ]
    assert bars(page, "gantt")["condor_job"] == [[1, 699]]  # until the whole run's newest event
    assert [row[0] for row in cells(page, "execution")] == ["Type", "Jobs", "Sub Workflows"]
    expect(page.locator("#dag")).to_contain_text("unknown end: 1 edge. Left out, closing a cycle: 1 edge.")
    expect(opened("new").locator("#gantt")).to_contain_text("No job has been submitted.")


def test_the_command_writes_a_page_with_the_figures_of_pegasus_statistics(chromium, tmp_path):
    def expected(name):
        lines = (GRID / "expected" / name).read_text().splitlines()
        return list(csv.DictReader(line for line in lines if line.strip() and not line.startswith("#")))

    events = tmp_path / "events.bp"
    events.write_text((GRID / "events.bp").read_text() + "event=stampede.inv.end\n")
    cli("workflow", "report", events, "-o", tmp_path / "report.html", status=1)
    with browser.visiting(chromium, tmp_path / "report.html", color_scheme="dark") as page:
        expect(page.locator(".warning")).to_contain_text("the figures may be low")
        assert [row[1:] for row in cells(page, "execution")[1:]] == [[*r.values()][1:] for r in expected("summary.csv")]
        page.locator("#jobs").get_by_role("button", name="Kickstart").click()
        heading, *rows = cells(page, "jobs")
        longest = sorted(expected("jobs.csv"), key=lambda row: -float(row["Kickstart"]))[:25]
        for column in {*heading} - {"State"}:
            shown = [row[heading.index(column)].replace(",", "") for row in rows]
            assert shown == [row[column].removesuffix(".0") for row in longest], column
        page.get_by_label("Measure").select_option("count")
        counts = [int(row["Count"]) for row in expected("breakdown.csv") if row["Workflow_Id"] == "ALL"]
        assert sorted(n for trace in bars(page, "breakdown").values() for _, n in trace if n) == sorted(counts)


def test_the_command_will_not_overwrite_its_input(tmp_path):
    (events := tmp_path / "events.bp").write_text("kept")
    assert "would overwrite" in cli("workflow", "report", events, "-o", events, status=2).stderr
    assert events.read_text() == "kept"
