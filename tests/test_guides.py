"""The code in the guides to adding a source and a sink works as they say."""

import re
import sys

import pytest

from tests import helpers
from tests.helpers import ROOT, cli, write
from tests.services.site import write_config

# The program, as it is once the guide's folder and its line of the registry are added.
PROGRAM = """\
#!{python}
import poolstream.{part}
from poolstream.core import registry

poolstream.{part}.__path__.append({folder!r})
registry.{table} += ({declaration!r},)

from poolstream.cli.main import main

main()
"""


def follow(page, part, table, declaration, tmp_path, monkeypatch):
    """Write the files that a guide shows, and return their code by path."""
    text = (ROOT / "docs" / page).read_text()
    assert declaration in text
    files = dict(re.findall(r"(?ms)^`([\w/]+\.py)`.*?^```python\n(.*?)^```", text))
    for path, code in files.items():
        write(tmp_path / path, code)
    filled = {"part": part, "folder": str(tmp_path / part), "table": table, "declaration": declaration}
    program = write(tmp_path / "program", PROGRAM.format(python=sys.executable, **filled))
    program.chmod(0o700)
    monkeypatch.setattr(helpers, "PROGRAM", program)
    return files


@pytest.fixture
def guide(tmp_path, monkeypatch):
    declaration = "poolstream.producers.disks:DISKS"
    return follow("adding-a-source.md", "producers", "_SOURCE_TYPES", declaration, tmp_path, monkeypatch)


def test_the_sink_passes_its_own_test_and_doctor_tries_it(tmp_path, monkeypatch):
    files = follow("adding-a-sink.md", "sinks", "_SINK_TYPES", "poolstream.sinks.tally:TALLY", tmp_path, monkeypatch)
    module = {}
    exec(files["tests/sinks/tally/test_sink.py"], module)
    module["test_it_counts_every_point"](tmp_path)
    assert "tally can be written" in cli("doctor", tmp_path / "site.toml", "--no-sources").stdout


def test_the_source_passes_its_own_test(guide, tmp_path):
    module = {}
    exec(guide["tests/producers/disks/test_disks.py"], module)
    module["test_a_folder_gives_its_free_space"](tmp_path)


def test_doctor_tries_the_source_and_gives_its_advice(guide, tmp_path):
    config = write_config(tmp_path / "site.toml", {"pools.north.disks": {"folders": [tmp_path, tmp_path / "gone"]}})
    said = " ".join(cli("doctor", config, status=1).stdout.split())
    assert "north/disks 1 ad," in said
    assert "gone: No such file or directory" in said
    assert "check pools.north.disks.folders" in said


def test_init_shows_its_table(guide):
    written = cli("init", "-", "--pool", "north", "--collector", "localhost", env={"CONDOR_CONFIG": "/dev/null"})
    assert "# [pools.north.disks]" in written.stdout
