"""What a role says to SIGHUP about the edits that it does not follow."""

import logging
import signal

import pytest

from poolstream.cli.running.config_edits import StartingConfig
from poolstream.cli.running.runtime import LiveRules
from poolstream.core.config.loading import load_config
from tests.helpers import write
from tests.services.process import wait_for
from tests.services.site import Site

NORTH = '[pools.north]\ncollectors = ["cm"]\n'
OTLP = '[sinks.otlp]\nendpoint = "http://localhost"\n'
RESTART = "these edits need a restart of the roles that use them: "


def config_of(tmp_path, text):
    return load_config(str(write(tmp_path / "site.toml", text)))


@pytest.mark.parametrize(
    ("before", "after", "edits"),
    [
        (NORTH, NORTH + 'attributes = "all"', ["pools.north.attributes"]),
        (
            NORTH + '[pools.north.schedds]\nwhole_interval = "1h"',
            NORTH + 'whole_interval = "15m"\n[pools.north.schedds]\nwhole_interval = "2h"',
            ["pools.north.whole_interval (added)", "pools.north.schedds.whole_interval"],
        ),
        (NORTH, NORTH + "[pools.south]", ["pools.south (added)"]),
        (NORTH + "[pools.north.schedds]", NORTH, ["pools.north.schedds (removed)"]),
        (NORTH, NORTH.replace('"cm"', '"cm", "cm2"'), ["pools.north.collectors"]),
        (NORTH, NORTH + 'interval = "1m"\n[definitions]\nverbosity = 2', []),
        ("", '[documents.attributes.job]\nLabTag = "string"', ["documents.attributes.job (added)"]),
        ("", "[monitoring]\ninterval = 5\n[producer]\nspool_size = 9", ["producer.spool_size", "monitoring.interval"]),
        (OTLP + 'headers.key = "old"', OTLP + 'headers.key = "secret"', ["sinks.otlp.headers.key"]),
        ('[kafka]\nbrokers = ["a"]', '[kafka]\nbrokers = ["a"]\nretention.raw = "1d"', ["kafka.retention.raw"]),
    ],
)
def test_each_edit_outside_the_definitions_is_named(tmp_path, before, after, edits):
    started = StartingConfig(config_of(tmp_path, before))
    assert started.edits_needing_restart(config_of(tmp_path, after)) == edits


def test_a_changed_file_is_named_unless_each_poll_reads_it(tmp_path):
    files = [write(tmp_path / name, "old") for name in ("token", "key", "ca", "profile")]
    text = NORTH + 'token.file = "token"\n[documents]\nprofile = "profile"\n'
    config = config_of(tmp_path, text + OTLP + 'secret_headers.key.file = "key"\ntls.ca_file = "ca"')
    started = StartingConfig(config)
    assert started.edits_needing_restart(config) == []
    for file in files:
        file.write_text("renewed")
    keys = ["sinks.otlp.tls.ca_file", "sinks.otlp.secret_headers.key", "documents.profile"]
    assert started.edits_needing_restart(config) == [f"{key} (its file has changed)" for key in keys]


@pytest.fixture
def sighup(caplog):
    """Send this process SIGHUP, and return what it logs."""

    def send(lines):
        caplog.clear()
        signal.raise_signal(signal.SIGHUP)
        wait_for(lambda: len(caplog.messages) >= lines, "the answer")
        return caplog.messages

    caplog.set_level(logging.INFO, "poolstream")
    handler = signal.getsignal(signal.SIGHUP)
    yield send
    signal.signal(signal.SIGHUP, handler)


def test_a_reload_names_the_other_edits_for_as_long_as_they_stand(tmp_path, sighup):
    write(
        tmp_path / "site.metrics",
        '[ Name = "A"; TargetType = "Any" ] [ Name = "B"; TargetType = "Any"; Verbosity = 1 ]',
    )
    start = '[definitions]\npaths = ["site.metrics"]\n'
    rules = LiveRules(str(tmp_path / "site.toml"), config_of(tmp_path, start + NORTH))
    restart = RESTART + "pools.north.attributes"

    config_of(tmp_path, start + "verbosity = 1\n" + NORTH + 'attributes = "all"')
    assert sighup(2) == ["reloaded only the definitions: 2 definitions are in force", restart]
    assert len(rules().definitions) == 2

    config_of(tmp_path, start + 'constraint = "("\n' + NORTH + 'attributes = "all"')
    assert sighup(3)[1:] == ["not reloaded: the definitions from before stay in force", restart]

    config_of(tmp_path, start + NORTH)
    assert sighup(1) == ["reloaded: 1 definitions are in force"]


def test_a_sink_names_the_edits_and_goes_on(tmp_path, unique, kafka, opensearch):
    store = {"endpoint": opensearch.url, "index_prefix": unique}
    with Site(tmp_path, unique, kafka, sinks={"opensearch": store}) as site:
        sink = site.start("sink opensearch")
        site.wait_for(lambda: "partitions of" in sink.output(), "the sink to start")

        def answers(said):
            sink.child.send_signal(signal.SIGHUP)
            site.wait_for(lambda: said in sink.output(), said)

        answers("no edit needs a restart")
        site.variant("site", sinks={"opensearch": store | {"labels": ["tier"]}})
        answers(RESTART + "sinks.opensearch.labels\n")
        site.config.write_text("[sinks")
        answers("a restart would fail")
