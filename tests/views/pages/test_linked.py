"""A served page under its policy, in real Chromium: it draws, and refreshes in place."""

import json
import mimetypes

import pytest
from playwright.sync_api import expect

from poolstream.views.pages import shell
from tests.services import browser

chromium = browser.chromium
SCRIPT = """
function show({ times, values, hosts }, main) {
  const series = (label) => [{ label, colour: "blue", values, partial: [] }];
  const column = { ...textColumn("Host", (host) => host), href: (host) => `/host/${host}` };
  return Page.show(
    main,
    Past.chart({ times, step: 60 }, "Cores", choices(["east", "west"], series)),
    h("div", { style: "height: 2000px" }),
    Tables.make([column], hosts, { name: "Hosts", pageSize: 2 }),
  );
}
Page.start(show);
const refresh = async () => show(await Page.fetched(document.body.dataset.source), document.querySelector("main"));
"""


@pytest.fixture(scope="module")
def served(chromium):
    data = {"times": [60, 120, 180], "values": [1, 2, 3], "hosts": ["a1", "a2", "a3", "a4", "b1"]}

    def answer(route):
        name = route.request.url.rpartition("/")[2]
        if name == "":
            page = shell.linked_page("Site", "/data", ["own.js"], "/static")
            route.fulfill(body=page, content_type="text/html", headers={"Content-Security-Policy": shell.LINKED_POLICY})
        elif name == "data":
            route.fulfill(body=json.dumps(data))
        else:
            body = SCRIPT if name == "own.js" else shell.static_files()[name].read_bytes()
            route.fulfill(body=body, content_type=mimetypes.guess_type(name)[0])

    faults = []
    with chromium.new_context(offline=True) as context:
        context.route("**", answer)
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto("http://localhost/")
        page.wait_for_selector("body:not([aria-busy])")
        yield page, data
    assert faults == []


def test_the_policy_allows_nothing_inline():
    assert "unsafe" not in shell.LINKED_POLICY


def test_a_refresh_keeps_the_readers_place(served):
    page, data = served
    page.get_by_role("combobox").select_option("west")
    page.get_by_role("button", name="Host", exact=True).dblclick()
    page.get_by_label("Filter rows").fill("a")
    page.get_by_label("Next").click()
    scrolled = page.evaluate("scrollY")
    data["values"] = [4, 5, 6]
    data["hosts"].append("a5")
    page.evaluate("refresh()")
    assert page.locator("td a").evaluate_all("links => links.map(link => link.pathname)") == ["/host/a3", "/host/a2"]
    expect(page.get_by_label("Next")).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 0
    assert page.locator(".chart").evaluate("chart => [chart.data[0].name, chart.data[0].y]") == ["west", [4, 5, 6]]


def test_the_keyboard_chooses_a_moment_even_across_a_refresh(served):
    page, _ = served
    page.evaluate("() => { Past.onMoment = (time) => { window.chosen = time } }")
    page.locator(".chart").hover()
    page.locator(".chart").press("Home")
    page.evaluate("refresh()")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    assert page.evaluate("chosen") == 120


def test_a_chart_is_saved_under_the_policy(served):
    page, _ = served
    with page.expect_download() as saved:
        page.get_by_label("Download Cores as PNG").click()
    assert saved.value.path().read_bytes().startswith(b"\x89PNG")
