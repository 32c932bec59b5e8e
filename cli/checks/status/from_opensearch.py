"""Each source's recent polls, from the points that OpenSearch holds."""

from collections.abc import Iterator

from poolstream.cli.checks.status.polls import Key, Polls, ScheddAd
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.recent_polls import Json, search_polls


def _values_by_time(answer: Json) -> dict[int, float]:
    return {int(hit["fields"]["@timestamp"][0]): hit["_source"]["value"] for hit in answer["newest"]["hits"]["hits"]}


def _seconds(time: Json) -> int:
    return int(time["value"]) // 1000


def _buckets(answer: Json) -> Iterator[tuple[str, Json]]:
    for bucket in answer["each"]["buckets"]:
        yield bucket["key"], bucket


def _last_times(answer: Json) -> dict[str, int]:
    return {pair.partition("=")[2]: _seconds(bucket["time"]) for pair, bucket in _buckets(answer)}


def _schedds(answers: Json) -> dict[str, ScheddAd]:
    duty_cycles = {name: bucket["highest"]["value"] for name, bucket in _buckets(answers["duty_cycles"])}
    visitors = dict(_buckets(answers["visitors"]))
    return {
        name: ScheddAd(
            listed=_seconds(bucket["time"]),
            heard=int(bucket["highest"]["value"] or 0),
            highest_duty_cycle=duty_cycles.get(name) or 0,
            flocks_here=name in visitors,
        )
        for name, bucket in _buckets(answers["heard"])
    }


def _polls(answers: Json) -> Polls:
    polls = Polls(times=set(_values_by_time(answers["polls"])))
    if not polls.times:  # the first poll's other points are ahead of its outcome
        return polls
    newest = max(polls.times)
    polls.first = _seconds(answers["polls"]["first"])
    polls.complete = max(_values_by_time(answers["complete"]), default=None)
    if polls.complete != newest:
        polls.error = "the log of `poolstream run` says why"
    coverage = min(_values_by_time(answers["coverage"]).values(), default=1)
    if coverage < 1:
        polls.missing = f"{100 * (1 - coverage):.3g}% of those asked"
    polls.unanswered = sorted(name for name, time in _last_times(answers["unanswered"]).items() if time >= newest)
    polls.last_answers = _last_times(answers["answered"])
    polls.schedds = _schedds(answers)
    polls.blind_count = int(max(_values_by_time(answers["blind"]).values(), default=0))
    return polls


def read_polls(settings: OpenSearch, start: float) -> dict[Key, Polls]:
    return {key: _polls(answers) for key, answers in search_polls(settings, start).items()}
