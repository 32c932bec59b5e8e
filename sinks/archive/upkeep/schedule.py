"""When a running sink compacts. It does so in another process, which holds up no poll and gives its memory back."""

import json
import logging
import subprocess
import sys
import threading
import time

from poolstream.sinks.archive.config import ArchiveSettings
from poolstream.sinks.archive.days import HOUR

log = logging.getLogger("poolstream")

_CHECK_EVERY = 15  # seconds
_LATE_POLLS = 120  # seconds after an hour's end, by which its last polls have come
_PAUSE_AFTER_FAILURE = 300
# Readers decode all that the inbox has for a table, and each commit gets slower with the number of its files.
_MOST_COMMITS = 300
_MOST_RESULT_BYTES = 6 * 2**20
_MOST_RAW_BYTES = 500 * 2**20


class InboxGrowth:
    """What this process has added to the inbox since it last compacted."""

    def __init__(self, since: float) -> None:
        self.oldest = since  # the time of the oldest poll, or of that compaction
        self.commits = 0
        self.raw_bytes = 0
        self.result_bytes = 0

    def is_due(self, now: float) -> bool:
        has_finished_hour = self.oldest // HOUR < (now - _LATE_POLLS) // HOUR
        is_large = self.raw_bytes > _MOST_RAW_BYTES or self.result_bytes > _MOST_RESULT_BYTES
        return has_finished_hour or is_large or self.commits > _MOST_COMMITS


class Schedule:
    def __init__(self, settings: ArchiveSettings) -> None:
        self._settings = settings
        self.growth = InboxGrowth(since=0)  # an earlier process may have left work
        self.problem: str | None = None
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        self._child: subprocess.Popen[str] | None = None
        self._thread = threading.Thread(target=self._watch, name="compaction", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        """A compaction that is under way loses only its last step."""
        with self._starting:
            self._stopping.set()
            if self._child:
                self._child.kill()
        if self._thread.ident is not None:
            self._thread.join()

    def _compact(self) -> str | None:
        """Return what went wrong, if anything did."""
        command = [sys.executable, "-P", "-m", "poolstream.sinks.archive.upkeep"]
        with self._starting:
            if self._stopping.is_set():
                return None
            try:
                self._child = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
                )
            except OSError as error:
                return f"can't start a process for it: {error.strerror}"
        _, said = self._child.communicate(json.dumps(self._settings.model_dump()))
        if self._stopping.is_set():
            return None
        lines = said.splitlines()
        if self._child.returncode == 0:
            for line in lines:
                log.warning("%s", line)
            return None
        return lines[-1] if lines else f"its process ended with status {self._child.returncode}"

    def _watch(self) -> None:
        pause = _CHECK_EVERY
        while not self._stopping.wait(pause):
            pause = _CHECK_EVERY
            if not (self.problem or self.growth.is_due(time.time())):
                continue
            self.growth = InboxGrowth(since=time.time() - _LATE_POLLS)
            failure = self._compact()
            self.problem = failure and f"the archive's compaction failed: {failure}"
            if self.problem:
                log.error("%s; will try again", self.problem)
                pause = _PAUSE_AFTER_FAILURE
