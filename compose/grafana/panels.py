"""Grafana's panels, variables and dashboards, as JSON."""

import json
from string import ascii_uppercase

from compose.grafana.queries import DATASOURCE, Json, of, points, target

COVERAGE = "share that answered"
_COLOURS = {"claimed": "green", "running": "green", "succeeded": "green", "free": "blue", "idle": "yellow"}
_COLOURS |= {"waiting": "light-blue", "stranded": "orange", "held": "orange", "failed": "red", "removed": "purple"}
_COLOURS |= {"unhealthy": "red"}


def _override(name: str, **properties: object) -> Json:
    settings = [{"id": key.replace("__", "."), "value": value} for key, value in properties.items()]
    return {"matcher": {"id": "byName", "options": name}, "properties": settings}


def _panel(kind: str, title: str, note: str, targets: list[Json], defaults: Json, overrides: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": note,
        "datasource": DATASOURCE,
        "targets": [query | {"refId": letter} for query, letter in zip(targets, ascii_uppercase)],
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
        "gridPos": {"w": 12, "h": 8},
    }


def coverage(source: str, pool: str) -> Json:
    """For a chart of aggregates: a mark wherever they are partial."""
    partial = points("poolstream.source.coverage", f"source:{source}", pool, "value:[0 TO 1}")
    return target(partial, [of("min")], alias=COVERAGE)


def chart(title: str, note: str, *targets: Json, unit: str = "short", style: str = "lines", step: str = "1m") -> Json:
    """`style` is lines, stack or bars. `step` is the narrowest bucket."""
    drawing = {
        "drawStyle": "bars" if style == "bars" else "line",
        "fillOpacity": 0 if style == "lines" else 60,
        "stacking": {"mode": "none" if style == "lines" else "normal"},
        "spanNulls": 360_000,  # a source that is polled less often than the step is no gap
    }
    names = [query["alias"] for query in targets]
    overrides = [
        _override(name, color={"mode": "fixed", "fixedColor": _COLOURS[name]}) for name in names if name in _COLOURS
    ]
    if COVERAGE in names:
        marks = {"custom__drawStyle": "points", "custom__pointSize": 9, "custom__stacking": {"mode": "none"}}
        red = {"mode": "fixed", "fixedColor": "red"}
        overrides.append(
            _override(COVERAGE, unit="percentunit", max=1, color=red, custom__axisPlacement="right", **marks)
        )
        note += " A red dot marks a poll that some did not answer: the numbers there are too low."
    panel = _panel(
        "timeseries", title, note.strip(), list(targets), {"unit": unit, "min": 0, "custom": drawing}, overrides
    )
    return panel | {"interval": step, "maxDataPoints": 200, "options": {"tooltip": {"mode": "multi", "sort": "desc"}}}


def now(title: str, note: str, *targets: Json, across: str = "sum", unit: str = "locale") -> Json:
    """One number from each series' newest value. A series with none in ten minutes is left out."""
    defaults: Json = {"unit": unit, "decimals": 0, "color": {"mode": "fixed", "fixedColor": "text"}}
    if unit == "percentunit":
        steps = [{"color": "red", "value": None}, {"color": "green", "value": 1}]
        defaults |= {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}}
    return _panel("stat", title, note, list(targets), defaults, []) | {
        "gridPos": {"w": 4, "h": 4},
        "interval": "1m",
        "timeFrom": "10m",
        "hideTimeOverride": True,
        "transformations": [{"id": "reduce", "options": {"mode": "seriesToRows", "reducers": ["lastNotNull"]}}],
        "options": {"reduceOptions": {"calcs": [across]}, "graphMode": "none"},
    }


def table(title: str, note: str, query: str, by: str, columns: dict[str, Json], top: int = 25, last: str = "") -> Json:
    """A column may have a `unit`. With `last`, the table covers that long, whatever the dashboard does."""
    metrics = [{key: value for key, value in column.items() if key != "unit"} for column in columns.values()]
    names = {field: field.rpartition(".")[2] for field in by.split()}
    for heading, metric in zip(columns, metrics):
        function = {"count": "Count", "avg": "Average"}.get(metric["type"], metric["type"].title())
        is_alone = sum(other["type"] == metric["type"] for other in metrics) == 1
        names[function if is_alone else f"{function} {metric['field']}"] = heading  # as the data source names it
    units = [_override(heading, unit=column["unit"]) for heading, column in columns.items() if "unit" in column]
    arranged = {"renameByName": names, "indexByName": {name: place for place, name in enumerate(names)}}
    panel = _panel("table", title, note, [target(query, metrics, by, top, timed=False)], {}, units)
    return panel | {"transformations": [{"id": "organize", "options": arranged}]} | ({"timeFrom": last} if last else {})


def variable(name: str, field: str, query: str, many: bool = False) -> Json:
    return {
        "type": "query",
        "name": name,
        "datasource": DATASOURCE,
        "query": json.dumps({"find": "terms", "field": field, "query": query, "size": 1000}),
        "refresh": 2,  # when the time range changes
        "sort": 1,
    } | ({"multi": True, "includeAll": True, "allValue": "*", "current": {"value": "$__all"}} if many else {})


def dashboard(name: str, variables: list[Json], *panels: Json) -> Json:
    """Panels flow from left to right, and a row is of one height."""
    x = y = height = 0
    for number, panel in enumerate(panels, 1):
        place = panel["gridPos"]
        if x + place["w"] > 24 or place["h"] != height:
            x = 0
            y = y + height
            height = place["h"]
        panel |= {"id": number, "gridPos": place | {"x": x, "y": y}}
        x += place["w"]
    source = {"type": "datasource", "name": "datasource", "query": DATASOURCE["type"]}
    return {
        "uid": f"poolstream-{name}",
        "title": f"poolstream: {name}",
        "tags": ["poolstream"],
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "1m",
        "graphTooltip": 1,
        "links": [{"type": "dashboards", "tags": ["poolstream"], "keepTime": True}],
        "templating": {"list": [source, *variables]},
        "panels": list(panels),
    }
