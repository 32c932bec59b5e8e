"""An ad that is too costly or too large loses values, is named, and costs the others nothing."""

import base64
import json
import random

import pytest

from poolstream.core import raw
from poolstream.core.ads import trimming
from poolstream.core.backoff import QuietLog
from poolstream.core.kafka import records
from poolstream.core.points import as_dicts
from poolstream.producers.poll import pack, pack_jobs
from poolstream.streams.engine import Engine
from poolstream.streams.reporting import report
from tests.helpers import cli_here, loaded, rules, slot, write

NOW = 1_700_000_000
CORES = '[ Name = "Cores"; Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]'
DOUBLING = {"A0": 1} | {f"A{n}": f"\0A{n - 1} + A{n - 1}" for n in range(1, 19)}


def job(number, **attributes):
    return {"GlobalJobId": f"ap1#{number}.0#1", "JobStatus": 4, "CompletionDate": NOW, "RequestCpus": 2, **attributes}


def noise(size, seed=0):
    return base64.b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


def through_the_bus(chunks, ruleset, source="collector"):
    engine = Engine(ruleset)
    log = QuietLog()
    outputs = []
    for part in raw.snapshot("north", source, "s", NOW, chunks, raw.Summary()):
        received = raw.decode(raw.encode(part))
        outputs.append(engine.process(received))
        report(received.header, outputs[-1], log)
    points = [point for output in outputs for batch in output.batches for point in as_dicts(batch)]
    values = {point["labels"].get("reason", point["name"]): point["value"] for point in points}
    return values, [document for output in outputs for batch in output.documents for document in batch.documents]


@pytest.fixture
def small_messages(monkeypatch):
    monkeypatch.setattr(records, "MAX_MESSAGE_BYTES", 2**20)
    monkeypatch.setattr(records, "MAX_DECOMPRESSED_BYTES", 2**21)


def test_a_costly_job_keeps_its_document_and_the_log_names_it(caplog):
    jobs = [job(1), job(2, MemoryUsage="\0A18", **DOUBLING), job(3, MemoryUsage="\0 2 * 1024")]
    values, documents = through_the_bus(pack_jobs(jobs, "JobHistory", "ap1", None, ()), loaded(documents={}), "history")
    assert [(d.attrs["RequestCpus"], d.attrs.get("MemoryUsage")) for d in documents] == [
        (2, None),
        (2, None),
        (2, 2048),
    ]
    assert values["expression_limit"] > 0
    [line] = [line for line in caplog.messages if "ap1#" in line]
    assert line.startswith("north/history: job ap1#2.0#1 has expressions that are over the limits")


@pytest.mark.parametrize(
    ("large", "lost"),
    [
        ({"Big": "x" * 3_000_000, "Less": "x" * 100_000}, ["Big"]),
        ({"Big": noise(1_800_000), "Less": noise(100_000)}, ["Big"]),
        ({"Big": ["x" * 100] * 30_000}, ["Big"]),
        ({f"Big{n}": "x" * (500_000 + n) for n in range(6)}, ["Big5", "Big4"]),
        ({"N" * 3_000_000: 1}, ["N" * 100]),
    ],
    ids=["unpacked", "packed", "list", "several", "name"],
)
def test_an_ad_too_large_for_a_message_loses_its_largest_attributes(small_messages, caplog, large, lost):
    slots = [slot(f"slot{n}@ep1", Cpus=1) for n in range(100)]
    slots[50] |= large
    values, _ = through_the_bus(pack(slots, None), rules(CORES))
    assert (values["Cores"], values["oversized"]) == (100, len(lost))
    said = "north/collector: the ad slot50@ep1 was too large for a message, and lost its largest attributes: "
    assert caplog.messages == [said + ", ".join(lost)]


@pytest.mark.parametrize("with_contents", [False, True])
def test_a_job_of_countless_tiny_attributes_keeps_those_that_say_who_it_is(small_messages, caplog, with_contents):
    jobs = [job(1, **{f"Tiny{n:06}": 1 for n in range(160_000)})]
    [chunk] = pack_jobs(jobs, "JobHistory", "ap1", None, (), with_contents)
    [part, _] = raw.snapshot("north", "history", "s", NOW, [chunk], raw.Summary())
    assert part.shared_ads() == part.ads()
    [kept] = part.ads()
    assert (kept["GlobalJobId"], kept["CompletionDate"], kept["ScheddName"]) == ("ap1#1.0#1", NOW, "ap1")
    assert chunk.trimmed == len(jobs[0].keys() - kept.keys()) > 0


def test_a_large_ad_that_fits_is_left_whole(small_messages):
    large = slot(Big="x" * 1_500_000)
    [chunk] = pack([dict(large)], None)
    assert raw.ads_in(records.decompress(chunk.body)) == [large]
    assert chunk.trimmed == 0


def test_a_user_cannot_claim_that_an_ad_was_trimmed(caplog):
    values, _ = through_the_bus(pack([slot(Cpus=1) | {trimming.TRIMMED_ATTRIBUTES: ["Cpus"]}], None), rules(CORES))
    assert (values["oversized"], caplog.messages) == (0, [])


def test_a_document_fits_a_message_if_its_ad_just_did(small_messages):
    jobs = [job(1, Cmd="x" * 100_000, MemoryUsage="y" * 1_900_000)]
    [chunk] = pack_jobs(jobs, "JobHistory", "ap1", None, ())
    values, [document] = through_the_bus([chunk], loaded(documents={"whole_ad": True}), "history")
    assert (chunk.trimmed, document.ad, values["oversized"]) == (0, None, 1)
    assert len(document.mismatched["MemoryUsage"]) == len(document.attrs["Cmd"]) == 100_000


def test_eval_names_both_kinds_of_job_and_gives_their_documents(small_messages, tmp_path):
    extras = ['Note = "' + "x" * 3_000_000 + '"', f'MemoryUsage = regexp("(a|aa){{1,12}}b$", "{"a" * 30_000}cb!")']
    text = "".join(f'GlobalJobId = "ap1#{n}.0#1"\nJobStatus = 4\n{extra}\n\n' for n, extra in enumerate(extras))
    result = cli_here("eval", "--documents", "--format=jsonl", write(tmp_path / "jobs", text))
    assert [json.loads(line)["attrs"]["GlobalJobId"] for line in result.stdout.splitlines()] == [
        "ap1#0.0#1",
        "ap1#1.0#1",
    ]
    assert "job ap1#0.0#1 was too large for a message, and lost its largest attributes: Note" in result.stderr
    assert result.stderr.count("job ap1#1.0#1 has expressions that are over the limits") == 1
