"""`poolstream init`, on HTCondor configs that HTCondor's own library reads."""

import re

import pytest

from poolstream.core.config.loading import load_config
from tests.helpers import cli, write

PACKS = ["builtin:htcondor", "builtin:cctools", "builtin:view"]
IDLE = '[ Name = "Idle"; Value = TotalIdleJobs; TargetType = "Scheduler" ]'


@pytest.fixture
def init(tmp_path):
    def run(condor_config, *options, status=0):
        env = {"CONDOR_CONFIG": str(write(tmp_path / "condor_config", f"ETC = {tmp_path}\n{condor_config}"))}
        said = cli("init", tmp_path / "site.toml", *options, env=env, status=status).stderr
        return None if status else load_config(str(tmp_path / "site.toml")), said

    return run


def test_it_takes_over_a_gangliad_and_says_what_it_could_not(tmp_path, init):
    write(tmp_path / 'our "own" é/site', IDLE)
    config, said = init("""
CONDOR_HOST = cm1.example.org
COLLECTOR_HOST = $(CONDOR_HOST), cm2.example.org:9620?sock=collector
COLLECTOR_PORT = 9619
GANGLIAD_METRICS_CONFIG_DIR = $(ETC)/our "own" é
GANGLIAD_VERBOSITY = 1
GANGLIAD.GANGLIAD_VERBOSITY = 2
gangliad_interval = 2 * 60
GANGLIAD_REQUIREMENTS = regexp("^ep\\\\d", Machine) || \\
    Name == "it's"
GANGLIAD_PER_EXECUTE_NODE_METRICS = False
GANGLIAD_DEFAULT_CLUSTER = "Grid"
""")
    [(name, pool)] = config.pools.items()
    assert (name, pool.interval) == ("cm1.example.org", 120) and pool.schedds
    assert pool.collectors == ["cm1.example.org:9619", "cm2.example.org:9620?sock=collector"]
    settings = config.definitions
    assert settings.paths == [*PACKS, str(tmp_path / 'our "own" é')]
    assert (settings.verbosity, settings.per_node) == (2, False)
    assert settings.constraint == 'regexp("^ep\\\\d", Machine) || Name == "it\'s"'
    assert len(re.findall("(?m)^took ", said)) == 6
    assert re.findall(r"did not take (\w+)", said) == ["GANGLIAD_DEFAULT_CLUSTER"]


def test_what_is_wrong_in_a_gangliad_is_left_out_with_its_reason(tmp_path, init):
    write(tmp_path / "ganglia.d/site", '\n[ Name = "Idle" ]')
    config, said = init("""
MONITOR_MULTIPLE_COLLECTORS = ce 1/ce1.example.org:9619
COLLECTOR_HOST = cm.example.org
GANGLIAD_METRICS_CONFIG_DIR = $(ETC)/ganglia.d
GANGLIAD_INTERVAL = often
GANGLIAD_REQUIREMENTS = (Cpus >
""")
    assert config.definitions.paths == PACKS and not config.definitions.constraint
    assert config.pools["cm.example.org"].interval == 60
    left = re.findall(r"did not take (\w+)", said)
    assert left == [
        "MONITOR_MULTIPLE_COLLECTORS",
        "GANGLIAD_INTERVAL",
        "GANGLIAD_REQUIREMENTS",
        "GANGLIAD_METRICS_CONFIG_DIR",
    ]
    assert "ganglia.d/site:2" in said


def test_each_monitored_collector_is_a_pool_and_the_stock_folder_is_no_gangliad(tmp_path, init):
    write(tmp_path / "ganglia.d/00_default_metrics", IDLE)
    config, said = init("""
MONITOR_MULTIPLE_COLLECTORS = ce1/ce1.example.org:9619, ce.2/ce2.example.org:9619
GANGLIAD_METRICS_CONFIG_DIR = $(ETC)/ganglia.d
""")
    found = {name: pool.collectors for name, pool in config.pools.items()}
    assert found == {"ce1": ["ce1.example.org:9619"], "ce.2": ["ce2.example.org:9619"]}
    assert config.definitions.paths == PACKS and "no sign" in said


@pytest.mark.parametrize(
    ("hosts", "cause"), [("", "no COLLECTOR_HOST"), ("cm  # ours", "a # after a value"), ('"cm"', "is not HOST")]
)
def test_without_a_usable_collector_it_writes_nothing(tmp_path, init, hosts, cause):
    assert cause in init(f"COLLECTOR_HOST = {hosts}\n", status=2)[1] and not (tmp_path / "site.toml").exists()


def test_it_overwrites_only_when_asked_and_each_comment_can_be_switched_on(tmp_path, init):
    path = write(tmp_path / "site.toml", "mine")
    assert "--force" in init("COLLECTOR_HOST = cm", status=2)[1] and path.read_text() == "mine"
    config, _ = init("", "--force", "--collector=a,b", "--pool=north", "--kafka=k:9092", "--otlp=http://o:4318")
    assert (config.pools["north"].collectors, config.kafka.brokers) == (["a", "b"], ["k:9092"])
    assert config.sinks.configured() == ["archive", "otlp"]
    assert (config.pools["north"].whole_interval, config.pools["north"].schedds.whole_interval) == (900, 3600)

    path.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", path.read_text()))
    everything = load_config(str(path))
    pool = everything.pools["north"]
    assert pool.token and pool.catalogs and pool.workflows and pool.schedds.exclude
    assert everything.kafka.sasl and everything.sinks.opensearch.password and everything.definitions.constraint
