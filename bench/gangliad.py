"""The real condor_gangliad, a cycle at a time."""

import re
import shutil
import signal
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from bench.measuring import cpu_seconds
from tests.services.condor import ScratchDaemon

# HTCondor's own definitions ask only for slot 1 of each host.
EVERY_SLOT = '[ Name = strcat("Cpus", State); Value = Cpus; Aggregate = "SUM"; TargetType = "Machine"; ]\n'
_CYCLE_END = "Heartbeats sent"
_PUBLISHED = re.compile(
    r"^(?P<time>\d+) .*?noop mode: publishing (?P<name>.*?)=(?P<value>.*?), machine=(?P<machine>.*?) <.*?>, "
    r"group=.*?, type=(?P<type>\w+), ",
    re.MULTILINE,
)


@contextmanager
def definitions(condor):
    """A folder in the chroot with HTCondor's default definitions, and one over every slot."""
    with tempfile.TemporaryDirectory(dir=condor.root / "tmp") as name:
        folder = Path(name)
        shutil.copytree(condor.root / "etc/condor/ganglia.d", folder, dirs_exist_ok=True)
        (folder / "zz_every_slot").write_text(EVERY_SLOT)
        yield folder


class Gangliad(ScratchDaemon):
    """It sends nothing, and is frozen between cycles. With `logging` it writes each metric to its log."""

    def __init__(self, collector, folder, verbosity, logging=False):
        settings = {
            "COLLECTOR_HOST": collector.address,
            "SEC_DEFAULT_NEGOTIATION": "NEVER",
            "LOGS_USE_TIMESTAMP": "true",
            "GANGLIAD_LOG": "$(LOG)/GangliadLog",
            "MAX_GANGLIAD_LOG": 0,
            "GANGLIAD_DEBUG": "D_FULLDEBUG" if logging else "",
            "GANGLIA_LIB": "NOOP",
            "GANGLIA_SEND_DATA_FOR_ALL_HOSTS": "true",
            "GANGLIAD_METRICS_CONFIG_DIR": f"/tmp/{folder.name}",
            "GANGLIAD_INTERVAL": 2,
            "GANGLIAD_VERBOSITY": verbosity,
        }
        super().__init__(collector.pool, "/usr/libexec/condor/condor_gangliad", settings)
        self._cycles = 0

    def __enter__(self):
        return self

    def _logged(self):
        path = self.folder / "GangliadLog"
        return path.read_text(errors="replace") if path.exists() else ""

    def cycle(self):
        """Return the CPU time of the next cycle. The first includes the start."""
        before = cpu_seconds(self) if self.child else 0
        (self.child or self.start().child).send_signal(signal.SIGCONT)
        self._cycles += 1
        deadline = time.monotonic() + 600
        while (log := self._logged()).count(_CYCLE_END) < self._cycles:
            assert self.running() and time.monotonic() < deadline, f"gangliad's cycle did not end:\n{log[-3000:]}"
            time.sleep(0.02 + len(log) / 1e7)
        self.child.send_signal(signal.SIGSTOP)
        return cpu_seconds(self) - before

    def published(self):
        """What it logged in its first cycle."""
        return [match.groupdict() for match in _PUBLISHED.finditer(self._logged().partition(_CYCLE_END)[0])]
