"""From a watched folder to documents and points."""

import json
import random
import shutil
import sqlite3
import time

import pytest

from poolstream.core import raw
from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.points import as_dicts
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.producers.outbox.pseudonyms import Pseudonyms
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.streams.engine import Engine
from tests.helpers import cli, loaded
from tests.services.site import Site, write_config
from tests.sinks import Waits
from tests.workflows import Follower, invented, latest

LINES = list(invented.run(jobs=12))
TEXT, START = "".join(LINES), invented.START
LATER = START + 10**6


def outputs(parts):
    engine = Engine(loaded())
    return [engine.process(raw.decode(raw.encode(part))) for part in parts]


def documents(parts):
    return latest(batch for output in outputs(parts) for batch in output.documents)


def points(parts):
    return [point for output in outputs(parts) for batch in output.batches for point in as_dicts(batch)]


def in_pieces(follower, cuts, text=TEXT, start=START):
    parts = []
    for number, cut in enumerate(cuts):
        (follower.runs / "events.bp").write_text(text[:cut])
        parts += follower.parts(start + number)
    return parts


def at_once(folder, text=TEXT):
    folder.mkdir(exist_ok=True)
    return documents(in_pieces(Follower(folder), [None], text, LATER))


@pytest.mark.parametrize("seed", range(4))
def test_events_in_pieces_twice_or_after_a_truncation_give_the_same_documents(tmp_path, seed):
    rng = random.Random(seed)
    cuts = [*sorted(rng.sample(range(len(TEXT)), 8)), 0, *sorted(rng.sample(range(len(TEXT)), 4)), None]
    parts, expected = in_pieces(Follower(tmp_path), cuts), at_once(tmp_path / "other")
    assert documents(parts) == expected == documents([*parts, *parts])
    assert documents([part for part in parts for _ in range(2)]) == expected
    assert {document["kind"] for document in expected.values()} == WORKFLOW_TYPES.keys()


def test_the_documents_say_what_the_command_does(tmp_path):
    found = list(at_once(tmp_path).values())
    stats = json.loads(cli("workflow", "stats", tmp_path / "runs", "--format=json").stdout)
    [top] = [document["attrs"] for document in found if document["kind"] == "workflow"]
    assert {name: top[f"jobs_{name}"] for name in stats["summary"]["jobs"]} == stats["summary"]["jobs"]
    assert {name: top[name] for name in stats["times"]} == stats["times"]
    attempts = {d["attrs"]["attempt"]: d["attrs"] for d in found if d["kind"] == "workflow_job"}
    for row in stats["workflows"][0]["jobs"]:
        assert {k: v for k, v in row.items() if v is not None and k != "bars"}.items() <= attempts[
            row["attempt"]
        ].items()
    assert sum(attrs["is_latest"] for attrs in attempts.values()) == 12 < len(attempts)
    assert all(document["attrs"].keys() <= WORKFLOW_TYPES[document["kind"]].keys() for document in found)


def test_points_follow_a_run_and_end_after_it(tmp_path):
    follower, running = Follower(tmp_path), TEXT.index("\n", TEXT.index("main.start")) + 1
    early = in_pieces(follower, [running])
    jobs = {p["labels"]["state"]: p["value"] for p in points(early) if p["name"] == "workflow.jobs" and p["value"]}
    assert jobs == {"running": 1, "waiting": 11}
    top = next(d["attrs"] for d in at_once(tmp_path / "other").values() if d["kind"] == "workflow")
    parts = early + in_pieces(follower, [None], start=top["ended"])
    last = {p["name"]: p["value"] for p in points(parts) if p["time"] == top["ended"]}
    assert (last["workflow.running"], last["workflow.progress"]) == (0, top["jobs_succeeded"] / 12)
    assert last["workflow.badput"] == top["submit_side_badput"] > 0
    ends = sorted(d["attrs"]["ended"] for d in documents(parts).values() if d["attrs"].get("state") == "succeeded")
    more = follower.parts(ends[5])
    rates = {p["time"]: p["value"] for p in points(parts + more) if p["kind"] == "rate"}
    assert rates[ends[5]] == sum(ends[5] - 600 < end <= ends[5] for end in ends) / 600 > 0
    [ending] = outputs(parts + more + follower.parts(top["ended"] + 601))[-1].batches
    assert all(family.ended for family in ending.families)
    assert follower.parts(LATER) == [] == Follower(tmp_path).parts(LATER)


def test_a_run_that_is_long_over_gives_documents_but_no_points_until_it_changes(tmp_path):
    parts = in_pieces(Follower(tmp_path), [None], start=LATER)
    assert documents(parts) and not points(parts)
    rescue = next(line for line in LINES if "xwf.start" in line).replace("count=0", "count=1").partition(" ")[2]
    again = in_pieces(Follower(tmp_path), [None], f"{TEXT}ts={LATER + 50} {rescue}", LATER + 60)
    assert documents(again).keys() == documents(parts).keys()
    assert [p["value"] for p in points(again) if p["name"] == "workflow.running"] == [1]


