"""What `doctor` says of the sinks."""

import pytest

from poolstream.cli.checks.doctor.sinks import check_sink
from poolstream.core.config import Config
from tests.conftest import running
from tests.services.gate import HttpGate
from tests.services.prometheus import Prometheus


@pytest.fixture(scope="module")
def prometheus():
    with running(Prometheus) as service:
        yield f"http://{service.address}"


def findings(sink, **settings):
    return list(check_sink(Config.model_validate({"sinks": {sink: settings}}), sink))


@pytest.mark.parametrize("path", ["", "/v1/metrics", "/api/v1/write", "/api/v1"])
def test_it_finds_the_path_on_which_prometheus_takes_otlp(prometheus, path):
    [finding] = findings("otlp", endpoint=prometheus + path)
    assert finding.level == "failed" and f'set sinks.otlp.endpoint = "{prometheus}/api/v1/otlp"' in finding.fix


def test_a_prometheus_that_is_sound_one_that_takes_no_otlp_and_one_that_cannot_write(prometheus):
    def with_failed_writes(request):
        if request.path != "/metrics":
            return None
        status, headers, text = request.forward()
        return status, headers, text.replace(b"wal_writes_failed_total 0", b"wal_writes_failed_total 7")

    def without_the_receiver(request):
        flag = b"otlp write receiver needs to be enabled with --web.enable-otlp-receiver"
        return 404, {}, flag if "/api/v1/otlp" in request.path else b"404 page not found"

    with HttpGate(prometheus) as gate:
        assert [finding.level for finding in findings("otlp", endpoint=f"{gate.url}/api/v1/otlp")] == ["ok"]
        gate.decide = with_failed_writes
        _, warning = findings("otlp", endpoint=f"{gate.url}/api/v1/otlp")
        assert warning.level == "warning" and "7 writes" in warning.message and "replay" in warning.fix
        gate.decide = without_the_receiver
        [finding] = findings("otlp", endpoint=gate.url)
        assert "start Prometheus with --web.enable-otlp-receiver" in finding.fix and "/api/v1/otlp" in finding.fix
        gate.decide = lambda _: (404, {}, b"not found")
        [finding] = findings("otlp", endpoint=gate.url)
        assert "port 4318" in finding.fix


@pytest.mark.parametrize(
    ("settings", "warned"),
    [({}, False), ({"index_period": "day"}, True), ({"index_period": "day", "retention": {"metrics": "90d"}}, False)],
)
def test_it_warns_of_daily_indices_that_are_kept_for_ever(opensearch, settings, warned):
    messages = [finding.message for finding in findings("opensearch", endpoint=opensearch.url, **settings)]
    assert any("a shard every day" in message for message in messages) == warned
