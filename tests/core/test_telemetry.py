import time

from poolstream.core.kafka.telemetry import Telemetry


def test_the_last_counts_have_a_time_of_their_own(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 6000.5)
    batches = []
    telemetry = Telemetry("stream", "w", 3600, batches.append)
    telemetry.count("poolstream.messages.processed")
    telemetry._provider.force_flush()
    telemetry.count("poolstream.messages.processed")
    telemetry.close()
    assert [(batch.time, batch.families[0].values) for batch in batches] == [(6000, [1]), (6001, [2])]
