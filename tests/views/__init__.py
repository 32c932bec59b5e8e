"""Invented ads, and ways to look at what the views make of them."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

from poolstream.streams.engine import Engine
from poolstream.views.site.overview import overview
from poolstream.views.site.point_book import PointBook
from tests.helpers import PROGRAM, ROOT, batches_of, cli, loaded, schedd, slot, snapshot
from tests.services.process import PATIENCE

T = 1_800_000_000
DEMO = ROOT / "examples/demo"
PACKS = ("builtin:htcondor", "builtin:cctools", "builtin:view")
RULES = loaded(PACKS)
HOSTILE = "</script><img src=x onerror=alert(1)>%{y}[red]\x1b[2J"


def cores(claimed, free, host="ep1"):
    taken = slot(f"slot1_1@{host}", State="Claimed", Cpus=claimed)
    return [taken, slot(f"slot1@{host}", State="Unclaimed", Cpus=free, Memory=8000, Disk=10**7)]


def access_point(name, heard, running=0, idle=0, held=0, flocked=0, busy=0.1):
    totals = {"TotalRunningJobs": running, "TotalIdleJobs": idle, "TotalHeldJobs": held, "TotalFlockedJobs": flocked}
    return schedd(name, LastHeardFrom=heard, RecentDaemonCoreDutyCycle=busy, **totals)


def submitter(name, at, heard, running=0, idle=0, held=0, tag=""):
    jobs = {"RunningJobs": running, "IdleJobs": idle, "HeldJobs": held, "LastHeardFrom": heard}
    return {"MyType": "Submitter", "Name": f"{name}@example.org", "ScheddName": at, "SubmitterTag": tag, **jobs}


def group(name):
    figures = {"Requested": 1, "EffectiveQuota": 1, "WeightedResourcesUsed": 1}
    return {"MyType": "Accounting", "Name": name, "NegotiatorName": "cm", "IsAccountingGroup": True, **figures}


def north(time):
    """Its schedd has 10 running jobs, of which 4 run in the south."""
    ads = [*cores(6, 2), access_point("ap1", time, 10, 5, 1, flocked=4), submitter("cms.alice", "ap1", time, 6, 5, 1)]
    return snapshot(time, ads)


def south(time):
    visitor = [access_point("ap1", time, 10, 5, 1, flocked=4), submitter("cms.alice", "ap1", time, 4, 5, 1, "south")]
    own = [access_point("ap2", time, 3), submitter("bio.bob", "ap2", time, 3)]
    return snapshot(time, [*cores(7, 9), *visitor, *own], pool="south")


def book_of(*snapshots, pools=("north",), rules=RULES, period=None):
    book, engine = PointBook({(pool, "collector"): 60 for pool in pools}, period), Engine(rules)
    for parts in snapshots:
        for batch in batches_of(engine, parts):
            book.add(batch)
    return book


def view_of(*snapshots, at=None, **options):
    book = book_of(*snapshots, **options)
    return overview(book, at or book.last)


def marked(figures):
    """Spell a figure of the model or of its JSON, or a table of figures."""
    if isinstance(figures, dict) and "value" not in figures:
        return " ".join(map(marked, figures.values()))
    value, partial, stale = (
        figures.values() if isinstance(figures, dict) else (figures.value, figures.partial, figures.stale)
    )
    text = "?" if value is None else f"{value:g}" + "+" * partial
    return f"({text})" if stale else text


def top_json(*words, **options):
    return json.loads(cli("top", "--format", "json", *words, **options).stdout)


class Terminal:
    """`poolstream top` on a pseudo-terminal."""

    def __init__(self, *words, size=(80, 24), **env):
        self.ours, self.theirs = pty.openpty()
        self.resize(*size)
        self.settings, self.output = termios.tcgetattr(self.theirs), b""
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.child = subprocess.Popen(
            ["setsid", "--ctty", PROGRAM, "top", *map(str, words)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs),
            env=inherited | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"} | env,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.kill()
        self.child.wait()
        os.close(self.ours)
        os.close(self.theirs)

    def resize(self, columns, rows):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def press(self, keys):
        os.write(self.ours, keys)

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            while select.select([self.ours], [], [], 0.1)[0]:
                self.output += os.read(self.ours, 65536)
            if condition():
                return self.lines()
            assert time.monotonic() < deadline, self.output[-3000:].decode(errors="replace")

    def shows(self, pattern):
        return self.wait_for(lambda: re.search(pattern, "\n".join(self.lines())) and "stale" in self.lines()[-1])

    def lines(self):
        """Each drawing begins at the top left, and overwrites all."""
        last = self.output.rpartition(b"\x1b[H")[2].decode(errors="replace")
        return re.sub(r"\x1b\[[\d;]*m", "", last).split("\r\n")

    def is_restored(self):
        handed_back = self.output.rfind(b"\x1b[?25h\x1b[?1049l") > self.output.rfind(b"\x1b[?1049h") >= 0
        return handed_back and termios.tcgetattr(self.theirs) == self.settings

    def ends(self):
        self.wait_for(lambda: self.child.poll() is not None)
        self.wait_for(lambda: True)
        assert self.is_restored() and b"Traceback" not in self.output
        return self.child.returncode
