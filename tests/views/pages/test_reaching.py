"""The reports on a phone and by keyboard."""

import re

import pytest
from playwright.sync_api import expect

from poolstream.views.pages.workflow import report
from tests.helpers import cli_here
from tests.services import browser
from tests.services.browser import PHONE, layout_faults, unreachable, visiting
from tests.workflows.worked import Worked, folded

chromium = browser.chromium


@pytest.fixture(scope="module")
def failing_run(tmp_path_factory):
    """48 of its 60 jobs fail at each of three tries, and the others only at the first."""
    run = Worked(runs=[(0, 700)])
    for n in range(60):
        name = f"job{n}" if n else "a_very_long_name_" * 10
        for number, status in enumerate((256, 256, 256) if n < 48 else (256, 0)):
            start = 10 * n + 30 * number
            run.ran(name, f"submit={start} run={start + 5} end={start + 20}", status, host=f"ep{n}", task="fit")
    path = tmp_path_factory.mktemp("reaching") / "report.html"
    path.write_bytes(report(folded(run)))
    return path


@pytest.fixture(scope="module")
def page(chromium, failing_run):
    with visiting(chromium, failing_run, color_scheme="dark", viewport={"width": 1280, "height": 800}) as page:
        yield page


def swipe_up(page, element):
    """Wait until the page has scrolled."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    before = page.evaluate("scrollY")
    touches = page.context.new_cdp_session(page)
    x = box["x"] + box["width"] / 2
    y = max(300, box["y"] + 150)
    touches.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    for step in range(1, 7):
        point = {"x": x + 3 * step, "y": y - 20 * step}
        touches.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [point]})
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("before => scrollY > before", arg=before)


def test_on_a_phone_a_workflows_times_are_in_sight_and_a_swipe_scrolls(chromium, failing_run):
    with visiting(chromium, failing_run, **PHONE) as page:
        assert layout_faults(page) == []
        assert all(value.bounding_box()["width"] > 40 for value in page.locator("#execution dd").all())
        swipe_up(page, page.locator("#gantt .js-plotly-plot"))
        expect(page.locator("#gantt").get_by_role("button", name="Zoom out")).not_to_be_visible()


def test_the_sites_report_on_a_phone_and_its_one_range(chromium, demo):
    ranges = "charts => [...new Set(charts.map(chart => `${chart.layout.xaxis.range}`))]"
    with visiting(chromium, demo.parent / "demo.html", **PHONE) as page:
        assert layout_faults(page) == unreachable(page) == []
        assert "fits no worker" in page.locator("#managers td").first.get_attribute("data-trouble")
        expect(page.locator("main")).to_contain_text("Drag across a chart to zoom all of them")
        charts = page.locator(".chart")
        [whole] = charts.evaluate_all(ranges)
        swipe_up(page, charts.first)
        assert charts.evaluate_all(ranges) == [whole]
        charts.first.press("Home")
        expect(page.locator("#pools .readout").first).to_contain_text(re.compile(r"claimed\d+"))
        charts.first.press("+")
        page.select_option("[aria-label='Cores by state']", "west")
        [zoomed] = charts.evaluate_all(ranges)
        assert zoomed != whole
        page.get_by_role("button", name="Zoom out").first.click()
        assert charts.evaluate_all(ranges) == [whole]


def test_a_section_link_scrolls_and_takes_the_focus_each_time(page):
    for _ in range(2):
        page.evaluate("scrollTo(0, 0)")
        page.locator("nav").get_by_text("Jobs", exact=True).press("Enter")
        expect(page.locator("#jobs")).to_be_focused()
        expect(page.locator("#jobs h2")).to_be_in_viewport()
    page.keyboard.press("Shift+Tab")
    menu = page.locator("nav").bounding_box()
    focused = page.locator(":focus").bounding_box()
    assert focused["y"] + focused["height"] > menu["y"] + menu["height"]


def test_the_failed_jobs_are_reached_from_their_tile_and_the_focus_comes_back(page):
    tile = page.get_by_role("button", name="failed 48")
    tile.press("Enter")
    expect(page.locator("dialog tbody tr")).to_have_count(48)
    page.keyboard.press("Escape")
    expect(tile).to_be_focused()
    only_failed = page.locator("#gantt").get_by_label("Only the jobs that failed")
    only_failed.check()
    expect(page.locator("#gantt .controls [role=status]")).to_have_text("144 attempts")
    only_failed.uncheck()


def test_the_gantt_chart_is_read_and_zoomed_by_keyboard_and_a_filter_finds_what_is_out_of_view(page):
    assert unreachable(page) == []
    chart = page.locator("#gantt .js-plotly-plot")
    status = page.locator("#gantt .controls [role=status]")
    chart.press("End")
    expect(page.locator("#gantt .readout")).to_contain_text("job59Try 2: succeeded, on ep59")
    for _ in range(3):
        chart.press("+")
    expect(status).not_to_have_text("168 attempts")
    page.locator("#gantt").get_by_label("Filter by job or host").fill("job12")
    expect(status).to_have_text("3 attempts")
    page.locator("#gantt").get_by_label("Filter by job or host").fill("")


def test_long_names_end_in_an_ellipsis_and_a_saved_chart_has_its_title_and_key(page):
    assert "…" in page.locator("#gantt .ytick").first.text_content()
    expect(page.locator("#jobs .clipped").first).to_have_css("text-overflow", "ellipsis")
    expect(page.locator("#jobs").get_by_role("button", name="Hostname")).to_be_visible()
    figure = page.locator("#gantt .js-plotly-plot").evaluate("chart => Charts.standalone(chart)")
    assert figure["layout"]["title"]["text"] == "Gantt chart of top"
    assert "Condor job" in [trace["name"] for trace in figure["data"] if trace.get("showlegend", True)]


def test_a_real_job_that_was_held_and_removed(chromium, shared, tmp_path):
    cli_here("workflow", "report", shared / "data/pegasus/held-then-removed/events.bp", "-o", tmp_path / "page.html")
    with visiting(chromium, tmp_path / "page.html") as page:
        page.locator("#gantt").get_by_label("Only the jobs that failed").check()
        page.locator("#gantt .js-plotly-plot").press("Home")
        readout = page.locator("#gantt .readout")
        for part in ("Queued: 33 s", "DAGMan: 2 s", "Held: 44 s: ", ", on "):
            expect(readout).to_contain_text(part)
