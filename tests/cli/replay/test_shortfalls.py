"""What a replay leaves as it is, what it could not compute, and how it gives up."""

import base64
import json
from threading import Event

import pytest

from poolstream.core import config, documents, points
from poolstream.core.backoff import Backoff
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.kafka.records import Record
from poolstream.producers.htcondor import projection
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.replacing import OpenSearchReplacer
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.sinks.sink import Replacement
from poolstream.streams.replay import Recomputation, ReplayRequest
from tests.helpers import DATA, cli_here, job, loaded, schedd, snapshot, write
from tests.services.gate import HttpGate
from tests.services.site import Site, write_config
from tests.sinks import NOW, Waits, gauges

TEAM = '[ Name = "TeamIdle"; Value = Idle; Requirements = Team == "owl"; TargetType = "Scheduler" ]'
IDLE = '[ Name = "Idle"; TargetType = "Scheduler" ]'
KINDS = ["startd", "daemon", "autocluster", "queued_job", "job"]


def finished(number, **attributes):
    return job(number, MyType="JobHistory", CompletionDate=NOW - 60, **attributes)


def as_published(rules):
    """A snapshot of each type that is projected, as a producer with these rules publishes it."""
    pool = config.Pool()
    queries = projection.collector_queries(rules, pool, slot_documents=True)
    slot, master = {"MyType": "Machine", "Name": "slot1@a"}, {"MyType": "DaemonMaster", "Name": "a"}
    return [
        *snapshot(NOW, [slot], projection=queries[1].projection),
        *snapshot(NOW + 1, [master], projection=queries[-1].projection),
        *snapshot(NOW, [job(1, JobStatus=1)], source="queue", projection=projection.queue_projection(rules, pool)),
        *snapshot(NOW, [finished(2)], source="history", projection=projection.history_projection(rules, pool)),
    ]


def lacking_by_kind(parts, **settings):
    recomputation = Recomputation(loaded(documents={"kinds": KINDS} | settings), ReplayRequest(NOW, NOW + 1))
    results = [result for part in parts for result in recomputation.step(part).results]
    # `dead retry` sends them through the topic.
    batches = [documents.decode(*documents.encode(r)) for r in results if isinstance(r, documents.DocumentBatch)]
    return {batch.kind: batch.lacking for batch in batches}


def test_each_kind_of_document_is_marked_with_what_its_ads_were_published_without():
    parts = as_published(loaded(documents={"kinds": KINDS}))
    whole = dict.fromkeys(KINDS, ())
    assert lacking_by_kind(parts) == whole
    for kind in KINDS:
        assert lacking_by_kind(parts, attributes={kind: {"LabTag": "string"}}) == whole | {kind: ("LabTag",)}
    assert lacking_by_kind(parts, whole_ad=True)["job"] == ("all attributes",)


def test_documents_messages_of_version_2():
    saved = json.loads((DATA / "formats/documents-2.jsonl").read_text())
    headers = [(name, value.encode()) for name, value in saved["headers"]]
    batch = documents.decode(Record(saved["key"].encode(), headers, base64.b64decode(saved["value"])))
    assert (batch.lacking, batch.documents[0].attrs) == (("LabTag",), {"Owner": "wren"})
    with pytest.raises(BadMessage, match="version is '2'"):  # a sink that reads only version 1 would overwrite
        points.decode_as(documents.DocumentBatch, *documents.encode(batch), documents.FORMAT, 1)


def test_a_replay_leaves_a_fuller_document_stores_a_new_one_and_ends_with_what_it_could_not_do(
    tmp_path, unique, kafka, opensearch
):
    tables = {"sinks": {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}}}
    tables["documents"] = {"attributes": {"job": {"LabTag": "string"}}}
    site = Site(tmp_path, unique, kafka, TEAM, kafka_settings={"partitions": 1}, **tables)
    published = projection.history_projection(loaded(documents={}), config.Pool())
    jobs = [finished(1, Owner="from kafka"), finished(2, Owner="from kafka")]
    site.publish(snapshot(NOW, jobs, source="history", projection=published))
    site.publish(snapshot(NOW, [schedd(Idle=1)], projection=["idle"]))
    dump = write(tmp_path / "history.json", json.dumps([finished(1, LabTag="owl")]))
    cli_here("replay", site.config, "--pool=north", "--files", dump)

    *_, left, blind = cli_here("replay", site.config, "--from=1h").stderr.splitlines()
    stored = [document["attrs"] for document in opensearch.documents(f"{unique}-job-*")]
    found = {attrs["ClusterId"]: (attrs.get("LabTag"), attrs.get("Owner")) for attrs in stored}
    assert found == {1: ("owl", None), 2: (None, "from kafka")}
    assert "1 stored documents were left as they are, since their ads were published without LabTag" in left
    assert "could not compute" in blind and "TeamIdle" in blind and "needs team, which north did not publish" in blind
    assert "replay --files" in blind and "whole_interval" in blind


@pytest.mark.parametrize(
    ("definitions", "options", "last_words"),
    [
        (TEAM, [], "needs team, which no ad in the files has; use `replay --files` with dumps of whole ads"),
        (IDLE + TEAM, ["--metric=Team*"], "needs team, which no ad in the files has"),
        (IDLE.replace("Scheduler", "Machine"), ["--metric=Idle"], "the files have no ads of the type machine"),
        (IDLE.replace('"Idle"', "Name; Value = 1"), ["--metric=ap9"], "--metric ap9: no point has such a name"),
        (IDLE + TEAM, ["--metric=Idle"], "none written"),
        (IDLE.replace("]", "; Requirements = Idle > 5 ]"), [], "none written"),
    ],
)
def test_a_replay_of_files_ends_with_what_they_could_not_give(tmp_path, definitions, options, last_words):
    site = write_config(tmp_path / "site.toml", {"definitions": {"paths": [write(tmp_path / "a", definitions)]}})
    dump = write(tmp_path / "dump.json", json.dumps([schedd(Idle=1, LastHeardFrom=NOW)]))
    result = cli_here("replay", site, "--pool=north", "--files", dump, "--dry-run", *options)
    assert last_words in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("path", "status", "answer"),
    [
        ("_delete_by_query", 200, {"deleted": 0, "failures": [{"cause": "a shard is gone"}]}),
        ("_delete_by_query", 503, {"deleted": 0, "failures": [{"cause": "a shard is gone"}]}),
        ("_delete_by_query", 200, {"deleted": 0, "timed_out": True}),
        ("_refresh", 200, {"_shards": {"failed": 1}}),
    ],
)
def test_replace_gives_up_on_what_keeps_failing_in_part(opensearch, unique, path, status, answer):
    def fail(request):
        if path not in request.path:
            return None
        tries.append(request)
        if len(tries) > 5:
            stopping.set()
        return status, {}, json.dumps(answer).encode()

    tries, stopping = [], Event()
    old = gauges("north", {"a": 1})
    old.families[0].metric = points.Metric("Jobs", "gauge", definition="old")
    with HttpGate(opensearch.url) as gate:
        sink = OpenSearchSink(OpenSearch(endpoint=gate.url, index_prefix=unique))
        sink.send(old, Waits())
        gate.decide = fail
        replacer = OpenSearchReplacer(
            sink, Replacement([], {"new"}, dry_run=False), Backoff("opensearch", stopping, patience=0.1)
        )
        replacer.recomputed("north", "collector", NOW)
        with pytest.raises(Failure, match=r"failed in part.*gave up"):
            replacer.flush()
