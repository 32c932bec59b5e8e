"""Pegasus's braindump, in YAML and in the older text form."""

import os

import pytest

from poolstream.core.workflows.events import Planned
from poolstream.producers.workflows.dagman.pegasus import Planning

YAML = 'wf_uuid: "abc"\ndax_version: 5.10\ngrid_dn: null\ntimestamp: "20230305T091006-0830"\n'
TEXT = "wf_uuid abc\ndax_version 5.10\ngrid_dn null\ntimestamp 20230305T091006-0830\n"


def planning_of(folder, name, text):
    (folder / name).write_text(text)
    return Planning(folder / "a.dag", os.geteuid())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("braindump.yml", YAML),
        ("braindump.txt", TEXT),
        ("braindump.yml", YAML + 'dax: "cut of'),
        ("braindump.yml", YAML + 'dax: "\\UFFFFFFFF"\n'),
        ("braindump.yml", YAML + "dax: " + "[" * 600),
    ],
    ids=["yaml", "text", "half written", "bad escape", "deep"],
)
def test_each_form_gives_the_same_plan(tmp_path, name, text):
    planning = planning_of(tmp_path, name, text)
    assert planning.applied_to(Planned("own", 1, "own")) == Planned("abc", 1, "own", dax_version="5.10")
    assert planning.utc_offset == -30600


def test_yaml_is_unfolded_and_unescaped(tmp_path):
    planning = planning_of(tmp_path, "braindump.yml", 'dax_label: "caf\\xe9\n  au lait \\ud800"\n')
    assert planning.applied_to(Planned("own", 1, "own")).label == "caf\xe9 au lait ?"
