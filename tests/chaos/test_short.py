from tests.chaos.run import Chaos

FAULTS = [
    ("kill", "stream"),
    ("freeze", "stream"),
    ("kill", "produce"),
    ("terminate", "sink opensearch"),
    ("restart", "kafka"),
    ("kill", "sink otlp"),
    ("join", "stream"),
]


def test_faults_lose_nothing_and_change_nothing(tmp_path, unique, kafka, opensearch, victoria):
    result = Chaos(tmp_path, unique, kafka, opensearch, victoria, seed=1).run(FAULTS)
    assert result.pop("points") > 2000
    assert result == {"faults": len(FAULTS), "missing": 0, "wrong": 0, "extra": 0}


def test_without_the_rebuild_the_comparison_fails(tmp_path, unique, kafka, opensearch, victoria):
    result = Chaos(tmp_path, unique, kafka, opensearch, victoria, seed=1, rebuild=False).run(
        [("terminate", "stream")] * 3
    )
    assert result["missing"] and result["wrong"]
