import pytest

from tests.views.web import Server


@pytest.fixture(scope="session")
def served_demo(demo, tmp_path_factory):
    with Server(demo, tmp_path_factory.mktemp("served")) as server:
        yield server
    assert "Traceback" not in server.output()
