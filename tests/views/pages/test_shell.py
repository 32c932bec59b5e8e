"""The parts that every HTML page shares, in real Chromium."""

import sys

import pytest
from playwright.sync_api import expect

from poolstream.core.errors import SetupError
from poolstream.views.pages import shell
from tests.services import browser
from tests.services.browser import visiting

chromium = browser.chromium
MARKUP = "</title></script><b>&amp; %{x} $x$ <a href='#'>é</a>"


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "blank.html"
    path.write_bytes(shell.page(MARKUP, {"name": MARKUP}, []))
    return path


@pytest.fixture(scope="module")
def page(chromium, blank):
    with visiting(chromium, blank, script="Page.start((data) => { window.data = data })") as page:
        yield page


def test_a_name_stays_text_in_the_title_a_cell_a_tick_and_a_hover(page):
    page.evaluate("""async () => {
        const chart = h("div"), name = Charts.text(data.name);
        fill(document.querySelector("main"), Tables.make([{ title: "Name", value: (row) => row }], [data.name]), chart);
        const traces = [{ type: "bar", x: [name], y: [1], hovertemplate: `${name}<extra></extra>` }];
        await Charts.draw(chart, () => ({ traces, layout: {} }));
        Plotly.Fx.hover(chart, [{ curveNumber: 0, pointNumber: 0 }]);
    }""")
    shown = [page.locator(place).text_content() for place in ("td", ".xtick", ".hovertext")]
    assert [page.title(), *shown] == [MARKUP] * 4


def test_a_chart_follows_the_windows_width_and_colours(page):
    page.evaluate("""() => Charts.draw(
        fill(document.querySelector("main"), h("div")).firstChild, () => ({ traces: [], layout: {} }))""")
    page.set_viewport_size({"width": 640, "height": 480})
    page.emulate_media(color_scheme="dark")
    expect(page.locator(".main-svg").first).to_have_attribute("width", "600")
    expect(page.locator(".main-svg").first).to_have_css("background-color", "rgb(26, 32, 42)")


def test_a_table_sorts_pages_and_filters(page):
    page.evaluate("""() => fill(document.querySelector("main"), Tables.make(
        [{ title: "Name", value: (row) => row[0] }, { title: "Size", number: true, value: (row) => row[1] }],
        [["n10", 9], ["n2", null], ["n1", 1000], ["m", -1]], { pageSize: 3 }))""")

    def after(button):
        page.get_by_role("button", name=button).click()
        return page.locator("td:first-child").all_text_contents()

    assert after("Name") == ["m", "n1", "n2"]
    assert after("Size") == ["n1", "n10", "m"]
    assert after("Size") == ["m", "n10", "n1"]
    assert after("Next") == ["n2"]
    page.get_by_label("Filter rows").fill("N1")
    assert page.locator("td").all_text_contents() == ["n10", "9", "n1", "1,000"]


def test_the_policy_stops_a_script_that_is_not_the_pages_own(chromium, blank):
    added = "document.body.append(h('script', {}, 'document.body.ariaBusy = 1')); Page.start(() => {})"
    with pytest.raises(AssertionError, match="Content Security Policy"), visiting(chromium, blank, script=added):
        pass


def test_without_plotly_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(SetupError, match=r"pip install '.\[central\]'"):
        shell.page("", {}, [])
