"""`poolstream query` and `archive info`, and the manual's examples."""

import csv
import json
import re
import subprocess
import sys

import pytest

from tests.helpers import DATA, RECORDINGS, ROOT, slot
from tests.sinks.archive import MIDNIGHT, Shelf, gauge, job_batch, poll

MANUAL = (ROOT / "docs/archive.md").read_text()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("recorded"))
    shelf.cli("replay", "--pool=north", "--files", RECORDINGS, "--files", DATA / "epochs/history.gz")
    return shelf


@pytest.mark.parametrize("sql", re.findall(r"(?s)```sql\n(.*?)```", MANUAL))
def test_the_manuals_queries_have_answers(recorded, sql):
    assert recorded.query(sql)


def test_the_manuals_script_reads_the_folder_without_us(recorded):
    [script] = re.findall(r"(?s)```python\n(.*?)```", MANUAL)
    done = subprocess.run([sys.executable, "-c", script], cwd=recorded.folder, capture_output=True, text=True)
    assert "htcondor.daemon.duty_cycle" in done.stdout and "alice" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("DELETE FROM jobs", "must be a SELECT"),
        ("COPY (FROM jobs) TO '{folder}/out.csv'", "must be a SELECT"),
        ("SELECT 1; SELECT 2", "one SQL statement"),
        ("FROM read_text('{folder}/site.toml')", "Permission"),
        ("FROM job", "did you mean jobs?"),
        ("SELECT Ownr FROM jobs", "Ownr"),
    ],
)
def test_it_only_reads_its_views(recorded, sql, said):
    assert said in recorded.cli("query", sql.format(folder=recorded.folder), status=2).stderr
    assert not (recorded.folder / "out.csv").exists()


@pytest.mark.parametrize("folder", ["archive", "it's [a] *b #1?", "100% größer"])
def test_users_text_stays_text_in_any_folder(tmp_path, folder):
    shelf = Shelf(tmp_path, folder)
    shelf.store(job_batch(1, Owner="=cmd()\x1b[2J"), poll(MIDNIGHT, [slot(**{"a'; --": "b'"})]))
    assert shelf.steady("SELECT value FROM ad_changes WHERE attribute = 'a''; --'") == [("b'",)]
    rows = csv.reader(shelf.cli("query", "SELECT Owner, -ClusterId FROM jobs", "--format=csv").stdout.splitlines())
    [_, (owner, number)] = rows
    assert owner.startswith("'=cmd()") and float(number) == -1
    assert "\x1b" not in shelf.cli("query", "SELECT Owner FROM jobs").stdout


def test_a_folder_that_delta_lake_cannot_name_is_refused(tmp_path):
    assert "takes %20 for" in Shelf(tmp_path, "a%20b").cli("query", "FROM jobs", status=2).stderr


def test_info_has_each_pools_span_gaps_and_bytes(tmp_path):
    shelf = Shelf(tmp_path)
    shelf.store(*(poll(MIDNIGHT + 60 * minute, [slot()]) for minute in (0, 1, 2, 30, 31)), gauge(MIDNIGHT, 1))
    shelf.cli("archive compact")
    [pool] = json.loads(shelf.cli("archive info", "--format=json").stdout)["pools"]
    [source] = pool["sources"]
    assert (source["first"], source["last"], source["polls"]) == (MIDNIGHT, MIDNIGHT + 31 * 60, 5)
    assert source["gaps"] == [{"start": MIDNIGHT + 120, "end": MIDNIGHT + 1800, "what": "no polls"}]
    assert source["bytes"] == sum(file.stat().st_size for file in shelf.files("raw"))
