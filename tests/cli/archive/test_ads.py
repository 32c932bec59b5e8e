"""`poolstream ads`: what went in comes out, and HTCondor's own library and tools read it."""

import gzip
import json

import classad2
import pytest

from poolstream.core.adfiles.reader import parse_ads
from poolstream.core.ads import EXPRESSION
from tests.helpers import DATA, RECORDINGS, job, schedd, slot
from tests.sinks.archive import MIDNIGHT, Shelf, poll

ODD = slot(
    Cpus=4,
    Quoted='say "hi" \\ there',
    Folder="C:\\temp\\",
    Lines="one\ntwo\x1b[2J",
    Text="größe ✓",
    Start=f'{EXPRESSION}regexp("a\\\\.b", Name) || Owner =?= "x\\"y"',
    Items=[1, 2.5, "x\\", None, True, {"Inner name": -1e-7}],
    Large=2**62,
)


@pytest.fixture(params=["in the inbox", "compacted"])
def stored(request, tmp_path):
    def store(*messages):
        shelf = Shelf(tmp_path)
        shelf.store(*messages)
        if request.param == "compacted":
            shelf.compact()
        return shelf

    return store


def names(result):
    return [ad["Name"] for ad in json.loads(result.stdout)]


def test_it_prints_the_last_whole_snapshot_and_says_which(stored):
    shelf = stored(
        poll(MIDNIGHT - 600, [slot("a", Cpus=1), slot("b", Cpus=8)], [slot("c", Cpus=16)]),
        poll(MIDNIGHT + 60, [slot("projected")], projection=["Name"]),
        poll(MIDNIGHT + 120, error="no answer"),
        poll(MIDNIGHT + 900, [slot("later", Cpus=1)]),
    )
    result = shelf.cli("ads", "--at", MIDNIGHT + 899, "--format=json")
    assert names(result) == ["a", "b", "c"] and "2026-07-05T23:50:00Z, 25 min before" in result.stderr
    assert names(shelf.cli("ads", "--pool=north", "--at", MIDNIGHT + 900, "--format=json")) == ["later"]
    assert names(shelf.cli("ads", "--at", MIDNIGHT, "--constraint=Cpus > 4", "--format=json")) == ["b", "c"]
    assert names(shelf.cli("ads", "--at", MIDNIGHT, "--constraint=false", "--format=json")) == []
    table = shelf.cli("ads", "--at", MIDNIGHT, f"--constraint=time() == {MIDNIGHT - 600}", "--format=table").stdout
    assert [line.split() for line in table.splitlines()[1:]] == [["a", "1"], ["b", "8"], ["c", "16"]]


def test_what_cannot_be_had_is_explained(stored):
    shelf = stored(
        poll(MIDNIGHT, [schedd()], ad_type="Scheduler"),
        poll(MIDNIGHT, [job(1, JobStatus=1)], source="queue", ad_type="Job", projection=["JobStatus"]),
    )
    assert "its first is of 2026-07-06T00:00:00Z" in shelf.cli("ads", "--at", MIDNIGHT - 1, status=1).stderr
    assert '`whole_interval = "1h"` in [pools.north.schedds]' in shelf.cli("ads", "--type=job", status=1).stderr
    assert "pools are north" in shelf.cli("ads", "--pool=south", status=2).stderr
    assert "at character" in shelf.cli("ads", "--constraint=Cpus >", status=2).stderr
    assert "which has Scheduler" in shelf.cli("ads", "--type=shedd", status=2).stderr


def test_odd_values_come_back_the_same(stored):
    shelf = stored(poll(MIDNIGHT, [ODD]))
    assert parse_ads(shelf.cli("ads", "--format=json").stdout.encode(), "", print) == [ODD]
    long = shelf.cli("ads").stdout
    assert "\x1b" not in long
    [read] = classad2.parseAds(long, classad2.ParserType.Old)
    for name in ("Quoted", "Folder", "Lines", "Text", "Large"):
        assert read.eval(name) == ODD[name]
    assert str(read.lookup("Start")) == str(classad2.ExprTree(ODD["Start"].removeprefix(EXPRESSION)))


def test_the_real_tools_say_of_its_output_what_they_say_of_the_dumps(tmp_path, condor):
    shelf = Shelf(tmp_path)
    dumps = {"any": RECORDINGS / "collector-1.long.gz", "job": DATA / "schedd/queue-1.long.gz"}
    shelf.cli("replay", "--pool=north", *(f"--files={dump}" for dump in dumps.values()))
    tools = {
        "any": ["condor_status", "-ads", "/dev/stdin", "-af:r", "MyType", "Name", "Cpus", "Start", "Requirements"],
        "job": ["condor_q", "-allusers", "-jobads", "/dev/stdin", "-af:jr", "JobStatus", "Cmd", "Requirements"],
    }
    for ad_type, dump in dumps.items():
        theirs = condor.run(*tools[ad_type], stdin=gzip.decompress(dump.read_bytes()).decode()).splitlines()
        ours = condor.run(*tools[ad_type], stdin=shelf.cli("ads", f"--type={ad_type}").stdout).splitlines()
        assert len(theirs) > 3 and sorted(ours) == sorted(theirs)
