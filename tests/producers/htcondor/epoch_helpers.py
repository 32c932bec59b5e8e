"""A real schedd's epoch history with the truth from its user log, and ways to write more records."""

import json
import re

from poolstream.core import ads
from poolstream.core.config import Pool
from poolstream.core.documents import as_dicts
from poolstream.producers.htcondor.epochs import EpochFileSource
from poolstream.streams.engine import Engine
from tests.helpers import DATA, loaded

RULES = loaded(documents={})
RECORDING = DATA / "epochs/epoch_history"
RECORDS = re.findall(r"(?s).*?\*\*\* [^\n]*\n", RECORDING.read_text())
TRUTH = json.loads((DATA / "epochs/expected.json").read_text())
SCHEDD = "cm.example.org"
START = 1_800_000_000
DAY = 86400


def _record(kind, cluster, run, written, attributes):
    attributes = attributes | {"ClusterId": cluster, "ProcId": 0, "NumShadowStarts": run, "EpochWriteDate": written}
    lines = "".join(f"{name} = {_value(value)}\n" for name, value in attributes.items())
    return (
        f'{lines}*** {kind} ClusterId={cluster} ProcId=0 RunInstanceId={run - 1} Owner="wren" CurrentTime={written}\n'
    )


def _value(value):
    if isinstance(value, list):
        return "{ " + ", ".join(map(_value, value)) + " }"
    if isinstance(value, dict):
        return "[ " + "; ".join(f"{name} = {_value(item)}" for name, item in value.items()) + " ]"
    return value[1:] if str(value).startswith(ads.EXPRESSION) else json.dumps(value)


def epoch(cluster, run, start, end, last=None, **attributes):
    """Times count from START. `last` is the start and the end of the attempt before."""
    own = {"MyType": "Job", "GlobalJobId": f"{SCHEDD}#{cluster}.0#1", "JobStatus": 2, "Owner": "wren", "RequestCpus": 2}
    own |= {"JobCurrentStartDate": START + start, "RemoteHost": f"slot1@ep{run}"}
    if last:
        own |= {"JobLastStartDate": START + last[0], "LastRemoteWallClockTime": last[1] - last[0]}
        own["LastRemoteHost"] = f"slot1@ep{run - 1}"
    return _record("EPOCH", cluster, run, START + end, own | attributes)


def inputs(cluster, run, written, *urls, **result):
    files = [{"TransferUrl": url, "TransferType": "download", "TransferSuccess": True} | result for url in urls]
    return _record("INPUT", cluster, run, START + written, {"InputPluginResultList": files})


def tailing(folder, **settings):
    """A source as it is after a restart."""
    pool = Pool(epoch_files={SCHEDD: str(folder / "epoch_history")}, **settings)
    return EpochFileSource("north", SCHEDD, pool, lambda: RULES, folder)


def append(folder, *records):
    with (folder / "epoch_history").open("a") as file:
        file.write("".join(records))


def documents_of(poll):
    """Acknowledge a poll, and return its documents."""
    poll.acknowledge()
    engine = Engine(RULES)
    batches = [batch for part in poll.parts("north", "epochs") for batch in engine.process(part).documents]
    return [document for batch in batches for document in as_dicts(batch)]


def of_kind(kind, documents):
    return [document for document in documents if document["kind"] == kind]


def brief(documents):
    """Each attempt's start and outcome."""
    return [(found["derived"]["start"] - START, found["derived"]["outcome"]) for found in of_kind("attempt", documents)]


def stored(documents):
    """As a store holds them, where the last of an id wins. Saved files have no `source` to tell them apart."""
    return {document["id"]: document for document in documents}
