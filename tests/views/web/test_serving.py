"""What the server refuses, and `run --serve`."""

import os
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import duckdb
import pytest

from poolstream.cli.running import serving
from poolstream.core.config.loading import load_config
from poolstream.views.web import app
from poolstream.views.web.model import SitePage
from tests.helpers import cli, write
from tests.services.process import free_port, listens, wait_for, web
from tests.sinks.archive import Shelf
from tests.views.web import Server


@pytest.mark.parametrize("path", ["/", "/api/", "/static/page.js", "/nothing"])
def test_every_response_has_the_strict_policy(served_demo, path):
    headers = served_demo.get(path).headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:80", 200), ("other.example.org", 400), ("127.0.0.1.example.org", 400)],
)
def test_only_its_own_names_are_answered(served_demo, host, status):
    assert served_demo.get("/api/metrics", headers={"Host": host}).status_code == status


def test_it_only_reads_and_refuses_what_is_too_large(served_demo):
    assert web.post(served_demo.url).status_code == 405
    assert served_demo.get("/search", params={"q": "x" * 5000}).status_code == 414
    assert web.request("GET", served_demo.url, content=b"x").status_code == 413
    assert served_demo.get("/users/%00").status_code == 400


def test_a_password_is_asked_of_every_request(tmp_path):
    write(tmp_path / "password", "sésame\n")
    shelf = Shelf(tmp_path, serve={"password": {"file": "password"}, "hosts": ["HTC.example.org"]})
    with Server(shelf.config, tmp_path) as server:
        for path in ("/", "/api/", "/api/openapi.json", "/static/page.js"):
            assert server.get(path).status_code == server.get(path, auth=("a", "sesame")).status_code == 401
            assert server.get(path, auth=("a", "sésame"), headers={"Host": "htc.example.org"}).status_code == 200
        assert server.stop() == 0
    assert "sésame" not in server.output()


def test_an_address_that_it_may_not_or_cannot_have_is_refused_at_the_start(tmp_path):
    config = Shelf(tmp_path).config
    assert "needs `password" in cli("serve", config, "--listen=192.0.2.1:8780", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in cli("serve", config, f"--listen={taken.getsockname()[1]}", status=2).stderr


@contextmanager
def served_here(config):
    """Serve from this process, in which a test can change a limit or add a page. Give the port."""
    port = free_port()
    listener = serving.Listener(load_config(str(config)), str(port))
    server = listener.server(duckdb.connect())
    thread = threading.Thread(target=server.run, args=([listener._socket],))
    thread.start()
    try:
        yield port
    finally:
        server.should_exit = True
        thread.join()


def test_a_client_that_sends_nothing_is_let_go(tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "_SECONDS_TO_ASK", 0.2)
    with served_here(Shelf(tmp_path).config) as port, socket.create_connection(("127.0.0.1", port), 60) as client:
        client.sendall(b"GET / HTTP/1.1\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_viewers_share_one_answer_and_a_slow_one_is_given_up(tmp_path, monkeypatch):
    visits = []

    def endless_page(visit) -> SitePage:
        visits.append(visit)
        return visit.archive.database.execute("SELECT count(*) FROM range(1e15::BIGINT) WHERE random() < 0").fetchall()

    monkeypatch.setitem(app._PAGES, "/", (endless_page, ""))
    with served_here(Shelf(tmp_path, serve={"timeout": 3}).config) as port:
        get = partial(web.get, timeout=60)
        with ThreadPoolExecutor(5) as viewers:
            responses = list(viewers.map(get, [f"http://127.0.0.1:{port}/api/"] * 5))
        assert {response.status_code for response in responses} == {503}
        assert "more than 3 s; choose a shorter range" in responses[0].text
        assert len(visits) == 1
        wait_for(lambda: get(f"http://127.0.0.1:{port}/api/metrics").is_success, "another page")


def children(pid):
    return list(map(int, subprocess.check_output(["pgrep", "--parent", str(pid)]).split()))


def niceness(pid):
    return os.getpriority(os.PRIO_PROCESS, pid)


def test_run_serves_a_real_pool_from_a_child_that_cannot_hold_it_up(condor, tmp_path):
    shelf = Shelf(tmp_path, **{"pools.north": {"collectors": [condor.address], "interval": 1}})

    def polls():
        return shelf.query("SELECT count(*) FROM points WHERE name = 'poolstream.source.up'")[0][0]

    with Server(shelf.config, tmp_path, ("run", "--serve"), {"XDG_STATE_HOME": str(tmp_path)}) as server:
        server.wait_until(lambda: server.data("/")["page"]["window"]["last"], "the first poll")
        site = server.data("/")
        assert site["overview"]["site"]["cores"]["value"] > 0
        assert site["page"]["window"]["is_live"] and abs(site["page"]["window"]["at"] - time.time()) < 120
        [child] = [pid for pid in children(server.child.pid) if niceness(pid) > niceness(server.child.pid)]
        os.kill(child, signal.SIGSTOP)
        seen = polls()
        wait_for(lambda: polls() > seen, "a poll while the server hangs")
        os.kill(child, signal.SIGKILL)
        assert server.data("/metrics")["metrics"]  # the next server answers
        assert server.stop() == 0
    wait_for(lambda: not listens(server.port), "the server to end with `run`")
