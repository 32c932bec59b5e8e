"""The product as users install it: outside the checkout, and without the central dependencies."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.helpers import RECORDINGS, ROOT, evaluated, parse_points, values
from tests.services.site import Site, write_config

PACKAGES = ("cli", "core", "metric_defs", "producers", "sinks", "streams", "views")
UV = Path(sys.executable).with_name("uv")

pytestmark = pytest.mark.service  # it installs from the package index


def call(*argv, cwd, status=0):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")}
    result = subprocess.run(list(map(str, argv)), cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a repository of the working tree's source, its wheel, and a base install from each."""
    folder = tmp_path_factory.mktemp("packaging")
    source = folder / "source"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (*ROOT.glob("LICEN*"), ROOT / "README.md", ROOT / "pyproject.toml"):
        shutil.copy(file, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        call(*git, *words, cwd=source)

    def install(name):
        if name == "wheel":
            call(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, source, cwd=folder)
        what = next(folder.glob("*.whl")) if name == "wheel" else f"git+{source.as_uri()}"
        call(UV, "venv", "--python", sys.executable, name, cwd=folder)
        call(UV, "pip", "install", "--python", f"./{name}", "-c", ROOT / "requirements.lock", what, cwd=folder)

    with ThreadPoolExecutor() as threads:
        list(threads.map(install, ("wheel", "git")))
    shutil.rmtree(source)
    return folder


@pytest.fixture(scope="module")
def expected():
    return values(evaluated("--pool=north", *sorted(RECORDINGS.iterdir())))


def test_the_wheel_holds_every_file_of_the_packages(folder):
    files = (file for package in PACKAGES for file in (ROOT / package).rglob("*") if file.is_file())
    wanted = {f"poolstream/{file.relative_to(ROOT)}" for file in files if "__pycache__" not in file.parts}
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


@pytest.mark.parametrize("install", ["wheel", "git"])
def test_it_evaluates_and_runs_with_its_shipped_packs(folder, install, expected):
    program = folder / install / "bin/poolstream"
    config = write_config(folder / "run.toml", {"pools": {"north": {"files": [RECORDINGS]}}, "sinks": {"file": {}}})
    for words in (["eval", "--pool=north", "--format=jsonl", *sorted(RECORDINGS.iterdir())], ["run", config]):
        assert values(parse_points(call(program, *words, cwd=folder).stdout)) == expected != {}


def test_the_base_install_produces_and_says_what_the_rest_needs(folder, tmp_path, unique, kafka, condor):
    program, sinks = folder / "git/bin/poolstream", {"opensearch": {"endpoint": "http://127.0.0.1:9"}}
    assert not [name for name in ("faust", "httpx", "grpc") if list(folder.glob(f"git/lib/*/site-packages/{name}"))]
    site = Site(tmp_path, unique, kafka, pools={"north": {"collectors": [condor.address]}}, sinks=sinks)

    call(program, "produce", site.config, "--once", cwd=folder)
    assert "Scheduler" in {part.header.ad_type for part in site.raw_parts()}

    def run(words, status):
        return call(
            program, *(site.config if word == "." else word for word in words.split()), cwd=folder, status=status
        )

    central = [
        "stream .",
        "sink otlp .",
        "run .",
        "replay . --from 1h",
        "usage . --month 2026-01",
        "opensearch prune .",
    ]
    with ThreadPoolExecutor(3) as threads:
        doctor, state = threads.submit(run, "doctor . --format json", 0), threads.submit(run, "status .", 1)
        for result in threads.map(run, central, [2] * len(central)):
            assert "pip install 'poolstream[central] @ git+file://" in result.stderr
        assert "[central]" in run(f"report {condor.address} --for 1s", 2).stderr
    report = json.loads(doctor.result().stdout)
    levels = {check["subject"]: check["level"] for check in report["checks"]}
    assert [levels[name] for name in ("north/collector", "kafka/clock", "sinks/opensearch")] == ["ok", "ok", "skipped"]
    assert report["estimate"]["opensearch"]["gb_per_day"] > 0
    assert state.result().stdout.startswith("PROBLEM: stream is stopped; sink-opensearch is stopped\n")
