"""`poolstream top`: its layout, the live view on a pseudo-terminal, a real pool, and the real bus."""

import json
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import pytest

from poolstream.cli.viewing.target import Target
from poolstream.core.errors import SetupError
from poolstream.core.kafka.records import Record
from poolstream.views.site.model import Overview, PoolTotals
from poolstream.views.site.text import Screen
from tests.helpers import DATA, RECORDINGS, ROOT, cli, loaded, snapshot, write
from tests.services.process import free_port, wait_for
from tests.services.site import Site
from tests.views import (
    HOSTILE,
    PACKS,
    T,
    Terminal,
    access_point,
    cores,
    group,
    marked,
    north,
    south,
    submitter,
    top_json,
    view_of,
)


@pytest.fixture(scope="module")
def large():
    def pool(number):
        names = [f"submit-{number}-{n}.a-long-department-name.example.org" for n in range(5)]
        ads = [access_point(name, T, 54321, 65432, 1234) for name in names]
        ads += [
            submitter(f"宽group{number}{HOSTILE}{n}.bob", name, T, 54321, 65432, 1234) for n, name in enumerate(names)
        ]
        return snapshot(T - 900 * (number == 3), [*cores(123456, 7890), *ads], pool=f"pool-{number}")

    return view_of(*map(pool, range(12)), pools=["never-heard"])


@pytest.mark.parametrize("size", [(80, 22), (100, 30), (200, 60), (40, 10), (5, 1)])
def test_a_large_site_fits_any_screen(large, size):
    lines = Screen(large, size[0]).lines(size[1])
    assert len(lines) == size[1] and max(line.cell_len for line in lines) <= size[0]
    text = "\n".join(line.plain for line in lines)
    assert "\x1b" not in text
    if size[0] >= 80:  # no figure is cut short, and what is left out is said
        assert re.search(r"site, 11 of 13 .*1,444,806\+ +1,358,016\+ .* 2,987,655\+ +3,598,760\+ +67,870\+", text)
        assert re.search(r"GROUP\S* \d+ of 55", text) and re.search(r"DAEMON\S* \d+ of 60", text)


def test_zero_unknown_partial_and_stale_differ_in_plain_text():
    view = view_of(north(T), south(T - 600), snapshot(T, cores(0, 0), pool="west"), pools=["north", "south", "east"])
    rows = {line.plain.split()[0]: line.plain.split()[1:] for line in Screen(view, 80).lines()[1:6]}
    assert rows["east"] == ["?"] * 8
    assert rows["south"] == ["(10m)", "(16)", "(7)", "(9)", "(0)", "(3)", "(0)", "(0)"]
    assert rows["west"] == ["0s", *"0" * 7]
    assert rows["site,"] == ["2", "of", "4", "0s", "8+", "6+", "2+", "0+", "10+", "5+", "1+"]


@pytest.mark.parametrize(("quota", "shown"), [(0.25, "0.3"), (0.15, "0.2"), (1234.04, "1,234")])
def test_a_half_is_rounded_up_as_on_the_page(quota, shown):
    view = view_of(snapshot(T, [*cores(1, 0), group("cms") | {"EffectiveQuota": quota}]))
    assert ["cms", "1", shown, "1"] in [line.plain.split() for line in Screen(view, 80).lines()]


@pytest.fixture
def recorded(tmp_path):
    return write(tmp_path / "site.toml", f'[pools.north]\nfiles = ["{RECORDINGS}"]')


def test_the_live_view_fills_the_terminal_follows_its_size_and_gives_it_back(recorded):
    with Terminal(recorded) as terminal:
        lines = terminal.shows("DAEMON")
        assert len(lines) == 24 and set(map(len, lines)) == {80} and b"\x1b[34m" in terminal.output
        terminal.resize(120, 9)
        assert set(map(len, terminal.shows("GROUP, 1 of"))) == {120}
        terminal.press(b"j" * 50)
        terminal.shows("DEFRAG@cm")
        terminal.child.send_signal(signal.SIGTSTP)
        terminal.wait_for(terminal.is_restored)
        terminal.wait_for(lambda: terminal.child.send_signal(signal.SIGCONT) or not terminal.is_restored())
        terminal.press(b"q")
        assert terminal.ends() == 0


def test_with_no_color_or_unicode_it_is_plain_and_ctrl_c_ends_it(recorded):
    with Terminal(recorded, NO_COLOR="1", PYTHONIOENCODING="ascii") as terminal:
        terminal.shows(r"##\.\.")
        terminal.press(b"\x03")
        assert terminal.ends() == 0
        assert set(re.findall(rb"\x1b\[([\d;]*)m", terminal.output)) <= {b"0", b"1", b"2", b"7"}
        assert terminal.output.isascii() and b"\\u" not in terminal.output


def test_a_collector_that_is_not_there_is_an_error_said_once():
    port = free_port()
    with Terminal(f"127.0.0.1:{port}") as terminal:
        assert terminal.ends() == 1
        assert terminal.output.rpartition(b"\x1b[?1049l")[2].count(b"nothing listens on port %d" % port) == 1


