"""Why a job waits although slots match it."""

from poolstream.core.ads import Ad, lookup
from poolstream.core.times import format_time, valid_time
from poolstream.views.jobs.why import limits
from poolstream.views.jobs.why.answer import Cause, Certainty, Finding
from poolstream.views.jobs.why.attributes import every_slot, figure, listed, number_of, several, shortened, text_of
from poolstream.views.jobs.why.central import CentralAds, Rejection
from poolstream.views.jobs.why.jobs import schedd_of, submitter_of
from poolstream.views.jobs.why.matching import Matcher
from poolstream.views.jobs.why.occupancy import Occupancy

_SHARE_REASONS = ("submitter limit exceeded", "insufficient priority", "fair share exceeded")
_STALLED_SECONDS = 3600  # with no cycle begun
_PARALLEL_UNIVERSE = 11


class WaitAnalysis:
    """Gathers `findings`, `facts` and `unknowns` for one idle job."""

    def __init__(self, job: Ad, central: CentralAds, rejection: Rejection | None, occupancy: Occupancy) -> None:
        self._job = job
        self._central = central
        self._rejection = rejection
        self._occupancy = occupancy
        self._submitter = submitter_of(job)
        self._account = central.account(self._submitter)
        self._groups = central.groups_of(self._submitter)
        self._schedd = central.schedd(schedd_of(job))
        self._cores = number_of(job, "RequestCpus", central.now) or 1

    def findings(self, matcher: Matcher) -> list[Finding]:
        """Return all that is in the job's way. What is sure to stop it comes before what may."""
        found = []
        if self._schedd:
            found.append(limits.schedd_limit(self._schedd, self._central.now))
        # An old refusal is worth reporting only where nothing else explains a free slot.
        if self._rejection and (self._rejection.is_recent or self._occupancy.free):
            found.append(limits.concurrency_limit(self._job, self._rejection, matcher.table, matcher.slot_count))
        if self._groups:
            found.append(limits.group_quota(self._groups, self._cores, self._occupancy.free > 0))
        if self._account:
            found.append(limits.user_ceiling(self._account, self._cores))
        found.append(self._stalled_negotiator())
        findings = sorted(filter(None, found), key=lambda finding: finding.certainty is not Certainty.SETTLED)

        # The negotiator gives a quota's or a ceiling's refusal the same words as a fair share's.
        is_capped = any(finding.cause in (Cause.GROUP_QUOTA, Cause.USER_CEILING) for finding in findings)
        priority = None if is_capped else self._priority()
        if priority:
            findings.append(priority)
        if not self._occupancy.free:
            findings.append(self._no_free_slot())
        return findings or [self._free_slots()]

    def _stalled_negotiator(self) -> Finding | None:
        advice = "Check that condor_negotiator runs on the central manager."
        began = self._central.last_cycle_start()
        heard = [valid_time(lookup(ad, "LastHeardFrom")) or 0 for ad in self._central.of_type("Negotiator")]
        if began and max(heard) - began > _STALLED_SECONDS:
            reason = f"the negotiator has begun no cycle since {format_time(began)}"
            return Finding(Cause.NEGOTIATOR, reason, advice, Certainty.LIKELY)
        was_just_refused = self._rejection and self._rejection.is_recent
        if not heard and self._schedd and not was_just_refused:
            return Finding(Cause.NEGOTIATOR, "the collector lists no negotiator", advice, Certainty.LIKELY)
        return None

    def _priority(self) -> Finding | None:
        ahead = self._central.ahead_of(self._submitter)
        advice = "Its turn comes as that user's recent usage fades, or as the others' jobs are served."
        if self._rejection and self._rejection.is_recent and self._rejection.reason.startswith(_SHARE_REASONS):
            reason = f"{self._submitter} has used up their fair share of the pool"
            if ahead:
                reason += f", and {listed(ahead)} can claim slots first, by a better priority"
            return Finding(Cause.PRIORITY, reason, advice)
        if self._occupancy.free or not self._occupancy.after_one_job or not ahead or not self._account:
            return None
        share = number_of(self._account, "SubmitterLimit")
        used = number_of(self._account, "WeightedResourcesUsed") or 0
        if share is None or used + self._cores <= share:
            return None
        reason = f"no matching slot is free, and those that come free go first to {listed(ahead)}, by a better priority"
        return Finding(Cause.PRIORITY, reason, advice, Certainty.LIKELY)

    def _no_free_slot(self) -> Finding:
        occupancy = self._occupancy
        taken = occupancy.after_one_job + occupancy.after_draining
        if occupancy.after_one_job:
            reason = f"{every_slot(taken, 'that could run it')} busy with other jobs"
            return Finding(Cause.BUSY, reason, "It can start when one of those ends and its turn comes.")
        if not occupancy.after_draining:
            reason = f"{every_slot(occupancy.offline, 'that could run it')} offline"
            return Finding(Cause.OFFLINE, reason, "It can start when condor_rooster or an admin wakes one.")
        reason = f"it fits no slot now, and {several(taken, 'slot')} would have to drain several jobs to make room"
        advice = "Smaller jobs may keep taking the gaps. Ask for less, or have an admin run condor_drain."
        if self._central.of_type("Defrag"):
            advice = "The pool's condor_defrag drains machines now and then; asking for less would start it sooner."
        return Finding(Cause.NEEDS_DRAINING, reason, advice)

    def _free_slots(self) -> Finding:
        free = f"{several(self._occupancy.free, 'free slot')} could run it"
        if number_of(self._job, "JobUniverse") == _PARALLEL_UNIVERSE:
            hosts = figure(number_of(self._job, "MinHosts") or 1)
            reason = f"{free}, but a parallel job needs {hosts} at once, all with its schedd as DedicatedScheduler"
            return Finding(Cause.UNKNOWN, reason, certainty=Certainty.UNSETTLED)
        began = self._central.last_cycle_start()
        idle_since = valid_time(lookup(self._job, "EnteredCurrentStatus"))
        was_refused = self._rejection and idle_since and self._rejection.time >= idle_since
        if began and idle_since and idle_since >= began and not was_refused:
            reason = "the negotiator has not come to it yet"
            return Finding(Cause.NEGOTIATOR, reason, f"{free}, so it should start soon.", Certainty.LIKELY)
        advice = "If it stays idle, the NegotiatorLog and the SchedLog say what became of it."
        if not self._schedd or not self._central.of_type("Accounting"):
            return Finding(Cause.UNKNOWN, f"{free}, and the limits on it are not known", "", Certainty.UNSETTLED)
        return Finding(Cause.UNKNOWN, f"{free}, and no known limit is in its way", advice, Certainty.UNSETTLED)

    def facts(self) -> list[str]:
        facts = []
        if self._occupancy.holders:
            holders = [f"{user} ({cores:,})" for user, cores in self._occupancy.holders.most_common()]
            facts.append(f"The busy cores of the matching slots are held by {listed(holders)}.")
        if self._account:
            used = several(number_of(self._account, "WeightedResourcesUsed") or 0, "core")
            priority = figure(number_of(self._account, "Priority") or 0)
            facts.append(f"{self._submitter} uses {used}, at a priority of {priority} (lower is better).")
        for group in self._groups[:1]:
            used = figure(number_of(group, "WeightedResourcesUsed") or 0)
            quota = several(number_of(group, "EffectiveQuota") or 0, "core")
            surplus = "may not" if text_of(group, "SurplusPolicy") == "no" else "may"
            name = text_of(group, "Name")
            facts.append(f"Group {name} uses {used} of its quota of {quota}, and {surplus} use surplus.")
        most = number_of(self._schedd or {}, "MaxJobsRunning")
        if self._schedd and most is not None:
            running = several(number_of(self._schedd, "TotalRunningJobs") or 0, "job")
            facts.append(f"Its schedd runs {running}, of at most {figure(most)}.")
        return facts

    def unknowns(self) -> list[str]:
        unknowns = []
        if not self._central.of_type("Accounting"):
            remedy = self._central.how_to_get("Accounting")
            unknowns.append(f"Quotas and priorities: there are no Accounting ads. {remedy}")
        if not self._schedd:
            remedy = self._central.how_to_get("Scheduler")
            unknowns.append(f"The schedd's limits: there is no Scheduler ad for it. {remedy}")
        own_limits = text_of(self._job, "ConcurrencyLimits")
        if own_limits:
            unknowns.append(
                f"The size of its concurrency limits ({shortened(own_limits)}), which is in no ad. "
                "`condor_config_val -negotiator NAME_LIMIT` tells it."
            )
        return unknowns
