from tests.chaos.jobs import History, count_jobs
from tests.chaos.run import Chaos

FAULTS = [
    ("kill", "stream"),
    ("freeze", "stream"),
    ("kill", "produce"),
    ("terminate", "sink opensearch"),
    ("restart", "kafka"),
    ("kill", "sink otlp"),
    ("kill", "sink archive"),
    ("compact", "killed"),
    ("join", "stream"),
]


def test_faults_lose_nothing_and_change_nothing(tmp_path, unique, kafka, opensearch, victoria):
    result = Chaos(tmp_path, unique, kafka, opensearch, victoria, seed=1, pools=3).run(FAULTS)
    assert result.pop("points") > 2000
    assert result.pop("jobs") > 50
    points = {"missing": 0, "wrong": 0, "extra": 0}
    assert result == {"faults": len(FAULTS), **points, "jobs_in_gaps": 0, "jobs_missing": 0, "jobs_extra": 0}


def test_without_the_rebuild_the_comparison_fails(tmp_path, unique, kafka, opensearch, victoria):
    result = Chaos(tmp_path, unique, kafka, opensearch, victoria, seed=1, rebuild=False).run(
        [("terminate", "stream")] * 3
    )
    assert result["missing"] and result["wrong"]


def test_a_job_counts_as_missing_unless_it_is_stored_or_in_a_gap_of_its_schedd(tmp_path):
    history = History(tmp_path / "history", "ap1")
    history.finished = {"stored": 10, "twice": 20, "in a gap": 30, "lost": 40}
    documents = [{"attrs": {"GlobalJobId": name}} for name in ("stored", "twice", "twice", "unknown")]
    gaps = [
        {"attrs": {"ScheddName": "ap1", "From": 25, "To": 35}},
        {"attrs": {"ScheddName": "ap2", "From": 35, "To": 45}},
    ]
    assert count_jobs([history], documents, gaps) == {"jobs": 4, "jobs_in_gaps": 1, "jobs_missing": 1, "jobs_extra": 2}
