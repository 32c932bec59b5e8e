"""The output in docs/tickets.md is what the commands print."""

import re
import shlex

import pytest

from poolstream.views.jobs.why.answer import Cause
from tests.helpers import DATA, ROOT, cli_here

PAGE = (ROOT / "docs/tickets.md").read_text()
EXAMPLES = re.findall(r"(?s)```text\n\$ poolstream (why .*?)\n(.*?)```", PAGE)
OF_THE_DEMO = re.findall(r"(?s)```text\n\$ poolstream ((?:job|host|waste) .*?)\n(.*?)```", PAGE)


@pytest.mark.parametrize(("command", "output"), EXAMPLES, ids=[command for command, _ in EXAMPLES])
def test_an_example_of_why_is_real(command, output, monkeypatch):
    monkeypatch.chdir(DATA / "analysis")
    assert cli_here(*shlex.split(command)).stdout == output


def test_the_examples_from_the_demo_are_real(demo, monkeypatch):
    monkeypatch.chdir(demo.parent)
    assert len(OF_THE_DEMO) == 4
    for command, output in OF_THE_DEMO:
        assert cli_here(*shlex.split(command)).stdout == output


def test_each_cause_is_explained():
    assert EXAMPLES and [cause for cause in Cause if f"`{cause}`" not in PAGE] == []
