"""The code in docs/adding-a-source.md works as the page says."""

import re
import sys

import pytest

from tests import helpers
from tests.helpers import ROOT, cli, write
from tests.services.site import write_config

# The program, as it is once the guide's folder and its line of the registry are added.
PROGRAM = """\
#!{python}
import poolstream.producers
from poolstream.core import registry

poolstream.producers.__path__.append({producers!r})
registry._SOURCE_TYPES += ("poolstream.producers.disks:DISKS",)

from poolstream.cli.main import main

main()
"""


@pytest.fixture
def guide(tmp_path, monkeypatch):
    """Write the files that the guide shows, and return their code by path."""
    page = (ROOT / "docs/adding-a-source.md").read_text()
    files = dict(re.findall(r"(?ms)^`([\w/]+\.py)`.*?^```python\n(.*?)^```", page))
    for path, code in files.items():
        write(tmp_path / path, code)
    program = write(tmp_path / "program", PROGRAM.format(python=sys.executable, producers=str(tmp_path / "producers")))
    program.chmod(0o700)
    monkeypatch.setattr(helpers, "PROGRAM", program)
    return files


def test_its_own_test_passes(guide, tmp_path):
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
