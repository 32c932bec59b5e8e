"""Small ways to build inputs and to run the program."""

import json
import logging
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from poolstream.cli import main
from poolstream.core import raw
from poolstream.core.config import Definitions, Documents
from poolstream.core.points import as_dicts
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.diagnostics import Diagnostics
from poolstream.metric_defs.loading import load, parse_definitions
from poolstream.metric_defs.names import Names
from poolstream.producers.poll import pack
from poolstream.streams.engine import Engine

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
RECORDINGS = ROOT / "examples/recordings/north"
PROGRAM = str(Path(sys.executable).with_name("poolstream"))


def cli(*words, stdin=None, env=None, status=0):
    result = subprocess.run(
        [PROGRAM, *map(str, words)], input=stdin, capture_output=True, text=True, env=os.environ | (env or {})
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def pool_points(points):
    return [point for point in points if not point["name"].startswith("poolstream.")]


def parse_points(text):
    return pool_points(map(json.loads, text.splitlines()))


def cli_here(*words, stdin=None, status=0):
    """Like `cli`, in this process, which saves a second a call. With `status=None` any will do."""
    argv = ["poolstream", *map(str, words)]
    with (
        patch.object(logging.root, "handlers", []),
        patch.object(sys, "argv", argv),
        CliRunner().isolation(stdin) as (out, err, _),
    ):
        with pytest.raises(SystemExit) as ended:
            main.run()
        sys.stderr.flush()
        result = subprocess.CompletedProcess(argv, ended.value.code, out.getvalue().decode(), err.getvalue().decode())
    assert status in (None, result.returncode), result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def _eval_here(*words, **options):
    return cli_here("eval", "--format=jsonl", *words, **options).stdout


def evaluated(*words, **options):
    return parse_points(_eval_here(*words, **options))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def loaded(paths=(), documents=None, **settings):
    wanted = None if documents is None else Documents(**documents)
    return load(Definitions.model_construct(paths=list(map(str, paths)), **settings), wanted)


def rules(text, **settings):
    findings = Diagnostics()
    definitions = parse_definitions(text, "test.metrics", 99, findings, Names({}))
    assert not findings.faults
    return Ruleset(tuple(definitions), **settings)


def snapshot(time, ads, name="a", pool="north", projection=None, source="collector", **summary):
    """A snapshot's parts, with each ad in a chunk of its own."""
    chunks = [chunk for ad in ads for chunk in pack([dict(ad)], projection and frozenset(projection))]
    return raw.snapshot(pool, source, f"{name}{time}", time, chunks, raw.Summary(**summary))


def batches_of(engine, parts):
    return [batch for part in parts for batch in engine.process(part).batches]


def points_of(definitions, *snapshots, **settings):
    engine = Engine(rules(definitions, **settings))
    batches = [batch for parts in snapshots for batch in batches_of(engine, parts)]
    return pool_points(point for batch in batches for point in as_dicts(batch))


def schedd(name="ap1", **attributes):
    return {"MyType": "Scheduler", "Name": name, **attributes}


def slot(name="slot1@ep1", **attributes):
    return {"MyType": "Machine", "Name": name, "Machine": name.rpartition("@")[2], **attributes}


def identity(point):
    return (
        point["pool"],
        point["name"],
        point["kind"],
        point["machine"],
        tuple(sorted(point["labels"].items())),
        point["time"],
    )


def values(points):
    """Each point's value by its identity. A point may come twice, but not with two values."""
    found = {}
    for point in points:
        assert found.setdefault(identity(point), point["value"]) == point["value"], point
    return found


def documents_in(*words, **options):
    return list(map(json.loads, _eval_here("--documents", *words, **options).splitlines()))


def fault(name):
    folder = DATA / "faults" / name
    return folder, json.loads((folder / "expected.json").read_text())


def job(number, **attributes):
    return {"MyType": "Job", "GlobalJobId": f"ap1#{number}.0#1", "ClusterId": number, "JobStatus": 4, **attributes}
