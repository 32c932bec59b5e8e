import random

import classad2
import pytest

from poolstream.core.adfiles.reader import read_ads
from poolstream.producers.htcondor.projection import projected
from poolstream.views.jobs.why import slots as slots_module
from poolstream.views.jobs.why.attributes import written
from poolstream.views.jobs.why.evidence import JobKind, SavedEvidence
from poolstream.views.jobs.why.explaining import explain
from tests.helpers import DATA

PARTITIONABLE = """PartitionableSlot = true; Cpus = 1; TotalSlotCpus = 8; TotalSlotMemory = 8000
MachineResources = "Cpus Memory GPUs\""""
GPUS_IN_USE = f"""{PARTITIONABLE}; GPUs = 0; TotalSlotGPUs = 1; AssignedGPUs = "GPU-a1"; AvailableGPUs = {{}}
GPUs_GPU_a1 = [Capability = 8.0]; WithinResourceLimits = TARGET.RequestGPUs <= MY.GPUs"""
WANTS_A_GPU = """RequestGPUs = 1; RequireGPUs = Capability >= GPUsMinCapability; GPUsMinCapability = 7.5
Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"""


@pytest.mark.parametrize(
    ("job", "slot", "where"),
    [
        ("RequestCpus = 4", PARTITIONABLE, "match_if_drained"),
        ("RequestCpus = 4", f"{PARTITIONABLE}; Start = false", "reject_job"),
        ("RequestCpus = 9; Requirements = Cpus > 4", PARTITIONABLE, "rejected_by_job"),
        ("RequestCpus = undefined; Requirements = true", PARTITIONABLE, "reject_job"),
        (WANTS_A_GPU, GPUS_IN_USE, "match_if_drained"),
        (WANTS_A_GPU, f'{GPUS_IN_USE}; OfflineGPUs = "GPU-a1"', "rejected_by_job"),
        ("Requirements = MY.Memory > 1", "", "rejected_by_job"),
        ("Requirements = other.Memory > 1 && Cpus", "", "match"),
        ("Requirements = Loop; Loop = Loop || true", "", "rejected_by_job"),
        ("", "Start = TARGET.Cpus > 0", "reject_job"),
        ("", "Start = Other1; Other1 = Start && true", "reject_job"),
        ("", 'Start = "yes"', "reject_job"),
        ("", 'Start = Owner == "ALICE"', "match"),
    ],
    ids=range(13),
)
def test_a_slot_is_counted_where_condor_q_counts_it(ask, job, slot, where):
    counts = ask.answer(job, [slot]).counts
    assert (counts.considered, getattr(counts, where)) == (1, 1)


def test_the_clock_is_the_evidences(ask):
    slots = [f"Start = time() < {ask.now + 1}", f"Start = CurrentTime < {ask.now}"]
    counts = ask.answer(slots=slots).counts
    assert (counts.match, counts.reject_job) == (1, 1)


def test_slots_that_only_look_alike_get_their_own_values(ask):
    held = ["1", "true", "1.0", '"1"', "undefined", "Y", "{1}"]
    slots = [f"X = {text}; Y = 2" for text in held] + ["X = Y; Y = 1", ""]
    assert ask.answer("Requirements = X =?= 1", slots).counts.match == 2
    # Only a slot with no such attribute reads the job's.
    slots = ['Start = Owner =?= "alice"; Owner = undefined', 'Start = Owner =?= "alice"']
    assert ask.answer(slots=slots).counts.match == 1


def test_an_expression_is_evaluated_once_for_each_distinct_input(ask, monkeypatch):
    evaluated = []
    resolve = slots_module.resolve
    monkeypatch.setattr(slots_module, "resolve", lambda *given: evaluated.append(given[0]) or resolve(*given))
    slots = [f"Memory = {1000 + 1000 * (number % 3)}" for number in range(300)]
    assert ask.answer("RequestMemory = 1500", slots).counts.match == 200
    assert evaluated.count("\0TARGET.Memory >= RequestMemory") == 3