def test_in_a_pipe_it_prints_once_on_the_base_install(recorded):
    lacking = "faust aiokafka httpx plotly networkx grpc opentelemetry".split()
    code = f"import sys; sys.modules.update(dict.fromkeys({lacking})); from poolstream.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "top", recorded], capture_output=True, env={"FORCE_COLOR": "1"})
    assert (done.returncode, done.stderr) == (0, b"") and b"\x1b" not in done.stdout
    assert re.search(rb"(?m)^north +0s +16 ", done.stdout)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "name a collector"),
        ({"target": "site.toml"}, "site.toml: No such file"),
        ({"target": "site.toml", "catalogs": ("localhost",)}, "--catalog is for use with no config"),
        ({"target": "localhost", "pools": ("north",)}, "--pool picks among the pools of a config"),
        ({"target": "http://localhost:9097"}, "use --catalog"),
        ({"catalogs": ("localhost:port",)}, "--catalog: expected HOST"),
    ],
)
def test_a_mistake_is_named(given, message):
    nothing = {"target": None, "pools": (), "catalogs": (), "workflows": (), "interval": None, "token_file": None}
    with pytest.raises(SetupError, match=message):
        Target(**nothing | given).config()


def test_the_manual_names_each_key_of_the_json_and_each_metric_of_the_pack():
    metrics = [definition.constant_text("Name") for definition in loaded(["builtin:view"]).definitions]
    names = [*Overview.__struct_fields__, *PoolTotals.__struct_fields__[1:], *metrics]
    assert [name for name in names if f"`{name}`" not in (ROOT / "docs/viewing.md").read_text()] == []


def test_only_what_is_named_is_polled():
    [(name, pool)] = Target("cm1.example.org:9619, cm2", (), (), (), None, None).config().pools.items()
    assert (name, pool.collectors) == ("cm1.example.org", ["cm1.example.org:9619", "cm2"])
    assert (pool.catalogs, pool.schedds, pool.workflows) == (None, None, None)
    [pool] = Target(None, (), ("a", "b:1", "https://c/d"), (), None, None).config().pools.values()
    assert pool.catalogs.endpoints == ["http://a:9097", "http://b:1", "https://c/d"] and not pool.collectors


def test_a_real_pool_shows_as_its_own_tools_have_it(condor, empty_queue, tmp_path):
    sleep = (
        "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nrequest_memory = 64\nrequest_disk = 9"
    )
    condor.submit(f"{sleep}\naccounting_group = production\nrequest_cpus = 3\nqueue 2\nrequest_cpus = 99\nqueue\n")
    condor.submit(f"{sleep}\naccounting_group = analysis\nqueue\nhold = true\nqueue 2\n", "bob")
    status = partial(condor.run, "condor_status")

    def by_state():
        found = Counter()
        for state, cpus in map(str.split, status("-af", "State", "Cpus").splitlines()):
            found[state] += int(cpus)
        return found

    totals = partial(status, "-schedd", "-af", "TotalRunningJobs", "TotalIdleJobs", "TotalHeldJobs")
    wait_for(lambda: by_state() == {"Claimed": 7, "Unclaimed": 9} and totals() == "3 1 2\n", "the jobs to start")
    config = f"""
        [producer]
        state_folder = "state"
        [definitions]
        paths = ["builtin:gangliad"]
        [pools.north]
        collectors = ["{condor.address}"]
        schedds = {{}}
        workflows.folders = ["{DATA / "invented-grid"}"]
    """
    for view in (top_json(condor.address), top_json(write(tmp_path / "site.toml", config))):
        assert (marked(view["site"]["cores_by_state"]), marked(view["site"]["jobs"])) == ("7 9", "3 1 2")
        assert {g["name"]: marked(g["jobs"]) for g in view["groups"]} == {"production": "2 1 0", "analysis": "1 0 2"}
        assert {"schedd", "negotiator"} <= {daemon["kind"] for daemon in view["daemons"] if not daemon["troubles"]}
        assert view["notes"] == [] and view["manager_count"] is None
    assert [source["source"] for source in view["sources"]] == ["collector", "queue", "workflows"]
    assert [path.name for path in tmp_path.iterdir()] == ["site.toml"]
    condor.run("condor_rm", "-all")


def test_the_bus_shows_all_pools_live_and_over_a_period_outside_any_group(kafka, unique, tmp_path):
    now = int(time.time()) // 60 * 60
    pools = {name: {"collectors": ["127.0.0.1:9"], "interval": 120} for name in ("north", "west")}  # never polled
    with Site(tmp_path, unique, kafka, definitions={"paths": PACKS}, pools=pools) as site:
        site.start("stream")
        site.publish(*(pool(now - age) for age in (240, 120) for pool in (north, south)))
        with Terminal(site.config) as terminal:
            terminal.shows(r"site, 2 of 3 +\w+ +24\+ +13\+ +11\+ +0\+ +13\+ +5\+ +1\+")
            site.publish(snapshot(now, cores(100, 0), pool="west"))
            terminal.shows(r"site, 3 of 3 +\w+ +124 +113 +11 +0 +13 +5 +1")
            terminal.press(b"q")
            assert terminal.ends() == 0
        site.send(Record(b"south/collector", [], b"rubbish"), "metrics")
        view = json.loads(site.cli("top", "--format=json", "--pool=south").stdout)
        assert [(pool["name"], marked(pool["cores"])) for pool in view["pools"]] == [("south", "16")]
        assert "can't be read, and are left out: 1" in view["notes"][0]["text"]
        summary = cli("report", site.config, "--from=1h", f"--to={now - 100}", "-o", tmp_path / "page.html").stdout
        assert re.search(r"site, 2 of 3 +20s +24\+", summary) and (tmp_path / "page.html").exists()
        assert kafka.groups(unique) == {f"{unique}.stream"}
