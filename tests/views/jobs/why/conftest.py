import pytest

from poolstream.core.adfiles.long_values import read_value
from poolstream.core.ads import from_pairs
from poolstream.views.jobs.why.evidence import JobKind, SavedEvidence
from poolstream.views.jobs.why.explaining import explain

NOW = 1790000000
SLOT = """MyType = "Machine"; Name = "slot1@ep"; Cpus = 8; Memory = 8000; Start = true
Requirements = Start && WithinResourceLimits
WithinResourceLimits = TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory"""
JOB = f"""ClusterId = 1; ProcId = 0; JobStatus = 1; Owner = "alice"; User = "alice@x"; GlobalJobId = "ap#1.0#1"
RequestCpus = 1; RequestMemory = 100; EnteredCurrentStatus = {NOW - 5000}
Requirements = TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory"""


def ad(*texts):
    """Attributes are parted by "; " or by lines, and a later one replaces an earlier one."""
    lines = "\n".join(texts).replace("; ", "\n").splitlines()
    pairs = [line.split(" = ", 1) for line in lines if line]
    return from_pairs((name, read_value(text)) for name, text in pairs)


class Asking:
    """Builds a job and a pool from how they differ from plain ones, and explains the job."""

    now = NOW
    ad = staticmethod(ad)

    def job(self, changes=""):
        return ad(JOB, changes)

    def slots(self, *changes):
        return [ad(SLOT, f'Name = "slot1@ep{n}"', text) for n, text in enumerate(changes)]

    def explanation(self, job="", slots=("",), central=(), peers=()):
        whole = self.job(job)
        evidence = SavedEvidence(self.slots(*slots) + list(map(ad, central)), NOW)
        return explain([JobKind([whole], whole, list(map(self.job, peers)))], evidence)

    def answer(self, *arguments, **options):
        return self.explanation(*arguments, **options).answers[0]

    def verdict(self, *arguments, **options):
        answer = self.answer(*arguments, **options)
        return answer.verdict(answer.jobs[0])


@pytest.fixture
def ask():
    return Asking()
