"""`doctor` counts whole polls in its estimate, and says where an archive gets none."""

import json

import pytest

from poolstream.cli.checks.doctor import volume
from poolstream.cli.checks.doctor.examination import examine
from poolstream.cli.checks.doctor.volume import PollKind, polls_by_kind
from tests.services.process import free_port
from tests.services.site import write_config


@pytest.fixture
def report(tmp_path, capsys):
    def run(pool, **tables):
        examine(str(write_config(tmp_path / "site.toml", {"pools.north": pool} | tables)), (), True, 100, as_json=True)
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("intervals", "kinds"),
    [
        ((60, None, 900), {(False, True): 96, (False, False): 1344}),
        ((60, 900, 900), {(True, True): 96, (False, False): 1344}),
        ((60, 3600, 900), {(True, True): 24, (False, True): 72, (False, False): 1344}),
        ((60, 300, 900), {(True, True): 96, (True, False): 192, (False, False): 1152}),
        ((300, 60, None), {(True, True): 288}),
        ((300, 2 * 86400, None), {(True, True): 0.5, (False, True): 287.5}),
    ],
)
def test_a_days_polls_are_counted_by_kind(intervals, kinds):
    assert polls_by_kind(*intervals) == pytest.approx({PollKind(*kind): count for kind, count in kinds.items()})


def test_the_estimate_counts_a_whole_poll_for_each_whole_interval(condor, report):
    slots = [f'MyType = "Machine"\nName = "s{n}@ep1"\nNoise = "{hash(n / 7):x}{n**40:x}"' for n in range(300)]
    with condor.scratch_collector() as scratch:
        scratch.advertise("\n\n".join(slots))
        pool = {"collectors": [scratch.address]}
        never = report(pool)["estimate"]
        hourly = report(pool | {"whole_interval": "1h"})["estimate"]
        always = report(pool | {"whole_interval": "1m"})["estimate"]

    def raw_bytes(estimate):
        return estimate["kafka"]["parts"]["raw"]["gb_per_day"]

    assert raw_bytes(always) > 2 * raw_bytes(never)
    assert raw_bytes(hourly) == pytest.approx((raw_bytes(always) + 59 * raw_bytes(never)) / 60, rel=0.15)
    projected_bytes = hourly["archive"]["parts"]["projected_ads"]["gb_per_day"] * 1e9
    assert projected_bytes == pytest.approx((1440 - 24) * 300 * volume.ARCHIVE_BYTES_PER_PROJECTED_AD)
    whole_bytes = always["archive"]["parts"]["whole_ads"]["gb_per_day"] * 1e9
    assert whole_bytes == pytest.approx(1440 * 300 * volume.ARCHIVE_BYTES_PER_WHOLE_AD, rel=0.01)


@pytest.mark.parametrize(
    ("pool", "keys"),
    [
        ({"schedds": {}}, ["whole_interval", "schedds.whole_interval"]),
        ({"whole_interval": "15m", "schedds": {"whole_interval": "1h"}}, []),
        ({"attributes": "all", "schedds": {}}, []),
        ({"whole_interval": "15m", "history_files": {"ap1": "history"}}, ["attributes"]),
    ],
)
def test_an_archive_that_gets_no_whole_ads_is_a_warning(report, pool, keys):
    checks = report(pool | {"collectors": [f"127.0.0.1:{free_port()}"]}, **{"sinks.archive": {"path": "archive"}})
    fixes = [check["fix"] for check in checks["checks"] if "the archive gets no whole" in check["message"]]
    assert [fix.split()[1] for fix in fixes] == [f"pools.north.{key}" for key in keys]
