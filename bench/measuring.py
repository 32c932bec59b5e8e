"""CPU time and memory of processes, with their children, from Linux's own accounts."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

RUNS = 3
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


def say(text):
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)


def family(pid):
    """A process and its living descendants."""
    found = [pid]
    for parent in found:
        with suppress(OSError):  # it has just ended
            for thread in Path(f"/proc/{parent}/task").iterdir():
                found += map(int, (thread / "children").read_text().split())
    return found


def _cpu_with_ended_children(pid):
    own_clock = ~pid << 3 | 2  # what clock_getcpuclockid gives; it is finer than the ticks in `stat`
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return time.clock_gettime(own_clock) + (int(fields[13]) + int(fields[14])) / _TICKS_A_SECOND


def cpu_seconds(process):
    """User and system time so far, of all threads and of all descendants, living or ended."""
    while True:
        with suppress(OSError):  # a child that ended meanwhile is now in its parent's account
            return sum(map(_cpu_with_ended_children, family(process.child.pid)))
        assert process.running(), f"{process.log.name} has ended:\n{process.output()[-3000:]}"


def peak_mb(process):
    """The sum of the peak resident sizes of a process and its living descendants. Shared pages count for each."""
    total = 0
    for pid in family(process.child.pid):
        with suppress(OSError, TypeError):  # it has ended
            total += int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return total * 1024 / 1e6


@contextmanager
def watching_memory(process, peaks):
    """Add to `peaks` often, since a child's peak is gone when it ends."""
    done = threading.Event()

    def watch():
        while not done.wait(0.05):
            peaks.append(peak_mb(process))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def run_for_cpu(argv, env=None):
    """Run a command to its end. Return its CPU time, with its children's, and its output."""
    with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as here:  # condor_adstash leaves files
        words = list(map(str, argv))
        variables = os.environ | (env or {})
        child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables, cwd=here)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read().decode(errors="replace")
    assert child.returncode == 0, f"{' '.join(words)} failed:\n{output[-3000:]}"
    return usage.ru_utime + usage.ru_stime, output


def cpu_of_call(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def medians_in_turn(*measurements, runs=RUNS):
    """Call each with each run's number, in turn, so that a busy minute falls on both sides."""
    return [median(column) for column in zip(*([measure(run) for measure in measurements] for run in range(runs)))]
