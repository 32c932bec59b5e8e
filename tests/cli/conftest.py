import json
from types import SimpleNamespace

import pytest

from tests.helpers import cli_here


@pytest.fixture
def program(monkeypatch, tmp_path):
    """Run poolstream in `tmp_path` and in this process. The output is in lines."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        done = cli_here(*words, status=status)
        parsed = json.loads(done.stdout) if "--format=json" in words else None
        out, err = done.stdout.splitlines(), done.stderr.splitlines()
        return SimpleNamespace(out=out, err=err, json=parsed, status=done.returncode)

    return run
