"""The points that the engine gives about each poll. Like all others, they depend on the log alone."""

from collections import Counter

from poolstream.core.points import Family, Metric
from poolstream.core.raw import HISTORY, Header, Summary

DROP_REASONS = {
    "undefined": "the value was undefined",
    "error": "the value was `error`",
    "not_finite": "the value was NaN or infinite",
    "wrong_type": "the value was a list or a record, or did not fit its Type, Aggregate or field",
    "empty_string": "the value was an empty string",
    "too_long": "a name, label or string value was over the limit",
    "bad_keyword": "a keyword such as Name or Desc gave no valid string",
    "expression_limit": "an expression was over the limits on work or depth",
    "series_limit": "the definition had more series than its limit",
    "future": "the job claims to have finished long after the poll",
    "no_type": "the ad had no MyType",
}
# name: (unit, description)
POLL_METRICS = {
    "poolstream.source.up": ("", "1 if the poll succeeded, 0 if it failed"),
    "poolstream.source.ads": ("ads", "Ads in the snapshot"),
    "poolstream.source.coverage": ("ratio", "The share of the daemons asked that answered"),
    "poolstream.values.dropped": ("values", "Values of the snapshot that gave no point, by reason"),
    "poolstream.series.duplicates": ("series", "Points that were labelled `duplicate` since their series was taken"),
    "poolstream.history.gaps": ("gaps", "Gaps that the poll found in the schedds' histories"),
    "poolstream.definitions.blind": ("definitions", "Definitions that need attributes which were not published"),
}


def _point(header: Header, name: str, value: int | float, **labels: str) -> Family:
    unit, description = POLL_METRICS[name]
    pairs = tuple(sorted({"source": header.source, **labels}.items()))
    return Family(Metric(name, "gauge", pairs, unit, "poolstream", "", description), [header.pool], [value])


def failed_poll(header: Header) -> list[Family]:
    return [_point(header, "poolstream.source.up", 0)]


def complete_poll(header: Header, summary: Summary, ad_count: int, drops: Counter[str], blind: int) -> list[Family]:
    asked = len(summary.answered) + len(summary.unanswered)
    return [
        _point(header, "poolstream.source.up", 1),
        _point(header, "poolstream.source.ads", ad_count),
        _point(header, "poolstream.source.coverage", len(summary.answered) / asked if asked else 1.0),
        _point(header, "poolstream.series.duplicates", drops["duplicate"]),
        _point(header, "poolstream.definitions.blind", blind),
        *([_point(header, "poolstream.history.gaps", len(summary.gaps))] if header.source.startswith(HISTORY) else []),
        *(_point(header, "poolstream.values.dropped", drops[reason], reason=reason) for reason in DROP_REASONS),
    ]
