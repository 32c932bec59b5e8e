"""The served pages in real Chromium. `visiting` fails on a console error, and on a request to another host."""

import csv
import re
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from playwright.sync_api import expect

from tests.services import browser
from tests.services.browser import PHONE, layout_faults, unreachable, visiting
from tests.sinks.archive import MIDNIGHT, Shelf, gauge
from tests.views import HOSTILE
from tests.views.jobs import archive_of, finished
from tests.views.web import Server

chromium = browser.chromium
KINDS = "pools groups users jobs hosts managers workflows metrics".split()


def query_of(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


def links(page):
    return page.locator("a[href^='/']").evaluate_all("links => links.map(link => link.getAttribute('href'))")


def test_each_kind_of_page_is_linked_fits_a_phone_and_works_by_keyboard(chromium, served_demo):
    waiting = ["/search?q=ep", "/metrics", "/"]
    seen = set()
    with visiting(chromium, served_demo.url + "/metrics", **PHONE) as page:
        while waiting:
            path = waiting.pop()
            page.goto(served_demo.url + path)
            expect(page.locator("[aria-busy]")).to_have_count(0)
            assert not page.locator(".refusal, main .warning").count(), path
            assert layout_faults(page) == [], path
            assert unreachable(page) == [], path
            for link in links(page):
                kind, slash, _ = link[1:].partition("/")
                if slash and kind not in seen:
                    seen.add(kind)
                    waiting.append(link)
    assert seen == set(KINDS)


def test_a_moment_and_a_range_are_in_the_address_and_in_the_links(chromium, served_demo):
    with visiting(chromium, served_demo.url + "/", timezone_id="Asia/Kolkata") as page:
        expect(page.locator("main header")).to_contain_text(re.compile(r"GMT\+5:30.*your zone, Asia/"))
        expect(page.locator("#pools")).to_contain_text(
            re.compile(r"west gave no snapshot of its collector from .* to ")
        )
        expect(page.locator("#shares")).to_contain_text("over quota")
        chart = page.locator("#pools .chart").first
        chart.click(position={"x": 200, "y": 80})
        expect(page.locator(".moment")).to_be_visible()
        at = query_of(page)["at"]
        claimed = served_demo.data("/", at=at)["overview"]["site"]["cores_by_state"]["claimed"]["value"]
        expect(page.locator(".tile", has_text="Cores claimed").locator("b")).to_contain_text(str(claimed))
        expect(page.locator("#pools td a").first).to_have_attribute("href", f"/pools/east?at={at}")

        for key in ("Home", "Shift+PageDown", "Enter"):
            chart.press(key)
        expect(page.get_by_role("button", name="Zoom out").first).to_be_visible()
        chosen = [int(query_of(page)[name]) for name in ("from", "to")]
        page.wait_for_function(
            "range => [...document.querySelectorAll('.chart')].every(chart => `${chart.layout.xaxis.range}` == range)",
            arg=chosen,
        )
        page.go_back()
        expect(page.get_by_role("button", name="Zoom out").first).to_be_hidden()


def test_a_page_fills_by_itself_and_says_when_it_has_lost_the_server(chromium, tmp_path):
    shelf = Shelf(tmp_path, serve={"refresh": 1})
    with Server(shelf.config, tmp_path) as server, visiting(chromium, server.url, excused="net::ERR_") as page:
        expect(page.locator("#empty")).to_contain_text("The archive is empty")
        shelf.store(gauge(MIDNIGHT, 1, "poolstream.source.up", "north"))
        expect(page.locator("#sources")).to_contain_text("north")
        expect(page.get_by_role("alert")).to_contain_text("The data is stale")
        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("Lost the connection to the server")
        expect(page.locator("#sources")).to_contain_text("north")
        server.start()
        expect(page.get_by_role("alert")).to_contain_text("The data is stale")


def test_users_text_stays_text_in_a_page_and_in_its_csv(chromium, tmp_path):
    batch = '=HYPERLINK("x")'
    job = finished(1, HOSTILE, JobBatchName=batch, JobStatus=3, LastHoldReason=HOSTILE, AcctGroup="a/b?c#d")
    shelf = archive_of(tmp_path, [job])
    shown = HOSTILE.replace("\x1b", "\\u001b")
    with Server(shelf.config, tmp_path) as server:
        address = f"{server.url}/users/{quote(HOSTILE, safe='')}?at={job['CompletionDate']}"
        with visiting(chromium, address) as page:
            assert page.inner_text("h1") == f"User {shown}"
            with page.expect_download() as saved:
                page.get_by_label("Download Finished jobs as CSV").click()
            [row] = csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines())
            assert row["Batch"] == f"'{batch}" and shown in row.values()
            page.locator("#finished td a").first.click()
            expect(page.locator("#identity")).to_contain_text(shown)
            assert not page.locator("img").count()
            page.get_by_role("link", name="a/b?c#d").click()
            expect(page.locator("h1")).to_have_text("Group a/b?c#d")


@pytest.mark.parametrize("path", ["/jobs/999999.0", "/no/such/page", "/waste", "/openapi.json"])
def test_what_is_not_there_is_a_page_too(chromium, served_demo, path):
    with visiting(chromium, served_demo.url + path, excused="404") as page:
        expect(page.locator("h1")).to_have_text("Not found")
        page.get_by_role("searchbox").fill("alice")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="alice", exact=True).click()
        expect(page.locator("h1")).to_have_text("User alice")


def test_on_a_phone_a_failed_run_says_so_under_its_name(chromium, served_demo):
    with visiting(chromium, f"{served_demo.url}/hosts/ep4.east.example.org") as page:
        page.set_viewport_size({"width": 390, "height": 800})
        expect(page.locator("#runs .wide td:first-child").first).to_have_attribute("data-trouble", "failed")


def test_a_time_without_polls_is_not_said_to_be_fine(chromium, served_demo):
    with visiting(chromium, f"{served_demo.url}/pools/east?from=1000000&to=2000000") as page:
        expect(page.locator("main")).to_contain_text("No poll is known of this time.")
        expect(page.locator("main")).not_to_contain_text("Nothing is in trouble")
