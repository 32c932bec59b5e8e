"""The limits that keep a job from a slot that matches it: the schedd's, concurrency limits, quotas and ceilings."""

import re

from poolstream.core.ads import Ad, lookup
from poolstream.metric_defs.expressions.operators import truth
from poolstream.views.jobs.why.answer import Cause, Certainty, Finding
from poolstream.views.jobs.why.attributes import figure, number_of, several, shortened, text_of, value_of, written
from poolstream.views.jobs.why.central import Rejection
from poolstream.views.jobs.why.slots import UNDECIDED, Job, Side, SlotTable

_LIMIT_REACHED = re.compile(r"concurrency limit (?:(\S+) )?reached")
_CONCURRENCY_LIMIT = re.compile(r"([^\s,:]+)(?::(\d{1,9}(?:\.\d+)?))?")
# For the universes whose jobs run on the access point.
LOCAL_POLICIES = {
    7: ("StartSchedulerUniverse", "START_SCHEDULER_UNIVERSE"),
    12: ("StartLocalUniverse", "START_LOCAL_UNIVERSE"),
}


def schedd_limit(schedd: Ad, now: int) -> Finding | None:
    name = text_of(schedd, "Name")
    most = number_of(schedd, "MaxJobsRunning")
    running = number_of(schedd, "TotalRunningJobs") or 0
    if most is not None and running >= most:
        reason = f"the schedd {name} runs {several(running, 'job')}, and its MAX_JOBS_RUNNING is {figure(most)}"
        return Finding(Cause.SCHEDD_LIMIT, reason, "It can start when some of those end, or an admin raises that.")
    if truth(value_of(schedd, "CurbMatchmaking", now)) is True:
        reason = f"the schedd {name} is overloaded, and takes no new matches while its CURB_MATCHMAKING is true"
        return Finding(Cause.SCHEDD_LIMIT, reason, "Look at its duty cycle and its queue of file transfers.")
    return None


def local_policy(job: Job, universe: int, schedd: Ad, now: int) -> Finding | None:
    attribute, setting = LOCAL_POLICIES[universe]
    [(value, _)] = SlotTable([schedd], now).evaluate(f"MY.{attribute}", Side.SLOT, job, [0]).values
    if lookup(schedd, attribute) is None or value is UNDECIDED or truth(value) is True:
        return None
    policy = written(lookup(schedd, attribute))
    reason = f"it runs on the access point, whose {setting} refuses it: `{policy}`"
    return Finding(Cause.SCHEDD_LIMIT, reason, "It can start when that turns true, or an admin changes it.")


def concurrency_limits(text: str) -> dict[str, float]:
    """Read a list such as "license, db:2" into how much of each limit it takes."""
    return {name.lower(): float(amount or 1) for name, amount in _CONCURRENCY_LIMIT.findall(text)}


def concurrency_limit(job: Ad, rejection: Rejection, slots: SlotTable, slot_count: int) -> Finding | None:
    reached = _LIMIT_REACHED.search(rejection.reason)
    if not reached:
        return None
    names = [reached[1].lower()] if reached[1] else list(concurrency_limits(text_of(job, "ConcurrencyLimits")))
    if len(names) != 1:
        return Finding(Cause.CONCURRENCY_LIMIT, "one of its concurrency limits is used up")
    [name] = names
    holders = [held for held in slots.column("ConcurrencyLimits")[:slot_count] if type(held) is str]
    used = sum(concurrency_limits(held).get(name, 0) for held in holders)
    name = shortened(name)
    reason = f"the concurrency limit {name} is used up: running jobs hold {figure(used)} of it"
    advice = f"It can start when some of those end, or an admin raises {name.upper()}_LIMIT."
    if not used:
        reason = f"it needs more of the concurrency limit {name} than the negotiator allows"
        advice = f"No running job holds any, so check {name.upper()}_LIMIT on the central manager."
    return Finding(
        Cause.CONCURRENCY_LIMIT, reason, advice, Certainty.SETTLED if rejection.is_recent else Certainty.LIKELY
    )


def group_quota(groups: list[Ad], cores: float, has_free_slots: bool) -> Finding | None:
    """`groups` has the job's own group first. Quotas are in slot weight, which by default is cores."""
    group = groups[0]
    quota = number_of(group, "EffectiveQuota")
    used = number_of(group, "WeightedResourcesUsed") or 0
    if quota is None or used + cores <= quota:
        return None
    name = text_of(group, "Name")
    reason = f"its group {name} uses {figure(used)} of its quota of {several(quota, 'core')}"
    if used < quota:
        reason += f", and the job needs {figure(cores)}"
    if text_of(group, "SurplusPolicy") == "no":
        advice = "It can start when some of the group's jobs end, or an admin raises the quota or lets it use surplus."
        if cores > quota:
            advice = "It can't start until an admin raises the quota, or lets the group use surplus."
        return Finding(Cause.GROUP_QUOTA, reason, advice)
    capping = [above for above in groups[1:] if text_of(above, "SurplusPolicy") == "no"]
    if capping:
        reason += f", and {text_of(capping[0], 'Name')} above it takes no surplus"
    elif has_free_slots:
        return None  # free slots are surplus, which the group may use
    advice = "Beyond its quota the group gets only what others leave unused."
    return Finding(Cause.GROUP_QUOTA, reason, advice, Certainty.LIKELY)


def user_ceiling(account: Ad, cores: float) -> Finding | None:
    ceiling = number_of(account, "Ceiling")
    used = number_of(account, "WeightedResourcesUsed") or 0
    if ceiling is None or ceiling <= 0 or used + cores <= ceiling:
        return None
    reason = f"{text_of(account, 'Name')} uses {figure(used)} of a ceiling of {several(ceiling, 'core')}"
    advice = "It can start when some of their jobs end, or an admin raises that with condor_userprio -setceiling."
    return Finding(Cause.USER_CEILING, reason, advice, Certainty.SETTLED if used >= ceiling else Certainty.LIKELY)
