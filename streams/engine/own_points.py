"""The points that the engine gives about each poll. Like all others, they depend on the log alone."""

from collections import Counter

import msgspec

from poolstream.core.points import BLIND_DEFINITIONS, SOURCE_UP, Family, Metric
from poolstream.core.raw import EPOCHS, Header, Summary
from poolstream.core.registry import source_type_of, source_types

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
    "impossible": "a finished job had a value that can't be true, which its document's figures leave out",
    "oversized": "the value was taken out, as its ad was too large for a message",
    "no_type": "the ad had no MyType",
}
# name: (unit, description)
POLL_METRICS = {
    SOURCE_UP: ("", "1 if the poll succeeded, 0 if it failed"),
    "poolstream.source.ads": ("ads", "Ads in the snapshot"),
    "poolstream.source.coverage": ("ratio", "The share of the daemons asked that answered"),
    "poolstream.values.dropped": ("values", "Values of the snapshot that gave no point, by reason"),
    "poolstream.series.duplicates": ("series", "Points that were labelled `duplicate` since their series was taken"),
    "poolstream.history.gaps": ("gaps", "Gaps that the poll found in the schedds' histories"),
    "poolstream.epochs.gaps": ("gaps", "Gaps that the poll found in the schedds' epoch histories"),
    BLIND_DEFINITIONS: ("definitions", "Definitions that need attributes which were not published"),
}
for _daemon in filter(None, (source_type.asks for source_type in source_types())):
    POLL_METRICS[f"poolstream.{_daemon}.up"] = "", f"1 if the {_daemon} answered the poll, 0 if it did not"


def _point(header: Header, name: str, value: int | float, **labels: str) -> Family:
    unit, description = POLL_METRICS[name]
    pairs = tuple(sorted({"source": header.source, **labels}.items()))
    metric = Metric(name, "gauge", pairs, unit=unit, group="poolstream", description=description)
    return Family(metric, machines=[header.pool], values=[value])


def failed_poll(header: Header) -> list[Family]:
    return [_point(header, SOURCE_UP, 0)]


def complete_poll(header: Header, summary: Summary, ad_count: int, drops: Counter[str], blind: int) -> list[Family]:
    """Return the points about a poll that succeeded and arrived whole."""
    asked = len(summary.answered) + len(summary.unanswered)
    families = [
        _point(header, SOURCE_UP, 1),
        _point(header, "poolstream.source.ads", ad_count),
        _point(header, "poolstream.source.coverage", len(summary.answered) / asked if asked else 1.0),
        _point(header, "poolstream.series.duplicates", drops["duplicate"]),
        _point(header, BLIND_DEFINITIONS, blind),
    ]
    source_type = source_type_of(header.source)
    if header.source.partition("@")[0] == EPOCHS:
        families.append(_point(header, "poolstream.epochs.gaps", len(summary.epoch_gaps)))
    elif source_type and source_type.gives_events:
        families.append(_point(header, "poolstream.history.gaps", len(summary.gaps)))
    for reason in DROP_REASONS:
        families.append(_point(header, "poolstream.values.dropped", drops[reason], reason=reason))
    return families


class AskedDaemons:
    """The `up` series of the schedds or catalogs that one source asks."""

    def __init__(self, horizon: int) -> None:
        self._horizon = horizon
        self._last_asked: dict[str, int] = {}

    def points(self, header: Header, summary: Summary) -> list[Family]:
        """Return a point for each daemon that a poll asked, and a stale marker for each that it has stopped asking."""
        source_type = source_type_of(header.source)
        # The kind of daemon is both the label of its `up` metric and part of that metric's name.
        daemon = source_type.asks if source_type else None
        if daemon is None:
            return []

        def up(name: str, value: int) -> Family:
            return _point(header, f"poolstream.{daemon}.up", value, **{daemon: name})

        values = dict.fromkeys(summary.answered, 1) | dict.fromkeys(summary.unanswered, 0)
        families = [up(name, value) for name, value in values.items()]
        for name in values:
            self._last_asked[name] = max(header.time, self._last_asked.get(name, 0))

        for name, time in sorted(self._last_asked.items()):
            if time < header.time - self._horizon:  # a restarted worker would not know of it
                del self._last_asked[name]
            elif time < header.time and summary.error is None:  # a failed poll may not have learnt whom to ask
                del self._last_asked[name]
                families.append(msgspec.structs.replace(up(name, 0), ended=True))
        return families
