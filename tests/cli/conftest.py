import json
import logging
import sys
from types import SimpleNamespace

import pytest

from poolstream.cli import main


@pytest.fixture
def program(monkeypatch, capsys, tmp_path):
    """Run poolstream in `tmp_path` and in this process, which saves a second a call. The output is in lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["poolstream", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main.run()
        out, err = capsys.readouterr()
        assert status in (None, ended.value.code), out + err
        parsed = json.loads(out) if "--format=json" in words else None
        return SimpleNamespace(out=out.splitlines(), err=err.splitlines(), json=parsed, status=ended.value.code)

    return run
