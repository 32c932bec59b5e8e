"""The Stampede SQLite database that every Pegasus run has. monitord changes its rows in place."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from poolstream.core.errors import Failure
from poolstream.core.workflows.events import Event
from poolstream.producers.workflows.reader import Novelty, Warn, signature_of
from poolstream.producers.workflows.stampede import FACTS, BadEvent, Fields, state_event

MAGIC = b"SQLite format 3\0"

_OF_WORKFLOW = 'SELECT w.wf_uuid "xwf.id", {} FROM {} t JOIN workflow w USING (wf_id) {}'
_OF_ATTEMPT = """SELECT w.wf_uuid "xwf.id", j.exec_job_id "job.id", i.job_submit_seq "job_inst.id", {}
    FROM job_instance i JOIN job j USING (job_id) JOIN workflow w ON w.wf_id = j.wf_id {}"""
_RUNS = 't.timestamp "ts", t.restart_count, t.status', "workflowstate"
_PLANS = """SELECT w.wf_uuid "xwf.id", w.timestamp "ts", r.wf_uuid "root.xwf.id", p.wf_uuid "parent.xwf.id",
    w.dax_label "dax.label", w.user, w.submit_hostname "submit.hostname", w.submit_dir "submit.dir", w.grid_dn,
    w.dag_file_name "dag.file.name", w.dax_version "dax.version", w.planner_version "planner.version",
    w.planner_arguments "argv" FROM workflow w
    LEFT JOIN workflow r ON r.wf_id = w.root_wf_id LEFT JOIN workflow p ON p.wf_id = w.parent_wf_id"""
# Each query gives the fields of the monitord event that its rows came from.
_QUERIES = {
    "wf.plan": _PLANS,
    "xwf.start": _OF_WORKFLOW.format(*_RUNS, "WHERE t.state = 'WORKFLOW_STARTED'"),
    "task.info": _OF_WORKFLOW.format('t.abs_task_id "task.id", t.transformation, t.type_desc', "task", ""),
    "job.info": _OF_WORKFLOW.format('t.exec_job_id "job.id", t.type_desc', "job", ""),
    "wf.map.task_job": _OF_WORKFLOW.format(
        't.abs_task_id "task.id", j.exec_job_id "job.id"', "task", "JOIN job j ON j.job_id = t.job_id"
    ),
    "job.edge": _OF_WORKFLOW.format(
        't.parent_exec_job_id "parent.job.id", t.child_exec_job_id "child.job.id"', "job_edge", ""
    ),
    "task.edge": _OF_WORKFLOW.format(
        't.parent_abs_task_id "parent.task.id", t.child_abs_task_id "child.task.id"', "task_edge", ""
    ),
    "job_inst.submit.start": _OF_ATTEMPT.format('i.site, i.sched_id "sched.id"', ""),
    "state": _OF_ATTEMPT.format(
        's.state, s.timestamp "ts", s.jobstate_submit_seq "js.id", {reason}', "JOIN jobstate s USING (job_instance_id)"
    ),
    "job_inst.host.info": _OF_ATTEMPT.format("h.hostname", "JOIN host h ON h.host_id = i.host_id"),
    "job_inst.main.end": _OF_ATTEMPT.format(
        'i.exitcode, i.site, i.local_duration "local.dur", i.multiplier_factor, i.cluster_duration "cluster.dur"',
        "WHERE i.exitcode IS NOT NULL OR i.local_duration IS NOT NULL",
    ),
    "xwf.map.subwf_job": _OF_ATTEMPT.format('c.wf_uuid "subwf.id"', "JOIN workflow c ON c.wf_id = i.subwf_id"),
    "inv.end": _OF_ATTEMPT.format(
        'v.task_submit_seq "inv.id", v.transformation, v.start_time, v.remote_duration "dur", v.exitcode, '
        'v.abs_task_id "task.id", v.remote_cpu_time, {usage}',
        "JOIN invocation v USING (job_instance_id)",
    ),
    "xwf.end": _OF_WORKFLOW.format(*_RUNS, "WHERE t.state = 'WORKFLOW_TERMINATED'"),
}
_READERS: dict[str, Callable[[Fields], Event | None]] = FACTS | {"state": lambda f: state_event(f, str(f["state"]))}


class Database:
    """The RunReader for a Stampede database. It reads all rows each time, and passes on the events that are new."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._novelty = Novelty()

    def signature(self) -> str:
        return signature_of([self.path, Path(f"{self.path}-wal")])

    def _connect(self) -> sqlite3.Connection:
        """With no log beside it, SQLite would make one for a database in WAL mode, under our name, in their folder."""
        with self.path.open("rb") as file:
            is_in_wal_mode = file.read(20)[18:] == b"\2\2"  # the header's two version bytes
        uri = f"{self.path.absolute().as_uri()}?mode=ro"
        if is_in_wal_mode and not Path(f"{self.path}-wal").exists():
            uri += "&immutable=1"
        connection = sqlite3.connect(uri, timeout=20, uri=True)
        connection.text_factory = lambda data: data.decode(errors="replace")
        return connection

    def _tables(self) -> dict[str, tuple[list[str], list[tuple[object, ...]]]]:
        """All is fetched in one short transaction, since a reader can keep monitord from writing."""
        with closing(self._connect()) as connection:
            connection.execute("BEGIN")
            if connection.execute("SELECT 1 FROM sqlite_master WHERE type = 'view'").fetchone():  # one may never end
                raise sqlite3.DatabaseError("it has views, which a Stampede database has not")
            columns = {row[1] for row in connection.execute("PRAGMA table_info(invocation)")}
            usage = ", ".join(f"v.{name}" if name in columns else "NULL" for name in ("avg_cpu", "maxrss"))
            has_reasons = "reason" in {row[1] for row in connection.execute("PRAGMA table_info(jobstate)")}
            tables = {}
            for kind, query in _QUERIES.items():
                cursor = connection.execute(query.format(usage=usage, reason="s.reason" if has_reasons else "NULL"))
                names = [column[0] for column in cursor.description]
                tables[kind] = (names, cursor.fetchall())
            return tables

    def _events(self, warn: Warn) -> Iterator[Event]:
        for kind, (names, rows) in self._tables().items():
            for row in rows:
                try:
                    if event := _READERS[kind](dict(zip(names, row))):
                        yield event
                except BadEvent as bad:
                    warn(f"{self.path}: a row for {kind} is left out: {bad}")

    def read(self, warn: Warn) -> list[Event]:
        try:
            return self._novelty.among(list(self._events(warn)))
        except (OSError, sqlite3.Error) as error:
            why = getattr(error, "strerror", None) or error
            raise Failure(f"can't read {self.path} as a Stampede database: {why}") from None
