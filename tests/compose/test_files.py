"""What can be checked of the deployment's files with no Docker engine and no systemd running."""

import json
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import click
import pytest

from compose.demo.feed import feed
from compose.demo.workflows import EVERY, KEPT, write_runs
from poolstream.cli.main import poolstream
from poolstream.core.config.loading import load_config
from tests.helpers import PROGRAM, ROOT
from tests.services import fetch
from tests.services.deployments import in_compose, under_systemd
from tests.services.prometheus import COMPOSE, replaced


@pytest.fixture(scope="module")
def services():
    try:
        program = next(path for path in fetch.docker_compose().rglob("docker-compose") if path.is_file())
    except fetch.Unavailable as reason:
        pytest.skip(str(reason))
    result = subprocess.run([program, "config", "--format=json"], cwd=COMPOSE, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_ports_are_on_loopback_and_mounts_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", ()) if mount["type"] == "bind"]
    assert mounts and all(Path(mount["source"]).exists() and mount["read_only"] for mount in mounts)


def test_whatever_keeps_running_has_a_health_check(services):
    assert all(("healthcheck" in service) == (service["restart"] != "no") for service in services.values())


def test_images_are_pinned_and_to_the_tested_versions(services):
    texts = [(COMPOSE / "Dockerfile").read_text()]
    texts += [service.get("build", {}).get("dockerfile_inline", "") for service in services.values()]
    images = re.findall(r"(?:FROM |--from=(?!build))(\S+)", "\n".join(texts))
    images += [service["image"] for service in services.values() if "image" in service]
    versions = dict(re.fullmatch(r"(?:.*/)?(.*):v?(\d+\.\d+\.\d+)[\w-]*", image).groups() for image in images)
    versions["otelcol"] = versions["opentelemetry-collector"]
    for name in ("kafka", "opensearch", "otelcol", "prometheus"):
        assert f'cached("{name}-{versions[name]}"' in Path(fetch.__file__).read_text()


def test_each_command_parses_and_the_config_loads(services, monkeypatch, tmp_path):
    monkeypatch.chdir(COMPOSE / "config")
    ours = [
        service for service in services.values() if service.get("build", {}).get("dockerfile") == "compose/Dockerfile"
    ]
    assert len(ours) == 7
    for service in ours:
        command = feed if service.get("entrypoint") else poolstream
        words = [word.replace("/var/lib/poolstream-demo", str(tmp_path)) for word in service["command"]]
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        assert "site.toml" in command.make_context("poolstream", words).params.values()
    assert load_config("site.toml").kafka.brokers[0] in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_the_image_gets_every_package():
    kept = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    copied = re.findall(r"(?m)^COPY (\w\S*)", (COMPOSE / "Dockerfile").read_text())
    assert {*packages, *copied} <= set(kept) and all((ROOT / path).exists() for path in kept)


def test_the_demos_runs_only_grow_and_old_ones_go(tmp_path):
    start = 1_800_000_000
    write_runs(tmp_path, start + 100)
    early = (tmp_path / f"run-{start}.bp").read_text()
    write_runs(tmp_path, start + KEPT)
    late = (tmp_path / f"run-{start}.bp").read_text()
    assert late.startswith(early) and (early.count("xwf.end"), late.count("xwf.end")) == (0, 2)
    assert len(list(tmp_path.iterdir())) == KEPT // EVERY


def test_systemd_takes_the_units(tmp_path):
    try:
        fetch.need("The check of the units", "systemd-analyze")
    except fetch.Unavailable as reason:
        pytest.skip(str(reason))
    for unit in (COMPOSE / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/poolstream/bin/poolstream", PROGRAM))
    units = [
        tmp_path / name
        for name in ("poolstream@sink-otlp.service", "poolstream-prune.timer", "poolstream-prune.service")
    ]
    result = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert result.returncode == 0 and "poolstream" not in result.stderr, result.stderr


def test_the_limits_allow_a_large_site():
    for conditions in (in_compose("produce"), under_systemd("produce"), under_systemd("run")):
        assert conditions.most_open_files >= 65536


def test_a_producer_under_systemd_shares_tmp_with_htcondor():
    """A daemon learns who a local client is from a folder that the client makes there."""
    for role in ("produce", "run"):
        conditions = under_systemd(role)
        assert "/tmp" in conditions.shared_folders and "/tmp" not in conditions.private_folders


@pytest.mark.parametrize("role", ["produce", "stream", "sink-opensearch", "sink-otlp", "run"])
def test_each_instance_starts_its_command(role):
    (line,) = re.findall(r"ExecStart=(.*)", (COMPOSE / "systemd/poolstream@.service").read_text())
    words = shlex.split(replaced(line, ("%i", role), ("$$", "$"), ("/opt/poolstream/bin/poolstream", PROGRAM)))
    result = subprocess.run(words, env={"PATH": "/usr/bin:/bin", "OPTIONS": "--help"}, capture_output=True, text=True)
    assert result.stdout.startswith(f"Usage: poolstream {role.partition('-')[0]} "), result.stderr
