import json

import pytest

from poolstream.core.errors import SetupError
from tests.helpers import cli_here, evaluated, fault, loaded, schedd, write


def test_prometheus_labels_may_be_a_record():
    folder, expected = fault("30-labels-as-record")
    points = evaluated("--defs", folder / "site.metrics", folder / "schedds.ads")
    assert [{"labels": point["labels"], "value": point["value"]} for point in points] == expected["Waiting"]


def test_a_record_of_labels_reads_the_ad_and_leaves_out_what_it_lacks(tmp_path):
    text = """[ Name = "N"; Aggregate = "COUNT"; TargetType = "Scheduler"; PrometheusLabels = [site = site; n = 1.5] ]
        [ Name = "All"; Aggregate = "COUNT"; AggregateGroup = "all"; TargetType = "Scheduler";
          PrometheusLabels = [site = site] ]"""
    path = write(tmp_path / "own", text)
    ads = write(tmp_path / "ads", json.dumps([schedd("a", Site='x",y'), schedd("b", Site="unknown"), schedd("c")]))
    assert sorted((p["name"], p["value"], sorted(p["labels"].items())) for p in evaluated("--defs", path, ads)) == [
        ("All", 3, [("site", 'x",y')]),
        ("N", 1, [("n", "1.5")]),
        ("N", 1, [("n", "1.5"), ("site", "unknown")]),
        ("N", 1, [("n", "1.5"), ("site", 'x",y')]),
    ]
    assert "COUNT" in cli_here("defs", "explain", "--defs", path, "N", ads).stdout


def test_a_record_of_labels_cannot_have_a_reserved_name(tmp_path):
    path = write(tmp_path / "own", '[ Name = "N"; TargetType = "Scheduler"; PrometheusLabels = [duplicate = 1] ]')
    with pytest.raises(SetupError, match="'duplicate' is reserved"):
        loaded([path])
