import pytest

from tests.sinks.archive import Shelf


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)
