"""What an earlier release stored must open whole. The samples in tests/data/formats never change."""

import base64
import json
import shutil
import subprocess
import sys

from poolstream.core import documents, points, raw
from poolstream.core.config import Pool
from poolstream.core.kafka import dead
from poolstream.core.kafka.records import Delivery, Record
from poolstream.producers.files.followed import FolderPosition
from poolstream.producers.htcondor import harvest, history_file
from poolstream.producers.htcondor.epochs import EpochPosition
from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.outbox.recovery import Recovery
from poolstream.producers.outbox.spool import Spool
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.streams.engine import Engine
from tests.helpers import DATA, RECORDINGS, loaded, points_of, pool_points, values, write
from tests.producers.htcondor.epoch_helpers import START, append, brief, documents_of, epoch, tailing
from tests.sinks import Waits
from tests.sinks.archive import Shelf, contents

FORMATS = DATA / "formats"
DEFINITIONS = (FORMATS / "definitions.metrics").read_text()
EXPECTED = {
    ("north", "Started", "counter", "ap1", (), 1700000040): 10,
    ("north", "Version", "info", "ap1", (), 1700000040): "/Expr(a string)/",
    ("north", "Free", "gauge", "north", (("site", "T2"),), 1700000040): 3,
    ("north", "Started", "counter", "ap1", (), 1700000160): 70,
    ("north", "Started", "rate", "ap1", (), 1700000160): 0.5,
    ("north", "Free", "gauge", "north", (("site", "T2"),), 1700000160): 0,
}


def messages(name):
    lines = map(json.loads, (FORMATS / name).read_text().splitlines())
    return [
        Record(m["key"].encode(), [(k, v.encode()) for k, v in m["headers"]], base64.b64decode(m["value"]))
        for m in lines
    ]


def test_raw_messages_of_version_1():
    parts = list(map(raw.decode, messages("raw-1.jsonl")))
    assert values(points_of(DEFINITIONS, parts)) == EXPECTED
    assert [part.summary().error for part in parts if part.header.last] == [None, "no answer", None]


def test_metrics_messages_of_version_1():
    batches = list(map(points.decode, messages("metrics-1.jsonl")))
    assert values(pool_points(point for batch in batches for point in points.as_dicts(batch))) == EXPECTED
    assert [family.metric.name for batch in batches for family in batch.families if family.ended] == ["Version"]


def test_dead_letters_of_version_1():
    letter, resolved = (dead.decode(Delivery(record, "dead", 0, 0, 0)) for record in messages("dead-1.jsonl"))
    assert (letter.reason, letter.record, resolved) == ("future", messages("raw-1.jsonl")[0], letter.id)


def test_a_state_folder_of_version_1(tmp_path):
    folder = shutil.copytree(FORMATS / "state-1", tmp_path / "state")
    assert Spool(folder / "spool/north/collector", 10**6).oldest(0)[1] == messages("raw-1.jsonl")[:3]
    assert Checkpoint(folder, "north", "collector", int).load() == 1700000040
    remote = Checkpoint(folder, "north", "history", dict[str, harvest.ScheddPosition]).load()
    assert remote == {"ap1": harvest.ScheddPosition("ap1#2.0#1", 1700001002, "ap1#1.0#1")}
    pool = Pool(history_files={"ap1": str(DATA / "faults/10-history-cap-gap/history")})
    poll = history_file.HistoryFileSource("north", "ap1", pool, loaded, folder).poll(60)
    assert [ad["ClusterId"] for ad in poll.parts("north", "history")[0].ads()] == [3, 4, 5, 6]


def test_a_state_folder_with_a_fallback_and_a_damaged_spool(tmp_path):
    folder = shutil.copytree(FORMATS / "state-1-with-fallback", tmp_path / "state")
    followed = Checkpoint(folder, "north", "files", FolderPosition).load()
    assert followed == FolderPosition({"/dumps/a": "12@34"}, {"queue": 1700000040})
    remote = Checkpoint(folder, "north", "history", dict[str, harvest.ScheddPosition]).load()
    assert remote == {"ap1": harvest.ScheddPosition("ap1#2.0#1", 1700001002, "ap1#1.0#1", 1700001001)}
    pool = Pool(history_files={"ap1": str(DATA / "faults/10-history-cap-gap/history")})
    source = history_file.HistoryFileSource("north", "ap1", pool, loaded, folder)
    assert Recovery(source, folder / "spool/north/history@ap1").rewind_if_due()
    assert [ad["ClusterId"] for ad in source.poll(60).parts("north", "history")[0].ads()] == [3, 4, 5, 6]


def test_finished_jobs_and_documents_of_version_1(opensearch, unique):
    engine = Engine(loaded(documents={}))
    made = [
        batch for record in messages("raw-1-history.jsonl") for batch in engine.process(raw.decode(record)).documents
    ]
    stored = list(map(documents.decode, messages("documents-1.jsonl")))
    [job], [gap] = (list(documents.as_dicts(batch)) for batch in stored)
    assert (job["attrs"]["Owner"], job["derived"]["core_hours"], gap["attrs"]["To"]) == ("wren", 2, 1700000030)
    assert [(d.id, d.time) for b in made for d in b.documents] == [(d["id"], d["time"]) for d in (job, gap)]

    saved, index = json.loads((FORMATS / "opensearch-job-1.json").read_text()), f"{unique}-job-2023.11"
    opensearch.call("PUT", index, {"mappings": saved["mappings"]})
    opensearch.call("PUT", f"{index}/_doc/{job['id']}", saved["document"])
    sink = OpenSearchSink(OpenSearch(endpoint=opensearch.url, index_prefix=unique))
    assert sink.deliver(stored[0], Waits(most=0)) == (1, [])
    assert opensearch.documents(f"{unique}-job-*") == [saved["document"]]


