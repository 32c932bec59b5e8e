"""HTCondor's collectors, queues, histories and epoch histories as sources."""

from typing import TYPE_CHECKING

from poolstream.core.registry import SourceType

if TYPE_CHECKING:
    from poolstream.core.config import Pool


def _collector_intervals(pool: "Pool") -> dict[str, int]:
    return {COLLECTOR.name: pool.interval} if pool.collectors else {}


def _queue_intervals(pool: "Pool") -> dict[str, int]:
    return {QUEUE.name: pool.schedds.interval} if pool.schedds and pool.schedds.queue else {}


def _history_intervals(pool: "Pool") -> dict[str, int]:
    return {HISTORY.name: pool.schedds.interval} if pool.schedds and pool.schedds.history else {}


def _history_file_intervals(pool: "Pool") -> dict[str, int]:
    return {HISTORY_FILE.name + schedd: pool.interval for schedd in pool.history_files}


def _epoch_intervals(pool: "Pool") -> dict[str, int]:
    return {EPOCHS.name: pool.schedds.interval} if pool.schedds and pool.schedds.polls_epochs else {}


def _epoch_file_intervals(pool: "Pool") -> dict[str, int]:
    return {EPOCH_FILE.name + schedd: pool.interval for schedd in pool.epoch_files}


COLLECTOR = SourceType(
    name="collector",
    key="collectors",
    intervals=_collector_intervals,
    make="poolstream.producers.htcondor.sources:collector",
    fix="check {table}.collectors; `condor_status -pool ADDRESS` should work from this host",
)
QUEUE = SourceType(
    name="queue",
    key="schedds",
    intervals=_queue_intervals,
    make="poolstream.producers.htcondor.sources:queue",
    asks="schedd",
    gives="job",
    fix="`condor_q -name SCHEDD` should work from this host; or list it in {table}.schedds.exclude",
)
HISTORY = SourceType(
    name="history",
    key="schedds",
    intervals=_history_intervals,
    make="poolstream.producers.htcondor.sources:history",
    asks="schedd",
    gives="finished job",
    gives_events=True,
    fix="`condor_history -name SCHEDD` should work from this host; or use {table}.history_files",
)
HISTORY_FILE = SourceType(
    name="history@",
    key="history_files",
    intervals=_history_file_intervals,
    make="poolstream.producers.htcondor.sources:history_files",
    asks="schedd",
    gives="finished job",
    gives_events=True,
    fix="check {table}.history_files; `condor_config_val HISTORY` gives the path on the schedd's host",
)
EPOCHS = SourceType(
    name="epochs",
    key="schedds",
    intervals=_epoch_intervals,
    make="poolstream.producers.htcondor.sources:epochs",
    asks="schedd",
    gives="event",
    gives_events=True,
    fix="`condor_history -epochs -name SCHEDD` should work from this host; or use {table}.epoch_files, "
    "or set {table}.schedds.epochs = false",
)
EPOCH_FILE = SourceType(
    name="epochs@",
    key="epoch_files",
    intervals=_epoch_file_intervals,
    make="poolstream.producers.htcondor.sources:epoch_files",
    asks="schedd",
    gives="event",
    gives_events=True,
    fix="check {table}.epoch_files; `condor_config_val JOB_EPOCH_HISTORY` gives the path on the schedd's host",
    example="""
# On a schedd's own host, its attempts can be read from its file instead of being asked for.
# [{table}.epoch_files]
# "ap1.example.org" = "/var/lib/condor/spool/epoch_history"
""",
)
