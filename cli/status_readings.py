"""What `poolstream status` reads: the recent polls in Kafka or OpenSearch, and the consumer groups."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from poolstream.core.bus import TIMEOUT, Connection, LogReader
from poolstream.core.config import Config, OpenSearch
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.times import format_time
from poolstream.core.topics import Topics
from poolstream.sinks.sink import TryLater
from poolstream.streams.admission import admitted

Key = tuple[str, str]  # pool, source


@dataclass
class Polls:
    """A source's recent polls."""

    times: set[int] = field(default_factory=set)
    complete: int | None = None  # the newest that succeeded and is whole
    error: str | None = None  # of the newest
    missing: str | None = None  # who did not answer the newest complete one


@dataclass
class Stage:
    stage: str
    workers: int = 0
    lag_messages: int = 0
    lag_seconds: int = 0  # for which the oldest of those has waited
    lost_messages: int = 0  # retention took them before they were read


def polls_in_kafka(topics: Topics, pools: Sequence[str], start: float) -> dict[Key, Polls]:
    found: dict[Key, Polls] = defaultdict(Polls)
    parts: dict[tuple[str, ...], set[int]] = defaultdict(set)
    with closing(LogReader(topics.kafka, "status")) as reader:
        for topic, partition in [(name, n) for name in topics.raw(pools) for n in reader.partitions(name)]:
            first, end = reader.offset_at(topic, partition, start), reader.extent(topic, partition)[1]
            for _, part in admitted(reader.read(topic, partition, end if first is None else first, end), topics):
                header = part.header
                polls, seen = found[header.pool, header.source], parts[header.pool, header.source, header.snapshot]
                seen.add(header.part)
                if header.last:
                    with suppress(BadMessage):  # it shows among the dead letters
                        summary = part.summary()
                        if not summary.error and len(seen) > header.part and header.time >= (polls.complete or 0):
                            polls.complete, polls.missing = header.time, ", ".join(summary.unanswered) or None
                        polls.times.add(header.time)
                        if header.time == max(polls.times):  # of two producers, one may have got through
                            polls.error = None if polls.complete == header.time else summary.error
    return found


def polls_in_opensearch(settings: OpenSearch, start: float) -> dict[Key, Polls]:
    from poolstream.sinks.opensearch import schema
    from poolstream.sinks.opensearch.client import Client

    def newest(name: str, count: int, *conditions: object) -> dict[str, object]:
        times = [{"field": "@timestamp", "format": "epoch_second"}]
        hits = {"size": count, "sort": [{"@timestamp": "desc"}], "_source": ["value"], "docvalue_fields": times}
        wanted = [{"term": {"name": f"poolstream.source.{name}"}}, *conditions]
        return {"filter": {"bool": {"filter": wanted}}, "aggs": {"top": {"top_hits": hits}}}

    each = {"all": newest("up", 10), "good": newest("up", 1, {"term": {"value": 1}}), "share": newest("coverage", 1)}
    sources = {"source": {"terms": {"field": "source", "size": 1000}, "aggs": each}}
    names = {"terms": {"name": ["poolstream.source.up", "poolstream.source.coverage"]}}
    body = {
        "size": 0,
        "query": {"bool": {"filter": [names, {"range": {"@timestamp": {"gte": format_time(max(0, start))}}}]}},
        "aggs": {"pool": {"terms": {"field": "pool", "size": 1000}, "aggs": sources}},
    }
    try:
        path = f"{schema.pattern(settings, 'metrics')}/_search?allow_partial_search_results=false"
        answer = Client(settings).call("POST", path, body)
    except TryLater as trouble:
        raise Failure(f"OpenSearch at {settings.endpoint}: {trouble}") from None
    found = {}
    for pool in answer.get("aggregations", {}).get("pool", {}).get("buckets", ()):
        for source in pool["source"]["buckets"]:
            tried, good, shares = (
                {int(hit["fields"]["@timestamp"][0]): hit["_source"]["value"] for hit in hits}
                for hits in (source[name]["top"]["hits"]["hits"] for name in each)
            )
            complete, share = max(good, default=None), min(shares.values(), default=1)
            error = None if complete == max(tried, default=None) else "the log of `poolstream run` says why"
            missing = f"{100 * (1 - share):.3g}% of those asked" if share < 1 else None
            found[pool["key"], source["key"]] = Polls(set(tried), complete, error, missing)
    return found


def _stage(topics: Topics, role: str, inputs: list[str], now: float) -> Stage:
    stage = Stage(role)
    with closing(LogReader(topics.kafka, role)) as reader:
        for topic, partition in [(name, n) for name in inputs for n in reader.partitions(name)]:
            committed = reader.committed(topic, partition)
            first, end = reader.extent(topic, partition)
            start = max(first, committed or 0)
            stage.lag_messages += max(0, end - start)
            stage.lost_messages += 0 if committed is None else start - committed
            for oldest in list(reader.read(topic, partition, start, min(end, start + 1))):
                stage.lag_seconds = max(stage.lag_seconds, round(now - oldest.appended))
    return stage


def stages(config: Config, now: float) -> list[Stage]:
    topics = Topics(config)
    inputs = {"stream": topics.raw() + topics.workflows()}
    inputs |= {"sink-opensearch": [topics.metrics, topics.documents]} if config.sinks.opensearch else {}
    inputs |= {"sink-otlp": [topics.metrics]} if config.sinks.otlp else {}
    connection = Connection(topics.kafka)
    admin = AdminClient(connection.settings)
    found = [_stage(topics, role, some, now) for role, some in inputs.items()]
    for stage in found:
        try:
            [reply] = admin.describe_consumer_groups(
                [topics.kafka.named(stage.stage)], request_timeout=TIMEOUT
            ).values()
            stage.workers = len(reply.result().members)
        except KafkaException as exception:
            if exception.args[0].name() != "GROUP_ID_NOT_FOUND":
                raise connection.explain(exception.args[0]) from None
    return found
