"""`run` takes a long history at its sinks' pace, unless one is down."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from poolstream.cli.running.local import LocalPipeline
from poolstream.cli.running.outlet import Outlet
from poolstream.core.raw import Summary
from poolstream.producers.poll import Poll, pack
from poolstream.sinks.sink import Sink
from poolstream.streams.engine import Engine
from tests.helpers import job, loaded

JOBS = 400  # each in a chunk of its own, and so more than a sink's queue takes, even three at a time


class Recorder(Sink):
    """Notes each job that it stores. It is down until `up` is set."""

    name, takes_documents = "recorder", True

    def __init__(self, events, up):
        self._events, self._up, self.has_all = events, up, threading.Event()

    def send(self, batch, backoff):
        return []

    def send_documents(self, batch, backoff):
        while not self._up.is_set():
            backoff.wait("it is down")
        backoff.succeeded()
        self._events += ["stored"] * batch.size()
        if batch.documents[-1].attrs["ClusterId"] == JOBS - 1:
            self.has_all.set()
        return []


def run(events, sinks, instalment=JOBS):
    chunks = [chunk for number in range(JOBS) for chunk in pack([job(number)], None)]
    *polls, last = (
        Poll("a", 60, chunks[first : first + instalment], Summary(), first_part=first, more=True)
        for first in range(0, JOBS, instalment)
    )
    polls.append(replace(last, more=False, acknowledge=lambda: events.append("acknowledged")))
    source = SimpleNamespace(pool="north", name="history@ap1", polls=lambda *_: iter(polls))
    rules, stopping = loaded(["builtin:cctools"], documents={}), threading.Event()
    LocalPipeline(lambda: rules, [source], [Outlet(sink, stopping, 10) for sink in sinks], stopping).run(once=True)


@pytest.fixture
def up():
    (event := threading.Event()).set()
    return event


@pytest.mark.parametrize("instalment", [JOBS, 3])
def test_some_chunks_are_stored_before_the_next_are_evaluated(up, monkeypatch, instalment):
    events, process = [], Engine.process
    monkeypatch.setattr(Engine, "process", lambda *given: events.append("evaluated") or process(*given))
    run(events, [Recorder(events, up)], instalment)
    threes = (["evaluated"] * 3 + ["stored"] * 3) * (JOBS // 3)
    assert events == [*threes, "evaluated", "stored", "evaluated", "acknowledged"]


@pytest.mark.parametrize("instalment", [JOBS, 3])
def test_a_sink_that_is_down_holds_up_no_other_and_loses_nothing(up, instalment):
    events = []
    working = Recorder(events, up)
    run(events, [working, Recorder(events, up=working.has_all)], instalment)
    assert events == ["stored"] * 2 * JOBS + ["acknowledged"]
