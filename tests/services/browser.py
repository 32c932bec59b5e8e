"""Real Chromium, for the HTML pages. A test module takes the fixture with `chromium = browser.chromium`."""

import shutil
from contextlib import contextmanager
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.services.fetch import Unavailable, need
from tests.services.process import PATIENCE

# Without these it calls its makers' hosts. With no GPU, a chart that needs WebGL fails here too.
_FLAGS = """--disable-gpu --disable-webgl --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=1000 * PATIENCE)


@contextmanager
def launched():
    need("a test of a page", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visiting(browser, path, script=None, excused=None, **options):
    """Give a file's or a server's page once it is drawn. Fail afterwards if it complained, or asked for anything else.

    `excused` is in the complaints that are expected.
    """
    is_served = isinstance(path, str)
    address = path if is_served else path.resolve().as_uri()
    own = (urljoin(address, "/") if is_served else address, "blob:")
    faults = []

    def note(message):
        if message.type in ("error", "warning") and not (excused and excused in message.text):
            faults.append(message.text)

    usual = {"viewport": {"width": 1400, "height": 900}, "offline": not is_served}
    with browser.new_context(**usual | options) as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(address)
        if script:
            page.evaluate(script)
        page.wait_for_selector("body:not([aria-busy])")
        assert not faults, faults
        yield page
    assert not faults, faults


def layout_faults(page):
    """Return the texts that lie beyond the screen's edge, or have no room. A table may scroll sideways."""
    return page.locator("h1, h2, p, dd, .tile, .chart, .controls, .scrolls").evaluate_all(
        """(elements, width) => elements.filter((element) => {
            const box = element.getBoundingClientRect();
            const isShown = element.checkVisibility() && element.textContent && !element.closest("td");
            return isShown && (box.right > width + 1 || box.width < 5);
        }).map((element) => element.textContent.slice(0, 80))""",
        page.viewport_size["width"],
    )


def unreachable(page):
    """Return the links, controls and charts that the Tab key passes over."""
    return page.locator("a[href], button:enabled, select, input, summary, .js-plotly-plot").evaluate_all(
        """(elements) => elements.filter((element) => element.checkVisibility() && element.tabIndex < 0)
            .map((element) => element.outerHTML.slice(0, 80))"""
    )


@pytest.fixture(scope="module")
def chromium():
    """Not for the session: while Playwright runs, its event loop keeps other tests from starting theirs."""
    try:
        with launched() as browser:
            yield browser
    except Unavailable as reason:
        pytest.skip(str(reason))