def test_a_long_list_of_excluded_hosts_is_within_the_limits(ask):
    slots = [f'Machine = "EP{number}"' for number in range(600)] + ["", "Machine = 7", 'Machine = strcat("ep", 1)']
    excluded = " && ".join(f'Machine != "ep{number}"' for number in range(500))
    counts = ask.answer(f'Requirements = TARGET.Machine =!= "ep0" && {excluded}', slots).counts
    assert (counts.match, counts.rejected_by_job) == (100, 503)
    assert [clause.all for clause in counts.clauses[:3]] == [603, 600, 599]
    assert ask.answer('Requirements = Machine != "x"; Machine = "x"', slots).counts.match == 0


def test_generated_matches_agree_with_the_library(ask):
    chance = random.Random(1)

    def condition(depth):
        if depth == 0:
            return chance.choice(["", "", "MY.", "TARGET."]) + chance.choice("ABCD")
        form = chance.choice(["({} && {})", "({} || {})", "({} >= {})", "({} =?= {})", "({} ?: {})", "({} + {})"])
        return form.format(condition(depth - 1), condition(chance.randrange(depth)))

    def attributes():
        values = ["0", "1", "2", "true", '"a"', "undefined"]
        return "; ".join(["Z = 0"] + [f"{name} = {chance.choice(values)}" for name in chance.sample("ABCD", 2)])

    def for_library(ad):
        return classad2.ClassAd("[" + "; ".join(f"{name} = {written(held)}" for name, held in ad.items()) + "]")

    def holds(own, other):
        value = classad2.ExprTree("Requirements").eval(scope=for_library(own), target=for_library(other))
        return type(value) in (bool, int) and bool(value)

    matches = 0
    for _ in range(60):
        job = f"{attributes()}; Requirements = {condition(2)}"
        policies = [condition(2), condition(1)]
        slots = [f"{attributes()}; Start = {chance.choice(policies)}" for _ in range(15)]
        accepted = [slot for slot in ask.slots(*slots) if holds(ask.job(job), slot)]
        counts = ask.answer(job, slots).counts
        assert counts.rejected_by_job == len(slots) - len(accepted), job
        assert counts.match == sum(holds(slot, ask.job(job)) for slot in accepted), policies
        matches += counts.match
    assert matches > 20


class ProjectingEvidence(SavedEvidence):
    def slots(self, attributes):
        self.last_asked = attributes
        return [projected(slot, attributes) for slot in super().slots(None)]


def test_only_the_needed_attributes_are_asked_for_and_the_answers_are_the_same():
    slots = read_ads(str(DATA / "analysis/slots.long.gz"), pytest.fail)
    for job in read_ads(str(DATA / "analysis/jobs.long.gz"), pytest.fail)[::2]:
        evidence = ProjectingEvidence(slots, 1790000000)
        kinds = [JobKind([job], job)]
        assert explain(kinds, evidence) == explain(kinds, SavedEvidence(slots, 1790000000))
        assert "Microarch" not in (evidence.last_asked or ())


@pytest.mark.parametrize(
    ("job", "slot"),
    [
        ('Requirements = eval(strcat("Ra", "re")) == 1', "Rare = 1"),
        ('Requirements = TARGET[strcat("Ra", "re")] == 1', "Rare = 1"),
        ("", 'Rare = 1; Start = eval(strcat("Ra", "re")) == 1'),
        ("Wish = TARGET.Rare", "Rare = 1; Start = TARGET.Wish == 1"),
        (WANTS_A_GPU, GPUS_IN_USE),
        (
            "RequestTapes = 1; Requirements = Tapes >= RequestTapes",
            f'{PARTITIONABLE}; MachineResources = "Tapes"; Tapes = 0; TotalSlotTapes = 1\n'
            "WithinResourceLimits = Tapes >= RequestTapes",
        ),
    ],
    ids=range(6),
)
def test_an_attribute_that_the_requirements_do_not_name_is_fetched_too(ask, job, slot):
    whole = ask.job(job)
    counts = explain([JobKind([whole], whole)], ProjectingEvidence(ask.slots(slot), ask.now)).answers[0].counts
    assert counts.match + counts.match_if_drained == 1
