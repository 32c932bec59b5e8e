"""Retention by ISM. No packaged OpenSearch has that plugin, so a gate answers for it, as its source does."""

import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from poolstream.core.config_values import DAY
from poolstream.sinks.opensearch.config import IndexRetention, OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from tests.services.gate import HttpGate
from tests.sinks import Waits, gauges


class Ism:
    def __init__(self, opensearch, prefix):
        self._opensearch, self._prefix = opensearch, prefix
        self.policies = {}
        self.attached = {}  # for each index, the name of its policy and the version that it has
        self.changes = []
        self.down_for = None  # a verb that is answered with 503
        self.failing = None  # an index for which a verb fails, with 200

    def __call__(self, request):
        url = urlsplit(request.path)
        if not url.path.startswith("/_plugins/_ism/"):
            return None
        verb, _, name = unquote(url.path).removeprefix("/_plugins/_ism/").partition("/")
        if verb == self.down_for:
            status, answer = 503, {"error": "no cluster manager"}
        elif verb == "explain":
            status, answer = 200, self._explain(name)
        elif request.command == "GET":
            status, answer = (200, self.policies[name]) if name in self.policies else (404, {"error": "not found"})
        else:
            self.changes.append((verb, name.replace(f"{self._prefix}-", "")))
            body = json.loads(request.body)
            if verb == "policies":
                status, answer = self._put(name, body, parse_qs(url.query))
            else:
                status, answer = 200, self._attach(verb, name.split(","), body["policy_id"])
        return status, {}, json.dumps(answer).encode()

    def _put(self, name, body, query):
        version = self.policies[name]["_seq_no"] if name in self.policies else None
        if query.get("if_seq_no", ["None"]) != [str(version)]:
            return 409, {"error": {"type": "version_conflict_engine_exception"}}
        self.policies[name] = body | {"_seq_no": (version or 0) + 1, "_primary_term": 1}
        return 200, self.policies[name]

    def _explain(self, pattern):
        answer = {"total_managed_indices": len(self.attached)}
        for index in self._opensearch.call("GET", f"{pattern}/_alias"):
            name, policy = self.attached.get(index, (None, {}))
            answer[index] = {"index.plugins.index_state_management.policy_id": name}
            if policy:
                answer[index]["policy_seq_no"] = policy["_seq_no"]
        return answer

    def _attach(self, verb, indices, name):
        failed = []
        for index in indices:
            if index == self.failing or (index in self.attached) != (verb == "change_policy"):
                failed.append({"index_name": index, "reason": "it is in transition"})
            else:
                self.attached[index] = name, self.policies[name]
        return {"updated_indices": len(indices) - len(failed), "failures": bool(failed), "failed_indices": failed}

    def days(self, index):
        """After how long an index is deleted, or None for never."""
        _, stored = self.attached[index]
        for transition in stored["policy"]["states"][0]["transitions"]:
            return int(transition["conditions"]["min_index_age"].removesuffix("s")) / DAY
        return None


@pytest.fixture
def ism(opensearch, unique):
    with HttpGate(opensearch.url) as gate:
        plugin = gate.decide = Ism(opensearch, unique)

        def start(index_period=None, **retention):
            plugin.changes.clear()
            more = {"index_period": index_period, "retention": IndexRetention(**retention)}
            sink = OpenSearchSink(OpenSearch(endpoint=gate.url, index_prefix=unique, **more))
            assert sink.send(gauges("north", {"a": 1}), Waits(most=0)) == []
            return sink

        plugin.start = start
        yield plugin


@pytest.fixture
def slots(opensearch, unique):
    opensearch.call("PUT", f"{unique}-startd-2026.03.01")
    return f"{unique}-startd-2026.03.01"


def test_retention_becomes_ism_policies_where_there_is_that_plugin(ism, slots, unique):
    ism.start(index_period="day")
    assert ism.days(slots) == 31
    policy = ism.policies[f"{unique}-startd"]["policy"]
    assert policy["ism_template"][0]["index_patterns"] == [f"{unique}-startd-*"]
    assert f"{unique}-job" not in ism.policies
    ism.start(index_period="day")
    assert ism.changes == []
    ism.start()
    assert ism.days(slots) == 30 + 16
    ism.start(startd="forever")
    assert ism.days(slots) is None
    assert ism.changes == [("policies", "startd"), ("change_policy", "startd-2026.03.01")]


def test_an_update_that_was_cut_short_is_finished_at_the_next_start(ism, slots):
    ism.start()
    ism.down_for = "change_policy"
    ism.start(startd="40d")
    assert ism.days(slots) == 46
    ism.down_for = None
    ism.start(startd="40d")
    assert ism.days(slots) == 56
    del ism.attached[slots]
    ism.start(startd="40d")
    assert ism.days(slots) == 56


def test_a_failure_in_a_200_is_said_and_tried_again_and_holds_up_no_other_kind(ism, slots, unique, caplog):
    ism.failing = slots
    sink = ism.start()
    assert f"{slots} did not get it (it is in transition)" in caplog.text
    assert f"{unique}-category" in ism.policies
    ism.failing = None
    sink.send(gauges("north", {"a": 1}), Waits(most=0))
    assert ism.days(slots) == 46


def test_a_sites_own_policy_and_its_own_index_are_left_alone(ism, slots, opensearch, unique):
    opensearch.call("PUT", f"{unique}-startd-backup")
    ism.attached[slots] = own = "to-tape", {"_seq_no": 99}
    ism.start()
    ism.start(startd="1d")
    assert ism.attached == {slots: own}


def test_a_shorter_retention_deletes_no_index_that_is_still_written_to(ism, opensearch, unique):
    opensearch.call("PUT", f"{unique}-schedd-2026.03")
    ism.start(schedd="7d")
    assert ism.days(f"{unique}-schedd-2026.03") == 7 + 31
