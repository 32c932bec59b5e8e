"""Real Chromium, for the HTML pages. A test module takes the fixture with `chromium = browser.chromium`."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.services.fetch import Unavailable, need
from tests.services.process import PATIENCE

# Without these it calls its makers' hosts. With no GPU, a chart that needs WebGL fails here too.
_FLAGS = """--disable-gpu --disable-webgl --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()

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
def visiting(browser, path, script=None, **options):
    """Give a page once it is drawn, offline. Fail afterwards if it complained, or asked for anything but itself."""
    address, faults = path.resolve().as_uri(), []
    with browser.new_context(**{"viewport": {"width": 1400, "height": 900}, "offline": True} | options) as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: request.url.startswith((address, "blob:")) or faults.append(request.url))
        page.goto(address)
        if script:
            page.evaluate(script)
        page.wait_for_selector("body:not([aria-busy])")
        assert not faults, faults
        yield page
    assert not faults, faults


@pytest.fixture(scope="module")
def chromium():
    """Not for the session: while Playwright runs, its event loop keeps other tests from starting theirs."""
    try:
        with launched() as browser:
            yield browser
    except Unavailable as reason:
        pytest.skip(str(reason))
