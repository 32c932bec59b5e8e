"""What is worked out for a job, a slot or a submitter. docs/counting.md has the rules in words.

Each value is an expression. Documents hold it, and a definition reads it as `derived.NAME`, so the two agree.
"""

from collections.abc import Sequence

from poolstream.metric_defs.derived import epochs, groups, jobs, slots

# The names that these expressions use, with their defaults. A site changes them under [definitions.let].
SETTINGS = {"JobSite": jobs.SITE, "MaxCpuEfficiency": "32", "MinMemoryMiB": "512", "MinDiskKiB": "102400"}
# Settings that are lists of names, and empty by default.
GROUPS = "Groups"
OWN_SCHEDDS = "OwnSchedds"
# Values for which a site may give an expression of its own, and that setting's name.
REPLACED_BY = {"state": "SlotState", "outcome": "JobOutcome"}


def derived_sources(known_groups: Sequence[str] = (), own_schedds: Sequence[str] = ()) -> dict[str, str]:
    """Return the expression of each value. Each may use those before it."""
    return groups.sources(known_groups) | jobs.sources(own_schedds) | slots.SOURCES


# These kinds have values of their own, also for a definition on their ads: an attempt's core_hours are not its job's.
OWN_SOURCES = {"attempt": epochs.OF_AN_ATTEMPT, "transfer": epochs.OF_A_TRANSFER}

# The values that each other kind of document holds.
OF_KIND = {
    "job": ("group", *jobs.sources(())),
    "queued_job": ("status", "hold_reason", "group", "site", "is_mirror", "runs_on", "queue_seconds"),
    "autocluster": ("status", "group", "site"),
    "startd": tuple(slots.SOURCES),
    "submitter": ("submitter_group",),
}

# What earlier releases' producers did not ask for. Their snapshots are evaluated without these attributes, since
# otherwise they would give no cores and no hours at all, during an upgrade and in a replay.
NOT_IN_OLD_SNAPSHOTS = frozenset(
    """healthy absent backfillslot sharedcpus sharedmemory sharedgpus dynamicslot totalslotcpus
    routedtojobid managed gridresource jobuniverse committedtime lastjobstatus jobsuccessexitcode
    maxhosts allremotehosts wantparallelscheduling wantwholenode procid
    machineattrcpus0 machineattrgpus0 machineattrmemory0 residentsetsize_raw
    match_exp_job_glidein_cpus match_exp_job_glidein_gpus match_exp_job_glidein_memory""".split()
)
