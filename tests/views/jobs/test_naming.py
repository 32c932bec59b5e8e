import pytest

from poolstream.core.errors import SetupError
from poolstream.views.jobs.naming import AmbiguousJob, Candidate, JobName, choose_jobs, parse_job_name


def job(schedd, cluster, proc, pool="north", submitted=1790000000, owner="alice"):
    return Candidate(pool, schedd, cluster, proc, f"{schedd}#{cluster}.{proc}#{submitted}", owner, submitted)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("12.0", JobName(12, 0)),
        ("12", JobName(12)),
        ("012.003:", JobName(12, 3)),
        ("\xa012.0.\r\n", JobName(12, 0)),
        ("12.", JobName(12)),
        ('"ap1.example.org#12.0#1790000000"', JobName(12, 0, "ap1.example.org", 1790000000)),
        ("second@ap1#12.0", JobName(12, 0, "second@ap1")),
    ],
)
def test_a_name_is_read_as_people_paste_it(text, name):
    assert parse_job_name(text) == name


@pytest.mark.parametrize("text", ["", "alice", "12.0.1", "-1", "1e3", "#12.0#1", "12 13", "9" * 5000])
def test_other_text_is_refused(text):
    with pytest.raises(SetupError, match="is not a job"):
        parse_job_name(text)


def test_the_schedd_option_must_agree_with_a_global_id():
    assert parse_job_name("ap1.example.org#1.0#5", "AP1").schedd == "ap1.example.org"
    with pytest.raises(SetupError, match="contradicts"):
        parse_job_name("ap1.example.org#1.0#5", "ap2")


def test_a_cluster_means_all_its_jobs_in_order():
    found = [job("ap1", 12, 10), job("ap1", 12, 2), job("ap1", 13, 0), job("ap1", 12, 2)]
    assert [each.id for each in choose_jobs(JobName(12), found)] == ["12.2", "12.10"]
    assert choose_jobs(JobName(14), found) == []


def test_two_schedds_are_listed_and_either_can_be_chosen():
    found = [job("ap1.example.org", 12, 0), job("ap10.example.org", 12, 0, owner="bob\x1b[2J")]
    with pytest.raises(AmbiguousJob) as raised:
        choose_jobs(JobName(12, 0), found)
    assert raised.value.faults == (
        "12.0 fits jobs in 2 places; add --schedd NAME, or give the GlobalJobId:",
        "  ap1.example.org#12.0#1790000000  pool north, alice, 2026-09-21T14:13:20Z",
        "  ap10.example.org#12.0#1790000000  pool north, bob\\x1b[2J, 2026-09-21T14:13:20Z",
    )
    assert choose_jobs(parse_job_name("12.0", "ap1"), found) == found[:1]
    assert choose_jobs(parse_job_name(found[1].global_id), found) == found[1:]


def test_a_schedds_full_name_wins_over_a_longer_one():
    found = [job("ap1", 12, 0), job("ap1.example.org", 12, 0)]
    assert choose_jobs(JobName(12, 0, "ap1"), found) == found[:1]


def test_one_schedd_in_two_pools_needs_the_pool():
    with pytest.raises(AmbiguousJob, match="add --pool NAME"):
        choose_jobs(JobName(12), [job("ap1", 12, 0), job("ap1", 12, 0, pool="south")])


def test_an_id_that_was_given_out_twice_needs_the_global_id():
    found = [job("ap1", 12, 0, submitted=100), job("ap1", 12, 0, submitted=200)]
    with pytest.raises(AmbiguousJob, match="places; give the GlobalJobId"):
        choose_jobs(JobName(12, 0), found)
    assert choose_jobs(parse_job_name("ap1#12.0#200"), found) == found[1:]
