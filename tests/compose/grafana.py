"""A stand-in for Grafana's OpenSearch data source. It sends a real OpenSearch the searches that a panel stands for."""

import json
import re

from tests.services.prometheus import COMPOSE

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(COMPOSE.glob("grafana/dashboards/*.json"))}
_SECONDS = {"m": 60, "h": 3600, "d": 86400}


def seconds(duration):
    return int(duration[:-1]) * _SECONDS[duration[-1]]


def is_within_the_bucket_limit(target, shards):
    """The rule of the data source, from 2.34.2. `shards` is the most primary shards that any one index has."""
    buckets = target["bucketAggs"]
    if not any(b["type"] == "date_histogram" and b["settings"]["interval"] == "auto" for b in buckets):
        return True
    terms = 1
    for bucket in buckets:
        if bucket["type"] == "terms":
            size = int(bucket["settings"]["size"])
            assert size > 0  # 0 stands for the data source's own default
            terms *= size if shards == 1 else shards * (int(1.5 * size) + 10)
    budget = 65535 * 90 // 100
    return budget // terms >= 20  # the fewest steps in time that it will draw


def _metric(metric):
    if metric["type"] == "bucket_script":
        paths = {variable["name"]: variable["pipelineAgg"] for variable in metric["pipelineVariables"]}
        return {"bucket_script": {"buckets_path": paths, **metric["settings"]}}
    return {metric["type"]: {"field": metric["field"], **metric.get("settings", {})}}


def _aggregations(target, step):
    inner = {metric["id"]: _metric(metric) for metric in target["metrics"] if metric["type"] != "count"}
    for bucket in reversed(target["bucketAggs"]):
        settings, body = bucket["settings"], {"field": bucket["field"]}
        body["min_doc_count"] = int(settings["min_doc_count"])
        if bucket["type"] == "terms":
            order = settings["orderBy"]
            body |= {"size": int(settings["size"]), "missing": settings["missing"], "order": {order: settings["order"]}}
            inner = {m["id"]: _metric(m | {"settings": {}}) for m in target["metrics"] if m["id"] == order} | inner
        else:
            body["fixed_interval"] = f"{step}s"
        inner = {bucket["id"]: {bucket["type"]: body, "aggs": inner}}
    return inner


def _rows(found, buckets, metrics, keys=()):
    if not buckets:
        yield (
            keys,
            [found["doc_count"] if m["type"] == "count" else found.get(m["id"], {}).get("value") for m in metrics],
        )
        return
    for bucket in found[buckets[0]["id"]]["buckets"]:
        yield from _rows(bucket, buckets[1:], metrics, (*keys, bucket["key"]))


class Dashboard:
    """Each variable has the value that is given, or else the one that it opens with."""

    def __init__(self, name, opensearch, prefix, now, **chosen):
        self.board, self._opensearch, self._prefix, self._now = BOARDS[name], opensearch, prefix, now
        self._span, self._values, self.options = seconds(self.board["time"]["from"].removeprefix("now-")), {}, {}
        for variable in self.board["templating"]["list"][1:]:
            asked, name = json.loads(variable["query"]), variable["name"]
            found = self._search(asked["query"], {"1": {"terms": {"field": asked["field"], "size": asked["size"]}}})
            self.options[name] = sorted(bucket["key"] for bucket in found["1"]["buckets"])
            assert self.options[name], f"the variable {name} has no values"
            escaped = re.sub(r'([!*+\-=<>\s&|()\[\]{}^~?:\\/"])', r"\\\1", chosen.get(name, self.options[name][0]))
            self._values[name] = escaped if name in chosen else variable.get("allValue", escaped)

    def _search(self, query, aggregations, span=None):
        query = re.sub(r"\$\{(\w+):lucene\}", lambda match: self._values[match[1]], query)
        times = {"gte": (self._now - (span or self._span)) * 1000, "lte": self._now * 1000, "format": "epoch_millis"}
        filters = [{"range": {"@timestamp": times}}, {"query_string": {"query": query, "analyze_wildcard": True}}]
        body = {"size": 0, "query": {"bool": {"filter": filters}}, "aggs": aggregations}
        reply = self._opensearch.call("POST", f"{self._prefix}-*/_search", body)
        assert not reply["_shards"]["failed"], reply["_shards"]
        return reply["aggregations"]

    def panel(self, title):
        (panel,) = (panel for panel in self.board["panels"] if panel["title"] == title)
        return panel

    def rows(self, panel, target, step=None):
        """Each innermost bucket's keys, and the values of the metrics that are shown."""
        aggregations = _aggregations(target, step or seconds(panel.get("interval", "1m")))
        found = self._search(target["query"], aggregations, "timeFrom" in panel and seconds(panel["timeFrom"]))
        return list(_rows(found, target["bucketAggs"], [m for m in target["metrics"] if not m.get("hide")]))

    def chart(self, title, step=None):
        """Each line's values, by its name and then by epoch seconds."""
        lines, panel = {}, self.panel(title)
        for target in panel["targets"]:
            for (*terms, time), (value,) in self.rows(panel, target, step):
                if value is not None:
                    lines.setdefault(" ".join(terms) or target["alias"], {})[time // 1000] = value
        return lines

    def stat(self, title):
        (across,) = self.panel(title)["options"]["reduceOptions"]["calcs"]
        return {"sum": sum, "min": min}[across](line[max(line)] for line in self.chart(title).values())

    def table(self, title):
        panel = self.panel(title)
        headings = panel["transformations"][0]["options"]["renameByName"].values()
        return [
            dict(zip(headings, (*keys, *values), strict=True)) for keys, values in self.rows(panel, *panel["targets"])
        ]
