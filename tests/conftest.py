import os
import shutil
import tempfile
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.services.broker import Kafka
from tests.services.condor import CondorPool
from tests.services.fetch import Unavailable
from tests.services.process import wait_for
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
    "tests/chaos/test_short.py",
    "tests/sinks/test_contract.py",
    "tests/test_managers_end_to_end.py",
    "tests/workflows/test_following.py",
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr[2]}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Side by side, each process starts its own services. There is one pool, and two of the others are enough."""
    for item in items:
        if "condor" in item.fixturenames or item.nodeid.startswith(_BESIDE_THE_POOL):
            item.add_marker(pytest.mark.xdist_group("pool"))
        elif {"kafka", "opensearch", "victoria"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("stores"))


@contextmanager
def running(make):
    folder = Path(tempfile.mkdtemp(prefix="poolstream-"))  # OpenSearch's user can't enter pytest's own
    try:
        with make(folder) as service:
            yield service
    except Unavailable as reason:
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
def shared():
    """Other people's real files, which the repository may not hold."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data/public").is_dir():
        pytest.skip("there is no folder `shared` beside the repository")
    return folder


@pytest.fixture
def unique():
    """A name that no other test uses, for topics, indices and pools."""
    return f"t{uuid.uuid4().hex[:10]}"