def test_a_missing_message_gives_no_low_result_and_heals_within_a_day(tmp_path):
    follower = Follower(tmp_path)
    parts = in_pieces(follower, [len(TEXT) // 3, len(TEXT) // 2, len(TEXT) - 300])
    holed = parts[:2] + parts[3:]
    assert [(bool(o.results), o.incomplete) for o in outputs(holed)[2:]] == [(False, 1), (False, 0), (False, 1)]
    assert documents(holed + follower.parts(START + 86400)) == documents(parts)
    with pytest.raises(BadMessage, match="events are not valid"):
        outputs([raw.Part(parts[0].header, records.compress(b'[{"event": "state"}]'))])


def test_sub_workflows_roll_up_and_a_database_that_changes_is_followed(tmp_path, shared):
    case, follower = shared / "data/pegasus/sub-workflow", Follower(tmp_path)
    database = shutil.copyfile(case / "expected/stampede.db", follower.runs / "w-0.stampede.db")
    with sqlite3.connect(database) as connection:
        connection.execute("UPDATE job_instance SET exitcode = NULL, local_duration = NULL WHERE job_submit_seq > 6")
    parts = follower.parts(1677920600)
    shutil.copyfile(case / "expected/stampede.db", database)
    found = documents(parts + follower.parts(1677920630))
    assert documents(parts) != found == at_once(tmp_path / "other", (case / "events.jsonl").read_text())
    tops = {d["attrs"]["is_root"]: d["attrs"]["jobs_succeeded"] for d in found.values() if d["kind"] == "workflow"}
    assert tops == {True: 27, False: 15} and len({part.header.source for part in parts}) == 1


def test_output_arguments_and_with_a_key_the_user_stay_on_the_host(tmp_path):
    private = TEXT.replace("argv=--submit", "argv=hush grid_dn=hush").replace("executable=", "argv=hush executable=")
    follower = Follower(tmp_path)
    (follower.runs / "events.bp").write_text(private.replace("stdout.file=", "stdout.text=hush stdout.file="))
    [poll, _] = follower.once()
    plain, hidden = (records.decompress(one.chunks[0].body) for one in (poll, Pseudonyms("key").hide(poll)))
    assert b"hush" not in plain and b"/home/alice" in plain and b"alice" not in hidden


def test_a_missing_folder_is_a_failed_poll_and_a_bad_run_stops_no_other(tmp_path, caplog):
    follower = Follower(tmp_path)
    for name, file, content in [("a", "x.stampede.db", "junk"), ("b", "events.bp", TEXT)]:
        (follower.runs / name).mkdir()
        (follower.runs / name / file).write_text(content)
    [run, search] = follower.once()
    assert run.chunks and search.summary.figures["records_unreadable"] == 1 and "x.stampede.db" in caplog.text
    shutil.rmtree(follower.runs)
    assert "there is no folder" in follower.once()[-1].summary.error


def test_run_needs_no_broker(tmp_path):
    expected, sink = at_once(tmp_path), {"file": {"documents": True}}
    tables = {"pools.north.workflows": {"folders": ["runs"]}, "producer": {"state_folder": "own"}, "sinks": sink}
    lines = cli("run", write_config(tmp_path / "site.toml", tables), "--once").stdout.splitlines()
    assert {item["id"]: item for item in map(json.loads, lines) if "id" in item} == expected


def test_a_killed_worker_a_stale_one_and_a_replay_leave_the_same_documents(tmp_path, unique, kafka, opensearch):
    """The runs are days old, far beyond the horizon of rates, and share a partition."""
    began, chains = int(time.time()) - 3 * 86400, []
    for seed, start in enumerate([began + 500, began + 900, began]):
        (folder := tmp_path / str(seed)).mkdir()
        text, follower = "".join(invented.run(jobs=12, seed=seed, start=start)), Follower(folder)
        chains.append(in_pieces(follower, range(2000, len(text) - 300, len(text) // 6), text, start))
        chains[-1] += in_pieces(follower, [None], text, start + 80000)
    parts = [part for side_by_side in zip(*chains, strict=True) for part in side_by_side]

    def stored(prefix):
        return sorted(json.dumps(d["attrs"], sort_keys=True) for d in opensearch.documents(f"{prefix}-workflow*"))

    expected = sorted(json.dumps(d["attrs"], sort_keys=True) for d in documents(parts).values())
    store = {"endpoint": opensearch.url, "index_prefix": unique}
    with Site(tmp_path, unique, kafka, kafka_settings={"partitions": 1}, sinks={"opensearch": store}) as site:
        site.publish(parts[:15], topic="workflows")
        first = site.start("stream")
        site.start("sink opensearch")
        site.drain("stream")
        first.kill()
        site.publish(parts[15:], topic="workflows")
        site.start("stream")
        site.drain("stream", "sink-opensearch")
        assert stored(unique) == expected and site.letters() == []
        sink = OpenSearchSink(OpenSearch(**store))
        [stale] = [output.documents for output in outputs(chains[0][:4])[2:] if output.documents]
        for batch in stale:
            assert sink.deliver(batch, Waits(most=0))[1] == []
        assert stored(unique) == expected
        elsewhere = site.variant("other", sinks={"opensearch": store | {"index_prefix": f"r{unique}"}})
        site.cli("replay", "--from", began, config=elsewhere)
        assert stored(f"r{unique}") == expected