def test_attempts_and_transfers_of_version_1():
    engine = Engine(loaded(documents={}))
    made = [
        batch for record in messages("raw-1-epochs.jsonl") for batch in engine.process(raw.decode(record)).documents
    ]
    stored = list(map(documents.decode, messages("documents-1-epochs.jsonl")))
    assert [batch.kind for batch in made] == [batch.kind for batch in stored] == ["attempt", "transfer", "epoch_gap"]
    for new, old in zip(made, stored):
        assert [(d.id, d.time) for d in new.documents] == [(d.id, d.time) for d in old.documents]
    assert [attempt.derived["outcome"] for attempt in made[0].documents] == ["evicted", "lost", "completed"]
    assert made[1].documents[0].derived["endpoint"] == "cache"


def test_an_epoch_checkpoint_of_version_1(tmp_path):
    folder = shutil.copytree(FORMATS / "state-1-epochs", tmp_path / "state")
    [remote] = Checkpoint(folder, "north", "epochs", dict[str, EpochPosition]).load().values()
    assert remote.join == tailing(folder).checkpoint.load().join and len(remote.recent) == 2
    append(folder, epoch(1, 3, 400, 500, last=(200, 300)))
    found = documents_of(tailing(folder).poll(START))
    assert brief(found) == [(200, "lost"), (400, "completed")]
    assert found[-1]["attrs"]["TransferUrl"] == "https://cache/a"


def test_workflow_messages_of_version_1():
    engine, stored = Engine(loaded()), list(map(documents.decode, messages("documents-1-workflow.jsonl")))
    made = [batch for record in messages("workflows-1.jsonl") for batch in engine.process(raw.decode(record)).documents]
    assert made == stored and stored[0].documents[0].attrs["jobs_total"] == 2
    assert Checkpoint(FORMATS / "state-1", "north", "workflows", dict[str, str]).load() == {"/runs/a.bp": "12@34"}


def test_an_index_of_version_1_is_overwritten_in_place(opensearch, unique):
    """That takes the same index names, ids and digests, and a mapping that still fits."""
    saved, index = json.loads((FORMATS / "opensearch-metrics-1.json").read_text()), f"{unique}-metrics-2023.11.14"
    opensearch.call("PUT", index, {"mappings": saved["mappings"]})
    for name, document in saved["documents"].items():
        opensearch.call("PUT", f"{index}/_doc/{name}", document)
    before = opensearch.documents(f"{unique}-*")
    sink = OpenSearchSink(OpenSearch(endpoint=opensearch.url, index_prefix=unique))
    for batch in map(points.decode, messages("metrics-1.jsonl")):
        assert sink.send(sink.wanted(batch), Waits(most=0)) == []
    assert opensearch.documents(f"{unique}-*") == before and len(pool_points(before)) == len(EXPECTED)
    digests = {point["definition"] for point in points_of(DEFINITIONS, map(raw.decode, messages("raw-1.jsonl")))}
    assert digests == {document["definition"] for document in pool_points(before)}


def test_an_archive_of_version_1(tmp_path):
    """Its last poll, with that poll's points, is still in the inbox."""
    shutil.copytree(FORMATS / "archive-1", tmp_path / "archive")
    shelf = Shelf(tmp_path)
    names = ("raw-1.jsonl", "raw-1-epochs.jsonl", "raw-1-history.jsonl", "workflows-1.jsonl")
    published = [raw.decode(record) for name in names for record in messages(name)]
    for _ in ("as it was left", "compacted"):
        shelf.cli("archive info", "--verify")
        assert sorted(contents(shelf.parts()), key=repr) == sorted(contents(published), key=repr)
        points = shelf.query("SELECT name, value FROM points WHERE name IN ('Started', 'Free') ORDER BY ALL")
        assert points == [("Free", 0), ("Free", 3), ("Started", 0.5), ("Started", 10), ("Started", 70)]
        assert shelf.query("SELECT min, max FROM points_daily WHERE name = 'Free'") == [(0, 3)]
        assert shelf.query("SELECT Owner, core_hours FROM jobs") == [("wren", 2)]
        assert shelf.query("SELECT outcome FROM attempts ORDER BY start") == [("evicted",), ("lost",), ("completed",)]
        assert shelf.query("SELECT jobs_total, endpoint FROM workflows, transfers LIMIT 1") == [(2, "cache")]
        shelf.compact()


def test_a_script_that_imports_the_modules_of_the_first_release(tmp_path):
    config = write(tmp_path / "site.toml", "")
    script = [sys.executable, FORMATS / "uses-modules.py", config, RECORDINGS / "collector-1.long.gz"]
    assert subprocess.run(script, capture_output=True, text=True, check=True).stdout == "16\n"
