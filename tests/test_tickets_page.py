"""The output in docs/tickets.md is what the commands print."""

import re
import shlex

import pytest

from poolstream.views.jobs.why.answer import Cause
from tests.helpers import DATA, ROOT, cli_here

EXAMPLES = re.findall(r"(?s)```text\n\$ poolstream (why .*?)\n(.*?)```", (ROOT / "docs/tickets.md").read_text())


@pytest.mark.parametrize(("command", "output"), EXAMPLES, ids=[command for command, _ in EXAMPLES])
def test_an_example_of_why_is_real(command, output, monkeypatch):
    monkeypatch.chdir(DATA / "analysis")
    assert cli_here(*shlex.split(command)).stdout == output


def test_each_cause_is_explained():
    text = (ROOT / "docs/tickets.md").read_text()
    assert EXAMPLES and [cause for cause in Cause if f"`{cause}`" not in text] == []
