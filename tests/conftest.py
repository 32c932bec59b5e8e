import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.helpers import PROGRAM, ROOT
from tests.services import fetch
from tests.services.broker import Kafka
from tests.services.condor import CondorPool
from tests.services.process import wait_for
from tests.services.sandbox import need_sandbox
from tests.services.stores import OpenSearch, OtelCollector, VictoriaMetrics

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")

# These need only the stores. The pool's process has some too, and less to do.
_BESIDE_THE_POOL = (
    "tests/sinks/test_contract.py",
    "tests/end_to_end/test_managers.py",
    "tests/producers/workflows/test_following.py",
)
_NO_SHARED_FOLDER = "there is no folder `shared` beside the repository"
_NO_SERVICES = "--no-services leaves out"
# A test that asks for one of these, itself or through another fixture, needs a service.
_SERVICE_FIXTURES = {"kafka", "opensearch", "victoria", "condor", "cctools", "prometheus", "chromium", "sandbox"}


def pytest_addoption(parser):
    parser.addoption("--no-services", action="store_true", help="leave out the tests that need a service")


def _skip_service(name, _install):
    pytest.skip(f"{_NO_SERVICES} {name}")


def pytest_configure(config):
    config.addinivalue_line("markers", "service: needs a service or a package index, and no fixture of it says so")
    if config.getoption("--no-services"):
        fetch.cached = _skip_service  # for a test that asks for a service only once it is running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        reason = report.longrepr[2]
        if _NO_SHARED_FOLDER not in reason and _NO_SERVICES not in reason:
            report.outcome = "failed"
            report.longrepr = f"a skip is a failure in CI: {reason}"
    return report


def _needs_service(item):
    return bool(_SERVICE_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("service"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Side by side, each process starts its own services. There is one pool, and a broker is cheap to start."""
    if config.getoption("--no-services"):
        config.hook.pytest_deselected(items=[item for item in items if _needs_service(item)])
        items[:] = [item for item in items if not _needs_service(item)]
    for item in items:
        if "condor" in item.fixturenames or item.nodeid.startswith(_BESIDE_THE_POOL):
            item.add_marker(pytest.mark.xdist_group("pool"))
        elif {"opensearch", "victoria"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("stores"))
        elif "kafka" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("broker"))


@contextmanager
def running(make):
    folder = Path(tempfile.mkdtemp(prefix="poolstream-"))  # OpenSearch's user can't enter pytest's own
    try:
        with make(folder) as service:
            yield service
    except fetch.Unavailable as reason:
        pytest.skip(str(reason))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def kafka():
    with running(Kafka) as service:
        yield service


@pytest.fixture(scope="session")
def opensearch():
    with running(OpenSearch) as service:
        yield service


@pytest.fixture(scope="session")
def victoria():
    with running(VictoriaMetrics) as service:
        yield service


@pytest.fixture(scope="session")
def otel_collector(victoria):
    with running(lambda folder: OtelCollector(folder, victoria)) as service:
        yield service


@pytest.fixture(scope="session")
def condor():
    with running(lambda _: CondorPool()) as service:
        yield service


@pytest.fixture
def empty_queue(condor):
    """For a test that counts jobs."""
    queued = partial(condor.run, "condor_q", "-allusers", "-af", "ClusterId")
    if queued():
        condor.run("sh", "-c", "condor_rm -all || true")  # it fails if the last job has just left
    wait_for(lambda: not queued(), "the queue to empty")


@pytest.fixture(scope="session")
def sandbox():
    """For a test that runs commands as they are deployed."""
    try:
        need_sandbox()
    except fetch.Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def shared():
    """Other people's real files, which the repository may not hold."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data/public").is_dir():
        pytest.skip(_NO_SHARED_FOLDER)
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's config, after `make demo`. Beside it are `output` and `demo.html`. Tests only read its archive."""
    folder = tmp_path_factory.mktemp("demo") / "demo"
    shutil.copytree(ROOT / "examples/demo", folder, ignore=shutil.ignore_patterns("archive"))
    env = {"XDG_STATE_HOME": str(folder), "PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}"}
    with open(folder / "output", "w") as output:
        subprocess.run([folder / "demo.sh", folder / "demo.html"], env=os.environ | env, stdout=output, check=True)
    return folder / "site.toml"


@pytest.fixture
def unique():
    """A name that no other test uses, for topics, indices and pools."""
    return f"t{uuid.uuid4().hex[:10]}"
