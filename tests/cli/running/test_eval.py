import gzip
import re
import subprocess
from collections import Counter

import pytest

from tests.helpers import DATA, PROGRAM, ROOT, cli, evaluated, fault, write

FAULTS = DATA / "faults"
COUNT = '[ Name = strcat("Ads", MyType); Value = 1; Aggregate = "SUM"; TargetType = "Any" ]'
SCHEDD = 'MyType = "Scheduler"\nName = "ap1"\nTotalIdleJobs = 7\n'


def test_a_vanished_group_is_published_as_zero():
    case, expected = fault("15-stale-aggregate")
    points = evaluated("--defs", case / "site.metrics", case / "t0.ads", case / "t1.ads")
    for snapshot, time in {"t0": 1700000000, "t1": 1700000060}.items():
        assert {point["name"]: point["value"] for point in points if point["time"] == time} == expected[snapshot]


def test_rates_are_taken_for_each_daemon_before_they_are_summed():
    case, expected = fault("16-counter-reset")
    points = evaluated("--defs", case / "site.metrics", case / "t0.ads", case / "t1.ads")
    assert {f"{point['name']}_increase_in_60s": point["value"] * 60 for point in points} == pytest.approx(expected)
    assert [point["kind"] for point in points] == ["rate", "rate"]


def test_a_hash_comment_does_not_hide_a_files_definitions():
    points = evaluated("--defs", FAULTS / "19-definition-syntax/site.metrics", FAULTS / "15-stale-aggregate/t0.ads")
    assert [(point["name"], point["value"]) for point in points] == [("OwlCores", 6)]


def test_a_point_has_the_documented_keys_and_can_come_from_standard_input():
    [point, _] = evaluated(
        "--at", "2026-03-01T12:00:00+01:00", "--pool", "north", "--defs=builtin:gangliad", "-", stdin=SCHEDD
    )
    assert point.pop("definition") and point.pop("description")
    assert point == {
        "name": "TotalIdleJobs", "kind": "gauge", "value": 7, "time": 1772362800, "pool": "north", "machine": "ap1",
        "labels": {}, "unit": "jobs", "group": "HTCondor Schedd", "title": "",
    }  # fmt: skip


def test_files_with_no_time_are_still_one_snapshot_each(tmp_path):
    ads = write(tmp_path / "ads", SCHEDD)
    assert len({point["time"] for point in evaluated(ads, ads, ads)}) == 3


def test_a_file_that_goes_back_in_time_is_named(tmp_path):
    case = FAULTS / "15-stale-aggregate"
    result = cli("eval", "--defs", case / "site.metrics", case / "t1.ads", case / "t0.ads")
    assert "t0.ads: the snapshot of 2023-11-14T22:13:20Z is ignored: it is older" in result.stderr
    assert "owl" not in result.stdout


def test_what_gave_nothing_is_said(tmp_path):
    defs = write(tmp_path / "defs", '[ Name = "X"; Value = 1 / 0; TargetType = "Scheduler" ]')
    result = cli("eval", "--defs", defs, "-", stdin=SCHEDD)
    assert result.stdout == ""
    assert "no point in 1 case: the value was `error`" in result.stderr
    assert f"{defs}: none of its definitions gave a point" in result.stderr


def test_text_from_an_ad_cannot_drive_the_terminal():
    table = cli(
        "eval",
        "--defs=builtin:gangliad",
        "-",
        stdin='[ MyType = "Scheduler"; Name = "a\\033[2J\\nb"; TotalIdleJobs = 1 ]',
    ).stdout
    assert "a\\x1b[2J\\nb" in table and "\x1b" not in table


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["nowhere.ads"], 1, "nowhere.ads: No such file"),
        ([DATA], 1, "Is a directory"),
        (["--at", "yesterday", "-"], 2, "neither epoch seconds nor ISO 8601"),
        (["--at", "1700000000000", "-"], 2, "epoch times are in seconds"),
        (["--at=1", "--at=2", "-"], 2, "more --at times than files"),
        (["--defs", "builtin:ganglia", "-"], 2, "did you mean builtin:gangliad?"),
        (["--constraint", "Cpus >", "-"], 2, "the constraint 'Cpus >', at character 7"),
    ],
)
def test_mistakes(words, status, message):
    assert message in cli("eval", *words, stdin=SCHEDD, status=status).stderr


def test_any_text_can_be_printed_in_any_locale():
    ad = SCHEDD.replace("ap1", "Genève")
    assert "Gen\\xe8ve" in cli("eval", "-", stdin=ad, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_a_closed_pipe_is_no_crash():
    files = sorted((ROOT / "examples/recordings/north").iterdir())
    argv = [PROGRAM, "eval", "--verbosity=99", "--format=jsonl", *files]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.parametrize(
    "name",
    [
        "ospool-2026-status-any.ads",
        "htcondor-8.2-partitionable.ads",
        "cms-2014-glidein-slots.xml",
        "cms-2014-schedds.xml",
    ],
)
def test_other_peoples_ads(shared, tmp_path, name):
    path = shared / "data/public" / name
    types = Counter(re.findall(r'(?m)(?:^MyType = "|<a n="MyType"><s>)(\w+)', path.read_text()))
    packed = tmp_path / "ads.gz"
    packed.write_bytes(gzip.compress(path.read_bytes(), 1))
    points = evaluated("--defs", write(tmp_path / "count", COUNT), packed)
    assert {point["name"]: point["value"] for point in points} == {f"Ads{t}": count for t, count in types.items()}
    assert types


@pytest.mark.parametrize("name", ["gangliad-glideinwms.metrics", "gangliad-glideinwms-2021-hash-comments.metrics"])
def test_the_glideinwms_definitions(shared, name):
    ad = 'MyType = "glideresource"\nName = "{}"\nGLIDEIN_Site = "Elk"\nGlideClientMonitorGlideinsIdle = {}\n\n'
    points = evaluated("--defs", shared / "data/public" / name, "-", stdin=ad.format("a", 3) + ad.format("b", 4))
    assert [(p["name"], p["value"], p["group"]) for p in points] == [
        ("Elk_Glideins_Idle", 7, "Frontend metrics for Elk")
    ]


def test_the_htcondor_ce_definitions(shared):
    ad = SCHEDD + "RecentDaemonCoreDutyCycle = 0.25\n"
    points = evaluated("--defs", shared / "data/public/gangliad-htcondor-ce.metrics", "-", stdin=ad)
    assert {p["name"]: p["value"] for p in points} == {"SchedulerRecentDaemonCoreDutyCycle": 25, "Availability": 100}
